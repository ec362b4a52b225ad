//! A seeded simulation of several hosts that use one store at the same time, in a folder or in a bucket.
//!
//! At each call to the backend, a process may be killed or paused, or its request or the answer may be lost,
//! or the request may arrive late. The [`oracle`] judges the store's files after each call.
//! `STOWAGE_SIMULATION_SEEDS=FIRST..END` names the seeds. The even ones use a folder, and the odd ones a bucket.

mod content;
mod disk;
mod files;
mod host;
mod link;
mod oracle;
mod scheduler;
mod service;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use crate::store::{Cause, Writer};
use crate::util::progress::Silent;
use crate::util::sync;
use content::{Content, LAYERS};
use files::{BLOBS, Note, sha256};
use host::Host;
use oracle::Command;
use world::{Process, Weather, World};

const HOSTS: usize = 3;
const COMMANDS_OF_EACH_HOST: usize = 7;

/// How likely each kind of command is. Each seed leaves some out, so that the others meet more often.
fn draw_mix(random: &mut Rng) -> Vec<usize> {
    let weights = [5, 2, 4, 1, 1, 2, 2, 3, 2, 1, 4];
    let kinds = weights.into_iter().enumerate().filter(|(kind, _)| *kind == 0 || random.u32(..4) > 0);
    kinds.flat_map(|(kind, weight)| vec![kind; weight]).collect()
}

fn draw_command(random: &mut Rng, mix: &[usize], content: &Content) -> Command {
    let bundle = random.choice(&content.bundles).unwrap().clone();
    let image = sha256(&content::manifest(random.usize(..3)));
    match random.choice(mix).unwrap() {
        0 => Command::Import(bundle),
        1 => Command::Download(content::file(random.usize(..LAYERS))),
        2 => Command::Push((format!("localhost/site/app:{}", random.usize(..2)), image)),
        3 => Command::Delete(image),
        4 if random.bool() => Command::Remove(content::file(random.usize(..LAYERS)).0),
        4 => Command::Remove(bundle.records[0].0.clone()),
        5 => Command::Rollback,
        6 => Command::Gc { drop_rollback: random.bool() },
        7 => Command::Prune { all: random.u32(..4) == 0 },
        8 => Command::Copy,
        9 => Command::Restore,
        _ => draw_cluster_command(random, &bundle.records),
    }
}

/// A read of one of two clusters, at any time and perhaps partial, or sometimes `cluster forget`.
fn draw_cluster_command(random: &mut Rng, records: &[files::Record]) -> Command {
    let cluster = random.choice(["east", "west"]).unwrap().to_owned();
    if random.u32(..5) == 0 {
        return Command::Forget(cluster);
    }
    let time = random.u64(1..1 << 40);
    // Each read also has an image of its own that no store holds, so that it is committed.
    let unheld = (format!("quay.io/unheld/app:{time}"), sha256(&time.to_be_bytes()));
    let running = records.iter().filter(|_| random.bool()).cloned().chain([unheld]).collect();
    Command::Sync { cluster, read: Note { time, running }, is_whole: random.u32(..4) > 0 }
}

/// Gives the store an import to roll back, a need to prune, garbage, and a history whose segment is nearly full.
fn prepare(world: &Arc<World>, content: &Content, padding: usize) {
    let mut host = Host::new(world, content, 0);
    for command in [
        Command::Import(content.bundles[0].clone()),
        Command::Download(content::file(2)),
        Command::Download(content::file(5)),
        Command::Remove(content::file(2).0),
        Command::Remove(content::file(5).0),
        Command::Import(content.bundles[1].clone()),
    ] {
        host.run(&command).unwrap();
    }
    let process = Process::start(world, 0);
    let run = world.oracle().begin(&Command::Gc { drop_rollback: false });
    process.run.store(run, std::sync::atomic::Ordering::Relaxed);
    let cause = Cause { always: true, ..Cause::command(&format!("gc{}", " ".repeat(padding))) };
    Writer::open(&host.store(&process), &Silent).unwrap().edit(&cause, |_| Ok(())).unwrap();
}

/// With no faults and nobody else about, every command works, and `gc` frees all that it should.
fn finish(world: &Arc<World>, content: &Content) {
    let mut host = Host::new(world, content, 0);
    let needs = world.oracle().now.holdings.needs.clone();
    let needed = content.bundles.iter().filter(|bundle| needs.contains(&bundle.file));
    let last =
        if needs.is_empty() { Command::Gc { drop_rollback: true } } else { Command::Prune { all: false } };
    for command in needed.cloned().map(Command::Import).chain([last, Command::Copy]) {
        let result = host.run(&command);
        world.oracle().require(result.is_ok(), || format!("alone, {command:?} fails: {result:?}"));
    }
    let gaps = host.store(&Process::start(world, 0)).history().map(|history| history.gaps);
    let blobs = world.with_files(|files| files.names(BLOBS));
    let mut oracle = world.oracle();
    let overdue = if needs.is_empty() { Vec::new() } else { oracle.overdue() };
    let has_freed_all = overdue.is_empty() && blobs == oracle.now.reached && !oracle.now.has_rollback;
    oracle.require(has_freed_all, || format!("gc has left garbage, or {overdue:?}"));
    oracle.require(gaps.as_ref().is_ok_and(Vec::is_empty), || format!("`history --check` finds {gaps:?}"));
}

/// Gives how often each thing of note has happened, or else all that happened.
fn simulate(seed: u64, content: &Content) -> Result<BTreeMap<&'static str, usize>, String> {
    let mut random = Rng::with_seed(seed);
    let folder = tempfile::tempdir().unwrap();
    let world = &Arc::new(World::new(folder.path(), seed % 2 == 1, random.fork()));
    let padding = random.usize(18_000..28_000) * random.usize(..2);
    world.scheduler.run(vec![|| prepare(world, content, padding)]);

    let any_call = *random.choice(&[0, 3, 10, 25]).unwrap();
    *world.weather.lock().unwrap() =
        Weather { any_call, delicate_call: *random.choice(&[30, 150, 400]).unwrap() };
    let mix = &draw_mix(&mut random);
    let hosts = (0..HOSTS).map(|number| {
        let mut random = random.fork();
        move || {
            // The product draws its pauses from this.
            fastrand::seed(random.u64(..));
            let mut host = Host::new(world, content, number);
            for _ in 0..COMMANDS_OF_EACH_HOST {
                let longest_rest = *random.choice(&[10, 1_000, 20_000]).unwrap();
                world.scheduler.wait(number, random.u64(..longest_rest));
                let _ = host.run(&draw_command(&mut random, mix, content));
            }
        }
    });
    world.scheduler.run(hosts.collect());

    *world.weather.lock().unwrap() = Weather::default();
    world.scheduler.run(vec![|| finish(world, content)]);
    let oracle = world.oracle();
    match oracle.violations.first() {
        Some(first) => Err(format!("seed {seed}: {first}\n\n{}", oracle.log.join("\n"))),
        None => Ok(world.tally.lock().unwrap().clone()),
    }
}

#[test]
fn nothing_that_was_confirmed_is_lost_in_the_simulation() {
    let seeds = std::env::var("STOWAGE_SIMULATION_SEEDS").unwrap_or_else(|_| "0..100".into());
    let (first, end) = seeds.split_once("..").expect("STOWAGE_SIMULATION_SEEDS is FIRST..END");
    let seeds = Vec::from_iter(first.parse().unwrap()..end.parse::<u64>().unwrap());
    let folder = tempfile::tempdir().unwrap();
    #[allow(deprecated, reason = "it is the provider that the command line installs")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let content = Content::make(folder.path());

    let results = sync::try_map(&seeds, sync::cores(), |seed| simulate(*seed, &content));
    let mut total = BTreeMap::<_, usize>::new();
    for (what, times) in results.unwrap_or_else(|story| panic!("{story}")).into_iter().flatten() {
        *total.entry(what).or_default() += times;
    }
    println!("{total:#?}");
    // Each command has succeeded, and each fault has been met.
    let expected = [
        "import",
        "download",
        "serve --allow-push",
        "remove",
        "import --rollback",
        "gc",
        "gc --unlisted --imported",
        "cluster sync",
        "cluster forget",
        "prunes that kept what a cluster runs",
        "a copy",
        "a restore",
        "kills",
        "pauses",
        "lost answers",
        "commits whose answer was lost",
        "deletes that came too late",
        "deletes that were held up",
        "pushes to the journal",
        "copies with a stale journal",
    ];
    for what in expected.into_iter().filter(|_| seeds.len() >= 100) {
        assert!(total.get(what).is_some_and(|times| *times >= seeds.len() / 50), "too few: {what}");
    }
}

//! `stowage record`: runs `jobs::record` until it is stopped, and then prints what was recorded.

use std::path::PathBuf;

use super::console::{Console, table};
use super::flags::StoreFlag;
use super::network::{MirrorFlags, NetworkFlags};
use super::serve::ServerFlags;
use crate::jobs::record::{self, Allowed, Options};
use crate::plan::mirrors::Mirrors;
use crate::recording::relay::{Recorded, Recording};
use crate::util::error::Result;
use crate::util::wording::{count, join};

#[derive(clap::Args)]
pub struct Args {
    /// The folder of lists, which gets recorded.yml and the lock
    #[arg(short, long, value_name = "DIR", default_value = "./requirements", env = "STOWAGE_REQUIREMENTS")]
    requirements: PathBuf,

    #[command(flatten)]
    store: StoreFlag,

    /// The address and port; beyond loopback it needs --htpasswd or --allow
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:5000", env = "STOWAGE_LISTEN")]
    listen: String,

    /// Fetch only from these hosts and those of mirrors, also if they are private; `*` adds every public host
    #[arg(long, value_name = "HOST", value_delimiter = ',', env = "STOWAGE_ALLOW")]
    allow: Vec<String>,

    #[command(flatten)]
    server: ServerFlags,

    #[command(flatten)]
    mirrors: MirrorFlags,

    #[command(flatten)]
    network: NetworkFlags,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let store = args.store.store.for_server();
    let mut mirrors = Mirrors::default();
    args.mirrors.apply(&mut mirrors)?;
    let (server, log) = args.server.options(store.clone(), args.listen)?;
    let options =
        Options { folder: args.requirements, store, mirrors, allowed: Allowed::parse(&args.allow)? };
    let listening = |url: &str| match format!("listening on {url}") {
        // With `--json`, stdout is kept for the summary, so this line goes to stderr.
        line if console.json() => {
            console.say(&line);
            Ok(())
        }
        line => console.print(&line),
    };
    let client = args.network.client_for(std::sync::Arc::new(log.clone()))?;
    let recording = super::block_on(record::run(options, server, client, log, listening))?;
    console.result(true, &recording, || text(&recording))
}

fn text(Recording { file, recorded, never_pulled, only_probed }: &Recording) -> String {
    let row = |entry: &Recorded| {
        let arches = format!("{}{}", join(&entry.arches), if entry.guess { " (guess)" } else { "" });
        [entry.kind.to_owned(), entry.name.clone(), arches]
    };
    let mut text = String::new();
    if !recorded.is_empty() {
        text = table(["KIND", "RECORDED", "WANTED FOR"], recorded.iter().map(row)) + "\n";
    }
    let lines = |reasons_of: fn(&Recorded) -> &std::collections::BTreeMap<_, String>| {
        let each = |entry| {
            reasons_of(entry).iter().map(move |(arch, why)| format!("{} for {arch}: {why}", entry.name))
        };
        Vec::from_iter(recorded.iter().flat_map(each))
    };
    for (heading, lines) in [
        ("No build", &lines(|entry| &entry.no_build)),
        ("Could not be checked", &lines(|entry| &entry.unchecked)),
        ("Listed, and never pulled", never_pulled),
        ("Asked about and not pulled, so not recorded; add what the site needs", only_probed),
    ] {
        if !lines.is_empty() {
            text += &format!("{heading}:\n  {}\n\n", lines.join("\n  "));
        }
    }
    text + &format!(
        "{} in {}. Review it, and run `stowage download`.",
        count(recorded.len(), "artifact"),
        file.display()
    )
}

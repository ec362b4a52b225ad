//! The fault run. `STOWAGE_FAULT_SEEDS=0..1000` makes it long, and `7..8` repeats one seed's
//! choices; how the processes interleave is left to the machine.

use fastrand::Rng;

use super::weather::{endure, spoil};
use super::*;

#[test]
fn no_wrong_byte_is_stored_or_served_nothing_is_lost_and_a_rerun_completes() {
    // Most of a seed's time is spent waiting out stalls and back-offs.
    for_each_seed("STOWAGE_FAULT_SEEDS", "0..8", 8, run);
}

fn run(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let first = Upstream::start();
    let second = Upstream::start();
    let sandbox = Sandbox::new();
    let base = noise(seed, rng.usize(1..150_000));
    let mut build = || {
        let platform =
            |arch| Image::of_layers(arch, vec![base.clone(), noise(rng.u64(..), rng.usize(1..100_000))]);
        Image::index(Vec::from(BOTH.map(platform)))
    };
    let [held, carried, steady, moving, moved] = [(); 5].map(|()| build());
    let tool = noise(!seed, 80_000);

    let held_name = first.push("held:1", &held);
    let carried_name = first.push("carried:1", &carried);
    sandbox.write("held.txt", &held_name).run("download -r held.txt").ok();
    sandbox.write("bundle.tar", bundle_of(std::slice::from_ref(&carried_name)));
    for upstream in [&first, &second] {
        upstream.push("steady:1", &steady);
        upstream.push("moving:1", &moving);
        upstream.put("/tool", tool.clone());
        let builds = [&moving, &moved].map(|image| upstream.push_untagged("moving", image));
        spoil(upstream, rng.fork(), "/v2/moving/manifests/1", builds);
    }
    let one = first.host();
    let two = second.host();
    let list = format!(
        "components:
  app:
    images:
      - {{ref: '{one}/steady:1', alternates: ['{two}/steady:1'], digest: '{}'}}
      - {{ref: '{one}/moving:1', alternates: ['{two}/moving:1']}}
    files:
      - {{url: 'http://{one}/tool', alternates: ['http://{two}/tool'], sha256: '{}'}}",
        steady.digest(),
        digest(&tool)
    );
    sandbox.write("requirements/app.yml", list);

    let server = sandbox.serve("");
    std::thread::scope(|scope| {
        let commands = [
            "download --timeout 0.4 --retries 2",
            "download --arch arm64 --timeout 0.4",
            "import bundle.tar",
            "gc",
        ];
        let running = commands.map(|arguments| {
            let sandbox = &sandbox;
            let rng = rng.fork();
            scope.spawn(move || endure(sandbox, arguments, rng))
        });
        while running.iter().any(|command| !command.is_finished()) {
            assert_eq!(server.pull(&held_name, "arm64"), held.children[1].digest());
            if server.get("/v2/carried/manifests/1").status() == 200 {
                assert_eq!(server.pull(&carried_name, "amd64"), carried.children[0].digest());
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    });
    for blob in std::fs::read_dir(sandbox.path("store/blobs/sha256")).unwrap().map(Result::unwrap) {
        assert_eq!(digest(std::fs::read(blob.path()).unwrap())[7..], *blob.file_name().to_string_lossy());
    }
    sandbox.run("verify").ok();
    assert_eq!(sandbox.names()[&held_name], held.digest());

    first.mend();
    second.mend();
    for again in ["download", "import bundle.tar", "gc", "preflight --store store"] {
        sandbox.run(again).ok();
    }
    let names = sandbox.names();
    assert_eq!(
        [&names[&carried_name], &names[&format!("{one}/steady:1")]],
        [&carried.digest(), &steady.digest()]
    );
    let server = sandbox.serve("");
    // An architecture that failed at the first source may have had only the other build to take.
    for (at, arch) in BOTH.iter().enumerate() {
        let pulled = server.pull(&format!("{one}/moving:1"), arch);
        assert!([&moving, &moved].iter().any(|build| build.children[at].digest() == pulled));
    }
    for name in names.keys() {
        let _ = BOTH.map(|arch| server.pull(name, arch));
    }
    assert_eq!(server.body(&format!("/files/{one}/tool")), tool);
}

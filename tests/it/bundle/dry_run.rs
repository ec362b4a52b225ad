//! `import --dry-run`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::{Value, json};

use super::archives::layout;
use super::fixture::*;
use crate::support::*;

/// Every file and folder at or below `path`, with its size and the time of its last change.
fn tree(path: &Path) -> BTreeMap<PathBuf, (u64, SystemTime)> {
    let mut all = BTreeMap::new();
    if let Ok(meta) = path.metadata() {
        all.insert(path.to_owned(), (meta.len(), meta.modified().unwrap()));
    }
    for entry in std::fs::read_dir(path).into_iter().flatten() {
        all.extend(tree(&entry.unwrap().path()));
    }
    all
}

fn content(seed: u64, version: u8, size: usize) -> Vec<u8> {
    let mut bytes = noise(seed, size);
    bytes[1000..1100].fill(version);
    bytes
}

/// Three months of one site, as `whole-N.tar`, and from the second on as `delta-N.tar` and `patch-N.tar`.
/// Each month a tag moves, a file gives way to its next version, and an image comes from a new repository.
fn months() -> Site {
    let site =
        Site { sandbox: Sandbox::new(), upstream: Upstream::start(), app: image(1, 1), pinned: image(1, 1) };
    make_key(&site, "ours", &rcgen::PKCS_ED25519);
    for month in 1..=3u8 {
        let build = |(arch, seed)| Image::of_layers(arch, vec![content(seed, month, 40_000)]);
        let app =
            site.upstream.push("app:stable", &Image::index([("amd64", 1), ("arm64", 2)].map(build).into()));
        let extra = site.upstream.push(&format!("extra-{month}:v1"), &image(month.into(), 6_000));
        let tool = site.upstream.put(&format!("/v1.{month}.0/tool"), content(3, month, 30_000));
        let list = format!("components: {{app: {{images: ['{app}', '{extra}'], files: ['{tool}']}}}}");
        site.write("requirements/app.yml", list).run("download --update").ok();
        let export = "export --listed --sign ours.key";
        site.run(&format!("{export} -o whole-{month}.tar")).ok();
        if month > 1 {
            let since = format!("--since whole-{}.tar", month - 1);
            site.run(&format!("{export} {since} -o delta-{month}.tar")).ok();
            site.run(&format!("{export} {since} --patch --split 8KiB -o patch-{month}.tar")).ok();
        }
    }
    site
}

/// Runs the dry run and then the import, and compares them. Returns the dry run's document.
#[track_caller]
fn predicts(site: &Sandbox, store: &str, arguments: &str, input: &[u8]) -> Value {
    let bucket = store.starts_with("s3:").then(|| site.bucket());
    let state = || (tree(&site.path(store)), bucket.map(|bucket| bucket.objects().files.clone()));
    let before = state();
    let dry = site.pipe(&format!("import --json --store {store} {arguments} --dry-run"), input);
    assert!(state() == before, "the dry run of `{arguments}` changed {store}");
    let real = site.pipe(&format!("import --json --store {store} {arguments}"), input);
    assert_eq!(dry.code, real.code, "{arguments}: {dry:?} {real:?}");
    let predicted = dry.json();
    let done = real.json();
    for key in done.as_object().unwrap().keys().filter(|key| *key != "dry_run") {
        assert_eq!(predicted[key], done[key], "`{key}` of `{arguments}`");
    }
    if let Some(passes) = done["preflight"]["ok"].as_bool() {
        site.run(&format!("preflight --imported --store {store}")).exits((!passes).into());
        let gc = site.run(&format!("gc --unlisted --imported --dry-run --json --store {store}")).json();
        assert_eq!(predicted["gc_refusal"].is_null(), gc["ok"] == true, "{arguments}: {gc}");
        let going = |list: &Value| {
            Vec::from_iter(
                list.as_array().into_iter().flatten().map(|one| (one["name"].clone(), one["digest"].clone())),
            )
        };
        assert_eq!(going(&predicted["no_longer_needed"]), going(&gc["removed"]), "{arguments}");
    }
    predicted
}

#[test]
fn a_dry_run_passes_exactly_when_the_import_does_and_predicts_its_changes() {
    let site = months();
    let other = Image::of_layers("amd64", vec![noise(7, 9_000)]);
    let name = json!({"org.opencontainers.image.ref.name": "quay.io/other/tool:v1"});
    site.write("layout.tar", pack(&layout(&[(&other, name)])));
    site.run("import whole-1.tar delta-2.tar --store copy").ok();
    let archives =
        ["whole-1", "whole-1", "whole-2", "whole-3", "delta-2", "delta-3", "patch-2", "patch-3", "layout"];
    for_each_seed("STOWAGE_DRY_RUN_SEEDS", "0..12", 2, |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let store = if seed % 4 == 3 { format!("s3://bucket/{seed}") } else { format!("far-{seed}") };
        let site = &copy_of(&site);
        if store.starts_with("s3:") {
            site.bucket();
        }
        for _ in 0..5 {
            let mut arguments = Vec::new();
            let mut input = Vec::new();
            for position in 0..random.usize(1..=3) {
                let archive = format!("{}.tar", archives[random.usize(..archives.len())]);
                let files =
                    if archive.starts_with("patch") { parts(site, &archive) } else { vec![archive.clone()] };
                let mut joined = Vec::from_iter(files.iter().flat_map(|file| bytes(site, file)));
                let changed = format!("changed-{position}");
                match random.u8(..12) {
                    0 => joined.truncate(random.usize(..joined.len())),
                    1 => *random.choice(joined.iter_mut()).unwrap() ^= 1,
                    2 | 3 => joined = gzip(&joined),
                    4 | 5 if input.is_empty() => {
                        input = joined;
                        arguments.push("-".to_owned());
                        continue;
                    }
                    6 => {
                        arguments.push("copy".to_owned());
                        continue;
                    }
                    _ => {
                        arguments.push(archive);
                        continue;
                    }
                }
                site.write(&changed, joined);
                arguments.push(changed);
            }
            match random.u8(..10) {
                0..=3 => arguments.push("--allow-older".into()),
                4 => arguments.push("--verify-key ours.pub".into()),
                5 => drop(site.run(&format!("trust add ours.pub --store {store}")).ok()),
                _ => {}
            }
            predicts(site, &store, &arguments.join(" "), &input);
        }
    });
}

/// A sandbox of its own with the same files.
fn copy_of(site: &Sandbox) -> Sandbox {
    let copy = Sandbox::new();
    for name in snapshot(&site.path("")).keys().filter(|name| !name.starts_with("store/")) {
        copy.write(name, bytes(site, name));
    }
    copy
}

#[test]
fn a_dry_run_says_what_would_be_added_moved_and_no_longer_needed() {
    let site = months();
    site.run("import --dry-run whole-1.tar --store new/far").ok().says("Would import: 3 added");
    assert!(!site.path("new").exists());
    site.run("import --dry-run patch-2.tar --store far").exits(1).says("lacks the base");
    site.run("import --dry-run whole-1.tar --store ours.pub/far").exits(1).says("is not a folder");
    site.run("import whole-1.tar --store far").ok().says("`stowage preflight --imported` passes");
    let run = site.run("import --dry-run patch-2.tar --store far").ok();
    let run = run.says("Would import: 2 added, 1 changed").says("app:stable (an earlier build)");
    run.says("/v1.1.0/tool").says("would pass");
    // The second patch's bases are what the first one gives.
    let predicted = predicts(&site, "far", "patch-2.tar patch-3.tar", b"");
    assert_eq!(predicted["preflight"]["ok"], true);
    assert_eq!(predicts(&site, "far", "whole-1.tar", b"")["ok"], false);
    assert_eq!(
        predicts(&site, "far", "whole-1.tar --allow-older", b"")["older"],
        json!([site.name("app:stable")])
    );

    site.write("quay.tar", pack(&layout(&[(&image(9, 100), json!({}))])));
    let predicted = predicts(&site, "far", "quay.tar --name quay.io/team/new:v1", b"");
    assert_eq!(predicted["node_changes"], json!([{"reason": "registry", "name": "quay.io"}]));
}

#[test]
fn a_dry_run_writes_no_large_layer_and_leaves_no_temporary_file() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    sandbox.write("images.txt", upstream.push("big:v1", &Image::of_layers("amd64", vec![noise(1, 5 << 20)])));
    sandbox.run("download -r images.txt --arch amd64").ok();
    sandbox.run("export -o big.tar").ok();
    std::fs::create_dir(sandbox.path("tmp")).unwrap();
    for source in ["big.tar", "store", "- < big.tar"] {
        let arguments = format!("import --dry-run --store far {source}");
        sandbox.run_after("ulimit -f 2000; export TMPDIR=tmp", &arguments).ok().says("1 added");
    }
    assert_eq!(tree(&sandbox.path("tmp")).len(), 1);
}

#[test]
fn a_dry_run_refuses_what_the_disk_cannot_take() {
    let site = Site::new();
    site.run("export -o all.tar").ok();
    let mut files = entries(&bytes(&site, "all.tar"));
    let mut header: Value = serde_json::from_slice(&files[1].1).unwrap();
    *header["blobs"].as_object_mut().unwrap().values_mut().next().unwrap() = (1u64 << 60).into();
    files[1].1 = header.to_string().into();
    site.pipe("import --dry-run - --store far", pack(&files)).exits(1).says("not enough space in far");
}

//! What goes into a bundle comes out of it.

use std::io::Write;
use std::process::Stdio;

use super::fixture::*;
use crate::support::{Image, digest, gzip, noise, wait_until};

#[test]
fn a_split_bundle_brings_the_same_store_and_serves_the_same_digests() {
    let site = Site::new();
    let sbom = site.add_referrers();
    site.run("export -o b --split 40001").ok();
    let parts = parts(&site, "b");
    let sizes: Vec<usize> = parts.iter().map(|part| bytes(&site, part).len()).collect();
    assert!(sizes.len() > 8 && sizes[..sizes.len() - 1].iter().all(|size| *size == 40001), "{sizes:?}");

    site.run(&format!("import --store far {}", parts.join(" "))).ok().says("6 added");
    assert_eq!(site.entries("far"), site.entries("store"));
    let mut blobs = snapshot(&site.path("far/blobs"));
    blobs.remove(&site.state_parts("far")["rollback"].replace(':', "/")).unwrap();
    assert_eq!(blobs, snapshot(&site.path("store/blobs")));
    let server = site.serve("--store far");
    assert_eq!(server.pull(&site.name("team/app:v1"), "arm64"), site.app.children[1].digest());
    assert_eq!(server.pull(&site.pinned_name(), "amd64"), site.pinned.children[0].digest());
    assert_eq!(server.body(&format!("/files/{}", site.name("tool.bin"))), noise(9, 10_000));
    let referrers = server.body(&format!("/v2/team/app/referrers/{}", site.app.digest()));
    assert!(String::from_utf8(referrers).unwrap().contains(&sbom.digest()));
}

#[test]
fn an_image_listed_only_by_digest_survives_gc_export_and_import() {
    let site = Site::new();
    for command in
        ["gc --unlisted --yes", "export -o b --arch arm64", "import b --store far", "gc --store far"]
    {
        site.run(command).ok();
    }
    assert_eq!(
        site.serve("--store far").pull(&site.pinned_name(), "arm64"),
        site.pinned.children[1].digest()
    );
}

#[test]
fn equal_content_gives_equal_bytes_in_a_file_and_in_a_pipe() {
    let site = Site::new();
    site.run("download --store other --component base").ok();
    site.run("download --store other").ok();
    site.run("export -o a.tar").ok();
    let piped = site.command("export -o - --store other").output().unwrap().stdout;
    assert!(piped == bytes(&site, "a.tar"));
    assert_eq!(site.run("export --dry-run --json").ok().json()["size"], piped.len());
    site.pipe("import - --store far", gzip(&piped)).ok();
    assert_eq!(site.entries("far"), site.entries("store"));
    site.run("export -o - --json").exits(2);
    site.run("export -o - --split 1M").exits(2);
}

#[test]
fn a_bundle_is_an_oci_layout() {
    let site = Site::new();
    site.run("export -o b").ok();
    let files: std::collections::BTreeMap<_, _> = entries(&bytes(&site, "b")).into_iter().collect();
    let index: serde_json::Value = serde_json::from_slice(&files["index.json"]).unwrap();
    assert_eq!(index["manifests"], site.entries("store"));
    assert_eq!(index["annotations"], serde_json::json!({"io.stowage.format": "1"}));
    assert_eq!(files["oci-layout"], bytes(&site, "store/oci-layout"));
    let blobs = files
        .iter()
        .filter_map(|(name, content)| Some((name.strip_prefix("blobs/")?.into(), digest(content))));
    assert_eq!(snapshot(&site.path("store/blobs")), blobs.collect());
}

#[test]
fn one_architecture_of_a_store_is_what_a_download_of_it_gives() {
    let site = Site::new();
    site.run("download --arch arm64 --store arm").ok();
    let before = snapshot(&site.path("store"));
    site.run("export --arch arm64 -o cut.tar").ok();
    site.run("export --store arm -o arm.tar").ok();
    assert!(bytes(&site, "cut.tar") == bytes(&site, "arm.tar"));
    assert_eq!(snapshot(&site.path("store")), before);

    site.run("export --arch amd64 -o amd.tar").ok();
    site.run("import cut.tar amd.tar --store far").ok();
    assert_eq!(listed(&site, "far")[&site.name("team/app:v1")]["digest"], site.app.digest());
}

#[test]
fn a_signed_image_keeps_its_digest_and_its_referrers_in_one_architecture() {
    let site = Site::new();
    site.add_referrers();
    site.run("export --arch arm64 -o b").ok();
    site.run("import b --store far").ok();
    let far = listed(&site, "far");
    assert_eq!(far[&site.name("team/app:v1")]["digest"], site.app.digest());
    assert_eq!(far.values().filter(|entry| entry["kind"] == "referrer").count(), 2);
    assert!(!site.path(&format!("far/blobs/{}", site.app.children[0].layer().replace(':', "/"))).exists());
}

#[test]
fn a_component_brings_what_it_depends_on_and_no_more() {
    let site = Site::new();
    for (component, artifacts) in [("base", 1), ("app", 4)] {
        site.run(&format!("export -o b --component {component}")).ok();
        site.run(&format!("import b --store {component}")).ok();
        assert_eq!(listed(&site, component).len(), artifacts);
    }
    site.run("export -o b --component bsae").exits(2).says("did you mean `base`?");
    site.run("export -o b --arch s390x").exits(1).says("nothing for s390x");
}

#[test]
fn parts_work_renamed_shuffled_joined_or_by_their_first() {
    let site = Site::new();
    site.run("export -o b --split 64K").ok();
    let parts = parts(&site, "b");
    let contents: Vec<Vec<u8>> = parts.iter().map(|part| bytes(&site, part)).collect();
    let mut renamed = Vec::new();
    for (n, content) in contents.iter().enumerate() {
        renamed.push(format!("gateway/file.{:03}", parts.len() - 1 - n));
        site.write(&renamed[n], content);
    }
    renamed.rotate_left(2);
    site.write("joined.tar", contents.concat());
    for (n, files) in [renamed.join(" ").as_str(), "joined.tar", "b", "b.000"].iter().enumerate() {
        site.run(&format!("import {files} --store far{n}")).ok();
        assert_eq!(site.entries(&format!("far{n}")), site.entries("store"));
    }
    site.pipe("import - --store piped", contents.concat()).ok();
}

#[test]
fn parts_that_look_alike_are_told_apart_by_their_names() {
    let site = Site::new();
    let mut zeros = vec![0; 1_000_000];
    zeros[333_333] = 1;
    site.list("files", &[&site.upstream.put("/zeros", zeros)]).run("download").ok();
    site.run("export -o b --split 100K").ok();
    site.run("import b --store far").ok();
    site.run("verify --store far").ok();
}

#[test]
fn a_part_size_just_under_four_gib_is_taken() {
    let site = Site::new();
    site.run("export -o b --split 4294967295").ok();
    assert_eq!(parts(&site, "b"), ["b.000"]);
    site.run("import b.000 --store far").ok();
    site.run("export -o c --split 100").exits(2).says("too small");
}

#[test]
fn nothing_is_staged_outside_the_store_and_the_output_folder() {
    let site = Site::new();
    for arguments in ["export -o b --split 100K", "import b --store far"] {
        let mut command = site.command(arguments);
        command.env("TMPDIR", site.path("no-such-folder"));
        crate::support::Run::of(command).ok();
    }
    assert!(!site.path("far/.stowage/import").exists());
}

#[test]
fn a_second_run_after_a_kill_does_only_what_is_left() {
    let site = Site::new();
    site.run("export -o b").ok();
    let bundle = bytes(&site, "b");
    let layers = site.app.children.iter().map(|child| (offset_of(&bundle, &child.blobs[1]), child.layer()));
    let (start, first) = layers.min().unwrap();
    let mut import = site.command("import - --store far").stdin(Stdio::piped()).spawn().unwrap();
    import.stdin.as_mut().unwrap().write_all(&bundle[..start + 151_000]).unwrap();
    wait_until(|| site.path(&format!("far/.stowage/import/blobs/{}", first.replace(':', "/"))).exists());
    import.kill().unwrap();
    import.wait().unwrap();
    assert!(listed(&site, "far").is_empty());

    // What arrived is not read again, so damage to it no longer matters.
    flip(&site.path("b"), start + 1000);
    let report = site.run("import b --store far --json").ok().json();
    assert!(report["resumed"].as_u64().unwrap() >= 150_000);
    site.run("verify --store far").ok();
    assert_eq!(site.entries("far"), site.entries("store"));
}

#[test]
fn a_running_server_goes_from_the_old_state_to_the_new_in_one_step() {
    let site = Site::new();
    site.seed_far().run("export -o b").ok();
    let server = site.serve("--store far");
    let before = site.read("far/index.json");
    let bundle = bytes(&site, "b");
    let mut import =
        site.command("import - --store far").stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    import.stdin.as_mut().unwrap().write_all(&bundle[..bundle.len() - 1024]).unwrap();
    assert_eq!(site.read("far/index.json"), before);
    import.stdin.take().unwrap().write_all(&[0; 1024]).unwrap();
    assert!(import.wait().unwrap().success());

    wait_until(|| server.get("/v2/team/app/manifests/v1").status() == 200);
    server.pull(&site.pinned_name(), "arm64");
    assert_eq!(server.pull(&site.name("own:v1"), "amd64"), Image::single("amd64", "own").digest());
}

#[test]
fn two_split_bundles_that_differ_only_in_their_first_parts_both_land() {
    let site = Site::new();
    for (store, tag) in [("a", "same:a"), ("b", "same:b")] {
        site.write("list.txt", site.upstream.push(tag, &site.app));
        site.run(&format!("download -r list.txt --lock {store}.lock --store {store}")).ok();
        site.run(&format!("export --store {store} -o {store}.tar --split 100K")).ok();
    }
    assert!(bytes(&site, "a.tar.001") == bytes(&site, "b.tar.001"));
    site.run("import a.tar b.tar --store far").ok().says("2 added");
}

#[test]
fn a_second_export_to_one_name_is_refused_while_the_first_writes() {
    let site = Site::new();
    site.run("export -o b --split 100K").ok();
    let first = std::fs::File::create(site.path(".b.000.partial")).unwrap();
    first.lock().unwrap();
    let before = snapshot(&site.path(""));
    site.run("export -o b --split 100K --arch arm64").exits(1).says("another export is writing b.000");
    assert_eq!(snapshot(&site.path("")), before);
}

#[test]
fn an_import_mends_a_corrupt_small_blob() {
    let site = Site::new();
    site.run("export -o b").ok();
    site.run("import b --store far").ok();
    for source in ["store", "b"] {
        flip(&site.path(&format!("far/blobs/{}", site.pinned.children[0].layer().replace(':', "/"))), 7);
        site.run("verify --store far").exits(1);
        site.run(&format!("import {source} --store far")).ok();
        site.run("verify --store far").ok();
    }
}

#[test]
fn a_file_that_was_updated_for_one_architecture_still_crosses_for_the_other() {
    let site = Site::new();
    site.upstream.put("/tool.bin", "newer");
    for command in ["download --update --arch amd64", "export -o b --arch arm64", "import b --store far"] {
        site.run(command).ok();
    }
    assert_eq!(site.serve("--store far").body(&format!("/files/{}", site.name("tool.bin"))), b"newer");
}

#[test]
fn allowing_an_older_bundle_warns_of_the_names_that_go_back() {
    let site = Site::new();
    site.run("export -o old").ok();
    site.update();
    site.run("export -o new --since old").ok();
    for sources in ["old", "new", "old new"] {
        site.run(&format!("import {sources} --store far")).ok().never_says("earlier build");
    }
    site.run("import old --allow-older --store far")
        .ok()
        .says(&format!("earlier build: {};", site.name("team/app:v1")));
}

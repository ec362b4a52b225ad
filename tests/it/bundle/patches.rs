//! `export --patch`

use serde_json::Value;

use super::fixture::*;
use crate::support::*;

/// It compresses to about half, and differs a little from one version to the next.
fn content(seed: u64, version: u8) -> Vec<u8> {
    let mut bytes = Vec::from_iter(noise(seed, 150_000).into_iter().map(|byte| b'a' + byte % 16));
    bytes[70_000..70_100].fill(version);
    bytes
}

struct Update {
    site: Site,
    /// For amd64, of the first version and of the second.
    layers: [String; 2],
}

/// The far side has the first version of an image and of a file. This side has the second too.
fn update() -> Update {
    let site =
        Site { sandbox: Sandbox::new(), upstream: Upstream::start(), app: image(1, 1), pinned: image(1, 1) };
    let layers = [1, 2].map(|version| {
        let build = |(arch, seed)| {
            Image::of_layers(arch, vec![gzip(&content(seed, version)), noise(version.into(), 20_000)])
        };
        let image = Image::index([("amd64", 1), ("arm64", 2)].map(build).into());
        let name = site.upstream.push(&format!("app:v{version}"), &image);
        let url = site.upstream.put(&format!("/v1.{version}.0/tool"), content(3, version));
        site.write(
            "requirements/app.yml",
            format!("components: {{app: {{images: ['{name}'], files: ['{url}']}}}}"),
        );
        site.run("download").ok();
        if version == 1 {
            site.run("export -o first.tar").ok();
            site.run("import first.tar --store far").ok();
        }
        digest(gzip(&content(1, version)))
    });
    Update { site, layers }
}

pub fn header(site: &Site, bundle: &str) -> Value {
    let found = entries(&bytes(site, bundle)).into_iter().find(|(name, _)| name == "stowage-bundle.json");
    serde_json::from_slice(&found.unwrap().1).unwrap()
}

pub fn is_whole(site: &Site, store: &str) {
    for command in ["verify", "preflight"].iter() {
        site.run(&format!("{command} --store {store}")).ok();
    }
    assert_eq!(site.entries(store), site.entries("store"));
    // No patch is left. All that may go is the rollback note of an earlier import.
    let before = snapshot(&site.path(store));
    let is_note = |name: &&String| bytes(site, &format!("{store}/{name}")).starts_with(br#"{"rollback":"#);
    let notes = Vec::from_iter(before.keys().filter(is_note));
    site.run(&format!("gc --store {store}")).ok();
    let after = snapshot(&site.path(store));
    assert!(before.keys().all(|name| after.contains_key(name) || notes.contains(&name)));
}

#[test]
fn patches_give_the_same_store_as_whole_blobs_and_what_saves_little_goes_whole() {
    let Update { site, layers } = update();
    let whole = site.run("export -o whole.tar --since first.tar --json").ok().json();
    assert_eq!(header(&site, "whole.tar")["bundle"], 1);
    for (at, flag) in ["--patch", "--patch=best"].iter().enumerate() {
        let dry = site.run(&format!("export --dry-run --since far {flag} --json")).ok().json();
        let made = site.run(&format!("export -o patch.tar --since far {flag} --json")).ok().json();
        assert_eq!(
            (&made["patched"], &made["size"], &made["digest"]),
            (&3.into(), &dry["size"], &dry["digest"])
        );
        assert!(made["size"].as_u64().unwrap() < whole["size"].as_u64().unwrap() / 4, "{made} {whole}");
        let header = header(&site, "patch.tar");
        assert_eq!(
            (&header["bundle"], &header["patches"][&layers[1]]["bases"][0][0]),
            (&4.into(), &layers[0].clone().into())
        );
        // The base may come in the same run, and a second run needs none.
        site.run(&format!("import first.tar patch.tar --store far{at}")).ok();
        site.run(&format!("import patch.tar --store far{at}")).ok().says("0 new blobs");
        is_whole(&site, &format!("far{at}"));
    }
    assert_eq!(site.run("diff patch.tar whole.tar --json").json()["changed"], Value::Array(Vec::new()));
    assert_eq!(site.run("export --dry-run --since patch.tar --patch --json").ok().json()["blobs"], 0);
}

#[test]
fn a_patch_bundle_may_be_split_signed_piped_or_unpacked() {
    let Update { site, .. } = update();
    make_key(&site, "ours", &rcgen::PKCS_ED25519);
    site.run("export -o p.tar --since first.tar --patch --split 16KiB --sign ours.key").ok();
    let joined = Vec::from_iter(parts(&site, "p.tar").iter().flat_map(|part| bytes(&site, part)));
    assert!(joined.len() > 32 << 10);
    tar::Archive::new(&joined[..]).unpack(site.path("folder")).unwrap();
    for (store, source) in [("a", "p.tar"), ("b", "-"), ("c", "folder")] {
        site.run(&format!("import first.tar --store {store}")).ok();
        site.pipe(&format!("import {source} --store {store} --verify-key ours.pub"), joined.clone()).ok();
        is_whole(&site, store);
    }
}

#[test]
fn a_missing_or_damaged_base_is_named_and_nothing_changes() {
    let Update { site, layers } = update();
    site.run("export -o p.tar --since first.tar --patch --listed").ok();
    let base = site.path(&format!("far/blobs/{}", layers[0].replace(':', "/")));
    flip(&base, 5000);
    site.refuses("p.tar", &[&format!("{}, which is damaged", layers[0]), "app:v2", "verify --repair"]);
    std::fs::remove_file(base).unwrap();
    site.refuses("p.tar", &[&format!("{}, which is missing", layers[0]), "app:v2", "--inventory"]);
}

#[test]
fn a_base_that_is_corrupt_or_gone_on_this_side_is_not_used() {
    let Update { site, layers } = update();
    flip(&site.blob(&layers[0]), 5000);
    site.run("export -o p.tar --since first.tar --patch --listed").ok().says("is corrupt");
    assert!(!header(&site, "p.tar").to_string().contains(&layers[0]));
    site.run("import p.tar --store far").ok();
    site.run("gc --unlisted --yes").ok();
    site.run("export -o q.tar --since first.tar --patch").ok();
    let patches = header(&site, "q.tar")["patches"].clone();
    assert!(patches.as_object().unwrap().values().all(|patched| patched["bases"] == serde_json::json!([])));
}

#[test]
fn a_patch_that_gives_other_bytes_or_none_is_refused() {
    let Update { site, layers } = update();
    site.run("export -o p.tar --since first.tar --patch").ok();
    let all = entries(&bytes(&site, "p.tar"));
    let header = header(&site, "p.tar");
    let patch = header["patches"][&layers[1]]["patch"].as_str().unwrap();
    let right = &all.iter().find(|(name, _)| name.ends_with(&patch[7..])).unwrap().1;
    for at in [0, 20, right.len() / 2, right.len() - 9] {
        let mut wrong = right.clone();
        wrong[at] ^= 1;
        let mut header = header.clone();
        header["patches"][&layers[1]]["patch"] = digest(&wrong).into();
        let blobs = header["blobs"].as_object_mut().unwrap();
        blobs.remove(patch);
        blobs.insert(digest(&wrong), wrong.len().into());
        blobs.sort_keys();
        let forged = all.iter().cloned().map(|(name, content)| match name.as_str() {
            "stowage-bundle.json" => (name, header.to_string().into()),
            _ if content == *right => (format!("blobs/sha256/{}", &digest(&wrong)[7..]), wrong.clone()),
            _ => (name, content),
        });
        site.write("forged.tar", pack(&Vec::from_iter(forged)))
            .refuses("forged.tar", &["bad patch", &layers[1]]);
    }
}

#[test]
fn a_run_after_a_kill_takes_up_what_was_rebuilt_and_starts_the_rest_again() {
    let Update { site, layers } = update();
    site.run("export -o p.tar --since first.tar --patch").ok();
    let done = gzip(&content(1, 2));
    let half = gzip(&content(2, 2));
    site.write(&format!("far/.stowage/import/blobs/sha256/{}", &layers[1][7..]), &done);
    site.write(&format!("far/.stowage/import/partial-{}", &digest(&half)[7..]), &half[..9000]);
    assert_eq!(site.run("import p.tar --store far --json").ok().json()["resumed"], done.len());
    is_whole(&site, "far");
}

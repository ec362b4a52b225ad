//! `list BUNDLE` and `verify BUNDLE`

use serde_json::{Value, json};

use super::fixture::*;
use crate::support::*;

/// A tar with headers as `export` writes them.
fn repack(files: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        builder.append_data(&mut header, name, &content[..]).unwrap();
    }
    builder.into_inner().unwrap()
}

fn reasons(verdict: &Value) -> Vec<&str> {
    verdict["not_checked"].as_array().unwrap().iter().map(|gap| gap["reason"].as_str().unwrap()).collect()
}

#[test]
fn a_bundle_lists_as_its_store_does_and_verifies_in_every_form() {
    let site = Site::new();
    site.add_referrers();
    make_key(&site, "ours", &rcgen::PKCS_ED25519);
    make_key(&site, "theirs", &rcgen::PKCS_ED25519);
    let export = "export --listed --label north --sign ours.key";
    let made = site.run(&format!("{export} -o all.tar --json")).ok().json();
    site.run(&format!("{export} -o cut.tar --split 64KiB")).ok();
    site.run("export -o node.tar --kind image --arch arm64").ok();
    site.write("all.tgz", gzip(&bytes(&site, "all.tar")));
    let of_store = site.run("list --json").ok().json();
    std::fs::remove_dir_all(site.path("store")).unwrap();
    let before = snapshot(&site.path(""));

    for form in ["all.tar", "cut.tar", "all.tgz", "-", "--store all.tar"] {
        let run = |command: &str| site.pipe(&format!("{command} {form} --json"), bytes(&site, "all.tar"));
        let listing = run("list --verify-key ours.pub").ok().json();
        assert_eq!(listing["artifacts"], of_store["artifacts"]);
        assert_eq!(listing["bundle"]["label"], "north");
        assert_eq!(listing["bundle"]["signer"]["key"], "ours.pub");
        let verdict = &run("verify --verify-key ours.pub").ok().json()["bundles"][0];
        assert_eq!(verdict["verified_artifacts"], of_store["artifacts"].as_array().unwrap().len());
        assert!(reasons(verdict).iter().all(|reason| *reason == "wrapping"), "{verdict}");
        run("verify --verify-key theirs.pub").exits(1).says("not by the key");
    }
    let digest = made["digest"].as_str().unwrap();
    site.run("list all.tar *tool.bin").ok().says(digest).says("1 artifact\n").says("signer  unknown");
    let bill = site.run("list all.tar --format cyclonedx").ok().json();
    assert_eq!(bill["metadata"]["component"]["properties"][0]["value"], digest);
    site.run("verify all.tar node.tar").ok().says("Not checked: its signature").says("it is not signed");
    site.run("verify node.tar --verify-key ours.pub").exits(1).says("not signed");
    site.run("verify --verify-key ours.pub").exits(2);
    site.run("verify all.tar --repair").exits(2);
    assert_eq!(snapshot(&site.path("")), before);
}

#[test]
fn what_a_delta_leaves_to_its_base_is_not_counted_as_verified() {
    let site = Site::new();
    site.run("export -o first.tar").ok();
    site.update();
    site.run("export -o delta.tar --since first.tar").ok();
    let verdict = &site.run("verify delta.tar --json").ok().json()["bundles"][0];
    assert_eq!(verdict["artifacts"], 5);
    assert!(
        verdict["verified_artifacts"].as_u64().unwrap() <= 1,
        "only the new build can be whole: {verdict}"
    );
    assert_eq!(reasons(verdict), ["signature", "base"]);
    site.run("list delta.tar").ok().says("needs the base").says("a delta");
}

#[test]
fn anything_added_changed_or_cut_off_is_red() {
    let site = Site::new();
    site.run("export -o all.tar --kind image --arch amd64").ok();
    let good = bytes(&site, "all.tar");
    let files = entries(&good);
    assert!(repack(&files) == good);
    let refused = |tar: Vec<u8>, words: &str| {
        drop(site.write("bad.tar", tar).run("verify bad.tar").exits(1).says(words))
    };
    let secret = b"something that must not cross".to_vec();
    let as_blob = format!("blobs/{}", digest(&secret).replace(':', "/"));

    for name in
        ["notes.txt", ".stowage/history.jsonl", "x/stowage-bundle.sig", "stowage-parts.json", &as_blob]
    {
        for place in [2, files.len()] {
            let mut more = files.clone();
            more.insert(place, (name.into(), secret.clone()));
            refused(repack(&more), "bad.tar");
        }
    }
    for name in ["oci-layout", "manifest.json"] {
        let mut changed = files.clone();
        changed.iter_mut().find(|file| file.0 == name).unwrap().1.extend(b" \t ");
        refused(repack(&changed), &format!("another {name}"));
    }
    // The header lists the blob, and no artifact uses it.
    let mut more = files.clone();
    let mut header: Value = serde_json::from_slice(&more[1].1).unwrap();
    header["blobs"][digest(&secret)] = json!(secret.len());
    let blobs = header["blobs"].as_object_mut().unwrap();
    blobs.sort_keys();
    let first_blob = more.len() + 1 - blobs.len();
    more[1].1 = header.to_string().into();
    more.push((as_blob, secret.clone()));
    more[first_blob..].sort();
    refused(repack(&more), "none of its artifacts uses");

    let mut folder = tar::Header::new_gnu();
    folder.set_path("a-message/").unwrap();
    folder.set_entry_type(tar::EntryType::Directory);
    folder.set_size(0);
    folder.set_cksum();
    refused([&folder.as_bytes()[..], &good[..]].concat(), "a folder or an extended header");
    refused(pack(&files), "a changed tar header");
    refused([&good[..], &secret[..]].concat(), "data after its end");
    refused(repack(&files[..files.len() - 1]), "bad.tar");
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..15 {
        refused(good[..random.usize(..good.len())].to_vec(), "bad.tar");
        let mut flipped = good.clone();
        flipped[random.usize(..8192)] ^= 1;
        refused(flipped, "bad.tar");
    }
    refused(good[..good.len() - 512].to_vec(), "cut short");
    site.write("bad.tar", &good);
    flip(&site.path("bad.tar"), offset_of(&good, &noise(2, 150_000)) + 100_000);
    site.run("verify bad.tar").exits(1).says("does not match its digest").says("team/app:v1");
}

#[test]
fn released_bundles_list_verify_and_run_dry() {
    let releases: [(&[u8], &[&str]); 4] = [
        (include_bytes!("../released/format-1.tar.gz"), &["bundle.tar"]),
        (include_bytes!("../released/format-2.tar.gz"), &["bundle.tar"]),
        (include_bytes!("../released/format-3.tar.gz"), &["quick.tar", "best.tar"]),
        (include_bytes!("../released/store-3-with-trust.tar.gz"), &["december.tar"]),
    ];
    for (release, bundles) in releases {
        let sandbox = Sandbox::new();
        tar::Archive::new(flate2::read::GzDecoder::new(release)).unpack(sandbox.path("")).unwrap();
        let before = snapshot(&sandbox.path(""));
        for bundle in bundles {
            let listing = sandbox.run(&format!("list {bundle} --json")).ok().json();
            let verdict = &sandbox.run(&format!("verify {bundle} --json")).ok().json()["bundles"][0];
            assert_eq!(verdict["artifacts"], listing["artifacts"].as_array().unwrap().len());
            let has_patches = verdict["format"] == 3;
            assert_eq!(reasons(verdict).contains(&"patches"), has_patches);
            assert_eq!(verdict["verified_artifacts"] == verdict["artifacts"], !has_patches);
            sandbox.run(&format!("import --dry-run {bundle}")).ok();
        }
        assert_eq!(snapshot(&sandbox.path("")), before);
    }
}

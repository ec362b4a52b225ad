//! A bad bundle is refused by name, and the store stays as it was.

use serde_json::{Value, json};

use super::fixture::*;
use crate::support::{Image, Sandbox, digest};

fn exported(flags: &str) -> Site {
    let site = Site::new();
    site.seed_far().run(&format!("export -o b {flags}")).ok();
    site
}

#[test]
fn a_flipped_bit_is_found_with_the_artifacts_that_it_touches() {
    let site = exported("");
    let child = &site.app.children[1];
    let bundle = bytes(&site, "b");
    for blob in [child.blobs[1].to_vec(), child.raw()] {
        site.write("bad", &bundle);
        flip(&site.path("bad"), offset_of(&bundle, &blob) + 100);
        site.refuses("bad", &["bad: it is corrupt", &digest(blob), "touches 1 artifact", "team/app:v1"]);
    }
    site.run("import b --store far").ok();
    site.refuses("bad", &["team/app:v1"]);
}

#[test]
fn a_flipped_bit_is_refused_wherever_it_lands() {
    let site = exported("--component base --arch arm64");
    let bundle = bytes(&site, "b");
    let mut random = fastrand::Rng::with_seed(5);
    // One in every block: headers, the front files, blobs, padding and the end.
    for block in 0..bundle.len() / 512 {
        site.write("bad", &bundle);
        flip(&site.path("bad"), block * 512 + random.usize(..if block % 2 == 0 { 512 } else { 20 }));
        site.refuses("bad", &["bad"]);
    }
}

#[test]
fn a_cut_is_refused_in_a_file_and_in_a_pipe() {
    let site = exported("");
    let bundle = bytes(&site, "b");
    let before = snapshot(&site.path("far"));
    for length in [700, 1024, bundle.len() / 2, bundle.len() - 1024, bundle.len() - 1] {
        site.write("cut", &bundle[..length]);
        site.refuses("cut", &["cut: it is cut short"]);
        site.pipe("import - --store far", &bundle[..length]).exits(1).says("standard input: it is cut short");
        assert_eq!(snapshot(&site.path("far")), before);
    }
}

#[test]
fn a_missing_short_or_foreign_part_is_named_before_a_store_is_made() {
    let site = Site::new();
    site.run("export -o b --split 40K").ok();
    site.run("export -o other --split 40K --arch arm64").ok();
    let parts = parts(&site, "b");
    let all = parts.join(" ");
    for part in &parts {
        site.refuses(&all.replace(part, ""), &[part, "is missing"]);
    }
    site.refuses(&format!("{all} other.002"), &["other.002", "another export"]);

    let first = bytes(&site, "b.000");
    let second = bytes(&site, "b.002");
    site.write("b.002", &second[..9000]).refuses(&all, &["b.002 is cut short (9000 of 40960 bytes)"]);
    site.write("b.002", bytes(&site, "other.002")).refuses(&all, &["b.002 is from another export"]);
    site.write("b.002", second).write("b.000", bytes(&site, "other.000"));
    site.refuses(&all, &["b.000 may itself be left from another export"]);
    site.write("b.000", &first[..30_000]).refuses(&all, &["b.000 is cut short"]);
    assert!(!site.path("far").exists());
}

#[test]
fn a_flipped_bit_in_a_part_names_the_part_and_the_artifact() {
    let site = exported("--split 16K");
    let joined: Vec<u8> = parts(&site, "b").iter().flat_map(|part| bytes(&site, part)).collect();
    let at = offset_of(&joined, &site.app.children[0].blobs[1]) + 70_000;
    let part = format!("b.{:03}", at / 16384);
    flip(&site.path(&part), at % 16384);
    site.refuses("b", &[&format!("in {part} does not match"), "team/app:v1"]);
}

#[test]
fn a_smaller_export_warns_of_the_parts_that_a_larger_one_left() {
    let site = exported("--split 40K");
    site.run("export -o b --split 40K --component base").ok().says("b.001 and any later parts");
    site.refuses(&parts(&site, "b").join(" "), &["b.001", "another export"]);
}

#[test]
fn only_what_the_key_signed_is_taken() {
    let site = exported("");
    make_key(&site, "ed", &rcgen::PKCS_ED25519);
    make_key(&site, "ec", &rcgen::PKCS_ECDSA_P256_SHA256);
    site.run("export -o ed.tar --sign ed.key").ok();
    site.run("export -o ec --sign ec.key --split 100K").ok();
    site.refuses("ed.tar --verify-key ec.pub", &["ed.tar", "signature is not by the key"]);
    site.refuses("ec --verify-key ed.pub", &["ec.000", "signature is not by the key"]);
    site.refuses("ed.tar b --verify-key ed.pub", &["b: it is not signed"]);
    site.refuses("store --verify-key ed.pub", &["not signed"]);

    let signed = entries(&bytes(&site, "ed.tar"));
    let index = signed.iter().position(|(name, _)| name == "index.json").unwrap();
    let renamed = String::from_utf8_lossy(&signed[index].1).replace("app:v1", "app:v2").into_bytes();
    let mut replaced = signed.clone();
    let mut appended = signed;
    replaced[index].1.clone_from(&renamed);
    appended.push(("index.json".into(), renamed));
    site.write("bad", pack(&replaced)).refuses("bad --verify-key ed.pub", &["index.json", "corrupt"]);
    site.write("bad", pack(&appended)).refuses("bad --verify-key ed.pub", &["index.json twice"]);

    site.run("import ed.tar ec --verify-key ed.pub --verify-key ec.pub --store far").ok();
    site.run("export -o c --sign ed.pub").exits(2).says("ed.pub: this is a public key");
    for label in ["ENCRYPTED SIGSTORE PRIVATE KEY", "ENCRYPTED COSIGN PRIVATE KEY"] {
        site.write("cosign.key", format!("-----BEGIN {label}-----\ne30=\n-----END {label}-----\n"));
        site.run("export -o c --sign cosign.key").exits(2).says("cosign's own format").never_says("convert");
    }
    site.run("import ed.tar --verify-key ed.key").exits(2).says("ed.key: not a usable public key");
}

#[test]
fn no_entry_decides_a_path() {
    let site = exported("");
    let absolute = site.path("x").display().to_string();
    for name in ["../x", "blobs/sha256/../../../x", "..\\x", &absolute] {
        for at in [0, 5] {
            let mut files = entries(&bytes(&site, "b"));
            files.insert(at, (name.into(), b"written".to_vec()));
            site.write("bad", pack(&files)).refuses("bad", &[name, "outside the archive"]);
        }
    }
    let mut builder = tar::Builder::new(Vec::new());
    let mut link = tar::Header::new_gnu();
    link.set_entry_type(tar::EntryType::Symlink);
    link.set_size(0);
    builder.append_link(&mut link, "blobs", "../x").unwrap();
    site.write("bad", builder.into_inner().unwrap()).refuses("bad", &["`blobs`, which links outside"]);
    assert!(!snapshot(&site.path("")).keys().any(|file| file.rsplit('/').next() == Some("x")));
}

#[test]
fn what_is_no_archive_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("empty", "").write("page", "<html>".repeat(200)).write("folder/file", "");
    sandbox.write("other.tar", crate::support::tar(&[("etc/motd", b"hello")]));
    sandbox.run("import empty").exits(1).says("empty: it is empty");
    sandbox.run("import page").exits(1).says("page: it is not a tar archive");
    sandbox.run("import folder").exits(1).says("folder: it is not a bundle");
    sandbox.run("import absent").exits(1).says("cannot read absent");
    assert!(!sandbox.path("store").exists());
    sandbox.run("import other.tar").exits(1).says("other.tar: it is not a bundle");
}

#[test]
fn two_bundles_in_one_stream_are_not_taken_for_one() {
    let site = exported("");
    site.write("twice", bytes(&site, "b").repeat(2)).refuses("twice", &["data after its end"]);
}

#[test]
fn a_newer_format_asks_for_a_newer_stowage() {
    let site = exported("");
    let mut files = entries(&bytes(&site, "b"));
    files[1].1 = br#"{"bundle":99}"#.to_vec();
    site.write("newer", pack(&files)).refuses("newer", &["format 99", "newer stowage"]);
}

#[test]
fn a_record_that_does_not_fit_its_blobs_is_refused() {
    let site = exported("");
    let index: Value = serde_json::from_str(&site.read("store/index.json")).unwrap();
    let stranger = Image::single("amd64", "own").descriptor();
    let forgeries = [
        ("team/app:v1", "/slots/0/manifest/digest", stranger["digest"].clone(), "not in its index"),
        ("team/app:v1", "/slots/0/manifest/platform/architecture", json!("s390x"), "another architecture"),
        ("team/app:v1", "/answer", site.pinned.descriptor(), "not its index"),
        ("team/app:v1", "/name", json!(site.pinned_name()), "digest of something else"),
        ("team/app:v1", "/name", json!("../../x:v1"), "form of its kind"),
        ("team/app:v1", "/components", json!(["\u{1b}[2J"]), "control characters"),
        ("tool.bin", "/payload", stranger, "payload is not in its manifest"),
        ("tool.bin", "/kind", json!("deb"), "form of its kind"),
    ];
    for (name, pointer, value, why) in forgeries {
        let mut index = index.clone();
        for entry in index["manifests"].as_array_mut().unwrap() {
            let text = &mut entry["annotations"]["io.stowage.artifact"];
            let mut record: Value = serde_json::from_str(text.as_str().unwrap()).unwrap();
            if record["name"].as_str().unwrap().ends_with(name) {
                record["answer"] = Value::Null;
                *record.pointer_mut(pointer).unwrap() = value.clone();
                *text = record.to_string().into();
            }
        }
        site.write("store/index.json", index.to_string()).refuses("store", &["is false", why]);
    }
}

#[test]
fn a_bundle_that_the_disk_cannot_take_says_how_much_it_needs() {
    let site = exported("");
    let mut files = entries(&bytes(&site, "b"));
    let header = String::from_utf8(files[1].1.clone()).unwrap();
    files[1].1 = header.replacen(":150000", &format!(":{}", 900_u64 << 40), 1).into_bytes();
    let before = snapshot(&site.path("far"));
    site.pipe("import - --store far", pack(&files))
        .exits(1)
        .says("not enough space in far: 900 TiB is needed");
    assert_eq!(snapshot(&site.path("far")), before);
}

#[test]
fn a_damaged_store_is_not_exported_and_an_earlier_bundle_stays() {
    let site = exported("");
    let layer = site.blob(&site.app.children[0].layer());
    flip(&layer, 7);
    let before = snapshot(&site.path(""));
    site.run("export -o b").exits(1).says("team/app:v1").says("verify --repair");
    assert_eq!(snapshot(&site.path("")), before);
    site.refuses("store", &["store: it is corrupt", "team/app:v1"]);
    std::fs::remove_file(layer).unwrap();
    site.run("export -o b").exits(1).says("is missing").says("team/app:v1");
    site.refuses("store", &["store: it is not whole", "team/app:v1"]);
}

#[test]
fn an_export_warns_of_what_an_earlier_one_left_under_its_name() {
    let site = exported("");
    site.run("export -o b --split 100K").ok().says("`import b` would take it");
    site.run("export -o b").ok().says("b.000 and any later parts");
}

#[test]
fn an_export_spares_the_store_and_misses_no_architecture_in_silence() {
    let site = Site::new();
    let before = snapshot(&site.path(""));
    site.run("export -o store/./index.json").exits(2).says("a file of the store");
    site.run("export -o b --arch arm64,s390x").exits(1).says("nothing for s390x, only for amd64, arm64");
    assert_eq!(snapshot(&site.path("")), before);
    site.write("one.txt", site.upstream.push("one:v1", &Image::single("amd64", "one")));
    site.run("download -r one.txt --arch amd64").ok();
    site.run("export -o b --arch amd64,arm64 */one").ok();
}

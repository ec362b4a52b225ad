//! `stowage trust`, what `import` says of a signer, and signing keys with a passphrase.

use std::io::Write;
use std::process::Stdio;

use pkcs8::pkcs5::pbes2::Parameters;
use pkcs8::{LineEnding, PrivateKeyInfo};

use super::fixture::*;
use crate::support::{Run, wait_until};

/// A site whose far store trusts `ours.pub`, with the bundles `ours.tar`, `theirs.tar` and `plain.tar`.
fn trusting() -> Site {
    let site = Site::new();
    make_key(&site, "ours", &rcgen::PKCS_ED25519);
    make_key(&site, "theirs", &rcgen::PKCS_ECDSA_P256_SHA256);
    site.run("export -o ours.tar --sign ours.key").ok();
    site.run("export -o theirs.tar --sign theirs.key").ok();
    site.run("export -o plain.tar").ok();
    site.run("trust add ours.pub --store far").ok().says("ours.pub");
    site
}

fn remove(site: &Site, path: &str) {
    std::fs::remove_file(site.path(path)).unwrap();
}

#[test]
fn a_store_takes_only_what_its_keys_signed_by_every_way_in() {
    let site = trusting();
    site.run("import ours.tar --store far").ok();
    site.update();
    site.run("export -o parts --split 64K").ok();
    site.run("export -o patch.tar --since plain.tar --patch").ok();
    let mut layout = entries(&bytes(&site, "ours.tar"));
    layout.retain(|(name, _)| name != "stowage-bundle.json");
    site.write("layout.tar", pack(&layout));
    site.run("trust add theirs.pub").ok();
    for source in ["plain.tar", "parts", "patch.tar", "store", "layout.tar", "ours.tar plain.tar"] {
        site.refuses(source, &["it is not signed", "ours.pub"]);
    }
    site.pipe("import - --store far", bytes(&site, "plain.tar")).exits(1).says("it is not signed");
    site.refuses("theirs.tar", &["not by a key that the store trusts"]);
    site.run("export -o parts --split 64K --since plain.tar --patch --sign ours.key").ok();
    site.run("import parts --store far").ok().says("1 changed");
}

#[test]
fn a_store_in_a_bucket_keeps_its_keys() {
    let site = trusting();
    site.bucket();
    let run = |command: &str| site.run(&format!("{command} --store s3://bucket/far"));
    run("trust add ours.pub").ok();
    for command in ["import ours.tar", "import --rollback", "gc"] {
        run(command).ok();
        run("import plain.tar").exits(1).says("it is not signed");
        run("import theirs.tar").exits(1).says("not by a key that the store trusts");
    }
    run("trust off").ok();
    run("import plain.tar").ok();
}

#[test]
fn verify_key_only_narrows() {
    let site = trusting();
    site.refuses("theirs.tar --verify-key theirs.pub", &["not by a key that the store trusts"]);
    site.run("trust add theirs.pub --store far").ok();
    site.refuses("theirs.tar --verify-key ours.pub", &["--verify-key"]);
    site.run("import theirs.tar --verify-key theirs.pub --store far").ok();
}

#[test]
fn import_and_history_name_the_digest_and_the_signer() {
    let site = trusting();
    let digest = site.run("export --dry-run --json").ok().json()["digest"].clone();
    let key = site.run("trust list --json --store far").ok().json()["keys"][0].clone();
    let source = site.run("import ours.tar --json --store far").ok().json()["sources"][0].clone();
    assert_eq!(source["digest"], digest);
    assert_eq!(source["signer"]["fingerprint"], key["fingerprint"]);
    for command in ["import ours.tar --store far", "history --check --store far"] {
        site.run(command).ok().says(digest.as_str().unwrap()).says("signed by ours.pub");
    }
    site.run("history --store far").ok().says("trust add ours.pub (sha256:");
    site.run("import ours.tar --store open").ok().says("its signature not checked");
}

#[test]
fn a_key_that_is_added_while_an_import_reads_counts_for_it() {
    let site = trusting();
    let bundle = bytes(&site, "plain.tar");
    let mut command = site.command("import - --store late");
    let mut import = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    import.stdin.as_mut().unwrap().write_all(&bundle[..bundle.len() - 1024]).unwrap();
    wait_until(|| site.path("late/.stowage/import").exists());
    site.run("trust add ours.pub --store late").ok();
    import.stdin.take().unwrap().write_all(&[0; 1024]).unwrap();
    let output = import.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("it is not signed"));
    assert!(listed(&site, "late").is_empty());
}

#[test]
fn upkeep_and_a_restore_keep_the_keys() {
    let site = trusting();
    for command in ["import ours.tar", "import --rollback", "gc --drop-rollback", "verify --repair"] {
        site.run(&format!("{command} --store far")).ok();
        site.refuses("plain.tar", &["it is not signed"]);
    }
    site.run("import far --store restored").ok();
    site.run("import plain.tar --store restored").exits(1).says("it is not signed");
    site.run("import ours.tar --store restored").ok();
    site.run("import far --store store").ok().says("this store does not");
}

#[test]
fn only_trust_off_opens_the_store_again() {
    let site = trusting();
    assert_eq!(site.run("trust add ours.pub --json --store far").ok().json()["changed"], false);
    site.run("trust add ours.key --store far").exits(2).says("not a usable public key");
    site.run("trust remove theirs.pub --store far").exits(1).says("does not trust");
    let added = site.run("trust add theirs.pub --json --store far").ok().json();
    let fingerprint = added["keys"][1]["fingerprint"].as_str().unwrap();
    site.run(&format!("trust remove {fingerprint} --store far")).ok().never_says("theirs.pub");
    site.run("trust remove ours.pub --store far").ok().says("no key is left");
    for source in ["plain.tar", "ours.tar"] {
        site.refuses(source, &["trusts no key"]);
    }
    site.run("trust off --store far").ok();
    site.run("import plain.tar --store far").ok();
    site.run("history --check --store far").ok().says("trust remove ours.pub").says("trust off");
    assert_eq!(site.run("trust list --json --store nowhere").ok().json()["signed_only"], false);
    assert!(!site.path("nowhere").exists());
}

#[test]
fn damage_closes_the_store_until_it_is_given_its_keys_again() {
    for damage in ["flipped", "missing", "no index", "older index"] {
        let site = trusting();
        site.run("trust off --store far").ok();
        site.run("import plain.tar --store far").ok();
        let open_index = site.read("far/index.json");
        site.run("trust add ours.pub --store far").ok();
        let keys = format!("far/blobs/{}", site.state_parts("far")["trust"].replace(':', "/"));
        match damage {
            "flipped" => flip(&site.path(&keys), 20),
            "missing" => remove(&site, &keys),
            "no index" => {
                remove(&site, "far/index.json");
                std::fs::remove_dir_all(site.path("far/.stowage")).unwrap();
                std::fs::remove_dir_all(site.path("far/stowage-head")).unwrap();
            }
            _ => drop(site.write("far/index.json", open_index)),
        }
        site.run("import plain.tar --store far").exits(1);
        site.run("verify --repair --store far").exits(1);
        site.run("gc --accept-loss --store far").ok();
        site.refuses("plain.tar", &["trusts no key"]);
        site.run("trust add ours.pub --store far").ok();
        site.run("import ours.tar --store far").ok();
    }
}

#[test]
fn a_passphrase_comes_from_a_file_or_the_environment() {
    let site = Site::new();
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let der = pair.serialize_der();
    let cipher = Parameters::pbkdf2_sha256_aes256cbc(2048, b"saltsalt", &[7; 16]).unwrap();
    let encrypted =
        PrivateKeyInfo::try_from(&der[..]).unwrap().encrypt_with_params(cipher, "open up").unwrap();
    site.write("site.key", encrypted.to_pem("ENCRYPTED PRIVATE KEY", LineEnding::CRLF).unwrap().as_bytes());
    site.write("site.pub", pair.public_key_pem()).run("trust add site.pub --store far").ok();
    let with = |passphrase: &str| {
        let mut command = site.command("export -o b --sign site.key");
        command.env("STOWAGE_SIGN_PASSPHRASE", passphrase);
        Run::of(command)
    };
    with("").exits(2).says("--passphrase-file");
    with("let me in").exits(2).says("the passphrase is wrong").never_says("let me in");
    assert!(!site.path("b").exists());
    with("open up").ok();
    site.write("secret.txt", "\u{feff}open up \r\n");
    site.run("export -o c --sign site.key --passphrase-file secret.txt").ok();
    site.run("import b c --store far").ok().says("signed by site.pub");
}

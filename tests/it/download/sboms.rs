//! `download --sbom`: what is looked into, and how the results are kept and carried.

use std::collections::BTreeMap;
use std::io::Write;

use base64::Engine;
use serde_json::{Value, json};

use super::{BOTH, listing};
use crate::support::*;

const ZLIB: &str = "zlib 1.2 pkg:deb/debian/zlib@1.2";
const NET: &str = "net v0.1.0 pkg:golang/net@v0.1.0";

fn both_with(packages: &[&str]) -> Image {
    Image::index(BOTH.map(|arch| image_with(arch, packages)).into())
}

/// The digest of each SBOM's manifest that a store's records link to, by its subject.
fn links(sandbox: &Sandbox, store: &str) -> BTreeMap<String, String> {
    let mut links = BTreeMap::new();
    for entry in sandbox.entries(store).as_array().unwrap() {
        let Some(record) = entry["annotations"]["io.stowage.artifact"].as_str() else { continue };
        let record: Value = serde_json::from_str(record).unwrap();
        for (subject, manifest) in record["sboms"].as_object().into_iter().flatten() {
            links.insert(subject.clone(), manifest["digest"].as_str().unwrap().to_owned());
        }
    }
    links
}

/// The digest of the blob that has a subject's packages.
fn layer(sandbox: &Sandbox, subject: &str) -> String {
    let manifest = std::fs::read(sandbox.blob(&links(sandbox, "store")[subject])).unwrap();
    serde_json::from_slice::<Value>(&manifest).unwrap()["layers"][0]["digest"].as_str().unwrap().into()
}

fn stored(sandbox: &Sandbox, subject: &str) -> Value {
    let packed = std::fs::read(sandbox.blob(&layer(sandbox, subject))).unwrap();
    serde_json::from_slice::<Value>(&zstd::decode_all(&packed[..]).unwrap()).unwrap()["sbom"].take()
}

fn zip_of(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn bundle_format(sandbox: &Sandbox, bundle: &str) -> Value {
    let bytes = std::fs::read(sandbox.path(bundle)).unwrap();
    let mut archive = tar::Archive::new(&bytes[..]);
    let mut members = archive.entries().unwrap().map(Result::unwrap);
    let header = members.find(|member| *member.path_bytes() == *b"stowage-bundle.json").unwrap();
    serde_json::from_reader::<_, Value>(header).unwrap()["bundle"].take()
}

#[test]
fn syft_runs_once_for_each_digest_and_no_name_changes() {
    let image = both_with(&[ZLIB]);
    let (upstream, sandbox, name) = listing(&image);
    sandbox.list("images", &[&name, &upstream.push("twin:1", &image)]);
    sandbox.run("download --arch amd64,arm64").ok();
    let names = sandbox.names();

    let first = sandbox.run_with_syft("download --arch amd64,arm64 --sbom --json").ok().json();
    assert_eq!(first["sboms"], json!({"made": 2, "from_publishers": 0, "present": 0, "not_looked_into": []}));
    let package = json!({"name": "zlib", "version": "1.2", "purl": "pkg:deb/debian/zlib@1.2",
                         "licences": ["MIT"], "location": "/packages"});
    assert_eq!(stored(&sandbox, &image.children[1].digest())["packages"], json!([package]));
    assert_eq!(sandbox.names(), names);

    let index = sandbox.read("store/index.json");
    sandbox.run("download --arch amd64,arm64").ok();
    sandbox.run_with_syft("download --arch amd64,arm64 --sbom").ok().says("2 in the store already");
    assert_eq!(sandbox.syft_runs(), 2);
    assert_eq!(sandbox.read("store/index.json"), index);
}

#[test]
fn programs_and_archives_are_looked_into_and_the_rest_is_data_or_named() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let program = program_with("amd64", &[NET]);
    let mixed = gzip(&tar(&[("bin/known", &program), ("bin/plain", &elf("amd64")), ("README", b"text")]));
    let whole = gzip(&tar(&[("bin/known", &program), ("pad", &noise(2, 100_000))]));
    let files = [
        ("tool", program.clone(), Some("/tool"), None),
        ("packed.gz", gzip(&program), Some("/packed"), None),
        ("mixed.tgz", mixed, Some("/bin/known"), Some("no package in /bin/plain")),
        ("tool.zip", zip_of(&[("dist/tool", &program)]), Some("/dist/tool"), None),
        ("all.zip", zip_of(&[("GO-1.json", b"{}")]), None, None),
        ("app.yaml", b"kind: Pod\n".to_vec(), None, None),
        ("disk.img", noise(1, 9000), None, Some("neither a program")),
        ("disk.tar", tar(&[("disk.img", &noise(1, 9000))]), None, Some("no package in /disk.img")),
        ("images.tar", tar(&[("oci-layout", b"{}")]), None, Some("archive of images")),
        ("cut.tgz", whole[..90_000].to_vec(), None, Some("cannot be unpacked")),
        ("up.zip", zip_of(&[("../tool", &program)]), None, Some("a file at `../tool`")),
    ];
    let urls = files.each_ref().map(|(name, bytes, ..)| upstream.put(&format!("/{name}"), bytes.clone()));
    sandbox.list("files", &urls.each_ref().map(String::as_str));
    for _ in 0..2 {
        let summary = sandbox.run_with_syft("download --arch amd64 --sbom --json").ok().json();
        let gaps = summary["sboms"]["not_looked_into"].as_array().unwrap();
        for (name, bytes, location, why) in &files {
            let gap = gaps.iter().find(|gap| gap["digest"] == digest(bytes));
            assert_eq!(gap.is_some(), why.is_some(), "{name}: {gap:?}");
            if let Some((gap, why)) = gap.zip(*why) {
                assert!(gap["why"].as_str().unwrap().contains(why), "{name}: {gap}");
            }
            if let Some(location) = location {
                assert_eq!(stored(&sandbox, &digest(bytes))["packages"][0]["location"], *location);
            }
        }
        assert_eq!(sandbox.syft_runs(), 5);
    }
}

#[test]
fn a_failure_of_syft_fails_the_run_keeps_the_rest_and_is_tried_again() {
    let good = image_with("amd64", &[ZLIB]);
    let (upstream, sandbox, name) = listing(&good);
    sandbox.list("images", &[&name, &upstream.push("bad:1", &image_with("amd64", &["SYFT-FAILS"]))]);
    sandbox.run("download --arch amd64 --sbom").exits(1).says("--sbom needs syft");
    assert!(!sandbox.path("store").exists());
    for runs in [2, 3] {
        let run = sandbox.run_with_syft("download --arch amd64 --sbom").exits(1);
        run.says("bad:1 for amd64: `syft` says: could not read it");
        assert_eq!(sandbox.syft_runs(), runs);
    }
    for (script, message) in [("echo '{}'", "no list of packages"), ("exec sleep 60", "--sbom-timeout")] {
        sandbox.write("bin/syft", format!("#!/bin/sh\n{script}\n"));
        let limit = if script.contains("sleep") { 1 } else { 60 };
        sandbox
            .run_with_syft(&format!("download --arch amd64 --sbom --sbom-timeout {limit}"))
            .exits(1)
            .says(message);
    }
    assert_eq!(Vec::from_iter(links(&sandbox, "store").into_keys()), [good.digest()]);
}

#[test]
fn syft_gets_no_corrupt_blob() {
    let image = image_with("amd64", &[ZLIB]);
    let (upstream, sandbox, _) = listing(&image);
    sandbox.run("download --arch amd64").ok();
    let path = sandbox.blob(&image.layer());
    let size = std::fs::read(&path).unwrap().len();
    std::fs::remove_file(&path).unwrap();
    std::fs::write(&path, vec![0; size]).unwrap();
    sandbox.list("files", &[&upstream.put("/notes.txt", "text")]);
    sandbox.run_with_syft("download --arch amd64 --sbom").exits(1).says("is corrupt");
    assert_eq!(sandbox.syft_runs(), 0);
}

#[test]
fn an_sbom_that_is_made_later_crosses_with_the_next_delta() {
    for since in ["first.tar", "site.json", "far"] {
        let (_upstream, sandbox, _) = listing(&both_with(&[ZLIB]));
        sandbox.run("download --arch amd64,arm64").ok();
        sandbox.run("export --listed --arch amd64,arm64 -o first.tar").ok();
        sandbox.run("import first.tar --store far").ok();
        sandbox.run("report --store far -o site.json").ok();
        sandbox.run_with_syft("download --arch amd64,arm64 --sbom").ok();
        sandbox.run(&format!("export --listed --arch amd64,arm64 --since {since} -o second.tar")).ok();
        assert_eq!([bundle_format(&sandbox, "first.tar"), bundle_format(&sandbox, "second.tar")], [1, 4]);
        sandbox.run("verify second.tar").ok();
        sandbox.run("import second.tar --store far").ok();
        assert_eq!(links(&sandbox, "far").len(), 2);

        sandbox.run("report --store far -o site.json").ok();
        assert_eq!(sandbox.run("export --since site.json --dry-run --json").ok().json()["blobs"], 0);
        sandbox.run("import --rollback --store far").ok();
        assert!(links(&sandbox, "far").is_empty());
        sandbox.run("import second.tar --store far").ok();
        sandbox.run("gc --unlisted --imported --yes --store far").ok();
        sandbox.run("verify --store far").ok();
        sandbox.run("preflight --imported --store far").ok();
        assert_eq!(links(&sandbox, "far"), links(&sandbox, "store"));
    }
}

#[test]
fn a_bundle_has_only_the_sboms_of_its_platforms_and_takes_none_away() {
    let image = both_with(&[ZLIB]);
    let (_upstream, sandbox, _) = listing(&image);
    sandbox.run_with_syft("download --arch amd64,arm64 --sbom").ok();
    sandbox.run("export --arch arm64 -o arm.tar").ok();
    sandbox.run("import arm.tar --store far").ok();
    sandbox.run("export --no-sbom -o plain.tar").ok();
    assert_eq!(bundle_format(&sandbox, "plain.tar"), 1);
    sandbox.run("import plain.tar --store far").ok();
    assert_eq!(Vec::from_iter(links(&sandbox, "far").into_keys()), [image.children[1].digest()]);
    sandbox.run("export --kind image -o images.tar").ok();
    sandbox.run("verify images.tar").ok();
    sandbox.run("import store --store copy").ok();
    sandbox.run("verify --store copy").ok();
    assert_eq!(links(&sandbox, "copy"), links(&sandbox, "store"));
}

#[test]
fn an_sbom_stays_with_a_superseded_build_and_goes_with_it() {
    let old = image_with("amd64", &[ZLIB]);
    let new = image_with("amd64", &[NET]);
    let (upstream, sandbox, _) = listing(&old);
    sandbox.run_with_syft("download --arch amd64 --sbom").ok();
    let old_layer = sandbox.blob(&layer(&sandbox, &old.digest()));
    upstream.push("app:1", &new);
    sandbox.run_with_syft("download --arch amd64 --sbom --update").ok();
    sandbox.run("gc").ok();
    assert_eq!(stored(&sandbox, &old.digest())["packages"][0]["name"], "zlib");
    sandbox.run("gc --unlisted --yes").ok();
    assert_eq!(Vec::from_iter(links(&sandbox, "store").into_keys()), [new.digest()]);
    assert!(!old_layer.exists());
}

#[test]
fn a_damaged_sbom_is_found_and_then_dropped_or_made_again() {
    let image = image_with("amd64", &[ZLIB]);
    let (_upstream, sandbox, name) = listing(&image);
    for (download, sboms) in [("download --arch amd64 --sbom", 1), ("download --arch amd64", 0)] {
        sandbox.run_with_syft("download --arch amd64 --sbom").ok();
        std::fs::remove_file(sandbox.blob(&layer(&sandbox, &image.digest()))).unwrap();
        sandbox.run("verify").exits(1).says(&name);
        sandbox.run("preflight --arch amd64 --store store").ok();
        sandbox.run_with_syft(download).ok();
        sandbox.run("verify").ok();
        assert_eq!(links(&sandbox, "store").len(), sboms);
    }
}

#[test]
fn a_publishers_sbom_counts_only_if_it_lists_this_images_packages() {
    let image = image_with("amd64", &[ZLIB]);
    let own = image.digest();
    let other = digest("another image");
    let cyclonedx = |of: &str, purl: &str| {
        json!({"bomFormat": "CycloneDX", "metadata": {"component": {"type": "container", "version": of}},
               "components": [{"type": "library", "name": "theirs", "version": "1", "purl": purl}]})
    };
    let apk = "pkg:apk/alpine/theirs@1?upstream=source";
    let attested = |of: &str| {
        let spdx = json!({"spdxVersion": "SPDX-2.3", "packages": [{"name": "theirs", "versionInfo": "1",
                          "externalRefs": [{"referenceType": "purl", "referenceLocator": apk}]}]});
        let statement = json!({"subject": [{"digest": {"sha256": &of[7..]}}], "predicate": spdx});
        json!({"payload": base64::engine::general_purpose::STANDARD.encode(statement.to_string())})
    };
    let cases = [
        ("sbom", cyclonedx(&own, apk), "theirs"),
        ("att", attested(&own), "theirs"),
        ("sbom", cyclonedx(&other, apk), "zlib"),
        ("att", attested(&other), "zlib"),
        ("sbom", cyclonedx(&own, "pkg:oci/app@1"), "zlib"),
        ("sbom", cyclonedx(&own, "pkg:golang/theirs@1"), "zlib"),
        ("sbom", cyclonedx(&own, "pkg:npm/theirs@1"), "zlib"),
        ("sbom", cyclonedx(&own, "pkg:apk/alpine/theirs@1"), "zlib"),
        ("sbom", json!([1]), "zlib"),
    ];
    for (suffix, document, expected) in cases {
        let (upstream, sandbox, _) = listing(&image);
        let media_type = if suffix == "att" {
            "application/vnd.dsse.envelope.v1+json"
        } else {
            "application/vnd.cyclonedx+json"
        };
        let config = ("application/vnd.oci.image.config.v1+json", "{}");
        let referrer = artifact(config, (media_type, document.to_string().as_bytes()));
        upstream.push(&format!("app:sha256-{}.{suffix}", &own[7..]), &referrer);
        sandbox.run_with_syft("download --arch amd64 --sbom --referrers").ok();
        assert_eq!(stored(&sandbox, &own)["packages"][0]["name"], expected, "{document}");
        assert_eq!(sandbox.syft_runs(), usize::from(expected == "zlib"));
    }
}

#[test]
fn a_publishers_sbom_that_may_hide_a_package_is_named_until_syft_has_run() {
    let image = image_with("amd64", &[ZLIB]);
    let cases = [
        ("pkg:npm/theirs@1", "no package of a base image"),
        ("pkg:deb/debian/theirs@1", "no source packages"),
    ];
    for (purl, doubt) in cases {
        let (upstream, sandbox, _) = listing(&image);
        let document = json!({"bomFormat": "CycloneDX", "components": [{"name": "theirs", "version": "1", "purl": purl}]});
        let config = ("application/vnd.oci.image.config.v1+json", "{}");
        let referrer = artifact(config, ("application/vnd.cyclonedx+json", document.to_string().as_bytes()));
        upstream.push(&format!("app:sha256-{}.sbom", &image.digest()[7..]), &referrer);
        sandbox.run("download --arch amd64 --referrers").ok();
        sandbox.run("find theirs").says("app:1").says(doubt);
        sandbox.run_with_syft("download --arch amd64 --referrers --sbom").ok();
        sandbox.run("find zlib").ok().never_says(doubt);
    }
}

#[test]
fn syft_looks_for_installed_packages_in_an_archive() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let archive = tar(&[("node_modules/web/package.json", b"{}")]);
    sandbox.list("files", &[&upstream.put("/web.tar", archive)]);
    sandbox.run_with_syft("download --arch amd64 --sbom").ok();
    assert!(sandbox.read("syft.log").contains("--override-default-catalogers image,directory"));
}

#[test]
fn buildkits_sbom_counts_for_its_own_platform_only() {
    let [amd64, arm64] = BOTH.map(|arch| image_with(arch, &[ZLIB]));
    let component = json!({"group": "@team", "name": "web", "version": "1", "purl": "pkg:npm/%40team/web@1"});
    let base = json!({"name": "libc6", "version": "2", "purl": "pkg:deb/debian/libc6@2?upstream=glibc"});
    let statement = json!({"subject": [{"digest": {"sha256": &amd64.digest()[7..]}}],
                           "predicate": {"bomFormat": "CycloneDX", "components": [component, base]}});
    let config = ("application/vnd.oci.image.config.v1+json", r#"{"architecture":"unknown","os":"unknown"}"#);
    let attestation = artifact(config, ("application/vnd.in-toto+json", statement.to_string().as_bytes()));
    let mut image = Image::index(vec![amd64.clone(), arm64.clone(), attestation.claiming("unknown:unknown")]);
    image.json["manifests"][2]["annotations"] = json!({"vnd.docker.reference.digest": amd64.digest()});
    let (_upstream, sandbox, _) = listing(&image);
    let run = sandbox.run_with_syft("download --arch amd64,arm64 --sbom --referrers").ok();
    run.says("1 made, 1 from publishers").never_says("Not looked into");
    assert_eq!(stored(&sandbox, &amd64.digest())["packages"][0]["name"], "@team/web");
    assert_eq!(stored(&sandbox, &arm64.digest())["packages"][0]["name"], "zlib");
}

#[test]
fn a_newer_syft_replaces_an_sbom_on_both_sides_and_a_distro_without_packages_is_named() {
    let image = image_with("amd64", &[]);
    let (_upstream, sandbox, _) = listing(&image);
    sandbox.run_with_syft("download --arch amd64 --sbom").ok().says("syft knows no package in it");
    sandbox.run("export -o first.tar").ok();
    sandbox.run("import first.tar --store far").ok();
    let answer = json!({"descriptor": {"version": "2"}, "distro": {"id": "debian", "versionID": "12"},
        "artifacts": [{"name": "net", "version": "v1", "purl": "pkg:golang/net@v1"}],
        "files": [{"location": {"path": "/rpmdb"}, "unknowns": ["rpm-db-cataloger: torn"]},
                  {"location": {"path": "/app.jar"}, "unknowns": ["java-archive-cataloger: torn"]}]});
    sandbox.write("bin/syft", format!("#!/bin/sh\necho '{answer}'\n"));
    let run = sandbox.run_with_syft("download --arch amd64 --sbom-again").ok();
    run.says("built on debian-12, and has no list")
        .says("syft could not read /rpmdb")
        .says("syft could not read /app.jar");
    sandbox.run("export --since first.tar -o second.tar").ok();
    sandbox.run("import second.tar --store far").ok();
    assert_eq!(stored(&sandbox, &image.digest())["author"], json!({"syft": "2"}));
    assert_eq!(links(&sandbox, "far"), links(&sandbox, "store"));
}

#[test]
fn no_client_sees_an_sbom() {
    let image = image_with("amd64", &[ZLIB]);
    let (_upstream, sandbox, name) = listing(&image);
    sandbox.run_with_syft("download --arch amd64 --sbom").ok();
    let server = sandbox.serve("");
    let manifest = &links(&sandbox, "store")[&image.digest()];
    assert_eq!(server.get(&format!("/v2/app/manifests/{}", image.digest())).status(), 200, "{name}");
    for path in [format!("manifests/{manifest}"), format!("blobs/{}", layer(&sandbox, &image.digest()))] {
        assert_eq!(server.get(&format!("/v2/app/{path}")).status(), 404, "{path}");
    }
    let referrers = server.body(&format!("/v2/app/referrers/{}", image.digest()));
    assert_eq!(serde_json::from_slice::<Value>(&referrers).unwrap()["manifests"], json!([]));
}

//! `export --kind`, and the archive that containerd imports.

use std::collections::BTreeMap;

use serde_json::Value;

use super::fixture::*;
use crate::support::*;

fn member(site: &Site, bundle: &str, name: &str) -> Value {
    let files = BTreeMap::from_iter(entries(&bytes(site, bundle)));
    serde_json::from_slice(&files[name]).unwrap()
}

/// The images that containerd makes of a bundle: each name with its digest.
fn on_a_node(site: &Site, bundle: &str) -> BTreeMap<String, String> {
    let index = member(site, bundle, "index.json");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let named =
        |entry: &Value| (text(&entry["annotations"]["io.containerd.image.name"]), text(&entry["digest"]));
    index["manifests"].as_array().unwrap().iter().map(named).collect()
}

#[test]
fn a_node_gets_each_name_that_a_pod_may_use_and_no_signature() {
    let site = Site::new();
    site.add_referrers();
    let web = image(7, 100);
    let name = site.upstream.push("web:1", &web);
    site.write(
        "requirements/web.yml",
        format!("components: {{web: {{images: [{{ref: '{name}', alternates: ['{name}-copy']}}]}}}}"),
    );
    site.run("download").ok();
    site.run("export --kind image --arch arm64 -o node.tar").ok().never_says("warning");
    let mut names = on_a_node(&site, "node.tar");
    assert_eq!(names.remove(&site.pinned_name()), Some(site.pinned.digest()));
    assert_eq!(names.remove(&site.name("team/app:v1")), Some(site.app.digest()));
    assert_eq!(names.remove(&site.name(&format!("team/app@{}", site.app.digest()))), Some(site.app.digest()));
    assert_eq!(Vec::from_iter(names.into_keys()), [name.clone(), format!("{name}-copy")]);
    assert_eq!(member(&site, "node.tar", "manifest.json")[1]["RepoTags"][0], name);

    site.run("import node.tar --store far").ok();
    site.run("verify --store far").ok();
    let mut expected = listed(&site, "store");
    expected.retain(|_, entry| entry["kind"] == "image" || entry["kind"] == "referrer");
    assert_eq!(Vec::from_iter(listed(&site, "far").into_keys()), Vec::from_iter(expected.into_keys()));
}

#[test]
fn an_old_build_never_takes_the_tag_and_a_delta_names_nothing() {
    let site = Site::new();
    site.run("export --kind images -o 1.tar").ok();
    let next = site.update();
    site.run("export --kind image -o 2.tar").ok();
    let names = on_a_node(&site, "2.tar");
    assert_eq!(names[&site.name("team/app:v1")], next.digest());
    assert_eq!(names[&site.name(&format!("team/app@{}", site.app.digest()))], site.app.digest());

    site.run("export --kind image -o delta.tar --since 1.tar").ok().says("only `stowage import`");
    assert!(on_a_node(&site, "delta.tar").is_empty());
    site.run("import 1.tar delta.tar --store far").ok();
    assert_eq!(listed(&site, "far")[&site.name("team/app:v1")]["digest"], next.digest());
}

#[test]
fn an_unpacked_node_archive_is_imported_and_never_taken_for_an_empty_store() {
    let site = Site::new();
    site.run("export --kind image -o node.tar").ok();
    for (name, content) in entries(&bytes(&site, "node.tar")) {
        if !name.ends_with('/') {
            site.write(&format!("unpacked/{name}"), content);
        }
    }
    for command in ["list", "gc --yes", "verify", "verify --repair"] {
        site.run(&format!("{command} --store unpacked")).exits(1).says("unpacked archive");
    }
    site.run("import unpacked --store far").ok();
    assert!(listed(&site, "far").contains_key(&site.name("team/app:v1")));
}

#[test]
fn some_kinds_are_no_need() {
    let site = Site::new();
    site.run("export --listed --kind image -o images.tar").ok();
    site.run("import images.tar --store far").ok();
    site.run("preflight --imported --store far").exits(2).says("no bundle has told");

    site.run("export --listed -o all.tar").ok();
    site.run("import all.tar --store far").ok();
    site.run("export --listed --kind file --kind chart -o rest.tar").ok();
    site.run("import rest.tar --store other").ok();
    assert_eq!(listed(&site, "other").len(), 2);
    site.run("import rest.tar images.tar --store far").ok();
    site.run("gc --unlisted --imported --all --yes --store far").ok();
    site.run("preflight --store far").ok();
}

#[test]
fn what_a_node_would_take_wrongly_is_refused_or_named() {
    let site = Site::new();
    site.run("export --kind image -o a.tar.zst").exits(2).says("not compressed");
    site.run("export --kind image --listed --label a -o a.tar").exits(2).says("--label");
    site.run("export --kind referrer -o a.tar").exits(2).says("goes with");
    site.run("export --kind image,wheel -o a.tar").exits(1).says("kind wheel");
    assert!(!site.path("a.tar").exists() && !site.path("a.tar.zst").exists());
    site.run("export --kind image -o a.img").ok().says("end in .tar");
    site.run("export --kind image -o b.tar --split 100KB").ok().says("`cat`");
    site.run("import b.tar --store far").ok();

    site.write("one.txt", site.upstream.push("arm:1", &Image::multi(&["arm64"], "arm")));
    site.run("download -r one.txt --lock one.lock --arch arm64").ok();
    site.run("export --kind image -o c.tar").ok().says("arm:1; pass the node's --arch");
}

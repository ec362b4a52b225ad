//! Importing what other tools wrote.

use serde_json::{Value, json};

use super::fixture::*;
use crate::support::{Image, Sandbox, digest, gzip, tar};

type Files = Vec<(String, Vec<u8>)>;

const REF_NAME: &str = "org.opencontainers.image.ref.name";

fn blobs(image: &Image) -> Files {
    let own = image.blobs.iter().map(|blob| blob.to_vec()).chain([image.raw()]);
    let own = own.map(|blob| (format!("blobs/{}", digest(&blob).replace(':', "/")), blob));
    own.chain(image.children.iter().flat_map(blobs)).collect()
}

/// With the index last, as Docker and skopeo write it.
pub fn layout(images: &[(&Image, Value)]) -> Files {
    let entry = |(image, annotations): &(&Image, Value)| {
        let mut entry = image.descriptor();
        entry["annotations"] = annotations.clone();
        entry
    };
    let index = json!({"schemaVersion": 2, "manifests": Vec::from_iter(images.iter().map(entry))});
    let mut files: Files = images.iter().flat_map(|(image, _)| blobs(image)).collect();
    files.push(("index.json".into(), index.to_string().into()));
    files.push(("oci-layout".into(), br#"{"imageLayoutVersion": "1.0.0"}"#.to_vec()));
    files
}

#[test]
fn a_layout_is_imported_from_a_folder_or_a_tar() {
    let sandbox = Sandbox::new();
    let image = Image::multi(&["amd64", "arm64"], "app");
    let files = layout(&[(&image, json!({REF_NAME: "quay.io/team/app:v1"}))]);
    for (name, content) in &files {
        sandbox.write(&format!("layout/{name}"), content);
    }
    let nested: Files =
        files.iter().map(|(name, content)| (format!("./top/{name}"), content.clone())).collect();
    sandbox.write("layout.tgz", gzip(&pack(&nested)));
    sandbox.run("import layout").ok();
    sandbox.run("import layout.tgz --store other").ok();
    assert_eq!(sandbox.entries("other"), sandbox.entries("store"));
    assert_eq!(sandbox.names()["quay.io/team/app:v1"], image.digest());
    assert_eq!(sandbox.serve("").pull("team/app:v1", "arm64"), image.children[1].digest());
}

#[test]
fn an_image_without_a_whole_name_gets_one() {
    let sandbox = Sandbox::new();
    let tagged = Image::single("arm64", "a");
    let bare = Image::single("amd64", "b");
    sandbox.write("tools.tar", pack(&layout(&[(&tagged, json!({REF_NAME: "v2"})), (&bare, json!({}))])));
    sandbox.run("import tools.tar").ok().says("so it is localhost/tools:v2; choose one with --name");
    sandbox.run("import tools.tar --name quay.io/x/y").ok().never_says("warning: tools.tar");
    let names = listed(&sandbox, "store");
    assert_eq!(names["quay.io/x/y:v2"]["arches"], json!(["arm64"]));
    assert!(names.contains_key(&format!("quay.io/x/y@{}", bare.digest())));
}

#[test]
fn a_saved_index_with_one_platform_gives_that_platform() {
    let sandbox = Sandbox::new();
    let image = Image::multi(&["amd64", "arm64"], "app");
    let names = json!({"io.containerd.image.name": "docker.io/library/app:v1", REF_NAME: "v1"});
    let mut files = layout(&[(&image, names)]);
    files.retain(|file| !blobs(&image.children[0]).contains(file));
    sandbox.write("saved.tar", pack(&files)).run("import saved.tar").ok().says("comes without amd64");
    sandbox.run("verify").ok();
    let server = sandbox.serve("");
    assert_eq!(server.pull("app:v1", "arm64"), image.children[1].digest());
    assert_eq!(server.pull(&format!("app@{}", image.digest()), "arm64"), image.children[1].digest());

    files.retain(|(_, content)| *content != image.children[1].blobs[1]);
    sandbox
        .write("none.tar", pack(&files))
        .run("import none.tar --store other")
        .exits(1)
        .says("no platform of it");
}

#[test]
fn a_signature_in_a_layout_becomes_a_referrer() {
    let sandbox = Sandbox::new();
    let image = Image::single("amd64", "a");
    let mut signature = Image::single("unknown", "s");
    signature.json["subject"] = image.descriptor();
    sandbox.write(
        "a.tar",
        pack(&layout(&[(&signature, json!({})), (&image, json!({REF_NAME: "quay.io/a/b:v1"}))])),
    );
    sandbox.run("import a.tar").ok();
    assert_eq!(
        listed(&sandbox, "store")[&format!("quay.io/a/b@{}", signature.digest())]["subject"],
        image.digest()
    );
}

/// The form before Docker 25: a plain layer, a link to it, and a compressed one as crane writes.
fn docker_save(spoil: impl Fn(&mut Vec<u8>)) -> Vec<u8> {
    let mut plain = tar(&[("a", b"first")]);
    let packed = gzip(&tar(&[("b", b"second")]));
    let image = Image::of_layers("arm64", vec![plain.clone(), plain.clone(), packed.clone()]);
    let config = format!("{}.json", &digest(&image.blobs[0])[7..]);
    let layers = ["one/layer.tar", "two/layer.tar", "three.tar.gz"];
    let listing =
        json!([{"Config": config, "RepoTags": ["app:v1", "quay.io/x/app:v2"], "Layers": layers}]).to_string();
    spoil(&mut plain);
    let mut builder = tar::Builder::new(Vec::new());
    let mut link = tar::Header::new_gnu();
    link.set_entry_type(tar::EntryType::Symlink);
    link.set_size(0);
    builder.append_link(&mut link, layers[1], "../one/layer.tar").unwrap();
    let rest =
        [("one/VERSION", &b"1.0"[..]), (layers[0], &plain), (layers[2], &packed), (&config, &image.blobs[0])];
    [builder.get_ref().clone(), tar(&[&rest[..], &[("manifest.json", listing.as_bytes())]].concat())].concat()
}

#[test]
fn a_docker_save_archive_is_imported_under_each_of_its_tags() {
    let sandbox = Sandbox::new();
    sandbox.pipe("import -", docker_save(|_| ())).ok();
    let server = sandbox.serve("");
    assert_eq!(server.pull("docker.io/library/app:v1", "arm64"), server.pull("quay.io/x/app:v2", "arm64"));
    assert_eq!(sandbox.run("gc --json").ok().json()["blobs"], 0);
}

#[test]
fn a_flipped_bit_in_a_docker_save_archive_is_found() {
    let sandbox = Sandbox::new();
    sandbox
        .pipe("import -", docker_save(|layer| layer[513] ^= 1))
        .exits(1)
        .says("app:v1: `one/layer.tar` is corrupt");
    assert!(snapshot(&sandbox.path("store/blobs")).is_empty());
}

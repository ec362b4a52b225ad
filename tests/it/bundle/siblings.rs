//! `export --patch` with bases that are chosen by content: other new blobs, and blobs of another name or kind.

use serde_json::{Value, json};

use super::fixture::*;
use super::patches::{header, is_whole};
use crate::support::*;

fn empty_site() -> Site {
    Site { sandbox: Sandbox::new(), upstream: Upstream::start(), app: image(1, 1), pinned: image(1, 1) }
}

/// Lists these images, each with one layer, and these files, and downloads them.
fn download(site: &Site, images: &[(&str, &[u8])], files: &[(&str, &[u8])]) {
    let push = |(name, layer): &(&str, &[u8])| {
        let builds = ["amd64", "arm64"].map(|arch| Image::of_layers(arch, vec![layer.to_vec()]));
        site.upstream.push(name, &Image::index(builds.into()))
    };
    let put = |(path, content): &(&str, &[u8])| site.upstream.put(path, content.to_vec());
    let images = Vec::from_iter(images.iter().map(push));
    let files = Vec::from_iter(files.iter().map(put));
    let list = json!({"components": {"app": {"images": images, "files": files}}});
    site.write("requirements/app.yml", list.to_string()).run("download").ok();
}

/// Bytes that do not compress, in parts of 40,000 that equal seeds share.
fn program(seeds: &[u64]) -> Vec<u8> {
    seeds.iter().flat_map(|seed| noise(*seed, 40_000)).collect()
}

fn bases_of(header: &Value, blob: &[u8]) -> Vec<String> {
    let bases = header["patches"][digest(blob)]["bases"].as_array().unwrap();
    bases.iter().map(|base| base[0].as_str().unwrap().to_owned()).collect()
}

/// A first bundle, `p.tar`. The first program goes whole, and each other one rests on the one before it.
fn chain() -> (Site, [Vec<u8>; 3]) {
    let site = empty_site();
    let programs = [program(&[1, 2, 3, 4, 5]), program(&[1, 2, 6, 7]), program(&[6, 7, 8])];
    download(&site, &[("server:v1", &programs[0])], &[("/client", &programs[1]), ("/agent", &programs[2])]);
    site.run("export -o p.tar --patch").ok();
    (site, programs)
}

#[test]
fn a_first_bundle_sends_what_its_blobs_share_once() {
    let (site, programs) = chain();
    let header = header(&site, "p.tar");
    assert_eq!(header["bundle"], 4);
    assert_eq!(bases_of(&header, &programs[1]), [digest(&programs[0])]);
    assert_eq!(bases_of(&header, &programs[2]), [digest(&programs[1])]);
    let bundle = bytes(&site, "p.tar");
    assert!(bundle.len() < 9 * 40_000, "{}", bundle.len());
    site.run("list p.tar").ok().says("patches give 2 blobs");
    site.run("verify p.tar").ok().says("checks what the patches give");
    tar::Archive::new(&bundle[..]).unpack(site.path("folder")).unwrap();
    for (store, source) in [("a", "p.tar"), ("b", "-"), ("c", "folder")] {
        site.pipe(&format!("import --dry-run {source} --store {store}"), bundle.clone()).ok();
        site.pipe(&format!("import {source} --store {store}"), bundle.clone()).ok();
        is_whole(&site, store);
    }
    assert_eq!(site.run("export --dry-run --since p.tar --json").ok().json()["blobs"], 0);
}

#[test]
fn a_dry_run_from_a_pipe_keeps_a_large_layer_that_is_a_base() {
    let site = empty_site();
    let layer = program(&Vec::from_iter(0..110));
    download(&site, &[("server:v1", &layer)], &[("/client", &layer[..1 << 20])]);
    assert_eq!(site.run("export -o p.tar --patch --json").ok().json()["patched"], 1);
    site.pipe("import --dry-run - --store far", bytes(&site, "p.tar")).ok();
}

#[test]
fn a_run_after_a_kill_uses_a_rebuilt_sibling_as_a_base() {
    let (site, programs) = chain();
    site.seed_far();
    site.write(&format!("far/.stowage/import/blobs/sha256/{}", &digest(&programs[1])[7..]), &programs[1]);
    assert_eq!(site.run("import p.tar --store far --json").ok().json()["resumed"], programs[1].len());
    site.run("verify --store far").ok();
}

#[test]
fn bases_in_a_circle_are_refused() {
    let (site, programs) = chain();
    site.seed_far();
    // The second program rests on itself, and then on the third, which rests on it.
    for base in &programs[1..] {
        let mut header = header(&site, "p.tar");
        header["patches"][digest(&programs[1])]["bases"] = json!([[digest(base), base.len()]]);
        let mut all = entries(&bytes(&site, "p.tar"));
        all.iter_mut().find(|(name, _)| name == "stowage-bundle.json").unwrap().1 = header.to_string().into();
        site.write("circle.tar", pack(&all)).refuses("circle.tar", &["circle", &digest(&programs[1])]);
        for command in ["list", "verify", "import --dry-run"] {
            site.run(&format!("{command} circle.tar")).exits(1).says("form a circle");
        }
    }
}

#[test]
fn a_file_is_patched_against_a_layer_of_another_name_that_the_far_side_has() {
    let site = empty_site();
    let layer = gzip(&program(&[1, 2, 3]));
    download(&site, &[("toolbox:v1", &layer)], &[("/other", &program(&[8, 9]))]);
    site.run("export -o first.tar").ok();
    let file = program(&[2, 3]);
    download(&site, &[("toolbox:v1", &layer)], &[("/client", &file)]);
    site.run("export -o p.tar --since first.tar --patch").ok();
    assert_eq!(bases_of(&header(&site, "p.tar"), &file), [digest(&layer)]);
    site.run("import first.tar p.tar --store far").ok();
    is_whole(&site, "far");
}

#[test]
fn a_program_rests_on_its_earlier_version_and_on_a_sibling() {
    let site = empty_site();
    let old = program(&[1, 2]);
    download(&site, &[], &[("/v1.0/client", &old)]);
    site.run("export -o first.tar").ok();
    let new = program(&[1, 3]);
    let sibling = program(&[3, 4, 5]);
    download(&site, &[], &[("/v1.1/client", &new), ("/v1.1/server", &sibling)]);
    site.run("export -o p.tar --since first.tar --patch").ok();
    let mut bases = bases_of(&header(&site, "p.tar"), &new);
    bases.sort_by_key(|base| *base != digest(&old));
    assert_eq!(bases, [digest(&old), digest(&sibling)]);
    site.run("import first.tar p.tar --store far").ok();
    is_whole(&site, "far");
}

#[test]
fn an_archive_of_images_with_patches_names_none_to_containerd() {
    let site = empty_site();
    download(&site, &[("server:v1", &program(&[1, 2, 3])), ("client:v1", &program(&[1, 2]))], &[]);
    site.run("export -o p.tar --kind image --patch").ok().says("leave out --patch");
    let all = entries(&bytes(&site, "p.tar"));
    let index = &all.iter().find(|(name, _)| name == "index.json").unwrap().1;
    assert_eq!(serde_json::from_slice::<Value>(index).unwrap()["manifests"], json!([]));
    site.run("import p.tar --store far").ok();
    is_whole(&site, "far");
}

#[test]
fn an_image_that_another_tool_put_in_the_store_may_share_a_patched_blob() {
    let (site, programs) = chain();
    let image = Image::of_layers("amd64", vec![programs[1].clone()]);
    for blob in image.blobs.iter().map(|blob| blob.to_vec()).chain([image.raw()]) {
        if !site.blob(&digest(&blob)).exists() {
            site.write(&format!("store/blobs/sha256/{}", &digest(&blob)[7..]), &blob);
        }
    }
    let mut entry = image.descriptor();
    entry["annotations"] = json!({"org.opencontainers.image.ref.name": "example.test/other:v1"});
    let mut index: Value = serde_json::from_slice(&bytes(&site, "store/index.json")).unwrap();
    index["manifests"].as_array_mut().unwrap().push(entry);
    site.write("store/index.json", index.to_string());
    site.run("export -o q.tar --patch").ok();
    assert_eq!(bases_of(&header(&site, "q.tar"), &programs[1]), [digest(&programs[0])]);
    site.run("import q.tar --store far").ok().says("example.test/other:v1");
    site.run("verify --store far").ok();
}

#[test]
fn an_unpacked_bundle_mends_a_damaged_sibling_and_is_blamed_for_its_own() {
    let (site, programs) = chain();
    tar::Archive::new(&bytes(&site, "p.tar")[..]).unpack(site.path("folder")).unwrap();
    let place = |store: &str, blob: &[u8]| site.path(&format!("{store}/blobs/sha256/{}", &digest(blob)[7..]));
    site.run("import folder --store far").ok();
    flip(&place("far", &programs[0]), 5000);
    std::fs::remove_file(place("far", &programs[1])).unwrap();
    site.run("import folder --store far").ok();
    site.run("verify --store far").ok();
    flip(&place("folder", &programs[0]), 5000);
    site.run("import folder --store other").exits(1).says("copy it again").never_says("this store lacks");
}

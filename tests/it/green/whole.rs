//! Nothing is taken in half.

use super::*;
use crate::bundle::archives::layout;
use crate::bundle::fixture::pack;

const IMAGE_CONFIG: &str = "application/vnd.oci.image.config.v1+json";

/// A site that lists `image` as `app:1`, and that name in full.
fn listing(image: &Image) -> (Site, String) {
    let site = Site::new();
    let name = site.upstream.push("app:1", image);
    site.list("images", &[&name]);
    (site, name)
}

/// Every manifest and blob of `image` answers by its digest, in the repository of `name`.
#[track_caller]
fn assert_whole(server: &Server, name: &str, image: &Image) {
    let tagged = registry_path(name);
    let repository = tagged.split_once("/manifests/").unwrap().0;
    assert_eq!(server.body(&format!("{repository}/manifests/{}", image.digest())), image.raw());
    for blob in &image.blobs {
        assert_eq!(server.body(&format!("{repository}/blobs/{}", digest(blob))), *blob);
    }
    for child in &image.children {
        assert_whole(server, name, child);
    }
}

/// The images are whole after a download, after `gc`, and on the far side.
#[track_caller]
fn assert_kept_whole(site: &Site, name: &str, images: &[&Image]) {
    let check = |store: &str| {
        let server = site.serve(&format!("--store {store}"));
        for image in images {
            assert_whole(&server, name, image);
        }
        site.run(&format!("verify --store {store}")).ok();
        site.run(&format!("preflight --store {store} --registry {}", server.url)).ok();
    };
    site.run("download").ok();
    check("store");
    site.run("gc --unlisted --yes").ok();
    check("store");
    site.carry_to("far");
    check("far");
    site.assert_settled("--locked");
}

fn part(content: &str) -> Image {
    let config = ("application/vnd.oci.empty.v1+json", "{}");
    let mut part = artifact(config, ("application/octet-stream", content.as_bytes()));
    part.json["artifactType"] = "application/vnd.example.rules".into();
    part
}

#[test]
fn the_gzip_and_zstd_twins_of_a_platform_both_come_with_gzip_first() {
    let twin = |arch| {
        let mut twin =
            Image::of_layers(arch, vec![zstd::encode_all(&tar(&[(arch, b"app")])[..], 1).unwrap()]);
        twin.json["layers"][0]["mediaType"] = "application/vnd.oci.image.layer.v1.tar+zstd".into();
        twin
    };
    let [amd64, arm64] = BOTH.map(|arch| Image::single(arch, "app"));
    let zstd = BOTH.map(twin);
    let wanted = [&amd64, &arm64, &zstd[0], &zstd[1]];
    // With a platform that is not wanted, the served index is a trimmed one.
    each([None, Some("s390x")], |unwanted| {
        let children = wanted.into_iter().cloned().chain(unwanted.map(|arch| Image::single(arch, "app")));
        let mut index = Image::index(children.collect());
        for at in [2, 3] {
            index.json["manifests"][at]["annotations"] =
                json!({"io.github.containers.compression.zstd": "true"});
        }
        let (site, name) = listing(&index);
        assert_kept_whole(&site, &name, &wanted);
        let served: Value = serde_json::from_slice(&site.serve("").body(&registry_path(&name))).unwrap();
        let order = column(&served["manifests"], "/digest");
        let [a, b, c, d] = wanted.map(|image| order.iter().position(|one| *one == image.digest()).unwrap());
        assert!(a < c && b < d, "{served:#}");
    });
}

#[test]
fn a_foreign_layer_comes_from_its_urls_and_stays() {
    let types = [
        "application/vnd.oci.image.layer.nondistributable.v1.tar+gzip",
        "application/vnd.docker.image.rootfs.foreign.diff.tar.gzip",
    ];
    each(types, |media_type| {
        let site = Site::new();
        let children = BOTH.map(|arch| {
            let image = Image::single(arch, "base");
            let mut image = if media_type.contains("docker") { image.docker() } else { image };
            let url = site.upstream.put(&format!("/elsewhere/{arch}"), image.blobs[1].clone());
            image.json["layers"][0]["mediaType"] = media_type.into();
            image.json["layers"][0]["urls"] = json!([url]);
            image
        });
        let index = Image::index(children.into());
        let name = site.upstream.push("app:1", &index);
        for child in &index.children {
            site.upstream.remove(&child.layer());
        }
        site.list("images", &[&name]);
        assert_kept_whole(&site, &name, &[&index]);
    });
}

#[test]
fn what_has_no_platform_is_whole_for_every_architecture() {
    let image = |os: &str, architecture: &str| {
        let config =
            json!({"architecture": architecture, "os": os, "rootfs": {"type": "layers", "diff_ids": []}});
        let layer = gzip(&tar(&[("module", b"portable")]));
        let image = artifact(
            (IMAGE_CONFIG, &config.to_string()),
            ("application/vnd.oci.image.layer.v1.tar+gzip", &layer),
        );
        Image { platform: json!({"architecture": architecture, "os": os}), ..image }
    };
    each(["empty", "wasm", "wasm in an index", "artifacts"], |shape| {
        let image = match shape {
            "empty" => image("", ""),
            "wasm" => image("wasi", "wasm"),
            "wasm in an index" => Image::index(vec![image("wasi", "wasm")]),
            _ => Image::index(["one", "two", "three"].map(part).into()),
        };
        let (site, name) = listing(&image);
        assert_kept_whole(&site, &name, &[&image]);
        assert_eq!(site.serve("").body(&registry_path(&name)), image.raw());
        for arch in BOTH {
            site.both_green(&format!("--arch {arch}"));
        }
    });
}

#[test]
fn an_artifact_beside_one_platform_does_not_stand_in_for_another() {
    let (site, _) = listing(&Image::index(vec![Image::single("amd64", "app"), part("notes")]));
    assert_all(&site.run("download --json").exits(1).json()["failures"], "/arch", "arm64");
    for missing in site.both_red("") {
        assert_all(&missing, "/arch", "arm64");
    }
    site.both_green("--arch amd64");
}

#[test]
fn one_tag_may_be_listed_with_two_digests() {
    let [old, new] = ["old", "new"].map(|content| Image::multi(&BOTH, content));
    let (site, name) = listing(&new);
    site.upstream.push_untagged("app", &old);
    site.list("images", &[&format!("{name}@{}", old.digest()), &format!("{name}@{}", new.digest())]);
    assert_kept_whole(&site, &name, &[&old, &new]);
}

#[test]
fn a_layout_keeps_an_image_and_its_signature_of_one_name_apart() {
    const NAME: &str = "registry.example/team/app";
    each(pairs(&["image", "imageIndex"], &[false, true]), |(kind, signature_first)| {
        let image = if kind == "image" { Image::single("arm64", "app") } else { Image::multi(&BOTH, "app") };
        let sandbox = Sandbox::new();
        let (signature, tag) = signature(&image.digest());
        let named = |kind: &str| {
            json!({"kind": format!("dev.hauler/{kind}"), "io.containerd.image.name": format!("{NAME}:1"),
                   "org.opencontainers.image.ref.name": "team/app:1"})
        };
        let mut entries = [(&image, named(kind)), (&signature, named("sigs"))];
        if signature_first {
            entries.reverse();
        }
        sandbox.write("haul.tar", pack(&layout(&entries))).run("import haul.tar").ok();
        let server = sandbox.serve("");
        for (tag, image) in [("1", &image), (&tag, &signature)] {
            let name = format!("{NAME}:{tag}");
            assert_eq!(digest(server.body(&registry_path(&name))), image.digest());
            assert_whole(&server, &name, image);
        }
    });
}

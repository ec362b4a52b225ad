//! `import --rollback --label`: each site's last import can be undone by itself.

use crate::bundle::fixture::*;
use crate::support::{Image, Run, push};

/// Exports `LABEL.tar`, which needs these images on `arch`. Each is written `NAME=BUILD`.
fn export(site: &Site, label: &str, arch: &str, images: &[&str]) {
    let publish = |image: &&str| site.upstream.push(image.split('=').next().unwrap(), &build(image));
    site.write(&format!("{label}/images.txt"), Vec::from_iter(images.iter().map(publish)).join("\n"));
    let flags = format!("-r {label} --arch {arch} --store near-{label}");
    site.run(&format!("download {flags} --update")).ok();
    site.run(&format!("export {flags} --listed --label {label} -o {label}.tar")).ok();
}

fn build(image: &str) -> Image {
    Image::multi(&["amd64", "arm64"], image)
}

fn far(site: &Site, command: &str) -> Run {
    site.run(&format!("{command} --store far"))
}

fn carry(site: &Site, label: &str, arch: &str, images: &[&str]) {
    export(site, label, arch, images);
    far(site, &format!("import {label}.tar")).ok();
}

/// Asserts which build a node gets.
#[track_caller]
fn answers(site: &Site, arch: &str, image: &str) {
    let pulled = site.serve("--store far").pull(&site.name(image.split('=').next().unwrap()), arch);
    assert_eq!(pulled, build(image).children[usize::from(arch == "arm64")].digest());
}

#[test]
fn a_label_goes_back_by_itself_after_other_imports_and_a_gc() {
    let site = Site::new();
    carry(&site, "north", "amd64", &["web:1=a", "db:1=a"]);
    carry(&site, "south", "amd64", &["shop:1=a"]);
    carry(&site, "north", "amd64", &["web:1=b", "db:2=a", "cache:1=a"]);
    carry(&site, "south", "amd64", &["shop:2=a", "cache:1=a"]);
    site.seed_far();
    assert_eq!(push(&site.serve("--allow-push --store far"), "ours", "1", &image(9, 100)).status(), 201);
    for command in ["remove --superseded", "remove */db:1", "gc"] {
        far(&site, command).ok();
    }

    far(&site, "import --rollback --label north").ok().says("needed by `south`").says("cache:1");
    assert_eq!(
        site.held("far"),
        ["cache:1", "db:1", "own:v1", "shop:1", "shop:2", "web:1", "localhost/ours:1"]
    );
    answers(&site, "amd64", "web:1=a");
    far(&site, "preflight --imported").ok();
    far(&site, "import --rollback --label north").exits(1).says("`north`").says("last import of south");

    // The last import is still south's, and undoing it does not bring north's back.
    far(&site, "import --rollback").ok();
    assert_eq!(site.held("far"), ["db:1", "own:v1", "shop:1", "web:1", "localhost/ours:1"]);
    for command in ["preflight --imported", "verify", "history --check", "import north.tar"] {
        far(&site, command).ok();
    }
}

#[test]
fn a_tag_that_both_sites_moved_goes_back_once_both_have() {
    for (together, order) in
        [(false, ["north", "south"]), (false, ["south", "north"]), (true, ["north", "south"])]
    {
        let site = Site::new();
        for image in ["web:1=a", "web:1=b"] {
            export(&site, "north", "amd64", &[image]);
            export(&site, "south", "amd64", &[image]);
            let imports: &[&str] =
                if together { &["north.tar south.tar"] } else { &["north.tar", "south.tar"] };
            for bundles in imports {
                far(&site, &format!("import {bundles}")).ok();
            }
        }
        far(&site, &format!("import --rollback --label {}", order[0]))
            .ok()
            .says("is not met for")
            .says("web:1");
        answers(&site, "amd64", "web:1=b");
        far(&site, &format!("import --rollback --label {}", order[1])).ok();
        answers(&site, "amd64", "web:1=a");
        far(&site, "preflight --imported").ok();
    }
}

#[test]
fn a_shared_tag_goes_back_for_the_architecture_that_only_this_site_has() {
    let site = Site::new();
    for image in ["web:1=a", "web:1=b"] {
        carry(&site, "north", "amd64", &[image]);
        carry(&site, "south", "arm64", &[image]);
    }
    far(&site, "import --rollback --label north").ok().never_says("not met");
    answers(&site, "amd64", "web:1=a");
    answers(&site, "arm64", "web:1=b");
    far(&site, "preflight --imported").ok();
    far(&site, "import --rollback").ok();
    answers(&site, "arm64", "web:1=a");
    for command in ["preflight --imported", "verify", "import north.tar south.tar", "preflight --imported"] {
        far(&site, command).ok();
    }
}

#[test]
fn a_bundle_with_no_label_is_undone_apart_from_the_labels() {
    let site = Site::new();
    carry(&site, "north", "amd64", &["web:1=a"]);
    export(&site, "north", "amd64", &["web:2=a"]);
    site.run("export */team/app -o hotfix.tar").ok();
    far(&site, "import north.tar hotfix.tar").ok();
    far(&site, "import --rollback --label north").ok();
    assert_eq!(site.held("far"), ["team/app:v1", "web:1"]);
    far(&site, "import --rollback").ok();
    assert_eq!(site.held("far"), ["web:1"]);

    for command in ["import north.tar", "import hotfix.tar", "import --rollback"] {
        far(&site, command).ok();
    }
    far(&site, "import --rollback").exits(1).says("last import of north");
    far(&site, "gc --drop-rollback").ok();
    far(&site, "import --rollback --label north").exits(1);
    far(&site, "import north.tar --label north").exits(2);
}

#[test]
fn the_note_does_not_grow_with_each_label_that_needs_the_same() {
    let site = Site::new();
    let names = Vec::from_iter(
        (0..30).map(|number| site.upstream.push(&format!("app:{number}"), &image(number, 10))),
    );
    site.write("all/images.txt", names.join("\n")).run("download -r all --store near").ok();
    let note_size_with = |labels: usize| {
        let mut bundles = String::new();
        for label in 0..labels {
            site.run(&format!("export -r all --store near --listed --label s{label} -o s{label}.tar")).ok();
            bundles += &format!(" s{label}.tar");
        }
        far(&site, &format!("import{bundles}")).ok();
        bytes(&site, &format!("far/blobs/{}", site.state_parts("far")["rollback"].replace(':', "/"))).len()
    };
    let [_, one, _, eight] = [1, 1, 8, 8].map(note_size_with);
    assert!(eight < one + one / 5, "{one} bytes for one label, and {eight} for eight");
}

#[test]
fn what_a_cluster_runs_outlives_either_rollback() {
    for flags in ["", "--label north"] {
        let site = Site::new();
        carry(&site, "north", "amd64", &["web:1=a", "db:1=a"]);
        carry(&site, "north", "amd64", &["web:1=b", "db:2=a", "idle:1=a"]);
        let running = build("web:1=b").children[0].digest();
        let containers =
            ["web:1", "db:2"].map(|name| serde_json::json!({"name": &name[..2], "image": site.name(name)}));
        let status = serde_json::json!({"name": "we", "image": site.name("web:1"), "imageID": site.name(&format!("web@{running}"))});
        let pod = serde_json::json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "shop", "namespace": "default"},
            "spec": {"containers": containers}, "status": {"containerStatuses": [status]},
        });
        site.write(
            "cluster.json",
            serde_json::json!({"apiVersion": "v1", "kind": "List", "items": [pod]}).to_string(),
        );
        // Pods alone are a partial read, which is noted all the same.
        far(&site, "cluster sync --name north --from cluster.json");
        far(&site, &format!("import --rollback {flags}")).ok().says("a cluster uses");
        far(&site, "gc").ok();
        assert_eq!(site.held("far"), ["db:1", "db:2", "web:1"]);
        answers(&site, "amd64", "web:1=a");
        assert_eq!(site.serve("--store far").pull(&site.name(&format!("web@{running}")), "amd64"), running);
    }
}

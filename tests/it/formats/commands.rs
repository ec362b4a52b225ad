use serde_json::{Value, json};

use crate::support::{Image, Sandbox, Upstream};

#[test]
fn the_published_schema_is_current() {
    let published: Value = serde_json::from_str(include_str!("../../../docs/list.schema.json")).unwrap();
    let current = Sandbox::new().run("schema").ok().json();
    assert!(current == published, "run `cargo run -- schema > docs/list.schema.json`");
}

#[test]
fn convert_prints_the_list_and_warns_of_what_is_lost() {
    let sandbox = Sandbox::new();
    sandbox.write("sync.yml", "r.example:\n  images: {app: ['1.10']}\n  credentials: {password: hunter2}\n");
    let run = sandbox.run("convert sync.yml").ok().says("sync.yml:3: `credentials`").never_says("hunter2");
    assert_eq!(run.stdout, "components:\n  sync:\n    images:\n      - r.example/app:1.10\n");
    let written = sandbox.run("convert -r sync.yml -o out --json").ok().json();
    assert_eq!(
        (&written["files"], written["warnings"].as_array().unwrap().len()),
        (&json!(["out/sync.yml"]), 1)
    );
    assert_eq!(sandbox.read("out/sync.yml"), run.stdout);
    sandbox.run("convert sync.yml -o out").exits(2).says("--force");
}

#[test]
fn what_add_adds_is_downloaded() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let image = upstream.push("org/app:1", &Image::multi(&["amd64", "arm64"], "app"));
    let url = upstream.put("/notes.txt", "notes");
    sandbox.run(&format!("add {image} --component web")).ok().says("requirements/web.yml");
    let again = sandbox.run(&format!("add {image} {url} --component web --json")).ok().json();
    assert_eq!((&again["added"], &again["already_listed"]), (&json!([url]), &json!([image])));
    sandbox.run("download --component web").ok();
    assert!(sandbox.names().contains_key(&image));
    assert_eq!(sandbox.serve("").body(&format!("/files/{}/notes.txt", upstream.host())), b"notes");
}

#[test]
fn a_skopeo_list_with_no_tags_fetches_every_tag() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let push = |name: &str| upstream.push(name, &Image::single("amd64", name));
    let [one, two, _, new] = ["all:a", "all:b", "some:1.0.0", "some:2.1.0"].map(push);
    let list =
        format!("{}:\n  images: {{all: []}}\n  images-by-semver: {{some: '>= 2.0'}}\n", upstream.host());
    sandbox.write("sync.yml", list).run("download -r sync.yml --arch amd64").ok();
    assert_eq!(Vec::from_iter(sandbox.names().into_keys()), [one, two, new]);
}

#[test]
fn a_zarf_shasum_is_of_the_extracted_file() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let archive = crate::support::gzip(&crate::support::tar(&[("bin/tool", b"tool")]));
    let url = upstream.put("/tool.tar.gz", archive.clone());
    let package = |content: &[u8]| {
        let sum = crate::support::digest(content).replace("sha256:", "");
        let file = format!("{{source: '{url}', extractPath: bin/tool, shasum: '{sum}', target: tool}}");
        format!("kind: ZarfPackageConfig\ncomponents:\n  - name: tool\n    files: [{file}]\n")
    };
    sandbox.write("zarf.yaml", package(&archive)).run("download -r zarf.yaml").exits(1);
    sandbox.write("zarf.yaml", package(b"tool")).run("download -r zarf.yaml").ok();
}

//! Folders, Kustomizations, Compose files and lists, and inputs that are none of them.

use super::{deployment, scan};
use crate::support::*;

#[test]
fn a_path_without_manifests_or_with_only_templates_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox
        .write("good/app.yaml", deployment("a/a:1"))
        .write("empty/README.md", "a/b:1")
        .write("empty/x.yaml", "# no\n");
    sandbox.write(
        "raw/app.yaml",
        format!("{{{{- if .Values.on }}}}\n{}{{{{- end }}}}\n", deployment("a/raw:1")),
    );
    sandbox
        .write("vars/app.yaml", deployment("\"{{ .Values.image }}\""))
        .write("rbac/role.yaml", "kind: Role\n");
    sandbox.run("scan good empty").exits(2).says("no manifests in empty");
    sandbox.run("scan good raw").exits(2).says("raw/app.yaml:1").says("never rendered");
    sandbox.run("scan vars").exits(2).says("{{ .Values.image }}");
    sandbox.run("scan rbac").exits(2).says("name no image");
    sandbox.run("scan -").exits(2).says("standard input");
    assert_eq!(sandbox.run("scan nowhere --json").exits(2).json()["ok"], false);
}

#[test]
fn a_broken_or_oversized_manifest_is_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write("m/good.yaml", deployment("a/a:1")).write("m/tsconfig.json", "/* c */\n{\n\"a\": 1 }");
    assert_eq!(scan(&sandbox, "m"), ["docker.io/a/a:1"]);
    sandbox.write("m/bad.yaml", "kind: Pod\nspec: [\n  a: b: c\n").run("scan m").exits(2).says("m/bad.yaml:");
    sandbox
        .write("deep.yaml", "[".repeat(200) + &"]".repeat(200))
        .run("scan deep.yaml")
        .exits(2)
        .says("limit of 128");
    std::fs::File::create(sandbox.path("huge.yaml")).unwrap().set_len(257 << 20).unwrap();
    sandbox.run("scan huge.yaml").exits(2).says("limit of 256 MiB");
}

#[test]
fn a_folder_is_read_once_and_without_the_lists_in_it() {
    let sandbox = Sandbox::new();
    sandbox
        .write("deploy/sub/app.yml", deployment("a/a:1").replace('\n', "\r\n"))
        .list("images", &["a/listed:1"]);
    sandbox.write("deploy/images.txt", "a/text:1 # why\n\nhttps://example.org/file\n");
    std::os::unix::fs::symlink("..", sandbox.path("deploy/sub/up")).unwrap();
    assert_eq!(scan(&sandbox, "."), ["docker.io/a/a:1"]);
    assert_eq!(scan(&sandbox, "deploy/images.txt"), ["docker.io/a/text:1"]);
}

#[test]
fn a_kustomization_replaces_the_images_of_its_own_resources() {
    let sandbox = Sandbox::new();
    sandbox.write("k/base/app.yaml", ["APP", "a/db:1", "a/kept:1"].map(deployment).join("---\n"));
    sandbox.write(
        "k/base/kustomization.yaml",
        "resources: [app.yaml]\nimages: [{name: APP, newName: a/app, newTag: '1'}]",
    );
    sandbox
        .write("k/move/kustomization.yaml", "kind: Component\nimages: [{name: a/db, newName: quay.io/a/db}]");
    sandbox.write("k/spare/kustomization.yaml", "kind: Component\nimages: [{name: a/db, newTag: SOME_TAG}]");
    sandbox.write(
        "k/prod/kustomization.yaml",
        "resources: [../base, 'https://example.org/remote']\ncomponents: [../move]\n\
         images: [{name: a/app, newTag: 2.10}, {name: a/remote, newTag: v3}]",
    );
    let expected = ["docker.io/a/app:2.10", "docker.io/a/kept:1", "docker.io/a/remote:v3", "quay.io/a/db:1"];
    assert_eq!(scan(&sandbox, "k/prod"), expected);
    assert_eq!(scan(&sandbox, "k"), expected);
    sandbox.run("scan k").says("`https://example.org/remote` is not read");
    sandbox
        .write("k/base/kustomization.yaml", "resources: [../prod]")
        .run("scan k")
        .exits(2)
        .says("includes itself");
}

#[test]
fn a_compose_file_gives_its_services_images() {
    let compose = "\
services:
  db: {image: postgres, platform: linux/amd64, ports: ['5432:5432'], volumes: ['data/pg:/var/lib/pg']}
  web: {image: 'a/web:${TAG:-1}', build: ., environment: [WORKER_IMAGE=a/worker:2, CACHE=redis:6379]}
";
    let report = Sandbox::new().pipe("scan - --json", compose).ok().json();
    let images = report["images"].as_array().unwrap();
    let names: Vec<_> = images.iter().map(|image| &image["ref"]).collect();
    assert_eq!(names, ["docker.io/a/web:1", "docker.io/a/worker:2", "docker.io/library/postgres:latest"]);
    assert_eq!(images[0]["found_in"][0]["optional"], true);
    assert_eq!(images[2]["found_in"][0]["arch"][0], "amd64");
}

#[test]
fn a_file_that_is_read_in_pieces_keeps_its_line_numbers() {
    let filler = format!("kind: Secret\ndata: {}\n---\n", "x".repeat(1 << 20));
    let text = deployment("a/first:1") + "---\n" + &filler.repeat(3) + &deployment("a/last:1");
    let report = Sandbox::new().pipe("scan - --json", text.clone()).ok().json();
    assert_eq!([0, 1].map(|at| report["images"][at]["found_in"][0]["line"].clone()), [8, 26]);
    Sandbox::new().pipe("scan -", text + "a: b: c\n").exits(2).says("<stdin>:27");
}

#[test]
fn an_override_of_one_tag_leaves_the_other_tags() {
    let sandbox = Sandbox::new();
    sandbox.write("k/app.yaml", ["a/web:1", "a/web:2"].map(deployment).join("---\n"));
    sandbox.write("k/kustomization.yaml", "resources: [app.yaml]\nimages: [{name: 'a/web:1', newTag: '3'}]");
    assert_eq!(scan(&sandbox, "k"), ["docker.io/a/web:2", "docker.io/a/web:3"]);
}

#[test]
fn a_json_patch_of_an_image_names_one() {
    let sandbox = Sandbox::new();
    let patch = "- {op: replace, path: /spec/containers/0/image, value: 'nginx:1.27'}\n\
                 - {op: replace, path: /spec/address, value: 'redis:6379'}\n";
    sandbox.write("k/app.yaml", deployment("a/web:1")).write("k/patch.yaml", patch);
    assert_eq!(scan(&sandbox, "k"), ["docker.io/a/web:1", "docker.io/library/nginx:1.27"]);
}

#[test]
fn an_override_reaches_only_the_containers_that_kustomize_changes() {
    let sandbox = Sandbox::new();
    let others = "kind: ConfigMap\ndata: {pod: '{containers: [{image: a/web:2}]}'}\n---\n\
                  kind: Task\nspec: {steps: [{image: a/web:3}]}\n";
    sandbox.write("k/app.yaml", deployment("a/web:1") + "---\n" + others);
    sandbox.write("k/kustomization.yaml", "resources: [app.yaml]\nimages: [{name: a/web, newTag: '9'}]");
    assert_eq!(scan(&sandbox, "k"), [2, 3, 9].map(|tag| format!("docker.io/a/web:{tag}")));
}

#[test]
fn a_patch_of_one_line_is_read_and_a_transformer_is_said_not_to_be() {
    let kustomization = "\
patches:
  - patch: '[{op: replace, path: /spec/containers/0/image, value: a/patched:1}]'
  - patch: |
      kind: Pod
      spec: {containers: [{image: a/side:1}]}
images: [{name: a/side, newTag: '2'}]
transformers: [retag.yaml]
";
    let sandbox = Sandbox::new();
    sandbox.write("k/kustomization.yaml", kustomization);
    assert_eq!(scan(&sandbox, "k"), ["docker.io/a/patched:1", "docker.io/a/side:2"]);
    let report = sandbox.run("scan k --json").says("`transformers` is not read").json();
    assert_eq!(report["images"][0]["found_in"][0]["line"], 2);
}

#[test]
fn a_kustomization_in_a_cluster_names_the_images_that_it_sets() {
    let resource = "kind: Kustomization\nspec: {images: [{name: app, newName: a/app, newTag: v2}]}";
    assert_eq!(Sandbox::new().pipe("scan -", resource).ok().stdout, "docker.io/a/app:v2\n");
}

#[test]
fn a_part_may_have_the_name_of_a_key_that_is_special_elsewhere() {
    let values = "services: [{image: a/one:1}]\nmessage: {image: a/two:1}\nsummary: quay.io/a/prose:1";
    assert_eq!(Sandbox::new().pipe("scan -", values).ok().stdout, "docker.io/a/one:1\ndocker.io/a/two:1\n");
    let chart = chart("app", "1.0.0", &[("values.yaml", "status: {image: a/status:1}")]);
    assert_eq!(Sandbox::new().pipe("scan -", chart).ok().stdout, "docker.io/a/status:1\n");
}

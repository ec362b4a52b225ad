//! What Zarf's and Hauler's lists need is fetched, or else fails preflight.

use serde_json::{Value, json};

use crate::support::{Sandbox, Upstream};

const ZARF: &str = "kind: ZarfPackageConfig\nmetadata: {name: shop}\ncomponents:\n";
const CHART: &str = "apiVersion: v2\nname: web\nversion: 1.0.0\n";

fn hauler(kind: &str, entries: &str) -> String {
    let key = kind.to_lowercase();
    format!(
        "apiVersion: content.hauler.cattle.io/v1\nkind: {kind}\nmetadata: {{name: h}}\nspec: {{{key}: [{entries}]}}\n"
    )
}

/// The list that `convert` makes of `file`, saved beside it.
fn converted(sandbox: &Sandbox, file: &str) -> Value {
    sandbox.run(&format!("convert {file} -o converted.yml --force")).ok();
    serde_saphyr::from_str(&sandbox.read("converted.yml")).unwrap()
}

/// The sorted names under a converted list's `left_out:`.
fn left_out(list: &Value) -> Vec<&str> {
    let entries = list["left_out"].as_array().unwrap();
    let mut names = Vec::from_iter(entries.iter().map(|entry| entry["name"].as_str().unwrap()));
    names.sort_unstable();
    names
}

fn failures(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    let report = sandbox.run(&format!("preflight {flags} --json")).exits(1).json();
    let missing = report["missing"].as_array().unwrap().iter();
    missing.map(|finding| finding["ref"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn zarf_repositories_and_charts_in_git_become_refs() {
    let sandbox = Sandbox::new();
    let commit = "ab".repeat(20);
    let component = format!(
        "  - name: a
    repos:
      - https://git.example/all.git
      - https://git.example/tag.git@v1
      - https://git.example/branch.git@refs/heads/dev
      - https://git.example/commit.git@{commit}
    repositories: [{{url: 'https://git.example/beta.git', ref: {{branch: main}}}}]
    charts:
      - {{name: by-version, url: 'https://git.example/c.git', version: 1.10, gitPath: chart}}
      - {{name: in-helm, url: 'https://charts.example', version: 2.0.0, gitPath: unused}}
    manifests: [{{name: m, kustomizations: ['github.com/org/app//deploy?ref=v2']}}]
"
    );
    sandbox.write("zarf.yaml", format!("{ZARF}{component}"));
    let list = converted(&sandbox, "zarf.yaml");
    let expected = json!([
        {"url": "https://github.com/org/app", "refs": ["v2"]},
        {"url": "https://git.example/all.git", "refs": ["HEAD", "*"]},
        {"url": "https://git.example/tag.git", "refs": ["refs/tags/v1"]},
        {"url": "https://git.example/branch.git", "refs": ["refs/heads/dev"]},
        {"url": "https://git.example/commit.git", "refs": [commit]},
        {"url": "https://git.example/beta.git", "refs": ["refs/heads/main"]},
        {"url": "https://git.example/c.git", "refs": ["refs/tags/1.10"]},
    ]);
    assert_eq!(list["components"]["a"]["git"], expected);
    assert_eq!(list["components"]["a"]["charts"][0]["name"], "in-helm");
    let expected =
        ["dependencies of by-version at refs/tags/1.10", "inputs of github.com/org/app//deploy at v2"];
    assert_eq!(left_out(&list), expected);
}

#[test]
fn a_kustomizations_file_that_is_not_on_disk_is_fetched_or_left_out() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "zarf.yaml",
        format!("{ZARF}  - {{name: a, manifests: [{{name: m, kustomizations: [k]}}]}}\n"),
    );
    let kustomization = "patches: [{path: gone.yaml}, {path: 'https://dl.example/p.yaml'}, {patch: inline}]
patchesStrategicMerge: ['{kind: Pod}']
secretGenerator: [{files: [key=gone.ini], envs: [gone.env], literals: [a=b]}]";
    sandbox.write("k/kustomization.yaml", kustomization);
    assert_eq!(left_out(&converted(&sandbox, "zarf.yaml")), ["gone.env", "gone.ini", "gone.yaml"]);
    assert!(sandbox.read("converted.yml").contains("https://dl.example/p.yaml"));
}

#[test]
fn a_link_that_leads_nowhere_in_a_folder_is_red() {
    let sandbox = Sandbox::new();
    sandbox.write("data/tool", "1").write("hauler.yaml", hauler("Files", "{path: data}"));
    sandbox.run("preflight -r hauler.yaml").ok();
    std::os::unix::fs::symlink("unbuilt", sandbox.path("data/current")).unwrap();
    sandbox.run("preflight -r hauler.yaml").exits(1).says("data/current");
}

#[test]
fn a_folder_with_two_names_is_served_under_both() {
    let sandbox = Sandbox::new();
    sandbox.write("data/v1/tool", "1").write("hauler.yaml", hauler("Files", "{path: data}"));
    std::os::unix::fs::symlink("v1", sandbox.path("data/current")).unwrap();
    std::os::unix::fs::symlink("..", sandbox.path("data/v1/loop")).unwrap();
    let list = converted(&sandbox, "hauler.yaml");
    let files = list["components"]["h"]["files"].as_array().unwrap();
    let names = Vec::from_iter(files.iter().map(|file| file["as"].as_str().unwrap()));
    assert_eq!(names, ["data/current/tool", "data/v1/tool"]);
}

#[test]
fn a_zarf_packages_local_files_and_charts_are_served() {
    let sandbox = Sandbox::new();
    let inner = "  - name: a
    files: [{source: data, target: /d}, {source: 'tool-###ZARF_PKG_ARCH###', target: /t}]
    charts: [{name: w, localPath: ../../chart, version: other, valuesFiles: [../values.yaml]}]
    manifests: [{name: m, files: [pod.yaml], kustomizations: [overlay]}]
";
    sandbox.write("pkg/zarf.yaml", format!("{ZARF}  - {{name: a, import: {{path: common}}}}\n"));
    sandbox.write("pkg/common/zarf.yaml", format!("{ZARF}{inner}"));
    sandbox.write("chart/Chart.yaml", CHART);
    let files = [
        ("values.yaml", "a: 1"),
        ("common/data/deep/one", "1"),
        ("common/tool-amd64", "x"),
        ("common/tool-arm64", "y"),
        ("common/pod.yaml", "kind: Pod"),
        (
            "common/overlay/kustomization.yaml",
            "resources: [../base]\nconfigMapGenerator: [{files: [k=../c.ini]}]",
        ),
        ("common/base/kustomization.yaml", "resources: [pod.yaml]"),
        ("common/base/pod.yaml", "kind: Job"),
        ("common/c.ini", "c"),
    ];
    for (path, content) in files {
        sandbox.write(&format!("pkg/{path}"), content);
    }
    sandbox.run("download -r pkg/zarf.yaml").ok();
    sandbox.run("preflight -r pkg/zarf.yaml --store store").ok();
    let server = sandbox.serve("");
    for (path, content) in files {
        assert_eq!(server.body(&format!("/files/local/shop/{path}")), content.as_bytes(), "{path}");
    }
    assert_eq!(server.get("/charts/web-1.0.0.tgz").status(), 200);
}

#[test]
fn what_is_left_out_is_red_before_and_after_convert() {
    let zarf = |keys: &str| format!("{ZARF}  - {{name: a, images: ['app:1'], {keys}}}\n");
    for (list, name) in [
        (zarf("repos: ['ssh://git.example/a.git']"), "ssh://git.example/a.git"),
        (zarf("files: [{source: built.tar, target: t}]"), "built.tar"),
        (zarf("charts: [{name: c, localPath: gone}]"), "gone"),
        (zarf("import: {url: 'oci://r.example/p:1'}"), "oci://r.example/p:1"),
        (zarf("import: {path: dist}"), "dist"),
        (zarf("imageArchives: [{path: images.tar}]"), "images.tar"),
        (zarf("actions: {onCreate: {before: [{cmd: make}]}}"), "onCreate of a"),
        (zarf("manifests: [{name: m, kustomizations: [nowhere]}]"), "nowhere"),
        (zarf("repos: ['${REPO}']"), "${REPO}"),
        (zarf("imags: [other]"), "key imags"),
        (hauler("Images", "{name: 'app:1', local: true}"), "app:1"),
        (hauler("Images", "{name: 'app:1', rewrite: b}"), "rewrite of app:1"),
        (hauler("Images", "{name: 'app:1', platform: linux/s390x}"), "app:1 for linux/s390x"),
        (
            hauler("Charts", "{name: c, repoURL: 'https://c.example', add-dependencies: true}"),
            "add-dependencies of c",
        ),
        (
            "r.example: {images: {app: ['1']}, images-by-tag-regexp: {b: x}}\n".into(),
            "key images-by-tag-regexp",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("other.yaml", &list);
        assert_eq!(failures(&sandbox, "-r other.yaml"), [name], "{list}");
        sandbox.run("convert other.yaml -o out").ok().says("preflight fails on it");
        assert_eq!(failures(&sandbox, "-r out"), [name], "{list}");
    }
}

#[test]
fn what_is_left_out_stops_gc_and_export_until_it_is_waived() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let kept = upstream.put("/kept", "kept");
    let old = upstream.put("/old", "old");
    sandbox.write("old.txt", &old).run("download -r old.txt").ok();
    let components = format!(
        "  - {{name: a, files: [{{source: '{kept}', target: t}}]}}
  - {{name: b, only: {{cluster: {{architecture: arm64}}}}, import: {{path: dist}}}}\n"
    );
    sandbox.write("requirements/zarf.yaml", format!("{ZARF}{components}"));
    sandbox.run("download").ok().says("`dist` is left out");
    sandbox.run("preflight --store store").exits(1).says("match: \"dist\"");
    sandbox.run("preflight --store store --component a").ok();
    sandbox.run("preflight --store store --arch amd64").ok();
    sandbox
        .run("gc --unlisted --yes")
        .exits(1)
        .says("dist")
        .says("list or waive")
        .never_says("stowage download");
    sandbox.run("export --listed -o site.tar").exits(1);
    sandbox.run("list").ok().says("/kept").says("/old");

    sandbox.write("requirements/site.yml", "waivers: [{match: dist, reason: Not deployed here.}]\n");
    sandbox.run("preflight --store store --fail-on warning").ok();
    sandbox.run("download").ok().never_says("left out");
    sandbox.run("gc --unlisted --yes").ok();
    sandbox.run("list").ok().says("/kept").never_says("/old");
}

#[test]
fn hauler_files_have_the_architecture_that_their_paths_show() {
    let sandbox = Sandbox::new();
    let names = ["k3s", "k3s-arm64", "tool.x86_64.rpm", "install.sh"];
    let entries = names.map(|name| format!("{{path: 'https://dl.example/v1/{name}'}}")).join(", ");
    sandbox.write("files.yaml", hauler("Files", &entries));
    let list = converted(&sandbox, "files.yaml");
    let arches =
        list["components"]["h"]["files"].as_array().unwrap().iter().map(|file| file["arch"][0].as_str());
    assert_eq!(Vec::from_iter(arches), [Some("amd64"), Some("arm64"), Some("amd64"), None]);
    sandbox.run("preflight -r files.yaml").ok();
}

#[test]
fn hauler_takes_local_files_and_charts_and_renders_for_add_images() {
    let sandbox = Sandbox::new();
    sandbox.write("ca.crt", "ca").write("charts/web/Chart.yaml", CHART).write("values.yaml", "a: 1");
    let charts = "{name: web, repoURL: charts}, \
                  {name: db, repoURL: 'https://c.example', add-images: true, valuesFiles: [values.yaml]}";
    let files = hauler("Files", "{path: ./ca.crt, name: root.pem}");
    sandbox.write("hauler.yaml", format!("{files}---\n{}", hauler("Charts", charts)));
    let expected = json!({
        "files": [{"path": "ca.crt", "as": "root.pem"}],
        "charts": [
            {"path": "charts/web"},
            {"repo": "https://c.example", "name": "db", "render": true, "values": ["values.yaml"]},
        ],
    });
    let list = converted(&sandbox, "hauler.yaml");
    assert_eq!(list["components"]["h"], expected);
    assert_eq!(left_out(&list), ["signatures of db", "unrendered images of db"]);
}

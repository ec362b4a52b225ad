//! Only the versions change, however a list is written and saved.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

#[test]
fn each_step_changes_the_version_and_no_other_byte() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    publish(&upstream, &["web:1.0.0", "web:1.0.9", "web:1.0.10", "web:1.1.0", "web:2.0.0"]);
    upstream.push("web:1.0.11", &Image::multi(&["amd64"], "half"));
    let host = upstream.host();
    let list = |version: &str| {
        format!(
            "# was web:1.0.0\ncomponents:\n  app:\n    images:   \n      - '{host}/web:{version}'  # 1.0.0 é"
        )
    };
    sandbox.write(LIST, list("1.0.0")).run("lock").ok();

    sandbox.run("upgrade").ok().says("1.0.11 lacks").says("arm64");
    assert_eq!(sandbox.read(LIST), list("1.0.10"));
    assert!(!sandbox.read("requirements/stowage.lock").contains("web:1.0.0"));
    sandbox.run("upgrade").ok().says("Nothing can move");
    sandbox.run("upgrade --to minor").ok();
    assert_eq!(sandbox.read(LIST), list("1.1.0"));
    sandbox.run("upgrade --to major").ok();
    assert_eq!(sandbox.read(LIST), list("2.0.0"));
    assert_downloads(&sandbox);
}

#[test]
fn a_list_keeps_its_encoding_and_line_ends() {
    let upstream = Upstream::start();
    publish(&upstream, &["web:1.0.0", "web:1.0.10"]);
    let host = upstream.host();
    let saves: [fn(&str) -> Vec<u8>; 5] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.chars().map(|latin| latin as u8).collect(),
        |text| format!("{}\x1a", text.replace(' ', "\u{a0}").replace("127", "\u{200b}127")).into(),
    ];
    let forms = [
        (LIST, format!("# café\ncomponents:\n  app:\n    images:\n      - {host}/web:VERSION # é\n")),
        ("requirements/app.txt", format!("# café\n\n  {host}/web:VERSION # é\n")),
    ];
    for save in saves {
        for (file, text) in &forms {
            let sandbox = Sandbox::new();
            sandbox.write(file, save(&text.replace("VERSION", "1.0.0"))).run("upgrade").ok();
            assert_eq!(std::fs::read(sandbox.path(file)).unwrap(), save(&text.replace("VERSION", "1.0.10")));
        }
    }
}

#[test]
fn entries_that_share_a_line_and_a_version_move_apart() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let repo = publish_charts(&upstream, &[("a", "1.0.0"), ("b", "1.0.0"), ("b", "1.0.1")]);
    publish(&upstream, &["x:1.0.0", "y:1.0.0", "y:1.0.2"]);
    let host = upstream.host();
    let list = |b: &str, y: &str| {
        format!(
            "vars: {{x: 1.0.0, y: {y}}}
components:
  app:
    images: ['{host}/x:${{x}}', '{host}/y:${{y}}']
    charts: [{{repo: '{repo}', name: a, version: 1.0.0}}, {{repo: '{repo}', name: b, version: {b}}}]
"
        )
    };
    sandbox.write(LIST, list("1.0.0", "1.0.0")).run("upgrade").ok();
    assert_eq!(sandbox.read(LIST), list("1.0.1", "1.0.2"));
    assert_downloads(&sandbox);
}

#[test]
fn an_anchor_moves_only_if_all_its_entries_go_to_one_version() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let mut releases = vec![("a", "1.0.0"), ("a", "1.0.1"), ("b", "1.0.0")];
    let repo = publish_charts(&upstream, &releases);
    let list = |version: &str| {
        format!(
            "x-base: &base
  repo: {repo}
  version: &version {version}
components:
  app:
    charts:
      - <<: *base
        name: a
      - {{repo: '{repo}', name: b, version: *version}}
"
        )
    };
    sandbox.write(LIST, list("1.0.0")).run("upgrade").ok().says("a YAML anchor ties it");
    assert_eq!(sandbox.read(LIST), list("1.0.0"));

    releases.push(("b", "1.0.1"));
    publish_charts(&upstream, &releases);
    sandbox.run("upgrade").ok();
    assert_eq!(sandbox.read(LIST), list("1.0.1"));
}

#[test]
fn a_link_stays_a_link_and_a_file_keeps_its_mode() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    publish(&upstream, &["web:1.0.0", "web:1.0.1"]);
    sandbox.write("common.txt", format!("{}/web:1.0.0\n", upstream.host()));
    std::fs::set_permissions(sandbox.path("common.txt"), PermissionsExt::from_mode(0o640)).unwrap();
    for arch in ["amd64", "arm64"] {
        std::fs::create_dir_all(sandbox.path(&format!("requirements/{arch}"))).unwrap();
        symlink("../../common.txt", sandbox.path(&format!("requirements/{arch}/app.txt"))).unwrap();
    }
    sandbox.run("upgrade").ok();
    assert_eq!(sandbox.read("common.txt"), format!("{}/web:1.0.1\n", upstream.host()));
    assert_eq!(sandbox.path("common.txt").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(sandbox.path("requirements/arm64/app.txt").is_symlink());
    assert_downloads(&sandbox);
}

#[test]
fn what_manifests_and_other_tools_name_is_told_and_not_edited() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    publish(&upstream, &["web:1.0.0", "web:1.0.1", "db:2.0.0", "db:2.0.1"]);
    let host = upstream.host();
    let pod = format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: web}}\nspec:\n  containers: [{{name: web, image: '{host}/web:1.0.0'}}]\n"
    );
    sandbox.write("deploy/pod.yaml", &pod).list("manifests", &["../deploy"]);
    sandbox.write("requirements/skopeo.yml", format!("'{host}':\n  images:\n    db: ['2.0.0']\n"));
    sandbox.run("lock").ok();
    let before = files(&sandbox);
    sandbox
        .run("upgrade")
        .ok()
        .says("1.0.1 is newer, but manifests")
        .says("2.0.1 is newer, but it is in another");
    assert_eq!(files(&sandbox), before);
    assert_eq!(sandbox.read("deploy/pod.yaml"), pod);
}

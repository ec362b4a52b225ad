//! Lists: how they merge, and what is said of a wrong one.

use super::*;

#[test]
fn each_mistake_is_named_with_its_line_and_a_way_out() {
    let one = digest("one");
    let two = digest("two");
    let app = |body: &str| format!("components:\n  app:\n{body}\n");
    let mistakes = [
        "componets: {}".to_owned(),
        "architectures: [amd64, arm46]".to_owned(),
        "mirrors:\n  quay.io: [https://mirror.example]".to_owned(),
        app("    images:\n      - ref: a:1\n        alternate: [b:1]"),
        app("    images: [a:1]\n    images: [b:1]"),
        app("    depends_on: [ap]"),
        app("    vars: {version: 1}\n    images:\n      - a:${verison}"),
        app("    vars: {a: '${a}'}\n    images: ['a:${a}']"),
        app("    images:\n      - Rook/ceph:1"),
        app("    images:\n      - {ref: a:1, digest: abc}"),
        app("    images:\n      - {ref: a:1, allow_mismatch: perhaps}"),
        app(&format!("    images:\n      - a:1@{one}\n      - {{ref: docker.io/a:1, digest: '{two}'}}")),
        app(&format!(
            "    files:\n      - {{url: https://a.example/t, sha256: {{amd64: '{one}', arm64: '{two}'}}}}"
        )),
        app("    files: [ftp://a.example/tool]"),
        app("    charts:\n      - {repo: https://a.example}"),
        app("    packages:\n      debian-12: [curl]"),
        app("\timages: [a:1]"),
        app("    images: []"),
    ];
    let said = mistakes.map(|list| {
        Sandbox::new().write("requirements/app.yml", list).run("download --mirrors-only").exits(2).stderr
    });
    insta::assert_snapshot!(said.join("\n").replace(&one, "ONE").replace(&two, "TWO"));
}

#[test]
fn a_failure_is_one_json_document_too() {
    let sandbox = Sandbox::new();
    let error =
        &sandbox.write("requirements/app.yml", "\nbogus: 1").run("download --json").exits(2).json()["error"];
    assert_eq!((&error["file"], &error["line"]), (&"requirements/app.yml".into(), &2.into()));
    assert_eq!(sandbox.run("download --json --bogus").exits(2).json()["ok"], false);
}

#[test]
fn a_list_past_its_limit_is_refused() {
    let sandbox = Sandbox::new();
    sandbox
        .write("requirements/big.yml", vec![b'#'; (16 << 20) + 1])
        .run("download")
        .exits(2)
        .says("limit of 16 MiB");
}

#[test]
fn folders_of_architectures_merge_with_the_top_and_text_is_a_list_too() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let [old, new, plain] =
        ["app:old", "app:new", "plain:1"].map(|name| upstream.push(name, &Image::multi(&BOTH, name)));
    upstream.put("/aarch64/tool", "tool");
    let top = format!(
        "components:\n  app:\n    vars: {{tag: old}}\n    images: ['{}/app:${{tag}}']",
        upstream.host()
    );
    let arm64 = format!(
        "components:\n  app:\n    vars: {{tag: new}}\n    files: ['{}/${{machine}}/tool']",
        upstream.url("")
    );
    let text: Vec<u8> = format!("\u{feff}# amd64 only\r\n\r\n  docker://{plain} \r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    sandbox
        .write("requirements/app.yml", top)
        .write("requirements/aarch64/app.yaml", arm64)
        .write("requirements/x86_64/images.txt", text);
    let report = sandbox.run("download --json").ok().json();
    let got = report["artifacts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| format!("{} {}", one["ref"], one["arch"]).replace('"', ""));
    let tool = upstream.url("/aarch64/tool");
    assert_eq!(
        Vec::from_iter(got),
        [format!("{new} arm64"), format!("{old} amd64"), format!("{plain} amd64"), format!("{tool} arm64")]
    );
}

#[test]
fn the_catalogue_is_used_without_lists_and_init_writes_it_out() {
    let sandbox = Sandbox::new();
    let wanted = |run: &Run| {
        Vec::from_iter(
            run.json()["failures"].as_array().unwrap().iter().map(|failure| failure["ref"].to_string()),
        )
    };
    // With --mirrors-only and no mirror for them, these are named and asked of no one.
    let download = "download --dry-run --json --arch arm64 --component calico --mirrors-only";
    let embedded = sandbox
        .run(download)
        .exits(1)
        .says("embedded catalogue")
        .says("quay.io/calico/node")
        .says("containerd");

    sandbox.run("init").ok();
    assert_eq!(wanted(&sandbox.run(download).exits(1).never_says("embedded catalogue")), wanted(&embedded));
    sandbox.write("requirements/runtime.yml", "# mine").run("init").exits(2).says("--force");
    assert_eq!(sandbox.read("requirements/runtime.yml"), "# mine");
}

#[test]
fn flags_are_environment_variables_and_an_empty_one_is_unset() {
    let (_upstream, sandbox, name) = listing(&sized(100));
    let mut command = sandbox.command("download");
    command.envs([("STOWAGE_ARCH", "aarch64"), ("STOWAGE_UPDATE", "true")]);
    command.envs(
        ["STOWAGE_STORE", "STOWAGE_LOCKED", "STOWAGE_JSON", "STOWAGE_COMPONENT"].map(|name| (name, "")),
    );
    Run::of(command).ok();
    assert!(sandbox.names().contains_key(&name));
}

#[test]
fn a_web_of_dependencies_past_the_limit_is_refused() {
    let run = |length: usize| {
        let link = |at| format!("  c{at}: {{depends_on: [c{}], images: ['app{at}:1']}}\n", at + 1);
        let list = format!("components:\n{}  c{length}: {{}}", String::from_iter((0..length).map(link)));
        Sandbox::new().write("requirements/app.yml", list).run("preflight --arch arm64")
    };
    run(200).ok();
    run(1002).exits(2).says("app.yml:").says("`depends_on` is past the limit");
}

#[test]
fn a_tar_name_of_megabytes_is_refused_by_all_that_read_archives() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let archive = gzip(&tar(&[(&"a".repeat(5 << 20), b""), ("c/Chart.yaml", b"{name: c, version: 1.0.0}")]));
    let url = upstream.put("/c.tgz", archive.clone());
    let sum = digest("other");
    for (section, entry) in [
        ("charts", format!("url: '{url}'")),
        ("files", format!("url: '{url}', sha256: '{sum}', checksum_of: c/Chart.yaml")),
    ] {
        sandbox.write("requirements/app.yml", format!("components: {{app: {{{section}: [{{{entry}}}]}}}}"));
        sandbox.run("download").exits(1).says("limit of 4 MiB");
    }
    sandbox.write("c.tgz", archive).run("scan c.tgz").exits(2).says("limit of 4 MiB");
}

//! `preflight --store --deep`

use serde_json::{Value, json};

use crate::scan::deployment;
use crate::support::*;

const CHECK: &str = "preflight --store store --arch arm64 --deep";

fn link(kind: tar::EntryType, path: &str, target: &str) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(0);
    builder.append_link(&mut header, path, target).unwrap();
    builder.into_inner().unwrap()
}

fn symlink(path: &str, target: &str) -> Vec<u8> {
    link(tar::EntryType::Symlink, path, target)
}

fn program(path: &str, arch: &str) -> Vec<u8> {
    tar(&[(path, &elf(arch))])
}

/// Downloads an image whose index and config say arm64. Gives its name too.
fn stored(config: Value, layers: Vec<Vec<u8>>) -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let name = upstream.push("app:1", &Image::index(vec![Image::configured("arm64", config, layers)]));
    sandbox.list("images", &[&name]).run("download --arch arm64 --no-deep").ok();
    (sandbox, name)
}

/// Runs [`CHECK`], and fails unless a preflight without `--deep` agrees on `wrong-arch`.
fn check(config: Value, layers: Vec<Vec<u8>>) -> Run {
    let (sandbox, _) = stored(config, layers);
    let plain = sandbox.run("preflight --store store --arch arm64");
    let deep = sandbox.run(CHECK);
    let is_wrong = |run: &Run| run.stdout.contains("wrong-arch") || run.stderr.contains("wrong-arch");
    assert_eq!(is_wrong(&plain), is_wrong(&deep));
    deep
}

#[test]
fn an_entrypoint_that_links_to_amd64_code_in_a_later_layer_fails() {
    let layers = vec![
        gzip(&symlink("usr/bin/app", "../../opt/app")),
        program("opt/app", "arm64"),
        zstd::encode_all(&program("./opt/app", "amd64")[..], 1).unwrap(),
    ];
    let (sandbox, _) = stored(json!({"Entrypoint": ["app"]}), layers);
    for check in ["preflight --store store --arch arm64", CHECK] {
        sandbox
            .run(check)
            .exits(1)
            .says("wrong-arch")
            .says("its entrypoint app (/opt/app) is built for amd64");
    }
}

#[test]
fn path_order_whiteouts_and_linked_folders_decide_which_program_runs() {
    let config = json!({"Cmd": ["app"], "Env": ["PATH=/first:/bin"]});
    let base =
        || vec![symlink("bin", "/usr/bin"), program("usr/bin/app", "arm64"), program("first/app", "amd64")];
    check(config.clone(), base()).exits(1).says("/first/app");
    for whiteout in ["first/.wh.app", ".wh.first", "first/.wh..wh..opq"] {
        check(config.clone(), [base(), vec![tar(&[(whiteout, b"")])]].concat()).ok().never_says("warning");
    }
    let own_layer = tar(&[("first/app", &elf("amd64")), ("first/.wh..wh..opq", b"")]);
    check(config.clone(), vec![own_layer]).exits(1);
    check(config, vec![program("x", "amd64"), link(tar::EntryType::Link, "bin/app", "x")]).exits(1);
}

#[test]
fn interpreters_and_launchers_are_followed() {
    let files = tar(&[
        ("bin/env", &elf("arm64")),
        ("bin/sh", &elf("arm64")),
        ("bin/python", &elf("amd64")),
        ("srv/app", &elf("amd64")),
        ("srv/run.py", b"#!/bin/env python\n"),
        ("srv/start.sh", b"#!/bin/sh\nexec \"$@\"\n"),
    ]);
    let run = |words: Value| check(json!({"Entrypoint": words, "WorkingDir": "/srv"}), vec![files.clone()]);
    run(json!(["./run.py"])).exits(1).says("script whose interpreter python");
    run(json!(["/bin/sh", "-c", "A=1 exec /srv/app --flag"])).exits(1).says("/srv/app is built for amd64");
    run(json!(["/srv/start.sh", "./app"])).exits(1).says("/srv/app");
    run(json!(["/srv/start.sh"])).ok().says("warning").says("/bin/python (amd64)").never_says("/srv/app");
}

#[test]
fn a_link_loop_and_a_layer_that_is_no_tar_end_cleanly() {
    check(json!({"Cmd": ["/a"]}), vec![symlink("a", "b"), symlink("b", "a")])
        .ok()
        .says("not among its files");
    check(json!({}), vec![noise(1, 2000)]).exits(1).says("corrupt").says("cannot unpack layer");
}

#[test]
fn a_containers_command_and_probes_are_checked_too() {
    let layer = tar(&[("app", &elf("arm64")), ("opt/probe", &elf("amd64"))]);
    let (sandbox, name) = stored(json!({"Entrypoint": ["/app"]}), vec![layer]);
    let with = |setting: &str| {
        sandbox.pipe(&format!("{CHECK} --manifests -"), deployment(&name) + "          " + setting)
    };
    with("command: [/app]").ok().never_says("warning");
    with("command: [/opt/probe]").exits(1).says("the command /opt/probe is built for amd64");
    with("livenessProbe: {exec: {command: [/opt/probe, -v]}}").exits(1).says("wrong-arch");
}

#[test]
fn a_verdict_is_remembered_by_digest_where_the_store_lets_it() {
    let layer = program("app", "amd64");
    let (sandbox, _) = stored(json!({"Cmd": ["/app"]}), vec![layer.clone()]);
    sandbox
        .write("store/.stowage/deep", "a file where the folder belongs")
        .run(CHECK)
        .exits(1)
        .says("wrong-arch");
    std::fs::remove_file(sandbox.path("store/.stowage/deep")).unwrap();
    sandbox.run(CHECK).exits(1);
    std::fs::remove_file(sandbox.blob(&digest(&layer))).unwrap();
    std::fs::write(sandbox.blob(&digest(&layer)), program("app", "arm64")).unwrap();
    sandbox.run(CHECK).exits(1).says("built for amd64");
}

#[test]
fn an_archives_programs_must_run_but_its_spares_need_not() {
    let native = elf("arm64");
    let foreign = elf("amd64");
    let run = |content: Vec<u8>| {
        let sandbox = Sandbox::new();
        let upstream = Upstream::start();
        sandbox.list("files", &[&upstream.put("/tool.gz", gzip(&content))]).run("download --arch arm64").ok();
        sandbox.run(CHECK)
    };
    run(program("linux-arm64/helm", "amd64")).exits(1).says("linux-arm64/helm (amd64)");
    run(tar(&[("t/bin/a", &native), ("t/bin/b", &foreign)])).exits(1).says("t/bin/b");
    run(foreign.clone()).exits(1).says("wrong-arch");
    run(tar(&[
        ("t/a", &native),
        ("t/a-x86_64", &foreign),
        ("t/libz.so", &foreign),
        ("t/test/data/x", &foreign),
    ]))
    .ok();
    run(b"only text".to_vec()).ok();
}

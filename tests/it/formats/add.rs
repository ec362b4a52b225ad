//! `stowage add` files each argument by what it is, and does not guess.

use serde_json::{Value, json};

use crate::support::{Sandbox, gzip, tar};

const CHART: &str = "apiVersion: v2\nname: web\nversion: 1.0.0\n";
const DISTRO: &str = "distros:\n  debian-12: {type: deb, repos: [{url: 'https://deb.example', suites: [./], trusted: true}]}\n";

fn site() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("requirements/distros.yml", DISTRO);
    sandbox.write("ca.crt", "ca").write("tool_1.0_all.deb", "deb").write("web/Chart.yaml", CHART);
    sandbox.write("web-1.0.0.tgz", gzip(&tar(&[("web/Chart.yaml", CHART.as_bytes())])));
    sandbox.write("tool.tgz", gzip(&tar(&[("bin/tool", b"tool")])));
    sandbox.write("fleet/.git/config", "[remote \"origin\"]\n\turl = git@git.example:team/fleet.git\n");
    sandbox.write("private/.git/config", "[remote \"origin\"]\n\turl = https://me:hunter2@git.example/p\n");
    sandbox.write("unshared/.git/config", "").write("notes/a.txt", "");
    sandbox
}

#[test]
fn add_files_each_argument_by_what_it_is() {
    let url = "https://git.example/fleet.git";
    let repo = "https://charts.example";
    for (arguments, expected) in [
        ("ca.crt", json!({"files": [{"path": "../ca.crt"}]})),
        ("tool.tgz", json!({"files": [{"path": "../tool.tgz"}]})),
        ("./web", json!({"charts": [{"path": "../web"}]})),
        ("web-1.0.0.tgz", json!({"charts": [{"path": "../web-1.0.0.tgz"}]})),
        ("tool_1.0_all.deb", json!({"packages": {"debian-12": [{"path": "../tool_1.0_all.deb"}]}})),
        ("tool_1.0_all.deb --kind file", json!({"files": [{"path": "../tool_1.0_all.deb"}]})),
        ("./fleet", json!({"git": [{"path": "../fleet", "url": "https://git.example/team/fleet.git"}]})),
        ("./private", json!({"git": [{"path": "../private", "url": "https://git.example/p"}]})),
        (url, json!({"git": [url]})),
        (
            "https://git.example/a --ref main",
            json!({"git": [{"url": "https://git.example/a", "refs": ["main"]}]}),
        ),
        (
            "web --repo https://charts.example --version 1.10",
            json!({"charts": [{"repo": repo, "name": "web", "version": "1.10"}]}),
        ),
        ("lvm2 --kind package", json!({"packages": {"debian-12": ["lvm2"]}})),
        ("lvm2 app:1 --distro debian-12", json!({"images": ["app:1"], "packages": {"debian-12": ["lvm2"]}})),
        ("lvm2 --kind image", json!({"images": ["lvm2"]})),
        ("quay.io/org/app", json!({"images": ["quay.io/org/app"]})),
    ] {
        let sandbox = site();
        sandbox.run(&format!("add {arguments}")).ok();
        let text = sandbox.read("requirements/extra.yml");
        let list: Value = serde_saphyr::from_str(&text).unwrap();
        assert_eq!(list["components"]["extra"], expected, "{arguments}");
        sandbox.run(&format!("add {arguments}")).ok().says("already");
        assert_eq!(sandbox.read("requirements/extra.yml"), text);
    }
}

#[test]
fn add_with_nobody_to_ask_names_the_flags_and_adds_nothing() {
    let sandbox = site();
    for (arguments, said) in [
        ("app:1 lvm2", "--kind image or --kind package"),
        ("web", "--kind chart or --kind image"),
        ("bitnami/nginx --kind chart", "--repo"),
        ("https://github.com/org/fleet", "--kind git or --kind file"),
        ("https://dl.example/tool.rpm", "--kind file or --kind package"),
        ("fleet.git", "https://"),
        ("git@git.example:team/fleet.git", "https://git.example/team/fleet.git"),
        ("./unshared", "--url"),
        ("./missing.crt", "there is no file"),
        ("./notes", "Git checkout"),
        ("app:1 --ref main", "--ref applies to none"),
    ] {
        sandbox.run(&format!("add {arguments}")).exits(2).says(said);
    }
    sandbox.write("requirements/more.yml", DISTRO.replace("debian-12", "debian-13"));
    sandbox.run("add lvm2 --kind package").exits(2).says("--distro: debian-12, debian-13");
    assert!(!sandbox.path("requirements/extra.yml").exists());
    sandbox.write("images.txt", "app:1\n").run("add -r images.txt ca.crt").exits(2).says("text list");
}

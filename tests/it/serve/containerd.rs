//! `node-config` on a node that has a containerd configuration of its own. `scripts/interop containerd` gives
//! such files to the real program.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::Site;
use crate::support::Run;

const CONFIG: &str = "node/etc/containerd/config.toml";
const HOSTS: &str = "node/etc/containerd/certs.d";
const FOLDER: &str = "/etc/containerd/certs.d";
const URL: &str = "https://repo.example:5000";
const PAUSE: &str = "registry.k8s.io/pause:3.10";
const CRI: &str = "io.containerd.grpc.v1.cri";
const IMAGES: &str = "io.containerd.cri.v1.images";

/// A site with a node whose `config.toml` is `config`. In that, `CRI` and `IMAGES` stand for the two sections.
fn node(config: &str) -> Site {
    let (site, app) = Site::with_app();
    site.add_images(&[("docker.io/library/app:1", &app), (PAUSE, &app)], "");
    site.run("cert init --state state --san repo.example").ok();
    site.write(CONFIG, spelled_out(config));
    site
}

fn spelled_out(config: &str) -> String {
    config.replace("CRI", &format!("plugins.'{CRI}'")).replace("IMAGES", &format!("plugins.'{IMAGES}'"))
}

fn run(site: &Site, flags: &str) -> Run {
    site.run(&format!("node-config --url {URL} --state state --root node --for containerd {flags}"))
}

/// Runs `node-config`, and sees that a second run has nothing to do.
fn mend(site: &Site, flags: &str) -> Run {
    let first = run(site, flags).ok();
    run(site, flags).ok().never_says("wrote").never_says("restart");
    first
}

fn toml(site: &Site, path: &str) -> Value {
    toml_edit::de::from_str(&site.read(path)).unwrap()
}

fn hosts_file(site: &Site, name: &str) -> Value {
    toml(site, &format!("{HOSTS}/{name}/hosts.toml"))
}

fn hosts(site: &Site, name: &str) -> Vec<String> {
    hosts_file(site, name)["host"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn mirrors_and_tls_settings_move_to_hosts_files_and_logins_stay() {
    let config = "version = 2\n\
        [CRI.registry.mirrors.'docker.io']\nendpoint = ['https://old.example/v2/hub', 'https://registry-1.docker.io']\n\
        [CRI.registry.mirrors.'lab.example:5000']\nendpoint = ['http://lab.example:5000']\n\
        [CRI.registry.configs.'old.example'.tls]\nca_file = '/etc/old.crt'\n\
        [CRI.registry.configs.'old.example'.auth]\npassword = 'theirs'\n\
        [CRI.registry.auths.'https://quay.io']\npassword = 'also theirs'\n";
    let site = node(config);
    mend(&site, "")
        .says("registry.mirrors")
        .says("\"old.example\".tls")
        .says("pulls from quay.io go to the server");
    assert_eq!(
        toml(&site, CONFIG)["plugins"][CRI]["registry"],
        json!({
            "config_path": FOLDER,
            "configs": {"old.example": {"auth": {"password": "theirs"}}},
            "auths": {"https://quay.io": {"password": "also theirs"}},
        })
    );
    assert_eq!(hosts(&site, "docker.io"), [URL, "https://old.example/v2/hub"]);
    assert_eq!(
        hosts_file(&site, "docker.io")["host"]["https://old.example/v2/hub"],
        json!({"ca": "/etc/old.crt", "override_path": true})
    );
    assert_eq!(hosts(&site, "lab.example:5000"), ["http://lab.example:5000"]);
    assert_eq!(hosts_file(&site, "old.example")["ca"], "/etc/old.crt");
}

#[test]
fn the_import_that_wins_gets_both_settings() {
    let site = node("version = 2\nimports = ['conf.d/*.toml', './config.toml']\n");
    let runtime =
        spelled_out("version = 2\n[CRI.containerd.runtimes.gpu]\nruntime_type = 'io.containerd.runc.v2'\n");
    site.write("node/etc/containerd/conf.d/10-first.toml", &runtime);
    site.write("node/etc/containerd/conf.d/20-more.toml", "imports = ['../deep/gpu.toml']\n");
    site.write("node/etc/containerd/conf.d/30-off.toml.bak", "[broken");
    site.write("node/etc/containerd/deep/gpu.toml", &runtime);
    mend(&site, "").says("mended /etc/containerd/deep/gpu.toml");
    let section = &toml(&site, "node/etc/containerd/deep/gpu.toml")["plugins"][CRI];
    assert_eq!([&section["registry"]["config_path"], &section["sandbox_image"]], [FOLDER, PAUSE]);
    assert!(section["containerd"]["runtimes"]["gpu"].is_object());
    assert_eq!(site.read("node/etc/containerd/conf.d/10-first.toml"), runtime);
}

#[test]
fn each_way_to_write_a_table_is_edited_in_place() {
    for config in [
        "version = 2\nCRI.registry.config_path = '' # why\n",
        "version = 2\nCRI.cni.bin_dir = '/a' # why\n",
        "version = 2\n[CRI]\nregistry = { mirrors = { 'docker.io' = { endpoint = ['old.example'] } } } # why\n",
        "version = 2\nplugins = { 'io.containerd.grpc.v1.cri' = { cni.bin_dir = '/a' } } # why\n",
        "disabled_plugins = ['cri'] # why\n",
    ] {
        let site = node(config);
        mend(&site, "");
        let mended = toml(&site, CONFIG);
        let section = &mended["plugins"][CRI];
        assert_eq!(
            [&section["registry"], &section["sandbox_image"]],
            [&json!({"config_path": FOLDER}), &json!(PAUSE)]
        );
        assert!(mended["version"] == 2 && mended["disabled_plugins"][0].is_null(), "{mended}");
        assert!(site.read(CONFIG).contains("# why"), "{config}");
    }
}

#[test]
fn a_list_of_folders_stays_only_if_the_others_are_in_use() {
    let config =
        "version = 3\n[IMAGES.registry]\nconfig_path = '/etc/containerd/certs.d:/etc/docker/certs.d'\n";
    let site = node(config);
    mend(&site, "");
    assert_eq!(toml(&site, CONFIG)["plugins"][IMAGES]["registry"]["config_path"], FOLDER);

    let site = node(config);
    site.write("node/etc/docker/certs.d/lab.example/ca.crt", "theirs");
    mend(&site, "--all-registries").says("use_local_image_pull");
    let section = &toml(&site, CONFIG)["plugins"][IMAGES];
    assert_eq!(section["registry"]["config_path"], "/etc/containerd/certs.d:/etc/docker/certs.d");
    assert_eq!(section["use_local_image_pull"], true);
    assert_eq!(
        hosts_file(&site, "lab.example")["host"]["https://lab.example"]["ca"],
        json!(["/etc/docker/certs.d/lab.example/ca.crt"])
    );
}

#[test]
fn the_nodes_own_hosts_follow_the_server_even_when_that_moves() {
    let site = node("version = 2\n");
    let theirs = "server = 'https://quay.io'\n[host.'https://z.example']\nca = 'z.crt'\n\
        [host.'https://z.example'.header]\nAuthorization = ['Basic eDp5']\n[host.'https://a.example']\n";
    site.write(&format!("{HOSTS}/quay.io/hosts.toml"), theirs);
    site.write(&format!("{HOSTS}/_default/hosts.toml"), "[host.'https://all.example']\n");
    site.write(&format!("{HOSTS}/repo.example_5000_/ca.crt"), "theirs");
    mend(&site, "").says("https://quay.io itself is no longer asked");
    assert_eq!(hosts(&site, "quay.io"), [URL, "https://z.example", "https://a.example"]);
    assert_eq!(hosts(&site, "docker.io"), [URL, "https://all.example"]);
    assert_eq!(hosts(&site, "_default"), ["https://all.example"]);
    assert_eq!(hosts(&site, "repo.example_5000_"), [URL]);
    let mode = site.path(&format!("{HOSTS}/quay.io/hosts.toml")).metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    site.run("node-config --url http://new.example --root node --for containerd").ok();
    assert_eq!(hosts(&site, "quay.io"), ["http://new.example", "https://z.example", "https://a.example"]);
    assert_eq!(
        hosts_file(&site, "quay.io")["host"]["https://z.example"],
        json!({"ca": "/etc/containerd/certs.d/quay.io/z.crt", "header": {"Authorization": ["Basic eDp5"]}})
    );
}

#[test]
fn what_cannot_be_kept_is_refused_by_name() {
    let login = format!("[host.'{URL}'.header]\nAuthorization = 'Basic eDp5'\n");
    for (config, file, words) in [
        ("version = 2\nimports = ['gone.toml']", None, "/etc/containerd/gone.toml"),
        ("version = 2\nimports = 'a.toml'", None, "`imports` is not a list"),
        ("version = '2'", None, "`version` is not a number"),
        ("[CRI]\nsandbox_image = 'a'", None, "`version` is not 2"),
        ("version = 2\n[CRI.registry.mirrors.'docker.io'.rewrite]\na = 'b'", None, "`rewrite`"),
        ("version = 2\n[CRI.registry.mirrors.'../a']\nendpoint = []", None, "names no host"),
        ("version = 2\n[IMAGES.registry.configs.a.auth]\npassword = 'b'", None, "registry.configs"),
        ("version = 2", Some(("quay.io", &*login)), "`header`"),
        (
            "version = 2\n[CRI.registry.mirrors.'a.example']",
            Some(("a.example", "[host]")),
            "keep one of the two",
        ),
    ] {
        let site = node(config);
        if let Some((name, text)) = file {
            site.write(&format!("{HOSTS}/{name}/hosts.toml"), text);
        }
        run(&site, "").exits(2).says(words).says("nothing was written");
        assert_eq!(site.read(CONFIG), spelled_out(config));
        assert!(!site.path(&format!("{HOSTS}/docker.io")).exists());
    }
}

#[test]
fn a_default_for_every_upstream_is_neither_replaced_nor_a_way_to_the_internet() {
    let site = node("version = 2\n");
    site.write(&format!("{HOSTS}/_default/hosts.toml"), "skip_verify = true\n[host]\n");
    run(&site, "--all-registries").exits(2).says("_default/hosts.toml").says("`skip_verify`");
    mend(&site, "");
    assert_eq!(hosts(&site, "docker.io"), [URL]);
}

#[test]
fn under_spegel_the_server_is_a_host_in_its_backup_and_in_its_live_file() {
    let site = node("version = 2\n");
    let live = format!("{HOSTS}/_default/hosts.toml");
    let spegel = "[host.'http://10.0.0.1:30020']\ncapabilities = ['pull', 'resolve']\ndial_timeout = '200ms'";
    site.write(&live, spegel);
    std::fs::create_dir(site.path(&format!("{HOSTS}/_backup"))).unwrap();
    run(&site, "").exits(2).says("Spegel").says("--all-registries");

    mend(&site, "--all-registries").says("prependExisting");
    assert_eq!(hosts(&site, "_default"), ["http://10.0.0.1:30020", URL]);
    assert_eq!(
        hosts_file(&site, "_backup/_default")["host"][URL],
        hosts_file(&site, "_default")["host"][URL]
    );
    assert!(!site.path(&format!("{HOSTS}/quay.io")).exists());

    site.write(&live, spegel);
    run(&site, "--all-registries").exits(2).says("`spegel.prependExisting` is off");
}

#[test]
fn the_check_is_not_green_while_nothing_answers_at_the_configured_socket() {
    let site = node("version = 2\n[grpc]\naddress = '/run/own.sock'\n");
    mend(&site, "");
    run(&site, "--check").exits(1).says("its files are up to date").says("nothing answers at /run/own.sock");
}

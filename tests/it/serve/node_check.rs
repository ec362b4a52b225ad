//! `node-config --check`, and the settings of a node's own that cancel ours. The real programs are asked in
//! `scripts/interop nodes`.

use serde_json::{Value, json};

use super::node_config::tree::apply_to;
use super::{Site, text};
use crate::packages::apt::deb;
use crate::packages::dnf::Rpm;
use crate::support::Run;

const DROP_INS: &str = "etc/containers/registries.conf.d";

fn site() -> Site {
    let (site, _) = Site::with_app();
    site.run("cert init --state state --san repo.example").ok();
    site
}

/// Runs `node-config` on the node in the folder `root`.
fn configure(site: &Site, root: &str, flags: &str) -> Run {
    let server =
        "--url https://repo.example:5000 --store store --state state --username node --password-stdin";
    site.pipe(&format!("node-config {server} --root {root} {flags}"), "p\"w")
}

/// The findings of a check that is red, as every one of a tree is.
fn findings(site: &Site, root: &str, program: &str) -> Vec<Value> {
    let report = configure(site, root, &format!("--for {program} --check --json")).exits(1).json();
    assert_eq!(report["ok"], false);
    report["findings"].as_array().unwrap().clone()
}

#[test]
fn a_check_writes_nothing_and_is_red_for_what_it_could_not_ask() {
    let site = site();
    site.write("node/etc/hostname", "node");
    assert_eq!(findings(&site, "node", "podman")[0]["status"], "out-of-date");
    assert_eq!(site.path("node/etc").read_dir().unwrap().count(), 1);

    configure(&site, "node", "--for podman").ok();
    let statuses =
        Vec::from_iter(findings(&site, "node", "podman").iter().map(|found| found["status"].clone()));
    assert_eq!(statuses, ["ok", "not-asked"]);
    configure(&site, "node", "--for flux --check").exits(2).says("flux");
}

#[test]
fn a_new_registry_pause_image_or_ca_makes_the_files_out_of_date() {
    let (site, app) = Site::with_app();
    site.run("cert init --state state --san repo.example").ok();
    site.add_images(&[("registry.k8s.io/pause:3.9", &app)], "");
    configure(&site, "node", "--for crio").ok();

    site.add_images(&[("ghcr.io/org/new:1", &app), ("registry.k8s.io/pause:3.10", &app)], "");
    std::fs::remove_dir_all(site.path("state")).unwrap();
    site.run("cert init --state state --san repo.example").ok();
    let found = findings(&site, "node", "crio");
    for (file, cause) in [
        ("registries.conf.d/50-stowage.conf", "ghcr.io"),
        ("crio.conf.d/50-stowage.conf", "pause:3.10"),
        ("stowage-ca.crt", "certificate"),
    ] {
        let finding = found
            .iter()
            .find(|found| found["file"].as_str().is_some_and(|path| path.ends_with(file)))
            .unwrap();
        assert_eq!(finding["status"], "out-of-date");
        assert!(finding["message"].as_str().unwrap().contains(cause), "{finding}");
    }
}

#[test]
fn a_setting_that_cancels_ours_is_refused_and_checked_by_the_same_name() {
    let site = site();
    let later = format!("{DROP_INS}/99-site.conf");
    let main = "etc/containers/registries.conf";
    let docker_unit = "etc/systemd/system/docker.service.d/site.conf";
    let cases = [
        ("podman", &*later, "[[registry]]\nlocation = \"quay.io\"\n", "prefix"),
        (
            "podman",
            main,
            "\u{feff}[[registry]]\r\nprefix = \"quay.io/org\"\r\nlocation = \"old.example/org\"\r\n",
            "prefix",
        ),
        ("podman", main, "[[registry]]\nprefix = \"*.io\"\nblocked = true\n", "blocked"),
        ("podman", main, "[registries.block]\nregistries = [\"quay.io\"]\n", "registries.block"),
        ("podman", &later, "[registries.search]\nregistries = [\"quay.io\"]\n", "registries.search"),
        ("podman", main, "credential-helpers = [\"pass\"]\n", "credential-helpers"),
        (
            "podman",
            "root/.config/containers/registries.conf.d/0.conf",
            "[[registry]]\nlocation = \"quay.io\"\n",
            "prefix",
        ),
        (
            "podman",
            "root/.config/containers/auth.json",
            r#"{"credHelpers": {"repo.example:5000": "pass"}}"#,
            "credHelpers",
        ),
        (
            "podman",
            "run/containers/0/auth.json",
            r#"{"auths": {"repo.example:5000": {"auth": "YTpi"}}}"#,
            "auths",
        ),
        (
            "crio",
            "etc/crio/crio.conf",
            "[crio.image]\nglobal_auth_file = \"/etc/site.json\"\n",
            "global_auth_file",
        ),
        (
            "crio",
            "etc/systemd/system/crio.service.d/p.conf",
            "[Service]\nEnvironment=https_proxy=http://p:1\n",
            "https_proxy",
        ),
        ("docker", "root/.docker/config.json", r#"{"credsStore": "pass"}"#, "credsStore"),
        (
            "docker",
            docker_unit,
            "[Service]\nExecStart=\nExecStart=dockerd \\\n --registry-mirror=https://m\n",
            "--registry-mirror",
        ),
        (
            "docker",
            docker_unit,
            "[Service]\nExecStart=dockerd --config-file /etc/other.json\n",
            "--config-file",
        ),
        ("docker", "etc/docker/daemon.json", r#"{"proxies": {"https-proxy": "http://p:1"}}"#, "HTTPS_PROXY"),
        ("helm", "root/.config/helm/registry/config.json", r#"{"credsStore": "pass"}"#, "credsStore"),
        (
            "pip",
            "root/.config/pip/pip.conf",
            "[global]\nextra-index-url =\n  https://pypi.example/simple\n",
            "extra-index-url",
        ),
        ("pip", "root/.pip/pip.conf", "[install]\nindex_url: https://pypi.example/simple\n", "index_url"),
        ("pip", "root/.config/uv/uv.toml", "[[index]]\nurl = \"https://pypi.example/simple\"\n", "index"),
        ("pip", "root/.config/uv/uv.toml", "offline = true\n", "offline"),
        ("pip", "etc/xdg/uv/uv.toml", "", "index"),
    ];
    for (number, (program, file, content, key)) in cases.into_iter().enumerate() {
        let root = format!("node{number}");
        site.write(&format!("{root}/{file}"), content);
        configure(&site, &root, &format!("--for {program}")).exits(2).says(file).says(&format!("`{key}`"));
        assert!(!site.path(&format!("{root}/etc/stowage")).exists());
        let finding = &findings(&site, &root, program)[0];
        assert_eq!([&finding["status"], &finding["key"]], ["in-the-way", key], "{finding}");
        assert!(finding["file"].as_str().unwrap().ends_with(file), "{finding}");
        configure(&site, program, &format!("--for {program}")).ok();
        apply_to(&site, program, &root).exits(1).says(file);
    }
}

#[test]
fn settings_that_leave_ours_alone_are_accepted() {
    let site = site();
    site.write("node/etc/containers/registries.conf", "[registries.search]\nregistries = [\"quay.io\"]\n");
    site.write(&format!("node/{DROP_INS}/10-site.conf"), "[[registry]]\nlocation = \"quay.io\"\n");
    site.write(
        &format!("node/{DROP_INS}/99-site.conf"),
        "[[registry]]\nlocation = \"quay.io/or\"\nblocked = true\n",
    );
    site.write(
        "node/root/.docker/config.json",
        r#"{"credsStore": "pass", "credHelpers": {"repo.example:5000": ""}}"#,
    );
    configure(&site, "node", "--for podman,docker").ok().says("overrides the entry for quay.io");
}

#[test]
fn roots_own_registries_conf_gets_a_copy_of_our_drop_in() {
    let site = site();
    site.write("node/root/.config/containers/registries.conf", "unqualified-search-registries = []\n");
    configure(&site, "node", "--for podman").ok();
    let copy = site.read("node/root/.config/containers/registries.conf.d/50-stowage.conf");
    assert_eq!(copy, site.read(&format!("node/{DROP_INS}/50-stowage.conf")));
}

#[test]
fn only_a_later_pause_image_that_the_store_lacks_is_refused() {
    let (site, app) = Site::with_app();
    site.run("cert init --state state --san repo.example").ok();
    site.add_images(&[("registry.k8s.io/pause:3.10", &app)], "");
    let old = "[crio.image]\npause_image = \"registry.k8s.io/pause:3.6\"\n";
    site.write("node/etc/crio/crio.conf.d/10-crio.conf", old);
    configure(&site, "node", "--for crio").ok();
    site.write("node/etc/crio/crio.conf.d/99-old.bak", old);
    configure(&site, "node", "--for crio").exits(2).says("99-old.bak").says("`pause_image`");
}

#[test]
fn a_runtimes_proxy_must_exempt_the_server() {
    let site = site();
    site.write(
        "node/usr/lib/systemd/system/containerd.service",
        "[Service]\nEnvironmentFile=-/etc/default/containerd\n",
    );
    let cases = [
        ("", false),
        ("po.example,repo.example:444,.repo.example,10.0.0.0/8", false),
        ("localhost, .example", true),
        ("example", true),
        ("REPO.example:5000", true),
        ("*", true),
    ];
    for (list, is_exempt) in cases {
        site.write(
            "node/etc/default/containerd",
            format!("HTTPS_PROXY=\"http://proxy:3128\"\nNO_PROXY='{list}'\n"),
        );
        let run = configure(&site, "node", "--for containerd");
        if is_exempt {
            run.ok();
        } else {
            run.exits(2).says("etc/default/containerd").says("`HTTPS_PROXY`");
        }
    }
}

#[test]
fn the_server_bears_witness_to_a_made_up_tag_and_counts_no_miss() {
    let site = site();
    let server = site.serve("");
    let sighting =
        |tag: &str| serde_json::from_str::<Value>(&text(&server, &format!("/node-check?tag={tag}"))).unwrap();
    let tag = format!("stowage-check-{}", "a".repeat(32));
    assert_eq!(sighting(&tag), json!({"sighting": "unseen"}));
    assert_eq!(server.get(&format!("/v2/org/app/manifests/{tag}?ns=quay.io")).status(), 404);
    assert_eq!(sighting(&tag), json!({"sighting": "known"}));

    let other = format!("stowage-check-{}", "b".repeat(32));
    assert_eq!(server.get(&format!("/v2/rewritten/app/manifests/{other}?ns=quay.io")).status(), 404);
    assert_eq!(sighting(&other), json!({"sighting": "unknown", "repository": "rewritten/app"}));
    assert!(!text(&server, "/misses.yml").contains("stowage-check"));
}

#[test]
fn the_server_is_made_an_exception_to_the_proxies_of_apt_and_dnf() {
    let site = site();
    let deb = site.upstream.put("/tool.deb", deb("tool 1 all"));
    let rpm = site.upstream.put("/tool.rpm", Rpm::new("tool 1-1 x86_64; file /opt/tool").bytes(None));
    let list = json!({
        "architectures": ["amd64"],
        "distros": {"os": {"type": "deb"}, "el": {"type": "rpm"}},
        "components": {"tools": {"packages": {"os": [{"url": deb}], "el": [{"url": rpm}]}}},
    });
    site.write("tools/tools.yml", list.to_string());
    site.run("download -r tools").ok();
    let proxy = "node/etc/apt/apt.conf.d/90proxy";
    let exception = "node/etc/apt/apt.conf.d/50stowage-direct";

    site.write(proxy, "// Acquire::http::Proxy \"http://p:1\";\n");
    configure(&site, "node", "--for apt,dnf").ok();
    assert!(!site.path(exception).exists());
    assert!(!site.read("node/etc/yum.repos.d/stowage.repo").contains("proxy"));

    site.write(proxy, "Acquire {\n  HTTP { Proxy \"http://p:1\"; };\n};\n");
    site.write("node/etc/dnf/dnf.conf", "[main]\nproxy = http://p:1\n");
    configure(&site, "node", "--for apt,dnf").ok();
    assert_eq!(site.read(exception), "Acquire::https::Proxy::repo.example \"DIRECT\";\n");
    assert!(site.read("node/etc/yum.repos.d/stowage.repo").contains("\nproxy=_none_\n"));

    site.write(proxy, "Acquire::https::Proxy::repo.example \"http://p:1\";\n");
    configure(&site, "node", "--for apt").exits(2).says("90proxy").says("Proxy::repo.example");
}

//! Nothing that a node had is lost: merges, backups, links and modes.

use std::os::unix::fs::symlink;

use super::*;

fn plain(site: &Site, host: &str, programs: &str) -> Run {
    site.run(&format!("node-config --url http://{host} --root node --for {programs}"))
}

#[test]
fn pip_and_uv_keep_their_other_settings_and_comments() {
    let site = site();
    let pip = "# ours\r\n[install]\r\nindex_url: https://pypi.org/simple\r\nuser = true\r\n[global]\r\n; slow link\r\n\
        timeout = 60\r\nno-index = true\r\ntrusted-host =\r\n  a.example\r\n  b.example\r\n";
    site.write("node/etc/pip.conf", pip);
    let uv = "# why\nindex-url = \"https://pypi.org/simple\"\ncache-dir = \"/big\"\n\
        index = [{url = \"https://own.example\"}, {url = \"https://old.example\", default = true}]\n";
    site.write("node/etc/uv/uv.toml", uv);
    plain(&site, "first.example", "pip").ok();
    plain(&site, "repo.example", "pip").ok();
    plain(&site, "repo.example", "pip").ok().never_says("wrote");

    let expected = "# ours\n[install]\nuser = true\n[global]\nindex-url = http://repo.example/pypi/simple/\n\
        disable-pip-version-check = true\ntrusted-host = repo.example a.example b.example\n; slow link\ntimeout = 60\n";
    assert_eq!(site.read("node/etc/pip.conf"), expected);
    let merged = site.read("node/etc/uv/uv.toml");
    let indexes =
        json!([{"url": "https://own.example"}, {"url": "http://repo.example/pypi/simple/", "default": true}]);
    assert_eq!(
        toml_edit::de::from_str::<Value>(&merged).unwrap(),
        json!({"cache-dir": "/big", "index": indexes})
    );
    assert!(merged.starts_with("# why\n"), "{merged}");
    assert_eq!(site.read("node/etc/stowage/backups/etc/pip.conf"), pip);
    assert!(!site.path("node/etc/stowage/backups/etc/pip.conf.2").exists());
}

#[test]
fn each_edit_gets_a_backup_outside_the_folder_that_the_program_reads() {
    let site = site();
    let path = "etc/crio/crio.conf.d/50-stowage.conf";
    plain(&site, "repo.example", "crio").ok();
    let ours = site.read(&format!("node/{path}"));
    for (edit, ending) in [("# first", ""), ("# second", ".2")] {
        site.write(&format!("node/{path}"), format!("{ours}{edit}"));
        plain(&site, "repo.example", "crio").ok().says("is kept in");
        assert!(site.read(&format!("node/etc/stowage/backups/{path}{ending}")).ends_with(edit));
    }
    assert_eq!(site.path("node/etc/crio/crio.conf.d").read_dir().unwrap().count(), 1);
    assert_eq!(site.path("node/etc/stowage/backups").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_link_stays_a_link_and_never_leads_out_of_the_root() {
    let site = site();
    site.write("node/srv/daemon.json", r#"{"debug": true}"#);
    let target = site.path("node/srv/daemon.json");
    std::fs::set_permissions(&target, std::fs::Permissions::from_mode(0o640)).unwrap();
    std::fs::create_dir_all(site.path("node/etc/docker")).unwrap();
    symlink("/srv/daemon.json", site.path("node/etc/docker/daemon.json")).unwrap();
    site.write("outside/pip.conf", "[global]\n");
    symlink(site.path("outside/pip.conf"), site.path("node/etc/pip.conf")).unwrap();
    plain(&site, "repo.example", "docker,pip").ok();

    assert!(site.path("node/etc/docker/daemon.json").is_symlink());
    let merged = site.read("node/srv/daemon.json");
    assert!(merged.contains("debug") && merged.contains("repo.example"), "{merged}");
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(site.read("outside/pip.conf"), "[global]\n");
}

#[test]
fn a_merged_yaml_file_keeps_its_comments() {
    let site = site();
    site.write(
        "node/root/.config/helm/repositories.yaml",
        "repositories:\n  # ask Ann first\n  - {name: a, url: b}\n",
    );
    plain(&site, "repo.example", "helm").ok();
    assert!(site.read("node/root/.config/helm/repositories.yaml").starts_with("# ask Ann first\n"));
}

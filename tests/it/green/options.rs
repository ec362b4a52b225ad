//! Preflight checks all that an entry asks for, and what a client would make of it.

use super::*;

/// Adds keys to an entry that is downloaded: the store is red until the next download.
fn add(site: &Site, item: Item, keys: Value) {
    site.both_green("");
    site.lists(&[site.entry(item, keys)]);
    assert_all(&site.red("--store store"), "/kind", item.kind.word());
    site.run("download").ok();
    site.both_green("");
    site.assert_settled("--locked");
}

/// A downloaded image whose tag answers with a trimmed index, and upstream's digest.
fn trimmed() -> (Site, Item, String) {
    let site = Site::new();
    let item = Container.named("app");
    let image = Image::multi(&["amd64", "arm64", "s390x"], "app");
    site.upstream.push(&item.path(), &image);
    site.want(&[item]).run("download").ok();
    assert_ne!(site.served(item), Some(image.digest()));
    (site, item, image.digest())
}

#[test]
fn an_added_alternate_is_missing_until_a_download() {
    each([Container, File], |kind| {
        let item = kind.named("app");
        let copy = kind.named("twin").in_source("copy");
        let (site, [sum]) = Site::holding([item]);
        add(&site, item, json!({"alternates": [site.address(copy)]}));
        assert_eq!(site.served(copy), Some(sum));
    });
}

#[test]
fn a_server_must_answer_under_an_alternates_name() {
    each([Container, File], |kind| {
        let item = kind.named("app");
        let copy = kind.named("twin").in_source("copy");
        let (site, _) = Site::holding([item]);
        let server = site.lists(&[site.entry(item, json!({"alternates": [site.address(copy)]}))]).serve("");
        assert_all(&site.red(&format!("--registry {}", server.url)), "/kind", kind.word());
    });
}

#[test]
fn an_added_keep_digest_is_missing_until_a_download() {
    let (site, item, sum) = trimmed();
    add(&site, item, json!({"keep_digest": true}));
    assert_eq!(site.served(item), Some(sum));
}

#[test]
fn a_server_must_keep_the_digest_that_an_entry_asks_it_to() {
    let (site, item, _) = trimmed();
    let server = site.lists(&[site.entry(item, json!({"keep_digest": true}))]).serve("");
    assert_all(&site.red(&format!("--registry {}", server.url)), "/kind", "image");
}

#[test]
fn added_referrers_are_missing_until_a_download_has_looked_for_them() {
    each([true, false], |signed| {
        let item = Container.named("app");
        let (site, [sum]) = Site::holding([item]);
        let (signature, tag) = signature(&sum);
        if signed {
            site.upstream.push(&format!("main/app:{tag}"), &signature);
        }
        add(&site, item, json!({"referrers": true}));
        let path = registry_path(&format!("{}/main/app:{tag}", site.upstream.host()));
        assert_eq!(fetch(&site.serve(""), &path), signed.then(|| signature.raw()));
    });
}

#[test]
fn an_added_epirepo_path_is_missing_until_a_download() {
    let (site, [sum]) = Site::holding([File.named("app")]);
    add(&site, File.named("app"), json!({"epirepo": "files/renamed"}));
    assert_eq!(digest(site.serve("--epirepo amd64").body("/epirepo/files/renamed")), sum);
}

#[test]
fn a_package_that_loses_no_deps_lacks_its_needs_until_a_download() {
    let site = Site::new();
    let app = Deb.named("app");
    let lib = Deb.named("lib");
    site.publish(app, "Depends: lib");
    let sum = site.publish(lib, "lib");
    site.lists(&[site.entry(app, json!({"no_deps": true}))]).run("download").ok();
    assert_eq!(site.served(lib), None);
    add(&site, app, json!({}));
    assert_eq!(site.served(lib), Some(sum));
}

/// `agent` is pinned with `runtime` 1.0.0, and a later entry brings a 2.0.0 that has this field.
fn with_newer_runtime(field: &str) -> Site {
    let site = Site::new();
    let [agent, runtime, shell] = ["agent", "runtime", "shell"].map(|n| Deb.named(n));
    site.publish(agent, "Depends: runtime");
    site.publish(runtime, "old");
    site.lists(&[site.newest(agent)]).run("download").ok();
    site.publish(shell, "Depends: runtime (>= 2)");
    let sum = site.publish(runtime.at("2.0.0"), field);
    site.lists(&[site.newest(agent), site.newest(shell)]).run("download").ok();
    assert_eq!(site.served(runtime.at("2.0.0")), Some(sum));
    site
}

#[test]
fn a_newer_build_that_apt_would_take_and_that_breaks_a_listed_one_fails() {
    for missing in with_newer_runtime("Breaks: agent (<< 1.5)").both_red("") {
        assert_all(&missing, "/reason", "newer-in-store");
        assert_all(&missing, "/kind", "package");
    }
}

#[test]
fn a_harmless_newer_build_is_not_even_a_warning() {
    each(["X-Note: none", "Breaks: agent (<< 0.5)"], |field| {
        with_newer_runtime(field).both_green("--fail-on warning");
    });
}

#[test]
fn referrers_answer_under_an_alternate_that_is_added_later() {
    let item = Container.named("app");
    let copy = Container.named("twin").in_source("copy");
    let (site, [sum]) = Site::holding([item]);
    let (signature, tag) = signature(&sum);
    site.upstream.push(&format!("main/app:{tag}"), &signature);
    add(&site, item, json!({"referrers": true}));
    add(&site, item, json!({"referrers": true, "alternates": [site.address(copy)]}));
    let path = registry_path(&format!("{}/copy/twin:{tag}", site.upstream.host()));
    assert_eq!(fetch(&site.serve(""), &path), Some(signature.raw()));
}

#[test]
fn each_architecture_may_have_its_own_epirepo_path_for_one_file() {
    let (site, [sum]) = Site::holding([File.named("app")]);
    add(&site, File.named("app"), json!({"epirepo": "files/app-${arch}"}));
    for arch in BOTH {
        let server = site.serve(&format!("--epirepo {arch}"));
        assert_eq!(digest(server.body(&format!("/epirepo/files/app-{arch}"))), sum);
    }
}

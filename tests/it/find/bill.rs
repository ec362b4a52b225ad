//! The versions, purls and licences in `list --format cyclonedx`.

use super::*;

/// The first component whose name has `part` in it.
fn component<'a>(bill: &'a Value, part: &str) -> &'a Value {
    items(&bill["components"]).iter().find(|one| one["name"].as_str().unwrap().contains(part)).unwrap()
}

/// The values of one of a component's `stowage:` properties.
fn property<'a>(component: &'a Value, name: &str) -> Vec<&'a str> {
    let named = items(&component["properties"]).iter().filter(|one| one["name"] == format!("stowage:{name}"));
    named.map(|one| one["value"].as_str().unwrap()).collect()
}

#[test]
fn an_images_packages_are_within_it_and_one_without_an_sbom_says_so() {
    let site = Site::with_shop();
    site.add_image_without_sbom();
    let bill = site.sandbox.run("list --format cyclonedx").ok().json();
    let shop = component(&bill, "team/shop");
    let summary = |inner: &Value| json!([inner["version"], property(inner, "arch")]);
    let expected =
        json!([["3.0.11-1", ["arm64"]], ["3.0.15-1", ["amd64"]], ["go1.25.5", ["amd64", "arm64"]]]);
    assert_eq!(Value::from_iter(items(&shop["components"]).iter().map(summary)), expected);
    assert_eq!(shop["components"][2]["purl"], "pkg:golang/stdlib@1.25.5");
    assert_eq!(shop["components"][2]["licenses"], json!([{"license": {"name": "MIT"}}]));
    assert_eq!(property(shop, "not-looked-into"), [""; 0]);
    assert!(
        property(component(&bill, "team/blind"), "not-looked-into")[0].starts_with("amd64: it has no SBOM")
    );
}

#[test]
fn packages_wheels_and_charts_have_versions_and_purls_also_in_a_bundle() {
    let site = declared::site();
    site.sandbox.run("export -o all.tar").ok();
    let bills = ["", "all.tar"]
        .map(|bundle| site.sandbox.run(&format!("list {bundle} --format cyclonedx")).ok().json());
    for bill in &bills {
        for (name, version, purl) in [
            ("libssl3", "1:3.0.15-1+b1", "pkg:deb/debian/libssl3@1:3.0.15-1%2Bb1?"),
            ("py_lib", "2", "pkg:pypi/py-lib@2?file_name="),
            ("demo", "1.0.0+up2", "pkg:generic/demo@1.0.0%2Bup2?"),
        ] {
            let found = component(bill, name);
            assert_eq!(found["version"], version);
            assert!(found["purl"].as_str().unwrap().starts_with(purl), "{found}");
        }
    }
    assert_eq!(
        component(&bills[0], "py_lib")["licenses"],
        json!([{"license": {"name": "MIT OR Apache-2.0"}}])
    );
    assert_eq!(property(&bills[1]["metadata"], "not-looked-into").len(), 1);
}

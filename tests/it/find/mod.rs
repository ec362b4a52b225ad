//! `find`, the page's search for packages, and the packages in the bill of materials.

mod bill;
mod clusters;
mod declared;
mod page;
mod queries;

use serde_json::{Value, json};

use crate::support::*;

const OLD_SSL: &str = "libssl3 3.0.11-1 pkg:deb/debian/libssl3@3.0.11-1?upstream=openssl";
const NEW_SSL: &str = "libssl3 3.0.15-1 pkg:deb/debian/libssl3@3.0.15-1?upstream=openssl";
const GO: &str = "stdlib go1.25.5 pkg:golang/stdlib@1.25.5";

/// An upstream, and a folder whose store mirrors it.
struct Site {
    upstream: Upstream,
    sandbox: Sandbox,
}

/// An image whose arm64 build has the older OpenSSL.
fn shop() -> Image {
    Image::index(vec![image_with("amd64", &[NEW_SSL, GO]), image_with("arm64", &[OLD_SSL, GO])])
}

impl Site {
    fn new() -> Self {
        Self { upstream: Upstream::start(), sandbox: Sandbox::new() }
    }

    /// A store with `team/shop:1`, which has SBOMs.
    fn with_shop() -> Self {
        let site = Self::new();
        site.sandbox.list("images", &[&site.upstream.push("team/shop:1", &shop())]);
        site.download_with_sboms("");
        site
    }

    fn download_with_sboms(&self, flags: &str) {
        self.sandbox.run_with_syft(&format!("download --sbom {flags}")).ok();
    }

    /// Adds `team/blind:1` for amd64, which has no SBOM.
    fn add_image_without_sbom(&self) {
        self.sandbox.write("more.txt", self.upstream.push("team/blind:1", &image_with("amd64", &[OLD_SSL])));
        self.sandbox.run("download -r more.txt --lock more.lock --arch amd64").ok();
    }

    fn find(&self, arguments: &str) -> Value {
        self.sandbox.run(&format!("find --json {arguments}")).ok().json()
    }

    /// One field of each package that is found.
    fn found(&self, arguments: &str, field: &str) -> Vec<String> {
        let result = self.find(arguments);
        let packages = items(&result["matches"]).iter().flat_map(|holder| items(&holder["packages"]));
        packages.map(|package| package[field].as_str().unwrap().to_owned()).collect()
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[test]
fn the_far_side_names_each_platform_and_program_that_has_a_package() {
    let site = Site::new();
    let image = site.upstream.push("team/shop:1", &shop());
    for arch in ["amd64", "arm64"] {
        site.upstream.put(&format!("/{arch}/tool"), program_with(arch, &[GO]));
    }
    let component = json!({"images": [image], "files": [site.upstream.url("/${arch}/tool")]});
    site.sandbox.write("requirements/app.yml", json!({"components": {"app": component}}).to_string());
    site.download_with_sboms("");
    site.sandbox.run("export -o all.tar").ok();
    site.sandbox.run("import all.tar --store far").ok();

    let old = site.find("openssl --version <3.0.15 --store far");
    let [holder] = items(&old["matches"]) else { panic!("{old}") };
    assert_eq!(holder["name"], image);
    assert_eq!(holder["digest"], shop().children[1].digest());
    assert_eq!(holder["arches"], json!(["arm64"]));
    assert_eq!(holder["clusters"], Value::Null);
    assert_eq!(old["looked_into"], 4);

    let on_arm = site.find("stdlib --arch arm64 --store far");
    let names = Vec::from_iter(items(&on_arm["matches"]).iter().map(|holder| &holder["name"]));
    assert_eq!(names, [&json!(image), &json!(site.upstream.url("/arm64/tool"))]);
    site.sandbox.run("find stdlib").ok().says("Found in 4 of 4 builds.").says("knows of no cluster");
    site.sandbox.run("find log4j").ok().says("Not found in 4 builds.");
    site.sandbox.run("find stdlib --arch s390x").exits(1).says("nothing to search");
}

#[test]
fn what_was_not_looked_into_is_named_and_never_clean() {
    let site = Site::with_shop();
    site.add_image_without_sbom();
    site.sandbox.run("find log4j").exits(1).says("team/blind:1 (amd64)").says("download --sbom");
    let result = site.find("openssl");
    assert_eq!(items(&result["matches"]).len(), 2);
    assert_eq!(result["not_looked_into"][0]["digest"], image_with("amd64", &[OLD_SSL]).digest());
}

#[test]
fn a_lost_sbom_is_not_taken_for_an_empty_one() {
    let site = Site::with_shop();
    for blob in std::fs::read_dir(site.sandbox.path("store/blobs/sha256")).unwrap() {
        let path = blob.unwrap().path();
        if String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains("vnd.stowage.sbom.v1+json") {
            std::fs::remove_file(path).unwrap();
        }
    }
    let result = site.sandbox.run("find openssl --json").exits(1).json();
    assert_eq!(items(&result["not_looked_into"]).len(), 2);
    assert_eq!(result["looked_into"], 0);
}

//! Mirrored debs, rpms and wheels, each of which is one package.

use super::*;
use crate::packages::apt::{pool, release};
use crate::packages::dnf::Rpm;

/// Publishes a file of the Python project `name`, and returns its table in a `pylock.toml`.
fn locked(site: &Site, name: &str, file: &str, content: Vec<u8>) -> String {
    let hash = &digest(&content)[7..];
    let entry = format!(
        "{{url = '{}', hashes = {{sha256 = '{hash}'}}}}",
        site.upstream.put(&format!("/p/{file}"), content)
    );
    let files =
        if file.ends_with(".whl") { format!("wheels = [{entry}]") } else { format!("sdist = {entry}") };
    format!("[[packages]]\nname = '{name}'\nversion = '2'\n{files}\n")
}

fn python_lock(site: &Site) -> String {
    let prose =
        format!("License: {}\nClassifier: License :: OSI Approved :: BSD License", "text ".repeat(50));
    let sdist =
        gzip(&tar(&[("plain-2/setup.py", b""), ("plain-2/PKG-INFO", b"Name: plain\nLicense: ISC\n")]));
    let exact = python_wheel("py_lib", "2", "License-Expression: MIT OR Apache-2.0\nLicense: MIT");
    [
        "lock-version = '1.0'\n".to_owned(),
        locked(site, "py-lib", "py_lib-2-py3-none-any.whl", exact),
        locked(site, "wordy", "wordy-2-py3-none-any.whl", python_wheel("wordy", "2", &prose)),
        locked(site, "plain", "plain-2.tar.gz", sdist),
    ]
    .concat()
}

/// A store with a deb, an rpm, three Python packages and a chart, downloaded without `--sbom`.
pub fn site() -> Site {
    let site = Site::new();
    let upstream = &site.upstream;
    let index = pool(
        upstream,
        "/apt",
        &["libssl3 1:3.0.15-1+b1 amd64; Source: openssl (1:3.0.15-1); Description-md5: 0"],
    );
    upstream.put("/apt/Release", release("", &[("Packages", &index)]));
    upstream.put("/apt/Packages", index);
    site.sandbox.write("requirements/tool.rpm", Rpm::new("tool 2:1.0-3.el9 x86_64; license MIT").bytes(None));
    site.sandbox.write("requirements/pylock.toml", python_lock(&site));
    let component = json!({
        "charts": [{"url": upstream.put("/c/demo.tgz", chart("demo", "1.0.0+up2", &[]))}],
        "wheels": ["pylock.toml"],
        "packages": {"debian-12": ["libssl3"], "almalinux-9": [{"path": "tool.rpm"}]},
    });
    let distros = json!({
        "debian-12": {"type": "deb", "repos": [{"url": upstream.url("/apt/"), "trusted": true}]},
        "almalinux-9": {"type": "rpm"},
    });
    let list = json!({"architectures": ["amd64"], "distros": distros, "components": {"all": component}});
    site.sandbox.write("requirements/app.yml", list.to_string()).run("download").ok();
    site
}

#[test]
fn packages_and_wheels_are_found_with_no_sbom() {
    let site = site();
    let deb =
        "pkg:deb/debian/libssl3@1:3.0.15-1%2Bb1?arch=amd64&distro=debian-12&upstream=openssl%401:3.0.15-1";
    assert_eq!(site.found("openssl --version 3.0.15", "purl"), [deb]);
    assert_eq!(site.found("tool", "version"), ["2:1.0-3.el9"]);
    let rpm = site.found("tool", "purl").concat();
    assert!(
        rpm.starts_with("pkg:rpm/almalinux/tool@1.0-3.el9?arch=x86_64&distro=almalinux-9&epoch=2&upstream="),
        "{rpm}"
    );
    assert_eq!(site.found("PY_LIB", "purl"), ["pkg:pypi/py-lib@2"]);
    for (name, licence) in
        [("py-lib", "MIT OR Apache-2.0"), ("wordy", "BSD License"), ("plain", "ISC"), ("tool", "MIT")]
    {
        assert_eq!(site.find(name)["matches"][0]["packages"][0]["licences"], json!([licence]));
    }
    let result = site.sandbox.run("find demo --json").exits(1).json();
    let unseen = items(&result["not_looked_into"]);
    assert!(unseen.len() == 1 && unseen[0]["kind"] == "rpm", "{unseen:?}");
    site.sandbox.run("find demo").exits(1).says("5 mirrored packages counted by name only");
}

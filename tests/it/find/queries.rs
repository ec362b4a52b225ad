//! Which packages a name and a version stand for.

use super::*;

fn site_with(packages: &[&str]) -> Site {
    let site = Site::new();
    site.sandbox.list("images", &[&site.upstream.push("app:1", &image_with("amd64", packages))]);
    site.download_with_sboms("--arch amd64");
    site
}

#[test]
fn a_name_finds_its_words_its_source_and_its_purl() {
    let site = site_with(&[
        NEW_SSL,
        "openssl-libs 1:3.0.7-1.el9 pkg:rpm/alma/openssl-libs@3.0.7-1.el9?upstream=openssl-3.0.7-1.el9.src.rpm",
        "libstdc++6 12.2.0-14 pkg:deb/debian/libstdc%2B%2B6@12.2.0-14?upstream=gcc-12%4012.2.0-13",
        "log4j-core 2.14.1 pkg:maven/org.apache.logging.log4j/log4j-core@2.14.1",
        "golang.org/x/net v0.38.0 pkg:golang/golang.org/x/net@v0.38.0",
        "netbase 6.4 pkg:deb/debian/netbase@6.4",
        "typing_extensions 4.9.0 pkg:pypi/typing-extensions@4.9.0",
        "@babel/core 7.1.0 pkg:npm/%40babel/core@7.1.0",
    ]);
    for (typed, expected) in [
        ("OpenSSL", "libssl3 openssl-libs"),
        ("libssl", "libssl3"),
        ("ssl", ""),
        ("*ssl?", "libssl3"),
        ("libstdc++", "libstdc++6"),
        ("gcc-12", "libstdc++6"),
        ("gcc-1", ""),
        ("log4j", "log4j-core"),
        ("org.apache.logging.log4j:log4j-core", "log4j-core"),
        ("net", "golang.org/x/net"),
        ("x/net@v0.38.0", "golang.org/x/net"),
        ("x/net@v0.39.0", ""),
        ("debian", ""),
        ("Typing.Extensions==4.9", "typing_extensions"),
        ("@babel/core@7", "@babel/core"),
        ("pkg:npm/%40babel/core@7.1.0", "@babel/core"),
        ("pkg:deb/debian/openssl", "libssl3"),
        ("pkg:rpm/alma/openssl", "openssl-libs"),
        ("pkg:deb/debian/libssl3@3.0.11-1", ""),
    ] {
        assert_eq!(site.found(typed, "name").join(" "), expected, "{typed}");
    }
}

#[test]
fn versions_compare_in_the_order_of_their_ecosystem() {
    let site = site_with(&[
        "deb 1:3.0.15-1~deb12u1 pkg:deb/debian/deb@1:3.0.15-1~deb12u1",
        "rpm 3.0.7-9.el9 pkg:rpm/alma/rpm@3.0.7-9.el9",
        "jar 2.0-beta9 pkg:maven/org/jar@2.0-beta9",
        "short 2.17 pkg:maven/org/short@2.17",
        "apk 3.1.4-r5 pkg:apk/alpine/apk@3.1.4-r5",
        "letter 1.1.1a pkg:generic/letter@1.1.1a",
        "pseudo v1.2.4-0.20250101-abcdef pkg:golang/pseudo@v1.2.4-0.20250101-abcdef",
        GO,
    ]);
    for (name, inside, outside) in [
        ("deb", "3.0", "3.0.1"),
        ("deb", "<3.0.15-1", "<3.0.15"),
        ("deb", "<3.0.15-1~deb12u2", "<3.0.15-1~deb12u1"),
        ("deb", "<2:1.0", "0:3.0.15"),
        ("deb", "<=3.0.15", ">3.0.15"),
        ("rpm", "<3.0.7-10.el9", ">=3.0.7-10.el9"),
        ("rpm", "3.0.7", "!=3.0.7"),
        ("jar", ">=2.0-beta9,<2.17.1", ">=2.0-beta10"),
        ("jar", "<2.0", ">=2.0.0"),
        ("jar", "2", "2.1"),
        ("short", "2.17.0", "<2.17.0"),
        ("apk", "<3.1.4-r10", "<3.1.4"),
        ("letter", "<1.1.1w", "<1.1.1"),
        ("pseudo", "<v1.2.4", "<=1.2.3"),
        ("stdlib", "<1.24.9||>=1.25,<1.25.6", "<1.24.9||>=1.25,<go1.25.5"),
        ("stdlib", "1.25.x", "1.2"),
    ] {
        assert_eq!(site.found(&format!("{name} --version {inside}"), "name"), [name], "{inside}");
        assert_eq!(site.found(&format!("{name} --version {outside}"), "name"), [""; 0], "{name} {outside}");
    }
}

#[test]
fn a_package_that_hides_its_version_matches_every_one() {
    let site = site_with(&[
        "k8s.io/api UNKNOWN pkg:golang/k8s.io/api",
        "kubernetes v0.0.0-20251211-abcdef pkg:golang/kubernetes@v0.0.0-20251211-abcdef main",
        "library v0.0.0-20251211-abcdef pkg:golang/library@v0.0.0-20251211-abcdef",
    ]);
    assert_eq!(site.found("* --version 1.34", "name"), ["k8s.io/api", "kubernetes"]);
    site.sandbox.run("find k8s.io/api --version <0.30").ok().says("may be any");
    assert_eq!(site.find("k8s.io/api@0.30")["matches"][0]["packages"][0]["version_unknown"], true);
}

#[test]
fn a_query_that_cannot_be_read_is_refused() {
    let sandbox = Sandbox::new();
    for version in ["latest", "<", "^1.2", "1.2,1.3", "1||", "=>1", "1.*.3"] {
        sandbox.run(&format!("find a --version {version}")).exits(2).says("is not a version or a range");
    }
    sandbox.run("find a@1 --version 2").exits(2).says("given twice");
    sandbox.run("find pkg:").exits(2).says("not a package URL");
    sandbox.run(&format!("find {}", "a".repeat(501))).exits(2).says("not a package's name");
    sandbox.run("find a").exits(1).says("there is no store");
}

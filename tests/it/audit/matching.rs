//! What `audit` asks osv-scanner, what it makes of the answer, and what it names as not looked into.

use super::*;

const KUBERNETES: &str = "k8s.io/kubernetes";
const PSEUDO: &str = "v0.0.0-20250102030405-0123456789ab";

#[test]
fn a_distros_package_is_matched_by_its_source_and_its_release() {
    let site = Audited::new("Debian, Ubuntu, AlmaLinux, Rocky Linux, Alpine, Red Hat, SUSE");
    let one = |id, ecosystem, name, version| advisory(id, ecosystem, name, &[version], None);
    site.upstream.put_advisories(
        "Debian",
        &[one("D-12", "Debian:12", "tools", "2.0-1"), one("D-11", "Debian:11", "tools", "2.0-1")],
    );
    site.upstream.put_advisories(
        "Ubuntu",
        &[
            one("U-LTS", "Ubuntu:22.04:LTS", "tls", "3.0"),
            one("U-PRO", "Ubuntu:Pro:22.04:LTS", "tls", "3.0"),
            one("U-FIPS", "Ubuntu:Pro:FIPS-updates:22.04:LTS", "tls", "3.0"),
        ],
    );
    site.upstream.put_advisories("AlmaLinux", &[one("ALMA", "AlmaLinux:9", "tls-libs", "1:3.0-2.el9")]);
    site.upstream.put_advisories("Rocky Linux", &[one("ROCKY", "Rocky Linux:9", "my-tls", "3.0-2.el9")]);
    site.upstream.put_advisories("Alpine", &[one("APK", "Alpine:v3.20", "tls", "3.0-r1")]);
    site.upstream.put_advisories("Red Hat", &[one("RH", "Red Hat:enterprise_linux:9::baseos", "sh", "5-1")]);
    site.upstream.put_advisories(
        "SUSE",
        &[one("SU", "SUSE:Linux Enterprise Module for Basesystem 15 SP6", "sh", "5-1")],
    );
    site.download_program(
        "tool",
        &[
            package("bsd", "1:2.0-1+b1", "pkg:deb/debian/bsd@1%3A2.0-1%2Bb1?distro=debian-12.5&upstream=tools%402.0-1"),
            package("libtls", "3.0", "pkg:deb/ubuntu/libtls@3.0?distro=ubuntu-22.04&upstream=tls"),
            package("tls-libs", "3.0-2.el9", "pkg:rpm/almalinux/tls-libs@3.0-2.el9?distro=almalinux-9.4&epoch=1&upstream=tls-3.0-2.el9.src.rpm"),
            package("my-tls-libs", "3.0-2.el9", "pkg:rpm/rocky/my-tls-libs@3.0-2.el9?distro=rocky-9.4&upstream=my-tls-3.0-2.el9.src.rpm"),
            package("libtls3", "3.0-r1", "pkg:apk/alpine/libtls3@3.0-r1?distro=3.20.1&upstream=tls"),
            package("sh", "5-1", "pkg:rpm/redhat/sh@5-1?distro=rhel-9.4"),
            package("sh", "5-1", "pkg:rpm/sles/sh@5-1?distro=sles-15.6"),
        ],
    );
    let audit = site.audit();
    assert_eq!(
        lines(&audit, "vulnerabilities", &["id", "package"]),
        [
            "ALMA tls-libs",
            "APK libtls3",
            "D-12 bsd",
            "RH sh",
            "ROCKY my-tls-libs",
            "SU sh",
            "U-LTS libtls",
            "U-PRO libtls"
        ]
    );
    assert_eq!(audit["not_looked_into"], json!([]));
}

#[test]
fn one_version_in_two_releases_gets_the_advisories_of_each() {
    let site = Audited::new("Debian");
    let of_release =
        |release| advisory(&format!("D-{release}"), &format!("Debian:{release}"), "sh", &["1"], None);
    site.upstream.put_advisories("Debian", &[of_release(12), of_release(13)]);
    let in_release = |release| package("sh", "1", &format!("pkg:deb/debian/sh@1?distro=debian-{release}"));
    site.download_program("tool", &[in_release(12), in_release(13)]);
    assert_eq!(
        lines(&site.audit(), "vulnerabilities", &["id", "ecosystem"]),
        ["D-12 Debian:12", "D-13 Debian:13"]
    );
}

#[test]
fn a_finding_has_its_severity_its_cves_and_the_next_fix() {
    let site = Audited::new("Go, AlmaLinux, PyPI");
    let mut branches = advisory("GO-1", "Go", "stdlib", &["1.20.0"], Some("1.19.9"));
    let events = branches["affected"][0]["ranges"][0]["events"].as_array_mut().unwrap();
    events.extend([json!({"introduced": "1.20.0-0"}), json!({"fixed": "1.20.10"})]);
    events.extend([json!({"introduced": "1.21.0-0"}), json!({"fixed": "1.21.3"})]);
    let mut withdrawn = advisory("GO-2", "Go", "stdlib", &["1.20.0"], None);
    withdrawn["withdrawn"] = days_ago(1).into();
    let critical = scored(advisory("GO-3", "Go", "example.org/Lib", &["1.0.0"], None), "9.8");
    site.upstream.put_advisories("Go", &[branches, withdrawn, critical]);
    let mut errata = advisory("ALSA-1", "AlmaLinux:9", "sh", &["5-1"], Some("5-10"));
    errata["summary"] = "Important: sh security update".into();
    errata["related"] = json!(["CVE-2000-1"]);
    site.upstream.put_advisories("AlmaLinux", &[errata]);
    let mut reviewed = advisory("GHSA-1", "PyPI", "My.Lib", &["2.0"], None);
    reviewed["database_specific"] = json!({"severity": "MODERATE"});
    reviewed["aliases"] = Value::Null;
    site.upstream.put_advisories("PyPI", &[reviewed]);
    site.download_program(
        "tool",
        &[
            go_module("stdlib", "go1.20 X:boringcrypto", "tool", ""),
            go_module("example.org/Lib", "v1.0.0", "tool", ""),
            package("sh", "5-1", "pkg:rpm/almalinux/sh@5-1?distro=almalinux-9"),
            package("my_lib", "2.0", "pkg:pypi/my-lib@2.0"),
        ],
    );
    assert_eq!(
        lines(&site.audit(), "vulnerabilities", &["id", "severity", "score", "fixed", "aliases"]),
        [
            "GO-3 critical 9.8 null []",
            "ALSA-1 high null 5-10 [CVE-2000-1]",
            "GHSA-1 medium null null []",
            "GO-1 null null 1.20.10 []"
        ]
    );
    site.run("audit")
        .ok()
        .says("4 known vulnerabilities (1 critical, 1 high, 1 medium, 1 unknown) in 4 packages.");
}

#[test]
fn what_cannot_be_matched_is_named() {
    let site = Audited::new("Go, Debian");
    site.upstream.put_advisories("Go", &[advisory("GO-1", "Go", "example.org/lib", &["1.0.0"], None)]);
    let mut last = advisory("D-9", "Debian:9", "other", &[], None);
    last["published"] = days_ago(800).into();
    site.upstream.put_advisories("Debian", &[last]);
    site.download_program(
        "tool",
        &[
            go_module("example.org/lib", "UNKNOWN", "tool", ""),
            go_module("example.org/never-named", "UNKNOWN", "tool", ""),
            package("left-pad", "1.0.0", "pkg:npm/left-pad@1.0.0"),
            package("ended", "1", "pkg:deb/debian/ended@1?distro=debian-9"),
            package("new", "1", "pkg:deb/debian/new@1?distro=debian-14"),
            package("odd", "1", "pkg:rpm/os/odd@1?distro=os"),
            package("shell", "1.36", "pkg:generic/shell@1.36"),
        ],
    );
    assert_eq!(
        lines(&site.audit(), "not_looked_into", &["cause", "packages"]),
        [
            "no-database [ended]",
            "no-database [new]",
            "no-database [left-pad]",
            "no-ecosystem [odd]",
            "no-ecosystem [shell]",
            "no-version [example.org/lib]"
        ]
    );
    site.run("audit").ok().says("add `npm` to `advisories:`").says("1 artifact not looked into in full");
}

#[test]
fn a_program_without_an_sbom_is_named() {
    let site = Audited::new("Go");
    site.upstream.put_advisories("Go", &[advisory("GO-1", "Go", "example.org/lib", &[], None)]);
    site.upstream.put("/tool", elf("amd64"));
    site.sandbox.write(
        "requirements/tools.yaml",
        "components:\n  tools:\n    files: [\"https://files.invalid/tool\"]\n",
    );
    site.run("download --mirrors-only").ok();
    assert_eq!(lines(&site.audit(), "not_looked_into", &["cause"]), ["no-sbom"]);
}

#[test]
fn a_program_with_a_pseudo_version_is_matched_by_its_listed_version() {
    let site = Audited::new("Go");
    site.upstream.put_advisories(
        "Go",
        &[
            advisory("GO-LIBRARY", "Go", "k8s.io/apiserver", &["0.34.3"], None),
            advisory("GO-NEW", "Go", KUBERNETES, &["1.34.3"], None),
            advisory("GO-OLD", "Go", KUBERNETES, &[&PSEUDO[1..]], Some("1.20.0")),
        ],
    );
    site.download_program(
        "release/v1.34.3/kubeadm",
        &[
            go_module(KUBERNETES, PSEUDO, "kubeadm", KUBERNETES),
            go_module("k8s.io/apiserver", "UNKNOWN", "kubeadm", KUBERNETES),
            go_module("k8s.io/utils", PSEUDO, "kubeadm", KUBERNETES),
        ],
    );
    let audit = site.audit();
    assert_eq!(
        lines(&audit, "vulnerabilities", &["id", "version"]),
        ["GO-LIBRARY v0.34.3", "GO-NEW v1.34.3"]
    );
    assert_eq!(lines(&audit, "corrected", &["package"]), ["k8s.io/apiserver", KUBERNETES]);
    site.run("audit").ok().says("k8s.io/kubernetes as v1.34.3");
}

#[test]
fn a_listed_version_is_not_given_to_another_program() {
    let module = "github.com/team/helper";
    // Another name, a name that only starts alike, a major version that the module cannot have, and two versions.
    for path in ["v1.9.0/suite", "v1.9.0/helper-backup", "v5.0.0/helper", "v1.9.0/helper-1.2.0"] {
        let site = Audited::new("Go");
        site.upstream.put_advisories("Go", &[advisory("GO-1", "Go", module, &[&PSEUDO[1..]], Some("1.1.0"))]);
        let (_, file) = path.split_once('/').unwrap();
        let toolchain = go_module("stdlib", "go1.25.0", file, "");
        site.download_program(path, &[toolchain, go_module(module, PSEUDO, "bin/helper", module)]);
        let audit = site.audit();
        assert_eq!(lines(&audit, "vulnerabilities", &["id"]), ["GO-1"], "{path}");
        assert_eq!(lines(&audit, "not_looked_into", &["cause"]), ["no-version"], "{path}");
    }
}

#[test]
fn a_scanner_that_fails_or_does_not_look_is_an_error() {
    let site = Audited::new("Go");
    site.upstream.put_advisories("Go", &[advisory("GO-1", "Go", "example.org/lib", &["1.0.0"], None)]);
    site.download_program("tool", &[go_module("example.org/lib", "v1.0.0", "tool", "")]);
    for (script, message) in [
        ("cat packages.json", "has not used the advisories for Go"),
        ("echo 'out of memory' >&2; exit 127", "out of memory"),
        ("echo '{\"results\": ['; exit 1", "cannot be used"),
    ] {
        site.install("osv-scanner", script);
        site.run("audit").exits(1).says(message);
    }
    site.install("osv-scanner", "exec sleep 60");
    site.run("audit --audit-timeout 0").exits(1).says("raise --audit-timeout");
    std::fs::remove_file(site.sandbox.path("bin/osv-scanner")).unwrap();
    site.run("audit").exits(1).says("is not on PATH");
}

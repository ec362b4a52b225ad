//! How the databases of `advisories:` get into a store and across the gap, and how old `audit` says they are.

use super::*;

fn of_days_ago(days: u64) -> Value {
    let mut old = advisory("GO-1", "Go", "example.org/lib", &["1.0.0"], None);
    old["modified"] = days_ago(days).into();
    old
}

#[test]
fn each_download_refreshes_a_database_and_the_lock_stays_as_it_is() {
    let site = Audited::new("go");
    site.upstream.put_advisories("Go", &[of_days_ago(40)]);
    site.download_program("tool", &[go_module("example.org/lib", "v1.0.0", "tool", "")]);
    site.run("audit").ok().says("40 days");
    let lock = site.sandbox.read("requirements/stowage.lock");

    site.upstream.put_advisories("Go", &[of_days_ago(2)]);
    site.run("download --locked --mirrors-only").ok();
    site.run("audit").ok().says("2 days").never_says("40 days");
    assert_eq!(site.sandbox.read("requirements/stowage.lock"), lock);
    assert!(!lock.contains("all.zip"));

    site.upstream.forget_requests();
    site.run("lock --locked --mirrors-only").ok();
    assert!(site.upstream.requests("all.zip").is_empty());
    site.run("preflight --store store").ok();
    site.run("gc --unlisted --yes").ok();
    site.run("audit").ok().says("2 days").says("GO-1");
}

#[test]
fn a_database_crosses_the_gap_with_each_site_and_is_needed_there() {
    let site = Audited::new("Go, rocky linux");
    site.sandbox.write("requirements/sites.yaml", "sites:\n  north: {components: [tools]}\n");
    site.upstream.put_advisories("Go", &[of_days_ago(3)]);
    site.upstream.put_advisories("Rocky Linux", &[advisory("RLSA-1", "Rocky Linux:9", "bash", &[], None)]);
    site.download_program("tool", &[go_module("example.org/lib", "v1.0.0", "tool", "")]);
    site.run("export --listed --site north -o north.tar").ok();
    site.run("import north.tar --store far").ok();
    site.run("preflight --imported --store far").ok();
    site.run("gc --unlisted --imported --yes --store far").ok();
    let audit = site.run("audit --json --store far").ok().json();
    assert_eq!(lines(&audit, "databases", &["name", "used"]), ["Go true", "Rocky Linux false"]);
    assert_eq!(lines(&audit, "vulnerabilities", &["id"]), ["GO-1"]);
}

#[test]
fn a_page_in_place_of_a_database_fails_the_download_and_replaces_nothing() {
    let site = Audited::new("Go");
    site.upstream.put_advisories("Go", &[of_days_ago(5)]);
    site.run("download --mirrors-only").ok();
    site.upstream.put("/osv/Go/all.zip", "<html>Sign in</html>");
    site.run("download --mirrors-only").exits(1).says("not a whole zip archive");
    site.run("audit").ok().says("5 days");
}

#[test]
fn a_time_in_the_future_does_not_keep_a_database_young() {
    let site = Audited::new("Go");
    let mut future = advisory("GO-2", "Go", "example.org/other", &[], None);
    future["modified"] = "2999-01-01T00:00:00Z".into();
    site.upstream.put_advisories("Go", &[of_days_ago(90), future]);
    site.run("download --mirrors-only").ok();
    site.run("audit").ok().says("90 days");
}

#[test]
fn wolfis_advisories_count_under_a_subpackage_and_under_its_source() {
    let site = Audited::new("Wolfi");
    let names = [("OWN", "libtls3"), ("SIBLING", "tls-doc"), ("SOURCE", "tls")];
    site.upstream
        .put_advisories("Wolfi", &names.map(|(id, name)| advisory(id, "Wolfi", name, &["3-r1"], None)));
    let purl = "pkg:apk/wolfi/libtls3@3-r1?distro=wolfi-20230201&upstream=tls";
    site.download_program("tool", &[package("libtls3", "3-r1", purl)]);
    assert_eq!(
        lines(&site.audit(), "vulnerabilities", &["id", "package"]),
        ["OWN libtls3", "SOURCE libtls3"]
    );
}

#[test]
fn a_damaged_database_is_an_error() {
    let site = Audited::new("Go");
    site.upstream.put_advisories("Go", &[of_days_ago(1), json!({"id": "GO-2", "affected": "all"})]);
    site.run("download --mirrors-only").ok();
    site.run("audit").exits(1).says("for Go cannot be read: 1.json");

    site.upstream.put_advisories("Go", &[of_days_ago(1)]);
    site.run("download --mirrors-only").ok();
    let blob = site.sandbox.blob(site.audit()["databases"][0]["digest"].as_str().unwrap());
    std::fs::remove_file(&blob).unwrap();
    std::fs::write(&blob, "other bytes").unwrap();
    site.run("audit").exits(1).says("do not have its digest");
}

#[test]
fn a_store_without_a_database_is_an_error() {
    let site = Audited::new("");
    site.download_program("tool", &[go_module("example.org/lib", "v1.0.0", "tool", "")]);
    site.run("audit").exits(1).says("no database of advisories").says("advisories: [");
}

#[test]
fn an_unknown_ecosystem_is_refused_with_its_line() {
    Audited::new("Debain").run("preflight").exits(2).says("advisories.yaml:1").says("did you mean `Debian`");
    Audited::new("\"Debian:12\"").run("preflight").exits(2).says("write `Debian`");
}

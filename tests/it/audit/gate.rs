//! `audit --report`, `--since`, `--fail-on` and `--sarif`, waivers, and what `outdated` marks.

use serde_json::{Value, json};

use super::lines;
use crate::packages::apt::{pool, release};
use crate::support::*;

const OLD_LIB: &str = "lib 1.0 pkg:pypi/lib@1.0";
const NEW_LIB: &str = "lib 2.0 pkg:pypi/lib@2.0";
const PARSER: &str = "parser 1.0 pkg:pypi/parser@1.0";

/// The connected side, with a database in which `lib` 1.0 is critical and `parser` 1.0 is medium.
struct Connected {
    sandbox: Sandbox,
    upstream: Upstream,
}

impl Connected {
    fn new() -> Self {
        let side = Self { sandbox: Sandbox::new(), upstream: Upstream::start() };
        // Upstream is its own mirror, since the downloads take nothing but mirrors.
        let host = side.upstream.host();
        let list = side.upstream.advisories_list("PyPI");
        let list = format!("{list}  \"{host}\": [\"{host}\"]\narchitectures: [amd64, arm64]\n");
        side.sandbox.write("requirements/advisories.yml", list).install_osv_scanner();
        let mut in_lib = scored(advisory("PY-1", "PyPI", "lib", &["1.0"], Some("2.0")), "9.8");
        in_lib["aliases"] = json!(["CVE-2026-1"]);
        let in_parser = scored(advisory("PY-2", "PyPI", "parser", &["1.0"], None), "5.0");
        side.upstream.put_advisories("PyPI", &[in_lib, in_parser]);
        side
    }

    fn run(&self, arguments: &str) -> Run {
        self.sandbox.run_with_syft(arguments)
    }

    /// Pushes an image with these packages on both architectures.
    fn push(&self, name: &str, packages: &[&str]) -> String {
        let platforms = ["amd64", "arm64"].map(|arch| image_with(arch, packages));
        self.upstream.push(name, &Image::index(platforms.into()))
    }

    fn download(&self, images: &[&str]) {
        self.sandbox.list("images", images);
        self.run("download --sbom --mirrors-only").ok();
    }

    /// Supplies the amd64 site `north`, which writes `north.json`.
    fn supply_north(&self) {
        self.sandbox
            .write("requirements/sites.yml", "sites:\n  north: {arch: [amd64]}\n  south: {arch: [arm64]}\n");
        self.run("export --site north -o north.tar").ok();
        self.run("import north.tar --store north").ok();
        self.run("report --store north -o north.json").ok();
    }

    fn waive(&self, keys: &[&str]) {
        let items =
            String::from_iter(keys.iter().map(|keys| format!("  - {{reason: Not reachable., {keys}}}\n")));
        self.sandbox.write("requirements/waivers.yml", format!("waivers:\n{items}"));
    }

    fn edit_report(&self, change: impl FnOnce(&mut Value)) {
        let mut report = serde_json::from_str(&self.sandbox.read("north.json")).unwrap();
        change(&mut report);
        self.sandbox.write("north.json", report.to_string());
    }
}

/// Each of these findings as its advisory, the last part of its artifact's name, and its architectures.
fn found(findings: &Value) -> Vec<String> {
    let line = |one: &Value| {
        let name = one["subject"]["name"].as_str().unwrap().rsplit('/').next().unwrap();
        format!("{} {name} {}", one["id"], one["subject"]["arches"]).replace('"', "")
    };
    findings.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_report_is_audited_with_todays_database_and_only_for_the_sites_platforms() {
    let side = Connected::new();
    let web = side.push("team/web:1.0.0", &[NEW_LIB]);
    side.download(&[&web]);
    side.supply_north();
    side.run("audit --report north.json --fail-on low").ok().says("audit passed");

    side.upstream.put_advisories("PyPI", &[advisory("PY-3", "PyPI", "lib", &["1.0", "2.0"], None)]);
    side.download(&[&web, &side.push("team/other:1", &[OLD_LIB])]);
    side.run("gc --unlisted --yes").ok();
    let audit = side.run("audit --report north.json --json").ok().json();
    assert_eq!(found(&audit["vulnerabilities"]), ["PY-3 web:1.0.0 [amd64]"]);
    assert_eq!(audit["not_looked_into"], json!([]));
    assert_eq!(audit["report"]["sites"], json!(["north"]));
    side.run("audit --report north.json --site south").exits(2).says("not a report of the site `south`");
    side.run("audit --report north.tar").exits(2).says("is not a report");
}

#[test]
fn what_only_the_site_has_or_runs_is_never_clean() {
    let side = Connected::new();
    side.download(&[&side.push("team/web:1.0.0", &[NEW_LIB])]);
    side.supply_north();
    side.download(&[&side.push("team/web:1.0.1", &[NEW_LIB, "extra 1 pkg:pypi/extra@1"])]);
    side.run("gc --unlisted --yes").ok();
    side.edit_report(|report| {
        let image = json!({"cluster": "prod", "name": "docker.io/library/debug:1", "how": "running", "held": "no",
            "arches": ["amd64"], "builds": [digest("another build")], "users": []});
        report["running"] = json!([image]);
    });
    let audit = side.run("audit --report north.json --fail-on critical --json").exits(1).json();
    assert_eq!(found(&audit["not_looked_into"]), ["null web:1.0.0 [amd64]"]);
    assert_eq!(
        lines(&audit["report"], "unknown_images", &["name", "cluster"]),
        ["docker.io/library/debug:1 prod"]
    );
    assert_eq!(audit["gate"]["failures"]["not_looked_into"], 2);

    side.waive(&["audit: '*', until: 2999-01-01"]);
    side.run("audit --report north.json --fail-on critical")
        .exits(1)
        .says("the cluster prod uses")
        .says("leaves out 1 doubt");
    side.waive(&[
        "audit: not-looked-into, match: '*/web', until: 2999-01-01",
        "audit: not-looked-into, match: debug, until: 2999-01-01",
    ]);
    side.run("audit --report north.json --fail-on critical").ok().says("2 waived");
}

#[test]
fn a_build_that_runs_and_that_only_this_store_has_is_audited() {
    let side = Connected::new();
    let web = side.push("team/web:1.0.0", &[NEW_LIB]);
    side.download(&[&web]);
    side.supply_north();
    let tool = side.push("team/tool:1", &[OLD_LIB]);
    side.download(&[&web, &tool]);
    side.edit_report(|report| {
        report["running"] = json!([{"cluster": "prod", "name": tool, "how": "running", "held": "no",
            "arches": ["amd64"], "builds": [image_with("amd64", &[OLD_LIB]).digest()], "users": []}]);
    });
    let audit = side.run("audit --report north.json --json").ok().json();
    assert_eq!(found(&audit["vulnerabilities"]), ["PY-1 tool:1 [amd64]"]);
    assert_eq!(audit["report"]["in_use"], json!({tool: ["prod"]}));
    assert_eq!(audit["report"]["unknown_images"], json!([]));
}

#[test]
fn since_says_what_an_update_fixes_and_brings_while_the_store_has_both_versions() {
    let side = Connected::new();
    let steady = side.push("team/steady:1", &[OLD_LIB]);
    side.download(&[&side.push("team/web:1.0.0", &[OLD_LIB]), &steady]);
    side.supply_north();
    side.sandbox.write("old.lock", side.sandbox.read("requirements/stowage.lock"));
    let newer = side.push("team/web:1.0.1", &[NEW_LIB, PARSER]);

    // Neither what is not downloaded nor what is not looked into is a fix.
    side.sandbox.list("images", &[&newer, &steady]);
    side.run("audit --since north.json").exits(1).says("the store lacks");
    side.run("download --mirrors-only").ok();
    let update = &side.run("audit --since north.json --json").ok().json()["update"];
    assert_eq!(update["fixes"], json!([]));
    assert_eq!(found(&update["unknown"]), ["PY-1 web:1.0.0 [amd64]"]);

    side.download(&[&newer, &steady]);
    for since in ["north.json", "north.tar --site north", "north --site north"] {
        let update = &side.run(&format!("audit --json --since {since}")).ok().json()["update"];
        assert_eq!(found(&update["fixes"]), ["PY-1 web:1.0.0 [amd64]"], "{since}");
        assert_eq!(found(&update["brings"]), ["PY-2 web:1.0.1 [amd64]"], "{since}");
        assert_eq!(update["remaining"], 1, "{since}");
        assert_eq!(update["not_compared"], json!([]), "{since}");
    }
    let update = &side.run("audit --json --since old.lock").ok().json()["update"];
    assert_eq!(found(&update["fixes"]), ["PY-1 web:1.0.0 [amd64]", "PY-1 web:1.0.0 [arm64]"]);
    side.run("audit --since north.json").ok().says("the update fixes 1 and brings 1.");
    side.run("audit --since nothing.json").exits(2).says("a report, a bundle, a store or a lock");
}

#[test]
fn the_gate_fails_from_its_severity_on_and_for_each_doubt() {
    let side = Connected::new();
    let web = side.push("team/web:1.0.0", &[PARSER]);
    side.download(&[&web]);
    side.run("audit").ok();
    side.run("audit --fail-on high").ok();
    side.run("audit --fail-on medium").exits(1).says("2 medium or worse");

    let mut unrated = advisory("PY-4", "PyPI", "parser", &["1.0"], None);
    unrated["modified"] = days_ago(20).into();
    side.upstream.put_advisories("PyPI", &[unrated]);
    side.download(&[&web, &side.push("team/node:1", &["pad 1.0.0 pkg:npm/pad@1.0.0"])]);
    let failures = |flags: &str| {
        side.run(&format!("audit --fail-on critical --json {flags}")).exits(1).json()["gate"]["failures"]
            .clone()
    };
    assert_eq!(
        failures(""),
        json!({"severe": 0, "unknown_severity": 2, "not_looked_into": 2, "old_databases": 1})
    );
    assert_eq!(failures("--max-age 19")["old_databases"], 1);
    assert_eq!(failures("--max-age 20")["old_databases"], 0);
    side.waive(&[
        "audit: unknown-severity, until: 2999-01-01",
        "audit: not-looked-into, package: pad, until: 2999-01-01",
        "audit: old-database, match: PyPI, until: 2999-01-01",
    ]);
    side.run("audit --fail-on low").ok().says("That leaves out 5 waived findings.");
}

#[test]
fn a_waiver_covers_only_what_it_names_and_only_until_its_day() {
    let side = Connected::new();
    side.download(&[&side.push("team/web:1.0.0", &[OLD_LIB])]);
    let today = format!("audit: PY-1, until: {}", &days_ago(0)[..10]);
    let yesterday = format!("audit: PY-1, until: {}", &days_ago(1)[..10]);
    for (keys, status, said) in [
        ("audit: ' cve-2026-1', package: lib, match: '*/web', until: 2999-01-01", 0, "Not reachable."),
        (today.as_str(), 0, "2 waived"),
        (yesterday.as_str(), 1, "ended on"),
        ("audit: PY-2, until: 2999-01-01", 1, "matches nothing"),
        ("audit: PY-1, package: parser, until: 2999-01-01", 1, "matches nothing"),
        ("audit: PY-1, match: '*/shop', until: 2999-01-01", 1, "matches nothing"),
        ("audit: PY-1, arch: [arm64], until: 2999-01-01", 1, "1 high or worse; 1 waived"),
        ("audit: unknown-severity, until: 2999-01-01", 1, "2 high or worse"),
        ("match: '*'", 1, "2 high or worse"),
        ("audit: PY-1", 2, "waivers.yml:2: a waiver with `audit:` needs"),
        ("audit: PY-1, until: 2027-02-30", 2, "is not a day"),
        ("audit: PY-1, match: '', until: 2999-01-01", 2, "`match:` is empty"),
        ("audit: PY-1, match: , until: 2999-01-01", 2, "waivers.yml:2"),
        ("audit: PY-1, package: , until: 2999-01-01", 2, "waivers.yml:2"),
        ("audit: '', until: 2999-01-01", 2, "waivers.yml:2"),
        ("match: '*', until: 2999-01-01", 2, "only a waiver with `audit:`"),
    ] {
        side.waive(&[keys]);
        side.run("audit --fail-on high").exits(status).says(said);
    }

    side.waive(&["audit: '*', match: '*', until: 2999-01-01"]);
    side.sandbox.list("images", &[&side.push("team/shop:1", &[NEW_LIB])]);
    side.run("preflight --store store").exits(1).says("team/shop:1");
}

#[test]
fn a_waiver_for_preflight_does_not_make_an_absent_image_clean() {
    let side = Connected::new();
    let web = side.push("team/web:1.0.0", &[NEW_LIB]);
    side.download(&[&web]);
    side.sandbox.list("images", &[&web, &side.push("team/absent:1", &[OLD_LIB])]);
    side.waive(&["match: '*/absent'"]);
    side.run("audit --listed --fail-on high").exits(1).says("absent:1 for amd64 was not looked into");
    assert_eq!(side.run("audit --listed --json").ok().json()["doubts"].as_array().unwrap().len(), 2);
    side.waive(&["match: '*/absent'", "audit: not-looked-into, match: '*/absent', until: 2999-01-01"]);
    side.run("audit --listed --fail-on high").ok().says("2 waived");
}

#[test]
fn a_vendors_package_is_not_clean_for_want_of_advisories_under_its_name() {
    let side = Connected::new();
    let upstream = &side.upstream;
    let index = pool(upstream, "/apt", &["socat 1.7 amd64; Description-md5: 0", "kubelet 1.34.0 amd64"]);
    upstream.put("/apt/Release", release("", &[("Packages", &index)]));
    upstream.put("/apt/Packages", index);
    upstream.put_advisories("Debian", &[advisory("DSA-1", "Debian:12", "socat", &["1.6"], Some("1.7"))]);
    let root = upstream.url("/");
    let mirrors = format!("{}  \"{root}\": [\"{root}\"]\n", upstream.advisories_list("Debian"));
    side.sandbox.write("requirements/advisories.yml", format!("{mirrors}architectures: [amd64]\n"));
    let list = json!({
        "distros": {"debian-12": {"type": "deb", "repos": [{"url": upstream.url("/apt/"), "trusted": true}]}},
        "components": {"node": {"packages": {"debian-12": ["socat", "kubelet"]}}},
    });
    side.sandbox.write("requirements/node.yml", list.to_string());
    side.run("download --sbom --mirrors-only").ok();
    side.run("audit --fail-on high").exits(1).says("kubelet").says("audit failed: 1 not looked into");
    side.waive(&["audit: not-looked-into, match: '*kubelet*', until: 2999-01-01"]);
    side.run("audit --fail-on high").ok().says("2 mirrored packages counted by name only");
}

#[test]
fn the_gate_fails_if_there_is_nothing_to_audit() {
    let side = Connected::new();
    side.run("download --mirrors-only").ok();
    side.run("audit").ok();
    side.run("audit --fail-on high").exits(1).says("nothing was looked into");
}

#[test]
fn an_installer_and_a_tar_of_node_packages_are_not_taken_for_text() {
    let side = Connected::new();
    let installer = [b"#!/bin/sh\n".to_vec(), b"# terms\n".repeat(20_000), elf("amd64")].concat();
    let packages = tar(&[
        ("app/node_modules/@team/pad/package.json", b"{}"),
        ("app/node_modules/@team/pad/esm/package.json", b"{}"),
    ]);
    let urls = [side.upstream.put("/install.sh", installer), side.upstream.put("/app.tar", packages)];
    let (root, rules) = (side.upstream.url("/"), "requirements/mirrors.yml");
    side.sandbox.write(rules, format!("mirrors:\n  \"{root}\": [\"{root}\"]\n"));
    side.sandbox.list("files", &urls.each_ref().map(String::as_str));
    side.run("download --sbom --mirrors-only --arch amd64").ok();
    side.run("audit").ok().says("neither a program").says("@team/pad/package.json").never_says("esm");
}

#[test]
fn a_waiver_for_one_cve_does_not_hide_the_others_of_its_advisory() {
    let side = Connected::new();
    let mut both = advisory("PY-5", "PyPI", "lib", &["1.0"], None);
    both["aliases"] = json!(["CVE-2026-1", "CVE-2026-2"]);
    side.upstream.put_advisories("PyPI", &[both]);
    side.download(&[&side.push("team/web:1.0.0", &[OLD_LIB])]);
    side.waive(&["audit: CVE-2026-1, until: 2999-01-01"]);
    side.run("audit --fail-on low").exits(1);
    side.waive(&["audit: CVE-2026-1, until: 2999-01-01", "audit: CVE-2026-2, until: 2998-01-01"]);
    side.run("audit --fail-on low").ok().says("waived until 2998-01-01");
}

#[test]
fn sarif_places_each_result_at_its_pin_and_is_rewritten_by_a_failed_run() {
    let side = Connected::new();
    let web = side.push("team/web:1.0.0", &[OLD_LIB, PARSER]);
    side.download(&[&web]);
    side.waive(&["audit: PY-1, arch: [arm64], until: 2999-01-01"]);
    let read =
        || serde_json::from_str::<Value>(&side.sandbox.read("out/audit.sarif")).unwrap()["runs"][0].clone();
    side.run("audit --fail-on high --sarif out/audit.sarif").exits(1);
    let run = read();
    assert_eq!(
        lines(&run, "results", &["ruleId", "level"]),
        ["PY-1 error", "PY-2 warning", "PY-2 warning", "PY-1 note"]
    );
    assert_eq!(run["results"][3]["suppressions"][0]["kind"], "external");
    assert_eq!(run["tool"]["driver"]["rules"][0]["properties"]["security-severity"], "9.8");
    let place = &run["results"][0]["locations"][0]["physicalLocation"];
    let lock = side.sandbox.read(place["artifactLocation"]["uri"].as_str().unwrap());
    assert!(
        lock.lines().nth(place["region"]["startLine"].as_u64().unwrap() as usize - 1).unwrap().contains(&web)
    );

    side.sandbox.write("bin/osv-scanner", "#!/bin/sh\nexit 3\n");
    side.run("audit --fail-on high --sarif out/audit.sarif").exits(1);
    assert_eq!(read()["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn outdated_marks_what_has_known_fixes_and_what_it_could_not_look_into() {
    let side = Connected::new();
    let web = side.push("team/web:1.0.0", &[OLD_LIB, PARSER]);
    let clean = side.push("team/clean:1.0.0", &[NEW_LIB]);
    side.download(&[&web, &clean]);
    side.sandbox.list("images", &[&web, &clean, &side.push("team/unfetched:1.0.0", &[OLD_LIB])]);
    let marks = |name: &str| {
        side.run(&format!("outdated {name} --mirrors-only --json")).ok().json()["upgradables"][0]["known_fixes"].clone()
    };
    assert_eq!(marks("web"), json!({"advisories": ["PY-1"], "worst": "critical", "incomplete": false}));
    assert_eq!(marks("clean"), json!({"advisories": [], "worst": null, "incomplete": false}));
    assert_eq!(marks("unfetched")["incomplete"], true);
    side.run("outdated --mirrors-only")
        .ok()
        .says("PY-1; the worst is critical")
        .says("not looked into in full");
    side.run("outdated --mirrors-only --store nowhere").ok().says("known fixes are not marked");
}

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::support::{Run, Sandbox};

fn cert(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("cert {arguments} --state state --json")).ok().json()
}

fn days(shown: &Value) -> f64 {
    let at =
        |key: &str| OffsetDateTime::parse(shown["certificate"][key].as_str().unwrap(), &Rfc3339).unwrap();
    (at("not_after") - at("not_before")).as_seconds_f64() / 86400.0
}

#[track_caller]
fn assert_names(shown: &Value, names: &[&str]) {
    let has = shown["certificate"]["names"].as_array().unwrap();
    for name in names.iter() {
        assert!(has.contains(&Value::from(*name)), "no {name} in {has:?}");
    }
}

#[test]
fn a_renewal_keeps_every_name_and_the_ca_and_is_valid_for_exactly_the_days_asked() {
    let sandbox = Sandbox::new();
    let first = cert(&sandbox, "init --san Repo.Example. --san *.site.example,10.1.2.3,[FD00:0::9]");
    let names = ["localhost", "127.0.0.1", "::1", "repo.example", "*.site.example", "10.1.2.3", "fd00::9"];
    assert_names(&first, &names);
    assert_eq!(days(&first), 365.0);
    for key in ["state/ca.key", "state/tls.key"] {
        assert_eq!(sandbox.path(key).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    let again = cert(&sandbox, "init --san repo.example");
    assert_eq!((&again["changed"], &again["certificate"]), (&false.into(), &first["certificate"]));

    let renewed = cert(&sandbox, "renew --days 30 --san more.example");
    assert_names(&renewed, &names);
    assert_eq!((days(&renewed), &renewed["ca"]["fingerprint"]), (30.0, &first["ca"]["fingerprint"]));
    assert_eq!(days(&cert(&sandbox, "renew")), 30.0);

    sandbox.run("cert show --state state --min-days 29").ok().says("more.example");
    let late =
        sandbox.run("cert show --state state --min-days 31 --json").exits(1).says("in less than 31 days");
    assert_eq!(late.json()["ok"], false);
}

#[test]
fn a_renewal_that_fails_leaves_everything_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.run("cert renew --state state").exits(1).says("stowage cert init");
    cert(&sandbox, "init");
    sandbox.run("cert init --state other").ok();
    let files =
        || ["ca.crt", "tls.crt", "tls.key", "tls.names"].map(|name| sandbox.read(&format!("state/{name}")));
    let before = files();

    sandbox
        .run("cert renew --state state --san https://repo.example:5000")
        .exits(2)
        .says("without a scheme or port");
    sandbox.run("cert renew --state state --days 0").exits(2);
    sandbox.write("state/ca.key", sandbox.read("other/ca.key"));
    sandbox.run("cert renew --state state --san new.example").exits(1).says("nothing was changed");
    std::fs::remove_file(sandbox.path("state/ca.key")).unwrap();
    sandbox.run("cert init --state state --san new.example").exits(1).says("ca.key");
    assert_eq!(files(), before);
}

#[test]
fn a_renewal_mends_a_damaged_pair_and_still_has_its_names() {
    let sandbox = Sandbox::new();
    cert(&sandbox, "init --san repo.example");
    sandbox.write("state/tls.crt", "").write("state/tls.key", "\0\0");
    sandbox.run("cert show --state state").exits(1);
    assert_names(&cert(&sandbox, "renew"), &["repo.example"]);
}

#[test]
fn replicas_that_start_at_once_share_one_ca_and_lose_no_name() {
    let sandbox = Sandbox::new();
    let names = ["a.example", "b.example", "c.example", "d.example"];
    let start = |name| {
        let command = sandbox.command(&format!("cert init --state state --json --san {name}"));
        std::thread::spawn(move || Run::of(command).ok().json())
    };
    let results = names.map(start).map(|replica| replica.join().unwrap());
    let shown = cert(&sandbox, "show");
    assert_names(&shown, &names);
    assert!(results.iter().all(|result| result["ca"]["fingerprint"] == shown["ca"]["fingerprint"]));
}

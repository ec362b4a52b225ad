//! Charts from repositories and registries.

use serde_json::json;

use super::*;

/// Publishes an index of `(name, version, url)`.
fn index(upstream: &Upstream, releases: &[(&str, &str, &str)]) {
    let mut entries = json!({});
    for (name, version, url) in releases {
        let release =
            json!({"version": version, "urls": [url], "digest": digest(chart(name, version, &[]))[7..]});
        entries[name] = entries[name].as_array().into_iter().flatten().cloned().chain([release]).collect();
    }
    upstream.put("/repo/index.yaml", json!({"apiVersion": "v1", "entries": entries}).to_string());
}

#[test]
fn charts_come_by_relative_absolute_and_oci_urls_and_are_served_both_ways() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    upstream.put("/repo/pool/near-v1.0.0.tgz", chart("near", "v1.0.0", &[]));
    let far = upstream.put("/elsewhere/far.tgz", chart("far", "1.0.0+build", &[]));
    let linked = format!("oci://{}", upstream.push("charts/linked:1.0.0", &oci_chart("linked", "1.0.0")));
    upstream.push("charts/direct:1.0.0", &oci_chart("direct", "1.0.0"));
    index(
        &upstream,
        &[
            ("near", "v1.0.0", "pool/near-v1.0.0.tgz"),
            ("far", "1.0.0+build", &far),
            ("linked", "1.0.0", &linked),
        ],
    );
    let [near, far, linked] = ["near", "far", "linked"]
        .map(|name| format!("{{repo: '{}', name: {name}, version: 1.0.0}}", upstream.url("/repo")));
    sandbox.list(
        "charts",
        &[&near, &far, &linked, &format!("{{ref: 'oci://{}/charts/direct'}}", upstream.host())],
    );
    sandbox.run("lock").ok();
    sandbox.run("download --locked").ok();
    assert_eq!(upstream.requests("index.yaml").len(), 2);
    upstream.forget_requests();
    sandbox.run("download").ok();
    assert!(upstream.requests("/").is_empty());

    let server = sandbox.serve("");
    let served = String::from_utf8(server.body("/charts/index.yaml")).unwrap();
    for (name, version) in
        [("near", "v1.0.0"), ("far", "1.0.0+build"), ("linked", "1.0.0"), ("direct", "1.0.0")]
    {
        let archive = digest(chart(name, version, &[]));
        assert!(served.contains(&archive[7..]), "{name}");
        let manifest = server.body(&format!("/v2/charts/{name}/manifests/{}", version.replace('+', "_")));
        assert!(String::from_utf8(manifest).unwrap().contains(&archive));
    }
    assert_eq!(server.body("/v2/charts/direct/manifests/1.0.0"), oci_chart("direct", "1.0.0").raw());
}

#[test]
fn a_range_is_pinned_and_a_changed_archive_is_refused() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let publish = |versions: &[&str]| {
        let urls: Vec<String> = versions
            .iter()
            .map(|v| upstream.put(&format!("/repo/app-{v}.tgz"), chart("app", v, &[])))
            .collect();
        index(
            &upstream,
            &Vec::from_iter(versions.iter().zip(&urls).map(|(version, url)| ("app", *version, url.as_str()))),
        );
    };
    let listed = |name: &str| {
        sandbox
            .list("charts", &[&format!("{{repo: '{}', name: {name}, version: 1.x}}", upstream.url("/repo/"))])
    };
    publish(&["1.9.0", "1.10.0", "2.0.0"]);
    listed("app").run("lock").ok();
    publish(&["1.10.0", "1.11.0"]);
    sandbox.run("download").ok();
    assert_eq!(Vec::from_iter(sandbox.names().into_keys()), ["localhost/charts/app:1.10.0"]);

    upstream.put("/repo/app-1.11.0.tgz", chart("app", "1.11.0", &[("more", "")]));
    sandbox.run("download --update charts").exits(1).says("wrong bytes");
    assert_eq!(sandbox.names().len(), 1);
    listed("apq").run("download").exits(1).says("did you mean `app`");
}

#[test]
fn a_changed_url_or_digest_in_the_list_overtakes_the_pin() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    for version in ["1.0.0", "2.0.0"] {
        let url = upstream.put(&format!("/{version}/plain.tgz"), chart("plain", version, &[]));
        let pushed = oci_chart("pushed", version);
        upstream.push_untagged("pushed", &pushed);
        let by_digest = format!("{{ref: 'oci://{}/pushed@{}'}}", upstream.host(), pushed.digest());
        sandbox.list("charts", &[&format!("{{url: '{url}'}}"), &by_digest]).run("download").ok();
        sandbox.run("download --locked").ok();
    }
    assert_eq!(sandbox.names().len(), 4);
}

#[test]
fn an_index_with_an_unusable_url_does_not_keep_the_alternate_from_being_tried() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let good = upstream.put("/app-1.0.0.tgz", chart("app", "1.0.0", &[]));
    for bad in ["oci://no such host/App", "http://[nowhere"] {
        index(&upstream, &[("app", "1.0.0", bad)]);
        let entry = format!(
            "{{repo: '{}', name: app, version: 1.0.0, alternates: ['{good}']}}",
            upstream.url("/repo")
        );
        sandbox.list("charts", &[&entry]).run("lock --update").ok().says("taken from an alternate");
    }
}

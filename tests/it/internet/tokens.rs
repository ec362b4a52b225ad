//! Where the token in a URL's query may go.

use super::*;

/// Whether any request to this server has had the token.
fn has_seen_token(server: &Upstream) -> bool {
    server.requests("/").iter().any(|request| request.query.contains("SEKRET"))
}

#[test]
fn a_mirror_for_all_gets_no_token_of_any_kind() {
    let upstream = Upstream::start();
    let mirror = Upstream::start();
    let sandbox = Sandbox::new();
    one_of_each(&upstream, &upstream.url(""));
    upstream.put("/sums", format!("{}  tool\n", &digest("tool")[7..]));
    let containers = json!([{"image": format!("{}/team/app:1", upstream.host())}]);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": containers}});
    upstream.put("/pod.yaml", pod.to_string());
    let url = |path: &str| format!("'{}?token=SEKRET'", upstream.url(path));
    for (section, entry) in [
        ("files", url("/files/tool")),
        ("files", format!("{{url: '{}', checksum_url: {}}}", upstream.url("/files/tool"), url("/sums"))),
        ("charts", format!("{{repo: {}, name: demo}}", url("/repo"))),
        ("manifests", url("/pod.yaml")),
    ] {
        upstream.forget_requests();
        sandbox.list(section, &[&entry]);
        fresh(&sandbox, &format!("--mirror *={}", mirror.url("/all")), &[]).ok();
        assert!(has_seen_token(&upstream) && !has_seen_token(&mirror), "{entry}");
    }
}

#[test]
fn a_mirror_for_all_may_give_only_the_pinned_bytes_of_a_url_with_a_token() {
    let upstream = Upstream::start();
    let mirror = Upstream::start();
    let sandbox = Sandbox::new();
    let at_mirror = format!("/all/{}/get", upstream.host());
    mirror.put(&at_mirror, "what it has without a query");
    sandbox.list("files", &[&format!("'{}?id=SEKRET'", upstream.put("/get", "chosen"))]);
    let flag = format!("--mirror *={}", mirror.url("/all"));
    let only = format!("{DOWNLOAD} {flag} --mirrors-only --store other");
    sandbox.run(&only).exits(1).says("needs one for its host");
    sandbox.run(&format!("{DOWNLOAD} {flag}")).ok();
    assert!(sandbox.read("requirements/stowage.lock").contains(&digest("chosen")));

    sandbox.run(&only).exits(1).says("other content without the token");
    mirror.put(&at_mirror, "chosen");
    sandbox.run(&only).ok();
    assert!(!has_seen_token(&mirror));
}

#[test]
fn a_named_mirror_gets_the_token_and_any_mirror_a_harmless_query() {
    let mirror = Upstream::start();
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    mirror.put("/named/tool", "tool");
    sandbox.list("files", &[&format!("'{}?token=SEKRET'", upstream.url("/tool"))]);
    fresh(&sandbox, &format!("--mirrors-only --mirror {}={}", upstream.url(""), mirror.url("/named")), &[])
        .ok();
    assert!(has_seen_token(&mirror));

    mirror.put(&format!("/all/{}/tool", upstream.host()), "tool");
    let flags = format!("--mirrors-only --mirror *={}", mirror.url("/all"));
    for (query, code) in [("version=1.2.3&arch=x86_64", 0), ("v=0123456789abcdef0123", 1), ("v=1&sig=a", 1)] {
        sandbox.list("files", &[&format!("'{}?{query}'", upstream.url("/tool"))]);
        fresh(&sandbox, &flags, &[]).exits(code);
    }
    assert_eq!(
        Vec::from_iter(mirror.requests("/all/").into_iter().map(|asked| asked.query)),
        ["version=1.2.3&arch=x86_64"]
    );
}

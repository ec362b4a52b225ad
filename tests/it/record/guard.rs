//! Every host here is a server of the test's own, on loopback.

use super::Rehearsal;
use crate::support::{Image, Reply, Sandbox, Upstream};

#[test]
fn beyond_loopback_it_needs_a_password_or_named_hosts() {
    let site = Sandbox::new();
    for flags in ["", "--allow *", "--allow quay.io,*"] {
        site.run(&format!("record --listen 0.0.0.0:0 {flags}")).exits(2).says("--htpasswd");
    }
    site.run("record --allow quay.io/org").exits(2).says("is not a host");
    assert!(!site.path("requirements").exists());
}

#[test]
fn a_client_cannot_name_a_host_that_is_not_allowed() {
    let it = Rehearsal::new();
    let private = Upstream::start();
    private.put("/secret", "secret");
    let host = private.host();
    let port = private.host().replace("127.0.0.1:", "");
    // With `*`, the address refuses it; without, the list of hosts does.
    for more in ["", ",*"] {
        let server = it.site.record(&format!("--allow {}{more}", it.upstream.host()));
        for segment in [format!("127.0.0.1_{port}"), format!("localhost_{port}")] {
            for path in [
                format!("/files/{segment}/secret"),
                format!("/helm/{segment}/index.yaml"),
                format!("/git/{segment}/repo/info/refs?service=git-upload-pack"),
                format!("/v2/{segment}/app/manifests/1"),
                format!("/v2/app/manifests/1?ns={host}"),
            ] {
                let refused = server.get(&path);
                assert_eq!(refused.status(), 403, "{path}");
                assert!(refused.text().unwrap().contains("--allow"), "{path}");
            }
            assert_eq!(server.get(&format!("/v2/{segment}/app/tags/list")).status(), 404);
        }
    }
    assert_eq!((private.requests("/").len(), it.entries().len()), (0, 0));
}

#[test]
fn neither_a_redirect_nor_a_token_realm_nor_an_index_leads_to_a_private_host() {
    let it = Rehearsal::new();
    let private = Upstream::start();
    let secret = private.put("/secret.tgz", "secret");
    it.upstream.answer("/moved", Reply::redirect(&secret));
    it.upstream.answer(
        "/v2/app/manifests/1",
        Reply::new(401, "").with("www-authenticate", &format!("Bearer realm=\"{secret}\"")),
    );
    it.upstream.put("/index.yaml", format!("entries: {{web: [{{version: 1.0.0, urls: ['{secret}']}}]}}"));
    let server = it.record();
    let segment = it.segment();
    for path in [
        format!("/files/{segment}/moved"),
        format!("/v2/{segment}/app/manifests/1"),
        format!("/helm/{segment}/web-1.0.0.tgz"),
    ] {
        assert_eq!(server.get(&path).status(), 403, "{path}");
    }
    assert!(private.requests("/").is_empty());
    let server = it.site.record("--allow 127.0.0.1");
    assert_eq!(server.body(&format!("/files/{segment}/moved")), b"secret");
}

#[test]
fn a_mirror_is_used_and_upstreams_own_name_is_recorded() {
    let it = Rehearsal::new();
    it.upstream.push("hub/library/app:1", &Image::multi(&["amd64", "arm64"], "one"));
    it.upstream.put("/copy/tool", "tool");
    let mirrors = format!(
        "--mirrors-only --mirror docker.io={}/hub --mirror https://get.example={}",
        it.upstream.host(),
        it.upstream.url("/copy")
    );
    let server = it.site.record(&format!("--allow 127.0.0.1:1 {mirrors}"));
    server.pull("library/app:1", "amd64");
    server.body("/files/get.example/tool");
    server.stop();
    assert_eq!(it.entries(), ["docker.io/library/app:1", "https://get.example/tool"]);
    it.travel(&format!("--locked {mirrors}"));
}

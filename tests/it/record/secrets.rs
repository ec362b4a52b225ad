//! Tokens stay out of the recorded list, and the operator's logins are lent only to those who may have them.

use reqwest::Method;

use super::{LIST, Rehearsal};
use crate::support::*;

const NETRC: &str = "machine 127.0.0.1 login operator password s3cret\n";

impl Rehearsal {
    /// Makes upstream refuse each path with `private` in it to a client with neither a login nor the token.
    fn guard_private(&self) {
        self.upstream.spoil("private", |request, reply| {
            match !request.header("authorization").is_empty() || request.query.contains("token=SEKRET") {
                true => reply,
                false => Reply::error(401, "UNAUTHORIZED", "").with("www-authenticate", "Basic realm=\"r\""),
            }
        });
    }

    /// Records on all addresses. The test still reaches it over loopback.
    fn record_for_all(&self, flags: &str) -> Server {
        self.site.record(&format!("--allow {} --retries 0 --listen 0.0.0.0:0 {flags}", self.upstream.host()))
    }
}

#[test]
fn a_token_is_recorded_as_a_variable_that_only_a_new_fetch_needs() {
    let it = Rehearsal::new();
    it.upstream.put("/private/tool", "tool");
    it.guard_private();
    let path = format!("/files/{}/private/tool?token=SEKRET", it.segment());
    let server = it.record();
    assert_eq!([server.body(&path), server.body(&path)], [b"tool"; 2]);
    assert!(!(server.log() + &server.stop()).contains("SEKRET"));
    let variable = format!("query_{}", &digest("token=SEKRET")[7..19]);
    let entries = it.entries();
    assert!(
        entries.len() == 1 && entries[0].contains(&format!("/private/tool?${{{variable}}}")),
        "{entries:?}"
    );
    assert!(!(it.site.read(LIST) + &it.site.read("requirements/stowage.lock")).contains("SEKRET"));

    it.site.run("download --locked").ok();
    it.site.run("preflight --store store").ok();
    it.site.run("download --store far").exits(1).says(&variable);
    it.site.run("preflight --store far").exits(1);
    // Whatever upstream gives without the query is not pinned in the file's place.
    it.upstream.spoil("private", |request, reply| {
        if request.query.contains("SEKRET") { reply } else { Reply::new(200, "page") }
    });
    it.site.run("download --store far --update").exits(1).says(&variable);

    it.site.write("requirements/secrets.yml", format!("vars: {{{variable}: token=SEKRET}}"));
    assert_eq!(it.travel("--locked").body(&path), b"tool");
}

#[test]
fn a_withheld_query_that_names_an_architecture_leaves_the_other_red() {
    let it = Rehearsal::new();
    it.upstream.put("/get", "tool");
    let server = it.record();
    server.body(&format!("/files/{}/get?arch=amd64&token=SEKRET", it.segment()));
    server.stop();
    assert!(!it.site.read(LIST).contains("SEKRET"));
    it.site.run("preflight --store store --arch amd64").ok();
    it.site.run("preflight --store store --arch arm64").exits(1);
}

#[test]
fn beyond_loopback_a_client_with_no_password_gets_nothing_by_the_operators_secrets() {
    let it = Rehearsal::new();
    let host = it.segment();
    it.upstream.put("/private/key", "key");
    it.upstream.put("/private/listed", "listed");
    it.upstream.put("/private/signed", "signed");
    it.upstream.put("/public", "public");
    it.upstream.push("private/app:1", &Image::single("amd64", "app"));
    it.upstream.put("/private/repo/index.yaml", r#"{"entries": {}}"#);
    Repository::at(&it.upstream, "/private/addons").commit("main", &[("file", "one")]);
    it.guard_private();
    let with_password = it.upstream.url("/private/listed").replace("//", "//me:s3cret@");
    let with_token = it.upstream.url("/private/signed?token=SEKRET");
    it.site.write(".netrc", NETRC).list("files", &[&with_password, &format!("'{with_token}'")]);
    let paths = [
        format!("/files/{host}/private/key"),
        format!("/files/{host}/private/listed"),
        format!("/files/{host}/private/signed"),
        format!("/v2/{host}/private/app/manifests/1"),
        format!("/helm/{host}/private/repo/index.yaml"),
        format!("/git/{host}/private/addons/info/refs?service=git-upload-pack"),
    ];
    let assert_refused = || {
        it.upstream.forget_requests();
        let server = it.record_for_all("");
        for path in &paths {
            assert!(
                server.get(path).status().is_client_error() || server.get(path).status() == 502,
                "{path}"
            );
        }
        assert_eq!(server.body(&format!("/files/{host}/public")), b"public");
        server.stop();
        for asked in it.upstream.requests("/") {
            assert!(
                asked.header("authorization").is_empty() && !asked.query.contains("SEKRET"),
                "{}",
                asked.path
            );
        }
    };
    assert_refused();
    // What a client on loopback has brought into the store is not given away either.
    let server = it.record();
    for path in &paths {
        server.body(path);
    }
    server.stop();
    assert_refused();
}

#[test]
fn a_public_manifest_that_names_a_private_layer_does_not_get_it() {
    let it = Rehearsal::new();
    let image = Image::single("amd64", "app");
    it.site.list("images", &[&it.upstream.push("private/app:1", &image)]).write(".netrc", NETRC);
    it.guard_private();
    it.site.run("download --arch amd64").ok();
    it.upstream.push("public/copy:1", &image);
    it.upstream.spoil(&format!("/public/copy/blobs/{}", image.layer()), |_, _| Reply::new(404, ""));
    let root = format!("/v2/{}/public/copy", it.segment());
    let server = it.record_for_all("");
    server.body(&format!("{root}/manifests/1"));
    assert!(server.get(&format!("{root}/blobs/{}", image.layer())).status().is_client_error());
    server.stop();
    assert_eq!(it.site.names().len(), 1);
}

#[test]
fn a_client_may_use_its_own_token_and_one_that_has_signed_in_the_operators_login() {
    let it = Rehearsal::new();
    it.upstream.put("/private/key", "key");
    it.upstream.put("/private/signed", "signed");
    it.guard_private();
    it.site.write(".netrc", NETRC).write("users", format!("ann:{}", bcrypt::hash("pass", 4).unwrap()));
    let key = format!("/files/{}/private/key", it.segment());
    let server = it.record_for_all("--htpasswd users");
    assert_eq!(server.get(&key).status(), 401);
    let signed_in = server.request(Method::GET, &key).basic_auth("ann", Some("pass")).send().unwrap();
    assert_eq!(signed_in.text().unwrap(), "key");
    server.stop();

    let server = it.record_for_all("");
    let signed = format!("/files/{}/private/signed", it.segment());
    assert_eq!(server.body(&format!("{signed}?token=SEKRET")), b"signed");
    server.stop();
    let server = it.record_for_all("");
    assert_eq!(server.body(&format!("{signed}?token=SEKRET")), b"signed");
    let hash = &digest("token=SEKRET")[7..19];
    for query in
        [String::new(), format!("?q={hash}"), format!("?stowage-withheld={hash}"), "?token=other".into()]
    {
        assert!(!server.get(&format!("{signed}{query}")).status().is_success(), "{query}");
    }
    assert!(!server.get(&format!("{key}?token=other")).status().is_success());
}

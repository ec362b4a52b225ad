//! Files and their checksums.

use sha2::Digest;

use super::*;

const LOGIN_PAGE: &str = "<!DOCTYPE html><html><body>Please sign in</body></html>";

#[test]
fn a_file_is_checked_by_sha256_sha512_or_a_checksum_url() {
    let upstream = Upstream::start();
    let url = upstream.put("/v1/tool", "right");
    let sums = upstream
        .put("/v1/SUMS", format!("{}  other\n{}  tool\n", &digest("other")[7..], &digest("right")[7..]));
    let sha512 = hex::encode(sha2::Sha512::digest("right"));
    for pin in [
        format!("sha256: '{}'", digest("right").to_uppercase()),
        format!("sha512: '{sha512}'"),
        format!("checksum_url: '{sums}'"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.list("files", &[&format!("{{url: '{url}', {pin}}}")]);
        upstream.put("/v1/tool", "wrong");
        sandbox.run("download").exits(1).says("no source has the pinned bytes");
        assert!(!sandbox.blob(&digest("wrong")).exists());

        upstream.put("/v1/tool", "right");
        sandbox.run("download").ok();
        upstream.forget_requests();
        sandbox.run("download --locked").ok();
        assert!(upstream.requests("/").is_empty());
        assert_eq!(sandbox.serve("").body(&format!("/files/{}/v1/tool", upstream.host())), b"right");
    }
}

#[test]
fn a_login_page_is_a_mismatch_with_a_pin_and_a_warning_without() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let url = upstream.put("/tool.tar.gz", LOGIN_PAGE);
    sandbox.list("files", &[&format!("{{url: '{url}', sha256: '{}'}}", digest("tool"))]);
    sandbox.run("download").exits(1).says("looks like HTML").says(&digest("tool")).says(&digest(LOGIN_PAGE));
    sandbox
        .list("files", &[&format!("{{url: '{url}', sha256: '{}', allow_mismatch: true}}", digest("tool"))]);
    sandbox.run("download").exits(1).says("looks like HTML");
    sandbox.list("files", &[&url]).run("download").ok().says("warning").says("looks like HTML");
}

#[test]
fn alternates_come_before_an_allowed_mismatch_and_may_have_checksums_of_their_own() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let url = upstream.put("/tool", "changed");
    let copy = upstream.put("/copy", "repacked");
    let entry = |more: &str| {
        sandbox.list(
            "files",
            &[&format!("{{url: '{url}', sha256: '{}', allow_mismatch: true{more}}}", digest("tool"))],
        )
    };
    let served = |store: &str| {
        sandbox.serve(&format!("--store {store}")).body(&format!("/files/{}/tool", upstream.host()))
    };
    entry(&format!(", alternates: [{{url: '{copy}', sha256: '{}'}}]", digest("repacked")))
        .run("download")
        .ok()
        .never_says("accepted");
    assert_eq!(served("store"), b"repacked");

    entry("").run("download --store second --locked").exits(1);
    sandbox.run("download --store second").ok().says(&format!(
        "pinned {}, found {}",
        digest("tool"),
        digest("changed")
    ));
    sandbox.run("download --store third --locked").ok();
    assert_eq!(served("third"), b"changed");
}

#[test]
fn an_executable_must_be_for_the_architecture_that_lists_it() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let url = upstream.put("/tool", elf("amd64"));
    for entry in
        [url.clone(), format!("{{url: '{url}', sha256: '{}', allow_mismatch: true}}", digest(elf("amd64")))]
    {
        sandbox
            .list("files", &[&entry])
            .run("download --arch arm64")
            .exits(1)
            .says("an executable for amd64, not arm64");
        assert!(!sandbox.read("store/index.json").contains("/tool"));
    }
    let report = sandbox.run("download --json").exits(1).json();
    assert_eq!(
        (&report["artifacts"][0]["arch"], &report["failures"][0]["arch"]),
        (&"amd64".into(), &"arm64".into())
    );
}

#[test]
fn a_file_with_no_pin_is_never_spliced_from_two_versions() {
    for (etag, next) in [("\"1\"", 1), ("\"2\"", 2), ("", 2)] {
        let upstream = Upstream::start();
        let sandbox = Sandbox::new();
        upstream.answer("/tool", Reply::new(200, noise(next, 100_000)).with("etag", etag));
        let first =
            Reply::new(200, noise(1, 100_000)).with("etag", if etag.is_empty() { "" } else { "\"1\"" });
        upstream.spoil_first(1, "/tool", move |_, _| first.clone().paced(Pace::Cut(50_000)));
        sandbox.list("files", &[&upstream.url("/tool")]).run("download").ok();
        assert_stored(&sandbox, &digest(noise(next, 100_000)));
        assert_eq!(ranges(&upstream, "/tool")[1].is_empty(), etag.is_empty());
    }
}

#[test]
fn a_secret_in_a_url_is_used_and_written_nowhere() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    upstream.put("/tool", "tool");
    let url = |path: &str| format!("http://me:s3cret@{}/{path}?token=s3cret", upstream.host());
    sandbox.list("files", &[&url("tool"), &url("gone")]).run("download --json").exits(1).never_says("s3cret");
    let request = &upstream.requests("/tool")[0];
    assert!(request.header("authorization").starts_with("Basic ") && request.query == "token=s3cret");
    assert!(
        !sandbox.read("store/index.json").contains("s3cret")
            && !sandbox.read("requirements/stowage.lock").contains("s3cret")
    );
}

#[test]
fn a_checksum_may_be_of_a_member_of_the_archive() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let url = upstream.put("/tool.tgz", gzip(&tar(&[("README", b"words"), ("bin/tool", b"tool")])));
    let entry = |content: &str| {
        sandbox.list(
            "files",
            &[&format!("{{url: '{url}', checksum_of: bin/tool, sha256: '{}'}}", digest(content))],
        )
    };
    entry("words").run("download").exits(1).says("wrong bytes in bin/tool");
    entry("tool").run("download").ok();
}

#[test]
fn a_stated_checksum_comes_before_another_entrys_checksum_url() {
    let upstream = Upstream::start();
    let archive = gzip(&tar(&[("bin/tool", b"tool")]));
    let url = upstream.put("/tool.tgz", archive.clone());
    let sums = upstream.put("/tool.sha256", format!("{}\n", digest(archive).trim_start_matches("sha256:")));
    let by_url = format!("{{url: '{url}', checksum_url: '{sums}'}}");
    for (content, exit_code) in [("tool", 0), ("other", 1)] {
        let stated = format!("{{url: '{url}', checksum_of: bin/tool, sha256: '{}'}}", digest(content));
        for entries in [[by_url.as_str(), stated.as_str()], [stated.as_str(), by_url.as_str()]] {
            Sandbox::new().list("files", &entries).run("download").exits(exit_code);
        }
    }
}

#[test]
fn a_server_that_ignores_if_range_cannot_splice_a_file() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let old = bytes::Bytes::from(noise(1, 100_000));
    let new = bytes::Bytes::from(noise(2, 100_000));
    let url = upstream.put("/tool", new.clone());
    let rest = Reply::new(206, new.slice(50_000..))
        .with("content-range", "bytes 50000-99999/100000")
        .with("etag", "\"2\"");
    upstream.spoil_first(2, "/tool", move |_, _| rest.clone());
    upstream.spoil_first(1, "/tool", move |_, _| {
        Reply::new(200, old.clone()).with("etag", "\"1\"").paced(Pace::Cut(50_000))
    });
    sandbox.list("files", &[&url]).run("download").ok();
    assert_stored(&sandbox, &digest(new));
}

#[test]
fn a_checksum_that_was_not_changed_with_the_url_is_a_mismatch() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    for (path, content) in
        [("/v1/amd64", "one"), ("/v1/arm64", "other"), ("/v2/amd64", "two"), ("/copy", "one")]
    {
        upstream.put(path, content);
    }
    let listed = |path: &str| {
        sandbox.list("files", &[&format!("{{url: '{}', sha256: '{}'}}", upstream.url(path), digest("one"))])
    };
    listed("/v1/${arch}").run("download").exits(1).says(&digest("other"));
    listed("/v2/amd64").run("download").exits(1).says(&digest("two")).says("/v1/amd64");
    listed("/copy").run("download").ok();
    let index = sandbox.read("store/index.json");
    assert!(index.contains("/v1/amd64") && !index.contains("/v1/arm64") && !index.contains("/v2/amd64"));

    let varying =
        format!("{{url: '{}', alternates: ['{}']}}", upstream.url("/tool"), upstream.url("/v1/${arch}"));
    sandbox.list("files", &[&varying]).run("download").exits(2).says("differs by architecture");
}

//! The mark on what upstream gives only to a login or a token.

use super::*;

const NETRC: &str = "machine 127.0.0.1 login ann password s3cret\n";

/// Refuses each request with `part` in its path that lacks the login of [`NETRC`].
fn demand_login(upstream: &Upstream, part: &str) {
    upstream.spoil(part, |request, reply| {
        match request.header("authorization") == format!("Basic {}", encoded("ann:s3cret")) {
            true => reply,
            false => {
                Reply::error(401, "UNAUTHORIZED", "sign in").with("www-authenticate", "Basic realm=\"test\"")
            }
        }
    });
}

/// For each record of a store, whether it has the mark.
fn marks(sandbox: &Sandbox, store: &str) -> Vec<bool> {
    let entries = sandbox.entries(store);
    let records = entries.as_array().unwrap().iter().map(|entry| entry["annotations"].to_string());
    records
        .filter(|record| record.contains(r#"\"kind\""#))
        .map(|record| record.contains("needs_login"))
        .collect()
}

/// One entry of each kind but packages.
fn entries(upstream: &Upstream, sandbox: &Sandbox) -> Vec<(&'static str, String)> {
    let mut entries = Vec::from(one_of_each(upstream, &upstream.url("")));
    upstream.push("team/demo:1.0.0", &oci_chart("demo", "1.0.0"));
    entries.push(("charts", format!("{{ref: 'oci://{}/team/demo', version: 1.0.0}}", upstream.host())));
    let repository = Repository::at(upstream, "/team/addons");
    repository.commit("main", &[("file", "one")]);
    entries.push(("git", format!("{{url: '{}', refs: [main]}}", repository.url)));
    let wheel = upstream.put("/p/a-1-py3-none-any.whl", noise(1, 10_000));
    let hash = &digest(noise(1, 10_000))[7..];
    let package =
        format!("name = 'a'\nversion = '1'\nwheels = [{{url = '{wheel}', hashes = {{sha256 = '{hash}'}}}}]");
    sandbox.write("requirements/pylock.toml", format!("lock-version = '1.0'\n[[packages]]\n{package}\n"));
    entries.push(("wheels", "{lock: pylock.toml, python: 3.12}".into()));
    entries
}

#[test]
fn each_kind_is_marked_only_if_upstream_demands_the_login_and_is_asked_once() {
    for is_private in [false, true] {
        let upstream = Upstream::start();
        let sandbox = Sandbox::new();
        let entries = entries(&upstream, &sandbox);
        if is_private {
            demand_login(&upstream, "/");
        }
        sandbox.write(".netrc", NETRC);
        for (section, entry) in entries {
            let run = fresh(sandbox.list(section, &[&entry]), "", &[]).ok();
            assert_eq!(run.stdout.contains("needing a login"), is_private, "{entry}");
            assert_eq!(marks(&sandbox, "store"), [is_private], "{entry}");

            upstream.forget_requests();
            let again = sandbox.run(&format!("{DOWNLOAD} --json")).ok().json();
            assert_eq!(again["needs_login"].as_array().unwrap().len(), usize::from(is_private), "{entry}");
            assert_eq!(marks(&sandbox, "store"), [is_private], "{entry}");
            assert_eq!(upstream.requests("/").len(), 0, "{entry}");
        }
    }
}

#[test]
fn asking_without_the_login_costs_no_manifest_get() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    sandbox.list("images", &[&upstream.push("app:1", &Image::single("arm64", "app"))]);
    sandbox.write(
        ".docker/config.json",
        json!({"auths": {upstream.host(): {"auth": encoded("ann:s3cret")}}}).to_string(),
    );
    // The manifest is public, and only the layers are not.
    demand_login(&upstream, "/blobs/");
    sandbox.run(DOWNLOAD).ok();
    assert_eq!(marks(&sandbox, "store"), [true]);
    assert_eq!(manifest_gets(&upstream).len(), 1);
}

#[test]
fn a_token_marks_a_file_unless_the_same_bytes_come_without_it() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    upstream.handle(|request| match (request.path.as_str(), request.query.as_str()) {
        ("/public", _) | (_, "token=t") | ("/versioned", "v=2" | "v=2&token=t") => Reply::new(200, "content"),
        ("/page", _) => Reply::new(200, "sign in"),
        _ => Reply::new(404, ""),
    });
    for (path, is_marked) in [
        ("/public?token=t", false),
        ("/versioned?v=2", false),
        ("/versioned?v=2&token=t", false),
        ("/hidden?token=t", true),
        ("/page?token=t", true),
    ] {
        fresh(sandbox.list("files", &[&format!("'{}'", upstream.url(path))]), "", &[]).ok();
        assert_eq!(marks(&sandbox, "store"), [is_marked], "{path}");
    }
}

#[test]
fn a_mark_made_in_doubt_goes_once_upstream_gives_the_file_to_all() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    sandbox.list("files", &[&upstream.put("/tool", "tool")]).write(".netrc", NETRC);
    upstream.spoil("/", |request, reply| match request.header("authorization") {
        "" => Reply::new(503, ""),
        _ => reply,
    });
    sandbox.run("download --retries 0").ok();
    assert_eq!(marks(&sandbox, "store"), [true]);
    upstream.mend();
    sandbox.run("download").ok();
    assert_eq!(marks(&sandbox, "store"), [false]);
}

#[test]
fn an_earlier_store_gains_the_mark_with_its_referrers_and_bundles_carry_it() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let image = Image::multi(&["amd64", "arm64"], "app");
    let signature = artifact(("application/vnd.oci.empty.v1+json", "{}"), ("text/plain", b"signature"));
    upstream.push(&format!("app:{}.sig", image.digest().replace(':', "-")), &signature);
    sandbox.list("images", &[&upstream.push("app:1", &image)]);
    sandbox.run(&format!("{DOWNLOAD} --referrers")).ok();
    sandbox.run("export -o unmarked.tar").ok();
    assert_eq!(marks(&sandbox, "store"), [false, false]);

    demand_login(&upstream, "/");
    sandbox.write(".netrc", NETRC).run(DOWNLOAD).ok();
    assert_eq!(marks(&sandbox, "store"), [true, true]);
    sandbox.run("download --arch amd64").ok();
    sandbox.write(".netrc", "").run(DOWNLOAD).ok();
    assert!(!marks(&sandbox, "store").contains(&false));

    sandbox.run("export -o marked.tar").ok();
    sandbox.run("import marked.tar --store far").ok();
    assert!(!marks(&sandbox, "far").contains(&false));
    sandbox.run("import unmarked.tar --store far").ok();
    assert!(!marks(&sandbox, "far").contains(&false));
}

#[test]
fn a_new_name_for_marked_content_is_marked_although_no_login_is_at_hand() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let image = Image::multi(&["amd64", "arm64"], "app");
    let tagged = upstream.push("app:1", &image);
    demand_login(&upstream, "/");
    sandbox.list("images", &[&tagged]).write(".netrc", NETRC).run(DOWNLOAD).ok();

    let by_digest = format!("{}/app@{}", upstream.host(), image.digest());
    sandbox.list("images", &[&tagged, &by_digest]).write(".netrc", "").run(DOWNLOAD).ok();
    assert_eq!(marks(&sandbox, "store"), [true, true]);
}

#[test]
fn an_earlier_build_of_a_name_gains_the_mark_with_it_on_both_sides() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    sandbox.list("images", &[&upstream.push("app:1", &Image::multi(&["amd64", "arm64"], "old"))]);
    sandbox.run(DOWNLOAD).ok();
    sandbox.run("export -o old.tar").ok();
    sandbox.run("import old.tar --store far").ok();

    upstream.push("app:1", &Image::multi(&["amd64", "arm64"], "new"));
    demand_login(&upstream, "/");
    sandbox.write(".netrc", NETRC).run(&format!("{DOWNLOAD} --update")).ok();
    assert_eq!(marks(&sandbox, "store"), [true, true]);
    sandbox.run("export -o new.tar").ok();
    sandbox.run("import new.tar --store far").ok();
    assert_eq!(marks(&sandbox, "far"), [true, true]);
    sandbox.run("history --check --store far").ok();
}

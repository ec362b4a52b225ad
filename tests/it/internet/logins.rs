//! Where passwords come from, for every kind.

use super::*;

/// Refuses all but the user `ann` with the password `sésame 1`.
fn guarded() -> Upstream {
    let upstream = Upstream::start();
    upstream.spoil("/", |request, reply| {
        match request.header("authorization") == format!("Basic {}", encoded("ann:sésame 1")) {
            true => reply,
            false => Reply::new(401, "").with("www-authenticate", "Basic realm=x"),
        }
    });
    upstream
}

fn auths(entries: &[(&str, &str)]) -> String {
    let entries = entries.iter().map(|(key, login)| (key.to_string(), json!({"auth": encoded(login)})));
    json!({"auths": serde_json::Map::from_iter(entries)}).to_string()
}

#[test]
fn each_tools_file_signs_every_kind_in() {
    let upstream = guarded();
    let url = upstream.url("");
    let login = auths(&[(&upstream.host(), "ann:sésame 1")]);
    let files = [
        (
            ".netrc",
            "\u{feff}# mine\r\nmachine 127.0.0.1\r\n  login ann\r\n  password \"sésame 1\" \r\n".to_owned(),
        ),
        (
            ".config/helm/repositories.yaml",
            format!(
                "repositories:\n- {{name: r, url: '{url}/repo', username: ann, password: sésame 1, caFile: ''}}"
            ),
        ),
        (".config/helm/registry/config.json", login.clone()),
        (".config/containers/auth.json", login.clone()),
        (".docker/config.json", login),
    ];
    for (file, text) in files {
        for (section, entry) in one_of_each(&upstream, &url) {
            let sandbox = Sandbox::new();
            sandbox.list(section, &[&entry]).write(file, &text);
            fresh(&sandbox, "-vv", &[])
                .ok()
                .says(file)
                .never_says("sésame")
                .never_says(&encoded("ann:sésame 1"));
        }
    }
}

#[test]
fn a_refusal_names_the_place_that_would_help() {
    let upstream = guarded();
    let [image, file, _] = one_of_each(&upstream, &upstream.url(""));
    let sandbox = Sandbox::new();
    fresh(sandbox.list(image.0, &[&image.1]), "", &[])
        .exits(1)
        .says("sign-in refused")
        .says(&format!("docker login {}", upstream.host()));
    fresh(sandbox.list(file.0, &[&file.1]), "", &[])
        .exits(1)
        .says(&format!("machine {} login", upstream.host()))
        .never_says("docker");

    sandbox.write(".netrc", "machine 127.0.0.1 login ann password stale");
    for (section, entry) in [&image, &file] {
        fresh(sandbox.list(section, &[entry]), "", &[])
            .exits(1)
            .says("did not take the login from")
            .says(".netrc");
    }
    sandbox.write(".netrc", "machine 127.0.0.1\nlogin ann password two SEKRET");
    fresh(&sandbox, "", &[]).exits(1).says(".netrc:2: this is not in netrc's format").never_says("SEKRET");
    sandbox.write(".netrc", "default login ann password \"sésame 1\"");
    fresh(&sandbox, "", &[]).exits(1);
}

#[test]
fn the_longest_key_of_the_first_file_goes_first_and_a_stale_login_gives_way() {
    let upstream = guarded();
    let sandbox = Sandbox::new();
    let host = upstream.host();
    let [(section, entry), ..] = one_of_each(&upstream, &upstream.url(""));
    let keys =
        [(&*host, "host:1"), (&format!("{host}/team"), "team:1"), (&format!("{host}/team/ap"), "other:1")];
    sandbox.list(section, &[&entry]).write("named.json", auths(&keys));
    sandbox.write("run/containers/auth.json", auths(&[(&host, "runtime:1")]));
    sandbox.write(".config/containers/auth.json", auths(&[(&host, "config:1")]));
    sandbox.write(".docker/config.json", auths(&[(&format!("https://{host}/v1/"), "ann:sésame 1")]));
    fresh(&sandbox, "", &[("REGISTRY_AUTH_FILE", "named.json"), ("XDG_RUNTIME_DIR", "run")]).ok();
    let mut sent = Vec::from_iter(
        upstream.requests("/team/").iter().map(|request| request.header("authorization").to_owned()),
    );
    sent.retain(|header| !header.is_empty());
    sent.dedup();
    assert_eq!(
        sent,
        ["team:1", "runtime:1", "config:1", "ann:sésame 1"].map(|login| format!("Basic {}", encoded(login)))
    );
}

#[test]
fn a_files_login_goes_unasked_but_not_to_another_origin_and_does_not_spoil_a_public_file() {
    let upstream = Upstream::start();
    let storage = Upstream::start();
    let sandbox = Sandbox::new();
    let target = storage.put("/object", "private");
    upstream.put("/public", "public");
    upstream.spoil("/", move |request, reply| {
        match (&*request.path, request.header("authorization").is_empty()) {
            ("/private", false) => Reply::redirect(&target),
            ("/public", true) => reply,
            _ => Reply::new(404, ""),
        }
    });
    sandbox.write(".netrc", "machine 127.0.0.1 login ann password x");
    sandbox.list("files", &[&upstream.url("/private"), &upstream.url("/public")]).run(DOWNLOAD).ok();
    assert_eq!(storage.requests("/object")[0].header("authorization"), "");
}

#[test]
fn a_stale_login_does_not_stand_in_the_way_of_what_is_public() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    upstream.spoil("/", |request, reply| match request.header("authorization").is_empty() {
        true => reply,
        false => Reply::new(401, "").with("www-authenticate", "Basic realm=x"),
    });
    sandbox.write(".netrc", "machine 127.0.0.1 login ann password stale");
    for (section, entry) in one_of_each(&upstream, &upstream.url("")) {
        fresh(sandbox.list(section, &[&entry]), "", &[]).ok();
    }
}

#[test]
fn netrc_keeps_a_backslash_and_has_the_password_of_a_user_in_the_url() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let url = upstream.put("/tool", "tool");
    upstream.spoil("/", |request, reply| {
        let right = [r"CORP\ann:a\b", r#"ann:a"\"#].map(|login| format!("Basic {}", encoded(login)));
        if right.iter().any(|right| right == request.header("authorization")) {
            reply
        } else {
            Reply::new(401, "")
        }
    });
    for (user, login) in [("", r"login CORP\ann password a\b"), ("ann@", r#"login ann password "a\"\\""#)] {
        sandbox.list("files", &[&url.replace("//", &format!("//{user}"))]);
        sandbox.write(".netrc", format!("macdef init\r\ncd x\r\n\r\nmachine 127.0.0.1 {login}\r\n"));
        fresh(&sandbox, "", &[]).ok();
    }
}

//! Tokens, passwords, and where they may go.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::Engine;
use serde_json::json;

use super::*;

fn encoded(text: &str) -> String {
    base64::engine::general_purpose::STANDARD.encode(text)
}

fn log_in(sandbox: &Sandbox, file: &str, upstream: &Upstream) {
    sandbox.write(file, json!({"auths": {upstream.host(): {"auth": encoded("alice:s3cret")}}}).to_string());
}

/// Demands the token `t<N>`, where N is the counter that is returned. `reply` words the token's answer.
fn demand_token(upstream: &Upstream, reply: fn(String) -> serde_json::Value) -> Arc<AtomicUsize> {
    let current = Arc::new(AtomicUsize::new(0));
    let challenge = format!(
        r#"Bearer realm="{}",service="test",scope="repository:app:pull,push""#,
        upstream.url("/token")
    );
    let valid = current.clone();
    upstream.spoil("/", move |request, answer| {
        let token = format!("t{}", valid.load(SeqCst));
        match request.path.as_str() {
            "/token" => Reply::new(200, reply(token).to_string()),
            _ if request.header("authorization") == format!("Bearer {token}") => answer,
            _ => Reply::error(401, "UNAUTHORIZED", "sign in").with("www-authenticate", &challenge),
        }
    });
    current
}

#[test]
fn a_token_that_expires_in_mid_run_is_renewed_once_for_all_who_wait() {
    let (upstream, sandbox, _) =
        listing(&Image::of_layers("arm64", (0..8).map(|seed| noise(seed, 100)).collect()));
    let token = demand_token(&upstream, |token| json!({"token": token, "expires_in": 300}));
    upstream.spoil_first(1, "/blobs/", move |_, config| {
        token.fetch_add(1, SeqCst);
        config
    });
    sandbox.run("download --arch arm64").ok();
    assert_eq!(upstream.requests("/token").len(), 2);
}

#[test]
fn a_token_is_renewed_ahead_of_its_expiry() {
    let (upstream, sandbox, _) = listing(&sized(100));
    demand_token(&upstream, |token| json!({"token": token, "expires_in": 1}));
    upstream.spoil_first(1, "/blobs/", |_, config| {
        std::thread::sleep(std::time::Duration::from_secs(1));
        config
    });
    sandbox.run("download --arch arm64").ok();
    assert!(upstream.requests("/token").len() >= 2);
    assert_eq!(upstream.requests("/blobs/").len(), 2);
}

#[test]
fn every_form_of_token_reply_works_and_a_scope_may_hold_a_comma() {
    let forms: [fn(String) -> serde_json::Value; 3] = [
        |token| json!({"token": token}),
        |token| json!({"token": "", "access_token": token}),
        |token| json!({"token": token, "access_token": token, "expires_in": "soon"}),
    ];
    for form in forms {
        let (upstream, sandbox, _) = listing(&sized(100));
        demand_token(&upstream, form);
        log_in(&sandbox, ".docker/config.json", &upstream);
        sandbox.run("download --arch arm64").ok();
        let asked = &upstream.requests("/token")[0];
        assert!(
            asked.query.contains("service=test") && asked.query.contains("scope=repository:app:pull,push")
        );
        assert_eq!(asked.header("authorization"), format!("Basic {}", encoded("alice:s3cret")));
    }
}

#[test]
fn a_password_comes_from_docker_podman_or_a_helper_and_is_kept_nowhere() {
    let (upstream, sandbox, _) = listing(&sized(100));
    upstream.spoil("/", |request, reply| {
        match request.header("authorization") == format!("Basic {}", encoded("alice:s3cret")) {
            true => reply,
            false => Reply::error(401, "UNAUTHORIZED", "who are you")
                .with("www-authenticate", r#"Basic realm="test""#),
        }
    });
    sandbox.run("download --arch arm64").exits(1).says("who are you").says("docker login");

    let with = |store: &str, name: &str, value: &str| {
        let mut command = sandbox.command(&format!("download --arch arm64 --store {store}"));
        command.env(name, sandbox.path(value));
        Run::of(command).ok().never_says("s3cret");
    };
    log_in(&sandbox, "podman.json", &upstream);
    with("store", "REGISTRY_AUTH_FILE", "podman.json");
    log_in(&sandbox, "docker/config.json", &upstream);
    with("second", "DOCKER_CONFIG", "docker");
    sandbox.write(".docker/config.json", r#"{"credsStore": "test"}"#);
    sandbox.write(
        "bin/docker-credential-test",
        "#!/bin/sh\nread -r host\necho '{\"Username\": \"alice\", \"Secret\": \"s3cret\"}'\n",
    );
    let mode = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(sandbox.path("bin/docker-credential-test"), mode).unwrap();
    with("third", "PATH", "bin");
    for record in ["store/index.json", "requirements/stowage.lock"] {
        assert!(
            !sandbox.read(record).contains("s3cret")
                && !sandbox.read(record).contains(&encoded("alice:s3cret"))
        );
    }
}

#[test]
fn no_credential_follows_a_redirect_and_an_expired_signed_url_is_asked_for_anew() {
    let image = sized(1000);
    let (upstream, sandbox, _) = listing(&image);
    let storage = Upstream::start();
    storage.put("/object", image.blobs[1].clone());
    storage.spoil("/hop", |request, _| Reply::redirect(&format!("/object?{}", request.query)));
    storage.spoil(
        "/object",
        |request, reply| if request.query == "signature=0" { Reply::new(403, "expired") } else { reply },
    );
    let hop = storage.url("/hop");
    let signed = AtomicUsize::new(0);
    upstream.spoil(&image.layer(), move |_, _| {
        Reply::redirect(&format!("{hop}?signature={}", signed.fetch_add(1, SeqCst)))
    });
    demand_token(&upstream, |token| json!({"token": token}));
    log_in(&sandbox, ".docker/config.json", &upstream);

    sandbox.run("download --arch arm64").ok();
    assert_stored(&sandbox, &image.layer());
    let methods = Vec::from_iter(storage.requests("/").into_iter().map(|request| request.method));
    // The last two find out whether the layer needs the login.
    assert_eq!(methods, ["GET", "GET", "GET", "GET", "HEAD", "HEAD"]);
    assert!(storage.requests("/").iter().all(|request| request.header("authorization").is_empty()));
}

use reqwest::Method;
use serde_json::Value;

use super::{Site, header};
use crate::support::{Server, wait_until};

fn status(server: &Server, method: Method, path: &str, login: Option<(&str, &str)>) -> u16 {
    let request = server.request(method, path);
    let request =
        login.into_iter().fold(request, |request, (user, password)| request.basic_auth(user, Some(password)));
    request.send().unwrap().status().as_u16()
}

#[test]
fn without_the_password_every_route_but_the_probes_is_refused_by_every_method() {
    let (site, _) = Site::with_app();
    site.add_users(&[("alice", "sé:cret")]);
    let server = site.serve("--htpasswd users --allow-push --writer alice");

    let routes = "/ /v2 /v2/ /v2/_catalog /v2/_token /v2/org/app/manifests/1 /v2/a/blobs/uploads/ /files/a/b /deb/a/b \
                  /rpm/a/b /keys/stowage.asc /charts/index.yaml /epirepo /metrics /misses.yml /healthz/x //healthz /other";
    for path in routes.split(' ') {
        for method in ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"] {
            assert_eq!(status(&server, method.parse().unwrap(), path, None), 401, "{method} {path}");
        }
    }
    for login in [("alice", "wrong"), ("alice", ""), ("bob", "sé:cret"), ("", "")] {
        assert_eq!(status(&server, Method::GET, "/v2/", Some(login)), 401, "{login:?}");
    }
    assert_eq!(server.request(Method::GET, "/v2/").bearer_auth("anonymous").send().unwrap().status(), 401);
    assert_eq!(header(&server.get("/v2/"), "www-authenticate"), "Basic realm=\"stowage\"");
    assert_eq!(["/healthz", "/readyz"].map(|path| status(&server, Method::GET, path, None)), [200, 200]);
    assert_eq!(status(&server, Method::GET, "/v2/org/app/manifests/1", Some(("alice", "sé:cret"))), 200);
    wait_until(|| server.log().contains("user=\"alice\""));
    assert!(!server.log().contains("cret"));
}

#[test]
fn a_changed_file_is_taken_up_and_a_bad_line_ends_its_users_old_password() {
    let (site, _) = Site::with_app();
    site.add_users(&[("alice", "old")]);
    let server = site.serve("--htpasswd users");
    let signs_in = |password| status(&server, Method::GET, "/v2/", Some(("alice", password))) == 200;
    assert!(signs_in("old") && !signs_in("new"));

    site.add_users(&[("alice", "new")]);
    wait_until(|| signs_in("new"));
    assert!(!signs_in("old"));

    site.write("users", "alice:$apr1$salt$hash\n");
    wait_until(|| server.log().contains("users:1: the password is not hashed with bcrypt"));
    assert!(!signs_in("new"));
    site.run("serve --listen 127.0.0.1:0 --htpasswd users").exits(2).says("htpasswd -B").never_says("salt");
}

#[test]
fn anonymous_read_opens_reading_and_nothing_else() {
    let (site, _) = Site::with_app();
    site.add_users(&[("alice", "secret")]);
    let server = site.serve("--htpasswd users --anonymous-read --allow-push --writer alice");
    let uploads = "/v2/site/app/blobs/uploads/";

    server.pull("org/app:1", "amd64");
    assert_eq!(status(&server, Method::GET, "/v2/org/app/manifests/1", Some(("hub", "theirs"))), 200);
    assert_eq!(status(&server, Method::GET, "/v2/", Some(("alice", "wrong"))), 401);
    assert_eq!(status(&server, Method::POST, uploads, None), 401);
    assert_eq!(status(&server, Method::GET, &format!("{uploads}id"), None), 401);
    assert_eq!(status(&server, Method::GET, "/v2/site/app/blobs/%75ploads/id", None), 401);
    assert_eq!(status(&server, Method::POST, uploads, Some(("alice", "secret"))), 202);

    let ping =
        server.request(Method::GET, "/v2/").header("user-agent", "docker/27.0.1 go/go1.22").send().unwrap();
    assert!(
        header(&ping, "www-authenticate").starts_with(&format!("Bearer realm=\"{}/v2/_token\"", server.url))
    );
    let ask = || server.request(Method::GET, "/v2/_token");
    for (request, expected) in [(ask(), 401), (ask().basic_auth("alice", Some("secret")), 202)] {
        let token: Value = request.send().unwrap().json().unwrap();
        let push = server.request(Method::POST, uploads).bearer_auth(token["token"].as_str().unwrap());
        assert_eq!(push.send().unwrap().status(), expected);
    }
}

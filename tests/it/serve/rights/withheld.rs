//! What upstream gave only to a login, on a server that asks for none.

use super::*;
use crate::support::{oci_chart, wait_until};

impl Teams {
    /// Marks each mirrored `secret` record as one that needs a login.
    fn mark_secret(&self) {
        let mut index: Value = serde_json::from_str(&self.read("store/index.json")).unwrap();
        for entry in index["manifests"].as_array_mut().unwrap() {
            let Some(text) = entry["annotations"].get_mut("io.stowage.artifact") else { continue };
            let mut record: Value = serde_json::from_str(text.as_str().unwrap()).unwrap();
            if record["name"].as_str().unwrap().contains("secret") && record["pushed"] != true {
                record["meta"]["needs_login"] = "".into();
                *text = record.to_string().into();
            }
        }
        self.write("marked.json", index.to_string());
        std::fs::rename(self.path("marked.json"), self.path("store/index.json")).unwrap();
    }
}

#[test]
fn beyond_loopback_it_is_refused_with_the_way_out_and_preflight_is_red() {
    let teams = Teams::new();
    let server = teams.serve("--listen 0.0.0.0:0");
    let preflight = || teams.run(&format!("preflight --registry {}", server.url));
    preflight().ok();

    teams.mark_secret();
    wait_until(|| server.log().contains("clients are refused 6 artifacts"));
    for path in teams.paths_of("open") {
        assert_eq!(status(&server, "", &path), 200, "{path}");
    }
    for path in teams.paths_of("secret") {
        assert_eq!(["", "node"].map(|user| status(&server, user, &path)), [403, 403], "{path}");
        assert!(text(&server, "", &path).contains("--anonymous-read"), "{path}");
    }
    for path in teams.listings() {
        let seen = text(&server, "", &path);
        assert!(!seen.replace("secret-alias", "").contains("secret"), "{path}: {seen}");
    }
    preflight().exits(1).says("--anonymous-read");
    let report = teams.run(&format!("preflight --json --registry {}", server.url)).exits(1).json();
    let findings = report["missing"].as_array().unwrap();
    for kind in ["image", "file", "chart", "package", "git", "wheel"] {
        assert!(findings.iter().any(|finding| finding["kind"] == kind), "{kind}: {report}");
    }
}

#[test]
fn loopback_a_password_and_anonymous_read_each_give_it() {
    let teams = Teams::new();
    teams.mark_secret();
    for (flags, user) in [
        ("", ""),
        ("--listen 0.0.0.0:0 --anonymous-read", ""),
        ("--listen 0.0.0.0:0 --htpasswd users", "node"),
        ("--listen 0.0.0.0:0 --htpasswd users --anonymous-read", ""),
    ] {
        let server = teams.serve(flags);
        for path in teams.paths_of("secret") {
            assert_eq!(status(&server, user, &path), 200, "{flags} {path}");
        }
        assert!(!server.log().contains("clients are refused"));
    }
    let server = teams.serve("--listen 0.0.0.0:0");
    wait_until(|| server.log().contains("--anonymous-read"));
}

#[test]
fn preflight_of_the_store_names_what_a_plain_server_would_refuse() {
    let teams = Teams::new();
    teams.run("preflight --store store").ok().never_says("--anonymous-read");
    teams.mark_secret();
    teams.run("preflight --store store").ok().says("--anonymous-read").says("org/secret:1");
}

#[test]
fn an_earlier_push_does_not_stand_in_for_a_mirrored_name_that_the_client_may_not_read() {
    let teams = Teams::new();
    let own = Image::single("amd64", "own");
    let server = teams.serve("--allow-push --store near");
    assert_eq!(push(&server, "", "org/secret", "1", &own), 201);
    assert_eq!(push(&server, "", "charts/secret", "9.0.0", &oci_chart("secret", "9.0.0")), 201);
    drop(server);
    teams.run("export --store near -o pushes.tar").ok();
    teams.run("import pushes.tar").ok();
    teams.mark_secret();

    let server = teams.serve("--listen 0.0.0.0:0");
    assert!(!text(&server, "", "/charts/index.yaml").contains("9.0.0"));
    assert_eq!(status(&server, "", "/charts/secret-9.0.0.tgz"), 404);
    for path in ["/v2/charts/secret/tags/list", "/v2/org/secret/tags/list", "/v2/org/secret/manifests/1"] {
        assert_eq!(status(&server, "", path), 403, "{path}");
    }
    assert_eq!(status(&server, "", "/v2/localhost/org/secret/manifests/1"), 200);

    teams.write("access.yml", "users: {team: {read: ['org/*']}}");
    let server = teams.serve("--htpasswd users --access access.yml");
    assert_eq!(status(&server, "team", "/v2/org/secret/manifests/1"), 404);
    assert!(text(&server, "team", "/v2/org/secret/tags/list").contains("[]"));
    assert_eq!(status(&server, "team", "/v2/localhost/org/secret/manifests/1"), 200);
    assert_eq!(status(&server, "team", &format!("/v2/org/secret/manifests/{}", own.digest())), 200);
}

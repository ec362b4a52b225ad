//! What a user who may read only a part of the store gets to see.

use super::*;

#[test]
fn no_name_of_any_kind_is_a_way_around_a_pattern() {
    let teams = Teams::new();
    let server = teams.serve_teams();
    for path in teams.paths_of("open") {
        assert_eq!(status(&server, "partial", &path), 200, "{path}");
    }
    let mut secret = teams.paths_of("secret");
    secret.push("/v2/quay.io/org/open/manifests/2".into());
    secret.push(format!("/v2/quay.io/org/open/blobs/{}", teams.secret_image.layer()));
    secret.push(format!("/v2/org/open/manifests/{}", teams.secret_image.digest()));
    secret.push("/v2/quay.io/org/secret-alias/manifests/1".into());
    for path in secret {
        // The node asks first, so that every cache is warm.
        assert_eq!(["node", "partial"].map(|user| status(&server, user, &path)), [200, 404], "{path}");
    }

    let want = format!("0032want {}\n00000009done\n", teams.secret_commit);
    let gets_pack = |user: &str, name: &str| {
        let path = format!("/git/{}/org/{name}/git-upload-pack", teams.host);
        let answer = ask(&server, user, Method::POST, &path, want.as_bytes()).bytes().unwrap();
        answer.windows(4).any(|start| start == b"PACK")
    };
    assert!(gets_pack("node", "secret"));
    assert!(!gets_pack("partial", "secret") && !gets_pack("partial", "open"));
}

#[test]
fn listings_and_explanations_name_only_what_the_user_may_read() {
    let teams = Teams::new();
    let server = teams.serve_teams();
    for path in teams.listings() {
        assert!(text(&server, "node", &path).contains("secret"), "{path}");
        let seen = text(&server, "partial", &path);
        assert!(seen.contains("open") && !seen.contains("secret"), "{path}: {seen}");
    }
    assert!(text(&server, "node", "/v2/else/secret/tags/list").contains("org/secret"));
    assert!(!text(&server, "partial", "/v2/else/secret/tags/list").contains("org/secret"));

    // An index stays available by its hash, but only to those whom it was made for.
    let index = text(&server, "node", "/deb/os/dists/os/main/binary-amd64/Packages");
    let by_hash = format!("/deb/os/dists/os/main/binary-amd64/by-hash/SHA256/{}", &digest(index)[7..]);
    assert_eq!(["node", "partial"].map(|user| status(&server, user, &by_hash)), [200, 404]);

    let metrics = ["node", "partial"].map(|user| text(&server, user, "/metrics"));
    assert!(metrics[0].contains("artifacts{kind=\"image\"} 2") && metrics[0].contains("store_bytes"));
    assert!(metrics[1].contains("artifacts{kind=\"image\"} 1") && !metrics[1].contains("store_bytes"));
}

#[test]
fn what_is_secret_is_refused_in_the_words_for_what_is_not_there() {
    let teams = Teams::new();
    let server = teams.serve_teams();
    for (secret, absent) in teams.paths_of("secret").iter().zip(teams.paths_of("absent")) {
        if !secret.contains("sha256:") {
            assert_eq!(
                text(&server, "partial", secret).replace("secret", "absent"),
                text(&server, "partial", &absent)
            );
        }
    }
}

#[test]
fn a_user_sees_the_misses_of_their_own_names_and_of_their_own_requests() {
    let teams = Teams::new();
    let server = teams.serve_teams();
    status(&server, "node", "/v2/team/wanted/manifests/1");
    status(&server, "node", "/v2/rival/plan/manifests/1");
    status(&server, "team", "/v2/typo/app/manifests/1");
    for path in ["/?misses=all", "/misses.yml"] {
        let sees = |user| {
            ["team/wanted", "rival/plan", "typo/app"].map(|name| text(&server, user, path).contains(name))
        };
        assert_eq!(sees("node"), [true, true, true], "{path}");
        assert_eq!(sees("team"), [true, false, true], "{path}");
        assert_eq!(sees("partial"), [false, false, false], "{path}");
    }
}

#[test]
fn a_push_shows_at_once_to_those_who_may_read_it_and_to_no_one_else() {
    let teams = Teams::new();
    let server = teams.serve_teams();
    let image = Image::single("amd64", "own");
    let loose = format!("/v2/other/app/blobs/{}", digest("loose"));
    assert_eq!(status(&server, "team", "/v2/team/app/manifests/1"), 404);
    assert_eq!(push(&server, "team", "team/app", "1", &image), 201);
    for path in ["/v2/team/app/manifests/1", "/v2/localhost/team/app/manifests/1"] {
        assert_eq!(["team", "node", "partial"].map(|user| status(&server, user, path)), [200, 200, 404]);
    }

    ask(
        &server,
        "other",
        Method::POST,
        &format!("/v2/other/app/blobs/uploads/?digest={}", digest("loose")),
        b"loose",
    );
    assert_eq!(["other", "team"].map(|user| status(&server, user, &loose)), [200, 404]);

    let mut signature = Image::single("amd64", "signature");
    signature.json["subject"] = image.descriptor();
    assert_eq!(push(&server, "team", "team/app", &signature.digest(), &signature), 201);
    let referrers = format!("/v2/team/app/referrers/{}", image.digest());
    assert_eq!(
        ["team", "partial"].map(|user| text(&server, user, &referrers).contains(&signature.digest())),
        [true, false]
    );
}

#[test]
fn preflight_is_red_for_a_user_who_may_not_read_all_that_is_listed() {
    let teams = Teams::new();
    let server = teams.serve_teams();
    let check = |user: &str| {
        teams.write(".netrc", format!("machine 127.0.0.1 login {user} password {PASSWORD}\n"));
        let login = json!({"username": user, "password": PASSWORD});
        teams.write(".docker/config.json", json!({"auths": {server.host(): login}}).to_string());
        teams.run(&format!("preflight --registry {}", server.url))
    };
    check("admin").ok().says("the nodes' login");
    check("partial").exits(1).says("org/secret").says("secret.txt");
}

//! The flags and the access file: mistakes in them, and changes while the server runs.

use super::*;
use crate::support::wait_until;

fn site() -> Site {
    let (site, _) = Site::with_app();
    site.add_users(&USERS.map(|user| (user, PASSWORD)));
    site.write("access.yml", ACCESS);
    site
}

const APP: &str = "/v2/quay.io/org/app/manifests/1";

fn may_write(server: &Server, user: &str, repository: &str) -> bool {
    ask(server, user, Method::POST, &format!("/v2/{repository}/blobs/uploads/"), b"").status() == 202
}

#[test]
fn flags_that_would_not_do_what_they_say_are_refused() {
    let site = site();
    site.write("readers.yml", "users: {node: {read: '*'}}\n");
    for (flags, words) in [
        ("--htpasswd users --allow-push", "add --writer NAME"),
        ("--htpasswd users --allow-push --access readers.yml", "a password only reads"),
        (
            "--htpasswd users --allow-push --writer amdin",
            "\"amdin\" has rights, and is not in the htpasswd file",
        ),
        ("--writer admin", "add --htpasswd"),
        ("--access access.yml", "add --htpasswd"),
        ("--htpasswd users --access access.yml --anonymous-read", "--anonymous-read lets anyone read all"),
        ("--htpasswd users --access none.yml", "none.yml"),
    ] {
        site.run(&format!("serve --listen 127.0.0.1:0 {flags}")).exits(2).says(words);
    }
}

#[test]
fn a_misspelt_key_or_a_pattern_that_cannot_match_stops_the_start() {
    let site = site();
    for (line, words) in [
        ("imutable: ['*:v*']", "did you mean `immutable`"),
        ("  ci: {wirte: ['a/*']}", "wirte"),
        ("  immutable: ['*:v*']", "expected"),
        ("  node: {}", "node"),
        ("  ci: {read: ['*', '!team/*']}", "no `!`"),
        ("  ci: {read: ['quay.io/org/app:1']}", "not by tag"),
        ("  ci: {read: ['quay.io/']}", "slash"),
        ("  ci: {read: ['a/*, b/*']}", "an item of its own"),
        ("  ci: {write: ['repo.example.com:5000/team/*']}", "does not start with a host"),
        ("  ci: {delete: ['Team/*']}", "lower case"),
        ("  ci: {write: ['team/[a']}", "can never match"),
        ("immutable: ['v*']", "REPOSITORY:TAG"),
        ("immutable: ['team/app']", "REPOSITORY:TAG"),
        ("immutable: ['*:^v.*']", "REPOSITORY:TAG"),
        ("immutable: ['quay.io/*:*']", "does not start with a host"),
    ] {
        site.write("access.yml", format!("users:\n  node: {{read: ['*']}}\n{line}\n"));
        let run = site.run("serve --listen 127.0.0.1:0 --htpasswd users --access access.yml");
        run.exits(2).says("access.yml:3").says(words);
    }
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let site = site();
    site.write("access.yml", format!("\u{feff}---\r\n# rights\r\n{}", ACCESS.replace('\n', "  \r\n")));
    let server = site.serve("--htpasswd users --access access.yml --allow-push");
    assert_eq!(["node", "team", "stranger"].map(|user| status(&server, user, APP)), [200, 404, 403]);
    assert!(may_write(&server, "team", "team/app") && may_write(&server, "team", "localhost/team/app"));
    assert!(!may_write(&server, "team", "other/app") && !may_write(&server, "team", "team-b/app"));
}

#[test]
fn writing_and_deleting_are_separate_rights() {
    let site = site();
    let server = site.serve("--htpasswd users --access access.yml --allow-push");
    assert_eq!(push(&server, "other", "other/app", "1", &Image::single("amd64", "own")), 201);
    let refusal = ask(&server, "other", Method::DELETE, "/v2/other/app/manifests/1", b"");
    assert_eq!(refusal.status(), 403);
    assert!(refusal.text().unwrap().contains("other may not delete from other/app"));
}

#[test]
fn a_right_that_is_taken_away_is_gone_whatever_else_is_wrong_with_the_file() {
    let site = site();
    let server = site.serve("--htpasswd users --access access.yml --writer admin --allow-push");
    let without_other = ACCESS.replace("  other: {read: [\"*\"], write: [\"other/*\"]}\n", "");
    for damaged in [
        without_other.replace("  team:", "  new: {read: [\"*\n  team:"),
        without_other.replace("  team:", "  new: {raed: ['*']}\n  team:"),
        without_other.replace("immutable", "imutable"),
        ACCESS.replace("  team:", "  other: {read: ['none']}\n  team:"),
    ] {
        site.write("access.yml", &damaged);
        wait_until(|| status(&server, "other", APP) == 403);
        assert_eq!(status(&server, "node", APP), 200, "{damaged}");
        assert!(
            !may_write(&server, "team", "team/app") && !may_write(&server, "admin", "team/app"),
            "{damaged}"
        );
        wait_until(|| text(&server, "node", "/metrics").contains("reload_failing{what=\"access\"} 1"));

        site.write("access.yml", ACCESS);
        wait_until(|| status(&server, "other", APP) == 200);
        assert!(may_write(&server, "team", "team/app"));
    }
    assert!(server.log().contains("nobody may write"));
}

#[test]
fn a_file_that_is_gone_or_empty_grants_nothing_until_it_is_back() {
    let site = site();
    let server = site.serve("--htpasswd users --access access.yml");
    for (file, refusal) in [("users", 401), ("access.yml", 403)] {
        let whole = site.read(file);
        for remove in [true, false] {
            match remove {
                true => std::fs::remove_file(site.path(file)).unwrap(),
                false => drop(site.write(file, "")),
            }
            wait_until(|| status(&server, "node", APP) == refusal);
            site.write(file, &whole);
            wait_until(|| status(&server, "node", APP) == 200);
        }
    }
}

#[test]
fn a_removed_user_is_out_although_another_line_is_bad() {
    let site = site();
    let server = site.serve("--htpasswd users");
    assert_eq!(status(&server, "team", APP), 200);
    let kept =
        site.read("users").lines().filter(|line| !line.starts_with("team:")).collect::<Vec<_>>().join("\n");
    site.write("users", format!("{kept}\nnew:$apr1$salt$hash\n"));
    wait_until(|| status(&server, "team", APP) == 401);
    assert_eq!(status(&server, "node", APP), 200);
}

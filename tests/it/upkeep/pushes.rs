//! A push that was answered with 201 stays, and one that was deleted goes.

use reqwest::Method;

use crate::bundle::fixture::*;
use crate::support::{Image, Server, push, send};

fn delete(server: &Server, selector: &str) {
    assert_eq!(
        send(server, Method::DELETE, &format!("/v2/site/own/manifests/{selector}"), b"").status(),
        202
    );
}

#[test]
fn a_deleted_push_frees_its_space_but_for_what_another_index_has() {
    for by_tag in [false, true] {
        let site = Site::new();
        let own = image(20, 1000);
        let other = Image::index(vec![own.children[1].clone(), Image::single("amd64", "other")]);
        let server = site.serve("--allow-push");
        for (tag, image) in [("1", &own), ("2", &other)] {
            assert_eq!(push(&server, "site/own", tag, image).status(), 201);
        }
        // The rollback of this import must neither keep the deleted push nor bring it back.
        site.export_listed("team", &["db:1"], "1.tar").run("import 1.tar").ok();
        delete(&server, &if by_tag { "1".into() } else { own.digest() });
        site.run("gc").ok();
        let is_there = |digest: String| site.blob(&digest).exists();
        assert!(!is_there(own.digest()) && !is_there(own.children[0].layer()), "{by_tag}");
        site.run("import --rollback").ok();
        assert!(!site.held("store").contains(&"localhost/site/own:1".into()));
        assert_eq!(site.serve("").pull("site/own:2", "arm64"), own.children[1].digest());
        site.run("verify").ok();
    }
}

#[test]
fn a_manifest_that_was_in_use_by_digest_outlives_an_index_that_names_it() {
    let site = Site::new();
    let own = Image::single("arm64", "own");
    let index = Image::index(vec![own.clone()]);
    let server = site.serve("--allow-push");
    assert_eq!(push(&server, "site/own", &own.digest(), &own).status(), 201);
    assert_eq!(server.body(&format!("/v2/site/own/manifests/{}", own.digest())), own.raw());
    assert_eq!(push(&server, "site/own", "candidate", &index).status(), 201);
    delete(&server, "candidate");
    site.run("gc").ok();
    assert!(!site.blob(&index.digest()).exists());
    assert_eq!(site.serve("").pull(&format!("site/own@{}", own.digest()), "arm64"), own.digest());
}

#[test]
fn a_tag_that_is_deleted_and_pushed_again_stays_and_so_does_an_earlier_build() {
    let site = Site::new();
    let [first, second] = [image(20, 100), image(21, 100)];
    let server = site.serve("--allow-push");
    assert_eq!(push(&server, "site/own", "1", &first).status(), 201);
    delete(&server, "1");
    for image in [&first, &second] {
        assert_eq!(push(&server, "site/own", "1", image).status(), 201);
    }
    site.run("gc --unlisted --yes").ok();
    let pinned = format!("site/own@{}", first.digest());
    assert_eq!(site.serve("").pull(&pinned, "amd64"), first.children[0].digest());
}

#[test]
fn a_push_of_what_is_mirrored_under_that_name_outlives_the_lists() {
    let site = Site::new();
    let server = site.serve("--allow-push");
    assert_eq!(send(&server, Method::PUT, "/v2/team/app/manifests/v1", &site.app.raw()).status(), 201);
    site.list("images", &[&site.pinned_name()]).run("download").ok();
    site.run("gc --unlisted --yes").ok().says("Dropped 2 artifacts");
    assert_eq!(site.serve("").pull("team/app:v1", "arm64"), site.app.children[1].digest());
}

#[test]
fn a_push_of_what_an_import_has_brought_outlives_its_rollback() {
    let site = Site::new();
    let own = Image::single("arm64", "own");
    assert_eq!(push(&site.serve("--allow-push"), "site/own", "1", &own).status(), 201);
    site.run("export -o 1.tar").ok();
    site.run("import 1.tar --store far").ok();
    assert_eq!(push(&site.serve("--allow-push --store far"), "site/own", "1", &own).status(), 201);
    site.run("import --rollback --store far").ok();
    assert_eq!(site.held("far"), ["localhost/site/own:1"]);
}

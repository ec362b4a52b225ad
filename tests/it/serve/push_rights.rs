//! What pushes of several users may do: immutable tags, borrowed blobs, and who the history names.

use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use super::{Site, header, refusal};
use crate::support::{Image, Server, digest};

const ACCESS: &str = r#"
users:
  ann: {read: ["a/*", "shared/*"], write: ["a/*", "shared/*"], delete: ["a/*"]}
  bob: {read: ["b/*", "shared/*"], write: ["b/*", "shared/*"], delete: ["b/*", "shared/*"]}
  drop: {write: ["drop/*"]}
immutable: ["*:v*"]
"#;

fn serve(site: &Site, flags: &str) -> Server {
    site.add_users(&[("ann", "pw"), ("bob", "pw"), ("drop", "pw")]);
    site.write("access.yml", ACCESS);
    site.serve(&format!("--allow-push --htpasswd users --access access.yml {flags}"))
}

/// A client that is signed in as one user.
struct User<'a>(&'a Server, &'a str);

impl User<'_> {
    fn send(&self, method: Method, path: &str, body: &[u8]) -> Response {
        self.0.request(method, path).basic_auth(self.1, Some("pw")).body(body.to_vec()).send().unwrap()
    }

    fn status(&self, method: Method, path: &str) -> u16 {
        self.send(method, path, b"").status().as_u16()
    }

    fn upload(&self, repo: &str, blob: &[u8]) {
        let path = format!("/v2/{repo}/blobs/uploads/?digest={}", digest(blob));
        assert_eq!(self.send(Method::POST, &path, blob).status(), 201);
    }

    fn put(&self, repo: &str, selector: &str, image: &Image) -> Response {
        self.send(Method::PUT, &format!("/v2/{repo}/manifests/{selector}"), &image.raw())
    }

    fn push(&self, repo: &str, selector: &str, image: &Image) -> Response {
        for child in &image.children {
            assert_eq!(self.push(repo, &child.digest(), child).status(), 201);
        }
        for blob in &image.blobs {
            self.upload(repo, blob);
        }
        self.put(repo, selector, image)
    }

    fn digest_of(&self, repo: &str, tag: &str) -> String {
        header(&self.send(Method::HEAD, &format!("/v2/{repo}/manifests/{tag}"), b""), "docker-content-digest")
    }
}

#[test]
fn an_immutable_tag_is_neither_moved_nor_deleted_and_takes_the_same_bytes_again() {
    let site = Site::new();
    let server = serve(&site, "");
    let ann = User(&server, "ann");
    let first = Image::multi(&["amd64"], "first");
    let second = Image::single("amd64", "second");
    for tag in ["v1", "v1", "latest"] {
        assert_eq!(ann.push("a/app", tag, &first).status(), 201);
    }
    for repo in ["a/app", "localhost/a/app"] {
        assert!(refusal(ann.push(repo, "v1", &second), 403, "DENIED").contains("immutable"));
        for selector in ["v1", &first.digest(), &first.children[0].digest()] {
            refusal(
                ann.send(Method::DELETE, &format!("/v2/{repo}/manifests/{selector}"), b""),
                403,
                "DENIED",
            );
        }
    }
    assert_eq!(ann.push("a/app", "latest", &second).status(), 201);
    assert_eq!(ann.status(Method::DELETE, &format!("/v2/a/app/manifests/{}", second.digest())), 202);
    assert_eq!(ann.push("a/app-2", "v1", &second).status(), 201);
    assert_eq!(ann.digest_of("a/app", "v1"), first.digest());
}

#[test]
fn of_two_replicas_that_race_for_an_immutable_tag_one_wins() {
    for store in ["store", "s3://bucket/site"] {
        let site = Site::new();
        site.bucket();
        let servers = [(); 2].map(|()| serve(&site, &format!("--store {store}")));
        let users = [User(&servers[0], "ann"), User(&servers[1], "bob")];
        let images = ["ann", "bob"].map(|content| Image::single("amd64", content));
        for (user, image) in users.iter().zip(&images) {
            assert_eq!(user.push("shared/app", user.1, image).status(), 201);
        }
        for tag in ["v1", "v2", "v3", "v4"] {
            let statuses = std::thread::scope(|scope| {
                let put = |at: usize| users[at].put("shared/app", tag, &images[at]).status().as_u16();
                [0, 1].map(|at| scope.spawn(move || put(at))).map(|thread| thread.join().unwrap())
            });
            assert!(matches!(statuses, [201, 403] | [403, 201]), "{statuses:?}");
            let winner = usize::from(statuses[1] == 201);
            assert_eq!(users[winner].digest_of("shared/app", tag), images[winner].digest());
        }
    }
}

#[test]
fn the_history_names_the_user_of_each_push_and_delete_also_in_a_burst() {
    let site = Site::new();
    let server = serve(&site, "");
    let users = [User(&server, "ann"), User(&server, "bob")];
    let image = Image::single("amd64", "app");
    let other = Image::single("amd64", "other");
    let mut expected = Vec::new();
    for blob in image.blobs.iter().chain(&other.blobs) {
        users[0].upload("shared/app", blob);
    }
    // From 100 artifacts on, pushes go through the journal, and one commit has those of both users.
    for number in 0..130 {
        let user = &users[number % 2];
        let tag = format!("v{number}");
        assert_eq!(user.put("shared/app", &tag, &image).status(), 201);
        let name = format!("localhost/shared/app:{tag}");
        expected.push(json!({"user": user.1, "action": "push", "name": name, "digest": image.digest()}));
    }
    refusal(users[0].put("shared/app", "v129", &other), 403, "DENIED");
    assert_eq!(users[0].put("shared/app", "old", &other).status(), 201);
    assert_eq!(users[1].status(Method::DELETE, "/v2/shared/app/manifests/old"), 202);
    let old = "localhost/shared/app:old";
    expected.push(json!({"user": "ann", "action": "push", "name": old, "digest": other.digest()}));
    expected.push(json!({"user": "bob", "action": "delete", "name": old}));

    let history = site.run("history --check --json").ok().json();
    let entries = history["entries"].as_array().unwrap();
    let requests = entries.iter().filter_map(|entry| entry["requests"].as_array()).flatten();
    assert_eq!(Vec::<Value>::from_iter(requests.cloned()), expected);
    site.run("history").ok().says(&format!("ann pushed {old}")).says(&format!("bob deleted {old}"));
}

#[test]
fn a_push_borrows_nothing_that_its_user_may_not_read() {
    let (site, mirrored) = Site::with_app();
    let server = serve(&site, "");
    let ann = User(&server, "ann");
    let bob = User(&server, "bob");
    let secret = Image::single("amd64", "secret");
    let unfinished = Image::single("amd64", "unfinished");
    let absent = Image::single("amd64", "absent");
    assert_eq!(ann.push("a/app", "1", &secret).status(), 201);
    for blob in &unfinished.blobs {
        ann.upload("a/app", blob);
    }

    // What bob may not read gets the very answers of what the store lacks.
    for image in [&absent, &secret, &unfinished, &mirrored.children[0]] {
        let layer = image.layer();
        let blob = format!("/v2/b/app/blobs/{layer}");
        for from in ["", "&from=a/app", "&from=b/app", "&from=org/app"] {
            assert_eq!(
                bob.status(Method::POST, &format!("/v2/b/app/blobs/uploads/?mount={layer}{from}")),
                202
            );
        }
        let index = Image::index(vec![image.clone()]);
        for manifest in [image, &index] {
            let message = refusal(bob.put("b/app", "1", manifest), 400, "MANIFEST_BLOB_UNKNOWN");
            assert!(message.ends_with("has not been pushed to b/app"), "{message}");
        }
        assert!(
            refusal(bob.put("b/app", "1", &index), 400, "MANIFEST_BLOB_UNKNOWN").contains(&image.digest())
        );
        // Knowing a manifest's bytes does not lend its layers.
        bob.upload("b/app", &image.raw());
        refusal(bob.put("b/app", "1", &index), 400, "MANIFEST_BLOB_UNKNOWN");
        for method in [Method::HEAD, Method::GET, Method::DELETE] {
            assert_eq!(bob.status(method, &blob), 404);
        }
        assert_ne!(bob.status(Method::HEAD, &format!("/v2/a/app/blobs/{layer}")), 200);
    }

    assert_eq!(bob.push("b/app", "1", &secret).status(), 201);
    for (from, image) in [("a/app", &secret), ("a/app", &unfinished)] {
        let mount = format!("/v2/a/copy/blobs/uploads/?mount={}&from={from}", image.layer());
        assert_eq!(ann.status(Method::POST, &mount), 201);
    }
    assert_eq!(ann.put("a/other", "1", &secret).status(), 201);
}

#[test]
fn a_user_who_may_only_write_can_push_an_index_and_tag_it_again() {
    let site = Site::new();
    let server = serve(&site, "");
    let user = User(&server, "drop");
    let image = Image::multi(&["amd64", "arm64"], "app");
    assert_eq!(user.push("drop/app", "1", &image).status(), 201);
    assert_eq!(user.put("drop/app", "2", &image).status(), 201);
    refusal(user.put("drop/other", "1", &image), 400, "MANIFEST_BLOB_UNKNOWN");
}

#[test]
fn an_upload_belongs_to_the_user_who_began_it() {
    let site = Site::new();
    let server = serve(&site, "");
    let ann = User(&server, "ann");
    let upload = header(&ann.send(Method::POST, "/v2/shared/app/blobs/uploads/", b""), "location");
    assert_eq!(ann.send(Method::PATCH, &upload, b"blob").status(), 202);
    let finish = format!("{upload}?digest={}", digest("blob"));
    for method in [Method::GET, Method::PATCH, Method::PUT, Method::DELETE] {
        refusal(User(&server, "bob").send(method, &finish, b""), 404, "BLOB_UPLOAD_UNKNOWN");
    }
    assert_eq!(ann.status(Method::PUT, &finish), 201);
}

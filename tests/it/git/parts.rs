//! Submodules and Git LFS objects: fetched, checked, carried and served.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

const TRACKED: &str = "*.bin filter=lfs diff=lfs merge=lfs -text\n";

fn oid(content: &str) -> String {
    hex::encode(Sha256::digest(content))
}

fn pointer(content: &str) -> String {
    format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n",
        oid(content),
        content.len()
    )
}

fn module(path: &str, url: &str) -> String {
    format!("[submodule \"{path}\"]\r\n\tpath = {path} ; a comment\r\n\tURL = \"{url}\"\r\n")
}

/// Gives an upstream an LFS server at `path`, whose downloads need the header that its batch API names.
fn lfs_server(upstream: &Upstream, path: &str, contents: &[&str]) {
    let mut hrefs = BTreeMap::new();
    for content in contents {
        hrefs.insert(oid(content), upstream.put(&format!("/storage/{}", oid(content)), content.to_string()));
    }
    upstream.spoil("/storage/", |request, reply| {
        if request.header("x-ticket") == "granted" { reply } else { Reply::new(403, "") }
    });
    upstream.spoil(&format!("{path}/objects/batch"), move |request, _| {
        let asked: Value = serde_json::from_slice(&request.body).unwrap();
        let offer = |object: &Value| match hrefs.get(object["oid"].as_str().unwrap()) {
            Some(href) => {
                let download = json!({"href": href, "header": {"X-Ticket": "granted"}});
                json!({"oid": object["oid"], "size": object["size"], "actions": {"download": download}})
            }
            None => json!({"oid": object["oid"], "error": {"code": 404, "message": "no such object"}}),
        };
        let objects = Vec::from_iter(asked["objects"].as_array().unwrap().iter().map(offer));
        Reply::new(200, json!({"objects": objects}).to_string())
    });
}

fn post_batch(server: &Server, lfs_url: &str, operation: &str, content: &str) -> reqwest::blocking::Response {
    let path = format!("/git/{}/objects/batch", lfs_url[7..].replace(':', "_"));
    let body = json!({"operation": operation, "objects": [{"oid": oid(content), "size": content.len()}]});
    server.request(reqwest::Method::POST, &path).json(&body).send().unwrap()
}

/// Whether a client of the mirror gets this LFS object of the repository that upstream has at `url`.
fn serves(server: &Server, url: &str, content: &str) -> bool {
    let answer = post_batch(server, &format!("{url}.git/info/lfs"), "download", content);
    let answer: Value = answer.json().unwrap_or_default();
    let href = answer["objects"][0]["actions"]["download"]["href"].as_str();
    href.is_some_and(|href| server.body(href.strip_prefix(&server.url).unwrap()) == content.as_bytes())
}

/// `top` has `lib` by a relative URL, at a commit that is no tip. `lib` has `deep` by an absolute URL. Both
/// `top` and `deep` have an LFS object.
struct Family {
    upstream: Upstream,
    sandbox: Sandbox,
    top: Repository,
    deep: Repository,
    deep_commit: String,
}

impl Family {
    fn new() -> Self {
        let upstream = Upstream::start();
        let [top, lib, deep] =
            ["/team/top", "/team/lib", "/other/deep"].map(|path| Repository::at(&upstream, path));
        lfs_server(&upstream, "/team/top.git/info/lfs", &["top's data"]);
        lfs_server(&upstream, "/other/deep.git/info/lfs", &["deep's data"]);
        let deep_commit =
            deep.commit("main", &[(".gitattributes", TRACKED.into()), ("a/b.bin", pointer("deep's data"))]);
        let lib_commit = lib.commit(
            "main",
            &[(".gitmodules", module("deep", &deep.url)), ("deep", format!("@ {deep_commit}"))],
        );
        lib.commit("main", &[("later", "")]);
        let files = [
            // Of two sections with one path, Git takes the later.
            (
                ".gitmodules",
                "[submodule \"old\"]\npath = vendor/lib\nurl = ../gone\n".to_owned()
                    + &module("vendor/lib", "../lib"),
            ),
            ("vendor/lib", format!("@ {lib_commit}")),
            // Git ignores the overlong line.
            (
                "charts/.gitattributes",
                format!("{TRACKED}plain.bin -filter\n*.bin -filter {}\n", "x".repeat(2048)),
            ),
            ("charts/db/data.bin", pointer("top's data")),
            // Git LFS leaves these alone, and upstream has no such objects.
            ("charts/plain.bin", pointer("unset")),
            ("outside.bin", pointer("not tracked")),
        ];
        top.commit("main", &files);
        let family = Self { upstream, sandbox: Sandbox::new(), top, deep, deep_commit };
        family.list("");
        family
    }

    fn list(&self, keys: &str) {
        self.sandbox.list("git", &[&format!("{{url: '{}', {keys}}}", self.top.url)]);
    }

    fn assert_served(&self, store: &str) {
        let server = self.sandbox.serve(&format!("--store {store}"));
        assert!(server.git_clone(&self.deep.url, &self.deep_commit, Some(1)).is_some());
        assert!(
            serves(&server, &self.top.url, "top's data") && serves(&server, &self.deep.url, "deep's data")
        );
        assert!(!serves(&server, &self.top.url, "deep's data"));
        self.sandbox.run(&format!("preflight --store {store} --registry {}", server.url)).ok();
    }
}

#[test]
fn nested_submodules_and_lfs_objects_cross_the_gap_and_outlast_gc() {
    let family = Family::new();
    let sandbox = &family.sandbox;
    for command in [
        "download",
        "gc --unlisted --yes",
        "export --listed -o all.tar",
        "import all.tar --store far",
        "gc --unlisted --imported --all --yes --store far",
        "verify --store far",
        "preflight --imported --store far",
    ] {
        sandbox.run(command).ok();
    }
    family.assert_served("far");
    family.upstream.forget_requests();
    sandbox.run("download --locked").ok();
    assert!(family.upstream.requests("/").is_empty());

    let server = sandbox.serve("--store far");
    assert_eq!(post_batch(&server, &format!("{}.git/info/lfs", family.top.url), "upload", "x").status(), 403);
    sandbox.run("node-config --for git --url http://repo.example:5000 --store far --root out").ok();
    let host = family.upstream.host();
    let rewrite = format!(
        "[url \"http://repo.example:5000/git/{}/\"]\ninsteadOf = \"http://{host}/\"",
        host.replace(':', "_")
    );
    assert!(sandbox.read("out/etc/stowage/gitconfig").contains(&rewrite));

    std::fs::remove_file(sandbox.path(&format!("far/blobs/sha256/{}", oid("deep's data")))).unwrap();
    sandbox.run("preflight --imported --store far").exits(1);
    sandbox.run("preflight --store far").exits(1).says("its submodule vendor/lib/deep");
    sandbox
        .run(&format!("preflight --registry {}", server.url))
        .exits(1)
        .says("its submodule vendor/lib/deep");
    sandbox.run("download --store far").ok();
    family.assert_served("far");
}

#[test]
fn what_was_left_out_is_red_once_it_is_wanted_and_a_download_mends_it() {
    for (keys, missing) in [("lfs: false", "LFS"), ("submodules: false", "its submodule vendor/lib")] {
        let family = Family::new();
        let sandbox = &family.sandbox;
        family.list(keys);
        for command in ["download", "export --listed -o all.tar", "import all.tar --store far"] {
            sandbox.run(command).ok();
        }
        sandbox.run("preflight --imported --store far").ok();
        let server = sandbox.serve("");
        let checks = ["preflight --store store".to_owned(), format!("preflight --registry {}", server.url)];
        for check in &checks {
            family.list(keys);
            sandbox.run(check).ok();
            family.list("");
            sandbox.run(check).exits(1).says(missing);
        }
        sandbox.write("far.json", sandbox.run("list --inventory --store far").stdout);
        for command in
            ["download --locked", "export -o new.tar --since far.json", "import new.tar --store far"]
        {
            sandbox.run(command).ok();
        }
        family.assert_served("far");
    }
}

#[test]
fn a_record_with_no_note_of_its_parts_is_checked_by_its_trees() {
    let family = Family::new();
    let sandbox = &family.sandbox;
    family.list("lfs: false, submodules: false");
    sandbox.run("download").ok();
    // An earlier release wrote no such note.
    let index = sandbox.read("store/index.json");
    assert!(index.contains("parts\\\""));
    sandbox.write("store/index.json", index.replace("parts\\\"", "other\\\""));
    for command in ["export --listed -o all.tar", "import all.tar --store far"] {
        sandbox.run(command).ok();
    }
    sandbox.run("preflight --imported --store far").exits(1).says("LFS");
    family.list("");
    sandbox.run("preflight --store store").exits(1).says("LFS");
    let server = sandbox.serve("");
    sandbox.run(&format!("preflight --registry {}", server.url)).exits(1).says("LFS");
    sandbox.run("download").ok();
    family.assert_served("store");
}

#[test]
fn a_part_that_cannot_be_had_fails_the_entry_and_names_the_key() {
    for (part, way_out) in [("/storage/", "`lfs: false`"), ("deep/git-upload-pack", "`submodules: false`")] {
        let family = Family::new();
        family.upstream.spoil(part, |_, reply| reply.flipped());
        family.sandbox.run("download --retries 0").exits(1).says(way_out);
        assert!(family.sandbox.names().is_empty());
    }
    let family = Family::new();
    let link = format!("@ {}", family.deep_commit);
    family.top.commit("main", &[(".gitmodules", module("lib", "/home/ann/lib")), ("lib", link)]);
    family.sandbox.run("download").exits(1).says("`/home/ann/lib` is not the URL of a server");
}

#[test]
fn ssh_urls_are_fetched_over_https_and_rewritten_and_a_login_stays_on_its_host() {
    let [home, away] = [Upstream::start(), Upstream::start()];
    let top = Repository::at(&home, "/top");
    let commit = Repository::at(&away, "/mirror/team/lib.git").commit("main", &[("file", "lib")]);
    let plain = Repository::at(&away, "/plain");
    plain.commit("main", &[("file", "lib")]);
    lfs_server(&away, "/large", &["data"]);
    let modules = [
        ("a", "git@git.example:team/lib.git"),
        ("b", "ssh://git@git.example:22/team/lib.git"),
        ("c", &plain.url),
        ("d", "ssh://bob:hunter2@git.example/team/lib.git"),
    ];
    let mut files = Vec::from_iter(modules.iter().map(|(path, _)| (*path, format!("@ {commit}"))));
    files.push((".gitmodules", modules.iter().map(|(path, url)| module(path, url)).collect()));
    files.push((".lfsconfig", format!("[lfs]\nurl = {}\n", away.url("/large"))));
    files.extend([(".gitattributes", TRACKED.to_owned()), ("x.bin", pointer("data"))]);
    top.commit("main", &files);
    let sandbox = Sandbox::new();
    sandbox.list("git", &[&top.url.replace("://", "://ann:secret@")]);
    // The mirrors are the only places that are asked.
    let rules = [("https://git.example".to_owned(), away.url("/mirror")), (away.url(""), away.url(""))];
    let rules = rules.into_iter().chain([(home.url(""), home.url("").replace("://", "://ann:secret@"))]);
    let flags = String::from_iter(rules.map(|(from, to)| format!(" --mirror {from}={to}")));
    sandbox.run(&format!("download --mirrors-only{flags}")).ok();
    assert!(home.requests("/").iter().any(|request| !request.header("authorization").is_empty()));
    assert!(away.requests("/").iter().all(|request| request.header("authorization").is_empty()));

    let server = sandbox.serve("");
    assert!(server.git_clone("https://git.example/team/lib.git", &commit, None).is_some());
    assert!(post_batch(&server, &away.url("/large"), "download", "data").text().unwrap().contains("href"));
    sandbox.run(&format!("preflight --registry {}", server.url)).ok();
    sandbox.run("node-config --for git --url http://repo.example:5000 --root out").ok();
    let config = sandbox.read("out/etc/stowage/gitconfig");
    for start in ["git@git.example:", "ssh://git@git.example:22/"] {
        assert!(config.contains(&format!("/git/git.example/\"]\ninsteadOf = \"{start}\"")), "{config}");
    }
    let told = String::from_utf8(server.body("/node.json")).unwrap();
    assert!(told.contains("ssh://git@git.example:22/") && !told.contains("hunter2"), "{told}");
    let metadata = sandbox.path("out/etc/stowage/gitconfig").metadata().unwrap();
    assert_eq!(std::os::unix::fs::PermissionsExt::mode(&metadata.permissions()) & 0o777, 0o600);
}

#[test]
fn lfs_objects_that_need_a_login_mark_a_public_repository() {
    let family = Family::new();
    family.upstream.spoil("top.git/info/lfs", |request, reply| {
        if request.header("authorization").is_empty() { Reply::new(401, "") } else { reply }
    });
    family.sandbox.list("git", &[&family.top.url.replace("://", "://ann:secret@")]);
    family.sandbox.run("download").ok();
    assert!(family.sandbox.read("store/index.json").contains("\"needs_login"));
}

#[test]
fn record_fetches_no_submodule_unasked_and_its_list_says_so() {
    let family = Family::new();
    let sandbox = Sandbox::new();
    let recorder = sandbox.record(&format!("--allow {0} --plain-http {0}", family.upstream.host()));
    assert!(recorder.git_clone(&family.top.url, "refs/heads/main", None).is_some());
    assert!(serves(&recorder, &family.top.url, "top's data"));
    recorder.stop();
    assert!(family.upstream.requests("/team/lib").is_empty());
    sandbox.run("preflight --store store").ok();
}

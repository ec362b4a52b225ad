use reqwest::Method;
use serde_json::{Value, json};

use super::{Site, header, refusal, text};
use crate::bundle::fixture::{listed, snapshot};
use crate::support::{Image, OCI_MANIFEST, descriptor, digest, noise, push, send, tar, upload};

#[test]
fn a_pushed_image_is_served_at_once_and_outlives_gc_and_a_restart() {
    let (site, _) = Site::with_app();
    let own = Image::multi(&["amd64", "arm64"], "own");
    let server = site.serve("--allow-push");
    assert_eq!(header(&push(&server, "site/own", "1", &own), "docker-content-digest"), own.digest());
    assert_eq!(server.pull("site/own:1", "arm64"), own.children[1].digest());
    assert_eq!(Vec::from_iter(site.names().into_keys()), ["localhost/site/own:1", "quay.io/org/app:1"]);

    site.run("gc --unlisted").ok();
    site.run("verify").ok();
    drop(server);
    assert_eq!(site.serve("").pull("site/own:1", "amd64"), own.children[0].digest());
}

#[test]
fn chunks_must_come_in_order_and_hash_to_the_digest() {
    let site = Site::new();
    let blob = noise(5, 3000);
    let server = site.serve("--allow-push --max-upload 3000");
    let begin = || header(&send(&server, Method::POST, "/v2/a/blobs/uploads/", b""), "location");
    let chunk = |at: &str, range: &str, bytes: &[u8]| {
        server.request(Method::PATCH, at).header("content-range", range).body(bytes.to_vec()).send().unwrap()
    };

    let at = begin();
    assert_eq!(header(&chunk(&at, "0-999", &blob[..1000]), "range"), "0-999");
    for range in ["0-999", "2000-2999", "1000-1001", "x"] {
        refusal(chunk(&at, range, &blob[1000..2000]), 416, "BLOB_UPLOAD_INVALID");
    }
    assert_eq!(header(&server.get(&at), "range"), "0-999");
    refusal(server.get(&at.replace("/a/", "/b/")), 404, "BLOB_UPLOAD_UNKNOWN");
    let done = send(&server, Method::PUT, &format!("{at}?digest={}", digest(&blob)), &blob[1000..]);
    assert_eq!(server.body(&header(&done, "location")), blob);
    refusal(server.get(&at), 404, "BLOB_UPLOAD_UNKNOWN");

    let mount = |blob: &[u8]| {
        send(&server, Method::POST, &format!("/v2/b/blobs/uploads/?mount={}&from=a", digest(blob)), b"")
    };
    assert_eq!(server.body(&header(&mount(&blob), "location")), blob);
    let unknown = mount(b"unknown");
    assert_eq!(send(&server, Method::DELETE, &header(&unknown, "location"), b"").status(), 204);

    refusal(
        send(&server, Method::PUT, &format!("{}?digest={}", begin(), digest("right")), b"wrong"),
        400,
        "DIGEST_INVALID",
    );
    refusal(upload(&server, "a", &noise(6, 3001)), 413, "SIZE_INVALID");
    let count = |folder| std::fs::read_dir(site.path(folder)).unwrap().count();
    assert_eq!((count("store/blobs/sha256"), count("store/.stowage/ingest")), (1, 0));
}

#[test]
fn a_manifest_is_taken_only_whole() {
    let site = Site::new();
    let own = Image::single("amd64", "own");
    let server = site.serve("--allow-push");
    let put = |selector: &str, bytes: &[u8]| {
        send(&server, Method::PUT, &format!("/v2/own/manifests/{selector}"), bytes)
    };

    refusal(put("1", &own.raw()), 400, "MANIFEST_BLOB_UNKNOWN");
    refusal(put("1", &Image::index(vec![own.clone()]).raw()), 400, "MANIFEST_BLOB_UNKNOWN");
    refusal(put("1", b"{}"), 400, "MANIFEST_INVALID");
    refusal(push(&server, "own", &digest("other"), &own), 400, "DIGEST_INVALID");
    let mut lying = own.clone();
    lying.json["layers"][0]["size"] = 1.into();
    refusal(put("1", &lying.raw()), 400, "MANIFEST_BLOB_UNKNOWN");
    assert!(site.names().is_empty());
}

#[test]
fn nothing_mirrored_can_be_replaced_hidden_or_deleted() {
    let (site, app) = Site::with_app();
    site.add_images(&[("registry.k8s.io/coredns/coredns:1", &app)], "");
    let server = site.serve("--allow-push");
    let own = Image::single("amd64", "own");
    let before = site.read("store/index.json");

    for repo in ["org/app", "localhost/org/app", "coredns"] {
        assert!(refusal(push(&server, repo, "1", &own), 403, "DENIED").contains("mirrored"));
    }
    refusal(send(&server, Method::PUT, "/v2/quay.io/org/app/manifests/1", &own.raw()), 403, "DENIED");
    refusal(send(&server, Method::PUT, "/v2/org/app/manifests/2?ns=quay.io", &own.raw()), 403, "DENIED");
    for path in [
        "manifests/1".to_owned(),
        format!("manifests/{}", app.digest()),
        format!("blobs/{}", app.children[0].layer()),
    ] {
        refusal(send(&server, Method::DELETE, &format!("/v2/org/app/{path}"), b""), 405, "UNSUPPORTED");
    }
    for selector in ["patched", &own.digest(), &format!("{}.sig", app.digest().replace(':', "-"))] {
        assert!(refusal(push(&server, "org/app", selector, &own), 403, "DENIED").contains("mirrored"));
    }
    assert_eq!(site.read("store/index.json"), before);
}

#[test]
fn deleting_a_tag_leaves_its_manifest_and_deleting_that_takes_all_its_tags() {
    let site = Site::new();
    let own = Image::multi(&["amd64"], "own");
    let server = site.serve("--allow-push");
    for tag in ["1", "2"] {
        assert_eq!(push(&server, "own", tag, &own).status(), 201);
    }
    let path = |selector: &str| format!("/v2/own/manifests/{selector}");
    let delete = |selector: &str| send(&server, Method::DELETE, &path(selector), b"");
    let answers = || ["1", "2", &own.digest()].map(|selector| server.get(&path(selector)).status() == 200);

    assert_eq!(delete("1").status(), 202);
    assert_eq!(answers(), [false, true, true]);
    refusal(delete(&own.children[0].digest()), 403, "DENIED");
    assert_eq!(delete(&own.digest()).status(), 202);
    assert_eq!(answers(), [false, false, false]);
    refusal(delete("2"), 404, "MANIFEST_UNKNOWN");
}

#[test]
fn referrers_are_listed_and_filtered() {
    let site = Site::new();
    let own = Image::single("amd64", "own");
    let server = site.serve("--allow-push");
    push(&server, "own", "1", &own);
    upload(&server, "own", b"{}");
    let referrers = |query: &str| server.get(&format!("/v2/own/referrers/{}{query}", own.digest()));
    assert_eq!(referrers("").json::<Value>().unwrap()["manifests"], json!([]));

    let listed = ["application/spdx+json", "application/vnd.example.signature"].map(|kind| {
        let manifest =
            json!({"schemaVersion": 2, "mediaType": OCI_MANIFEST, "artifactType": kind, "layers": [],
            "config": descriptor("application/vnd.oci.empty.v1+json", b"{}"), "subject": own.descriptor(),
            "annotations": {"by": "us"}})
            .to_string();
        let put = send(
            &server,
            Method::PUT,
            &format!("/v2/own/manifests/{}", digest(&manifest)),
            manifest.as_bytes(),
        );
        assert_eq!(header(&put, "oci-subject"), own.digest());
        let mut listed = descriptor(OCI_MANIFEST, manifest.as_bytes());
        (listed["artifactType"], listed["annotations"]) = (kind.into(), json!({"by": "us"}));
        listed
    });
    assert_eq!(referrers("").json::<Value>().unwrap()["manifests"].as_array().unwrap().len(), 2);
    let filtered = referrers("?artifactType=application/spdx+json");
    assert_eq!(header(&filtered, "oci-filters-applied"), "artifactType");
    assert_eq!(filtered.json::<Value>().unwrap()["manifests"], json!([listed[0]]));
    assert_eq!(text(&server, "/v2/own/tags/list"), r#"{"name":"own","tags":["1"]}"#);
}

#[test]
fn pushes_without_a_password_are_for_loopback_only() {
    Site::new().run("serve --listen 0.0.0.0:0 --allow-push").exits(2).says("add --htpasswd");
}

#[test]
fn a_pushed_architecture_is_not_asked_of_what_clients_missed() {
    let (site, _) = Site::with_app();
    let server = site.serve("--allow-push");
    assert_eq!(push(&server, "site/own", "1", &Image::multi(&["s390x"], "own")).status(), 201);
    let list: Value = serde_saphyr::from_str(&text(&server, "/misses.yml")).unwrap();
    assert_eq!(list["architectures"], json!(["amd64", "arm64"]));
}

#[test]
fn a_burst_of_pushes_into_a_large_store_outlives_a_kill() {
    let site = Site::new();
    let old = Image::single("amd64", "old");
    let new = Image::multi(&["amd64", "arm64"], "new");
    let server = site.serve("--allow-push");
    let journal = site.path("store/stowage-pushes.jsonl");
    assert_eq!(push(&server, "site/app", "0", &old).status(), 201);
    let mut tags = 1;
    // The server is stopped before the look, since it would soon fold the journal in.
    let pid = rustix::process::Pid::from_child(&server.child);
    let signal = |signal| rustix::process::kill_process(pid, signal).unwrap();
    while tags < 110 || !journal.exists() {
        assert!(tags < 1000, "no push was journalled");
        signal(rustix::process::Signal::CONT);
        let put = send(&server, Method::PUT, &format!("/v2/site/app/manifests/{tags}"), &old.raw());
        assert_eq!(put.status(), 201);
        if tags == 105 {
            assert_eq!(push(&server, "site/app", "0", &new).status(), 201);
            assert_eq!(server.pull("site/app:0", "arm64"), new.children[1].digest());
        }
        signal(rustix::process::Signal::STOP);
        tags += 1;
    }
    drop(server);

    let held = || listed(&site, "store");
    assert_eq!((held().len(), &held()["localhost/site/app:0"]["digest"]), (tags, &new.digest().into()));
    assert_eq!(site.serve("").pull(&format!("site/app:{}", tags - 1), "amd64"), old.digest());

    // A copy in a bucket or an archive has the journal's pushes too.
    let files = snapshot(&site.path("store")).into_keys();
    let files =
        Vec::from_iter(files.map(|name| (std::fs::read(site.path("store").join(&name)).unwrap(), name)));
    for (bytes, name) in files.iter() {
        site.bucket().put(&format!("copy/{name}"), bytes.clone());
    }
    site.run("gc --store s3://bucket/copy").ok();
    site.run("verify --store s3://bucket/copy").ok();
    for (prefix, store) in [("", "bare"), ("store/", "named")] {
        let named = Vec::from_iter(files.iter().map(|(bytes, name)| (format!("{prefix}{name}"), bytes)));
        let archive = tar(&Vec::from_iter(named.iter().map(|(name, bytes)| (&**name, &bytes[..]))));
        site.write("copy.tar", archive).run(&format!("import copy.tar --store {store}")).ok();
    }
    for store in ["s3://bucket/copy", "bare", "named"] {
        assert_eq!(listed(&site, store).len(), tags, "{store}");
    }
    site.run("remove localhost/site/app:1 --store s3://bucket/copy").ok();
    assert_eq!(listed(&site, "s3://bucket/copy").len(), tags - 1);

    site.run("gc").ok();
    site.run("verify").ok();
    drop(site.serve("--allow-push"));
    assert_eq!((site.names().len(), journal.exists()), (tags, false));
    site.run("history --check").ok();
}

#[test]
fn what_one_replica_has_taken_is_no_miss_at_another() {
    for store in ["store", "s3://bucket/site"] {
        let site = Site::new();
        site.bucket();
        let [one, other] = [(); 2].map(|()| site.serve(&format!("--allow-push --store {store}")));
        for tag in ["1", "2", "3", "4"] {
            let image = Image::single("amd64", tag);
            assert_eq!(push(&one, "site/app", tag, &image).status(), 201);
            assert_eq!(other.body(&format!("/v2/site/app/manifests/{tag}")), image.raw());
        }
    }
}

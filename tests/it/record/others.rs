//! Files, Helm repositories and Git.

use reqwest::Method;
use serde_json::{Value, json};

use super::Rehearsal;
use crate::support::Repository;
use crate::support::{chart, digest, elf};

#[test]
fn files_are_recorded_as_they_were_asked_for() {
    let it = Rehearsal::new();
    for path in ["/a b+c.sh", "/probed", "/get", "/x86_64/tool", "/aarch64/tool"] {
        it.upstream.put(path, path);
    }
    it.upstream.put("/program", elf("amd64"));
    let server = it.record();
    let root = format!("/files/{}", it.segment());
    let paths = ["x86_64/tool", "a%20b%2Bc.sh", "get?v=1", "program"].map(|path| format!("{root}/{path}"));
    let bodies = paths.clone().map(|path| server.body(&path));
    let probed = server.request(Method::HEAD, &format!("{root}/probed")).send().unwrap();
    assert_eq!(probed.headers()["content-length"], "7");
    for path in ["absent", "get?v=${secret}", "x/..%2Fget", ""] {
        assert_eq!(server.get(&format!("{root}/{path}")).status(), 404, "{path}");
    }
    assert_eq!(server.get("/deb/debian-12/pool/a_1_all.deb").status(), 404);
    let summary = server.stop();
    assert!(summary.contains("/program for arm64: it is an executable for amd64"), "{summary}");
    assert!(summary.contains(&format!("the site needs:\n  {}\n\n", it.upstream.url("/probed"))), "{summary}");
    assert_eq!(
        it.entries(),
        [
            "http://HOST/${machine}/tool  # guess: only amd64 was pulled",
            "http://HOST/a%20b%2Bc.sh",
            "http://HOST/get?v=1",
            "http://HOST/program",
        ]
    );
    let program = it.upstream.url("/program");
    it.site.write(
        super::LIST,
        it.site.read(super::LIST).replace(&program, &format!("{{url: '{program}', arch: [amd64]}}")),
    );
    let far = it.travel("");
    assert_eq!(paths.map(|path| far.body(&path)), bodies);
    assert_eq!(far.body(&format!("{root}/aarch64/tool")), b"/aarch64/tool");
}

fn helm_repository(it: &Rehearsal, folder: &str, versions: &[&str]) {
    let release = |version: &&str| {
        let archive = chart("web", version, &[("values.yaml", folder)]);
        let url = it.upstream.put(&format!("/releases/{folder}/{version}/archive.tgz"), archive.clone());
        json!({"name": "web", "version": version, "appVersion": "1.10", "digest": &digest(archive)[7..], "urls": [url]})
    };
    let index = json!({"apiVersion": "v1", "entries": {"web": Vec::from_iter(versions.iter().map(release))}});
    it.upstream.put(&format!("/{folder}/index.yaml"), index.to_string());
}

#[test]
fn helm_sees_every_version_and_only_those_that_it_pulls_are_recorded() {
    let it = Rehearsal::new();
    helm_repository(&it, "stable", &["3.0.0", "2.0.0", "1.0.0"]);
    helm_repository(&it, "rival", &["1.0.0"]);
    it.upstream.remove("/releases/stable/3.0.0");
    let server = it.record();
    let root = format!("/helm/{}", it.segment());
    let index: Value = server.get(&format!("{root}/stable/index.yaml")).json().unwrap();
    let releases = index["entries"]["web"].as_array().unwrap();
    assert_eq!(
        (releases.len(), &releases[2]["appVersion"], &releases[2]["urls"]),
        (3, &json!("1.10"), &json!(["web-1.0.0.tgz"]))
    );
    let paths = ["stable", "rival"].map(|folder| format!("{root}/{folder}/web-1.0.0.tgz"));
    let archives = paths.clone().map(|path| server.body(&path));
    assert_ne!(archives[0], archives[1]);
    for absent in
        ["stable/web-3.0.0.tgz", "stable/web-4.0.0.tgz", "stable/web-1.0.0.tgz.prov", "none/index.yaml"]
    {
        assert_eq!(server.get(&format!("{root}/{absent}")).status(), 404, "{absent}");
    }
    server.stop();
    assert_eq!(
        it.entries(),
        ["rival", "stable"]
            .map(|folder| format!(r#"{{repo: "http://HOST/{folder}", name: "web", version: "1.0.0"}}"#))
    );
    let far = it.travel("--locked");
    assert_eq!(paths.map(|path| far.body(&path)), archives);
}

#[test]
fn a_listed_chart_is_not_repeated_and_is_served_without_its_source() {
    let it = Rehearsal::new();
    helm_repository(&it, "stable", &["1.1.0"]);
    it.site
        .list("charts", &[&format!("{{repo: '{}', name: web, version: 1.x}}", it.upstream.url("/stable"))]);
    it.site.run("download").ok();
    it.upstream.remove("/");
    let server = it.record();
    for file in ["index.yaml", "web-1.1.0.tgz"].iter() {
        server.body(&format!("/helm/{}/stable/{file}", it.segment()));
    }
    assert_eq!(it.entries(), [""; 0]);
}

#[test]
fn the_refs_that_git_fetches_are_recorded_and_stay_at_their_pins() {
    let it = Rehearsal::new();
    let repository = Repository::at(&it.upstream, "/team/addons");
    let url = it.upstream.url("/team/addons");
    let [first, second, third] = ["1", "2", "3"].map(|text| repository.commit("main", &[("file", text)]));
    repository.tag("v1", &first);
    repository.commit("other", &[("file", "other")]);
    let server = it.record();
    server.body(&format!("/git/{}/team/addons/info/refs?service=git-upload-pack", it.segment()));
    assert_eq!(it.entries(), [""; 0]);
    let clones = |server: &crate::support::Server| {
        ["refs/tags/v1", &second, "HEAD"].map(|asked| server.git_clone(&url, asked, None).unwrap().commit)
    };
    let expected = [first, second.clone(), third];
    assert_eq!(clones(&server), expected);
    repository.commit("main", &[("file", "4")]);
    assert_eq!(clones(&server), expected);
    assert!(server.git_clone(&it.upstream.url("/none"), &second, None).is_none());
    server.stop();
    let mut refs = [&second, "HEAD", "main", "v1"];
    refs.sort_unstable();
    assert_eq!(
        it.entries(),
        refs.map(|name| format!(r#"{{url: "http://HOST/team/addons", refs: ["{name}"]}}"#))
    );
    assert_eq!(clones(&it.travel("--locked")), expected);
}

#[test]
fn a_ref_into_history_that_a_client_has_is_recorded_although_nothing_is_asked_for() {
    let it = Rehearsal::new();
    let repository = Repository::at(&it.upstream, "/addons");
    let url = it.upstream.url("/addons");
    let [first, second, _] = ["1", "2", "3"].map(|text| repository.commit("main", &[("file", text)]));
    repository.tag("v1", &first);
    repository.commit("other", &[("file", "other")]);
    let server = it.record();
    let refs =
        || Vec::from_iter(it.entries().iter().map(|entry| entry.split('"').nth(3).unwrap().to_owned()));
    server.git_clone(&url, "HEAD", Some(1)).unwrap();
    assert_eq!(refs(), ["HEAD", "main"]);
    server.git_clone(&url, "HEAD", None).unwrap();
    assert_eq!(refs(), ["HEAD", "main", "v1"]);
    repository.tag("v2", &second);
    server.body(&format!("/git/{}/addons/info/refs?service=git-upload-pack", it.segment()));
    assert_eq!(refs(), ["HEAD", "main", "v1", "v2"]);
}

#[test]
fn a_url_without_its_query_or_with_a_slash_is_a_file_of_its_own() {
    let it = Rehearsal::new();
    for path in ["/q", "/q/"].iter() {
        it.upstream.put(path, "");
    }
    it.upstream.spoil("/q", |request, _| {
        crate::support::Reply::new(200, format!("{}?{}", request.path, request.query))
    });
    let asked = ["/q?v=1", "/q", "/q/"];
    let bodies = |server: crate::support::Server| {
        asked.map(|path| server.get(&format!("/files/{}{path}", it.segment())).text().unwrap())
    };
    assert_eq!(bodies(it.record()), ["/q?v=1", "/q?", "/q/?"]);
    assert_eq!(bodies(it.travel("--locked")), ["/q?v=1", "/q?", "/q/?"]);
}

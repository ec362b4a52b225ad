//! `preflight --cluster`, and names that have the mirror's own host in front.

use serde_json::{Value, json};

use super::{BOTH, Mirror, findings, missing, warnings};
use crate::scan::deployment;
use crate::support::*;

const NONE: [&str; 0] = [];

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "apps"});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn pod(name: &str, image: &str) -> Value {
    object("v1", "Pod", name, json!({"containers": [{"name": "app", "image": image}]}))
}

fn node(arch: &str) -> Value {
    let labels = json!({"kubernetes.io/arch": arch, "kubernetes.io/os": "linux"});
    let status = json!({"nodeInfo": {"architecture": arch, "operatingSystem": "linux"}});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": arch, "labels": labels}, "status": status})
}

/// Writes a whole cluster with a node of each architecture, and returns the flags that check it.
fn cluster(sandbox: &Sandbox, objects: &[Value]) -> String {
    let account = json!({"name": "default", "namespace": "kube-system"});
    let mut items = vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": "u1"}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}),
        pod("base", Mirror::IMAGE),
    ];
    items.extend(BOTH.map(node));
    items.extend_from_slice(objects);
    sandbox.write("cluster.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    format!("--cluster --from cluster.json --sandbox-image {}", Mirror::IMAGE)
}

/// The flags that check a server, and those that check its store.
fn targets(server: &Server) -> [String; 2] {
    [format!("--registry {}", server.url), format!("--store store --strip-prefix {}", server.host())]
}

#[test]
fn manifests_that_name_the_mirror_pass_against_it_and_no_other_host_does() {
    let mirror = Mirror::downloaded("");
    let sandbox = &mirror.sandbox;
    let server = sandbox.serve("");
    let check = |image: String| {
        sandbox.pipe(&format!("preflight --manifests - --registry {}", server.url), deployment(&image))
    };
    check(format!("{}/{}", server.host(), Mirror::IMAGE)).ok();
    check(format!("{}/org/app:v1", server.host())).ok();
    check(format!("{}/quay.io/org/app:v2", server.host())).exits(1);
    check(format!("127.0.0.1:1/{}", Mirror::IMAGE)).exits(1).says("--strip-prefix 127.0.0.1:1");
    check("other.example/org/app:v1".into()).exits(1);
}

#[test]
fn pods_are_checked_on_each_architecture_that_they_may_land_on() {
    let mirror = Mirror::downloaded("--arch arm64");
    let sandbox = &mirror.sandbox;
    let server = sandbox.serve("");
    let mut pinned = pod("pinned", &format!("{}/org/app:v1", server.host()));
    pinned["spec"]["nodeSelector"] = json!({"kubernetes.io/arch": "arm64"});
    let flags = cluster(sandbox, &[pinned]);
    for (target, reason) in targets(&server).iter().zip(["not-served", "not-stored"]) {
        let run = sandbox.run(&format!("preflight --json {flags} {target}")).exits(1);
        assert_eq!(findings(&run, "missing"), [format!("quay.io/org/app:v1 amd64 {reason}")]);
        assert!(run.json()["missing"][0]["found_in"].to_string().contains("Pod/apps/base"));
        assert_eq!(warnings(sandbox, &format!("{flags} {target} --arch arm64")), NONE);
    }
    let unstated = missing(sandbox, &format!("{flags} --arch arm64"));
    assert_eq!(unstated, [format!("{}/org/app:v1 arm64 not-stored", server.host())]);
}

#[test]
fn a_pushed_image_passes_and_another_registrys_fails_until_it_is_ignored() {
    let mirror = Mirror::downloaded("");
    let sandbox = &mirror.sandbox;
    let server = sandbox.serve("--allow-push");
    assert_eq!(push(&server, "team/own", "v1", &Image::multi(&BOTH, "own")).status(), 201);
    let pods =
        [pod("own", &format!("{}/team/own:v1", server.host())), pod("far", "site.example/team/own:v1")];
    let flags = format!("{} --registry {} --arch amd64", cluster(sandbox, &pods), server.url);
    let all = format!("{flags} --junit junit.xml --sarif sarif.json");
    assert_eq!(missing(sandbox, &all), ["site.example/team/own:v1 amd64 not-served"]);
    for file in ["junit.xml", "sarif.json"] {
        assert!(sandbox.read(file).contains("Pod/apps/far"), "{file}");
    }
    assert_eq!(warnings(sandbox, &format!("{flags} --ignore site.example/*")), NONE);
}

#[test]
fn what_is_not_known_and_what_fails_now_are_red() {
    let mirror = Mirror::downloaded("");
    let sandbox = &mirror.sandbox;
    cluster(sandbox, &[]);
    assert_eq!(missing(sandbox, "--from cluster.json"), ["sandbox-image - unresolved"]);
    sandbox.write("pods.json", json!({"kind": "List", "items": [pod("a", Mirror::IMAGE)]}).to_string());
    assert!(missing(sandbox, "--from pods.json").contains(&"partial-read - unresolved".to_owned()));

    let mut waiting = pod("waiting", Mirror::IMAGE);
    let state = json!({"waiting": {"reason": "ImagePullBackOff"}});
    waiting["status"] =
        json!({"containerStatuses": [{"name": "app", "image": Mirror::IMAGE, "state": state}]});
    assert_eq!(missing(sandbox, &cluster(sandbox, &[waiting])), ["quay.io/org/app:v1 - failing-now"]);
    sandbox.run("preflight --from cluster.json -r requirements").exits(2);
}

#[test]
fn a_running_build_that_the_tag_no_longer_gives_is_a_warning() {
    let mirror = Mirror::downloaded("");
    let sandbox = &mirror.sandbox;
    let server = sandbox.serve("");
    let moved = ["quay.io/org/app:v1 - source-changed"];
    for (build, expected) in
        [(mirror.image.digest(), &NONE[..]), (Image::multi(&BOTH, "old").digest(), &moved)]
    {
        let mut running = pod("running", Mirror::IMAGE);
        let status =
            json!({"name": "app", "image": Mirror::IMAGE, "imageID": format!("quay.io/org/app@{build}")});
        running["status"] = json!({"phase": "Running", "containerStatuses": [status]});
        let flags = cluster(sandbox, &[running]);
        for target in targets(&server) {
            assert_eq!(warnings(sandbox, &format!("{flags} {target}")), expected, "{target}");
        }
    }
}

#[test]
fn a_deployers_source_passes_only_where_its_url_leads_to_what_the_mirror_has() {
    let mirror = Mirror::downloaded("");
    let sandbox = &mirror.sandbox;
    let upstream = Upstream::start();
    let repository = Repository::at(&upstream, "/team/addons");
    repository.commit("main", &[("file", "one")]);
    upstream.push("charts/db:1.2.0", &oci_chart("db", "1.2.0"));
    let oci = format!("{}/charts/db", upstream.host());
    let lists = format!(
        "components:\n  more:\n    git: [{{url: '{}', refs: [main]}}]\n    charts: [{{ref: 'oci://{oci}', version: 1.2.0}}]\n",
        repository.url
    );
    sandbox.write("more/app.yml", lists).run("download -r more").ok();
    let server = sandbox.serve("");
    let git = format!("{}/git/{}", server.url, repository.url[7..].replace(':', "_"));
    let charts = format!("{}/charts", server.url);
    let registry = format!("{}/charts", server.host());
    for (url, chart, revision, is_served) in [
        (&git, None, "main", true),
        (&git, None, "other", false),
        (&repository.url, None, "main", false),
        (&git.replace("http:", "https:").replace(server.host(), "other.example"), None, "main", false),
        (&charts, Some("web"), "1.x", true),
        (&charts, Some("web"), "2.x", false),
        (&"http://other.example/charts".to_owned(), Some("web"), "1.x", false),
        (&registry, Some("db"), "1.x", true),
        (&registry, Some("db"), "1.3.0", false),
    ] {
        let mut source = json!({"repoURL": url, "targetRevision": revision});
        source[if chart.is_some() { "chart" } else { "path" }] = chart.unwrap_or(".").into();
        let application = object("argoproj.io/v1alpha1", "Application", "web", json!({"source": source}));
        let flags = cluster(sandbox, &[application]);
        for target in targets(&server) {
            let run = sandbox.run(&format!("preflight {flags} {target}"));
            if is_served {
                run.ok()
            } else {
                run.exits(1).says("Application/apps/web")
            };
        }
    }
}

#[test]
fn a_manifests_chart_on_the_mirror_is_asked_for_as_it_is_written() {
    let mirror = Mirror::downloaded("");
    let sandbox = &mirror.sandbox;
    let server = sandbox.serve("");
    for (version, expected) in [("1.0.0", 0), ("2.0.0", 1)] {
        let source =
            json!({"repoURL": format!("{}/charts", server.url), "chart": "web", "targetRevision": version});
        let application = object("argoproj.io/v1alpha1", "Application", "web", json!({"source": source}));
        sandbox.write("deploy/app.yaml", application.to_string());
        let run = sandbox
            .run(&format!("preflight --json --manifests deploy --arch amd64 --registry {}", server.url));
        assert_eq!(run.json()["checked"]["charts"], 1);
        let unserved =
            findings(&run, "missing").into_iter().filter(|finding| finding.ends_with("not-served"));
        assert_eq!(unserved.count(), expected);
    }
}

#[test]
fn an_old_revision_must_be_there_and_a_commit_may_be_in_a_branchs_history() {
    let mirror = Mirror::downloaded("");
    let sandbox = &mirror.sandbox;
    let upstream = Upstream::start();
    let repository = Repository::at(&upstream, "/team/addons");
    let earlier = repository.commit("main", &[("file", "one")]);
    repository.commit("main", &[("file", "two")]);
    let unlisted = repository.commit("other", &[("file", "three")]);
    let list = format!("components:\n  more:\n    git: [{{url: '{}', refs: [main]}}]\n", repository.url);
    sandbox.write("more/app.yml", list).run("download -r more").ok();
    let server = sandbox.serve("");
    let url = format!("{}/git/{}", server.url, repository.url[7..].replace(':', "_"));
    let source = json!({"repoURL": url, "targetRevision": "main", "path": "."});
    for (commit, is_served) in [(earlier, true), (unlisted, false)] {
        let mut application = object("argoproj.io/v1alpha1", "Application", "web", json!({"source": source}));
        application["status"] = json!({"history": [{"source": source, "revision": commit}]});
        let flags = cluster(sandbox, &[application]);
        for target in targets(&server) {
            let run = sandbox.run(&format!("preflight {flags} {target}"));
            if is_served {
                run.ok()
            } else {
                run.exits(1).says("only a rollback")
            };
        }
    }
}

#[test]
fn a_range_passes_only_if_a_tag_in_it_matches_the_filter() {
    let mirror = Mirror::downloaded("");
    let sandbox = &mirror.sandbox;
    let server = sandbox.serve("--allow-push");
    assert_eq!(push(&server, "team/own", "1.0.0", &Image::multi(&BOTH, "own")).status(), 201);
    for (filter, code) in [("^1", 0), ("-rc", 1)] {
        let url = format!("oci://{}/team/own", server.host());
        let spec = json!({"url": url, "ref": {"semver": ">=1.0.0-0", "semverFilter": filter}});
        let flags = cluster(sandbox, &[object("source.toolkit.fluxcd.io/v1", "OCIRepository", "own", spec)]);
        for target in targets(&server) {
            sandbox.run(&format!("preflight {flags} {target}")).exits(code);
        }
    }
}

#[test]
fn a_file_without_a_kind_that_the_note_has_must_show_that_it_is_gone() {
    let mirror = Mirror::downloaded("");
    let sandbox = &mirror.sandbox;
    let template = json!({"spec": {"containers": [{"name": "app", "image": "yearly:1"}]}});
    let job =
        object("batch/v1", "CronJob", "yearly", json!({"jobTemplate": {"spec": {"template": template}}}));
    let source = json!({"source": {"repoURL": "https://git.example/a"}});
    let application = object("argoproj.io/v1alpha1", "Application", "web", source);
    let sync = "cluster sync --name north --from cluster.json";
    for (used, api_version, kind) in
        [(job, "batch/v1", "CronJob"), (application, "apiextensions.k8s.io/v1", "CustomResourceDefinition")]
    {
        cluster(sandbox, &[used]);
        sandbox.run(sync).ok();
        cluster(sandbox, &[]);
        let command = format!("kubectl get --raw /apis/{api_version}/{}s >>", kind.to_lowercase());
        for _ in 0..2 {
            sandbox.run(sync).exits(1).says(&command).says("only added");
        }
        let empty = json!({"apiVersion": api_version, "kind": format!("{kind}List"), "items": []});
        sandbox.write("cluster.json", format!("{}{empty}", sandbox.read("cluster.json")));
        sandbox.run(sync).ok();
    }
}

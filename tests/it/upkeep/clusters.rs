//! `cluster sync`, and what its notes keep from `gc` and `remove`.

use std::time::{Duration, SystemTime};

use reqwest::Method;
use serde_json::{Value, json};

use crate::bundle::fixture::*;
use crate::support::{Image, Repository, chart, digest, push, send};

const PRUNE: &str = "gc --unlisted --yes";

fn object(api_version: &str, kind: &str, name: &str, spec: Value, status: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "apps"});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

/// A pod, which has started if `build` is given.
fn pod(name: &str, image: &str, build: Option<&str>) -> Value {
    let status = build.map(|build| json!({"name": "main", "image": image, "imageID": build}));
    let status = json!({"phase": "Running", "containerStatuses": Vec::from_iter(status)});
    object(
        "v1",
        "Pod",
        name,
        json!({"nodeName": "node", "containers": [{"name": "main", "image": image}]}),
        status,
    )
}

/// A Deployment that has been restarted: its template and its old ReplicaSet name the same tag.
fn restarted_deployment(image: &str, build: &str) -> [Value; 3] {
    let template = json!({"spec": {"containers": [{"name": "main", "image": image}]}});
    let deployment = object("apps/v1", "Deployment", "web", json!({"template": template}), json!({}));
    let mut set =
        object("apps/v1", "ReplicaSet", "web-1", json!({"replicas": 0, "template": template}), json!({}));
    set["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "web", "controller": true}]);
    [deployment, set, pod("web", image, Some(build))]
}

/// Writes all of the cluster with this id as `kubectl get -o json` prints it.
fn write_cluster(site: &Site, file: &str, id: &str, objects: &[Value]) {
    let labels = json!({"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux"});
    let node_status = json!({
        "nodeInfo": {"architecture": "amd64", "operatingSystem": "linux"},
        "images": [{"names": ["registry.k8s.io/pause:3.10"]}],
    });
    let mut items = vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": id}}),
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node", "labels": labels}, "status": node_status}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "kube-system"}}),
        pod("unheld", "quay.io/not/in-the-store:1", None),
    ];
    items.extend_from_slice(objects);
    site.write(file, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
}

fn sync(site: &Site, objects: &[Value]) -> Value {
    write_cluster(site, "cluster.json", "1111", objects);
    site.run("cluster sync --name north --from cluster.json --json").ok().json()
}

fn set_age(site: &Site, file: &str, age: Duration) {
    let file = std::fs::File::options().write(true).open(site.path(file)).unwrap();
    file.set_modified(SystemTime::now() - age).unwrap();
}

/// Makes the lists name only an image that nothing else uses.
fn unlist_all(site: &Site) {
    let other = site.upstream.push("other:1", &image(40, 10));
    site.write("requirements/app.yml", format!("components: {{app: {{images: ['{other}']}}}}"));
    site.run("download").ok();
}

/// A site whose store has these images, which the lists no longer name.
fn site_with(images: &[&str]) -> Site {
    let site = Site::new();
    let publish = |name: &&str| site.upstream.push(name, &Image::multi(&["amd64", "arm64"], name));
    site.write("extra.txt", Vec::from_iter(images.iter().map(publish)).join("\n"));
    site.run("download -r extra.txt --lock extra.lock").ok();
    unlist_all(&site);
    site
}

#[test]
fn a_prune_keeps_the_tag_and_the_running_build_by_any_of_its_digests() {
    for sort in ["index", "manifest", "config", "unknown"] {
        let site = Site::new();
        let sbom = site.add_referrers();
        let next = site.update();
        unlist_all(&site);
        let platform = &site.app.children[0];
        let build = match sort {
            "index" => site.name(&format!("team/app@{}", site.app.digest())),
            "manifest" => site.name(&format!("team/app@{}", platform.digest())),
            "config" => digest(&platform.blobs[0]),
            _ => digest("an index that is gone"),
        };
        site.run("gc --unlisted --dry-run").ok().says("knows of no cluster");
        sync(&site, &[pod("web", &site.name("team/app:v1"), Some(&build))]);
        site.run(PRUNE).ok().says("Pod/apps/web").says("`north` was read less than a minute ago");

        assert!(!site.blob(&site.pinned.digest()).exists(), "{sort}");
        assert!(site.blob(&sbom.digest()).exists(), "{sort}");
        let server = site.serve("");
        assert_eq!(server.pull("team/app:v1", "arm64"), next.children[1].digest());
        let by_digest = format!("team/app@{}", site.app.digest());
        assert_eq!(server.pull(&by_digest, "arm64"), site.app.children[1].digest());
        site.run("preflight --store store").ok();
        site.run("list --why team/app:v1").ok().says("in the cluster `north`");

        sync(&site, &[pod("web", &site.name("team/app:v1"), Some(&next.digest()))]);
        site.run(PRUNE).ok();
        assert!(!site.blob(&site.app.digest()).exists() && !site.blob(&sbom.digest()).exists());
        site.run("cluster forget north").ok();
        assert_eq!(site.run(&format!("{PRUNE} --json")).ok().json()["clusters"], json!([]));
        assert_eq!(site.held("store"), ["other:1"]);
        site.run("history --check").ok().says("cluster sync --name north").says("cluster forget north");
    }
}

#[test]
fn an_old_revision_keeps_the_build_that_its_pods_ran() {
    let site = Site::new();
    let name = site.name("team/app:v1");
    let second = site.update();
    let third = image(4, 100);
    site.upstream.push("team/app:v1", &third);
    site.run("download --update").ok();
    unlist_all(&site);

    sync(&site, &restarted_deployment(&name, &third.digest()));
    let report = site.run("gc --unlisted --dry-run --json").ok().json();
    assert_eq!(report["kept_for_clusters"].as_array().unwrap().len(), 3, "no read has seen what it ran");

    sync(&site, &[pod("web", &name, Some(&second.digest()))]);
    for _ in 0..2 {
        sync(&site, &restarted_deployment(&name, &third.digest()));
    }
    site.run(PRUNE).ok();
    assert!(site.blob(&second.digest()).exists() && !site.blob(&site.app.digest()).exists());
    sync(&site, &[pod("web", &name, Some(&third.digest()))]);
    site.run(PRUNE).ok();
    assert!(!site.blob(&second.digest()).exists());
}

#[test]
fn names_with_the_mirror_in_front_and_deleted_pushes_are_kept() {
    let site = site_with(&["team/exact:1", "team/short:1", "team/unused:1"]);
    let own = image(20, 100);
    let server = site.serve("--allow-push");
    assert_eq!(push(&server, "site/own", "1", &own).status(), 201);
    assert_eq!(send(&server, Method::DELETE, "/v2/site/own/manifests/1", b"").status(), 202);
    let exact = format!("mirror.example:5000/{}/team/exact:1", site.upstream.host().replace(':', "_"));
    let pods = [
        pod("exact", &exact, None),
        pod("short", "mirror.example/team/short:1", None),
        pod("own", "mirror.example/site/own:1", Some(&own.digest())),
        pod("mistyped", "Not A Name", None),
    ];
    write_cluster(&site, "cluster.json", "1111", &pods);
    site.run("cluster sync --from cluster.json").ok().says("`cluster-1111`");
    assert_eq!(site.run("gc --json").ok().json()["kept_for_clusters"][0]["cluster"], "cluster-1111");
    site.run(PRUNE).ok();
    assert_eq!(site.held("store"), ["other:1", "team/exact:1", "team/short:1"]);
    assert_eq!(site.serve("").pull(&format!("site/own@{}", own.digest()), "arm64"), own.children[1].digest());
}

#[test]
fn the_charts_and_git_refs_of_a_deployer_are_kept() {
    let site = Site::new();
    let repository = Repository::at(&site.upstream, "/team/fleet");
    let deployed = repository.commit("main", &[("file", "one")]);
    repository.commit("unused", &[("file", "two")]);
    let publish = |version| {
        let url = site.upstream.put(&format!("/web-{version}.tgz"), chart("web", version, &[]));
        json!({"url": url})
    };
    let charts = ["0.8.0", "0.9.0", "1.2.0", "2.0.0"].map(publish);
    let git = json!([{"url": repository.url, "refs": ["main", "unused"]}]);
    site.write(
        "requirements/app.yml",
        json!({"components": {"app": {"charts": charts, "git": git}}}).to_string(),
    );
    site.run("download").ok();
    unlist_all(&site);

    let flux = |kind, name, spec, status| object("source.toolkit.fluxcd.io/v1", kind, name, spec, status);
    let url = format!("https://mirror.example/git/{}/team/fleet.git", site.upstream.host().replace(':', "_"));
    let chart =
        json!({"chart": "web", "version": "1.x", "sourceRef": {"kind": "HelmRepository", "name": "all"}});
    let commit = json!({"artifact": {"revision": format!("main@sha1:{deployed}")}});
    let sources = [
        flux("HelmRepository", "all", json!({"url": "https://mirror.example/charts"}), json!({})),
        flux("HelmChart", "web", chart, json!({"artifact": {"revision": "0.9.0"}})),
        flux("GitRepository", "fleet", json!({"url": url, "ref": {"branch": "main"}}), commit),
    ];
    sync(&site, &sources);
    site.run(PRUNE).ok();
    let branch = "http://team/fleet@refs/heads/main";
    assert_eq!(
        site.held("store"),
        ["other:1", branch, "localhost/charts/web:0.9.0", "localhost/charts/web:1.2.0"]
    );
}

#[test]
fn a_partial_or_older_read_only_adds() {
    let site = site_with(&["whole:1", "partial:1", "older:1", "unused:1"]);
    let running = |name: &str| [pod("web", &site.name(name), None)];
    sync(&site, &running("whole:1"));
    site.write("pods.json", json!({"kind": "List", "items": running("partial:1")}).to_string());
    site.run("cluster sync --from pods.json").exits(2).says("--name");
    site.run("cluster sync --name north --from pods.json").exits(1).says("only added");
    write_cluster(&site, "old.json", "1111", &running("older:1"));
    set_age(&site, "old.json", Duration::from_secs(3600));
    assert_eq!(site.run("cluster sync --from old.json --json").exits(1).json()["effect"], "older");
    site.run(PRUNE).ok().says("Its last read was partial");
    assert_eq!(site.held("store"), ["older:1", "other:1", "partial:1", "whole:1"]);

    sync(&site, &running("whole:1"));
    site.run(PRUNE).ok().never_says("partial,");
    assert_eq!(site.held("store"), ["other:1", "whole:1"]);
}

#[test]
fn an_old_file_that_was_copied_or_piped_only_adds() {
    let site = site_with(&["web:1"]);
    sync(&site, &[pod("web", &site.name("web:1"), None)]);
    write_cluster(&site, "old.json", "1111", &[]);
    let mut old: Value = serde_json::from_str(&site.read("old.json")).unwrap();
    old["items"][1]["status"]["conditions"] =
        json!([{"type": "Ready", "lastHeartbeatTime": "2020-01-02T03:04:05Z"}]);
    site.write("old.json", old.to_string());
    site.run("cluster sync --from old.json").exits(1).says("a newer read");
    site.pipe("cluster sync --from -", old.to_string()).exits(1).says("a newer read");
    site.run(PRUNE).ok();
    assert_eq!(site.held("store"), ["other:1", "web:1"]);
}

#[test]
fn a_sync_that_finds_nothing_new_moves_only_the_time() {
    let site = site_with(&["web:1", "db:1"]);
    let day = Duration::from_secs(24 * 3600);
    write_cluster(&site, "first.json", "1111", &[pod("web-a", &site.name("web:1"), None)]);
    set_age(&site, "first.json", 40 * day);
    site.run("cluster sync --name north --from first.json").ok();
    site.run("gc").ok().says("was read 40 days ago");

    let before = (site.read("store/index.json"), snapshot(&site.path("store/blobs")));
    assert_eq!(sync(&site, &[pod("web-b", &site.name("web:1"), None)])["changed"], false);
    assert_eq!((site.read("store/index.json"), snapshot(&site.path("store/blobs"))), before);
    site.run("cluster list").ok().says("less than a minute");

    write_cluster(&site, "between.json", "1111", &[]);
    set_age(&site, "between.json", day);
    site.run("cluster sync --name north --from between.json").exits(1).says("a newer read");
    site.run(PRUNE).ok();
    assert_eq!(site.held("store"), ["other:1", "web:1"]);
}

#[test]
fn two_clusters_of_one_name_each_keep_their_note() {
    let site = site_with(&["a:1", "b:1", "b:2"]);
    let sync_as = |id: &str, image: &str| {
        write_cluster(&site, "cluster.json", id, &[pod("web", &site.name(image), None)]);
        site.run("cluster sync --name admin --from cluster.json --json").ok().json()["cluster"]["name"]
            .clone()
    };
    assert_eq!(sync_as("1111", "a:1"), "admin");
    assert_eq!(sync_as("2222", "b:1"), "admin-2222");
    assert_eq!(sync_as("2222", "b:2"), "admin-2222");
    site.run(PRUNE).ok();
    assert_eq!(site.held("store"), ["a:1", "b:2", "other:1"]);

    site.run("cluster forget admin").ok();
    assert_eq!(sync_as("2222", "b:2"), "admin-2222");
    site.run("cluster forget admin").exits(2).says("admin-2222");
}

#[test]
fn remove_and_the_prune_say_what_clusters_use_before_they_ask() {
    let site = site_with(&["web:1", "db:1", "unused:1"]);
    site.pipe("gc --unlisted", "n\n").exits(1).says("knows of no cluster");
    sync(&site, &["web:1", "db:1"].map(|name| pod("web", &site.name(name), None)));
    site.pipe("gc --unlisted", "n\n").exits(1).says("`north` was read");

    let remove = |name: &str| format!("remove {}", site.name(name));
    site.run(&remove("unused:1")).ok();
    site.run(&remove("web:1")).exits(2).says("Pod/apps/web").says("--yes");
    site.pipe(&remove("web:1"), "n\n").exits(1);
    let preview = site.run(&format!("{} --dry-run --json", remove("web:1"))).ok().json();
    assert_eq!(preview["in_use"][0]["cluster"], "north");
    site.pipe(&remove("web:1"), "y\n").ok();
    site.run(&format!("{} --yes", remove("db:1"))).ok();
    assert!(!site.held("store").iter().any(|name| name == "web:1" || name == "db:1"));
}

#[test]
fn a_copy_has_the_notes_and_their_loss_stops_gc() {
    let site = site_with(&["web:1"]);
    let pods = [pod("web", &site.name("web:1"), None)];
    sync(&site, &pods);
    site.seed_far();
    for store in ["new", "far"] {
        site.run(&format!("import store --store {store}")).ok();
        site.run(&format!("{PRUNE} --store {store}")).ok();
        assert_eq!(site.held(store), ["other:1", "web:1"]);
    }

    flip(&site.blob(&site.state_parts("store")["clusters"]), 30);
    site.run(PRUNE).exits(1).says("the clusters' notes").says("verify --repair");
    site.run("verify --repair").exits(1).says("the clusters' notes");
    site.run(PRUNE).exits(1).says("cluster sync");
    sync(&site, &pods);
    site.run(&format!("{PRUNE} --accept-loss")).ok();
    assert_eq!(site.held("store"), ["other:1", "web:1"]);
}

//! The charts and artifacts that Flux takes from the mirror's registry: what `preflight` says and `gc` keeps.

use serde_json::{Value, json};

use super::{Mirror, missing};
use crate::support::*;

fn flux(kind: &str, spec: Value, status: Value) -> Value {
    let metadata = json!({"name": "one", "namespace": "kube-system"});
    json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

/// The objects that install version 1.0.0 of a chart from a registry.
fn chart_from(repository: &str, name: &str) -> [Value; 2] {
    let spec =
        json!({"chart": name, "version": "1.0.0", "sourceRef": {"kind": "HelmRepository", "name": "one"}});
    [
        flux("HelmRepository", json!({"url": repository, "type": "oci"}), json!({})),
        flux("HelmChart", spec, json!({"artifact": {"revision": "1.0.0"}})),
    ]
}

/// Writes a whole cluster of one node.
fn write_cluster(sandbox: &Sandbox, objects: &[Value]) {
    let metadata = json!({"name": "default", "namespace": "kube-system"});
    let node = json!({"nodeInfo": {"architecture": "amd64", "operatingSystem": "linux"}});
    let pod = json!({"containers": [{"name": "app", "image": Mirror::IMAGE}]});
    let mut items = vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": "u1"}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}, "status": node}),
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}),
    ];
    items.extend_from_slice(objects);
    sandbox.write("cluster.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
}

/// The flags that check that cluster against a server, and against its store.
fn checks(server: &Server) -> [String; 2] {
    let targets =
        [format!("--registry {}", server.url), format!("--store store --strip-prefix {}", server.host())];
    targets.map(|target| format!("--from cluster.json --sandbox-image {} {target}", Mirror::IMAGE))
}

/// Downloads a component that the mirror's own lists do not have.
fn download_more(mirror: &Mirror, component: Value) {
    mirror.sandbox.write("more/app.yml", json!({"components": {"more": component}}).to_string());
    mirror.sandbox.run("download -r more").ok();
}

/// Notes the cluster, and drops all that only `download_more` has listed.
fn sync_and_prune(sandbox: &Sandbox) {
    sandbox.run("cluster sync --from cluster.json").ok();
    sandbox.run("gc --unlisted --yes").ok();
}

fn fleet(content: &str) -> Image {
    let layer = ("application/vnd.cncf.flux.content.v1.tar+gzip", content.as_bytes());
    artifact(("application/vnd.cncf.flux.config.v1+json", "{}"), layer)
}

#[test]
fn a_prune_keeps_a_chart_that_is_held_as_an_image_or_under_another_name() {
    for is_listed_as_image in [true, false] {
        let mirror = Mirror::downloaded("");
        let sandbox = &mirror.sandbox;
        let upstream = Upstream::start();
        let name = upstream.push("org/helm:1.0.0", &oci_chart("db", "1.0.0"));
        let url = format!("oci://{}/org/helm", upstream.host());
        let as_chart = json!({"charts": [{"ref": url, "name": "db", "version": "1.0.0"}]});
        download_more(&mirror, if is_listed_as_image { json!({"images": [name]}) } else { as_chart });
        let server = sandbox.serve("");
        let repository = format!("oci://{}/{}/org", server.host(), upstream.host().replace(':', "_"));
        write_cluster(sandbox, &chart_from(&repository, "helm"));
        let [_, of_store] = checks(&server);
        sandbox.run(&format!("preflight {of_store}")).ok();
        sync_and_prune(sandbox);
        sandbox.run(&format!("preflight {of_store}")).ok();
    }
}

#[test]
fn a_ranges_filter_decides_which_tag_is_needed_and_kept() {
    let mirror = Mirror::downloaded("");
    let sandbox = &mirror.sandbox;
    let upstream = Upstream::start();
    let tags = ["1.0.0-rc.1", "1.1.0-rc.1", "2.0.0"];
    let names = tags.map(|tag| upstream.push(&format!("org/fleet:{tag}"), &fleet(tag)));
    download_more(&mirror, json!({"images": names}));
    let server = sandbox.serve("");
    let source = |filter: &str| {
        let url = format!("oci://{}/org/fleet", server.host());
        let revision = format!("{}@{}", tags[0], fleet(tags[0]).digest());
        let spec = json!({"url": url, "ref": {"semver": ">=0.0.0-0", "semverFilter": filter}});
        [flux("OCIRepository", spec, json!({"artifact": {"revision": revision}}))]
    };
    for flags in checks(&server) {
        write_cluster(sandbox, &source("-beta"));
        sandbox.run(&format!("preflight {flags}")).exits(1).says("OCIRepository/kube-system/one");
        write_cluster(sandbox, &source("-rc"));
        sandbox.run(&format!("preflight {flags}")).ok();
    }
    sync_and_prune(sandbox);
    sandbox.run("list --format names").ok().says(&names[0]).says(&names[1]);
}

#[test]
fn a_source_that_flux_verifies_needs_its_signature() {
    let mirror = Mirror::downloaded("");
    let sandbox = &mirror.sandbox;
    let upstream = Upstream::start();
    let chart = oci_chart("db", "1.0.0");
    let name = upstream.push("org/db:1.0.0", &chart);
    let payload = ("application/vnd.dev.cosign.simplesigning.v1+json", &b"{}"[..]);
    let mut signature = artifact(("application/vnd.oci.image.config.v1+json", "{}"), payload);
    signature.json["layers"][0]["annotations"] = json!({"dev.cosignproject.cosign/signature": "c2lnbmVk"});
    upstream.push(&format!("org/db:{}.sig", chart.digest().replace(':', "-")), &signature);

    for has_signature in [false, true] {
        download_more(&mirror, json!({"images": [{"ref": name, "referrers": has_signature}]}));
        let server = sandbox.serve("");
        let repository = format!("oci://{}/org", server.host());
        let spec = json!({"url": format!("{repository}/db"), "ref": {"tag": "1.0.0"}});
        let by_artifact = vec![flux("OCIRepository", spec, json!({}))];
        for mut objects in [by_artifact, chart_from(&repository, "db").to_vec()] {
            objects.last_mut().unwrap()["spec"]["verify"] = json!({"provider": "cosign"});
            write_cluster(sandbox, &objects);
            for flags in checks(&server) {
                if has_signature {
                    sandbox.run(&format!("preflight {flags}")).ok();
                } else {
                    let found = missing(sandbox, &flags);
                    assert!(found.len() == 1 && found[0].ends_with("never-ready"), "{found:?}");
                }
            }
        }
    }
}

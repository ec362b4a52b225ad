//! Images that an operator puts together from settings in several resources.

use serde_json::json;

use super::*;

fn config_map(name: &str, key: &str, file: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {key: file.to_string()}})
}

#[test]
fn istios_proxy_follows_the_injectors_values_and_each_image_type() {
    let mesh = config_map("istio", "mesh", &json!({"defaultConfig": {"image": {"imageType": "distroless"}}}));
    let annotated = |image_type: &str| {
        let pod = json!({"metadata": {"annotations": {"sidecar.istio.io/proxyImageType": image_type}}});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": pod}})
    };
    // A store that lacks all of Istio's images makes preflight name each.
    let site = Site::new();
    site.put("fleet/all.yaml", &operator("v1")).run("download").ok();
    for (tag, variant, other, expected) in [
        ("1.27.3", "", json!({}), ""),
        ("1.27.1", "", json!({}), "1.27.1"),
        ("1.27.1-debug", "distroless", json!({}), "1.27.1-distroless"),
        ("1.27.3", "", mesh, "1.27.3-distroless"),
        ("1.27.3", "", annotated("debug"), "1.27.3-debug"),
        ("1.27.1", "debug", annotated("default"), "1.27.1 1.27.1-debug"),
    ] {
        let global =
            json!({"hub": "docker.io/istio", "tag": tag, "variant": variant, "proxy": {"image": "proxyv2"}});
        let injector = config_map("istio-sidecar-injector", "values", &json!({"global": global}));
        let istiod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"image": "istio/pilot:1.27.3"}]}});
        site.put("fleet/all.yaml", &format!("{istiod}\n{injector}\n{other}\n"));
        let report = site.run("preflight --json --arch arm64 --store store").exits(1).json();
        let missing = report["missing"].as_array().unwrap().iter();
        let mut red = BTreeSet::from_iter(missing.map(|finding| finding["ref"].as_str().unwrap()));
        assert!(
            red.remove("docker.io/istio/pilot:1.27.3") && red.remove("docker.io/istio/proxyv2:1.27.3"),
            "{red:?}"
        );
        let tags = Vec::from_iter(red.iter().map(|name| name.replace("docker.io/istio/proxyv2:", "")));
        assert_eq!(tags.join(" "), expected, "{tag} {variant} {other}");
    }
}

#[test]
fn a_rule_that_cannot_work_is_refused() {
    for (keys, words) in [("matches: '('", "no regular expression"), ("setting: tag", "NAME.FIELD")] {
        let site = Site::new();
        site.put("requirements/rules.yml", &format!("rules: [{{kind: A, path: spec.a, {keys}}}]"));
        site.run("preflight").exits(2).says("rules.yml:1").says(words);
    }
}

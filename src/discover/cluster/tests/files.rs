//! The forms that files come in, and which of them are whole.

use serde_json::{Value, json};

use super::{list_of, object, pod, pod_spec, read_files, smallest_cluster, usage_with};

#[test]
fn every_way_of_saving_a_cluster_reads_alike() {
    let objects = smallest_cluster();
    let clean = usage_with(&[]);
    assert!(clean.is_whole(), "{clean:?}");
    assert_eq!(clean.id.as_deref(), Some("first"));
    let windows = format!("\u{feff}{}\r\n", list_of(&objects).replace('\n', "\r\n"));
    let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    let one_by_one = Vec::from_iter(objects.iter().map(Value::to_string)).join("\n");
    let rest = list_of(&objects[..3]);
    let untyped = json!({"metadata": objects[3]["metadata"], "spec": objects[3]["spec"]});
    let raw = json!({"kind": "PodList", "apiVersion": "v1", "metadata": {}, "items": [untyped]}).to_string();
    let saved: [&[&[u8]]; 4] =
        [&[windows.as_bytes()], &[&wide], &[one_by_one.as_bytes()], &[raw.as_bytes(), rest.as_bytes()]];
    for files in saved {
        assert_eq!(read_files(files).unwrap(), clean);
    }
}

#[test]
fn a_file_that_is_not_kubectls_json_is_refused_with_its_line() {
    let whole = list_of(&smallest_cluster());
    let trailing = format!("{whole}\nerror: the server went away");
    for (text, message) in [
        ("", "it is empty"),
        (&whole[..whole.len() / 2], "ends too early"),
        (&trailing[..], "this is not JSON"),
        ("apiVersion: v1\nitems: []\n", "0.json:1: this is not JSON"),
        ("{\"items\": [\n{\"spec\": \"hunter2\"}]}", "0.json:2: this is no Kubernetes object"),
        ("\"hunter2\"", "this is no Kubernetes object"),
    ] {
        let error = read_files(&[text.as_bytes()]).unwrap_err();
        assert!(error.to_string().contains(message) && !error.to_string().contains("hunter2"), "{error}");
        assert!(error.hint.unwrap().contains("kubectl get -A -o json"));
    }
}

#[test]
fn a_file_without_one_of_the_witnesses_is_not_whole() {
    for (left_out, lacking) in
        ["namespaces", "service accounts of kube-system", "nodes", "pods"].iter().enumerate()
    {
        let mut objects = smallest_cluster();
        objects.remove(left_out);
        let doubts = read_files(&[list_of(&objects).as_bytes()]).unwrap().doubts;
        assert!(doubts[0].contains(&format!("{lacking}: run `kubectl get")), "{doubts:?}");
    }
}

#[test]
fn a_file_that_points_to_what_it_lacks_is_not_whole() {
    let mut owned = pod("report", "report:1");
    owned["metadata"]["ownerReferences"] = json!([{"apiVersion": "batch/v1", "kind": "Job"}]);
    let seen =
        json!({"spec": {"template": {"spec": pod_spec("agent:1")}}, "status": {"observedGeneration": 1}});
    let mut deployer = pod("repo-server", "argocd:1");
    deployer["metadata"]["labels"] = json!({"app.kubernetes.io/part-of": "argocd"});
    let other_cluster = object("v1", "Namespace", "kube-system", json!({"metadata": {"uid": "second"}}));
    for (extra, doubt) in [
        (owned, "lack jobs.batch"),
        (object("apps/v1", "DaemonSet", "agent", seen.clone()), "lack controllerrevisions.apps"),
        (object("apps/v1", "Deployment", "agent", seen), "lack replicasets.apps"),
        (object("v1", "Namespace", "shop", json!({})), "service accounts of shop"),
        (deployer, "lack customresourcedefinitions"),
        (other_cluster, "more than one cluster"),
        (object("v1", "Pod", "odd", json!({"spec": {"containers": "hunter2"}})), "Pod/kube-system/odd"),
    ] {
        let doubts = usage_with(&[extra]).doubts;
        assert!(doubts.len() == 1 && doubts[0].contains(doubt), "{doubts:?}");
    }
}

#[test]
fn an_installed_deployer_must_be_shown_even_if_it_has_no_object() {
    let list = crate::discover::gitops::lists_in_cluster().next().unwrap();
    let versions =
        json!({"spec": {"versions": [{"name": "v0", "served": false}, {"name": "v1", "served": true}]}});
    let name = format!("{}.{}", list.plural, list.group);
    let definition = [object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, versions)];
    let command = format!("kubectl get --raw /apis/{}/v1/{} >>", list.group, list.plural);
    assert!(usage_with(&definition).doubts[0].contains(&command));

    let cluster = list_of(&[&definition[..], &smallest_cluster()[..]].concat());
    for (token, is_whole) in [("", true), ("more", false)] {
        let api_version = format!("{}/v1", list.group);
        let kind = format!("{}List", list.kind);
        let empty =
            json!({"apiVersion": api_version, "items": [], "kind": kind, "metadata": {"continue": token}});
        assert_eq!(read_files(&[format!("{cluster}{empty}").as_bytes()]).unwrap().is_whole(), is_whole);
    }
}

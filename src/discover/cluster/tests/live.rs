//! Reads from a mock API server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use kube::config::Kubeconfig;
use serde_json::{Value, json};

use super::{pod, smallest_cluster};
use crate::discover::cluster::objects::ObjectList;
use crate::discover::cluster::{Usage, live};
use crate::net::kubernetes::ApiServer;
use crate::util::error::Result;
use crate::util::sync::Shared;

/// Starts a server that answers as the smallest cluster does, unless `answer` has a status and a body for a path.
/// Returns its port, and the heads of the requests that it has had.
fn start(
    mut answer: impl FnMut(&str) -> Option<(u16, Value)> + Send + 'static,
) -> (u16, Arc<Shared<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let requests = Arc::new(Shared::new(Vec::new()));
    let log = Arc::clone(&requests);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(std::io::Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
            let path = head.split(' ').nth(1).unwrap_or_default();
            let (status, body) = answer(path).unwrap_or_else(|| (200, usual_answer(path)));
            let body = body.to_string();
            log.get().push(head);
            let length = body.len();
            let _ = write!(
                stream,
                "HTTP/1.1 {status} X\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{body}"
            );
        }
    });
    (port, requests)
}

fn usual_answer(path: &str) -> Value {
    let Some(list) = ObjectList::built_in().find(|list| path.starts_with(&list.path("v1"))) else {
        return json!({"groups": []});
    };
    page(Vec::from_iter(smallest_cluster().into_iter().filter(|object| object["kind"] == list.kind)), "")
}

fn page(items: Vec<Value>, next: &str) -> Value {
    json!({"metadata": {"continue": next}, "items": items})
}

fn read_as(port: u16, user: &Value, context: Option<&str>) -> Result<Usage> {
    #[allow(deprecated, reason = "it is the provider that the command line installs")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let cluster = json!({"server": format!("http://127.0.0.1:{port}"), "insecure-skip-tls-verify": true});
    let kubeconfig = json!({
        "current-context": "north",
        "clusters": [{"name": "mock", "cluster": cluster}],
        "contexts": [{"name": "north", "context": {"cluster": "mock", "user": "me"}}],
        "users": [{"name": "me", "user": user}],
    });
    live::read(&ApiServer::of_kubeconfig(Kubeconfig::from_yaml(&kubeconfig.to_string()).unwrap(), context)?)
}

fn read(port: u16) -> Result<Usage> {
    read_as(port, &json!({"token": "hunter2"}), None)
}

#[test]
fn pages_are_followed_past_a_busy_server_and_an_expired_token() {
    let mut mishaps = vec![410, 429];
    let (port, requests) = start(move |path| match path.strip_prefix("/api/v1/pods?limit=250")? {
        "" => Some((200, page(vec![pod("a", "first:1")], "a+b="))),
        "&continue=a%2Bb%3D" => Some((mishaps.pop().unwrap_or(200), page(vec![pod("b", "second:1")], ""))),
        _ => Some((400, Value::Null)),
    });
    let usage = read(port).unwrap();
    assert!(usage.is_whole(), "{usage:?}");
    assert_eq!(Vec::from_iter(usage.images.iter().map(|image| image.name.as_str())), ["first:1", "second:1"]);
    let requests = requests.get();
    assert_eq!(requests.iter().filter(|head| head.contains("/pods?limit=250 ")).count(), 2);
    assert!(requests.iter().all(|head| head.starts_with("GET ") && head.contains("Bearer hunter2")));
}

#[test]
fn a_list_that_is_refused_or_never_ends_is_a_doubt_and_the_rest_is_read() {
    for (status, body, doubt) in [
        (403, json!({"message": "not for you"}), "403 Forbidden: not for you"),
        (404, Value::Null, "404"),
        (410, Value::Null, "forgetting its place"),
        (200, json!({"metadata": {}}), "not that of an API server"),
        (200, page(Vec::new(), "again"), "the same page came twice"),
    ] {
        let (port, _) = start(move |path| path.contains("/podtemplates").then(|| (status, body.clone())));
        let usage = read(port).unwrap();
        assert!(
            usage.doubts[0].starts_with("cannot list podtemplates: ") && usage.doubts[0].contains(doubt),
            "{usage:?}"
        );
        assert_eq!((usage.doubts.len(), usage.images.len()), (1, 1));
    }
}

#[test]
fn a_deployers_kind_is_read_in_the_version_that_has_it() {
    let list = ObjectList::of_deployers().find(|list| list.kind == "GitRepository").unwrap();
    for status in [200, 403] {
        let (port, _) = start(move |path| {
            let versions = json!([{"version": "v2"}, {"version": "v1beta1"}]);
            let repository = json!({"spec": {"url": "https://git.example/a", "ref": {"tag": "v1"}}});
            match path.strip_prefix("/apis")?.trim_start_matches('/').trim_start_matches(list.group) {
                "" => Some((200, json!({"groups": [{"name": list.group, "versions": versions}]}))),
                "/v2" => Some((200, json!({"resources": [{"name": "buckets"}]}))),
                "/v1beta1" => Some((200, json!({"resources": [{"name": list.plural}]}))),
                "/v1beta1/gitrepositories?limit=50" => Some((status, page(vec![repository], ""))),
                _ => None,
            }
        });
        let usage = read(port).unwrap();
        assert_eq!((usage.sources.len(), usage.doubts.len()), if status == 200 { (1, 0) } else { (0, 1) });
    }
}

#[test]
fn a_wrong_login_or_context_is_an_error() {
    let (port, _) = start(|_| Some((401, json!({"message": "who are you"}))));
    assert!(read(port).unwrap_err().message.contains("401 Unauthorized: who are you"));
    assert_eq!(read_as(port, &json!({}), Some("nort")).unwrap_err().hint.unwrap(), "did you mean `north`?");
}

#[test]
fn an_exec_plugin_signs_in_and_what_it_prints_is_never_shown() {
    let (port, requests) = start(|_| None);
    let plugin = |script: &str| {
        let version = "client.authentication.k8s.io/v1";
        json!({"exec": {"apiVersion": version, "command": "/bin/sh", "args": ["-c", script], "interactiveMode": "Never"}})
    };
    let credential = r#"echo '{"kind": "ExecCredential", "status": {"token": "hunter2"}}'"#;
    assert!(read_as(port, &plugin(credential), None).unwrap().is_whole());
    assert!(requests.get()[0].contains("Bearer hunter2"));
    for script in [&format!("{credential}; exit 3")[..], "echo '{hunter2'"] {
        let message = read_as(port, &plugin(script), None).unwrap_err().message;
        assert!(message.contains("the exec plugin") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn the_manifests_role_allows_the_lists_that_are_read_and_nothing_else() {
    let text = include_str!("../../../../manifests/kubernetes/cluster-sync/role/role.yaml");
    let role = crate::util::yaml::first(text, "role.yaml").unwrap();
    let mut allowed = Vec::new();
    for rule in role.at("rules").items() {
        let words = |key: &str| Vec::from_iter(rule.at(key).items().iter().filter_map(|item| item.text()));
        assert_eq!(words("verbs"), ["list"]);
        for group in words("apiGroups") {
            allowed.extend(words("resources").into_iter().map(|plural| (group, plural)));
        }
    }
    let lists = ObjectList::built_in().chain(ObjectList::of_deployers());
    assert_eq!(allowed, Vec::from_iter(lists.map(|list| (list.group, list.plural))));
}

//! What the real internet is like: limits, slow links, credentials, proxies, and untidy upstreams.

mod certificates;
mod limits;
mod logins;
mod needs_login;
mod output;
mod proxies;
mod published;
mod tokens;

use base64::Engine;
use serde_json::json;

use crate::support::*;

const DOWNLOAD: &str = "download --arch arm64";

fn encoded(text: &str) -> String {
    base64::engine::general_purpose::STANDARD.encode(text)
}

/// Publishes an image, a file and a chart in a repository, and gives each one's section and entry.
/// `url` is what clients call the upstream.
fn one_of_each(upstream: &Upstream, url: &str) -> [(&'static str, String); 3] {
    upstream.push("team/app:1", &Image::single("arm64", "app"));
    upstream.put("/files/tool", "tool");
    upstream.put("/repo/demo-1.0.0.tgz", chart("demo", "1.0.0", &[]));
    let index = json!({"entries": {"demo": [{"version": "1.0.0", "urls": ["demo-1.0.0.tgz"]}]}});
    upstream.put("/repo/index.yaml", index.to_string());
    [
        ("images", format!("{}/team/app:1", url.rsplit('/').next().unwrap())),
        ("files", format!("{url}/files/tool")),
        ("charts", format!("{{repo: '{url}/repo', name: demo}}")),
    ]
}

/// A download into a new store, with no lock, and with these variables.
fn fresh(sandbox: &Sandbox, flags: &str, variables: &[(&str, &str)]) -> Run {
    let _ = std::fs::remove_dir_all(sandbox.path("store"));
    let _ = std::fs::remove_file(sandbox.path("requirements/stowage.lock"));
    let mut command = sandbox.command(&format!("{DOWNLOAD} {flags}"));
    command.envs(variables.iter().copied());
    Run::of(command)
}

/// The manifests that were asked for by GET.
fn manifest_gets(upstream: &Upstream) -> Vec<String> {
    let all = upstream.requests("/manifests/").into_iter();
    all.filter(|request| request.method == "GET").map(|request| request.path).collect()
}

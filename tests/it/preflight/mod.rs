//! `stowage preflight`

mod ci;
mod cluster;
mod cluster_registry_sources;
mod deep;
mod lists;
mod registry;
mod store;
mod upstream;

use crate::support::*;

const BOTH: [&str; 2] = ["amd64", "arm64"];

/// One of the report's arrays, each finding as `ref arch reason`.
#[track_caller]
fn findings(run: &Run, array: &str) -> Vec<String> {
    let line = |finding: &serde_json::Value| {
        ["ref", "arch", "reason"].map(|key| finding[key].as_str().unwrap_or("-")).join(" ")
    };
    run.json()[array].as_array().unwrap().iter().map(line).collect()
}

/// What a preflight that must fail finds missing.
#[track_caller]
fn missing(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    findings(&sandbox.run(&format!("preflight --json {arguments}")).exits(1), "missing")
}

/// What a preflight that must pass warns of.
#[track_caller]
fn warnings(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    findings(&sandbox.run(&format!("preflight --json {arguments}")).ok(), "warnings")
}

/// Lists and downloads an image, a file and a chart.
struct Mirror {
    sandbox: Sandbox,
    upstream: Upstream,
    image: Image,
    url: String,
}

impl Mirror {
    const IMAGE: &str = "quay.io/org/app:v1";

    fn downloaded(flags: &str) -> Self {
        let sandbox = Sandbox::new();
        let upstream = Upstream::start();
        let image = Image::multi(&BOTH, "app");
        upstream.push("org/app:v1", &image);
        let url = upstream.put("/tool.txt", "tool");
        let values = "image: {repository: quay.io/org/app, tag: v1}";
        let archive = upstream.put("/web-1.0.0.tgz", chart("web", "1.0.0", &[("values.yaml", values)]));
        let list = format!(
            "mirrors: {{quay.io: ['{0}'], 'http://{0}': ['http://{0}']}}\ncomponents:\n  app:\n    images: ['{1}']\n    files: ['{url}']\n    \
             charts: [{{url: '{archive}', name: web, version: 1.0.0}}]\n",
            upstream.host(),
            Self::IMAGE
        );
        sandbox.write("requirements/app.yml", list).run(&format!("download --mirrors-only {flags}")).ok();
        Self { sandbox, upstream, image, url }
    }

    /// Moves the tag and the file on upstream, and pins the new content in the lock alone.
    fn move_pins(&self) {
        self.upstream.push("org/app:v1", &Image::multi(&BOTH, "newer"));
        self.upstream.put("/tool.txt", "newer");
        self.upstream.put("/web-1.0.0.tgz", chart("web", "1.0.0", &[]));
        self.sandbox.run("lock --mirrors-only --update").ok();
    }

    /// The three artifacts on arm64, each with this reason.
    fn all(&self, reason: &str) -> [String; 3] {
        [Self::IMAGE, &self.url, "web:1.0.0"].map(|name| format!("{name} arm64 {reason}"))
    }
}

//! Rendered charts, and Flux, Argo CD and k3s resources. A script stands in for Helm, so these tests
//! are of what Helm is given and what is done with its output; `scripts/interop` has the real one.

mod application_sets;
mod argo;
mod builds;
mod charts;
mod flux;
mod flux_details;
mod flux_operator;
mod flux_verify;
mod helm_details;
mod mirror;
mod sites;
mod unfollowed;
mod unknown_deployers;

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::*;

const LOCK: &str = "requirements/stowage.lock";

struct Site {
    upstream: Upstream,
    sandbox: Sandbox,
}

impl std::ops::Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Site {
    /// Upstream has `web:1` to `web:6`, and the chart `web` 1.0.0 at `/stable`, whose default tag is 1.
    /// The lists name the folder `fleet`.
    fn new() -> Self {
        let site = Self { upstream: Upstream::start(), sandbox: Sandbox::new() };
        for tag in 1..=6 {
            site.upstream.push(&format!("web:{tag}"), &Image::multi(&["amd64", "arm64"], &tag.to_string()));
        }
        site.publish("/stable", &[("1.0.0", "1")]);
        site.program("helm", include_str!("helm.sh")).list("manifests", &["../fleet"]);
        site
    }

    fn program(&self, name: &str, script: &str) -> &Self {
        self.write(&format!("bin/{name}"), script);
        std::fs::set_permissions(self.path(&format!("bin/{name}")), std::fs::Permissions::from_mode(0o755))
            .unwrap();
        self
    }

    fn pod(&self, tag: &str) -> String {
        format!(
            "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n    - image: {}/web:{tag}\n",
            self.upstream.host()
        )
    }

    fn chart(&self, version: &str, tag: &str) -> Vec<u8> {
        chart(
            "web",
            version,
            &[
                ("values.yaml", &format!("tag: {tag}\n")),
                ("six.yaml", "tag: 6\n"),
                ("templates/pod.yaml", &self.pod("@TAG@")),
            ],
        )
    }

    /// Makes a repository of these versions of the chart, each with its default tag.
    fn publish(&self, repository: &str, releases: &[(&str, &str)]) {
        let entries = releases.iter().map(|(version, tag)| {
            json!({"version": version, "urls": [self.upstream.put(&format!("{repository}/web-{version}.tgz"), self.chart(version, tag))]})
        });
        self.upstream.put(
            &format!("{repository}/index.yaml"),
            json!({"entries": {"web": Vec::from_iter(entries)}}).to_string(),
        );
    }

    /// Writes a file in which `URL` and `HOST` stand for upstream's. Each line that starts with `{` is a document.
    fn put(&self, path: &str, text: &str) -> &Self {
        let text = text.replace("URL/", &self.upstream.url("/")).replace("HOST", &self.upstream.host());
        self.write(path, text.replace("}\n{", "}\n---\n{"));
        self
    }

    /// Runs with the stand-ins on `PATH`. A plain `run` has no program at all.
    fn with_tools(&self, arguments: &str) -> Run {
        let mut command = self.command(arguments);
        command.env("PATH", self.path("bin"));
        Run::of(command)
    }

    /// How Helm has been called since this was last asked.
    fn renders(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.path("helm.log")).unwrap_or_default();
        self.write("helm.log", "");
        log.lines().map(str::to_owned).collect()
    }

    /// The tags of `web` that `scan --render fleet` prints.
    #[track_caller]
    fn tags(&self) -> String {
        let run = self.with_tools("scan --render fleet").ok();
        Vec::from_iter(run.stdout.lines().map(|image| image.rsplit(':').next().unwrap())).join(" ")
    }

    /// Each finding of a preflight that must fail, as `name: reason: message`.
    #[track_caller]
    fn red(&self, flags: &str) -> BTreeSet<String> {
        let report = self.run(&format!("preflight --json {flags}")).exits(1).json();
        let text = |finding: &Value| {
            ["ref", "reason", "message"].map(|key| finding[key].as_str().unwrap()).join(": ")
        };
        report["missing"].as_array().unwrap().iter().map(text).collect()
    }

    /// The preflight has just one finding, with these words in it.
    #[track_caller]
    fn red_with(&self, flags: &str, words: &str) {
        let findings = Vec::from_iter(self.red(flags));
        assert!(matches!(&findings[..], [only] if only.contains(words)), "{findings:#?}");
    }
}

fn resource(api: &str, kind: &str, name: &str, body: &str) -> String {
    format!("{{apiVersion: {api}, kind: {kind}, metadata: {{name: {name}, namespace: apps}}, {body}}}\n")
}

fn flux(kind: &str, name: &str, spec: &str) -> String {
    let group = match kind {
        "Kustomization" => "kustomize",
        "HelmRelease" => "helm",
        _ => "source",
    };
    resource(&format!("{group}.toolkit.fluxcd.io/v1"), kind, name, &format!("spec: {{{spec}}}"))
}

/// The repository at `/stable`, and a release of its chart with more keys in its spec.
fn release(more: &str) -> String {
    let chart = "chart: {spec: {chart: web, version: 1.x, sourceRef: {kind: HelmRepository, name: stable}}}";
    flux("HelmRepository", "stable", "url: URL/stable")
        + &flux("HelmRelease", "web", &format!("{chart}, {more}"))
}

/// A Kustomization of a path in the repository that is scanned.
fn applying(name: &str, path: &str, more: &str) -> String {
    flux(
        "Kustomization",
        name,
        &format!("sourceRef: {{kind: GitRepository, name: flux-system}}, path: {path}, {more}"),
    )
}

fn application(name: &str, spec: &str) -> String {
    resource("argoproj.io/v1alpha1", "Application", name, &format!("spec: {{{spec}}}"))
}

//! `stowage outdated`.

mod images;
mod kubernetes;
mod sources;
mod variables;

use serde_json::{Value, json};

use crate::support::*;

const BOTH: &[&str] = &["amd64", "arm64"];

/// A folder of lists, and the one server that they name.
struct World {
    sandbox: Sandbox,
    upstream: Upstream,
}

impl World {
    fn new() -> Self {
        Self { sandbox: Sandbox::new(), upstream: Upstream::start() }
    }

    /// Writes a file, with the server's address in place of `HOST`.
    fn write(&self, path: &str, text: &str) {
        self.sandbox.write(path, text.replace("HOST", &self.upstream.host()));
    }

    /// Writes the one list, whose component `app` has these keys.
    fn app(&self, keys: &str) {
        self.write("requirements/app.yml", &format!("components:\n  app: {{{keys}}}\n"));
    }

    fn push(&self, repository: &str, tags: &[&str], arches: &[&str]) {
        for tag in tags {
            let name = format!("{repository}:{tag}");
            self.upstream.push(&name, &Image::multi(arches, &name));
        }
    }

    /// Serves a Helm repository at `/charts` with these versions of the chart `web`.
    fn publish(&self, versions: &[&str]) {
        let mut releases = Vec::new();
        for version in versions {
            let archive = chart("web", version, &[]);
            let file = format!("web-{version}.tgz");
            releases.push(json!({"version": version, "urls": [file], "digest": digest(&archive)[7..]}));
            self.upstream.put(&format!("/charts/{file}"), archive);
        }
        self.upstream.put("/charts/index.yaml", json!({"entries": {"web": releases}}).to_string());
    }

    fn run(&self, arguments: &str) -> Run {
        self.sandbox.run(&format!("{arguments} --retries 0"))
    }

    /// The answers of a run that ends with `status`.
    #[track_caller]
    fn answers(&self, arguments: &str, status: i32) -> Vec<Value> {
        let document = self.run(&format!("outdated --json {arguments}")).exits(status).json();
        document["upgradables"].as_array().unwrap().clone()
    }

    /// The one answer of a run that succeeds.
    #[track_caller]
    fn only(&self, arguments: &str) -> Value {
        let answers = self.answers(arguments, 0);
        assert_eq!(answers.len(), 1, "{answers:#?}");
        answers[0].clone()
    }
}

/// The newest complete patch, minor and major version, with `-` for none.
fn steps(answer: &Value) -> [&str; 3] {
    ["patch", "minor", "major"].map(|step| answer[step].as_str().unwrap_or("-"))
}

/// Each version that was passed over, with the last part of each name that it lacks, and for which architectures.
fn passed_over(answer: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for passed in answer["passed_over"].as_array().unwrap() {
        for gap in passed["lacks"].as_array().unwrap() {
            let name = gap["name"].as_str().unwrap().rsplit('/').next().unwrap();
            let arches = Vec::from_iter(gap["arches"].as_array().unwrap().iter().filter_map(Value::as_str));
            lines.push(format!("{} {name} {}", passed["version"].as_str().unwrap(), arches.join(",")));
        }
    }
    lines
}

fn doubts(answer: &Value) -> usize {
    answer["not_judged"].as_array().unwrap().len()
}

//! `advisories:` and `stowage audit`, with stand-ins for syft and osv-scanner.

mod databases;
mod gate;
mod matching;

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::*;

/// A sandbox whose lists ask for databases, and the server that has those and all else.
struct Audited {
    sandbox: Sandbox,
    upstream: Upstream,
}

impl Audited {
    fn new(ecosystems: &str) -> Self {
        let audited = Self { sandbox: Sandbox::new(), upstream: Upstream::start() };
        let list = audited.upstream.advisories_list(ecosystems);
        let own = format!("  \"https://files.invalid/\": [\"{}\"]\n", audited.upstream.url("/"));
        audited.sandbox.write("requirements/advisories.yaml", format!("{list}{own}architectures: [amd64]\n"));
        audited.sandbox.install_osv_scanner();
        audited
    }

    fn run(&self, arguments: &str) -> Run {
        let mut command = self.sandbox.command(arguments);
        command.env("PATH", self.sandbox.path("bin")).env("STOWAGE_MIRRORS_ONLY", "1");
        Run::of(command)
    }

    fn install(&self, program: &str, script: &str) {
        let path = format!("bin/{program}");
        self.sandbox.write(&path, format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n"));
        std::fs::set_permissions(self.sandbox.path(&path), std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Lists the program at `path`, in which syft then finds `packages`, and downloads it.
    fn download_program(&self, path: &str, packages: &[Value]) {
        self.upstream.put(&format!("/{path}"), [elf("amd64"), path.into()].concat());
        let list = format!("components:\n  tools:\n    files: [\"https://files.invalid/{path}\"]\n");
        self.sandbox.write("requirements/tools.yaml", list);
        let answer =
            json!({"artifacts": packages, "distro": {}, "descriptor": {"name": "syft", "version": "1.44.0"}});
        self.install("syft", &format!("cat <<'END'\n{answer}\nEND"));
        self.run("download --sbom --mirrors-only").ok();
    }

    fn audit(&self) -> Value {
        self.run("audit --json").ok().json()
    }
}

/// A package in the program `tool`, as syft writes it.
fn package(name: &str, version: &str, purl: &str) -> Value {
    json!({"name": name, "version": version, "purl": purl, "locations": [{"path": "/tool"}]})
}

/// A module in the Go program `file`, which was built from the module `main`.
fn go_module(name: &str, version: &str, file: &str, main: &str) -> Value {
    let mut module = package(name, version, &format!("pkg:golang/{}", name.to_lowercase()));
    module["locations"] = json!([{"path": format!("/{file}")}]);
    module["metadata"] = json!({"mainModule": main});
    module
}

/// One line for each item of a list in an audit, with these of its fields.
fn lines(audit: &Value, list: &str, fields: &[&str]) -> Vec<String> {
    let line = |item: &Value| {
        Vec::from_iter(fields.iter().map(|field| item[field].to_string().replace('"', ""))).join(" ")
    };
    audit[list].as_array().unwrap().iter().map(line).collect()
}

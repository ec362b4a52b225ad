//! `stowage scan`

mod charts;
mod inputs;
mod operators;
mod workloads;

use crate::support::Sandbox;

/// A Deployment with one container, whose `image:` is on line 8.
pub fn deployment(image: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nspec:\n  template:\n    spec:\n      containers:\n        \
         - name: app\n          image: {image}\n"
    )
}

/// What a scan that must succeed prints.
#[track_caller]
fn scan(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    sandbox.run(&format!("scan {arguments}")).ok().stdout.lines().map(str::to_owned).collect()
}

/// Each use in one file, as `image line rule`.
#[track_caller]
fn uses(manifest: &str, flags: &str) -> Vec<String> {
    let report =
        Sandbox::new().write("m.yaml", manifest).run(&format!("scan m.yaml --json {flags}")).ok().json();
    let mut uses = Vec::new();
    for image in report["images"].as_array().unwrap() {
        for place in image["found_in"].as_array().unwrap() {
            assert_eq!(place["file"], "m.yaml");
            let name = image["ref"].as_str().unwrap();
            let rule = place["rule"].as_str().unwrap();
            uses.push(format!("{name} {} {rule}", place["line"]));
        }
    }
    uses
}

//! A waiver covers the cause that it was written for.

use super::*;

const WAIVERS: &str = "requirements/waivers.yml";

/// A Flux Kustomization whose source is in none of the files.
fn without_source(name: &str, source: &str) -> String {
    format!(
        "{{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {{name: {name}, namespace: ops}}, \
         spec: {{sourceRef: {{kind: GitRepository, name: {source}}}}}}}\n"
    )
}

fn waive(site: &Site, pattern: &str, reason: &str) {
    site.write(WAIVERS, format!("waivers: [{{match: '{pattern}', reason: {reason}}}]"));
}

#[test]
fn a_later_cause_is_red_until_the_reason_is_rewritten() {
    let site = Site::new();
    site.put("fleet/all.yaml", &(workload("v1") + &without_source("apps", "first")));
    waive(&site, "Kustomization ops/apps", "It has no images.");
    site.run("download").ok();
    site.run("preflight").ok();

    site.put("fleet/all.yaml", &(workload("v1") + &without_source("apps", "second")));
    site.run("preflight").exits(1).says("was written for another cause");
    site.run("download").ok();
    site.run("preflight").exits(1).says("GitRepository ops/second");

    waive(&site, "Kustomization ops/apps", "The second has none either.");
    site.run("preflight").ok();
    site.run("download --locked").ok();
    site.run("download").ok();
    assert!(!site.read("requirements/stowage.lock").contains("ops/first"));
}

#[test]
fn one_missing_input_is_one_finding_and_takes_one_waiver() {
    let site = Site::new();
    let resources =
        without_source("a", "shared") + &without_source("b", "shared") + &without_source("c", "own");
    site.put("fleet/all.yaml", &(workload("v1") + &resources));
    assert_eq!(Vec::from_iter(site.red()), ["GitRepository ops/shared", "Kustomization ops/c"]);
    waive(&site, "GitRepository ops/shared", "It has no images.");
    assert_eq!(Vec::from_iter(site.red()), ["Kustomization ops/c"]);
}

#[test]
fn an_edit_of_a_resource_that_is_not_followed_and_a_new_resource_are_red_again() {
    let site = Site::new();
    let first = workload("v1") + &without_source("apps", "first");
    site.put("fleet/all.yaml", &first);
    waive(&site, "Kustomization ops/*", "Its images are listed.");
    site.run("download").ok();
    assert!(site.red().is_empty());
    site.put("fleet/all.yaml", &first.replace("{sourceRef", "{path: v2, sourceRef"));
    assert_eq!(Vec::from_iter(site.red()), ["Kustomization ops/apps"]);
    site.put("fleet/all.yaml", &(first + &without_source("more", "second"))).run("download").ok();
    assert_eq!(Vec::from_iter(site.red()), ["Kustomization ops/more"]);
}

use super::*;

pub const HAULER: &str = "\
apiVersion: content.hauler.cattle.io/v1
kind: Images
metadata:
  name: apps
  annotations: {hauler.dev/registry: hub.example, hauler.dev/platform: linux/arm64, other.example/a: b}
spec:
  images:
    - name: org/app:1
      key: cosign.pub
    - name: quay.io/org/db:2
      platform: linux/amd64
      exclude-extras: true
      rewrite: db
    - {name: windows:1, platform: windows/amd64}
---
apiVersion: content.hauler.cattle.io/v1alpha1
kind: Charts
metadata: {name: apps}
spec:
  charts:
    - {name: app, repoURL: oci://hub.example/charts, version: 1.10, add-images: true}
    - {name: app, repoURL: https://charts.example, version: 1.10}
    - {name: own-1.tgz, repoURL: .}
---
apiVersion: content.hauler.cattle.io/v1
kind: Files
spec:
  files:
    - {path: https://get.example/install.sh, name: setup.sh}
    - path: notes.txt
";

#[test]
fn hauler_annotations_are_defaults_and_what_is_lost_has_its_line() {
    let (plan, warnings) = Folder::of(&[("haul.yaml", HAULER)]).read("haul.yaml");
    assert_eq!(images(&plan), ["hub.example/org/app:1 arm64 [apps]", "quay.io/org/db:2 amd64 [apps]"]);
    assert!(plan.images[0].referrers && plan.images[0].verify.len() == 1 && !plan.images[1].referrers);
    assert_eq!(plan.charts.len(), 4);
    assert_eq!(plan.charts.iter().filter(|chart| !chart.renders.is_empty()).count(), 2);
    assert_eq!(files(&plan)[0], "https://get.example/install.sh amd64 [haul]");
    let starts = [
        "haul.yaml:29: the name `setup.sh`",
        "haul.yaml:13: LEFT rewrite of quay.io/org/db:2",
        "haul.yaml:14: LEFT hub.example/library/windows:1 for windows/amd64",
        "haul.yaml:21: LEFT unrendered images of app",
        "haul.yaml:21: LEFT signatures of app",
        "haul.yaml:23: LEFT own-1.tgz",
        "haul.yaml:30: LEFT notes.txt",
    ];
    assert_start(&warnings, &starts);
}

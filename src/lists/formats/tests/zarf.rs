use super::*;

pub const ZARF: &[(&str, &str)] = &[
    (
        "zarf.yaml",
        "\
kind: ZarfPackageConfig
components:
  - name: tool
    only: {cluster: {architecture: amd64}}
    files:
      - {source: https://a.example/tool.tgz, shasum: SUM1, extractPath: bin/tool, target: t}
      - {source: https://a.example/tool.tgz, shasum: SUM2, extractPath: bin/more, target: m}
  - name: web
    import: {path: base, name: server}
    charts: [{name: site, version: 2.0.0}]
    images:
      - org/web:###ZARF_PKG_TMPL_TAG###-###ZARF_PKG_ARCH###
      - org/web:sha256-SUM1.sig
      - org/other:###ZARF_PKG_TMPL_UNSET###
    repos: [https://git.example/a.git]
",
    ),
    ("zarf-config.toml", "[package.create.set]\ntag = 'v3' # pinned\n[other]\nunset = 1\n"),
    (
        "base/zarf.yaml",
        "\
kind: ZarfPackageConfig
components:
  - name: server
    charts:
      - {name: site, url: https://charts.example, repoName: nginx, version: 1.0.0}
      - {name: git, url: https://git.example/c.git, gitPath: chart, version: v1}
  - name: server
    only: {flavor: hard, cluster: {architecture: arm64}}
    images: [org/hard:1]
  - name: unused
    images: [org/unused:1]
",
    ),
];

#[test]
fn zarf_components_keep_their_architecture_imports_and_templates() {
    let (plan, warnings) = Folder::of(ZARF).read("");
    let expected = [
        "docker.io/org/hard:1 arm64 [web-hard]",
        "docker.io/org/web:v3-amd64 amd64 [web]",
        "docker.io/org/web:v3-arm64 arm64 [web]",
    ];
    assert_eq!(images(&plan), expected);
    assert!(plan.images[1].referrers && !plan.images[0].referrers);
    assert_eq!(
        lines(&plan.charts, |chart| chart.label()),
        ["nginx:2.0.0 amd64 [web]", "nginx:2.0.0 arm64 [web]"]
    );
    assert_eq!(files(&plan), ["https://a.example/tool.tgz amd64 [tool]"]);
    assert_eq!(
        (plan.files[0].checksum_of.as_deref(), plan.files[0].only.is_some()),
        (Some("bin/tool"), true)
    );
    let refs = ["a HEAD", "a glob:*", "c refs/tags/v1"];
    let of_amd64 = plan.git.iter().filter(|want| want.arch == Arch::Amd64);
    assert_eq!(
        Vec::from_iter(of_amd64.map(|want| want.label())),
        refs.map(|end| format!("https://git.example/{end}"))
    );
    let starts = [
        "zarf.yaml:7: this `shasum`",
        "zarf.yaml:9: LEFT dependencies of git at refs/tags/v1",
        "zarf.yaml:14: LEFT org/other:",
    ];
    assert_start(&warnings, &starts);
}

#[test]
fn zarf_v1beta1_reads_like_v1alpha1() {
    let text = "apiVersion: zarf.dev/v1beta1\nkind: ZarfPackageConfig\ncomponents:\n  - name: a\n    \
                selector: {architecture: arm64}\n    import: {local: [{path: part.yaml}]}\n    \
                charts: [{name: c, oci: {url: 'oci://r.example/c', ref: {tag: 1.2.0}}}]\n";
    let part = "kind: ZarfComponentConfig\nmetadata: {name: p}\ncomponent:\n  images: [{name: 'org/a:1'}]\n";
    let (plan, warnings) = Folder::of(&[("zarf.yaml", text), ("part.yaml", part)]).read("");
    assert_eq!(images(&plan), ["docker.io/org/a:1 arm64 [a]"]);
    assert_eq!(lines(&plan.charts, |chart| chart.label()), ["c:1.2.0 arm64 [a]"]);
    assert_start(&warnings, &[]);
}

#[test]
fn every_remote_file_of_a_chart_or_manifest_is_taken_or_left_out() {
    let text = "kind: ZarfPackageConfig\ncomponents:\n  - name: a\n    only: {cluster: {architecture: amd64}}\n    \
                charts: [{name: c, url: 'https://c.example', templatedValuesFiles: ['https://a.example/values']}]\n    \
                manifests:\n      - {name: m, file: ['https://a.example/m'], kustomizations: []}\n";
    let (plan, warnings) = Folder::of(&[("zarf.yaml", text)]).read("");
    assert_eq!(files(&plan), ["https://a.example/values amd64 [a]"]);
    assert_eq!(warnings, ["zarf.yaml:7: LEFT key file"]);
}

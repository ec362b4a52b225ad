//! Each format, read from files and held against what its plan must ask for.

use std::path::PathBuf;

use super::*;
use crate::digest::Digest;
use crate::lists::{Plan, Selection, Want};

/// Files in a temporary folder. In their text, `SUM1` and `SUM2` stand for checksums, and `SHA1` for a SHA-1.
pub struct Folder(pub tempfile::TempDir);

impl Folder {
    pub fn of(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            let text = text.replace("SUM1", &sum(1)).replace("SUM2", &sum(2)).replace("SHA1", &sum(3)[..40]);
            std::fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            std::fs::write(folder.path(name), text).unwrap();
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn load(&self, name: &str) -> Result<Lists> {
        Lists::load(&[self.path(name)])
    }

    /// The plan, and each warning as `file:line: text`.
    fn read(&self, name: &str) -> (Plan, Vec<String>) {
        let lists = self.load(name).unwrap();
        let warnings = lists.warnings.iter().map(|(origin, text)| format!("{origin}: {text}"));
        let warnings =
            warnings.map(|text| text.rsplit_once(&format!("{}/", self.0.path().display())).unwrap().1.into());
        (lists.plan(&Selection::default()).unwrap(), warnings.collect())
    }
}

fn sum(seed: u8) -> String {
    Digest::of(&[seed]).hex()
}

fn lines<T>(wants: &[Want<T>], show: impl Fn(&T) -> String) -> Vec<String> {
    let line =
        |want: &Want<T>| format!("{} {} [{}]", show(want), want.arch, crate::text::join(&want.components));
    wants.iter().map(line).collect()
}

fn images(plan: &Plan) -> Vec<String> {
    lines(&plan.images, |image| image.reference.to_string())
}

fn files(plan: &Plan) -> Vec<String> {
    lines(&plan.files, |file| file.url.to_string())
}

#[track_caller]
fn assert_start(warnings: &[String], starts: &[&str]) {
    let fit = warnings.len() == starts.len()
        && warnings.iter().zip(starts).all(|(text, start)| text.starts_with(start));
    assert!(fit, "{warnings:#?}");
}

pub const EPIPHANY: &[(&str, &str)] = &[
    (
        "requirements/x86_64/images.yml",
        "images:\n  proxy:\n    'proxy:2':\n      sha1: SHA1\n      allow_mismatch: true\n  \
         storage:\n    'org/disk:1':\n      sha1: SHA1\n      use_legacy_format: true\n      colour: red\n",
    ),
    ("requirements/aarch64/images.yml", "images:\n  'proxy:2':\n    sha1: SHA1\n"),
    (
        "requirements/x86_64/files.yml",
        "files:\n  tool:\n    options:\n      - {url: 'https://a.example/tool', sha256: SUM1}\n      \
         - {url: 'https://b.example/tool', sha256: SUM1}\n      - {url: 'https://c.example/tool', sha256: SUM2}\n    \
         deps: [proxy, queue]\n  'https://a.example/old':\n    sha256: SUM2\n",
    ),
    (
        "requirements/dashboards.yml",
        "grafana-dashboards:\n  board_7:\n    url: https://g.example/7/download\n    sha256: SUM1\n",
    ),
    (
        "requirements/x86_64/redhat/packages.yml",
        "prereq-packages: [httpd]\npackages:\n  from_repo: [jq]\n  multiple_versioned: [kubelet-1.2, kubeadm]\n  \
         from_url:\n    'https://a.example/a.rpm': {sha256: SUM1}\n",
    ),
    (
        "requirements/x86_64/redhat/almalinux-8/packages.yml",
        "packages:\n  from_url:\n    'https://a.example/a.rpm': {sha256: SUM2}\n",
    ),
    ("requirements/x86_64/redhat/rhel-8/packages.yml", "packages: {from_repo: [], from_url: {}}\n"),
    ("requirements/x86_64/debian/ubuntu-20.04/packages.yml", "packages:\n  from_repo: ['jq=1.6*']\n"),
    (
        "repositories/x86_64/redhat/redhat.yml",
        "repositories:\n  db:\n    id: db\n    data: |\n      name=DB\n      \
         baseurl=https://db.example/el$releasever/$basearch\n        https://db2.example/${basearch}\n      \
         gpgcheck=1\n      module_hotfixes=true\n      exclude=old*\n    gpg_keys: [https://db.example/key]\n  \
         off:\n    data: \"baseurl=https://off.example\\nenabled=0\"\n",
    ),
    (
        "repositories/x86_64/debian/debian.yml",
        "repositories:\n  db:\n    content: deb [arch=amd64] https://db.example/apt focal main extra\n    key: keys/db.asc\n",
    ),
];

#[test]
fn epiphany_features_are_components_and_a_folder_is_no_excuse_for_a_gap() {
    let (plan, _) = Folder::of(EPIPHANY).read("requirements");
    let expected = [
        "docker.io/library/proxy:2 amd64 [proxy]",
        "docker.io/library/proxy:2 arm64 [default]",
        "docker.io/org/disk:1 amd64 [storage]",
    ];
    assert_eq!(images(&plan), expected);
    let pins = plan
        .images
        .iter()
        .map(|i| (i.sha1.is_some(), i.legacy_sha1.is_some(), i.allow_mismatch, i.only.is_some()));
    let expected = [(true, false, true, false), (false, true, false, false), (false, true, false, false)];
    assert_eq!(pins.collect::<Vec<_>>(), expected);
    assert_eq!(plan.images[2].origin.line, 7);
}

#[test]
fn epiphany_options_are_alternates_with_their_own_checksums() {
    let (plan, _) = Folder::of(EPIPHANY).read("");
    let expected = [
        "https://a.example/old amd64 [default]",
        "https://a.example/tool amd64 [proxy, queue]",
        "https://g.example/7/download amd64 [grafana]",
        "https://g.example/7/download arm64 [grafana]",
    ];
    assert_eq!(files(&plan), expected);
    let alternates: Vec<_> =
        plan.files[1].alternates.iter().map(|(url, sum)| (url.authority(), *sum)).collect();
    assert_eq!(alternates, [("b.example".into(), None), ("c.example".into(), Some(Digest::of(&[2])))]);
    assert_eq!(plan.files[1].checksum.unwrap().digest(), Some(Digest::of(&[1])));
    assert_eq!(plan.files[2].epirepo.as_deref(), Some("grafana_dashboards/board_7.json"));
}

#[test]
fn epiphany_packages_join_their_family_and_get_its_repositories() {
    let folder = Folder::of(EPIPHANY);
    let (plan, warnings) = folder.read("requirements");
    let of = |distro: &'static str| plan.packages.iter().filter(move |package| package.distro == distro);
    let names: Vec<_> = of("rhel-8").map(|package| format!("{} {}", package.spec, package.no_deps)).collect();
    assert_eq!(
        names,
        ["httpd true", "https://a.example/a.rpm true", "jq false", "kubeadm false", "kubelet-1.2 false"]
    );
    let url = "https://a.example/a.rpm".parse().unwrap();
    let own = crate::lists::plan::PackageSpec::Url(url, Some(Digest::of(&[2])));
    assert!(of("almalinux-8").any(|package| package.spec == own));

    let repos = |distro: &str| &plan.distros[&(distro.to_owned(), Arch::Amd64)].repos;
    assert!(repos("almalinux-8")[0].urls[0].to_string().ends_with("/8/BaseOS/x86_64/os"));
    let db = repos("almalinux-8").last().unwrap();
    assert_eq!(crate::text::join(&db.urls), "https://db.example/el8/x86_64, https://db2.example/x86_64");
    assert!(db.module_hotfixes && !db.trusted && db.keys.len() == 1);
    let [own, db] = &repos("ubuntu-20.04")[..] else { panic!() };
    assert_eq!(own.suites, ["focal", "focal-updates", "focal-security"]);
    assert_eq!((db.suites.join(" "), db.components.join(" ")), ("focal".into(), "main extra".into()));
    assert_start(
        &warnings,
        &[
            "requirements/x86_64/images.yml:10: `colour` is left out",
            "repositories/x86_64/redhat/redhat.yml:2: the setting `exclude`",
            "repositories/x86_64/redhat/redhat.yml:12: the repository `off` is left out",
            "requirements/x86_64/redhat/packages.yml:4: every version of `kubeadm`",
            "requirements/x86_64/redhat/rhel-8: rhel-8's own repositories",
        ],
    );

    let own = "distros:\n  rhel-8:\n    repos: [{url: https://satellite.example/os, trusted: true}]\n";
    std::fs::write(folder.path("requirements/site.yml"), own).unwrap();
    let (plan, warnings) = folder.read("requirements");
    assert_eq!(
        plan.distros[&("rhel-8".into(), Arch::Amd64)].repos[0].urls[0].authority(),
        "satellite.example"
    );
    assert_eq!(warnings.len(), 4);
    assert_eq!(folder.read("requirements/x86_64").0.distros.len(), 3);
}

#[test]
fn an_empty_list_and_a_lost_pin_are_warned_of() {
    let folder = Folder::of(&[("a.txt", ""), ("b.yml", "images:\n  web:\n    'app:1':\n      sha1:\n")]);
    assert_start(&folder.read("").1, &["a.txt: this list is empty", "b.yml:4: this entry has no `sha1:`"]);
}

#[test]
fn a_cluster_manifest_chooses_the_features_of_machines_that_it_has() {
    let cluster = |version: &str, rest: &str| {
        let text = format!(
            "kind: epiphany-cluster\nversion: {version}\nspecification:\n  components:\n    \
             front: {{count: 1}}\n    back: {{count: 0}}\n---\n{rest}"
        );
        let folder = Folder::of(&[EPIPHANY, &[("manifest.yml", &text)]].concat());
        epiphany_features(&folder.path("manifest.yml"), &folder.load("requirements").unwrap())
    };
    let mappings = "kind: configuration/feature-mappings\nspecification:\n  mappings:\n    \
                    front: [proxy, firewall]\n    back: [storage]\n";
    assert_eq!(cluster("2.0.10dev", mappings).unwrap(), ["default", "packages", "proxy"]);
    assert_eq!(
        cluster("1.3.0", "").unwrap(),
        ["default", "grafana", "packages", "proxy", "queue", "storage"]
    );
    assert!(cluster("2.0.1", "").unwrap_err().message.contains("configuration/feature-mappings"));
}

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
    assert!(plan.images[0].referrers && plan.images[0].verify_key.is_some() && !plan.images[1].referrers);
    assert_eq!(
        lines(&plan.charts, |chart| chart.label()),
        ["app:1.10 amd64 [apps]", "app:1.10 arm64 [apps]"]
    );
    assert_eq!(files(&plan)[0], "https://get.example/install.sh amd64 [haul]");
    let starts = [
        "haul.yaml:13: `rewrite`",
        "haul.yaml:14: what is for `windows/amd64`",
        "haul.yaml:21: `add-images`",
        "haul.yaml:23: the chart `own-1.tgz`",
        "haul.yaml:22: this source of the chart `app`",
        "haul.yaml:29: the name `setup.sh`",
        "haul.yaml:30: `notes.txt`",
    ];
    assert_start(&warnings, &starts);
}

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
    charts: [{name: site, version: 2.0.0, valuesFiles: [values.yaml]}]
    images:
      - org/web:###ZARF_PKG_TMPL_TAG###-###ZARF_PKG_ARCH###
      - org/web:sha256-SUM1.sig
      - org/other:###ZARF_PKG_TMPL_UNSET###
    repos: [https://git.example/a.git]
",
    ),
    ("zarf-config.toml", "[package.create.set]\ntag = 'v3' # pinned\n[other]\nunset = 1\n"),
    ("values.yaml", "replicas: 2\n"),
    (
        "base/zarf.yaml",
        "\
kind: ZarfPackageConfig
components:
  - name: server
    charts:
      - {name: site, url: https://charts.example, repoName: nginx, version: 1.0.0}
      - {name: git, url: https://git.example/c.git, gitPath: chart}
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
    let starts = [
        "zarf.yaml:7: this `shasum`",
        "zarf.yaml:15: `repos`",
        "zarf.yaml:14: `org/other:",
        "zarf.yaml:9: the chart `git`",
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

pub const SKOPEO: &str = "\
r.example:5000:
  images:
    all: []
    some: [1.10, 'sha256:SUM1']
  images-by-tag-regex: {matched: ^1\\.2}
  images-by-semver: {ranged: '>= 3.1'}
  credentials: {username: ann, password: hunter2}
  tls-verify: false
";

#[test]
fn skopeo_lists_tags_and_an_empty_list_is_every_tag() {
    let (mut plan, warnings) = Folder::of(&[("sync.yml", SKOPEO)]).read("sync.yml");
    plan.images.retain(|image| image.arch == Arch::Amd64);
    let chosen = |image: &crate::lists::plan::Image| match &image.tags {
        Some(tags) => format!("{} {:?} {:?}", image.reference.repository, tags.regex, tags.semver),
        None => image.reference.to_string(),
    };
    let expected = [
        "all None None",
        r#"matched Some("^1\\.2") None"#,
        r#"ranged None Some(">= 3.1")"#,
        "r.example:5000/some:1.10",
        &format!("r.example:5000/some@sha256:{}", sum(1)),
    ];
    assert_eq!(plan.images.iter().map(|image| chosen(image)).collect::<Vec<_>>(), expected);
    assert_start(&warnings, &["sync.yml:7: `credentials`", "sync.yml:8: `tls-verify: false`"]);
    assert!(!warnings.concat().contains("hunter2"));
}

#[test]
fn a_url_in_a_text_list_is_for_the_architecture_that_it_names() {
    let text = "\u{feff}# made today\r\n\r\n  docker://app:1\t# ours\r\nhttps://amd64.example/any.yaml \r\n\
                HTTPS://a.example/linux_x86_64/tool\r\nhttps://a.example/amd64-to-arm64\r\n";
    let (plan, _) = Folder::of(&[("files.list", text)]).read("");
    assert_eq!(
        images(&plan),
        ["docker.io/library/app:1 amd64 [files]", "docker.io/library/app:1 arm64 [files]"]
    );
    let expected = [
        "https://a.example/amd64-to-arm64 amd64 [files]",
        "https://a.example/amd64-to-arm64 arm64 [files]",
        "https://a.example/linux_x86_64/tool amd64 [files]",
        "https://amd64.example/any.yaml amd64 [files]",
        "https://amd64.example/any.yaml arm64 [files]",
    ];
    assert_eq!(files(&plan), expected);
}

#[test]
fn our_own_lists_may_hold_anchors_and_name_their_architecture() {
    let text = "applies_to: aarch64\nx-loose: &loose {allow_mismatch: true}\n\
                components:\n  a:\n    images:\n      - {<<: *loose, ref: 'app:1'}\n";
    let (plan, warnings) = Folder::of(&[("a.yml", text), ("amd64/debian/key.asc", "")]).read("");
    assert_eq!(images(&plan), ["docker.io/library/app:1 arm64 [a]"]);
    assert!(plan.images[0].allow_mismatch && plan.images[0].only.is_none() && warnings.is_empty());
    assert!(Folder::of(&[("amd64/a.yml", text)]).load("").unwrap_err().message.contains("folder of amd64"));
}

#[test]
fn what_is_no_list_is_refused_with_its_line_and_a_way_out() {
    let cycle = "kind: ZarfPackageConfig\ncomponents:\n  - name: a\n    import: {path: a.yml}\n";
    for (text, line, said) in [
        ("---\napiVersion: apps/v1\nkind: Deployment\n", 2, "--manifests"),
        ("kind: epiphany-cluster\n", 1, "--epiphany-manifest"),
        ("packages:\n  from_repo: [jq]\n", 1, "whole requirements folder"),
        ("files:\n  tool:\n    deps: [a]\n", 2, "options"),
        ("images: [app:1]\n", 1, "in a component"),
        ("app:1\n{{ repo }}/app:1\n", 2, "generate_list.sh"),
        ("https://a.example/tool  SUM1\n", 1, "one URL a line"),
        (
            "apiVersion: content.hauler.cattle.io/v1\nkind: Images\nspec:\n  images:\n    name: a\n",
            5,
            "dashes",
        ),
        ("r.example:\n  images: [app]\n", 2, "dashes"),
        ("```yaml\ncomponents:\n```\n", 1, "remove the lines"),
        ("apiVersion: content.hauler.cattle.io/v1\nkind: images\n", 2, "`Images`"),
        ("applies_to: arm46\n", 1, "arm64"),
        (cycle, 4, "remove one of the imports"),
    ] {
        let error = Folder::of(&[("a.yml", text)]).load("a.yml").unwrap_err();
        assert!(error.hint.as_ref().unwrap().contains(said), "{error:?}");
        assert_eq!(error.origin.unwrap().line, line, "{text}");
    }
}

#[test]
fn the_catalogue_gives_both_architectures_the_same_and_pins_every_file() {
    let selection = Selection { components: vec!["canal".into(), "rook".into()], ..Selection::default() };
    let lists = crate::lists::builtin::load().unwrap();
    let some = lists.plan(&selection).unwrap();
    assert!(["containerd", "kubeadm", "calicoctl"].iter().all(|name| files(&some).concat().contains(name)));
    let all = lists.plan(&Selection::default()).unwrap();
    assert!(all.images.chunks(2).all(|pair| pair[0].reference == pair[1].reference));
    let sums: std::collections::HashSet<_> = all.files.iter().map(|file| file.checksum.unwrap()).collect();
    assert_eq!(sums.len(), all.files.len());
}

use super::*;
use crate::kinds::package::entry::PackageSpec;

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
    let own = PackageSpec::Url(url, Some(Digest::of(&[2])));
    assert!(of("almalinux-8").any(|package| package.spec == own));

    let repos = |distro: &str| &plan.distros[&(distro.to_owned(), Arch::Amd64)].repos;
    assert!(repos("almalinux-8")[0].urls[0].to_string().ends_with("/8/BaseOS/x86_64/os"));
    let db = repos("almalinux-8").last().unwrap();
    assert_eq!(
        crate::util::wording::join(&db.urls),
        "https://db.example/el8/x86_64, https://db2.example/x86_64"
    );
    assert!(db.module_hotfixes && !db.trusted && db.keys.len() == 1);
    let [own, db] = &repos("ubuntu-20.04")[..] else { panic!() };
    assert_eq!(own.suites, ["focal", "focal-updates", "focal-security"]);
    assert_eq!((db.suites.join(" "), db.components.join(" ")), ("focal".into(), "main extra".into()));
    assert_start(
        &warnings,
        &[
            "repositories/x86_64/redhat/redhat.yml:2: the setting `exclude`",
            "repositories/x86_64/redhat/redhat.yml:12: the repository `off` is left out",
            "requirements/x86_64/redhat/rhel-8: rhel-8's own repositories",
            "requirements/x86_64/images.yml:10: LEFT key colour",
            "requirements/x86_64/redhat/packages.yml:4: LEFT older versions of kubeadm",
            "requirements/x86_64/redhat/packages.yml:4: LEFT older versions of kubeadm",
        ],
    );

    let own = "distros:\n  rhel-8:\n    repos: [{url: https://satellite.example/os, trusted: true}]\n";
    std::fs::write(folder.path("requirements/site.yml"), own).unwrap();
    let (plan, warnings) = folder.read("requirements");
    assert_eq!(
        plan.distros[&("rhel-8".into(), Arch::Amd64)].repos[0].urls[0].authority(),
        "satellite.example"
    );
    assert_eq!(warnings.len(), 5);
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
        crate::compat::epiphany::lists::features(
            &folder.path("manifest.yml"),
            &folder.load("requirements").unwrap(),
        )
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

#[test]
fn no_later_document_or_section_is_lost_without_a_word() {
    let repos = "repositories:\n---\nrepositories:\n  db:\n    data: \"baseurl=https://a.example\\n\\thttps://b.example\\n\
                 [debug]\\nbaseurl=https://debug.example\"\n";
    let (plan, warnings) = Folder::of(&[
        (
            "requirements/x86_64/redhat/almalinux-8/packages.yml",
            "prereq-packages: [tar]\n---\npackages: {from_repo: [jq]}\n",
        ),
        ("repositories/x86_64/redhat/redhat.yml", repos),
    ])
    .read("requirements");
    assert_eq!(
        lines(&plan.packages, |package| package.spec.to_string()),
        ["jq amd64 [packages]", "tar amd64 [packages]"]
    );
    let db = plan.distros[&("almalinux-8".into(), Arch::Amd64)].repos.last().unwrap();
    assert_eq!(crate::util::wording::join(&db.urls), "https://a.example/, https://b.example/");
    assert_start(&warnings, &["repositories/x86_64/redhat/redhat.yml:4: LEFT debug in repository"]);
}

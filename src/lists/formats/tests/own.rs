//! Our own lists: YAML, text, their folders, and the catalogue.

use super::*;
use crate::plan::Plan;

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
fn the_catalogue_gives_both_architectures_the_same_and_checks_every_program() {
    let selection = Selection { components: vec!["canal".into(), "rook".into()], ..Selection::default() };
    let lists = crate::lists::builtin::load().unwrap();
    let some = lists.plan(&selection).unwrap();
    assert!(["containerd", "kubeadm", "calicoctl"].iter().all(|name| files(&some).concat().contains(name)));
    let all = lists.plan(&Selection::default()).unwrap();
    assert!(all.images.chunks(2).all(|pair| pair[0].reference == pair[1].reference));
    let programs = all.files.iter().filter(|file| !file.url.name().contains("//raw.githubusercontent.com/"));
    let sums = Vec::from_iter(programs.map(|file| match (file.checksum, &file.checksum_url) {
        (Some(sum), _) => sum.to_string(),
        // One such file has a line for each program, which is found by the program's file name.
        (None, Some(url)) if url.name().ends_with("checksums.txt") => {
            format!("{url} {}", file.url.basename())
        }
        (None, url) => url.as_ref().unwrap().name(),
    }));
    assert_eq!(std::collections::HashSet::<_>::from_iter(&sums).len(), sums.len());
}

/// The plan of one list, whose component `a` has these keys.
fn planned(keys: &str) -> Result<Plan> {
    let text =
        format!("x-names: &names [jq]\ndistros: {{d: {{type: deb}}}}\ncomponents:\n  a:\n    {keys}\n");
    Folder::of(&[("a.yml", &text)])
        .load("")?
        .plan(&Selection { arches: vec![Arch::Amd64], ..Selection::default() })
}

#[test]
fn only_a_text_file_is_passed_over_as_prose() {
    let list = "components: {a: {images: ['app:1']}}";
    let folder =
        Folder::of(&[("license.yml", list), ("NOTES.txt", "Ask Ann."), ("arm64/notes.list", "db:1")]);
    let expected = [
        "docker.io/library/app:1 amd64 [a]",
        "docker.io/library/app:1 arm64 [a]",
        "docker.io/library/db:1 arm64 [notes]",
    ];
    assert_eq!(images(&folder.read("").0), expected);
}

#[test]
fn lists_in_a_misspelt_architectures_folder_are_warned_of() {
    let names = ["a.txt", "arm46/a.txt", "linux-amd64/a.txt", "manifests/a.yml", "arch/key.asc"];
    let warnings = Folder::of(&names.map(|name| (name, "app:1"))).read("").1;
    let said =
        |folder, meant| format!("{folder}: the lists in this folder are not read; did you mean `{meant}`?");
    assert_eq!(warnings, [said("arm46", "arm64"), said("linux-amd64", "amd64")]);
}

#[test]
fn urls_that_differ_only_in_their_query_stay_apart() {
    let urls = "['https://a.example/get?id=1', 'https://a.example/get?id=2', 'https://a.example/get?id=1']";
    let plan = planned(&format!("{{files: {urls}, manifests: {urls}, packages: {{d: {urls}}}}}")).unwrap();
    assert_eq!((plan.files.len(), plan.manifests.len(), plan.packages.len()), (2, 2, 2));
}

#[test]
fn a_slip_that_would_lose_entries_is_refused() {
    for (keys, line, said) in [
        ("files:\n      - https://a.example/one?v=1\n        https://a.example/two", 6, "second URL"),
        ("manifests: https://a.example/one, https://a.example/two", 5, "second URL"),
        ("<<: *names", 5, "unknown key `<<`"),
        (
            "files: [{url: 'https://a.example/a', epirepo: one}, {url: 'https://a.example/a', epirepo: two}]",
            5,
            "two and one",
        ),
    ] {
        let error = planned(keys).unwrap_err();
        assert!(error.message.contains(said) && error.origin.as_ref().unwrap().line == line, "{error}");
    }
}

#[test]
fn an_architecture_is_seen_through_other_variables() {
    let plan =
        planned("{vars: {tag: '1-${arch}'}, images: [{ref: 'app:1', alternates: ['app:${tag}']}]}").unwrap();
    assert!(plan.images[0].per_arch);

    let file =
        "vars: {v: 1}, files: [{url: 'https://a.example/${v}', alternates: ['https://b.example/${arch}']}]";
    assert!(planned(&format!("{{{file}}}")).unwrap_err().message.contains("differs by architecture"));
    assert!(planned(&format!("{{{file}, arch: amd64}}")).is_ok());
    let top = format!("components: {{a: {{{file}}}}}");
    let (plan, _) =
        Folder::of(&[("a.yml", &top), ("arm64/a.yml", "components: {a: {vars: {v: 2}}}")]).read("");
    assert_eq!(files(&plan), ["https://a.example/1 amd64 [a]", "https://a.example/2 arm64 [a]"]);
}

#[test]
fn a_choice_of_tags_takes_variables() {
    let plan =
        planned("{vars: {v: 1.30}, images: [{ref: app, tags: {semver: '>=${v}', regex: '^v${v}.*$'}}]}")
            .unwrap();
    let tags = plan.images[0].tags.as_ref().unwrap();
    assert_eq!((tags.semver.as_deref(), tags.regex.as_deref()), (Some(">=1.30"), Some("^v1.30.*$")));
}

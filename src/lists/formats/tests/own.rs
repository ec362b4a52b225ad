//! Our own lists: YAML, text, their folders, and the catalogue.

use super::*;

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

use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;

use super::addition::Addition;
use super::*;
use crate::lists::formats::tests::{EPIPHANY, Folder, HAULER, SKOPEO, ZARF, left_out};
use crate::plan::list::Lists;
use crate::plan::want::Selection;
use crate::util::error::Result;

/// All that the lists ask for, without the places where they say it, and with real paths.
fn asked(lists: &Lists) -> String {
    let plan = format!("{:?}", lists.plan(&Selection::default()).unwrap());
    let plan = regex::Regex::new(r"Origin \{[^}]*\}").unwrap().replace_all(&plan, "");
    let real = |found: &regex::Captures| std::fs::canonicalize(&found[1]).unwrap().display().to_string();
    regex::Regex::new(r#"Path\("([^"]*)"\)"#).unwrap().replace_all(&plan, real).into_owned()
}

#[test]
fn a_converted_list_asks_for_what_the_original_does() {
    let epiphany = [EPIPHANY, &[("repositories/x86_64/debian/keys/db.asc", "")]].concat();
    let ours = [
        (
            "in/a.yml",
            "vars: {v: 3.20}\ncomponents:\n  a: {arch: [amd64], images: ['a:${v}'], manifests: [m/x]}\n",
        ),
        ("in/m/x", ""),
        ("in/arm64/a.yml", "components:\n  a: {images: [b]}\n---\ncomponents:\n  a: {arch: [s390x]}\n"),
        ("in/armv7/.keep", ""),
    ];
    for (files, input) in [
        (&epiphany[..], "requirements"),
        (&ours, "in"),
        (ZARF, "zarf.yaml"),
        (&[("h.yaml", HAULER), ("cosign.pub", "")], "h.yaml"),
        (&[("s.yml", SKOPEO)], "s.yml"),
        (&[("notes.list", "app:1\nhttps://a.example/arm64/tool\n")], "notes.list"),
    ] {
        let folder = Folder::of(files);
        let original = folder.load(input).unwrap();
        let elsewhere = Folder::of(&[("printed.yml", &convert(&original).unwrap())]);
        assert_eq!(asked(&elsewhere.load("").unwrap()), asked(&original), "{input}");
        for output in ["out/folder", "out/one.yml"] {
            convert_into(&original, &folder.path(output), false).unwrap();
            let converted = folder.load(output).unwrap();
            assert_eq!(asked(&converted), asked(&original), "{input} as {output}");
            assert!(converted.warnings.is_empty());
            assert_eq!(left_out(&converted), left_out(&original), "{input} as {output}");
        }
    }
}

#[test]
fn convert_writes_nothing_if_one_file_exists() {
    let folder = Folder::of(&[EPIPHANY, &[("out/dashboards.yml", "# mine")]].concat());
    let lists = folder.load("requirements").unwrap();
    let out = folder.path("out");
    assert!(convert_into(&lists, &out, false).unwrap_err().hint.unwrap().contains("--force"));
    assert_eq!(std::fs::read_dir(&out).unwrap().count(), 1);
    assert!(convert_into(&lists, &out, true).unwrap().contains(&out.join("arm64/images.yml")));
    assert!(std::fs::read_to_string(out.join("dashboards.yml")).unwrap().contains("board_7"));
}

/// A list's bytes after `items` were added to its component `a`; after a refusal they are unchanged.
fn added(name: &str, before: &[u8], items: &[&str]) -> Result<Vec<u8>> {
    let folder = Folder::of(&[]);
    std::fs::write(folder.path(name), before).unwrap();
    let result =
        add(&folder.path(name), Some("a"), &Vec::from_iter(items.iter().copied().map(Addition::plain)));
    let after = std::fs::read(folder.path(name)).unwrap();
    assert!(result.is_ok() || after == before);
    result.map(|_| after)
}

/// What stands between `«` and `»` is what adding `n:1` must insert.
const LAYOUTS: &[&str] = &[
    "# top\ncomponents:\n  a:\n    images:\n      - o:1 # why\n«      - n:1\n»\n    # files\n    files: []\n",
    "components:\n  a:\n    images:\n    - ref: o:1\n      arch: [amd64]\n«    - n:1\n»  b:\n",
    "components:\n    a:\n        files: []\n«        images:\n            - n:1\n»vars: {}\n",
    "components:\n  a:\n    images: # none yet«\n      - n:1»",
    "components:\n  b:\n    images: [o]\n«  a:\n    images:\n      - n:1\n»# end\n",
    "---\nvars: {v: 1}\n«components:\n  a:\n    images:\n      - n:1\n»...\n",
    "# only a note\n«components:\n  a:\n    images:\n      - n:1\n»",
    "---\n«components:\n  a:\n    images:\n      - n:1\n»",
    "components:\n  b:\n---\ncomponents:\n  a:\n«    images:\n      - n:1\n»---\nvars:\n",
    "applies_to: arm64\ncomponents:\n  a:\n«---\ncomponents:\n  a:\n    images:\n      - n:1\n»",
    "components:\n  a:\n    images: [o, 'https://x]'«, \"n:1\"»] # ]\n",
    "components:\n  a:\n    images: [\n      o,« \"n:1\"» # it's\n    ]\n",
    "components: {«\"a\": {\"images\": [\"n:1\"]}»}\n",
    "{\"components\": {\"b\": {\"images\": []}, \"a\": {\"images\": [«\"n:1\"»]}}}",
];

#[test]
fn add_inserts_in_the_style_encoding_and_line_ends_of_the_list() {
    let savings: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| {
            format!("\u{feff}# é\n{text}")
                .replace('\n', "\r\n")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| [b"# caf\xe9 \xef\xbf\xbd \xe4\xf6\n", text.as_bytes()].concat(),
    ];
    for layout in LAYOUTS {
        let before: String = layout.split(['«', '»']).step_by(2).collect();
        for save in savings {
            let after = added("list.yml", &save(&before), &["n:1"]).map_err(|error| (error, layout)).unwrap();
            let expected = save(&layout.replace(['«', '»'], ""));
            assert!(after == expected, "{layout:?} became {:?}", String::from_utf8_lossy(&after));
        }
    }
    assert_eq!(
        added("a.txt", b"# x\r\no:1", &["n:1", "https://a/b"]).unwrap(),
        b"# x\r\no:1\r\nn:1\r\nhttps://a/b\r\n"
    );
}

#[test]
fn add_refuses_what_would_change_more_or_break_the_list() {
    let pinned = |seed: u8| format!("o:1@{}", crate::model::digest::Digest::of(&[seed]));
    for (name, before, item, said) in [
        (
            "l.yml",
            "components:\n  a:\n    images: &x\n      - o\n  b:\n    images: *x\n",
            "n",
            "something else",
        ),
        ("l.yml", "components:\n  b: &x\n    images: [o]\n  a:\n    <<: *x\n", "n", "something else"),
        ("l.yml", "components:\n  a:\n", "n:${v}", "unknown variable"),
        ("l.yml", "components:\n  a:\n", "N:1", "not an image reference"),
        (
            "l.yml",
            &format!("components:\n  a:\n    images: [{{ref: 'o:1', digest: '{}'}}]\n", &pinned(1)[4..]),
            &pinned(2),
            "disagree",
        ),
        ("l.yml", "images:\n  a:\n    'o:1':\n", "n", "another tool's"),
        ("b.txt", "o:1\n", "n", "one component"),
    ] {
        let error = added(name, before.as_bytes(), &[item]).unwrap_err();
        assert!(error.message.contains(said), "{error}");
    }
}

#[test]
fn add_finds_the_list_in_a_folder_and_keeps_its_link_and_mode() {
    let folder =
        Folder::of(&[("real.yml", "components:\n  web:\n    images: [nginx:1]\n"), ("in/z.txt", "z\n")]);
    std::os::unix::fs::symlink("../real.yml", folder.path("in/site.yml")).unwrap();
    std::fs::set_permissions(folder.path("real.yml"), PermissionsExt::from_mode(0o640)).unwrap();
    let items = ["docker.io/library/nginx:1", "b:2", "b:2", "https://a.example/f"].map(Addition::plain);
    let result = add(&folder.path("in"), Some("web"), &items).unwrap();
    assert_eq!(
        (result.file, result.added.len(), result.already_listed.len()),
        (folder.path("in/site.yml"), 2, 2)
    );
    let expected =
        "components:\n  web:\n    images: [nginx:1, \"b:2\"]\n    files:\n      - https://a.example/f\n";
    assert_eq!(std::fs::read_to_string(folder.path("real.yml")).unwrap(), expected);
    assert_eq!(folder.path("real.yml").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(add(&folder.path("new"), None, &items).unwrap().file, folder.path("new/extra.yml"));
    assert!(add(&folder.path("in"), Some("../up"), &items).is_err());
}

#[test]
fn what_only_one_architecture_has_is_added_for_all() {
    let before = "applies_to: arm64\ncomponents: {a: {images: [o]}}\n";
    let after = added("list.yml", before.as_bytes(), &["o"]).unwrap();
    assert_eq!(after, format!("{before}---\ncomponents:\n  a:\n    images:\n      - o\n").as_bytes());
    let url = "https://a.example/arm64/tool";
    assert_eq!(added("a.txt", url.as_bytes(), &[url]).unwrap(), url.as_bytes());
}

#[test]
fn add_refuses_a_url_that_the_lists_encoding_would_garble() {
    let error = added("a.txt", b"# caf\xe9\no:1\n", &["https://a.example/文件"]).unwrap_err();
    assert!(error.hint.unwrap().contains("UTF-8"));
}

#[test]
fn add_starts_a_list_that_is_read_in_a_folder_that_has_none() {
    let folder = Folder::of(&[("README.txt", "Ours."), ("list.schema.json", "{}")]);
    add(&folder.path(""), Some("notes"), &[Addition::plain("app:1")]).unwrap();
    assert!(asked(&folder.load("").unwrap()).contains("library/app"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn add_to_a_mangled_list_only_inserts_or_refuses(
        layout in prop::sample::select(LAYOUTS),
        at in any::<prop::sample::Index>(),
        noise in "[ \n\r#'\"\\[\\]{},:é&*-]{1,3}",
    ) {
        let mut before: String = layout.split(['«', '»']).step_by(2).collect();
        before.insert_str(at.index(before.len() + 1), &noise);
        if let Ok(after) = added("list.yml", before.as_bytes(), &["n:1"]) {
            let mut rest = after.iter();
            prop_assert!(before.bytes().all(|byte| rest.any(|other| *other == byte)));
            prop_assert!(String::from_utf8_lossy(&after).contains("n:1"));
        }
    }
}

//! Imports go one way, by the rows that `src/lib.rs` puts the modules in.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

/// The top-level modules that the code at `path`, a file or a folder, names.
fn imports(path: &Path) -> BTreeSet<String> {
    if path.is_dir() {
        return std::fs::read_dir(path).unwrap().flat_map(|entry| imports(&entry.unwrap().path())).collect();
    }
    let code = std::fs::read_to_string(path).unwrap();
    let word = |rest: &str| rest.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let named = |rest: &str| match rest.strip_prefix('{').and_then(|group| group.split_once("};")) {
        Some((group, _)) => group.split(',').map(str::trim).map(word).collect(),
        None => vec![word(rest)],
    };
    code.split("crate::").skip(1).flat_map(named).collect()
}

#[test]
fn imports_go_up_the_rows_and_never_in_a_circle_and_serve_has_no_client() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = std::fs::read_to_string(source.join("lib.rs")).unwrap();
    let paragraphs = lib.split("\n\n").enumerate();
    let rows: HashMap<&str, usize> = paragraphs
        .flat_map(|(row, text)| {
            text.lines().filter_map(move |line| Some((line.strip_prefix("mod ")?.strip_suffix(';')?, row)))
        })
        .collect();
    let uses = |module: &str| {
        let folder = source.join(module);
        let mut used = imports(&if folder.is_dir() { folder } else { folder.with_extension("rs") });
        used.retain(|name| rows.contains_key(name.as_str()));
        used
    };
    for (module, row) in &rows {
        for used in uses(module) {
            assert!(rows[used.as_str()] <= *row, "{module} imports {used}, from a row below it");
        }
    }

    // Takes away the modules that import none of the rest, until only those in a cycle are left.
    let mut left: HashMap<&str, _> = rows.keys().map(|module| (*module, uses(module))).collect();
    while let Some(leaf) = left.iter().find_map(|(module, used)| {
        used.iter().all(|name| name == module || !left.contains_key(name.as_str())).then_some(*module)
    }) {
        left.remove(leaf);
    }
    assert!(left.is_empty(), "some of these import each other: {:?}", left.keys());

    let of_serve = uses("serve");
    assert!(of_serve.contains("store"));
    assert!(
        ["http", "oci", "download", "push"].iter().all(|client| !of_serve.contains(*client)),
        "{of_serve:?}"
    );
}

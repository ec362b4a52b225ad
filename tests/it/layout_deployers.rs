//! Each deployer stays in its own folder of `src/discover/gitops/`.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Each deployer's folder, and the API group that only the files in that folder may name.
const DEPLOYERS: [(&str, &str); 4] = [
    ("argo", "argoproj.io"),
    ("flux", "toolkit.fluxcd.io"),
    ("flux_operator", "fluxcd.controlplane.io"),
    ("k3s", "helm.cattle.io"),
];

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

/// The lines of code below `path`, each with its file. Comments are left out.
fn code_lines(path: &Path) -> Vec<(PathBuf, String)> {
    if path.is_dir() {
        return children(path).iter().flat_map(|child| code_lines(child)).collect();
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return Vec::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    code.map(|line| (path.to_owned(), line.to_owned())).collect()
}

#[test]
fn only_the_registry_names_a_deployer_outside_its_folder() {
    let discover = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/discover");
    let gitops = discover.join("gitops");
    let folders = Vec::from_iter(children(&gitops).into_iter().filter(|path| path.is_dir()));
    assert_eq!(folders, DEPLOYERS.map(|(name, _)| gitops.join(name)));

    let lines = code_lines(&discover);
    for (name, group) in DEPLOYERS {
        let naming = Regex::new(&format!(r"\b{name}::|{}", regex::escape(group))).unwrap();
        let (inside, outside): (Vec<_>, Vec<_>) = lines
            .iter()
            .filter(|(_, line)| naming.is_match(line))
            .partition(|(file, _)| file.starts_with(gitops.join(name)));
        assert!(!inside.is_empty(), "{name} does not name {group}");
        assert!(matches!(outside[..], [(_, line)] if line.starts_with("const DEPLOYERS")), "{outside:?}");
    }
}

#[test]
fn the_deployer_trait_has_no_default_method() {
    let source = include_str!("../../src/discover/gitops/mod.rs");
    let (_, rest) = source.split_once("trait Deployer {").unwrap();
    let (methods, _) = rest.split_once("\n}").unwrap();
    assert!(methods.contains("fn follow") && !methods.contains('{'), "{methods}");
}

//! Finds all that a kustomization in a Zarf package is built from. Its images are not looked for, since a
//! package lists those itself.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::compat::disk::joined;
use crate::compat::files::{first_document, scalars};
use crate::util::error::Result;
use crate::util::fs;
use crate::util::yaml::Node;

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The keys whose items may be other kustomizations, on disk or on a server.
const REFERRING: [&str; 6] = ["resources", "bases", "components", "generators", "transformers", "validators"];

/// What a kustomization and its local bases name. Paths start from the package's folder.
#[derive(Default)]
pub struct Inputs {
    pub files: BTreeSet<PathBuf>,
    /// The resources and other files that are not on disk, as they are written.
    pub remote: BTreeSet<String>,
    /// The names of the charts that Kustomize would fetch.
    pub charts: BTreeSet<String>,
    /// The folders that have no kustomization.
    pub missing: BTreeSet<PathBuf>,
}

/// Follows the kustomization in `start`, which is a path from the package's folder `root`.
pub fn inputs(root: &Path, start: &Path) -> Result<Inputs> {
    let mut inputs = Inputs::default();
    let mut visited = HashSet::new();
    let mut open = vec![start.to_owned()];
    while let Some(folder) = open.pop() {
        if !visited.insert(fs::real(&root.join(&folder))) {
            continue;
        }
        let mut candidates = NAMES.into_iter().map(|name| joined(&folder, name));
        let Some(file) = candidates.find(|file| root.join(file).is_file()) else {
            inputs.missing.insert(folder);
            continue;
        };
        let document = first_document(&root.join(&file))?;
        inputs.files.insert(file);
        // Many keys can name a file, and a generator's may be written `key=file`.
        for text in scalars(&document) {
            let path = joined(&folder, text.split_once('=').map_or(text, |(_, path)| path));
            if path.is_relative() && root.join(&path).is_file() {
                inputs.files.insert(path);
            }
        }
        for text in required_files(&document) {
            if !root.join(joined(&folder, text)).exists() {
                inputs.remote.insert(text.to_owned());
            }
        }
        let referred = REFERRING.iter().flat_map(|key| document.at(key).items());
        // An item of several lines is a plugin's configuration, and no path.
        for text in referred.filter_map(|item| item.text()).filter(|text| !text.contains('\n')) {
            let path = joined(&folder, text);
            if root.join(&path).is_dir() {
                open.push(path);
            } else if root.join(&path).is_file() {
                inputs.files.insert(path);
            } else {
                inputs.remote.insert(text.to_owned());
            }
        }
        for chart in
            document.at("helmCharts").items().iter().chain(document.at("helmChartInflationGenerator").items())
        {
            inputs
                .charts
                .insert(chart.word("name").or(chart.word("chartName")).unwrap_or_default().to_owned());
        }
    }
    Ok(inputs)
}

/// The paths and URLs of the files, other than resources, without which a kustomization does not build.
fn required_files(document: &Node) -> Vec<&str> {
    let mut nodes = vec![document.at("openapi").at("path")];
    for key in ["patchesStrategicMerge", "crds", "configurations"] {
        nodes.extend(document.at(key).items());
    }
    for key in ["patches", "patchesJson6902", "replacements"] {
        nodes.extend(document.at(key).items().iter().map(|item| item.at("path")));
    }
    let mut sources = Vec::new();
    for key in ["configMapGenerator", "secretGenerator"] {
        for generator in document.at(key).items() {
            nodes.push(generator.at("env"));
            nodes.extend(generator.at("envs").items());
            sources.extend(generator.at("files").items().iter().filter_map(|item| item.text()));
        }
    }
    let sources = sources.into_iter().map(|text| text.split_once('=').map_or(text, |(_, path)| path));
    // A patch may be written in the place of its path.
    let is_path = |text: &&str| !text.contains('\n') && !text.starts_with('{');
    nodes.into_iter().filter_map(|node| node.text()).filter(is_path).chain(sources).collect()
}

/// The repository and the ref of a remote base, such as `github.com/org/app//deploy?ref=v1`. `None` if the
/// address does not show where the repository's name ends.
pub fn repository(address: &str) -> Option<(String, String)> {
    let (place, query) = address.split_once('?').unwrap_or((address, ""));
    let place = place.trim_start_matches("git::");
    let (scheme, rest) = match place.split_once("://") {
        Some((scheme @ ("http" | "https"), rest)) => (scheme, rest),
        None if place.starts_with("github.com/") => ("https", place),
        _ => return None,
    };
    let name = if let Some((name, _)) = rest.split_once("//") {
        name.to_owned()
    } else if let Some(at) = format!("{rest}/").find(".git/") {
        rest[..at + ".git".len()].to_owned()
    } else if rest.starts_with("github.com/") && !rest.contains("/releases/") && !rest.contains("/raw/") {
        Vec::from_iter(rest.split('/').take(3)).join("/")
    } else {
        return None;
    };
    let asked = query.split('&').find_map(|pair| pair.strip_prefix("ref=").or(pair.strip_prefix("version=")));
    Some((format!("{scheme}://{name}"), asked.unwrap_or("HEAD").to_owned()))
}

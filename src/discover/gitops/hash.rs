//! Hashes the files and options from which a deployment's images were worked out.
//!
//! The lock file keeps those images with this hash. A later run uses them without Helm or Kustomize if the
//! hash is the same, and never if it differs. The lock is shared through version control, so the hash must be
//! the same in every checkout: it has no absolute paths, and ignores line endings.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::ignore::{IgnoreFile, RULES_FILE};
use super::listing::Listing;
use crate::discover::scan::kustomize::is_kustomization;
use crate::discover::scan::{self, MAX_SIZE};
use crate::model::digest::{Digest, Hasher};
use crate::util::error::Result;
use crate::util::fs::{all_children, is_hidden, real};
use crate::util::paths;

/// Hashes the texts and files that a result was worked out from, to tell later whether it is stale.
#[derive(Default)]
pub struct InputHash {
    hasher: Hasher,
    seen: HashSet<PathBuf>,
}

impl InputHash {
    /// Starts a hash with the options that change what a render gives.
    pub fn of_options(options: &scan::Options) -> Self {
        let mut hash = Self::default();
        hash.text(options.kube_version.as_deref().unwrap_or_default());
        for path in options.rules.iter() {
            hash.tree(path);
        }
        if !options.listed_rules.paths.is_empty() {
            hash.text(&serde_json::json!(options.listed_rules.paths).to_string());
        }
        hash
    }

    /// The hash of all that decides what a scan sees in the file that has this digest.
    pub fn of_scan(file: Digest, options: &scan::Options) -> Digest {
        let mut hash = Self::of_options(&scan::Options { kube_version: None, ..options.clone() });
        hash.text(&format!("{:?} {}", options.variables, options.comments));
        hash.digest(file);
        hash.finish()
    }

    pub fn digest(&mut self, digest: Digest) {
        self.hasher.update(digest.hex().as_bytes());
    }

    pub fn text(&mut self, text: &str) {
        self.content(text.as_bytes());
    }

    /// Adds bytes. Carriage returns and a byte order mark are ignored, since checkouts differ in them.
    pub fn content(&mut self, bytes: &[u8]) {
        let mut own = Hasher::default();
        for part in bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).split(|byte| *byte == b'\r') {
            own.update(part);
        }
        self.digest(own.finish());
    }

    /// Adds a file, or the files below a folder that a deployment may read. Returns `false` if `top` was
    /// added before. For a [`Listing`], it adds the names that match.
    pub fn tree(&mut self, top: &Path) -> bool {
        if let Some(listing) = Listing::from_path(top) {
            self.text(&format!("{:?}", listing.names().ok()));
            return true;
        }
        let new = !self.seen.contains(top);
        let mut folders = HashSet::new();
        let mut open = Vec::from_iter(new.then(|| (top.to_owned(), None::<Rc<ChartFiles>>, false)));
        while let Some((path, chart, in_hidden)) = open.pop() {
            let in_hidden = in_hidden || (path != top && is_hidden(&path));
            let is_in_chart = || chart.as_ref().is_some_and(|chart| chart.has(&path)) && !is_own_lock(&path);
            let counts = || match in_hidden {
                true => is_in_chart() || is_deployable(&path) || path.ends_with(RULES_FILE),
                false => is_in_chart() || path == top || is_manifest(&path) || is_kustomization(&path),
            };
            if chart.as_ref().is_some_and(|chart| chart.is_given_and_ignored(&path)) {
                self.text("ignored");
            }
            if path.is_dir() {
                let real_path = real(&path);
                if folders.contains(&real_path) && chart.is_some() {
                    // A chart has the folder under this name too.
                    let names = [paths::relative(top, &path), paths::relative(&real(top), &real_path)];
                    self.text(&format!("{} {}", names[0].display(), names[1].display()));
                }
                if folders.insert(real_path) && !path.join("oci-layout").exists() {
                    let own = || path.join("Chart.yaml").is_file().then(|| Rc::new(ChartFiles::of(&path)));
                    let chart = chart.clone().or_else(own);
                    let children = entries_with_hidden(&path).unwrap_or_default();
                    open.extend(children.into_iter().map(|child| (child, chart.clone(), in_hidden)));
                    // Only some files of a hidden folder are added, so it may be added again by itself.
                    self.seen.extend((!in_hidden).then_some(path));
                }
            } else if counts() {
                let content = crate::util::fs::read(&path, MAX_SIZE);
                self.text(&format!("{} {}", paths::relative(top, &path).display(), content.is_ok()));
                self.content(&content.unwrap_or_default());
                self.seen.insert(path);
            }
        }
        new
    }

    pub fn finish(self) -> Digest {
        self.hasher.finish()
    }
}

/// Tells which files in a chart's folder are given to Helm.
pub struct ChartFiles {
    folder: PathBuf,
    rules: IgnoreFile,
}

impl ChartFiles {
    pub fn of(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), rules: IgnoreFile::read(&folder.join(".helmignore")) }
    }

    /// Whether Helm is given this file or folder. A hidden one is left out if Helm would ignore it, since it may
    /// be an editor's and differ between checkouts.
    pub fn has(&self, path: &Path) -> bool {
        let Ok(inner) = path.strip_prefix(&self.folder) else { return true };
        let is_ignored = |hidden: &Path| {
            hidden == Path::new(".helmignore")
                || hidden.parent() == Some(Path::new("templates"))
                || self.rules.ignores(inner, path.is_dir())
        };
        !inner.ancestors().filter(|part| is_hidden(part)).any(is_ignored)
    }

    /// Whether Helm is given this file and then ignores it. That is all of `.helmignore` that changes a render.
    fn is_given_and_ignored(&self, path: &Path) -> bool {
        let Ok(inner) = path.strip_prefix(&self.folder) else { return false };
        self.rules.ignores(inner, false) && path.is_file() && self.has(path) && !is_own_lock(path)
    }
}

/// Whether a file in a chart's folder may be stowage's lock, which cannot hold a hash of itself.
fn is_own_lock(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "lock")
        && !path.ends_with("Chart.lock")
        && !path.ends_with("requirements.lock")
}

pub fn is_manifest(path: &Path) -> bool {
    path.extension()
        .is_some_and(|end| ["yaml", "yml", "json", "jsonnet", "gotmpl"].iter().any(|known| end == *known))
}

/// Whether a file holds a resource or a Kustomization. Most hidden files do not: they are other tools' settings.
pub fn is_deployable(path: &Path) -> bool {
    let has_resource = || {
        let text = crate::util::text::read(path, MAX_SIZE).unwrap_or_default();
        ["apiVersion", "kind", "metadata"].iter().all(|key| text.contains(key))
    };
    is_kustomization(path) || (is_manifest(path) && has_resource())
}

/// Lists a folder. A hidden entry is listed only if it is a file that holds a resource.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = all_children(folder)?;
    paths.retain(|path| !is_hidden(path) || is_deployable(path));
    Ok(paths)
}

/// Lists all of a folder but Git's own data.
pub fn entries_with_hidden(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = all_children(folder)?;
    paths.retain(|path| !path.ends_with(".git"));
    Ok(paths)
}

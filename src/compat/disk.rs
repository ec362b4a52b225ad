//! Finds the local files that another tool's list names.

use std::path::{Component as Step, Path, PathBuf};

use crate::util::error::{Error, Result};
use crate::util::fs;

/// The most files and folders that one path in a list may stand for.
const MAX_ENTRIES: usize = 10_000;

/// Why a local path is left out.
pub const NOT_ON_DISK: &str = "there is no such file beside the list; build it or put it there";

/// `path` below `folder`, with each `.` and each `name/..` taken out, as Go's `filepath.Join` does.
pub fn joined(folder: &Path, path: &str) -> PathBuf {
    let mut clean = PathBuf::new();
    for step in folder.join(path).components() {
        match step {
            Step::CurDir => {}
            Step::ParentDir if clean.file_name().is_some() => {
                clean.pop();
            }
            other => clean.push(other),
        }
    }
    if clean.as_os_str().is_empty() { ".".into() } else { clean }
}

/// The file at `path`, or all files below the folder there. Like `path`, they start from the folder `root`.
/// Git's own data is passed over. A link in the folder that leads nowhere counts as a file, so that preflight
/// reports it as missing.
pub fn files_at(root: &Path, path: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut folders = 0;
    let mut open = vec![path.to_owned()];
    while let Some(next) = open.pop() {
        let on_disk = root.join(&next);
        let is_dangling_link = next != path && !on_disk.exists();
        if on_disk.is_file() || is_dangling_link {
            files.push(next);
        } else if on_disk.is_dir() && !is_loop(root, path, &next) {
            folders += 1;
            for child in fs::all_children(&on_disk)? {
                let name = child.file_name().filter(|name| *name != ".git");
                open.extend(name.map(|name| joined(&next, &name.to_string_lossy())));
            }
        }
        if files.len() + folders > MAX_ENTRIES {
            let message = format!("{} is past the limit of {MAX_ENTRIES} files and folders", path.display());
            return Err(Error::invalid(message).hint("pack it into one archive"));
        }
    }
    files.sort();
    Ok(files)
}

/// Whether `folder` is a link to one of the folders that lead to it from `top`. Both start from `root`.
fn is_loop(root: &Path, top: &Path, folder: &Path) -> bool {
    let real = fs::real(&root.join(folder));
    let depth = folder.strip_prefix(top).unwrap_or(folder).components().count();
    folder.ancestors().skip(1).take(depth).any(|above| fs::real(&root.join(above)) == real)
}

/// The path below `/files/local/` for a file that lies at `path` from its list's folder. The whole path is
/// kept, since many files have one name, and each `..` becomes `up`.
pub fn served_as(prefix: &str, path: &Path) -> String {
    let mut served = prefix.to_owned();
    for step in path.components() {
        match step {
            Step::ParentDir => served.push_str("/up"),
            Step::Normal(name) => served.push_str(&format!("/{}", name.to_string_lossy())),
            _ => {}
        }
    }
    served
}

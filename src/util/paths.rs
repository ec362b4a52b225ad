//! Joins and compares paths.

use std::path::{Component, Path, PathBuf};

/// Joins `path` to `folder` inside an archive. Returns `None` if `path` is absolute or climbs out of the
/// archive.
pub fn resolve(folder: &str, path: &str) -> Option<String> {
    let mut segments = Vec::new();
    for segment in folder.split('/').chain(path.split('/')) {
        match segment {
            "" | "." => {}
            ".." => segments.truncate(segments.len().checked_sub(1)?),
            _ => segments.push(segment),
        }
    }
    (!path.starts_with('/')).then(|| segments.join("/"))
}

/// The relative path from `folder` to `path`. Both must be absolute, and have no `..`.
pub fn relative(folder: &Path, path: &Path) -> PathBuf {
    let common = folder.components().zip(path.components()).take_while(|(left, right)| left == right).count();
    let up = folder.components().skip(common).map(|_| Component::ParentDir);
    let way: PathBuf = up.chain(path.components().skip(common)).collect();
    if way.as_os_str().is_empty() { ".".into() } else { way }
}

/// Joins `way` to `folder`, and folds each `..` away where that cannot change the meaning, so that reports
/// are easy to read.
pub fn follow(folder: &Path, way: &str) -> PathBuf {
    let mut path = folder.to_owned();
    for step in Path::new(way).components() {
        match step {
            Component::CurDir => {}
            // After a symbolic link, `..` leads to the parent of the link's target.
            Component::ParentDir if path.file_name().is_some() && !path.is_symlink() => drop(path.pop()),
            step => path.push(step),
        }
    }
    path
}

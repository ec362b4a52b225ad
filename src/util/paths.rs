//! Joins and compares paths.

use std::path::{Component, Path, PathBuf};

/// `path` as seen from `folder`, if it stays inside the archive.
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

/// The way from `folder` to `path`. Both are absolute, and have no `..`.
pub fn relative(folder: &Path, path: &Path) -> PathBuf {
    let common = folder.components().zip(path.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(common).map(|_| Component::ParentDir);
    let way: PathBuf = up.chain(path.components().skip(common)).collect();
    if way.as_os_str().is_empty() { ".".into() } else { way }
}

/// `way` from `folder`, without the `..` that a report's reader would trip over.
pub fn follow(folder: &Path, way: &str) -> PathBuf {
    let mut path = folder.to_owned();
    for step in Path::new(way).components() {
        match step {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() && !path.is_symlink() => drop(path.pop()),
            step => path.push(step),
        }
    }
    path
}

//! Paths inside archives.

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

//! The file tree that an image's layers add up to, in which the program that a container starts is looked up.
//!
//! It has only the path and type of each file. A layer deletes a file of the layers below with a *whiteout*,
//! an entry named `.wh.<name>`, and empties a folder with an entry named `.wh..wh..opq`.

use std::collections::BTreeMap;

use super::entries::{FileType, MemoryBudget, split};

const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";
/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// An image's files, by their paths from the root. A folder need not have an entry of its own.
#[derive(Default)]
pub struct Tree {
    entries: BTreeMap<String, FileType>,
    budget: MemoryBudget,
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

impl Tree {
    /// Puts one layer on top of those that were applied before.
    pub fn apply(&mut self, layer: Vec<(String, FileType)>) -> std::io::Result<()> {
        // A whiteout hides only the files of lower layers, so all whiteouts are applied first.
        let (whiteouts, additions): (Vec<_>, Vec<_>) =
            layer.into_iter().partition(|(path, _)| split(path).1.starts_with(WHITEOUT));
        for (path, _) in &whiteouts {
            let (folder, name) = split(path);
            if name == OPAQUE {
                self.empty(folder);
            } else if let (Some(folder), Some(name)) = (self.resolve(folder), name.strip_prefix(WHITEOUT)) {
                let path = join(&folder, name);
                self.empty(&path);
                self.remove(&path);
            }
        }
        for (path, entry) in additions.into_iter().filter(|(path, _)| !path.is_empty()) {
            let (folder, name) = split(&path);
            let Some(path) = self.resolve(folder).map(|folder| join(&folder, name)) else { continue };
            let entry = match entry {
                FileType::Hardlink(target) => {
                    self.get(&target).map_or(FileType::Other, |(_, entry)| entry.clone())
                }
                entry => entry,
            };
            if entry != FileType::Folder {
                self.empty(&path);
            }
            self.remove(&path);
            // Links can make a path or a target far longer than the layer has it.
            self.budget.add(&path, &entry)?;
            self.entries.insert(path, entry);
        }
        Ok(())
    }

    fn remove(&mut self, path: &str) {
        if let Some(entry) = self.entries.remove(path) {
            self.budget.remove(path, &entry);
        }
    }

    fn below(&self, folder: &str) -> impl Iterator<Item = (&String, &FileType)> {
        let prefix = join(folder, "");
        self.entries.range(prefix.clone()..).take_while(move |(path, _)| path.starts_with(&prefix))
    }

    fn empty(&mut self, folder: &str) {
        let paths: Vec<String> = self.below(folder).map(|(path, _)| path.clone()).collect();
        for path in paths.iter() {
            self.remove(path);
        }
    }

    /// The path with every link in it followed; `None` for a loop.
    pub fn resolve(&self, path: &str) -> Option<String> {
        let mut rest: Vec<&str> = path.rsplit('/').collect();
        let mut real = String::new();
        let mut links = 0;
        while let Some(step) = rest.pop() {
            match step {
                "" | "." => {}
                ".." => real.truncate(split(&real).0.len()),
                step => {
                    let next = join(&real, step);
                    match self.entries.get(&next) {
                        Some(FileType::Symlink(_)) if links == MAX_LINKS => return None,
                        Some(FileType::Symlink(target)) => {
                            links += 1;
                            rest.extend(target.rsplit('/'));
                            if target.starts_with('/') {
                                real.clear();
                            }
                        }
                        _ => real = next,
                    }
                }
            }
        }
        Some(real)
    }

    /// What opening `path` gives, with its real path.
    pub fn get(&self, path: &str) -> Option<(&str, &FileType)> {
        self.entries.get_key_value(&self.resolve(path)?).map(|(path, entry)| (path.as_str(), entry))
    }

    /// What lies directly in a folder, with links followed.
    pub fn children(&self, folder: &str) -> Vec<(&str, &FileType)> {
        let Some(folder) = self.resolve(folder) else { return Vec::new() };
        let direct = self.below(&folder).filter(|(path, _)| split(path).0 == folder);
        direct.filter_map(|(path, _)| self.get(path)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_counts_paths_as_links_make_them_and_not_what_a_layer_has_replaced() {
        let layer = |names: std::ops::Range<u32>| {
            let link = ("a".into(), FileType::Symlink("b".repeat(1 << 20)));
            Vec::from_iter([link].into_iter().chain(names.map(|name| (format!("a/{name}"), FileType::Other))))
        };
        let mut tree = Tree::default();
        tree.apply(layer(0..100)).and_then(|()| tree.apply(layer(0..100))).unwrap();
        assert!(tree.apply(layer(100..200)).unwrap_err().to_string().contains("192 MiB in all paths"));
    }
}

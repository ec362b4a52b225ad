//! The file tree that an image's layers add up to.

use std::collections::BTreeMap;

use super::entries::{Entry, split};

const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";
/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// By path from the root. A folder need not have an entry of its own.
#[derive(Default)]
pub struct Tree(BTreeMap<String, Entry>);

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

impl Tree {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn apply(&mut self, layer: Vec<(String, Entry)>) {
        // A whiteout hides only what lower layers have, wherever it stands in its own.
        let (whiteouts, additions): (Vec<_>, Vec<_>) =
            layer.into_iter().partition(|(path, _)| split(path).1.starts_with(WHITEOUT));
        for (path, _) in &whiteouts {
            let (folder, name) = split(path);
            if name == OPAQUE {
                self.empty(folder);
            } else if let (Some(folder), Some(name)) = (self.resolve(folder), name.strip_prefix(WHITEOUT)) {
                let path = join(&folder, name);
                self.empty(&path);
                self.0.remove(&path);
            }
        }
        for (path, entry) in additions.into_iter().filter(|(path, _)| !path.is_empty()) {
            let (folder, name) = split(&path);
            let Some(path) = self.resolve(folder).map(|folder| join(&folder, name)) else { continue };
            let entry = match entry {
                Entry::Hardlink(target) => self.get(&target).map_or(Entry::Other, |(_, entry)| entry.clone()),
                entry => entry,
            };
            if entry != Entry::Folder {
                self.empty(&path);
            }
            self.0.insert(path, entry);
        }
    }

    fn below(&self, folder: &str) -> impl Iterator<Item = (&String, &Entry)> {
        let prefix = join(folder, "");
        self.0.range(prefix.clone()..).take_while(move |(path, _)| path.starts_with(&prefix))
    }

    fn empty(&mut self, folder: &str) {
        let paths: Vec<String> = self.below(folder).map(|(path, _)| path.clone()).collect();
        paths.iter().for_each(|path| drop(self.0.remove(path)));
    }

    /// The path with every link in it followed; `None` for a loop.
    fn resolve(&self, path: &str) -> Option<String> {
        let mut rest: Vec<&str> = path.rsplit('/').collect();
        let (mut real, mut links) = (String::new(), 0);
        while let Some(step) = rest.pop() {
            match step {
                "" | "." => {}
                ".." => real.truncate(split(&real).0.len()),
                step => {
                    let next = join(&real, step);
                    match self.0.get(&next) {
                        Some(Entry::Symlink(_)) if links == MAX_LINKS => return None,
                        Some(Entry::Symlink(target)) => {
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
    pub fn get(&self, path: &str) -> Option<(&str, &Entry)> {
        self.0.get_key_value(&self.resolve(path)?).map(|(path, entry)| (path.as_str(), entry))
    }

    /// What lies directly in a folder, with links followed.
    pub fn children(&self, folder: &str) -> Vec<(&str, &Entry)> {
        let Some(folder) = self.resolve(folder) else { return Vec::new() };
        let direct = self.below(&folder).filter(|(path, _)| split(path).0 == folder);
        direct.filter_map(|(path, _)| self.get(path)).collect()
    }
}

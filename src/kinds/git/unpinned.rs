//! Which stored refs an entry may mean while the lock has no pin for it. `gc` keeps those, and `export --listed`
//! carries them.
//!
//! An entry with a stored ref's name means that ref. A range of versions may mean any tag. Of anything else only
//! the source could tell, so it may mean any ref.

use std::collections::HashSet;

use super::entry::GitRef;
use super::record::{self, Held, Repositories};
use super::refs::{HEAD, Ref};
use crate::store::View;

/// What the entries that have no pin may mean. A repository is named by its path below `/git/`.
#[derive(Default)]
pub struct Unpinned {
    /// Repositories, each with the full or short name of a ref.
    by_name: HashSet<(String, String)>,
    any_tag: HashSet<String>,
    any_ref: HashSet<String>,
}

impl Unpinned {
    pub fn add(&mut self, view: &View, want: &GitRef) {
        let path = record::path(&want.repo());
        let repositories = Repositories::of(view);
        let Some(repository) = repositories.0.get(&path) else { return };
        let asked = want.asked.as_str();
        let is_listed_head = asked == HEAD && repository.records.contains_key(HEAD);
        match repository.refs.resolve(asked) {
            Ok(found) if is_listed_head => self.by_name.insert((path, found.name.clone())),
            Ok(found) if names(&found).any(|name| name == asked) => {
                self.by_name.insert((path, asked.to_owned()))
            }
            Ok(found) if is_tag(&found) && asked != HEAD && !is_commit(asked) => self.any_tag.insert(path),
            _ => self.any_ref.insert(path),
        };
    }

    pub fn may_mean(&self, held: &Held) -> bool {
        let path = record::path(&held.repo);
        self.any_ref.contains(&path)
            || (is_tag(&held.target) && self.any_tag.contains(&path))
            || names(&held.target).any(|name| self.by_name.contains(&(path.clone(), name.to_owned())))
    }
}

/// A ref's full name, and its short one.
fn names(target: &Ref) -> impl Iterator<Item = &str> {
    std::iter::once(target.name.as_str()).chain(target.short())
}

fn is_tag(target: &Ref) -> bool {
    target.short().is_some() && !target.is_branch()
}

fn is_commit(asked: &str) -> bool {
    asked.len() >= 7 && asked.bytes().all(|byte| byte.is_ascii_hexdigit())
}

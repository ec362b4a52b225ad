//! Keeps the refs of each Git repository in a store fit to be served together.
//!
//! Git cannot hold a ref beside one that has its name as a folder, such as `release` and `release/1.x`. And
//! of a tag and a branch with one name, its *namesakes*, some commands take one and some the other. So a ref
//! that a download or an import brings *displaces* the earlier refs that clash with it. Those become
//! superseded, and stay until `gc`. Likewise, the last to arrive says which branch is the default.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::claims::served_url;
use super::{Artifact, Key};

/// The full name of upstream's default branch, or `HEAD` if its `HEAD` is on no branch. All current records of
/// a repository have the same. A record of an earlier release has none.
pub const DEFAULT_BRANCH: Key<String> = Key::new("default_branch");
/// Whether the ref's namesake is listed too, so that neither displaces the other.
pub const KEEPS_NAMESAKE: Key<bool> = Key::new("keeps_namesake");

/// The folders that a ref lies in: `refs`, `refs/heads` and `refs/heads/a` for `refs/heads/a/b`.
pub fn folders(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(end, _)| &name[..end])
}

/// The branch with a tag's name, or the tag with a branch's name.
pub fn namesake(name: &str) -> Option<String> {
    let branch = name.strip_prefix("refs/tags/").map(|short| format!("refs/heads/{short}"));
    branch.or_else(|| name.strip_prefix("refs/heads/").map(|short| format!("refs/tags/{short}")))
}

/// A current record's repository as it is served, and its ref's name. `None` for any other record.
fn repository_and_ref(record: &Artifact) -> Option<(String, &str)> {
    let url = record.kind.git_repository(&record.name).filter(|_| !record.superseded)?;
    let (_, name) = record.name[url.len()..].split_once('@')?;
    Some((served_url(url).0, name))
}

/// What some records hold of one repository.
#[derive(Default)]
struct RepositoryRefs {
    names: HashSet<String>,
    /// The folders that `names` lie in.
    folders: HashSet<String>,
    /// The namesakes of `names` that are not to be kept.
    unwanted_namesakes: HashSet<String>,
    default_branch: Option<String>,
}

impl RepositoryRefs {
    fn nests_with(&self, name: &str) -> bool {
        self.folders.contains(name) || folders(name).any(|folder| self.names.contains(folder))
    }

    fn has_namesake_of(&self, name: &str) -> bool {
        namesake(name).is_some_and(|other| self.names.contains(&other))
    }

    fn displaces(&self, name: &str) -> bool {
        !self.names.contains(name) && (self.nests_with(name) || self.unwanted_namesakes.contains(name))
    }
}

/// The Git refs among some records, by repository.
pub struct GitRefs(HashMap<String, RepositoryRefs>);

impl GitRefs {
    pub fn of<'a>(records: impl IntoIterator<Item = &'a Artifact>) -> Self {
        let mut all = HashMap::<String, RepositoryRefs>::new();
        for record in records {
            let Some((repository, name)) = repository_and_ref(record) else { continue };
            let refs = all.entry(repository).or_default();
            refs.names.insert(name.to_owned());
            refs.folders.extend(folders(name).map(str::to_owned));
            if record.meta.get(&KEEPS_NAMESAKE) != Some(true) {
                refs.unwanted_namesakes.extend(namesake(name));
            }
            if let Some(branch) = record.meta.get(&DEFAULT_BRANCH) {
                refs.default_branch = Some(branch);
            }
        }
        Self(all)
    }

    /// The refs of a record's repository, and the name of the record's own ref.
    fn around<'a>(&self, record: &'a Artifact) -> Option<(&RepositoryRefs, &'a str)> {
        let (repository, name) = repository_and_ref(record)?;
        Some((self.0.get(&repository)?, name))
    }

    /// Whether these refs would take the place of an earlier record.
    pub fn displaces(&self, record: &Artifact) -> bool {
        self.around(record).is_some_and(|(refs, name)| refs.displaces(name))
    }

    /// Whether one of these refs clashes with a record's, or is its namesake.
    pub fn has_rival_of(&self, record: &Artifact) -> bool {
        self.around(record).is_some_and(|(refs, name)| refs.nests_with(name) || refs.has_namesake_of(name))
    }

    /// Says why a store with these refs would not serve a record as the store that it came from did.
    pub fn objection_to(&self, record: &Artifact) -> Option<String> {
        let (refs, name) = self.around(record)?;
        if refs.folders.contains(name) {
            return Some(format!("it is not served, since the store also has refs below {name}/"));
        }
        // Only a record that names a default branch says whether its namesake was listed.
        let branch = record.meta.text(&DEFAULT_BRANCH)?;
        if refs.has_namesake_of(name) && record.meta.get(&KEEPS_NAMESAKE) != Some(true) {
            return Some("the store has both a tag and a branch of this name".to_owned());
        }
        let served = refs.default_branch.as_deref().filter(|served| *served != branch)?;
        Some(format!("its default branch is {branch}, and the store's is {served}"))
    }

    /// Makes a store's records give way to these refs, which have just arrived. Returns the warnings.
    pub(super) fn enforce(&self, records: &mut [Artifact]) -> BTreeSet<String> {
        let mut warnings = BTreeSet::new();
        if self.0.is_empty() {
            return warnings;
        }
        for record in records {
            let Some((refs, name)) = self.around(record) else { continue };
            if refs.displaces(name) {
                record.superseded = true;
                warnings.insert(format!(
                    "{} is no longer served, since it clashes with a ref that came later; it stays until `gc`",
                    record.name
                ));
            } else if let Some(branch) = &refs.default_branch {
                record.meta.set(&DEFAULT_BRANCH, branch.clone());
            }
        }
        warnings
    }
}

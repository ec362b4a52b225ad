//! How a mirrored Git ref is kept in the store, and which refs a server therefore has for each repository.
//!
//! The store holds only OCI artifacts, and a *record* is its index's entry for one. Each ref has one record.
//! The artifact's first layer is a line of text that says where the ref points. The other layers are the Git
//! packs that it needs, each followed by its index. Refs and updates share packs, so a bundle that crosses
//! the air gap carries each pack once.

use std::collections::HashMap;
use std::sync::Arc;

use super::pack::{INDEX_TYPE, PACK_TYPE};
use super::refs::{HEAD, Id, Ref, Refs};
use crate::model::manifest::{Descriptor, EMPTY_JSON, Manifest};
use crate::model::url::HttpUrl;
use crate::store::git_refs::{DEFAULT_BRANCH, folders};
use crate::store::names::file_path;
use crate::store::{Artifact, Key, Kind, NEEDS_LOGIN, Store, View};
use crate::util::error::{Error, Result};

const ARTIFACT_TYPE: &str = "application/vnd.stowage.git.v1";
const REPO: Key<String> = Key::new("repo");
/// The name that the record is served under. It differs from [`REF`] only in a record of `HEAD`.
const NAME: Key<String> = Key::new("name");
/// The full name of the ref that the record stands for.
const REF: Key<String> = Key::new("ref");
const COMMIT: Key<Id> = Key::new("commit");
const TAG: Key<Id> = Key::new("tag");

/// A repository's URL or path without its `.git`.
pub fn bare(url: &str) -> &str {
    let url = url.trim_end_matches('/');
    url.strip_suffix(".git").unwrap_or(url).trim_end_matches('/')
}

/// Where a repository is below `/git/`.
pub fn path(repo: &str) -> String {
    bare(&file_path(repo).unwrap_or_default().0).to_owned()
}

/// The name of a ref's record: `<repository>@<ref>`.
pub fn name(repo: &str, answers_as: &str) -> String {
    let suffix = format!("@{answers_as}");
    repo.parse::<HttpUrl>()
        .map_or_else(|_| format!("{repo}{suffix}"), |url| url.with_suffix(&suffix).to_string())
}

/// The names that a pin is served under: the ref's own, and first `HEAD` if that is what was `asked` for.
pub fn served_as<'a>(asked: &str, pin: &'a Ref) -> impl Iterator<Item = &'a str> + use<'a> {
    (asked == HEAD && pin.name != HEAD).then_some(HEAD).into_iter().chain([pin.name.as_str()])
}

/// The text of a record's first layer.
pub fn payload(target: &Ref) -> String {
    format!("{} {}\n", target.tip(), target.name)
}

/// Makes the record that serves `target` under the name `answers_as`. `packs` has each pack followed by its
/// index.
pub fn new(
    store: &Store,
    repo: &str,
    answers_as: &str,
    target: &Ref,
    packs: &[Descriptor],
) -> Result<Artifact> {
    let payload = store.stage("text/plain", payload(target));
    let layers = [&payload].into_iter().chain(packs).cloned().collect();
    let manifest = Manifest::artifact(Some(ARTIFACT_TYPE), store.stage(EMPTY_JSON, "{}"), layers)?;
    let mut record = Artifact::new(Kind::Git, name(repo, answers_as), store.stage_manifest(&manifest));
    record.payload = Some(payload);
    for (key, text) in [(REPO, repo), (NAME, answers_as), (REF, &target.name)] {
        record.meta.set(&key, text.to_owned());
    }
    record.meta.set(&COMMIT, target.commit);
    record.meta.set_some(&TAG, target.tag);
    Ok(record)
}

/// What the store's record of a ref says.
#[derive(Clone)]
pub struct Held {
    pub repo: String,
    /// The name that it is served under: that of `target`, or `HEAD`.
    pub answers_as: String,
    pub target: Ref,
    /// The record's manifest.
    pub root: Descriptor,
}

impl Held {
    /// `None` if the record is not a Git ref's.
    pub fn of(record: &Artifact) -> Option<Self> {
        let meta = Some(&record.meta).filter(|_| record.kind == Kind::Git)?;
        let target = Ref { name: meta.get(&REF)?, commit: meta.get(&COMMIT)?, tag: meta.get(&TAG) };
        Some(Self { repo: meta.get(&REPO)?, answers_as: meta.get(&NAME)?, target, root: record.root.clone() })
    }

    /// Each pack with its index.
    pub fn packs(&self, store: &Store) -> Result<Vec<[Descriptor; 2]>> {
        let layers = store.manifest(&self.root.digest)?.layers.clone();
        let (pairs, odd) = layers.get(1..).unwrap_or_default().as_chunks::<2>();
        if odd.is_empty()
            && pairs
                .iter()
                .all(|[pack, index]| pack.media_type == PACK_TYPE && index.media_type == INDEX_TYPE)
        {
            return Ok(pairs.to_vec());
        }
        Err(Error::failed(format!("the manifest of {} is not a Git ref's", self.repo)))
    }
}

/// What a server has of one repository.
#[derive(Default)]
pub struct Repository {
    pub refs: Refs,
    /// The refs' records, from which the packs are found.
    pub held: Vec<Held>,
    /// The position in the view of each ref's record.
    pub records: HashMap<String, usize>,
}

impl Repository {
    /// Hides each ref whose name is another's folder, since Git cannot clone both. Only the records of an earlier
    /// release can be like that.
    fn hide_nested(&mut self) {
        for folder in self.records.keys().flat_map(|name| folders(name)) {
            self.refs.all.remove(folder);
        }
    }

    /// Whether any of its refs is marked as needing a login. They all share their objects.
    pub fn needs_login(&self, view: &View) -> bool {
        self.records.values().any(|position| view.artifacts[*position].meta.has(&NEEDS_LOGIN))
    }
}

/// All repositories in a store, by their [`path`].
pub struct Repositories(pub HashMap<String, Repository>);

impl Repositories {
    /// Builds the table once for each view of the store.
    pub fn of(view: &View) -> Arc<Self> {
        view.derived(|| {
            let mut all = HashMap::<_, Repository>::new();
            for (position, held) in
                view.positions().filter_map(|(position, record)| Some((position, Held::of(record)?)))
            {
                let repository = all.entry(path(&held.repo)).or_default();
                repository.refs.all.insert(held.answers_as.clone(), held.target.clone());
                repository.records.insert(held.answers_as.clone(), position);
                repository.held.push(held);
            }
            for repository in all.values_mut() {
                repository.hide_nested();
                let mut records = repository.records.values().map(|position| &view.artifacts[*position]);
                let default_branch = records.find_map(|record| record.meta.text(&DEFAULT_BRANCH));
                super::head::set(&mut repository.refs.all, default_branch);
            }
            Self(all)
        })
    }
}

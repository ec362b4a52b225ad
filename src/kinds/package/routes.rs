//! `/deb/`, `/rpm/` and `/keys/`: the store's packages as repositories.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use super::held::{self, KEY_FOLDER};
use super::rpm::repomd;
use super::{Held, TreeFile, distros, repository};
use crate::crypto::pgp::Signer;
use crate::model::digest::Digest;
use crate::model::manifest::OCTET_STREAM;
use crate::model::platform::Arch;
use crate::routes::{Answer, Asked, Content, Gap, Refusal, Routes, TEXT};
use crate::store::{Kind, View};
use crate::util::error::Result;
use crate::util::progress::Reporter;
use crate::util::sync::{Keyed, Lazy, Shared};
use crate::util::wording::{excerpt, join};

/// How many states of a repository still answer for the indexes that they named.
const GENERATIONS: usize = 8;
/// How long a client may take between a file and its detached signature.
const PAIRING: Duration = Duration::from_secs(30);
/// The most clients for which that is tracked at once.
const MAX_PAIRINGS: usize = 4096;

/// A distro, and for rpm one architecture.
type Key = (String, Option<Arch>);

/// The state whose top file a client read last, and when. It does not keep an old state in memory.
type Reading = (Weak<Repo>, Instant);

/// What is derived from one view.
#[derive(Default)]
struct Cache {
    distros: OnceLock<Vec<Held>>,
    repos: Keyed<Key, Lazy<Arc<Repo>>>,
}

/// One state of a repository.
struct Repo {
    /// Stands for the artifacts that it was made of.
    made_of: Digest,
    gap: Gap,
    files: HashMap<String, Content>,
    /// `Release` or `repomd.xml`.
    top: bytes::Bytes,
    detached: Lazy<Content>,
    clear_signed: Lazy<Content>,
}

/// What outlives snapshots.
pub struct PackageRoutes {
    state: Option<PathBuf>,
    signer: Lazy<Signer>,
    /// Newest first.
    generations: Keyed<Key, Shared<VecDeque<Arc<Repo>>>>,
    pairings: Shared<HashMap<(IpAddr, Key), Reading>>,
}

impl PackageRoutes {
    /// Runs before the server listens; `state` is `--state`.
    pub fn start(view: &View, state: Option<&Path>, log: &dyn Reporter) -> Result<Self> {
        match state {
            Some(state) => drop(Signer::existing(state)?),
            None if distros(&view.artifacts).is_empty() => {}
            None => log.note("package metadata is not signed: that needs --state DIR"),
        }
        let (signer, generations, pairings) = Default::default();
        Ok(Self { state: state.map(Path::to_owned), signer, generations, pairings })
    }

    fn signer(&self) -> Result<Arc<Signer>, Refusal> {
        let state = self
            .state
            .as_ref()
            .ok_or_else(|| Refusal::miss("nothing is signed without `serve --state DIR`"))?;
        Ok(self.signer.get_or_try(|| Signer::open(state))?)
    }

    fn file(&self, view: &View, peer: IpAddr, held: &Held, arch: Option<Arch>, path: &str) -> Answer {
        let key = (held.name.clone(), arch);
        let top = arch.map_or_else(|| repository::release_path(&held.name), |_| repomd::PATH.into());
        let generations = self.generations.get_or(key.clone(), Default::default);
        let cell = view.derived(Cache::default).repos.get_or(key.clone(), Default::default);
        let repo = Arc::clone(
            &*cell.get_unless(|repo| repo.gap.is_due(), || current(view, held, arch, &top, &generations))?,
        );
        if path == top {
            let mut pairings = self.pairings.get();
            if pairings.len() >= MAX_PAIRINGS {
                pairings.clear();
            }
            pairings.insert((peer, key), (Arc::downgrade(&repo), Instant::now()));
        } else if path.strip_prefix(&top) == Some(if arch.is_some() { ".asc" } else { ".gpg" }) {
            // The store may have changed since this client read the file that it wants the signature of.
            let read = self.pairings.get().remove(&(peer, key)).filter(|(_, when)| when.elapsed() < PAIRING);
            let repo = read.and_then(|(repo, _)| repo.upgrade()).unwrap_or(repo);
            let signer = self.signer()?;
            return signed(&repo.detached, || signer.detached(&repo.top));
        } else if arch.is_none() && path == format!("dists/{}/InRelease", held.name) {
            let signer = self.signer()?;
            return signed(&repo.clear_signed, || signer.clear_signed(&String::from_utf8_lossy(&repo.top)));
        }
        let is_index = path.contains("/by-hash/") || path.starts_with("repodata/");
        let earlier =
            || generations.get().iter().filter(|_| is_index).find_map(|old| old.files.get(path).cloned());
        repo.files.get(path).cloned().or_else(earlier).ok_or_else(|| {
            let miss =
                Refusal::miss(format!("{} has no `{}`; its index is {top}", held.name, excerpt(path, 200)));
            if path.ends_with(".deb") || path.ends_with(".rpm") {
                return miss.wanting(crate::routes::Missed::Path(format!("{}/{path}", held.name)));
            }
            miss
        })
    }
}

fn signed(cell: &Lazy<Content>, sign: impl FnOnce() -> Result<String>) -> Answer {
    Ok(Content::clone(&*cell.get_or_try(|| sign().map(|text| Content::bytes(TEXT, text)))?))
}

fn find(view: &View, kind: Kind, distro: &str) -> Result<Held, Refusal> {
    let cache = view.derived(Cache::default);
    let all = cache.distros.get_or_init(|| distros(&view.artifacts));
    all.iter().find(|held| held.kind == kind && held.name == distro).cloned().ok_or_else(|| {
        let others = join(all.iter().map(|held| format!("/{}/{}/", held.kind, held.name)));
        Refusal::miss(if all.is_empty() {
            "the store has no packages".into()
        } else {
            format!("no such distro; here are {others}")
        })
    })
}

/// The repository as the snapshot has it: the newest generation, if nothing of it has changed.
fn current(
    view: &View,
    held: &Held,
    arch: Option<Arch>,
    top: &str,
    generations: &Shared<VecDeque<Arc<Repo>>>,
) -> Result<Arc<Repo>> {
    let store = &view.store;
    let artifacts = &view.artifacts;
    let distro = &held.name;
    let parts = held::of(artifacts, distro, held.kind).chain(held::of(artifacts, distro, Kind::Metadata));
    let made_of = Digest::of(
        join(parts.map(|a| format!("{} {} {}", a.name, a.root.digest, join(&a.arches)))).as_bytes(),
    );
    if let Some(same) =
        generations.get().front().filter(|newest| newest.made_of == made_of && !newest.gap.is_open())
    {
        return Ok(same.clone());
    }
    let tree = store.surely(|| match arch {
        Some(arch) => repository::dnf(store, artifacts, distro, arch, "Packages/"),
        None => repository::apt(store, artifacts, distro, &Vec::from_iter(held.arches.iter().copied())),
    })?;
    let top = if let Some(TreeFile::Made(bytes)) = tree.files.get(top) {
        bytes.clone()
    } else {
        Default::default()
    };
    let files = tree.files.into_iter().map(|(path, entry)| match entry {
        TreeFile::Made(bytes) => (path, Content::bytes(OCTET_STREAM, bytes)),
        TreeFile::Blob(blob) => (path, Content::blob(&blob)),
    });
    let repo = Arc::new(Repo {
        made_of,
        gap: tree.gap,
        files: files.collect(),
        top,
        detached: Lazy::default(),
        clear_signed: Lazy::default(),
    });
    let mut generations = generations.get();
    generations.retain(|old| old.top != repo.top);
    generations.push_front(repo.clone());
    generations.truncate(GENERATIONS);
    Ok(repo)
}

impl Routes for PackageRoutes {
    fn roots(&self) -> &'static [&'static str] {
        &["deb", "rpm", "keys"]
    }

    fn answer(&self, view: &View, &Asked { path, peer, .. }: &Asked<'_>) -> Answer {
        let segments: Vec<&str> = path.split('/').filter(|segment| !["", "."].contains(segment)).collect();
        match segments[..] {
            ["keys", "stowage.asc"] => Ok(Content::bytes(TEXT, self.signer()?.public_key()?)),
            ["keys", distro, "upstream.asc"] => {
                match held::texts(&view.store, held::metadata(&view.artifacts, distro, KEY_FOLDER))? {
                    keys if keys.is_empty() => Err(Refusal::miss("the store has no rpm keys of that distro")),
                    keys => Ok(Content::bytes(TEXT, keys)),
                }
            }
            ["deb", distro, ref rest @ ..] => {
                self.file(view, peer, &find(view, Kind::Deb, distro)?, None, &rest.join("/"))
            }
            ["rpm", distro, machine, ref rest @ ..] => {
                let held = find(view, Kind::Rpm, distro)?;
                let arch =
                    machine.parse().ok().filter(|arch| held.arches.contains(arch)).ok_or_else(|| {
                        Refusal::miss(format!(
                            "{distro} is here for {}",
                            join(held.arches.iter().map(|a| a.machine()))
                        ))
                    })?;
                self.file(view, peer, &held, Some(arch), &rest.join("/"))
            }
            _ => Err(Refusal::miss(
                "packages are at /deb/<distro>/ and /rpm/<distro>/<machine>/, and keys at /keys/stowage.asc and \
                 /keys/<distro>/upstream.asc",
            )),
        }
    }
}

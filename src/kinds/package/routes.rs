//! `/deb/`, `/rpm/` and `/keys/`: the store's packages as repositories.
//!
//! A repository's metadata is generated on the first request, and again when its packages change. A client
//! reads several files that must fit together, so a few earlier generations are kept for clients that are
//! midway.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use super::held::{self, KEY_FOLDER, OWN_FOLDER};
use super::rpm::repomd;
use super::{Held, TreeFile, distros, repository};
use crate::crypto::pgp::Signer;
use crate::model::digest::Digest;
use crate::model::manifest::OCTET_STREAM;
use crate::model::platform::Arch;
use crate::routes::{Answer, Asked, Content, Gap, Missed, Refusal, Routes, TEXT};
use crate::store::{Artifact, Kind, View};
use crate::util::error::Result;
use crate::util::progress::Reporter;
use crate::util::sync::{Keyed, Lazy, Shared};
use crate::util::wording::{excerpt, join};

/// How many generations of a repository still answer for their indexes.
const GENERATIONS: usize = 8;
/// How long a client may take between a file and its detached signature.
const PAIRING: Duration = Duration::from_secs(30);
/// The most clients whose last read is remembered at once.
const MAX_PAIRINGS: usize = 4096;

/// A distro, for rpm one architecture, which of its packages, and the audience whose packages it holds.
type RepoKey = (String, Option<Arch>, Part, String);

/// Which of a distro's packages a repository has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Part {
    All,
    /// See [`OWN_FOLDER`].
    Own,
}

/// The generation whose `Release` or `repomd.xml` a client read last, and when. It does not keep an old
/// generation in memory.
type LastRead = (Weak<Generation>, Instant);

/// The distros and repositories of one view of the store.
#[derive(Default)]
struct Cache {
    distros: OnceLock<Vec<Held>>,
    repos: Keyed<RepoKey, Lazy<Arc<Generation>>>,
}

/// One repository as it was generated from one state of its packages.
struct Generation {
    /// A hash of the artifacts that it was made of.
    made_of: Digest,
    /// Open if something damaged was left out, so that it is generated again later.
    gap: Gap,
    files: HashMap<String, Content>,
    /// The top file, which vouches for the others: `Release` or `repomd.xml`.
    top: bytes::Bytes,
    /// The top file's signature, made on the first request.
    detached: Lazy<Content>,
    /// deb: `InRelease`, made on the first request.
    clear_signed: Lazy<Content>,
}

/// Serves the store's packages. It holds what must outlive a change of the store.
pub struct PackageRoutes {
    /// The folder with the signing key. Without one, nothing is signed.
    state: Option<PathBuf>,
    signer: Lazy<Signer>,
    /// The recent generations of each repository, newest first.
    generations: Keyed<RepoKey, Shared<VecDeque<Arc<Generation>>>>,
    /// What each client read last of each repository, so that it gets the matching signature.
    pairings: Shared<HashMap<(IpAddr, RepoKey), LastRead>>,
}

impl PackageRoutes {
    /// Runs before the server listens; `state` is `--state`.
    pub fn start(view: &View, state: Option<&Path>, log: &dyn Reporter) -> Result<Self> {
        match state {
            // Read the key now, so that a damaged one stops the server before it listens.
            Some(state) => drop(Signer::existing(state)?),
            None if distros(&view.artifacts).is_empty() => {}
            None => log.note("package metadata is not signed: that needs --state DIR"),
        }
        Ok(Self {
            state: state.map(Path::to_owned),
            signer: Lazy::default(),
            generations: Keyed::default(),
            pairings: Shared::default(),
        })
    }

    /// The signing key, which is opened on first use.
    fn signer(&self) -> Result<Arc<Signer>, Refusal> {
        let state = self
            .state
            .as_ref()
            .ok_or_else(|| Refusal::miss("nothing is signed without `serve --state DIR`"))?;
        Ok(self.signer.get_or_try(|| Signer::open(state))?)
    }

    /// Answers a request for `path` in one repository. `arch` is set for rpm, which has a repository for
    /// each architecture.
    fn file(&self, view: &View, asked: &Asked<'_>, held: &Held, arch: Option<Arch>, path: &str) -> Answer {
        let peer = asked.peer;
        let (part, path) = match path.split_once('/') {
            Some((OWN_FOLDER, rest)) if arch.is_some() => (Part::Own, rest),
            _ => (Part::All, path),
        };
        let key = (held.name.clone(), arch, part, asked.audience.to_owned());
        let top = arch.map_or_else(|| repository::release_path(&held.name), |_| repomd::PATH.into());
        let generations = self.generations.get_or(key.clone(), Default::default);
        // The repository is generated once for each view of the store, and again after a while if it left out
        // something damaged.
        let cell = view.derived(Cache::default).repos.get_or(key.clone(), Default::default);
        let repo =
            Arc::clone(&*cell.get_unless(
                |repo| repo.gap.is_due(),
                || current(view, held, arch, part, &top, &generations),
            )?);
        // Remember which generation this client has read, for the signature that it asks for next.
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
        // An index whose path has its checksum may be one that an earlier `Release` or `repomd.xml` named.
        let is_index = path.contains("/by-hash/") || path.starts_with("repodata/");
        let earlier =
            || generations.get().iter().filter(|_| is_index).find_map(|old| old.files.get(path).cloned());
        repo.files.get(path).cloned().or_else(earlier).ok_or_else(|| {
            let miss =
                Refusal::miss(format!("{} has no `{}`; its index is {top}", held.name, excerpt(path, 200)));
            if path.ends_with(".deb") || path.ends_with(".rpm") {
                return miss.wanting(Missed::Path(format!("{}/{path}", held.name)));
            }
            miss
        })
    }
}

/// Answers with the signature in `cell`, and calls `sign` to make it the first time.
fn signed(cell: &Lazy<Content>, sign: impl FnOnce() -> Result<String>) -> Answer {
    Ok(Content::clone(&*cell.get_or_try(|| sign().map(|text| Content::bytes(TEXT, text)))?))
}

/// Finds a distro in the store. A miss names the distros that there are.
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

/// The repository for this view of the store. The newest generation is reused if its packages are unchanged
/// and it left nothing out. Otherwise a new one is generated and added to `generations`.
fn current(
    view: &View,
    held: &Held,
    arch: Option<Arch>,
    part: Part,
    top: &str,
    generations: &Shared<VecDeque<Arc<Generation>>>,
) -> Result<Arc<Generation>> {
    let store = &view.store;
    let distro = &held.name;
    let own;
    let artifacts: &[Artifact] = match part {
        Part::All => &view.artifacts,
        Part::Own => {
            own = Vec::from_iter(held::own_rpms(&view.artifacts, distro).cloned());
            &own
        }
    };
    let parts = held::of(artifacts, distro, held.kind).chain(held::of(artifacts, distro, Kind::Metadata));
    let made_of = Digest::of(
        join(parts.map(|artifact| {
            format!("{} {} {}", artifact.name, artifact.root.digest, join(&artifact.arches))
        }))
        .as_bytes(),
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
    let repo = Arc::new(Generation {
        made_of,
        gap: tree.gap,
        files: files.collect(),
        top,
        detached: Lazy::default(),
        clear_signed: Lazy::default(),
    });
    let mut generations = generations.get();
    // An old generation with the same top file has the same indexes, and would only take up a place.
    generations.retain(|old| old.top != repo.top);
    generations.push_front(repo.clone());
    generations.truncate(GENERATIONS);
    Ok(repo)
}

impl Routes for PackageRoutes {
    fn roots(&self) -> &'static [&'static str] {
        &["deb", "rpm", "keys"]
    }

    fn answer(&self, view: &View, asked: &Asked<'_>) -> Answer {
        let segments: Vec<&str> =
            asked.path.split('/').filter(|segment| !["", "."].contains(segment)).collect();
        match segments[..] {
            ["keys", "stowage.asc"] => Ok(Content::bytes(TEXT, self.signer()?.public_key()?)),
            ["keys", distro, "upstream.asc"] => {
                match held::texts(&view.store, held::metadata(&view.artifacts, distro, KEY_FOLDER))? {
                    keys if keys.is_empty() => Err(Refusal::miss("the store has no rpm keys of that distro")),
                    keys => Ok(Content::bytes(TEXT, keys)),
                }
            }
            ["deb", distro, ref rest @ ..] => {
                // A client tries several files of a repository, and all count as one miss of its top file.
                let missed = Missed::Path(format!("/deb/{distro}/{}", repository::release_path(distro)));
                let held = find(view, Kind::Deb, distro).map_err(|miss| miss.wanting(missed))?;
                self.file(view, asked, &held, None, &rest.join("/"))
            }
            ["rpm", distro, machine, ref rest @ ..] => {
                let missed = || Missed::Path(format!("/rpm/{distro}/{machine}/{}", repomd::PATH));
                let held = find(view, Kind::Rpm, distro).map_err(|miss| miss.wanting(missed()))?;
                let arch =
                    machine.parse().ok().filter(|arch| held.arches.contains(arch)).ok_or_else(|| {
                        let machines = join(held.arches.iter().map(|arch| arch.machine()));
                        Refusal::miss(format!("{distro} is here for {machines}")).wanting(missed())
                    })?;
                self.file(view, asked, &held, Some(arch), &rest.join("/"))
            }
            _ => Err(Refusal::miss(
                "packages are at /deb/<distro>/ and /rpm/<distro>/<machine>/, and keys at /keys/stowage.asc and \
                 /keys/<distro>/upstream.asc",
            )),
        }
    }
}

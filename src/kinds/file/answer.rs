//! What a client that asks for a URL gets from a store, and whether that is what the entry asks for.
//!
//! The server, `download` and `preflight --store` all find a file through [`Paths`], so they agree on which
//! record a URL means. [`check`] is the preflight's part.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use super::entry::File;
use super::inspect;
use super::pin::{self, FilePin};
use crate::check::finding::{DOWNLOAD, Problem, Reason, Subject};
use crate::check::needs::Needs;
use crate::check::programs;
use crate::check::provenance;
use crate::check::report::Report;
use crate::check::stored::{self, accepted, corrupt, differs, judge, not_stored};
use crate::lock::document::Lock;
use crate::model::digest::Checksum;
use crate::model::platform::Arch;
use crate::plan::want::{Owners, Want};
use crate::store::names::file_path;
use crate::store::{ANSWERS_BARE, Artifact, Key, Kind, View};
use crate::util::error::Error;

/// The checksum that a file was verified against, where that is not the file's own SHA-256.
pub const CHECKED: Key<Checksum> = Key::new("checked");
/// For an image list of k3s or RKE2: the images that it names.
pub const NAMED_IMAGES: Key<Vec<String>> = Key::new("images");
/// The archive member that [`CHECKED`] is the checksum of. Empty if it is of the whole file.
pub const CHECKED_MEMBER: Key<String> = Key::new("member");

/// A store's files by their paths below `/files/`. URLs that differ only in their query share a path, so
/// each path maps to a list of (hash of the query, position of the record in the view).
pub struct Paths(BTreeMap<String, Vec<(Option<String>, usize)>>);

impl Paths {
    /// Builds the table once for each view of the store.
    pub fn of(view: &View) -> Arc<Self> {
        view.derived(|| {
            let files = view.positions().filter(|(_, file)| file.kind == Kind::File);
            // Own names come first, so that no alias hides a file that is really there.
            let own = files.clone().map(|(position, file)| (position, &file.name));
            let aliases =
                files.flat_map(|(position, file)| file.aliases.iter().map(move |alias| (position, alias)));
            let mut paths: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for (position, (path, query)) in
                own.chain(aliases).filter_map(|(position, name)| Some((position, file_path(name)?)))
            {
                paths.entry(path).or_default().push((query, position));
            }
            Self(paths)
        })
    }

    /// The file at `path`. `queries` has each hash that the client's query may stand for, and is empty if
    /// the client sent none. A file with a matching query wins over one that is listed without a query.
    pub fn find<'a>(&self, view: &'a View, path: &str, queries: &[&str]) -> Option<&'a Artifact> {
        let held =
            self.0.get(path)?.iter().map(|(hash, position)| (hash.as_deref(), &view.artifacts[*position]));
        let with_query =
            |wanted: Option<&str>| held.clone().find(|(hash, _)| *hash == wanted).map(|(_, file)| file);
        // A query is often a token that nodes lack. A client that sends none gets the file that is marked to
        // answer then, or else any file at the path if all of them have the same bytes.
        let bare = || {
            let files = held.clone().map(|(_, file)| file).filter(|_| queries.is_empty());
            let only = files
                .clone()
                .next()
                .filter(|first| files.clone().all(|file| file.digest() == first.digest()));
            files.clone().find(|file| file.meta.get(&ANSWERS_BARE) == Some(true)).or(only)
        };
        queries.iter().find_map(|hash| with_query(Some(hash))).or_else(|| with_query(None)).or_else(bare)
    }

    /// Whether any file is at `path`, with whatever query.
    pub fn has(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    /// Paths to suggest after a miss: up to 100 from the deepest folder of `path` that has any files.
    pub fn near(&self, path: &str) -> Vec<&str> {
        let mut folders = path.rmatch_indices('/').take(20).map(|(position, _)| &path[..=position]);
        let below = |folder: &str| {
            let from = self.0.range::<str, _>((Bound::Included(folder), Bound::Unbounded));
            let held = from.map(|(held, _)| held.as_str()).take_while(|held| held.starts_with(folder));
            Some(held.take(100).collect::<Vec<_>>()).filter(|held| !held.is_empty())
        };
        folders.find_map(below).unwrap_or_default()
    }
}

/// The record that has the URL `name` as its name or as an alias. The server also lets a file without a
/// query answer for any query, but such a match does not count here.
pub fn lookup<'a>(view: &'a View, name: &str) -> Option<&'a Artifact> {
    let (path, hash) = file_path(name)?;
    let is_named = |other: &String| {
        other == name || file_path(other).is_some_and(|other| (&other.0, &other.1) == (&path, &hash))
    };
    let found = Paths::of(view).find(view, &path, hash.as_deref().as_slice());
    found.filter(|file| is_named(&file.name) || file.aliases.iter().any(is_named))
}

/// Whether a stored file is what `pin` asks for, as far as its record tells.
pub fn meets(held: &Artifact, file: &File, pin: Checksum) -> bool {
    let digest = Some(held.digest());
    // The noted checksum counts only if it was taken of the same thing: the same member, or the whole file.
    let as_checked = match (&file.checksum_of, held.meta.text(&CHECKED_MEMBER)) {
        _ if file.checksum != Some(pin) => true,
        (Some(asked), noted) => noted.is_none_or(|noted| noted == asked),
        (None, noted) => noted.is_none_or(str::is_empty) && pin.digest().is_none(),
    };
    // The file has the pinned SHA-256, or the one that the list gives for an alternate. Or the download
    // verified it against this pin, which is then a SHA-512 or the checksum of a member.
    pin.digest() == digest
        || file.alternates.iter().any(|(_, own)| *own == digest)
        || (as_checked && held.meta.get(&CHECKED) == Some(pin))
}

/// How reports name this entry.
pub fn subject(want: &Want<File>) -> Subject {
    Subject::new("file", want.url.name(), want.arch, &want.origin)
}

/// The pin that holds for an entry, or `None` if it has none. Fails if the lock has a pin that no longer
/// fits the entry.
pub fn standing(lock: &Lock, file: &File) -> Result<Option<FilePin>, Problem> {
    stored::readable(file.own.as_ref())?;
    match pin::standing(&lock.files, &lock.sources, file) {
        None if lock.files.contains_key(&file.url.name()) => {
            // `pin::standing` refuses a locked pin for two reasons: its source has changed, or it needed the
            // `allow_mismatch` that the entry has since lost.
            let unexcused =
                || Error::failed("its pin is a mismatch that is no longer allowed").hint(DOWNLOAD);
            Err(Reason::Unresolved.of(pin::change(&lock.sources, file).unwrap_or_else(unexcused)))
        }
        pin => Ok(pin),
    }
}

/// Checks that the store has each listed file: complete, with the right content, under all its names, and
/// for the right architecture. With `deep`, the programs inside archives are checked too.
pub fn check(needs: &Needs, view: &View, deep: bool, report: &mut Report) {
    stored::each(&needs.plan.files, report, subject, |want, report| {
        stored::readable(want.own.as_ref())?;
        let held = lookup(view, &want.url.name()).ok_or_else(|| not_stored("not in the store"))?;
        report.uses(view, [held]);
        stored::whole(&view.store, &held.root)?;
        check_content(needs, view, want, held, report)?;
        check_names(&needs.plan.owners, view, want, held, report)?;
        let start = view.store.open_blob(&held.digest()).and_then(inspect::start).map_err(corrupt)?;
        inspect::check_machine(&start, want.arch).map_err(|error| Reason::WrongArch.of(error))?;
        if deep {
            judge(programs::archive(&view.store, &held.digest(), want.arch), &subject(want), report)?;
        }
        Ok(())
    });
}

/// Checks the stored file against its pin. Without a pin, checks that it came from the entry's own URL and
/// was verified against its `checksum_url`, if it has one.
fn check_content(
    needs: &Needs,
    view: &View,
    want: &Want<File>,
    held: &Artifact,
    report: &mut Report,
) -> Result<(), Problem> {
    let Some(FilePin { digest: pin, .. }) = standing(&needs.lock, want)? else {
        if file_path(&held.name) != file_path(&want.url.name()) {
            return Err(stored::former_alternate(held));
        }
        let Some(url) = &want.checksum_url else { return Ok(()) };
        return match provenance::came_from(held, &[url.name()]) {
            Some(false) => {
                Err(Reason::Unresolved.because(format!("it was never checked against {url}")).hint(DOWNLOAD))
            }
            Some(true) => Ok(()),
            None => {
                report.not_checked("the files that have a `checksum_url` and no pin in the lock, against it");
                Ok(())
            }
        };
    };
    if meets(held, want, pin) {
        return Ok(());
    }
    // The record does not show that the file meets its pin, so work out the file's checksum of the same sort.
    // If the member cannot be read, the whole file's digest is reported as what was found.
    let digest = held.digest();
    let store = &view.store;
    let measure = |blob| match want.checksum_of.as_ref().filter(|_| want.checksum == Some(pin)) {
        Some(member) => inspect::member_checksum(blob, member, pin).or(Ok(Checksum::Sha256(digest))),
        None if pin.digest().is_some() => Ok(Checksum::Sha256(digest)),
        None => pin.measure(blob).map_err(|cause| store.unreadable(&digest, cause)),
    };
    let found = store.open_blob(&digest).and_then(measure).map_err(corrupt)?;
    if found != pin {
        // Other bytes pass, with a warning, only if the download accepted them in place of this very pin and
        // the entry still has `allow_mismatch`.
        let excuse =
            held.accepted.iter().find(|mismatch| want.allow_mismatch && mismatch.pinned == pin.to_string());
        accepted(&subject(want), excuse.ok_or_else(|| differs(pin, found))?, report);
    }
    Ok(())
}

/// The positions of the records that have each `epirepo:` path. That key gives a file a second path on the
/// server, below `/epirepo/`, where Epiphany's installer looks for it.
struct LayoutPaths(HashMap<(Arch, String), Vec<usize>>);

/// Checks that the file also answers under its alternates' URLs and its `epirepo:` path. Warns if it
/// answers only to clients that send its query.
fn check_names(
    owners: &Owners,
    view: &View,
    want: &Want<File>,
    held: &Artifact,
    report: &mut Report,
) -> Result<(), Problem> {
    for url in want.aliases(owners) {
        let found = lookup(view, &url.name())
            .ok_or_else(|| not_stored(format!("it does not answer under its alternate {url}")))?;
        report.uses(view, [found]);
        if found.digest() != held.digest() {
            return Err(Reason::DigestMismatch
                .because(format!("its alternate {url} answers with the content of {}", found.name))
                .hint(DOWNLOAD));
        }
    }
    if let Some(path) = &want.epirepo {
        let paths = view.derived(|| {
            let mut all = HashMap::<_, Vec<_>>::new();
            for (position, file) in view.positions() {
                for (arch, path) in
                    file.arches.iter().filter_map(|arch| Some((*arch, file.layout_path(*arch)?)))
                {
                    all.entry((arch, path.to_owned())).or_default().push(position);
                }
            }
            LayoutPaths(all)
        });
        let at_path = paths.0.get(&(want.arch, path.trim_matches('/').to_owned())).into_iter().flatten();
        let at_path = Vec::from_iter(at_path.map(|position| &view.artifacts[*position]));
        report.uses(view, at_path.iter().copied().filter(|file| file.digest() == held.digest()));
        if at_path.is_empty() || at_path.iter().any(|file| file.digest() != held.digest()) {
            return Err(not_stored(format!("it is not what /epirepo/{path} answers with")));
        }
    }
    if want.answers_bare(owners) == Some(true) {
        let bare = file_path(&want.url.name()).and_then(|(path, _)| Paths::of(view).find(view, &path, &[]));
        if bare.is_none_or(|bare| bare.digest() != held.digest()) {
            let message = format!(
                "{} answers only with its query, since the store has that path with another too",
                want.url
            );
            report.warn(&subject(want), "needs-query", message);
        }
    }
    Ok(())
}

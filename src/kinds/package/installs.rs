//! Finds entries whose builds are all there, but that apt or dnf would still not install as pinned.
//!
//! A node does not read the lock. It takes the newest builds that the repository offers, and these may be
//! left over from other lists or earlier downloads.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::entry::Package;
use super::held::{self, KEY_FOLDER, Stock};
use super::records::{Expr, Record, Relation, Sense};
use super::rpm::signature::{NodeRpm, Objection, objection};
use super::solver::closure::Id;
use super::solver::pattern;
use super::solver::pool::Pool;
use super::verdict::subject;
use super::{Ask, Catalogue, Format, Lack, Target, rpm};
use crate::check::finding::Reason;
use crate::check::provenance;
use crate::check::report::Report;
use crate::crypto::pgp::Keyring;
use crate::plan::want::Want;
use crate::store::View;
use crate::util::sync;

/// The builds that the entries need, each with an entry that needs it.
type Needed<'a> = BTreeMap<Id, &'a Want<Package>>;

/// Fails each entry that a node cannot install because it takes newer builds than the `needed` ones.
/// Returns the builds that nodes take beyond those.
///
/// apt takes the newest build of each package that it is not given a version for, and gives up if those do
/// not go together. dnf insists on the newest only for the entry itself.
pub fn clients_take<'a>(
    target: &Target<'a>,
    catalogue: &Catalogue,
    covers: &[Result<Vec<Id>, Lack>],
    needed: &Needed<'_>,
    report: &mut Report,
) -> Needed<'a> {
    let records = &catalogue.records;
    let mut newest: HashMap<&str, Id> = HashMap::new();
    for (id, record) in records.iter().enumerate() {
        let best = newest.entry(&record.name).or_insert(id);
        if target.format.compare(&record.version, &records[*best].version).is_gt() {
            *best = id;
        }
    }
    // Each package has only one build, so a node has nothing else to take.
    if newest.len() == records.len() {
        return Needed::new();
    }

    let mut roots = roots_taken(target, catalogue, covers);
    roots.retain(|(want, _)| !want.no_deps);
    // If dnf takes an entry's `needed` build, it can also find the dependencies that go with that build.
    roots.retain(|(_, id)| target.format == Format::Deb || !needed.contains_key(id));
    // The builds that the package manager considers, in the order of their ids. For dnf that is all builds.
    // For apt it is the newest of each package and the entries' own builds: a node that asks for a version of
    // one entry is assumed to ask for the listed versions of the others.
    let seen = match target.format {
        Format::Deb => Vec::from_iter(BTreeSet::from_iter(
            newest.values().copied().chain(roots.iter().map(|(_, id)| *id)),
        )),
        Format::Rpm => Vec::from_iter(0..records.len()),
    };
    // Resolve again among those builds alone. A build's id in `candidates` is its position in `seen`.
    let mut candidates = Catalogue::new(target.format, target.arch);
    candidates.records = seen.iter().map(|id| Record { section: 0, ..records[*id].clone() }).collect();
    let ask = |(want, id): &(&Want<Package>, Id)| Ask {
        text: want.spec.to_string(),
        build: seen.binary_search(id).ok(),
        no_deps: false,
    };
    let resolution = candidates.resolve(&Vec::from_iter(roots.iter().map(ask)), false, &[]);

    let mut taken = Needed::new();
    let mut installable = needed.clone();
    for ((want, _), outcome) in roots.iter().zip(&resolution.roots) {
        match outcome {
            Ok(roots) => taken.extend(resolution.builds(roots, false).map(|id| (seen[id], *want))),
            // The file lists were not read for this catalogue, and they might have met the need.
            Err(_) if !resolution.unowned.is_empty() => {
                report.not_checked(format!(
                    "that the newest build of {}/{} installs: it needs files by their paths",
                    target.name, want.spec
                ));
            }
            Err(error) => {
                installable.retain(|_, user| user.spec != want.spec);
                let problem = Reason::NewerInStore
                    .because(format!("a node takes the newest builds, and then fails: {}", error.message));
                let hint = "move it on with `--update`; or list the older build by its version and have nodes ask for that; \
or drop the newer one with `stowage gc --unlisted`";
                report.fail(&subject(want, &want.spec), problem.hint(hint));
            }
        }
    }
    if target.format == Format::Deb {
        warn_of_versions(target, records, &newest, &installable, report);
    }
    taken.retain(|id, _| !needed.contains_key(id));
    taken
}

/// Warns where a build needs an older version of a dependency than apt would take, so that a node must ask
/// for that version by name.
fn warn_of_versions(
    target: &Target<'_>,
    records: &[Record],
    newest: &HashMap<&str, Id>,
    needed: &Needed<'_>,
    report: &mut Report,
) {
    let format = target.format;
    let newest = |name: &str| &records[newest[name]];
    // The needed builds of which the catalogue also has a newer version, by the package's name.
    let mut older: HashMap<&str, Vec<&Record>> = HashMap::new();
    for record in
        needed.keys().map(|id| &records[*id]).filter(|record| newest(&record.name).version != record.version)
    {
        older.entry(&record.name).or_default().push(record);
    }
    // Look for a dependency whose range of versions takes such an older build, and not the newest one.
    for (user, want) in needed.iter().filter(|(_, want)| !older.is_empty() && !want.no_deps) {
        for need in format.relations(&records[*user], target.arch).requires {
            let Expr::One(Relation { name, range: Some((sense, version)) }) = &need else { continue };
            let fits =
                |build: &&Record| format.meets(Some((Sense::EQUAL, &build.version)), Some((*sense, version)));
            let Some(fitting) = older.get(&**name).and_then(|builds| builds.iter().copied().find(fits))
            else {
                continue;
            };
            if !fits(&newest(name)) {
                let user = &records[*user];
                let newest = newest(name);
                let message = format!(
                    "{user} needs {need}, and apt prefers the store's {newest}: nodes must ask for `{name}={}` too",
                    fitting.version
                );
                report.warn(&subject(want, format.file_name(user)), Reason::NewerInStore.name(), message);
            }
        }
    }
}

/// Fails each needed rpm whose signatures a node would not accept. If the store has keys for a distro,
/// `node-config` has dnf check every package against them.
pub fn fail_refused_signatures(
    view: &View,
    target: &Target<'_>,
    stock: &Stock<'_>,
    needed: &Needed<'_>,
    report: &mut Report,
) {
    let store = &view.store;
    let mut keys = None::<Keyring>;
    for key in held::metadata(&view.artifacts, target.name, KEY_FOLDER) {
        // A key that cannot be read is a finding of its own.
        let read = held::texts(store, [key].into_iter()).and_then(|text| Keyring::parse(text.as_bytes()));
        let Ok(read) = read else { return };
        keys.get_or_insert_default().extend(read);
    }
    let Some(keys) = keys.filter(|_| target.format == Format::Rpm) else { return };
    let node = node_rpm(&stock.catalogue.records);
    let packages = Vec::from_iter(needed.iter().map(|(id, want)| (stock.packages[*id], *want)));
    // `node-config` gives the site's own packages a repository in which dnf checks only the index's signature.
    let packages = Vec::from_iter(
        packages.into_iter().filter(|(package, _)| !crate::check::provenance::is_own(package)),
    );
    // A package that cannot be read is passed over here, since `answer` reports it as corrupt.
    let refusals = sync::map(&packages, sync::cores(), |(package, _)| {
        let file =
            store.open_blob(&package.digest()).ok().filter(|_| held::header(store, package).is_ok())?;
        objection(&file, &keys, node)
    });
    for ((package, want), refusal) in packages.into_iter().zip(refusals) {
        let name = &package.name;
        let problem = match refusal {
            None => continue,
            Some(Objection::Signer(error)) => Reason::UnknownSigner
                .because(format!("dnf will refuse {name}: {}", error.message))
                .hint(
                    "add its signer's key to a repository's `keys:`, and download again; list a package that \
                     nobody has signed by `path:`; or waive it if the nodes have the key or `gpgcheck=0`",
                ),
            Some(Objection::OnlyV6) => Reason::NeedsRpm6
                .because(format!(
                    "{name} has only rpm 6's form of signature, so dnf with an older rpm will refuse it as not signed"
                ))
                .hint(
                    "take a build for the nodes' release, or ask its owner to sign with `rpmsign --rpmv4`; \
                     if the nodes have rpm 6, list `rpm-libs` too",
                ),
        };
        report.fail(&subject(want, held::split(package).1), problem);
    }
}

/// Which rpm a distro's nodes have, as far as its stored packages tell.
fn node_rpm(records: &[Record]) -> NodeRpm {
    let is_six = |record: &Record| {
        let (_, version, _) = rpm::version::split(&record.version);
        version.split('.').next().and_then(|major| major.parse::<u32>().ok()).is_some_and(|major| major >= 6)
    };
    let mut own = records.iter().filter(|record| matches!(&*record.name, "rpm" | "rpm-libs")).peekable();
    if own.peek().is_some() && own.all(is_six) { NodeRpm::Six } else { NodeRpm::Any }
}

/// The builds that a node gets when it asks for each entry as listed: the best matches, whatever is pinned.
/// An entry that has already failed in `covers` is left out.
fn roots_taken<'a>(
    target: &Target<'a>,
    catalogue: &Catalogue,
    covers: &[Result<Vec<Id>, Lack>],
) -> Vec<(&'a Want<Package>, Id)> {
    let pool = Pool::new(catalogue, false);
    let roots = |ask: Ask| match ask.build {
        Some(id) => vec![id],
        None => pattern::matching(&pool, &ask.text)
            .iter()
            .flatten()
            .filter_map(|builds| builds.first().copied())
            .collect(),
    };
    let entries =
        target.wants.iter().zip(target.asks(catalogue)).zip(covers).filter(|(_, cover)| cover.is_ok());
    entries.flat_map(|((want, ask), _)| roots(ask).into_iter().map(|id| (*want, id))).collect()
}

/// Fails each entry for which a node gets a build that it does not need and that no listed repository has
/// given. This happens after the lists go back to the repository of an earlier Kubernetes.
pub fn fail_unlisted_builds(
    target: &Target<'_>,
    stock: &Stock<'_>,
    covers: &[Result<Vec<Id>, Lack>],
    needed: &Needed<'_>,
    report: &mut Report,
) {
    let is_unlisted = |id: &Id| {
        !needed.contains_key(id) && provenance::came_from(stock.packages[*id], &target.sources) == Some(false)
    };
    if !(0..stock.packages.len()).any(|id| is_unlisted(&id)) {
        return;
    }
    for (want, id) in
        roots_taken(target, &stock.catalogue, covers).into_iter().filter(|(_, id)| is_unlisted(id))
    {
        let message = format!(
            "nodes get {}, which is from a repository that is not listed",
            stock.catalogue.records[id]
        );
        let hint = "give the entry a version and have nodes ask for that, or drop the other build with `stowage gc --unlisted`";
        report.fail(&subject(want, &want.spec), Reason::NewerInStore.because(message).hint(hint));
    }
}

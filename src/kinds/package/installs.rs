//! Warns of packages that a store has, and that apt or dnf would still refuse on a node.

use std::collections::{BTreeMap, HashMap};

use super::answer::subject;
use super::held::{self, KEY_FOLDER, Stock};
use super::records::{Expr, Record, Relation, Sense};
use super::solver::closure::Id;
use super::{Format, Target, rpm};
use crate::crypto::pgp::Keyring;
use crate::kinds::common::plan::{Package, Want};
use crate::kinds::common::report::Report;
use crate::store::{Index, Store};
use crate::util::sync;

/// The builds that the entries need, each with its first user.
type Needed<'a> = BTreeMap<Id, &'a Want<Package>>;

pub fn check(
    store: &Store,
    index: &Index,
    target: &Target<'_>,
    stock: &Stock<'_>,
    needed: &Needed<'_>,
    report: &mut Report,
) {
    match target.format {
        Format::Deb => outrun(target, stock, needed, report),
        Format::Rpm => signers(store, index, target, stock, needed, report),
    }
}

/// apt takes the newest build of a dependency, and gives up if that is too new.
fn outrun(target: &Target<'_>, stock: &Stock<'_>, needed: &Needed<'_>, report: &mut Report) {
    let (format, records) = (target.format, &stock.catalogue.records);
    let mut newest: HashMap<&str, &Record> = HashMap::new();
    for record in records {
        let best = newest.entry(&record.name).or_insert(record);
        if format.compare(&record.version, &best.version).is_gt() {
            *best = record;
        }
    }
    let mut older: HashMap<&str, Vec<&Record>> = HashMap::new();
    for record in
        needed.keys().map(|id| &records[*id]).filter(|record| newest[&*record.name].version != record.version)
    {
        older.entry(&record.name).or_default().push(record);
    }
    for (user, want) in needed.iter().filter(|(_, want)| !older.is_empty() && !want.no_deps) {
        for need in format.relations(&records[*user], target.arch).requires {
            let Expr::One(Relation { name, range: Some((sense, version)) }) = &need else { continue };
            let fits =
                |build: &&Record| format.meets(Some((Sense::EQUAL, &build.version)), Some((*sense, version)));
            let Some(fitting) = older.get(&**name).and_then(|builds| builds.iter().copied().find(fits))
            else {
                continue;
            };
            if !fits(&newest[&**name]) {
                let (user, newest) = (&records[*user], newest[&**name]);
                let message = format!(
                    "{user} needs {need}, and apt prefers the store's {newest}: nodes must ask for `{name}={}` too",
                    fitting.version
                );
                report.warn(&subject(want, format.file_name(user)), "newer-in-store", message);
            }
        }
    }
}

/// Where the store has keys, `node-config` has dnf check every package against them.
fn signers(
    store: &Store,
    index: &Index,
    target: &Target<'_>,
    stock: &Stock<'_>,
    needed: &Needed<'_>,
    report: &mut Report,
) {
    let mut keys: Option<Keyring> = None;
    for key in held::metadata(&index.artifacts, target.name, KEY_FOLDER) {
        // A key that cannot be read is a finding of its own.
        let read = held::texts(store, [key].into_iter()).and_then(|text| Keyring::parse(text.as_bytes()));
        let Ok(read) = read else { return };
        keys.get_or_insert_default().extend(read);
    }
    let Some(keys) = keys else { return };
    let packages = Vec::from_iter(needed.iter().map(|(id, want)| (stock.packages[*id], *want)));
    let refusals = sync::map(&packages, sync::cores(), |(package, _)| {
        let file =
            store.open_blob(&package.digest()).ok().filter(|_| held::header(store, package).is_ok())?;
        rpm::signature::verify_signer(&file, &keys).err()
    });
    for ((package, want), error) in
        packages.into_iter().zip(refusals).filter_map(|(one, error)| Some((one, error?)))
    {
        let message = format!(
            "dnf will refuse {} unless the node has its signer's key or `gpgcheck=0`: {}; add that key to a repository's `keys:`, and download again",
            package.name, error.message
        );
        report.warn(&subject(want, held::split(package).1), "unknown-signer", message);
    }
}

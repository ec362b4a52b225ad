//! Reads a database of advisories from the store, and keeps the *excerpt* that an audit needs of it.
//!
//! osv-scanner holds a whole database in memory, skips a damaged advisory, and says nothing of a release that the
//! database does not cover. So stowage reads each advisory first, and hands on those about the audited packages.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{BufReader, Read};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::advisory::{Advisory, Affected, AffectedPackage, time_of};
use super::ecosystem::{Ecosystem, Query};
use super::findings::Database;
use crate::model::digest::Digest;
use crate::store::{BlobReader, Store};
use crate::util::error::{Error, IoContext, Result};
use crate::util::wording::size;

const MAX_ADVISORY_SIZE: u64 = 64 << 20;
/// How far an advisory's time may lie ahead of this machine's clock. A later one would keep a database young.
const CLOCK_SKEW: Duration = Duration::from_secs(24 * 60 * 60);

/// The versions of each package.
type Versions<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// The versions that an audit asks about, by ecosystem and by the name that advisories are filed under.
#[derive(Default)]
pub struct Asked<'a>(BTreeMap<&'a Ecosystem, HashMap<&'a str, Versions<'a>>>);

impl<'a> Asked<'a> {
    pub fn add(&mut self, query: &'a Query) {
        let by_name = self.0.entry(&query.ecosystem).or_default();
        for filed_under in query.second_name.iter().chain([&query.name]) {
            by_name.entry(filed_under).or_default().entry(&query.name).or_default().insert(&query.version);
        }
    }
}

/// What one database says about the packages that were asked about.
pub struct Excerpt {
    pub database: Database,
    /// By their ids. Each names its packages and ecosystems exactly as the queries do.
    pub advisories: BTreeMap<String, Advisory>,
    /// Has the ecosystems that were asked about, and that any advisory names.
    pub coverage: BTreeMap<Ecosystem, Coverage>,
}

/// What a database has for one ecosystem.
#[derive(Default)]
pub struct Coverage {
    /// When its last advisory was published.
    pub last_published: Option<SystemTime>,
    /// The packages that were asked about, and that any advisory names.
    pub named: BTreeSet<String>,
}

impl Excerpt {
    /// Reads the database `name`, whose archive is the blob `digest`. `work` is a folder for temporary files.
    pub fn read(store: &Store, name: &str, digest: Digest, asked: &Asked<'_>, work: &Path) -> Result<Self> {
        let damaged = |cause: String| {
            Error::failed(format!("the database of advisories for {name} cannot be read: {cause}"))
                .hint("run `stowage verify`, and get the database again with `stowage download`")
        };
        // A zip archive is read with many seeks, which would each be a request to a bucket.
        let mut copy = crate::util::fs::temporary(work, 0o600)?;
        let mut blob = store.open_blob(&digest).map_err(|error| damaged(error.message))?;
        std::io::copy(&mut blob, &mut copy).doing("copy a database to", work)?;
        let copied = BlobReader::open(copy.path()).doing("read", copy.path())?;
        if copied.clone().hash(|_| ()).doing("read", copy.path())? != digest {
            return Err(damaged("its bytes do not have its digest".into()));
        }
        let mut archive =
            zip::ZipArchive::new(BufReader::new(copied)).map_err(|cause| damaged(cause.to_string()))?;
        let database = Database {
            name: name.to_owned(),
            digest,
            advisories: 0,
            newest: SystemTime::UNIX_EPOCH,
            used: false,
        };
        let mut excerpt = Self { database, advisories: BTreeMap::new(), coverage: BTreeMap::new() };
        for position in 0..archive.len() {
            let member = archive.by_index(position).map_err(|cause| damaged(cause.to_string()))?;
            let member_name = String::from_utf8_lossy(member.name_raw()).into_owned();
            if member_name.ends_with(".json") {
                let advisory = parse(member).map_err(|cause| damaged(format!("{member_name}: {cause}")))?;
                excerpt.add(advisory, asked);
            }
        }
        Ok(excerpt)
    }

    fn add(&mut self, mut advisory: Advisory, asked: &Asked<'_>) {
        let past = |text: &Option<String>| {
            time_of(text.as_deref()).filter(|time| *time < SystemTime::now() + CLOCK_SKEW)
        };
        let published = past(&advisory.published);
        let changed = past(&advisory.modified).max(published);
        self.database.advisories += 1;
        self.database.newest = self.database.newest.max(changed.unwrap_or(SystemTime::UNIX_EPOCH));
        if time_of(advisory.withdrawn.as_deref()).is_some() {
            return;
        }
        for affected in std::mem::take(&mut advisory.affected) {
            for (&ecosystem, packages) in &asked.0 {
                if ecosystem.database != self.database.name
                    || !ecosystem.is_meant_by(&affected.package.ecosystem)
                {
                    continue;
                }
                let coverage = self.coverage.entry(ecosystem.clone()).or_default();
                coverage.last_published = coverage.last_published.max(published.or(changed));
                let filed_under = ecosystem.normal_name(&affected.package.name);
                for (&name, versions) in packages.get(filed_under.as_str()).into_iter().flatten() {
                    coverage.named.insert(name.to_owned());
                    let package = AffectedPackage { name: name.to_owned(), ecosystem: ecosystem.to_string() };
                    advisory.affected.push(narrowed(&affected, package, versions));
                }
            }
        }
        if advisory.affected.is_empty() {
            return;
        }
        advisory.shorten();
        match self.advisories.get_mut(&advisory.id) {
            Some(namesake) => namesake.affected.append(&mut advisory.affected),
            None => drop(self.advisories.insert(advisory.id.clone(), advisory)),
        }
    }
}

/// A copy that lists only the versions that were asked about. It has no range of commits, since osv-scanner
/// ignores the ranges that follow one.
fn narrowed(affected: &Affected, package: AffectedPackage, asked: &BTreeSet<&str>) -> Affected {
    Affected {
        package,
        versions: affected
            .versions
            .iter()
            .filter(|version| asked.contains(version.as_str()))
            .cloned()
            .collect(),
        ranges: affected.ranges.iter().filter(|range| range.scheme != "GIT").cloned().collect(),
        ecosystem_specific: affected.ecosystem_specific.clone(),
    }
}

fn parse(member: impl Read) -> Result<Advisory, String> {
    let mut json = Vec::new();
    member.take(MAX_ADVISORY_SIZE + 1).read_to_end(&mut json).map_err(|cause| cause.to_string())?;
    if json.len() as u64 > MAX_ADVISORY_SIZE {
        return Err(format!("it is past the limit of {}", size(MAX_ADVISORY_SIZE)));
    }
    let advisory: Advisory = serde_json::from_slice(&json).map_err(|cause| cause.to_string())?;
    if advisory.id.is_empty() {
        return Err("it has no `id`, and so is no advisory".into());
    }
    Ok(advisory)
}

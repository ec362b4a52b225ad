//! The kinds of artifact. Each is one folder, and jobs reach it only through [`ArtifactKind`].

pub mod chart;
pub mod file;
pub mod git;
pub mod image;
pub mod package;
pub mod wheel;

use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use crate::check::compare::Homes;
use crate::check::finding::{Finding, Problem, Subject};
use crate::check::in_cluster::InCluster;
use crate::check::needs::Needs;
use crate::check::remote::Registry;
use crate::check::report::Report;
use crate::contents::{self, Inside};
use crate::discover::gitops::SourceType;
use crate::fetch::job::Job;
use crate::fetch::stated::StatedChecksum;
use crate::lock::document::Lock;
use crate::lock::pins::PinKey;
use crate::model::digest::Checksum;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::recording::{Recorder, Session};
use crate::routes::Routes;
use crate::routes::description::{Address, Description, Pinned, Words};
use crate::store::{Artifact, Kind, Store, View};
use crate::util::error::{Origin, Result};
use crate::util::progress::Reporter;
use crate::versions::Versions;

/// Every kind, in the order of columns and findings.
pub const ALL: [&dyn ArtifactKind; 6] =
    [&image::Images, &file::Files, &chart::Charts, &package::Packages, &git::Git, &wheel::Wheels];

/// How jobs treat one type of record. It has no `Default`, so a kind states every field.
#[derive(Clone, Copy, Debug)]
pub struct RecordRules {
    /// Lists ask for such a record by name, locks pin it and the server's page shows it. False for
    /// a record that only comes along with others, such as a signature or a repository's key.
    pub is_listed: bool,
    /// The server's metrics count such records.
    pub has_metric: bool,
    /// `push` makes up a tag for such a record if its name has only a digest, since a registry may
    /// delete a manifest that has no tag.
    pub needs_anchor_tag: bool,
    /// The package manager that installs such a record from its distro, as `node-config --for` names it.
    pub package_manager: Option<&'static str>,
}

/// What a kind is told of an export.
pub struct Exporting<'a> {
    pub store: &'a Store,
    /// The blobs that the importing store has already.
    pub far: &'a HashSet<Digest>,
    /// A folder for temporary files.
    pub scratch: &'a Path,
    pub is_dry_run: bool,
}

/// One answer of `list --why`.
pub struct Explanation {
    pub json: serde_json::Value,
    pub line: String,
}

/// Says why those of some records that have a name are in the store. Fails if none has the name.
pub type Explainer = fn(&[Artifact], &str) -> Result<Vec<Explanation>>;

/// All that jobs need to know of one kind of artifact.
///
/// No method has a default, so the compiler names whatever a new kind has not decided.
pub trait ArtifactKind: Sync {
    /// What the kind is called in lists, findings and sentences.
    fn words(&self) -> Words;

    /// The types of record that the kind keeps in a store.
    fn records(&self) -> &'static [Kind];

    /// How jobs treat one of [`ArtifactKind::records`].
    fn rules(&self, record: Kind) -> RecordRules;

    /// Whether a record of this kind may have this name. `import` refuses a bundle with any other.
    fn is_valid_name(&self, name: &str) -> bool;

    /// The lock's key for each of the plan's entries, whether or not the lock has a pin there yet.
    fn pin_keys(&self, plan: &Plan) -> Vec<PinKey>;

    /// The words that `--update` accepts for this kind's entries. `typed` has the words that the user
    /// gave, for a kind whose names have too many spellings to return them all.
    fn update_words(&self, plan: &Plan, lock: &Lock, typed: &[String]) -> Vec<String>;

    /// The checksums and digests that the plan's entries state in their lists, in the order of the entries.
    fn stated_checksums<'a>(&self, plan: &'a Plan) -> Vec<StatedChecksum<'a>>;

    /// The lock's pins of this kind, under the names that their records would have in a store.
    fn pinned(&self, lock: &Lock) -> Vec<Pinned>;

    /// Replaces each entry that stands for several, such as a range of tags, with the single ones.
    /// Returns the lock's keys for the entries that it replaced, so that their pins are kept.
    fn expand<'a>(&self, job: &'a Job, plan: &'a mut Plan) -> LocalBoxFuture<'a, Result<HashSet<PinKey>>>;

    /// Applies the run's flags to the plan's entries, once the plan is complete.
    fn apply_options(&self, job: &mut Job, plan: &mut Plan);

    /// Pins the plan's entries and, if the job fetches, brings them into the store.
    fn fetch<'a>(&self, job: &'a Job, plan: &'a Plan) -> LocalBoxFuture<'a, ()>;

    /// Does a share of [`ArtifactKind::fetch`] on another thread, while that runs. A kind that
    /// shares its work divides it with [`Job::take_turn`], and any other does nothing.
    fn help_fetch<'a>(&self, job: &'a Job, plan: &'a Plan) -> LocalBoxFuture<'a, ()>;

    /// What there is to check: each name with its architecture.
    fn subjects(&self, needs: &Needs) -> Vec<(String, Arch)>;

    /// Every place that needs each name, for the names that more than their own entry may need.
    fn places<'a>(&self, needs: &'a Needs) -> Vec<((String, Arch), &'a Subject)>;

    /// The other ways to write a finding's name, by which a waiver may match it too.
    fn other_spellings(&self, name: &str) -> Vec<String>;

    /// Reports what is listed for one architecture and not for another.
    fn compare(&self, plan: &Plan, shown: &[Arch], homes: &Homes<'_>, report: &mut Report);

    /// Warns of each entry whose pin has other content than was listed, which `allow_mismatch` accepted.
    fn warn_of_mismatches(&self, needs: &Needs, report: &mut Report);

    /// Works out what a client that asks for each entry gets from a store. It reports each entry
    /// that the client would not get as listed, and each record that an answer relies on.
    fn answer(&self, needs: &Needs, view: &View, deep: bool, report: &mut Report);

    /// Asks a running registry what a client would ask it.
    fn ask<'a>(
        &self,
        needs: &'a Needs,
        registry: &'a Registry<'_>,
        report: &'a mut Report,
    ) -> LocalBoxFuture<'a, ()>;

    /// The records that `gc --unlisted` keeps even if no answer relies on them: those that a lock
    /// pins, and all that an entry may mean where only its source could tell.
    fn always_kept<'a>(&self, needs: &Needs, view: &'a View, reporter: &dyn Reporter) -> Vec<&'a Artifact>;

    /// A bundle's need has records in place of lists. This may add the entries that one such record
    /// stands for, and return true: [`ArtifactKind::answer`] then checks those entries. After false,
    /// the store must hold that very record.
    fn add_entries_for(&self, record: &Artifact, origin: &Origin, plan: &mut Plan) -> bool;

    /// Checks what a client fetches along with a record that a bundle needs, such as a Git ref's submodules.
    /// `held` is the store's record that answers for `needed`. Returns the other records that this relies on.
    fn parts_needed<'a>(
        &self,
        view: &'a View,
        needed: &Artifact,
        held: &'a Artifact,
    ) -> Result<Vec<&'a Artifact>, Problem>;

    /// Names the set of records among which a client chooses by version, such as one chart's versions.
    /// `None` if a client asks for exactly this record, so that no other can take its place.
    fn version_group<'a>(&self, record: &'a Artifact) -> Option<&'a str>;

    /// The stored records that a client on `arch` may take in place of `needed` ones although it asks as it did
    /// before, each with the record that it displaces.
    fn rivals<'a>(&self, view: &'a View, needed: &'a [Artifact], arch: Arch) -> Vec<[&'a Artifact; 2]>;

    /// Gives those of an export's `records` new manifests whose blobs also hold content that is not exported.
    /// The new blobs are staged in the store.
    fn cut_down(&self, records: &mut [Artifact], export: &Exporting<'_>) -> Result<()>;

    /// The kind's own answer to `list --why`. With `None`, its records' `Reasons` are shown.
    fn explainer(&self) -> Option<Explainer>;

    /// What the server puts before a record's name in a URL, such as `files/`. The page's search
    /// strips it from a URL that is pasted in.
    fn url_prefix(&self) -> Option<&'static str>;

    /// How `outdated` finds the kind's newer versions. With `None`, it has no versions.
    fn versions(&self) -> Option<&'static dyn Versions>;

    /// How pods and deployers use the kind. With `None`, no cluster fetches it.
    fn in_cluster(&self) -> Option<&'static dyn InCluster>;

    /// How stowage learns which packages the kind's records hold.
    fn contents(&self) -> Inside;

    /// The kind's own paths on a server. A record that is named by a reference is under `/v2/` anyway.
    fn routes(
        &self,
        view: &View,
        state: Option<&Path>,
        log: &dyn Reporter,
    ) -> Result<Option<Box<dyn Routes>>>;

    /// What `stowage record` fetches with. With `None`, a request for what the store lacks is a miss.
    fn recorder(&self, session: Rc<dyn Session>) -> Option<Rc<dyn Recorder>>;

    /// What listings and pages show of one of its records.
    fn describe(&self, held: &Artifact, server: &Address<'_>) -> Description;
}

/// The kind that keeps such records.
pub fn of(record: Kind) -> &'static dyn ArtifactKind {
    match record {
        Kind::Image | Kind::Referrer => &image::Images,
        Kind::File => &file::Files,
        Kind::Chart => &chart::Charts,
        Kind::Deb | Kind::Rpm | Kind::Metadata => &package::Packages,
        Kind::Git => &git::Git,
        Kind::Wheel => &wheel::Wheels,
    }
}

/// The kind under which findings name such a source of a deployer.
pub fn of_source(source: SourceType) -> &'static dyn ArtifactKind {
    match source {
        SourceType::Artifact => &image::Images,
        SourceType::File => &file::Files,
        SourceType::Chart | SourceType::Listed => &chart::Charts,
        SourceType::Git => &git::Git,
    }
}

/// [`ArtifactKind::in_cluster`] of every kind that has it.
pub fn in_clusters() -> impl Iterator<Item = &'static dyn InCluster> {
    ALL.into_iter().filter_map(|kind| kind.in_cluster())
}

/// What there is to look into in a record: each platform of an image, or else its one content.
pub fn subjects(record: &Artifact) -> Vec<contents::Subject<'_>> {
    of(record.kind).contents().subjects(record)
}

/// How jobs treat such records.
pub fn rules(record: Kind) -> RecordRules {
    of(record).rules(record)
}

/// Every name by which a waiver may match a finding.
pub fn spellings(finding: &Finding) -> Vec<String> {
    let mut names = vec![finding.name.clone()];
    if let Some(kind) = ALL.into_iter().find(|kind| kind.words().noun == finding.kind) {
        names.extend(kind.other_spellings(&finding.name));
    }
    names
}

/// Whether a record is one blob, and that is the one which `pin` names.
pub fn has_pinned_payload(held: &Artifact, pin: &Pinned) -> bool {
    let checked = || of(held.kind).describe(held, &Address::default()).checked;
    held.payload.is_some()
        && (pin.checksum == Some(Checksum::Sha256(held.digest())) || pin.checksum == checked())
}

/// [`ArtifactKind::pin_keys`] of every kind, and of what `manifests:` names by URL.
pub fn pin_keys(plan: &Plan) -> Vec<PinKey> {
    let manifests = plan.manifests.iter().filter_map(|want| want.as_file(None));
    let manifests = manifests.map(|want| file::pin::key(&want));
    ALL.into_iter().flat_map(|kind| kind.pin_keys(plan)).chain(manifests).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The compiler cannot tell that a kind is missing from `ALL`.
    #[test]
    fn all_has_the_kind_of_every_record_and_section() {
        for record in Kind::ALL {
            let keepers = ALL.into_iter().filter(|kind| kind.records().contains(&record));
            let nouns = Vec::from_iter(keepers.map(|kind| kind.words().noun));
            assert_eq!(nouns, [of(record).words().noun], "{record}");
        }
        let mut sections = Vec::from(ALL.map(|kind| kind.words().section));
        sections.push("manifests");
        assert_eq!(sections, Plan::SECTIONS);
    }
}

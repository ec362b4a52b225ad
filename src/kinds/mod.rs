//! The kinds of artifact. Each is one folder, and jobs reach it only through [`ArtifactKind`].

pub mod chart;
pub mod file;
pub mod git;
pub mod image;
pub mod package;
pub mod wheel;

use std::path::Path;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use crate::check::compare::Homes;
use crate::check::needs::Needs;
use crate::check::remote::Registry;
use crate::check::report::Report;
use crate::fetch::job::Job;
use crate::lock::document::Lock;
use crate::lock::pins::PinKey;
use crate::model::digest::Checksum;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::recording::{Recorder, Session};
use crate::routes::Routes;
use crate::routes::description::{Address, Description, Pinned, Words};
use crate::store::{Artifact, Kind, View};
use crate::util::error::Result;
use crate::util::progress::Reporter;

pub use image::needed::add as want_image_of;
pub use image::pushed::describe as describe_pushed;

/// Also the order of columns and findings.
pub const ALL: [&dyn ArtifactKind; 6] =
    [&image::Images, &file::Files, &chart::Charts, &package::Packages, &git::Git, &wheel::Wheels];

/// No method has a default, so the compiler names whatever a new kind has not decided.
pub trait ArtifactKind: Sync {
    fn words(&self) -> Words;

    /// The records that it keeps in a store.
    fn records(&self) -> &'static [Kind];

    /// The pin that each of its entries has or would have.
    fn pin_keys(&self, plan: &Plan) -> Vec<PinKey>;

    /// What `--update` may name of it. `typed` is for names that have many spellings.
    fn update_words(&self, plan: &Plan, lock: &Lock, typed: &[String]) -> Vec<String>;

    /// What a lock pins of it, under the names that a store would give.
    fn pinned(&self, lock: &Lock) -> Vec<Pinned>;

    /// Pins its entries and, if the job fetches, brings them into the store.
    fn fetch<'a>(&self, job: &'a Job, plan: &'a Plan) -> LocalBoxFuture<'a, ()>;

    /// What there is to check: each name with its architecture.
    fn subjects(&self, needs: &Needs) -> Vec<(String, Arch)>;

    /// Reports what is listed for one architecture and not for another.
    fn compare(&self, plan: &Plan, shown: &[Arch], homes: &Homes<'_>, report: &mut Report);

    /// The one answer: what a client that asks for each entry gets from a store. It reports each
    /// entry that the client would not get as listed, and each record that an answer rests on.
    fn answer(&self, needs: &Needs, view: &View, deep: bool, report: &mut Report);

    /// Asks a running registry what a client would ask it.
    fn ask<'a>(
        &self,
        needs: &'a Needs,
        registry: &'a Registry<'_>,
        report: &'a mut Report,
    ) -> LocalBoxFuture<'a, ()>;

    /// The records that `gc --unlisted` keeps whether or not an answer rests on them: those that a lock
    /// pins, and all that may be meant where only a source could tell.
    fn spares<'a>(&self, needs: &Needs, view: &'a View, reporter: &dyn Reporter) -> Vec<&'a Artifact>;

    /// Its own paths on a server. Whatever is named by a reference is under `/v2/` without any.
    fn routes(
        &self,
        view: &View,
        state: Option<&Path>,
        log: &dyn Reporter,
    ) -> Result<Option<Box<dyn Routes>>>;

    /// What fetches and records what clients ask for. Without one, what the store lacks is a miss.
    fn recorder(&self, session: Rc<dyn Session>) -> Option<Rc<dyn Recorder>>;

    /// What listings and pages show of one of its records.
    fn describe(&self, held: &Artifact, server: &Address<'_>) -> Description;
}

/// The kind that keeps such records.
pub fn of(record: Kind) -> &'static dyn ArtifactKind {
    let found = ALL.into_iter().find(|kind| kind.records().contains(&record));
    found.unwrap_or_else(|| unreachable!("every record has a kind"))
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

/// Does a share of what [`ArtifactKind::fetch`] does on another thread.
pub async fn help(job: &Job, plan: &Plan) {
    image::fetch::run(job, &plan.images).await;
}

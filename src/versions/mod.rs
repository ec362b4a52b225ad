//! What `outdated` and `upgrade` know of versions, and what they ask of each kind of artifact.
//!
//! An *upgradable* is one thing that a user can move to another version: an entry's own version, a variable, or
//! the value of `kubeadm:`, `k3s:` or `rke2:`. It *governs* the entries that change with it. A version is
//! *complete* if all that those entries then ask for exists, on every architecture that they are wanted on.

mod newer;
pub mod shape;
mod step;
mod survey;
mod upgradable;

use std::collections::BTreeSet;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

pub use newer::{Doubt, Gap, Moved, Newer, PassedOver};
pub use step::Step;
pub use survey::{Offered, Shortfall, Survey};
pub use upgradable::{Fixed, Governed, Part, Setting, Upgradable, Written};

use crate::lock::document::Lock;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::plan::list::Component;
use crate::plan::want::Want;
use crate::util::error::{Origin, Result};

/// All that `outdated` asks of one kind of artifact.
pub trait Versions: Sync {
    /// Takes the kind's entries out of one block of a component, one by one.
    fn entries(&self, block: &Component) -> Vec<SingleEntry>;

    /// Shows `visit` each text of one of [`Versions::entries`] that says what is fetched.
    fn each_text(&self, entry: &mut Component, visit: &mut dyn FnMut(EntryText<'_>));

    /// One item for each of the kind's wants in a plan.
    fn items(&self, plan: &Plan, lock: &Lock) -> Vec<Item>;

    /// What is newer among the things whose versions only the lock states, and which the kind orders by rules
    /// of its own. It must ask no source about an upgradable that [`Survey::is_wanted`] refuses.
    fn newer_pins<'a>(&self, survey: &'a Survey<'a>, plan: &'a Plan) -> LocalBoxFuture<'a, Vec<Newer>>;
}

/// One entry of a list, as it is written.
#[derive(Clone)]
pub struct SingleEntry {
    pub line: u32,
    /// A block that has nothing but this entry.
    pub block: Component,
    /// Set for `kubeadm:`, `k3s:` and `rke2:`, whose one text is a version of Kubernetes: the key.
    pub distribution: Option<&'static str>,
    /// It has `hold: true`.
    pub is_held: bool,
}

impl SingleEntry {
    pub fn new(line: u32, block: Component) -> Self {
        Self { line, block, distribution: None, is_held: false }
    }
}

/// One text of an entry, with its variables not filled in.
pub struct EntryText<'a> {
    /// The key that it stands under. For an entry in its short form, this is the main key.
    pub key: &'static str,
    /// Where in the text the entry's version may stand. `None` if it is never edited.
    pub part: Option<Part>,
    pub text: &'a mut String,
}

/// How a want chooses its version.
#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    /// It names this version, or this tag or branch.
    Exact(String),
    /// It names a range, of which the lock has pinned this version as the highest.
    Range(Option<String>),
    /// It names only content, by a digest or a commit.
    Content,
    /// It has no version that a source could list, as a file at most URLs has none.
    Unlisted,
    /// It comes from a `path:`, so nothing upstream is newer.
    Own,
    /// Another want decides it, or [`Versions::newer_pins`] judges it.
    Follows,
}

/// One want of any kind, as `outdated` sees it.
#[derive(Clone)]
pub struct Item {
    /// What sentences call its kind.
    pub noun: &'static str,
    /// Its name without a version, such as an image's repository.
    pub name: String,
    /// Its whole name, which for an image or a file is that of its record.
    pub label: String,
    pub choice: Choice,
    pub arch: Arch,
    pub origin: Origin,
    pub components: BTreeSet<String>,
    /// Its version is that of a cluster's Kubernetes.
    pub is_kubernetes: bool,
    /// Its versions are listed somewhere else than where it is fetched from, so other items are asked first.
    pub is_listed_elsewhere: bool,
    pub lookup: Rc<dyn Lookup>,
}

impl Item {
    /// An item that has its `label` as its name too.
    pub fn new<T>(noun: &'static str, label: String, choice: Choice, want: &Want<T>) -> Self
    where
        Want<T>: Lookup + Clone + 'static,
    {
        Self {
            noun,
            name: label.clone(),
            label,
            choice,
            arch: want.arch,
            origin: want.origin.clone(),
            components: want.components.clone(),
            is_kubernetes: false,
            is_listed_elsewhere: false,
            lookup: Rc::new(want.clone()),
        }
    }

    /// The version that it has now, if that is known.
    pub fn version(&self) -> Option<&str> {
        match &self.choice {
            Choice::Exact(version) | Choice::Range(Some(version)) => Some(version),
            _ => None,
        }
    }
}

/// The questions that the sources of one want are asked.
pub trait Lookup {
    /// All versions or tags that its sources list.
    fn offered<'a>(&'a self, survey: &'a Survey<'a>) -> LocalBoxFuture<'a, Offered>;

    /// What is missing of it on its architecture. The want is that of a newer version, whose `numbers` are such
    /// as `1.2.3`. Checksums and digests that the list states are of the old version, and do not count. Nor
    /// does an alternate that still names another version.
    fn shortfalls<'a>(
        &'a self,
        survey: &'a Survey<'a>,
        numbers: &'a str,
    ) -> LocalBoxFuture<'a, Vec<Shortfall>>;

    /// Whether its name now gives other content than is pinned.
    fn moved<'a>(&'a self, survey: &'a Survey<'a>) -> LocalBoxFuture<'a, Result<Option<Moved>>>;

    /// The same want for one of the offered versions. `None` if it has no version.
    fn at(&self, version: &str) -> Option<Rc<dyn Lookup>>;
}

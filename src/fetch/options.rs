//! What a `stowage download` or `stowage lock` is asked to do.
//!
//! Both run the same job, and so does `preflight --upstream`. They differ in their [`Mode`]. A *pin* is the
//! digest or commit that the lock file fixes for a listed name.

use std::path::PathBuf;
use std::sync::Arc;

use crate::contents::syft::Syft;
use crate::lock::files::LockFiles;
use crate::lock::update::Update;
use crate::plan::list::Lists;
use crate::store::Store;

/// How much a download does. All modes choose sources and honour pins alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Fills the store and writes the lock.
    #[default]
    Fetch,
    /// Writes only the lock, and fetches no layer or package.
    Pin,
    /// Writes nothing, and says what would be fetched.
    DryRun,
    /// Writes nothing, and asks the sources whether they still have everything.
    Probe,
}

/// How far a download looks for code that is built for another machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CodeCheck {
    /// `--no-deep`: it opens no layer.
    Nothing,
    /// Each image's entrypoint, and the commands that manifests run in it.
    #[default]
    Entrypoints,
    /// `--deep`: also the other programs of images, and archives.
    Everything,
}

/// The settings of one download.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub mode: Mode,
    /// The command that the store's history names. `None` is `download`.
    pub command: Option<&'static str>,
    /// Clients wait for single blobs, so each is written at once and none waits in memory.
    pub is_awaited: bool,
    /// What this store holds is not fetched again. [`Mode::Probe`] does not look at it.
    pub store: Store,
    pub lock: LockFiles,
    /// Fail rather than change the lock.
    pub locked: bool,
    pub update: Update,
    /// In [`Mode::Pin`]: also add up the sizes of all that is pinned anew, even if that takes a request.
    pub counts_new_pins: bool,
    /// Every platform that an image has.
    pub all_platforms: bool,
    pub code_check: CodeCheck,
    /// `keep_digest` and `referrers` for every image.
    pub keep_digests: bool,
    pub referrers: bool,
    /// Set by `--sbom`: what looks into the store's images and programs once they are fetched.
    pub syft: Option<Syft>,
    /// Also make the SBOMs that the store has already.
    pub sbom_again: bool,
    /// Manifests whose images are needed too, and how to read these and the lists' own.
    pub manifests: Vec<PathBuf>,
    pub scan: crate::discover::scan::Options,
    /// Set if the run covers the whole lists. It then drops the pins that they no longer ask for.
    pub listed: Option<Arc<Lists>>,
}

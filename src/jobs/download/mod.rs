//! Fetches what a plan asks for, all at once, and pins it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join4, select};
use futures_util::{StreamExt, stream};

use crate::kinds::common::job::Job;
use crate::kinds::common::lock::Lock;
use crate::kinds::common::outcome::Report;
use crate::kinds::common::plan::{Plan, Want};
use crate::kinds::common::update::{self, Listed, Update};
use crate::kinds::image::fetch::tags;
use crate::net::http::Client;
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

/// How often what is finished goes into the index and the lock, so that a kill loses little.
const SAVE_EVERY: Duration = Duration::from_secs(5);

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

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub mode: Mode,
    /// What it holds is not asked for again. [`Mode::Probe`] does not look at it.
    pub store: PathBuf,
    pub lock: PathBuf,
    /// Fail rather than change the lock.
    pub locked: bool,
    pub update: Update,
    /// Every platform that an image has.
    pub all_platforms: bool,
    /// Look inside images and archives for code of another machine.
    pub deep: bool,
    /// `keep_digest` and `referrers` for every image.
    pub keep_digests: bool,
    pub referrers: bool,
    /// Manifests whose images are needed too, and how to read these and the lists' own.
    pub manifests: Vec<PathBuf>,
    pub scan: crate::discover::scan::Options,
    /// All that the lists name, if the run covers them whole: other pins are dropped.
    pub listed: Option<Listed>,
}

impl Options {
    /// Asks the sources, holding them to the pins of the lock at `lock`.
    pub fn probe(lock: PathBuf) -> Self {
        Self { mode: Mode::Probe, lock, ..Self::default() }
    }
}

/// One failure does not stop the rest: each is an outcome in the report.
pub async fn run(
    mut plan: Plan,
    options: Options,
    client: Client,
    reporter: Arc<dyn Reporter>,
) -> Result<Report> {
    if options.locked && !options.lock.exists() {
        return Err(Error::failed(format!("--locked, but there is no lock at {}", options.lock.display()))
            .hint("write it with `stowage lock`, or name it with --lock"));
    }
    let lock = Lock::load(&options.lock)?;
    let mut job = Job::start(options, lock, plan.mirrors.clone(), client, reporter)?;
    let ranges = tags::expand(&job, &mut plan).await?;
    let errors = if job.options.mode == Mode::Probe {
        Vec::new()
    } else {
        crate::kinds::manifests::fetch::expand(&mut job, &mut plan).await?
    };
    job.options.update.check(&plan, &job.lock)?;
    for want in &mut plan.images {
        want.item.keep_digest |= job.options.keep_digests || job.options.referrers;
        want.item.referrers |= job.options.referrers;
    }

    crate::kinds::file::fetch::note_claims(&mut job, &plan.files);

    let at_once = job.client.jobs() * 8;
    let work = join4(
        each(
            &plan.images,
            at_once,
            |image| image.reference.name(),
            |wants| crate::kinds::image::fetch::run(&job, wants),
        ),
        each(
            &plan.files,
            at_once,
            |file| file.url.name(),
            |wants| crate::kinds::file::fetch::run(&job, wants),
        ),
        crate::kinds::chart::fetch::run(&job, &plan.charts),
        crate::kinds::package::fetch::run(&job, &plan),
    );
    let saving = async {
        loop {
            tokio::time::sleep(SAVE_EVERY).await;
            // A failure here comes again at the end, where it is reported.
            let _ = job.save().await;
        }
    };
    select(std::pin::pin!(work), std::pin::pin!(saving)).await;
    if errors.is_empty() {
        update::drop_unlisted(&job, &plan, ranges);
    }
    job.finish(&plan.arches, errors).await
}

/// Runs `work` on each artifact's wants, which lie side by side in a plan.
pub async fn each<'a, T, F: Future<Output = ()>>(
    wants: &'a [Want<T>],
    at_once: usize,
    name: impl Fn(&T) -> String,
    work: impl Fn(&'a [Want<T>]) -> F,
) {
    let groups = wants.chunk_by(|a, b| name(a) == name(b));
    stream::iter(groups).for_each_concurrent(at_once, work).await;
}

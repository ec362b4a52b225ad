//! `stowage download`: turns the flags and lists into a plan, and runs `jobs::download` on it. `stowage lock`
//! shares [`PinFlags`].

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::BoolishValueParser;

use super::console::Console;
use super::flags::{ChoiceFlags, ListFlags, LockFlag, StoreFlag};
use super::network::{MirrorFlags, NetworkFlags};
use super::scan::ScanFlags;
use super::{block_on_one_thread, summary};
use crate::contents::syft::Syft;
use crate::fetch::options::{CodeCheck, Mode, Options};
use crate::jobs::download;
use crate::lock::files::LockFiles;
use crate::lock::update::Update;
use crate::plan::Plan;
use crate::plan::list::Lists;
use crate::plan::shares::require_one;
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

#[derive(clap::Args)]
pub struct Args {
    /// Say what would be fetched and how large it is; write nothing
    #[arg(long)]
    dry_run: bool,

    /// Also fetch the other platforms' manifests, so that each tag keeps upstream's digest
    #[arg(long, env = "STOWAGE_KEEP_DIGESTS", value_parser = BoolishValueParser::new())]
    keep_digests: bool,

    /// Also fetch each image's signatures, attestations and SBOMs
    #[arg(long, env = "STOWAGE_REFERRERS", value_parser = BoolishValueParser::new())]
    referrers: bool,

    /// List the packages in each image and program of the store with syft, for `find` and `audit`
    #[arg(long, env = "STOWAGE_SBOM", value_parser = BoolishValueParser::new())]
    sbom: bool,

    /// Like --sbom, and also replace the SBOMs that the store has, as after an upgrade of syft
    #[arg(long)]
    sbom_again: bool,

    /// How long one run of syft may take [default: 600]
    #[arg(long, value_name = "SECONDS", env = "STOWAGE_SBOM_TIMEOUT", value_parser = super::network::seconds)]
    sbom_timeout: Option<Duration>,

    /// Look for another machine's code in archives and all through images, not only at their entrypoints
    #[arg(long, env = "STOWAGE_DEEP", value_parser = BoolishValueParser::new())]
    deep: bool,

    /// Do not check that each image's entrypoint is built for its architecture
    #[arg(long, env = "STOWAGE_NO_DEEP", value_parser = BoolishValueParser::new())]
    no_deep: bool,

    #[command(flatten)]
    pin: PinFlags,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let Args { dry_run, keep_digests, referrers, sbom, sbom_again, sbom_timeout, deep, no_deep, pin } = args;
    let code_check = match (deep, no_deep) {
        (true, true) => {
            return Err(Error::invalid("--deep and --no-deep contradict each other")
                .hint("pass one of them, and see whether STOWAGE_DEEP or STOWAGE_NO_DEEP is set"));
        }
        (true, false) => CodeCheck::Everything,
        (false, true) => CodeCheck::Nothing,
        (false, false) => CodeCheck::Entrypoints,
    };
    let syft = ((sbom || sbom_again) && !dry_run).then(|| Syft::find(sbom_timeout)).transpose()?;
    let (plan, options) = pin.prepare(if dry_run { Mode::DryRun } else { Mode::Fetch }, console)?;
    pin.execute(plan, Options { keep_digests, referrers, code_check, syft, sbom_again, ..options }, console)
}

// The flags that `download` and `lock` share. A doc comment here would become help text.
#[derive(clap::Args)]
pub struct PinFlags {
    #[command(flatten)]
    lists: ListFlags,

    #[command(flatten)]
    choice: ChoiceFlags,

    #[command(flatten)]
    store: StoreFlag,

    #[command(flatten)]
    lock: LockFlag,

    /// Fail if the lock would change
    #[arg(long, env = "STOWAGE_LOCKED", value_parser = BoolishValueParser::new())]
    locked: bool,

    /// Move pins on: all, or those of a kind (images, files, charts, packages, git), a component or a name
    #[arg(long, value_name = "WHAT", num_args = 0.., value_delimiter = ',', env = "STOWAGE_UPDATE")]
    update: Option<Vec<String>>,

    /// Also the images that these manifests use: files, folders, charts, or -; repeatable
    #[arg(long, value_name = "PATH", num_args = 1.., env = "STOWAGE_MANIFESTS")]
    manifests: Vec<PathBuf>,

    #[command(flatten)]
    scan: ScanFlags,

    #[command(flatten)]
    mirrors: MirrorFlags,

    #[command(flatten)]
    network: NetworkFlags,
}

impl PinFlags {
    /// Reads the lists, and builds the plan and the job's options.
    pub fn prepare(&self, mode: Mode, console: &Console) -> Result<(Plan, Options)> {
        // `--update` also takes 0, 1, false and true, so that STOWAGE_UPDATE can be used as a switch.
        let update = match self.update.as_deref() {
            Some([word]) if matches!(word.as_str(), "0" | "false") => None,
            Some([word]) if matches!(word.as_str(), "1" | "true") => Some(Vec::new()),
            _ => self.update.clone(),
        };
        if self.locked && update.is_some() {
            return Err(Error::invalid("--update changes the lock, and --locked forbids that")
                .hint("pass one of them"));
        }
        let mut flags = self.lists.clone();
        if !flags.available() && self.manifests.is_empty() {
            console.warn(
                "there is no ./requirements, so the embedded catalogue is used; `stowage init` writes it out",
            );
            flags.builtin = true;
        }
        let lists = if flags.available() { flags.load(console)? } else { Lists::default() };
        let selection = flags.selection(&self.choice, &lists)?;
        let shares = lists.shares(&selection, &self.scan.options())?;
        if !self.manifests.is_empty() {
            require_one(&shares, "--manifests")?;
        }
        let mut plan = lists.plan_shares(&shares)?;
        self.mirrors.apply(&mut plan.mirrors)?;
        let covered = if lists.has_sites() { lists.covering(&shares)? } else { selection.clone() };
        for warning in crate::needs::left_out::warnings(&lists, &covered, &plan.waivers)? {
            console.warn(&warning);
        }
        if plan.is_empty() && self.manifests.is_empty() {
            return Err(Error::invalid(format!(
                "the lists ask for nothing for {}",
                crate::util::wording::join(&plan.arches)
            ))
            .hint("check -r, --arch, --component and --distro"));
        }
        // Unlisted pins may be dropped only if this run sees everything that the lock is for: one whole
        // folder with its own lock. A lock elsewhere may be shared with other lists.
        let paths = flags.paths();
        let has_all_arches = if lists.has_sites() {
            selection.arches.is_empty()
        } else {
            lists.architectures()?.iter().all(|arch| plan.arches.contains(arch))
        };
        let covers_the_lock = self.lock.lock.is_none()
            && matches!(&paths[..], [folder] if folder.is_dir())
            && selection.sites.is_empty()
            && selection.is_whole()
            && has_all_arches;
        let options = Options {
            mode,
            store: self.store.store.clone(),
            lock: LockFiles::new(
                &paths,
                self.lock.lock.as_deref(),
                &lists,
                &selection,
                crate::kinds::pin_keys,
            )?,
            locked: self.locked,
            update: Update(update),
            all_platforms: self.choice.all_platforms(),
            manifests: self.manifests.clone(),
            scan: self.scan.options(),
            listed: covers_the_lock.then(|| Arc::new(lists)),
            ..Options::default()
        };
        Ok((plan, options))
    }

    /// Runs the job, and prints its summary.
    pub fn execute(&self, plan: Plan, options: Options, console: &Console) -> Result<bool> {
        let client = self.network.client(console)?;
        let mut report =
            block_on_one_thread(download::run(plan, options.clone(), client, console.reporter()))?;
        let has_moved_pins =
            options.update.0.is_some() && options.mode != Mode::DryRun && report.lock_changed;
        if has_moved_pins && !self.lists.site.is_empty() {
            let errors = self.lock_other_sites(&options, console).unwrap_or_else(|error| vec![error]);
            report
                .errors
                .extend(errors.into_iter().map(|error| error.context("while locking the other sites")));
        }
        summary::show(&report, &options, console)
    }

    /// Sites share the pin of a chart or a Git ref. After `--update` has moved one for some sites, this renders
    /// the others again, so that their part of the lock still holds. Returns the failures.
    fn lock_other_sites(&self, options: &Options, console: &Console) -> Result<Vec<Error>> {
        let lists = self.lists.load_quietly()?;
        let mut shares = Vec::new();
        for share in lists.other_shares(&self.lists.site)? {
            if lists.plan(&share)?.has_renders() {
                shares.push(share);
            }
        }
        if shares.is_empty() {
            return Ok(Vec::new());
        }
        let mut plan = lists.plan_shares(&shares)?;
        self.mirrors.apply(&mut plan.mirrors)?;
        let options =
            Options { mode: Mode::Pin, update: Update(None), manifests: Vec::new(), ..options.clone() };
        let client = self.network.client(console)?;
        let report = block_on_one_thread(download::run(plan, options, client, console.reporter()))?;
        let failed = report
            .outcomes
            .into_iter()
            .filter_map(|outcome| Some(Error::from(outcome.failure?).context(outcome.name)));
        Ok(failed.chain(report.errors).collect())
    }
}

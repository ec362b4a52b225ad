//! `stowage export`: the flags and output of `jobs::bundle::export`, which writes a bundle to carry across
//! the air gap.

use std::path::{Path, PathBuf};

use super::console::Console;
use super::flags::{ChoiceFlags, ListFlags, StoreFlag};
use super::scan::ScanFlags;
use crate::jobs::bundle::export::{self, Options, Report};
use crate::jobs::bundle::{SigningKey, listed, site_bases};
use crate::model::reference::is_tag;
use crate::needs::claim::{Claim, DEFAULT_LABEL};
use crate::patch::Effort;
use crate::store::{Artifact, Kind, Store};
use crate::util::error::{Error, IoContext, Result};
use crate::util::progress::Reporter;
use crate::util::text::parse_size;
use crate::util::wording::{count, size, some_of};

#[derive(clap::Args)]
#[command(mut_arg("site", |arg| arg.conflicts_with("patterns").help("Only what this site needs now, labelled with its name; implies --listed")))]
pub struct Args {
    /// Only these names; `*` and `?` are wildcards
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,

    /// The bundle to write, or `-` for standard output; with --listed, FOLDER/ gets a bundle for each site
    #[arg(short, long, value_name = "FILE", required_unless_present = "dry_run")]
    output: Option<PathBuf>,

    #[command(flatten)]
    store: StoreFlag,

    #[command(flatten)]
    choice: ChoiceFlags,

    /// Only these kinds: image, file, chart, deb, rpm, git, wheel; `image` alone also suits ctr, k3s and RKE2
    #[arg(long, value_name = "KIND[,KIND]", value_delimiter = ',', value_parser = super::list::parse_kind)]
    kind: Vec<Kind>,

    /// Only what clients have pushed, which no download can bring back
    #[arg(long, conflicts_with_all = ["listed", "site"])]
    pushed: bool,

    /// Leave out what `download --sbom` has made, for a far side with a stowage before 0.3.0
    #[arg(long)]
    no_sbom: bool,

    /// Write FILE.000, FILE.001, … of at most this size, such as 500MB; 4095MiB suits FAT32
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    split: Option<u64>,

    /// Leave out what this report, earlier bundle, inventory or store has; repeatable. For sites, also a folder of reports
    #[arg(long, value_name = "X")]
    since: Vec<PathBuf>,

    /// Send new blobs as patches against each other and those of --since; `best` takes far longer, for a smaller bundle
    #[arg(long, value_name = "EFFORT", num_args = 0..=1, require_equals = true, default_missing_value = "quick")]
    patch: Option<Patch>,

    /// Only what the lists need now, and tell the far side that this is all
    #[arg(long, conflicts_with = "patterns")]
    listed: bool,

    /// With --listed, the name of this need; the far side keeps the latest of each [default: default]
    #[arg(long, value_name = "NAME", requires = "listed", conflicts_with = "kind")]
    label: Option<String>,

    #[command(flatten)]
    lists: ListFlags,

    /// With --listed, use only this lock
    #[arg(long, value_name = "FILE", env = "STOWAGE_LOCK")]
    lock: Option<PathBuf>,

    #[command(flatten)]
    scan: ScanFlags,

    /// Sign the bundle with this private key: Ed25519, P-256 or RSA, in PEM form
    #[arg(long, value_name = "KEY", env = "STOWAGE_SIGN")]
    sign: Option<PathBuf>,

    /// Read the key's passphrase from this file [default: $STOWAGE_SIGN_PASSPHRASE, else ask]
    #[arg(long, value_name = "FILE", env = "STOWAGE_SIGN_PASSPHRASE_FILE")]
    passphrase_file: Option<PathBuf>,

    /// Say how large the bundle would be, and write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Patch {
    Quick,
    Best,
}

/// One bundle to write.
struct PlannedBundle {
    site: Option<String>,
    output: PathBuf,
    since: Vec<PathBuf>,
    listed: Option<(Vec<Artifact>, Claim)>,
}

/// The JSON document of an export with one bundle for each site.
#[derive(serde::Serialize)]
struct Bundles<'a> {
    bundles: &'a [Report],
}

impl Args {
    /// Whether `-o` names a folder, which gets one bundle for each site.
    fn is_folder(&self) -> bool {
        let is_folder = |path: &PathBuf| path.is_dir() || path.to_string_lossy().ends_with('/');
        self.listed && self.output.as_ref().is_some_and(is_folder)
    }

    /// The bundles to write. Every site is checked against the store here, before the first is written.
    fn bundles(&self, store: &Store, console: &Console) -> Result<Vec<PlannedBundle>> {
        let output = self.output.clone().unwrap_or_default();
        let is_folder = self.is_folder();
        if !is_folder && self.lists.site.is_empty() {
            let listed = self.listed.then(|| self.listed(store, None, console)).transpose()?;
            return Ok(vec![PlannedBundle { site: None, output, since: self.since.clone(), listed }]);
        }
        let lists = self.lists.load_quietly()?;
        let sites = self.lists.site_names(&lists)?;
        if sites.is_empty() {
            return Err(Error::invalid(
                "-o names a folder, which takes a bundle for each site, and the lists have no `sites:`",
            )
            .hint("name a file with -o"));
        }
        if sites.len() > 1 && !is_folder && self.output.is_some() {
            return Err(
                Error::invalid("a bundle is for one site").hint("name a folder, as in `-o december/`")
            );
        }
        let known = Vec::from_iter(lists.sites(&[])?.into_iter().map(|site| site.name));
        for unnamed in lists.other_shares(&known)? {
            console.warn(&format!(
                "no site's bundle has the components that no site names: {}; add each to `components:` of the \
                 sites that run it",
                some_of(&unnamed.components, 5)
            ));
        }
        let bases = site_bases::assign(&self.since, &sites, &known, console)?;
        let mut bundles = Vec::new();
        for (site, since) in sites.into_iter().zip(bases) {
            let listed = self.listed(store, Some(&site), console);
            bundles.push(PlannedBundle {
                listed: Some(listed.map_err(|error| error.context(format!("the site `{site}`")))?),
                output: if is_folder { output.join(format!("{site}.tar")) } else { output.clone() },
                site: Some(site),
                since,
            });
        }
        Ok(bundles)
    }

    /// For `--listed`: the artifacts that one site, or else all the lists, need, and the claim that the bundle
    /// makes about them.
    fn listed(&self, store: &Store, site: Option<&str>, console: &Console) -> Result<(Vec<Artifact>, Claim)> {
        let label = self.label.as_deref().map(str::trim).or(site).unwrap_or(DEFAULT_LABEL);
        if let Some(site) = site.filter(|site| *site != label) {
            return Err(Error::invalid(format!(
                "--label contradicts the site `{site}`, whose name is its label"
            ))
            .hint("leave --label out"));
        }
        let lists = self.lists.load(console)?;
        let mut selection = self.lists.selection(&self.choice, &lists)?;
        selection.sites = Vec::from_iter(site.map(str::to_owned));
        if site.is_none() && !is_tag(label) {
            return Err(
                Error::invalid("a label is 1 to 128 letters, digits, `_`, `.` and `-`").context("--label")
            );
        }
        let request = listed::ListedRequest {
            locks: self.lists.locks(self.lock.as_deref(), &lists, &selection)?,
            lists,
            selection,
            scan: self.scan.options(),
            label: label.into(),
            paths: self.lists.paths(),
            builtin: self.lists.builtin,
        };
        let chosen = super::block_on(listed::choose(store, request, console))?;
        Ok((chosen.artifacts, chosen.claim))
    }
}

pub fn run(mut args: Args, console: &Console) -> Result<bool> {
    args.listed |= !args.lists.site.is_empty();
    // Lists given without `--listed` are a mistake, unless they come from a variable, which may be set for
    // other commands.
    if !args.listed
        && args.lists.given()
        && ["STOWAGE_REQUIREMENTS", "STOWAGE_BUILTIN"].iter().all(|name| std::env::var_os(name).is_none())
    {
        return Err(
            Error::invalid("lists are read only with --listed").hint("add it, or leave out -r and --builtin")
        );
    }
    let output = args.output.clone().unwrap_or_default();
    let piped = output == Path::new("-") && !args.dry_run;
    if piped && console.json() {
        return Err(
            Error::invalid("the bundle and --json cannot both go to standard output").hint("use -o FILE")
        );
    }
    let read_key = |path: &Path| {
        SigningKey::read(path, || super::passphrase::read(path, args.passphrase_file.as_deref()))
    };
    let key = args.sign.as_deref().map(read_key).transpose()?;
    let selection = super::list::selection(&args.choice)?;
    let store = args.store.store.existing()?;
    let bundles = args.bundles(&store, console)?;
    let is_folder = args.is_folder();
    if is_folder && !args.dry_run {
        std::fs::create_dir_all(&output).doing("create", &output)?;
    }
    let is_stdout = piped || output == Path::new("/dev/stdout");
    let mut options = Options {
        output,
        patterns: args.patterns,
        selection,
        kinds: args.kind,
        pushed: args.pushed,
        no_sbom: args.no_sbom,
        split: args.split,
        since: Vec::new(),
        patch: args
            .patch
            .map(|patch| if matches!(patch, Patch::Best) { Effort::Best } else { Effort::Quick }),
        listed: None,
        key,
        dry_run: args.dry_run,
    };
    let mut reports = Vec::new();
    let mut texts = Vec::new();
    for bundle in bundles {
        options.output = bundle.output;
        options.since = bundle.since;
        options.listed = bundle.listed;
        let report = export::export(&store, &options, console)?;
        let site = bundle.site.map(|site| format!("{site}: ")).unwrap_or_default();
        texts.push(site + &text(&report, args.listed));
        reports.push(report);
    }
    if args.listed && !options.kinds.is_empty() {
        console.note("With --kind, the bundle is not all that the lists need, so it leaves the far side's needs as they are.");
    }
    let summary = texts.join("\n\n");
    // The bundle has gone to stdout, so the summary goes to stderr.
    if is_stdout {
        console.note(&summary);
        return Ok(true);
    }
    match &reports[..] {
        [report] if !is_folder => console.result(true, report, || summary),
        _ => console.result(true, &Bundles { bundles: &reports }, || summary),
    }
}

fn text(report: &Report, is_listed: bool) -> String {
    let verb = if report.dry_run { "Would export" } else { "Exported" };
    let new = if report.left_out_size > 0 { " with new blobs" } else { "" };
    let mut line = format!("{verb} {}{new} ({})", count(report.artifacts, "artifact"), size(report.size));
    match &report.files[..] {
        [] => {}
        [file] => line += &format!(" to {}", file.display()),
        [first, .., last] => {
            line += &format!(" to {} parts, {} to {}", report.files.len(), first.display(), last.display());
        }
    }
    if report.signed {
        line += ", signed";
    }
    if report.left_out_size > 0 {
        line += &format!("; the far side has the other {}", size(report.left_out_size));
    }
    if report.patched > 0 {
        line +=
            &format!("; patching {} saves {}", count(report.patched, "blob"), size(report.patch_saved_size));
    }
    line += ".";
    line.extend(report.digest.map(|digest| format!("\nIts digest is {digest}.")));
    let offer = if is_listed { "the lists" } else { "the store" };
    line.extend(report.reports.iter().map(|gaps| super::site_gaps::text(gaps, offer)));
    line
}

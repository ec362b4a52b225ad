//! `stowage preflight`: runs `jobs::preflight`, and presents its report on the terminal, in JUnit and SARIF
//! files, and to GitHub Actions.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::builder::BoolishValueParser;

use super::block_on;
use super::console::{Console, table};
use super::flags::{ChoiceFlags, DEFAULT_STORE, ListFlags, LockFlag};
use super::network::{MirrorFlags, NetworkFlags};
use super::scan::ScanFlags;
use crate::check::finding::Finding;
use crate::check::finding::NOT_CARRIED_OVER;
use crate::check::report::Report;
use crate::discover::cluster::{self, ClusterSource};
use crate::jobs::preflight::cluster::Cluster;
use crate::jobs::preflight::formats::{self, additions, github, junit, sarif};
use crate::jobs::preflight::{self, Request};
use crate::plan::list::Lists;
use crate::plan::mirrors::Mirrors;
use crate::store::Store;
use crate::store::names::Style;
use crate::util::error::{Error, IoContext, Result};
use crate::util::progress::Reporter;
use crate::util::wording::{excerpt, join, some_of};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("a_cluster").multiple(true)))]
pub struct Args {
    #[command(flatten)]
    lists: ListFlags,

    #[command(flatten)]
    choice: ChoiceFlags,

    /// Check the store against what the imported bundles say is needed, in place of lists and a lock
    #[arg(long, conflicts_with_all = ["manifests", "upstream"])]
    imported: bool,

    /// Check that a running cluster could pull all that it uses if every node were new, in place of lists
    #[arg(long, value_name = "CONTEXT", num_args = 0..=1, require_equals = true, group = "a_cluster")]
    #[arg(conflicts_with_all = ["imported", "manifests", "upstream"])]
    cluster: Option<Option<String>>,

    /// Read that cluster from the output of `kubectl get -o json`: a file, or -; repeatable
    #[arg(long, value_name = "FILE", group = "a_cluster", conflicts_with_all = ["imported", "manifests", "upstream"])]
    from: Vec<PathBuf>,

    /// The sandbox image of that cluster's nodes, for those that do not show theirs; repeatable
    #[arg(long, value_name = "IMAGE", requires = "a_cluster", env = "STOWAGE_SANDBOX_IMAGE")]
    sandbox_image: Vec<String>,

    /// The images that these use are needed too: files, folders, charts, or -; repeatable
    #[arg(long, value_name = "PATH", num_args = 1.., env = "STOWAGE_MANIFESTS")]
    manifests: Vec<PathBuf>,

    /// Check that the sources have everything, without fetching layers
    #[arg(long, env = "STOWAGE_UPSTREAM", value_parser = BoolishValueParser::new())]
    upstream: bool,

    /// Check that this store holds everything
    #[arg(long, value_name = "STORE", env = "STOWAGE_STORE", value_parser = super::flags::store())]
    store: Option<Store>,

    /// Look for another machine's code in archives and all through images, not only at their entrypoints
    #[arg(long, env = "STOWAGE_DEEP", value_parser = BoolishValueParser::new())]
    deep: bool,

    /// Check that this running registry serves everything
    #[arg(long, value_name = "URL", env = "STOWAGE_REGISTRY", hide_env_values = true)]
    registry: Option<String>,

    /// How nodes ask that registry for quay.io/calico/cni
    #[arg(long, value_name = "STYLE", default_value = "exact", env = "STOWAGE_NAME_STYLE")]
    name_style: NameStyle,

    #[command(flatten)]
    lock: LockFlag,

    /// Let the findings of these names pass, and say so; repeatable
    #[arg(long, value_name = "GLOB", env = "STOWAGE_IGNORE")]
    ignore: Vec<String>,

    /// What makes the exit status 1
    #[arg(long, value_name = "LEVEL", default_value = "error", env = "STOWAGE_FAIL_ON")]
    fail_on: Level,

    /// Also write a JUnit XML report
    #[arg(long, value_name = "FILE", env = "STOWAGE_JUNIT")]
    junit: Option<PathBuf>,

    /// Also write a SARIF report
    #[arg(long, value_name = "FILE", env = "STOWAGE_SARIF")]
    sarif: Option<PathBuf>,

    #[command(flatten)]
    scan: ScanFlags,

    #[command(flatten)]
    mirrors: MirrorFlags,

    #[command(flatten)]
    network: NetworkFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum NameStyle {
    /// HOST/quay.io/calico/cni
    Exact,
    /// HOST/calico/cni
    Short,
    /// HOST/calico/cni with ?ns=quay.io, as containerd asks a mirror
    Mirror,
    /// HOST/quay.io-calico-cni
    Flat,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Level {
    Error,
    Warning,
}

impl Args {
    /// Reads the cluster that the flags name, if they name one.
    fn read_cluster(&self) -> Result<Option<Cluster>> {
        let source = match (&self.cluster, self.from.is_empty()) {
            (None, true) => return Ok(None),
            (Some(context), true) => ClusterSource::Live { context: context.clone() },
            (Some(Some(_)), false) => {
                return Err(Error::invalid("--from stands in for a context").hint("give only one of the two"));
            }
            (_, false) => ClusterSource::Files(self.from.clone()),
        };
        let chooses = !self.choice.component.is_empty() || self.lists.epiphany_manifest.is_some();
        if self.lists.given() || !self.lists.site.is_empty() || self.lock.lock.is_some() || chooses {
            return Err(Error::invalid("a cluster stands in for lists and a lock").hint(
                "leave out -r, --builtin, --site, --component, --epiphany-manifest and --lock, also as STOWAGE_* variables",
            ));
        }
        let usage = cluster::read(&source)?.usage;
        Ok(Some(Cluster { usage, sandbox_images: self.sandbox_image.clone() }))
    }

    /// Turns the flags into the job's request, reading the lists if the check uses any.
    fn request(&self, console: &Console) -> Result<Request> {
        let cluster = self.read_cluster()?;
        let needs_store = self.imported || (cluster.is_some() && self.registry.is_none());
        let store = self.store.clone().or(needs_store.then(|| Store::at(DEFAULT_STORE.as_ref())));
        if self.deep && store.is_none() {
            return Err(Error::invalid("--deep looks inside a store").hint("name one with --store"));
        }

        self.lists.refuse_beside_imported(self.imported, self.lock.lock.is_some())?;
        let beyond_lists = self.upstream || self.store.is_some() || self.registry.is_some();
        let chosen = !self.choice.component.is_empty()
            || !self.lists.site.is_empty()
            || self.lists.epiphany_manifest.is_some();
        // Manifests are checked on their own if there is something besides lists to check them against, and
        // no flag asks for lists.
        let manifests_only = beyond_lists && !self.manifests.is_empty() && !self.lists.given() && !chosen;
        let has_lists = !manifests_only && !self.imported && cluster.is_none();
        let lists = has_lists.then(|| self.lists.load(console)).transpose()?;
        let mut mirrors = Mirrors::default();
        self.mirrors.apply(&mut mirrors)?;
        let style = match self.name_style {
            NameStyle::Exact => Style::Exact,
            NameStyle::Short => Style::Short,
            NameStyle::Flat => Style::Flat,
            NameStyle::Mirror => Style::Mirror,
        };
        let none = Lists::default();
        let read = lists.as_ref().unwrap_or(&none);
        let selection = self.lists.selection(&self.choice, read)?;
        let lock = self.lists.locks(self.lock.lock.as_deref(), read, &selection)?;
        // Without lists, use a lock only if `--lock` names it, or it has pinned what some manifests deploy.
        let uses_lock = self.lock.lock.is_some()
            || lists.is_some()
            || lock.load().is_ok_and(|locks| !locks.merged.deployments.is_empty());
        Ok(Request {
            selection,
            lock: (uses_lock && cluster.is_none()).then_some(lock),
            cluster,
            lists,
            mirrors,
            manifests: self.manifests.clone(),
            scan: self.scan.options(),
            upstream: self.upstream,
            imported: self.imported,
            store,
            deep: self.deep,
            registry: self.registry.clone().map(|address| (address, style)),
            ignore: self.ignore.clone(),
        })
    }

    fn check(&self, console: &Console) -> Result<Report> {
        let request = self.request(console)?;
        let client = self.network.client(console)?;
        block_on(preflight::sites::run(request, Some(&client)))
    }
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let outcome = args.check(console);
    let strict = args.fail_on == Level::Warning;
    // A failed run writes its files too, so that CI never shows those of an earlier one.
    if let Some(path) = &args.junit {
        write(path, &outcome.as_ref().map_or_else(junit::error, |report| junit::report(report, strict)))?;
    }
    if let Some(path) = &args.sarif {
        write(path, &outcome.as_ref().map_or_else(sarif::error, sarif::report))?;
    }
    let on_github = std::env::var("GITHUB_ACTIONS").is_ok_and(|on| on == "true");
    if on_github {
        // The runner reads commands from both streams, and stdout may be wanted for JSON.
        let _ = std::io::stderr()
            .write_all(outcome.as_ref().map_or_else(github::error, github::annotations).as_bytes());
    }
    let report = outcome?;
    let ok = report.missing.is_empty() && (!strict || report.warnings.is_empty());
    if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| on_github && !path.is_empty()) {
        let file = std::fs::File::options().create(true).append(true).open(&path);
        let written = file.and_then(|mut file| file.write_all(github::summary(&report, ok).as_bytes()));
        written.doing("write", Path::new(&path)).unwrap_or_else(|error| console.warn(&error.message));
    }
    warn(&report, console);
    console.result(ok, &report, || text(&report, ok))
}

/// Writes a report for CI, and makes its folder.
pub fn write(path: &Path, content: &str) -> Result<()> {
    std::fs::create_dir_all(crate::util::fs::parent(path))
        .and_then(|()| std::fs::write(path, content))
        .doing("write", path)
}

/// Prints each warning once, with the architectures that it applies to.
fn warn(report: &Report, console: &Console) {
    let mut warnings: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    // Warnings about what was not carried over were printed when the lists were read.
    for finding in report.warnings.iter().filter(|finding| finding.reason != NOT_CARRIED_OVER) {
        let arch = finding.arch.filter(|_| !finding.names_arch);
        warnings.entry((finding.found_in.first(), &finding.message)).or_default().extend(arch);
    }
    for ((origin, message), arches) in warnings {
        let place = origin.map(|origin| format!("{origin}: ")).unwrap_or_default();
        let arches = if arches.is_empty() { String::new() } else { format!(" ({})", join(arches)) };
        console.warn(&format!("{place}{message}{arches}"));
    }
}

/// A table of findings of one kind. The further lines of a long message go below its row.
fn rows(findings: &[Finding]) -> String {
    let cells = findings.iter().map(|finding| {
        let detail = finding.message.lines().next().unwrap_or_default();
        [&finding.name, finding.reason, &some_of(&finding.found_in, 2), detail].map(str::to_owned)
    });
    let table = table([&findings[0].kind.to_uppercase(), "REASON", "WHERE", "DETAIL"], cells);
    let more = findings.iter().map(|finding| finding.message.split_once('\n').map_or("", |(_, more)| more));
    let rows = table.lines().zip([""].into_iter().chain(more));
    rows.flat_map(|(row, more)| [row].into_iter().chain(more.lines()))
        .map(|line| format!("  {line}\n"))
        .collect()
}

/// The report for the terminal: what is missing, the hints, the entries to add, the waivers and the verdict.
fn text(report: &Report, ok: bool) -> String {
    let mut text = String::new();
    for missing in report.missing.chunk_by(|left, right| left.arch == right.arch) {
        let arch = missing[0].arch.map(|arch| format!(" for {arch}")).unwrap_or_default();
        text.push_str(&format!("Missing{arch}:\n"));
        text.extend(missing.chunk_by(|left, right| left.kind == right.kind).map(rows));
        text.push('\n');
    }
    let mut said = HashSet::new();
    let hints =
        report.missing.iter().filter_map(|finding| finding.hint.as_ref()).filter(|hint| said.insert(*hint));
    text.extend(hints.take(20).map(|hint| format!("hint: {hint}\n")));
    if !said.is_empty() {
        text.push('\n');
    }
    let lines = additions::lines(report);
    if !lines.is_empty() {
        text.push_str(&format!("To add to the lists:\n\n{lines}\n"));
    }
    for finding in &report.waived {
        text.push_str(&format!(
            "waived: {finding}, {}: {}\n    {}\n",
            finding.reason,
            excerpt(finding.waived_by.as_deref().unwrap_or(""), 1000),
            excerpt(&finding.message, 1000)
        ));
    }
    text.push_str(&formats::headline(report, ok));
    if ok {
        text.push_str("\nnot checked:\n");
        text.extend(report.not_checked.iter().map(|what| format!("  {what}\n")));
    }
    text
}

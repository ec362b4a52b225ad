//! The command line: parses the flags, calls a job, and prints its result as text or JSON.
//!
//! Each command has a file with its `Args` and a `run`. `run` returns `Ok(true)` for exit status 0, and
//! `Ok(false)` for a result that was printed but means status 1. An `Err` gives status 2 for wrong usage or
//! an invalid list, and otherwise 1. Doc comments on clap's types are the `--help` text.

mod add;
mod audit;
mod audit_gate_text;
mod audit_text;
mod cert;
mod cluster;
mod completions;
mod confirm;
mod console;
mod convert;
mod diff;
mod download;
mod export;
mod find;
mod flags;
mod gc;
mod history;
mod import;
mod init;
mod list;
mod lock;
mod lock_preview;
mod network;
mod node_config;
mod outdated;
mod outdated_fixes;
mod passphrase;
mod preflight;
mod progress;
mod push;
mod record;
mod remove;
mod report;
mod scan;
mod schema;
mod serve;
mod site_gaps;
mod summary;
mod trust;
mod upgrade;
mod verbose;
mod verify;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::builder::BoolishValueParser;
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::store::Store;
use crate::util::error::{Class, Error, Result};
use crate::util::runtime::Runner;
use console::Console;

/// An offline artifact mirror and multi-arch image registry for air-gapped Kubernetes
#[derive(Parser)]
#[command(name = "stowage", version, max_term_width = 110)]
#[command(
    after_help = "Exit status: 0 all is well; 1 something is missing, failed or corrupt; 2 wrong usage or an invalid list."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Print one JSON document on stdout, for failures too
    #[arg(long, global = true, display_order = 900, env = "STOWAGE_JSON", value_parser = BoolishValueParser::new())]
    json: bool,

    /// Show no progress, only warnings and errors
    #[arg(short, long, global = true, display_order = 901, env = "STOWAGE_QUIET", value_parser = BoolishValueParser::new())]
    quiet: bool,

    /// Show each request; twice, also retries, pacing and where logins come from
    #[arg(short, long, global = true, display_order = 902, env = "STOWAGE_VERBOSE", action = clap::ArgAction::Count)]
    verbose: u8,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Fetch what the lists ask for into the store, and write the lock
    Download(download::Args),
    /// Serve the store to containerd, Docker, Podman, apt, dnf, Helm and curl
    Serve(serve::Args),
    /// Fail on anything missing
    Preflight(preflight::Args),
    /// Serve a connected test cluster, fetch what it pulls, and write that down as a list
    Record(record::Args),
    /// Print the images that manifests use
    Scan(scan::Args),
    /// Resolve and pin, without fetching layers or packages
    Lock(lock::Args),
    /// Show the newer versions that exist for every architecture
    Outdated(outdated::Args),
    /// Move the lists and the lock to newer versions, keeping comments
    Upgrade(upgrade::Args),
    /// Show what a store or a bundle holds
    List(list::Args),
    /// Show which images, programs, packages and wheels have a package
    Find(find::Args),
    /// Show the known vulnerabilities of what a store holds, or a site
    Audit(audit::Args),
    /// Show what changed a store: when, by which command, from which bundle, signed by whom
    History(history::Args),
    /// Hash every blob in a store or a bundle
    Verify(verify::Args),
    /// Compare two stores, bundles or locks
    Diff(diff::Args),
    /// Note what a running cluster uses, so that `gc` keeps it
    Cluster(cluster::Args),
    /// Free the blobs that nothing needs
    Gc(gc::Args),
    /// Drop artifacts from a store
    Remove(remove::Args),
    /// Write a bundle to carry across the gap
    Export(export::Args),
    /// Add bundles, stores, OCI layouts or `docker save` archives to a store
    Import(import::Args),
    /// Write the file that a site carries out: what it holds, needs, runs and has missed
    Report(report::Args),
    /// Add, list or remove the keys whose bundles a store takes
    Trust(trust::Args),
    /// Copy the store's images and charts into another registry
    Push(push::Args),
    /// Print or write the files that point a node at `serve`
    NodeConfig(node_config::Args),
    /// Make, renew or show the server's TLS certificate
    Cert(cert::Args),
    /// Write the embedded catalogue out for editing
    Init(init::Args),
    /// Add images, files, charts, repositories or packages to a list, keeping its comments
    Add(add::Args),
    /// Turn another tool's list into ours
    Convert(convert::Args),
    /// Print the JSON Schema of lists, for editors
    Schema(schema::Args),
    /// Print shell completions or the man page
    Completions(completions::Args),
}

impl Command {
    fn run(self, console: &Console) -> Result<bool> {
        match self {
            Self::Download(args) => download::run(args, console),
            Self::Serve(args) => serve::run(args, console),
            Self::Preflight(args) => preflight::run(args, console),
            Self::Record(args) => record::run(args, console),
            Self::Scan(args) => scan::run(args, console),
            Self::Lock(args) => lock::run(args, console),
            Self::Outdated(args) => outdated::run(args, console),
            Self::Upgrade(args) => upgrade::run(args, console),
            Self::List(args) => list::run(args, console),
            Self::Find(args) => find::run(args, console),
            Self::Audit(args) => audit::run(args, console),
            Self::History(args) => history::run(args, console),
            Self::Verify(args) => verify::run(args, console),
            Self::Diff(args) => diff::run(args, console),
            Self::Cluster(args) => cluster::run(args, console),
            Self::Gc(args) => gc::run(args, console),
            Self::Remove(args) => remove::run(args, console),
            Self::Export(args) => export::run(args, console),
            Self::Import(args) => import::run(args, console),
            Self::Report(args) => report::run(args, console),
            Self::Trust(args) => trust::run(args, console),
            Self::Push(args) => push::run(args, console),
            Self::NodeConfig(args) => node_config::run(args, console),
            Self::Cert(args) => cert::run(args, console),
            Self::Init(args) => init::run(args, console),
            Self::Add(args) => add::run(args, console),
            Self::Convert(args) => convert::run(args, console),
            Self::Schema(args) => schema::run(args, console),
            Self::Completions(args) => completions::run(args, console),
        }
    }
}

/// Runs the `stowage` command with these arguments, of which the first is the program's name.
pub fn run(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let args: Vec<OsString> = args.into_iter().collect();
    let matches = without_empty_variables(Cli::command()).try_get_matches_from(&args);
    let (cli, matches) = match matches.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches))) {
        Ok(parsed) => parsed,
        Err(usage) => return explain(&usage, &args),
    };
    // This fails only if the caller has installed a provider already, which works just as well.
    #[allow(deprecated, reason = "it lacks post-quantum key exchange; see docs/architecture.md")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let store = matches.subcommand().and_then(|(_, flags)| flags.try_get_one::<Store>("store").ok()?);
    let console = Console::new(cli.json, cli.quiet, store.cloned().unwrap_or_default());
    let log = verbose::dispatch(&console, cli.verbose);
    let result = tracing::dispatcher::with_default(&log, || console.watching(|| cli.command.run(&console)));
    match console.unless_store_failed().and(result) {
        Ok(ok) => ExitCode::from(u8::from(!ok)),
        Err(error) => {
            console.fail(&error);
            ExitCode::from(if error.class == Class::Invalid { 2 } else { 1 })
        }
    }
}

/// Makes every flag ignore its environment variable if that is empty, as CI systems leave a variable with no
/// value. Also hides the variables' values from the help, since a mirror's URL may hold a password.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let empty =
        |arg: &clap::Arg| arg.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
    command
        .mut_args(|arg| if empty(&arg) { arg.env(None) } else { arg.hide_env_values(true) })
        .mut_subcommands(without_empty_variables)
}

/// Shows the help, the version or a usage error.
fn explain(usage: &clap::Error, args: &[OsString]) -> ExitCode {
    if !usage.use_stderr() {
        let _ = usage.print();
        return ExitCode::SUCCESS;
    }
    let json = args.iter().any(|arg| arg == "--json")
        || std::env::var("STOWAGE_JSON").is_ok_and(|on| on == "1" || on == "true");
    let text = usage.to_string();
    let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    let console = Console::new(json, false, Store::empty());
    // clap's message quotes what was typed, so it goes through the console, which redacts secrets.
    console.say(text.trim_end());
    console.fail_in_json(&Error::invalid(crate::util::wording::excerpt(cause, 500)).hint("see --help"));
    ExitCode::from(2)
}

/// Runs a command's async part to its end.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    Runner::on_all_cores()?.block_on(work)
}

/// Like [`block_on`], but on one thread.
fn block_on_one_thread<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    Runner::on_this_thread()?.block_on(work)
}

//! `stowage export`

use std::path::{Path, PathBuf};

use super::console::Console;
use super::flags::{ChoiceFlags, StoreFlag};
use crate::jobs::bundle::SigningKey;
use crate::jobs::bundle::export::{self, Options, Report};
use crate::store::Store;
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::text::parse_size;
use crate::util::wording::{count, size};

#[derive(clap::Args)]
pub struct Args {
    /// Only these names; `*` and `?` are wildcards
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,

    /// The bundle to write, or `-` for standard output
    #[arg(short, long, value_name = "FILE", required_unless_present = "dry_run")]
    output: Option<PathBuf>,

    #[command(flatten)]
    store: StoreFlag,

    #[command(flatten)]
    choice: ChoiceFlags,

    /// Write FILE.000, FILE.001, … of at most this size, such as 500MB; 4095MiB suits FAT32
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    split: Option<u64>,

    /// Leave out what this earlier bundle, inventory or store has; repeatable
    #[arg(long, value_name = "X")]
    since: Vec<PathBuf>,

    /// Sign the bundle with this private key: Ed25519, P-256 or RSA, in PEM form
    #[arg(long, value_name = "KEY", env = "STOWAGE_SIGN")]
    sign: Option<PathBuf>,

    /// Say how large the bundle would be, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let output = args.output.unwrap_or_default();
    let piped = output == Path::new("-") && !args.dry_run;
    if piped && console.json() {
        return Err(
            Error::invalid("the bundle and --json cannot both go to standard output").hint("use -o FILE")
        );
    }
    let options = Options {
        output,
        patterns: args.patterns,
        selection: super::list::selection(&args.choice)?,
        split: args.split,
        since: args.since,
        key: args.sign.as_deref().map(SigningKey::read).transpose()?,
        dry_run: args.dry_run,
    };
    let report = export::export(&Store::open(&args.store.store)?, &options, console)?;
    if piped || options.output == Path::new("/dev/stdout") {
        console.note(&text(&report));
        return Ok(true);
    }
    console.result(true, &report, || text(&report))
}

fn text(report: &Report) -> String {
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
    line + "."
}

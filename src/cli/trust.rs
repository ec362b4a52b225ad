//! `stowage trust`: the flags and output of `jobs::bundle::trust`, which keeps the keys whose bundles a store
//! takes.

use std::path::PathBuf;

use super::console::{Console, table};
use super::flags::StoreFlag;
use crate::jobs::bundle::trust::{self, Report};
use crate::store::Store;
use crate::util::error::Result;
use crate::util::progress::Reporter;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Trust a key; from then on the store takes only bundles that one of its keys signed
    Add {
        /// A public key in PEM form
        #[arg(value_name = "KEY", required = true)]
        keys: Vec<PathBuf>,

        #[command(flatten)]
        store: StoreFlag,
    },
    /// Show the keys that the store trusts
    List(StoreFlag),
    /// Stop trusting a key; without its last key, the store takes nothing
    Remove {
        /// The key's file, or its name or fingerprint as `trust list` shows them
        #[arg(value_name = "KEY")]
        key: String,

        #[command(flatten)]
        store: StoreFlag,
    },
    /// Forget all keys, and take unsigned bundles and archives again
    Off(StoreFlag),
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let (report, store) = match &args.action {
        Action::Add { keys, store: StoreFlag { store } } => {
            let keys = keys.iter().map(|path| trust::read_keys(path)).collect::<Result<Vec<_>>>()?;
            (trust::add(store, &keys.concat(), console)?, store)
        }
        Action::List(StoreFlag { store }) => (trust::list(store)?, store),
        Action::Remove { key, store: StoreFlag { store } } => (trust::remove(store, key, console)?, store),
        Action::Off(StoreFlag { store }) => (trust::switch_off(store, console)?, store),
    };
    if report.signed_only && report.keys.is_empty() {
        console.warn(
            "no key is left, so each import is refused until `stowage trust add KEY` or `stowage trust off`",
        );
    }
    console.result(true, &report, || text(&report, store))
}

fn text(report: &Report, store: &Store) -> String {
    if !report.signed_only {
        return format!("{store} trusts no key in particular, and takes any bundle, signed or not.");
    }
    if report.keys.is_empty() {
        return format!("{store} takes only signed bundles, and trusts no key.");
    }
    let rows = report.keys.iter().map(|key| [key.name.clone(), key.fingerprint.to_string()]);
    format!(
        "{}{store} takes only bundles that one of these keys signed.",
        table(["KEY", "FINGERPRINT"], rows)
    )
}

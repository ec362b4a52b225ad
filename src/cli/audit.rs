//! `stowage audit`: prints the known vulnerabilities of what a store holds.

use std::time::Duration;

use super::audit_text;
use super::console::Console;
use super::flags::StoreFlag;
use crate::jobs::audit;
use crate::store::View;
use crate::util::error::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreFlag,

    /// How long osv-scanner may take
    #[arg(long, value_name = "SECONDS", env = "STOWAGE_AUDIT_TIMEOUT", default_value_t = audit::TIME_LIMIT.as_secs())]
    audit_timeout: u64,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let view = View::read(args.store.store.existing()?)?;
    let audit =
        audit::run_within(&view, &audit::subjects_of(&view), Duration::from_secs(args.audit_timeout))?;
    console.result(true, &audit, || audit_text::findings(&audit) + &audit_text::summary(&audit))
}

//! `stowage lock`: runs the download job in the mode that resolves and pins entries, without fetching layers
//! or packages.

use super::console::Console;
use super::download::PinFlags;
use crate::fetch::options::Mode;
use crate::util::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// Show only the pins that would be added, moved or dropped; write nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    pin: PinFlags,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let (plan, mut options) = args.pin.prepare(Mode::Pin, console)?;
    if args.dry_run {
        options.lock.hold_back();
    }
    args.pin.execute(plan, options, console)
}

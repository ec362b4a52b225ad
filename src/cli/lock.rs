//! `stowage lock`: runs the download job in the mode that resolves and pins entries, without fetching layers
//! or packages.

use super::console::Console;
use super::download::PinFlags;
use crate::fetch::options::Mode;
use crate::util::error::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pin: PinFlags,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let (plan, options) = args.pin.prepare(Mode::Pin, console)?;
    args.pin.execute(plan, options, console)
}

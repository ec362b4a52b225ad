//! `stowage lock`

use super::Console;
use super::download::PinFlags;
use crate::download::Mode;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pin: PinFlags,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let (plan, options) = args.pin.prepare(Mode::Pin, console)?;
    args.pin.execute(plan, options, console)
}

//! `stowage list`

use super::Console;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _console: &Console) -> Result<bool> {
    Err(Error::invalid("`list` is not built yet"))
}

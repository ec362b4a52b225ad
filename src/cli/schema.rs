//! `stowage schema`: prints the JSON Schema of stowage's lists, for editors.

use super::console::Console;
use crate::lists::formats::native;
use crate::util::error::Result;

#[derive(clap::Args)]
pub struct Args {}

/// The schema is one JSON document already, so `--json` changes nothing.
pub fn run(_args: Args, console: &Console) -> Result<bool> {
    console.print(&format!("{:#}", native::schema())).map(|()| true)
}

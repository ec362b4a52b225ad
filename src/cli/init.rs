//! `stowage init`

use std::path::PathBuf;

use super::console::Console;
use crate::lists::builtin;
use crate::util::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write to
    #[arg(default_value = "requirements")]
    dir: PathBuf,

    /// Overwrite files that have been edited
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let files: Vec<String> =
        builtin::write(&args.dir, args.force)?.iter().map(|path| path.display().to_string()).collect();
    console.result(true, &serde_json::json!({"files": files}), || {
        files.iter().map(|file| format!("wrote {file}\n")).collect()
    })
}

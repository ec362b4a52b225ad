//! `stowage convert`: reads another tool's lists, and prints or writes them in stowage's own format.

use std::path::PathBuf;

use serde_json::json;

use super::console::Console;
use crate::lists::edit;
use crate::needs::left_out;
use crate::plan::list::Lists;
use crate::plan::want::Selection;
use crate::util::error::Result;
use crate::util::progress::Reporter;

#[derive(clap::Args)]
pub struct Args {
    /// Lists of Epiphany, Kubespray, Hauler, Zarf or skopeo sync, or their folders
    #[arg(value_name = "PATH", required_unless_present = "requirements")]
    paths: Vec<PathBuf>,

    /// The same as PATH, which overrides it; repeatable
    #[arg(short, long, value_name = "PATH", env = "STOWAGE_REQUIREMENTS")]
    requirements: Vec<PathBuf>,

    /// Write a folder of lists, or one file if this ends in .yml or .yaml [default: print them]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// Overwrite files that exist
    #[arg(long, requires = "output")]
    force: bool,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let lists = Lists::load(if args.paths.is_empty() { &args.requirements } else { &args.paths })?;
    for (origin, warning) in &lists.warnings {
        console.warn(&format!("{origin}: {warning}"));
    }
    let whole = Selection::default();
    for warning in left_out::warnings(&lists, &whole, &lists.plan(&whole)?.waivers)? {
        console.warn(&warning);
    }
    let Some(output) = args.output else {
        let text = edit::convert(&lists)?;
        return console.result(true, &json!({"list": text}), || text.clone());
    };
    let written: Vec<String> = edit::convert_into(&lists, &output, args.force)?
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    console.result(true, &json!({"files": written}), || {
        written.iter().map(|path| format!("wrote {path}\n")).collect()
    })
}

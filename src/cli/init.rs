//! `stowage init`: writes the catalogue of lists that is embedded in stowage to a folder, for the user to
//! edit.

use std::path::PathBuf;

use super::console::Console;
use crate::lists::builtin;
use crate::util::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write to
    #[arg(default_value = "requirements")]
    dir: PathBuf,

    /// Only Kubernetes of this version, its runtime, and what --component and --distro add
    #[arg(long, value_name = "VERSION")]
    kubernetes: Option<String>,

    /// Only this component and those that it depends on; repeatable
    #[arg(long = "component", value_name = "NAME", value_delimiter = ',')]
    components: Vec<String>,

    /// The packages of this distro's nodes, and of no other; repeatable
    #[arg(long = "distro", value_name = "NAME", value_delimiter = ',')]
    distros: Vec<String>,

    /// Overwrite files that have been edited
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let kubernetes = args.kubernetes.as_deref().map(crate::discover::kubeadm::version).transpose()?;
    let choice = builtin::Choice { kubernetes, components: args.components, distros: args.distros };
    let files: Vec<String> = builtin::write(&args.dir, &choice, args.force)?
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    console.result(true, &serde_json::json!({"files": files}), || {
        files.iter().map(|file| format!("wrote {file}\n")).collect()
    })
}

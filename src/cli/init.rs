//! `stowage init`: adds lists from the catalogue that is embedded in stowage to a folder, for the user to
//! edit.

use std::path::PathBuf;

use super::console::Console;
use crate::discover::kubeadm;
use crate::discover::rancher::{Distribution, Release};
use crate::lists::builtin::{self, Choice, Cluster, Outcome};
use crate::util::error::Result;
use crate::util::wording::join;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to add to; the files that it has are never changed
    #[arg(default_value = "requirements")]
    dir: PathBuf,

    /// Kubernetes of this version for kubeadm, and its runtime
    #[arg(long, value_name = "VERSION", group = "cluster")]
    kubernetes: Option<String>,

    /// This release of k3s, such as v1.34.3+k3s1
    #[arg(long, value_name = "VERSION", group = "cluster")]
    k3s: Option<String>,

    /// This release of RKE2, such as v1.34.3+rke2r1
    #[arg(long, value_name = "VERSION", group = "cluster")]
    rke2: Option<String>,

    /// This component and those that it depends on; repeatable
    #[arg(long = "component", value_name = "NAME", value_delimiter = ',')]
    components: Vec<String>,

    /// The packages of this distro's nodes; repeatable
    #[arg(long = "distro", value_name = "NAME", value_delimiter = ',')]
    distros: Vec<String>,

    /// With no other flag, add the rest of the catalogue to a folder that has lists
    #[arg(long)]
    force: bool,
}

impl Args {
    fn cluster(&self) -> Result<Option<Cluster>> {
        let cluster = match (&self.kubernetes, &self.k3s, &self.rke2) {
            (Some(version), _, _) => Cluster::Kubeadm(kubeadm::version(version)?),
            (_, Some(tag), _) => Cluster::Rancher(Release::parse(Distribution::K3s, tag)?),
            (_, _, Some(tag)) => Cluster::Rancher(Release::parse(Distribution::Rke2, tag)?),
            (None, None, None) => return Ok(None),
        };
        Ok(Some(cluster))
    }
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let trimmed = |names: &[String]| Vec::from_iter(names.iter().map(|name| name.trim().to_owned()));
    let choice = Choice {
        cluster: args.cluster()?,
        components: trimmed(&args.components),
        distros: trimmed(&args.distros),
    };
    let outcome = builtin::write(&args.dir, &choice, args.force)?;
    let files = Vec::from_iter(outcome.files.iter().map(|path| path.display().to_string()));
    console.result(true, &serde_json::json!({"files": files, "kept": outcome.kept}), || text(&outcome))
}

fn text(outcome: &Outcome) -> String {
    let mut text = String::new();
    for path in &outcome.files {
        text += &format!("wrote {}\n", path.display());
    }
    if !outcome.kept.is_empty() {
        text += &format!("kept as the lists have them: {}\n", join(&outcome.kept));
    }
    text
}

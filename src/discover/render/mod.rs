//! Runs Helm and Kustomize, so that the images of a chart or a Kustomization can be read from their output.
//!
//! They run on files that are on disk already: with no cluster, network or plugin, and for a limited time.
//! [`suspect_lookups`] tells where the lack of a cluster may matter.

mod actions;
mod line;
mod lookups;

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use crate::util::error::Result;
use crate::util::program::{self, Program, TimeLimit};

pub use actions::Position;
pub use line::SOURCE_KEYS;
pub use lookups::suspect_lookups;

const TIMEOUT: Duration = Duration::from_secs(120);

/// Helm or Kustomize, as found on `PATH`.
pub struct Renderer {
    program: Program,
    /// The program's name and its subcommand.
    words: [&'static str; 2],
}

impl Renderer {
    pub fn helm() -> Option<Self> {
        Self::find(["helm", "template"])
    }

    pub fn kustomize() -> Option<Self> {
        Self::find(["kustomize", "build"]).or_else(|| Self::find(["kubectl", "kustomize"]))
    }

    fn find(words: [&'static str; 2]) -> Option<Self> {
        Some(Self { program: Program::find(words[0])?, words })
    }

    /// Runs the program and returns its standard output. `work` is a folder for this run's temporary files.
    /// If the program fails, the error quotes its message.
    pub fn run(&self, arguments: &[OsString], work: &Path, timeout: Option<Duration>) -> Result<String> {
        let name = self.words.join(" ");
        let mut command = self.program.command(&["HELM_", "KUSTOMIZE_", "KUBE"]);
        command.arg(self.words[1]).args(arguments);
        // Without these, it would find the user's cluster and plugins in their usual places.
        let homes =
            ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUSTOMIZE_PLUGIN_HOME", "KUBECONFIG"];
        command.envs(homes.map(|name| (name, work.join("none"))));
        let limit = TimeLimit { time: timeout.unwrap_or(TIMEOUT), flag: "--render-timeout" };
        let finished = program::run(command, &name, work, limit)?;
        if finished.status.success() { finished.output() } else { Err(finished.failure()) }
    }
}

//! Runs Helm and Kustomize, so that the images of a chart or a Kustomization can be read from their output.
//!
//! They run on files that are on disk already: with no cluster, network or plugin, and for a limited time.
//! [`suspect_lookups`] tells where the lack of a cluster may matter.

mod actions;
mod line;
mod lookups;

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::scan::MAX_SIZE;
use crate::util::error::{Code, Error, IoContext, Result};
use crate::util::wording::{duration, excerpt, size};

pub use actions::Position;
pub use line::SOURCE_KEYS;
pub use lookups::suspect_lookups;

const TIMEOUT: Duration = Duration::from_secs(120);

/// Helm or Kustomize, as found on `PATH`.
pub struct Renderer {
    path: PathBuf,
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
        let runs = |path: &PathBuf| {
            path.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
        };
        let found = std::env::split_paths(&std::env::var_os("PATH")?)
            .map(|folder| folder.join(words[0]))
            .find(runs)?;
        Some(Self { path: std::path::absolute(found).ok()?, words })
    }

    /// Runs the program and returns its standard output. `work` is a folder for this run's temporary files.
    /// If the program fails, the error quotes its message.
    pub fn run(&self, arguments: &[OsString], work: &Path, timeout: Option<Duration>) -> Result<String> {
        let name = self.words.join(" ");
        let timeout = timeout.unwrap_or(TIMEOUT);
        let [output, errors] = ["output", "errors"].map(|file| work.join(file));
        let mut command = Command::new(&self.path);
        command.arg(self.words[1]).args(arguments).stdin(Stdio::null());
        command
            .stdout(File::create(&output).doing("write", &output)?)
            .stderr(File::create(&errors).doing("write", &errors)?);
        isolate(&mut command, work);
        let mut child = command.spawn().doing("run", &self.path)?;
        let started = Instant::now();
        let too_much = |file: &&PathBuf| file.metadata().is_ok_and(|meta| meta.len() > MAX_SIZE);
        let status = loop {
            let past_limit = match child.try_wait().doing("wait for", &self.path)? {
                Some(status) => break status,
                None if started.elapsed() > timeout => {
                    Error::failed(format!("`{name}` took longer than the limit of {}", duration(timeout)))
                        .hint("raise --render-timeout")
                        .with_code(Code::PastLimit)
                }
                None if [&output, &errors].iter().any(too_much) => {
                    Error::failed(format!("`{name}` printed more than the limit of {}", size(MAX_SIZE)))
                        .with_code(Code::PastLimit)
                }
                None => {
                    std::thread::sleep(Duration::from_millis(5));
                    continue;
                }
            };
            let _ = child.kill().and_then(|()| child.wait());
            return Err(past_limit);
        };
        tracing::info!("{name}: {status}, {}", duration(started.elapsed()));
        if status.success() {
            return crate::util::text::read(&output, MAX_SIZE);
        }
        let message =
            crate::util::text::read(&errors, MAX_SIZE)?.replace(&format!("{}/", work.display()), "");
        let message = Vec::from_iter(
            message.lines().filter(|line| !line.starts_with("Use --debug")).flat_map(str::split_whitespace),
        );
        Err(Error::failed(format!("`{name}` says: {}", excerpt(&message.join(" "), 2000))))
    }
}

/// Cuts a command off from the user's cluster, plugins and network. The rest of the environment stays, since
/// a version manager's shim needs it.
fn isolate(command: &mut Command, work: &Path) {
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if ["HELM_", "KUSTOMIZE_", "KUBE"].iter().any(|start| upper.starts_with(start))
            || upper.ends_with("_PROXY")
        {
            command.env_remove(name);
        }
    }
    let homes =
        ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUSTOMIZE_PLUGIN_HOME", "KUBECONFIG"];
    command.envs(homes.map(|name| (name, work.join("none"))));
    // Nothing can listen on port 0.
    command
        .envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, "http://127.0.0.1:0")))
        .env("GIT_ALLOW_PROTOCOL", "none");
}

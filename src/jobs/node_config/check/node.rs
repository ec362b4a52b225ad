//! The node that is being checked, and how its programs are run: with no input, in a private folder, and
//! within a time limit.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::finding::{Finding, Status};
use crate::jobs::node_config::Site;
use crate::jobs::node_config::own::{files, proxy};
use crate::util::error::{Error, IoContext, Result};
use crate::util::wording::{duration, excerpt};

/// How long one run of a program, or one pull, may take.
pub const TIME_LIMIT: Duration = Duration::from_secs(120);
const MAX_OUTPUT: u64 = 256 << 20;

/// A node, and the server that it should use.
pub struct Node<'a> {
    pub site: &'a Site<'a>,
    /// The folder that has the node's files, usually `/`.
    pub root: &'a Path,
}

impl Node<'_> {
    /// Where the node's file `path` is.
    pub fn path(&self, path: &str) -> PathBuf {
        files::below(self.root, path)
    }

    /// A finding that a program did not get something. It names the proxy of this environment, if that applies.
    pub fn failure(&self, message: String) -> Finding {
        let finding = Finding::new(Status::Failed, message);
        match proxy::Server::of(self.site).proxy_of_this_process() {
            Some((variable, _)) => finding.at("", variable).hint(format!(
                "this environment sends requests for the server to a proxy; add {} to no_proxy",
                proxy::Server::of(self.site).name
            )),
            None => finding,
        }
    }
}

/// A private folder in which programs run, so that they find no cached copy and leave nothing behind.
pub struct Workspace(tempfile::TempDir);

/// What a program printed, and whether it succeeded.
pub struct Output {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The program's last words, on one line.
    pub fn complaint(&self) -> String {
        let text = if self.stderr.trim().is_empty() { &self.stdout } else { &self.stderr };
        let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()));
        excerpt(&lines[lines.len().saturating_sub(4)..].join(" "), 700)
    }
}

impl Workspace {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("stowage-check-").tempdir();
        let folder = folder.doing("create a folder in", &std::env::temp_dir())?;
        // apt fetches as another user, who must be able to pass through.
        std::fs::set_permissions(folder.path(), Permissions::from_mode(0o711))
            .doing("write", folder.path())?;
        Ok(Self(folder))
    }

    /// The path of `name` in the workspace, as an argument for a program.
    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Creates the folder `name`, and returns its path.
    pub fn folder(&self, name: &str) -> Result<String> {
        let path = self.path(name);
        std::fs::create_dir_all(&path).doing("create", Path::new(&path))?;
        Ok(path)
    }

    /// Writes the file `name`, and returns its path.
    pub fn file(&self, name: &str, text: &str) -> Result<String> {
        let path = self.path(name);
        std::fs::write(&path, text).doing("write", Path::new(&path))?;
        Ok(path)
    }

    /// Runs a program. It is an error if the program cannot be started, or does not end in time.
    pub fn run(&self, command: &mut Command) -> Result<Output> {
        let name = command.get_program().to_string_lossy().into_owned();
        let stdout = tempfile::NamedTempFile::new_in(self.0.path()).doing("write", self.0.path())?;
        let stderr = tempfile::NamedTempFile::new_in(self.0.path()).doing("write", self.0.path())?;
        command.current_dir(self.0.path()).env("LC_ALL", "C").env("NO_COLOR", "1").stdin(Stdio::null());
        command.stdout(stdout.reopen().doing("write", stdout.path())?);
        command.stderr(stderr.reopen().doing("write", stderr.path())?);
        let mut child = command.spawn().doing("run", Path::new(&name))?;
        let Some(status) = wait(&mut child).doing("wait for", Path::new(&name))? else {
            let _ = child.kill().and_then(|()| child.wait());
            return Err(Error::failed(format!("`{name}` did not end within {}", duration(TIME_LIMIT))));
        };
        let read = |file: &File| crate::util::text::read_from(file, &name, MAX_OUTPUT);
        Ok(Output {
            succeeded: status.success(),
            stdout: read(stdout.as_file())?,
            stderr: read(stderr.as_file())?,
        })
    }
}

/// Waits for a program to end. Returns `None` at the time limit.
fn wait(child: &mut Child) -> std::io::Result<Option<ExitStatus>> {
    let started = Instant::now();
    while started.elapsed() < TIME_LIMIT {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(None)
}

/// Whether `PATH` has a file of this name.
pub fn is_installed(program: &str) -> bool {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders).any(|folder| folder.join(program).is_file())
}

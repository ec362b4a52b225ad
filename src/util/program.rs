//! Runs another tool, such as Helm or syft, on files that are on disk already: with no network, none of the
//! user's settings for it, and limits on its time and its output.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::error::{Code, Error, IoContext, Result};
use super::text;
use super::wording::{duration, excerpt, size};

/// The most that a program may print on each stream.
const MAX_OUTPUT: u64 = 256 << 20;
/// The files in a run's folder that take the program's two streams.
const OUTPUT: &str = "output";
const ERRORS: &str = "errors";

/// A program, as found on `PATH`.
#[derive(Clone, Debug)]
pub struct Program(PathBuf);

/// How long a run may take.
#[derive(Clone, Copy, Debug)]
pub struct TimeLimit {
    pub time: Duration,
    /// The flag that sets it.
    pub flag: &'static str,
}

/// A run that has ended by itself.
pub struct Finished<'a> {
    pub status: ExitStatus,
    name: &'a str,
    work: &'a Path,
}

impl Program {
    pub fn find(name: &str) -> Option<Self> {
        let runs = |path: &PathBuf| {
            path.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
        };
        let found =
            std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(runs)?;
        std::path::absolute(found).ok().map(Self)
    }

    /// A command that is cut off from the network, and from the variables that start with one of `prefixes`.
    /// The rest of the environment stays, since a version manager's shim needs it.
    pub fn command(&self, prefixes: &[&str]) -> Command {
        let mut command = Command::new(&self.0);
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if prefixes.iter().any(|prefix| upper.starts_with(prefix)) || upper.ends_with("_PROXY") {
                command.env_remove(name);
            }
        }
        // Nothing can listen on port 0.
        command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, "http://127.0.0.1:0")));
        command.env("GIT_ALLOW_PROTOCOL", "none");
        command
    }
}

/// Runs a command to its end, and stops it at a limit. Messages call it `name`. `work` is a folder for this
/// run's temporary files.
pub fn run<'a>(
    mut command: Command,
    name: &'a str,
    work: &'a Path,
    limit: TimeLimit,
) -> Result<Finished<'a>> {
    let path = PathBuf::from(command.get_program());
    let output = work.join(OUTPUT);
    let errors = work.join(ERRORS);
    command.stdin(Stdio::null());
    command.stdout(File::create(&output).doing("write", &output)?);
    command.stderr(File::create(&errors).doing("write", &errors)?);
    let mut child = command.spawn().doing("run", &path)?;
    let started = Instant::now();
    let too_much = |file: &&PathBuf| file.metadata().is_ok_and(|meta| meta.len() > MAX_OUTPUT);
    let status = loop {
        let past_limit = match child.try_wait().doing("wait for", &path)? {
            Some(status) => break status,
            None if started.elapsed() > limit.time => {
                Error::failed(format!("`{name}` took longer than the limit of {}", duration(limit.time)))
                    .hint(format!("raise {}", limit.flag))
            }
            None if [&output, &errors].iter().any(too_much) => {
                Error::failed(format!("`{name}` printed more than the limit of {}", size(MAX_OUTPUT)))
            }
            None => {
                std::thread::sleep(Duration::from_millis(5));
                continue;
            }
        };
        let _ = child.kill().and_then(|()| child.wait());
        return Err(past_limit.with_code(Code::PastLimit));
    };
    tracing::info!("{name}: {status}, {}", duration(started.elapsed()));
    Ok(Finished { status, name, work })
}

impl Finished<'_> {
    /// What the program wrote to its standard output.
    pub fn output(&self) -> Result<String> {
        text::read(&self.work.join(OUTPUT), MAX_OUTPUT)
    }

    /// An error that quotes the program's own message.
    pub fn failure(&self) -> Error {
        let message = match text::read(&self.work.join(ERRORS), MAX_OUTPUT) {
            Ok(message) => message.replace(&format!("{}/", self.work.display()), ""),
            Err(error) => return error,
        };
        // Helm ends with advice about a flag that stowage's user cannot pass.
        let lines = message.lines().filter(|line| !line.starts_with("Use --debug"));
        let words = Vec::from_iter(lines.flat_map(str::split_whitespace));
        if words.is_empty() {
            return Error::failed(format!("`{}` ended with {}", self.name, self.status));
        }
        Error::failed(format!("`{}` says: {}", self.name, excerpt(&words.join(" "), 2000)))
    }
}

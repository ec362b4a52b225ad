//! A Git checkout that a list names with `path:`. Its committed refs are read by running `git` in it.
//!
//! Unlike a server's, its refs are looked at whenever a pin is used, so a new commit makes the pin lapse. The
//! exception is a commit of nothing but lock files, since the lock often lies in the checkout that it pins.

use std::ffi::OsStr;
use std::io::{Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use super::lines;
use super::refs::{Ref, Refs, SERVICE, is_short_commit};
use crate::check::finding::DOWNLOAD;
use crate::net::failure::Fault;
use crate::plan::own::{LOCK_START, unreadable};
use crate::util::error::{Error, Result};
use crate::util::fs;
use crate::util::wording::excerpt;

/// The variables with which a caller, such as a Git hook, would point `git` at another repository or protocol.
const UNSET: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE", "GIT_PROTOCOL"];

/// A repository on disk, with or without a work tree.
#[derive(Clone)]
pub struct Checkout {
    path: PathBuf,
    /// Read on first use, and shared by all clones.
    refs: Arc<OnceLock<Result<Refs>>>,
}

impl PartialEq for Checkout {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path || fs::real(&self.path) == fs::real(&other.path)
    }
}

impl std::fmt::Debug for Checkout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}

impl std::fmt::Display for Checkout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.display().fmt(f)
    }
}

impl Checkout {
    pub fn at(path: PathBuf) -> Self {
        Self { path, refs: Arc::default() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its refs, as a server would advertise them.
    pub fn refs(&self) -> Result<&Refs> {
        let read = || {
            let mut answer = lines::Writer::default();
            answer.text(&format!("# service={SERVICE}"));
            answer.flush();
            answer.0.extend(self.output(&["upload-pack", "--stateless-rpc", "--advertise-refs", "."])?);
            Refs::parse(&answer.0).map_err(|error| error.context(self))
        };
        self.refs.get_or_init(read).as_ref().map_err(Error::clone)
    }

    /// Fails unless `pin` is still what the checkout has for the ref that an entry calls `asked`.
    pub fn confirm(&self, asked: &str, pin: &Ref) -> Result<()> {
        let now = match self.refs()?.resolve(asked) {
            // No ref need point at a commit that is listed by its first digits.
            Err(_) if is_short_commit(asked) => return Ok(()),
            now => now.map_err(|error| error.context(self))?,
        };
        if now == *pin || (now.name == pin.name && now.is_branch() && self.adds_only_locks(pin, &now)) {
            return Ok(());
        }
        let message =
            format!("pinned {} at {}, and {self} has {} at {}", pin.name, pin.tip(), now.name, now.tip());
        Err(Error::failed(message).hint(DOWNLOAD))
    }

    /// Whether `now` follows from `pin`, and differs from it in some lock files and nothing else.
    fn adds_only_locks(&self, pin: &Ref, now: &Ref) -> bool {
        let old = pin.commit.to_string();
        let new = now.commit.to_string();
        let is_lock = |name: &[u8]| {
            let object = [new.as_bytes(), b":", name].concat();
            let text = self.output(&[OsStr::new("cat-file"), OsStr::new("blob"), OsStr::from_bytes(&object)]);
            text.is_ok_and(|text| text.starts_with(LOCK_START.as_bytes()))
        };
        let changed = self.output(&["merge-base", "--is-ancestor", &old, &new]).and_then(|_| {
            self.output(&["diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none", &old, &new])
        });
        changed.is_ok_and(|names| {
            !names.is_empty() && names.split(|byte| *byte == 0).filter(|name| !name.is_empty()).all(is_lock)
        })
    }

    /// Answers a request as a server's `git-upload-pack` would. `take` is given the answer piece by piece.
    pub fn upload(&self, request: &[u8], take: impl FnMut(&[u8]) -> Result<(), Fault>) -> Result<(), Fault> {
        let arguments = ["-c", "uploadpack.allowAnySHA1InWant=true", "upload-pack", "--stateless-rpc", "."];
        self.run(&arguments, request, take)
    }

    /// All that a Git command prints.
    pub fn output(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        self.run(arguments, &[], |piece| {
            output.extend_from_slice(piece);
            Ok(())
        })?;
        Ok(output)
    }

    /// Runs `git` in the checkout. Its input and its complaints are files, so that no pipe can fill up.
    fn run(
        &self,
        arguments: &[impl AsRef<OsStr>],
        input: &[u8],
        mut take: impl FnMut(&[u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        std::fs::metadata(&self.path).map_err(|cause| Fault::unusable(unreadable(&self.path, &cause)))?;
        let broken = |cause: std::io::Error| {
            let error = Error::failed(format!("cannot run git in {self}: {cause}"));
            Fault::unusable(error.hint("`path:` under `git:` needs a folder, and the program git"))
        };
        let mut request = tempfile::tempfile().map_err(broken)?;
        request.write_all(input).and_then(|()| request.rewind()).map_err(broken)?;
        let mut complaints = tempfile::tempfile().map_err(broken)?;
        let mut command = Command::new("git");
        command.args(arguments).current_dir(&self.path);
        // A partial clone would ask its origin for what it lacks.
        command.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
        for name in UNSET {
            command.env_remove(name);
        }
        command.stdin(request).stdout(Stdio::piped()).stderr(complaints.try_clone().map_err(broken)?);
        let mut child = command.spawn().map_err(broken)?;
        let mut taken = Ok(());
        // Closing the pipe at the end of this block ends a `git` that has more to say.
        if let Some(mut pipe) = child.stdout.take() {
            let mut buffer = vec![0; 256 << 10];
            while taken.is_ok() {
                match pipe.read(&mut buffer) {
                    Ok(0) => break,
                    Ok(count) => taken = take(&buffer[..count]),
                    Err(cause) => taken = Err(broken(cause)),
                }
            }
        }
        let status = child.wait().map_err(broken)?;
        taken?;
        if status.success() {
            return Ok(());
        }
        let mut said = Vec::new();
        complaints.rewind().and_then(|()| complaints.read_to_end(&mut said)).map_err(broken)?;
        let said = excerpt(String::from_utf8_lossy(&said).trim(), 500);
        let error = Error::failed(format!("git fails in {self}: {said}"));
        Err(Fault::unusable(error.hint("`path:` must be the top folder of a whole clone")))
    }
}

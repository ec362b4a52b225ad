//! A *hook* reads a node's own settings, and says how they must change so that they do not cancel ours.
//!
//! A planner registers one with `Setup::hook`. It is given the root, and writes nothing. It refuses with an
//! error that names the file and the key.

use std::path::{Path, PathBuf};

use crate::util::error::{IoContext, Result};
use crate::util::text;

const MAX_FILE: u64 = 16 << 20;

pub type Hook = Box<dyn Fn(&Path) -> Result<Mending>>;

/// What a hook asks for.
#[derive(Default)]
pub struct Mending {
    pub edits: Vec<Edit>,
    /// What is left for the user to do or know.
    pub notes: Vec<String>,
    /// The paths of planned files that this node does not need.
    pub needless_files: Vec<String>,
    /// The planned notes that do not apply to this node.
    pub needless_notes: Vec<String>,
}

/// The new text of one file. It takes the place of a planned file with the same path.
pub struct Edit {
    /// The path on the node, such as `/etc/containerd/config.toml`.
    pub path: String,
    pub text: String,
    /// Why the file must change. It names the key.
    pub reason: String,
    /// The text has a password, so only the file's owner may read it.
    pub secret: bool,
}

/// Where the node's `path` is below `root`.
pub fn below(root: &Path, path: &str) -> PathBuf {
    root.join(path.trim_start_matches('/'))
}

/// The text of the node's file at `path`, if it has one.
pub fn read(root: &Path, path: &str) -> Result<Option<String>> {
    let path = below(root, path);
    path.try_exists().doing("read", &path)?.then(|| text::read(&path, MAX_FILE)).transpose()
}

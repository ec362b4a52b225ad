//! A *hook* reads a node's own settings, and says how they must change so that they do not cancel ours.
//!
//! A planner registers one with `Setup::hook`. It is given the root, and writes nothing. It refuses with an
//! error that names the file and the key.

use std::path::{Component, Path, PathBuf};

use crate::util::error::{Error, IoContext, Result};
use crate::util::text;

const MAX_FILE: u64 = 16 << 20;
/// As many symbolic links as Linux follows in one path.
const MAX_LINKS: usize = 40;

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

/// Where the node's `path` is below `root`. Symbolic links are followed as on the node, so none leads out of
/// `root`.
pub fn below(root: &Path, path: &str) -> PathBuf {
    let mut links = 0;
    root.join(follow(root, PathBuf::new(), Path::new(path), &mut links))
}

/// Goes from `place` along `path`. Both `place` and the result are relative to `root`.
fn follow(root: &Path, mut place: PathBuf, path: &Path, links: &mut usize) -> PathBuf {
    for step in path.components() {
        match step {
            Component::RootDir => place.clear(),
            Component::ParentDir => _ = place.pop(),
            Component::Normal(name) => match std::fs::read_link(root.join(&place).join(name)) {
                Ok(target) if *links < MAX_LINKS => {
                    *links += 1;
                    place = follow(root, place, &target, links);
                }
                _ => place.push(name),
            },
            Component::CurDir | Component::Prefix(_) => {}
        }
    }
    place
}

/// The text of the node's file at `path`, if it has one.
pub fn read(root: &Path, path: &str) -> Result<Option<String>> {
    let path = below(root, path);
    if !path.try_exists().doing("read", &path)? {
        return Ok(None);
    }
    if !path.is_file() {
        return Err(Error::failed(format!("{} is not a regular file", path.display())).hint("move it aside"));
    }
    text::read(&path, MAX_FILE).map(Some)
}

//! What deb and rpm have in common: a build's record, and its relations to other packages.

mod index;
mod relation;
mod text;

use std::fmt;
use std::sync::Arc;

use crate::model::digest::Checksum;

pub use index::{Collector, MAX_INDEX, unpack, unreadable};
pub use relation::{Expr, Relation, Relations, Sense};
pub use text::{Text, lossy, spool, spool_failed};

/// The largest record of one package.
pub const MAX_RECORD: u64 = 32 << 20;

/// One build of a package, as an index describes it. Its dependencies are parsed from `text` only when they
/// are needed.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub name: String,
    /// The whole version, with its epoch and its revision or release.
    pub version: String,
    /// As its format spells it: `arm64`, `all`, `noarch`.
    pub arch: String,
    /// `None` if upstream states none that can be relied on.
    pub checksum: Option<Checksum>,
    pub size: Option<u64>,
    /// The package's path below its repository, or a whole URL.
    pub path: String,
    /// Its other names, and for rpm the files that the index lists.
    pub provides: Vec<Arc<Relation>>,
    /// Orders the providers of one name; lower is better.
    pub priority: u8,
    /// The position of its section in the catalogue.
    pub section: usize,
    /// Its full entry in the index: a deb stanza, or an rpm `<package>` element.
    pub text: Text,
}

impl Record {
    /// Whether its name, version and architecture can be shown, and put in a file's name.
    pub fn is_plain(&self) -> bool {
        [&self.name, &self.version, &self.arch].iter().all(|word| {
            (1..=200).contains(&word.len())
                && !word.starts_with('.')
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-._~^:".contains(&byte))
        })
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}

//! What deb and rpm have in common: a build's record, and its relations to other packages.

use std::cmp::Ordering;
use std::fmt;
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::sync::Arc;

use crate::compress;
use crate::digest::Checksum;
use crate::error::{Error, Result};

/// The most that a package index may unpack to.
pub const MAX_INDEX: u64 = 2 << 30;
/// The largest record of one package.
pub const MAX_RECORD: u64 = 32 << 20;
/// An index that is larger than this is measured before it is held in memory.
const HOLD_UNMEASURED: u64 = 128 << 20;

/// A part of an index, which it shares with the other records.
#[derive(Clone, Debug, Default)]
pub struct Span(Arc<String>, Range<usize>);

impl Span {
    pub fn part(&self, range: Range<usize>) -> Self {
        Self(self.0.clone(), self.1.start + range.start..self.1.start + range.end)
    }
}

impl From<String> for Span {
    fn from(text: String) -> Self {
        let length = text.len();
        Self(Arc::new(text), 0..length)
    }
}

impl Deref for Span {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.get(self.1.clone()).unwrap_or_default()
    }
}

/// Unpacks an index. One that has no end is refused without being held.
pub fn unpack(packed: &[u8]) -> Result<Span> {
    let read = || -> io::Result<Vec<u8>> {
        let mut reader = compress::limited_reader(packed, MAX_INDEX)?;
        let mut bytes = Vec::new();
        if reader.by_ref().take(HOLD_UNMEASURED).read_to_end(&mut bytes)? as u64 == HOLD_UNMEASURED {
            drop(bytes);
            let rest = io::copy(&mut io::BufReader::with_capacity(1 << 20, reader), &mut io::sink())?;
            bytes = Vec::with_capacity((HOLD_UNMEASURED + rest) as usize);
            compress::reader(packed)?.read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    };
    Ok(lossy(read().map_err(|cause| Error::failed(format!("cannot unpack it: {cause}")))?).into())
}

/// Old packages have Latin-1 in their maintainers' names.
pub fn lossy(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

/// One build of a package.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub name: String,
    /// Whole, with epoch and revision or release.
    pub version: String,
    /// As its format spells it: `arm64`, `all`, `noarch`.
    pub arch: String,
    /// `None` if upstream states none that can be relied on.
    pub checksum: Option<Checksum>,
    pub size: Option<u64>,
    /// Below its repository, or a whole URL.
    pub path: String,
    /// Its other names, and for rpm the files that the index lists.
    pub provides: Vec<Relation>,
    /// Orders the providers of one name; lower is better.
    pub priority: u8,
    /// Its place among its catalogue's sections.
    pub section: usize,
    /// Upstream's own words.
    pub text: Span,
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

/// Which versions, beside a given one, a relation takes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sense {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
}

impl Sense {
    pub const EQUAL: Self = Self { less: false, equal: true, greater: false };

    /// Reads `<`, `<<`, `<=`, `=`, `>=` and so on.
    pub fn parse(text: &str) -> Option<Self> {
        let sense = Self { less: text.contains('<'), equal: text.contains('='), greater: text.contains('>') };
        let plain = (1..=2).contains(&text.len()) && text.chars().all(|c| "<=>".contains(c));
        (plain && !(sense.less && sense.greater)).then_some(sense)
    }

    pub fn accepts(self, order: Ordering) -> bool {
        match order {
            Ordering::Less => self.less,
            Ordering::Equal => self.equal,
            Ordering::Greater => self.greater,
        }
    }
}

impl fmt::Display for Sense {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signs = [(self.less, "<"), (self.greater, ">"), (self.equal, "=")];
        signs.iter().filter(|(set, _)| *set).try_for_each(|(_, sign)| f.write_str(sign))
    }
}

/// A name, in any version or in some.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    pub name: String,
    pub range: Option<(Sense, String)>,
}

impl Relation {
    pub fn any(name: impl Into<String>) -> Self {
        Self { name: name.into(), range: None }
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.range {
            Some((sense, version)) => write!(f, "{} ({sense} {version})", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// A dependency. deb has only `One` and `Or`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expr {
    One(Relation),
    Or(Vec<Expr>),
    And(Vec<Expr>),
    /// One package that is all of these.
    With(Vec<Expr>),
    /// One package that is the first and none of the rest.
    Without(Vec<Expr>),
    /// What is needed, the condition, and perhaps what is needed otherwise.
    If(Vec<Expr>),
    Unless(Vec<Expr>),
}

impl Expr {
    pub fn relations(&self) -> Vec<&Relation> {
        match self {
            Self::One(relation) => vec![relation],
            Self::Or(parts)
            | Self::And(parts)
            | Self::With(parts)
            | Self::Without(parts)
            | Self::If(parts)
            | Self::Unless(parts) => parts.iter().flat_map(Self::relations).collect(),
        }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (parts, first, later) = match self {
            Self::One(relation) => return relation.fmt(f),
            Self::Or(parts) => (parts, "or", "or"),
            Self::And(parts) => (parts, "and", "and"),
            Self::With(parts) => (parts, "with", "with"),
            Self::Without(parts) => (parts, "without", "without"),
            Self::If(parts) => (parts, "if", "else"),
            Self::Unless(parts) => (parts, "unless", "else"),
        };
        for (at, part) in parts.iter().enumerate() {
            match at {
                0 => write!(f, "({part}")?,
                1 => write!(f, " {first} {part}")?,
                _ => write!(f, " {later} {part}")?,
            }
        }
        f.write_str(")")
    }
}

#[derive(Debug, Default)]
pub struct Relations {
    pub requires: Vec<Expr>,
    pub recommends: Vec<Expr>,
    /// Never fetched, but they choose among providers.
    pub suggests: Vec<Expr>,
    pub conflicts: Vec<Expr>,
    /// Conflicts with packages' own names only.
    pub obsoletes: Vec<Expr>,
}

//! What a build needs, provides and conflicts with.

use std::cmp::Ordering;
use std::fmt;

/// A comparison such as `>=`, as the set of outcomes that it accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
        let plain = (1..=2).contains(&text.len()) && text.chars().all(|character| "<=>".contains(character));
        (plain && !(sense.less && sense.greater)).then_some(sense)
    }

    /// Whether a version that compares so with the relation's own is in the range.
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

/// A package's name or a provided name, with an optional range of versions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Relation {
    pub name: String,
    pub range: Option<(Sense, String)>,
}

impl Relation {
    /// A relation to `name` in any version.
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
    /// rpm's `(A if B else C)`, in that order. `C` may be left out.
    If(Vec<Expr>),
    /// rpm's `(A unless B else C)`, likewise.
    Unless(Vec<Expr>),
}

impl Expr {
    /// Every relation in the expression, conditions included.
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
        for (position, part) in parts.iter().enumerate() {
            match position {
                0 => write!(f, "({part}")?,
                1 => write!(f, " {first} {part}")?,
                _ => write!(f, " {later} {part}")?,
            }
        }
        f.write_str(")")
    }
}

/// What one build says about other packages.
#[derive(Debug, Default)]
pub struct Relations {
    pub requires: Vec<Expr>,
    /// Fetched only if the distro has `recommends: true`.
    pub recommends: Vec<Expr>,
    /// Never fetched, but a provider that is named here is preferred.
    pub suggests: Vec<Expr>,
    pub conflicts: Vec<Expr>,
    /// Like conflicts, but they match only packages' own names, and not what they provide.
    pub obsoletes: Vec<Expr>,
}

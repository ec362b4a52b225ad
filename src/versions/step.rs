//! The distance between two versions.

use std::fmt;

use serde::Serialize;

/// How far a version is from the current one: by the first of its numbers that differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Patch,
    Minor,
    Major,
}

impl Step {
    pub const ALL: [Self; 3] = [Self::Patch, Self::Minor, Self::Major];
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Patch => "patch",
            Self::Minor => "minor",
            Self::Major => "major",
        })
    }
}

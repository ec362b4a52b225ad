//! `node-config --check`: finds out whether a node really uses the mirror.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::output::Change;
use super::{Program, Site};
use crate::util::error::Result;

/// What the check has found.
#[derive(Serialize)]
pub struct Report {
    changes: Vec<Change>,
}

impl Report {
    pub fn is_ok(&self) -> bool {
        self.changes.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for change in &self.changes {
            writeln!(f, "{}: {}", change.path, change.reason)?;
        }
        Ok(())
    }
}

/// Checks `programs` on the node whose files are below `root`.
pub fn run(site: &Site, programs: &[Program], root: &Path) -> Result<Report> {
    Ok(Report { changes: super::plan(site, programs)?.changes(root)? })
}

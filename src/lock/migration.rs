//! Reads the part of an older lock file that stands in comments.
//!
//! A lock notes which source, such as a repository, each pinned digest was taken from. Formats 1 and 2 have
//! those notes in comments at the end of the file, as `#: {…}`. Later formats have them under `sources`.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::pins::PinKey;
use super::sources::PinSources;
use crate::model::platform::Arch;
use crate::util::error::{Origin, Result};

/// Every release has begun its locks with this comment.
const FIRST_COMMENT: &str = "# Written by stowage.";
/// This comment stood above the source lines, and only if there were any.
const HEADING: &str = "# What each pin was taken from.";
/// A source line is this, followed by JSON.
const MARK: &str = "#: ";

#[derive(Deserialize)]
struct SourceLine {
    #[serde(rename = "in")]
    section: String,
    name: String,
    arch: Option<Arch>,
    from: BTreeSet<String>,
}

pub fn sources_in_comments(text: &str, file: &str) -> Result<PinSources> {
    let mut sources = PinSources::default();
    for (line, number) in text.lines().zip(1..) {
        let Some(json) = line.trim_start().strip_prefix(MARK) else { continue };
        let SourceLine { section, name, arch, from } = serde_json::from_str(json).map_err(|cause| {
            Origin::new(file, number)
                .invalid(format!("this line is damaged: {cause}"))
                .hint("restore the lock from version control")
        })?;
        sources.0.insert(PinKey { section: section.into(), name, arch }, from);
    }
    Ok(sources)
}

/// Whether a tool such as a YAML formatter has removed or rewritten the comments.
///
/// The lack of source lines does not tell: the first release wrote none, and most images have none.
pub fn has_lost_comments(text: &str) -> bool {
    let has = |comment: &str| text.lines().any(|line| line.trim_start().starts_with(comment));
    !has(MARK) && (has(HEADING) || !has(FIRST_COMMENT))
}

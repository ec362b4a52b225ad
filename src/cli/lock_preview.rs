//! What `stowage lock --dry-run` prints: how each lock file would change, in the form of `stowage diff`.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::jobs::diff::{Diff, diff_locks};
use crate::kinds;
use crate::lock::document::Lock;
use crate::lock::files::{HeldLock, LockFiles};
use crate::util::error::Result;
use crate::util::wording::count;

/// The locks that a run would have made or changed.
#[derive(Serialize)]
#[serde(transparent)]
pub struct LockPreview(Vec<LockChange>);

/// How one lock file would change.
#[derive(Serialize)]
struct LockChange {
    path: String,
    /// The artifacts that would be pinned, unpinned, or pinned to other content.
    #[serde(flatten)]
    artifacts: Diff,
    /// The other pins that would differ, such as a render, each as `<section> <name>`.
    derived: BTreeSet<String>,
}

impl LockPreview {
    pub fn of(files: &LockFiles) -> Result<Self> {
        files.held_back().into_iter().map(LockChange::of).collect::<Result<_>>().map(Self)
    }

    /// `failures` counts what the run could not resolve, of which nobody knows whether it would move.
    pub fn text(&self, failures: usize) -> String {
        let changes: String = self.0.iter().map(LockChange::text).collect();
        match failures {
            0 if changes.is_empty() => "No pin would move.\n".into(),
            0 => changes + "Nothing was written.\n",
            _ => format!(
                "{changes}{}, so more may move; see above. Nothing was written.\n",
                count(failures, "failure")
            ),
        }
    }
}

impl LockChange {
    fn of(held: HeldLock) -> Result<Self> {
        let before = held.before.unwrap_or_default();
        Ok(Self {
            path: held.path.display().to_string(),
            artifacts: diff_locks(&before, &held.after)?,
            derived: derived_changes(&before, &held.after),
        })
    }

    fn text(&self) -> String {
        let Diff { added, changed, removed, .. } = &self.artifacts;
        let has_rows = added.len() + changed.len() + removed.len() > 0;
        let mut text = if has_rows { super::diff::rows(&self.artifacts) } else { String::new() };
        for pin in &self.derived {
            text += &format!("would differ: {pin}\n");
        }
        if !has_rows && self.derived.is_empty() {
            return format!("{} would be written, although no artifact would move.\n", self.path);
        }
        text + &format!(
            "{}: {} would be added, {} changed and {} removed.\n",
            self.path,
            added.len(),
            changed.len(),
            removed.len()
        )
    }
}

/// Names the pins that differ and are not an artifact's.
fn derived_changes(before: &Lock, after: &Lock) -> BTreeSet<String> {
    let keys = before.keys().into_iter().chain(after.keys());
    keys.filter(|key| kinds::ALL.iter().all(|kind| kind.words().section != key.section))
        .filter(|key| !before.equals(after, key))
        .map(|key| format!("{} {key}", key.section))
        .collect()
}

//! Decides which pins `--update` resolves again.
//!
//! A *pin* is the digest or commit that the lock file fixes for a listed name. A download keeps to it, unless
//! `--update` *moves* it to what the source has now.

use std::collections::BTreeSet;

/// The value of `--update`. `None` moves no pin, an empty list moves all, and words move the pins that they name.
#[derive(Clone, Debug, Default)]
pub struct Update(pub Option<Vec<String>>);

impl Update {
    /// The words that follow `--update`.
    pub fn words(&self) -> &[String] {
        self.0.as_deref().unwrap_or_default()
    }

    /// Whether it moves every pin in this section of a lock.
    pub fn covers_section(&self, section: &str) -> bool {
        // Such sections as `git_globs` move with their kind's own.
        let section = section.split('_').next().unwrap_or(section);
        self.covers(section.trim_end_matches('s'), &BTreeSet::new(), &[])
    }

    /// Whether an artifact's pin is to move. A word may name its kind (`noun`, or the plural), one of
    /// its `components`, or one of its `names`.
    pub fn covers(&self, noun: &str, components: &BTreeSet<String>, names: &[&str]) -> bool {
        let Some(words) = &self.0 else { return false };

        let names_it = |word: &String| {
            word == "all"
                || word.trim_end_matches('s') == noun
                || components.contains(word)
                || names.contains(&word.as_str())
        };
        words.is_empty() || words.iter().any(names_it)
    }
}

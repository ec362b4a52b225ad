//! Which pins a run moves on.

use std::collections::BTreeSet;

/// `--update`: nothing, all, or what these words name.
#[derive(Clone, Debug, Default)]
pub struct Update(pub Option<Vec<String>>);

impl Update {
    /// The words that were typed.
    pub fn words(&self) -> &[String] {
        self.0.as_deref().unwrap_or_default()
    }

    /// Whether it moves every pin in this section of a lock.
    pub fn covers_section(&self, section: &str) -> bool {
        self.covers(section.trim_end_matches('s'), &BTreeSet::new(), &[])
    }

    /// Whether the pin of this artifact is to move. `names` are all that it may be called.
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

//! Says which files a `.gitattributes` hands to Git LFS, by giving them the attribute `filter=lfs`.

use std::collections::HashMap;

use globset::{GlobBuilder, GlobMatcher};

/// Git ignores a line of this length or more.
const OVERLONG_LINE: usize = 2048;

/// For each `[attr]` macro that sets the filter: whether it sets it to LFS.
pub type Macros = HashMap<String, bool>;

/// One line that sets or unsets the filter.
struct Rule {
    /// `None` if the pattern cannot be read. It then matches everything, so that no object is missed.
    pattern: Option<GlobMatcher>,
    is_lfs: bool,
}

/// The lines of one `.gitattributes` that bear on the filter.
pub struct Attributes {
    /// The file's folder, which is empty or ends in `/`.
    folder: String,
    rules: Vec<Rule>,
}

impl Attributes {
    /// Reads the file in `folder`. Only the top folder's file may define macros.
    pub fn read(text: &str, folder: &str, macros: &mut Macros) -> Self {
        let lines = Vec::from_iter(text.trim_start_matches('\u{feff}').lines().filter_map(split_line));
        // A macro may name one that is defined further down. Until its line is read, that one counts as LFS, so
        // that no object is missed.
        if folder.is_empty() && text.contains("filter=lfs") {
            let names = lines.iter().filter_map(|(pattern, _)| pattern.strip_prefix("[attr]"));
            macros.extend(names.map(|name| (name.to_owned(), true)));
        }
        let mut patterns = Vec::new();
        for (pattern, words) in lines {
            match pattern.strip_prefix("[attr]") {
                Some(name) if folder.is_empty() => {
                    let is_lfs = sets_lfs(words, macros);
                    macros.remove(name);
                    macros.extend(is_lfs.map(|is_lfs| (name.to_owned(), is_lfs)));
                }
                Some(_) => {}
                None => patterns.push((pattern, words)),
            }
        }
        let mut rules = Vec::new();
        for (pattern, words) in patterns {
            let Some(is_lfs) = sets_lfs(words, macros) else { continue };
            let pattern = matcher(&pattern);
            if is_lfs || pattern.is_some() {
                rules.push(Rule { pattern, is_lfs });
            }
        }
        Self { folder: folder.to_owned(), rules }
    }

    pub fn uses_lfs(&self) -> bool {
        self.rules.iter().any(|rule| rule.is_lfs)
    }

    /// Whether the file at `path`, from the top folder, is in LFS. `None` if no line matches it.
    pub fn is_lfs(&self, path: &str) -> Option<bool> {
        let below = path.strip_prefix(&self.folder)?;
        let matches = |rule: &&Rule| rule.pattern.as_ref().is_none_or(|pattern| pattern.is_match(below));
        self.rules.iter().rev().find(matches).map(|rule| rule.is_lfs)
    }
}

/// Splits a line into its pattern, which may be quoted, and its attributes.
fn split_line(line: &str) -> Option<(String, &str)> {
    let is_overlong = line.len() >= OVERLONG_LINE;
    let line = line.trim();
    if is_overlong || line.starts_with(['#', '!']) {
        return None;
    }
    let (pattern, words) = match line.strip_prefix('"') {
        Some(quoted) => quoted.rsplit_once('"')?,
        None => line.split_once([' ', '\t'])?,
    };
    // A quoted pattern may have escapes such as `\303`. It is replaced by one that counts as unreadable.
    let has_escapes = line.starts_with('"') && pattern.contains('\\');
    let pattern = if has_escapes { "[[:any:]]" } else { pattern };
    Some((pattern.to_owned(), words))
}

/// Whether a line's attributes set the filter to LFS. `None` if they leave the filter alone.
fn sets_lfs(words: &str, macros: &Macros) -> Option<bool> {
    words.split_whitespace().rev().find_map(|word| match word {
        "filter=lfs" => Some(true),
        "filter" | "-filter" | "!filter" => Some(false),
        _ if word.starts_with("filter=") => Some(false),
        _ => macros.get(word).copied(),
    })
}

/// A pattern with no slash matches a name in any folder below, and any other a path from its own folder.
fn matcher(pattern: &str) -> Option<GlobMatcher> {
    // `git lfs track` writes a space as a class. Braces mean nothing to Git.
    let pattern = pattern.replace("[[:space:]]", " ").replace('{', "[{]").replace('}', "[}]");
    if pattern.contains("[:") {
        return None;
    }
    let glob = match pattern.contains('/') {
        true => pattern.trim_start_matches('/').to_owned(),
        false => format!("**/{pattern}"),
    };
    let glob = GlobBuilder::new(&glob).literal_separator(true).backslash_escape(true).build().ok()?;
    Some(glob.compile_matcher())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_macro_may_name_a_later_one() {
        let text = "[attr]asset large\n[attr]large filter=lfs\n[attr]plain -diff\n*.bin asset\n*.txt plain\n";
        let attributes = Attributes::read(text, "", &mut Macros::new());
        assert_eq!(attributes.is_lfs("a.bin"), Some(true));
        assert_eq!(attributes.is_lfs("a.txt"), None);
    }
}

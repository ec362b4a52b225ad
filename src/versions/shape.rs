//! Reads a version as people write it, and finds the newer ones of the same *shape*.
//!
//! The shape is all but the numbers: `v1.27.3-alpine` has the shape of `v1.28.0-alpine`, and not that of
//! `1.28.0-alpine`, `v1.28-alpine` or `v1.28.0-rc.1`. A *revision* is a number at the very end that counts the
//! builds of one version, as in `1.2.3-r4`, `3.5.21-0` and `v1.34.3+k3s1`.

use std::cmp::Ordering;
use std::sync::LazyLock;

use regex::Regex;

use super::step::Step;

/// What stands before a revision.
const REVISION_MARKS: [&str; 6] = ["-r", "k3s", "rke2r", "-ls", "-build", "-eksbuild."];
/// A first number from here on is a date or the number of a build.
const FIRST_DATE: u64 = 1000;

static PARTS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let prefix = r"(?:[A-Za-z][A-Za-z0-9]*[-_/])*?[A-Za-z]*";
    let pre_release = r"(?i:[-._]?(?:alpha|beta|rc|preview|pre|dev|snapshot)(?:[-.]?[0-9]+)*\b)?";
    let whole = |numbers| format!(r"({prefix})({numbers})({pre_release})([-+_A-Za-z][-+_.A-Za-z0-9]*)?");
    Regex::new(&format!("^(?:{}|{})$", whole(r"[0-9]+(?:\.[0-9]+)+"), whole("[0-9]+"))).ok()
});

/// A version, taken apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shaped {
    prefix: String,
    /// The numbers with their dots, as they are written.
    pub digits: String,
    pub numbers: Vec<u64>,
    pre_release: String,
    /// What follows, without the revision.
    suffix: String,
    revision: Option<String>,
}

impl Shaped {
    /// `None` for a text such as `latest`, `main` or a commit.
    pub fn parse(text: &str) -> Option<Self> {
        let [prefix, digits, pre_release, rest] = parts(text)?;
        if !digits.contains('.') && text.split(['-', '_']).any(is_hash) {
            return None;
        }
        let numbers = digits.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let stem = rest.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let is_marked =
            ["-", "+", "_"].contains(&stem) || REVISION_MARKS.iter().any(|mark| stem.ends_with(mark));
        let has_revision = is_marked && rest[stem.len()..].parse::<u64>().is_ok();
        Some(Self {
            prefix: prefix.into(),
            digits: digits.into(),
            numbers,
            pre_release: pre_release.into(),
            suffix: if has_revision { stem } else { rest }.into(),
            revision: has_revision.then(|| rest[stem.len()..].into()),
        })
    }

    /// Whether `other` is a release that is written as this version is.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        self.is_comparable(other)
            && self.suffix == other.suffix
            && self.revision.is_some() == other.revision.is_some()
    }

    /// Whether `other` differs in shape only by the numbers or commits in its suffix, as `1.3-alpine3.21` does
    /// from `1.2-alpine3.19`.
    pub fn is_akin_to(&self, other: &Self) -> bool {
        let letters = |version: &Self| {
            let words = version.suffix.split(['-', '+', '_', '.']).filter(|word| !is_hash(word));
            words.flat_map(str::chars).filter(char::is_ascii_alphabetic).collect::<String>()
        };
        self.is_comparable(other)
            && self.suffix.is_empty() == other.suffix.is_empty()
            && letters(self) == letters(other)
    }

    /// Whether `other` differs in shape only by a `v` in front, or by what follows a `+`.
    pub fn is_respelled_as(&self, other: &Self) -> bool {
        let plain = |version: &Self| Self {
            prefix: version.prefix.trim_end_matches('v').into(),
            suffix: version.suffix.split('+').next().unwrap_or_default().into(),
            revision: None,
            ..version.clone()
        };
        plain(self).has_shape_of(&plain(other))
    }

    /// Orders versions that are akin: by their own numbers, and then by those that follow them.
    pub fn rank_with_suffix(&self) -> (Vec<u64>, Vec<u64>) {
        let rest = format!("{}{}", self.suffix, self.revision.as_deref().unwrap_or_default());
        let words = rest.split(['-', '+', '_', '.']).filter(|word| !is_hash(word));
        let digits = words.flat_map(|word| word.split(|letter: char| !letter.is_ascii_digit()));
        (self.numbers.clone(), digits.filter_map(|number| number.parse().ok()).collect())
    }

    fn is_comparable(&self, other: &Self) -> bool {
        self.prefix == other.prefix
            && self.numbers.len() == other.numbers.len()
            && other.pre_release.is_empty()
            && (self.numbers[0] >= FIRST_DATE || other.numbers[0] < FIRST_DATE)
    }

    /// Orders versions of one shape.
    pub fn compare(&self, other: &Self) -> Ordering {
        let rank = |version: &Self| {
            let revision = version.revision.as_ref().and_then(|revision| revision.parse::<u64>().ok());
            (version.pre_release.is_empty(), revision)
        };
        self.numbers.cmp(&other.numbers).then_with(|| rank(self).cmp(&rank(other)))
    }

    /// How far ahead `other` is. `None` unless it is newer.
    pub fn step_to(&self, other: &Self) -> Option<Step> {
        let differing = self.numbers.iter().zip(&other.numbers).position(|(own, other)| own != other);
        self.compare(other).is_lt().then_some(match differing {
            Some(0) => Step::Major,
            Some(1) => Step::Minor,
            _ => Step::Patch,
        })
    }

    /// The release `other`, written as this version is.
    pub fn with_numbers_of(&self, other: &Self) -> Self {
        Self {
            digits: other.digits.clone(),
            numbers: other.numbers.clone(),
            pre_release: String::new(),
            revision: self.revision.as_ref().map(|own| other.revision.as_ref().unwrap_or(own).clone()),
            ..self.clone()
        }
    }

    /// All but the prefix.
    fn body(&self) -> String {
        let revision = self.revision.as_deref().unwrap_or_default();
        format!("{}{}{}{revision}", self.digits, self.pre_release, self.suffix)
    }
}

impl std::fmt::Display for Shaped {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}{}", self.prefix, self.body())
    }
}

/// A version's prefix, numbers, mark of a pre-release, and rest.
fn parts(text: &str) -> Option<[&str; 4]> {
    let found = PARTS.as_ref()?.captures(text)?;
    let first = if found.get(2).is_some() { 1 } else { 5 };
    Some([0, 1, 2, 3].map(|offset| found.get(first + offset).map_or("", |part| part.as_str())))
}

/// Whether a word looks like a commit's hash.
fn is_hash(word: &str) -> bool {
    let word = word.strip_prefix('g').unwrap_or(word);
    word.len() >= 7
        && word.bytes().all(|byte| byte.is_ascii_hexdigit())
        && !word.bytes().all(|byte| byte.is_ascii_digit())
}

/// Puts the version `new` in place of `old` in a text, at `most` so often. It keeps the text's own prefix, and
/// its way to spell `+`. Where the text has only the numbers of `old`, it gets only those of `new`.
pub fn replace(text: &str, old: &str, new: &str, most: usize) -> String {
    let (Some(old), Some(new)) = (Shaped::parse(old), Shaped::parse(new)) else { return text.to_owned() };
    let spelled = |plus| (old.body().replace('+', plus), new.body().replace('+', plus));
    let mut spellings = Vec::from(["+", "%2B", "%2b", "_", "-"].map(spelled));
    spellings.push((old.digits.clone(), new.digits.clone()));
    let mut replaced = String::new();
    let mut rest = text;
    let mut left = most;
    while let Some(next) = rest.chars().next() {
        let before = &text[..text.len() - rest.len()];
        let is_in_variable = before.rfind("${").is_some_and(|start| !before[start..].contains('}'));
        let starts_here = |(old, _): &&(String, String)| {
            rest.strip_prefix(old.as_str()).is_some_and(|after| stands_alone(before, after))
        };
        match spellings.iter().find(starts_here).filter(|_| left > 0 && !is_in_variable) {
            Some((old, new)) => {
                replaced.push_str(new);
                rest = &rest[old.len()..];
                left -= 1;
            }
            None => {
                replaced.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
    }
    replaced
}

/// Some other version of the same shape, by which to see whether [`replace`] finds `version` in a text.
pub fn another(version: &str) -> String {
    let other = |own: Shaped| Shaped { digits: format!("{}1", own.digits), ..own }.to_string();
    Shaped::parse(version).map(other).unwrap_or_default()
}

/// Whether a text has these numbers, such as `1.2.3`, and not as a part of longer ones.
pub fn mentions(text: &str, numbers: &str) -> bool {
    text.match_indices(numbers).any(|(start, _)| stands_alone(&text[..start], &text[start + numbers.len()..]))
}

/// Whether the numbers between two texts do not go on in either.
fn stands_alone(before: &str, after: &str) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    !before.strip_suffix('.').unwrap_or(before).ends_with(is_digit)
        && !after.strip_prefix('.').unwrap_or(after).starts_with(is_digit)
}

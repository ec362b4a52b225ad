//! Chooses among tags and chart versions by semantic version.

use semver::{Version, VersionReq};

use crate::util::error::{Error, Result};

/// Reads `1.2.3`, `v1.2`, `3-alpine` and `1.2.3_build`, which is how a tag spells `+`.
pub fn parse(text: &str) -> Option<Version> {
    let text = text.strip_prefix(['v', 'V']).unwrap_or(text).replace('_', "+");
    let (core, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let mut numbers = core.split('.').map(|number| number.parse::<u64>().ok());
    let mut next = || numbers.next().unwrap_or(Some(0));
    let (major, minor, patch) = (next()?, next()?, next()?);
    numbers.next().is_none().then(|| Version::parse(&format!("{major}.{minor}.{patch}{rest}")).ok())?
}

/// A range as Helm writes it: `>=1.30 <2`, `~1.2`, `1.x`, `1.2 - 1.4`, `^1 || ^2`.
/// A pre-release matches only where the range names one of the same version.
pub struct Range(Vec<VersionReq>);

impl Range {
    pub fn parse(text: &str) -> Result<Self> {
        let choice = |choice: &str| {
            let choice = choice
                .split_once(" - ")
                .map_or_else(|| choice.to_owned(), |(low, high)| format!(">={low} <={high}"));
            let (mut terms, mut operator) = (Vec::new(), String::new());
            for word in choice.split([' ', ',']) {
                let version = word.trim_start_matches(['<', '>', '=', '~', '^']);
                operator.push_str(&word[..word.len() - version.len()]);
                if !version.is_empty() {
                    // Without an operator, Cargo's rules would take any later minor version.
                    let exact = if operator.is_empty() && version.starts_with(|c: char| !"*xX".contains(c)) {
                        "="
                    } else {
                        ""
                    };
                    terms.push(format!(
                        "{exact}{}{}",
                        std::mem::take(&mut operator),
                        version.trim_start_matches('v')
                    ));
                }
            }
            VersionReq::parse(&terms.join(", ")).map_err(|cause| {
                Error::invalid(format!("`{text}` is not a version range: {cause}"))
                    .hint("write it like `>=1.30 <2` or `1.2.x`")
            })
        };
        text.split("||").map(choice).collect::<Result<_>>().map(Self)
    }

    pub fn matches(&self, version: &str) -> bool {
        parse(version).is_some_and(|version| self.0.iter().any(|choice| choice.matches(&version)))
    }
}

/// Sorts the highest version first, and what is no version last.
pub fn sort(versions: &mut [String]) {
    versions.sort_by_cached_key(|text| std::cmp::Reverse((parse(text), text.clone())));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ranges_read_as_helm_reads_them() {
        for (range, inside, outside) in [
            (">=1.30", "v1.31", "1.29.9"),
            (">= 1.2, < 2", "1.9.0", "2.0.0"),
            ("1.2.3", "v1.2.3", "1.3.0"),
            ("1.2", "1.2.9", "1.3.0"),
            ("1.x", "1.5.0", "1.5.0-rc.1"),
            ("1.2 - 1.4", "1.4.2", "1.5.0"),
            ("^1 || ~3.1", "3.1.4", "3.2.0"),
            ("*", "0.1.0", "latest"),
        ] {
            let read = Range::parse(range).unwrap();
            assert!(read.matches(inside) && !read.matches(outside), "{range}");
        }
        assert!(Range::parse("newest").is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn versions_sort_by_their_numbers(mut numbers in prop::collection::vec((0..12u8, 0..12u8, 0..12u8), 0..10)) {
            let spell = |numbers: &[(u8, u8, u8)]| numbers.iter().map(|(a, b, c)| format!("v{a}.{b}.{c}")).collect::<Vec<_>>();
            let mut tags = spell(&numbers);
            sort(&mut tags);
            numbers.sort_by(|a, b| b.cmp(a));
            prop_assert_eq!(tags, spell(&numbers));
        }
    }
}

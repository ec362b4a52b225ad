//! Chooses among tags and chart versions by semantic version.

use semver::{Comparator, Op, Version, VersionReq};

use crate::util::error::{Error, Result};

/// Stands before a range where a name could stand too, as in `semver:1.x` for Git's tags. No ref has a colon.
pub const RANGE_MARK: &str = "semver:";

/// Reads `1.2.3`, `v1.2`, `3-alpine` and `1.2.3_build`, which is how a tag spells `+`.
pub fn parse(text: &str) -> Option<Version> {
    let text = text.strip_prefix(['v', 'V']).unwrap_or(text).replace('_', "+");
    let (core, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let mut numbers = core.split('.').map(|number| number.parse::<u64>().ok());
    let mut next = || numbers.next().unwrap_or(Some(0));
    let major = next()?;
    let minor = next()?;
    let patch = next()?;
    numbers.next().is_none().then(|| Version::parse(&format!("{major}.{minor}.{patch}{rest}")).ok())?
}

/// A range as Helm writes it: `>=1.30 <2`, `~1.2`, `1.x`, `1.2 - 1.4`, `^1 || ^2`, `!=1.2.3`.
///
/// It holds the alternatives between `||`. A version must meet every term of one of them.
pub struct Range(Vec<Vec<Term>>);

/// One comparison in a range, such as `>=1.30`.
struct Term {
    /// `None` stands for `*`.
    comparator: Option<Comparator>,
    negated: bool,
}

impl Term {
    fn parse(operator: &str, version: &str) -> Result<Self, semver::Error> {
        let sign = match operator {
            // Without an operator, Cargo's rules would take any later minor version.
            "" | "!=" | "==" => "=",
            "=>" => ">=",
            "=<" => "<=",
            "~>" => "~",
            other => other,
        };
        let any = version.split('.').all(|part| ["*", "x", "X"].contains(&part));
        let comparator =
            (!any).then(|| format!("{sign}{}", version.trim_start_matches('v')).parse()).transpose()?;
        Ok(Self { comparator, negated: operator == "!=" })
    }

    fn matches(&self, version: &Version) -> bool {
        // `semver` matches a pre-release only if a comparator names a pre-release of the same version.
        // A comparator for exactly this version switches that rule off; `Range::admits` has ours.
        let own = Comparator {
            op: Op::Exact,
            major: version.major,
            minor: Some(version.minor),
            patch: Some(version.patch),
            pre: version.pre.clone(),
        };
        VersionReq::from_iter(self.comparator.iter().cloned().chain([own])).matches(version) != self.negated
    }
}

impl Range {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("`{text}` is not a version range: {cause}"))
                .hint("write it like `>=1.30 <2` or `1.2.x`")
        };
        let choice = |choice: &str| {
            let choice = choice
                .split_once(" - ")
                .map_or_else(|| choice.to_owned(), |(low, high)| format!(">={low} <={high}"));
            let mut terms = Vec::new();
            // An operator may stand apart from its version, as in `>= 1.2`, so it waits here for the next
            // word.
            let mut operator = String::new();
            for word in choice.split([' ', ',']) {
                let version = word.trim_start_matches(['<', '>', '=', '~', '^', '!']);
                operator.push_str(&word[..word.len() - version.len()]);
                if !version.is_empty() {
                    terms.push(
                        Term::parse(&std::mem::take(&mut operator), version)
                            .map_err(|cause| invalid(&cause))?,
                    );
                }
            }
            if terms.is_empty() { Err(invalid(&"it names no version")) } else { Ok(terms) }
        };
        text.split("||").map(choice).collect::<Result<_>>().map(Self)
    }

    /// Whether a chart's version is in the range. By Helm's rule, a pre-release matches only an alternative
    /// (between `||`) that names some pre-release.
    pub fn matches(&self, version: &str) -> bool {
        self.admits(version, |_, _| true)
    }

    /// Whether an image's tag is in the range. A suffix is often a variant, such as `-alpine`, so a tag
    /// with a suffix matches only if the range names a suffix on the same version.
    pub fn matches_tag(&self, tag: &str) -> bool {
        self.admits(tag, |named, own| {
            (named.major, named.minor, named.patch) == (own.major, Some(own.minor), Some(own.patch))
        })
    }

    /// Whether `version` meets all terms of one alternative. A pre-release also needs a term that names a
    /// pre-release, and for which `lets_in` holds.
    fn admits(&self, version: &str, lets_in: fn(&Comparator, &Version) -> bool) -> bool {
        let Some(version) = parse(version) else { return false };
        self.0.iter().any(|terms| {
            let mut named = terms
                .iter()
                .filter_map(|term| term.comparator.as_ref())
                .filter(|named| !named.pre.is_empty());
            (version.pre.is_empty() || named.any(|named| lets_in(named, &version)))
                && terms.iter().all(|term| term.matches(&version))
        })
    }
}

/// Sorts the highest version first. Texts that are not versions come last.
pub fn sort(versions: &mut [String]) {
    versions.sort_by_cached_key(|text| std::cmp::Reverse((parse(text), text.clone())));
}

/// A version as a registry's tag, which cannot hold a `+`.
pub fn as_tag(version: &str) -> String {
    version.replace('+', "_")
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
            (">=1.2 !=1.3.0", "1.3.1", "v1.3.0"),
            ("!= 1.2.x", "1.3.0", "1.2.7"),
            ("!=1.2.3", "1.2.4", "1.2.4-rc.1"),
            ("=>1.2, =<1.4", "1.4.9", "1.5.0"),
            ("~>1.2", "1.2.5", "1.3.0"),
            (">=1.2.0-0", "1.9.0-rc.1", "1.1.0"),
        ] {
            let read = Range::parse(range).unwrap();
            assert!(read.matches(inside) && !read.matches(outside), "{range}");
        }
        assert!(Range::parse("newest").is_err());
        let range = Range::parse(">=1.2.0-rc.1").unwrap();
        assert!(range.matches_tag("1.2.0-rc.2") && !range.matches_tag("1.3.0-alpine"));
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

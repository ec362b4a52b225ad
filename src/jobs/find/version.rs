//! Which versions `find --version` stands for.
//!
//! A *bound* is one comparison, such as `<3.0.16`. Its version stands for all that begin with it, so `3.0` is also
//! `3.0.15-1`. Each package is compared in the order of its own ecosystem.

use std::cmp::Ordering;

use rpm_version::Evr;

use crate::contents::Package;
use crate::model::deb_version;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

const MAX_LENGTH: usize = 500;
/// The words that put a version before the release with the same numbers.
const PRE_RELEASE_WORDS: [&str; 10] = ["a", "alpha", "b", "beta", "cr", "dev", "m", "pre", "rc", "snapshot"];

/// The alternatives between `||`. A version must meet every bound of one of them.
pub struct VersionFilter(Vec<Vec<Bound>>);

struct Bound {
    /// Whether a version passes that compares so with the bound's.
    accepts: fn(Ordering) -> bool,
    version: String,
}

/// Whether a package has a version that was asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Yes,
    No,
    /// The package does not tell its version.
    Unknown,
}

impl VersionFilter {
    pub fn parse(typed: &str) -> Result<Self> {
        let alternatives = typed.split("||").map(bounds).collect::<Option<_>>();
        alternatives.filter(|_| typed.len() <= MAX_LENGTH).map(Self).ok_or_else(|| {
            Error::invalid(format!("`{}` is not a version or a range", excerpt(typed, 100)))
                .hint("write it like 3.0.15, 3.0, '<3.0.16' or '>=2.0 <2.17.1 || 1.2'")
        })
    }

    pub fn fit(&self, package: &Package) -> Fit {
        let version = without_prefix(&package.version);
        if !version.starts_with(|first: char| first.is_ascii_digit()) {
            return Fit::Unknown;
        }
        // Go gives this to a program that was built outside a tagged checkout, whichever release it is.
        if package.is_main_module && version.starts_with("0.0.0-") {
            return Fit::Unknown;
        }
        let purl_type = package.purl_type().unwrap_or_default();
        let meets = |bound: &Bound| (bound.accepts)(compare(purl_type, version, bound));
        if self.0.iter().any(|bounds| bounds.iter().all(meets)) { Fit::Yes } else { Fit::No }
    }
}

/// Reads one alternative. `None` if it is malformed or empty.
fn bounds(typed: &str) -> Option<Vec<Bound>> {
    let mut bounds = Vec::new();
    // An operator may stand apart from its version, as in `>= 1.2`, so it waits here for the next word.
    let mut operator = String::new();
    for word in typed.split(|character: char| character.is_whitespace() || character == ',') {
        let version = word.trim_start_matches(['<', '>', '=', '!']);
        operator.push_str(&word[..word.len() - version.len()]);
        if !version.is_empty() {
            bounds.push(Bound::parse(&std::mem::take(&mut operator), version)?);
        }
    }
    // `1.2, 1.3` would match nothing, and so look like a clean result.
    let contradicts = bounds.iter().filter(|bound| bound.is_equality()).count() > 1;
    (operator.is_empty() && !bounds.is_empty() && !contradicts).then_some(bounds)
}

impl Bound {
    fn is_equality(&self) -> bool {
        !(self.accepts)(Ordering::Less) && !(self.accepts)(Ordering::Greater)
    }

    fn parse(operator: &str, version: &str) -> Option<Self> {
        let accepts: fn(Ordering) -> bool = match operator {
            "" | "=" | "==" => Ordering::is_eq,
            "!=" => Ordering::is_ne,
            "<" | "<<" => Ordering::is_lt,
            "<=" => Ordering::is_le,
            ">" | ">>" => Ordering::is_gt,
            ">=" => Ordering::is_ge,
            _ => return None,
        };
        let version =
            without_prefix(version).trim_end_matches(".x").trim_end_matches(".*").trim_end_matches('.');
        let is_plain = version.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-._~^:".contains(&byte));
        let is_version = is_plain && version.starts_with(|first: char| first.is_ascii_digit());
        is_version.then(|| Self { accepts, version: version.to_owned() })
    }
}

/// `1.2` for `v1.2` and for `go1.2`.
fn without_prefix(version: &str) -> &str {
    version.strip_prefix("go").or(version.strip_prefix(['v', 'V'])).unwrap_or(version)
}

/// The epoch, which is empty if there is none, and the rest.
fn split_epoch(version: &str) -> (&str, &str) {
    version.split_once(':').unwrap_or(("", version))
}

/// Compares a package's version with a bound's. The epoch counts only if the bound has one.
fn compare(purl_type: &str, version: &str, bound: &Bound) -> Ordering {
    let is_equality = bound.is_equality();
    let (epoch, version) = split_epoch(version);
    let (bound_epoch, bound) = split_epoch(&bound.version);
    let by_epoch = deb_version::compare(epoch, bound_epoch);
    if !bound_epoch.is_empty() && by_epoch.is_ne() {
        return by_epoch;
    }
    let order = match purl_type {
        "deb" => deb_version::compare(version, bound),
        "rpm" => as_evr(version).cmp(&as_evr(bound)),
        _ => compare_by_numbers(purl_type, version, bound),
    };
    // The pre-release `2.0-beta9` is both `2.0` and `<2.0`.
    if (order.is_gt() || is_equality) && begins_with(version, bound) { Ordering::Equal } else { order }
}

fn as_evr(version: &str) -> Evr<'_> {
    let (version, release) = version.rsplit_once('-').unwrap_or((version, ""));
    Evr::from(("", version, release))
}

/// Whether `version` is `start` with more parts. `1.10` does not begin with `1.1`.
fn begins_with(version: &str, start: &str) -> bool {
    version.strip_prefix(start).is_some_and(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
}

/// The order for all but distros' packages: the leading numbers, of which a missing one is 0, and then the rest.
fn compare_by_numbers(purl_type: &str, left: &str, right: &str) -> Ordering {
    let (mut left_numbers, left_rest) = split_numbers(purl_type, left);
    let (mut right_numbers, right_rest) = split_numbers(purl_type, right);
    let length = left_numbers.len().max(right_numbers.len());
    left_numbers.resize(length, 0);
    right_numbers.resize(length, 0);
    left_numbers.cmp(&right_numbers).then_with(|| deb_version::compare(&left_rest, &right_rest))
}

/// A version's leading numbers, and its rest. That of a pre-release starts with `~`, which dpkg's order puts first.
fn split_numbers(purl_type: &str, version: &str) -> (Vec<u64>, String) {
    let end = version.find(|character: char| !character.is_ascii_digit() && character != '.');
    let (numbers, rest) = version.split_at(end.unwrap_or(version.len()));
    let numbers = numbers.split_terminator('.').map(|number| number.parse().unwrap_or(u64::MAX));
    let is_semantic = ["golang", "npm", "cargo"].contains(&purl_type);
    let suffix = rest.trim_start_matches(['-', '_']).to_ascii_lowercase();
    let word = suffix.split(|character: char| !character.is_ascii_alphabetic()).next().unwrap_or_default();
    // A lone letter with no number is a later release, as in OpenSSL's `1.1.1a`.
    let is_named = PRE_RELEASE_WORDS.contains(&word) && suffix.len() > 1 && !suffix[1..].starts_with('-');
    let is_pre_release = is_named || (is_semantic && rest.starts_with('-'));
    let mark = if is_pre_release { "~" } else { "" };
    (numbers.collect(), format!("{mark}{}", suffix.replace('-', ".")))
}

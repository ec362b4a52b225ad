//! CPython on Linux with glibc: which markers hold there (PEP 508), and which wheels it takes (PEP 425).

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use pep440_rs::{Operator, Version, VersionSpecifier};
use regex::Regex;

use super::pylock::normalize;
use crate::model::platform::Arch;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// The limit on a marker's length, which also bounds the parser's recursion.
const MAX_WORDS: usize = 1000;

const OPERATORS: [&str; 9] = ["==", "===", "!=", "~=", "<", "<=", ">", ">=", "in"];
/// The variables of a marker that may have no known value until a client installs.
const LATE_VARIABLES: [&str; 6] =
    ["extra", "extras", "dependency_groups", "platform_release", "platform_version", "platform.version"];

/// A place where wheels will be installed: an architecture, and the versions of CPython that it may run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PythonTarget {
    pub arch: Arch,
    /// The version as the list writes it, if the list names one.
    pub python: Option<String>,
    /// The minor versions of Python 3 that the nodes may have.
    minors: RangeInclusive<u32>,
    patches: RangeInclusive<u32>,
}

impl PythonTarget {
    /// `python` is `3.12` or `3.12.4`.
    pub fn new(arch: Arch, python: Option<&str>) -> Result<Self> {
        // Where the list leaves a number out, a generous range stands for every value that it may have.
        let (minors, patches) = match python.map(numbers).as_ref().map(Option::as_deref) {
            None => (6..=20, 0..=25),
            Some(Some(&[3, minor])) => (minor..=minor, 0..=25),
            Some(Some(&[3, minor, patch])) => (minor..=minor, patch..=patch),
            Some(_) => {
                return Err(Error::invalid(format!(
                    "`{}` is no version of Python 3",
                    excerpt(python.unwrap_or_default(), 40)
                ))
                .hint("write it as \"3.12\""));
            }
        };
        Ok(Self { arch, python: python.map(Into::into), minors, patches })
    }

    /// ` for Python 3.12`, or nothing if the list names no version. It is for messages.
    pub fn on(&self) -> String {
        self.python.as_ref().map(|python| format!(" for Python {python}")).unwrap_or_default()
    }

    /// Whether a package's dependency with this marker applies when the package is asked for with `extra`, which
    /// is empty for none. If the list names no version, the marker must hold for every minor version.
    pub fn needs(&self, marker: &str, extra: &str) -> bool {
        let holds = |minor| {
            Self { minors: minor..=minor, ..self.clone() }.evaluate(marker, Some(extra)).unwrap_or(true)
        };
        self.minors.clone().all(holds)
    }

    fn versions(&self) -> impl Iterator<Item = [u32; 3]> {
        self.minors.clone().flat_map(|minor| self.patches.clone().map(move |patch| [3, minor, patch]))
    }

    /// Whether some Python of this target meets a `requires-python`. A specifier that cannot be read is skipped.
    pub fn meets(&self, specifiers: &str) -> bool {
        self.verdicts(specifiers).any(|meets| meets)
    }

    /// Like [`PythonTarget::meets`], but every Python of this target must meet it.
    pub fn always_meets(&self, specifiers: &str) -> bool {
        self.verdicts(specifiers).all(|meets| meets)
    }

    fn verdicts(&self, specifiers: &str) -> impl Iterator<Item = bool> {
        let specifiers = Vec::from_iter(specifiers.split(',').filter_map(specifier));
        self.versions().map(move |numbers| {
            let version = Version::new(numbers.map(u64::from));
            specifiers.iter().all(|specifier| admits(specifier, &version))
        })
    }

    /// Whether a marker may hold on this target. A comparison with something that is known only at install
    /// time, such as the extras, counts as true.
    pub fn may_have(&self, marker: &str) -> Result<bool> {
        self.evaluate(marker, None)
    }

    fn evaluate(&self, marker: &str, extra: Option<&str>) -> Result<bool> {
        static WORD: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r#"'[^']*'|"[^"]*"|not\s+in|[<>=!~]+|[\w.]+|\S"#).ok());
        let words =
            Vec::from_iter(WORD.iter().flat_map(|word| word.find_iter(marker)).map(|word| word.as_str()));
        let malformed = || Error::invalid(format!("`{}` is not a marker", excerpt(marker, 200)));
        if words.len() > MAX_WORDS {
            return Err(malformed());
        }
        for python in self.versions() {
            let mut parser = MarkerParser { words: &words, arch: self.arch, python, extra };
            let holds = parser.expression().filter(|_| parser.words.is_empty()).ok_or_else(malformed)?;
            // A marker that names no version has the same value for every Python.
            if holds || !marker.contains("_version") {
                return Ok(holds);
            }
        }
        Ok(false)
    }

    /// Whether the tags in a wheel's file name suit this target. Every `manylinux` counts, since the nodes'
    /// glibc is not known.
    pub fn takes(&self, file: &str) -> bool {
        // The name ends in `-<pythons>-<abis>-<platforms>.whl`, and each of the three is a list with dots.
        let tags = Vec::from_iter(file.trim_end_matches(".whl").rsplitn(4, '-'));
        let [platforms, abis, pythons, _] = tags[..] else { return false };
        let on_platform = |platform: &str| {
            let is_linux = platform.starts_with("manylinux") || platform.starts_with("linux");
            (platform == "any" && abis.split('.').any(|abi| abi == "none"))
                || (is_linux && platform.ends_with(&format!("_{}", self.arch.uname())))
        };
        let runs = |python: &str, abi: &str| {
            let minor = |prefix: &str| python.strip_prefix(prefix)?.parse::<u32>().ok();
            // `py38` is pure Python for 3.8 or later, and `cp38` with the stable ABI `abi3` also runs on
            // later versions. Any other `cp38` runs only on 3.8. Up to 3.7, the usual ABI tag ended in `m`.
            match (minor("py3"), minor("cp3")) {
                (Some(since), _) => abi == "none" && since <= *self.minors.end(),
                (_, Some(since)) if abi == "abi3" => since <= *self.minors.end(),
                (_, Some(minor)) => {
                    self.minors.contains(&minor) && [python, "none"].contains(&abi.trim_end_matches('m'))
                }
                _ => python == "py3" && abi == "none",
            }
        };
        platforms.split('.').any(on_platform)
            && pythons.split('.').any(|python| abis.split('.').any(|abi| runs(python, abi)))
    }
}

/// Whether a marker is well formed, which does not depend on the target.
pub fn is_marker(text: &str) -> bool {
    PythonTarget::new(Arch::Amd64, Some("3.12.0")).and_then(|target| target.may_have(text)).is_ok()
}

/// Evaluates a marker for one version of Python while it parses it. `words` are those that are not read
/// yet. A method returns `None` if the marker is malformed.
///
/// `pep508_rs` is not used, since it refuses the variables `extras` and `dependency_groups` of
/// `pylock.toml`.
struct MarkerParser<'a> {
    words: &'a [&'a str],
    arch: Arch,
    python: [u32; 3],
    /// The value of the variable `extra`, if it is known.
    extra: Option<&'a str>,
}

impl MarkerParser<'_> {
    /// Consumes the next word if it is `word`, and returns whether it was.
    fn skip(&mut self, word: &str) -> bool {
        self.words.first() == Some(&word) && self.words.split_off_first().is_some()
    }

    /// Terms joined by `and` and `or`, of which `and` binds more tightly.
    fn expression(&mut self) -> Option<bool> {
        let mut any = false;
        let mut all = self.term()?;
        loop {
            if self.skip("and") {
                all &= self.term()?;
            } else if self.skip("or") {
                any |= all;
                all = self.term()?;
            } else {
                return Some(any || all);
            }
        }
    }

    /// One comparison, or an expression in brackets.
    fn term(&mut self) -> Option<bool> {
        if self.skip("(") {
            return self.expression().filter(|_| self.skip(")"));
        }
        let &[left, operator, right] = self.words.split_off(..3)? else { return None };
        let is_operator = OPERATORS.contains(&operator) || operator.split_whitespace().eq(["not", "in"]);
        let is_operand = |word: &str| LATE_VARIABLES.contains(&word) || self.value(word).is_some();
        if !is_operator || !is_operand(left) || !is_operand(right) {
            return None;
        }
        let is_about_extra = left == "extra" || right == "extra";
        let (Some(mut left), Some(mut right)) = (self.value(left), self.value(right)) else {
            return Some(true);
        };
        if is_about_extra {
            left = normalize(&left);
            right = normalize(&right);
        }
        Some(match (operator, compare_versions(&left, operator, &right)) {
            (_, Some(holds)) => holds,
            ("in", _) => right.contains(&left),
            _ if operator.starts_with("not") => !right.contains(&left),
            ("==" | "===", _) => left == right,
            ("!=", _) => left != right,
            _ => true,
        })
    }

    /// The value of a variable or a quoted string. Returns `None` for a variable whose value is not known
    /// here.
    fn value(&self, word: &str) -> Option<String> {
        let [major, minor, patch] = self.python;
        Some(match word {
            "extra" => self.extra?.into(),
            "os_name" | "os.name" => "posix".into(),
            "sys_platform" | "sys.platform" => "linux".into(),
            "platform_system" => "Linux".into(),
            "platform_machine" | "platform.machine" => self.arch.uname().into(),
            "implementation_name" => "cpython".into(),
            "platform_python_implementation" | "platform.python_implementation" | "python_implementation" => {
                "CPython".into()
            }
            "python_version" => format!("{major}.{minor}"),
            "python_full_version" | "implementation_version" => format!("{major}.{minor}.{patch}"),
            _ => word.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])?.into(),
        })
    }
}

/// The oldest glibc that a `manylinux` wheel runs on. Returns `None` for any other file.
pub fn glibc(file: &str) -> Option<Vec<u32>> {
    let platforms = file.trim_end_matches(".whl").rsplit('-').next()?.split('.');
    let needed = platforms.map(|platform| match Vec::from_iter(platform.split('_'))[..] {
        ["manylinux1", ..] => Some(vec![2, 5]),
        ["manylinux2010", ..] => Some(vec![2, 12]),
        ["manylinux2014", ..] => Some(vec![2, 17]),
        ["manylinux", major, minor, ..] => numbers(&format!("{major}.{minor}")),
        _ => None,
    });
    needed.min()?
}

fn numbers(version: &str) -> Option<Vec<u32>> {
    version.trim().split('.').map(|number| number.parse().ok()).collect()
}

/// Reads one version specifier (PEP 440), such as `>=3.9`.
fn specifier(text: &str) -> Option<VersionSpecifier> {
    let text = text.trim();
    // Old packages write bounds such as `>=3.6.*`, which the standard does not allow. Where their meaning is
    // in doubt, the wider reading keeps a wheel in.
    match text.strip_suffix(".*") {
        Some(bound) if bound.starts_with('>') => {
            format!(">={}", bound.trim_start_matches(['>', '='])).parse().ok()
        }
        Some(bound) if bound.starts_with('<') && !bound.starts_with("<=") => bound.parse().ok(),
        _ => text.parse().ok(),
    }
}

/// Whether a version meets a specifier (PEP 440). `pep440_rs` errs in two cases: it does not pad a version with
/// zeros to the length of a prefix such as `3.11.4.*`, and it denies that `2.0rc1` meets `<2.0rc2`.
pub fn admits(specifier: &VersionSpecifier, version: &Version) -> bool {
    match specifier.operator() {
        Operator::LessThan if specifier.any_prerelease() => return version < specifier.version(),
        Operator::EqualStar | Operator::NotEqualStar | Operator::TildeEqual => {}
        _ => return specifier.contains(version),
    }
    let mut release = version.release().to_vec();
    release.resize(release.len().max(specifier.version().release().len()), 0);
    specifier.contains(&version.clone().with_release(release))
}

/// Returns `None` if either side is not a version, or if the operator is not one for versions.
fn compare_versions(left: &str, operator: &str, right: &str) -> Option<bool> {
    let version: Version = left.parse().ok()?;
    Some(admits(&specifier(&format!("{operator} {right}"))?, &version))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn target() -> PythonTarget {
        PythonTarget::new(Arch::Arm64, Some("3.11")).unwrap()
    }

    #[test]
    fn a_marker_holds_if_it_may_at_some_install() {
        for (marker, holds) in [
            ("sys_platform == 'win32'", false),
            ("platform_machine in 'aarch64 arm64' and os_name != \"nt\"", true),
            ("platform_machine not in 'aarch64'", false),
            ("python_version < '3.9'", false),
            ("'3.9' < python_version", true),
            ("python_full_version == '3.11.*'", true),
            ("python_full_version < '3.11.3'", true),
            ("python_version ~= '3.12'", false),
            ("python_version != '3.11.4.*'", true),
            ("python_version == '3.11.4.*'", false),
            ("python_version < '3.8.*'", false),
            ("python_version > '3.12.*'", false),
            ("sys.platform == 'win32' or python_implementation == 'PyPy'", false),
            ("os_name == 'posix' or os_name == 'nt' and os_name == 'java'", true),
            ("(os_name == 'posix' or os_name == 'nt') and os_name == 'java'", false),
            ("'dev' not in dependency_groups", true),
        ] {
            assert_eq!(target().may_have(marker).unwrap(), holds, "{marker}");
        }
        assert!(
            ["os_name ==", "(os_name == 'a'", &"(".repeat(100_000)]
                .iter()
                .all(|bad| target().may_have(bad).is_err())
        );
    }

    #[test]
    fn a_bound_may_be_a_pre_release() {
        for (bound, holds) in [
            (">= '3.13.0rc1'", false),
            (">= '3.11.0rc1'", true),
            ("< '3.11.0a7'", false),
            ("< '3.12.dev0'", true),
            ("~= '3.12.0b1'", false),
        ] {
            assert_eq!(target().may_have(&format!("python_full_version {bound}")).unwrap(), holds, "{bound}");
            assert_eq!(target().meets(&bound.replace('\'', "")), holds, "{bound}");
        }
    }

    #[test]
    fn a_sloppy_requires_python_is_read_as_far_as_it_can_be() {
        for (specifiers, holds) in [
            (">=3.6.*", true),
            (">=3.12.*", false),
            (">=3.12,", false),
            ("three, <3.11", false),
            ("", true),
            ("~=3", true),
        ] {
            assert_eq!(target().meets(specifiers), holds, "{specifiers}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_marker_and_a_requires_python_agree_on_any_bound(
            operator in "[<>=!~]=|<|>",
            bound in "([0-9]{1,2}|[0-9]{19,21}|[.!+*é-]|\\.|rc|post|dev){0,6}",
        ) {
            let text = format!("{operator} {bound}");
            let by_marker = target().may_have(&format!("python_full_version {operator} '{bound}'")).unwrap();
            prop_assert_eq!(target().meets(&text), by_marker || specifier(&text).is_none());
        }
    }

    #[test]
    fn a_wheel_must_suit_the_machine_the_libc_and_the_python() {
        for (tags, taken) in [
            ("py2.py3-none-any", true),
            ("py2-none-any", false),
            ("py312-none-any", false),
            ("cp311-cp311-manylinux_2_17_aarch64.manylinux2014_aarch64", true),
            ("cp39-abi3-manylinux_2_28_aarch64", true),
            ("cp312-abi3-manylinux_2_28_aarch64", false),
            ("cp310-cp310-manylinux2014_aarch64", false),
            ("cp311-cp311t-manylinux2014_aarch64", false),
            ("cp311-cp311-musllinux_1_2_aarch64", false),
            ("cp311-cp311-manylinux2014_x86_64", false),
            ("pp311-pypy311_pp73-manylinux2014_aarch64", false),
            ("py3-none-macosx_11_0_arm64", false),
        ] {
            assert_eq!(target().takes(&format!("a_b-1.0-{tags}.whl")), taken, "{tags}");
        }
    }
}

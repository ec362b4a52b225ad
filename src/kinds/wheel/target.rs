//! CPython on Linux with glibc: which markers hold there (PEP 508), and which wheels it takes (PEP 425).

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use pep440_rs::{Version, VersionSpecifier};
use regex::Regex;

use crate::model::platform::Arch;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

const MAX_WORDS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub arch: Arch,
    /// As the list has it.
    pub python: Option<String>,
    /// The versions of Python 3 that it may have.
    minors: RangeInclusive<u32>,
    patches: RangeInclusive<u32>,
}

impl Target {
    /// `python` is `3.12` or `3.12.4`.
    pub fn new(arch: Arch, python: Option<&str>) -> Result<Self> {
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

    /// For a message.
    pub fn on(&self) -> String {
        self.python.as_ref().map(|python| format!(" for Python {python}")).unwrap_or_default()
    }

    /// Whether a plain install needs a dependency with this marker. Where no Python is named, every one must.
    pub fn needs(&self, marker: &str) -> bool {
        let holds = |minor| Self { minors: minor..=minor, ..self.clone() }.may_have(marker).unwrap_or(false);
        !marker.contains("extra") && self.minors.clone().all(holds)
    }

    fn versions(&self) -> impl Iterator<Item = [u32; 3]> {
        self.minors.clone().flat_map(|minor| self.patches.clone().map(move |patch| [3, minor, patch]))
    }

    /// Whether some Python of this target meets a `requires-python`. A specifier that cannot be read is skipped.
    pub fn meets(&self, specifiers: &str) -> bool {
        let specifiers = Vec::from_iter(specifiers.split(',').filter_map(specifier));
        self.versions().any(|numbers| {
            let version = Version::new(numbers.map(u64::from));
            specifiers.iter().all(|specifier| specifier.contains(&version))
        })
    }

    /// Whether a marker may hold. What only the install knows, such as its extras, counts as true.
    pub fn may_have(&self, marker: &str) -> Result<bool> {
        static WORD: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r#"'[^']*'|"[^"]*"|not\s+in|[<>=!~]+|[\w.]+|\S"#).ok());
        let words =
            Vec::from_iter(WORD.iter().flat_map(|word| word.find_iter(marker)).map(|word| word.as_str()));
        for python in self.versions() {
            let mut marker_at = Marker { words: &words, arch: self.arch, python };
            match (words.len() <= MAX_WORDS)
                .then(|| marker_at.any())
                .flatten()
                .filter(|_| marker_at.words.is_empty())
            {
                Some(true) => return Ok(true),
                Some(false) if marker.contains("_version") => {}
                Some(false) => break,
                None => return Err(Error::invalid(format!("`{}` is not a marker", excerpt(marker, 200)))),
            }
        }
        Ok(false)
    }

    /// Every `manylinux` counts, since the nodes' glibc is not known.
    pub fn takes(&self, file: &str) -> bool {
        let tags = Vec::from_iter(file.trim_end_matches(".whl").rsplitn(4, '-'));
        let [platforms, abis, pythons, _] = tags[..] else { return false };
        let on_platform = |platform: &str| {
            let is_linux = platform.starts_with("manylinux") || platform.starts_with("linux");
            platform == "any" || (is_linux && platform.ends_with(&format!("_{}", self.arch.uname())))
        };
        let runs = |python: &str, abi: &str| {
            let minor = |prefix: &str| python.strip_prefix(prefix)?.parse::<u32>().ok();
            match (minor("py3"), minor("cp3")) {
                (Some(since), _) => since <= *self.minors.end(),
                (_, Some(since)) if abi == "abi3" => since <= *self.minors.end(),
                (_, Some(minor)) => {
                    self.minors.contains(&minor) && [python, "none"].contains(&abi.trim_end_matches('m'))
                }
                _ => python == "py3",
            }
        };
        platforms.split('.').any(on_platform)
            && pythons.split('.').any(|python| abis.split('.').any(|abi| runs(python, abi)))
    }
}

/// What is left of a marker. Each method gives `None` where it is not well formed.
struct Marker<'a> {
    words: &'a [&'a str],
    arch: Arch,
    python: [u32; 3],
}

impl Marker<'_> {
    fn takes(&mut self, word: &str) -> bool {
        self.words.first() == Some(&word) && self.words.split_off_first().is_some()
    }

    fn any(&mut self) -> Option<bool> {
        let mut any = false;
        let mut all = self.term()?;
        loop {
            if self.takes("and") {
                all &= self.term()?;
            } else if self.takes("or") {
                (any, all) = (any || all, self.term()?);
            } else {
                return Some(any || all);
            }
        }
    }

    fn term(&mut self) -> Option<bool> {
        if self.takes("(") {
            return self.any().filter(|_| self.takes(")"));
        }
        let &[left, sign, right] = self.words.split_off(..3)? else { return None };
        let (Some(left), Some(right)) = (self.value(left), self.value(right)) else { return Some(true) };
        Some(match (sign, compare_versions(&left, sign, &right)) {
            (_, Some(holds)) => holds,
            ("in", _) => right.contains(&left),
            _ if sign.starts_with("not") => !right.contains(&left),
            ("==" | "===", _) => left == right,
            ("!=", _) => left != right,
            _ => true,
        })
    }

    fn value(&self, word: &str) -> Option<String> {
        let [major, minor, patch] = self.python;
        Some(match word {
            "os_name" => "posix".into(),
            "sys_platform" => "linux".into(),
            "platform_system" => "Linux".into(),
            "platform_machine" => self.arch.uname().into(),
            "implementation_name" => "cpython".into(),
            "platform_python_implementation" => "CPython".into(),
            "python_version" => format!("{major}.{minor}"),
            "python_full_version" | "implementation_version" => format!("{major}.{minor}.{patch}"),
            _ => word.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])?.into(),
        })
    }
}

/// The lowest glibc that a wheel takes, if it is a `manylinux` one.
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
    // Old packages write `>=3.6.*`, which the standard does not allow.
    let text = if text.starts_with(">=") { text.trim_end_matches(".*") } else { text };
    text.parse().ok()
}

/// Returns `None` if either side is not a version, or if the operator is not one for versions.
fn compare_versions(left: &str, operator: &str, right: &str) -> Option<bool> {
    let version: Version = left.parse().ok()?;
    Some(specifier(&format!("{operator} {right}"))?.contains(&version))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn target() -> Target {
        Target::new(Arch::Arm64, Some("3.11")).unwrap()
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

//! Which packages a typed name stands for.
//!
//! A miss is worse than a match too many. So a plain name also finds the packages that have it as a word, as
//! `log4j` finds `log4j-core`, and those that were built from it, as `openssl` finds `libssl3`.

use std::borrow::Cow;

use packageurl::PackageUrl;
use percent_encoding::percent_decode_str;
use regex::Regex;

use crate::contents::Package;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

const MAX_LENGTH: usize = 500;

/// A package's name as a user has typed it: plain, with wildcards, or as a purl.
pub struct NamePattern {
    regex: Regex,
    /// It has a `/` or a `:`, so it may start with a namespace that only the purl has, such as Maven's group.
    may_have_namespace: bool,
    /// The type of a typed purl, which a package must have too.
    purl_type: Option<String>,
}

impl NamePattern {
    /// Also returns the version in a typed purl.
    pub fn parse(typed: &str) -> Result<(Self, Option<String>)> {
        if typed.is_empty() || typed.len() > MAX_LENGTH || typed.contains(char::is_whitespace) {
            return Err(Error::invalid(format!("`{}` is not a package's name", excerpt(typed, 100)))
                .hint("give one name of up to 500 bytes, as in `find openssl --version 3.0`"));
        }
        if typed.starts_with("pkg:") {
            return Self::of_purl(typed);
        }
        let source = if typed.contains(['*', '?']) { as_whole(typed) } else { as_word(typed) };
        let may_have_namespace = typed.contains(['/', ':']);
        Ok((Self { regex: compile(&source)?, may_have_namespace, purl_type: None }, None))
    }

    fn of_purl(typed: &str) -> Result<(Self, Option<String>)> {
        let purl: PackageUrl<'static> = typed.parse().map_err(|cause| {
            Error::invalid(format!("`{typed}` is not a package URL: {cause}"))
                .hint("write it like pkg:deb/debian/openssl@3.0.15-1, or give the name alone")
        })?;
        let namespace = purl.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        let pattern = Self {
            regex: compile(&as_whole(&format!("{namespace}{}", purl.name())))?,
            may_have_namespace: true,
            purl_type: Some(purl.ty().to_owned()),
        };
        Ok((pattern, purl.version().map(str::to_owned)))
    }

    pub fn matches(&self, package: &Package) -> bool {
        if self.purl_type.is_some() && self.purl_type.as_deref() != package.purl_type() {
            return false;
        }
        let source = source_name(package);
        if self.regex.is_match(&package.name) || source.as_ref().is_some_and(|name| self.regex.is_match(name))
        {
            return true;
        }
        let Some(path) = purl_path(package).filter(|_| self.may_have_namespace) else { return false };
        let path_of_source =
            path.rsplit_once('/').zip(source).map(|((namespace, _), name)| format!("{namespace}/{name}"));
        self.regex.is_match(&path) || path_of_source.is_some_and(|path| self.regex.is_match(&path))
    }
}

fn compile(source: &str) -> Result<Regex> {
    Regex::new(&format!("(?i){source}")).map_err(|cause| Error::invalid(format!("not a pattern: {cause}")))
}

/// The regular expression for a whole name.
fn as_whole(typed: &str) -> String {
    format!("^{}$", translate(typed))
}

/// The regular expression for a name that has `typed` as a word. A number may follow a word, as in `libssl3`.
fn as_word(typed: &str) -> String {
    let before = if typed.starts_with(char::is_alphanumeric) { "(?:^|[^a-z0-9])" } else { "" };
    let after = match typed.chars().next_back() {
        Some(last) if last.is_ascii_digit() => "(?:$|[^0-9])",
        Some(last) if last.is_alphabetic() => "(?:$|[^a-z])",
        _ => "",
    };
    format!("{before}{}{after}", translate(typed))
}

/// Python counts `-`, `_` and `.` as the same, and Maven writes `:` where a purl has `/`.
fn translate(typed: &str) -> String {
    let mut source = String::new();
    for character in typed.chars() {
        match character {
            '*' => source.push_str(".*"),
            '?' => source.push('.'),
            '-' | '_' | '.' => source.push_str("[-_.]"),
            '/' | ':' => source.push_str("[/:]"),
            other => source.push_str(&regex::escape(other.encode_utf8(&mut [0; 4]))),
        }
    }
    source
}

/// The namespace and name in a package's purl. This and [`source_name`] run for every package of a store, so they
/// cut out their part, where a whole parse would take most of a search's time.
fn purl_path(package: &Package) -> Option<Cow<'_, str>> {
    let (_, rest) = package.purl.as_deref()?.split_once('/')?;
    let rest = rest.split(['?', '#']).next()?;
    // An npm scope starts with `@`, which some tools leave unescaped.
    let path = rest.rsplit_once('@').map(|(path, _)| path).filter(|path| !path.is_empty());
    Some(percent_decode_str(path.unwrap_or(rest)).decode_utf8_lossy())
}

/// The package that this one was built from. A purl has it as `upstream=NAME`, `upstream=NAME@VERSION` or
/// `upstream=NAME-VERSION-RELEASE.src.rpm`.
fn source_name(package: &Package) -> Option<String> {
    let (_, qualifiers) = package.purl.as_deref()?.split_once('?')?;
    let escaped = qualifiers.split(['&', '#']).find_map(|qualifier| qualifier.strip_prefix("upstream="))?;
    let upstream = percent_decode_str(escaped).decode_utf8_lossy();
    let name = match upstream.ends_with(".rpm") {
        true => upstream.rsplitn(3, '-').last(),
        false => upstream.split('@').next(),
    };
    name.map(str::to_owned)
}

//! The waivers that are meant for `stowage audit`: those items of `waivers:` that have `audit:`.
//!
//! They are kept apart from the plan's waivers. Accepting a vulnerability of an image must not let preflight pass
//! without that image, and a waiver for preflight must not hide a vulnerability.

use std::collections::BTreeSet;

use globset::{GlobBuilder, GlobMatcher};
use time::Date;
use time::macros::format_description;

use super::list::{Lists, Source, Waiver};
use super::scope::only;
use crate::model::platform::Arch;
use crate::util::error::{Origin, Result};
use crate::util::yaml::At;

/// A waiver for `audit`, after it has been checked.
#[derive(Clone, Debug)]
pub struct AuditWaiver {
    /// Matches an advisory's id or alias, or is the word for a doubt.
    pub id: GlobMatcher,
    /// `None` stands for every artifact.
    pub name: Option<GlobMatcher>,
    /// `None` stands for every package.
    pub package: Option<GlobMatcher>,
    pub only: Option<BTreeSet<Arch>>,
    pub reason: String,
    /// The last day on which it holds, in UTC.
    pub until: Date,
    pub origin: Origin,
}

impl AuditWaiver {
    /// Checks one item of `waivers:`. Returns `None` if it is meant for preflight.
    pub fn read(source: &Source, waiver: &At<Waiver>) -> Result<Option<Self>> {
        let origin = source.at(waiver.line);
        let Some(id) = &waiver.audit else {
            if waiver.until.is_some() || waiver.package.is_some() {
                return Err(origin
                    .invalid("only a waiver with `audit:` takes `until:` and `package:`")
                    .hint("name the advisory, as in `audit: CVE-2026-1234`, or leave those keys out"));
            }
            return Ok(None);
        };
        let Some(until) = waiver.until.as_ref().filter(|_| !waiver.reason.trim().is_empty()) else {
            return Err(origin
                .invalid("a waiver with `audit:` needs `reason:` and `until:`")
                .hint("say why it is acceptable, and give its last day as YYYY-MM-DD"));
        };
        Ok(Some(Self {
            id: glob("audit", id, &source.at(id.line))?,
            name: waiver.pattern.as_ref().map(|name| glob("match", name, &origin)).transpose()?,
            package: waiver.package.as_ref().map(|package| glob("package", package, &origin)).transpose()?,
            only: only(source, &waiver.arch)?.or(source.arch.map(|arch| [arch].into())),
            reason: waiver.reason.trim().to_owned(),
            until: day(until, &source.at(until.line))?,
            origin,
        }))
    }
}

impl Lists {
    /// The waivers for `audit` in all the lists.
    pub fn audit_waivers(&self) -> Result<Vec<AuditWaiver>> {
        let mut waivers = Vec::new();
        for source in &self.sources {
            for waiver in &source.list.waivers {
                waivers.extend(AuditWaiver::read(source, waiver)?);
            }
        }
        Ok(waivers)
    }
}

/// Compiles the value of `key`. People write an advisory's id in either case.
fn glob(key: &str, text: &str, origin: &Origin) -> Result<GlobMatcher> {
    if text.trim().is_empty() {
        return Err(origin.invalid(format!("`{key}:` is empty")).hint("give a name, or `\"*\"` for all"));
    }
    match GlobBuilder::new(text.trim()).case_insensitive(key == "audit").build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(cause) => Err(origin
            .invalid(format!("`{text}` is not a glob: {}", cause.kind()))
            .hint("`*` matches any text and `?` one character; put `\\` before a bracket")),
    }
}

fn day(text: &str, origin: &Origin) -> Result<Date> {
    Date::parse(text.trim(), format_description!("[year]-[month]-[day]")).map_err(|_| {
        origin
            .invalid(format!("`until: {text}` is not a day"))
            .hint("write it as YYYY-MM-DD, such as 2027-03-31")
    })
}

//! The databases of known vulnerabilities that a list asks for under `advisories:`.
//!
//! OSV publishes one archive of advisories for each *ecosystem*, which is a language's registry or a distro. Each
//! is mirrored as a file under OSV's own URL. It changes many times a day, so it is never pinned.

use super::list::Source;
use crate::model::url::HttpUrl;
use crate::util::error::{Error, Origin, Result};

const START: &str = "https://osv-vulnerabilities.storage.googleapis.com/";
const END: &str = "/all.zip";

/// The component that the databases belong to in a store.
pub const COMPONENT: &str = "advisories";

/// The ecosystems whose packages `audit` can match, as OSV spells them.
const ECOSYSTEMS: [&str; 20] = [
    "AlmaLinux",
    "Alpine",
    "Chainguard",
    "crates.io",
    "Debian",
    "Go",
    "Hex",
    "Maven",
    "npm",
    "NuGet",
    "openSUSE",
    "Packagist",
    "Pub",
    "PyPI",
    "Red Hat",
    "Rocky Linux",
    "RubyGems",
    "SUSE",
    "Ubuntu",
    "Wolfi",
];

/// The URL of each database that some lists name, and the place that names it.
pub fn listed(lists: &[Source]) -> Result<Vec<(HttpUrl, Origin)>> {
    let mut all = Vec::new();
    for source in lists {
        for written in &source.list.advisories {
            let origin = source.at(written.line);
            for word in written.split(',') {
                let ecosystem = ecosystem_named(word).map_err(|error| error.at(origin.clone()))?;
                all.push((url_of(ecosystem).parse()?, origin.clone()));
            }
        }
    }
    Ok(all)
}

/// The ecosystem whose database a record of this name is.
pub fn ecosystem_of(record_name: &str) -> Option<&'static str> {
    let encoded = record_name.strip_prefix(START)?.strip_suffix(END)?;
    ECOSYSTEMS.into_iter().find(|ecosystem| ecosystem.replace(' ', "%20") == encoded)
}

fn url_of(ecosystem: &str) -> String {
    format!("{START}{}{END}", ecosystem.replace(' ', "%20"))
}

/// Reads an ecosystem's name in any case, with or without its spaces.
fn ecosystem_named(written: &str) -> Result<&'static str> {
    let folded = |name: &str| name.to_lowercase().replace([' ', '\t', '-', '_'], "");
    let find = |name: &str| ECOSYSTEMS.into_iter().find(|ecosystem| folded(ecosystem) == folded(name));
    if let Some(ecosystem) = find(written) {
        return Ok(ecosystem);
    }
    let error = Error::unknown("ecosystem", written.trim(), ECOSYSTEMS);
    match find(written.trim_end_matches(|last: char| !last.is_alphabetic())) {
        Some(ecosystem) => {
            Err(error.hint(format!("write `{ecosystem}`, whose database has all its releases")))
        }
        None => Err(error),
    }
}

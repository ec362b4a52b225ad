//! Names a package as advisories do.
//!
//! An *ecosystem* is a language's registry, or one release of a distro. osv-scanner can read purls itself, but it
//! then ignores a package's source package and its distro's release, and passes over every rpm.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use packageurl::PackageUrl;

use crate::contents::Package;
use crate::model::{deb_version, versions};

/// A language's registry, or one release of a distro.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ecosystem {
    /// The database that has its advisories, such as `Go` or `Debian`.
    pub database: &'static str,
    pub release: Option<String>,
}

/// One version of one package, in the words of its ecosystem's advisories.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    pub ecosystem: Ecosystem,
    pub name: String,
    /// Empty if it is not known.
    pub version: String,
    /// Its source package, if advisories for it are filed under both that and `name`.
    pub second_name: Option<String>,
}

impl fmt::Display for Ecosystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.release {
            Some(release) => write!(f, "{}:{release}", self.database),
            None => f.write_str(self.database),
        }
    }
}

impl Ecosystem {
    /// Whether an advisory that names the ecosystem `written` is about this one.
    pub fn is_meant_by(&self, written: &str) -> bool {
        let (database, suffix) = written.split_once(':').unwrap_or((written, ""));
        if database != self.database {
            return false;
        }
        let Some(release) = self.release.as_deref().filter(|_| !suffix.is_empty()) else { return true };
        match self.database {
            // `22.04:LTS`, and `Pro:22.04:LTS` for what only a subscription fixes. FIPS builds are other packages.
            "Ubuntu" => suffix.trim_start_matches("Pro:").trim_end_matches(":LTS") == release,
            // `enterprise_linux:9::baseos`, or `enterprise_linux:10.1`
            "Red Hat" => suffix
                .strip_prefix("enterprise_linux:")
                .is_some_and(|rest| rest.split([':', '.']).next() == Some(release)),
            // `Linux Enterprise Server 15 SP6`, or `Linux Enterprise Module for Basesystem 15 SP6`
            "SUSE" => suffix.trim_end_matches("-LTSS").strip_suffix(release).is_some_and(|product| {
                product == "Linux Enterprise Server " || product.starts_with("Linux Enterprise Module for ")
            }),
            _ => suffix == release,
        }
    }

    /// The one spelling of a package's name.
    pub fn normal_name(&self, name: &str) -> String {
        if self.database != "PyPI" {
            return name.to_owned();
        }
        let words = Vec::from_iter(name.split(['-', '_', '.']).filter(|word| !word.is_empty()));
        words.join("-").to_lowercase()
    }

    /// Orders two versions, to choose among an advisory's fixes. osv-scanner alone decides what is affected.
    pub fn compare(&self, left: &str, right: &str) -> Ordering {
        let exact = match self.database {
            "Debian" | "Ubuntu" => Some(deb_version::compare(left, right)),
            "Go" | "npm" | "crates.io" | "Hex" | "Pub" => compare_as(versions::parse, left, right),
            "PyPI" => compare_as(|text| pep440_rs::Version::from_str(text).ok(), left, right),
            _ => None,
        };
        exact.unwrap_or_else(|| rpm_version::rpm_evr_compare(left, right))
    }
}

fn compare_as<T: Ord>(parse: fn(&str) -> Option<T>, left: &str, right: &str) -> Option<Ordering> {
    Some(parse(left)?.cmp(&parse(right)?))
}

/// What to ask about a package, or `None` if its ecosystem is not known. `distro` is that of its image.
pub fn query_for(package: &Package, distro: Option<&str>) -> Option<Query> {
    let purl = PackageUrl::from_str(package.purl.as_deref()?).ok()?;
    let version =
        known_version(&package.version).or(purl.version().and_then(known_version)).unwrap_or_default();
    let qualified = |separator: char| match purl.namespace() {
        Some(namespace) => format!("{namespace}{separator}{}", purl.name()),
        None => purl.name().to_owned(),
    };
    let (database, name) = match purl.ty() {
        "deb" | "rpm" | "apk" => return distro_query(&purl, version, distro),
        // A purl may have a Go module's path in lower case, and advisories do not.
        "golang" => ("Go", package.name.clone()),
        "pypi" => ("PyPI", package.name.clone()),
        "npm" => ("npm", if package.name.starts_with('@') { package.name.clone() } else { qualified('/') }),
        "maven" if purl.namespace().is_some() => ("Maven", qualified(':')),
        "cargo" => ("crates.io", package.name.clone()),
        "gem" => ("RubyGems", package.name.clone()),
        "nuget" => ("NuGet", purl.name().to_owned()),
        "composer" => ("Packagist", qualified('/')),
        "hex" => ("Hex", purl.name().to_owned()),
        "pub" => ("Pub", purl.name().to_owned()),
        _ => return None,
    };
    let version = match (database, name.as_str()) {
        ("Go", "stdlib") => toolchain_version(version).unwrap_or_default(),
        ("Go", _) => version.trim_start_matches('v').to_owned(),
        _ => version.to_owned(),
    };
    let ecosystem = Ecosystem { database, release: None };
    Some(Query { name: ecosystem.normal_name(&name), ecosystem, version, second_name: None })
}

/// `None` for the words that stand in for a version, such as `UNKNOWN` and `(devel)`.
fn known_version(text: &str) -> Option<&str> {
    text.contains(|character: char| character.is_ascii_digit()).then_some(text.trim())
}

/// Turns Go's name for its own release, such as `go1.20` or `go1.25rc2 X:boringcrypto`, into a semantic version.
fn toolchain_version(text: &str) -> Option<String> {
    let text = text.trim_start_matches("go").trim_start_matches('v');
    let end =
        text.find(|character: char| !character.is_ascii_digit() && character != '.').unwrap_or(text.len());
    let (numbers, rest) = text.split_at(end);
    let mut version = versions::parse(numbers)?.to_string();
    for stage in ["beta", "rc"] {
        if let Some(after) = rest.trim_start_matches('-').strip_prefix(stage) {
            let number =
                String::from_iter(after.trim_start_matches('.').chars().take_while(char::is_ascii_digit));
            version = format!("{version}-{stage}.{number}");
        }
    }
    Some(version)
}

/// Most distros file their advisories under the source package, which a purl has as `upstream`.
fn distro_query(purl: &PackageUrl<'_>, version: &str, image_distro: Option<&str>) -> Option<Query> {
    let qualifier = |key: &str| purl.qualifiers().get(key).map(|value| value.as_ref() as &str);
    let vendor = purl.namespace().unwrap_or_default();
    let mut distros = [qualifier("distro"), image_distro, Some(vendor)].into_iter().flatten();
    let ecosystem = distros.find_map(|distro| distro_ecosystem(distro, vendor))?;
    let mut name = purl.name();
    let mut second_name = None;
    let mut version = version.to_owned();
    match (purl.ty(), qualifier("upstream")) {
        // These two name each binary package.
        ("rpm", _) if ["AlmaLinux", "Red Hat"].contains(&ecosystem.database) => {}
        // These two name a subpackage, or its source, or both.
        ("apk", source) if ["Chainguard", "Wolfi"].contains(&ecosystem.database) => {
            second_name = source.map(str::to_owned);
        }
        // `openssl-3.0.7-27.el9.src.rpm`
        ("rpm", Some(source)) => name = source.rsplitn(3, '-').nth(2).unwrap_or(name),
        // `openssl`, or `util-linux@2.38.1-5` if the source has another version
        (_, Some(source)) => match source.split_once('@') {
            Some((source, source_version)) => {
                name = source;
                version = source_version.to_owned();
            }
            None => name = source,
        },
        (_, None) => {}
    }
    if let Some(epoch) = qualifier("epoch").filter(|_| !version.is_empty() && !version.contains(':')) {
        version = format!("{epoch}:{version}");
    }
    Some(Query { ecosystem, name: name.to_owned(), version, second_name })
}

/// Reads a distro such as `debian-12.5` or `rhel9`. One that is only a number is a release of `vendor`.
fn distro_ecosystem(distro: &str, vendor: &str) -> Option<Ecosystem> {
    let start = distro.find(|character: char| character.is_ascii_digit()).unwrap_or(distro.len());
    let (id, release) = distro.split_at(start);
    let id = if id.is_empty() { vendor } else { id.trim_end_matches(['-', '_', ':', ' ']) };
    let mut numbers = release.split(|character: char| !character.is_ascii_digit());
    let major = numbers.next().filter(|number| !number.is_empty());
    let minor = numbers.next().filter(|number| !number.is_empty());
    let (database, release) = match id.to_lowercase().as_str() {
        "wolfi" => ("Wolfi", None),
        "chainguard" => ("Chainguard", None),
        "debian" => ("Debian", Some(major?.to_owned())),
        "ubuntu" => ("Ubuntu", Some(format!("{}.{}", major?, minor?))),
        "alpine" => ("Alpine", Some(format!("v{}.{}", major?, minor?))),
        "almalinux" | "alma" => ("AlmaLinux", Some(major?.to_owned())),
        "rocky" | "rockylinux" => ("Rocky Linux", Some(major?.to_owned())),
        "rhel" | "redhat" => ("Red Hat", Some(major?.to_owned())),
        "opensuse-leap" => ("openSUSE", Some(format!("Leap {}.{}", major?, minor?))),
        "sles" if minor? == "0" => ("SUSE", Some(major?.to_owned())),
        "sles" => ("SUSE", Some(format!("{} SP{}", major?, minor?))),
        _ => return None,
    };
    Some(Ecosystem { database, release })
}

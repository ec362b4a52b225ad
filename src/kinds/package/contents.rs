//! What a deb or an rpm is, as a [`Package`]. It is named as syft names the same package once it is installed.
//!
//! This reads only the package's entry in its repository's index, and does not look at the files in it. A distro's
//! advisories speak for the files of its own packages. A *vendor's* package is any other, and counts as not looked into.

use packageurl::PackageUrl;

use super::deb::control;
use super::records::Record;
use super::rpm::{primary, version};
use super::{Format, held};
use crate::contents::{Author, Package, Sbom};
use crate::store::{Artifact, Store};
use crate::util::error::Result;

/// What was not looked into in a vendor's package.
const OF_VENDOR: &str = "it is not known to be its distro's own package, and the programs in it are not read";

/// How the `vendor` of an rpm starts if a distro has built it.
const RPM_DISTROS: [&str; 5] = ["AlmaLinux", "Red Hat", "Rocky", "SUSE", "openSUSE"];

/// What an index entry says of a package's origin. A field is empty if the entry lacks it.
struct Origin {
    licence: String,
    /// The source package, as the purl's qualifier `upstream` has it.
    upstream: String,
    is_of_distro: bool,
}

/// The one package that a record is. A repository's key or a module entry is none.
pub fn packages(store: &Store, artifact: &Artifact) -> Result<Sbom> {
    let Some(format) = Format::of(artifact.kind) else { return Ok(Sbom::new(Author::Itself, Vec::new())) };
    let record = held::record(store, format, artifact)?;
    let Origin { licence, upstream, is_of_distro } = origin(format, &record, held::split(artifact).0)?;
    let package = Package {
        purl: purl_with(artifact, &[("arch", &record.arch), ("upstream", &upstream)]),
        name: record.name,
        version: record.version,
        licences: Vec::from_iter(Some(licence).filter(|licence| !licence.is_empty())),
        ..Package::default()
    };
    let unread = if is_of_distro { Vec::new() } else { vec![OF_VENDOR.to_owned()] };
    Ok(Sbom { unread, ..Sbom::new(Author::Itself, vec![package]) })
}

fn origin(format: Format, record: &Record, distro: &str) -> Result<Origin> {
    let text = record.text.get()?;
    Ok(match format {
        Format::Deb => {
            let stanza = control::stanza(&text)?;
            // The field is `NAME` or `NAME (VERSION)`.
            let upstream = control::field(&stanza, "Source").replace([' ', ')'], "").replace('(', "@");
            // Debian's archive keeps descriptions apart, and leaves this sum in the index. So do Ubuntu's PPAs.
            let is_of_distro = if distro.to_lowercase().contains("ubuntu") {
                control::field(&stanza, "Origin") == "Ubuntu"
            } else {
                !control::field(&stanza, "Description-md5").is_empty()
            };
            Origin { licence: control::field(&stanza, "License"), upstream, is_of_distro }
        }
        Format::Rpm => {
            let vendor = primary::format_field(&text, "vendor")?;
            Origin {
                licence: primary::format_field(&text, "license")?,
                upstream: primary::format_field(&text, "sourcerpm")?,
                is_of_distro: RPM_DISTROS.iter().any(|name| vendor.starts_with(name)),
            }
        }
    })
}

/// A record's purl, as far as the store's index alone tells it.
pub fn purl(artifact: &Artifact) -> Option<String> {
    purl_with(artifact, &[])
}

/// A record's purl with more `qualifiers`. The distro's name in the lists gives the vendor: `ubuntu` for `ubuntu-24.04`.
fn purl_with(artifact: &Artifact, qualifiers: &[(&str, &str)]) -> Option<String> {
    let whole_version = artifact.meta.text(&held::VERSION)?;
    let (epoch, version) = match Format::of(artifact.kind)? {
        Format::Deb => ("", whole_version.to_owned()),
        Format::Rpm => {
            let (epoch, version, release) = version::split(whole_version);
            (epoch, version::join("", version, release))
        }
    };
    let distro = artifact.distro()?;
    let vendor =
        distro.split(|character: char| !character.is_ascii_alphabetic()).find(|word| !word.is_empty());
    let mut purl = PackageUrl::new(artifact.kind.name(), artifact.meta.text(&held::NAME)?).ok()?;
    purl.with_namespace(vendor.unwrap_or(distro)).ok()?;
    purl.with_version(version).ok()?;
    for (key, value) in qualifiers.iter().copied().chain([("distro", distro), ("epoch", epoch)]) {
        if !value.is_empty() {
            purl.add_qualifier(key, value).ok()?;
        }
    }
    Some(purl.to_string())
}

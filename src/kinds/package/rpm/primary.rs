//! Reads and writes the `primary` and `filelists` metadata of a repository.
//!
//! `primary` has one `<package>` element for each build, with its dependencies and a few of its files.
//! `filelists` has all the files, and is much larger.

use std::collections::{HashMap, HashSet};
use std::io::BufRead;

use super::xml::{self, Element, PROLOG, escape};
use super::{repomd, rich, stream, version};
use crate::kinds::package::records::{Collector, Expr, MAX_RECORD, Record, Relation, Relations, Sense};
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::util::error::Result;

/// The names that the metadata has for comparisons, and their signs.
pub const FLAGS: [(&str, &str); 5] = [("LT", "<"), ("LE", "<="), ("EQ", "="), ("GE", ">="), ("GT", ">")];

/// The packages of an index that a node of `arch` installs: no sources, and no 32-bit twins.
pub fn records(index: impl BufRead, arch: Arch) -> Result<Vec<Record>> {
    let mut all = Collector::new();
    stream::packages(index, "metadata", MAX_RECORD, |text| {
        let record = record(text)?;
        if record.is_plain() && suits(&record, arch) { all.add(record, text) } else { Ok(()) }
    })?;
    Ok(all.records)
}

/// Whether a node of `arch` installs this build.
pub fn suits(record: &Record, arch: Arch) -> bool {
    record.arch == "noarch" || record.arch == arch.machine()
}

/// Reads a `<package>` into a record. The record's `text` is left for the caller to fill in.
pub fn record(text: &str) -> Result<Record> {
    let mut record = Record::default();
    xml::walk(text, "package", |element| match (element.parent(), element.name()) {
        ("provides", "entry") => record.provides.push(relation(element).into()),
        ("format", "file") => record.provides.push(Relation::any(element.text()).into()),
        ("package", "name") => record.name = element.text().into(),
        ("package", "arch") => record.arch = element.text().into(),
        ("package", "version") => record.version = evr(element),
        ("package", "checksum") => record.checksum = repomd::checksum(element),
        ("package", "size") => record.size = element.get("package").parse().ok(),
        ("package", "location") => record.path = repomd::location(element),
        _ => {}
    })?;
    Ok(record)
}

/// Joins an element's `epoch`, `ver` and `rel` attributes into one version.
fn evr(element: &Element<'_, '_>) -> String {
    version::join(&element.get("epoch"), &element.get("ver"), &element.get("rel"))
}

fn relation(entry: &Element<'_, '_>) -> Relation {
    let flags = entry.get("flags");
    let sense = FLAGS.iter().find(|(name, _)| *name == flags).and_then(|(_, signs)| Sense::parse(signs));
    Relation { name: entry.get("name"), range: sense.map(|sense| (sense, evr(entry))) }
}

/// Reads what a `<package>` needs, recommends, suggests, conflicts with and obsoletes.
pub fn relations(text: &str) -> Relations {
    let mut all = Relations::default();
    // The text was walked without fault when the record was made of it.
    let _ = xml::walk(text, "package", |element| {
        let list = match element.parent() {
            "requires" => &mut all.requires,
            "recommends" => &mut all.recommends,
            "suggests" => &mut all.suggests,
            "conflicts" => &mut all.conflicts,
            "obsoletes" => &mut all.obsoletes,
            _ => return,
        };
        match relation(element) {
            // rpm itself provides these.
            own if own.name.starts_with("rpmlib(") => {}
            rich if rich.name.starts_with('(') => list.push(rich::parse(&rich.name)),
            plain => list.push(Expr::One(plain)),
        }
    });
    all
}

/// The SHA-1 that a package's record states, if that is all that it states.
pub fn sha1(record: &Record) -> Option<String> {
    let mut found = None;
    // The text was walked without fault when the record was made of it.
    let _ = xml::walk(&record.text.get().ok()?, "package", |element| {
        if element.name() == "checksum" {
            found = repomd::sha1(element)
        }
    });
    found
}

/// The text of one element in a `<package>`'s `<format>`, such as `license`. Empty if there is none.
pub fn format_field(text: &str, name: &str) -> Result<String> {
    let mut found = String::new();
    xml::walk(text, "package", |element| {
        if element.parent() == "format" && element.name() == name {
            found = element.text().into_owned();
        }
    })?;
    Ok(found)
}

/// Searches `filelists` for the `wanted` paths. Returns those that each package has, by the hex digits of
/// its checksum.
pub fn owners(filelists: impl BufRead, wanted: &HashSet<String>) -> Result<HashMap<String, Vec<String>>> {
    let mut owners = HashMap::new();
    stream::packages(filelists, "filelists", 4 * MAX_RECORD, |text| {
        let mut paths = Vec::new();
        xml::walk(text, "package", |element| match element.name() {
            "file" if wanted.contains(&*element.text()) => paths.push(element.text().into_owned()),
            "package" if !paths.is_empty() => {
                owners.insert(element.get("pkgid").to_ascii_lowercase(), std::mem::take(&mut paths));
            }
            _ => {}
        })
    })?;
    Ok(owners)
}

/// Rewrites a `<package>` for our repository, with the path and checksum of the stored copy. The rest is
/// copied as it is.
pub fn relocate(text: &str, path: &str, digest: &Digest) -> Result<String> {
    let mut moved = String::new();
    // `text` has been copied or replaced up to this offset.
    let mut done = 0;
    xml::walk(text, "package", |element| {
        let ours = match (element.parent(), element.name()) {
            ("package", "location") => format!("<location href=\"{}\"/>", escape(path)),
            ("package", "checksum") => {
                format!("<checksum type=\"sha256\" pkgid=\"YES\">{}</checksum>", digest.hex())
            }
            // The `<package>` element itself is visited last. Copy the rest of it.
            ("", _) => text.get(done..element.range.end).unwrap_or_default().to_owned(),
            _ => return,
        };
        moved.extend([text.get(done..element.range.start).unwrap_or_default(), &ours]);
        done = element.range.end;
    })?;
    Ok(moved)
}

/// Writes `primary.xml` from its `<package>` elements.
pub fn render(packages: &[String]) -> String {
    let names =
        r#"xmlns="http://linux.duke.edu/metadata/common" xmlns:rpm="http://linux.duke.edu/metadata/rpm""#;
    format!(
        "{PROLOG}<metadata {names} packages=\"{}\">\n{}\n</metadata>\n",
        packages.len(),
        packages.join("\n")
    )
}

/// Writes `filelists.xml` from its `<package>` elements.
pub fn render_filelists(packages: &[String]) -> String {
    let names = r#"xmlns="http://linux.duke.edu/metadata/filelists""#;
    format!(
        "{PROLOG}<filelists {names} packages=\"{}\">\n{}\n</filelists>\n",
        packages.len(),
        packages.join("\n")
    )
}

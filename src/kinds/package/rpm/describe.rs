//! Makes repository metadata from a package's own header.
//!
//! This gives the `primary` entry of an rpm that no index describes, such as one listed by URL, and the
//! `filelists` entry of every rpm that is served.

use std::collections::HashSet;

use super::header::{ARCH, FileEntry, Header, Headers, NAME, SOURCE_RPM};
use super::primary::FLAGS;
use super::xml::escape;
use super::{rich, version};
use crate::kinds::package::records::{Expr, Sense};
use crate::model::digest::Digest;

/// Each kind of relation, with the tags of its names, flags and versions.
const RELATIONS: [(&str, [u32; 3]); 8] = [
    ("provides", [1047, 1112, 1113]),
    ("requires", [REQUIRES, 1048, 1050]),
    ("conflicts", [1054, 1053, 1055]),
    ("obsoletes", [1090, 1114, 1115]),
    ("recommends", [5046, 5048, 5047]),
    ("suggests", [5049, 5051, 5050]),
    ("supplements", [5052, 5054, 5053]),
    ("enhances", [5055, 5057, 5056]),
];
const REQUIRES: u32 = 1049;
const SUMMARY: u32 = 1004;
const DESCRIPTION: u32 = 1005;
const BUILD_TIME: u32 = 1006;
const INSTALLED_SIZE: u32 = 1009;
/// Takes the place of `INSTALLED_SIZE` in a package of 4 GiB or more, and in any of rpm 6's format.
const LONG_INSTALLED_SIZE: u32 = 5009;
const LICENSE: u32 = 1014;
const URL: u32 = 1020;
/// The flags that mark a dependency of an install script. The index shows them as `pre="1"`.
const NEEDED_EARLY: u64 = 0x40 | 0x80 | 0x200 | 0x400;

/// The package's `<package>` element for `primary`. Its location is left empty, and is filled in when it is
/// served.
pub fn package(headers: &Headers, digest: &Digest, size: u64) -> String {
    let main = &headers.main;
    let text = |tag| escape(&main.text(tag));
    let number = |tag| main.numbers(tag).first().copied().unwrap_or_default();
    let [name, summary, description, url, license, source] =
        [NAME, SUMMARY, DESCRIPTION, URL, LICENSE, SOURCE_RPM].map(text);
    let arch = if main.is_source() { "src".into() } else { text(ARCH) };
    let version = attributes(&main.version());
    let checksum = digest.hex();
    let built = number(BUILD_TIME);
    let installed = number(INSTALLED_SIZE).max(number(LONG_INSTALLED_SIZE));
    let start = headers.start;
    let end = headers.start + main.raw.len() as u64;
    let relations: String = RELATIONS.iter().map(|(kind, tags)| relations(main, kind, *tags)).collect();
    // No repository's `filelists` has this package, so its record must list the paths that it needs of itself.
    let needs: Vec<Expr> = main.texts(REQUIRES).iter().map(|need| rich::parse(need)).collect();
    let needed: HashSet<&str> = needs.iter().flat_map(Expr::relations).map(|need| &*need.name).collect();
    let listed = |path: &str| path.starts_with("/etc/") || path.contains("bin/") || needed.contains(path);
    let files: String = main.files().iter().filter(|entry| listed(&entry.path)).map(file).collect();
    format!(
        r#"<package type="rpm">
  <name>{name}</name>
  <arch>{arch}</arch>
  <version {version}/>
  <checksum type="sha256" pkgid="YES">{checksum}</checksum>
  <summary>{summary}</summary>
  <description>{description}</description>
  <url>{url}</url>
  <time file="{built}" build="{built}"/>
  <size package="{size}" installed="{installed}"/>
  <location href=""/>
  <format>
    <rpm:license>{license}</rpm:license>
    <rpm:sourcerpm>{source}</rpm:sourcerpm>
    <rpm:header-range start="{start}" end="{end}"/>
{relations}{files}  </format>
</package>"#
    )
}

/// The package's `<package>` element for `filelists`.
pub fn filelist(main: &Header, digest: &Digest) -> String {
    let name = escape(&main.text(NAME));
    let arch = escape(&main.text(ARCH));
    let version = attributes(&main.version());
    let id = digest.hex();
    let files = main.files().iter().map(file).collect::<String>();
    format!(
        "<package pkgid=\"{id}\" name=\"{name}\" arch=\"{arch}\">\n    <version {version}/>\n{files}</package>"
    )
}

fn file(file: &FileEntry) -> String {
    let kind = file.kind.map(|kind| format!(" type=\"{kind}\"")).unwrap_or_default();
    format!("    <file{kind}>{}</file>\n", escape(&file.path))
}

/// Writes `[epoch:]version[-release]` as the attributes `epoch`, `ver` and `rel`.
fn attributes(evr: &str) -> String {
    let (epoch, version, release) = version::split(evr);
    let release = if release.is_empty() { String::new() } else { format!(" rel=\"{}\"", escape(release)) };
    format!("epoch=\"{}\" ver=\"{}\"{release}", if epoch.is_empty() { "0" } else { epoch }, escape(version))
}

/// The element for one kind of relation, such as `<rpm:requires>`. Empty if the header has none.
fn relations(main: &Header, kind: &str, [names, flags, versions]: [u32; 3]) -> String {
    let all = main.texts(names).into_iter().zip(main.numbers(flags)).zip(main.texts(versions));
    let mut entries = String::new();
    // A need such as `rpmlib(PayloadIsZstd)` is for a feature of rpm itself, and indexes leave it out.
    for ((name, flags), version) in all.filter(|((name, _), _)| !name.starts_with("rpmlib(")) {
        let sense = Sense { less: flags & 2 != 0, greater: flags & 4 != 0, equal: flags & 8 != 0 };
        let range = FLAGS.iter().find(|(_, signs)| Sense::parse(signs) == Some(sense));
        let range = range
            .map(|(flags, _)| format!(" flags=\"{flags}\" {}", attributes(&version)))
            .unwrap_or_default();
        let early = if flags & NEEDED_EARLY == 0 { "" } else { " pre=\"1\"" };
        entries += &format!("      <rpm:entry name=\"{}\"{range}{early}/>\n", escape(&name));
    }
    if entries.is_empty() { entries } else { format!("    <rpm:{kind}>\n{entries}    </rpm:{kind}>\n") }
}

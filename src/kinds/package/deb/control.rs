//! Reads and writes the stanzas of a `Packages` index.
//!
//! A stanza is a block of `Field: value` lines that describes one build. Blank lines separate the stanzas.

use std::io::{BufRead, Read};

use deb822_fast::borrowed::{BorrowedParagraph, iter_paragraphs_borrowed};

use crate::kinds::package::records::{
    Collector, Expr, MAX_RECORD, Record, Relation, Relations, Sense, unreadable,
};
use crate::model::digest::{Checksum, Digest};
use crate::model::platform::Arch;
use crate::util::error::{Error, Result};
use crate::util::wording::{excerpt, size};

/// The first stanza of `text`.
pub fn stanza(text: &str) -> Result<BorrowedParagraph<'_>> {
    if text.len() as u64 > MAX_RECORD {
        return Err(Error::failed(format!("a stanza is larger than the limit of {}", size(MAX_RECORD))));
    }
    match iter_paragraphs_borrowed(text).next() {
        Some(Ok(stanza)) => Ok(stanza),
        Some(Err(cause)) => Err(Error::failed(excerpt(&cause.to_string(), 120))),
        None => Err(Error::failed("it has no fields")),
    }
}

/// A field's value on one line; empty if there is no such field.
pub fn field(stanza: &BorrowedParagraph<'_>, name: &str) -> String {
    match stanza.get(name).unwrap_or_default() {
        [line] => line.trim().to_owned(),
        lines => lines.join(" ").trim().to_owned(),
    }
}

/// The packages of an index that a node of `arch` can install.
pub fn records(mut index: impl BufRead, arch: Arch) -> Result<Vec<Record>> {
    let mut all = Collector::new();
    // `text` gathers the lines of one stanza, and `first` is the number of its first line.
    let mut text = Vec::new();
    let mut line = Vec::new();
    let mut first = 1;
    for number in 1_u64.. {
        line.clear();
        let read = index.by_ref().take(MAX_RECORD + 1).read_until(b'\n', &mut line).map_err(unreadable)?;
        if line.contains(&b'\r') {
            line.retain(|byte| *byte != b'\r');
        }
        // Within a stanza, apt takes a line of blanks as part of the field above it.
        let is_gap = matches!(&line[..], b"\n" | b"") || (text.is_empty() && line.trim_ascii().is_empty());
        if !is_gap {
            text.extend_from_slice(&line);
            // A stanza that has outgrown the limit goes on to `record` at once, which refuses it.
            if text.len() as u64 <= MAX_RECORD {
                continue;
            }
        }
        if !text.is_empty() {
            let text = String::from_utf8_lossy(&text);
            let record = record(&text).map_err(|error| error.context(format!("line {first}")))?;
            if record.is_plain() && suits(&record, arch) {
                all.add(record, &text)?;
            }
        }
        if read == 0 {
            break;
        }
        text.clear();
        first = number + 1;
    }
    Ok(all.records)
}

/// Whether a node of `arch` can install this build.
pub fn suits(record: &Record, arch: Arch) -> bool {
    record.arch == "all" || record.arch == arch.deb_name()
}

/// Reads a stanza into a record. The record's `text` is left for the caller to fill in.
pub fn record(text: &str) -> Result<Record> {
    let stanza = stanza(text)?;
    let get = |name| field(&stanza, name);
    let name = get("Package");
    if name.is_empty() {
        return Err(Error::failed("a stanza has no `Package:`"));
    }
    let sha256 = Digest::from_hex(&get("SHA256")).map(Checksum::Sha256);
    let ranks = ["required", "important", "standard"];
    let priority = get("Priority");
    Ok(Record {
        name,
        version: get("Version"),
        arch: get("Architecture"),
        checksum: sha256.or_else(|_| Checksum::sha512_from_hex(&get("SHA512"))).ok(),
        size: get("Size").parse().ok(),
        path: get("Filename"),
        provides: items(&get("Provides")).map(|item| relation(item, "").into()).collect(),
        // The position in `ranks`, or 3 for any other priority. apt prefers the lower.
        priority: ranks.iter().take_while(|rank| **rank != priority).count() as u8,
        ..Record::default()
    })
}

/// The items of a comma-separated field.
fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Reads `name:any (>= 1.0)`. What cannot be read becomes a name that nothing provides.
///
/// `native` is the node's own architecture. A qualifier that allows it is dropped, and any other, as in
/// `libc6:i386`, stays part of the name.
pub fn relation(text: &str, native: &str) -> Relation {
    let (name, range) = text.split_once('(').map_or((text, None), |(name, range)| (name, Some(range)));
    let name = match name.trim().split_once(':') {
        Some((name, qualifier)) if ["any", "native", native].contains(&qualifier) => name,
        _ => name.trim(),
    };
    let Some(range) = range.map(|range| range.trim().trim_end_matches(')')) else {
        return Relation::any(name);
    };
    let version = range.trim_start_matches(['<', '=', '>']);
    let signs = range.strip_suffix(version).unwrap_or_default();
    match Sense::parse(signs) {
        // A lone `<` or `>` is the old spelling of `<=` or `>=`.
        Some(sense) => {
            let sense = Sense { equal: sense.equal || signs.len() == 1, ..sense };
            Relation { name: name.into(), range: Some((sense, version.trim().into())) }
        }
        None => Relation::any(text.trim()),
    }
}

/// Reads what a stanza depends on, recommends and conflicts with.
pub fn relations(text: &str, arch: Arch) -> Relations {
    let Ok(stanza) = stanza(text) else { return Relations::default() };
    let one = |text: &str| Expr::One(relation(text, arch.deb_name()));
    let read = |names: &[&str]| {
        let lists: Vec<String> = names.iter().map(|name| field(&stanza, name)).collect();
        let all = lists.iter().flat_map(|list| items(list));
        all.map(
            |item| if item.contains('|') { Expr::Or(item.split('|').map(one).collect()) } else { one(item) },
        )
        .collect()
    };
    Relations {
        requires: read(&["Pre-Depends", "Depends"]),
        recommends: read(&["Recommends"]),
        conflicts: read(&["Conflicts", "Breaks"]),
        ..Relations::default()
    }
}

/// Rewrites a stanza for our repository, with the path, size and checksum of the stored copy.
pub fn relocate(text: &str, path: &str, digest: &Digest, size: u64) -> String {
    // A phased update would be held back on a share of the nodes for ever.
    const DROPPED: [&str; 4] = ["Filename", "Size", "SHA256", "Phased-Update-Percentage"];
    let mut stanza = String::new();
    let mut keep = true;
    let blank = |line: &&str| line.trim_ascii().is_empty();
    for line in text.lines().skip_while(blank).take_while(|line| !line.is_empty()).filter(|line| !blank(line))
    {
        // An indented line continues the field above it, and is kept or dropped with that field.
        if !line.starts_with([' ', '\t']) {
            let name = line.split(':').next().unwrap_or_default().trim_end();
            keep = !DROPPED.iter().any(|dropped| dropped.eq_ignore_ascii_case(name));
        }
        if keep {
            stanza.extend([line, "\n"]);
        }
    }
    format!("{stanza}Filename: {path}\nSize: {size}\nSHA256: {}\n", digest.hex())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relations_are_read_in_every_spelling() {
        let read = |text| relation(text, "arm64").to_string();
        assert_eq!(read(" python3:any ( >= 3.9~ ) "), "python3 (>= 3.9~)");
        assert_eq!(read("a:arm64(<<1:2)"), "a (< 1:2)");
        assert_eq!(read("a (> 1)"), "a (>= 1)");
        assert_eq!(read("a:i386"), "a:i386");
        assert_eq!(relation("a (~ 1)", "arm64"), Relation::any("a (~ 1)"));
    }

    #[test]
    fn an_index_may_have_crlf_folded_fields_and_other_architectures() {
        let index = "\r\npackage: a\r\nVersion: 1\r\nArchitecture: all\r\nProvides: x,\r\n y (= 2)\r\n \r\n\r\n\
                     Package: b\r\nVersion: 1\r\nArchitecture: i386";
        let records = records(index.as_bytes(), Arch::Arm64).unwrap();
        assert_eq!(records.len(), 1);
        assert_eq!(crate::util::wording::join(&records[0].provides), "x, y (= 2)");
    }

    #[test]
    fn a_line_of_blanks_does_not_end_a_stanza() {
        let index = " \nPackage: a\nDescription: x\n \n more\n\t\nVersion: 1\nArchitecture: all\n";
        let records = records(index.as_bytes(), Arch::Arm64).unwrap();
        let served = relocate(&records[0].text.get().unwrap(), "a.deb", &Digest::ZERO, 1);
        assert!(served.starts_with("Package: a\nDescription: x\n more\nVersion: 1\n"), "{served}");
    }

    #[test]
    fn a_broken_index_is_refused_with_its_line() {
        let error = records(&b"Package: a\n\n<html>\n"[..], Arch::Arm64).unwrap_err();
        assert!(error.message.starts_with("line 3: "), "{error}");
    }
}

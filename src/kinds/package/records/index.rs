//! What the deb and rpm index readers share: unpacking an index as a stream, and collecting its records
//! within a limit on memory.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use super::text::Texts;
use super::{Record, Relation};
use crate::util::compress;
use crate::util::error::{Error, Result};
use crate::util::wording::size;

/// The most that a package index may unpack to.
pub const MAX_INDEX: u64 = 2 << 30;
/// The most memory for the records of one index, and for the resolver's tables of them.
const MAX_KEPT: usize = 352 << 20;
/// The estimated memory for one record, apart from its strings.
const RECORD_COST: usize = 600;
/// The same for each distinct name and version that is provided.
const NAME_COST: usize = 220;
/// The same for each package that provides such a name.
const PROVIDER_COST: usize = 20;

/// Decompresses an index as it is read, and replaces whatever is not UTF-8.
pub fn unpack<'a>(packed: impl Read + 'a) -> Result<impl BufRead + 'a> {
    let bytes = compress::limited_reader(packed, MAX_INDEX).map_err(unreadable)?;
    let text =
        encoding_rs_io::DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).build(bytes);
    Ok(BufReader::with_capacity(128 << 10, text))
}

pub fn unreadable(cause: impl Into<io::Error>) -> Error {
    Error::failed(format!("cannot unpack it: {}", cause.into()))
}

/// Collects the records of one index. Their full texts go to a spool file, and what is looked up stays in
/// memory.
pub struct Collector {
    pub records: Vec<Record>,
    texts: Texts,
    /// One shared copy of each provided name: every build of a kernel provides the same tens of thousands
    /// of symbols.
    provided: HashSet<Arc<Relation>>,
    /// The estimated memory in use, which [`MAX_KEPT`] limits.
    kept: usize,
}

impl Collector {
    pub fn new() -> Self {
        Self { records: Vec::new(), texts: Texts::new(), provided: HashSet::new(), kept: 0 }
    }

    /// Adds a record with its full `text`. Fails once the index takes too much memory.
    pub fn add(&mut self, mut record: Record, text: &str) -> Result<()> {
        self.kept += RECORD_COST + record.name.len() + record.version.len() + record.path.len();
        for provided in &mut record.provides {
            self.kept += PROVIDER_COST;
            if let Some(known) = self.provided.get(provided) {
                *provided = known.clone();
            } else {
                let version = provided.range.as_ref().map_or(0, |(_, version)| version.len());
                self.kept += NAME_COST + provided.name.len() + version;
                self.provided.insert(provided.clone());
            }
        }
        if self.kept > MAX_KEPT {
            let count = self.records.len();
            let limit = size(MAX_KEPT as u64);
            return Err(Error::failed(format!(
                "its first {count} packages and what they provide take more than the limit of {limit}"
            ))
            .hint("use a repository that keeps fewer old builds"));
        }
        record.provides.shrink_to_fit();
        self.records.push(Record { text: self.texts.add(text)?, ..record });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_come_back_from_the_disk_and_equal_names_are_kept_once() {
        let mut all = Collector::new();
        let text = |number: usize| number.to_string().repeat(10 << 20);
        for number in 0..8 {
            let provides = vec![Relation::any("shared").into()];
            all.add(Record { provides, ..Record::default() }, &text(number)).unwrap();
        }
        assert!([7, 0, 3].into_iter().all(|number| all.records[number].text.get().unwrap() == text(number)));
        assert!(Arc::ptr_eq(&all.records[0].provides[0], &all.records[7].provides[0]));
    }

    #[test]
    fn an_index_of_too_many_packages_is_refused() {
        let mut all = Collector::new();
        let error = (0..1_000_000).try_for_each(|_| all.add(Record::default(), "")).unwrap_err();
        assert!(all.records.len() > 500_000 && error.message.contains("limit of 352 MiB"), "{error}");
    }
}

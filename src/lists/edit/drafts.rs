//! Changes single values of lists, and leaves every other byte as it is.
//!
//! A *draft* is a list's file in memory, with the changes so far. Nothing here writes to the disk.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::saved::Saved;
use crate::compat::Format;
use crate::compat::files::folder_arch;
use crate::lists::formats;
use crate::plan::list::{Lists, MAX_SIZE};
use crate::util::error::{Origin, Result};
use crate::util::fs;
use crate::util::replace_all::Replacement;
use crate::util::text;
use crate::util::wording::excerpt;
use crate::util::yaml::spans::{Scalar, Spans};
use crate::util::yaml::{self, Duplicates};

/// The drafts of some lists, by each file's real path, so that two links to one file share a draft.
#[derive(Default)]
pub struct Drafts(BTreeMap<PathBuf, Draft>);

/// One file of a list.
struct Draft {
    /// The bytes on the disk.
    original: Vec<u8>,
    saved: Saved,
    /// The text as lists are read, in which scalars have their ranges.
    decoded: String,
    /// `None` for a text list, each of whose lines is one value.
    spans: Option<Spans>,
    /// The changes that wait for [`Drafts::apply`], by the start of their scalars.
    pending: BTreeMap<usize, (Range<usize>, String)>,
}

impl Drafts {
    /// The entries or other values that start at `origin` and have a `wanted` scalar, each as all its scalars.
    pub fn holding(&mut self, origin: &Origin, wanted: impl Fn(&Scalar) -> bool) -> Result<Vec<Vec<Scalar>>> {
        let draft = self.open(&origin.file)?;
        Ok(match &draft.spans {
            Some(spans) => spans.holding(origin.line, wanted),
            None => Vec::from_iter(draft.line(origin.line).filter(wanted).map(|scalar| vec![scalar])),
        })
    }

    /// Notes that a scalar of the entry at `origin` is to become `new`. Fails if it is to become something else too.
    pub fn change(&mut self, origin: &Origin, scalar: &Scalar, new: &str) -> Result<()> {
        let draft = self.open(&origin.file)?;
        let old = excerpt(&scalar.text, 200);
        let typed = draft.decoded.get(scalar.range.clone()).unwrap_or_default();
        let Some(offset) = typed.rfind(&scalar.text) else {
            return Err(origin
                .invalid(format!("`{old}` cannot be changed in place"))
                .hint("write it on one line, and without escapes"));
        };
        let start = scalar.range.start + offset;
        match draft.pending.insert(start, (start..start + scalar.text.len(), new.to_owned())) {
            Some((_, other)) if other != new => Err(origin
                .invalid(format!(
                    "`{old}` is written once, and would have to become both `{other}` and `{new}`"
                ))
                .hint("write it once for each entry or architecture that uses it")),
            _ => Ok(()),
        }
    }

    /// Makes the changes that were noted, and returns `lists` as they then read.
    pub fn apply(&mut self, lists: &Lists) -> Result<Lists> {
        for (path, draft) in self.0.iter_mut().filter(|(_, draft)| !draft.pending.is_empty()) {
            draft.apply(&path.display().to_string())?;
        }
        let mut changed = Lists::default();
        for sources in lists.sources.chunk_by(|left, right| left.file == right.file) {
            let file = &*sources[0].file;
            let Some(draft) = self.0.get(&fs::real(Path::new(file))) else {
                changed.sources.extend_from_slice(sources);
                continue;
            };
            let arch = fs::parent(Path::new(file)).file_name().and_then(folder_arch);
            formats::read(&draft.decoded, file, arch, &mut changed)?;
        }
        Ok(changed)
    }

    /// The files that have changed.
    pub fn into_replacements(self) -> Vec<Replacement> {
        let mut replacements = Vec::new();
        for (path, draft) in self.0 {
            let after = draft.saved.bytes();
            if after != draft.original {
                replacements.push(Replacement { path, before: Some(draft.original), after });
            }
        }
        replacements
    }

    fn open(&mut self, file: &str) -> Result<&mut Draft> {
        match self.0.entry(fs::real(Path::new(file))) {
            Entry::Occupied(open) => Ok(open.into_mut()),
            Entry::Vacant(unopened) => Ok(unopened.insert(Draft::read(file)?)),
        }
    }
}

impl Draft {
    fn read(file: &str) -> Result<Self> {
        let original = fs::read(Path::new(file), MAX_SIZE)?;
        let decoded = text::decode(&original, file)?;
        let spans = read_spans(&decoded, file)?;
        Ok(Self { saved: Saved::new(&original), original, decoded, spans, pending: BTreeMap::new() })
    }

    fn apply(&mut self, file: &str) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        let changes = Vec::from_iter(pending.values().map(|(range, new)| (range.clone(), new.as_str())));
        let mut expected = self.decoded.clone();
        for (range, new) in changes.iter().rev() {
            expected.replace_range(range.clone(), new);
        }
        self.saved.replace_decoded(&changes);
        self.decoded = text::decode(&self.saved.bytes(), file)?;
        if self.decoded != expected {
            return Err(Origin::new(file, 0)
                .invalid("it cannot be changed in place")
                .hint("save it as UTF-8"));
        }
        self.spans = read_spans(&self.decoded, file)?;
        Ok(())
    }

    /// The value on one line of a text list.
    fn line(&self, number: u32) -> Option<Scalar> {
        let mut lines = self.decoded.split_inclusive('\n');
        let line_start: usize = lines.by_ref().take(number.saturating_sub(1) as usize).map(str::len).sum();
        let line = lines.next()?;
        let (_, value) = text::lines(line).next()?;
        let start = line_start + line.find(value)?;
        Some(Scalar { key: String::new(), text: value.to_owned(), range: start..start + value.len() })
    }
}

/// Returns `None` for a text list, and fails for another tool's list.
fn read_spans(decoded: &str, file: &str) -> Result<Option<Spans>> {
    if formats::is_plain(decoded) {
        return Ok(None);
    }
    for document in yaml::documents(decoded, file, Duplicates::Refuse) {
        let document = document?;
        if !matches!(Format::of(&document), Format::Native | Format::Sequence) {
            return Err(Origin::new(file, document.line)
                .invalid("this is another tool's list, which stowage does not edit")
                .hint("run `stowage convert`, or keep each format in a file of its own"));
        }
    }
    let spans = Spans::read(decoded).ok_or_else(|| Origin::new(file, 0).invalid("not valid YAML"))?;
    Ok(Some(spans))
}

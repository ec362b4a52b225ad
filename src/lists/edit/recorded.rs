//! The list that `stowage record` writes. A new entry is inserted in sorted order, and every other byte of
//! the file stays, so the user may edit it too.

use std::path::{Path, PathBuf};

use super::add::documents;
use super::insert::{self, Item};
use super::saved::Saved;
use crate::lists::formats;
use crate::plan::list::{Lists, MAX_SIZE};
use crate::recording::{COMPONENT, NewEntry};
use crate::util::error::{IoContext, Origin, Result};
use crate::util::yaml::{Node, Value};
use crate::util::{fs, text};

const START: &str = "# What clients pulled through `stowage record`. Review and commit it; your edits stay.\n\
                     components:\n  recorded:\n";

/// The path of the recorded list.
#[derive(Clone)]
pub struct RecordedList(pub PathBuf);

impl RecordedList {
    pub fn in_folder(folder: &Path) -> Self {
        Self(folder.join(format!("{COMPONENT}.yml")))
    }

    fn name(&self) -> String {
        self.0.display().to_string()
    }

    pub(super) fn read(&self) -> Result<Saved> {
        let bytes = if self.0.exists() { fs::read(&self.0, MAX_SIZE)? } else { START.into() };
        text::decode(&bytes, &self.name()).map(|_| Saved::new(&bytes))
    }

    /// Adds the entries that the file lacks, and returns those. It makes the file and its folder if need be.
    pub fn add(&self, entries: &[NewEntry]) -> Result<Vec<NewEntry>> {
        let folder = fs::parent(&self.0);
        std::fs::create_dir_all(folder).doing("create", folder)?;
        // The folder's lock keeps out `add` and the writers of the lock file. Some mounts cannot lock a
        // folder.
        let _held = std::fs::File::open(folder).inspect(|folder| drop(folder.lock()));
        let mut saved = self.read()?;
        let new = self.insert_all(&mut saved, entries)?;
        if !new.is_empty() || !self.0.exists() {
            saved.save(&self.0)?;
        }
        Ok(new)
    }

    /// Changes `lists` as if the entries had been added, and writes nothing.
    pub fn draft(&self, entries: &[NewEntry], lists: &mut Lists) -> Result<()> {
        let mut saved = self.read()?;
        let name = self.name();
        let mut own = Lists::default();
        self.insert_all(&mut saved, entries)?;
        formats::read(&text::decode(&saved.bytes(), &name)?, &name, None, &mut own)?;
        // The new version takes the old one's place in the order of the lists, or else goes last.
        let at = lists.sources.iter().take_while(|source| *source.file != *name).count();
        lists.sources.retain(|source| *source.file != *name);
        lists.sources.splice(at..at, own.sources);
        Ok(())
    }

    /// Like [`RecordedList::draft`], for lists whose entries have been taken out. The file is not read.
    pub fn draft_alone(&self, entries: &[NewEntry], lists: &mut Lists) -> Result<()> {
        let name = self.name();
        let mut saved = Saved::new(START.as_bytes());
        let mut own = Lists::default();
        self.insert_all(&mut saved, entries)?;
        formats::read(&saved.text, &name, None, &mut own)?;
        let blocks = own.sources.into_iter().flat_map(|source| source.list.components.into_values());
        if let Some(source) = lists.sources.iter_mut().find(|source| *source.file == *name) {
            let block = source.list.components.entry(COMPONENT.to_owned()).or_default();
            for own in blocks {
                block.absorb(own);
            }
        }
        Ok(())
    }

    /// The file's one YAML document, which is null if the file is blank.
    pub(super) fn parse(&self, saved: &Saved) -> Result<Node> {
        let mut all = documents(&text::decode(&saved.bytes(), &self.name())?, &self.name())?;
        match (all.pop(), all.is_empty()) {
            (Some(last), false) => Err(Origin::new(self.name(), last.line)
                .invalid("entries are recorded only in a list of one document")
                .hint("move the others to another file")),
            (only, _) => Ok(only.unwrap_or(Node::NULL)),
        }
    }

    /// Inserts the entries that the text lacks, and returns those. After each, the text is parsed again, and
    /// the entry's section must hold exactly what is expected.
    fn insert_all(&self, saved: &mut Saved, entries: &[NewEntry]) -> Result<Vec<NewEntry>> {
        let mut new = Vec::new();
        let mut document = self.parse(saved)?;
        for entry in entries {
            let path = ["components", COMPONENT, entry.section];
            let section =
                |document: &Node| Vec::from_iter(document.at(&path.join(".")).items().iter().map(words));
            let mut expected = section(&document);
            let own = entry.words();
            if expected.contains(&own) {
                continue;
            }
            let items = document.at(&path.join(".")).items();
            let item = Item { value: entry.value.clone(), comment: entry.comment.clone() };
            // An entry that `extends` a short one, which has only its first value, takes the short one's
            // place.
            let plain = expected.iter().position(|other| entry.extends && *other == own[..1]);
            if let Some(at) = plain.filter(|at| insert::replace(saved, &items[*at], &item).is_some()) {
                expected[at] = own;
            } else {
                // Insert ahead of the first entry that sorts later. If there is none, or it has no line of
                // its own, append to the section.
                let next = expected.iter().position(|other| *other > own);
                let at = next.filter(|at| insert::before(saved, &items[*at], &item).is_some());
                if at.is_none() {
                    insert::append(saved, Some(&document), &path, &[item]);
                }
                expected.insert(at.unwrap_or(items.len()), own);
            }
            let line = document.at(&path.join(".")).line;
            document =
                self.parse(saved).ok().filter(|after| section(after) == expected).ok_or_else(|| {
                    Origin::new(self.name(), line)
                        .invalid(format!(
                            "cannot add to `{}:` without changing something else",
                            entry.section
                        ))
                        .hint("write it as a plain list, with one entry on each line")
                })?;
            new.push(entry.clone());
        }
        Ok(new)
    }
}

/// The values of an entry in the file, in the form of [`NewEntry::words`], so that the two can be compared.
pub(super) fn words(node: &Node) -> Vec<String> {
    match &node.value {
        Value::Map(keys) => keys.iter().flat_map(|(_, value)| words(value)).collect(),
        Value::List(items) => items.iter().flat_map(words).collect(),
        _ => Vec::from_iter(node.text().map(str::to_owned)),
    }
}

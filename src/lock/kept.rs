//! A lock file that is kept in memory as text, so that a pin can be added without parsing the others.
//!
//! `stowage record` adds one pin for each pull. The file that results is the one that [`Lock::edit`] writes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::document::Lock;
use super::pins::PinKey;
use crate::util::error::{IoContext, Result};
use crate::util::{fs, yaml};

/// The text of a lock file, cut apart at the pins of one section.
pub struct KeptLock {
    path: PathBuf,
    section: &'static str,
    /// All that comes before the first pin.
    head: String,
    /// The lines of each pin, by its name.
    pins: BTreeMap<String, String>,
    /// The later sections.
    tail: String,
}

impl KeptLock {
    /// Reads the file that `lock` was parsed from. `None` if it lacks the section, or is not laid out as stowage
    /// writes it.
    pub fn read(path: &Path, lock: &Lock, section: &'static str) -> Option<Self> {
        let text = std::fs::read_to_string(path).ok().filter(|text| text.ends_with('\n'))?;
        let heading = heading(section);
        let (head, rest) = text.split_at(text.find(&heading)? + heading.len());
        let version_line = yaml::to_string(&Lock::default()).ok()?;
        if !head.contains(&format!("\n{version_line}")) {
            return None;
        }
        let mut blocks = Vec::<String>::new();
        for line in rest.split_inclusive('\n').take_while(|line| line.starts_with("  ")) {
            match line.starts_with("   ") {
                true => blocks.last_mut()?.push_str(line),
                false => blocks.push(line.to_owned()),
            }
        }
        let tail = &rest[blocks.iter().map(String::len).sum::<usize>()..];
        let ends_cleanly = tail.chars().next().is_none_or(|first| first.is_ascii_lowercase());
        let keys = Vec::from_iter(lock.keys().into_iter().filter(|key| key.section == section));
        if !ends_cleanly || blocks.len() != keys.len() {
            return None;
        }
        let pins = BTreeMap::from_iter(keys.into_iter().map(|key| key.name).zip(blocks));
        let is_in_order =
            pins.iter().all(|(name, block)| block.trim_start_matches([' ', '"', '\'']).starts_with(name));
        is_in_order.then(|| Self { path: path.into(), section, head: head.into(), pins, tail: tail.into() })
    }

    fn text(&self) -> String {
        let mut text = self.head.clone();
        for pin in self.pins.values() {
            text.push_str(pin);
        }
        text + &self.tail
    }

    /// Whether the file is as it was read or last written.
    pub fn is_current(&self) -> bool {
        std::fs::read(&self.path).is_ok_and(|bytes| bytes == self.text().as_bytes())
    }

    /// Whether the section has this pin.
    pub fn has(&self, key: &PinKey) -> bool {
        key.section == self.section && self.pins.contains_key(&key.name)
    }

    /// Adds those pins of `new` that the file lacks, and syncs the file. Returns `None`, having
    /// written nothing, if somebody else has changed the file, or `new` has more than this section.
    pub fn add(mut self, new: &Lock) -> Result<Option<Self>> {
        let folder = fs::parent(&self.path);
        let locked_folder = std::fs::File::open(folder).doing("read", folder)?;
        // Some mounts cannot lock a folder.
        let _ = locked_folder.lock();
        let fits = new.sources.is_empty() && new.keys().iter().all(|key| key.section == self.section);
        if !fits || !self.is_current() {
            return Ok(None);
        }
        for key in new.keys() {
            let text = yaml::to_string(&new.only(&[key.clone()].into()))?;
            let Some((_, lines)) = text.split_once(&heading(self.section)) else { return Ok(None) };
            self.pins.entry(key.name).or_insert_with(|| lines.to_owned());
        }
        fs::replace(&self.path, self.text().as_bytes())?;
        Ok(Some(self))
    }
}

/// The line that starts a section, with the line end before it.
fn heading(section: &str) -> String {
    format!("\n{section}:\n")
}

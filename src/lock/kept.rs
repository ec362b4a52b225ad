//! A lock file that is kept in memory as text, so that an image's pin can be added without parsing the others.
//!
//! `stowage record` adds one pin for each pull. The file that results is the one that [`Lock::edit`] writes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::document::Lock;
use crate::util::error::{IoContext, Result};
use crate::util::{fs, yaml};

const SECTION_START: &str = "\nimages:\n";

/// The text of a lock file, cut apart at its images' pins.
pub struct KeptLock {
    path: PathBuf,
    /// All that comes before the first pin.
    head: String,
    /// The lines of each pin, by the image's name.
    pins: BTreeMap<String, String>,
    /// The later sections.
    tail: String,
}

impl KeptLock {
    /// Reads the file that `lock` was parsed from. `None` if it has no images, or is not laid out as stowage
    /// writes it.
    pub fn read(path: &Path, lock: &Lock) -> Option<Self> {
        let text = std::fs::read_to_string(path).ok().filter(|text| text.ends_with('\n'))?;
        let (head, rest) = text.split_at(text.find(SECTION_START)? + SECTION_START.len());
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
        if !ends_cleanly || blocks.len() != lock.images.len() {
            return None;
        }
        let pins = BTreeMap::from_iter(lock.images.keys().cloned().zip(blocks));
        let is_in_order =
            pins.iter().all(|(name, block)| block.trim_start_matches([' ', '"', '\'']).starts_with(name));
        is_in_order.then(|| Self { path: path.into(), head: head.into(), pins, tail: tail.into() })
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

    /// Whether the image has a pin.
    pub fn has(&self, name: &str) -> bool {
        self.pins.contains_key(name)
    }

    /// Adds the pins of those images in `new` that have none, and syncs the file. Returns `None`, having
    /// written nothing, if somebody else has changed the file.
    pub fn add_images(mut self, new: &Lock) -> Result<Option<Self>> {
        let folder = fs::parent(&self.path);
        let locked_folder = std::fs::File::open(folder).doing("read", folder)?;
        // Some mounts cannot lock a folder.
        let _ = locked_folder.lock();
        if !self.is_current() {
            return Ok(None);
        }
        for (name, pin) in &new.images {
            let mut alone = Lock::default();
            alone.images.insert(name.clone(), pin.clone());
            let text = yaml::to_string(&alone)?;
            let Some((_, lines)) = text.split_once(SECTION_START) else { return Ok(None) };
            self.pins.entry(name.clone()).or_insert_with(|| lines.to_owned());
        }
        fs::replace(&self.path, self.text().as_bytes())?;
        Ok(Some(self))
    }
}

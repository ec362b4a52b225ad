//! The recorded list, kept in memory so that an entry can be added without parsing the others again.
//!
//! It writes what [`RecordedList::add`] would. It takes only the places where a new line cannot change the
//! meaning of another, and leaves the rest to that function, which parses the result to check it.

use super::insert::Item;
use super::recorded::{RecordedList, words};
use super::saved::Saved;
use crate::plan::list::MAX_SIZE;
use crate::recording::{COMPONENT, NewEntry};
use crate::util::error::Result;
use crate::util::fs;
use crate::util::yaml::Node;

/// The text of the recorded list, with the place of each entry of one section.
pub struct KeptList {
    list: RecordedList,
    section: &'static str,
    saved: Saved,
    /// The spaces before each entry's dash.
    indent: String,
    rows: Vec<Row>,
}

/// One entry. Its places are offsets in the text, each at the end of a line.
struct Row {
    /// See [`NewEntry::words`].
    words: Vec<String>,
    /// The end of the last line above the entry and its comments.
    above: usize,
    /// The end of its line. `None` if it has several.
    end: Option<usize>,
}

impl KeptList {
    /// `None` if the section is empty, or is not a list with a dash at the start of each entry.
    pub fn read(list: &RecordedList, section: &'static str) -> Option<Self> {
        let saved = list.read().ok()?;
        let document = list.parse(&saved).ok()?;
        let items = document.at(&format!("components.{COMPONENT}.{section}")).items();
        let lines = saved.lines();
        let (_, first) = lines.get((items.first()?.line as usize).checked_sub(1)?)?;
        let indent = " ".repeat(depth(first));
        let rows =
            items.iter().map(|item| Row::of(item, &lines, indent.len())).collect::<Option<Vec<_>>>()?;
        let is_in_order = rows.is_sorted_by(|earlier, later| earlier.above < later.above);
        is_in_order.then(|| Self { list: list.clone(), section, saved, indent, rows })
    }

    /// Whether the file is as it was read or last written.
    pub fn is_current(&self) -> bool {
        std::fs::read(&self.list.0).is_ok_and(|bytes| bytes == self.saved.bytes())
    }

    pub fn has(&self, entry: &NewEntry) -> bool {
        let own = entry.words();
        entry.section == self.section && self.rows.iter().any(|row| row.words == own)
    }

    /// Adds entries that the file lacks, and syncs it. Returns `None`, having written nothing, if somebody else
    /// has changed the file or a place is not a simple one.
    pub fn add(mut self, entries: &[NewEntry]) -> Result<Option<Self>> {
        // The folder's lock keeps out `add`. Some mounts cannot lock a folder.
        let _held = std::fs::File::open(fs::parent(&self.list.0)).inspect(|folder| drop(folder.lock()));
        if !self.is_current()
            || entries.iter().try_for_each(|entry| self.insert(entry)).is_none()
            || self.saved.text.len() as u64 > MAX_SIZE / 2
        {
            return Ok(None);
        }
        self.saved.save(&self.list.0)?;
        Ok(Some(self))
    }

    fn insert(&mut self, entry: &NewEntry) -> Option<()> {
        if entry.section != self.section {
            return None;
        }
        let words = entry.words();
        let short = self.rows.iter().position(|row| entry.extends && row.words == words[..1]);
        if let Some(position) = short {
            return self.extend(position, entry);
        }
        let position = self.rows.iter().position(|row| row.words > words).unwrap_or(self.rows.len());
        // Below an entry of several lines, what looks like a comment may be a part of that entry.
        let previous_end = match position.checked_sub(1) {
            Some(previous) => Some(self.rows[previous].end?),
            None => None,
        };
        let above = self.rows.get(position).map(|next| next.above).or(previous_end)?;
        let item = Item { value: entry.value.clone(), comment: entry.comment.clone() };
        let length_before = self.saved.text.len();
        self.saved.insert_lines(above, &[format!("{}{}", self.indent, item.line())]);
        let growth = self.saved.text.len() - length_before;
        self.move_rows(position, growth);
        self.rows.insert(position, Row { words, above, end: Some(above + growth) });
        Some(())
    }

    /// Writes `entry` in the place of the short entry at `position`, if that has its line to itself.
    fn extend(&mut self, position: usize, entry: &NewEntry) -> Option<()> {
        let row = &mut self.rows[position];
        let end = row.end?;
        let short = format!("- {}", row.words[0]);
        let start = self.saved.text[..end].strip_suffix(&short)?.len();
        let long = Item { value: entry.value.clone(), comment: None }.line();
        let growth = long.len().checked_sub(short.len())?;
        self.saved.text.replace_range(start..end, &long);
        row.words = entry.words();
        row.end = Some(end + growth);
        self.move_rows(position + 1, growth);
        Some(())
    }

    /// Notes that the text has grown ahead of the rows from `first` on.
    fn move_rows(&mut self, first: usize, growth: usize) {
        for row in &mut self.rows[first..] {
            row.above += growth;
            row.end = row.end.map(|end| end + growth);
        }
    }
}

impl Row {
    /// `None` unless the entry's line starts with a dash after `indent` spaces.
    fn of(item: &Node, lines: &[(usize, &str)], indent: usize) -> Option<Self> {
        let (earlier, rest) = lines.split_at_checked((item.line as usize).checked_sub(1)?)?;
        let ((start, own), later) = rest.split_first()?;
        if depth(own) != indent || !own[indent..].starts_with("- ") {
            return None;
        }
        let is_comment = |line: &str| line.trim_start().starts_with('#');
        let (above_start, above) = earlier.iter().rfind(|(_, line)| !is_comment(line))?;
        let next = later.iter().find(|(_, line)| !is_comment(line) && !line.trim().is_empty());
        // The line that closes a bracket need not be indented.
        let is_closed = own.matches(['[', '{']).count() == own.matches([']', '}']).count();
        let is_one_line = is_closed && next.is_none_or(|(_, line)| depth(line) <= indent);
        let end = is_one_line.then_some(start + own.len());
        Some(Self { words: words(item), above: above_start + above.len(), end })
    }
}

/// How many spaces a line starts with.
fn depth(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

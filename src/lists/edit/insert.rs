//! Adds items to a list in YAML text, in the style of the text around it.
//!
//! It edits the text and not a parsed tree, so that comments and layout stay. It can misjudge an unusual
//! layout, so its callers parse the result and compare it with what they expect.

use serde_json::Value as Json;

use super::saved::Saved;
use crate::util::wording::join;
use crate::util::yaml::{Node, Value};

/// One entry to insert into a list.
pub struct Item {
    /// The entry: a string, or a mapping.
    pub value: Json,
    /// A comment for the end of the item's line. It is left out if the item has no line of its own.
    pub comment: Option<String>,
}

impl Item {
    /// The item as a line of a block list, without the indent.
    pub fn line(&self) -> String {
        let written = self.value.as_str().map_or_else(|| inline(&self.value), scalar);
        self.comment.iter().fold(format!("- {written}"), |line, comment| format!("{line}  # {comment}"))
    }
}

/// A value as it is written inside brackets, where more characters must be quoted.
fn inline(value: &Json) -> String {
    match value {
        Json::Object(keys) => {
            format!("{{{}}}", join(keys.iter().map(|(key, value)| format!("{key}: {}", inline(value)))))
        }
        Json::Array(items) => format!("[{}]", join(items.iter().map(inline))),
        other => other.to_string(),
    }
}

/// Text as a YAML scalar outside brackets, in quotes unless it is surely safe without them.
fn scalar(text: &str) -> String {
    let plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !text.ends_with(':')
        && !text.eq_ignore_ascii_case("null")
        && text.chars().all(|c| c.is_ascii_graphic());
    if plain { text.to_owned() } else { quoted(text) }
}

/// Puts an item on a line of its own ahead of `next`, and of the comments above that.
/// `None`: `next` has no line of its own.
pub fn before(saved: &mut Saved, next: &Node, item: &Item) -> Option<()> {
    let lines = saved.lines();
    let (above, own) = lines.split_at_checked((next.line as usize).checked_sub(1)?)?;
    let depth =
        own.first().filter(|(_, text)| content(text).starts_with("- ")).map(|(_, text)| indent(text))?;
    let (start, text) = *above.iter().rfind(|(_, text)| !content(text).starts_with('#'))?;
    saved.insert_lines(start + text.len(), &[format!("{}{}", " ".repeat(depth), item.line())]);
    Some(())
}

/// Writes an item in the place of `old`, and keeps the rest of the line. Returns `None` unless `old` is
/// unquoted text after a `- `.
pub fn replace(saved: &mut Saved, old: &Node, item: &Item) -> Option<()> {
    let (start, line) = *saved.lines().get((old.line as usize).checked_sub(1)?)?;
    let at = start + line.find(&format!("- {}", old.text()?))? + 2;
    saved.text.replace_range(at..at + old.text()?.len(), &inline(&item.value));
    Some(())
}

/// Appends `items` to the list at `path` in `document`, adding the keys that are not there.
/// `None`: the place was not found.
pub fn append(saved: &mut Saved, document: Option<&Node>, path: &[&str], items: &[Item]) -> Option<()> {
    let Some(mut node) = document.filter(|document| !document.is_null()) else {
        saved.append_lines(&block(path, items, 0, 2));
        return Some(());
    };
    let lines = saved.lines();
    let line = |number: u32| lines.get((number as usize).checked_sub(1)?).copied();
    // Follow `path` as far as the document has its keys. Afterwards `node` is the deepest value found, `at`
    // is where its text starts, `key_line` is the line of its key, `rest` holds the keys that are missing,
    // and `step` is the number of spaces by which this file indents a level.
    let mut at = line(node.line)?.0;
    let mut key_line = None;
    let mut rest = path;
    let mut step = 2;
    while let Some((key, value)) = node.entries().iter().find(|(key, _)| Some(&key.trim()) == rest.first()) {
        at = after_key(&saved.text, at.max(line(key.line)?.0), key)?;
        if let Some(outer) = key_line.and_then(line) {
            step = indent(line(key.line)?.1).saturating_sub(indent(outer.1)).max(2);
        }
        (node, key_line, rest) = (value, Some(key.line), rest.get(1..)?);
    }
    // The first character of `node`, past any `---`, tells whether it is written in brackets.
    let (start, first) = significant(&saved.text, at)
        .find(|(at, c)| *c != '-' || !is_marker(&saved.text, *at))
        .unwrap_or((at, ' '));
    // In brackets, the items go behind the last thing inside.
    if matches!(first, '[' | '{') && !node.is_null() {
        let (end, last) = last_inside(&saved.text, start)?;
        let comma = match last {
            '[' | '{' => "",
            ',' => " ",
            _ => ", ",
        };
        saved.text.insert_str(end, &format!("{comma}{}", flow(rest, items)));
        return Some(());
    }
    // Otherwise the items go below the last line of `node`. Its lines are those that are indented more than
    // its key, up to the end of the document. A list's dashes may also stand level with the key.
    let outer = key_line.and_then(line).map(|(_, text)| indent(text));
    let from = key_line.map_or(node.line as usize - 1, |number| number as usize);
    let in_list = matches!(node.value, Value::List(_));
    let inside: Vec<(usize, &str)> = (lines.get(from..)?.iter().copied())
        .filter(|(_, text)| !content(text).is_empty() && !content(text).starts_with('#'))
        .take_while(|(at, text)| {
            let below = |outer| {
                indent(text) > outer || (in_list && indent(text) == outer && content(text).starts_with('-'))
            };
            !is_marker(&saved.text, *at) && outer.is_none_or(below)
        })
        .collect();
    let depth = inside.first().map_or(outer.unwrap_or(0) + step, |(_, text)| indent(text));
    let (start, text) = inside.last().copied().or(key_line.and_then(line))?;
    saved.insert_lines(start + text.len(), &block(rest, items, depth, step));
    Some(())
}

fn content(line: &str) -> &str {
    line.trim_start_matches('\u{feff}').trim()
}

fn indent(line: &str) -> usize {
    line.trim_start_matches('\u{feff}').chars().take_while(|c| c.is_whitespace()).count()
}

/// Whether `at` lies on a line that starts with `---` or `...`, which part YAML documents.
fn is_marker(text: &str, at: usize) -> bool {
    let start = text[..at].rfind(['\r', '\n']).map_or(0, |end| end + 1);
    let line = text[start..].trim_start_matches('\u{feff}');
    line.starts_with("---") || line.starts_with("...")
}

/// The place behind the first `key:` from `from` on.
fn after_key(text: &str, from: usize, key: &str) -> Option<usize> {
    text[from..].match_indices(key).find_map(|(at, _)| {
        let after = text[from + at + key.len()..].trim_start_matches(['"', '\'', ' ']).strip_prefix(':')?;
        Some(text.len() - after.len())
    })
}

/// The characters from `from` on, without spaces and comments. Quoted text shows as its last quote.
fn significant(text: &str, from: usize) -> impl Iterator<Item = (usize, char)> {
    let mut chars = text[from..].char_indices().map(move |(at, c)| (from + at, c));
    let mut before = ' ';
    std::iter::from_fn(move || {
        loop {
            let (at, c) = chars.next()?;
            // A quote opens a string only at the start of a word. A `'` counts as such a start so that `''`,
            // the escape within single quotes, reads as one string that ends and another that begins.
            let starts_word = before.is_whitespace() || "[{,:'".contains(before);
            let after_space = std::mem::replace(&mut before, c).is_whitespace();
            match c {
                '#' if after_space => before = chars.find(|(_, c)| matches!(c, '\r' | '\n'))?.1,
                '"' | '\'' if starts_word => {
                    let mut escaped = false;
                    return chars.find(|(_, next)| {
                        let closes = *next == c && !escaped;
                        escaped = c == '"' && *next == '\\' && !escaped;
                        closes
                    });
                }
                _ if c.is_whitespace() || c == '\u{feff}' => before = ' ',
                _ => return Some((at, c)),
            }
        }
    })
}

/// The last character ahead of the bracket that closes the one at `open`, and the place behind it.
fn last_inside(text: &str, open: usize) -> Option<(usize, char)> {
    let mut depth = 0;
    let mut last = None;
    for (at, c) in significant(text, open) {
        depth += i32::from(matches!(c, '[' | '{')) - i32::from(matches!(c, ']' | '}'));
        if depth == 0 {
            return last;
        }
        last = Some((at + c.len_utf8(), c));
    }
    None
}

fn quoted(text: &str) -> String {
    Json::from(text).to_string()
}

/// The items below the keys of `path`, in YAML's bracket style: `"a": {"b": [items]}`.
fn flow(path: &[&str], items: &[Item]) -> String {
    match path {
        [] => join(items.iter().map(|item| inline(&item.value))),
        [key] => format!("{}: [{}]", quoted(key), flow(&[], items)),
        [key, rest @ ..] => format!("{}: {{{}}}", quoted(key), flow(rest, items)),
    }
}

/// The lines of the items below the keys of `path`. The first line is indented by `depth` spaces, and each
/// level by `step` more.
fn block(path: &[&str], items: &[Item], depth: usize, step: usize) -> Vec<String> {
    let pad = |level: usize| " ".repeat(depth + level * step);
    let keys = path.iter().enumerate().map(|(level, key)| format!("{}{}:", pad(level), scalar(key)));
    keys.chain(items.iter().map(|item| format!("{}{}", pad(path.len()), item.line()))).collect()
}

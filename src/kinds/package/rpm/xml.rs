//! A small way to read the XML of rpm repositories: [`walk`] shows each element to a closure, and builds no
//! tree.

use std::borrow::Cow;
use std::ops::Range;

use quick_xml::events::{BytesStart, Event};

use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

pub const PROLOG: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
const MAX_DEPTH: usize = 32;

/// An element that [`walk`] has just read to its end.
pub struct Element<'a, 'b> {
    tag: &'b BytesStart<'a>,
    /// The elements around it, outermost first, each with where it and its content start.
    around: &'b [(BytesStart<'a>, usize, usize)],
    content: &'a str,
    /// Its place in the document, tags included.
    pub range: Range<usize>,
}

impl<'a> Element<'a, '_> {
    /// Its name without a namespace: `entry` for `<rpm:entry>`.
    pub fn name(&self) -> &str {
        self.tag.local_name().into_inner()
    }

    /// The name of the element around it. Empty for the root.
    pub fn parent(&self) -> &str {
        self.around.last().map_or("", |(tag, ..)| tag.local_name().into_inner())
    }

    /// What is between its tags, trimmed and unescaped.
    pub fn text(&self) -> Cow<'a, str> {
        unescape(self.content.trim())
    }

    /// An attribute's value; empty if there is none.
    pub fn get(&self, name: &str) -> String {
        let attribute = self.tag.try_get_attribute(name).ok().flatten();
        attribute.map(|attribute| unescape(&attribute.value).into_owned()).unwrap_or_default()
    }
}

fn unescape(text: &str) -> Cow<'_, str> {
    quick_xml::escape::unescape(text).unwrap_or(text.into())
}

/// Text for an element or an attribute, without the control characters that XML forbids.
pub fn escape(text: &str) -> String {
    quick_xml::escape::escape(text)
        .replace(|character: char| character < ' ' && !"\t\n\r".contains(character), "")
}

/// Calls `visit` for each element, children before their parent. The outermost must be `root`.
pub fn walk<'a>(text: &'a str, root: &str, mut visit: impl FnMut(&Element<'a, '_>)) -> Result<()> {
    let mut reader = quick_xml::Reader::from_str(text);
    // The reader skips a byte order mark without counting it.
    let skipped = text.len() - text.strip_prefix('\u{feff}').unwrap_or(text).len();
    let mut around = Vec::new();
    loop {
        let before = reader.buffer_position() as usize + skipped;
        let broken = |cause: &str| {
            let line = text.bytes().take(before).filter(|byte| *byte == b'\n').count() + 1;
            Error::failed(format!("line {line}: {}", excerpt(cause, 120)))
        };
        let event = reader.read_event().map_err(|cause| broken(&cause.to_string()))?;
        let after = reader.buffer_position() as usize + skipped;
        let (tag, start, inner) = match event {
            Event::Start(_) if around.len() == MAX_DEPTH => {
                return Err(broken("elements are nested too deep"));
            }
            Event::Start(tag) => {
                around.push((tag, before, after));
                continue;
            }
            Event::Empty(tag) => (tag, before, before),
            Event::End(_) => around.pop().ok_or_else(|| broken("an end tag has no start"))?,
            Event::Eof => return Err(broken(&format!("it ends before `</{root}>`"))),
            _ => continue,
        };
        let content = text.get(inner..before).unwrap_or_default();
        let element = Element { tag: &tag, around: &around, content, range: start..after };
        if around.is_empty() && element.name() != root {
            return Err(broken(&format!("it holds `<{}>`, and not `<{root}>`", element.name())));
        }
        visit(&element);
        if around.is_empty() {
            return Ok(());
        }
    }
}

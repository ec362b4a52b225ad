//! Finds where in a YAML text each scalar is written, so that one can be changed and nothing else.
//!
//! The text must have passed [`super::documents`], which enforces the limits on depth and on aliases.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use serde_saphyr::granit_parser::{Event, Options, Parser, Span, StrInput};

/// A scalar, with its place in the text. An alias has the place of its anchor.
#[derive(Clone, Debug, PartialEq)]
pub struct Scalar {
    /// The key that it stands under, directly or as an item of a list. Empty if there is none.
    pub key: String,
    /// Without the space around it.
    pub text: String,
    /// Its bytes, with any quotes.
    pub range: Range<usize>,
}

/// The values of a text, by the line on which each starts.
#[derive(Default)]
pub struct Spans(HashMap<u32, Vec<Noted>>);

/// A scalar or a map that starts on some line. On one line, a map comes after the values in it.
struct Noted {
    key: String,
    role: Role,
    value: Rc<Spanned>,
}

/// What a value is to the list or map that has it.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Key,
    Item,
    Value,
}

/// A value, whose scalars know their places.
enum Spanned {
    Scalar(String, Range<usize>),
    List(Vec<Rc<Spanned>>),
    Map(Vec<(String, Rc<Spanned>)>),
}

impl Spans {
    /// Returns `None` if the text is not YAML.
    pub fn read(text: &str) -> Option<Self> {
        let mut options = Options::default();
        options.set_emit_comments(false);
        let events = Parser::new_from_str_with_options(text, options);
        let mut reader = SpanReader { events, anchors: HashMap::new(), spans: Self::default() };
        loop {
            match reader.event()? {
                (Event::StreamEnd { .. }, _) => return Some(reader.spans),
                (event, span) if event.is_node() => drop(reader.value(event, span, "", Role::Value)?),
                _ => {}
            }
        }
    }

    /// The values that start on `line` and have a `wanted` scalar, each as all its scalars. They are the outermost
    /// items of lists, or if there are none, the innermost other values.
    pub fn holding(&self, line: u32, wanted: impl Fn(&Scalar) -> bool) -> Vec<Vec<Scalar>> {
        let Some(noted) = self.0.get(&line) else { return Vec::new() };
        let items = apart(noted.iter().rev().filter(|noted| noted.role == Role::Item), &wanted);
        if items.is_empty() { apart(noted.iter(), &wanted) } else { items }
    }
}

/// The scalars of each value that has a `wanted` one, and shares no such scalar with a value before it.
fn apart<'a>(values: impl Iterator<Item = &'a Noted>, wanted: impl Fn(&Scalar) -> bool) -> Vec<Vec<Scalar>> {
    let mut taken = HashSet::new();
    let mut kept = Vec::new();
    for noted in values {
        let mut scalars = Vec::new();
        noted.value.collect(&noted.key, &mut scalars);
        let places = Vec::from_iter(scalars.iter().filter(|one| wanted(one)).map(|one| one.range.start));
        if !places.is_empty() && places.iter().all(|place| !taken.contains(place)) {
            taken.extend(places);
            kept.push(scalars);
        }
    }
    kept
}

impl Spanned {
    fn collect(&self, key: &str, scalars: &mut Vec<Scalar>) {
        match self {
            Self::Scalar(text, range) => {
                scalars.push(Scalar { key: key.to_owned(), text: text.clone(), range: range.clone() });
            }
            Self::List(items) => {
                for item in items {
                    item.collect(key, scalars);
                }
            }
            Self::Map(entries) => {
                for (key, value) in entries {
                    value.collect(key, scalars);
                }
            }
        }
    }

    /// The entries that this value gives to a map that has it under the merge key `<<`.
    fn inherited(&self) -> Vec<(String, Rc<Self>)> {
        match self {
            Self::Scalar(..) => Vec::new(),
            Self::List(maps) => maps.iter().flat_map(|map| map.inherited()).collect(),
            Self::Map(entries) => entries.clone(),
        }
    }
}

/// Builds [`Spans`] from the parser's events.
struct SpanReader<'a> {
    events: Parser<'a, StrInput<'a>>,
    /// Each anchor's value, and the line on which that starts.
    anchors: HashMap<usize, (u32, Rc<Spanned>)>,
    spans: Spans,
}

impl<'a> SpanReader<'a> {
    fn event(&mut self) -> Option<(Event<'a>, Span)> {
        self.events.next_event()?.ok()
    }

    /// Reads the value that `event` starts, and notes it under its line unless it is a key or a list.
    fn value(&mut self, event: Event<'a>, span: Span, key: &str, role: Role) -> Option<Rc<Spanned>> {
        let anchor = event.anchor_id();
        let mut line = span.start.line() as u32;
        let value = match event {
            Event::Alias { anchor_id, .. } => {
                let (anchored_at, value) = self.anchors.get(&anchor_id)?.clone();
                line = anchored_at;
                value
            }
            Event::Scalar { value, .. } => {
                Rc::new(Spanned::Scalar(value.trim().to_owned(), span.byte_range().unwrap_or_default()))
            }
            Event::SequenceStart { .. } => Rc::new(self.list(key)?),
            _ => Rc::new(self.map()?),
        };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, (line, value.clone()));
        }
        if role != Role::Key && !matches!(*value, Spanned::List(_)) {
            let noted = Noted { key: key.to_owned(), role, value: value.clone() };
            self.spans.0.entry(line).or_default().push(noted);
        }
        Some(value)
    }

    fn list(&mut self, key: &str) -> Option<Spanned> {
        let mut items = Vec::new();
        loop {
            let (event, span) = self.event()?;
            if !event.is_node() {
                return Some(Spanned::List(items));
            }
            items.push(self.value(event, span, key, Role::Item)?);
        }
    }

    fn map(&mut self) -> Option<Spanned> {
        let mut entries = Vec::new();
        let mut inherited = Vec::new();
        loop {
            let (event, span) = self.event()?;
            if !event.is_node() {
                break;
            }
            let key = self.value(event, span, "", Role::Key)?;
            let Spanned::Scalar(key, _) = &*key else { return None };
            let (event, span) = self.event()?;
            let value = self.value(event, span, key, Role::Value)?;
            if key == "<<" {
                inherited.extend(value.inherited());
            } else {
                entries.push((key.clone(), value));
            }
        }
        // The map's own keys win over inherited ones, and an earlier inherited key over a later one.
        for (key, value) in inherited {
            if entries.iter().all(|(taken, _)| *taken != key) {
                entries.push((key, value));
            }
        }
        Some(Spanned::Map(entries))
    }
}

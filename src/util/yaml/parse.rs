//! Builds [`Node`] trees from the YAML parser's events. The input may be hostile, so there are limits on
//! depth, on memory, and on how much aliases may copy.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, StrInput};

use super::{At, Node, Value};
use crate::util::error::{Code, Error, Origin, Result};
use crate::util::wording::excerpt;

const MAX_DEPTH: usize = 128;
/// Anchors and aliases may copy this much in a file, and as much again as the file's own size.
const ALIAS_BYTES: usize = 32 << 20;

/// The most memory for one document's tree.
const MAX_TREE: usize = 208 << 20;
/// An estimate of the allocator's overhead for one node.
const NODE_OVERHEAD: usize = 24;
/// Once a tree takes this much memory, [`each_document`] hands over the resources of a list one by one.
const SPLIT_FROM: usize = 8 << 20;

/// What to do when a map has the same key twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Duplicates {
    Refuse,
    /// Both stay, and [`Node::get`] gives the last, as Kubernetes reads them.
    Keep,
}

/// The documents of a YAML or JSON text, one at a time. Nothing follows an error.
pub fn documents<'a>(
    text: &'a str,
    file: &str,
    duplicates: Duplicates,
) -> impl Iterator<Item = Result<Node>> + use<'a> {
    pruned(text, file, duplicates, |_, _| true)
}

/// Like [`documents`], but keeps only the keys for which `wanted(depth, key)` holds. The outermost node has
/// depth 0.
pub fn pruned<'a>(
    text: &'a str,
    file: &str,
    duplicates: Duplicates,
    wanted: fn(usize, &str) -> bool,
) -> impl Iterator<Item = Result<Node>> + use<'a> {
    let mut builder = Some(Builder { wanted, ..Builder::new(text, file, duplicates) });
    std::iter::from_fn(move || {
        let document = builder.as_mut()?.document().transpose();
        if !matches!(document, Some(Ok(_))) {
            builder = None;
        }
        document
    })
}

/// Passes each document to `take`.
///
/// To save memory in a large list, Kubernetes resources are taken out of its `items` and passed on their
/// own, before the list.
pub fn each_document(text: &str, file: &str, mut take: impl FnMut(Node)) -> Result<()> {
    let mut builder = Builder { take: Some(&mut take), ..Builder::new(text, file, Duplicates::Keep) };
    while let Some(document) = builder.document()? {
        if let Some(take) = &mut builder.take {
            take(document);
        }
    }
    Ok(())
}

/// Builds one document's tree after another from the parser's events.
struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    text: &'a str,
    file: Arc<str>,
    duplicates: Duplicates,
    wanted: fn(usize, &str) -> bool,
    anchors: HashMap<usize, Node>,
    /// How many more bytes anchors and aliases may copy.
    alias_budget: usize,
    /// The memory of the document's tree so far.
    held: usize,
    /// Receives the resources that are split off a large list.
    take: Option<&'a mut dyn FnMut(Node)>,
    /// The last key of the outermost map was `items`.
    in_items: bool,
}

impl<'a> Builder<'a> {
    fn new(text: &'a str, file: &str, duplicates: Duplicates) -> Self {
        let mut options = Options::default();
        options.set_emit_comments(false);
        Self {
            events: Parser::new_from_str_with_options(text, options),
            text,
            file: file.into(),
            duplicates,
            wanted: |_, _| true,
            anchors: HashMap::new(),
            alias_budget: ALIAS_BYTES + text.len(),
            held: 0,
            take: None,
            in_items: false,
        }
    }

    fn invalid(&self, line: u32, message: impl Into<String>) -> Error {
        Origin::new(self.file.clone(), line).invalid(message)
    }

    fn too_deep(&self, line: u32) -> Error {
        self.invalid(line, format!("YAML is nested deeper than the limit of {MAX_DEPTH}"))
            .with_code(Code::PastLimit)
    }

    fn event(&mut self) -> Result<(Event<'a>, u32)> {
        match self.events.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.line() as u32)),
            None => Err(self.invalid(0, "not valid YAML: it ends too early")),
            Some(Err(cause)) => {
                let line = cause.marker().line();
                let cause = cause.info().to_string();
                if cause.contains("recursion limit") {
                    return Err(self.too_deep(line as u32));
                }
                let typed = self.text.lines().nth(line.saturating_sub(1)).unwrap_or("");
                let hint = if typed.contains('\t') {
                    "indent with spaces, not tabs"
                } else if typed.contains("${") || typed.contains("{{") {
                    "put quotes around a value that has `{` in it"
                } else {
                    "check the indentation, quotes and brackets on this line and the one before"
                };
                Err(self.invalid(line as u32, format!("not valid YAML: {cause}")).hint(hint))
            }
        }
    }

    fn document(&mut self) -> Result<Option<Node>> {
        self.anchors.clear();
        self.held = 0;
        self.in_items = false;
        loop {
            match self.event()? {
                (Event::StreamEnd { .. }, _) => return Ok(None),
                (event, line) if event.is_node() => return self.node(event, line, 0).map(Some),
                _ => {}
            }
        }
    }

    fn node(&mut self, event: Event<'a>, line: u32, depth: usize) -> Result<Node> {
        let anchor = event.anchor_id();
        let mut quoted = false;
        let value = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, line, depth),
            Event::Scalar { value, style, tag, .. } => {
                quoted = !matches!(style, ScalarStyle::Plain { .. })
                    || tag.is_some_and(|tag| tag.suffix() == "str");
                let null = !quoted && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                if null { Value::Null } else { Value::Text(value.into_owned()) }
            }
            _ if depth >= MAX_DEPTH => return Err(self.too_deep(line)),
            Event::SequenceStart { .. } => {
                // Resources may be split off a list that is the whole document, or its `items`. A list with
                // an anchor must stay whole for its aliases.
                self.list(depth, anchor.is_none() && (depth == 0 || (depth == 1 && self.in_items)))?
            }
            _ => self.map(depth)?,
        };
        let node = Node { line, value, quoted };
        self.hold(size_of::<Node>() + NODE_OVERHEAD + node.text().map_or(0, str::len), line)?;
        if let Some(anchor) = anchor {
            self.charge(weigh(&node).0, line)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    /// Reads a list's items. With `may_split`, once the tree is large, each Kubernetes resource goes to
    /// `take` in place of the list, and its memory no longer counts.
    fn list(&mut self, depth: usize, may_split: bool) -> Result<Value> {
        let mut items = Vec::new();
        let mut before = self.held;
        while let Some(item) = self.child(depth)? {
            let is_resource = || item.get("apiVersion").is_some() && item.text_at("kind").is_some();
            match self.take.as_mut().filter(|_| may_split && self.held > SPLIT_FROM && is_resource()) {
                Some(take) => {
                    take(item);
                    self.held = before;
                }
                None => items.push(item),
            }
            before = self.held;
        }
        items.shrink_to_fit();
        Ok(Value::List(items))
    }

    /// Counts memory against the limit for one document's tree.
    fn hold(&mut self, bytes: usize, line: u32) -> Result<()> {
        self.held += bytes;
        if self.held <= MAX_TREE {
            return Ok(());
        }
        let limit = crate::util::wording::size(MAX_TREE as u64);
        Err(self
            .invalid(
                line,
                format!("by this line, one YAML document takes more than the limit of {limit} of memory"),
            )
            .hint("split it into several documents or files")
            .with_code(Code::PastLimit))
    }

    /// The next node in a list or map, or `None` at its end.
    fn child(&mut self, depth: usize) -> Result<Option<Node>> {
        let (event, line) = self.event()?;
        event.is_node().then(|| self.node(event, line, depth + 1)).transpose()
    }

    fn alias(&mut self, anchor: usize, line: u32, depth: usize) -> Result<Node> {
        let (bytes, height) = match self.anchors.get(&anchor) {
            Some(node) => weigh(node),
            None => return Err(self.invalid(line, "this alias stands inside its own anchor")),
        };
        if depth + height > MAX_DEPTH {
            return Err(self.too_deep(line));
        }
        self.charge(bytes, line)?;
        Ok(self.anchors[&anchor].clone())
    }

    /// Counts a copy for an anchor or an alias against both limits.
    fn charge(&mut self, bytes: usize, line: u32) -> Result<()> {
        self.alias_budget = self.alias_budget.checked_sub(bytes).ok_or_else(|| {
            let limit = crate::util::wording::size(ALIAS_BYTES as u64);
            self.invalid(line, format!("YAML aliases blow the file up by more than the limit of {limit}"))
                .with_code(Code::PastLimit)
        })?;
        self.hold(bytes, line)
    }

    fn map(&mut self, depth: usize) -> Result<Value> {
        let mut entries = Vec::new();
        let mut merged = Vec::new();
        loop {
            let before = self.held;
            let Some(key) = self.child(depth)? else { break };
            if depth == 0 {
                self.in_items = key.text() == Some("items");
            }
            let Some(node) = self.child(depth)? else { break };
            let name = match key.value {
                Value::Text(name) => name,
                Value::Null => "null".to_owned(),
                _ => {
                    return Err(self
                        .invalid(key.line, "a key here is a list or a map, not text")
                        .hint("if `{{ … }}` is a template, render it first"));
                }
            };
            match (name.as_str(), node.value) {
                // `<<` is YAML's merge key: the map inherits the entries of the map, or list of maps, under
                // it.
                ("<<", Value::Map(inherited)) => merged.extend(inherited),
                // A list of anything else cannot be merged. It stays a key, which a list's reader refuses.
                ("<<", Value::List(maps))
                    if maps.iter().all(|map| matches!(map.value, Value::Map(_) | Value::Null)) =>
                {
                    merged.extend(maps.iter().flat_map(Node::entries).cloned());
                }
                // The value is dropped, so its memory no longer counts.
                (name, _) if !(self.wanted)(depth, name) => self.held = before,
                (_, value) => entries.push((At::new(key.line, name), Node { value, ..node })),
            }
        }
        if self.duplicates == Duplicates::Refuse {
            let mut first = HashMap::new();
            for (key, _) in &entries {
                if let Some(line) = first.insert(key.value.trim(), key.line) {
                    let message =
                        format!("duplicate key `{}`, first on line {line}", excerpt(&key.value, 80));
                    return Err(self.invalid(key.line, message).hint("join the two into one"));
                }
            }
        }
        if !merged.is_empty() {
            // The map's own keys win over inherited ones, and an earlier inherited key over a later one.
            let mut taken: HashSet<String> = entries.iter().map(|(key, _)| key.value.clone()).collect();
            entries.extend(merged.into_iter().filter(|(key, _)| taken.insert(key.value.clone())));
        }
        entries.shrink_to_fit();
        Ok(Value::Map(entries))
    }
}

/// The memory that a copy of the node takes, and how many levels it has.
fn weigh(node: &Node) -> (usize, usize) {
    let own = size_of::<Node>() + node.text().map_or(0, str::len);
    let keyed = node.entries().iter().map(|(key, child)| (size_of_val(key) + key.value.len(), child));
    let children = node.items().iter().map(|child| (0, child)).chain(keyed);
    children.fold((own, 0), |(bytes, height), (key, child)| {
        let (more, below) = weigh(child);
        (bytes + key + more, height.max(below + 1))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Result<Vec<Node>> {
        documents(text, "a.yml", Duplicates::Refuse).collect()
    }

    #[test]
    fn scalars_stay_text_and_merge_keys_yield_to_own_keys() {
        let documents = parse("base: &b {v: 3.20, w: 1}\nuse:\n  <<: *b\n  w: 010\n---\n[]").unwrap();
        let used = documents[0].get("use").unwrap();
        assert_eq!((used.text_at("v"), used.text_at("w")), (Some("3.20"), Some("010")));
        assert_eq!(used.get("w").unwrap().line, 4);
        assert_eq!(documents.len(), 2);
    }

    #[test]
    fn a_pruned_key_is_gone_at_its_depth_only_and_its_anchor_still_holds() {
        let text = "a: {drop: &x 1, keep: *x}\ndrop: 2";
        let mut read = pruned(text, "", Duplicates::Keep, |depth, key| (depth, key) != (1, "drop"));
        let read = read.next().unwrap().unwrap();
        assert_eq!(["a.drop", "a.keep", "drop"].map(|path| read.word(path)), [None, Some("1"), Some("2")]);
    }

    #[test]
    fn a_large_list_is_given_a_resource_at_a_time_and_a_dense_document_is_refused() {
        let item = format!("- {{apiVersion: v1, kind: Pod, note: {}}}\n", "x".repeat(1 << 20));
        let text = format!("items:\n{}- other\nkind: List", item.repeat(10));
        let mut counts = Vec::new();
        each_document(&text, "", |document| counts.push(document.at("items").items().len())).unwrap();
        assert_eq!(counts, [0, 0, 0, 8]);

        let error = each_document(&format!("[{}]", "a,".repeat(4 << 20)), "a.yml", drop).unwrap_err();
        assert_eq!(error.code, Some(Code::PastLimit));
    }

    #[test]
    fn a_duplicate_key_names_both_lines() {
        let error = parse("a: 1\nb: 2\na: 3").unwrap_err();
        assert_eq!(error.to_string(), "a.yml:3: duplicate key `a`, first on line 1");
    }

    #[test]
    fn nesting_stops_at_the_limit() {
        let nested = |depth: usize| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(parse(&nested(128)).is_ok());
        for text in [nested(129), nested(100_000), "- ".repeat(1000)] {
            assert!(parse(&text).unwrap_err().message.contains("limit of 128"));
        }
    }

    #[test]
    fn an_alias_bomb_is_refused() {
        let mut text = "a0: &a0 [lol]\n".to_owned();
        for level in 1..20 {
            text += &format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
        }
        assert!(parse(&text).unwrap_err().message.contains("aliases"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_is_read_or_refused_with_its_place(text in "[a&*<:\\[\\]{},'\"|>#?!\n\t -]{0,40}") {
            if let Err(error) = parse(&text) {
                prop_assert!(error.origin.is_some());
            }
        }

        #[test]
        fn written_text_reads_back(text in "[ -~]{0,200}") {
            let written = crate::util::yaml::to_string(&[&text]).unwrap();
            let read = parse(&written).unwrap();
            prop_assert_eq!(read[0].items()[0].text(), Some(&*text));
        }
    }
}

//! What the readers of other tools' YAML share: checked access to a tree, and warnings with lines.

use serde::de::DeserializeOwned;

use crate::model::platform::Arch;
use crate::util::error::{Error, Origin, Result};
use crate::util::wording::{excerpt, nearest};
use crate::util::yaml::{self, At, Node, Value};

/// Reads values from one file of another tool, and collects the warnings about it.
pub struct Reader<'a> {
    pub file: &'a str,
    pub warnings: &'a mut Vec<(Origin, String)>,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a str, warnings: &'a mut Vec<(Origin, String)>) -> Self {
        Self { file, warnings }
    }

    pub fn at(&self, line: u32) -> Origin {
        Origin::new(self.file, line)
    }

    pub fn warn(&mut self, line: u32, message: impl Into<String>) {
        self.warnings.push((self.at(line), message.into()));
    }

    /// Warns that something in the file has no counterpart in a stowage list.
    pub fn leave_out(&mut self, line: u32, what: &str, why: &str) {
        self.warn(line, format!("{what} is left out: {why}"));
    }

    /// Warns if a document lacks the key that holds its entries, as it does when that is indented too far.
    pub fn expect(&mut self, document: &Node, key: &str) {
        if document.get(key).is_none() {
            self.warn(
                document.line,
                format!("this document has no `{key}:` at its top, so it asks for nothing"),
            );
        }
    }

    /// The value under `key`, or the default if it has none.
    pub fn get<T: DeserializeOwned + Default>(&self, node: &Node, key: &str) -> Result<T> {
        let value = node.get(key).filter(|value| !value.is_null());
        value.map_or_else(|| Ok(T::default()), |value| yaml::from_node(value, self.file))
    }

    /// The text under `key`, unless it is empty.
    pub fn text(&self, node: &Node, key: &str) -> Result<Option<At<String>>> {
        Ok(Some(self.get::<At<String>>(node, key)?).filter(|text| !text.is_empty()))
    }

    pub fn required(&self, node: &Node, key: &str) -> Result<At<String>> {
        self.text(node, key)?.ok_or_else(|| {
            self.at(node.line)
                .invalid(format!("this entry has no `{key}:`"))
                .hint("check its spelling and indentation")
        })
    }

    /// The list under `key`, which is empty if the key is missing.
    pub fn items<'n>(&self, node: &'n Node, key: &str) -> Result<&'n [Node]> {
        match node.get(key) {
            Some(value) if !matches!(value.value, Value::List(_) | Value::Null) => {
                Err(self.misshapen(value, &format!("a list under `{key}:`")))
            }
            value => Ok(value.map_or(&[], Node::items)),
        }
    }

    /// The keys and values of a mapping. Null and `[]` count as an empty mapping.
    pub fn entries<'n>(&self, node: &'n Node) -> Result<&'n [(At<String>, Node)]> {
        match &node.value {
            Value::Text(_) => Err(self.misshapen(node, "`key: value` lines")),
            Value::List(items) if !items.is_empty() => Err(self.misshapen(node, "`key: value` lines")),
            _ => Ok(node.entries()),
        }
    }

    fn misshapen(&self, node: &Node, expected: &str) -> Error {
        self.at(node.line)
            .invalid(format!("expected {expected}"))
            .hint("check the indentation and the dashes")
    }

    /// Warns of the keys of `node` that stowage does not use.
    ///
    /// `known` has the keys that need no warning, joined by spaces. `lost` has those that the other tool
    /// knows and stowage has no counterpart for, each group with the reason to give; they get a warning only
    /// if they are set. Any other key is reported as unknown.
    pub fn keys(&mut self, node: &Node, known: &str, lost: &[(&str, &str)]) -> Result<()> {
        for (key, value) in self.entries(node)? {
            let has = |names: &str| names.split(' ').any(|name| name == key.as_str());
            if has(known) || key.starts_with(ANCHORS) {
                continue;
            }
            let what = format!("`{}`", excerpt(key, 80));
            match lost.iter().find(|(names, _)| has(names)) {
                Some((_, why)) if is_set(value) => self.leave_out(key.line, &what, why),
                Some(_) => {}
                None => match nearest(key, &known.split(' ').collect::<Vec<_>>()) {
                    Some(near) => {
                        self.leave_out(key.line, &what, &format!("unknown key; did you mean `{near}`?"))
                    }
                    None => self.leave_out(key.line, &what, "unknown key"),
                },
            }
        }
        Ok(())
    }

    /// The architecture that an entry is limited to. For a platform that stowage does not support, it warns
    /// and returns `None`.
    pub fn arch(&mut self, platform: &At<String>) -> Option<At<String>> {
        let what = format!("what is for `{}`", excerpt(platform, 60));
        match platform.parse::<Arch>() {
            Ok(arch) => {
                if !Arch::DEFAULT.contains(&arch) {
                    self.warn(platform.line, format!("{what} is fetched only with --arch {arch}"));
                }
                Some(At::new(platform.line, arch.name().into()))
            }
            Err(_) => {
                self.leave_out(platform.line, &what, "stowage does not fetch for that platform");
                None
            }
        }
    }
}

/// The node under `key`, which is null if there is none.
pub fn child<'n>(node: &'n Node, key: &str) -> &'n Node {
    static NULL: Node = Node::NULL;
    node.get(key).unwrap_or(&NULL)
}

/// Whether a value asks for anything: it is not null, empty or `false`.
fn is_set(node: &Node) -> bool {
    match &node.value {
        Value::Null => false,
        Value::Text(text) => !text.is_empty() && !text.eq_ignore_ascii_case("false"),
        Value::List(items) => !items.is_empty(),
        Value::Map(entries) => !entries.is_empty(),
    }
}

/// A path or URL for a message, without a password or a query.
pub fn shown(text: &str) -> String {
    format!("`{}`", excerpt(text, 200))
}

/// Why a file on the same disk is left out.
pub const LOCAL: &str = "it is local, and stowage fetches only from servers";

/// Keys with this prefix are skipped, since by custom they only hold YAML anchors.
pub const ANCHORS: &str = "x-";

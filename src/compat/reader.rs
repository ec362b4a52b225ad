//! What the readers of other tools' YAML share: checked access to a tree, and notes of what is not carried over.
//!
//! What a client may need is *left out*, which fails preflight. A setting that no client depends on is *passed
//! over*, with a warning.

use serde::de::DeserializeOwned;

use crate::model::platform::Arch;
use crate::plan::left_out::LeftOut;
use crate::util::error::{Error, Origin, Result};
use crate::util::wording::{excerpt, nearest};
use crate::util::yaml::{self, At, Node, Value};

/// Reads values from one file of another tool, and collects what is not carried over.
pub struct Reader<'a> {
    pub file: &'a str,
    pub warnings: &'a mut Vec<(Origin, String)>,
    /// The caller moves these into the list that it makes.
    pub left_out: Vec<At<LeftOut>>,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a str, warnings: &'a mut Vec<(Origin, String)>) -> Self {
        Self { file, warnings, left_out: Vec::new() }
    }

    pub fn at(&self, line: u32) -> Origin {
        Origin::new(self.file, line)
    }

    pub fn warn(&mut self, line: u32, message: impl Into<String>) {
        self.warnings.push((self.at(line), message.into()));
    }

    /// Warns of a setting that has no counterpart in a stowage list, and that no client depends on.
    pub fn pass_over(&mut self, line: u32, what: &str, why: &str) {
        self.warn(line, format!("{what} is left out: {why}"));
    }

    /// Notes something that a client may need and no entry fetches. A waiver matches it by `name`.
    pub fn leave_out(&mut self, line: u32, name: &str, why: &str) {
        let entry = LeftOut { name: excerpt(name, 300), reason: why.to_owned(), ..LeftOut::default() };
        self.left_out.push(At::new(line, entry));
    }

    /// Leaves out what `key` asks for, if `node` sets it. `owner` is the name of the entry or the component.
    pub fn leave_out_key(&mut self, node: &Node, key: &str, owner: &str, why: &str) {
        if let Some((key, _)) =
            node.entries().iter().find(|(name, value)| name.as_str() == key && is_set(value))
        {
            self.leave_out(key.line, &format!("{} of {owner}", key.value), why);
        }
    }

    /// Notes that a document lacks the key that holds its entries, as it does when that is indented too far.
    pub fn expect(&mut self, document: &Node, key: &str) {
        if document.get(key).is_none() {
            let why = format!("this document has no `{key}:` at its top; check its indentation");
            self.leave_out(document.line, &format!("{key} of {}", super::files::stem(self.file)), &why);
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

    /// Reports the keys of `node` that stowage does not use.
    ///
    /// `known` has the keys that need no warning, joined by spaces. `lost` has those that the other tool
    /// knows and stowage has no counterpart for, each group with the reason to give; they get a warning only
    /// if they are set. Any other key is unknown. It may ask for anything, so it is left out.
    pub fn keys(&mut self, node: &Node, known: &str, lost: &[(&str, &str)]) -> Result<()> {
        for (key, value) in self.entries(node)? {
            let has = |names: &str| names.split(' ').any(|name| name == key.as_str());
            if has(known) || key.starts_with(ANCHORS) {
                continue;
            }
            let what = format!("`{}`", excerpt(key, 80));
            match lost.iter().find(|(names, _)| has(names)) {
                Some((_, why)) if is_set(value) => self.pass_over(key.line, &what, why),
                Some(_) => {}
                None => {
                    let why = match nearest(key, &known.split(' ').collect::<Vec<_>>()) {
                        Some(near) => format!("unknown key; did you mean `{near}`?"),
                        None => "unknown key".to_owned(),
                    };
                    if is_set(value) {
                        self.leave_out(key.line, &format!("key {}", key.value), &why);
                    } else {
                        self.pass_over(key.line, &what, &why);
                    }
                }
            }
        }
        Ok(())
    }

    /// The architecture that the entry or component `name` is limited to. For a platform that stowage does
    /// not support, it is left out and the result is `None`.
    pub fn arch(&mut self, platform: &At<String>, name: &str) -> Option<At<String>> {
        let name = excerpt(&format!("{name} for {}", platform.value), 300);
        let Ok(arch) = platform.parse::<Arch>() else {
            self.leave_out(platform.line, &name, "stowage does not fetch for that platform");
            return None;
        };
        if !Arch::DEFAULT.contains(&arch) {
            let reason =
                format!("it is fetched only with --arch {arch}, or with {arch} under `architectures:`");
            let entry = LeftOut { name, reason, until_arch_is_chosen: true, ..LeftOut::default() };
            self.left_out.push(At::new(platform.line, entry));
        }
        Some(At::new(platform.line, arch.name().into()))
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

/// Why an image that only a local daemon has is left out.
pub const IN_DAEMON: &str = "it is in a Docker daemon; use `docker save` and `stowage import`";

/// Keys with this prefix are skipped, since by custom they only hold YAML anchors.
pub const ANCHORS: &str = "x-";

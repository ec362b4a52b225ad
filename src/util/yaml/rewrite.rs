//! Builds and changes [`Node`] trees, and writes them as YAML or through serde.
//!
//! A node keeps every scalar as text, but the program that reads the output, such as Helm, tells the number
//! `1.10` from the string `"1.10"`. So each scalar is written with quotes or without, as it was read.

use serde::{Serialize, Serializer};

use super::{At, Node, Value};

impl Node {
    /// A scalar that stays a string, even if it looks like a number or a boolean.
    pub fn string(text: impl Into<String>) -> Self {
        Self { line: 0, value: Value::Text(text.into()), quoted: true }
    }

    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::new(
            0,
            Value::Map(entries.into_iter().map(|(key, node)| (At::new(0, key.into()), node)).collect()),
        )
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::new(0, Value::List(items.into_iter().collect()))
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Value::Map(entries) = &mut self.value else { return None };
        entries.iter_mut().rfind(|(name, _)| name.value == key).map(|(_, node)| node)
    }

    pub fn items_mut(&mut self) -> &mut [Self] {
        match &mut self.value {
            Value::List(items) => items,
            _ => &mut [],
        }
    }

    /// Sets `key` to `node`, or removes the key if `node` is null. A value that is not a map becomes one.
    pub fn set(&mut self, key: &str, node: Self) {
        let mut entries = match std::mem::replace(&mut self.value, Value::Null) {
            Value::Map(entries) => entries,
            _ => Vec::new(),
        };
        entries.retain(|(name, _)| name.value != key);
        entries.extend((!node.is_null()).then(|| (At::new(self.line, key.into()), node)));
        self.value = Value::Map(entries);
    }

    /// Adds to the list under `key`.
    pub fn append(&mut self, key: &str, more: impl IntoIterator<Item = Self>) {
        let items = Vec::from_iter(self.get(key).map_or(&[][..], Self::items).iter().cloned().chain(more));
        if !items.is_empty() {
            self.set(key, Self::list(items));
        }
    }

    /// Calls `change` on every text in the tree, including the keys of maps.
    pub fn each_text(&mut self, change: &mut impl FnMut(&mut Self)) {
        match &mut self.value {
            Value::Null => {}
            Value::Text(_) => change(self),
            Value::List(items) => {
                for item in items {
                    item.each_text(change);
                }
            }
            Value::Map(entries) => {
                for (key, child) in entries {
                    let mut name = Self::string(std::mem::take(&mut key.value));
                    change(&mut name);
                    key.value = name.text().unwrap_or_default().to_owned();
                    child.each_text(change);
                }
            }
        }
    }

    /// Writes the node as a YAML document. A scalar that could be a number or a boolean keeps its quotes,
    /// or its lack of them.
    pub fn to_yaml(&self) -> String {
        let mut out = String::new();
        // A scalar, a list or an empty map is written on one line.
        if self.entries().is_empty() {
            self.flow(&mut out);
            out.push('\n');
        }
        // The outermost map is in block style, since some readers take a leading `{` for JSON.
        for (key, child) in self.entries() {
            out += &format!("{}: ", quote(key));
            child.flow(&mut out);
            out.push('\n');
        }
        out
    }

    /// Appends the node in flow style, on one line.
    fn flow(&self, out: &mut String) {
        // Only such text is safe without quotes inside brackets. It covers numbers and booleans.
        let simple = |text: &str| {
            text.contains(|c: char| c.is_ascii_alphanumeric())
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.+-".contains(&byte))
        };
        match &self.value {
            Value::Null => out.push_str("null"),
            Value::Text(text) if !self.quoted && simple(text) => out.push_str(text),
            Value::Text(text) => out.push_str(&quote(text)),
            Value::List(items) => {
                out.push('[');
                for item in items {
                    item.flow(out);
                    out.push_str(", ");
                }
                out.push(']');
            }
            Value::Map(entries) => {
                out.push('{');
                for (key, child) in entries {
                    *out += &format!("{}: ", quote(key));
                    child.flow(out);
                    out.push_str(", ");
                }
                out.push('}');
            }
        }
    }
}

/// Text in double quotes. YAML reads a JSON string as the same text.
fn quote(text: &str) -> String {
    crate::util::harmless::printable_json(&serde_json::Value::from(text).to_string()).into_owned()
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.value {
            Value::Null => serializer.serialize_unit(),
            // Text that had no quotes, and that JSON reads as a number or a boolean, becomes one.
            Value::Text(text) => match serde_json::from_str::<serde_json::Value>(text) {
                Ok(typed) if !self.quoted && (typed.is_number() || typed.is_boolean()) => {
                    typed.serialize(serializer)
                }
                _ => serializer.serialize_str(text),
            },
            Value::List(items) => serializer.collect_seq(items),
            Value::Map(entries) => serializer.collect_map(entries.iter().map(|(key, child)| (key, child))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::first;
    use super::*;

    #[test]
    fn a_number_stays_a_number_and_text_stays_text() {
        let read = first("a: 1.10\nb: '1.10'\nc: [yes, !!str 3, ~, x y]\nd: {}", "");
        assert_eq!(
            read.unwrap().to_yaml(),
            "\"a\": 1.10\n\"b\": \"1.10\"\n\"c\": [yes, \"3\", null, \"x y\", ]\n\"d\": {}\n"
        );
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_text_reads_back(key in "\\PC{0,20}", text in "(?s).{0,40}") {
            proptest::prop_assume!(key != "<<");
            let read = first(&Node::map([(&*key, Node::list([Node::string(&text)]))]).to_yaml(), "").unwrap();
            assert_eq!(read.get(&key).unwrap().items()[0].text(), Some(&*text));
        }
    }
}

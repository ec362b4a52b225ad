//! Reads a tree into serde types, so that every error has its line.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, Deserialize, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use super::{Node, Value};
use crate::util::error::{Error, Origin, Result};

/// Deserializes a node. `file` is for messages.
///
/// Text is trimmed. A null reads as an empty list or map, and a single value reads as a list of one.
pub fn from_node<T: DeserializeOwned>(node: &Node, file: &str) -> Result<T> {
    T::deserialize(Reader(node)).map_err(|failure| {
        let failure = failure.on(node.line);
        failure.error.at(Origin::new(file, failure.line))
    })
}

/// A value with the line that it stood on. It is written and compared as the value alone.
#[derive(Clone, Debug, Default)]
pub struct At<T> {
    pub line: u32,
    pub value: T,
}

impl<T> At<T> {
    pub fn new(line: u32, value: T) -> Self {
        Self { line, value }
    }
}

impl<T: PartialEq> PartialEq for At<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T> std::ops::Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: serde::Serialize> serde::Serialize for At<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value.serialize(serializer)
    }
}

impl<T: schemars::JsonSchema> schemars::JsonSchema for At<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        generator.subschema_for::<T>()
    }
}

/// serde has no way to ask for a line. So [`At`] asks for a newtype of this name, and [`Reader`] answers with
/// a map of one entry, from the line to the value.
const WITH_LINE: &str = "$with_line";

impl<'de, T: Deserialize<'de>> Deserialize<'de> for At<T> {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct WithLine<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for WithLine<T> {
            type Value = At<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a value")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<At<T>, A::Error> {
                Ok(At { line: map.next_key()?.unwrap_or(0), value: map.next_value()? })
            }
        }
        deserializer.deserialize_newtype_struct(WITH_LINE, WithLine(PhantomData))
    }
}

/// A [`Node`] inside a typed value asks for a newtype of this name. [`Reader`] answers with the subtree as
/// YAML text, which is parsed again.
const WHOLE: &str = "$whole";

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Whole;
        impl Visitor<'_> for Whole {
            type Value = Node;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a value")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
                super::first(text, "").map_err(|error| E::custom(error.message))
            }
        }
        deserializer.deserialize_newtype_struct(WHOLE, Whole)
    }
}

/// An error with its line, which is 0 until a node is known.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
struct ReadError {
    error: Error,
    line: u32,
}

impl ReadError {
    /// Sets the line, unless an inner node has set it already.
    fn on(self, line: u32) -> Self {
        Self { line: if self.line == 0 { line } else { self.line }, ..self }
    }
}

impl de::Error for ReadError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { error: Error::invalid(message.to_string()), line: 0 }
    }

    fn invalid_type(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        let found = match found {
            de::Unexpected::Seq => "a list".to_owned(),
            de::Unexpected::Map => "`key: value`".to_owned(),
            de::Unexpected::Str(text) => format!("`{}`", crate::util::wording::excerpt(text, 60)),
            _ => "nothing".to_owned(),
        };
        let expected = match expected.to_string() {
            name if name.starts_with("struct ") || name == "a map" => "`key: value` lines".to_owned(),
            name if name == "a string" => "text".to_owned(),
            name => name,
        };
        let error = Error::invalid(format!("expected {expected}, found {found}"));
        Self {
            error: error.hint("check the indentation, and put quotes around text with `: ` in it"),
            line: 0,
        }
    }

    fn unknown_field(field: &str, known: &'static [&'static str]) -> Self {
        Self { error: Error::unknown("key", field, known.iter().copied()), line: 0 }
    }

    fn unknown_variant(variant: &str, known: &'static [&'static str]) -> Self {
        Self { error: Error::unknown("value", variant, known.iter().copied()), line: 0 }
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format!("`{field}:` is missing"))
    }
}

/// serde's view of one node.
#[derive(Clone, Copy)]
struct Reader<'a>(&'a Node);

impl Reader<'_> {
    fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, ReadError> {
        seed.deserialize(self).map_err(|failure| failure.on(self.0.line))
    }
}

macro_rules! whole_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
            match self.0.text().and_then(|text| text.trim().parse().ok()) {
                Some(number) => visitor.visit_u64(number),
                None => Err(de::Error::custom("expected a whole number")),
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = ReadError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match &self.0.value {
            Value::Null => visitor.visit_unit(),
            Value::Text(text) => visitor.visit_str(text.trim()),
            Value::List(items) => visitor.visit_seq(Items(items.iter())),
            Value::Map(entries) => visitor.visit_map(Entries { rest: entries.iter(), value: self.0 }),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match self.0.text().map(|text| text.trim().to_ascii_lowercase()).as_deref() {
            Some("true" | "yes" | "on") => visitor.visit_bool(true),
            Some("false" | "no" | "off") => visitor.visit_bool(false),
            _ => Err(de::Error::custom("expected `true` or `false`")),
        }
    }

    whole_numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        match name {
            WITH_LINE => visitor.visit_map(LineAndNode(self.0)),
            WHOLE => visitor.visit_str(&self.0.to_yaml()),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match &self.0.value {
            Value::Null | Value::List(_) => visitor.visit_seq(Items(self.0.items().iter())),
            _ => visitor.visit_seq(Items(std::slice::from_ref(self.0).iter())),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match &self.0.value {
            Value::Null => visitor.visit_map(Entries { rest: [].iter(), value: self.0 }),
            Value::List(_) => Err(de::Error::invalid_type(de::Unexpected::Seq, &visitor)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        visitor.visit_enum(self.0.text().unwrap_or("").trim().into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 f32 f64 char str string bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = ReadError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ReadError> {
        self.0.next().map(|item| Reader(item).read(seed)).transpose()
    }
}

struct Entries<'a> {
    rest: std::slice::Iter<'a, (At<String>, Node)>,
    /// The value of the key that was read last.
    value: &'a Node,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = ReadError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ReadError> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        self.value = value;
        Reader(&Node::new(key.line, Value::Text(key.value.clone()))).read(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, ReadError> {
        Reader(self.value).read(seed)
    }
}

/// A map of one entry, from a node's line to the node. [`At`] is deserialized from it.
struct LineAndNode<'a>(&'a Node);

impl<'de> de::MapAccess<'de> for LineAndNode<'_> {
    type Error = ReadError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ReadError> {
        seed.deserialize(self.0.line.into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, ReadError> {
        Reader(self.0).read(seed)
    }
}

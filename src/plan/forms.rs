//! Reads and writes the values that a user's list may give in a short or a long form.
//!
//! An image can be `- nginx:1.27` or `- {ref: nginx:1.27, arch: [arm64]}`. A checksum can be one text, or a
//! map with one for each architecture. Each value keeps its line, for error messages.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Visitor};
use serde::{Deserialize, Serialize};

use crate::model::platform::Arch;
use crate::util::error::Result;
use crate::util::yaml::At;

/// Something that can be written as its one main value.
pub trait Short: PartialEq + Sized {
    fn from_short(text: &str) -> Self;
    fn short(&self) -> &str;
}

/// Rewrites a path in place. It is also given the line on which the path is written.
pub type PathChange<'a> = &'a dyn Fn(&mut String, u32) -> Result<()>;

/// An entry as a list writes it, which may have paths that start from the list's folder.
pub trait HasPaths {
    /// Calls `change` on each value that may be such a path. `line` is that of the entry.
    fn each_path(&mut self, line: u32, change: PathChange<'_>) -> Result<()>;
}

/// A list's item, written as text or as keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry<T>(At<T>);

impl<T> Entry<T> {
    pub fn new(line: u32, value: T) -> Self {
        Self(At::new(line, value))
    }

    pub fn line(&self) -> u32 {
        self.0.line
    }
}

impl<T: HasPaths> Entry<T> {
    /// See [`HasPaths::each_path`].
    pub fn each_path(&mut self, change: PathChange<'_>) -> Result<()> {
        self.0.value.each_path(self.0.line, change)
    }
}

impl<T> std::ops::Deref for Entry<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> std::ops::DerefMut for Entry<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.value
    }
}

impl<T: Short + Serialize> Serialize for Entry<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if T::from_short(self.short()) == **self {
            serializer.serialize_str(self.short())
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de, T: Short + Deserialize<'de>> Deserialize<'de> for Entry<T> {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let either = At::<Either<T>>::deserialize(deserializer)?;
        let value = match either.value {
            Either::Text(text) => T::from_short(&text),
            Either::Keys(value) => value,
        };
        Ok(Self::new(either.line, value))
    }
}

impl<T: JsonSchema> JsonSchema for Entry<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("{}Entry", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<T>()]})
    }
}

/// A checksum: one for all architectures, or one for each.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(untagged)]
pub enum PerArch {
    #[default]
    None,
    All(At<String>),
    Each(BTreeMap<Arch, At<String>>),
}

impl PerArch {
    pub fn get(&self, arch: Arch) -> Option<&At<String>> {
        match self {
            Self::None => None,
            Self::All(value) => Some(value),
            Self::Each(values) => values.get(&arch),
        }
    }
}

impl<'de> Deserialize<'de> for PerArch {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let either = At::<Either<BTreeMap<String, At<String>>>>::deserialize(deserializer)?;
        let typed = match either.value {
            Either::Text(text) => return Ok(Self::All(At::new(either.line, text))),
            Either::Keys(typed) => typed,
        };
        let mut values = BTreeMap::new();
        for (name, value) in typed {
            let arch = Arch::deserialize(de::value::StrDeserializer::<D::Error>::new(&name))?;
            if values.insert(arch, value).is_some() {
                return Err(de::Error::custom(format!("duplicate key `{name}`: {arch} stands twice")));
            }
        }
        Ok(Self::Each(values))
    }
}

impl JsonSchema for PerArch {
    fn schema_name() -> Cow<'static, str> {
        "PerArch".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [
            {"type": "string"},
            {"type": "object", "additionalProperties": {"type": "string"}},
        ]})
    }
}

/// Unlike an untagged enum, this keeps the line and the cause of an error inside the keys.
enum Either<T> {
    Text(String),
    Keys(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Either<T> {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Forms<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Forms<T> {
            type Value = Either<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text or `key: value` lines")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Either<T>, E> {
                Ok(Either::Text(text.into()))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Either<T>, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(Either::Keys)
            }
        }
        deserializer.deserialize_any(Forms(PhantomData))
    }
}

/// Whether a key has no value, and so is left out when a list is written.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a struct whose keys are all optional, and are left out when they have no value.
macro_rules! keys {
    ($(#[$about:meta])* $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$meta])* #[serde(skip_serializing_if = "crate::plan::forms::is_default")] pub $field: $type,)*
        }
    };
}

pub(crate) use keys;

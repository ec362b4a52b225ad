//! Reads a cluster from the output of `kubectl get -o json`, as a stream.
//!
//! A file may hold several documents. Each is one object, a `List` of any objects, or a *typed list* such as the
//! `PodList` that `kubectl get --raw` prints. `coverage` decides whether the files hold the whole cluster.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;
use serde_json::value::RawValue;

use super::collector::Collector;
use super::coverage::{self, Coverage, TypeName};
use super::objects::ObjectList;
use super::usage::Usage;
use crate::util::error::{Class, Error, IoContext, Origin, Result};

pub fn read(paths: &[PathBuf]) -> Result<Usage> {
    let mut reader = FileReader::default();
    for path in paths {
        if path == Path::new("-") {
            reader.read(std::io::stdin().lock(), "standard input")?;
        } else {
            let file =
                File::open(path).doing("read", path).map_err(|error| error.with_class(Class::Invalid))?;
            reader.read(file, &path.display().to_string())?;
        }
    }
    for doubt in reader.coverage.doubts() {
        reader.collector.doubt(doubt);
    }
    Ok(Usage { unproven_kinds: reader.coverage.unproven_kinds(), ..reader.collector.finish() })
}

/// Takes in the documents of all the files.
#[derive(Default)]
struct FileReader {
    collector: Collector,
    coverage: Coverage,
    /// Whether the first character of the current document has been accepted.
    is_in_document: bool,
}

impl FileReader {
    fn read(&mut self, input: impl Read, name: &str) -> Result<()> {
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .build(input);
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(decoded));
        loop {
            self.is_in_document = false;
            if let Err(cause) = (&mut json).deserialize_map(&mut *self) {
                return Err(self.refusal(&cause, name));
            }
            // It fails without taking anything if another document follows.
            match json.end() {
                Ok(()) => return Ok(()),
                Err(cause) if cause.is_io() => return Err(self.refusal(&cause, name)),
                Err(_) => {}
            }
        }
    }

    /// The parser's own message is left out, since it may quote a secret.
    fn refusal(&self, cause: &serde_json::Error, name: &str) -> Error {
        let message = match cause.classify() {
            Category::Io => format!("cannot read it: {cause}"),
            Category::Eof if self.is_in_document => "the JSON ends too early".to_owned(),
            Category::Eof => "it is empty".to_owned(),
            Category::Syntax => "this is not JSON".to_owned(),
            Category::Data => "this is no Kubernetes object, and no list of them".to_owned(),
        };
        let origin = Origin::new(name, u32::try_from(cause.line()).unwrap_or(0));
        origin.invalid(message).hint(format!("write it with `{}`", coverage::command()))
    }

    fn add_object(&mut self, type_name: &TypeName, json: &str) {
        if self.coverage.note_object(type_name, json).is_err() {
            self.collector.doubt(format!("a {} has a field of an unexpected type", type_name.kind));
        }
        if let Some(list) = ObjectList::find(&type_name.api_version, &type_name.kind) {
            self.collector.add(&list, json);
        }
    }

    /// Takes in what a list says of itself.
    fn end_list(&mut self, fields: &Fields) {
        if let Some(type_name) = item_type(fields) {
            self.coverage.note_list(&type_name);
        }
        let metadata = fields.get("metadata").and_then(|json| serde_json::from_str(json.get()).ok());
        let metadata: serde_json::Value = metadata.unwrap_or_default();
        if metadata["continue"].as_str().is_some_and(|token| !token.is_empty()) {
            self.collector.doubt("a list in the files is only its first page".to_owned());
        }
    }
}

/// All the fields of a document but its `items`.
type Fields = BTreeMap<String, Box<RawValue>>;

fn type_in(fields: &Fields) -> Option<TypeName> {
    let text = |key: &str| serde_json::from_str::<String>(fields.get(key)?.get()).ok();
    Some(TypeName { api_version: text("apiVersion")?, kind: text("kind")? })
}

/// The type of a typed list's items, which need not state it themselves.
fn item_type(fields: &Fields) -> Option<TypeName> {
    let list_type = type_in(fields)?;
    let kind = list_type.kind.strip_suffix("List").filter(|kind| !kind.is_empty())?;
    Some(TypeName { kind: kind.to_owned(), api_version: list_type.api_version })
}

impl<'de> Visitor<'de> for &mut FileReader {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.is_in_document = true;
        let mut fields = Fields::new();
        let mut is_list = false;
        while let Some(key) = map.next_key::<String>()? {
            if key == "items" {
                is_list = true;
                map.next_value_seed(Items { reader: &mut *self, implied_type: item_type(&fields) })?;
            } else {
                fields.insert(key, map.next_value()?);
            }
        }
        if is_list {
            self.end_list(&fields);
            return Ok(());
        }
        let type_name = type_in(&fields).ok_or_else(|| <A::Error as de::Error>::missing_field("kind"))?;
        let json = serde_json::to_string(&fields).map_err(<A::Error as de::Error>::custom)?;
        self.add_object(&type_name, &json);
        Ok(())
    }
}

/// Reads a list's `items`, with one of them in memory at a time.
struct Items<'a> {
    reader: &'a mut FileReader,
    implied_type: Option<TypeName>,
}

impl<'de> DeserializeSeed<'de> for Items<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of Kubernetes objects")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            let stated_type = TypeName::deserialize(&*item).ok();
            let Some(type_name) = stated_type.as_ref().or(self.implied_type.as_ref()) else {
                return Err(de::Error::missing_field("kind"));
            };
            self.reader.add_object(type_name, item.get());
        }
        Ok(())
    }
}

//! Reads the arguments of a function that a Go template calls, with the types that Go asks for.
//!
//! Argo CD and the Flux Operator write resources as Go templates, which stowage fills in to learn what they
//! deploy. A call with the wrong number or type of arguments fails, as it would there.

use std::collections::BTreeMap;
use std::sync::Arc;

use gotmpl::Value;

use crate::util::error::{Error, Result};

/// The entries of a template's map.
pub type Entries = BTreeMap<Arc<str>, Value>;

/// A function's name, how many arguments it takes, and its code.
pub type Row = (&'static str, Count, fn(Arguments<'_>) -> Result<Value>);

/// How many arguments a function takes.
#[derive(Clone, Copy)]
pub enum Count {
    Exactly(usize),
    AtLeast(usize),
}

/// The arguments of one call. There are as many as the function's [`Count`] says.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub all: &'a [Value],
}

impl<'a> Arguments<'a> {
    pub fn new(all: &'a [Value], count: Count) -> Result<Self> {
        match count {
            Count::Exactly(count) if all.len() == count => Ok(Self { all }),
            Count::AtLeast(count) if all.len() >= count => Ok(Self { all }),
            _ => Err(Error::failed("it has the wrong number of arguments")),
        }
    }

    pub fn value(self, index: usize) -> &'a Value {
        self.all.get(index).unwrap_or(&Value::Nil)
    }

    pub fn text(self, index: usize) -> Result<&'a str> {
        self.value(index).as_str().ok_or_else(|| self.wrong(index, "a string"))
    }

    pub fn integer(self, index: usize) -> Result<i64> {
        match self.value(index) {
            Value::Int(number) => Ok(*number),
            _ => Err(self.wrong(index, "an integer")),
        }
    }

    /// An integer that is not negative.
    pub fn count(self, index: usize) -> Result<usize> {
        usize::try_from(self.integer(index)?).map_err(|_| self.wrong(index, "a count"))
    }

    pub fn boolean(self, index: usize) -> Result<bool> {
        match self.value(index) {
            Value::Bool(truth) => Ok(*truth),
            _ => Err(self.wrong(index, "a boolean")),
        }
    }

    pub fn list(self, index: usize) -> Result<&'a [Value]> {
        match self.value(index) {
            Value::List(items) => Ok(items),
            _ => Err(self.wrong(index, "a list")),
        }
    }

    /// A map. Go takes no value for an empty one.
    pub fn map(self, index: usize) -> Result<&'a Entries> {
        static EMPTY: Entries = Entries::new();
        match self.value(index) {
            Value::Map(entries) => Ok(entries),
            Value::Nil => Ok(&EMPTY),
            _ => Err(self.wrong(index, "a map")),
        }
    }

    fn wrong(self, index: usize, wanted: &str) -> Error {
        let found = self.value(index).type_name();
        Error::failed(format!("argument {} must be {wanted}, and has the type {found}", index + 1))
    }
}

pub fn string(text: impl Into<Arc<str>>) -> Value {
    Value::String(text.into())
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    Value::List(items.into_iter().collect())
}

pub fn map(entries: impl IntoIterator<Item = (Arc<str>, Value)>) -> Value {
    Value::Map(Arc::new(entries.into_iter().collect()))
}

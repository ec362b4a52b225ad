//! The functions of lists, maps and defaults from Sprig, the usual library of functions for Go templates.
//!
//! Argo CD and the Flux Operator write resources as Go templates, which stowage fills in to learn what they
//! deploy. Where Go's result cannot be reproduced, a function fails with "is not followed" and does not
//! guess.

use std::sync::Arc;

use gotmpl::{TemplateError, Value};

use super::arguments::Count::{AtLeast, Exactly};
use super::arguments::{Arguments, Entries, Row, list, map, string};
use super::budget::allow;
use super::printing::shown;
use crate::util::error::{Error, Result};

pub const FUNCTIONS: &[Row] = &[
    ("default", AtLeast(1), |given| Ok(given.value(usize::from(given.value(1).is_truthy())).clone())),
    ("empty", Exactly(1), |given| Ok(Value::Bool(!given.value(0).is_truthy()))),
    ("coalesce", AtLeast(0), |given| Ok(or_nil(given.all.iter().find(|value| value.is_truthy())))),
    ("all", AtLeast(0), |given| Ok(Value::Bool(given.all.iter().all(Value::is_truthy)))),
    ("any", AtLeast(0), |given| Ok(Value::Bool(given.all.iter().any(Value::is_truthy)))),
    ("ternary", Exactly(3), |given| Ok(given.value(usize::from(!given.boolean(2)?)).clone())),
    ("fail", Exactly(1), |given| Err(Error::failed(given.text(0)?))),
    ("kindOf", Exactly(1), |given| Ok(string(kind_of(given.value(0))))),
    ("kindIs", Exactly(2), |given| Ok(Value::Bool(given.text(0)? == kind_of(given.value(1))))),
    ("deepEqual", Exactly(2), |given| Ok(Value::Bool(given.value(0) == given.value(1)))),
    ("deepCopy", Exactly(1), |given| match given.value(0) {
        Value::Map(entries) => Ok(map(Entries::clone(entries))),
        other => Ok(other.clone()),
    }),
    ("list", AtLeast(0), |given| Ok(list(given.all.to_vec()))),
    ("tuple", AtLeast(0), |given| Ok(list(given.all.to_vec()))),
    ("first", Exactly(1), |given| Ok(or_nil(given.list(0)?.first()))),
    ("last", Exactly(1), |given| Ok(or_nil(given.list(0)?.last()))),
    ("rest", Exactly(1), |given| Ok(list(given.list(0)?.iter().skip(1).cloned()))),
    ("initial", Exactly(1), |given| Ok(list(given.list(0)?.iter().rev().skip(1).rev().cloned()))),
    ("reverse", Exactly(1), |given| Ok(list(given.list(0)?.iter().rev().cloned()))),
    ("append", Exactly(2), |given| Ok(list([given.list(0)?, &given.all[1..]].concat()))),
    ("prepend", Exactly(2), |given| Ok(list([&given.all[1..], given.list(0)?].concat()))),
    ("concat", AtLeast(0), |given| {
        let lists = (0..given.all.len()).map(|index| given.list(index));
        Ok(list(lists.collect::<Result<Vec<_>>>()?.concat()))
    }),
    ("compact", Exactly(1), |given| Ok(list(given.list(0)?.iter().filter(|item| item.is_truthy()).cloned()))),
    ("has", Exactly(2), |given| match given.value(1) {
        Value::Nil => Ok(Value::Bool(false)),
        _ => Ok(Value::Bool(given.list(1)?.contains(given.value(0)))),
    }),
    ("without", AtLeast(1), |given| {
        Ok(list(given.list(0)?.iter().filter(|item| !given.all[1..].contains(item)).cloned()))
    }),
    ("uniq", Exactly(1), unique),
    // Sprig's `slice` replaces Go's, and takes no string.
    ("slice", AtLeast(1), |given| {
        let items = given.list(0)?;
        let start = if given.all.len() > 1 { given.count(1)? } else { 0 };
        let end = if given.all.len() > 2 { given.count(2)? } else { items.len() };
        let part = items.get(start..end).ok_or_else(|| Error::failed("it cuts outside the list"))?;
        Ok(if items.is_empty() { Value::Nil } else { list(part.to_vec()) })
    }),
    ("dict", AtLeast(0), |given| {
        let entry = |pair: &[Value]| (shown(&pair[0]).into(), pair.get(1).cloned().unwrap_or(string("")));
        Ok(map(given.all.chunks(2).map(entry)))
    }),
    ("get", Exactly(2), |given| Ok(given.map(0)?.get(given.text(1)?).cloned().unwrap_or(string("")))),
    ("hasKey", Exactly(2), |given| Ok(Value::Bool(given.map(0)?.contains_key(given.text(1)?)))),
    // Go gives keys and values in a random order, so a template that works does not depend on it.
    ("keys", AtLeast(0), |given| Ok(list(maps(given, 0)?.flat_map(Entries::keys).cloned().map(string)))),
    ("values", Exactly(1), |given| Ok(list(given.map(0)?.values().cloned()))),
    ("pluck", AtLeast(1), |given| {
        let key = given.text(0)?;
        Ok(list(maps(given, 1)?.filter_map(|entries| entries.get(key)).cloned()))
    }),
    ("pick", AtLeast(1), |given| select(given, |named| named)),
    ("omit", AtLeast(1), |given| select(given, |named| !named)),
    ("dig", AtLeast(3), dig),
    ("set", Exactly(3), |given| {
        let mut entries = given.map(0)?.clone();
        entries.insert(given.text(1)?.into(), given.value(2).clone());
        changed(given.value(0), entries)
    }),
    ("unset", Exactly(2), |given| {
        let mut entries = given.map(0)?.clone();
        entries.remove(given.text(1)?);
        changed(given.value(0), entries)
    }),
    ("merge", AtLeast(1), |given| merge_all(given, |own| !own.is_truthy())),
    ("mergeOverwrite", AtLeast(1), |given| merge_all(given, |_| true)),
];

/// Go's `index`. One of `string_maps` gives an empty string for a key that it lacks.
pub fn index(values: &[Value], string_maps: &[Value]) -> gotmpl::Result<Value> {
    let Some((first, keys)) = values.split_first() else {
        return Err(TemplateError::Exec("`index` has no arguments".to_owned()));
    };
    let mut value = first.clone();
    for key in keys {
        let is_this_map = |other: &Value| match (other, &value) {
            (Value::Map(other), Value::Map(own)) => Arc::ptr_eq(other, own),
            _ => false,
        };
        value = match value.index(key)? {
            Value::Nil if string_maps.iter().any(is_this_map) => string(""),
            found => found,
        };
    }
    Ok(value)
}

fn or_nil(value: Option<&Value>) -> Value {
    value.cloned().unwrap_or(Value::Nil)
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Bool(_) => "bool",
        Value::Int(_) => "int",
        Value::Uint(_) => "uint64",
        Value::Float(_) => "float64",
        Value::String(_) => "string",
        Value::List(_) => "slice",
        Value::Map(_) => "map",
        _ => "invalid",
    }
}

fn unique(given: Arguments<'_>) -> Result<Value> {
    let items = given.list(0)?;
    allow(items.len(), items.len())?;
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(item) {
            kept.push(item.clone());
        }
    }
    Ok(list(kept))
}

/// The arguments from `start` on, which must be maps.
fn maps<'a>(given: Arguments<'a>, start: usize) -> Result<impl Iterator<Item = &'a Entries>> {
    let all = (start..given.all.len()).map(|index| given.map(index));
    Ok(all.collect::<Result<Vec<_>>>()?.into_iter())
}

/// The entries of the first argument for which `keeps` holds. It is told whether another argument names the key.
fn select(given: Arguments<'_>, keeps: fn(bool) -> bool) -> Result<Value> {
    let names = (1..given.all.len()).map(|index| given.text(index)).collect::<Result<Vec<_>>>()?;
    let mut entries = given.map(0)?.clone();
    entries.retain(|key, _| keeps(names.contains(&&**key)));
    Ok(map(entries))
}

/// `dig KEY… DEFAULT MAP`
fn dig(given: Arguments<'_>) -> Result<Value> {
    let default = given.all.len() - 2;
    let mut value = given.value(default + 1);
    for index in 0..default {
        let Value::Map(entries) = value else { return Err(Error::failed("it meets a value that is no map")) };
        match entries.get(given.text(index)?) {
            Some(child) => value = child,
            None => return Ok(given.value(default).clone()),
        }
    }
    Ok(value.clone())
}

/// The result of a function that changes its first argument in Go. The engine's maps cannot change, so this
/// fails if a variable or the data has that map, and would show the change later.
fn changed(original: &Value, entries: Entries) -> Result<Value> {
    match original {
        Value::Map(shared) if Arc::strong_count(shared) > 1 && **shared != entries => {
            Err(Error::failed("changing a map in place is not followed; give it a `deepCopy`"))
        }
        _ => Ok(map(entries)),
    }
}

fn merge_all(given: Arguments<'_>, gives_way: fn(&Value) -> bool) -> Result<Value> {
    let mut merged = given.map(0)?.clone();
    for other in maps(given, 1)? {
        merge(&mut merged, other, gives_way)?;
    }
    changed(given.value(0), merged)
}

/// Adds `other` to `entries`. Where both have a key, `gives_way` says whether the value in `entries` is replaced.
fn merge(entries: &mut Entries, other: &Entries, gives_way: fn(&Value) -> bool) -> Result<()> {
    for (key, new) in other {
        match (entries.get_mut(key), new) {
            (_, Value::Nil) => return Err(Error::failed("merging a null is not followed")),
            (Some(Value::Map(own)), Value::Map(new)) => merge(Arc::make_mut(own), new, gives_way)?,
            (Some(own), _) if !gives_way(own) => {}
            _ => {
                entries.insert(key.clone(), new.clone());
            }
        }
    }
    Ok(())
}

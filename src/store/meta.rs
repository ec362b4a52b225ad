//! Small facts in a record that the store does not read itself. Each kind declares its own keys.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The name and type of one fact.
pub struct Key<T>(Cow<'static, str>, PhantomData<T>);

impl<T> Key<T> {
    pub const fn new(name: &'static str) -> Self {
        Self(Cow::Borrowed(name), PhantomData)
    }

    /// The same fact about one of several things, such as one of an image's manifests.
    pub fn about(&self, what: impl Display) -> Self {
        Self(format!("{} {what}", self.0).into(), PhantomData)
    }
}

/// The facts of one record. Facts that a newer stowage wrote are kept as they are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Meta(BTreeMap<String, String>);

impl Meta {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has<T>(&self, key: &Key<T>) -> bool {
        self.0.contains_key(&*key.0)
    }

    pub fn get<T: FromStr>(&self, key: &Key<T>) -> Option<T> {
        self.0.get(&*key.0)?.parse().ok()
    }

    pub fn text(&self, key: &Key<String>) -> Option<&str> {
        self.0.get(&*key.0).map(String::as_str)
    }

    pub fn set<T: Display>(&mut self, key: &Key<T>, value: T) {
        self.0.insert(key.0.to_string(), value.to_string());
    }

    /// Sets the fact, if there is one.
    pub fn set_some<T: Display>(&mut self, key: &Key<T>, value: Option<T>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }

    /// The items of a list, none of which has a space.
    pub fn items(&self, key: &Key<Vec<String>>) -> impl Iterator<Item = &str> + use<'_> {
        self.0.get(&*key.0).into_iter().flat_map(|all| all.split_whitespace())
    }

    pub fn set_items(&mut self, key: &Key<Vec<String>>, items: impl IntoIterator<Item = impl Display>) {
        let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
        self.0.insert(key.0.to_string(), items.join(" "));
    }

    /// Sets a fact that has no value.
    pub fn mark(&mut self, key: &Key<()>) {
        self.0.insert(key.0.to_string(), String::new());
    }

    pub fn remove<T>(&mut self, key: &Key<T>) {
        self.0.remove(&*key.0);
    }

    /// Removes each fact that [`Key::about`] has made of `key`.
    pub fn remove_about_all<T>(&mut self, key: &Key<T>) {
        self.0.retain(|name, _| !name.strip_prefix(&*key.0).is_some_and(|rest| rest.starts_with(' ')));
    }

    /// Adds the facts of `older` that this has no value for.
    pub fn inherit(&mut self, older: &Self) {
        for (key, value) in &older.0 {
            self.0.entry(key.clone()).or_insert_with(|| value.clone());
        }
    }
}

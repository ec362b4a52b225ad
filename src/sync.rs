//! State that tasks share.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A mutex that one thread's panic does not spoil for the others.
#[derive(Debug, Default)]
pub struct Shared<T>(Mutex<T>);

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn get(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One value for each key, made on first use.
pub struct Keyed<K, V>(Shared<HashMap<K, Arc<V>>>);

impl<K, V> Default for Keyed<K, V> {
    fn default() -> Self {
        Self(Shared::default())
    }
}

impl<K: Eq + Hash, V> Keyed<K, V> {
    pub fn get_or(&self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        self.0.get().entry(key).or_insert_with(|| Arc::new(make())).clone()
    }
}

/// Does a piece of async work once for each key, however many ask for it.
pub type Memo<K, V> = Keyed<K, tokio::sync::OnceCell<V>>;

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub async fn once(&self, key: K, work: impl Future<Output = V>) -> V {
        self.get_or(key, Default::default).get_or_init(|| work).await.clone()
    }
}

//! Lets the simulation in `jobs::tests` stand between a store and its files.

use std::path::Path;
use std::sync::Arc;

use super::Store;
pub use super::backend::folder::Folder;
use super::backend::s3::Bucket;
pub use super::backend::s3::address::{Address, Chore, Connection, Machine, Patience};
pub use super::backend::{Backend, Deadline, Deleted, Lock, Turn};

/// A store in a folder, whose every call goes through the backend that `wrap` makes.
pub fn store_behind(root: &Path, wrap: impl FnOnce(Arc<Folder>) -> Arc<dyn Backend>) -> Store {
    let store = Store::at(root);
    Store { backend: wrap(store.folder.clone()), ..store }
}

/// The store `s3://bucket`, as `machine` reaches it.
pub fn store_in_bucket(machine: Arc<dyn Machine>) -> Store {
    Store::in_bucket(Bucket::new(Address::parse("bucket").unwrap(), machine, false))
}

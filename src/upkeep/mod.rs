//! Looks after a store.

//! Serves a store.

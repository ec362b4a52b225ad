//! Copies a store into another registry.

//! Writes lists.

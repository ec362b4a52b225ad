//! rpm repositories.

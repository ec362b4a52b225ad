//! `stowage scan`

//! `stowage download` and `stowage lock`

mod incidents;

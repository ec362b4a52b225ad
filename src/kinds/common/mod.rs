//! What the kinds share, and what jobs hand to them.

pub mod check;
pub mod description;
pub mod download;
pub mod entries;
pub mod lock;
pub mod programs;
pub mod provenance;
pub mod reasons;
pub mod recording;
pub mod relay;
pub mod routes;

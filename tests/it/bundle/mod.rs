//! `export`, `import` and `push`.

pub mod archives;
mod deltas;
pub mod fixture;
mod history;
mod needs;
mod patches;
mod push;
mod push_limits;
mod refusals;
mod registry;
mod rollback;
mod round_trip;

//! `export`, `import` and `push`.

pub mod archives;
mod deltas;
pub mod fixture;
mod push;
mod refusals;
mod rollback;
mod round_trip;

//! `export`, `import` and `push`.

mod archives;
mod deltas;
pub mod fixture;
mod push;
mod refusals;
mod rollback;
mod round_trip;

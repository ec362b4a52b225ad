//! `export`, `import` and `push`.

pub mod archives;
mod by_kind;
mod deltas;
mod dry_run;
pub mod fixture;
mod history;
mod inspect;
mod needs;
mod older;
mod patches;
mod push;
mod push_limits;
mod push_platforms;
mod refusals;
mod registry;
mod report;
mod rollback;
mod round_trip;
mod siblings;
mod trust;

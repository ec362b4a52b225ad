//! Writing lists: other tools' as ours, and additions and changes to ours.

pub mod add;
pub mod addition;
pub mod convert;
pub mod drafts;
mod insert;
pub mod kept;
pub mod recorded;
mod saved;
#[cfg(test)]
mod tests;

pub use add::{add, charts_among};
pub use convert::{convert, convert_into};

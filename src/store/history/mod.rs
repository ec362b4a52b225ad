//! What changed a store: one line of JSON for each commit.
//!
//! A line is committed together with its change, and has the digests of the index before and after it. So
//! the lines show any change that no command made.

mod audit;
mod entry;
pub(super) mod marks;
mod segment;

pub use audit::{History, Imported, Imports};
pub use entry::{Action, Cause, Entry, Request, Signer, Source};
pub(super) use entry::{FoldedJournal, Remarks};
pub use marks::Marks;
pub(super) use segment::Segment;

pub const PUSH: &str = "serve --allow-push";
pub const ROLLBACK: &str = "import --rollback";

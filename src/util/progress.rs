//! How jobs tell of their progress. Only the command line draws it.

/// Every method has an empty default.
pub trait Reporter: Send + Sync {
    /// Something that the user should know, which does not fail the job.
    fn warn(&self, _message: &str) {}

    /// A step worth one line in a log.
    fn note(&self, _message: &str) {}

    /// Bytes went over the network.
    fn moved(&self, _bytes: u64) {}

    /// Bytes start to move; the transfer is over when the meter is dropped.
    fn transfer(&self, _label: &str, _size: Option<u64>) -> Box<dyn Meter> {
        Box::new(Silent)
    }
}

/// Counts the bytes of one transfer.
pub trait Meter: Send + Sync {
    fn advance(&self, _bytes: u64) {}

    /// The transfer resumed or started again: `done` bytes are there, of `size`.
    fn reset(&self, _done: u64, _size: Option<u64>) {}
}

pub struct Silent;

impl Reporter for Silent {}

impl Meter for Silent {}

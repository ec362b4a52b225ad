//! How jobs tell of their progress. Only the command line draws it.

/// Receives a job's warnings, notes and progress. By default each method does nothing.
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

    /// The transfer resumed or started again, with `done` of its `size` bytes already present.
    fn reset(&self, _done: u64, _size: Option<u64>) {}
}

/// A reporter and a meter that show nothing.
pub struct Silent;

impl Reporter for Silent {}

impl Meter for Silent {}

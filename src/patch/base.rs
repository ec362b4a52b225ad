//! Reads any range of a base's form, without ever holding all of it.
//!
//! A base is an older blob that a patch refers to, and its form is the blob with its gzip coding undone; see
//! `form`. That can be done only from the start onwards, so a read leaves marks from which later reads
//! resume.

use std::io::{Read, Seek};
use std::ops::Range;

use super::deflate::WINDOW;
use super::form::Form;
use super::walk::{Place, Walk};
use super::{Budget, Failure};

/// The smallest distance between two marks, in bytes of the form.
const SPACING: u64 = 256 << 10;
/// When the marks take more memory than this, every other mark is dropped.
const MARKS_MEMORY: usize = 16 << 20;

/// A place that a walk can start from.
#[derive(Default)]
struct Mark {
    offset: u64,
    place: Place,
    window: Vec<u8>,
}

/// An older blob that a patch refers to, with marks from which its form can be read again.
pub struct Base<R> {
    walk: Walk<R>,
    /// How much of the form before a place its blocks may refer to.
    window: usize,
    marks: Vec<Mark>,
    spacing: u64,
}

impl<R: Read + Seek> Base<R> {
    pub fn new(blob: R, size: u64, form: Form) -> Self {
        let window = if form == Form::Plain { WINDOW } else { 0 };
        Self { walk: Walk::new(blob, size, form), window, marks: vec![Mark::default()], spacing: SPACING }
    }

    /// Passes the bytes of `range` to the callback, piece by piece. It stops early at the end of the form.
    pub fn read(
        &mut self,
        range: Range<u64>,
        budget: &Budget,
        mut take: impl FnMut(&[u8]),
    ) -> Result<(), Failure> {
        let mark = &self.marks[self.marks.partition_point(|mark| mark.offset <= range.start) - 1];
        let mut offset = mark.offset;
        let mut out = mark.window.clone();
        self.walk.place = mark.place;
        while offset < range.end && !self.walk.is_done() {
            let length = self.walk.step(&mut out, None)?.length;
            budget.spend_step(length)?;
            // Maps an offset in the form to a position in `out`, limited to the bytes of this step.
            let within =
                |at: u64| out.len() - length + (at.clamp(offset, offset + length as u64) - offset) as usize;
            take(&out[within(range.start)..within(range.end)]);
            offset += length as u64;
            out.drain(..out.len().saturating_sub(self.window));
            self.mark(offset, &out);
        }
        Ok(())
    }

    fn mark(&mut self, offset: u64, window: &[u8]) {
        if self.marks.last().is_some_and(|last| offset >= last.offset + self.spacing) {
            self.marks.push(Mark { offset, place: self.walk.place, window: window.to_vec() });
        }
        if self.marks.len() * (size_of::<Mark>() + self.window) > MARKS_MEMORY {
            self.marks = std::mem::take(&mut self.marks).into_iter().step_by(2).collect();
            self.spacing *= 2;
        }
    }
}

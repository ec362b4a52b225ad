//! The limits on the work of one Go template, so that a template in the user's files cannot hang stowage or
//! exhaust its memory.
//!
//! They count bytes and steps and not time, so every machine gives the same result.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use gotmpl::Value;

use crate::util::error::{Error, Result};

/// The most bytes in the output, or in one value.
const MAX_SIZE: usize = 8 << 20;
/// The most bytes that all functions together may read and make.
const MAX_WORK: usize = 128 << 20;
const MAX_NESTING: usize = 100;
const MAX_ROUNDS: usize = 100_000;
/// What a value counts for, beside its text.
pub const VALUE_SIZE: usize = 32;

pub fn exceeded() -> Error {
    Error::failed("the template goes beyond the limits: 8 MiB in a value or the output, 128 MiB of work")
}

/// Fails unless a value of `count` parts of `size` bytes is within the limit.
pub fn allow(count: usize, size: usize) -> Result<()> {
    if count.saturating_mul(size) > MAX_SIZE { Err(exceeded()) } else { Ok(()) }
}

/// How many rounds a template's loops may make together. A round may run all of its text.
pub fn rounds_for(template: &str) -> u64 {
    (MAX_WORK / template.len().max(1)).min(MAX_ROUNDS) as u64
}

/// The bytes in some values. A part that is shared counts each time.
pub fn size_of(values: &[Value]) -> Result<usize> {
    let mut size = 0;
    for value in values {
        measure(value, 0, &mut size)?;
    }
    Ok(size)
}

fn measure(value: &Value, depth: usize, size: &mut usize) -> Result<()> {
    if depth > MAX_NESTING {
        return Err(Error::failed(format!("a value is nested deeper than the limit of {MAX_NESTING}")));
    }
    *size += VALUE_SIZE;
    match value {
        Value::String(text) => *size += text.len(),
        Value::List(items) => {
            for item in items.iter() {
                measure(item, depth + 1, size)?;
            }
        }
        Value::Map(entries) => {
            for (key, child) in entries.iter() {
                *size += key.len();
                measure(child, depth + 1, size)?;
            }
        }
        _ => {}
    }
    allow(1, *size)
}

/// The work that one template has done so far.
#[derive(Default)]
pub struct Budget(AtomicUsize);

impl Budget {
    fn spend(&self, work: usize) -> Result<()> {
        if self.0.fetch_add(work, Ordering::Relaxed) + work > MAX_WORK { Err(exceeded()) } else { Ok(()) }
    }

    /// Calls a function, and charges for its arguments and its result.
    pub fn call(&self, values: &[Value], function: impl Fn(&[Value]) -> Result<Value>) -> Result<Value> {
        /// Some functions compile a pattern or a template, however short their arguments are.
        const CALL: usize = 1024;
        self.spend(CALL + size_of(values)?)?;
        let result = function(values)?;
        self.spend(size_of(std::slice::from_ref(&result))?)?;
        Ok(result)
    }
}

/// Collects what a template writes, up to the limit.
pub struct Output<'a> {
    pub text: String,
    budget: &'a Budget,
    /// What an empty write costs. It marks the call of a named template, which may run all of the text.
    call_cost: usize,
}

impl<'a> Output<'a> {
    pub fn new(budget: &'a Budget, template: &str) -> Self {
        Self { text: String::new(), budget, call_cost: template.len() }
    }
}

impl fmt::Write for Output<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let cost = if text.is_empty() { self.call_cost } else { text.len() };
        self.budget.spend(cost).and(allow(1, self.text.len() + text.len())).map_err(|_| fmt::Error)?;
        self.text.push_str(text);
        Ok(())
    }
}

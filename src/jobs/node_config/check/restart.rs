//! Tells whether a running program was started before its files were last changed.

use std::path::Path;
use std::time::{Duration, SystemTime};

use super::finding::{Finding, Status};
use super::node::Node;

/// Returns a finding if a process named `process` is older than one of `files`.
pub fn check(node: &Node, process: &str, files: &[&str]) -> Option<Finding> {
    let started = start_time(&node.path("/proc"), process)?;
    let is_newer = |file: &&&str| {
        node.path(file).metadata().and_then(|metadata| metadata.modified()).is_ok_and(|time| time > started)
    };
    let file = files.iter().find(is_newer)?;
    let finding = Finding::new(Status::NotRestarted, format!("it has changed since {process} was started"));
    Some(finding.at(*file, "").hint(format!("restart {process}")))
}

/// When the oldest process named `process` was started, at the latest.
fn start_time(proc: &Path, process: &str) -> Option<SystemTime> {
    let uptime = std::fs::read_to_string(proc.join("uptime")).ok()?;
    let uptime = Duration::try_from_secs_f64(uptime.split(' ').next()?.parse().ok()?).ok()?;
    let boot = SystemTime::now().checked_sub(uptime)?;
    let folders = std::fs::read_dir(proc).ok()?.flatten();
    let ticks = folders.filter_map(|folder| start_ticks(&folder.path(), process)).min()?;
    // The kernel rounds the start down to a tick.
    let milliseconds = ticks.checked_add(1)?.checked_mul(1000)? / rustix::param::clock_ticks_per_second();
    boot.checked_add(Duration::from_millis(milliseconds))
}

/// The clock ticks from boot to the start of the process in `folder`, if it is named `process`.
fn start_ticks(folder: &Path, process: &str) -> Option<u64> {
    let stat = std::fs::read_to_string(folder.join("stat")).ok()?;
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
    // The start time is field 22, and these fields begin with the third.
    fields.split(' ').nth(19).filter(|_| name == process)?.parse().ok()
}

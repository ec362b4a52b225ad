//! Tests through the binary, against servers on loopback.

#![allow(clippy::unwrap_used)]

mod audit;
mod bundle;
mod download;
mod faults;
mod find;
mod formats;
mod git;
mod gitops;
mod green;
mod internet;
mod layout;
mod layout_deployers;
mod model;
mod operators;
mod outdated;
mod packages;
mod preflight;
mod record;
mod released;
mod s3;
mod scan;
mod serve;
mod support;
mod upgrade;
mod upkeep;
mod versions;
mod wheels;

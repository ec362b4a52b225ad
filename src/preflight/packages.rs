//! Holds deb and rpm packages against a store and a running mirror.

use super::{Needs, Report};
use crate::error::Result;
use crate::http::Client;
use crate::link::Link;
use crate::store::{Index, Store};

pub fn in_store(needs: &Needs, _store: &Store, _index: &Index, report: &mut Report) -> Result<()> {
    unchecked(needs, "the store", report)
}

/// `url` is the root of a running `stowage serve`.
pub async fn in_registry(needs: &Needs, _url: &Link, _client: &Client, report: &mut Report) -> Result<()> {
    unchecked(needs, "the registry", report)
}

fn unchecked(needs: &Needs, against: &str, report: &mut Report) -> Result<()> {
    if !needs.plan.packages.is_empty() {
        report.not_checked(format!("packages against {against}"));
    }
    Ok(())
}

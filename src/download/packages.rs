//! deb and rpm packages.

use super::Job;
use crate::lists::Plan;

pub async fn run(_job: &Job, _plan: &Plan) {}

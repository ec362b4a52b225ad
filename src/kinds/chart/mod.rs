//! Helm charts.

pub mod answer;
pub mod fetch;
pub mod helm;
pub mod routes;

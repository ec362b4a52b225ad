//! Plain files.

pub mod fetch;
pub mod inspect;
pub mod routes;

//! Lists as they are written, and the plan that they resolve to.

pub mod components;
pub mod forms;
mod kubernetes;
pub mod list;
pub mod mirrors;
pub mod plan;
mod resolve;
pub mod scope;
pub mod vars;
pub mod want;

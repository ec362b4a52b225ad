//! Works out what a deployment uses.

pub mod scan;

//! The dependency closure of packages.

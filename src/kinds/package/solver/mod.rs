//! Chooses the builds that some entries need.
//!
//! `resolve` is the way in. `pattern` finds the builds that an entry names, `pool` turns their deb or rpm
//! relations into plain needs, and `closure` searches for sets that install together.

pub mod closure;
pub mod pattern;
pub mod pool;
pub mod resolve;

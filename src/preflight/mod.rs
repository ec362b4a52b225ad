//! Fails on anything missing.

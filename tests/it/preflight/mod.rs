//! `stowage preflight`

//! `stowage serve`, with `cert` and `node-config`.

//! `stowage list`, `verify`, `diff`, `gc` and `remove`.

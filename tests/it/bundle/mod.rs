//! `stowage export`, `import` and `push`.

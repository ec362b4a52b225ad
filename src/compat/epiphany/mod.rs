//! Epiphany: its lists, and the repository layout that its nodes expect.

pub mod epirepo;
pub mod lists;

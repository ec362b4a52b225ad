//! `list`, `verify`, `diff`, `remove` and `gc`.

mod diff;
mod gc;
mod kills;
mod list;
mod verify;

//! `list`, `verify`, `diff`, `remove` and `gc`.

mod copies;
mod diff;
mod gc;
mod journal;
mod kills;
mod list;
mod prune;
mod pushes;
mod repair;
mod verify;

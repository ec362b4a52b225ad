//! `list`, `verify`, `diff`, `remove` and `gc`.

mod backup;
mod clusters;
mod copies;
mod diff;
mod gc;
mod journal;
mod kills;
mod label_rollback;
mod list;
mod prune;
mod pushes;
mod repair;
mod verify;

//! Other tools' lists, `convert`, `add`, `schema` and `/epirepo`.

mod commands;
mod epiphany;

//! Other tools' lists, `convert`, `add`, `schema` and `/epirepo`.

mod add;
mod commands;
mod epiphany;
mod other_tools;

//! What deb and rpm packages share: resolving them, holding them and serving them.

pub mod answer;
mod catalogue;
mod cover;
pub mod deb;
pub mod fetch;
mod format;
pub mod held;
mod installs;
pub mod pin;
mod records;
mod repository;
pub mod routes;
pub mod rpm;
mod solver;
mod upstream;

pub use catalogue::{Catalogue, Section};
pub use cover::{Lack, Target, needed, targets};
pub use format::Format;
pub use held::{Held, distros, why};
pub use repository::{Entry, Tree, flat};
pub use solver::resolve::{Ask, Resolution};

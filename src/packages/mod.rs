//! What deb and rpm packages share: resolving them, holding them and serving them.

mod catalogue;
mod format;
pub mod held;
mod pattern;
mod pool;
mod resolve;
pub mod served;
pub mod upstream;
mod wanted;

pub use catalogue::{Catalogue, Section};
pub use format::Format;
pub use held::{Held, distros, why};
pub use resolve::{Ask, Resolution};
pub use served::{Entry, Tree, flat};
pub use wanted::{Lack, Target, needed, targets};

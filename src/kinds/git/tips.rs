//! Says whether a ref's packs have its *tip*, the object that the ref points at.
//!
//! Thousands of refs may share a pack. Its index is read once for all of them, and only their tips are kept.

use super::objects::Ids;
use super::pack;
use super::record::Held;
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::store::View;
use crate::util::error::Result;
use crate::util::sync::{Keyed, Lazy};

/// The tips of one view's refs.
struct Tips {
    all: Ids,
    /// Those that an index has, by its digest.
    by_index: Keyed<Digest, Lazy<Result<Ids>>>,
}

impl Tips {
    fn new(view: &View) -> Self {
        let all = view.artifacts.iter().filter_map(Held::of).map(|held| held.target.tip()).collect();
        Self { all, by_index: Keyed::default() }
    }

    fn read(&self, view: &View, index: &Descriptor) -> Result<Ids> {
        let rows = pack::read_index(&view.store, index)?;
        Ok(rows.iter().map(|row| row.id).filter(|id| self.all.contains(id)).collect())
    }
}

/// Whether the packs of `held`, which is one of the view's refs, have its tip. Fails if an index is corrupt.
pub fn is_stored(view: &View, held: &Held) -> Result<bool> {
    let tips = view.derived(|| Tips::new(view));
    let mut is_found = false;
    for [_, index] in held.packs(&view.store)? {
        let slot = tips.by_index.get_or(index.digest, Lazy::default);
        let Ok(found) = slot.get_or_try(|| Ok::<_, std::convert::Infallible>(tips.read(view, &index)));
        is_found |= Result::as_ref(&*found).map_err(Clone::clone)?.contains(&held.target.tip());
    }
    Ok(is_found)
}

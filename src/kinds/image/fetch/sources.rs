//! Where an image may be had, in the order to try.

use std::collections::HashSet;

use crate::kinds::image::entry::Image;
use crate::model::reference::Reference;
use crate::plan::mirrors::Mirrors;

pub struct Source {
    pub reference: Reference,
    pub alternate: bool,
}

/// The mirrors of the image, the image itself, then each alternate likewise.
pub fn sources(mirrors: &Mirrors, image: &Image) -> Vec<Source> {
    let names =
        std::iter::once((&image.reference, false)).chain(image.alternates.iter().map(|name| (name, true)));
    let mut seen = HashSet::new();
    let all = names.flat_map(|(name, alternate)| {
        mirrors.for_image(name).into_iter().map(move |reference| Source { reference, alternate })
    });
    all.filter(|source| seen.insert(source.reference.clone())).collect()
}

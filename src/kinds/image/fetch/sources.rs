//! Lists the names under which `download` asks for an image, in the order to try them.
//!
//! A *mirror* is a registry that stands in for all names under some prefix, and is asked before the registry
//! that it mirrors. An *alternate* is another name that the list gives for this one image, and is asked last.

use std::collections::HashSet;

use crate::kinds::image::entry::Image;
use crate::model::reference::Reference;
use crate::plan::mirrors::Mirrors;

/// One name under which to ask for an image.
pub struct ImageSource {
    pub reference: Reference,
    /// It is one of the entry's alternates, or a mirror of one.
    pub alternate: bool,
}

/// The mirrors of the image, the image itself, then each alternate likewise.
pub fn sources(mirrors: &Mirrors, image: &Image) -> Vec<ImageSource> {
    let names =
        std::iter::once((&image.reference, false)).chain(image.alternates.iter().map(|name| (name, true)));
    let mut seen = HashSet::new();
    let all = names.flat_map(|(name, alternate)| {
        mirrors.for_image(name).into_iter().map(move |reference| ImageSource { reference, alternate })
    });
    all.filter(|source| seen.insert(source.reference.clone())).collect()
}

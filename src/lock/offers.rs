//! The lock file's note on the images that an operator's own executable names.
//!
//! A Kubernetes *operator* is a workload that creates pods by itself, often from images that no Kubernetes
//! manifest names. `download` searches its executable for such names, and those that a registry confirms are
//! its *offers*. They are kept in the lock so that `preflight` can suggest them to the user with no network.
//!
//! A note is a flat set of words: the digest of the operator's image, each offered image, each repository
//! whose tag is unknown, and perhaps `unfinished`.

use std::collections::BTreeSet;

use super::pins::PinKey;
use crate::model::digest::Digest;
use crate::model::reference::Reference;

/// Stands in a note for [`Offers::is_unfinished`].
const UNFINISHED: &str = "unfinished";
/// Ends each of [`Offers::repositories`] in a note.
const ANY_TAG: &str = ":*";

/// What an operator's program names, and a registry has confirmed.
#[derive(Default)]
pub struct Offers {
    /// Full references.
    pub images: BTreeSet<String>,
    /// Those whose tag nothing tells, as `registry/repository`.
    pub repositories: BTreeSet<String>,
    /// A registry did not answer, so the next download asks again.
    pub is_unfinished: bool,
}

impl Offers {
    /// The key of an operator's note under the lock's `sources`. The note goes when the image's pin does.
    pub fn key(operator: &Reference) -> PinKey {
        PinKey::new("images/offers", operator.name(), None)
    }

    /// The note on the image with this digest.
    pub fn to_note(&self, digest: &Digest) -> BTreeSet<String> {
        let mut note = self.images.clone();
        note.extend(self.repositories.iter().map(|repository| format!("{repository}{ANY_TAG}")));
        note.extend(self.is_unfinished.then(|| UNFINISHED.to_owned()));
        note.insert(digest.to_string());
        note
    }

    /// Reads a note. Returns `None` if it is about an image with another digest.
    pub fn from_note(note: &BTreeSet<String>, digest: &Digest) -> Option<Self> {
        if !note.contains(&digest.to_string()) {
            return None;
        }
        let mut offers = Self { is_unfinished: note.contains(UNFINISHED), ..Self::default() };
        // Only the names have a slash. The digest and `unfinished` have none.
        for name in note.iter().filter(|word| word.contains('/')) {
            match name.strip_suffix(ANY_TAG) {
                Some(repository) => offers.repositories.insert(repository.to_owned()),
                None => offers.images.insert(name.clone()),
            };
        }
        Some(offers)
    }
}

//! What an entry under `manifests:` in a user's list asks for.
//!
//! The entry is the path or URL of Kubernetes manifests, whose images and sources are to be mirrored too.
//! Here it becomes one *want* for each architecture, with its variables filled in. The manifests are read
//! later.

use crate::kinds::file::entry::File;
use crate::model::digest::Checksum;
use crate::plan::scope::{Place, Wanted};
use crate::plan::want::{Location, Owners, Want, merge};
use crate::util::error::Result;
use crate::util::yaml::At;

impl Wanted for Location {
    type Written = Vec<At<String>>;

    const DEPENDS_ON_WHOLE_LISTS: bool = true;

    fn add(written: &Self::Written, place: &Place<'_>, wants: &mut Vec<Want<Self>>) -> Result<()> {
        written.iter().try_for_each(|entry| place.add(wants, entry.line, &[], || place.scope.location(entry)))
    }

    fn merge(wants: &mut Vec<Want<Self>>) -> Result<()> {
        merge(wants, Self::name, |_, _| Ok(()))
    }

    /// Each has one name.
    fn claim_names(_: &[Want<Self>], _: &mut Owners) {}

    fn give_way(_: &mut Vec<Want<Self>>, _: &Owners) -> Result<()> {
        Ok(())
    }
}

impl Want<Location> {
    /// A manifest at a URL is wanted as a file too, since it is needed behind the gap.
    pub fn as_file(&self, checksum: Option<Checksum>) -> Option<Want<File>> {
        let Want { item: Location::Url(url), arch, components, origin, only } = self.clone() else {
            return None;
        };
        Some(Want { item: File { checksum, ..File::new(url) }, arch, components, origin, only })
    }
}

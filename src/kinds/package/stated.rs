//! The `sha256:` that packages at a URL state, which `upgrade` keeps up to date.

use super::entry::{Package, PackageSpec};
use crate::fetch::stated::{Sha256At, StatedChecksum};
use crate::plan::want::Want;

pub fn checksums(wants: &[Want<Package>]) -> Vec<StatedChecksum<'_>> {
    let mut stated = Vec::new();
    for want in wants.iter().filter(|want| want.own.is_none()) {
        if let PackageSpec::Url(url, Some(digest)) = &want.spec {
            stated.push(StatedChecksum::new(want, url.name(), digest.hex(), Sha256At(url.clone())));
        }
    }
    stated
}

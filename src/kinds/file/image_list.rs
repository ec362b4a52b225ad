//! Adds to a plan the images that a release of k3s or RKE2 names, as far as the lock knows them.
//!
//! An *image list* is a file of such a release with one image on each line. `download` reads it, and notes the
//! images in the lock with the file's digest. Checks and `gc` go by that note, so they need no network. A list
//! that has no note, or whose file is now pinned to other bytes, is *unread*.

use std::collections::{BTreeSet, HashSet};

use super::entry::File;
use super::pin::{self, ImageListPin};
use crate::check::finding::{Reason, Subject};
use crate::check::needs::Needs;
use crate::check::report::Report;
use crate::kinds::image::entry::Image;
use crate::lock::document::Lock;
use crate::lock::pins::PinKey;
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::store::{Artifact, Kind, View};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

impl Lock {
    /// The note on an image list, if it is of the bytes that the file is pinned to.
    pub fn image_list(&self, file: &File) -> Option<&ImageListPin> {
        let noted = self.image_lists.get(&file.url.name())?;
        let pinned = pin::standing(&self.files, &self.sources, file).and_then(|pin| pin.digest.digest());
        let is_of_pinned_bytes = pinned.is_none_or(|digest| digest == noted.digest);
        // No list is empty, so such a note is damaged.
        (is_of_pinned_bytes && !noted.images.is_empty()).then_some(noted)
    }

    /// Adds the images of each image list that this lock has a note on. It leaves out the lists with the keys in
    /// `read_anew`, whose notes a running download may have replaced.
    pub fn expand_image_lists(&self, plan: &mut Plan, read_anew: &HashSet<PinKey>) -> Result<()> {
        expand(plan, |want| {
            let noted = self.image_list(want).filter(|_| !read_anew.contains(&pin::image_list_key(want)))?;
            Some(noted.images.clone())
        })
    }
}

/// Adds the images of each unread list for which `images_of` gives them.
pub fn expand(plan: &mut Plan, images_of: impl Fn(&Want<File>) -> Option<Vec<String>>) -> Result<()> {
    let count_before = plan.images.len();
    for want in plan.files.iter_mut().filter(|want| want.is_unread_image_list()) {
        let Some(images) = images_of(want) else { continue };
        for name in &images {
            let reference = name.parse().map_err(|error: Error| {
                error.context(format!("the lock's images of {}", want.url)).hint("restore the lock")
            })?;
            plan.images.push(Want {
                item: Image::new(reference),
                arch: want.arch,
                components: want.components.clone(),
                origin: want.origin.clone(),
                only: want.only.clone(),
            });
        }
        if let Some(list) = &mut want.item.image_list {
            list.images = Some(images);
        }
    }
    if plan.images.len() == count_before { Ok(()) } else { plan.merge_equal() }
}

/// Fails each unread list, since the images that it stands for are not known.
pub fn fail_unread(needs: &Needs, report: &mut Report) {
    for want in needs.plan.files.iter().filter(|want| want.is_unread_image_list()) {
        let Some(list) = &want.image_list else { continue };
        let subject = Subject::new("image", &list.release, want.arch, &want.origin);
        let message = format!("the lock does not say which images {} names", want.url.basename());
        let problem = Reason::Unresolved.because(message);
        report.fail(&subject, problem.hint("run `stowage download`, or name the lock with --lock"));
    }
}

/// Every image of an architecture that has an unread list, since that list may name any of them.
pub fn always_kept<'a>(needs: &Needs, view: &'a View, reporter: &dyn Reporter) -> Vec<&'a Artifact> {
    let unread = needs.plan.files.iter().filter(|want| want.is_unread_image_list());
    let mut kept = Vec::new();
    for arch in BTreeSet::from_iter(unread.map(|want| want.arch)) {
        let count_before = kept.len();
        kept.extend(view.current().filter(|held| held.kind == Kind::Image && held.arches.contains(&arch)));
        if kept.len() > count_before {
            reporter.warn(&format!(
                "keeping every image for {arch}, since the lock does not say which `k3s:` or `rke2:` needs"
            ));
        }
    }
    kept
}

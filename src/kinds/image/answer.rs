//! Finds in a store what a node's pull would get, and holds it against its pins.

use std::collections::HashMap;

use super::listed::Listed;
use crate::jobs::preflight::store::{Check, differs, judge, not_stored};
use crate::kinds::common::finding::{Problem, Reason};
use crate::kinds::common::needs::{Pull, accepted};
use crate::kinds::common::programs;
use crate::kinds::common::remote::{check_config, next_child};
use crate::kinds::common::report::Report;
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, MAX_CONFIG_SIZE};
use crate::model::platform::Arch;
use crate::store::Artifact;
use crate::store::names::{Lookup, Names};
use crate::util::wording::{join, some_of};

/// The image that answers for a digest in a repository.
pub type Holders<'a> = HashMap<(String, Digest), &'a Artifact>;

pub fn holders<'a>(names: &Names, artifacts: &'a [Artifact]) -> Holders<'a> {
    let mut holders = Holders::new();
    for repo in names.repos().values() {
        for image in repo.members.iter().map(|at| &artifacts[*at]) {
            let slots = image.slots.iter().flat_map(|slot| [slot.origin, slot.manifest.digest]);
            for digest in slots.chain([image.root.digest]) {
                holders.entry((repo.name.repo(), digest)).or_insert(image);
            }
        }
    }
    holders
}

impl Check<'_> {
    pub fn image(&self, pull: &Pull, report: &mut Report) -> Result<(), Problem> {
        let (image, manifest) = match pull.image.digest {
            Some(digest) => self.by_digest(pull, digest)?,
            None => self.by_tag(pull, report)?,
        };
        self.whole(&manifest)?;
        for root in image.roots().chain(&image.answer).filter(|root| root.digest != manifest.digest) {
            self.store.manifest(&root.digest).map_err(|error| Reason::Corrupt.of(error))?;
        }
        let parsed = self.store.manifest(&manifest.digest).map_err(|error| Reason::Corrupt.of(error))?;
        if let Some(config) = parsed.config.as_ref().filter(|_| parsed.is_image()) {
            let bytes = self.store.read_blob(&config.digest, MAX_CONFIG_SIZE);
            check_config(&bytes.map_err(|error| Reason::Corrupt.of(error))?, pull.arch)?;
        }
        if self.deep {
            let commands = Vec::from_iter(pull.commands.iter().cloned());
            judge(
                programs::image(self.store, &manifest.digest, pull.arch, &commands),
                &pull.subject,
                report,
            )?;
        }
        Ok(())
    }

    fn by_tag(&self, pull: &Pull, report: &mut Report) -> Result<(&Artifact, Descriptor), Problem> {
        let (path, ns) = Listed::asked(&pull.image, pull.written.as_deref());
        let image =
            match self.names.tag(self.artifacts, path, ns, pull.image.tag.as_deref().unwrap_or_default()) {
                Lookup::Found(at) => &self.artifacts[at],
                Lookup::Ambiguous(names) => {
                    return Err(not_stored(format!(
                        "its short name could be {}, so it does not answer",
                        join(names)
                    )));
                }
                Lookup::Missing => {
                    let repos = self.names.candidates(path, ns);
                    let tags: Vec<&String> =
                        repos.iter().flat_map(|repo| repo.tags.keys()).take(100).collect();
                    return Err(match tags.is_empty() {
                        true => not_stored("not in the store"),
                        false => not_stored(format!("the store has only {}", some_of(&tags, 3))),
                    });
                }
            };
        let lacking = || not_stored(format!("the store has it for {} only", join(&image.arches)));
        let (manifest, origin) = match image.slot_for(pull.arch) {
            Some(slot) => (slot.manifest.clone(), slot.origin),
            None if image.slots.is_empty() => (image.root.clone(), image.root.digest),
            None => return Err(lacking()),
        };
        let want = pull.want.map(|at| &self.needs.plan.images[at]);
        let excuse = |pinned: &str, found: &str| {
            let mut accepted = image.accepted.iter().filter(|_| want.is_some_and(|want| want.allow_mismatch));
            accepted.find(|mismatch| mismatch.pinned == pinned && mismatch.found == found)
        };
        let meets = |pin: &Digest| {
            *pin == origin || self.child(pin, pull.arch).is_some_and(|child| child.digest == manifest.digest)
        };
        if let Some(pin) = pull.pin.filter(|pin| !meets(pin)) {
            let mismatch =
                excuse(&pin.to_string(), &origin.to_string()).ok_or_else(|| differs(pin, origin))?;
            accepted(&pull.subject, mismatch, report);
        }
        if let Some((want, listed)) = want.and_then(|want| Some((want, hex::encode(want.sha1?)))) {
            let found = match image
                .meta
                .get(&crate::kinds::image::fetch::platform::sha1_key(&manifest.digest, &want.typed))
            {
                Some(known) => known.clone(),
                None => {
                    let measured = self.store.manifest(&manifest.digest);
                    let measured = measured.and_then(|parsed| {
                        crate::kinds::image::tarball::sha1(self.store, &parsed, &want.typed)
                    });
                    hex::encode(measured.map_err(|error| Reason::Corrupt.of(error))?)
                }
            };
            let (listed, found) = (format!("sha1:{listed}"), format!("sha1:{found}"));
            if listed != found {
                accepted(
                    &pull.subject,
                    excuse(&listed, &found).ok_or_else(|| differs(&listed, &found))?,
                    report,
                );
            }
        }
        Ok((image, manifest))
    }

    fn by_digest(&self, pull: &Pull, digest: Digest) -> Result<(&Artifact, Descriptor), Problem> {
        let (path, ns) = Listed::asked(&pull.image, pull.written.as_deref());
        let repos = self.names.candidates(path, ns);
        let holder =
            |digest| repos.iter().find_map(|repo| self.holders.get(&(repo.name.repo(), digest)).copied());
        if holder(digest).is_none() {
            let tagged = pull.image.tag.as_ref().map(|tag| self.names.tag(self.artifacts, path, ns, tag));
            return Err(match tagged {
                Some(Lookup::Found(at)) => differs(
                    digest,
                    self.artifacts[at].slot_for(pull.arch).map_or(self.artifacts[at].digest(), |s| s.origin),
                ),
                _ => not_stored("not in the store"),
            });
        }
        self.store.manifest(&digest).map_err(|error| Reason::Corrupt.of(error))?;
        let child = self.child(&digest, pull.arch);
        let child = child
            .ok_or_else(|| Reason::WrongArch.because(format!("this digest has nothing for {}", pull.arch)))?;
        let image = holder(child.digest)
            .ok_or_else(|| not_stored("the store has it for other architectures only"))?;
        Ok((image, child))
    }

    /// The manifest that a node of `arch` ends at when it pulls `digest`.
    fn child(&self, digest: &Digest, arch: Arch) -> Option<Descriptor> {
        let mut manifest = self.store.manifest(digest).ok()?;
        for _ in 0..crate::model::manifest::MAX_DEPTH {
            if !manifest.is_index() {
                return Some(manifest.descriptor);
            }
            match next_child(&manifest, arch)? {
                child if child.is_index() => manifest = self.store.manifest(&child.digest).ok()?,
                child => return Some(child.clone()),
            }
        }
        None
    }
}

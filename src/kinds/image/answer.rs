//! The images' part of `preflight --store`: checks that a node would get each needed image from this store,
//! whole and as pinned.
//!
//! A *pull* is one name of an image on one architecture. [`check`] follows each as `stowage serve` would
//! answer it: from a tag or digest to an OCI index, and on to that architecture's OCI manifest and blobs. It
//! also notes which stored images the pulls use, so that `gc` keeps them.
//!
//! A *pin* is the digest that the lock file or the list fixes for a name. A stored image has a *slot* for
//! each platform's manifest. The slot's *origin* is the index or manifest that the tag stood for upstream.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::entry::Image;
use super::listed::Listed;
use super::{mislabelled, options, record};
use crate::check::finding::{Problem, Reason, Subject};
use crate::check::needs::Needs;
use crate::check::programs::entrypoint::Search;
use crate::check::programs::listing::Listings;
use crate::check::programs::{self, RULES_VERSION};
use crate::check::pulls::Pull;
use crate::check::report::Report;
use crate::check::stored::{self, accepted, corrupt, differs, judge, not_stored};
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, MAX_CONFIG_SIZE};
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::plan::want::Want;
use crate::store::names::Lookup;
use crate::store::signed::Build;
use crate::store::{Artifact, Store, View};
use crate::util::wording::{join, some_of};

/// What the checks of all pulls share.
struct StoreCheck<'a> {
    needs: &'a Needs,
    view: &'a View,
    store: &'a Store,
    /// The images that answer for each repository and digest. It is built on the first pull by digest.
    holders: std::sync::OnceLock<HashMap<(String, Digest), Vec<&'a Artifact>>>,
    /// The names that entries give as alternates.
    alternates: HashSet<String>,
    /// Check the programs on an image's PATH too, and not only those that it starts.
    deep: bool,
    listings: Listings,
}

/// Checks that the store answers each needed pull, completely and as pinned.
pub fn check(needs: &Needs, view: &View, deep: bool, report: &mut Report) {
    let alternates =
        needs.plan.images.iter().flat_map(|want| &want.alternates).map(Reference::name).collect();
    let check = StoreCheck {
        needs,
        view,
        store: &view.store,
        holders: Default::default(),
        alternates,
        deep,
        listings: Listings::default(),
    };
    stored::each(
        super::pulls::of(needs),
        report,
        |pull| pull.subject.clone(),
        |pull, report| check.image(pull, report),
    );
    fail_ranges(needs, Reason::NotStored, report);
}

/// Fails each `tags:` that has no choice in the lock, since what it needs is not known.
pub fn fail_ranges(needs: &Needs, reason: Reason, report: &mut Report) {
    for want in &needs.unexpanded.images {
        let problem = match want.kubeadm.first() {
            Some(version) => Reason::Unresolved
                .because(format!("the lock does not say which tag kubeadm v{version} needs")),
            None => reason.because("the lock does not say which tags its `tags:` chose"),
        };
        let subject = Subject::new("image", want.reference.repo(), want.arch, &want.origin);
        report.fail(&subject, problem.hint("run `stowage download`, or name the lock with --lock"));
    }
}

/// The listed entry that a pull comes from, if any. Fails if that entry has changed since it was pinned.
pub fn entry<'a>(needs: &'a Needs, pull: &Pull) -> Result<Option<&'a Want<Image>>, Problem> {
    let want = pull.want.map(|position| &needs.plan.images[position]);
    want.and_then(|want| needs.lock.image_change(want))
        .map_or(Ok(want), |change| Err(Reason::Unresolved.of(change)))
}

impl<'a> StoreCheck<'a> {
    /// Checks one pull: finds its manifest, and then checks the blobs, the entry's options and the
    /// programs.
    fn image(&self, pull: &Pull, report: &mut Report) -> Result<(), Problem> {
        let want = entry(self.needs, pull)?;
        let (image, origin, manifest) = match pull.image.digest {
            Some(digest) => self.by_digest(pull, digest, report)?,
            None => self.by_tag(pull, want, report)?,
        };
        for root in image.roots().chain(&image.answer).filter(|root| root.digest != manifest.digest) {
            self.store.manifest(&root.digest).map_err(corrupt)?;
        }
        let mut searches = Vec::from_iter(self.check_blobs(image, &manifest, pull, report)?);
        // The image came from an index, which may have more than one manifest for this architecture.
        if origin != manifest.digest && !image.pushed {
            searches.extend(self.check_other_manifests(image, &origin, &manifest, pull, report)?);
        }
        if let Some(want) = want {
            options::check(
                self.view,
                self.needs,
                want,
                image,
                Build { origin, manifest: manifest.digest },
                report,
            )?;
        }
        for search in searches {
            let verdict = match search.recall(self.store) {
                Some(verdict) => Ok(verdict),
                None => search.verdict(self.store, &self.listings),
            };
            judge(verdict, &pull.subject, report)?;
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

    /// Checks that the store has every blob of the manifest `listed`, and that its config is for the pull's
    /// architecture. See `mislabelled` for when another one is excused.
    ///
    /// Returns the search for what the image starts, unless its record says that this has passed.
    fn check_blobs(
        &self,
        image: &Artifact,
        listed: &Descriptor,
        pull: &Pull,
        report: &mut Report,
    ) -> Result<Option<Search>, Problem> {
        let manifest = self.store.manifest(&listed.digest).map_err(corrupt)?;
        if manifest.is_index() {
            return stored::whole(self.store, listed).map(|()| None);
        }
        for blob in manifest.blobs() {
            stored::has(self.store, blob)?;
        }
        for layer in manifest.foreign_layers().filter(|_| !image.pushed) {
            if self.store.kept(image).map_err(corrupt)?.iter().all(|kept| kept.digest != layer.digest) {
                return Err(not_stored(format!("the store lacks its foreign layer {}", layer.digest)));
            }
            stored::has(self.store, layer)?;
        }
        if let Some(config) = manifest.config.as_ref().filter(|_| manifest.is_image()) {
            let config = self.store.read_blob(&config.digest, MAX_CONFIG_SIZE).map_err(corrupt)?;
            if let (platform, false) = stored::read_config(&config, pull.arch)? {
                let by_code = || {
                    let commands = Vec::from_iter(pull.commands.iter().cloned());
                    programs::image(self.store, &listed.digest, pull.arch, &commands)
                        .is_ok_and(|verdict| verdict.native)
                };
                if listed.arch() != Some(pull.arch)
                    || !(image.overrules_config(listed) || (self.deep && by_code()))
                {
                    return Err(mislabelled::refusal(&platform));
                }
                report.warnings.push(mislabelled::warning(&pull.subject, pull.arch, &platform));
            }
            let passed = image.meta.get(&record::entrypoint_passed(&listed.digest, pull.arch));
            if passed != Some(RULES_VERSION) || !pull.commands.is_empty() {
                return Ok(Search::new(&manifest, &config, pull.arch, &pull.commands));
            }
        }
        Ok(None)
    }

    /// Checks the manifests besides `first` that upstream's index has for this architecture, since a node
    /// may choose any of them. Returns their searches, as [`StoreCheck::check_blobs`] does.
    fn check_other_manifests(
        &self,
        image: &Artifact,
        origin: &Digest,
        first: &Descriptor,
        pull: &Pull,
        report: &mut Report,
    ) -> Result<Vec<Search>, Problem> {
        let mut searches = Vec::new();
        let index = self.store.manifest(origin).map_err(corrupt)?;
        // In an image that has platforms, a child that states none is not counted.
        let counts =
            |child: &&Descriptor| !child.is_index() && (child.is_native() || image.arches.is_empty());
        for child in index
            .children_for(pull.arch)
            .into_iter()
            .filter(counts)
            .filter(|child| child.digest != first.digest)
        {
            if image.slots.iter().all(|slot| slot.manifest.digest != child.digest) {
                return Err(not_stored(format!(
                    "the store has only a part of it: it lacks {}",
                    child.digest
                )));
            }
            searches.extend(self.check_blobs(image, child, pull, report)?);
        }
        Ok(searches)
    }

    /// Follows a pull by tag, and checks it against its pin and any `sha1:`. Returns the image, its origin,
    /// and the manifest for the pull's architecture.
    fn by_tag(
        &self,
        pull: &Pull,
        want: Option<&Want<Image>>,
        report: &mut Report,
    ) -> Result<(&'a Artifact, Digest, Descriptor), Problem> {
        let (path, ns) = Listed::asked(&pull.image, pull.written.as_deref());
        let image = match self.view.names().tag(
            &self.view.artifacts,
            path,
            ns,
            pull.image.tag.as_deref().unwrap_or_default(),
        ) {
            Lookup::Found(position) => &self.view.artifacts[position],
            Lookup::Ambiguous(names) => {
                return Err(not_stored(format!(
                    "its short name could be {}, so it does not answer",
                    join(names)
                )));
            }
            Lookup::Missing => {
                let repos = self.view.names().candidates(path, ns);
                let tags: Vec<&String> = repos.iter().flat_map(|repo| repo.tags.keys()).take(100).collect();
                return Err(match tags.is_empty() {
                    true => not_stored("not in the store"),
                    false => not_stored(format!("the store has only {}", some_of(&tags, 3))),
                });
            }
        };
        report.uses(self.view, [image]);
        // Without lists, only the store says what an alternate's name means.
        let name = || pull.image.name();
        // The store may have this name only as the alternate of an entry that no longer lists it, and with no
        // pin nothing shows that the content is right. Without lists that cannot be told, so the store is
        // believed.
        if pull.pin.is_none()
            && self.needs.has_lists
            && image.aliases.iter().any(|alias| *alias == name() && !self.alternates.contains(alias))
        {
            return Err(stored::former_alternate(image));
        }
        let lacking = || not_stored(format!("the store has it for {} only", join(&image.arches)));
        let (manifest, origin) = match image.slot_for(pull.arch) {
            Some(slot) => (slot.manifest.clone(), slot.origin),
            None if image.slots.is_empty() => (image.root.clone(), image.root.digest),
            None => return Err(lacking()),
        };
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
            let found = match image.meta.get(&record::sha1(&manifest.digest, &want.typed)) {
                Some(known) => known,
                None => {
                    let measured = self.store.manifest(&manifest.digest);
                    let measured = measured.and_then(|parsed| {
                        crate::kinds::image::tarball::sha1(self.store, &parsed, &want.typed)
                    });
                    hex::encode(measured.map_err(|error| Reason::Corrupt.of(error))?)
                }
            };
            let listed = format!("sha1:{listed}");
            let found = format!("sha1:{found}");
            if listed != found {
                accepted(
                    &pull.subject,
                    excuse(&listed, &found).ok_or_else(|| differs(&listed, &found))?,
                    report,
                );
            }
        }
        Ok((image, origin, manifest))
    }

    /// Follows a pull by digest. Returns the image that holds it, that digest, and the manifest for the
    /// pull's architecture.
    fn by_digest(
        &self,
        pull: &Pull,
        digest: Digest,
        report: &mut Report,
    ) -> Result<(&'a Artifact, Digest, Descriptor), Problem> {
        let (path, ns) = Listed::asked(&pull.image, pull.written.as_deref());
        let repos = self.view.names().candidates(path, ns);
        let holders = self.holders.get_or_init(|| holders(self.view));
        let holder = |digest| {
            let all = repos.iter().filter_map(|repo| holders.get(&(repo.name.repo(), digest))).flatten();
            all.copied()
                .min_by_key(|image| (std::cmp::Reverse(image.slots_for(pull.arch).count()), image.superseded))
        };
        report.uses(self.view, holder(digest));
        if holder(digest).is_none() {
            let tagged =
                pull.image.tag.as_ref().map(|tag| self.view.names().tag(&self.view.artifacts, path, ns, tag));
            return Err(match tagged {
                Some(Lookup::Found(position)) => differs(
                    digest,
                    self.view.artifacts[position]
                        .slot_for(pull.arch)
                        .map_or(self.view.artifacts[position].digest(), |slot| slot.origin),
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
        report.uses(self.view, [image]);
        Ok((image, digest, child))
    }

    /// The manifest that a node of `arch` ends at when it pulls `digest`.
    fn child(&self, digest: &Digest, arch: Arch) -> Option<Descriptor> {
        let mut manifest = self.store.manifest(digest).ok()?;
        for _ in 0..crate::model::manifest::MAX_DEPTH {
            if !manifest.is_index() {
                return Some(manifest.descriptor.clone());
            }
            match *manifest.children_for(arch).first()? {
                child if child.is_index() => manifest = self.store.manifest(&child.digest).ok()?,
                child => return Some(child.clone()),
            }
        }
        None
    }
}

/// Builds [`StoreCheck::holders`]. An image answers for its root, and for the origin and the manifest of
/// each of its platforms.
fn holders(view: &View) -> HashMap<(String, Digest), Vec<&Artifact>> {
    let mut holders = HashMap::<_, Vec<_>>::new();
    for repo in view.names().repos().values() {
        for image in repo.members.iter().map(|position| &view.artifacts[*position]) {
            let slots = image.slots.iter().flat_map(|slot| [slot.origin, slot.manifest.digest]);
            for digest in BTreeSet::from_iter(slots.chain([image.root.digest])) {
                holders.entry((repo.name.repo(), digest)).or_default().push(image);
            }
        }
    }
    holders
}

//! Downloads one architecture of one image, and decides which source gives it and under which pin.
//!
//! The *sources* are the image's mirrors, its own registry, and its *alternates*, which are other names that
//! the list gives for it. A *pin* is the digest that the lock file or the list fixes for a name. With a pin,
//! every source is asked for that digest, and the tag is consulted only if none has it. Without one, the
//! first source whose tag works gives the pin.
//!
//! A list may also state `sha1:`, the SHA-1 of the tar that the tool crane writes for the image. With
//! `allow_mismatch`, it accepts other content than it pins. [`ImageFetcher::take`] is the way in.

use std::collections::HashSet;

use futures_util::future::{join, join_all};
use tokio::sync::watch;

use super::sources::{ImageSource, sources};
use super::{code, entrypoint};
use crate::fetch::deep_check;
use crate::fetch::job::Job;
use crate::fetch::mismatch::{refused, warn_accepted};
use crate::fetch::options::Mode;
use crate::kinds::image::entry::Image;
use crate::kinds::image::pin::ArchPin;
use crate::kinds::image::record;
use crate::model::digest::{Digest, Mismatch};
use crate::model::reference::Reference;
use crate::net::failure::{Cause, Failure, Fault};
use crate::net::registry::{Finder, PlatformManifest, Repository, Selected};
use crate::plan::want::Want;
use crate::store::Kind;
use crate::util::error::Error;
use crate::util::fs::blocking;

/// One architecture of an image, as a source gave it.
pub struct FetchedPlatform {
    /// The manifests for this architecture, and the indexes that lead to them.
    pub selected: Selected,
    pub pin: ArchPin,
    /// The source that gave the manifest, and then the others.
    pub sources: Vec<Reference>,
    /// The store had all of it before.
    pub held: bool,
    /// The manifests whose entrypoint has passed its check.
    pub passed: Vec<Digest>,
    /// The pinned index lacks this architecture, so it has a pin of its own.
    pub beside_index: bool,
    /// The source is an alternate or a mirror of one.
    pub from_alternate: bool,
    /// The SHA-1 of crane's tar, if the list states one to compare it with or the store has it on record.
    pub sha1: Option<String>,
}

/// What bringing one manifest has shown.
struct Brought {
    /// The store had all of it before.
    held: bool,
    /// Its digest, if its entrypoint has passed the check.
    passed: Option<Digest>,
}

/// The search through the sources for one architecture of one image.
pub struct ImageFetcher<'a> {
    job: &'a Job,
    finder: &'a Finder<'a>,
    want: &'a Want<Image>,
    name: String,
    sources: Vec<ImageSource>,
    /// The manifests that were tried already. One that failed is not tried again at the next source.
    tried: HashSet<Digest>,
    /// A source had the manifest, but what is below it was wrong. No other build may then stand in for the
    /// pin.
    bad_content: bool,
    /// The first candidate that failed only the SHA-1 check.
    other_sha1: Option<FetchedPlatform>,
}

impl<'a> ImageFetcher<'a> {
    pub fn new(job: &'a Job, finder: &'a Finder<'a>, want: &'a Want<Image>) -> Self {
        Self {
            job,
            finder,
            want,
            name: want.reference.name(),
            sources: sources(&job.mirrors, want),
            tried: HashSet::new(),
            bad_content: false,
            other_sha1: None,
        }
    }

    /// Gets the image by `pin`, or by its tag if there is none.
    pub async fn take(mut self, pin: Option<ArchPin>) -> Result<FetchedPlatform, Failure> {
        let mut failure = Failure::default();
        let Some(pin) = pin else {
            self.job.may_pin()?;
            return Box::pin(self.by_name(failure, |_| true)).await;
        };
        let by_pin = failure.try_each(0..self.sources.len(), async |position| {
            Ok((position, self.try_source(position, Some(pin.digest), &pin.accepted).await?))
        });
        if let Some((position, mut taken)) = by_pin.await? {
            taken.pin.source = pin.source.clone().or(taken.pin.source);
            self.warn_if_tag_moved(&taken, position).await;
            return Ok(taken);
        }
        let from_lock = self.want.digest.is_none();
        if from_lock && self.other_sha1.is_some() && !self.job.options.locked {
            // The list's SHA-1 may have changed since the lock was written.
            return Box::pin(self.by_name(failure, |_| true)).await;
        }
        // The lock's pin has nothing for this architecture, which an alternate may still have.
        if from_lock && failure.causes().any(|cause| matches!(cause, Cause::LacksArch | Cause::WrongArch)) {
            failure.attempts.dedup_by(|left, right| {
                left.fault.cause == right.fault.cause
                    && matches!(left.fault.cause, Cause::LacksArch | Cause::WrongArch)
            });
            if self.sources.iter().any(|source| source.alternate) {
                self.job.may_pin()?;
            }
            return Ok(FetchedPlatform {
                beside_index: true,
                ..Box::pin(self.by_name(failure, |source| source.alternate)).await?
            });
        }
        match self.other_sha1.take() {
            Some(taken) => self.accept_sha1(failure, taken),
            None => Box::pin(self.without_pinned_bytes(failure, &pin)).await,
        }
    }

    /// Takes what the tag gives now, from the first `usable` source that works. `failure` has the attempts
    /// so far.
    async fn by_name(
        mut self,
        mut failure: Failure,
        usable: fn(&ImageSource) -> bool,
    ) -> Result<FetchedPlatform, Failure> {
        let usable =
            Vec::from_iter((0..self.sources.len()).filter(|position| usable(&self.sources[*position])));
        let found = failure
            .try_each(usable, async |position| Ok((position, self.try_build_of(position).await?)))
            .await?;
        match (found, self.other_sha1.take()) {
            (Some((position, taken)), _) => {
                if self.sources[position].alternate {
                    let verb = if self.job.options.mode == Mode::Probe {
                        "only answers at"
                    } else {
                        "is taken from"
                    };
                    self.warn(format!(
                        "{} {verb} an alternate, {}",
                        self.name, self.sources[position].reference
                    ));
                }
                Ok(taken)
            }
            (None, Some(taken)) => self.accept_sha1(failure, taken),
            (None, None) => Err(failure),
        }
    }

    fn warn(&self, message: String) {
        self.job.warn(&self.name, message);
    }

    /// Takes the build that one source's tag gives.
    ///
    /// If that source fails midway, the later sources are asked for the same digest before any is asked for
    /// its own tag. That keeps all architectures on one build.
    async fn try_build_of(&mut self, position: usize) -> Result<FetchedPlatform, Failure> {
        // If the build lacks this architecture, or is for another, every source's copy of it is the same.
        let of_content = |cause| matches!(cause, Cause::LacksArch | Cause::WrongArch);
        let mut failure = match self.try_source(position, None, &[]).await {
            Err(failure) if !failure.is_final() && !failure.causes().last().is_some_and(of_content) => {
                failure
            }
            settled => return settled,
        };
        let Ok(origin) = self.finder.origin(&self.sources[position].reference).await else {
            return Err(failure);
        };
        let later = position + 1..self.sources.len();
        failure
            .try_each(later, async |later| self.try_source(later, Some(origin.digest()), &[]).await)
            .await?
            .ok_or(failure)
    }

    /// Handles a pin that no source has, by asking what the tag gives now. If that is another build, it is
    /// taken under `allow_mismatch`, and else named in the error.
    async fn without_pinned_bytes(
        mut self,
        mut failure: Failure,
        pin: &ArchPin,
    ) -> Result<FetchedPlatform, Failure> {
        // Only a source that says it lacks the pin can show that the tag has moved on from it.
        let gone = failure
            .attempts
            .iter()
            .any(|attempt| attempt.fault.is_absent() || matches!(attempt.fault.cause, Cause::WrongBytes(_)));
        if !gone || self.bad_content {
            return Err(failure);
        }
        let by_pin = failure.clone();
        let by_tag = failure.try_each(0..self.sources.len(), async |position| {
            let source = Reference { digest: None, ..self.sources[position].reference.clone() };
            let now = if source.tag.is_some() { self.finder.origin(&source).await.ok() } else { None };
            let found = now.ok_or_else(Failure::default)?.digest();
            let mismatch = Mismatch::new(self.want.digest.unwrap_or(pin.digest), found);
            let same = found == pin.digest;
            if !same && !self.want.allow_mismatch {
                let way_out =
                    if self.want.digest.is_some() { "change its `digest:`" } else { "run with --update" };
                return Err(by_pin.clone().summed_up(refused(
                    None,
                    format!("{mismatch} at {source}"),
                    way_out,
                )));
            }
            if !same {
                // Other content is not accepted while a source that may still have the pin is only out of
                // reach.
                by_pin.settled()?;
                self.job.may_pin().map_err(|error| error.context(&mismatch))?;
            }
            // Some registries answer for a tag but not for its digest.
            self.sources[position].reference = source;
            let accepted = if same { pin.accepted.clone() } else { vec![mismatch] };
            let taken = self.try_source(position, None, &accepted).await?;
            for mismatch in accepted.iter().filter(|_| !same) {
                warn_accepted(self.job, &self.name, mismatch);
            }
            Ok(taken)
        });
        by_tag.await?.ok_or(failure)
    }

    /// Takes an image whose tar has another SHA-1 than the list states, if the entry has `allow_mismatch`.
    fn accept_sha1(&self, failure: Failure, mut taken: FetchedPlatform) -> Result<FetchedPlatform, Failure> {
        let mismatch = self.sha1_mismatch(&taken).unwrap_or_else(|| Mismatch::new("", ""));
        if !self.want.allow_mismatch {
            return Err(failure.summed_up(refused(None, mismatch, "change its `sha1:`")));
        }
        self.job.may_pin().map_err(|error| error.context(&mismatch))?;
        warn_accepted(self.job, &self.name, &mismatch);
        taken.pin.accepted.push(mismatch);
        Ok(taken)
    }

    /// The listed and the found SHA-1, if both are known and they differ.
    fn sha1_mismatch(&self, taken: &FetchedPlatform) -> Option<Mismatch> {
        let listed = hex::encode(self.want.sha1?);
        let found = taken.sha1.as_ref()?;
        (listed != *found).then(|| Mismatch::new(format!("sha1:{listed}"), format!("sha1:{found}")))
    }

    /// Gets the image from the source at `position`, by the digest `pin` or else by its name. The layers
    /// may come from any source. `accepted` are the mismatches to note in the resulting pin.
    async fn try_source(
        &mut self,
        position: usize,
        pin: Option<Digest>,
        accepted: &[Mismatch],
    ) -> Result<FetchedPlatform, Failure> {
        let named = self.sources[position].reference.clone();
        let asked = pin.map_or_else(|| named.clone(), |digest| named.with_digest(digest));
        let select =
            async { self.finder.select(&asked, self.finder.origin(&asked).await?, self.want.arch).await };
        let selected = match select.await {
            Ok(selected) if self.tried.insert(selected.part.manifest.digest()) => selected,
            Ok(_) => return Err(Failure::default()),
            Err(fault) => {
                let wrong_child =
                    matches!(fault.cause, Cause::WrongBytes(_)) && self.finder.origin(&asked).await.is_ok();
                self.bad_content |= wrong_child || matches!(fault.cause, Cause::LacksArch | Cause::WrongArch);
                return Err(Failure::of(if wrong_child { named.repo() } else { asked.to_string() }, fault));
            }
        };
        let mut sources: Vec<Reference> =
            self.sources.iter().map(|source| source.reference.clone()).collect();
        // The source that gave the manifest is the first to be asked for the layers.
        sources[..=position].rotate_right(1);
        let mut seen = HashSet::new();
        sources.retain(|source| seen.insert(source.repo()));
        let brought = join_all(selected.parts().map(|part| self.bring(part, &named, &sources))).await;
        let brought =
            brought.into_iter().collect::<Result<Vec<Brought>, Failure>>().inspect_err(|failure| {
                self.bad_content |=
                    failure.causes().any(|cause| matches!(cause, Cause::WrongBytes(_) | Cause::WrongArch));
            })?;
        let held = brought.iter().all(|part| part.held);
        let passed = brought.iter().filter_map(|part| part.passed).collect();
        let pin = ArchPin {
            digest: selected.origin().digest(),
            source: Some(named.name()),
            accepted: accepted.to_vec(),
        };
        let from_alternate = self.sources[position].alternate;
        let mut taken = FetchedPlatform {
            selected,
            pin,
            sources,
            held,
            passed,
            from_alternate,
            beside_index: false,
            sha1: None,
        };
        if let Err(fault) = deep_check::check_image(
            self.job,
            &self.name,
            &taken.selected.part,
            self.want.arch,
            &self.want.commands,
        )
        .await
        {
            self.bad_content |= fault.cause == Cause::WrongArch;
            return Err(Failure::of(&named, fault));
        }
        taken.sha1 = self.sha1(&taken).await?;
        match self.sha1_mismatch(&taken) {
            Some(mismatch) if !(self.want.allow_mismatch && accepted.contains(&mismatch)) => {
                self.other_sha1.get_or_insert(taken);
                Err(Failure::of(
                    &named,
                    Fault::said(Cause::Unusable, format!("its tar has {}", mismatch.found)),
                ))
            }
            Some(_) => Ok(taken),
            None => {
                // If the list's SHA-1 is right again, forget the mismatch that was once accepted.
                taken.pin.accepted.retain(|old| taken.sha1.is_none() || !old.pinned.starts_with("sha1:"));
                Ok(taken)
            }
        }
    }

    /// Brings the layers of one manifest that `named` gave, and meanwhile checks its entrypoint.
    async fn bring(
        &self,
        part: &PlatformManifest,
        named: &Reference,
        sources: &[Reference],
    ) -> Result<Brought, Failure> {
        let Self { job, want, name, .. } = self;
        let (arrivals, arrived) = watch::channel(HashSet::new());
        let transfer = async move {
            let label = format!("{name} {}", want.arch);
            let tell = |layer| arrivals.send_modify(|layers| _ = layers.insert(layer));
            code::bring(job, name, &label, part, sources, &want.commands, &tell).await
        };
        let (held, has_passed) = join(transfer, entrypoint::check(job, name, want, part, arrived)).await;
        let held = held?;
        let has_passed = has_passed.map_err(|fault| Failure::of(named, fault))?;
        Ok(Brought { held, passed: has_passed.then(|| part.manifest.digest()) })
    }

    /// The SHA-1 of the image's tar: from the store's record, or else computed if the list states one and
    /// the run fetches.
    async fn sha1(&self, taken: &FetchedPlatform) -> Result<Option<String>, Error> {
        let manifest = taken.selected.part.manifest.clone();
        let typed = self.want.typed.clone();
        let known = self
            .job
            .view
            .held(Kind::Image, &self.name)
            .and_then(|held| held.meta.get(&record::sha1(&manifest.digest(), &typed)));
        let Some(writer) = self.job.writer.clone().filter(|_| self.want.sha1.is_some() && known.is_none())
        else {
            return Ok(known);
        };
        blocking(move || {
            writer.flush()?;
            crate::kinds::image::tarball::sha1(&writer, &manifest, &typed).map(|sha1| Some(hex::encode(sha1)))
        })
        .await
    }

    /// In a probe of upstream, warns if the image can be had only by its pin or from an alternate.
    async fn warn_if_tag_moved(&self, taken: &FetchedPlatform, position: usize) {
        let ImageSource { reference, alternate } = &self.sources[position];
        let Some(tag) = reference.tag.as_ref().filter(|_| self.job.options.mode == Mode::Probe) else {
            return;
        };
        if *alternate {
            self.warn(format!("{} only answers at an alternate, {reference}", self.name));
        }
        let now = async { Repository::of(&self.job.client, reference).await?.digest(tag).await };
        // A pin may be of one architecture's manifest, below the tag's index.
        let moved = match Box::pin(now).await {
            Ok(now) if now == taken.pin.digest => return,
            _ => self.finder.origin(&reference.with_tag(tag)).await,
        };
        match moved {
            Ok(now)
                if now.digest() == taken.pin.digest
                    || now.manifests.iter().any(|child| child.digest == taken.pin.digest) => {}
            Ok(now) => {
                let mismatch = Mismatch::new(taken.pin.digest, now.digest());
                self.warn(format!("the tag {} has moved from its pin: {mismatch}", self.name));
            }
            Err(fault) => self.warn(format!("{} answers only by its pin; its tag gives {fault}", self.name)),
        }
    }
}

//! One architecture of one image: which source gives it, and under which pin.

use std::collections::HashSet;

use futures_util::future::join_all;

use super::code;
use super::sources::{Source, sources};
use crate::fetch::deep_check;
use crate::fetch::job::Job;
use crate::fetch::mismatch::{refused, warn_accepted};
use crate::fetch::options::Mode;
use crate::kinds::image::entry::Image;
use crate::kinds::image::pin::Pin;
use crate::kinds::image::record;
use crate::model::digest::{Digest, Mismatch};
use crate::model::reference::Reference;
use crate::net::failure::{Cause, Failure, Fault};
use crate::net::registry::{Finder, Repository, Selected};
use crate::plan::want::Want;
use crate::store::Kind;
use crate::util::error::Error;
use crate::util::fs::blocking;

pub struct Taken {
    pub selected: Selected,
    pub pin: Pin,
    /// The source that gave the manifest, and then the others.
    pub sources: Vec<Reference>,
    /// The store had all of it before.
    pub held: bool,
    /// The pinned index lacks this architecture, so it has a pin of its own.
    pub beside_index: bool,
    pub from_alternate: bool,
    /// Of crane's tar, if the list asked for it.
    pub sha1: Option<String>,
}

pub struct ImageFetcher<'a> {
    job: &'a Job,
    finder: &'a Finder<'a>,
    want: &'a Want<Image>,
    name: String,
    sources: Vec<Source>,
    /// Manifests whose blobs no source could give, or whose content was refused.
    spoiled: HashSet<Digest>,
    /// A source had the pinned manifest, and what is below it was wrong: no other build may stand in.
    bad_content: bool,
    /// The first that was right but for the list's SHA-1.
    other_sha1: Option<Taken>,
}

impl<'a> ImageFetcher<'a> {
    pub fn new(job: &'a Job, finder: &'a Finder<'a>, want: &'a Want<Image>) -> Self {
        let (spoiled, other_sha1) = Default::default();
        Self {
            job,
            finder,
            want,
            name: want.reference.name(),
            sources: sources(&job.mirrors, want),
            spoiled,
            bad_content: false,
            other_sha1,
        }
    }

    pub async fn take(mut self, pin: Option<Pin>) -> Result<Taken, Failure> {
        let mut failure = Failure::default();
        let Some(pin) = pin else {
            self.job.may_pin()?;
            return Box::pin(self.by_name(failure, |_| true)).await;
        };
        let by_pin = failure.try_each(0..self.sources.len(), async |at| {
            Ok((at, self.try_source(at, Some(pin.digest), &pin.accepted).await?))
        });
        if let Some((at, mut taken)) = by_pin.await? {
            taken.pin.source = pin.source.clone().or(taken.pin.source);
            self.watch_tag(&taken, at).await;
            return Ok(taken);
        }
        let from_lock = self.want.digest.is_none();
        if from_lock && self.other_sha1.is_some() && !self.job.options.locked {
            // The list's SHA-1 may have changed since the lock was written.
            return Box::pin(self.by_name(failure, |_| true)).await;
        }
        if from_lock && failure.causes().any(|cause| matches!(cause, Cause::LacksArch | Cause::WrongArch)) {
            failure.attempts.dedup_by(|a, b| {
                a.fault.cause == b.fault.cause && matches!(a.fault.cause, Cause::LacksArch | Cause::WrongArch)
            });
            if self.sources.iter().any(|source| source.alternate) {
                self.job.may_pin()?;
            }
            return Ok(Taken {
                beside_index: true,
                ..Box::pin(self.by_name(failure, |source| source.alternate)).await?
            });
        }
        match self.other_sha1.take() {
            Some(taken) => self.accept_sha1(failure, taken),
            None => Box::pin(self.instead_of(failure, &pin)).await,
        }
    }

    /// Takes what the tag gives now, at the first source where that is usable.
    async fn by_name(mut self, mut failure: Failure, usable: fn(&Source) -> bool) -> Result<Taken, Failure> {
        let usable = Vec::from_iter((0..self.sources.len()).filter(|at| usable(&self.sources[*at])));
        let found = failure.try_each(usable, async |at| Ok((at, self.try_build_of(at).await?))).await?;
        match (found, self.other_sha1.take()) {
            (Some((at, taken)), _) => {
                if self.sources[at].alternate {
                    let verb = if self.job.options.mode == Mode::Probe {
                        "only answers at"
                    } else {
                        "is taken from"
                    };
                    self.warn(format!("{} {verb} an alternate, {}", self.name, self.sources[at].reference));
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

    /// Takes the build that one source's tag gives. If that source then fails, the later ones are
    /// asked for the same build before any is asked for its own, so that architectures stay together.
    async fn try_build_of(&mut self, at: usize) -> Result<Taken, Failure> {
        let of_content = |cause| matches!(cause, Cause::LacksArch | Cause::WrongArch);
        let mut failure = match self.try_source(at, None, &[]).await {
            Err(failure) if !failure.is_final() && !failure.causes().last().is_some_and(of_content) => {
                failure
            }
            settled => return settled,
        };
        let Ok(origin) = self.finder.origin(&self.sources[at].reference).await else { return Err(failure) };
        let later = at + 1..self.sources.len();
        failure
            .try_each(later, async |later| self.try_source(later, Some(origin.digest()), &[]).await)
            .await?
            .ok_or(failure)
    }

    /// No source has the pinned bytes: says what the tag gives now, and takes that if allowed.
    async fn instead_of(mut self, mut failure: Failure, pin: &Pin) -> Result<Taken, Failure> {
        // Only a source that says it lacks the pin can show that the tag has moved on from it.
        let gone = failure
            .attempts
            .iter()
            .any(|attempt| attempt.fault.is_absent() || matches!(attempt.fault.cause, Cause::WrongBytes(_)));
        if !gone || self.bad_content {
            return Err(failure);
        }
        let by_pin = failure.clone();
        let by_tag = failure.try_each(0..self.sources.len(), async |at| {
            let source = Reference { digest: None, ..self.sources[at].reference.clone() };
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
                by_pin.settled()?;
                self.job.may_pin().map_err(|error| error.context(&mismatch))?;
            }
            // Some registries answer for a tag but not for its digest.
            self.sources[at].reference = source;
            let accepted = if same { pin.accepted.clone() } else { vec![mismatch] };
            let taken = self.try_source(at, None, &accepted).await?;
            for mismatch in accepted.iter().filter(|_| !same) {
                warn_accepted(self.job, &self.name, mismatch);
            }
            Ok(taken)
        });
        by_tag.await?.ok_or(failure)
    }

    fn accept_sha1(&self, failure: Failure, mut taken: Taken) -> Result<Taken, Failure> {
        let mismatch = self.sha1_mismatch(&taken).unwrap_or_else(|| Mismatch::new("", ""));
        if !self.want.allow_mismatch {
            return Err(failure.summed_up(refused(None, mismatch, "change its `sha1:`")));
        }
        self.job.may_pin().map_err(|error| error.context(&mismatch))?;
        warn_accepted(self.job, &self.name, &mismatch);
        taken.pin.accepted.push(mismatch);
        Ok(taken)
    }

    fn sha1_mismatch(&self, taken: &Taken) -> Option<Mismatch> {
        let listed = hex::encode(self.want.sha1?);
        let found = taken.sha1.as_ref()?;
        (listed != *found).then(|| Mismatch::new(format!("sha1:{listed}"), format!("sha1:{found}")))
    }

    async fn try_source(
        &mut self,
        at: usize,
        pin: Option<Digest>,
        accepted: &[Mismatch],
    ) -> Result<Taken, Failure> {
        let named = self.sources[at].reference.clone();
        let asked = pin.map_or_else(|| named.clone(), |digest| named.with_digest(digest));
        let select =
            async { self.finder.select(&asked, self.finder.origin(&asked).await?, self.want.arch).await };
        let selected = match select.await {
            Ok(selected) if self.spoiled.insert(selected.part.manifest.digest()) => selected,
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
        sources[..=at].rotate_right(1);
        let mut seen = HashSet::new();
        sources.retain(|source| seen.insert(source.repo()));
        let label = format!("{} {}", self.name, self.want.arch);
        let brought =
            join_all(selected.parts().map(|part| code::bring(self.job, &self.name, &label, part, &sources)))
                .await;
        let brought = brought.into_iter().collect::<Result<Vec<bool>, Failure>>().inspect_err(|failure| {
            self.bad_content |=
                failure.causes().any(|cause| matches!(cause, Cause::WrongBytes(_) | Cause::WrongArch));
        })?;
        let held = !brought.contains(&false);
        let pin = Pin {
            digest: selected.origin().digest(),
            source: Some(named.name()),
            accepted: accepted.to_vec(),
        };
        let from_alternate = self.sources[at].alternate;
        let mut taken =
            Taken { selected, pin, sources, held, from_alternate, beside_index: false, sha1: None };
        if let Err(fault) =
            deep_check::check_image(self.job, &self.name, &taken.selected.part, self.want.arch).await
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
                // The list has caught up with what was once accepted.
                taken.pin.accepted.retain(|old| taken.sha1.is_none() || !old.pinned.starts_with("sha1:"));
                Ok(taken)
            }
        }
    }

    async fn sha1(&self, taken: &Taken) -> Result<Option<String>, Error> {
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

    /// When probing, warns of what still works only thanks to the pin or an alternate.
    async fn watch_tag(&self, taken: &Taken, at: usize) {
        let Source { reference, alternate } = &self.sources[at];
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

//! The digests and SHA-1s that entries under `images:` state, and how `upgrade` finds those of a new version.

use std::collections::{BTreeSet, HashMap};

use futures_util::future::LocalBoxFuture;

use super::platform::{FetchedPlatform, ImageFetcher};
use crate::fetch::job::Job;
use crate::fetch::stated::{ChecksumSource, Restating, StatedChecksum};
use crate::kinds::image::entry::Image;
use crate::kinds::image::tarball;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::net::failure::Failure;
use crate::plan::want::Want;
use crate::util::error::Origin;
use crate::util::fs::blocking;

/// One checksum that an image's entry states.
struct ImageChecksum {
    /// The entry as it would be without any checksum.
    unpinned: Want<Image>,
    form: Form,
}

enum Form {
    /// A digest that several architectures share, which is that of an index.
    Shared,
    /// This digest, which only one architecture has. It may be that of an index or of a manifest.
    Own(Digest),
    Sha1,
    LegacySha1,
}

pub fn checksums(wants: &[Want<Image>]) -> Vec<StatedChecksum<'_>> {
    let mut sharing = HashMap::<(&Origin, Digest), BTreeSet<Arch>>::new();
    for want in wants {
        for digest in digests(want).map(|(_, digest)| digest) {
            sharing.entry((&want.origin, digest)).or_default().insert(want.arch);
        }
    }
    let mut stated = Vec::new();
    for want in wants {
        for (name, digest) in digests(want) {
            let is_shared = sharing.get(&(&want.origin, digest)).is_some_and(|arches| arches.len() > 1);
            let form = if is_shared { Form::Shared } else { Form::Own(digest) };
            stated.push(checksum(want, name, digest.hex(), form));
        }
        for (sha1, form) in [(want.sha1, Form::Sha1), (want.legacy_sha1, Form::LegacySha1)] {
            stated.extend(sha1.map(|sha1| checksum(want, &want.reference, hex::encode(sha1), form)));
        }
    }
    stated
}

/// The digests that an entry states, each with the name that it is for: its own, or an alternate.
fn digests(image: &Image) -> impl Iterator<Item = (&Reference, Digest)> {
    let of_alternates = image.alternates.iter().filter_map(|name| Some((name, name.digest?)));
    // An alternate that repeats the entry's own digest changes along with that.
    let of_alternates = of_alternates.filter(|(_, digest)| Some(*digest) != image.digest);
    let own = image.digest.map(|digest| (&image.reference, digest));
    own.into_iter().chain(of_alternates).filter(|(name, _)| name.tag.is_some())
}

fn checksum(want: &Want<Image>, name: &Reference, hex: String, form: Form) -> StatedChecksum<'static> {
    let by_tag = |name: &Reference| Reference { digest: None, ..name.clone() };
    let alternates = want.alternates.iter().filter(|other| other.tag.is_some() && *name == want.reference);
    let image = Image {
        alternates: alternates.map(by_tag).collect(),
        typed: want.typed.clone(),
        per_arch: want.per_arch,
        ..Image::new(by_tag(name))
    };
    let alternates = image.alternates.iter().map(Reference::name).collect();
    let varies_by_arch = !matches!(form, Form::Shared);
    let source = ImageChecksum { unpinned: Want { item: image, ..want.clone() }, form };
    StatedChecksum { alternates, varies_by_arch, ..StatedChecksum::new(want, name.name(), hex, source) }
}

impl ChecksumSource for ImageChecksum {
    fn current<'a>(&'a self, with: &'a Restating<'a>) -> LocalBoxFuture<'a, Result<Option<String>, Failure>> {
        Box::pin(async move {
            let mut want = self.unpinned.clone();
            want.item.alternates.retain(|name| !with.left_behind.contains(&name.name()));
            match self.form {
                Form::Shared => Ok(Some(take(with.resolving, &want).await?.pin.digest.hex())),
                Form::Own(old) => Ok(Some(digest_like(with.resolving, &want, old).await?.hex())),
                Form::Sha1 => sha1(with.fetching, &want).await.map(Some),
                Form::LegacySha1 => Ok(None),
            }
        })
    }
}

async fn take(job: &Job, want: &Want<Image>) -> Result<FetchedPlatform, Failure> {
    // Each architecture then finds the index in the store.
    let finder = job.finder(true).keeping(true);
    Box::pin(ImageFetcher::new(job, &finder, want).take(None)).await
}

/// The digest of the tag's index if `old` was of an index, and else that of the architecture's manifest.
async fn digest_like(job: &Job, want: &Want<Image>, old: Digest) -> Result<Digest, Failure> {
    let taken = take(job, want).await?;
    let was_index = match job.finder(false).manifest(&taken.sources[0].with_digest(old)).await {
        Ok(manifest) => manifest.descriptor.is_index(),
        // Either digest pins the same image, so the form of the entry may decide.
        Err(_) => !want.per_arch,
    };
    Ok(if was_index { taken.pin.digest } else { taken.selected.part.manifest.digest() })
}

/// Fetches the image, and hashes the tar that crane writes for it.
async fn sha1(job: &Job, want: &Want<Image>) -> Result<String, Failure> {
    let manifest = take(job, want).await?.selected.part.manifest;
    let writer = job.writer.clone().ok_or_else(Failure::default)?;
    let typed = want.typed.clone();
    let hashed = blocking(move || {
        writer.flush()?;
        tarball::sha1(&writer, &manifest, &typed)
    });
    Ok(hex::encode(hashed.await?))
}

//! One file, for the architectures that list its URL.

use std::sync::Arc;

use super::platforms::warn_accepted;
use super::{Job, Mode, Outcome, Status};
use crate::digest::{Checksum, Digest, Hasher, Mismatch};
use crate::error::Result;
use crate::files::{self, CHECKED};
use crate::http::{Cause, Failure, Fault, Fetch, Request, looks_like_html};
use crate::link::Link;
use crate::lists::Want;
use crate::lists::plan::{self, Location};
use crate::lock::{FilePin, Lock};
use crate::manifest::{Descriptor, OCTET_STREAM};
use crate::platform::Arch;
use crate::store::{Artifact, Kind};

struct Taken {
    /// `None` only where the run was not to find out.
    pin: Option<FilePin>,
    status: Status,
    /// In the store, if the run fetches.
    blob: Option<Descriptor>,
    size: Option<u64>,
    source: Option<String>,
}

/// Notes which files share a digest, for [`confirm`].
pub fn note_claims(job: &mut Job, wants: &[Want<plan::File>]) {
    let held = job
        .index
        .artifacts
        .iter()
        .filter(|held| held.kind == Kind::File)
        .map(|held| (held.digest(), held.name.clone()));
    let listed = wants.iter().filter_map(|want| Some((want.checksum?.digest()?, want.url.name())));
    for (digest, name) in held.chain(listed) {
        job.claims.entry(digest).or_default().insert(name);
    }
}

pub async fn run(job: &Job, wants: &[Want<plan::File>]) {
    let name = wants[0].url.name();
    // A pin that is stated for one architecture holds for all that share the URL.
    let file =
        wants.iter().find(|want| want.checksum.is_some() || want.checksum_url.is_some()).unwrap_or(&wants[0]);
    let arches: Vec<Arch> = wants.iter().map(|want| want.arch).collect();
    let taken = Box::pin(take(job, file, &arches)).await;
    let mut artifact = None;
    for want in wants {
        let kept = async {
            let taken = taken.as_ref().map_err(Failure::clone)?;
            if let Some(blob) = &taken.blob {
                let start = files::start(job.store.open_blob(&blob.digest)?)?;
                files::check_machine(&start, want.arch)
                    .map_err(|error| Fault::new(Cause::WrongArch, error))?;
                super::inside::check_archive(job, &name, blob.digest, want.arch).await?;
                let artifact = match &mut artifact {
                    Some(artifact) => artifact,
                    none => none.insert(wrap(job, file, taken, blob)?),
                };
                artifact.arches.insert(want.arch);
                artifact.components.extend(want.components.iter().cloned());
                artifact.aliases.extend(want.alternates.iter().map(|(url, _)| url.name()));
            }
            Ok::<_, Failure>(taken)
        };
        job.record(match kept.await {
            Err(failure) => Outcome::failed(Kind::File, &name, want, failure),
            Ok(taken) => Outcome {
                digest: taken
                    .blob
                    .as_ref()
                    .map(|blob| blob.digest)
                    .or_else(|| taken.pin.as_ref()?.digest.digest()),
                size: taken.size,
                source: taken.source.clone(),
                accepted: taken.pin.iter().filter_map(|pin| pin.accepted.clone()).collect(),
                ..Outcome::new(Kind::File, &name, want, taken.status)
            },
        });
    }
    let pinned = taken.ok().filter(|taken| artifact.is_some() || taken.blob.is_none());
    job.keep(artifact);
    if let Some(pin) = pinned.and_then(|taken| taken.pin).filter(|pin| job.lock.files.get(&name) != Some(pin))
    {
        job.repin(move |lock| drop(lock.files.insert(name.clone(), pin.clone())));
    }
}

fn wrap(job: &Job, file: &plan::File, taken: &Taken, blob: &Descriptor) -> Result<Artifact> {
    let mut layer = blob.clone();
    layer.annotations.insert("org.opencontainers.image.title".into(), file.url.basename());
    let mut artifact = job.store.wrap(Kind::File, &file.url.name(), layer, None)?;
    artifact.source.clone_from(&taken.source);
    artifact.meta.extend(file.epirepo.clone().map(|path| ("epirepo".into(), path)));
    if let Some(pin) = &taken.pin {
        artifact.accepted.extend(pin.accepted.clone());
        if !files::meets(&artifact, pin.digest) {
            artifact.meta.insert(CHECKED.into(), pin.digest.to_string());
        }
    }
    Ok(artifact)
}

async fn take(job: &Job, file: &Want<plan::File>, arches: &[Arch]) -> Result<Taken, Failure> {
    let name = file.url.name();
    let updating = job.options.update.covers(
        Kind::File,
        &file.components,
        &[&file.url.to_string(), &file.url.basename()],
    );
    let mut pin = if updating { Lock::default().file_pin(file) } else { job.lock.file_pin(file) };
    if pin.is_none() || pin.as_ref() != job.lock.files.get(&name) {
        job.may_pin()?;
    }
    if let (None, Some(url)) = (&pin, &file.checksum_url) {
        let text =
            crate::text::decode(job.small_file(&Location::Url(url.clone())).await?.into(), &url.to_string())?;
        let digest =
            files::listed_checksum(&text, &file.url.basename()).map_err(|error| error.context(url))?;
        pin = Some(FilePin { digest, source: Some(url.to_string()), accepted: None });
    }
    let Some(pin) = pin else { return unpinned(job, file, arches, false).await };

    let held = job.held(Kind::File, &name).filter(|held| files::meets(held, pin.digest));
    if let Some((held, blob)) =
        held.and_then(|held| Some((held, held.payload.clone().filter(|blob| job.store.has(blob))?)))
    {
        let (size, blob) = (Some(blob.size), job.writer.is_some().then_some(blob));
        return Ok(Taken {
            pin: Some(pin),
            status: Status::Present,
            blob,
            size,
            source: held.source.clone(),
        });
    }
    let mut failure = match job.options.mode {
        Mode::Pin => {
            return Ok(Taken {
                source: pin.source.clone(),
                pin: Some(pin),
                status: Status::Resolved,
                blob: None,
                size: None,
            });
        }
        Mode::DryRun | Mode::Probe => return probe(job, file, Some(pin)).await,
        Mode::Fetch => match pinned(job, file, &pin).await {
            Ok(taken) => return Ok(taken),
            Err(failure) => failure,
        },
    };
    let found =
        failure.causes().find_map(|cause| if let Cause::WrongBytes(found) = cause { found } else { None });
    let Some(found) = found else { return Err(failure) };
    let listed = file.checksum.unwrap_or(pin.digest);
    if !file.allow_mismatch {
        let way_out = if file.checksum.is_some() { "change its checksum" } else { "run with --update" };
        let summary = Fault::said(Cause::WrongBytes(Some(found)), format!("no source has the pinned bytes: {}", Mismatch::new(pin.digest, found)))
            .hint(format!("if the new content is right, {way_out} or add `allow_mismatch: true`; else add a mirror that has the old"));
        failure.summary = Some(Box::new(summary));
        return Err(failure);
    }
    failure.settled()?;
    job.may_pin().map_err(|error| error.context(Mismatch::new(listed, found)))?;
    let mut taken = unpinned(job, file, arches, true).await?;
    if let Some(pin) = taken.pin.as_mut().filter(|pin| pin.digest != listed) {
        warn_accepted(job, &name, pin.accepted.insert(Mismatch::new(listed, pin.digest)));
    }
    Ok(taken)
}

/// Each URL to try, and the checksum that it has of its own.
fn sources(job: &Job, file: &plan::File) -> Vec<(Link, Option<Digest>)> {
    let listed =
        std::iter::once((&file.url, None)).chain(file.alternates.iter().map(|(url, own)| (url, *own)));
    listed.flat_map(|(url, own)| job.mirrors.for_url(url).into_iter().map(move |url| (url, own))).collect()
}

async fn pinned(job: &Job, file: &plan::File, pin: &FilePin) -> Result<Taken, Failure> {
    let mut failure = Failure::default();
    for (url, own) in sources(job, file) {
        let checksum = own.map_or(pin.digest, Checksum::Sha256);
        let mut fetch = Fetch::of_urls(&file.url.basename(), [url.clone()]);
        match file.checksum_of.clone().filter(|_| file.checksum == Some(checksum)) {
            None => fetch.checksum = Some(checksum),
            Some(member) => {
                fetch.inspect =
                    Some(Arc::new(move |archive| match files::member_checksum(archive, &member, checksum) {
                        Ok(found) if found == checksum => Ok(()),
                        Ok(found) => Err(Fault::said(
                            Cause::WrongBytes(Some(found)),
                            format!("wrong bytes in {member}: expected {checksum}, found {found}"),
                        )),
                        Err(error) => Err(Fault::unusable(error)),
                    }));
            }
        }
        let fetched = async {
            let fetched = job.fetch(&fetch).await?;
            if fetched.source.is_none() {
                confirm(job, file, &url, fetched.digest).await?;
            }
            Ok::<_, Failure>(fetched)
        };
        match fetched.await {
            Ok(fetched) => {
                let blob = Some(Descriptor::new(OCTET_STREAM, fetched.digest, fetched.size));
                return Ok(Taken {
                    pin: Some(pin.clone()),
                    status: Status::Fetched,
                    blob,
                    size: Some(fetched.size),
                    source: Some(url.to_string()),
                });
            }
            Err(local) if local.summary.is_some() => return Err(local),
            Err(more) => failure.attempts.extend(more.attempts),
        }
    }
    Err(failure)
}

/// The store has the pinned bytes. If it has them for another URL, the checksum may be one that
/// was not changed with the version or the architecture, so this URL must give them too.
async fn confirm(job: &Job, file: &plan::File, url: &Link, digest: Digest) -> Result<(), Failure> {
    let name = file.url.name();
    let Some(other) = job.claims.get(&digest).into_iter().flatten().find(|other| **other != name) else {
        return Ok(());
    };
    let (_, found, ..) = hash_first(job, std::slice::from_ref(url), |_| Ok(())).await?;
    if found == digest {
        return Ok(());
    }
    let said = format!("wrong bytes: expected {digest}, which is that of {other}; found {found}");
    Err(Failure::of(url, Fault::said(Cause::WrongBytes(Some(Checksum::Sha256(found))), said)))
}

/// Takes what the URL gives now, and pins that. A web page is never taken `in_place_of_pin`.
async fn unpinned(
    job: &Job,
    file: &plan::File,
    arches: &[Arch],
    in_place_of_pin: bool,
) -> Result<Taken, Failure> {
    let urls: Vec<Link> = sources(job, file).into_iter().map(|(url, _)| url).collect();
    let arches = arches.to_vec();
    let is_page = file.url.basename().to_ascii_lowercase().contains(".htm");
    let stray_page = move |start: &[u8]| !is_page && looks_like_html(start);
    // An executable that suits one of the architectures is kept for that one.
    let suits = move |start: &[u8]| {
        if in_place_of_pin && stray_page(start) {
            return Err(Fault::said(
                Cause::WrongBytes(None),
                "it looks like HTML, such as a proxy's login page",
            ));
        }
        let mut checks = arches.iter().map(|arch| files::check_machine(start, *arch));
        let first = checks.next().unwrap_or(Ok(()));
        checks.fold(first, |any, next| any.or(next)).map_err(|error| Fault::new(Cause::WrongArch, error))
    };
    let (at, digest, size, start) = match job.options.mode {
        Mode::DryRun | Mode::Probe => return probe(job, file, None).await,
        Mode::Pin => hash_first(job, &urls, suits).await?,
        Mode::Fetch => {
            let inspect = Arc::new(move |blob| suits(&files::start(blob).map_err(Fault::local)?));
            let fetched = job
                .fetch(&Fetch {
                    inspect: Some(inspect),
                    ..Fetch::of_urls(&file.url.basename(), urls.clone())
                })
                .await?;
            (
                fetched.source.unwrap_or(0),
                fetched.digest,
                fetched.size,
                files::start(job.store.open_blob(&fetched.digest)?)?,
            )
        }
    };
    let (url, source) = (&file.url, urls[at].to_string());
    if stray_page(&start) {
        job.reporter.warn(&format!(
            "{url} looks like HTML, such as a proxy's login page; give it a `sha256:` to be sure"
        ));
    }
    warn_if_alternate(job, file, at, &source);
    let fetching = job.options.mode == Mode::Fetch;
    Ok(Taken {
        pin: Some(FilePin { digest: Checksum::Sha256(digest), source: Some(source.clone()), accepted: None }),
        status: if fetching { Status::Fetched } else { Status::Resolved },
        blob: fetching.then(|| Descriptor::new(OCTET_STREAM, digest, size)),
        size: Some(size),
        source: Some(source),
    })
}

fn warn_if_alternate(job: &Job, file: &plan::File, at: usize, source: &str) {
    if at >= job.mirrors.for_url(&file.url).len() {
        let verb = if job.options.mode == Mode::Probe { "only answers at" } else { "is taken from" };
        job.reporter.warn(&format!("{} {verb} an alternate, {source}", file.url));
    }
}

/// Hashes the first usable answer without keeping it: which URL, its digest, size and first bytes.
async fn hash_first(
    job: &Job,
    urls: &[Link],
    suits: impl Fn(&[u8]) -> Result<(), Fault>,
) -> Result<(usize, Digest, u64, Vec<u8>), Failure> {
    let mut failure = Failure::default();
    for (at, url) in urls.iter().enumerate() {
        let hashed = async {
            let mut response = job.client.send(&Request::get(url.clone())).await?.success().await?;
            let (mut hasher, mut size, mut start) = (Hasher::default(), 0, Vec::new());
            while let Some(chunk) = response.chunk().await? {
                start.extend(chunk.iter().take(512 - start.len()));
                hasher.update(&chunk);
                size += chunk.len() as u64;
            }
            suits(&start).map(|()| (at, hasher.finish(), size, start))
        };
        match hashed.await {
            Ok(hashed) => return Ok(hashed),
            Err(fault) => failure.push(url, fault),
        }
    }
    Err(failure)
}

async fn probe(job: &Job, file: &plan::File, pin: Option<FilePin>) -> Result<Taken, Failure> {
    let mut failure = Failure::default();
    for (at, (url, _)) in sources(job, file).into_iter().enumerate() {
        match job.client.probe(&Request::get(url.clone())).await {
            Ok(size) => {
                job.count(file.url.name(), size.unwrap_or(0));
                warn_if_alternate(job, file, at, &url.to_string());
                return Ok(Taken {
                    pin,
                    status: Status::Resolved,
                    blob: None,
                    size,
                    source: Some(url.to_string()),
                });
            }
            Err(fault) => failure.push(url, fault),
        }
    }
    Err(failure)
}

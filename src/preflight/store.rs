//! Holds what is needed against a store, down to each blob's presence and size.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::finding::{DOWNLOAD, Problem, Subject};
use super::needs::{Pull, accepted, chart_subject, file_subject};
use super::{Needs, Reason, Report, packages};
use crate::digest::{Checksum, Digest, Mismatch};
use crate::error::{IoContext, Result};
use crate::lists::{Want, plan};
use crate::lock::Lock;
use crate::manifest::{Descriptor, MAX_CONFIG_SIZE};
use crate::platform::{Arch, Platform};
use crate::scan::Listed;
use crate::store::REPAIR_HINT;
use crate::store::names::{Lookup, Names};
use crate::store::{Artifact, Index, Kind, Store};
use crate::text::{join, some_of};
use crate::{deep, files, helm};

struct Check<'a> {
    needs: &'a Needs,
    store: &'a Store,
    artifacts: &'a [Artifact],
    names: Names,
    /// Under their own names, and under their alternates'.
    files: HashMap<&'a str, &'a Artifact>,
    deep: bool,
}

pub fn check(needs: &Needs, store: &Store, index: &Index, deep: bool, report: &mut Report) -> Result<()> {
    let held = || index.current().filter(|artifact| artifact.kind == Kind::File);
    let aliases = held().flat_map(|file| file.aliases.iter().map(move |alias| (alias.as_str(), file)));
    let files = aliases.chain(held().map(|file| (file.name.as_str(), file))).collect();
    let check =
        Check { needs, store, artifacts: &index.artifacts, names: Names::new(&index.artifacts), files, deep };
    side_by_side(&needs.images, report, |pull, report| {
        check.image(pull, report).unwrap_or_else(|problem| report.fail(&pull.subject, problem));
    });
    side_by_side(&needs.plan.files, report, |want, report| {
        check.file(want, report).unwrap_or_else(|problem| report.fail(&file_subject(want), problem));
    });
    let charts = Charts::of(index);
    for want in &needs.plan.charts {
        if let Err(problem) = charts.find(want, &needs.lock).and_then(|chart| check.whole(&chart.root)) {
            report.fail(&chart_subject(want), problem);
        }
    }
    needs.fail_ranges(Reason::NotStored, report);
    report.not_checked("the bytes of each stored blob (`stowage verify`)");
    packages::in_store(needs, store, index, report)
}

/// Checks `items` on every core.
fn side_by_side<T: Sync>(items: &[T], report: &mut Report, check: impl Fn(&T, &mut Report) + Sync) {
    let (next, all) = (AtomicUsize::new(0), crate::sync::Shared::new(report));
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(items.len()).min(16);
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let mut own = Report::default();
                while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
                    check(item, &mut own);
                }
                let mut all = all.get();
                all.missing.append(&mut own.missing);
                all.warnings.append(&mut own.warnings);
            });
        }
    });
}

fn not_stored(message: impl Into<String>) -> Problem {
    Reason::NotStored.because(message).hint(DOWNLOAD)
}

fn differs(pinned: impl ToString, found: impl ToString) -> Problem {
    let mismatch = Mismatch { pinned: pinned.to_string(), found: found.to_string() };
    Reason::DigestMismatch.because(format!("{mismatch} in the store")).hint(DOWNLOAD)
}

impl Check<'_> {
    fn image(&self, pull: &Pull, report: &mut Report) -> Result<(), Problem> {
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
            let platform =
                self.store.read_blob(&config.digest, MAX_CONFIG_SIZE).and_then(|c| Platform::of_config(&c));
            let platform = platform.map_err(|error| Reason::Corrupt.of(error))?;
            if !platform.architecture.is_empty() && platform.arch() != Some(pull.arch) {
                return Err(Reason::WrongArch.because(format!("its config says {platform}")));
            }
        }
        if self.deep {
            let commands = Vec::from_iter(pull.commands.iter().cloned());
            judge(deep::image(self.store, &manifest.digest, pull.arch, &commands), &pull.subject, report)?;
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
            let found = match image.meta.get(&crate::download::sha1_key(&manifest.digest, &want.typed)) {
                Some(known) => known.clone(),
                None => {
                    let measured = self.store.manifest(&manifest.digest);
                    let measured =
                        measured.and_then(|parsed| crate::crane::sha1(self.store, &parsed, &want.typed));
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
        let members = || repos.iter().flat_map(|repo| &repo.members).map(|at| &self.artifacts[*at]);
        let known = |image: &&Artifact| {
            image.root.digest == digest
                || image.slots.iter().any(|s| s.origin == digest || s.manifest.digest == digest)
        };
        if !members().any(|image| known(&image)) {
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
        let holds = |image: &&Artifact| {
            image.root.digest == child.digest
                || image.slots.iter().any(|slot| slot.manifest.digest == child.digest)
        };
        let image = members()
            .find(holds)
            .ok_or_else(|| not_stored("the store has it for other architectures only"))?;
        Ok((image, child))
    }

    /// The manifest that a node of `arch` ends at when it pulls `digest`.
    fn child(&self, digest: &Digest, arch: Arch) -> Option<Descriptor> {
        let mut manifest = self.store.manifest(digest).ok()?;
        for _ in 0..crate::manifest::MAX_DEPTH {
            if !manifest.is_index() {
                return Some(manifest.descriptor);
            }
            match super::served::next_child(&manifest, arch)? {
                child if child.is_index() => manifest = self.store.manifest(&child.digest).ok()?,
                child => return Some(child.clone()),
            }
        }
        None
    }

    fn whole(&self, root: &Descriptor) -> Result<(), Problem> {
        let blobs =
            self.store.walk([root]).whole().map_err(|error| Reason::Corrupt.of(error).hint(REPAIR_HINT))?;
        for Descriptor { digest, size, .. } in
            blobs.iter().filter(|blob| !blob.walked).map(|blob| &blob.descriptor)
        {
            let message = match self.store.blob_size(digest) {
                Some(found) if found == *size => continue,
                Some(found) => format!("blob {digest} has {found} bytes, not {size}"),
                None => format!("the store lacks blob {digest}"),
            };
            return Err(Reason::Corrupt.because(message).hint(REPAIR_HINT));
        }
        Ok(())
    }

    fn file(&self, want: &Want<plan::File>, report: &mut Report) -> Result<(), Problem> {
        let file = self.files.get(want.url.name().as_str()).ok_or_else(|| not_stored("not in the store"))?;
        self.whole(&file.root)?;
        let (digest, subject) = (file.digest(), file_subject(want));
        let open = || self.store.open_blob(&digest).map_err(|error| Reason::Corrupt.of(error));
        let of_alternate = want.alternates.iter().any(|(_, own)| *own == Some(digest));
        if let Some(pin) =
            self.needs.lock.file_pin(want).filter(|pin| !of_alternate && !files::meets(file, pin.digest))
        {
            let found = match pin.digest {
                Checksum::Sha256(_) => Checksum::Sha256(digest),
                other => other
                    .measure(open()?)
                    .doing("read", &self.store.blob_path(&digest))
                    .map_err(|e| Reason::Corrupt.of(e))?,
            };
            if found != pin.digest {
                let excuse =
                    file.accepted.iter().find(|m| want.allow_mismatch && m.pinned == pin.digest.to_string());
                accepted(&subject, excuse.ok_or_else(|| differs(pin.digest, found))?, report);
            }
        }
        let start = files::start(open()?).map_err(|error| Reason::Corrupt.of(error))?;
        files::check_machine(&start, want.arch).map_err(|error| Reason::WrongArch.of(error))?;
        if self.deep {
            judge(deep::archive(self.store, &digest, want.arch), &subject, report)?;
        }
        Ok(())
    }
}

fn judge(verdict: Result<deep::Verdict>, subject: &Subject, report: &mut Report) -> Result<(), Problem> {
    let verdict = verdict.map_err(|error| Reason::Corrupt.of(error))?;
    for warning in verdict.warnings {
        report.warn(subject, "suspect-code", format!("{}: {warning}", subject.name));
    }
    if verdict.faults.is_empty() { Ok(()) } else { Err(Reason::WrongArch.because(verdict.faults.join("; "))) }
}

/// A store's charts, by name and version, and by the digest of their archive.
pub struct Charts<'a> {
    by_name: HashMap<&'a str, HashMap<&'a str, &'a Artifact>>,
    by_digest: HashMap<Digest, &'a Artifact>,
}

impl<'a> Charts<'a> {
    pub fn of(index: &'a Index) -> Self {
        let mut charts = Self { by_name: HashMap::new(), by_digest: HashMap::new() };
        for chart in index.current().filter(|artifact| artifact.kind == Kind::Chart) {
            charts.by_digest.insert(chart.digest(), chart);
            if let Some((name, version)) = chart.meta.get("name").zip(chart.meta.get("version")) {
                charts.by_name.entry(name).or_default().insert(version, chart);
            }
        }
        charts
    }

    pub fn find(&self, want: &plan::Chart, lock: &Lock) -> Result<&'a Artifact, Problem> {
        let locked = lock.chart_pin(want);
        let pin = locked.map(|pin| pin.digest).or(want.sha256);
        if let Some(chart) = pin.and_then(|pin| self.by_digest.get(&pin)) {
            return Ok(chart);
        }
        let held = self.by_name.get(want.name.as_str()).ok_or_else(|| not_stored("not in the store"))?;
        let mut versions: Vec<String> = held.keys().map(|version| (*version).to_owned()).collect();
        versions.sort();
        let chosen = helm::choose(
            versions.clone(),
            locked.map(|pin| pin.version.as_str()).or(want.version.as_deref()),
        );
        let chart = chosen.ok().and_then(|version| held.get(version.as_str()));
        let chart =
            chart.ok_or_else(|| not_stored(format!("the store has only {}", some_of(&versions, 3))))?;
        pin.map_or(Ok(chart), |pin| Err(differs(pin, chart.digest())))
    }
}

//! Adds what Kubernetes manifests and rendered Helm charts use to a download's *plan*, which is all that the
//! run is to fetch. So the user need not list those images by hand.
//!
//! 1. The manifests are read in *groups* that belong together, and *scanned* for the images that they name.
//! 2. Each group is *followed*: its Kustomizations, charts and Flux or Argo CD resources are worked out.
//! 3. The *sources* that those deploy from, such as charts and Git repositories, are added to the plan.
//! 4. So are all the images, with those that known *operators* (workloads that create pods) start.
//!
//! A *waiver* is a line in a list that excuses a name. What it matches is left out, unless the lock file pins
//! it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use bytes::Bytes;

use super::derive::{self, Deriver};
use super::doubts;
use super::group::{self, Group};
use super::sources::{self, SourceWant};
use crate::check::finding::Subject;
use crate::check::waive::Waivers;
use crate::discover::gitops::{Root, SourceType, VerifyMethod};
use crate::discover::scan::{self, Scan};
use crate::fetch::job::Job;
use crate::kinds::image::entry::Commands;
use crate::kinds::{self, image};
use crate::model::digest::{Checksum, Digest, Mismatch};
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::model::url::HttpUrl;
use crate::needs::operators;
use crate::net::failure::{Cause, Failure, Fault, first_of};
use crate::plan::Plan;
use crate::plan::reasons::RootUse;
use crate::plan::want::Location;
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;

/// What reading the manifests has shown of images and files, which fetching those makes use of.
#[derive(Default)]
struct Learned {
    /// By the image's name.
    commands: HashMap<String, Commands>,
    /// What each manifest's URL gave.
    digests: HashMap<String, Digest>,
    unsettled_operators: Vec<Reference>,
}

/// What is left open after the manifests have been followed.
#[derive(Default)]
pub struct LeftOpen {
    /// One for each manifest that cannot be fetched, each render that fails and each image that stays unresolved.
    pub errors: Vec<Error>,
    /// The images of the operators for which nothing says what they start.
    pub operators: Vec<Reference>,
}

/// Adds the images and sources of manifests and rendered charts to the plan.
pub async fn expand(job: &mut Job, plan: &mut Plan) -> Result<LeftOpen> {
    let mut learned = Learned::default();
    let errors = add_wants(job, plan, &mut learned).await?;
    // This comes last, since merging two wants keeps only one's fields.
    if !learned.commands.is_empty() {
        for want in &mut plan.images {
            want.item.commands = learned.commands.get(&want.reference.name()).cloned().unwrap_or_default();
        }
    }
    for want in &mut plan.files {
        want.item.just_read = learned.digests.get(&want.url.name()).copied();
    }
    Ok(LeftOpen { errors, operators: learned.unsettled_operators })
}

/// Notes in the lock the images that the programs of [`LeftOpen::operators`] name. Call it after the fetch.
pub async fn note_offers(job: &Job, plan: &Plan, operators: &[Reference]) {
    image::offers::look(job, plan, operators).await;
}

async fn add_wants(job: &mut Job, plan: &mut Plan, learned: &mut Learned) -> Result<Vec<Error>> {
    let (mut groups, shares, mut errors) = read_shares(job, plan, learned).await?;
    for warning in group::unused_values(&job.options.scan, groups.iter()).iter() {
        job.reporter.warn(warning);
    }
    keep_scanned(job, plan);
    for group in &groups {
        derive::lock_urls(job, group)?;
    }
    if groups.is_empty() {
        return Ok(errors);
    }
    let waivers = Waivers::new(&plan.waivers, &[], kinds::spellings)?.tied_by(&job.lock);
    let mut deriver =
        Deriver { job, plan, waivers: &waivers, settled: BTreeSet::new(), failed: BTreeSet::new() };
    let mut entries = Vec::new();
    for group in groups.iter_mut().filter(|group| group.leads_on()) {
        deriver.follow(group).await?;
        entries.extend(needed(&mut deriver, group)?);
    }
    // A listed chart that could not be fetched has been reported, and is not tried again.
    for label in deriver
        .failed
        .iter()
        .filter(|source| source.kind == SourceType::Listed)
        .map(|source| source.url.clone())
        .collect::<Vec<_>>()
    {
        plan.charts.retain(|want| want.label() != label);
    }
    for entry in entries {
        entry.add_to(plan);
    }
    for group in &groups {
        group.add_trusted_root(plan);
    }
    plan.merge_equal()?;
    for kind in kinds::ALL {
        let replaced = kind.expand(job, plan).await?;
        job.expanded.extend(replaced);
    }

    let mut unsettled = Vec::new();
    for Share { own_plan, positions } in shares {
        let plan = own_plan.as_ref().unwrap_or(plan);
        let options = group::options_for(plan, &job.options.scan);
        unsettled.extend(operators::settle(&mut groups[positions], plan, &options)?);
    }
    errors.extend(doubts::report(job, &groups, &unsettled, &waivers));
    doubts::tie_waivers(job, &groups, &unsettled, &waivers);
    learned.unsettled_operators = unsettled.iter().map(|operator| operator.image().clone()).collect();

    let mut by_components = BTreeMap::<_, Vec<(Scan, Vec<Arch>)>>::new();
    for group in groups {
        explain_images(job, &group);
        by_components.entry(group.components).or_default().push((group.scan, group.arches));
    }
    // Those of `--manifests` come last, so that they may be names of what the lists have.
    let of_flag = by_components.remove_entry(&BTreeSet::new());
    for (components, mut scans) in by_components.into_iter().chain(of_flag) {
        for (scan, arches) in scans.iter_mut() {
            leave_out_waived(job, &waivers, scan, arches);
        }
        let scans = Vec::from_iter(scans.iter().map(|(scan, arches)| (scan, &arches[..])));
        image::listed::add_all(plan, &scans, &components)?;
        for (scan, arches) in scans {
            errors.extend(take_note(job, scan, arches, learned));
        }
    }
    Ok(errors)
}

/// The groups that run together at one site, so that an operator in one may serve a resource in another.
struct Share {
    /// `None` if the run has only this share.
    own_plan: Option<Plan>,
    /// Where its groups are among those of the run.
    positions: Range<usize>,
}

/// Like [`read`], but scans the manifests once for each site that the plan is for.
async fn read_shares(
    job: &Job,
    plan: &mut Plan,
    learned: &mut Learned,
) -> Result<(Vec<Group>, Vec<Share>, Vec<Error>)> {
    if plan.shares.is_empty() {
        let (groups, errors) = read(job, plan, learned).await?;
        let share = Share { own_plan: None, positions: 0..groups.len() };
        return Ok((groups, vec![share], errors));
    }
    plan.manifests.clear();
    let mut groups = Vec::new();
    let mut shares = Vec::new();
    let mut errors = Vec::new();
    for mut own_plan in std::mem::take(&mut plan.shares) {
        let listed_files = own_plan.files.len();
        let (own_groups, own_errors) = read(job, &mut own_plan, learned).await?;
        // `read` has added a file for each manifest at a URL.
        plan.files.extend(own_plan.files.drain(listed_files..));
        shares.push(Share {
            own_plan: Some(own_plan),
            positions: groups.len()..groups.len() + own_groups.len(),
        });
        groups.extend(own_groups);
        errors.extend(own_errors);
    }
    Ok((groups, shares, errors))
}

/// Scans the manifests, and gives an error for each that cannot be fetched.
async fn read(job: &Job, plan: &mut Plan, learned: &mut Learned) -> Result<(Vec<Group>, Vec<Error>)> {
    let mut manifests = Vec::new();
    let mut errors = Vec::new();
    let options = group::options_for(plan, &job.options.scan);
    for wants in group::take_entries(plan) {
        let root = match &wants[0].item {
            Location::Path(path) => Root::Path(path.clone()),
            Location::Url(url) => match fetch(job, url, &wants[0].components).await {
                Ok((digest, bytes)) => {
                    learned.digests.insert(url.name(), digest);
                    plan.files
                        .extend(wants.iter().filter_map(|want| want.as_file(Some(Checksum::Sha256(digest)))));
                    Root::Text { name: url.to_string(), bytes }
                }
                Err(failure) => {
                    errors.push(Error::from(failure).context(url).at(wants[0].origin.clone()));
                    continue;
                }
            },
        };
        let options = options.clone();
        manifests.push(blocking(move || Group::listed(root, &Vec::from_iter(&wants), &options)).await?);
    }
    let mut groups = group::arrange(manifests, plan, &job.options.scan)?;
    let listed_groups = groups.len();
    if !job.options.manifests.is_empty() {
        groups.push(Group::named(&job.options.manifests, &plan.arches, &options)?);
    }
    for group in &groups {
        group.expect_content(group.origin.is_some() && listed_groups > 1)?;
    }
    Ok((groups, errors))
}

/// Keeps the pins that `--manifests` led to. A run without that flag cannot tell whether they are stale.
fn keep_scanned(job: &mut Job, plan: &Plan) {
    let scanned = job
        .lock
        .deployments
        .iter()
        .filter(|(_, followed)| followed.scanned && job.options.manifests.is_empty());
    for (key, followed) in Vec::from_iter(scanned.map(|(key, followed)| (key.clone(), followed.clone()))) {
        derive::keep(job, &key, &followed);
        job.expanded.extend(kinds::pin_keys(&sources::plan_of(&followed, plan)));
    }
}

/// The entries of a group's sources that are still to be fetched. It also notes why each is needed.
fn needed(deriver: &mut Deriver<'_>, group: &Group) -> Result<Vec<SourceWant>> {
    let mut entries = Vec::new();
    for (step, need, entry) in group.entries(deriver.plan)? {
        let reasons = deriver.job.reasons.entry(entry.label()).or_default();
        reasons.chains.insert(step.chain.clone());
        match need.declared.as_ref().and_then(|declared| sources::pointer(&need.source, declared)) {
            Some(pointer) => reasons.pointers.insert(pointer),
            None => {
                reasons.fixed.insert(format!("{} in {}", need.source.url, group.subject(step, None).name))
            }
        };
        for verification in need.verify.iter().filter(|verification| verification.method.uses_our_secret()) {
            let patched =
                need.declared.clone().filter(|_| verification.method == VerifyMethod::KeylessByPatch);
            reasons.roots.insert(RootUse { root: deriver.plan.trusted_root.name(), patched });
        }
        if !need.own && !deriver.failed.contains(&need.source) && !deriver.is_waived(&entry) {
            entries.push(entry);
        }
    }
    Ok(entries)
}

/// Notes which chain of resources leads to each of a group's images, for `stowage list --why`.
fn explain_images(job: &mut Job, group: &Group) {
    for step in group.steps().iter().filter(|step| !step.chain.is_empty()) {
        let rendered = step
            .render
            .iter()
            .filter_map(|key| job.lock.renders.get(key))
            .flat_map(|rendered| &rendered.images);
        for image in
            step.images.iter().chain(rendered).filter_map(|found| found.text.parse::<Reference>().ok())
        {
            job.reasons.entry(image.name()).or_default().chains.insert(step.chain.clone());
        }
    }
}

/// Takes waived images out of a scan, unless the lock has a pin in the same repository for that architecture.
fn leave_out_waived(job: &Job, waivers: &Waivers, scan: &mut Scan, arches: &[Arch]) {
    let mut said = BTreeSet::new();
    for used in scan.uses.iter_mut().filter(|used| !used.optional) {
        let is_pinned = |arch: Arch| {
            let repo = used.image.repo();
            let alike = job.lock.images.range(repo.clone()..).take_while(|(name, _)| name.starts_with(&repo));
            alike
                .into_iter()
                .any(|(name, pins)| name[repo.len()..].starts_with([':', '@']) && pins.covers(arch))
        };
        let excuse = |arch: Arch| {
            waivers
                .excuse(&Subject::new("image", &used.image, arch, &used.origin))
                .filter(|_| !is_pinned(arch))
        };
        let waived = Vec::from_iter(
            arches
                .iter()
                .filter(|arch| used.runs_on(**arch))
                .filter_map(|arch| Some((*arch, excuse(*arch)?))),
        );
        if !waived.is_empty() {
            let stays = |arch: &Arch| used.runs_on(*arch) && waived.iter().all(|(other, _)| other != arch);
            used.arches = Some(Arch::ALL.into_iter().filter(stays).collect());
            said.extend(
                waived
                    .into_iter()
                    .map(|(arch, why)| format!("waived, and left out: {} for {arch}: {why}", used.image)),
            );
        }
    }
    for line in said.iter() {
        job.reporter.warn(line);
    }
    scan.unresolved
        .retain(|image| waivers.excuse(&Subject::new("image", &image.text, None, &image.origin)).is_none());
}

/// Passes on a scan's remarks and commands, and returns an error for each unresolved image.
fn take_note(job: &Job, scan: &Scan, arches: &[Arch], learned: &mut Learned) -> Vec<Error> {
    for remark in scan.remarks().iter() {
        job.reporter.warn(remark);
    }
    for used in &scan.uses {
        for &arch in arches.iter().filter(|arch| used.runs_on(**arch)) {
            let commands = learned.commands.entry(used.image.name()).or_default();
            commands.entry(arch).or_default().extend(used.commands.iter().cloned());
        }
    }
    scan.unresolved.iter().map(|image| image.error()).collect()
}

/// Gets the manifest at a URL, with its digest. If the lock pins it, only those bytes are accepted, and the
/// store's copy is used if there is one.
async fn fetch(job: &Job, url: &HttpUrl, components: &BTreeSet<String>) -> Result<(Digest, Bytes), Failure> {
    let updating = job.options.update.covers("file", components, &[&url.to_string(), &url.basename()]);
    let pin = job.lock.files.get(&url.name()).and_then(|pin| pin.digest.digest()).filter(|_| !updating);
    match pin {
        Some(pin) if let Ok(held) = job.read(move |store| store.read_blob(&pin, scan::MAX_SIZE)).await => {
            return Ok((pin, held));
        }
        Some(_) => {}
        None => job.may_pin()?,
    }
    let get = async |source: &HttpUrl| {
        let bytes = job.client.get(source, scan::MAX_SIZE).await?;
        match (pin, blocking(move || Ok((Digest::of(&bytes), bytes))).await.map_err(Fault::local)?) {
            (Some(pin), (found, _)) if pin != found => Err(Fault::said(
                Cause::WrongBytes(None),
                format!("wrong bytes: {}", Mismatch::new(pin, found)),
            )
            .hint("if the new content is right, run with --update")),
            (_, read) => Ok(read),
        }
    };
    let (_, (digest, bytes)) = first_of(&job.mirrors.for_url(url), get).await?;
    if let Some(writer) = job.writer.clone() {
        let content = bytes.clone();
        job.count(digest, blocking(move || writer.put(&content[..], None)).await?.1);
    }
    Ok((digest, bytes))
}

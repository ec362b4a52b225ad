//! What `outdated` asks of images, and of `kubeadm:`: the tags of a repository, and whether one has a build for an
//! architecture.
//!
//! Registries count GETs of manifests against a quota, and HEADs not. So a tag costs one GET for all its
//! architectures, and all else is asked with a HEAD.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::entry::Image;
use super::fetch::sources::sources;
use super::pin::tags_key;
use super::{Images, kubernetes};
use crate::discover::kubeadm;
use crate::lock::document::Lock;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::net::failure::{Fault, first_of};
use crate::net::registry::Repository;
use crate::plan::Plan;
use crate::plan::list::Component;
use crate::plan::want::{Location, Want};
use crate::util::error::{Error, Result};
use crate::versions::{
    Choice, EntryText, Item, Lookup, Moved, Newer, Offered, Part, Shortfall, SingleEntry, Survey, Versions,
    shape,
};

/// The ends of the repositories that upgrade or run a cluster's nodes, and whose tags are versions of Kubernetes.
const NODE_IMAGES: [&str; 7] = [
    "k3s-upgrade",
    "rke2-upgrade",
    "rke2-runtime",
    "system-agent-installer-k3s",
    "system-agent-installer-rke2",
    "kubelet",
    "kindest/node",
];

impl Versions for Images {
    fn entries(&self, block: &Component) -> Vec<SingleEntry> {
        let mut entries = Vec::new();
        for entry in &block.images {
            let alone = Component { images: vec![entry.clone()], ..Component::default() };
            entries.push(SingleEntry { is_held: entry.hold, ..SingleEntry::new(entry.line(), alone) });
        }
        for version in &block.kubeadm {
            let alone = Component { kubeadm: vec![version.clone()], ..Component::default() };
            entries
                .push(SingleEntry { distribution: Some("kubeadm"), ..SingleEntry::new(version.line, alone) });
        }
        entries
    }

    fn each_text(&self, entry: &mut Component, visit: &mut dyn FnMut(EntryText<'_>)) {
        for image in &mut entry.images {
            visit(EntryText { key: "ref", part: Some(Part::Tag), text: &mut image.reference });
            for alternate in &mut image.alternates {
                visit(EntryText { key: "alternates", part: Some(Part::Tag), text: &mut alternate.value });
            }
        }
        for version in &mut entry.kubeadm {
            visit(EntryText { key: "kubeadm", part: Some(Part::Whole), text: &mut version.value });
        }
    }

    fn items(&self, plan: &Plan, lock: &Lock) -> Vec<Item> {
        plan.images.iter().map(|want| item(want, lock)).collect()
    }

    fn newer_pins<'a>(&self, _: &'a Survey<'a>, _: &'a Plan) -> LocalBoxFuture<'a, Vec<Newer>> {
        Box::pin(async { Vec::new() })
    }
}

fn item(want: &Want<Image>, lock: &Lock) -> Item {
    let base_name = want.reference.repository.rsplit('/').next().unwrap_or_default();
    let is_for_nodes = NODE_IMAGES.iter().any(|end| want.reference.repo().ends_with(&format!("/{end}")));
    let is_kubernetes =
        kubernetes::version(want).is_some() || kubeadm::OWN.contains(&base_name) || is_for_nodes;
    let range = tags_key(want);
    let highest = range.as_ref().and_then(|key| lock.tags.get(key)?.first().cloned());
    let label = match (&range, &highest) {
        (Some(_), Some(tag)) => want.reference.with_tag(tag).name(),
        (Some(key), None) => key.clone(),
        (None, _) => want.reference.name(),
    };
    let choice = match &want.reference.tag {
        _ if !want.kubeadm.is_empty() && !is_kubernetes => Choice::Follows,
        _ if range.is_some() => Choice::Range(highest),
        Some(tag) => Choice::Exact(tag.clone()),
        None => Choice::Content,
    };
    Item { name: want.reference.repo(), is_kubernetes, ..Item::new("image", label, choice, want) }
}

impl Lookup for Want<Image> {
    fn offered<'a>(&'a self, survey: &'a Survey<'a>) -> LocalBoxFuture<'a, Offered> {
        Box::pin(offered(survey, self))
    }

    fn shortfalls<'a>(
        &'a self,
        survey: &'a Survey<'a>,
        numbers: &'a str,
    ) -> LocalBoxFuture<'a, Vec<Shortfall>> {
        Box::pin(async move {
            let mut image = self.item.clone();
            image
                .alternates
                .retain(|other| shape::mentions(other.tag.as_deref().unwrap_or_default(), numbers));
            if let (Some(_), Some(version)) = (&self.tags, self.kubeadm.first()) {
                match tag_of_kubeadm(survey, &self.reference, version).await {
                    Ok(tag) => image.reference = self.reference.with_tag(&tag),
                    Err(error) => return vec![Shortfall::Unknown(error)],
                }
            } else if self.tags.is_some() {
                let unknown =
                    Error::failed(format!("{} has `tags:`, which is not tried", self.reference.repo()));
                return vec![Shortfall::Unknown(unknown)];
            }
            Vec::from_iter(shortfall(survey, &image, self.arch).await)
        })
    }

    fn moved<'a>(&'a self, survey: &'a Survey<'a>) -> LocalBoxFuture<'a, Result<Option<Moved>>> {
        Box::pin(moved(survey, self))
    }

    fn at(&self, version: &str) -> Option<Rc<dyn Lookup>> {
        let mut other = self.clone();
        other.item.tags = None;
        other.item.reference = self.reference.with_tag(version);
        for alternate in &mut other.item.alternates {
            if self.tags.is_some() || alternate.tag == self.reference.tag {
                *alternate = alternate.with_tag(version);
            }
        }
        Some(Rc::new(other))
    }
}

/// The tags of an image's repository, or else those of an alternate's.
pub async fn offered(survey: &Survey<'_>, image: &Image) -> Offered {
    let names = [&image.reference].into_iter().chain(&image.alternates);
    let names = names.map(|name| survey.job.mirrors.for_image(name));
    Offered::ask(names, async |source: &Reference| tags(survey, source).await).await
}

/// All tags of one repository.
pub async fn tags(survey: &Survey<'_>, source: &Reference) -> Result<Vec<String>, Fault> {
    let list = async { Repository::of(&survey.job.client, source).await?.tags().await };
    Ok(survey.once(&format!("tags of {}", source.repo()), list).await?.to_vec())
}

/// Why no source has a build for `arch` under the image's tag, if none has.
pub async fn shortfall(survey: &Survey<'_>, image: &Image, arch: Arch) -> Option<Shortfall> {
    let names =
        Vec::from_iter(sources(&survey.job.mirrors, image).iter().map(|source| by_tag(&source.reference)));
    let found = first_of(&names, async |name| has_build(survey, name, arch).await).await;
    found.err().map(|failure| Shortfall::of(image.reference.name(), failure))
}

/// The name without its digest, unless that is all that it has.
fn by_tag(name: &Reference) -> Reference {
    name.tag.as_deref().map_or_else(|| name.clone(), |tag| name.with_tag(tag))
}

async fn has_build(survey: &Survey<'_>, name: &Reference, arch: Arch) -> Result<(), Fault> {
    let origin = survey.finder.origin(name).await?;
    let Some(child) = origin.child_for(arch) else {
        return survey.finder.select(name, origin, arch).await.map(drop);
    };
    // An index may name a build that was never pushed.
    digest_of(survey, &name.with_digest(child.digest)).await.map(drop)
}

/// The digest that a name has now.
pub async fn digest_of(survey: &Survey<'_>, name: &Reference) -> Result<Digest, Fault> {
    let ask = async { Repository::of(&survey.job.client, name).await?.digest(&name.selector()).await };
    Ok(*survey.once(&name.to_string(), ask).await?)
}

/// The tag of an image such as etcd, for a version of kubeadm that the built-in table lacks.
async fn tag_of_kubeadm(survey: &Survey<'_>, image: &Reference, version: &semver::Version) -> Result<String> {
    let url = kubeadm::constants_url(version);
    let bytes = survey.job.small_file(&Location::Url(url.parse()?)).await?;
    let constants = crate::util::text::decode(&bytes, &url)?;
    kubeadm::tag_in(&constants, &image.repository, version).map_err(|error| error.context(url))
}

async fn moved(survey: &Survey<'_>, want: &Want<Image>) -> Result<Option<Moved>> {
    let pin = survey.job.lock.image_pin(want).filter(|_| want.tags.is_none() && want.reference.tag.is_some());
    let Some(pin) = pin else { return Ok(None) };
    let all = sources(&survey.job.mirrors, want);
    // A pin that an alternate gave is compared with that alternate.
    let start = all.iter().position(|source| source.alternate && Some(source.reference.name()) == pin.source);
    let names = Vec::from_iter(all[start.unwrap_or(0)..].iter().map(|source| by_tag(&source.reference)));
    let other_digest = async |name: &Reference| -> Result<Option<Digest>, Fault> {
        if digest_of(survey, name).await? == pin.digest {
            return Ok(None);
        }
        // The pin may be that of one platform, or the answer an index that another stowage has trimmed.
        let origin = survey.finder.origin(name).await?;
        let has_pin =
            origin.digest() == pin.digest || origin.manifests.iter().any(|child| child.digest == pin.digest);
        Ok((!has_pin).then(|| origin.digest()))
    };
    let now = first_of(&names, other_digest).await.map(|(_, digest)| digest);
    Moved::judge(want.reference.name(), pin.digest, now)
}

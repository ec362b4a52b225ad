//! The probe for any container runtime.
//!
//! A pull that succeeds proves little, since the image may come from the node's disk or from the internet. So the
//! runtime is first asked for a *made-up tag* of each registry, and the server says whether that request reached it.

use std::collections::BTreeMap;

use super::finding::{Finding, Status};
use super::node::Node;
use crate::jobs::serve::witness::{self, Sighting};
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::util::error::{Error, Result};

const SMALL: [&str; 3] = ["/pause", "/busybox", "/alpine"];

/// Has the runtime pull an image. The error is the runtime's own message.
pub type Pull<'a> = &'a dyn Fn(&str) -> Result<(), String>;

/// Asks the runtime for a made-up tag of each registry, and then for one stored image.
pub fn probe(node: &Node, pull: Pull) -> Vec<Finding> {
    let images = Vec::from_iter(node.site.images().map(|(name, _)| name));
    let one_of_each = BTreeMap::from_iter(images.iter().map(|image| (&image.registry, image)));
    let mut findings =
        Vec::from_iter(one_of_each.values().map(|image| ask_for_made_up_tag(node, image, pull)));
    if findings.iter().all(|finding| finding.status == Status::Ok) {
        findings.push(pull_stored_image(node, pull));
    }
    findings
}

fn ask_for_made_up_tag(node: &Node, image: &Reference, pull: Pull) -> Finding {
    let registry = &image.registry;
    let tag = format!("{}{:032x}", witness::TAG_START, rand::random::<u128>());
    let answer = match pull(&format!("{}:{tag}", image.repo())) {
        Ok(()) => "it found the made-up tag somewhere else".to_owned(),
        Err(message) => message,
    };
    match sighting(node, &tag) {
        Ok(Sighting::Known) => Finding::new(Status::Ok, format!("it asks the mirror for {registry}")),
        Ok(Sighting::Unknown { repository }) => Finding::new(
            Status::Failed,
            format!(
                "for {} it asks the mirror for {repository}, which is not there for its user",
                image.repo()
            ),
        )
        .hint("look for a rule that rewrites names, and at the rights of the node's user"),
        Ok(Sighting::Unseen) => {
            Finding::new(Status::Failed, format!("a pull from {registry} did not reach the mirror: {answer}"))
        }
        Err(error) => Finding::new(
            Status::NotAsked,
            format!("the server did not say whether it was asked for {registry}: {error}"),
        ),
    }
}

fn sighting(node: &Node, tag: &str) -> Result<Sighting> {
    let body = node.site.get(&format!("{}?tag={tag}", witness::PATH))?;
    serde_json::from_slice(&body)
        .map_err(|cause| Error::failed(format!("its answer cannot be read: {cause}")))
}

fn pull_stored_image(node: &Node, pull: Pull) -> Finding {
    let Some(image) = small_image(node) else {
        return Finding::new(Status::NotAsked, "the store has no image for this node's architecture");
    };
    match pull(&image) {
        Ok(()) => Finding::new(Status::Ok, format!("it pulled {image}")),
        Err(message) => Finding::new(Status::Failed, format!("it could not pull {image}: {message}")),
    }
}

/// A current image for this node. The facts have no sizes, so one that is known to be small is preferred.
fn small_image(node: &Node) -> Option<String> {
    let arch = Arch::ALL.into_iter().find(|arch| arch.uname() == std::env::consts::ARCH)?;
    let suited = node.site.images().filter(|(_, image)| !image.superseded && image.suits(arch));
    let rank =
        |name: &Reference| SMALL.iter().position(|end| name.repo().ends_with(end)).unwrap_or(SMALL.len());
    let (name, _) = suited.min_by_key(|(name, image)| (rank(name), !image.arches.contains(&arch)))?;
    Some(name.to_string())
}

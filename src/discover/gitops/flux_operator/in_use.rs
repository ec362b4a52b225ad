//! Reads which artifact the Flux Operator fetches its manifests from in a running cluster. The sources that it
//! makes are Flux's own objects, and are read as such.

use super::GROUP;
use crate::discover::cluster::How;
use crate::discover::gitops::in_use::{DeployerList, Request, SourcesInUse, split_artifact};
use crate::util::yaml::Node;

pub const LISTS: [DeployerList; 1] =
    [DeployerList { group: GROUP, kind: "FluxInstance", plural: "fluxinstances", read: flux_instance }];

fn flux_instance(object: &Node, sources: &mut SourcesInUse) {
    let Some(artifact) = object.word("spec.distribution.artifact") else { return };
    let (address, tag, digest) = split_artifact(artifact);
    let fetched = object.word("status.lastArtifactRevision").and_then(|revision| revision.rsplit('@').next());
    let request = match digest {
        Some(_) => Request::artifact(None, None, digest),
        None => Request::artifact(tag.or(Some("latest")), None, fetched),
    };
    sources.ask_url(address, request, How::Running);
}

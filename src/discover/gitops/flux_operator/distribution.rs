//! Works out which of Flux's controllers a `FluxInstance` installs, and with which images, so that those can
//! be mirrored.
//!
//! The resource names only a version and a registry. The Flux Operator reads the rest from an OCI artifact,
//! and so does this file. That artifact has each release's Kubernetes manifests in
//! `flux/VERSION/COMPONENT.yaml`, and the digests of its images in `flux-images/VERSION/VARIANT.yaml`. An
//! *attempt* is one try at working out what one Kubernetes resource deploys.

use std::collections::BTreeSet;

use crate::discover::gitops::attempt::{Attempt, AttemptResult, Document, broken, unknown};
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::tree::Tree;
use crate::discover::gitops::{Cause, Problem, Source};
use crate::model::versions::{self, Range};
use crate::util::error::IoContext;
use crate::util::wording::excerpt;
use crate::util::yaml::{self, Node};

/// Where the operator's makers publish the manifests that they also build into its image.
const PUBLISHED: &str = "oci://ghcr.io/controlplaneio-fluxcd/flux-operator-manifests";
const DEFAULT_COMPONENTS: [&str; 4] =
    ["source-controller", "kustomize-controller", "helm-controller", "notification-controller"];
const UPSTREAM: &str = "upstream-alpine";
const MAX_DEPLOYMENTS: usize = 1000;

impl Attempt<'_> {
    /// Returns the controllers' Deployments, and the Kustomize `images` that have been applied to them.
    pub(super) fn controllers(&mut self, instance: &Resource) -> AttemptResult<(Vec<Node>, Vec<Node>)> {
        let spec = instance.node.at("spec");
        let distribution = spec.at("distribution");
        let (Some(range), Some(registry)) = (distribution.word("version"), distribution.word("registry"))
        else {
            return broken("its `distribution` needs a `version` and a `registry`");
        };
        let registry = registry.trim_end_matches('/');
        let variant = distribution.word("variant").or(variant_in(registry));
        let source = manifests_source(distribution.word("artifact"), range, variant)?;
        let version = self.flux_version(&source, range)?;
        let artifact = Tree::Remote(source);

        let mut components = Vec::from_iter(spec.at("components").items().iter().filter_map(Node::text));
        if components.is_empty() {
            components.extend(DEFAULT_COMPONENTS);
        }
        let shards = spec.at("sharding.shards").items();
        if components.len() * (shards.len() + 1) > MAX_DEPLOYMENTS {
            return broken(format!("it has more controllers than the limit of {MAX_DEPLOYMENTS}"));
        }
        let pinned = match variant {
            Some(variant) => self.pinned_images(&artifact, &version, variant, &components)?,
            None => None,
        };
        let mut deployments = Vec::new();
        let mut images = Vec::new();
        for (index, component) in components.into_iter().enumerate() {
            let mut deployment = self.deployment_of(&artifact, &version, component)?;
            let pin = pinned.as_ref().map(|pinned| &pinned[index]);
            images.push(set_image(&mut deployment, component, registry, pin)?);
            if component != "notification-controller" {
                deployments
                    .extend(shards.iter().filter_map(Node::text).map(|shard| shard_of(&deployment, shard)));
            }
            deployments.push(deployment);
        }
        Ok((deployments, images))
    }

    /// The highest release in the artifact that is in the range.
    fn flux_version(&mut self, source: &Source, range: &str) -> AttemptResult<String> {
        let wanted = Range::parse(range)?;
        let folder = self.open(&Tree::Remote(source.clone()).at("flux"))?;
        let mut releases = Vec::new();
        for entry in std::fs::read_dir(&folder).doing("read", &folder)? {
            let name = entry.doing("read", &folder)?.file_name().to_string_lossy().into_owned();
            if wanted.matches(&name) {
                releases.extend(versions::parse(&name).map(|version| (version, name)));
            }
        }
        let range = excerpt(range, 80);
        let Some((highest, name)) = releases.iter().max() else {
            return unknown(format!("{source} has no Flux `{range}`"));
        };
        // The operator passes over each minor release that is newer than itself.
        let minors = BTreeSet::from_iter(releases.iter().map(|(version, _)| (version.major, version.minor)));
        if minors.len() > 1 {
            let minor = format!("{}.{}", highest.major, highest.minor);
            let message =
                format!("`{range}` gives Flux {name} only if the operator is new enough for Flux {minor}");
            let hint =
                format!("write `version: {minor}.x`; or, if the operator is that new, waive this by name");
            self.note(Problem::new(Cause::Unknown, message, &hint));
        }
        Ok(name.clone())
    }

    /// The tag and digest of each component. `None` unless the artifact has them all, and the operator then
    /// takes the tags in the manifests.
    fn pinned_images(
        &mut self,
        artifact: &Tree,
        version: &str,
        variant: &str,
        components: &[&str],
    ) -> AttemptResult<Option<Vec<Node>>> {
        let name = format!("flux-images/{version}/{variant}.yaml");
        let Some(path) = self.locate(&artifact.at(&name))? else { return Ok(None) };
        let list = yaml::first(&self.read(&path)?, &name)?;
        let pin_of = |component: &&str| {
            let is_its = |image: &&Node| {
                image.word("name").and_then(|name| name.rsplit('/').next()) == Some(*component)
            };
            list.at("images").items().iter().find(is_its).cloned()
        };
        Ok(components.iter().map(pin_of).collect())
    }

    fn deployment_of(&mut self, artifact: &Tree, version: &str, component: &str) -> AttemptResult<Node> {
        let path = self.open(&artifact.at(&format!("flux/{version}/{component}.yaml")))?;
        let mut nodes = Document::all_in(&self.read(&path)?, None)?.into_iter().map(|document| document.node);
        match nodes.find(|node| node.word("kind") == Some("Deployment")) {
            Some(deployment) => Ok(deployment),
            None => broken(format!("Flux {version} has no Deployment for `{}`", excerpt(component, 80))),
        }
    }
}

/// The variant that the operator assumes for a registry.
fn variant_in(registry: &str) -> Option<&'static str> {
    match registry {
        "fluxcd" | "ghcr.io/fluxcd" => Some(UPSTREAM),
        "ghcr.io/controlplaneio-fluxcd/alpine" => Some("enterprise-alpine"),
        "ghcr.io/controlplaneio-fluxcd/distroless"
        | "709825985650.dkr.ecr.us-east-1.amazonaws.com/controlplane/fluxcd" => Some("enterprise-distroless"),
        "ghcr.io/controlplaneio-fluxcd/distroless-fips" => Some("enterprise-distroless-fips"),
        _ => None,
    }
}

/// The artifact to read the manifests from. An instance that names none uses those in the operator's image.
/// They are the published ones for one upstream release, but not for a range or for images that get rebuilt.
fn manifests_source(artifact: Option<&str>, range: &str, variant: Option<&str>) -> AttemptResult<Source> {
    if let Some(url) = artifact {
        let name_start = url.rfind('/').unwrap_or(0);
        let (repository, tag) =
            url.split_at(url[name_start..].find([':', '@']).map_or(url.len(), |at| name_start + at));
        let selector = tag.rsplit_once('@').map_or(tag.trim_start_matches(':'), |(_, digest)| digest);
        return Ok(Source::artifact(repository, if selector.is_empty() { "latest" } else { selector })?);
    }
    let is_one_release = semver::Version::parse(range.trim_start_matches(['=', 'v'])).is_ok();
    if is_one_release && variant.is_none_or(|variant| variant == UPSTREAM) {
        return Ok(Source::artifact(PUBLISHED, "latest")?);
    }
    let message = format!(
        "it has no `artifact`, so the operator's own release decides the images of Flux `{}`",
        excerpt(range, 80)
    );
    let hint = format!("set `distribution.artifact` to {PUBLISHED} with the operator's version as its tag");
    Err(Problem::new(Cause::Unknown, message, &hint).into())
}

/// Points a controller's container to the registry, and returns the item of Kustomize's `images` that does the same.
fn set_image(
    deployment: &mut Node,
    component: &str,
    registry: &str,
    pin: Option<&Node>,
) -> AttemptResult<Node> {
    let name = format!("fluxcd/{component}");
    let prefix = format!("{name}:");
    let containers = deployment.at("spec.template.spec.containers").items();
    let written = containers
        .iter()
        .filter_map(|container| container.word("image"))
        .find(|image| image.starts_with(&prefix));
    let Some(written) = written.map(str::to_owned) else {
        return unknown(format!("the Deployment in its artifact has no image `{}`", excerpt(&name, 80)));
    };
    let repository = format!("{registry}/{component}");
    let tag = pin.and_then(|pin| pin.word("newTag")).unwrap_or(&written[prefix.len()..]);
    let mut image = format!("{repository}:{tag}");
    let mut item = Node::map([
        ("name", Node::string(name)),
        ("newName", Node::string(repository)),
        ("newTag", Node::string(tag)),
    ]);
    if let Some(digest) = pin.and_then(|pin| pin.word("digest")) {
        image += &format!("@{digest}");
        item.set("digest", Node::string(digest));
    }
    deployment.each_text(&mut |text| {
        if text.text() == Some(written.as_str()) {
            *text = Node::string(&image);
        }
    });
    Ok(item)
}

/// A controller's copy for one shard, which a patch may tell from it by name or by annotation.
fn shard_of(deployment: &Node, shard: &str) -> Node {
    let mut metadata = deployment.at("metadata").clone();
    let name = format!("{}-{shard}", metadata.word("name").unwrap_or_default());
    metadata.set("name", Node::string(name));
    metadata.set("annotations", Node::map([("sharding.fluxcd.io/role", Node::string("shard"))]));
    let mut copy = deployment.clone();
    copy.set("metadata", metadata);
    copy
}

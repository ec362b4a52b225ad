//! Checks that each source whose signature Flux verifies can become ready behind the gap.
//!
//! A *source* is a chart or an OCI artifact that a resource points at. Its signatures come along with it. A
//! *keyless* signature is checked against Sigstore's *trusted root*, which Flux would fetch from the
//! internet. So the root must be in the store too, and the resource must be able to take it from a Secret.
//!
//! A *group* is a set of Kubernetes manifests that are read together.

use semver::Version;

use super::flux_signatures::{FluxSignatures, unsigned};
use super::group::Group;
use super::sources::{SourceWant, chosen};
use crate::check::finding::{Problem, Reason, Subject};
use crate::check::needs::Needs;
use crate::check::report::Report;
use crate::crypto::sigstore::{Identity, Pattern};
use crate::discover::gitops::{Need, ROOT_SECRET, SignerPatterns, Verification, VerifyMethod};
use crate::model::digest::Digest;
use crate::model::reference::Reference;
use crate::model::versions;
use crate::store::names::Lookup;
use crate::store::{Artifact, View};
use crate::util::error::Result;

/// The major and minor version of the first source-controller that takes a trusted root. Flux 2.9 has it.
const FIRST_WITH_ROOT: (u64, u64) = (1, 9);
/// The media types of the layer of a Notation signature.
const NOTATION_TYPES: [&str; 2] = ["application/jose+json", "application/cose"];

/// Reports each `verify` in a group that cannot pass behind the gap. Without a store, the signatures
/// themselves are not checked. `listed_flux` is the newest source-controller that the lists have.
pub fn check(
    group: &Group,
    needs: &Needs,
    listed_flux: Option<&Version>,
    view: Option<&View>,
    report: &mut Report,
) {
    if !group.arches.iter().any(|arch| needs.plan.arches.contains(arch)) {
        return;
    }
    for step in group.steps() {
        for need in &step.needs {
            for verification in &need.verify {
                let mut check = SourceCheck { group, needs, listed_flux, need, verification, report };
                if let Err(problem) = check.run(view) {
                    let name = format!("verify of {}", verification.resource);
                    report.fail(&Subject::new("manifest", name, None, &group.roots.origin(step)), problem);
                }
            }
        }
    }
}

/// The check of one `verify`.
struct SourceCheck<'a> {
    group: &'a Group,
    needs: &'a Needs,
    listed_flux: Option<&'a Version>,
    need: &'a Need,
    verification: &'a Verification,
    report: &'a mut Report,
}

impl SourceCheck<'_> {
    fn run(&mut self, view: Option<&View>) -> Result<(), Problem> {
        let method = self.verification.method;
        check_method(method)?;
        let identities = identities(&self.verification.signers)
            .map_err(|error| Reason::NeverReady.of(error.context("its `matchOIDCIdentity`")))?;
        if method.needs_root() {
            self.check_controller()?;
        }
        let Some(view) = view else {
            self.report.not_checked("that Flux would accept the signatures of its sources (--store)");
            return Ok(());
        };
        // If the store lacks the source or the root, their own checks say so.
        let Some(signed) = self.stored(view) else { return Ok(()) };
        if !method.uses_our_secret() {
            self.report.not_checked("the keys and trusted roots in the Secrets that Flux's `verify` names");
        }
        if method == VerifyMethod::Notation {
            return if signed.has_notation_signature() {
                Ok(())
            } else {
                Err(unsigned("Notation", &signed.name))
            };
        }
        let referrers = Vec::from_iter(signed.referrers());
        let signatures =
            FluxSignatures::find(&view.store, &signed.name, &referrers, self.controller().as_ref())?;
        if !method.needs_root() {
            return signatures.check_keyed();
        }
        signatures.check_matchers(&self.verification.signers)?;
        let Ok(root) = self.needs.plan.trusted_root.stored(view, &self.needs.lock) else { return Ok(()) };
        signatures.check_keyless(&root, &identities)
    }

    /// The version of the source-controller that is installed. The group's own manifests say which that is.
    /// If they do not, it is taken to be the newest that the lists have.
    fn controller(&self) -> Option<Version> {
        let deployed = self.group.scan.uses.iter().filter_map(|used| controller_version(&used.image));
        deployed.min().or_else(|| self.listed_flux.cloned())
    }

    /// Fails if the Flux that is installed cannot take a trusted root, or if its version is not known.
    fn check_controller(&self) -> Result<(), Problem> {
        match self.controller() {
            Some(version) if (version.major, version.minor) < FIRST_WITH_ROOT => Err(Reason::NeverReady
                .because(format!(
                    "it is keyless, and source-controller {version} can only fetch Sigstore's trusted root from the internet"
                ))
                .hint("upgrade to Flux 2.9 or later; or take `verify` out, and have a `verify:` rule in a list check the signer")),
            Some(_) => Ok(()),
            None => Err(Reason::Unresolved
                .because("it is keyless, which needs Flux 2.9 or later, and no list or manifest says which Flux is installed")
                .hint("put Flux's own manifests under `manifests:`, or list its source-controller image with its tag")),
        }
    }

    /// What Flux gets from the store when it asks for the source.
    fn stored<'v>(&self, view: &'v View) -> Option<StoredSource<'v>> {
        let SourceWant::Image(want) = self.group.any_entry(&self.need.source, &self.needs.plan)? else {
            return None;
        };
        let name = chosen(&want, &self.needs.lock)?.item.reference;
        let digest = match (name.digest, &name.tag) {
            (Some(digest), _) => view.store.blob_size(&digest).map(|_| digest)?,
            (None, tag) => {
                match view.names().tag(&view.artifacts, &name.repository, Some(&name.registry), tag.as_ref()?)
                {
                    Lookup::Found(position) => view.artifacts[position].tagged().digest,
                    Lookup::Ambiguous(_) | Lookup::Missing => return None,
                }
            }
        };
        Some(StoredSource { view, name, digest })
    }
}

/// A source as a store serves it.
struct StoredSource<'a> {
    view: &'a View,
    name: Reference,
    digest: Digest,
}

impl StoredSource<'_> {
    /// The referrers that Flux can find, which are those in the source's own repository.
    fn referrers(&self) -> impl Iterator<Item = &Artifact> {
        let repository = self.view.names().repos().get(&self.name.exact_path());
        let positions = repository.into_iter().flat_map(|repository| &repository.members);
        let members = positions.map(|position| &self.view.artifacts[*position]);
        members.filter(|held| !held.superseded && held.subject == Some(self.digest))
    }

    fn has_notation_signature(&self) -> bool {
        self.referrers().filter_map(|referrer| self.view.store.manifest(&referrer.root.digest).ok()).any(
            |manifest| {
                manifest.layers.iter().any(|layer| NOTATION_TYPES.contains(&layer.media_type.as_str()))
            },
        )
    }
}

/// Fails if no signature can satisfy the method behind the gap.
fn check_method(method: VerifyMethod) -> Result<(), Problem> {
    let (message, hint) = match method {
        VerifyMethod::Key
        | VerifyMethod::Notation
        | VerifyMethod::KeylessByPatch
        | VerifyMethod::KeylessWithOurSecret
        | VerifyMethod::KeylessWithOwnSecret => return Ok(()),
        VerifyMethod::KeylessOutOfReach => (
            "it is keyless, and no patch reaches it to give it Sigstore's trusted root",
            format!("add `trustedRootSecretRef: {{name: {ROOT_SECRET}}}` to its `verify`"),
        ),
        VerifyMethod::KeylessOfChart => (
            "it is keyless, and for a HelmChart Flux can only fetch Sigstore's trusted root from the internet",
            "put the chart and its `verify` in an OCIRepository, and name that with `chartRef`".to_owned(),
        ),
        VerifyMethod::KeylessInOldApi => (
            "it is keyless, and its `apiVersion` has no field for Sigstore's trusted root",
            "write `apiVersion: source.toolkit.fluxcd.io/v1`, and use Flux 2.9 or later".to_owned(),
        ),
        VerifyMethod::NotInRegistry => (
            "Flux cannot verify a chart from an HTTP repository",
            "take the chart from a registry, or take `verify` out".to_owned(),
        ),
        VerifyMethod::Unusable => (
            "Flux cannot use its `provider`",
            "write `provider: cosign`, or `provider: notation` with a `secretRef`".to_owned(),
        ),
    };
    Err(Reason::NeverReady.because(message).hint(&hint))
}

/// The signers that a `matchOIDCIdentity` accepts. For a `.sig` tag, an empty list or pattern accepts all.
fn identities(signers: &[SignerPatterns]) -> Result<Vec<Identity>> {
    let pattern = |text: &str| Pattern::regexp(if text.is_empty() { ".*" } else { text });
    let identity = |issuer: &str, subject: &str| -> Result<Identity> {
        Ok(Identity { issuer: pattern(issuer)?, identity: pattern(subject)? })
    };
    if signers.is_empty() {
        return Ok(vec![identity("", "")?]);
    }
    signers.iter().map(|signer| identity(&signer.issuer, &signer.subject)).collect()
}

/// The version of an image of Flux's source-controller.
pub fn controller_version(image: &Reference) -> Option<Version> {
    let names = ["source-controller", "fluxcd-source-controller", "flux-source-controller"];
    image.repository.rsplit('/').next().filter(|name| names.contains(name))?;
    versions::parse(image.tag.as_ref()?)
}

//! Reads the `verify` of Flux's `OCIRepository` and `HelmChart`, with which Flux refuses a source that lacks
//! the right signature.

use crate::discover::gitops::attempt::Attempt;
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::{Declared, ROOT_SECRET, SignerPatterns, Source, Verification, VerifyMethod};
use crate::util::yaml::Node;

/// The only version of the API in which an `OCIRepository` has `trustedRootSecretRef`.
const API_WITH_ROOT: &str = "source.toolkit.fluxcd.io/v1";

impl Attempt<'_> {
    /// Notes how an `OCIRepository` has its source checked. `declared` is the resource as a patch sees it.
    pub(super) fn verify_artifact(
        &mut self,
        source: &Source,
        resource: &Resource,
        declared: Option<&Declared>,
    ) {
        let verify = resource.node.at("spec.verify");
        let keyless = match verify.word("trustedRootSecretRef.name") {
            _ if resource.node.word("apiVersion") != Some(API_WITH_ROOT) => VerifyMethod::KeylessInOldApi,
            Some(ROOT_SECRET) => VerifyMethod::KeylessWithOurSecret,
            Some(_) => VerifyMethod::KeylessWithOwnSecret,
            None if declared.is_some_and(|declared| declared.api == API_WITH_ROOT) => {
                VerifyMethod::KeylessByPatch
            }
            None => VerifyMethod::KeylessOutOfReach,
        };
        self.add_verification(source, resource.title(), method_of(verify, keyless), verify);
    }

    /// Notes how the current resource has its chart checked.
    pub(super) fn verify_chart(&mut self, source: &Source, verify: &Node) {
        let method = if source.url.starts_with("oci://") {
            method_of(verify, VerifyMethod::KeylessOfChart)
        } else {
            VerifyMethod::NotInRegistry
        };
        self.add_verification(source, self.step.name().to_owned(), method, verify);
    }

    fn add_verification(&mut self, source: &Source, resource: String, method: VerifyMethod, verify: &Node) {
        let mut signers = Vec::new();
        if method.needs_root() {
            let matchers = self.settled_where(verify.at("matchOIDCIdentity"), |_, _| true);
            for matcher in matchers.items() {
                let pattern = |key| matcher.text_at(key).unwrap_or_default().to_owned();
                signers.push(SignerPatterns { issuer: pattern("issuer"), subject: pattern("subject") });
            }
        }
        let verification = Verification { resource, method, signers };
        let noted = &mut self.need(source, None).verify;
        if !noted.contains(&verification) {
            noted.push(verification);
        }
    }
}

/// The method that a `verify` asks for, which is `keyless` for cosign with no Secret.
fn method_of(verify: &Node, keyless: VerifyMethod) -> VerifyMethod {
    let has_secret = !verify.at("secretRef").is_null();
    match (verify.word("provider").unwrap_or("cosign"), has_secret) {
        ("cosign", true) => VerifyMethod::Key,
        ("cosign", false) => keyless,
        ("notation", true) => VerifyMethod::Notation,
        _ => VerifyMethod::Unusable,
    }
}

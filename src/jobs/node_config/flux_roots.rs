//! The Secrets from which Flux takes Sigstore's *trusted root*, against which it checks keyless signatures.
//!
//! `download` has noted in each source's record which root it needs, and has stored that root as a file.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::Site;
use crate::discover::gitops::{Declared, ROOT_SECRET};
use crate::model::digest::Digest;
use crate::plan::reasons::RootUse;
use crate::util::error::{Error, Result};
use crate::util::wording::join;

/// The trusted roots that the store's sources need.
#[derive(Default)]
pub struct FluxRoots {
    /// The text of each root, by the name of its Secret.
    pub secrets: BTreeMap<String, String>,
    /// The name of the Secret for each resource that a patch must point at one.
    pub patched: BTreeMap<Declared, String>,
}

impl FluxRoots {
    pub fn read(site: &Site, uses: &BTreeSet<RootUse>) -> Result<Self> {
        // Several teams' lists may each have a root. A resource that names the Secret itself knows only its
        // plain name, so its root gets that.
        let plain = uses.iter().find(|used| used.patched.is_none()).or(uses.first()).map(|used| &used.root);
        let mut roots = Self::default();
        for used in uses {
            let secret = if plain == Some(&used.root) {
                ROOT_SECRET.to_owned()
            } else {
                format!("{ROOT_SECRET}-{}", Digest::of(used.root.as_bytes()).short())
            };
            let is_disputed = match &used.patched {
                Some(declared) => roots.patched.insert(declared.clone(), secret.clone()).is_some(),
                None => secret != ROOT_SECRET,
            };
            if is_disputed {
                return Err(several_roots(used, uses));
            }
            if let Entry::Vacant(vacant) = roots.secrets.entry(secret) {
                vacant.insert(stored_text(site, &used.root)?);
            }
        }
        Ok(roots)
    }
}

fn several_roots(disputed: &RootUse, uses: &BTreeSet<RootUse>) -> Error {
    let resource = disputed.patched.as_ref().map_or_else(
        || format!("the Secret {ROOT_SECRET}"),
        |declared| format!("the {} {}", declared.kind, declared.name),
    );
    let rivals = uses.iter().filter(|used| used.patched == disputed.patched).map(|used| &used.root);
    Error::failed(format!("the store has several trusted roots for {resource}: {}", join(rivals)))
        .hint("drop the sources that earlier lists needed, with `stowage gc --unlisted`")
}

/// The text of the root that has this name in the store.
fn stored_text(site: &Site, name: &str) -> Result<String> {
    site.facts.trusted_roots.get(name).cloned().ok_or_else(|| {
        Error::failed(format!(
            "a source of Flux has keyless `verify`, and the store lacks its trusted root {name}"
        ))
        .hint("run `stowage download`, or import a bundle that `stowage export --listed` made")
    })
}

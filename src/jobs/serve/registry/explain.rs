//! The registry's 404 answers. Each says what the store has instead, and most are noted as misses for the web
//! page.

use http::StatusCode;

use super::RepoRequest;
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::model::platform::Arch;
use crate::routes::{Missed, Refusal};
use crate::store::{Artifact, Store};
use crate::util::fs::blocking;
use crate::util::wording::{excerpt, join, some_of};

const SHOWN: usize = 10;
/// How many of a repository's images are searched to find the platform that a missing digest belongs to.
const SEARCHED: usize = 50;

fn miss(code: &'static str, message: String) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, code, message)
}

impl RepoRequest<'_> {
    /// The repository as the client named it, with the upstream registry if it gave one.
    fn asked(&self) -> String {
        let registry = self.ns.as_ref().map(|ns| format!("{}/", excerpt(ns, 100))).unwrap_or_default();
        format!("{registry}{}", self.name)
    }

    fn wanted(&self, selector: &str) -> Missed {
        let ns = self.ns.as_ref().map(|ns| excerpt(ns, 255));
        Missed::Image { name: self.name.into(), ns, selector: selector.into() }
    }

    /// The message for an unknown repository. It suggests those whose names end the same way.
    pub(super) fn no_repository(&self) -> String {
        let ending = format!("/{}", self.name.rsplit('/').next().unwrap_or_default());
        let alike: Vec<_> =
            self.snapshot.names().repos().keys().filter(|held| held.ends_with(&ending)).collect();
        let instead =
            if alike.is_empty() { String::new() } else { format!("; it has {}", some_of(&alike, SHOWN)) };
        format!("the store has no repository {}{instead}", self.asked())
    }

    /// Describes the tags that the repository does have, each with its architectures.
    fn instead(&self) -> String {
        let repos = self.repos();
        if repos.is_empty() {
            return self.no_repository();
        }
        let tags = repos.iter().flat_map(|repo| repo.tags.iter().rev().map(move |tag| (repo, tag)));
        let shown = tags.take(SHOWN).map(|(repo, (tag, at))| match &self.snapshot.artifacts[*at].arches {
            none if none.is_empty() => format!("{}:{tag}", repo.name.repo()),
            arches => format!("{}:{tag} ({})", repo.name.repo(), join(arches)),
        });
        match repos.iter().map(|repo| repo.tags.len()).sum() {
            0 => "the repository has no tags".to_owned(),
            1..=SHOWN => format!("the store has {}", join(shown)),
            all => format!("the store has {} and {} more", join(shown), all - SHOWN),
        }
    }

    pub(super) fn no_tag(&self, tag: &str) -> Refusal {
        let refusal = miss("MANIFEST_UNKNOWN", format!("no {}:{tag}: {}", self.asked(), self.instead()));
        // Clients probe for signatures under such tags with every pull, so those are not noted as misses.
        if tag.starts_with("sha256-") { refusal } else { refusal.wanting(self.wanted(tag)) }
    }

    pub(super) fn ambiguous(&self, tag: &str, exact: &[String]) -> Refusal {
        let message = format!("{}:{tag} is ambiguous; pull one of {}", self.name, some_of(exact, SHOWN));
        miss("MANIFEST_UNKNOWN", message).wanting(Missed::Path(format!("/v2/{}/manifests/{tag}", self.name)))
    }

    /// The refusal for an unknown digest. If the digest belongs to a platform that was not downloaded, it
    /// says so.
    pub(super) async fn no_digest(&self, code: &'static str, digest: Digest) -> Refusal {
        let members = self.repos().into_iter().flat_map(|repo| repo.members.iter().rev().copied());
        // Only an image with a keeper has upstream's whole index, which names the platforms that were left
        // out.
        let trimmed = members.filter(|at| self.snapshot.artifacts[*at].keeper.is_some());
        let trimmed: Vec<usize> = trimmed.take(SEARCHED).collect();
        let snapshot = self.snapshot.clone();
        let search = move || {
            let of = |at: usize| Some((at, platform_of(&snapshot.store, &snapshot.artifacts[at], digest)?));
            Ok(trimmed.into_iter().find_map(of))
        };
        if let Ok(Some((at, arch))) = blocking(search).await {
            let Artifact { name, arches, .. } = &self.snapshot.artifacts[at];
            let message =
                format!("{digest} is of {name} for {arch}, which is held only for {}", join(arches));
            return miss(code, message).wanting(Missed::Platform { image: name.clone(), arch });
        }
        let refusal = miss(code, format!("no {}@{digest}: {}", self.asked(), self.instead()));
        // A blob is not noted as a miss: containerd asks for one after a missing manifest, and pushers ask
        // before they upload.
        if code == "BLOB_UNKNOWN" { refusal } else { refusal.wanting(self.wanted(&digest.to_string())) }
    }
}

/// The architecture whose manifest or layer has this digest, according to the image's upstream index.
fn platform_of(store: &Store, image: &Artifact, digest: Digest) -> Option<Arch> {
    let indexes = store.kept(image).ok()?.into_iter().filter(Descriptor::is_index);
    let mut children = indexes
        .filter_map(|index| store.manifest(&index.digest).ok())
        .flat_map(|index| index.manifests.clone());
    let has_layer = |child: &Descriptor| {
        store.manifest(&child.digest).is_ok_and(|child| child.blobs().any(|blob| blob.digest == digest))
    };
    children.find(|child| child.digest == digest || has_layer(child))?.arch()
}

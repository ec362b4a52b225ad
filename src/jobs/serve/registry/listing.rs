//! The registry's listing endpoints: the catalog of repositories, a repository's tags, and a manifest's
//! referrers.

use std::collections::BTreeSet;

use http::request::Parts;
use http::{HeaderName, StatusCode, header};
use percent_encoding::utf8_percent_encode;
use serde_json::json;

use super::{Reply, RepoRequest};
use crate::jobs::serve::snapshot::Snapshot;
use crate::jobs::serve::{respond, urls};
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, OCI_INDEX};
use crate::routes::{JSON, Refusal, SEGMENT};
use crate::store::names::Lookup;
use crate::util::fs::blocking;

pub fn catalog(snapshot: &Snapshot, request: &Parts) -> Reply {
    let names = snapshot.names().repos().keys().map(String::as_str);
    page(request, names, |names| json!({"repositories": names}))
}

/// Answers with one page of the sorted `items`, as the query's `last` and `n` ask, and a link to the next
/// page.
fn page<'a>(
    request: &Parts,
    items: impl Iterator<Item = &'a str>,
    document: impl FnOnce(&[&str]) -> serde_json::Value,
) -> Reply {
    let most = urls::param(request, "n").map_or(Ok(usize::MAX), |count| count.parse());
    let most = most.map_err(|_| Refusal::bad_request("PAGINATION_NUMBER_INVALID", "`n` is not a count"))?;
    let last = urls::param(request, "last").unwrap_or_default();
    let mut items = items.skip_while(|item| *item <= &*last);
    let page: Vec<&str> = items.by_ref().take(most).collect();
    let mut response = respond::text(StatusCode::OK, JSON, document(&page).to_string());
    if let (Some(last), Some(_)) = (page.last(), items.next()) {
        let escaped = |value: &str| utf8_percent_encode(value, SEGMENT).to_string();
        let ns = urls::param(request, "ns").map(|ns| format!("&ns={}", escaped(&ns))).unwrap_or_default();
        let next = format!("<{}?n={most}&last={}{ns}>; rel=\"next\"", request.uri.path(), escaped(last));
        respond::set(&mut response, header::LINK, next);
    }
    Ok(response)
}

impl RepoRequest<'_> {
    /// Lists the tags that can be pulled under the requested name. Ambiguous ones are left out.
    pub(super) fn tags(&self) -> Reply {
        let repos = self.repos();
        if repos.is_empty() {
            return Err(Refusal::miss(self.no_repository()));
        }
        let names = self.snapshot.names();
        let artifacts = &self.snapshot.artifacts;
        let tags: BTreeSet<&str> =
            repos.iter().flat_map(|repo| repo.tags.keys()).map(String::as_str).collect();
        let is_mirrored = names.is_mirrored(self.name, self.ns.as_deref());
        let answers = |tag: &&str| {
            (repos.len() == 1 && repos[0].is_mirrored == is_mirrored)
                || matches!(names.tag(artifacts, self.name, self.ns.as_deref(), tag), Lookup::Found(_))
        };
        page(self.request, tags.into_iter().filter(answers), |tags| json!({"name": self.name, "tags": tags}))
    }

    /// Lists the manifests that refer to `subject`. An unknown subject gets an empty list, since a 404 would
    /// tell the client that we lack this API.
    pub(super) async fn referrers(&self, subject: Digest) -> Reply {
        let members = self.repos().into_iter().flat_map(|repo| &repo.members);
        let about =
            members.map(|at| &self.snapshot.artifacts[*at]).filter(|held| held.subject == Some(subject));
        let is_mirrored = self.snapshot.names().is_mirrored(self.name, self.ns.as_deref());
        let about = about.filter(|held| !(is_mirrored && held.pushed));
        let digests: BTreeSet<Digest> = about.map(|referrer| referrer.tagged().digest).collect();
        let store = self.snapshot.store.clone();
        let read = move || {
            let mut referrers = Vec::new();
            for digest in digests {
                let manifest = store.manifest(&digest)?;
                // Cosign's signatures by tag have a subject in the store, but none in their manifest.
                if manifest.subject.as_ref().is_some_and(|about| about.digest == subject) {
                    let stated = manifest.artifact_type.clone().filter(|stated| !stated.is_empty());
                    let artifact_type =
                        stated.or(manifest.config.as_ref().map(|config| config.media_type.clone()));
                    let annotations = manifest.annotations.clone();
                    referrers.push(Descriptor { artifact_type, annotations, ..manifest.descriptor.clone() });
                }
            }
            Ok(referrers)
        };
        let mut referrers = blocking(read).await?;
        let filter = urls::param(self.request, "artifactType").filter(|wanted| !wanted.is_empty());
        referrers
            .retain(|referrer| filter.is_none() || referrer.artifact_type.as_deref() == filter.as_deref());
        let index = json!({"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": referrers});
        let mut response = respond::text(StatusCode::OK, OCI_INDEX, index.to_string());
        if filter.is_some() {
            respond::set(&mut response, HeaderName::from_static("oci-filters-applied"), "artifactType");
        }
        Ok(response)
    }
}

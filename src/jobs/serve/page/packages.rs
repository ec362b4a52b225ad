//! What the page shows of the packages inside artifacts: a search's matches, and one artifact's packages.

use http::request::Parts;
use maud::{Markup, html};

use super::link;
use crate::contents::{Author, Contents, Sbom, Subject};
use crate::jobs::find::{self, Found, Place, Query};
use crate::jobs::serve::snapshot::Snapshot;
use crate::jobs::serve::urls;
use crate::kinds;
use crate::needs::clusters::Clusters;
use crate::needs::clusters::runs::Runs;
use crate::store::Artifact;
use crate::util::sync::Shared;
use crate::util::wording::{count, excerpt, join};

/// The most rows of one table.
const MAX_ROWS: usize = 1000;
/// A search reads every SBOM. In a bucket, or with more records than this, it waits until the visitor asks.
const MAX_RECORDS_UNASKED: usize = 2000;

/// The section with the packages that the request's search finds. It is empty if the search names no package.
pub fn search(snapshot: &Snapshot, request: &Parts) -> Markup {
    let [typed, kind, asked] = ["q", "kind", "inside"].map(|name| urls::field(request, name));
    let Some(query) = query_of(&typed) else { return html! {} };
    let asking = link(&[("q", &typed), ("kind", &kind), ("inside", "on")]) + "#inside";
    let is_asked = !asked.is_empty();
    let is_quick = !snapshot.store.is_remote() && snapshot.artifacts.len() <= MAX_RECORDS_UNASKED;
    html! {
        section #inside {
            h2 { "Packages" }
            @if is_asked || is_quick {
                @let found = find_in(snapshot, &query, &kind);
                (matches_table(&found))
                p.dim { (found.summary()) }
                @if is_asked {
                    (unseen_table(&found))
                } @else if !found.not_looked_into.is_empty() {
                    p.warning { a href=(asking) { "Not looked into: " (count(found.not_looked_into.len(), "build")) } }
                }
            } @else {
                p { a href=(asking) { "Look for this package inside images and programs" } }
            }
        }
    }
}

/// Reads a search as a package's name, which a version or a range may follow.
fn query_of(typed: &str) -> Option<Query> {
    let typed = typed.trim().trim_matches(['\'', '"']);
    if typed.contains("://") || typed.contains("sha256:") {
        return None;
    }
    let in_two_words = || {
        let (name, version) = typed.split_once(char::is_whitespace)?;
        Query::parse(name, Some(version)).ok()
    };
    Query::parse(typed, None).ok().or_else(in_two_words)
}

fn find_in(snapshot: &Snapshot, query: &Query, kind: &str) -> Found {
    /// Searches take turns, since each keeps every core busy.
    #[derive(Default)]
    struct Turn(Shared<()>);
    let turn = snapshot.derived(Turn::default);
    let _alone = turn.0.get();

    // What clusters run is not for a caller who may read only a part. If the notes cannot be read, the page shows
    // that no cluster could tell.
    let store = &snapshot.store;
    let read_notes = || store.committed().and_then(|committed| Clusters::read(&committed, store)).ok();
    let clusters = snapshot.is_whole().then(read_notes).flatten().unwrap_or_default();
    let is_chosen = |subject: &Subject<'_>| kind.is_empty() || kind == subject.record.kind.name();
    find::find(snapshot, &Runs::new(&clusters, snapshot), query, is_chosen)
}

fn matches_table(found: &Found) -> Markup {
    let rows = found.matches.iter().flat_map(|holder| holder.packages.iter().map(|one| (&holder.place, one)));
    let rows = Vec::from_iter(rows);
    html! {
        @if !rows.is_empty() {
            table {
                thead { tr { th { "Package" } th { "In" } th { "Architecture" } th.wide { "Clusters" } } }
                tbody {
                    @for (place, one) in rows.iter().take(MAX_ROWS) {
                        tr {
                            td.name {
                                (one.package.name) " " (one.version_text())
                                @if let Some(location) = &one.package.location { div.why { (location) } }
                            }
                            td.name { (place_link(place)) }
                            td { (place.arches_text()) }
                            td.wide { (place.clusters_text()) }
                        }
                    }
                }
            }
            (left_out(rows.len()))
        }
    }
}

fn unseen_table(found: &Found) -> Markup {
    html! {
        @if !found.not_looked_into.is_empty() {
            h3 { "Not looked into" }
            table {
                tbody {
                    @for unseen in found.not_looked_into.iter().take(MAX_ROWS) {
                        tr {
                            td.name { (place_link(&unseen.place)) div.why { (excerpt(&unseen.why, 300)) } }
                            td { (unseen.place.arches_text()) }
                            td.wide { (unseen.place.clusters_text()) }
                        }
                    }
                }
            }
            (left_out(found.not_looked_into.len()))
        }
    }
}

/// A superseded record has no page of its own.
fn place_link(place: &Place) -> Markup {
    let target = link(&[("kind", place.kind.name()), ("name", &place.name)]);
    html! { @if place.superseded { (place.label) } @else { a href=(target) { (place.label) } } }
}

/// Says how many of a table's `rows` are not shown.
fn left_out(rows: usize) -> Markup {
    html! { @if rows > MAX_ROWS { p.dim { "And " (rows - MAX_ROWS) " more, which " code { "stowage find" } " shows." } } }
}

/// The packages of each of an artifact's subjects. It is empty if the artifact holds no software.
pub fn of_artifact(snapshot: &Snapshot, held: &Artifact) -> Markup {
    let mut parts = Vec::new();
    for subject in kinds::subjects(held) {
        let arches =
            if subject.arches.is_empty() { "any architecture".into() } else { join(&subject.arches) };
        match subject.contents(snapshot) {
            Contents::NoSoftware => {}
            Contents::NotLookedInto(why) => parts.push(not_looked_into(&arches, &why)),
            Contents::Packages(sbom) => parts.push(packages_table(&arches, &sbom)),
        }
    }
    html! { @if !parts.is_empty() { section #inside { h2 { "Packages" } @for part in parts { (part) } } } }
}

fn not_looked_into(arches: &str, why: &str) -> Markup {
    html! { p.dim { "Not looked into for " (arches) ": " (excerpt(why, 300)) } }
}

fn packages_table(arches: &str, sbom: &Sbom) -> Markup {
    html! {
        details open[sbom.packages.len() == 1] {
            summary {
                (count(sbom.packages.len(), "package")) " for " (arches)
                @match &sbom.author {
                    Author::Syft(version) => { ", by syft " (version) },
                    Author::Publisher => { ", by its publisher" },
                    Author::Itself => {},
                }
            }
            table {
                thead { tr { th { "Package" } th { "Version" } th.wide { "Licences" } } }
                tbody {
                    @for package in sbom.packages.iter().take(MAX_ROWS) {
                        tr {
                            td.name { (package.name) @if let Some(location) = &package.location { div.why { (location) } } }
                            td { (package.version) }
                            td.wide { (excerpt(&join(&package.licences), 60)) }
                        }
                    }
                }
            }
            (left_out(sbom.packages.len()))
        }
        @for why in &sbom.unread { (not_looked_into(arches, why)) }
    }
}

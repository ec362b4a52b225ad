//! The web page's view of one artifact: its digests, size and source, and the commands that fetch it.

use http::request::Parts;
use maud::{Markup, html};

use super::gaps::Gaps;
use super::grid::Grid;
use super::imports::Imports;
use super::{command, packages, recording, setup};
use crate::jobs::serve::snapshot::Snapshot;
use crate::jobs::serve::state::App;
use crate::jobs::serve::urls;
use crate::routes::Refusal;
use crate::routes::description::{Address, Command};
use crate::store::history::Imported;
use crate::util::wording::{excerpt, join, size};

/// Renders the current artifact of this name and of the request's kind, or refuses if the store has none.
pub fn render(
    app: &App,
    snapshot: &Snapshot,
    request: &Parts,
    name: &str,
    address: &Address,
) -> Result<Markup, Refusal> {
    let kind = urls::field(request, "kind");
    let named = || snapshot.artifacts.iter().filter(|held| held.name == name && held.kind.name() == kind);
    let held = named().find(|held| !held.superseded);
    let held =
        held.ok_or_else(|| Refusal::miss(format!("the store does not hold {}", excerpt(name, 300))))?;
    let store = &snapshot.store;
    // A file, chart or package has one blob, its payload, whose size is shown. An image counts all its blobs.
    let bytes = held.payload.as_ref().map_or_else(|| store.walk(held.roots()).size(), |payload| payload.size);
    // The digests of the upstream indexes that the platforms came from, unless the tag answers with that
    // index itself. A platform that came from no index is its own origin.
    let upstream =
        held.slots.iter().filter(|slot| slot.origin != slot.manifest.digest).map(|slot| slot.origin);
    let upstream = std::collections::BTreeSet::from_iter(upstream.filter(|origin| *origin != held.digest()));
    let earlier = Vec::from_iter(named().filter(|old| old.superseded));
    let imports = Imports::of(snapshot);
    let grid = Grid::of(snapshot);
    let gaps = Gaps::new(
        snapshot,
        &grid,
        recording(snapshot, request).and_then(|recording| recording.as_ref().ok()),
    );
    let row =
        grid.rows.iter().find(|row| row.positions().any(|at| std::ptr::eq(&snapshot.artifacts[at], held)));
    Ok(html! {
        h1 { (held.name) }
        dl {
            dt { "Kind" } dd { (held.kind.name()) @if held.pushed { ", pushed to this server" } }
            dt { "Digest" } dd { code { (held.digest()) } }
            @if held.kind.in_registry() && held.payload.is_some() { dt { "Manifest" } dd { code { (held.root.digest) } } }
            @for origin in upstream { dt { "Upstream's index" } dd { code { (origin) } } }
            dt { "Size" } dd { (size(bytes)) }
            dt { "Architectures" } dd {
                @if held.arches.is_empty() { "any" } @else { (join(&held.arches)) }
                @for (arch, gap) in row.map(|row| gaps.of(row)).unwrap_or_default() { "; " (arch) " " (gap.badge()) }
            }
            @if let Some(source) = &held.source { dt { "Source" } dd { (source) } }
            @if let Some(Imported { time, source }) = imports.history.of(held) { dt { "Imported" } dd { (time) " from " (source) } }
            @if !held.aliases.is_empty() { dt { "Also known as" } dd { (join(&held.aliases)) } }
            @if !held.components.is_empty() { dt { "Components" } dd { (join(&held.components)) } }
            @for signer in held.signed_by() { dt { "Signed by" } dd { (signer) } }
            @for mismatch in &held.accepted {
                dt { span.flag { "mismatch accepted" } }
                dd { "pinned " code { (mismatch.pinned) } br; "found " code { (mismatch.found) } }
            }
            @for old in earlier { dt { "Earlier" } dd { code { (old.digest()) } } }
        }
        @if !held.slots.is_empty() {
            h2 { "Platforms" }
            table {
                thead { tr { th { "Platform" } th { "Manifest" } th { "Size" } } }
                tbody {
                    @for slot in &held.slots {
                        tr {
                            td { @if let Some(platform) = &slot.manifest.platform { (platform) } @else { "any" } }
                            td.name { (slot.manifest.digest) }
                            td { (size(store.walk([&slot.manifest]).size())) }
                        }
                    }
                }
            }
        }
        h2 { "Get it" }
        @for Command { text, after, .. } in crate::kinds::of(held.kind).describe(held, address).commands {
            div.way {
                @if let Some(program) = after {
                    details {
                        summary { "First set the node up for " (program) }
                        (setup::commands(app, snapshot, address, program, held.distro()))
                    }
                }
                // The command needs `$STOWAGE_USERNAME` and `$STOWAGE_PASSWORD`, so show how to set them.
                @if text.contains("$STOWAGE_") { (setup::sign_in()) }
                (command(&text))
            }
        }
        (packages::of_artifact(snapshot, held))
    })
}

//! The front page: totals, how to set up a node, recent misses, and the searchable table of artifacts.
//!
//! The table is a [`Grid`]. Each row has one or more artifacts, its *members*, and has a *gap* if none of
//! them suits one of the store's architectures. A row is *flagged* if a member was accepted although it did
//! not match its pin.

use std::collections::BTreeSet;

use http::request::Parts;
use maud::{Markup, html};

use super::grid::{Grid, Row, fold, shown};
use super::{link, link_to, recorded, setup};
use crate::jobs::node_config::Program;
use crate::jobs::serve::access::Caller;
use crate::jobs::serve::snapshot::Snapshot;
use crate::jobs::serve::state::App;
use crate::jobs::serve::{misses, urls};
use crate::kinds;
use crate::model::platform::Arch;
use crate::routes::description::Address;
use crate::store::Artifact;
use crate::util::wording::{count, excerpt, size, some_of, timestamp};

/// The rows on one page of the table.
const ROWS: usize = 200;
/// The misses that are shown until the visitor asks for all.
const MISSES: usize = 5;
/// The most words of a search that count.
const WORDS: usize = 10;

/// What the visitor asked to see, as the form sent it.
struct Filter {
    query: String,
    kind: String,
    /// The two checkboxes. Each is empty unless it is ticked.
    gaps: String,
    mismatches: String,
    /// The words of `query`, in the form that the grid searches for.
    words: Vec<String>,
    /// Those of `words` that do not name an architecture.
    names: Vec<String>,
}

impl Filter {
    fn rows<'a>(&self, grid: &'a Grid) -> Vec<&'a Row> {
        let fits = |row: &&Row| {
            (self.kind.is_empty() || self.kind == row.kind.name())
                && (self.gaps.is_empty() || row.has_gap())
                && (self.mismatches.is_empty() || row.flagged.is_some())
                && self.member(row).is_some()
        };
        grid.rows.iter().filter(fits).collect()
    }

    /// The member of `row` that matches the search. A row that lacks the architecture asked for matches too,
    /// since it shows that gap.
    fn member(&self, row: &Row) -> Option<usize> {
        row.found_by(&self.words).or_else(|| row.found_by(&self.names).filter(|_| !self.names.is_empty()))
    }

    /// The link to another page of the same results.
    fn page(&self, page: usize) -> String {
        link(&[
            ("q", &self.query),
            ("kind", &self.kind),
            ("gaps", &self.gaps),
            ("mismatches", &self.mismatches),
            ("page", &page.to_string()),
        ])
    }
}

/// Splits a search into words. From a pasted URL or image name of this mirror, the mirror's own prefix is
/// removed.
fn words(query: &str, address: &Address) -> Vec<String> {
    let query = query.to_lowercase();
    let own = [address.registry(), address.host.into()].map(|host| format!("{}/", host.to_lowercase()));
    let plain = |word: &str| {
        let Some((_, path)) = own.iter().find_map(|host| word.split_once(host)) else {
            return word.to_owned();
        };
        let mut prefixes = kinds::ALL.into_iter().filter_map(|kind| kind.url_prefix());
        prefixes.find_map(|prefix| path.strip_prefix(prefix)).unwrap_or(path).to_owned()
    };
    query.split_whitespace().flat_map(|word| word.split('@')).take(WORDS).map(plain).collect()
}

/// Renders the front page, filtered by the request's query.
pub fn render(app: &App, snapshot: &Snapshot, request: &Parts, address: &Address) -> Markup {
    let grid = &*Grid::of(snapshot);
    let [query, kind, gaps, mismatches, page, all_misses, program] =
        ["q", "kind", "gaps", "mismatches", "page", "misses", "for"].map(|name| urls::field(request, name));
    let words = words(&query, address);
    let names = words.iter().filter(|word| word.parse::<Arch>().is_err()).map(|word| fold(word)).collect();
    let words = words.iter().map(|word| fold(word)).collect();
    let filter = Filter { words, names, query, kind, gaps, mismatches };
    let program =
        Program::NAMES.into_iter().find(|(name, _)| *name == program).unwrap_or(Program::NAMES[0]).0;
    // A package manager gets setup commands for each distro that the store has its packages for. Any other
    // program, or one with no packages, gets them once, with no distro.
    let installs = |held: &&Artifact| kinds::rules(held.kind).package_manager == Some(program);
    let mut distros = BTreeSet::from_iter(snapshot.current().filter(installs).map(Artifact::distro));
    distros.extend(distros.is_empty().then_some(None));
    let mismatches = grid.rows.iter().filter(|row| row.flagged.is_some()).count();
    let rows = filter.rows(grid);
    let pages = rows.len().div_ceil(ROWS).max(1);
    let page = page.parse().unwrap_or(1).clamp(1, pages);
    let gaps = grid.rows.iter().filter(|row| row.has_gap()).count();
    let totals = shown().map(|kind| (kind, snapshot.current().filter(|held| held.kind == kind).count()));
    let totals = Vec::from_iter(totals.filter(|(_, total)| *total > 0));
    html! {
        nav.totals {
            @for (kind, total) in &totals { a href=(link(&[("kind", kind.name())])) { (count(*total, kind.name())) } }
            @if let Some(bytes) = snapshot.size() { span { (size(bytes)) } }
            @if gaps > 0 { a.gap href=(link(&[("gaps", "on")])) { (gaps) " not on every architecture" } }
            @if mismatches > 0 { a.flagged href=(link(&[("mismatches", "on")])) { (mismatches) " with a mismatch accepted" } }
        }
        // The recording names all that was pulled, so it is not for a caller who may read only a part.
        @if let Some(recording) = request.extensions.get().filter(|_| snapshot.is_whole()) { (recorded::render(recording)) }
        section #setup {
            h2 { "Set up a node" }
            nav.programs {
                @for (name, _) in Program::NAMES.into_iter().filter(|(_, program)| program.is_on_nodes()) {
                    @if name == program { b { (name) } } @else { a href=(link(&[("for", name)])) { (name) } }
                }
            }
            @for distro in distros { (setup::commands(app, address, program, distro)) }
        }
        (recent_misses(app, snapshot, Caller::of(request), if all_misses.is_empty() { MISSES } else { usize::MAX }))
        section #held {
            h2 { "Held" }
            form action="./" role="search" {
                input type="search" name="q" value=(filter.query) placeholder="Name, component or digest" aria-label="Search";
                select name="kind" aria-label="Kind" {
                    option value="" { "All kinds" }
                    @for (kind, _) in &totals { option selected[filter.kind == kind.name()] { (kind.name()) } }
                }
                label { input type="checkbox" name="gaps" checked[!filter.gaps.is_empty()]; " Gaps only" }
                label { input type="checkbox" name="mismatches" checked[!filter.mismatches.is_empty()]; " Mismatches only" }
                button { "Search" }
            }
            @if rows.is_empty() {
                p.dim { @if grid.rows.is_empty() { "The store is empty." } @else { "Nothing matches." } }
            } @else {
                table {
                    thead { tr { th.wide { "Kind" } th { "Name" } th.wide { "Components" } @for arch in &grid.arches { th.cell { (arch) } } } }
                    tbody { @for row in rows.iter().skip((page - 1) * ROWS).take(ROWS) { (line(&snapshot.artifacts, row, &filter)) } }
                }
                nav.pages {
                    span.dim { (count(rows.len(), "row")) @if pages > 1 { ", page " (page) " of " (pages) } }
                    @if page > 1 { a href=(filter.page(page - 1)) rel="prev" { "Previous" } }
                    @if page < pages { a href=(filter.page(page + 1)) rel="next" { "Next" } }
                }
            }
        }

    }
}

/// One row of the table.
fn line(artifacts: &[Artifact], row: &Row, filter: &Filter) -> Markup {
    let Some(first) = filter.member(row).map(|at| &artifacts[at]) else { return html! {} };
    html! {
        tr {
            td.dim.wide { (row.kind.name()) }
            td.name {
                a href=(link_to(first)) { (row.label) }
                @if let Some(at) = row.flagged { " " a.flag href=(link_to(&artifacts[at])) { "mismatch accepted" } }
                @if first.pushed { " " span.note { "pushed" } }
            }
            td.dim.wide { (some_of(&Vec::from_iter(&first.components), 2)) }
            @for cell in &row.cells {
                @match cell.map(|at| &artifacts[at]) {
                    Some(held) => td.cell { a.held href=(link_to(held)) { @if held.arches.is_empty() { "any" } @else { "held" } } },
                    None => td.cell { span.gap { "missing" } },
                }
            }
        }
    }
}

fn recent_misses(app: &App, snapshot: &Snapshot, caller: &Caller, most: usize) -> Markup {
    let open = misses::open(app, snapshot, caller);
    html! {
        section #misses {
            h2 { "Recent misses" }
            @if open.is_empty() {
                p.dim { "Nothing that clients have asked for is missing." }
            } @else {
                table {
                    thead { tr { th { "Asked for" } th { "Times" } th.wide { "Last" } th.wide { "By" } } }
                    tbody {
                        @for (wanted, miss) in open.iter().take(most) {
                            tr {
                                td.name { (excerpt(&misses::describe(wanted), 300)) div.why { (miss.why) } }
                                td { (miss.count) }
                                td.dim.wide { (timestamp(miss.last)) }
                                td.dim.wide { (miss.peer) }
                            }
                        }
                    }
                }
                nav.pages {
                    @if open.len() > most { a href=(link(&[("misses", "all")])) { "Show all " (open.len()) } }
                    a href="misses.yml" download { "Save as a list for stowage download" }
                }
            }
        }
    }
}

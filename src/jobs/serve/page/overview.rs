//! The front page: totals, how to set up a node, recent misses, and the searchable table of artifacts.
//!
//! The table is a [`Grid`]. Each row has one or more artifacts, its *members*, and has a *gap* if none of
//! them suits one of the store's architectures; `gaps` says which gaps are meant. A row is *flagged* if a member was accepted although it did
//! not match its pin.

use http::request::Parts;
use maud::{Markup, html};

use super::gaps::Gaps;
use super::grid::{Grid, Row, shown};
use super::search::Search;
use super::{link, link_to, packages, recorded, recording, setup};
use crate::jobs::serve::access::Caller;
use crate::jobs::serve::snapshot::Snapshot;
use crate::jobs::serve::state::App;
use crate::jobs::serve::{misses, urls};
use crate::routes::description::Address;
use crate::store::{Artifact, Kind};
use crate::util::wording::{count, excerpt, join, size, some_of, timestamp};

/// The rows on one page of the table.
const ROWS: usize = 200;
/// The misses that are shown until the visitor asks for all.
const MISSES: usize = 5;

/// What the visitor asked to see, as the form sent it.
struct Filter {
    query: String,
    kind: String,
    /// The two checkboxes. Each is empty unless it is ticked.
    gaps: String,
    mismatches: String,
    search: Search,
    /// The search without its architectures. A row that lacks the one asked for matches too, to show that gap.
    on_any_arch: Option<Search>,
}

impl Filter {
    fn of(request: &Parts, address: &Address) -> Self {
        let [query, kind, gaps, mismatches] =
            ["q", "kind", "gaps", "mismatches"].map(|name| urls::field(request, name));
        let search = Search::new(&query, address);
        Self { on_any_arch: search.on_any_arch(), search, query, kind, gaps, mismatches }
    }

    fn is_set(&self) -> bool {
        [&self.query, &self.kind, &self.gaps, &self.mismatches].iter().any(|field| !field.is_empty())
    }

    /// The rows that pass, each with the position of its member that `search` finds.
    fn rows<'a>(&self, grid: &'a Grid, gaps: &Gaps, search: &Search) -> Vec<(&'a Row, usize)> {
        let fits = |row: &&Row| {
            (self.kind.is_empty() || self.kind == row.kind.name())
                && (self.gaps.is_empty() || gaps.has_real_one(row))
                && (self.mismatches.is_empty() || row.flagged.is_some())
        };
        let member = |row: &Row| row.found_by(search).or_else(|| row.found_by(self.on_any_arch.as_ref()?));
        grid.rows.iter().filter(fits).filter_map(|row| Some((row, member(row)?))).collect()
    }

    /// The link to another page of the same results.
    fn page(&self, page: usize) -> String {
        results(&[
            ("q", &self.query),
            ("kind", &self.kind),
            ("gaps", &self.gaps),
            ("mismatches", &self.mismatches),
            ("page", &page.to_string()),
        ])
    }
}

/// A link that opens the page at its table.
fn results(fields: &[(&str, &str)]) -> String {
    link(fields) + "#held"
}

/// Renders the front page, filtered by the request's query.
pub fn render(app: &App, snapshot: &Snapshot, request: &Parts, address: &Address) -> Markup {
    let grid = &*Grid::of(snapshot);
    let recording = recording(snapshot, request);
    let gaps = Gaps::new(snapshot, grid, recording.and_then(|recording| recording.as_ref().ok()));
    let filter = Filter::of(request, address);
    let totals = shown().map(|kind| (kind, snapshot.current().filter(|held| held.kind == kind).count()));
    let totals = Vec::from_iter(totals.filter(|(_, total)| *total > 0));
    let with_gaps = grid.rows.iter().filter(|row| gaps.has_real_one(row)).count();
    let mismatches = grid.rows.iter().filter(|row| row.flagged.is_some()).count();
    let most_misses = if urls::field(request, "misses").is_empty() { MISSES } else { usize::MAX };
    let page = urls::field(request, "page").parse().unwrap_or(1);
    let held = html! {
        section #held {
            h2 { "Held" }
            (form(&filter, &totals))
            (table(snapshot, grid, &gaps, &filter, page))
        }
    };
    html! {
        nav.totals {
            @for (kind, total) in &totals { a href=(results(&[("kind", kind.name())])) { (count(*total, kind.name())) } }
            @if let Some(bytes) = snapshot.size() { span { (size(bytes)) } }
            @if with_gaps > 0 { a.gap href=(results(&[("gaps", "on")])) { (with_gaps) " missing on some architecture" } }
            @if mismatches > 0 { a.flagged href=(results(&[("mismatches", "on")])) { (mismatches) " with a mismatch accepted" } }
            a href="#held" { "Search" }
        }
        // Results come first, so that they are in view also where a link has lost its fragment.
        @if filter.is_set() { (held) (packages::search(snapshot, request)) }
        @if let Some(recording) = recording { (recorded::render(recording)) }
        (setup::section(app, snapshot, address, &urls::field(request, "for")))
        (recent_misses(app, snapshot, Caller::of(request), most_misses))
        @if !filter.is_set() { (held) }
    }
}

fn form(filter: &Filter, totals: &[(Kind, usize)]) -> Markup {
    html! {
        form action="./#held" role="search" {
            input type="search" name="q" value=(filter.query) placeholder="Name, package, digest or bundle" aria-label="Search";
            select name="kind" aria-label="Kind" {
                option value="" { "All kinds" }
                @for (kind, _) in totals { option selected[filter.kind == kind.name()] { (kind.name()) } }
            }
            label { input type="checkbox" name="gaps" checked[!filter.gaps.is_empty()]; " Missing only" }
            label { input type="checkbox" name="mismatches" checked[!filter.mismatches.is_empty()]; " Mismatches only" }
            button { "Search" }
        }
    }
}

/// One page of the rows that pass the filter.
fn table(snapshot: &Snapshot, grid: &Grid, gaps: &Gaps, filter: &Filter, page: usize) -> Markup {
    let mut rows = filter.rows(grid, gaps, &filter.search);
    let by_file_name = Search::by_file_name(&filter.query).filter(|_| rows.is_empty());
    if let Some(search) = &by_file_name {
        rows = filter.rows(grid, gaps, search);
    }
    if rows.is_empty() {
        return html! { p.dim { @if grid.rows.is_empty() { "The store is empty." } @else { "Nothing matches." } } };
    }
    let pages = rows.len().div_ceil(ROWS);
    let page = page.clamp(1, pages);
    html! {
        @if by_file_name.is_some() { p.dim { "These match the last part of the URL, and not all of it." } }
        table {
            thead { tr { th.wide { "Kind" } th { "Name" } th.wide { "Components" } @for arch in &grid.arches { th.cell { (arch) } } } }
            tbody {
                @for (row, found) in rows.iter().skip((page - 1) * ROWS).take(ROWS) {
                    (line(&snapshot.artifacts, row, &snapshot.artifacts[*found], gaps))
                }
            }
        }
        nav.pages {
            span.dim { (count(rows.len(), "row")) @if pages > 1 { ", page " (page) " of " (pages) } }
            @if page > 1 { a href=(filter.page(page - 1)) rel="prev" { "Previous" } }
            @if page < pages { a href=(filter.page(page + 1)) rel="next" { "Next" } }
        }
    }
}

/// One row of the table. `found` is the member that its name leads to.
fn line(artifacts: &[Artifact], row: &Row, found: &Artifact, gaps: &Gaps) -> Markup {
    // The gaps are in the order of the empty cells.
    let mut badges = gaps.of(row).into_values().map(|gap| gap.badge());
    html! {
        tr {
            td.dim.wide { (row.kind.name()) }
            td.name {
                a href=(link_to(found)) { (row.label) }
                @if let Some(at) = row.flagged { " " a.flag href=(link_to(&artifacts[at])) { "mismatch accepted" } }
                @if found.pushed { " " span.note { "pushed" @if !found.arches.is_empty() { " for " (join(&found.arches)) } } }
                @if let Some(words) = gaps.as_listed(row) { " " span.note { (words) } }
            }
            td.dim.wide { (some_of(&Vec::from_iter(&found.components), 2)) }
            @for cell in &row.cells {
                @match cell.map(|at| &artifacts[at]) {
                    Some(held) => td.cell { a.held href=(link_to(held)) { @if held.arches.is_empty() { "any" } @else { "held" } } },
                    None => td.cell { (badges.next().unwrap_or_default()) },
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
                    @if open.len() > most { a href=(link(&[("misses", "all")]) + "#misses") { "Show all " (open.len()) } }
                    a href="misses.yml" download { "Save as a list for stowage download" }
                }
            }
        }
    }
}

//! The front page: totals, recent misses, and the grid with its search.

use http::request::Parts;
use maud::{Markup, html};

use super::grid::{Grid, Row, shown};
use super::{command, link, link_to};
use crate::jobs::serve::snapshot::Snapshot;
use crate::jobs::serve::state::App;
use crate::jobs::serve::{log, misses, urls};
use crate::kinds::common::description::Address;
use crate::store::Artifact;
use crate::util::wording::{count, excerpt, size, some_of};

const ROWS: usize = 200;
const MISSES: usize = 5;
const WORDS: usize = 10;

/// What the visitor asked to see, as the form sent it.
struct Filter {
    q: String,
    kind: String,
    gaps: String,
}

impl Filter {
    fn rows<'a>(&self, grid: &'a Grid) -> Vec<&'a Row> {
        let words: Vec<String> = self.q.split_whitespace().take(WORDS).map(str::to_lowercase).collect();
        let fits = |row: &&Row| {
            (self.kind.is_empty() || self.kind == row.kind.name())
                && (self.gaps.is_empty() || row.has_gap())
                && words.iter().all(|word| row.has(word))
        };
        grid.rows.iter().filter(fits).collect()
    }

    fn page(&self, page: usize) -> String {
        link(&[("q", &self.q), ("kind", &self.kind), ("gaps", &self.gaps), ("page", &page.to_string())])
    }
}

pub fn render(app: &App, snapshot: &Snapshot, request: &Parts, address: &Address) -> Markup {
    let grid = &*Grid::of(snapshot);
    let [q, kind, gaps, page, all_misses] =
        ["q", "kind", "gaps", "page", "misses"].map(|name| urls::field(request, name));
    let filter = Filter { q, kind, gaps };
    let rows = filter.rows(grid);
    let pages = rows.len().div_ceil(ROWS).max(1);
    let page = page.parse().unwrap_or(1).clamp(1, pages);
    let gaps = grid.rows.iter().filter(|row| row.has_gap()).count();
    let totals = shown().map(|kind| (kind, snapshot.current().filter(|held| held.kind == kind).count()));
    let totals = Vec::from_iter(totals.filter(|(_, total)| *total > 0));
    html! {
        nav.totals {
            @for (kind, total) in &totals { a href=(link(&[("kind", kind.name())])) { (count(*total, kind.name())) } }
            span { (size(snapshot.size())) }
            @if gaps > 0 { a.gap href=(link(&[("gaps", "on")])) { (gaps) " not on every architecture" } }
        }
        (recent_misses(app, snapshot, if all_misses.is_empty() { MISSES } else { usize::MAX }))
        section #held {
            h2 { "Held" }
            form action="./" role="search" {
                input type="search" name="q" value=(filter.q) placeholder="Name, component or digest" aria-label="Search";
                select name="kind" aria-label="Kind" {
                    option value="" { "All kinds" }
                    @for (kind, _) in &totals { option selected[filter.kind == kind.name()] { (kind.name()) } }
                }
                label { input type="checkbox" name="gaps" checked[!filter.gaps.is_empty()]; " Gaps only" }
                button { "Search" }
            }
            @if rows.is_empty() {
                p.dim { @if grid.rows.is_empty() { "The store is empty." } @else { "Nothing matches." } }
            } @else {
                table {
                    thead { tr { th { "Kind" } th { "Name" } th { "Components" } @for arch in &grid.arches { th.cell { (arch) } } } }
                    tbody { @for row in rows.iter().skip((page - 1) * ROWS).take(ROWS) { (line(&snapshot.artifacts, row)) } }
                }
                nav.pages {
                    span.dim { (count(rows.len(), "row")) @if pages > 1 { ", page " (page) " of " (pages) } }
                    @if page > 1 { a href=(filter.page(page - 1)) rel="prev" { "Previous" } }
                    @if page < pages { a href=(filter.page(page + 1)) rel="next" { "Next" } }
                }
            }
        }
        section {
            h2 { "Set up a node" }
            p.dim { "On this server; also for crio, podman, docker, k3s, kubeadm, kubespray, apt, dnf and helm." }
            (command(&format!("stowage node-config --url {} --for containerd", address.url())))
        }
    }
}

fn line(artifacts: &[Artifact], row: &Row) -> Markup {
    let members = || row.members.iter().map(|at| &artifacts[*at]);
    let Some(first) = members().next() else { return html! {} };
    html! {
        tr {
            td.dim { (row.kind.name()) }
            td.name {
                a href=(link_to(first)) { (row.label) }
                @if members().any(|held| !held.accepted.is_empty()) { " " span.flag { "mismatch accepted" } }
                @if first.pushed { " " span.note { "pushed" } }
            }
            td.dim { (some_of(&Vec::from_iter(&first.components), 2)) }
            @for cell in &row.cells {
                @match cell.map(|at| &artifacts[at]) {
                    Some(held) => td.cell { a.held href=(link_to(held)) { @if held.arches.is_empty() { "any" } @else { "held" } } },
                    None => td.cell { span.gap { "missing" } },
                }
            }
        }
    }
}

fn recent_misses(app: &App, snapshot: &Snapshot, most: usize) -> Markup {
    let open = misses::open(app, snapshot);
    html! {
        section #misses {
            h2 { "Recent misses" }
            @if open.is_empty() {
                p.dim { "Nothing that clients have asked for since this server started is missing." }
            } @else {
                table {
                    thead { tr { th { "Asked for" } th { "Times" } th { "Last" } th { "By" } } }
                    tbody {
                        @for (wanted, miss) in open.iter().take(most) {
                            tr {
                                td.name { (excerpt(&misses::describe(wanted), 300)) div.why { (miss.why) } }
                                td { (miss.count) }
                                td.dim { (log::timestamp(miss.last)) }
                                td.dim { (miss.peer) }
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

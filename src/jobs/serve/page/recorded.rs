//! The section of the front page that `record` adds: the artifacts recorded so far.

use maud::{Markup, html};

use crate::recording::relay::{Recorded, Recording};
use crate::util::error::Result;
use crate::util::wording::{count, join};

const ROWS: usize = 1000;

/// Renders the recording, or the reason why there is none.
pub fn render(recording: &Result<Recording>) -> Markup {
    html! {
        section #recorded {
            h2 { "Recorded" }
            @match recording {
                Ok(recording) => (entries(recording)),
                Err(error) => p { span.gap { "not recording" } " " (error) },
            }
        }
    }
}

fn entries(recording: &Recording) -> Markup {
    let mut rows: Vec<&Recorded> = recording.recorded.iter().collect();
    // Rows with a problem come first.
    rows.sort_by_key(|row| (row.no_build.is_empty(), row.unchecked.is_empty()));
    html! {
        @if !rows.is_empty() {
            table {
                thead { tr { th.wide { "Kind" } th { "Name" } th { "For" } } }
                tbody { @for row in rows.iter().take(ROWS) { (line(row)) } }
            }
        }
        p.dim {
            (count(rows.len(), "artifact")) " in " code { (recording.file.display()) }
            @if rows.len() > ROWS { ", of which the first " (ROWS) " are shown" } "."
        }
    }
}

fn line(row: &Recorded) -> Markup {
    let built = Vec::from_iter(row.arches.iter().filter(|arch| !row.no_build.contains_key(arch)));
    html! {
        tr {
            td.dim.wide { (row.kind) }
            td.name {
                (row.name)
                @if row.guess { " " span.note { "guess" } }
                @for (arch, why) in &row.no_build { " " span.gap { "no " (arch) " build" } div.why { (why) } }
                @for (arch, why) in &row.unchecked { " " span.flag { (arch) " not checked" } div.why { (why) } }
            }
            td.dim { @if built.is_empty() { "none" } @else { (join(&built)) } }
        }
    }
}

//! The web page at `/`, which shows what the store holds. It is rendered on the server, and loads no other
//! resource.

mod detail;
mod gaps;
mod grid;
mod imports;
mod overview;
mod packages;
mod patterns;
mod programs;
mod recorded;
mod refused;
mod search;
mod setup;

use std::sync::LazyLock;

use base64::Engine;
use http::request::Parts;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::snapshot::Snapshot;
use super::state::App;
use super::urls;
use crate::crypto::tls::PairSource;
use crate::recording::relay::Recording;
use crate::routes::description::Address;
use crate::routes::{Answer, Content, HTML};
use crate::store::Artifact;
use crate::util::error::Result;

pub use refused::dress_refusal;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// The page's Content-Security-Policy. It allows only our own style and script, so that an artifact's name
/// cannot inject any. `base-uri` is for the listings of `/epirepo`, which use `<base>`.
pub fn policy() -> &'static str {
    static POLICY: LazyLock<String> = LazyLock::new(|| {
        let [style, script] = [STYLE, SCRIPT].map(|text| {
            base64::engine::general_purpose::STANDARD
                .encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()))
        });
        format!(
            "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; \
             form-action 'self'; base-uri 'self'; frame-ancestors 'none'"
        )
    });
    &POLICY
}

/// Renders the overview, or one artifact's details if the query has a `name`.
pub fn answer(app: &App, snapshot: &Snapshot, request: &Parts) -> Answer {
    let address = Address {
        scheme: urls::scheme(request, app.tls.is_some()),
        host: urls::host(request).unwrap_or("HOST"),
        own_ca: matches!(app.tls, Some((PairSource::Auto(..), _))),
        signs_in: app.access.guards_reads(),
    };
    let name = urls::field(request, "name");
    let (title, main) = match name.as_str() {
        "" => (address.host, overview::render(app, snapshot, request, &address)),
        name => (name, detail::render(app, snapshot, request, name, &address)?),
    };
    Ok(Content::bytes(HTML, document(title, address.host, "./", main)))
}

/// A whole page around `main`. `home` is the relative link to the front page.
fn document(title: &str, host: &str, home: &str, main: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · stowage" }
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
            }
            body {
                header { a.brand href=(home) { "stowage" } span.dim { (host) " · " (env!("CARGO_PKG_VERSION")) } }
                main { (main) }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

/// What `record` has reported for this request. It names all that was pulled, so it is not for a caller who
/// may read only a part.
fn recording<'a>(snapshot: &Snapshot, request: &'a Parts) -> Option<&'a Result<Recording>> {
    request.extensions.get().filter(|_| snapshot.is_whole())
}

/// A link to this page with these query fields. Empty fields are left out.
fn link(fields: &[(&str, &str)]) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    format!("./?{}", query.extend_pairs(fields.iter().filter(|(_, value)| !value.is_empty())).finish())
}

fn link_to(artifact: &Artifact) -> String {
    link(&[("kind", artifact.kind.name()), ("name", &artifact.name)])
}

/// A shell command with a button that copies it.
fn command(text: &str) -> Markup {
    html! {
        div.command {
            // A browser would break a line after a flag's dashes.
            code { @for word in text.split_inclusive(' ') {
                @if word.starts_with("--") { span.option { (word.trim_end()) } @if word.ends_with(' ') { " " } } @else { (word) }
            } }
            button type="button" hidden { "Copy" }
        }
    }
}

//! `/pypi/simple/`: a package index, in HTML (PEP 503) and in JSON (PEP 691 and 700).

use std::collections::BTreeSet;

use maud::{DOCTYPE, html};
use percent_encoding::utf8_percent_encode;
use serde_json::{Value, json};

use super::answer::{Projects, REQUIRES_PYTHON, UPLOAD_TIME};
use super::pylock::{normalize, version_in};
use crate::routes::{Answer, Asked, Content, HTML, Missed, Refusal, Routes, SEGMENT};
use crate::store::{Artifact, Kind, View};
use crate::util::wording::excerpt;

pub const JSON: &str = "application/vnd.pypi.simple.v1+json";

/// Serves the stored wheels as a package index below `/pypi/`.
pub struct WheelRoutes;

impl Routes for WheelRoutes {
    fn roots(&self) -> &'static [&'static str] {
        &["pypi"]
    }

    fn answer(&self, view: &View, asked: &Asked<'_>) -> Answer {
        let projects = Projects::of(view);
        let as_json = wants_json(asked.accept);
        // Links are relative, so that they hold behind a proxy.
        let up = if asked.path.ends_with('/') { "../" } else { "" };
        let miss = |what: &str, name: &str| {
            Refusal::miss(format!("no {what} {}", excerpt(name, 300)))
                .wanting(Missed::Path(asked.path.into()))
        };
        match Vec::from_iter(asked.path.split('/').filter(|step| !step.is_empty()))[..] {
            [_, "simple"] if as_json => Ok(document(
                json!({"projects": Value::from_iter(projects.0.keys().map(|name| json!({"name": name})))}),
            )),
            [_, "simple"] => Ok(page(html! { @for name in projects.0.keys() {
                a href={ (up) "simple/" (utf8_percent_encode(name, SEGMENT)) "/" } { (name) } br;
            } })),
            [_, "simple", name] => {
                let name = normalize(name);
                let files = projects.0.get(&name).ok_or_else(|| miss("Python package", &name))?;
                let files = files.iter().map(|at| &view.artifacts[*at]);
                let url =
                    |file: &Artifact| format!("{up}../files/{}", utf8_percent_encode(&file.name, SEGMENT));
                let versions = files.clone().filter_map(|file| version_in(&file.name, &name));
                let versions = Vec::from_iter(BTreeSet::from_iter(versions).iter().map(ToString::to_string));
                Ok(match as_json {
                    true => {
                        let files = Value::from_iter(files.map(|file| link(file, &url(file))));
                        document(json!({"name": name, "versions": versions, "files": files}))
                    }
                    false => page(html! { @for file in files {
                        a href={ (url(file)) "#sha256=" (file.digest().hex()) } data-requires-python=[file.meta.text(&REQUIRES_PYTHON)]
                            data-upload-time=[file.meta.text(&UPLOAD_TIME)] {
                            (file.name)
                        } br;
                    } }),
                })
            }
            // Only the last segment counts, so upstream's URL may stand in between.
            [_, "files", .., name] => {
                let blob = view.held(Kind::Wheel, name).and_then(|held| held.payload.as_ref());
                blob.map(Content::blob).ok_or_else(|| miss("file", name))
            }
            _ => Err(Refusal::miss("no such route; the index is at /pypi/simple/")),
        }
    }
}

/// A file's entry on its project's page in JSON.
fn link(file: &Artifact, url: &str) -> Value {
    let mut link = json!({
        "filename": file.name,
        "url": url,
        "hashes": {"sha256": file.digest().hex()},
        "requires-python": file.meta.text(&REQUIRES_PYTHON),
        "size": file.payload.as_ref().map(|blob| blob.size),
    });
    if let Some(time) = file.meta.text(&UPLOAD_TIME) {
        link["upload-time"] = time.into();
    }
    link
}

/// Whether JSON has at least the weight of any other type that the client takes.
fn wants_json(accept: &str) -> bool {
    let weight = |choice: &str| {
        choice.split_once("q=").map_or(1.0, |(_, weight)| weight.trim().parse().unwrap_or(0.0))
    };
    let is_json = |choice: &&str| choice.contains("vnd.pypi.simple") && choice.contains("+json");
    // The start value is above zero, since a weight of 0 means that the client refuses that type.
    let best = accept.split(',').map(weight).fold(f32::MIN_POSITIVE, f32::max);
    accept.split(',').filter(is_json).any(|choice| weight(choice) >= best)
}

fn document(mut fields: Value) -> Content {
    fields["meta"] = json!({"api-version": "1.1"});
    Content::bytes(JSON, fields.to_string())
}

fn page(links: maud::Markup) -> Content {
    let page = html! { (DOCTYPE) html { head { meta name="pypi:repository-version" content="1.1"; title { "stowage" } } body { (links) } } };
    Content::bytes(HTML, page.into_string())
}

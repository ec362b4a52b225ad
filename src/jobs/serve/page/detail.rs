//! One artifact: its digests, size and source, and the commands that fetch it.

use maud::{Markup, html};
use percent_encoding::utf8_percent_encode;

use super::{Address, command};
use crate::jobs::serve::snapshot::Snapshot;
use crate::jobs::serve::urls;
use crate::kinds::chart::routes::Chart;
use crate::kinds::common::content::Refusal;
use crate::store::names::file_path;
use crate::store::{Artifact, Kind};
use crate::util::wording::{excerpt, join, size};

pub fn render(snapshot: &Snapshot, kind: &str, name: &str, address: &Address) -> Result<Markup, Refusal> {
    let named = || snapshot.artifacts.iter().filter(|held| held.name == name && held.kind.name() == kind);
    let held = named().find(|held| !held.superseded);
    let held =
        held.ok_or_else(|| Refusal::miss(format!("the store does not hold {}", excerpt(name, 300))))?;
    let store = &snapshot.store;
    let bytes = held.payload.as_ref().map_or_else(|| store.walk(held.roots()).size(), |payload| payload.size);
    let upstream =
        held.slots.iter().filter(|slot| slot.origin != slot.manifest.digest).map(|slot| slot.origin);
    let upstream = std::collections::BTreeSet::from_iter(upstream.filter(|origin| *origin != held.digest()));
    let earlier = Vec::from_iter(named().filter(|old| old.superseded));
    Ok(html! {
        h1 { (held.name) }
        dl {
            dt { "Kind" } dd { (held.kind.name()) @if held.pushed { ", pushed to this server" } }
            dt { "Digest" } dd { code { (held.digest()) } }
            @for origin in upstream { dt { "Upstream's index" } dd { code { (origin) } } }
            dt { "Size" } dd { (size(bytes)) }
            dt { "Architectures" } dd { @if held.arches.is_empty() { "any" } @else { (join(&held.arches)) } }
            @if let Some(source) = &held.source { dt { "Source" } dd { (source) } }
            @if !held.aliases.is_empty() { dt { "Also known as" } dd { (join(&held.aliases)) } }
            @if !held.components.is_empty() { dt { "Components" } dd { (join(&held.components)) } }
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
        @for text in commands(held, address) { (command(&text)) }
    })
}

fn commands(held: &Artifact, address: &Address) -> Vec<String> {
    let (url, host) = (address.url(), address.registry());
    let plain = |flag: &'static str| if address.scheme == "http" { flag } else { "" };
    if let Some(chart) = Chart::of(held) {
        let (name, version) = (word(chart.name), word(chart.version));
        return vec![
            format!("helm pull --repo {url}/charts {name} --version {version}"),
            format!("helm pull{} oci://{host}/charts/{name} --version {version}", plain(" --plain-http")),
        ];
    }
    if let Some(image) = held.reference() {
        let path = if held.pushed { image.repository.clone() } else { image.exact_path() };
        let ours = format!("{host}/{path}{}", held.name.strip_prefix(&image.repo()).unwrap_or_default());
        return vec![
            format!("crictl pull {}", if held.pushed { &ours } else { &held.name }),
            format!("ctr images pull{} {ours}", plain(" --plain-http")),
            format!("podman pull{} {ours}", plain(" --tls-verify=false")),
            format!("docker pull {ours}"),
        ];
    }
    let package = word(held.meta.get("name").unwrap_or(&held.name));
    match (held.kind, file_path(&held.name)) {
        (Kind::File, Some((path, query))) => {
            let query = query.map(|hash| format!("?{hash}")).unwrap_or_default();
            vec![format!(
                "curl -fLO {}",
                word(&format!("{url}/files/{}{query}", utf8_percent_encode(&path, urls::PATH)))
            )]
        }
        (Kind::Deb, _) => vec![format!("apt-get install {package}")],
        (Kind::Rpm, _) => vec![format!("dnf install {package}")],
        _ => Vec::new(),
    }
}

/// `text` as one word of a shell command.
fn word(text: &str) -> String {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"%+-./:=@_".contains(&byte));
    if plain && !text.is_empty() { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

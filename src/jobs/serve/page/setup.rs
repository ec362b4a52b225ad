//! The part of the web page that shows the commands which point a node at this server.
//!
//! They run on the node, where `node-config` asks this server and merges with what the node has. So they name
//! no path of the server, and copy no file.

use maud::{Markup, html};

use super::programs::Offer;
use super::{command, link};
use crate::crypto::tls::Certificate;
use crate::jobs::node_config::Program;
use crate::jobs::serve::snapshot::Snapshot;
use crate::jobs::serve::state::App;
use crate::routes::description::{Address, word};

/// The front page's section. `chosen` names a program; if it does not, the first that is offered is shown.
pub fn section(app: &App, snapshot: &Snapshot, address: &Address, chosen: &str) -> Markup {
    let offer = Offer::of(snapshot);
    let programs = Program::NAMES.into_iter().filter(|(_, program)| program.is_on_nodes());
    let programs =
        Vec::from_iter(programs.map(|(name, program)| (name, offer.why_not(app, name, program).is_none())));
    let named = programs.iter().find(|(name, _)| *name == chosen);
    let (chosen, _) =
        named.or_else(|| programs.iter().find(|(_, is_offered)| *is_offered)).unwrap_or(&programs[0]);
    let links = |offered: bool| {
        html! {
            @for (name, _) in programs.iter().filter(|(_, is_offered)| *is_offered == offered) {
                @if name == chosen { b { (name) } } @else { a href={ (link(&[("for", *name)])) "#setup" } { (name) } }
            }
        }
    };
    html! {
        section #setup {
            h2 { "Set up a node" }
            nav.programs { (links(true)) }
            @if programs.iter().any(|(_, is_offered)| !is_offered) {
                nav.unoffered { span.dim { "Not offered:" } (links(false)) }
            }
            @match &offer.distros(chosen)[..] {
                [] => (commands(app, snapshot, address, chosen, None)),
                distros => @for distro in distros {
                    div.way { h3 { (distro) } (commands(app, snapshot, address, chosen, Some(*distro))) }
                },
            }
        }
    }
}

/// The commands that set up the program of this name on a node, or why there are none. `distro` matters only to
/// package managers.
pub fn commands(
    app: &App,
    snapshot: &Snapshot,
    address: &Address,
    name: &str,
    distro: Option<&str>,
) -> Markup {
    let Some((_, program)) = Program::NAMES.into_iter().find(|(known, _)| *known == name) else {
        return html! {};
    };
    let offer = Offer::of(snapshot);
    if let Some(why) = offer.why_not(app, name, program) {
        return html! { p.said { "No setup is offered for " (name) ": " (why) "." } };
    }
    let ca_hash = app.tls.as_ref().and_then(|(_, pair)| pair.load().root().map(Certificate::public_key_hash));
    let is_recording = app.relay.is_some();
    let mut text = format!("stowage node-config --url {}", word(&address.url()));
    if let Some(hash) = &ca_hash {
        text += &format!(" --ca-sha256 {hash}");
    }
    text += &format!(" --for {name}");
    if let Some(distro) = distro {
        text += &format!(" --distro {}", word(distro));
    }
    if is_recording && matches!(program, Program::Containerd | Program::K3s | Program::Rke2) {
        text += " --all-registries";
    }
    text += " --root /";
    html! {
        p.dim {
            "Use Bash as root on the node, which needs the " code { "stowage" } " program. The node's own settings are kept."
            @if ca_hash.is_some() {
                " The hash must be the one that the server printed when it started."
            } @else if address.scheme == "https" {
                " Unless the node trusts this server's certificate, add " code { "--ca-file" } "."
            }
        }
        @if is_recording { (unrecorded(address, name, program)) }
        @if address.signs_in { (sign_in()) }
        (command(&text))
        // The check fetches something, which `record` would add to its list.
        @if is_recording {
            p.dim { "Do what its notes say, such as a restart. What the node then fetches shows under Recorded." }
        } @else if offer.has_content_for(name, program) {
            p.dim { "Do what its notes say, such as a restart. Then check that the node uses this server:" }
            (command("stowage node-config --check"))
        } @else {
            p.dim { "Do what its notes say, such as a restart. The node can be checked once the store has something for it." }
        }
    }
}

/// Under `record`: the warning for a runtime that cannot send every registry to one mirror.
fn unrecorded(address: &Address, name: &str, program: Program) -> Markup {
    let redirected = match program {
        Program::Docker => "docker.io",
        Program::Crio | Program::Podman => "those that the store already has an image from",
        _ => return html! {},
    };
    html! {
        p.warning.said {
            (name) " cannot send every registry to the recorder, but only " (redirected) ". Other pulls are recorded only under names such as "
            code { (address.registry()) "/quay.io/org/app:1" } "."
        }
    }
}

/// The command that asks for a user name and password, for the other commands to use.
pub fn sign_in() -> Markup {
    command(
        "read -rp 'User: ' STOWAGE_USERNAME && read -rsp 'Password: ' STOWAGE_PASSWORD && export STOWAGE_USERNAME STOWAGE_PASSWORD",
    )
}

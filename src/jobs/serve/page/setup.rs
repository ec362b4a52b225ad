//! The part of the web page that shows the commands which point a node at this server.

use maud::{Markup, html};

use super::command;
use crate::jobs::serve::state::App;
use crate::routes::description::{Address, word};
use crate::util::fs::real;

/// The commands that configure `program` on a node. `distro` matters only to package managers.
pub fn commands(app: &App, address: &Address, program: &str, distro: Option<&str>) -> Markup {
    let flags = [
        ("url", Some(address.url())),
        (
            "store",
            Some(
                app.store
                    .path()
                    .map_or_else(|| app.store.to_string(), |path| real(path).display().to_string()),
            ),
        ),
        ("state", app.state.as_ref().map(|state| state.display().to_string())),
        ("for", Some(program.into())),
        ("distro", distro.map(Into::into)),
    ];
    let flags = flags.into_iter().filter_map(|(name, value)| Some(format!(" --{name} {}", word(&value?))));
    html! {
        p.dim {
            "Run these in Bash on the server."
            @if address.scheme == "https" && !address.own_ca { " Unless nodes trust its certificate, add " code { "--ca-file" } "." }
        }
        @if address.signs_in { (sign_in()) }
        (command(&format!("stowage node-config{} --root node", String::from_iter(flags))))
        (command(r#"read -rp 'Node: ' node && tar -C node -c . | ssh "root@$node" tar -C / -x --no-overwrite-dir --no-same-owner"#))
    }
}

/// The command that asks for a user name and password, for the other commands to use.
pub fn sign_in() -> Markup {
    command(
        "read -rp 'User: ' STOWAGE_USERNAME && read -rsp 'Password: ' STOWAGE_PASSWORD && export STOWAGE_USERNAME STOWAGE_PASSWORD",
    )
}

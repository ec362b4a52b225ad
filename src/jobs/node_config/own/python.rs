//! The hook for the files that pip and uv read besides the two that `node-config` writes.

use std::path::Path;

use super::files::{self, items, refusal};
use super::proxy::Server;
use crate::jobs::node_config::hook::Mending;
use crate::jobs::node_config::{Setup, Site};
use crate::util::error::{Error, Result};

/// pip reads this before `/etc/pip.conf`, whose `index-url` then overrides the one in `[global]` here.
const PIP_EARLIER: &str = "/etc/xdg/pip/pip.conf";
/// root's own files, and those beside the system's Python.
const PIP_LATER: [&str; 4] =
    ["/root/.pip/pip.conf", "/root/.config/pip/pip.conf", "/usr/pip.conf", "/usr/local/pip.conf"];
/// If this is there, uv does not read `/etc/uv/uv.toml`.
const UV_INSTEAD: &str = "/etc/xdg/uv/uv.toml";
const UV_LATER: &str = "/root/.config/uv/uv.toml";

pub fn register(site: &Site, setup: &mut Setup) {
    let server = Server::of(site);
    setup.hook(move |root| {
        for path in [PIP_EARLIER].into_iter().chain(PIP_LATER) {
            check_pip(root, path, &server)?;
        }
        check_uv(root, &server)?;
        Ok(Mending::default())
    });
}

fn other_index(root: &Path, path: &str, key: &str) -> Error {
    refusal(root, path, key, "names an index that would be asked besides the server, or in its place")
        .hint("take it out")
}

fn check_pip(root: &Path, path: &str, server: &Server) -> Result<()> {
    for setting in files::ini(root, path)? {
        if !["global", "install", "download", "wheel"].contains(&&*setting.section) {
            continue;
        }
        let is_elsewhere = !setting.value.split_whitespace().all(|url| server.serves(url));
        let is_on = ["1", "true", "yes", "on", "y", "t"].contains(&&*setting.value.to_lowercase());
        match setting.key.replace('_', "-").trim_start_matches("--") {
            "index-url" if path == PIP_EARLIER && setting.section == "global" => {}
            "index-url" | "extra-index-url" if is_elsewhere => {
                return Err(other_index(root, path, &setting.key));
            }
            "no-index" if is_on => {
                return Err(
                    refusal(root, path, &setting.key, "keeps pip from asking the server").hint("take it out")
                );
            }
            "proxy" if !setting.value.is_empty() && !server.is_reached_through(&setting.value) => {
                let refused = refusal(root, path, "proxy", "sends pip's requests for the server to a proxy");
                return Err(refused.hint("take it out"));
            }
            _ => {}
        }
    }
    Ok(())
}

fn check_uv(root: &Path, server: &Server) -> Result<()> {
    if files::below(root, UV_INSTEAD).exists() {
        let refused =
            refusal(root, UV_INSTEAD, "index", "is taken from this file, since it hides /etc/uv/uv.toml");
        return Err(refused.hint("move the file to /etc/uv/uv.toml"));
    }
    let settings = files::toml(root, UV_LATER)?;
    for table in [&settings, &settings["pip"]] {
        // An explicit index is asked only for the packages that name it.
        let indexes = items(&table["index"]).iter().filter(|index| index["explicit"] != true);
        let mut urls = Vec::from_iter(indexes.map(|index| ("index", &index["url"])));
        urls.push(("index-url", &table["index-url"]));
        urls.extend(items(&table["extra-index-url"]).iter().map(|url| ("extra-index-url", url)));
        if let Some((key, _)) =
            urls.iter().find(|(_, url)| url.as_str().is_some_and(|url| !server.serves(url)))
        {
            return Err(other_index(root, UV_LATER, key));
        }
        if let Some(key) = ["no-index", "offline"].into_iter().find(|key| table[*key] == true) {
            return Err(refusal(root, UV_LATER, key, "keeps uv from asking the server").hint("take it out"));
        }
    }
    Ok(())
}

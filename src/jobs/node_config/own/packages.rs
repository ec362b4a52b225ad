//! The hooks for apt and dnf. Where the node sends them through a proxy, the server is made an exception.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::files::{self, refusal};
use super::proxy::Server;
use super::units::Given;
use crate::jobs::node_config::hook::{Edit, Mending};
use crate::jobs::node_config::{Setup, Site};
use crate::util::error::Result;

const APT_DIRECT: &str = "/etc/apt/apt.conf.d/50stowage-direct";
const DNF_MAIN: &str = "/etc/dnf/dnf.conf";
const DNF_OURS: &str = "/etc/yum.repos.d/stowage.repo";

pub fn register_apt(site: &Site, setup: &mut Setup) {
    let server = Server::of(site);
    setup.hook(move |root| review_apt(root, &server));
}

fn review_apt(root: &Path, server: &Server) -> Result<Mending> {
    let settings = apt_settings(root)?;
    // For HTTPS, apt falls back on its settings for HTTP.
    let find = |key: &str| {
        let keys = [server.scheme, "http"].map(|scheme| format!("Acquire::{scheme}::{key}"));
        keys.into_iter().find_map(|key| Some((key.clone(), settings.get(&key.to_lowercase())?)))
    };
    let is_in_the_way = |(_, proxy): &(String, &Given)| {
        !["", "DIRECT", "false"].contains(&&*proxy.value) && !server.is_reached_through(&proxy.value)
    };
    let mut mending = Mending::default();
    if let Some((key, proxy)) = find(&format!("Proxy::{}", server.name)).filter(is_in_the_way) {
        return Err(refusal(root, &proxy.file, &key, "sends apt's requests for the server to a proxy").hint(format!(
            "make it \"DIRECT\"; if the proxy is the way to the server, run node-config with it in {}_proxy",
            server.scheme
        )));
    }
    let general =
        ["Proxy", "Proxy-Auto-Detect", "ProxyAutoDetect"].into_iter().filter_map(find).find(is_in_the_way);
    if let Some((key, proxy)) = general {
        let text = format!("Acquire::{}::Proxy::{} \"DIRECT\";\n", server.scheme, server.name);
        let reason = format!("`{key}` in {} sends apt's requests for the server to a proxy", proxy.file);
        mending.notes.push(format!(
            "apt has a proxy in {}, so {APT_DIRECT} makes the server an exception",
            proxy.file
        ));
        mending.edits.push(Edit { path: APT_DIRECT.into(), text, reason, secret: false });
    }
    Ok(mending)
}

/// apt's settings by their full names, in lower case, apart from those in our own exception.
fn apt_settings(root: &Path) -> Result<BTreeMap<String, Given>> {
    // A string, a comment, `#clear` with its name, a sign, or a name.
    static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#""[^"\n]*"|//.*|(?s:/\*.*?\*/)|#clear\s+[^\s;]+|#.*|[{};]|[^\s{};"]+"#).ok()
    });
    let is_read = |path: &String| {
        let name = path.rsplit('/').next().unwrap_or_default();
        path != APT_DIRECT && (!name.contains('.') || name.ends_with(".conf")) && !name.ends_with('~')
    };
    let parts = files::list(root, "/etc/apt/apt.conf.d")?.into_iter().filter(is_read);
    let mut settings = BTreeMap::new();
    for file in parts.chain(["/etc/apt/apt.conf".to_owned()]) {
        let content = files::read(root, &file)?.unwrap_or_default();
        let tokens = TOKEN.iter().flat_map(|token| token.find_iter(&content));
        apply_apt_tokens(tokens.map(|token| token.as_str()), &file, &mut settings);
    }
    Ok(settings)
}

fn apply_apt_tokens<'a>(
    tokens: impl Iterator<Item = &'a str>,
    file: &str,
    settings: &mut BTreeMap<String, Given>,
) {
    let mut scopes: Vec<&str> = Vec::new();
    let mut name: Option<&str> = None;
    for token in tokens {
        if let Some(cleared) = token.strip_prefix("#clear") {
            let cleared = cleared.trim().to_lowercase();
            settings.retain(|key, _| *key != cleared && !key.starts_with(&format!("{cleared}::")));
            continue;
        }
        match (token, name) {
            _ if ["#", "//", "/*"].iter().any(|start| token.starts_with(start)) => {}
            ("{", _) => scopes.push(name.take().unwrap_or_default()),
            ("}", _) => scopes.truncate(scopes.len().saturating_sub(1)),
            (";", _) => name = None,
            (_, None) => name = Some(token),
            (value, Some(last)) => {
                let key = [&scopes[..], &[last]].concat().join("::").to_lowercase();
                settings.insert(key, Given { value: value.trim_matches('"').into(), file: file.into() });
            }
        }
    }
}

pub fn register_dnf(site: &Site, setup: &mut Setup) {
    let Some(planned) = files::planned(setup, DNF_OURS) else { return };
    let server = Server::of(site);
    let secret = site.basic().is_some();
    setup.hook(move |root| {
        let settings = files::ini(root, DNF_MAIN)?;
        let main =
            |key: &str| settings.iter().rfind(|setting| setting.section == "main" && setting.key == key);
        let has_ours = |folders: &str| {
            folders.split([',', ' ']).any(|folder| folder.trim_end_matches('/') == "/etc/yum.repos.d")
        };
        if main("reposdir").is_some_and(|folders| !has_ours(&folders.value)) {
            let refused = refusal(root, DNF_MAIN, "reposdir", &format!("keeps dnf from reading {DNF_OURS}"));
            return Err(refused.hint("add /etc/yum.repos.d to it"));
        }
        let mut mending = Mending::default();
        let proxy = main("proxy").map_or("", |proxy| &proxy.value);
        if !["", "_none_"].contains(&proxy) && !server.is_reached_through(proxy) {
            let text = planned.replace("\nbaseurl=", "\nproxy=_none_\nbaseurl=");
            let reason = format!(
                "`proxy` in {DNF_MAIN} needs an exception for the server, or this file is out of date"
            );
            mending
                .notes
                .push(format!("dnf has a proxy in {DNF_MAIN}, so {DNF_OURS} makes the server an exception"));
            mending.edits.push(Edit { path: DNF_OURS.into(), text, reason, secret });
        }
        Ok(mending)
    });
}

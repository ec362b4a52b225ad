//! Finds a proxy that stands between a runtime and the server. Such a proxy was set up for the internet, and
//! seldom reaches the server.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;

use super::files::refusal;
use super::units::{Given, Service};
use crate::jobs::node_config::hook::Mending;
use crate::jobs::node_config::{Setup, Site};
use crate::util::error::Result;
use crate::util::text;

/// The server's address, in the parts that proxy settings name.
#[derive(Clone)]
pub struct Server {
    /// `http` or `https`
    pub scheme: &'static str,
    /// A name or an address, with no brackets and no port.
    pub name: String,
    port: u16,
}

impl Server {
    pub fn of(site: &Site) -> Self {
        let scheme = if site.plain_http { "http" } else { "https" };
        let (name, port) = name_and_port(&site.url).unwrap_or_default();
        Self { scheme, name, port }
    }

    /// Whether `url` is on this server.
    pub fn serves(&self, url: &str) -> bool {
        name_and_port(url).is_some_and(|(name, port)| name == self.name && port == self.port)
    }

    /// The variable and the proxy by which this very process is told to reach the server.
    pub fn proxy_of_this_process(&self) -> Option<(String, String)> {
        let either = |name: String| {
            [name.clone(), name.to_uppercase()]
                .into_iter()
                .find_map(|name| Some((name.clone(), text::variable(&name)?)))
        };
        let exempt = either("no_proxy".into()).map(|(_, list)| list).unwrap_or_default();
        either(format!("{}_proxy", self.scheme)).filter(|_| !self.is_exempt(&exempt))
    }

    /// Whether `proxy` is the way to the server. That is taken to be so if `node-config` itself is sent through it.
    pub fn is_reached_through(&self, proxy: &str) -> bool {
        let own = self.proxy_of_this_process();
        own.is_some_and(|(_, own)| own.trim_end_matches('/') == proxy.trim_end_matches('/'))
    }

    /// Whether a Go program goes straight to the server, given this value of `NO_PROXY`.
    pub fn is_exempt(&self, no_proxy: &str) -> bool {
        let address = self.name.parse::<IpAddr>().ok();
        let mut entries = no_proxy.split(',').map(|entry| entry.trim().to_lowercase());
        self.name == "localhost"
            || address.is_some_and(|address| address.is_loopback())
            || entries.any(|entry| self.matches(&entry, address))
    }

    fn matches(&self, entry: &str, address: Option<IpAddr>) -> bool {
        if let Ok(network) = entry.parse::<ipnet::IpNet>() {
            return address.is_some_and(|address| network.contains(&address));
        }
        let without_port =
            entry.strip_suffix(&format!(":{}", self.port)).map(|host| host.trim_matches(['[', ']']));
        let host = without_port.unwrap_or(entry);
        match (address, host.trim_start_matches('*')) {
            _ if entry == "*" => true,
            (Some(address), _) => host.parse::<IpAddr>() == Ok(address),
            (None, domain) if domain.starts_with('.') => self.name.ends_with(domain),
            (None, _) => self.name == host || self.name.ends_with(&format!(".{host}")),
        }
    }
}

fn name_and_port(url: &str) -> Option<(String, u16)> {
    let url = url::Url::parse(url).ok()?;
    Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port_or_known_default()?))
}

/// Adds a hook for the environments of these systemd services. A variable that starts with `prefix` takes the
/// place of the plain one.
pub fn register(site: &Site, services: &'static [&'static str], prefix: &'static str, setup: &mut Setup) {
    let server = Server::of(site);
    setup.hook(move |root| {
        for name in services {
            let mut environment = Service::read(root, name)?.environment;
            for (variable, given) in environment.clone() {
                if let Some(plain) = variable.strip_prefix(prefix).filter(|_| !prefix.is_empty()) {
                    environment.insert(plain.into(), given);
                }
            }
            check(root, &server, &environment)?;
        }
        Ok(Mending::default())
    });
}

/// Refuses if a Go program with this environment would send its requests for the server to a proxy.
pub fn check(root: &Path, server: &Server, environment: &BTreeMap<String, Given>) -> Result<()> {
    let either = |name: String| {
        let spellings = [name.to_uppercase(), name];
        spellings
            .iter()
            .find_map(|name| environment.get_key_value(name).filter(|(_, given)| !given.value.is_empty()))
    };
    let Some((variable, proxy)) = either(format!("{}_proxy", server.scheme)) else { return Ok(()) };
    let exempt = either("no_proxy".into());
    if server.is_exempt(exempt.map_or("", |(_, list)| &list.value)) || server.is_reached_through(&proxy.value)
    {
        return Ok(());
    }
    let place = exempt.map_or(&proxy.file, |(_, list)| &list.file);
    Err(refusal(root, &proxy.file, variable, "sends the runtime's requests for the server to a proxy").hint(format!(
        "add {} to NO_PROXY in {place}; if the proxy is the way to the server, run node-config with the same {variable}",
        server.name
    )))
}

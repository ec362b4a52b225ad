//! Where a request may go when one of our clients chose the host: only to a public address, over HTTPS.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use ipnet::{Ipv4Net, Ipv6Net};

use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault};

/// The hosts that the operator has named. They may be private, and may use plain HTTP.
#[derive(Clone, Debug, Default)]
pub struct NamedHosts {
    /// `host:port`, or `host` for the scheme's own port.
    pub exact: Vec<String>,
    /// Hosts that are allowed on any port.
    pub hosts: Vec<String>,
}

impl NamedHosts {
    pub fn has(&self, authority: &str) -> bool {
        let host = authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
        let host = host.map_or(authority, |(host, _)| host);
        self.exact.iter().any(|name| name == authority) || self.hosts.iter().any(|name| name == host)
    }
}

/// Limits where requests may go, so that a client of `record` cannot reach the private network through it.
#[derive(Clone, Debug)]
pub enum Guard {
    /// Allows named hosts, and public hosts over HTTPS.
    Public(Arc<NamedHosts>),
    /// Allows nothing, since clients may not name this host.
    Closed(String),
}

impl Guard {
    /// Fails if the URL is forbidden. Returns `true` if its host is a name whose addresses must still be
    /// checked.
    pub fn check(&self, url: &HttpUrl) -> Result<bool, Fault> {
        let host = url.authority();
        let whole = url.expose();
        let address = match self {
            Self::Closed(host) => return Err(refusal(host, "is not named by --allow or a mirror")),
            Self::Public(named) if named.has(&host) => return Ok(false),
            _ if url.is_loopback() => return Err(not_public(&host)),
            _ if whole.scheme() != "https" => return Err(refusal(&host, "would be asked without HTTPS")),
            Self::Public(_) => match whole.host() {
                Some(url::Host::Ipv4(address)) => IpAddr::from(address),
                Some(url::Host::Ipv6(address)) => IpAddr::from(address),
                // A name without a dot belongs to the local network.
                Some(url::Host::Domain(name)) if name.trim_end_matches('.').contains('.') => return Ok(true),
                _ => return Err(not_public(&host)),
            },
        };
        if is_public(address) { Ok(false) } else { Err(not_public(&host)) }
    }
}

fn refusal(host: &str, why: &str) -> Fault {
    Fault::said(Cause::Forbidden, format!("{host} {why}"))
        .hint(format!("if clients may fetch from it, start `record` with --allow {host}"))
}

pub fn not_public(host: &str) -> Fault {
    refusal(host, "is not at a public address")
}

/// The IPv4 networks that are not public, from IANA's registry of special-purpose addresses.
const SPECIAL_V4: &[Ipv4Net] = &[
    Ipv4Net::new_assert(Ipv4Addr::new(0, 0, 0, 0), 8), // this network
    Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 8), // private
    Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10), // carrier-grade NAT
    Ipv4Net::new_assert(Ipv4Addr::new(127, 0, 0, 0), 8), // loopback
    Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 0, 0), 16), // link-local
    Ipv4Net::new_assert(Ipv4Addr::new(172, 16, 0, 0), 12), // private
    Ipv4Net::new_assert(Ipv4Addr::new(192, 0, 0, 0), 24), // protocol assignments
    Ipv4Net::new_assert(Ipv4Addr::new(192, 0, 2, 0), 24), // documentation
    Ipv4Net::new_assert(Ipv4Addr::new(192, 88, 99, 0), 24), // 6to4 relays
    Ipv4Net::new_assert(Ipv4Addr::new(192, 168, 0, 0), 16), // private
    Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15), // benchmarks
    Ipv4Net::new_assert(Ipv4Addr::new(198, 51, 100, 0), 24), // documentation
    Ipv4Net::new_assert(Ipv4Addr::new(203, 0, 113, 0), 24), // documentation
    Ipv4Net::new_assert(Ipv4Addr::new(224, 0, 0, 0), 3), // multicast, reserved and broadcast
];

/// Every public IPv6 address is in this network.
const GLOBAL_UNICAST: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0x2000, 0, 0, 0, 0, 0, 0, 0), 3);

/// The parts of [`GLOBAL_UNICAST`] that are not public.
const SPECIAL_V6: &[Ipv6Net] = &[
    Ipv6Net::new_assert(Ipv6Addr::new(0x2001, 0, 0, 0, 0, 0, 0, 0), 23), // protocol assignments
    Ipv6Net::new_assert(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0), 32), // documentation
    Ipv6Net::new_assert(Ipv6Addr::new(0x2002, 0, 0, 0, 0, 0, 0, 0), 16), // 6to4
    Ipv6Net::new_assert(Ipv6Addr::new(0x3fff, 0, 0, 0, 0, 0, 0, 0), 20), // documentation
];

/// An address in this network leads to the IPv4 address in its last 32 bits.
const NAT64: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96);

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !SPECIAL_V4.iter().any(|network| network.contains(&address)),
        IpAddr::V6(address) if NAT64.contains(&address) => {
            is_public(Ipv4Addr::from(address.to_bits() as u32).into())
        }
        IpAddr::V6(address) => {
            GLOBAL_UNICAST.contains(&address) && !SPECIAL_V6.iter().any(|network| network.contains(&address))
        }
    }
}

/// The error for a name that resolves only to addresses that are not public.
#[derive(Debug, thiserror::Error)]
#[error("it is not at a public address")]
pub struct NotPublic;

/// A name's public addresses. It fails with [`NotPublic`] if it has only others.
pub async fn resolve(name: &str) -> Result<Vec<SocketAddr>, Box<dyn std::error::Error + Send + Sync>> {
    let found = tokio::net::lookup_host((name, 0)).await?;
    let public = Vec::from_iter(found.filter(|address| is_public(address.ip())));
    if public.is_empty() { Err(NotPublic.into()) } else { Ok(public) }
}

/// A resolver that returns only public addresses. The connection uses the addresses that were checked, so
/// DNS cannot change its answer in between.
pub struct PublicResolver;

impl reqwest::dns::Resolve for PublicResolver {
    fn resolve(&self, name: reqwest::dns::Name) -> reqwest::dns::Resolving {
        Box::pin(
            async move { Ok(Box::new(resolve(name.as_str()).await?.into_iter()) as reqwest::dns::Addrs) },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_of_the_internet_are_public() {
        let public = |text: &str| is_public(text.parse().unwrap());
        let ordinary = "1.1.1.1 100.63.255.255 100.128.0.0 172.15.0.1 172.32.0.1 192.0.1.1 198.20.0.1 223.255.255.255 \
            2606:4700::1 2001:200::1 ::ffff:1.1.1.1 64:ff9b::1.1.1.1";
        let special = "0.0.0.0 10.1.2.3 100.64.0.0 100.100.100.200 127.0.0.2 169.254.169.254 172.16.0.1 172.31.255.255 \
            192.0.0.192 192.0.2.1 192.168.1.1 198.19.0.1 198.51.100.1 203.0.113.1 224.0.0.1 255.255.255.255 \
            :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2001:db8::1 2002:a00:1::1 \
            3fff::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        for text in ordinary.split(' ') {
            assert!(public(text), "{text}");
        }
        for text in special.split(' ') {
            assert!(!public(text), "{text}");
        }
    }

    #[test]
    fn a_host_that_is_not_named_needs_https_and_a_public_address() {
        let named = NamedHosts {
            exact: vec!["mirror.corp".into(), "10.0.0.1:5000".into()],
            hosts: vec!["[::1]".into()],
        };
        let guard = Guard::Public(Arc::new(named));
        for (url, expected) in [
            ("https://quay.io/v2/", Some(true)),
            ("https://1.1.1.1/", Some(false)),
            ("http://mirror.corp/", Some(false)),
            ("http://10.0.0.1:5000/", Some(false)),
            ("http://[::1]:81/", Some(false)),
            ("http://quay.io/", None),
            ("http://mirror.corp:81/", None),
            ("https://10.0.0.1/", None),
            ("https://mirror.corp@10.0.0.1/", None),
            ("https://0x7f.1/", None),
            ("https://2130706433/", None),
            ("https://[::ffff:a00:1]/", None),
            ("https://localhost/", None),
            ("https://intranet./", None),
        ] {
            assert_eq!(guard.check(&url.parse().unwrap()).ok(), expected, "{url}");
        }
        assert!(Guard::Closed("quay.io".into()).check(&"https://quay.io/".parse().unwrap()).is_err());
    }

    #[tokio::test]
    async fn a_name_that_resolves_to_loopback_is_not_connected_to() {
        #[allow(deprecated, reason = "it is the product's provider")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let tls = crate::crypto::tls::trust::config(Vec::new(), None).unwrap();
        let client =
            reqwest::Client::builder().use_preconfigured_tls(tls).no_proxy().dns_resolver(PublicResolver);
        let url = format!("http://localhost:{}/", listener.local_addr().unwrap().port());
        let error = client.build().unwrap().get(url).send().await.unwrap_err();
        assert_eq!(super::super::hints::explain(&error, "localhost", None).cause, Cause::Forbidden);
    }
}

//! The names that a server certificate is made for.

use std::collections::BTreeSet;
use std::net::IpAddr;

use rustls::pki_types::DnsName;

use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// Checks a host name, a wildcard or an address, and returns it as it is spelled when read from a
/// certificate.
pub fn parse(typed: &str) -> Result<String> {
    let name = typed.trim().trim_end_matches('.').to_ascii_lowercase();
    if let Ok(address) = name.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok(address.to_string());
    }
    // A wildcard needs at least two labels after it, so `*.com` is refused.
    let plain = name.strip_prefix("*.").filter(|parent| parent.contains('.')).unwrap_or(&name);
    if DnsName::try_from(plain).is_ok() {
        return Ok(name);
    }
    Err(Error::invalid(format!("--san: `{}` is neither a host name nor an address", excerpt(typed, 100)))
        .hint("write it without a scheme or port, as repo.example.com, *.example.com or 10.0.0.5"))
}

/// This machine's host names and addresses. Loopback is included for clients that connect through a load
/// balancer on their own machine.
pub fn of_this_host() -> BTreeSet<String> {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let short = host.split('.').next().unwrap_or_default().to_owned();
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
    let addresses = interfaces.filter(|interface| !interface.is_link_local()).map(|up| up.ip().to_string());
    let hosts = std::fs::read_to_string("/etc/hosts").unwrap_or_default();
    let fixed = ["localhost", "127.0.0.1", "::1", &host, &short].into_iter().chain(qualified(&hosts, &short));
    fixed.map(str::to_owned).chain(addresses).filter_map(|name| parse(&name).ok()).collect()
}

/// What `hostname --fqdn` finds in `/etc/hosts`: the first name on each line that has `short`.
fn qualified<'a>(hosts: &'a str, short: &str) -> impl Iterator<Item = &'a str> {
    hosts.lines().filter_map(move |line| {
        let mut names = line.split('#').next()?.split_whitespace().skip(1);
        let first = names.next()?;
        (first.split('.').next() == Some(short) && names.any(|name| name == short)).then_some(first)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_this_hosts_own_full_name_is_taken_from_the_hosts_file() {
        let hosts =
            "10.0.0.1 repo.site.example repo # us\n10.0.0.2 repo.other.example\n10.0.0.3 db.example repo";
        assert_eq!(Vec::from_iter(super::qualified(hosts, "repo")), ["repo.site.example"]);
    }
}

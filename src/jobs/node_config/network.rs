//! The addresses of a cluster that kubeadm makes: the node's, the pods' and the Services'.
//!
//! A *family* is IPv4 or IPv6, and a *dual-stack* cluster has both. kube-apiserver does not start unless the
//! first of the Services' subnets is of the family of its own address.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Options, Site};
use crate::util::error::{Error, Result};

/// kubeadm's default, which it takes whatever the node's family.
const SERVICES_V4: &str = "10.96.0.0/12";
/// A private range that is small enough for kube-apiserver.
const SERVICES_V6: &str = "fd00:10:96::/112";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    V4,
    V6,
}

impl Family {
    fn of(address: &IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    fn name(self) -> &'static str {
        match self {
            Self::V4 => "IPv4",
            Self::V6 => "IPv6",
        }
    }

    fn default_services(self) -> &'static str {
        match self {
            Self::V4 => SERVICES_V4,
            Self::V6 => SERVICES_V6,
        }
    }
}

/// The values of one flag, each with its family.
type Values = Vec<(Family, String)>;

/// Addresses whose families fit together, and are in the same order in each list.
pub struct Network {
    families: Vec<Family>,
    addresses: Values,
    pods: Values,
    services: Values,
}

impl Network {
    /// Reads the flags. The node's first address decides which family comes first.
    pub fn of(options: &Options) -> Result<Self> {
        let addresses = options.advertise_address.iter();
        let addresses = Vec::from_iter(addresses.map(|address| (Family::of(address), address.to_string())));
        check_one_of_each("--advertise-address", &addresses)?;
        let mut pods = subnets("--pod-subnet", options.pod_subnet.as_deref())?;
        let mut services = subnets("--service-subnet", options.service_subnet.as_deref())?;
        let mut families = Vec::new();
        for (family, _) in addresses.iter().chain(&services).chain(&pods) {
            if !families.contains(family) {
                families.push(*family);
            }
        }
        fit("--pod-subnet", &mut pods, &families)?;
        fit("--service-subnet", &mut services, &families)?;
        if services.is_empty() && families.contains(&Family::V6) {
            services = families.iter().map(|family| (*family, family.default_services().into())).collect();
        }
        Ok(Self { families, addresses, pods, services })
    }

    pub fn has_ipv6(&self) -> bool {
        self.families.contains(&Family::V6)
    }

    /// The address at which the API server is reached.
    pub fn first_address(&self) -> Option<&str> {
        self.addresses.first().map(|(_, address)| address.as_str())
    }

    /// The value of the kubelet's `--node-ip`.
    pub fn node_ip(&self) -> String {
        with_commas(&self.addresses)
    }

    /// The keys of kubeadm's `networking` that are to be set, with their values.
    pub fn subnets(&self) -> Vec<(&'static str, String)> {
        let all = [("podSubnet", &self.pods), ("serviceSubnet", &self.services)];
        let given = all.into_iter().filter(|(_, subnets)| !subnets.is_empty());
        given.map(|(key, subnets)| (key, with_commas(subnets))).collect()
    }
}

fn with_commas(values: &Values) -> String {
    Vec::from_iter(values.iter().map(|(_, value)| value.as_str())).join(",")
}

fn subnets(flag: &str, text: Option<&str>) -> Result<Values> {
    let mut subnets = Values::new();
    for part in text.into_iter().flat_map(|text| text.split(',')) {
        let subnet: IpNet = part.trim().parse().map_err(|_| {
            Error::invalid(format!("{flag}: `{part}` is not a subnet")).hint("write it as 10.244.0.0/16")
        })?;
        subnets.push((Family::of(&subnet.addr()), subnet.to_string()));
    }
    check_one_of_each(flag, &subnets)?;
    Ok(subnets)
}

fn check_one_of_each(flag: &str, values: &Values) -> Result<()> {
    match &values[..] {
        [] | [_] => Ok(()),
        [(first, _), (second, _)] if first != second => Ok(()),
        _ => Err(Error::invalid(format!("{flag} {} has two of one family", with_commas(values)))
            .hint("give one, or for dual stack one of IPv4 and one of IPv6")),
    }
}

/// Puts `subnets` in the order of the cluster's `families`. Fails if some are given and a family has none.
fn fit(flag: &str, subnets: &mut Values, families: &[Family]) -> Result<()> {
    let lacking = families.iter().find(|family| subnets.iter().all(|(given, _)| given != *family));
    if let Some(family) = lacking.filter(|_| !subnets.is_empty()) {
        return Err(Error::invalid(format!(
            "{flag} has no {} subnet, and another flag has an address of that family",
            family.name()
        ))
        .hint("keep to one family, or for dual stack give a subnet of each, with a comma between them"));
    }
    subnets.sort_by_key(|(family, _)| Some(family) != families.first());
    Ok(())
}

impl Site<'_> {
    /// Whether nodes reach the server by an IPv6 address, and not by a name.
    pub(super) fn has_ipv6_address(&self) -> bool {
        self.host.starts_with('[')
    }
}

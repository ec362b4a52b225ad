//! `record --allow`: which hosts a client's request may make us fetch from.

use std::sync::Arc;

use crate::model::reference::{canonical_registry, is_host};
use crate::net::http::{Guard, NamedHosts};
use crate::plan::mirrors::Mirrors;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// The allowed hosts.
#[derive(Clone, Debug)]
pub struct Allowed {
    named: NamedHosts,
    /// Whether every public host is allowed too.
    pub is_open: bool,
}

impl Allowed {
    /// Parses the values of `--allow`. Giving none is the same as giving `*`.
    pub fn parse(typed: &[String]) -> Result<Self> {
        let mut allowed = Self { named: NamedHosts::default(), is_open: typed.is_empty() };
        for typed in typed {
            let host = canonical_registry(
                typed.trim().rsplit("://").next().unwrap_or_default().trim_end_matches('/'),
            );
            match host.rsplit_once(':').filter(|_| !host.ends_with(']')) {
                _ if host == "*" => allowed.is_open = true,
                _ if !is_host(&host) => {
                    return Err(Error::invalid(format!("--allow: `{}` is not a host", excerpt(typed, 200)))
                        .hint("write it as host or host:port, or `*` for every public host"));
                }
                // A name leaves out its scheme's own port, so allow the host without it too.
                Some((bare, "443" | "80")) => allowed.named.exact.extend([bare.to_owned(), host.clone()]),
                Some(_) => allowed.named.exact.push(host),
                // With no port, every port of the host is allowed.
                None => allowed.named.hosts.push(host),
            }
        }
        Ok(allowed)
    }

    /// The network guard for fetching a name at `host` that a client has asked for. The lists' mirrors are
    /// always allowed.
    pub fn guard(&self, mirrors: &Mirrors, host: &str) -> Guard {
        let mut named = self.named.clone();
        named.exact.extend(mirrors.hosts());
        if !self.is_open && !named.has(&canonical_registry(host)) {
            return Guard::Closed(host.into());
        }
        Guard::Public(Arc::new(named))
    }

    /// A copy that allows every public host, for entries that were checked when they were recorded.
    pub fn opened(&self) -> Self {
        Self { is_open: true, ..self.clone() }
    }
}

//! Which hosts clients may have us fetch from.

use std::sync::Arc;

use crate::model::reference::{canonical_registry, is_host};
use crate::net::http::{Guard, NamedHosts};
use crate::plan::mirrors::Mirrors;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

#[derive(Clone, Debug)]
pub struct Allowed {
    named: NamedHosts,
    /// Any public host may be named too.
    pub is_open: bool,
}

impl Allowed {
    /// From the values of `--allow`. None of them is the same as `*`.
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
                Some((bare, "443" | "80")) => allowed.named.exact.extend([bare.to_owned(), host.clone()]),
                Some(_) => allowed.named.exact.push(host),
                None => allowed.named.hosts.push(host),
            }
        }
        Ok(allowed)
    }

    /// The guard for a name at `host` that a client has sent.
    pub fn guard(&self, mirrors: &Mirrors, host: &str) -> Guard {
        let mut named = self.named.clone();
        named.exact.extend(mirrors.hosts());
        if !self.is_open && !named.has(&canonical_registry(host)) {
            return Guard::Closed(host.into());
        }
        Guard::Public(Arc::new(named))
    }

    /// For names that have passed already.
    pub fn opened(&self) -> Self {
        Self { is_open: true, ..self.clone() }
    }
}

//! Tells whether a name or a URL names the mirror itself.
//!
//! The mirror's *own hosts* are the address of the registry that is checked, and those that `--strip-prefix` states.
//! Any other host is somebody else's, even if the rest of the name is one that the mirror would answer.

use crate::check::finding::Reason;
use crate::check::in_cluster::paths::path_of;
use crate::check::remote::Registry;
use crate::check::report::Report;
use crate::discover::scan;
use crate::kinds;
use crate::lock::document::Lock;
use crate::model::reference::{Reference, is_registry, with_port};
use crate::model::url::HttpUrl;
use crate::util::error::Result;

/// The addresses under which clients know the mirror.
pub struct OwnHosts {
    /// The scan's settings. Each of their prefixes is an own host, with an optional scheme and path.
    pub scan: scan::Options,
}

impl OwnHosts {
    /// The registry's address is left out if `lock` pins images from there. It is then a source, and its images must
    /// keep their names to be checked against those pins.
    pub fn new(stated: &scan::Options, registry: Option<&Registry<'_>>, lock: &Lock) -> Self {
        let mut scan = stated.clone();
        let Some(registry) = registry else { return Self { scan } };
        let url = registry.url.expose();
        let port = url.port_or_known_default().unwrap_or_default();
        let with_its_port = format!("{}:{port}", url.host_str().unwrap_or_default());
        let pins = Vec::from_iter(kinds::ALL.into_iter().flat_map(|kind| kind.pinned(lock)));
        for host in [registry.url.authority(), with_its_port] {
            let prefix = format!("{host}/{}", registry.prefix);
            let is_source = pins.iter().any(|pin| pin.name.starts_with(&prefix));
            // A runtime takes `mirror/app` for an image on Docker Hub.
            if is_registry(&host) && !is_source {
                scan.strip_prefixes.push(format!("{}://{prefix}", url.scheme()));
            }
        }
        Self { scan }
    }

    /// The image that a name stands for, and the repository that it asks the mirror for if it has an own host.
    pub fn image(&self, name: &str) -> Result<(Reference, Option<String>)> {
        self.scan.image_of(name.trim_start_matches("oci://"))
    }

    /// The path that an HTTP URL asks the mirror for. `None` if it leads elsewhere, or has the wrong scheme.
    pub fn path(&self, url: &str) -> Option<String> {
        let parsed: HttpUrl = url.parse().ok()?;
        let is_own = |prefix: &String| {
            let scheme = parsed.expose().scheme();
            let own = if prefix.contains("://") { prefix.clone() } else { format!("{scheme}://{prefix}") };
            own.parse::<HttpUrl>().is_ok_and(|own| own.same_origin(&parsed))
        };
        path_of(url).filter(|_| self.scan.strip_prefixes.iter().any(is_own))
    }

    /// Adds to the hint of each missing image that looks as if a mirror's host stood before upstream's name.
    pub fn suggest(&self, report: &mut Report) {
        let reasons = [Reason::NotListed, Reason::NotStored, Reason::NotServed].map(Reason::name);
        for finding in report.missing.iter_mut().filter(|finding| reasons.contains(&finding.reason)) {
            let Ok(image) = finding.name.parse::<Reference>() else { continue };
            let has_second_host =
                image.repository.split_once('/').is_some_and(|(first, _)| is_registry(&with_port(first)));
            let is_foreign = self.image(&finding.name).is_ok_and(|(_, written)| written.is_none());
            if has_second_host && is_foreign {
                let way_out = format!("if {0} is this mirror, say `--strip-prefix {0}`", image.registry);
                let hints = Vec::from_iter(finding.hint.take().into_iter().chain([way_out]));
                finding.hint = Some(hints.join("; "));
            }
        }
    }
}

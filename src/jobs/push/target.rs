//! Works out the repository and tag that each artifact gets in the registry that `push` writes to.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::kinds;
use crate::model::reference::{DOCKER_HUB, LOCAL, Reference, canonical_registry, is_host, is_repository};
use crate::model::url::HttpUrl;
use crate::net::http::Client;
use crate::store::Artifact;
use crate::store::names::Style;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// The registry to push to, written as `[scheme://]host[:port][/prefix]`.
#[derive(Clone, Debug)]
pub struct PushTarget {
    scheme: Option<&'static str>,
    pub host: String,
    prefix: Option<String>,
}

impl FromStr for PushTarget {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let text = typed.trim().trim_end_matches('/');
        let (scheme, text) = match text.split_once("://") {
            Some(("http", rest)) => (Some("http"), rest),
            Some(("https", rest)) => (Some("https"), rest),
            Some(("docker" | "oci", rest)) => (None, rest),
            _ => (None, text),
        };
        if text.contains('@') {
            return Err(Error::invalid("the registry takes no password or digest")
                .hint("sign in with `docker login` or `podman login`, and give only REGISTRY[/PREFIX]"));
        }
        let (host, prefix) = text.split_once('/').map_or((text, None), |(host, prefix)| (host, Some(prefix)));
        if !is_host(host) || !prefix.is_none_or(is_repository) {
            return Err(Error::invalid(format!("`{}` is not REGISTRY[/PREFIX]", excerpt(typed, 200)))
                .hint("for example: harbor.example/mirror; a prefix is in lower case, and has no tag"));
        }
        Ok(Self { scheme, host: canonical_registry(host), prefix: prefix.map(str::to_owned) })
    }
}

/// One name of one artifact, in the other registry.
pub struct Place<'a> {
    pub artifact: &'a Artifact,
    pub repository: String,
    pub tag: Option<String>,
    /// A made-up tag for an image that has none, so that the registry's clean-up does not delete it.
    pub anchor: Option<String>,
    /// Set if another artifact with different content would get the same name. This place then fails.
    pub taken_by: Option<&'a str>,
}

impl PushTarget {
    /// The registry's base URL. If no scheme was given, the client chooses it.
    pub async fn url(&self, client: &Client) -> Result<HttpUrl> {
        match self.scheme {
            Some(scheme) => format!("{scheme}://{}/", self.host).parse(),
            None => client.registry_url(&self.host).await,
        }
    }

    fn repository(&self, name: &Reference, style: Style) -> String {
        // Charts and pushed images have no upstream host to put in the name.
        let path =
            if name.registry == LOCAL { style.path(name.repository.clone()) } else { style.spell(name).0 };
        self.prefix.as_ref().map_or_else(|| path.clone(), |prefix| format!("{prefix}/{path}"))
    }

    /// A place for each name and alias of `artifacts`.
    ///
    /// If several get the same place, they rank as in `serve`: a Docker Hub name, then any other name, then
    /// an alias. An alias that loses is dropped. A name that loses with different content fails, and in a tie
    /// both do.
    pub fn places<'a>(&self, artifacts: &'a [Artifact], style: Style) -> Vec<Place<'a>> {
        let mut claims: BTreeMap<(String, String), Vec<(u8, Place)>> = BTreeMap::new();
        for artifact in artifacts {
            for text in std::iter::once(&artifact.name).chain(&artifact.aliases) {
                let Ok(name) = text.parse::<Reference>() else { continue };
                let rank = if *text == artifact.name { u8::from(name.registry != DOCKER_HUB) } else { 2 };
                let repository = self.repository(&name, style);
                let key =
                    (repository.clone(), name.tag.clone().unwrap_or_else(|| artifact.digest().to_string()));
                // The tag is not `sha256-<hex>`, which clients would take for the image's list of referrers.
                let anchor = name
                    .digest
                    .filter(|_| name.tag.is_none() && kinds::rules(artifact.kind).needs_anchor_tag)
                    .map(|digest| format!("digest-{}", digest.hex()));
                claims
                    .entry(key)
                    .or_default()
                    .push((rank, Place { artifact, repository, tag: name.tag, anchor, taken_by: None }));
            }
        }
        let mut places = Vec::new();
        for mut rivals in claims.into_values() {
            rivals.sort_by_key(|(rank, _)| *rank);
            let mut rivals = rivals.into_iter();
            let Some((best, mut first)) = rivals.next() else { continue };
            // Rank 2 is an alias, which counts only if the first is an alias too. A rival with the same
            // content needs no place of its own.
            for (rank, rival) in rivals.filter(|(rank, _)| *rank < 2 || *rank == best) {
                if rival.artifact.digest() != first.artifact.digest() {
                    first.taken_by = first.taken_by.or((rank == best).then_some(&rival.artifact.name));
                    places.push(Place { taken_by: Some(&first.artifact.name), ..rival });
                }
            }
            places.push(first);
        }
        places
    }
}

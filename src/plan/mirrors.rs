//! Rewrites the name of an image, or a URL, into the places that a download tries for it.
//!
//! A *mirror* stands in for all that is under a prefix, as a company's cache does for `docker.io`. The
//! mirrors with the longest prefix are tried first, and the original name last. A URL's token goes only to
//! the URL's own host and to the mirrors that are named for it, and so never to a mirror for `*`.

use crate::model::query;
use crate::model::reference::{self, Reference};
use crate::model::url::HttpUrl;
use crate::util::error::{Error, Result};

/// The mirrors that lists and flags name, each with the prefix of the images or URLs that it is for.
#[derive(Clone, Debug, Default)]
pub struct Mirrors {
    /// Longest prefix first; `*` is the empty prefix.
    images: Vec<(String, String)>,
    urls: Vec<(String, HttpUrl)>,
    /// Use no source but mirrors.
    pub only: bool,
    pub tokens: Tokens,
}

/// Which tokens in the queries of URLs may be sent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Tokens {
    #[default]
    All,
    /// None of the lists' or the mirrors', since the fetch is for a client of `record` that has not signed in.
    /// Holds the query that this client has sent itself.
    OnlyBrought(Option<String>),
}

impl Mirrors {
    /// Adds a mirror behind those that the prefix has. A target with a scheme is for URLs.
    pub fn add(&mut self, prefix: &str, target: &str) -> Result<()> {
        let prefix = prefix.trim().trim_end_matches('/');
        let target = target.trim().trim_end_matches('/');
        if target.contains("://") {
            let prefix = match prefix {
                "*" => String::new(),
                url if url.contains("://") => {
                    url.parse::<HttpUrl>()?.to_string().trim_end_matches('/').to_owned()
                }
                _ => {
                    return Err(Error::invalid(format!("the mirror of `{prefix}` is a URL, but the prefix has no scheme"))
                        .hint("for images, leave the scheme out of both (and see --plain-http); for URLs, give both one"));
                }
            };
            self.urls.push((prefix, target.parse()?));
            self.urls.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
        } else {
            let prefix = if prefix == "*" { String::new() } else { image_prefix(prefix)? };
            self.images.push((prefix, image_prefix(target)?));
            self.images.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
        }
        Ok(())
    }

    /// Puts `first`'s mirrors ahead of these, among those of one prefix.
    pub fn prepend(&mut self, first: Self) {
        self.images.splice(0..0, first.images);
        self.images.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
        self.urls.splice(0..0, first.urls);
        self.urls.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
        self.only |= first.only;
        if first.tokens != Tokens::All {
            self.tokens = first.tokens;
        }
    }

    /// The `host[:port]` of each prefix and each mirror.
    pub fn hosts(&self) -> Vec<String> {
        let images = self.images.iter().flat_map(|(prefix, target)| [prefix.clone(), target.clone()]);
        let urls = self.urls.iter().flat_map(|(prefix, target)| [prefix.clone(), target.to_string()]);
        let host = |name: String| Some(name.split("://").last()?.split('/').next()?.to_owned());
        images.chain(urls).filter_map(host).filter(|host| !host.is_empty()).collect()
    }

    /// Whether a mirror's prefix, other than `*`, is for this URL.
    pub fn name_url(&self, url: &HttpUrl) -> bool {
        self.urls.iter().any(|(prefix, _)| !prefix.is_empty() && below(&url.to_string(), prefix).is_some())
    }

    /// The places to try for an image, in order.
    pub fn for_image(&self, image: &Reference) -> Vec<Reference> {
        let repo = image.repo();
        let mirrored = self.images.iter().filter_map(|(prefix, target)| {
            let rest = match prefix.as_str() {
                "" => format!("/{}", image.exact_path()),
                prefix => below(&repo, prefix)?.to_owned(),
            };
            let whole = format!("{target}{rest}");
            let (registry, repository) = whole.split_once('/')?;
            Some(Reference { registry: registry.into(), repository: repository.into(), ..image.clone() })
        });
        mirrored.chain((!self.only).then(|| image.clone())).collect()
    }

    /// The places to try for a URL, in order. A URL whose token may not be sent has only its withheld form,
    /// which the HTTP client refuses with the reason.
    pub fn for_url(&self, url: &HttpUrl) -> Vec<HttpUrl> {
        if url.is_own() {
            return vec![url.clone()];
        }
        if let Some(withheld) = self.withheld(url) {
            return vec![withheld];
        }
        // The query may also choose the content, so a mirror for `*` is not asked without it either.
        let trusted = self.urls.iter().filter(|(prefix, _)| !prefix.is_empty() || !url.has_token());
        let mirrored = trusted.filter_map(|(prefix, target)| self.at_mirror(url, prefix, target));
        mirrored.chain((!self.only).then(|| url.clone())).collect()
    }

    /// The places that [`Mirrors::for_url`] leaves out because of a token, each without the token. They may have
    /// other content there, so ask them only for bytes whose checksum is known.
    pub fn without_token(&self, url: &HttpUrl) -> Vec<HttpUrl> {
        if !url.has_token() {
            return Vec::new();
        }
        let bare = url.without_secrets();
        if self.withheld(url).is_some() {
            return self.for_url(&bare);
        }
        let for_all = self.urls.iter().filter(|(prefix, _)| prefix.is_empty());
        for_all.filter_map(|(prefix, target)| self.at_mirror(&bare, prefix, target)).collect()
    }

    /// The places that have the same content as `source`, which has given it once and may be at a mirror.
    pub fn around(&self, source: &HttpUrl) -> Vec<HttpUrl> {
        let plain = source.to_string();
        let original = |(prefix, target): &(String, HttpUrl)| {
            let rest = below(&plain, target.to_string().trim_end_matches('/'))?;
            let original =
                if prefix.is_empty() { format!("https:/{rest}") } else { format!("{prefix}{rest}") };
            Some(original.parse::<HttpUrl>().ok()?.with_query(source.expose().query()))
        };
        match self.urls.iter().find_map(original) {
            Some(original) => [source.clone()].into_iter().chain((!self.only).then_some(original)).collect(),
            None if self.only => self.for_url(source),
            None => vec![source.clone()],
        }
    }

    /// The URL's withheld form, if it has a token that is not known or may not be sent.
    fn withheld(&self, url: &HttpUrl) -> Option<HttpUrl> {
        let own = url.expose().query().filter(|own| query::has_token(own))?;
        let may_send = match &self.tokens {
            Tokens::All => true,
            Tokens::OnlyBrought(brought) => brought.as_deref() == Some(own),
        };
        (!may_send || query::is_withheld(own)).then(|| url.with_query(Some(&query::withheld(own))))
    }

    /// Where one mirror has a URL, if its prefix is for that URL. The URL's user and password stay behind.
    fn at_mirror(&self, url: &HttpUrl, prefix: &str, target: &HttpUrl) -> Option<HttpUrl> {
        let rest = match prefix {
            "" => format!("/{}{}", url.authority(), url.expose().path()),
            prefix => below(&url.to_string(), prefix)?.to_owned(),
        };
        let target = if self.tokens == Tokens::All { target.clone() } else { target.without_secrets() };
        let mut mirror = target.expose().clone();
        mirror.set_path(&format!("{}{rest}", target.expose().path().trim_end_matches('/')));
        let queries = Vec::from_iter([&target, url].into_iter().filter_map(|link| link.expose().query()));
        mirror.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
        mirror.as_str().parse().ok()
    }
}

/// What follows `prefix` in `name`, if the prefix is whole path segments of it.
fn below<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    name.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn image_prefix(text: &str) -> Result<String> {
    let (host, path) = text.split_once('/').map_or((text, None), |(host, path)| (host, Some(path)));
    if !reference::is_host(host) || path.is_some_and(|path| !reference::is_repository(path)) {
        let shown = crate::util::wording::excerpt(text, 200);
        return Err(Error::invalid(format!("`{shown}` is not a registry with an optional path"))
            .hint("for images, write both sides as host[:port][/path]; for URLs, give both a scheme"));
    }
    let host = reference::canonical_registry(host);
    Ok(path.map_or_else(|| host.clone(), |path| format!("{host}/{path}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::wording::join;

    fn mirrors(pairs: &[(&str, &str)]) -> Mirrors {
        let mut mirrors = Mirrors::default();
        for (prefix, target) in pairs {
            mirrors.add(prefix, target).unwrap();
        }
        mirrors
    }

    #[test]
    fn the_longest_whole_prefix_comes_first() {
        let mirrors = mirrors(&[
            ("*", "all.io"),
            ("gcr.io", "a.io"),
            ("gcr.io/k8s", "no.io"),
            ("gcr.io/k8scsi/", "b.io/x"),
        ]);
        assert_eq!(
            join(mirrors.for_image(&"gcr.io/k8scsi/app:1".parse().unwrap())),
            "b.io/x/app:1, a.io/k8scsi/app:1, all.io/gcr.io/k8scsi/app:1, gcr.io/k8scsi/app:1"
        );
    }

    #[test]
    fn urls_have_mirrors_of_their_own() {
        let mut mirrors = mirrors(&[
            ("*", "all.io"),
            ("*", "http://all.io/files"),
            ("https://git.io", "https://p.io/git/"),
        ]);
        mirrors.only = true;
        assert_eq!(
            join(mirrors.for_url(&"https://git.io/a/b".parse().unwrap())),
            "https://p.io/git/a/b, http://all.io/files/git.io/a/b"
        );
        assert_eq!(mirrors.for_url(&"https://git.io.evil/a".parse().unwrap()).len(), 1);
        assert!(mirrors.add("quay.io", "https://mirror.io").is_err());
    }
}

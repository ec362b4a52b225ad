//! HTTP URLs that cannot leak a secret: they print without password or query.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::Url;

use super::query;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// An `http` or `https` URL without a fragment. Printing it leaves out the user, the password and the
/// query.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HttpUrl(Url);

impl HttpUrl {
    /// The whole URL, with its secrets. Never show or store it.
    pub fn expose(&self) -> &Url {
        &self.0
    }

    /// `host`, or `host:port` where the port is not the scheme's own.
    pub fn authority(&self) -> String {
        let host = self.0.host_str().unwrap_or_default();
        self.0.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
    }

    /// The name in a store or lock. A query may hold a token, so a hash stands for it.
    pub fn name(&self) -> String {
        match self.0.query() {
            Some(query) => format!("{self}?{}", query_hash(query)),
            None => self.to_string(),
        }
    }

    /// Whether its query may hold a token. See [`query`].
    pub fn has_token(&self) -> bool {
        self.0.query().is_some_and(query::has_token)
    }

    /// Whether it has a user, a password or a token.
    pub fn has_secret(&self) -> bool {
        !self.0.username().is_empty() || self.0.password().is_some() || self.has_token()
    }

    /// Whether only the hash of its query is known.
    pub fn is_withheld(&self) -> bool {
        self.0.query().is_some_and(query::is_withheld)
    }

    #[must_use]
    pub fn with_query(&self, query: Option<&str>) -> Self {
        let mut url = self.0.clone();
        url.set_query(query);
        Self(url)
    }

    /// The URL without its user and password.
    #[must_use]
    pub fn without_login(&self) -> Self {
        let mut url = self.0.clone();
        // Neither can fail on a URL that has a host.
        let _ = url.set_password(None);
        let _ = url.set_username("");
        Self(url)
    }

    /// The URL without its user and password, and with only the harmless parameters of its query.
    #[must_use]
    pub fn without_secrets(&self) -> Self {
        self.without_login().with_query(self.0.query().and_then(query::harmless_part).as_deref())
    }

    /// The path's last segment, decoded.
    pub fn basename(&self) -> String {
        let last = self.0.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        percent_decode_str(last).decode_utf8_lossy().into_owned()
    }

    /// Appends `path`, which is not yet percent-encoded, to this URL. The query stays.
    #[must_use]
    pub fn child(&self, path: &str) -> Self {
        let mut url = self.0.clone();
        // Object storage reads a bare `+` as a space.
        let path = path.trim_start_matches('/').replace('%', "%25").replace('+', "%2B");
        url.set_path(&format!("{}/{path}", self.0.path().trim_end_matches('/')));
        Self(url)
    }

    /// Appends a suffix such as `.asc` to the path. The query stays.
    #[must_use]
    pub fn with_suffix(&self, suffix: &str) -> Self {
        let mut url = self.0.clone();
        url.set_path(&format!("{}{suffix}", self.0.path()));
        Self(url)
    }

    /// Follows a relative or absolute URL from this one. A password stays only on its own origin.
    pub fn join(&self, href: &str) -> Result<Self> {
        let mut next: Self = self.0.join(href).map_err(|cause| bad_url(href, cause))?.as_str().parse()?;
        if next.same_origin(self) && next.0.username().is_empty() {
            // Neither can fail on a URL that has a host.
            let _ = next.0.set_username(self.0.username());
            let _ = next.0.set_password(self.0.password());
        }
        Ok(next)
    }

    pub fn same_origin(&self, other: &Self) -> bool {
        self.0.origin() == other.0.origin()
    }

    /// Whether it is `base`, or lies below it.
    pub fn is_below(&self, base: &Self) -> bool {
        let rest = self.0.path().strip_prefix(base.0.path().trim_end_matches('/'));
        self.same_origin(base) && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(url::Host::Ipv4(address)) => address.is_loopback(),
            Some(url::Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(url::Host::Domain("localhost")),
        }
    }

    /// Whether it is on the made-up host of [`OWN_URL`].
    pub fn is_own(&self) -> bool {
        is_own_url(self.0.as_str())
    }
}

/// The hash that replaces a query in a stored file's name.
pub fn query_hash(query: &str) -> String {
    format!("q={}", query::hash(query))
}

fn bad_url(text: &str, cause: impl fmt::Display) -> Error {
    // The text did not parse, so cut off all that may be a password or a query.
    let shown = text.rsplit('@').next().and_then(|rest| rest.split('?').next()).unwrap_or_default();
    Error::invalid(format!("`{}` is not a URL: {cause}", excerpt(shown, 200))).hint(
        if text.contains('@') && text.contains("://") {
            "write it as https://host/path; in a password, percent-encode @, /, # and %"
        } else {
            "write it as https://host/path"
        },
    )
}

impl FromStr for HttpUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut url = Url::parse(text.trim()).map_err(|cause| bad_url(text, cause))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(bad_url(text, "only http and https can be fetched"));
        }
        url.set_fragment(None);
        Ok(Self(url))
    }
}

impl fmt::Display for HttpUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.0.scheme(), self.authority(), self.0.path())
    }
}

impl fmt::Debug for HttpUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub fn is_url(text: &str) -> bool {
    text.split_once("://")
        .is_some_and(|(scheme, _)| ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known)))
}

/// The URLs of what lists name by their paths start with this. The host is made up, and is never asked.
pub const OWN_URL: &str = "https://local/";

pub fn is_own_url(url: &str) -> bool {
    url.starts_with(OWN_URL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_secret_is_in_a_name() {
        let link: HttpUrl = "https://me:secret@host.example:8443/a%20b?token=secret#top".parse().unwrap();
        assert_eq!(link.to_string(), "https://host.example:8443/a%20b");
        assert!(!link.name().contains("secret"));
        assert_ne!(link.name(), link.join("?token=other").unwrap().name());
        assert_eq!(link.basename(), "a b");
    }

    #[test]
    fn a_password_stays_on_its_origin() {
        let link: HttpUrl = "https://me:secret@host.example/a/".parse().unwrap();
        assert_eq!(link.join("https://host.example/b").unwrap().expose().password(), Some("secret"));
        for elsewhere in ["http://host.example/b", "//other.example/b"] {
            assert_eq!(link.join(elsewhere).unwrap().expose().password(), None);
        }
        assert_eq!(link.child("g++_1%3a2.deb").to_string(), "https://host.example/a/g%2B%2B_1%253a2.deb");
    }
}

//! Which proxy the environment names for a URL.

use std::fmt;

use hyper_util::client::proxy::matcher::Matcher;
use url::Url;

use crate::util::progress::Reporter;

/// One proxy from the environment.
pub struct Proxy {
    /// The proxy's URL, which may hold a password.
    pub url: Url,
    /// The environment variable that named the proxy, for messages.
    pub variable: String,
}

/// `the proxy http://host:3128 (HTTPS_PROXY)`
impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = &self.url[url::Position::BeforeHost..url::Position::AfterPort];
        write!(f, "the proxy {}://{address} ({})", self.url.scheme(), self.variable)
    }
}

impl Proxy {
    /// The hint for a 407.
    pub fn password_hint(&self) -> String {
        let variable = &self.variable;
        match self.url.username() {
            "" => format!(
                "put USER:PASSWORD@ before the host in {variable}; for NTLM or Kerberos, go through a local proxy such as px"
            ),
            _ => format!(
                "check the user and password in {variable}, where @, /, # and % must be percent-encoded"
            ),
        }
    }
}

/// The proxies for HTTP and HTTPS, and the hosts that `NO_PROXY` exempts.
pub struct Proxies {
    http: Option<Proxy>,
    https: Option<Proxy>,
    /// Matches all that `NO_PROXY` does not name.
    included: Matcher,
    /// The items of `NO_PROXY`, for the forms that `included` does not know.
    excluded: Vec<String>,
}

/// The name and value of the first spelling that is not empty.
fn variable(name: &str) -> Option<(String, String)> {
    [name.to_owned(), name.to_ascii_lowercase()]
        .into_iter()
        .find_map(|name| crate::util::text::variable(&name).map(|value| (name, value)))
}

impl Proxies {
    pub fn from_environment(reporter: &dyn Reporter) -> Self {
        let read = |name| {
            let (variable, value) = variable(name).or_else(|| variable("ALL_PROXY"))?;
            let url = Url::parse(&if value.contains("://") { value } else { format!("http://{value}") }).ok();
            let known = |url: &Url| {
                ["http", "https", "socks4", "socks4a", "socks5", "socks5h"].contains(&url.scheme())
            };
            // An `@` after the host shows a password with an unescaped `/` or `#`. The parsed host is then
            // wrong.
            let url = url.filter(|url| {
                known(url) && url.has_host() && !url[url::Position::BeforePath..].contains('@')
            });
            if url.is_none() {
                reporter.warn(&format!(
                    "{variable} is not used, since it is not an http, https or socks5 URL; in a password, percent-encode @, /, # and %"
                ));
            }
            Some(Proxy { url: url?, variable })
        };
        let excluded = variable("NO_PROXY").unwrap_or_default().1;
        Self {
            http: read("HTTP_PROXY"),
            https: read("HTTPS_PROXY"),
            excluded: excluded.split([',', ' ']).map(str::to_ascii_lowercase).collect(),
            included: Matcher::builder().all("proxy").no(excluded).build(),
        }
    }

    pub fn of(&self, url: &Url) -> Option<&Proxy> {
        let proxy = if url.scheme() == "https" { &self.https } else { &self.http }.as_ref()?;
        let address = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
        if self.excluded.iter().any(|item| item == "*" || *item == address) {
            return None;
        }
        self.included.intercept(&url.origin().ascii_serialization().parse().ok()?).map(|_| proxy)
    }
}

/// ` through the proxy …`, or nothing.
pub fn through(proxy: Option<&Proxy>) -> String {
    proxy.map(|proxy| format!(" through {proxy}")).unwrap_or_default()
}

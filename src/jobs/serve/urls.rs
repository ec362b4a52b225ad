//! Reads the parts of a request's URL, and the client's address, for the server's routes.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr};

use http::header;
use http::request::Parts;
use percent_encoding::percent_decode_str;

/// The path, decoded. A `+` stays a `+`.
pub fn path(request: &Parts) -> Cow<'_, str> {
    percent_decode_str(request.uri.path()).decode_utf8_lossy()
}

/// A value of the query, decoded. Media types are sent with a bare `+`, so it is not a space.
pub fn param<'a>(request: &'a Parts, name: &str) -> Option<Cow<'a, str>> {
    let value = |pair: &'a str| pair.strip_prefix(name)?.strip_prefix('=');
    Some(percent_decode_str(request.uri.query()?.split('&').find_map(value)?).decode_utf8_lossy())
}

/// A field of a form that a browser sent, where a `+` is a space; empty if there is none.
pub fn field(request: &Parts, name: &str) -> String {
    let mut fields = url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    fields.find(|(key, _)| key == name).map(|(_, value)| value.into_owned()).unwrap_or_default()
}

/// The scheme that the client used, which may be HTTPS to a proxy in front of this server.
pub fn scheme(request: &Parts, tls: bool) -> &'static str {
    let forwarded = request.headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    if tls || forwarded { "https" } else { "http" }
}

/// The `host[:port]` that the client asked for, if it is well formed.
pub fn host(request: &Parts) -> Option<&str> {
    let authority = request.uri.authority().map(http::uri::Authority::as_str);
    let host = authority.or_else(|| super::respond::header(&request.headers, &header::HOST));
    host.filter(|host| crate::model::reference::is_host(host))
}

/// The client's address, which `listener` attaches to each request.
pub fn peer(request: &Parts) -> IpAddr {
    request.extensions.get().copied().unwrap_or(Ipv4Addr::UNSPECIFIED.into())
}

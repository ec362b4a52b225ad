//! Translates between the URL of a deployer's source and the paths of the server.

use crate::model::reference::with_port;
use crate::model::url::HttpUrl;
use crate::store::names::file_path;

/// A URL's own path, decoded and with no slash at either end.
pub fn path_of(url: &str) -> Option<String> {
    let url: HttpUrl = url.parse().ok()?;
    let path = percent_encoding::percent_decode_str(url.expose().path()).decode_utf8_lossy();
    Some(path.trim_matches('/').to_owned())
}

/// The server's paths for a URL: its own path, and the one below `root` at which the server mirrors it.
pub fn server_paths(url: &str, root: &str) -> impl Iterator<Item = String> {
    let mirrored = file_path(url).map(|(path, _)| format!("{root}/{path}"));
    path_of(url).into_iter().chain(mirrored)
}

/// A URL that the server mirrors at `path`, which is what follows `/git/` or `/files/`. Such a path has no scheme, and
/// the server's lookups ignore it.
pub fn upstream_url(path: &str) -> String {
    let (host, rest) = path.split_once('/').unwrap_or((path, ""));
    let host = with_port(host);
    // A URL would drop the port that is its scheme's own.
    let scheme = if host.ends_with(":443") { "http" } else { "https" };
    format!("{scheme}://{host}/{rest}")
}

/// A path, and each end of it that starts after a slash. What precedes that may be the mirror's own address.
pub fn endings(path: &str) -> impl Iterator<Item = &str> {
    std::iter::once(path).chain(path.match_indices('/').map(|(slash, _)| &path[slash + 1..]))
}

//! Decides which names may leave the site in a report. Clients and clusters choose those names, so anything that
//! could be a login, a query or a message stays behind.

use crate::model::reference::Reference;

const LONGEST: usize = 400;

/// Whether `name` has only the characters of a host, a path and a version.
pub fn is_plain(name: &str) -> bool {
    // A Debian package's file name has its epoch's colon escaped.
    let name = name.replace("%3a", ":");
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-+~:/".contains(&byte);
    (1..=LONGEST).contains(&name.len()) && name.bytes().all(is_allowed)
}

/// Whether `name` is an image's reference and nothing more.
pub fn is_image(name: &str) -> bool {
    let before_digest = name.rsplit_once("@sha256:").map_or(name, |(before, _)| before);
    is_plain(before_digest) && name.parse::<Reference>().is_ok()
}

/// A record's name without its query. The store has only a hash of that, which could still confirm a guess.
pub fn without_query(name: &str) -> String {
    match name.split_once('?') {
        Some((url, _)) => format!("{url}?"),
        None => name.to_owned(),
    }
}

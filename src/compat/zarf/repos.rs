//! Turns Zarf's ways to name a Git repository into entries under `git:`.

use crate::kinds::git::schema::Git;
use crate::util::yaml::At;

/// Why a repository that is not at an HTTP URL is left out.
pub const NOT_HTTP: &str = "stowage fetches Git over HTTP or HTTPS; list its https:// URL under `git:`";

/// The refs that Zarf takes of a repository that is listed with none. `*` is all branches and all tags.
const EVERY_REF: [&str; 2] = ["HEAD", "*"];

/// Splits `URL@REF`. An `@` ahead of the path belongs to a login.
pub fn split_ref(address: &str) -> (&str, Option<&str>) {
    let host = address.find("://").map_or(0, |at| at + "://".len());
    let path = address[host..].find('/').map_or(address.len(), |at| host + at);
    match address[path..].find('@') {
        Some(at) => (&address[..path + at], Some(address[path + at + 1..].trim_start_matches('+'))),
        None => (address, None),
    }
}

/// The full name of a ref. To Zarf, what is neither a commit nor a full name is a tag.
pub fn full_name(name: &str) -> String {
    let is_commit = name.len() == 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_commit || name.starts_with("refs/") { name.to_owned() } else { format!("refs/tags/{name}") }
}

/// The entry for one ref of a repository, or for all of its branches and tags.
pub fn entry(line: u32, url: &str, asked: Option<String>) -> Git {
    let refs = asked.map_or_else(|| EVERY_REF.map(str::to_owned).into(), |asked| vec![asked]);
    Git {
        url: url.into(),
        refs: refs.into_iter().map(|name| At::new(line, name)).collect(),
        ..Git::default()
    }
}

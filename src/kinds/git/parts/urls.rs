//! Works out which repository or LFS server a URL in `.gitmodules` or `.lfsconfig` means, and how a client's
//! Git must rewrite that URL to reach the mirror.
//!
//! Those files are fetched content, which anybody may have written. So a login stays on its own origin.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use super::note::Note;
use crate::discover::gitops::as_https;
use crate::kinds::git::record;
use crate::model::reference::host_segment;
use crate::model::url::{HttpUrl, is_url};
use crate::store::Artifact;
use crate::store::names::file_path;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// What Git LFS appends to a repository's URL, after `.git`.
pub const LFS_SUFFIX: &str = "/info/lfs";

/// The HTTP or HTTPS URL that `written` means in the repository at `parent`. It has no login of its own, and
/// that of `parent` only if it is on the same origin.
pub fn resolve(parent: &HttpUrl, written: &str) -> Result<HttpUrl> {
    let is_relative = written.starts_with("./") || written.starts_with("../");
    let url = if is_relative { relative(parent, written) } else { absolute(written) };
    let url = url.ok_or_else(|| {
        // What stands before an `@` may be a password, and a query may be a token.
        let shown = written.rsplit('@').next().and_then(|rest| rest.split('?').next()).unwrap_or_default();
        Error::failed(format!("`{}` is not the URL of a server that can be mirrored", excerpt(shown, 200)))
    })?;
    parent.join(&url.to_string())
}

/// Git takes the parent's URL as a folder, and lets `..` take away even the host.
fn relative(parent: &HttpUrl, written: &str) -> Option<HttpUrl> {
    let parent = parent.to_string();
    let (scheme, rest) = parent.trim_end_matches('/').split_once("://")?;
    let mut steps = Vec::from_iter(rest.split('/'));
    for step in written.split('/') {
        match step {
            "" | "." => {}
            ".." => _ = steps.pop()?,
            _ => steps.push(step),
        }
    }
    absolute(&format!("{scheme}://{}", steps.join("/")))
}

/// An SSH URL stands for the HTTPS URL of the same host and path. `None` for a path on the author's disk.
fn absolute(written: &str) -> Option<HttpUrl> {
    if written.contains(|character: char| character.is_control() || "\"\\?#".contains(character)) {
        return None;
    }
    let written = written.replacen("git+ssh://", "ssh://", 1);
    let (start, rest) = written.split_once(':')?;
    let is_remote = !start.contains('/') && !rest.starts_with(':');
    let url: HttpUrl = is_remote.then(|| as_https(&written))?.parse().ok()?;
    Some(url.without_login())
}

/// The LFS server that Git LFS assumes for a repository.
pub fn default_lfs_server(repository: &HttpUrl) -> Result<HttpUrl> {
    let mut url = repository.expose().clone();
    url.set_path(&format!("{}.git{LFS_SUFFIX}", record::bare(repository.expose().path())));
    url.as_str().parse()
}

/// The LFS server that the `.lfsconfig` of the repository at `parent` names.
pub fn configured_lfs_server(parent: &HttpUrl, written: &str) -> Result<HttpUrl> {
    let url = resolve(parent, written).map_err(|error| error.context(".lfsconfig"))?;
    if is_url(written) { Ok(url) } else { default_lfs_server(&url) }
}

/// Where the mirror has the LFS server of an `.lfsconfig`, below `/git/`.
pub fn configured_lfs_path(written: &str) -> Option<String> {
    Some(file_path(&absolute(written)?.to_string())?.0.trim_end_matches('/').to_owned())
}

/// For each start of an absolute URL that these records' commits name: the path below `/git/` that must take
/// its place. One start covers a whole host, and so the relative URLs of nested submodules too.
pub fn rewrites(records: &[Artifact]) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    for note in records.iter().filter(|record| !record.superseded).filter_map(Note::of) {
        let written = note.submodules.iter().map(|submodule| &submodule.url).chain(&note.lfs_url);
        all.extend(written.filter_map(|url| rewrite(url)));
    }
    all
}

fn rewrite(written: &str) -> Option<(String, String)> {
    let url = absolute(written)?;
    let host = host_segment(&url.authority());
    let written = written.trim_end_matches('/');
    let path = url.expose().path().trim_matches('/');
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let start = written.strip_suffix(path).or(written.strip_suffix(&*decoded));
    Some(match start.filter(|start| start.ends_with(['/', ':'])) {
        Some(start) => (start.to_owned(), format!("{host}/")),
        None => (written.to_owned(), format!("{host}/{path}")),
    })
}

//! Reads a mirror list or a metalink: where a repository is, and which `repomd.xml` is current.

use super::{repomd, xml};
use crate::model::digest::Checksum;
use crate::model::url::HttpUrl;
use crate::util::error::{Error, Result};
use crate::util::text::{lines, looks_like_html};

/// How many mirrors are tried. A list may have hundreds, the best first.
const MAX_MIRRORS: usize = 12;

/// What a mirror list or a metalink says.
#[derive(Default)]
pub struct Mirrorlist {
    pub urls: Vec<HttpUrl>,
    /// The checksums that a current `repomd.xml` may have. If this is empty, any will do.
    pub checksums: Vec<Checksum>,
}

/// Reads either format. They are told apart by their content, since `mirrorlist:` and `metalink:` are each
/// used for both.
pub fn parse(text: &str, basearch: &str) -> Result<Mirrorlist> {
    let mut list = Mirrorlist::default();
    if looks_like_html(text.as_bytes()) {
        return Err(Error::failed("it looks like HTML, and not like a list of mirrors"));
    } else if text.trim_start().starts_with('<') {
        xml::walk(text, "metalink", |element| match element.name() {
            "url" => {
                list.urls.extend(element.text().strip_suffix(repomd::PATH).and_then(|url| url.parse().ok()))
            }
            "hash" => list.checksums.extend(repomd::checksum(element)),
            _ => {}
        })?;
    } else {
        list.urls
            .extend(lines(text).filter_map(|(_, line)| line.replace("$basearch", basearch).parse().ok()));
    }
    list.urls.truncate(MAX_MIRRORS);
    if list.urls.is_empty() {
        return Err(Error::failed(format!(
            "it names no HTTP or HTTPS mirror: {}",
            crate::util::wording::excerpt(text, 200)
        ))
        .hint("check the release and the architecture in its URL"));
    }
    Ok(list)
}

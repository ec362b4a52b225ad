//! An image as a list writes it.

use crate::plan::forms::{HasPaths, PathChange, PerArch, Short, keys};
use crate::plan::verify::Verify;
use crate::util::error::Result;
use crate::util::yaml::At;

keys! {
    /// A container image.
    Image {
        /// `[registry/]repository[:tag][@sha256:digest]`
        #[serde(rename = "ref")]
        reference: String,
        /// Takes the repository's tags that match, in place of one tag.
        tags: Option<Tags>,
        /// Other references to try in order. The image is also served under these names.
        alternates: Vec<At<String>>,
        /// The digest of the index or of a manifest.
        digest: PerArch,
        /// The SHA-1 of the tar that `crane pull --format=tarball` writes.
        sha1: PerArch,
        /// The SHA-1 of crane's legacy tar, which cannot be checked and is reported so.
        legacy_sha1: PerArch,
        /// When no source has the pinned bytes, take what the tag gives now, with a warning.
        allow_mismatch: bool,
        /// Only for these architectures, on purpose.
        arch: Vec<At<String>>,
        /// Also fetch the other platforms' manifests, so that the tag keeps upstream's digest.
        keep_digest: bool,
        /// Also fetch signatures, attestations and SBOMs.
        referrers: bool,
        verify: Option<Verify>,
        /// `upgrade` leaves its version as it is, as when a chart or a manifest dictates that.
        hold: bool,
    }
}

keys! {
    /// A choice among a repository's tags. With no key, it is every tag.
    Tags {
        /// A version range, such as `>=1.30`.
        semver: Option<String>,
        /// A regular expression that a tag must contain a match of.
        regex: Option<String>,
        /// Only this many, the highest versions first.
        latest: Option<u32>,
    }
}

impl Short for Image {
    fn from_short(reference: &str) -> Self {
        Self { reference: reference.into(), ..Self::default() }
    }

    fn short(&self) -> &str {
        &self.reference
    }
}

impl HasPaths for Image {
    fn each_path(&mut self, line: u32, change: PathChange<'_>) -> Result<()> {
        match &mut self.verify {
            Some(verify) => verify.each_path(line, change),
            None => Ok(()),
        }
    }
}

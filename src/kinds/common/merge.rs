//! Joins the wants that name the same thing.

use std::collections::BTreeMap;

use super::plan::{self, Plan, Want};
use super::scope::agree;
use crate::model::platform::Arch;
use crate::util::error::{Error, Origin, Result};

impl Plan {
    /// Sorts the wants and merges those that name the same thing. Pins that disagree are an error.
    pub fn merge_equal(&mut self) -> Result<()> {
        let sha1 = |first: Option<[u8; 20]>, second: Option<[u8; 20]>| {
            agree("sha1", first.map(hex::encode), second.map(hex::encode)).map(|_| first.or(second))
        };
        let image_key = |image: &plan::Image| {
            format!(
                "{}{}",
                image.reference.name(),
                image.tags.as_ref().map(|tags| format!(" {tags:?}")).unwrap_or_default()
            )
        };
        merge(&mut self.images, image_key, |kept, other| {
            kept.digest = agree("digest", kept.digest, other.digest)?;
            // crane's tar holds the reference as typed, so a SHA-1 goes with its spelling.
            if kept.typed == other.typed {
                kept.sha1 = sha1(kept.sha1, other.sha1)?;
            } else if kept.sha1.is_none() && other.sha1.is_some() {
                (kept.sha1, kept.typed) = (other.sha1, other.typed);
            }
            kept.legacy_sha1 = kept.legacy_sha1.or(other.legacy_sha1);
            kept.verify_key = agree("key", kept.verify_key.take(), other.verify_key)?;
            extend_new(&mut kept.alternates, other.alternates);
            kept.per_arch |= other.per_arch;
            kept.allow_mismatch |= other.allow_mismatch;
            kept.keep_digest |= other.keep_digest;
            kept.referrers |= other.referrers;
            Ok(())
        })?;
        merge(
            &mut self.files,
            |file| file.url.name(),
            |kept, other| {
                if kept.checksum.is_none() && kept.checksum_url.is_none() {
                    (kept.checksum_url, kept.checksum_of) = (other.checksum_url, other.checksum_of);
                }
                kept.checksum = agree("checksum", kept.checksum, other.checksum)?;
                kept.epirepo = agree("`epirepo:` path", kept.epirepo.take(), other.epirepo)?;
                extend_new(&mut kept.alternates, other.alternates);
                kept.allow_mismatch |= other.allow_mismatch;
                Ok(())
            },
        )?;
        // One URL has one content, whatever architecture it is listed for.
        for pair in self.files.windows(2).filter(|pair| pair[0].url == pair[1].url) {
            agree("checksum", pair[0].checksum, pair[1].checksum).map_err(|error| {
                let hint = "the URL is the same for both architectures; does it lack `${arch}`?";
                error.context(&pair[1].url).hint(hint).at(pair[1].origin.clone())
            })?;
        }
        merge(&mut self.charts, plan::Chart::label, |kept, other| {
            kept.sha256 = agree("sha256", kept.sha256, other.sha256)?;
            if kept.sources[0] != other.sources[0] {
                return Err(Error::invalid("two repositories give a chart of this name and version")
                    .hint("charts are served by name: keep one, or put the other under `alternates:`"));
            }
            extend_new(&mut kept.sources, other.sources);
            Ok(())
        })?;
        merge(
            &mut self.packages,
            // A URL prints without its query, which may be all that tells two apart.
            |package| match &package.spec {
                plan::PackageSpec::Named(pattern) => format!("{}/{pattern}", package.distro),
                plan::PackageSpec::Url(url, _) => format!("{}/{}", package.distro, url.name()),
            },
            |kept, other| {
                if let (plan::PackageSpec::Url(_, kept), plan::PackageSpec::Url(_, other)) =
                    (&mut kept.spec, other.spec)
                {
                    *kept = agree("sha256", *kept, other)?;
                }
                kept.no_deps &= other.no_deps;
                Ok(())
            },
        )?;
        let manifest_key = |manifest: &plan::Location| match manifest {
            plan::Location::Url(url) => url.name(),
            plan::Location::Path(path) => path.display().to_string(),
        };
        merge(&mut self.manifests, manifest_key, |_, _| Ok(()))
    }
}

fn merge<T>(
    wants: &mut Vec<Want<T>>,
    key: impl Fn(&T) -> String,
    join: impl Fn(&mut T, T) -> Result<()>,
) -> Result<()> {
    let mut merged: BTreeMap<(String, Arch), Want<T>> = BTreeMap::new();
    for want in std::mem::take(wants) {
        let key = (key(&want.item), want.arch);
        let Some(kept) = merged.get_mut(&key) else {
            merged.insert(key, want);
            continue;
        };
        let first: &Origin = &kept.origin;
        join(&mut kept.item, want.item)
            .map_err(|error| error.context(format!("{} (also at {first})", key.0)).at(want.origin))?;
        kept.components.extend(want.components);
        kept.only = kept.only.take().zip(want.only).map(|(first, second)| &first | &second);
    }
    wants.extend(merged.into_values());
    Ok(())
}

fn extend_new<T: PartialEq>(kept: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
}

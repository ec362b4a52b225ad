//! Gives the store's files and images the paths below `/epirepo/` at which Epiphany's nodes ask for them.

use std::collections::BTreeMap;

use crate::model::manifest::Descriptor;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::model::url::HttpUrl;
use crate::store::{Artifact, Kind};

/// What is served at each path below `/epirepo/`.
pub type Layout = BTreeMap<String, Item>;

/// What one path of the layout stands for.
pub enum Item {
    File(Descriptor),
    /// An image's position among the store's artifacts, and its manifest for the architecture.
    Image {
        at: usize,
        manifest: Descriptor,
    },
    /// The names of artifacts that differ, and would all have this path.
    Ambiguous(Vec<String>),
}

/// The paths of the current files and images for `arch`.
pub fn of(artifacts: &[Artifact], arch: Arch) -> Layout {
    // For each path, the artifacts that claim it: the claim's rank, the artifact's position and its content.
    let mut claims: BTreeMap<String, Vec<(u8, usize, &Descriptor)>> = BTreeMap::new();
    for (at, artifact) in artifacts.iter().enumerate().filter(|(_, a)| !a.superseded && a.suits(arch)) {
        let content = match artifact.kind {
            Kind::File => artifact.payload.as_ref(),
            Kind::Image => artifact.slot_for(arch).map(|slot| &slot.manifest),
            _ => None,
        };
        let Some(content) = content else { continue };
        // When paths clash, one that the list states wins over one made from a name, and that wins over one
        // made from an alternate source.
        let paths: Vec<(u8, String)> = match artifact.layout_path(arch) {
            Some(path) => vec![(0, path.to_owned())],
            None => {
                let names =
                    std::iter::once((1, &artifact.name)).chain(artifact.aliases.iter().map(|name| (2, name)));
                names.filter_map(|(rank, name)| Some((rank, path_of(artifact.kind, name)?))).collect()
            }
        };
        for (rank, path) in paths {
            claims.entry(path).or_default().push((rank, at, content));
        }
    }
    // The claims of the lowest rank get the path. Several of them are fine if they have the same content.
    let settle = |(path, mut claims): (String, Vec<(u8, usize, &Descriptor)>)| {
        let (best, at, content) = claims.iter().copied().min_by_key(|(rank, ..)| *rank)?;
        claims.retain(|(rank, ..)| *rank == best);
        let item = if claims.iter().any(|(.., other)| other.digest != content.digest) {
            Item::Ambiguous(claims.iter().map(|(_, at, _)| artifacts[*at].name.clone()).collect())
        } else if artifacts[at].kind == Kind::File {
            Item::File(content.bare())
        } else {
            Item::Image { at, manifest: content.bare() }
        };
        Some((path, item))
    };
    claims.into_iter().filter_map(settle).collect()
}

/// The path that Epiphany makes from a name: `files/BASENAME` or `images/NAME-TAG.tar`. An image with no tag
/// has none.
fn path_of(kind: Kind, name: &str) -> Option<String> {
    if kind == Kind::File {
        let name = name.parse::<HttpUrl>().ok()?.basename();
        return (!name.is_empty() && !name.contains('/')).then(|| format!("files/{name}"));
    }
    let image: Reference = name.parse().ok()?;
    Some(format!("images/{}-{}.tar", image.repository.rsplit('/').next()?, image.tag?))
}

//! Puts together an image's name that is split over several keys, as in `{registry: quay.io, repository:
//! team/app, tag: v1}`.
//!
//! Helm values and custom resources often do that, each with its own keys. The search for images in
//! Kubernetes manifests calls [`join`] on the fields of each map. It goes by the endings of the keys, so it
//! is a heuristic.

use std::collections::BTreeMap;

use super::words::{self, ImageHint, fold};
use crate::util::yaml::Node;

/// A named value: a map's entry, an environment variable or a flag.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub key: &'a str,
    pub text: &'a str,
    pub line: u32,
}

/// The parts that a chart's global values supply to an image that lacks them.
#[derive(Default)]
pub struct ChartDefaults {
    /// Wins over an image's own `registry`.
    forced_registry: String,
    registry: String,
    repository: String,
    /// The path that is put before a bare `name`.
    namespace: String,
    tag: String,
}

/// The node at a path such as `global.image.tag` in a chart's values.
pub fn lookup<'a>(values: &'a Node, path: &str) -> Option<&'a Node> {
    path.trim().split('.').try_fold(values, |node, key| node.get(key))
}

impl ChartDefaults {
    pub fn of_chart(values: &Node, app_version: &str) -> Self {
        let first = |paths: &[&str]| {
            let index = |path: &&str| lookup(values, path)?.text();
            paths.iter().filter_map(index).find(|text| !text.is_empty()).unwrap_or_default().to_owned()
        };
        let tag = first(&["global.image.tag", "global.imageTag", "global.tag", "defaultImageTag"]);
        Self {
            forced_registry: first(&["global.imageRegistry"]),
            registry: first(&[
                "global.image.registry",
                "global.registry",
                "global.hub",
                "imageRegistry",
                "defaultImageRegistry",
                "hub",
            ]),
            repository: first(&["global.image.repository"]),
            namespace: first(&["global.imageNamespace", "imageNamespace", "defaultImageRepository"]),
            tag: if tag.is_empty() { app_version.to_owned() } else { tag },
        }
    }
}

/// The part of an image reference that a key names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ImagePart {
    Registry,
    Repository,
    Image,
    Name,
    Tag,
    Version,
    Digest,
}

const ENDINGS: [(&str, ImagePart); 12] = [
    ("registry", ImagePart::Registry),
    ("hub", ImagePart::Registry),
    ("repository", ImagePart::Repository),
    ("repo", ImagePart::Repository),
    ("imagename", ImagePart::Image),
    ("image", ImagePart::Image),
    ("name", ImagePart::Name),
    ("tag", ImagePart::Tag),
    ("version", ImagePart::Version),
    ("digest", ImagePart::Digest),
    ("sha256", ImagePart::Digest),
    ("sha", ImagePart::Digest),
];

/// An image reference that was put together from several fields.
pub struct JoinedImage {
    pub text: String,
    pub line: u32,
    /// The positions of the fields that it was made from.
    pub fields: Vec<usize>,
    /// Whether its keys have a prefix, as `agentImage` has. It is then not the image of the map that holds
    /// it.
    pub prefixed: bool,
}

/// The fields whose keys differ only in the part that they name: `agentImage` and `agentImageTag`.
#[derive(Default)]
struct FieldGroup<'a> {
    parts: BTreeMap<ImagePart, (usize, Field<'a>)>,
    /// Whether any of the keys has `image` in it.
    named: bool,
}

/// Returns the images that are put together from `fields` and `defaults`. `parent` is the hint from the key
/// of the map that holds the fields.
pub fn join(fields: &[Field<'_>], parent: ImageHint, defaults: &ChartDefaults) -> Vec<JoinedImage> {
    let telling = |field: &Field<'_>| {
        words::speaks_of_images(field.key)
            || field.key.as_bytes().windows(4).any(|word| word.eq_ignore_ascii_case(b"repo"))
    };
    if parent < ImageHint::Named && !fields.iter().any(telling) {
        return Vec::new();
    }
    let mut groups: BTreeMap<String, FieldGroup<'_>> = BTreeMap::new();
    for (index, field) in fields.iter().enumerate() {
        let key = fold(field.key);
        let Some((stem, part)) = ENDINGS.iter().find_map(|(end, part)| Some((key.strip_suffix(end)?, *part)))
        else {
            continue;
        };
        let stem = stem.strip_suffix("image").unwrap_or(stem);
        let group = groups.entry(if stem == "default" { "" } else { stem }.to_owned()).or_default();
        group.named |= key.contains("image");
        if !field.text.is_empty() || !group.parts.contains_key(&part) {
            group.parts.insert(part, (index, *field));
        }
    }
    let groups = groups.iter();
    groups.filter_map(|(stem, group)| group.join(!stem.is_empty(), parent, defaults)).collect()
}

impl FieldGroup<'_> {
    fn text(&self, part: ImagePart) -> Option<&str> {
        self.parts.get(&part).map(|(_, field)| field.text.trim()).filter(|text| !text.is_empty())
    }

    fn join(&self, prefixed: bool, parent: ImageHint, defaults: &ChartDefaults) -> Option<JoinedImage> {
        // Whether the whole map describes one image, as the map under `image:` does.
        let own = parent >= ImageHint::Named && !prefixed;
        let some = |text: &'_ String| Some(text.clone()).filter(|text| !text.is_empty());
        let image = self.text(ImagePart::Image);
        let repository = self.text(ImagePart::Repository);
        let last = image.or(self.text(ImagePart::Name).filter(|_| own));
        let mut name = match (repository, last) {
            (Some(path), Some(last)) if image.is_none() && path.ends_with(&format!("/{last}")) => {
                path.to_owned()
            }
            (Some(path), Some(last)) if words::host(last).is_none() && !path.contains("://") => {
                format!("{}/{last}", path.trim_end_matches('/'))
            }
            (None, Some(last))
                if image.is_none() && !last.contains('/') && !defaults.namespace.is_empty() =>
            {
                format!("{}/{last}", defaults.namespace)
            }
            (None, Some(name)) | (Some(_), Some(name)) => name.to_owned(),
            (Some(name), None) if name == defaults.namespace => return None,
            (Some(name), None) => name.to_owned(),
            (None, None) if own && self.text(ImagePart::Tag).is_some() => some(&defaults.repository)?,
            (None, None) => return None,
        };
        let registry = some(&defaults.forced_registry)
            .or(self.text(ImagePart::Registry).map(str::to_owned))
            .or(some(&defaults.registry));
        if let Some(registry) = registry.filter(|_| words::host(&name).is_none() && !name.contains("://")) {
            name = format!("{}/{name}", registry.trim_end_matches('/'));
        }
        let hosted = words::host(&name).is_some_and(words::hosts_images);
        let version = self.text(ImagePart::Version).filter(|_| own || self.named || hosted);
        let stated = self.text(ImagePart::Tag).or(version).map(str::to_owned);
        let digest =
            self.text(ImagePart::Digest).or(stated.as_deref().filter(|tag| tag.starts_with("sha256:")));
        let expects_tag =
            own || self.parts.contains_key(&ImagePart::Tag) || (image.is_some() && repository.is_some());
        let tag = stated.clone().or(some(&defaults.tag).filter(|_| expects_tag && digest.is_none()));
        let plausible = match image {
            Some(_) => true,
            // Alone, `imageRepository` is a prefix, and a `name` is any name.
            None if tag.is_none() && digest.is_none() => own && repository.is_some(),
            None => own || self.named || hosted || (stated.is_some() && name.contains('/')),
        };
        let (_, has_tag, has_digest) = words::split(&name);
        let tag = tag.filter(|tag| has_tag.is_none() && has_digest.is_none() && !tag.starts_with("sha256:"));
        let digest =
            digest.filter(|_| has_digest.is_none() && !tag.as_ref().is_some_and(|tag| tag.contains('@')));
        name.extend(tag.map(|tag| format!(":{tag}")));
        name.extend(digest.map(|digest| format!("@sha256:{}", digest.trim_start_matches("sha256:"))));
        // If nothing was added to one field's text, the caller reads that field by itself.
        let whole = Some(name.as_str()) == last;
        let hint = if own && repository.is_some() && !name.contains("://") {
            ImageHint::Certain
        } else {
            ImageHint::Named
        };
        let naming = [ImagePart::Image, ImagePart::Repository, ImagePart::Name, ImagePart::Tag];
        let line =
            naming.iter().find(|part| self.text(**part).is_some()).map(|part| self.parts[part].1.line)?;
        (plausible && !whole && words::is_image(&name, hint)).then(|| JoinedImage {
            text: name,
            line,
            prefixed,
            fields: self.parts.values().map(|(index, _)| *index).collect(),
        })
    }
}

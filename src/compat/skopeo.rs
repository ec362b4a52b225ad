//! The YAML of `skopeo sync --src yaml`. It is one component, named after the file.

use super::reader::{Reader, child};
use crate::kinds::image::schema::{Image, Tags};
use crate::model::reference::is_registry;
use crate::plan::forms::{Entry, Short};
use crate::plan::list::{Component, List};
use crate::util::error::Result;
use crate::util::yaml::{self, At, Node, Value};

const SELECTIONS: &str = "images images-by-tag-regex images-by-semver";

/// Whether a document is skopeo's: a key at its top is a registry, and has one of the [`SELECTIONS`].
pub fn fits(document: &Node) -> bool {
    document.entries().iter().any(|(name, registry)| {
        is_registry(name.split('/').next().unwrap_or_default())
            && SELECTIONS.split(' ').any(|key| registry.get(key).is_some())
    })
}

pub fn read(document: &Node, reader: &mut Reader<'_>) -> Result<List> {
    let mut images = Vec::new();
    for (name, registry) in document.entries() {
        let lost = [
            ("credentials", "no secret is kept in a list; sign in with `docker login` or `skopeo login`"),
            ("cert-dir", "name the certificate authority in SSL_CERT_FILE"),
        ];
        reader.keys(registry, &format!("{SELECTIONS} tls-verify"), &lost)?;
        if let Some(At { line, value: false }) = reader.get(registry, "tls-verify")? {
            reader.pass_over(
                line,
                "`tls-verify: false`",
                "use --plain-http, or trust its certificate with SSL_CERT_FILE",
            );
        }
        let whole = |repository: &str| format!("{}/{}", name.trim().trim_end_matches('/'), repository.trim());
        let selection = |repository: &At<String>, tags| {
            let image = Image { reference: whole(repository), tags: Some(tags), ..Image::default() };
            Entry::new(repository.line, image)
        };
        for (repository, listed) in reader.entries(child(registry, "images"))? {
            // To skopeo, a repository with no tags listed means all of its tags.
            if matches!(&listed.value, Value::Null)
                || matches!(&listed.value, Value::List(tags) if tags.is_empty())
            {
                images.push(selection(repository, Tags::default()));
            }
            for tag in yaml::from_node::<Vec<At<String>>>(listed, reader.file)? {
                // An item with a colon is a digest.
                let mark = if tag.contains(':') { '@' } else { ':' };
                images.push(Entry::new(
                    tag.line,
                    Image::from_short(&format!("{}{mark}{}", whole(repository), *tag)),
                ));
            }
        }
        for (repository, regex) in reader.entries(child(registry, "images-by-tag-regex"))? {
            let regex = Some(yaml::from_node(regex, reader.file)?);
            images.push(selection(repository, Tags { regex, ..Tags::default() }));
        }
        for (repository, range) in reader.entries(child(registry, "images-by-semver"))? {
            let semver = Some(yaml::from_node(range, reader.file)?);
            images.push(selection(repository, Tags { semver, ..Tags::default() }));
        }
    }
    let component = Component { images, ..Component::default() };
    Ok(List { components: [(crate::compat::files::stem(reader.file), component)].into(), ..List::default() })
}

//! `--epiphany-manifest`: chooses components by the features that an Epiphany cluster's `manifest.yml` turns
//! on. Each of Epiphany's features is read as a component of the same name.

use std::collections::BTreeSet;
use std::path::Path;

use super::{DEFAULT, PACKAGES};
use crate::compat::reader::{Reader, child};
use crate::plan::list::{Lists, MAX_SIZE};
use crate::util::error::{Origin, Result};
use crate::util::yaml::{self, Duplicates, Node};

/// The components of `lists` that the cluster needs. There is at least one.
pub fn features(path: &Path, lists: &Lists) -> Result<Vec<String>> {
    let text = crate::util::text::read(path, MAX_SIZE)?;
    let file = path.display().to_string();
    let documents: Vec<Node> = yaml::documents(&text, &file, Duplicates::Keep).collect::<Result<_>>()?;
    let find = |kind: &str| {
        documents.iter().rfind(|document| document.text_at("kind") == Some(kind)).ok_or_else(|| {
            Origin::new(&*file, 0)
                .invalid(format!("there is no `kind: {kind}` document"))
                .hint("name the manifest.yml that epicli writes into the cluster's build folder")
        })
    };
    let cluster = find("epiphany-cluster")?;
    let listed: BTreeSet<&String> =
        lists.sources.iter().flat_map(|source| source.list.components.keys()).collect();
    // A manifest older than 2.0.1 has no feature mappings, and Epiphany's tool fetches everything for it.
    let version = cluster.text_at("version").and_then(|text| {
        let numbers =
            text.trim().split('.').map(|part| part.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
        numbers.collect::<Option<Vec<u32>>>()
    });
    let mut wanted = BTreeSet::from([DEFAULT.to_owned(), PACKAGES.to_owned()]);
    if version.is_some_and(|version| version < vec![2, 0, 1]) {
        wanted.extend(listed.iter().copied().cloned());
    } else {
        let mut unused = Vec::new();
        let reader = Reader::new(&file, &mut unused);
        let mappings = child(child(find("configuration/feature-mappings")?, "specification"), "mappings");
        let specification = child(cluster, "specification");
        // In this file a "component" is a kind of machine. The mappings give each kind its features, which
        // are needed if the cluster has at least one such machine.
        for (name, machines) in reader.entries(child(specification, "components"))? {
            if reader.get::<u32>(machines, "count")? > 0 {
                wanted.extend(reader.get::<Vec<String>>(mappings, name)?);
            }
        }
        if reader.get(child(specification, "cloud"), "k8s_as_cloud_service")? {
            wanted.insert("k8s-as-cloud-service".into());
        }
    }
    // A feature with nothing to download has no component in the lists.
    wanted.retain(|feature| listed.contains(feature));
    if wanted.is_empty() {
        return Err(Origin::new(&*file, cluster.line)
            .invalid("the lists have nothing for the features that this cluster turns on")
            .hint("give Epiphany's requirements folder with -r"));
    }
    Ok(wanted.into_iter().collect())
}

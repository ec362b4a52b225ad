//! The part of a report that says what the site's clusters use, from their notes in the store.

use std::collections::HashSet;

use super::document::{FollowedSource, Held, ReportedCluster, RunningImage, SiteReport};
use super::names;
use crate::discover::cluster::{UsedImage, UsedSource};
use crate::jobs::serve::misses::answering_image;
use crate::model::reference::{DOCKER_HUB, Reference, is_registry, with_port};
use crate::needs::answering;
use crate::needs::clusters::Clusters;
use crate::store::{Artifact, View};
use crate::util::wording::timestamp;

/// Fills in `clusters`, `running` and `sources`, and counts the names that are withheld.
pub fn add(report: &mut SiteReport, clusters: &Clusters, view: &View) {
    let mirrored = view.artifacts.iter().filter(|record| !record.pushed).filter_map(Artifact::reference);
    let upstreams = HashSet::from_iter(mirrored.map(|name| name.registry).chain([DOCKER_HUB.to_owned()]));
    for (cluster, note) in &clusters.notes {
        report.clusters.get_or_insert_default().push(ReportedCluster {
            name: cluster.clone(),
            synced: timestamp(note.time()).to_string(),
            arches: note.usage.node_arches.clone(),
            whole: note.usage.is_whole(),
        });
        for image in &note.usage.images {
            match running(cluster, image, view, &upstreams) {
                Some(image) => report.running.push(image),
                None => report.withheld += 1,
            }
        }
        for source in &note.usage.sources {
            match followed(cluster, source) {
                Some(source) => report.sources.push(source),
                None => report.withheld += 1,
            }
        }
    }
}

/// `None` if the image's name is not well formed. `upstreams` are the registries that are surely not the mirror.
fn running(
    cluster: &str,
    image: &UsedImage,
    view: &View,
    upstreams: &HashSet<String>,
) -> Option<RunningImage> {
    let written = image.name.parse::<Reference>().ok().filter(|_| names::is_image(&image.name))?;
    let may_be_mirror = !upstreams.contains(&written.registry);
    let record = if may_be_mirror {
        answering::image(view, &image.name).first().map(|position| &view.artifacts[*position])
    } else {
        answering_image(view, &written.repository, Some(&written.registry), &written.selector())
    };
    let (held, name) = match record {
        Some(record) if record.pushed => (Held::Pushed, written.clone()),
        Some(record) => (Held::Mirrored, Reference { digest: written.digest, ..renamed(&written, record) }),
        None if may_be_mirror => (Held::No, without_mirror(&written)),
        None => (Held::No, written.clone()),
    };
    Some(RunningImage {
        cluster: cluster.into(),
        name: name.to_string(),
        written: (name != written).then(|| written.to_string()),
        how: image.how,
        held,
        arches: image.arches.clone(),
        builds: image.builds.clone(),
        users: image.users.iter().filter(|user| names::is_plain(user)).cloned().collect(),
    })
}

/// The record's own name, which a list has, for an image that a pod names in another way.
fn renamed(written: &Reference, record: &Artifact) -> Reference {
    match record.reference() {
        Some(own) if written.digest.is_none() && own.tag.is_some() => own,
        Some(own) => Reference { tag: written.tag.clone(), ..own },
        None => written.clone(),
    }
}

/// `quay.io/team/app:1` for `mirror.example/quay.io/team/app:1`. Any other name stays as it is.
fn without_mirror(written: &Reference) -> Reference {
    match written.repository.split_once('/').map(|(host, path)| (with_port(host), path)) {
        Some((registry, path)) if is_registry(&registry) => {
            Reference { registry, repository: path.into(), ..written.clone() }
        }
        _ => written.clone(),
    }
}

/// `None` if the source's URL is not well formed. A version that is not, such as a range, is left out.
fn followed(cluster: &str, source: &UsedSource) -> Option<FollowedSource> {
    let (url, version) = match source {
        UsedSource::Chart { repository, name, version, resolved, .. } => {
            (format!("{}/{name}", repository.trim_end_matches('/')), resolved.clone().or(version.clone()))
        }
        UsedSource::Artifact { url, tag, digest, .. } => {
            (url.clone(), digest.map(|digest| digest.to_string()).or(tag.clone()))
        }
        UsedSource::Git { url, reference, commit, .. } => {
            (url.clone(), commit.clone().or(Some(reference.clone())))
        }
        UsedSource::File { url, .. } => (url.clone(), None),
    };
    let version = version.filter(|version| names::is_plain(version));
    names::is_plain(&url).then(|| FollowedSource { cluster: cluster.into(), url, version, how: source.how() })
}

//! Which builds the clusters run, by their notes.
//!
//! A cluster *runs* a build if a pod has it. It *may run* any other record that its note keeps: what a template or an
//! old revision names, and the build that a running pod's tag has moved on to.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use serde::Serialize;

use super::Clusters;
use super::lookup::Lookup;
use crate::discover::cluster::{How, UsedImage};
use crate::model::platform::Arch;
use crate::store::View;

/// What the clusters do with one view's records. The default knows of no cluster.
#[derive(Default)]
pub struct Runs<'a> {
    /// By the record's position in the view, each use with the architectures of its nodes. Empty if they are unknown.
    uses: HashMap<usize, Vec<(ClusterUse, &'a BTreeSet<Arch>)>>,
    knows_a_cluster: bool,
    pub not_held: Vec<NotHeld<'a>>,
}

/// One cluster's use of one build.
#[derive(Clone, Debug, Serialize)]
pub struct ClusterUse {
    pub cluster: String,
    /// False if the cluster only may run it.
    pub running: bool,
    /// One of the objects that use it, as `Kind/namespace/name`.
    pub user: String,
}

/// An image of which a cluster runs a build that the store does not have.
#[derive(Serialize)]
pub struct NotHeld<'a> {
    pub cluster: &'a str,
    pub image: &'a str,
}

impl<'a> Runs<'a> {
    pub fn new(clusters: &'a Clusters, view: &'a View) -> Self {
        if clusters.notes.is_empty() {
            return Self::default();
        }
        let mut runs = Self { knows_a_cluster: true, ..Self::default() };
        let lookup = Lookup::new(view);
        for (cluster, note) in &clusters.notes {
            for image in
                note.usage.images.iter().filter(|image| matches!(image.how, How::Running | How::Sandbox))
            {
                runs.add_running(cluster, image, &lookup);
            }
        }
        for kept in clusters.kept(view) {
            let cluster_use =
                ClusterUse { cluster: kept.cluster.into(), running: false, user: kept.user.into() };
            let arches = &clusters.notes[kept.cluster].usage.node_arches;
            runs.uses.entry(kept.position).or_default().push((cluster_use, arches));
        }
        runs
    }

    fn add_running(&mut self, cluster: &'a str, image: &'a UsedImage, lookup: &Lookup<'_>) {
        let mut records_of_builds =
            Vec::from_iter(image.builds.iter().map(|build| lookup.build(build).to_vec()));
        // A pod that has not started yet will run what its name stands for now.
        if records_of_builds.is_empty() {
            records_of_builds.push(lookup.image(&image.name, &[]));
        }
        if records_of_builds.iter().any(Vec::is_empty) {
            self.not_held.push(NotHeld { cluster, image: &image.name });
        }
        let user = image.users.first().map_or("a node", String::as_str);
        for position in records_of_builds.into_iter().flatten() {
            let cluster_use = ClusterUse { cluster: cluster.into(), running: true, user: user.into() };
            self.uses.entry(position).or_default().push((cluster_use, &image.arches));
        }
    }

    pub fn knows_a_cluster(&self) -> bool {
        self.knows_a_cluster
    }

    /// Each cluster's strongest use of a record's build for `arches`. A build with none suits every node.
    pub fn of(&self, position: usize, arches: &BTreeSet<Arch>) -> Vec<ClusterUse> {
        let mut found = Vec::new();
        for (cluster_use, of_nodes) in self.uses.get(&position).into_iter().flatten() {
            if arches.is_empty() || of_nodes.is_empty() || !arches.is_disjoint(of_nodes) {
                found.push(cluster_use.clone());
            }
        }
        found.sort_by(|left, right| left.cluster.cmp(&right.cluster).then(right.running.cmp(&left.running)));
        found.dedup_by(|later, first| later.cluster == first.cluster);
        found
    }
}

impl fmt::Display for ClusterUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", if self.running { "runs" } else { "may run" }, self.cluster)
    }
}

//! What a folder of lists has already, so that `init` adds nothing twice.

use std::path::Path;

use super::Cluster;
use crate::compat::{self, Loader};
use crate::discover::rancher::Distribution;
use crate::plan::list::{Component, Lists};
use crate::plan::want::Selection;
use crate::util::error::{Error, Origin, Result};

/// The lists in one folder. There may be none.
pub struct Site {
    pub lists: Lists,
    /// The version of Kubernetes that the lists give, if any. It is an error if they do not resolve.
    pub kubernetes: Result<Option<String>>,
}

/// A line of the site that names a distribution of Kubernetes, such as `k3s: v1.34.3+k3s1`.
pub struct StatedCluster<'a> {
    pub component: &'a str,
    /// `None` for kubeadm.
    pub rancher: Option<Distribution>,
    version: &'a str,
    origin: Origin,
}

impl StatedCluster<'_> {
    fn key(&self) -> &'static str {
        self.rancher.map_or("kubeadm", Distribution::name)
    }
}

impl Site {
    /// Fails if a list cannot be read, since it may have any component.
    pub fn read(folder: &Path) -> Result<Self> {
        let mut lists = Lists::default();
        if folder.exists() && !compat::read_folder(folder, &mut lists)? {
            lists.load_children(folder, |_| false)?;
        }
        let kubernetes = lists.plan(&Selection::default()).map(|plan| plan.kubernetes.highest);
        Ok(Self { lists, kubernetes })
    }

    pub fn is_new(&self) -> bool {
        self.lists.sources.is_empty()
    }

    pub fn version(&self) -> Option<&str> {
        self.kubernetes.as_ref().ok()?.as_deref()
    }

    /// Each place where a component is written.
    fn blocks(&self, name: &str) -> Vec<&Component> {
        self.lists.sources.iter().filter_map(|source| source.list.components.get(name)).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        !self.blocks(name).is_empty()
    }

    pub fn has_packages(&self, name: &str, distro: &str) -> bool {
        self.blocks(name).into_iter().flat_map(Component::distros).any(|own| own == distro)
    }

    pub fn has_distro(&self, distro: &str) -> bool {
        self.lists.sources.iter().any(|source| source.list.distros.contains_key(distro))
    }

    pub fn clusters(&self) -> Vec<StatedCluster<'_>> {
        let mut stated = Vec::new();
        for source in &self.lists.sources {
            for (component, block) in &source.list.components {
                let kubeadm = block.kubeadm.iter().map(|entry| (None, &entry.value, entry.line));
                let k3s = block.k3s.iter().map(|entry| (Some(Distribution::K3s), &entry.value, entry.line));
                let rke2 =
                    block.rke2.iter().map(|entry| (Some(Distribution::Rke2), &entry.version, entry.line()));
                for (rancher, version, line) in kubeadm.chain(k3s).chain(rke2) {
                    stated.push(StatedCluster { component, rancher, version, origin: source.at(line) });
                }
            }
        }
        stated
    }

    /// Fails if the site has another distribution or version of Kubernetes than `asked`.
    pub fn refuse_other_than(&self, asked: &Cluster) -> Result<()> {
        let key = asked.key();
        let version = asked.version();
        let stated = self.clusters();
        // The line may have a variable, or spell the version otherwise. Then only the plan tells.
        let is_planned = self.version() == Some(version.as_str());
        if stated.iter().any(|own| own.key() == key && (is_planned || own.version == version)) {
            return Ok(());
        }
        if let Some(own) = stated.first() {
            let message = format!("this site has `{}: {}`, and `init` only adds", own.key(), own.version);
            let hint = format!(
                "to move to {version}, make this line `{key}: {version}`; for a second cluster, name another folder"
            );
            return Err(own.origin.invalid(message).hint(hint));
        }
        match self.version() {
            Some(own) if !is_planned => Err(Error::invalid(format!(
                "this site lists Kubernetes {own}, and `init` only adds"
            ))
            .hint(format!("to move to {version}, take those entries out first; or name another folder"))),
            _ => Ok(()),
        }
    }
}

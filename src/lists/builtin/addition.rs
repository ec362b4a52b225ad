//! Decides what `init` adds to a site: the chosen part of the catalogue, less all that the site has.
//!
//! A site that has lists gets Kubernetes and its runtime only if they are asked for. An add-on then depends on
//! the cluster that the site has, whichever component holds that.

use std::collections::BTreeSet;

use super::site::Site;
use super::{Choice, Cluster, KUBERNETES, NODE, RUNTIME};
use crate::plan::components::Components;
use crate::plan::list::Lists;
use crate::util::error::{Error, Result};

/// The part of the catalogue that a site gets.
pub struct Addition<'a> {
    site: &'a Site,
    choice: &'a Choice,
    /// The components that are added.
    pub components: BTreeSet<&'a str>,
    /// The components that get packages, each with the distro of those.
    pub packages: BTreeSet<(&'a str, &'a str)>,
    /// The components that were asked for or are depended on, and that stay as the site has them.
    pub kept: BTreeSet<&'a str>,
}

impl<'a> Addition<'a> {
    /// Fails for an unknown name, and if the site has another Kubernetes than the chosen one.
    pub fn new(catalogue: &'a Lists, site: &'a Site, choice: &'a Choice) -> Result<Self> {
        let components = Components::new(&catalogue.sources)?;
        // This refuses an unknown component.
        components.closure(&choice.components)?;
        let defined = catalogue.sources.iter().flat_map(|source| source.list.distros.keys());
        let distros = Vec::from_iter(defined.map(String::as_str));
        if let Some(unknown) = choice.distros.iter().find(|name| !distros.contains(&name.as_str())) {
            return Err(Error::unknown("distro", unknown, distros));
        }
        if let Some(cluster) = &choice.cluster {
            site.refuse_other_than(cluster)?;
        }
        let mut addition = Self {
            site,
            choice,
            components: BTreeSet::new(),
            packages: BTreeSet::new(),
            kept: BTreeSet::new(),
        };
        addition.choose_components(&components);
        addition.choose_packages(&components);
        if addition.components.contains(NODE) && addition.packages.iter().all(|(name, _)| *name != NODE) {
            return Err(Error::invalid(
                "the component `node` has only packages, and this site has none of its distros",
            )
            .hint("name one with --distro"));
        }
        Ok(addition)
    }

    pub fn is_for_new_site(&self) -> bool {
        self.site.is_new()
    }

    /// The cluster that was asked for by its version, if it is added.
    pub fn cluster(&self) -> Option<&Cluster> {
        self.choice.cluster.as_ref().filter(|_| self.components.contains(KUBERNETES))
    }

    /// Whether a distro's repositories are added.
    pub fn adds_distro(&self, distro: &str) -> bool {
        !self.site.has_distro(distro) && self.packages.iter().any(|(_, own)| *own == distro)
    }

    /// What an added component depends on where the catalogue says `name`, if anything.
    pub fn dependency<'n>(&'n self, name: &'n str) -> Option<&'n str> {
        let is_there = |name: &str| self.site.has(name) || self.components.contains(name);
        if is_there(name) {
            return Some(name);
        }
        let stated = self.site.clusters().first().map(|cluster| cluster.component);
        stated.or(is_there(KUBERNETES).then_some(KUBERNETES))
    }

    fn is_named(&self, name: &str) -> bool {
        self.choice.components.iter().any(|own| own == name)
    }

    /// Whether the cluster is one of k3s or RKE2, which have a runtime of their own.
    fn has_own_runtime(&self) -> bool {
        matches!(self.choice.cluster, Some(Cluster::Rancher(_)))
            || self.site.clusters().iter().any(|cluster| cluster.rancher.is_some())
    }

    /// Whether the site's own stands for this component.
    fn is_in_site(&self, name: &str) -> bool {
        if name != KUBERNETES {
            return self.site.has(name);
        }
        let is_listed_by_hand = self.site.has(name) || self.site.version().is_some();
        !self.site.clusters().is_empty() || (is_listed_by_hand && self.choice.cluster.is_none())
    }

    /// Whether the component `user` brings its dependency `name` along.
    fn brings(&self, user: &str, name: &str) -> bool {
        match name {
            KUBERNETES => self.site.is_new(),
            RUNTIME => !self.has_own_runtime() && (self.site.is_new() || user == KUBERNETES),
            _ => true,
        }
    }

    fn choose_components(&mut self, catalogue: &Components<'a>) {
        let is_asked = |name: &&str| match *name {
            _ if self.is_named(name) => true,
            KUBERNETES if self.choice.cluster.is_some() => true,
            NODE if !self.choice.distros.is_empty() => true,
            RUNTIME if self.has_own_runtime() => false,
            _ => self.choice.is_whole(),
        };
        let mut open: Vec<&'a str> = catalogue.blocks.keys().copied().filter(is_asked).collect();
        while let Some(name) = open.pop() {
            if self.is_in_site(name) {
                self.kept.insert(name);
            } else if self.components.insert(name) {
                for &(_, block) in &catalogue.blocks[name] {
                    let needs = block.depends_on.iter().map(|need| need.value.as_str());
                    open.extend(needs.filter(|need| self.brings(name, need)));
                }
            }
        }
    }

    fn choose_packages(&mut self, catalogue: &Components<'a>) {
        for (&name, blocks) in &catalogue.blocks {
            for &(_, block) in blocks {
                for distro in block.distros() {
                    if self.wants_packages(name, distro) && !self.site.has_packages(name, distro) {
                        self.packages.insert((name, distro));
                        self.kept.remove(name);
                    }
                }
            }
        }
    }

    /// A named distro is for all the site's components, and an added component is for all the site's distros.
    fn wants_packages(&self, name: &str, distro: &str) -> bool {
        let is_added = self.components.contains(name);
        let takes_all = self.choice.is_whole() || (self.site.is_new() && self.choice.distros.is_empty());
        if takes_all || self.choice.distros.iter().any(|own| own == distro) {
            return is_added || self.site.has(name);
        }
        is_added && self.site.has_distro(distro) && (name != NODE || self.is_named(NODE))
    }
}

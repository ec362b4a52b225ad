//! A *list* is a file in which the user says what to mirror. This is its content as it is written, before
//! variables are filled in.
//!
//! The readers of all formats, other tools' lists included, yield these types, and the JSON Schema is made
//! from them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::forms::{Entry, HasPaths, PathChange, Short, keys};
use super::left_out::LeftOut;
use super::verify::VerifyRule;
use crate::discover::argo_settings::ArgoSettings;
use crate::discover::scan::PathRule;
use crate::discover::scan::operators::Operator;
use crate::kinds::chart::schema::Chart;
use crate::kinds::file::schema::File;
use crate::kinds::git::schema::Git;
use crate::kinds::image::schema::Image;
use crate::kinds::package::schema::{Distro, Package};
use crate::kinds::wheel::schema::Wheels;
use crate::model::platform::Arch;
use crate::util::error::{Origin, Result};
use crate::util::yaml::{At, Node};

keys! {
    /// A stowage requirements list.
    List {
        /// The architectures to fetch when `--arch` is not given.
        architectures: Vec<At<String>>,
        /// Places to try first, by the prefix of an image or URL; `*` matches all.
        mirrors: BTreeMap<String, Vec<At<String>>>,
        /// Values for `${name}` in every component.
        vars: BTreeMap<String, At<String>>,
        /// What to fetch, in named groups. Components of one name merge.
        components: BTreeMap<String, Component>,
        /// The places behind the air gap, each with its part of the lists. `--site` chooses one.
        sites: BTreeMap<String, At<SiteEntry>>,
        /// The repositories that packages come from.
        distros: BTreeMap<String, At<Distro>>,
        /// What operators start, although no manifest names it.
        operators: Vec<At<Operator>>,
        /// Which fields of custom resources hold an image, and which do not.
        rules: Vec<At<PathRule>>,
        /// Who must have signed the images and OCI charts that match.
        verify: Vec<At<VerifyRule>>,
        /// The path or URL of a Sigstore trusted_root.json that replaces the built-in one.
        trusted_root: Option<At<String>>,
        /// The ecosystems, such as Go and Debian, whose databases of advisories `audit` is to use.
        advisories: Vec<At<String>>,
        /// Findings that preflight or audit shows but does not fail on.
        waivers: Vec<At<Waiver>>,
        /// What another tool's list needs and no entry fetches. `stowage convert` writes this.
        left_out: Vec<At<LeftOut>>,
    }
}

keys! {
    /// A group of artifacts that are installed together.
    Component {
        /// Components that `--component` brings along with this one.
        depends_on: Vec<At<String>>,
        /// Only for these architectures, on purpose.
        arch: Vec<At<String>>,
        /// Values for `${name}` in this component.
        vars: BTreeMap<String, At<String>>,
        /// A version of Kubernetes, which stands for all that its kubeadm needs.
        kubeadm: Vec<At<String>>,
        /// A release of k3s, which stands for its images, program and installer.
        k3s: Vec<At<String>>,
        /// A release of RKE2, which stands for its images, program and installer.
        rke2: Vec<Entry<Rke2>>,
        images: Vec<Entry<Image>>,
        files: Vec<Entry<File>>,
        charts: Vec<At<Chart>>,
        git: Vec<Entry<Git>>,
        wheels: Vec<Entry<Wheels>>,
        /// Packages, by the name of their distro.
        packages: BTreeMap<String, Vec<Entry<Package>>>,
        /// Paths or URLs of manifests whose images and sources are needed too.
        manifests: Vec<At<String>>,
        /// What Argo CD knows and the manifests do not say.
        argocd: ArgoSettings,
    }
}

keys! {
    /// One place behind the air gap. Its name is the label of its bundles.
    SiteEntry {
        /// The components that it runs, with all that they depend on; by default, all.
        components: Vec<At<String>>,
        /// The architectures of its nodes; by default, those of the lists.
        arch: Vec<At<String>>,
        /// The distros of its nodes; by default, all.
        distros: Vec<At<String>>,
        /// Values for `${NAME}` in its manifests, as `--set` gives them.
        set: BTreeMap<String, At<String>>,
        /// The version of Kubernetes that its charts are rendered for; by default, that of its components.
        kube_version: Option<At<String>>,
    }
}

keys! {
    /// A release of RKE2.
    Rke2 {
        /// Its tag, such as v1.34.3+rke2r1.
        version: String,
        /// As in RKE2's config.yaml: canal (the default), calico, cilium, flannel or none, and also multus.
        cni: Vec<At<String>>,
        /// The release's other image lists that the cluster needs, such as traefik, vsphere or harvester.
        addons: Vec<At<String>>,
    }
}

impl Short for Rke2 {
    fn from_short(version: &str) -> Self {
        Self { version: version.into(), ..Self::default() }
    }

    fn short(&self) -> &str {
        &self.version
    }
}

keys! {
    /// A finding to let pass.
    Waiver {
        /// A glob over the finding's name; with `audit`, over the artifact's.
        #[serde(rename = "match", deserialize_with = "not_blank")]
        #[schemars(with = "String")]
        pattern: Option<String>,
        /// Makes it a waiver for `stowage audit`: an advisory's id, not-looked-into, unknown-severity or old-database.
        audit: Option<At<String>>,
        /// With `audit`, a glob over the package's name.
        #[serde(deserialize_with = "not_blank")]
        package: Option<At<String>>,
        /// With `audit`, the last day on which it holds, as YYYY-MM-DD.
        until: Option<At<String>>,
        /// Why it is acceptable.
        reason: String,
        /// Only for these architectures.
        arch: Vec<At<String>>,
    }
}

/// Reads a key that may be left out, but not left blank: a waiver would then cover more than was meant.
fn not_blank<'de, D, T>(deserializer: D) -> std::result::Result<Option<T>, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de>,
{
    T::deserialize(deserializer).map(Some)
}

/// The largest list that is read.
pub const MAX_SIZE: u64 = 16 << 20;

/// One file's content, in whatever format it was written.
#[derive(Clone, Debug)]
pub struct Source {
    /// Its path, for messages; relative paths in it start from its folder.
    pub file: Arc<str>,
    /// The architecture whose folder it is in.
    pub arch: Option<Arch>,
    pub list: List,
}

impl Source {
    pub fn at(&self, line: u32) -> Origin {
        Origin::new(self.file.clone(), line)
    }
}

/// All the lists that one command was given.
#[derive(Clone, Debug, Default)]
pub struct Lists {
    pub sources: Vec<Source>,
    /// What a reader could not carry over and no client needs, each with its place.
    pub warnings: Vec<(Origin, String)>,
    /// The files that `upgrade` may edit: those on disk that have nothing in another tool's format.
    pub editable: BTreeSet<Arc<str>>,
}

/// Each of these methods takes the component apart with no `..`, so the compiler asks it about a new section.
impl Component {
    /// Adds all that another block of the same name has.
    pub fn absorb(&mut self, other: Self) {
        let Self {
            depends_on,
            arch,
            vars,
            kubeadm,
            k3s,
            rke2,
            images,
            files,
            charts,
            git,
            wheels,
            packages,
            manifests,
            argocd,
        } = other;
        self.depends_on.extend(depends_on);
        self.arch.extend(arch);
        self.vars.extend(vars);
        self.images.extend(images);
        self.files.extend(files);
        self.charts.extend(charts);
        self.git.extend(git);
        self.wheels.extend(wheels);
        self.kubeadm.extend(kubeadm);
        self.k3s.extend(k3s);
        self.rke2.extend(rke2);
        self.manifests.extend(manifests);
        self.argocd.absorb(argocd);
        for (distro, more) in packages {
            self.packages.entry(distro).or_default().extend(more);
        }
    }

    /// The lines of the entries that architectures are compared by.
    pub fn lines(&self) -> Vec<u32> {
        // Packages are compared by distro, and manifests by the images that they use.
        let Self {
            depends_on: _,
            arch: _,
            vars: _,
            kubeadm,
            k3s,
            rke2,
            images,
            files,
            charts,
            git,
            wheels,
            packages: _,
            manifests: _,
            argocd: _,
        } = self;
        let mut lines = Vec::new();
        lines.extend(images.iter().map(Entry::line));
        lines.extend(files.iter().map(Entry::line));
        lines.extend(charts.iter().map(|entry| entry.line));
        lines.extend(git.iter().map(Entry::line));
        lines.extend(wheels.iter().map(Entry::line));
        lines.extend(kubeadm.iter().map(|entry| entry.line));
        lines.extend(k3s.iter().map(|entry| entry.line));
        lines.extend(rke2.iter().map(Entry::line));
        lines
    }

    /// See [`List::each_path`].
    fn each_path(&mut self, change: PathChange<'_>) -> Result<()> {
        let Self {
            depends_on: _,
            arch: _,
            vars: _,
            kubeadm: _,
            k3s: _,
            rke2: _,
            images,
            files,
            charts,
            git,
            wheels,
            packages,
            manifests,
            argocd: _,
        } = self;
        for path in manifests {
            change(&mut path.value, path.line)?;
        }
        for entry in charts {
            entry.value.each_path(entry.line, change)?;
        }
        for entry in wheels {
            entry.each_path(change)?;
        }
        for entry in images {
            entry.each_path(change)?;
        }
        for entry in files {
            entry.each_path(change)?;
        }
        for entry in git {
            entry.each_path(change)?;
        }
        for entry in packages.values_mut().flatten() {
            entry.each_path(change)?;
        }
        Ok(())
    }
}

impl Component {
    /// The distros that it has packages for.
    pub fn distros(&self) -> impl Iterator<Item = &str> {
        self.packages.keys().map(String::as_str)
    }
}

impl List {
    /// Whether a document is one of our own lists.
    pub fn fits(document: &Node) -> bool {
        let has_own_key = [
            "components",
            "sites",
            "operators",
            "trusted_root",
            "verify",
            "advisories",
            "waivers",
            "left_out",
        ]
        .iter()
        .any(|key| document.get(key).is_some());
        has_own_key && crate::util::yaml::from_node::<Self>(document, "").is_ok()
    }

    /// Lets `change` rewrite each value that may be a path from the list's folder. It also gets the line.
    pub fn each_path(&mut self, change: impl Fn(&mut String, u32) -> Result<()>) -> Result<()> {
        for component in self.components.values_mut() {
            component.each_path(&change)?;
        }
        for rule in &mut self.verify {
            rule.value.each_path(rule.line, &change)?;
        }
        if let Some(path) = &mut self.trusted_root {
            change(&mut path.value, path.line)?;
        }
        for distro in self.distros.values_mut() {
            distro.value.each_path(distro.line, &change)?;
        }
        Ok(())
    }
}

impl Lists {
    /// Whether any image has a `verify:` of its own.
    pub(super) fn has_signed_entries(&self) -> bool {
        let mut blocks = self.sources.iter().flat_map(|source| source.list.components.values());
        blocks.any(|block| block.images.iter().any(|entry| entry.verify.is_some()))
    }

    /// A copy with only the entries that are written below `folder`. Variables, dependencies and settings
    /// stay wherever they are written, since those entries may rely on them.
    pub fn within(&self, folder: &Path) -> Self {
        let mut part = self.clone();
        let others = part.sources.iter_mut().filter(|source| !Path::new(&*source.file).starts_with(folder));
        for block in others.flat_map(|source| source.list.components.values_mut()) {
            let Component { depends_on, arch, vars, argocd, .. } = std::mem::take(block);
            *block = Component { depends_on, arch, vars, argocd, ..Component::default() };
        }
        part
    }
}

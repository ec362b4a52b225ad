//! The user's *lists*, which are the files that say what to mirror, and the *plan* that they resolve to.
//!
//! A plan is what one run is to fetch or check. It has one *want* for each artifact and architecture, with
//! variables filled in. Lists group their entries into named *components*, and a component has a *section*
//! for each kind of entry, such as `images:`.

pub mod advisories;
pub mod audit_waivers;
pub mod components;
pub mod forms;
pub mod kube_versions;
pub mod left_out;
pub mod list;
pub mod mirrors;
pub mod own;
mod rancher;
pub mod reasons;
mod resolve;
pub mod scope;
pub mod shares;
pub mod signatures;
pub mod single;
pub mod site;
pub mod trusted_root;
pub mod vars;
pub mod verify;
pub mod want;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::discover::argo_settings::ArgoSettings;
use crate::discover::kubeadm;
use crate::discover::rancher::{CORE, Distribution, Release};
use crate::discover::scan::Rules;
use crate::kinds::chart::entry::Chart;
use crate::kinds::file::entry::File;
use crate::kinds::git::entry::GitRef;
use crate::kinds::image::entry::Image;
use crate::kinds::package::entry::{Distro, Package};
use crate::kinds::wheel::entry::Wheel;
use crate::kinds::{file, image, package};
use crate::model::platform::Arch;
use crate::model::versions;
use crate::util::error::{Error, Origin, Result};
use crate::util::yaml::At;
use kube_versions::KubeVersions;
use list::{Component, Source};
use mirrors::Mirrors;
use scope::{Place, Wanted};
use signatures::SignatureRules;
use site::Site;
use trusted_root::RootSource;
use vars::Vars;
use want::{Location, Owners, Waiver, Want};

/// Declares [`Plan`] with one field for each section of a component, and the methods that visit them all.
macro_rules! plan {
    ($($section:ident: $wanted:ty,)*) => {
        /// All that some lists ask for: one want for each artifact and architecture.
        ///
        /// Each section is sorted by name and architecture, with equal wants merged.
        #[derive(Clone, Debug, Default)]
        pub struct Plan {
            pub arches: Vec<Arch>,
            $(pub $section: Vec<Want<$wanted>>,)*
            /// The distros that `packages` names, with their repositories for each architecture.
            pub distros: BTreeMap<(String, Arch), Distro>,
            pub mirrors: Mirrors,
            pub waivers: Vec<Waiver>,
            /// The root for keyless signatures, unless a rule has its own.
            pub trusted_root: RootSource,
            /// What the whole lists say of who must have signed, even if this plan is for a part of them.
            pub signature_rules: SignatureRules,
            /// The lists' `rules:` and `operators:`.
            pub rules: Rules,
            /// The `argocd:` of each component that has one, selected or not.
            pub argocd: BTreeMap<String, ArgoSettings>,
            /// Worked out from the whole lists, even if this plan is for a part of them.
            pub owners: Owners,
            /// The versions of Kubernetes that the site, or else the whole lists, install.
            pub kubernetes: KubeVersions,
            /// The components that the plan is for, with all that they depend on.
            pub chosen: BTreeSet<String>,
            /// Set if the plan is for one site.
            pub site: Option<Arc<Site>>,
            /// Whether the lists have `sites:`.
            pub has_sites: bool,
            /// If the plan is for several sites: the plan of each, by which its manifests are rendered.
            pub shares: Vec<Plan>,
        }

        impl Plan {
            /// The keys of a component that have entries.
            pub const SECTIONS: &[&str] = &[$(stringify!($section)),*];

            pub fn is_empty(&self) -> bool {
                $(self.$section.is_empty())&&*
            }

            /// Adds what one block of a component asks for on one architecture.
            pub fn add(&mut self, block: &Component, place: &Place<'_>) -> Result<()> {
                // With no `..`, a section of `Component` that `plan!` lacks does not compile.
                let Component { depends_on: _, arch: _, vars: _, argocd: _, kubeadm, k3s, rke2, $($section,)* } = block;
                $(<$wanted>::add($section, place, &mut self.$section)?;)*
                for version in kubeadm {
                    self.add_kubeadm(version, place)?;
                }
                for version in k3s {
                    self.add_release(Distribution::K3s, version, &[CORE.into()], place)?;
                }
                for entry in rke2 {
                    let version = At::new(entry.line(), entry.version.clone());
                    self.add_release(Distribution::Rke2, &version, &entry.image_lists(&place.scope)?, place)?;
                }
                Ok(())
            }

            /// Adds the wants of another plan. [`Plan::merge_equal`] must follow.
            pub fn extend(&mut self, other: &Self) {
                $(self.$section.extend(other.$section.iter().cloned());)*
            }

            /// Drops all wants, and keeps the settings.
            fn clear(&mut self) {
                $(self.$section.clear();)*
                self.distros.clear();
            }

            /// Whether a plan for a part of the lists depends on what the rest of them has.
            fn depends_on_whole_lists(&self) -> bool {
                !self.owners.is_empty() || self.has_paths() $(|| (<$wanted>::DEPENDS_ON_WHOLE_LISTS && !self.$section.is_empty()))*
            }

            /// See [`Wanted::give_way`].
            fn give_way(&mut self) -> Result<()> {
                $(<$wanted>::give_way(&mut self.$section, &self.owners)?;)*
                Ok(())
            }

            /// See [`Wanted::merge`].
            pub fn merge_equal(&mut self) -> Result<()> {
                $(<$wanted>::merge(&mut self.$section)?;)*
                Ok(())
            }

            /// See [`Wanted::claim_names`].
            pub fn claim_names(&self) -> Owners {
                let mut owners = Owners::default();
                $(<$wanted>::claim_names(&self.$section, &mut owners);)*
                owners
            }

            /// Only the wants of one component.
            pub fn of_component(&self, name: &str) -> Self {
                Self {
                    $($section: self.$section.iter().filter(|want| want.components.contains(name)).cloned().collect(),)*
                    ..self.blank()
                }
            }

            /// A plan with the same architectures, mirrors, owners, trusted root and signature rules, and no wants.
            pub fn blank(&self) -> Self {
                let arches = self.arches.clone();
                let mirrors = self.mirrors.clone();
                let owners = self.owners.clone();
                let trusted_root = self.trusted_root.clone();
                let signature_rules = self.signature_rules.clone();
                Self { arches, mirrors, owners, trusted_root, signature_rules, ..Self::default() }
            }

            /// Leaves only these architectures.
            pub fn narrow(&mut self, arches: &[Arch]) {
                $(self.$section.retain(|want| arches.contains(&want.arch));)*
                self.distros.retain(|(_, arch), _| arches.contains(arch));
                self.arches = arches.to_vec();
            }
        }
    };
}

plan! {
    images: Image,
    files: File,
    charts: Chart,
    packages: Package,
    git: GitRef,
    wheels: Wheel,
    manifests: Location,
}

/// An entry whose `path:` cannot be read.
pub struct UnreadablePath {
    /// What reports call its kind.
    pub noun: &'static str,
    pub name: String,
    pub arch: Arch,
    pub origin: Origin,
    pub error: Error,
}

impl Plan {
    /// Whether a file or a package has a `path:`, and so a name that another path could have too.
    fn has_paths(&self) -> bool {
        self.files.iter().any(|want| want.own.is_some())
            || self.packages.iter().any(|want| want.own.is_some())
    }

    /// Whether it has manifests, or a chart that is to be rendered.
    pub fn has_renders(&self) -> bool {
        !self.manifests.is_empty() || self.charts.iter().any(|want| !want.renders.is_empty())
    }

    /// The entries whose `path:` is gone, or does not hold what it should.
    pub fn unreadable_paths(&self) -> Vec<UnreadablePath> {
        fn find<T>(
            noun: &'static str,
            wants: &[Want<T>],
            fault: impl Fn(&T) -> Option<(Error, String)>,
        ) -> Vec<UnreadablePath> {
            let unreadable = wants.iter().filter_map(|want| {
                let (error, name) = fault(&want.item)?;
                Some(UnreadablePath { noun, name, arch: want.arch, origin: want.origin.clone(), error })
            });
            unreadable.collect()
        }
        let mut all =
            find("file", &self.files, |file| Some((file.own.as_ref()?.content().err()?, file.url.name())));
        all.extend(find("chart", &self.charts, |chart| {
            Some((chart.own.as_ref()?.content().err()?, chart.label()))
        }));
        all.extend(find("package", &self.packages, |package| {
            Some((package.own.as_ref()?.content().err()?, format!("{}/{}", package.distro, package.spec)))
        }));
        all.extend(find("git", &self.git, |git| Some((git.checkout.as_ref()?.refs().err()?, git.label()))));
        all
    }
}

/// What follows from `verify:`.
impl Plan {
    /// Lets the `verify:` of each image in this plan hold for what is derived in its repositories.
    fn share_demands_with(&self, rules: &mut SignatureRules) {
        for want in self.images.iter().filter(|want| !want.verify.is_empty()) {
            for name in want.names() {
                rules.add_entry(name, &want.verify);
            }
        }
    }

    /// Adds the trusted root of each keyless signature that an image or a chart must have. Call it once the
    /// plan has all that is derived.
    pub fn add_trusted_roots(&mut self) -> Result<()> {
        let mut roots = Vec::new();
        for want in &self.images {
            let demands = want.demands(&self.signature_rules);
            roots.extend(demands.iter().filter_map(|demand| Some(demand.root()?.want(want))));
        }
        for want in &self.charts {
            let demands = want.possible_demands(&self.signature_rules);
            roots.extend(demands.iter().filter_map(|demand| Some(demand.root()?.want(want))));
        }
        if roots.is_empty() {
            return Ok(());
        }
        self.files.extend(roots);
        File::merge(&mut self.files)
    }
}

/// The keys of a list that are no section: `kubeadm:`, `k3s:`, `rke2:`, `advisories:` and `distros:`.
impl Plan {
    /// Adds the databases of advisories. They are the same for every architecture and every site.
    fn add_advisories(&mut self, sources: &[Source]) -> Result<()> {
        for (url, origin) in advisories::listed(sources)? {
            for &arch in &self.arches {
                let item = File { is_advisories: true, ..File::new(url.clone()) };
                let components = [advisories::COMPONENT.to_owned()].into();
                self.files.push(Want { item, arch, components, origin: origin.clone(), only: None });
            }
        }
        Ok(())
    }

    /// Adds the images and files that one version under `kubeadm:` stands for.
    fn add_kubeadm(&mut self, written: &At<String>, place: &Place<'_>) -> Result<()> {
        let version = place.scope.text(written).and_then(|text| kubeadm::version(&text));
        let version = version.map_err(|error| error.at(place.scope.source.at(written.line)))?;
        image::kubernetes::add(&version, written.line, place, &mut self.images)?;
        file::kubernetes::add(&version, written.line, place, &mut self.files)
    }

    /// Adds the files of one release of k3s or RKE2. Its images are added once its `image_lists` are read.
    fn add_release(
        &mut self,
        distribution: Distribution,
        written: &At<String>,
        image_lists: &[String],
        place: &Place<'_>,
    ) -> Result<()> {
        let release = place.scope.text(written).and_then(|text| Release::parse(distribution, &text));
        let release = release.map_err(|error| error.at(place.scope.source.at(written.line)))?;
        file::kubernetes::add_release(&release, image_lists, written.line, place, &mut self.files)
    }

    /// The versions of Kubernetes that this plan's components install.
    fn kube_versions(&self) -> KubeVersions {
        let images = self.images.iter().filter(|want| image::kubernetes::version(want).is_some());
        let files = self
            .files
            .iter()
            .filter(|want| want.image_list.is_some() || file::kubernetes::version(want).is_some());
        let telling =
            Self { images: images.cloned().collect(), files: files.cloned().collect(), ..Self::default() };
        let mut components = BTreeSet::from_iter(telling.images.iter().flat_map(|want| &want.components));
        components.extend(telling.files.iter().flat_map(|want| &want.components));
        let with_version =
            |name: &String| Some((name.clone(), telling.of_component(name).kubernetes_version()?));
        KubeVersions::new(
            telling.kubernetes_version(),
            components.into_iter().filter_map(with_version).collect(),
        )
    }

    /// The highest version that an image or a program of the control plane has, such as `v1.34.3`. If that is
    /// of `k3s:` or `rke2:`, it is the whole tag, as such a cluster reports it.
    fn kubernetes_version(&self) -> Option<String> {
        let of_images = self.images.iter().filter_map(image::kubernetes::version);
        let of_files = self.files.iter().filter_map(file::kubernetes::version);
        let without_suffix = |text: String| versions::parse(text.split(['-', '+', '%']).next()?);
        let highest = of_images.chain(of_files).filter_map(without_suffix).max()?;
        let releases = self.files.iter().filter_map(|want| Some(&want.image_list.as_ref()?.release.version));
        let is_highest =
            |version: &&semver::Version| without_suffix(version.to_string()).as_ref() == Some(&highest);
        Some(format!("v{}", releases.filter(is_highest).max().unwrap_or(&highest)))
    }

    /// Resolves each distro that has a package for the architecture of `vars`.
    fn add_distros(&mut self, sources: &[Source], vars: &Vars<'_>) -> Result<()> {
        let packages = self.packages.iter().filter(|want| want.arch == vars.arch);
        for name in BTreeSet::from_iter(packages.map(|want| &want.distro)) {
            self.distros.insert((name.clone(), vars.arch), package::entry::distro(sources, name, vars)?);
        }
        Ok(())
    }
}

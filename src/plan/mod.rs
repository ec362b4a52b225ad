//! Lists as they are written, and the plan that they resolve to: one want for each artifact and
//! architecture, with variables filled in.

pub mod components;
pub mod forms;
mod kubernetes;
pub mod list;
pub mod mirrors;
pub mod reasons;
mod resolve;
pub mod scope;
pub mod vars;
pub mod want;

use std::collections::BTreeMap;

use crate::kinds::chart::entry::Chart;
use crate::kinds::file::entry::File;
use crate::kinds::git::entry::GitRef;
use crate::kinds::image::entry::Image;
use crate::kinds::package::entry::{Distro, Package};
use crate::kinds::wheel::entry::Wheel;
use crate::model::platform::Arch;
use crate::util::error::Result;
use list::Component;
use mirrors::Mirrors;
use scope::{Place, Wanted};
use want::{Location, Owners, Waiver, Want};

macro_rules! plan {
    ($($section:ident: $wanted:ty,)*) => {
        /// Each section is sorted by name and architecture, with equal wants merged.
        #[derive(Clone, Debug, Default)]
        pub struct Plan {
            pub arches: Vec<Arch>,
            $(pub $section: Vec<Want<$wanted>>,)*
            /// The distros that `packages` names, with their repositories for each architecture.
            pub distros: BTreeMap<(String, Arch), Distro>,
            pub mirrors: Mirrors,
            pub waivers: Vec<Waiver>,
            /// Of all that the lists have, whatever part of them this is.
            pub owners: Owners,
            /// The version that they install, if they say.
            pub kubernetes: Option<String>,
        }

        impl Plan {
            /// The keys of a component that have entries.
            pub const SECTIONS: &[&str] = &[$(stringify!($section)),*];

            pub fn is_empty(&self) -> bool {
                $(self.$section.is_empty())&&*
            }

            pub fn add(&mut self, block: &Component, place: &Place<'_>) -> Result<()> {
                $(<$wanted>::add(&block.$section, place, &mut self.$section)?;)*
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

            /// With its settings, and no wants.
            pub fn blank(&self) -> Self {
                let arches = self.arches.clone();
let mirrors = self.mirrors.clone();
let owners = self.owners.clone();
                Self { arches, mirrors, owners, ..Self::default() }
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

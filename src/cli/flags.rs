//! The flags that several commands share: which store, which lists, and which part of them.
//!
//! Doc comments on these structs and their fields are `--help` text.

use std::path::{Path, PathBuf};

use clap::builder::{BoolishValueParser, PathBufValueParser, TypedValueParser};

use super::console::Console;
use crate::lists;
use crate::lock::files::LockFiles;
use crate::model::platform::Arch;
use crate::plan::list::Lists;
use crate::plan::want::Selection;
use crate::store::Store;
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

pub const DEFAULT_STORE: &str = "./store";
const DEFAULT_LISTS: &str = "requirements";

#[derive(clap::Args, Clone, Debug)]
pub struct StoreFlag {
    /// The store: a folder, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "STORE", default_value = DEFAULT_STORE, env = "STOWAGE_STORE", value_parser = store())]
    pub store: Store,
}

#[derive(clap::Args, Clone, Debug)]
pub struct LockFlag {
    /// Use only this lock [default: stowage.lock in the first list folder, else in .; and the other folders']
    #[arg(long, value_name = "FILE", env = "STOWAGE_LOCK")]
    pub lock: Option<PathBuf>,
}

/// The parser of `--store`. Its error includes the hint, since clap shows only one message.
pub fn store() -> impl TypedValueParser<Value = Store> {
    PathBufValueParser::new().try_map(|place| {
        Store::named(&place)
            .map_err(|error| format!("{error}; {}", error.hint.as_deref().unwrap_or_default()))
    })
}

#[derive(clap::Args, Clone, Debug)]
pub struct ListFlags {
    /// A folder or file of lists; repeatable [default: ./requirements]
    #[arg(short, long, value_name = "PATH", env = "STOWAGE_REQUIREMENTS")]
    pub requirements: Vec<PathBuf>,

    /// Use the catalogue that is embedded in stowage
    #[arg(long, env = "STOWAGE_BUILTIN", value_parser = BoolishValueParser::new())]
    pub builtin: bool,

    /// Only the features that this Epiphany cluster manifest turns on
    #[arg(long, value_name = "FILE", env = "STOWAGE_EPIPHANY_MANIFEST")]
    pub epiphany_manifest: Option<PathBuf>,

    /// Only this site of the lists' `sites:`; repeatable [default: every site]
    #[arg(long, value_name = "NAME", value_delimiter = ',', env = "STOWAGE_SITE", value_parser = site_name)]
    pub site: Vec<String>,
}

/// Parses a value of `--site`.
pub fn site_name(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| !name.is_empty()).ok_or("expected the name of a site")
}

impl ListFlags {
    /// The names of the sites that `--site` chooses, or else of all. Empty if the lists have no `sites:`.
    pub fn site_names(&self, lists: &Lists) -> Result<Vec<String>> {
        Ok(lists.sites(&self.site)?.into_iter().map(|site| site.name).collect())
    }

    /// Whether the user named any lists.
    pub fn given(&self) -> bool {
        self.builtin || !self.requirements.is_empty()
    }

    /// Whether there are lists to read: named ones, or `./requirements`.
    pub fn available(&self) -> bool {
        self.given() || Path::new(DEFAULT_LISTS).exists()
    }

    /// Fails if `--imported` is combined with a flag that names lists or a lock.
    pub fn refuse_beside_imported(&self, imported: bool, has_lock: bool) -> Result<()> {
        if imported && (self.given() || has_lock || self.epiphany_manifest.is_some() || !self.site.is_empty())
        {
            return Err(Error::invalid("--imported stands in for lists and a lock").hint(
                "leave out -r, --builtin, --site, --epiphany-manifest and --lock, also as STOWAGE_* variables",
            ));
        }
        Ok(())
    }

    /// The locks of these lists, or only the one that is `named`, which must exist.
    pub fn locks(&self, named: Option<&Path>, lists: &Lists, selection: &Selection) -> Result<LockFiles> {
        if let Some(path) = named.filter(|path| !path.exists()) {
            return Err(
                Error::invalid(format!("there is no lock at {}", path.display())).hint("check --lock")
            );
        }
        LockFiles::new(&self.paths(), named, lists, selection, crate::kinds::pin_keys)
    }

    /// The files and folders of lists to read. Empty if only `--builtin` was given.
    pub fn paths(&self) -> Vec<PathBuf> {
        if self.given() { self.requirements.clone() } else { vec![DEFAULT_LISTS.into()] }
    }

    /// Reads the lists, and shows their warnings, such as settings of another tool that were not carried
    /// over.
    pub fn load(&self, console: &Console) -> Result<Lists> {
        let lists = self.load_quietly()?;
        for (origin, warning) in &lists.warnings {
            console.warn(&format!("{origin}: {warning}"));
        }
        Ok(lists)
    }

    /// Like [`ListFlags::load`], without the warnings.
    pub fn load_quietly(&self) -> Result<Lists> {
        let mut lists = Lists::load(&self.paths())?;
        if self.builtin {
            lists.sources.extend(lists::builtin::load()?.sources);
        }
        Ok(lists)
    }

    /// What `chosen`, `--site` and `--epiphany-manifest` select from the lists.
    pub fn selection(&self, chosen: &ChoiceFlags, lists: &Lists) -> Result<Selection> {
        let mut selection = Selection {
            arches: chosen.arches()?,
            components: chosen.component.clone(),
            distros: chosen.distro.clone(),
            sites: self.site.clone(),
            ..Selection::default()
        };
        if let Some(path) = &self.epiphany_manifest {
            selection.components.extend(crate::compat::epiphany::lists::features(path, lists)?);
        }
        Ok(selection)
    }
}

#[derive(clap::Args, Clone, Debug)]
pub struct ChoiceFlags {
    /// amd64, arm64, arm/v7, ppc64le, s390x, riscv64, or all; never the host's by default
    #[arg(long, value_name = "A[,B]", value_delimiter = ',', env = "STOWAGE_ARCH")]
    pub arch: Vec<String>,

    /// Only this component, with all that it depends on; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',', env = "STOWAGE_COMPONENT")]
    pub component: Vec<String>,

    /// Only this distro's packages; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',', env = "STOWAGE_DISTRO")]
    pub distro: Vec<String>,
}

impl ChoiceFlags {
    /// Whether `--arch all` was given.
    pub fn all_platforms(&self) -> bool {
        self.arch.iter().any(|name| name.trim().eq_ignore_ascii_case("all"))
    }

    /// The architectures that `--arch` names; none without the flag, and none for `all`.
    pub fn arches(&self) -> Result<Vec<Arch>> {
        let names = self
            .arch
            .iter()
            .map(|name| name.trim())
            .filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case("all"));
        let arches = names
            .map(|name| name.parse().map_err(|error: Error| error.context("--arch")))
            .collect::<Result<_>>()?;
        Ok(if self.all_platforms() { Vec::new() } else { arches })
    }
}

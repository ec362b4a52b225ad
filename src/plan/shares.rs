//! Reads the `sites:` of the user's lists, and divides a run among them.
//!
//! A *share* is the part of the lists that one site runs, narrowed by the flags. The components that no site
//! names make one more share. Each share is rendered and checked by itself, since sites differ in their
//! variables, architectures and versions of Kubernetes. Lists without `sites:` have one share.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use super::components::Components;
use super::kube_versions::KubeVersions;
use super::list::{Lists, SiteEntry, Source};
use super::scope::only;
use super::site::Site;
use super::want::Selection;
use crate::discover::scan;
use crate::model::platform::Arch;
use crate::model::reference::is_tag;
use crate::model::versions;
use crate::plan::Plan;
use crate::util::error::{Error, Result};
use crate::util::wording::join;
use crate::util::yaml::At;

/// The label of a bundle that is for no site and was made without `--label`.
pub const DEFAULT_LABEL: &str = "default";

impl Lists {
    pub fn has_sites(&self) -> bool {
        self.sources.iter().any(|source| !source.list.sites.is_empty())
    }

    /// The sites that `names` choose, or all if there is no name. Fails if any site of the lists is faulty.
    /// A site's version of Kubernetes is filled in only if it states one.
    pub fn sites(&self, names: &[String]) -> Result<Vec<Site>> {
        let components = Components::new(&self.sources)?;
        let mut sites = BTreeMap::<&str, Site>::new();
        for source in &self.sources {
            for (name, entry) in &source.list.sites {
                let site = self.read_site(source, name, entry, &components)?;
                if let Some(first) = sites.insert(name, site) {
                    let message = format!("the site `{name}` is also at {}", first.origin);
                    return Err(source
                        .at(entry.line)
                        .invalid(message)
                        .hint("describe each site in one place"));
                }
            }
        }
        if let Some(unknown) = names.iter().find(|name| !sites.contains_key(name.as_str())) {
            if sites.is_empty() {
                return Err(Error::invalid(format!("--site {unknown}: the lists have no `sites:`"))
                    .hint("describe the site in a list, or leave out --site, also as STOWAGE_SITE"));
            }
            return Err(Error::unknown("site", unknown, sites.keys().copied()));
        }
        Ok(sites.into_values().filter(|site| names.is_empty() || names.contains(&site.name)).collect())
    }

    fn read_site(
        &self,
        source: &Source,
        name: &str,
        entry: &At<SiteEntry>,
        components: &Components<'_>,
    ) -> Result<Site> {
        let origin = source.at(entry.line);
        if !is_tag(name) || name == DEFAULT_LABEL {
            return Err(origin.invalid(format!("`{name}` cannot name a site, since the name labels its bundles")).hint(
                "use 1 to 128 letters, digits, `_`, `.` and `-`, start with a letter or digit, and avoid `default`",
            ));
        }
        if let Some(arch) = source.arch {
            return Err(origin
                .invalid(format!("the site `{name}` is in a list that is only for {arch}"))
                .hint(format!("move it to a list for all architectures, and give it `arch: [{arch}]`")));
        }
        let all_components = components.blocks.keys().copied().collect();
        let all_distros = self.sources.iter().flat_map(|source| source.list.distros.keys());
        let mut kubernetes = KubeVersions::default();
        if let Some(written) = &entry.kube_version {
            let version = versions::parse(written.trim()).ok_or_else(|| {
                let message = format!("`{}` is not a version of Kubernetes", written.value);
                source.at(written.line).invalid(message).hint("write it like v1.34.3")
            })?;
            kubernetes = KubeVersions::stated(format!("v{version}"));
        }
        Ok(Site {
            name: name.to_owned(),
            origin,
            components: known_names(source, "component", &entry.components, &all_components)?,
            arches: Vec::from_iter(only(source, &entry.arch)?.unwrap_or_default()),
            distros: known_names(
                source,
                "distro",
                &entry.distros,
                &all_distros.map(String::as_str).collect(),
            )?,
            variables: entry
                .set
                .iter()
                .map(|(name, value)| (name.trim().into(), value.value.clone()))
                .collect(),
            kubernetes,
        })
    }

    /// Divides what the flags choose into shares. Fails if a flag contradicts a site that `--site` names, or if
    /// the `scan` flags contradict any site that the run is for.
    pub fn shares(&self, chosen: &Selection, scan: &scan::Options) -> Result<Vec<Selection>> {
        if !self.has_sites() && chosen.sites.is_empty() {
            return Ok(vec![chosen.clone()]);
        }
        let components = Components::new(&self.sources)?;
        components.closure(&chosen.components)?;
        let mut unnamed = components.closure(&[])?;
        let mut shares = Vec::new();
        for site in self.sites(&chosen.sites)? {
            let reached = components.closure(&site.components)?;
            unnamed.retain(|name| !reached.contains(name));
            let Some(share) = self.narrow(&site, &reached, chosen)? else { continue };
            let site = self.with_own_version(site)?;
            site.check_flags(scan)?;
            shares.push(Selection { site: Some(Arc::new(site)), ..share });
        }
        unnamed.retain(|name| {
            chosen.components.is_empty() || chosen.components.iter().any(|one| one.trim() == *name)
        });
        if chosen.sites.is_empty() && !unnamed.is_empty() {
            let share =
                Selection { components: unnamed.into_iter().map(Into::into).collect(), ..chosen.clone() };
            let is_left_out = self.sources.iter().any(|source| !source.list.left_out.is_empty());
            if is_left_out || !self.plan(&share)?.is_empty() {
                shares.push(share);
            }
        }
        if shares.is_empty() {
            return Err(Error::invalid("no site has what the flags choose")
                .hint("check --arch, --component and --distro against `sites:`"));
        }
        let is_whole = chosen.sites.is_empty() && chosen.arches.is_empty() && chosen.is_whole();
        for share in &mut shares {
            share.is_share_of_whole = is_whole;
        }
        Ok(shares)
    }

    /// All that an edit of the lists holds for, whatever is `chosen`. Where the lists do not state their
    /// architectures, `--arch` is all that is known of those.
    pub fn whole(&self, chosen: &Selection) -> Selection {
        let states_arches = self.has_sites()
            || self
                .sources
                .iter()
                .any(|source| source.arch.is_some() || !source.list.architectures.is_empty());
        let arches = if states_arches { Vec::new() } else { chosen.arches.clone() };
        Selection { arches, ..Selection::default() }
    }

    /// The shares of all sites but those that are named, and that of the components that no site names.
    pub fn other_shares(&self, names: &[String]) -> Result<Vec<Selection>> {
        let mut shares = self.shares(&Selection::default(), &scan::Options::default())?;
        shares.retain(|share| share.site.as_ref().is_none_or(|site| !names.contains(&site.name)));
        Ok(shares)
    }

    /// What the flags leave of a site, whose components with their dependencies are `reached`. `None` if they
    /// leave nothing.
    fn narrow(&self, site: &Site, reached: &BTreeSet<&str>, chosen: &Selection) -> Result<Option<Selection>> {
        let narrowing = Narrowing { site, is_named: !chosen.sites.is_empty() };
        let names = Vec::from_iter(chosen.components.iter().map(|name| name.trim().to_owned()));
        let reached = Vec::from_iter(reached.iter().map(|name| (*name).to_owned()));
        let arches =
            narrowing.apply("--arch", &chosen.arches, &site.arches, &self.arches_of(&site.arches)?)?;
        let components = narrowing.apply("--component", &names, &site.components, &reached)?;
        let allowed_distros = if site.distros.is_empty() { &chosen.distros } else { &site.distros };
        let distros = narrowing.apply("--distro", &chosen.distros, &site.distros, allowed_distros)?;
        let (Some(arches), Some(components), Some(distros)) = (arches, components, distros) else {
            return Ok(None);
        };
        Ok(Some(Selection { arches, components, distros, ..Selection::default() }))
    }

    /// The `stated` architectures, or the lists' own if none is stated.
    pub fn arches_of(&self, stated: &[Arch]) -> Result<Vec<Arch>> {
        if stated.is_empty() { self.architectures() } else { Ok(stated.to_vec()) }
    }

    /// Gives a site that states no version of Kubernetes that of its own components.
    fn with_own_version(&self, mut site: Site) -> Result<Site> {
        if site.kubernetes.highest.is_none() {
            site.kubernetes = self.wants(&Selection::of_site(&site))?.kube_versions();
        }
        Ok(site)
    }

    /// Fails if the flags have left out anything of a share's site.
    pub fn require_whole_site(&self, share: &Selection) -> Result<()> {
        let Some(site) = &share.site else { return Ok(()) };
        let components = Components::new(&self.sources)?;
        let has_arches = self.arches_of(&site.arches)?.iter().all(|arch| share.arches.contains(arch));
        let has_distros =
            !site.distros.is_empty() && site.distros.iter().all(|name| share.distros.contains(name));
        let flag = if !share.arches.is_empty() && !has_arches {
            "--arch"
        } else if components.closure(&share.components)? != components.closure(&site.components)? {
            "--component"
        } else if !share.distros.is_empty() && !has_distros {
            "--distro"
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!(
            "{flag} leaves out a part of the site `{}`, and its gc would drop that part",
            site.name
        ))
        .hint("leave the flag out, also as a STOWAGE_* variable; --since makes a bundle small"))
    }

    /// One plan with the wants of all the shares. If they are several, it also keeps each one's own plan.
    pub fn plan_shares(&self, shares: &[Selection]) -> Result<Plan> {
        if let [only] = shares {
            return self.plan(only);
        }
        let mut plan = self.plan(&self.covering(shares)?)?;
        plan.clear();
        for share in shares {
            let own = self.plan(share)?;
            plan.extend(&own);
            plan.distros.extend(own.distros.clone());
            plan.shares.push(own);
        }
        plan.merge_equal()?;
        Ok(plan)
    }

    /// The smallest selection that has all the architectures, components and distros of the shares.
    pub fn covering(&self, shares: &[Selection]) -> Result<Selection> {
        let mut arches = BTreeSet::new();
        for share in shares {
            arches.extend(self.arches_of(&share.arches)?);
        }
        Ok(Selection {
            arches: Vec::from_iter(arches),
            components: union(shares.iter().map(|share| &share.components)),
            distros: union(shares.iter().map(|share| &share.distros)),
            ..Selection::default()
        })
    }
}

/// Fails if there are several shares, for a `flag` that must know which site it is about.
pub fn require_one(shares: &[Selection], flag: &str) -> Result<()> {
    if shares.len() > 1 {
        return Err(Error::invalid(format!(
            "{flag} is about one site, and the run covers several parts of the lists"
        ))
        .hint("name the site with --site"));
    }
    Ok(())
}

/// Applies `--arch`, `--component` and `--distro` to one site.
struct Narrowing<'a> {
    site: &'a Site,
    /// Whether `--site` names it. A flag must then choose only what the site has.
    is_named: bool,
}

impl Narrowing<'_> {
    /// Those of the flag's `given` values that are `allowed`, or the site's `own` without the flag. `None` if the
    /// flag chooses nothing of the site.
    fn apply<T: Clone + PartialEq + Display>(
        &self,
        flag: &str,
        given: &[T],
        own: &[T],
        allowed: &[T],
    ) -> Result<Option<Vec<T>>> {
        if given.is_empty() {
            return Ok(Some(own.to_vec()));
        }
        let (kept, foreign): (Vec<T>, Vec<T>) =
            given.iter().cloned().partition(|value| allowed.contains(value));
        if self.is_named && !foreign.is_empty() {
            return Err(self.site.contradiction(&format!("{flag} {}", join(&foreign)), &join(allowed)));
        }
        Ok((!kept.is_empty()).then_some(kept))
    }
}

/// The names that a key of a site lists, with or without brackets. Each must be `known`.
fn known_names(
    source: &Source,
    noun: &str,
    written: &[At<String>],
    known: &BTreeSet<&str>,
) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for value in written {
        for name in value.split(',').map(str::trim) {
            if !known.contains(name) {
                return Err(Error::unknown(noun, name, known.iter().copied()).at(source.at(value.line)));
            }
            names.push(name.to_owned());
        }
    }
    Ok(names)
}

/// Joins choices of names, of which an empty one stands for all names.
fn union<'a>(choices: impl Iterator<Item = &'a Vec<String>>) -> Vec<String> {
    let mut names = BTreeSet::new();
    for choice in choices {
        if choice.is_empty() {
            return Vec::new();
        }
        names.extend(choice.iter().cloned());
    }
    Vec::from_iter(names)
}

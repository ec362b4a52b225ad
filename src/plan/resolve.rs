//! Turns the user's lists into a *plan*, which says what one run is to fetch or check.
//!
//! It chooses the *components* (named groups of entries) and the architectures, and fills in the variables.
//! Each entry becomes one *want* for each architecture, and equal wants are merged. A component may be
//! written in several files, and each such part is a *block*.

use std::collections::BTreeSet;

use super::audit_waivers::AuditWaiver;
use super::components::Components;
use super::forms::is_default;
use super::list::Lists;
use super::scope::{Place, Scope, only};
use super::signatures::SignatureRules;
use super::trusted_root::RootSource;
use super::vars::Vars;
use super::want::{Selection, Waiver};
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::util::error::{Code, Error, Result};

/// An entry of component A is also needed by every component that has A in its `depends_on`, so each want and
/// each record lists those components too. This limits how many such pairs of an entry and a component there
/// are, for one architecture.
const MAX_DEPENDENTS: usize = 500_000;

impl Lists {
    /// The lists' `architectures`, else amd64, arm64 and any other that has a folder.
    pub fn architectures(&self) -> Result<Vec<Arch>> {
        let mut arches = BTreeSet::new();
        for source in &self.sources {
            arches.extend(only(source, &source.list.architectures)?.unwrap_or_default());
        }
        if arches.is_empty() {
            arches.extend(
                Arch::DEFAULT.into_iter().chain(self.sources.iter().filter_map(|source| source.arch)),
            );
        }
        Ok(arches.into_iter().collect())
    }

    /// Resolves the selected part of the lists.
    pub fn plan(&self, selection: &Selection) -> Result<Plan> {
        let mut plan = self.wants(selection)?;
        plan.owners = plan.claim_names();
        let arches =
            BTreeSet::from_iter(self.architectures()?.into_iter().chain(plan.arches.iter().copied()));
        plan.kubernetes = plan.kube_versions();
        plan.signature_rules = self.signature_rules(&plan, &arches, selection)?;
        // `--arch` or `--component` may have selected only a part of the lists. Two entries can compete for
        // one name, such as two charts called `redis`, and the winner must not depend on the selection. Nor
        // must the version of Kubernetes. So both are taken from a plan for the whole lists, and `give_way`
        // renames the selected entries that have lost a name.
        if plan.depends_on_whole_lists()
            && (arches.len() > plan.arches.len() || !selection.components.is_empty())
        {
            match self.wants(&Selection { arches: Vec::from_iter(arches), ..Selection::default() }) {
                Ok(whole) => {
                    plan.owners = whole.claim_names();
                    plan.kubernetes = whole.kube_versions();
                    plan.give_way()?;
                }
                Err(error) if error.code == Some(Code::NameClash) => return Err(error),
                // The parts of the lists that the run is not for need not resolve.
                Err(_) => {}
            }
        }
        plan.has_sites = self.has_sites() && !self.sites(&[])?.is_empty();
        if let Some(site) = &selection.site {
            plan.kubernetes = site.kubernetes.clone();
            plan.site = Some(site.clone());
        }
        Ok(plan)
    }

    /// All that the lists demand by name. That does not depend on `selection`, of which `plan` is the result.
    fn signature_rules(
        &self,
        plan: &Plan,
        arches: &BTreeSet<Arch>,
        selection: &Selection,
    ) -> Result<SignatureRules> {
        let mut rules = SignatureRules::new(plan.trusted_root.clone());
        for source in self.sources.iter().filter(|source| !source.list.verify.is_empty()) {
            for arch in source.arch.map_or_else(|| arches.clone(), |own| [own].into()) {
                let built_in = Vars::built_in(arch);
                let vars = built_in.with(self.sources.iter().map(|source| (source, &source.list.vars)))?;
                rules.add_rules(&Scope { source, vars: &vars })?;
            }
        }
        plan.share_demands_with(&mut rules);
        let is_part = arches.len() > plan.arches.len() || !selection.components.is_empty();
        if is_part && self.has_signed_entries() {
            for &arch in arches {
                match self.wants(&Selection { arches: vec![arch], ..Selection::default() }) {
                    Ok(whole) => whole.share_demands_with(&mut rules),
                    Err(error) if plan.arches.contains(&arch) => return Err(error),
                    // The lists need not resolve for an architecture that the run is not for.
                    Err(_) => {}
                }
            }
        }
        Ok(rules)
    }

    /// One want for each selected entry and architecture, with variables filled in.
    pub(super) fn wants(&self, selection: &Selection) -> Result<Plan> {
        let mut plan = self.unmerged_wants(selection)?;
        plan.merge_equal()?;
        Ok(plan)
    }

    /// The wants in the order of their entries. Two entries that ask for the same thing each have their own.
    pub fn unmerged_wants(&self, selection: &Selection) -> Result<Plan> {
        let listed = self.architectures()?;
        let arches: BTreeSet<Arch> =
            if selection.arches.is_empty() { &listed } else { &selection.arches }.iter().copied().collect();
        let components = Components::new(&self.sources)?;
        let chosen = components.closure(&selection.components)?;
        let users_of = components.users();
        let distros: BTreeSet<&str> =
            self.sources.iter().flat_map(|source| source.list.distros.keys()).map(String::as_str).collect();
        if let Some(unknown) = selection.distros.iter().find(|name| !distros.contains(name.as_str())) {
            return Err(Error::unknown("distro", unknown, distros));
        }
        let trusted_root = RootSource::of_lists(&self.sources)?;
        let mut plan = Plan { arches: arches.iter().copied().collect(), trusted_root, ..Plan::default() };
        plan.chosen = chosen.iter().map(|name| (*name).to_owned()).collect();
        for &arch in &arches {
            let built_in = Vars::built_in(arch);
            let global = built_in.with(self.sources.iter().map(|source| (source, &source.list.vars)))?;
            let dependents = std::cell::Cell::new(0);
            for &name in &chosen {
                let blocks = &components.blocks[name];
                let vars = global.with(blocks.iter().map(|(source, block)| (*source, &block.vars)))?;
                let limit = components.limit(name)?;
                let users = std::cell::LazyCell::new(|| users_of(name));
                // Each entry calls this to get the components that need it, and is counted against the limit.
                let needed_by = &|| {
                    dependents.set(dependents.get() + users.len() - 1);
                    if dependents.get() > MAX_DEPENDENTS {
                        return Err(Error::invalid(format!(
                            "`depends_on` is past the limit of {MAX_DEPENDENTS} pairs of an entry and a component that depends on it"
                        )).hint("join components that are always chosen together"));
                    }
                    Ok(users.clone())
                };
                for (source, block) in
                    blocks.iter().filter(|(source, _)| source.arch.is_none_or(|own| own == arch))
                {
                    let scope = Scope { source, vars: &vars };

                    let place =
                        Place { scope, selection, distros: &distros, limit: &limit, components: needed_by };
                    plan.add(block, &place)?;
                }
            }
            plan.add_distros(&self.sources, &global)?;
        }
        // A run for some components alone leaves them out, but a site's share has them.
        if selection.site.is_some() || selection.components.is_empty() {
            plan.add_advisories(&self.sources)?;
        }
        self.add_settings(&mut plan)?;
        Ok(plan)
    }

    /// Copies the lists' mirrors, rules, operators, waivers and `argocd:` keys into the plan.
    fn add_settings(&self, plan: &mut Plan) -> Result<()> {
        for source in &self.sources {
            for (prefix, targets) in &source.list.mirrors {
                for target in targets {
                    plan.mirrors.add(prefix, target).map_err(|error| error.at(source.at(target.line)))?;
                }
            }
            for (name, block) in source.list.components.iter().filter(|(_, block)| !is_default(&block.argocd))
            {
                plan.argocd.entry(name.clone()).or_default().absorb(block.argocd.clone());
            }
            plan.rules.add(&source.file, &source.list.rules, &source.list.operators)?;
            for waiver in &source.list.waivers {
                if AuditWaiver::read(source, waiver)?.is_some() {
                    continue;
                }
                let origin = source.at(waiver.line);
                let pattern = waiver.pattern.clone().unwrap_or_default();
                if pattern.is_empty() || waiver.reason.is_empty() {
                    return Err(origin.invalid("a waiver needs `match:` and `reason:`"));
                }
                let only = only(source, &waiver.arch)?.or(source.arch.map(|arch| [arch].into()));
                plan.waivers.push(Waiver { pattern, reason: waiver.reason.clone(), only, origin });
            }
        }
        Ok(())
    }
}

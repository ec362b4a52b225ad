//! Resolves lists into a plan: which components, which architectures, each artifact once.

use std::collections::BTreeSet;

use super::components::Components;
use super::{Lists, Source};
use crate::kinds::common::plan::{self, Plan, Selection, Want};
use crate::kinds::common::scope::{Scope, only};
use crate::kinds::common::vars::Vars;
use crate::model::platform::Arch;
use crate::util::error::{Error, Result};
use crate::util::yaml::At;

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

    pub fn plan(&self, selection: &Selection) -> Result<Plan> {
        let listed = self.architectures()?;
        let arches: BTreeSet<Arch> =
            if selection.arches.is_empty() { &listed } else { &selection.arches }.iter().copied().collect();
        let components = Components::new(&self.sources)?;
        let chosen = components.closure(&selection.components)?;
        let users = components.users();
        let distros: BTreeSet<&str> =
            self.sources.iter().flat_map(|s| s.list.distros.keys()).map(String::as_str).collect();
        if let Some(unknown) = selection.distros.iter().find(|name| !distros.contains(name.as_str())) {
            return Err(Error::unknown("distro", unknown, distros));
        }
        let mut plan = Plan { arches: arches.iter().copied().collect(), ..Plan::default() };
        for &arch in &arches {
            let built_in = Vars::built_in(arch);
            let global = built_in.with(self.sources.iter().map(|source| (source, &source.list.vars)))?;
            for &name in &chosen {
                let blocks = &components.blocks[name];
                let vars = global.with(blocks.iter().map(|(source, block)| (*source, &block.vars)))?;
                let mut limit: Option<BTreeSet<Arch>> = None;
                for (source, block) in blocks {
                    if let Some(stated) = only(source, &block.arch)? {
                        limit.get_or_insert_default().extend(stated);
                    }
                }
                if let Some(limit) = &mut limit {
                    limit.extend(
                        blocks
                            .iter()
                            .filter(|(_, block)| block.arch.is_empty())
                            .filter_map(|(source, _)| source.arch),
                    );
                }
                let components = std::cell::LazyCell::new(|| users(name));
                for (source, block) in
                    blocks.iter().filter(|(source, _)| source.arch.is_none_or(|own| own == arch))
                {
                    let scope = Scope { source, vars: &vars };
                    let for_one =
                        source.arch.is_some() || limit.as_ref().is_some_and(|limit| limit.len() == 1);
                    let place = Place { source, arch, limit: &limit, components: &|| components.clone() };
                    for entry in &block.images {
                        place.add(&mut plan.images, entry.line(), &entry.arch, || scope.image(entry))?;
                    }
                    for entry in &block.files {
                        place
                            .add(&mut plan.files, entry.line(), &entry.arch, || scope.file(entry, for_one))?;
                    }
                    for entry in &block.charts {
                        place.add(&mut plan.charts, entry.line, &entry.arch, || scope.chart(entry))?;
                    }
                    for entry in &block.manifests {
                        place.add(&mut plan.manifests, entry.line, &[], || scope.location(entry))?;
                    }
                    for (distro, entry) in block
                        .packages
                        .iter()
                        .flat_map(|(distro, all)| all.iter().map(move |one| (distro, one)))
                    {
                        if !distros.contains(distro.as_str()) {
                            return Err(Error::unknown("distro", distro, distros).at(source.at(entry.line())));
                        }
                        if selection.distros.is_empty() || selection.distros.contains(distro) {
                            place.add(&mut plan.packages, entry.line(), &entry.arch, || {
                                scope.package(distro, entry)
                            })?;
                        }
                    }
                }
            }
            let used: BTreeSet<&str> = plan
                .packages
                .iter()
                .filter(|want| want.arch == arch)
                .map(|want| want.distro.as_str())
                .collect();
            for name in used {
                plan.distros.insert((name.to_owned(), arch), self.distro(name, &global)?);
            }
        }
        self.add_settings(&mut plan)?;
        plan.merge_equal()?;
        Ok(plan)
    }

    fn distro(&self, name: &str, vars: &Vars<'_>) -> Result<plan::Distro> {
        let (mut kind, mut recommends, mut repos, mut place) = (None, false, Vec::new(), None);
        for (source, distro) in
            self.sources.iter().filter_map(|source| Some((source, source.list.distros.get(name)?)))
        {
            let origin = source.at(distro.line);
            if kind.is_some() && distro.kind.is_some() && kind != distro.kind {
                return Err(origin.invalid(format!("the distro `{name}` is both deb and rpm")));
            }
            if name.starts_with('.') || !crate::model::reference::is_tag(name) {
                return Err(origin
                    .invalid(format!("`{name}` cannot be a distro's name"))
                    .hint("use letters, digits, `.`, `_` and `-`"));
            }
            (kind, place) = (kind.or(distro.kind), Some(origin));
            if source.arch.is_none_or(|arch| arch == vars.arch) {
                recommends |= distro.recommends;
                for repo in &distro.repos {
                    if only(source, &repo.arch)?.is_none_or(|only| only.contains(&vars.arch)) {
                        repos.push(
                            Scope { source, vars }
                                .repo(repo)
                                .map_err(|error| error.at(source.at(repo.line)))?,
                        );
                    }
                }
            }
        }
        let untyped = Error::invalid(format!("the distro `{name}` has no `type:`"))
            .hint("add `type: deb` or `type: rpm`");
        Ok(plan::Distro { kind: kind.ok_or(Error { origin: place, ..untyped })?, recommends, repos })
    }

    fn add_settings(&self, plan: &mut Plan) -> Result<()> {
        for source in &self.sources {
            for (prefix, targets) in &source.list.mirrors {
                for target in targets {
                    plan.mirrors.add(prefix, target).map_err(|error| error.at(source.at(target.line)))?;
                }
            }
            for waiver in &source.list.waivers {
                let origin = source.at(waiver.line);
                if waiver.pattern.is_empty() || waiver.reason.is_empty() {
                    return Err(origin.invalid("a waiver needs `match:` and `reason:`"));
                }
                let only = only(source, &waiver.arch)?.or(source.arch.map(|arch| [arch].into()));
                plan.waivers.push(plan::Waiver {
                    pattern: waiver.pattern.clone(),
                    reason: waiver.reason.clone(),
                    only,
                    origin,
                });
            }
        }
        Ok(())
    }
}

/// One block of a component, being resolved for one architecture.
struct Place<'a> {
    source: &'a Source,
    arch: Arch,
    limit: &'a Option<BTreeSet<Arch>>,
    components: &'a dyn Fn() -> BTreeSet<String>,
}

impl Place<'_> {
    fn add<T>(
        &self,
        wants: &mut Vec<Want<T>>,
        line: u32,
        arch: &[At<String>],
        read: impl Fn() -> Result<T>,
    ) -> Result<()> {
        let only = match (only(self.source, arch)?, self.limit) {
            (Some(own), Some(limit)) => Some(&own & limit),
            (own, limit) => own.or_else(|| limit.clone()),
        };
        if only.as_ref().is_none_or(|only| only.contains(&self.arch)) {
            let origin = self.source.at(line);
            let item = read().map_err(|error| error.at(origin.clone()))?;
            wants.push(Want { item, arch: self.arch, components: (self.components)(), origin, only });
        }
        Ok(())
    }
}

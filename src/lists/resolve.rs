//! Resolves lists into a plan: which components, which architectures, each artifact once.

use std::collections::{BTreeMap, BTreeSet};

use super::components::Components;
use super::entries::{Scope, agree, only};
use super::plan::{self, Plan, Selection, Want};
use super::vars::Vars;
use super::{Lists, Source};
use crate::error::{Error, Origin, Result};
use crate::platform::Arch;
use crate::yaml::At;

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
            let global =
                Vars::new(arch).with(self.sources.iter().map(|source| (source, &source.list.vars)))?;
            for &name in &chosen {
                let blocks = &components.blocks[name];
                let vars =
                    global.clone().with(blocks.iter().map(|(source, block)| (*source, &block.vars)))?;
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
                    let place = Place { source, arch, limit: &limit, components: &|| components.clone() };
                    for entry in &block.images {
                        place.add(&mut plan.images, entry.line(), &entry.arch, || scope.image(entry))?;
                    }
                    for entry in &block.files {
                        place.add(&mut plan.files, entry.line(), &entry.arch, || scope.file(entry))?;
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
            if name.starts_with('.') || !crate::reference::is_tag(name) {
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

impl Plan {
    /// Sorts the wants and merges those that name the same thing. Pins that disagree are an error.
    pub fn merge_equal(&mut self) -> Result<()> {
        let sha1 = |first: Option<[u8; 20]>, second: Option<[u8; 20]>| {
            agree("sha1", first.map(hex::encode), second.map(hex::encode)).map(|_| first.or(second))
        };
        let image_key = |image: &plan::Image| {
            format!(
                "{}{}",
                image.reference.name(),
                image.tags.as_ref().map(|tags| format!(" {tags:?}")).unwrap_or_default()
            )
        };
        merge(&mut self.images, image_key, |kept, other| {
            kept.digest = agree("digest", kept.digest, other.digest)?;
            // crane's tar holds the reference as typed, so a SHA-1 goes with its spelling.
            if kept.typed == other.typed {
                kept.sha1 = sha1(kept.sha1, other.sha1)?;
            } else if kept.sha1.is_none() && other.sha1.is_some() {
                (kept.sha1, kept.typed) = (other.sha1, other.typed);
            }
            kept.legacy_sha1 = kept.legacy_sha1.or(other.legacy_sha1);
            kept.verify_key = agree("key", kept.verify_key.take(), other.verify_key)?;
            extend_new(&mut kept.alternates, other.alternates);
            kept.per_arch |= other.per_arch;
            kept.allow_mismatch |= other.allow_mismatch;
            kept.keep_digest |= other.keep_digest;
            kept.referrers |= other.referrers;
            Ok(())
        })?;
        merge(
            &mut self.files,
            |file| file.url.name(),
            |kept, other| {
                if kept.checksum.is_none() && kept.checksum_url.is_none() {
                    (kept.checksum_url, kept.checksum_of) = (other.checksum_url, other.checksum_of);
                }
                kept.checksum = agree("checksum", kept.checksum, other.checksum)?;
                kept.epirepo = kept.epirepo.take().or(other.epirepo);
                extend_new(&mut kept.alternates, other.alternates);
                kept.allow_mismatch |= other.allow_mismatch;
                Ok(())
            },
        )?;
        // One URL has one content, whatever architecture it is listed for.
        for pair in self.files.windows(2).filter(|pair| pair[0].url == pair[1].url) {
            agree("checksum", pair[0].checksum, pair[1].checksum).map_err(|error| {
                let hint = "the URL is the same for both architectures; does it lack `${arch}`?";
                error.context(&pair[1].url).hint(hint).at(pair[1].origin.clone())
            })?;
        }
        merge(&mut self.charts, plan::Chart::label, |kept, other| {
            kept.sha256 = agree("sha256", kept.sha256, other.sha256)?;
            if kept.sources[0] != other.sources[0] {
                return Err(Error::invalid("two repositories give a chart of this name and version")
                    .hint("charts are served by name: keep one, or put the other under `alternates:`"));
            }
            extend_new(&mut kept.sources, other.sources);
            Ok(())
        })?;
        merge(
            &mut self.packages,
            |package| format!("{}/{}", package.distro, package.spec),
            |kept, other| {
                if let (plan::PackageSpec::Url(_, kept), plan::PackageSpec::Url(_, other)) =
                    (&mut kept.spec, other.spec)
                {
                    *kept = agree("sha256", *kept, other)?;
                }
                kept.no_deps &= other.no_deps;
                Ok(())
            },
        )?;
        merge(&mut self.manifests, ToString::to_string, |_, _| Ok(()))
    }
}

fn merge<T>(
    wants: &mut Vec<Want<T>>,
    key: impl Fn(&T) -> String,
    join: impl Fn(&mut T, T) -> Result<()>,
) -> Result<()> {
    let mut merged: BTreeMap<(String, Arch), Want<T>> = BTreeMap::new();
    for want in std::mem::take(wants) {
        let key = (key(&want.item), want.arch);
        let Some(kept) = merged.get_mut(&key) else {
            merged.insert(key, want);
            continue;
        };
        let first: &Origin = &kept.origin;
        join(&mut kept.item, want.item)
            .map_err(|error| error.context(format!("{} (also at {first})", key.0)).at(want.origin))?;
        kept.components.extend(want.components);
        kept.only = kept.only.take().zip(want.only).map(|(first, second)| &first | &second);
    }
    wants.extend(merged.into_values());
    Ok(())
}

fn extend_new<T: PartialEq>(kept: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
}

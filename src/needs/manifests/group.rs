//! A *group* is a set of Kubernetes manifests that are read together, or one render of a listed Helm chart.
//! It is the unit in which stowage finds the images and sources that a deployment needs.
//!
//! A group is first *scanned*, which finds the images that its files, the *roots*, name outright. If it has
//! Kustomizations, charts or Flux or Argo CD resources, it is then *followed*, which works out what those
//! would deploy. That gives a *step* for each such resource, with its images, its sources, and the *problems*
//! that kept it from being fully known.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::check::finding::{Finding, Reason, Subject};
use crate::discover::gitops::{Cause, Followed, Follower, Problem, Reach, Renders, Root, Roots, Step};
use crate::discover::scan::operators::Orphan;
use crate::discover::scan::{Options, Scan};
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::plan::Plan;
use crate::plan::want::{Location, Want};
use crate::recording;
use crate::util::error::{Origin, Result};

/// Manifests that are followed together, or one render of a listed chart.
#[derive(Clone)]
pub struct Group {
    pub roots: Roots,
    pub scan: Scan,
    /// Set once it has been followed.
    pub followed: Option<Followed>,
    /// Set once the operators have been judged.
    pub orphans: Vec<Orphan>,
    pub arches: Vec<Arch>,
    /// Empty for `--manifests`.
    pub components: BTreeSet<String>,
    /// The architectures that an `arch:` leaves.
    pub only: Option<BTreeSet<Arch>>,
    /// Where it is listed.
    pub origin: Option<Origin>,
    /// Whether the lists may have the same manifests rendered for another site or version of Kubernetes too.
    pub has_variants: bool,
}

impl Group {
    /// The group of the manifests that a flag names.
    pub fn named(paths: &[PathBuf], arches: &[Arch], options: &Options) -> Result<Self> {
        let roots =
            Roots::new(paths.iter().map(|path| Root::named(path)).collect::<Result<_>>()?, options.clone());
        Ok(Self {
            scan: roots.scan()?,
            roots,
            followed: None,
            orphans: Vec::new(),
            arches: arches.to_vec(),
            components: BTreeSet::new(),
            only: None,
            origin: None,
            has_variants: false,
        })
    }

    /// The group of one entry of a list. `wants` has that entry's want for each architecture.
    pub fn listed<T>(root: Root, wants: &[&Want<T>], options: &Options) -> Result<Self> {
        let roots = Roots::new(vec![root], options.clone());
        let origin = wants[0].origin.clone();
        Ok(Self {
            scan: roots.scan().map_err(|error| error.at(origin.clone()))?,
            roots,
            followed: None,
            orphans: Vec::new(),
            arches: wants.iter().map(|want| want.arch).collect(),
            components: wants[0].components.clone(),
            only: wants.iter().try_fold(BTreeSet::new(), |all, want| Some(&all | want.only.as_ref()?)),
            origin: Some(origin),
            has_variants: false,
        })
    }

    pub fn is_chart(&self) -> bool {
        matches!(self.roots.all[..], [Root::Chart(..)])
    }

    /// Whether a step renders the listed chart itself, and not something that the chart deploys.
    pub fn is_listed_chart(&self, step: &Step) -> bool {
        self.is_chart() && step.chain.len() == 1
    }

    /// Whether the group deploys or renders something, so that a scan alone does not find all that it needs.
    pub fn leads_on(&self) -> bool {
        self.scan.deploys || self.is_chart()
    }

    /// Fails if it has neither an image nor anything that may lead to one. Custom resources and roles may lead
    /// to one if the run has other groups, whose operators they are for.
    pub fn expect_content(&self, has_company: bool) -> Result<()> {
        let is_for_operators = has_company && !self.scan.facts.is_empty();
        let checked = if self.leads_on() || is_for_operators { Ok(()) } else { self.scan.expect_images() };
        checked.map_err(|error| self.origin.iter().fold(error, |error, origin| error.at(origin.clone())))
    }

    /// Follows it as far as that goes without any source.
    pub fn follow_here(&mut self, reach: Reach, renders: Renders) -> Result<()> {
        let mut follower = Follower::new(self.roots.clone(), reach)?;
        follower.advance(renders)?;
        let (followed, renders) = follower.finish();
        self.take(followed, &renders)
    }

    /// Replaces what the scan saw with what following found.
    pub fn take(&mut self, mut followed: Followed, renders: &Renders) -> Result<()> {
        followed.replaces = Vec::from_iter(self.roots.apply(&followed, renders, &mut self.scan)?);
        self.followed = Some(followed);
        Ok(())
    }

    pub fn steps(&self) -> &[Step] {
        self.followed.as_ref().map_or(&[], |followed| &followed.steps)
    }

    /// Each problem with its step.
    pub fn problems(&self) -> impl Iterator<Item = (&Step, &Problem)> {
        self.steps().iter().flat_map(|step| step.problems.iter().map(move |problem| (step, problem)))
    }

    /// What a problem is about. A render has a name of its own, so that a waiver of what a resource
    /// hides does not also let it pass when its values have changed.
    fn subject_of(&self, step: &Step, problem: &Problem, arch: Option<Arch>) -> Subject {
        if problem.cause != Cause::Unknown && !self.is_listed_chart(step) {
            return self.render_subject(step, arch);
        }
        self.subject(step, arch)
    }

    /// Names a step's render, as opposed to its resource.
    pub fn render_subject(&self, step: &Step, arch: Option<Arch>) -> Subject {
        let mut subject = self.subject(step, arch);
        subject.name.insert_str(0, "render of ");
        subject
    }

    /// A finding for each problem and architecture.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (step, problem) in self.problems() {
            findings.extend(self.arches.iter().map(|arch| self.finding_of(step, problem, Some(*arch))));
        }
        findings.extend(self.arches.iter().flat_map(|arch| self.orphan_findings(Some(*arch))));
        findings
    }

    /// A finding for each custom resource whose operator is in none of the manifests.
    pub fn orphan_findings(&self, arch: Option<Arch>) -> Vec<Finding> {
        let hint = "name the operator's manifests too, or its component in `depends_on:`; or list what it starts, and waive this";
        let finding = |Orphan { title, origin, operator }: &Orphan| {
            let message =
                format!("{operator} starts images for {title}, and is in none of the chosen manifests");
            let subject = Subject::new("manifest", title, arch, origin);
            let finding = subject.fails(Reason::Unresolved.because(message).hint(hint));
            Finding { input: Some(format!("operator {operator}")), ..finding }
        };
        self.orphans.iter().map(finding).collect()
    }

    /// The finding for a problem, with what a waiver is tied to.
    pub fn finding_of(&self, step: &Step, problem: &Problem, arch: Option<Arch>) -> Finding {
        let cause = match problem.cause {
            Cause::Unknown | Cause::Broken => match &problem.spec {
                Some(spec) => format!("{} (spec {spec})", problem.message),
                None => problem.message.to_string(),
            },
            // A render that fails in `download` may be out of reach for `preflight`, which fetches nothing.
            Cause::Unavailable | Cause::Failed => "it is not rendered".to_owned(),
        };
        let finding = self.subject_of(step, problem, arch).fails(Reason::Unresolved.of(problem.error()));
        Finding { cause: Some(cause), input: problem.input.clone(), ..finding }
    }

    pub fn subject(&self, step: &Step, arch: Option<Arch>) -> Subject {
        let origin = self.roots.origin(step);
        let name = if step.chain.is_empty() { &origin.file } else { step.name() };
        Subject::new(if self.is_listed_chart(step) { "chart" } else { "manifest" }, name, arch, &origin)
    }
}

/// The options of the `flags`, with the lists' rules and version of Kubernetes, and the site's variables.
pub fn options_for(plan: &Plan, flags: &Options) -> Options {
    let kube_version = version_of_flag(plan, flags).or(plan.kubernetes.highest.as_ref()).cloned();
    let mut options = Options { kube_version, listed_rules: plan.rules.clone(), ..flags.clone() };
    if let Some(site) = &plan.site {
        options.variables.extend(site.variables.clone());
    }
    options
}

/// The value of `--kube-version`, unless the plan is for a site that has a version of its own.
fn version_of_flag<'a>(plan: &Plan, flags: &'a Options) -> Option<&'a String> {
    flags.kube_version.as_ref().filter(|_| plan.site.is_none() || plan.kubernetes.highest.is_none())
}

/// Repeats each group that may render a chart for every version of Kubernetes that it may run on.
fn for_each_version(groups: Vec<Group>, plan: &Plan, flags: &Options) -> Vec<Group> {
    let has_several = plan.kubernetes.are_several() && version_of_flag(plan, flags).is_none();
    let mut variants = Vec::new();
    for mut group in groups {
        group.has_variants = plan.has_sites || has_several;
        if !has_several || !group.leads_on() {
            variants.push(group);
            continue;
        }
        for version in plan.kubernetes.of(&group.components, &plan.chosen) {
            let mut variant = group.clone();
            variant.roots.options.kube_version = Some(version.clone());
            variants.push(variant);
        }
    }
    variants
}

/// The images that rehearsals have pulled. `record` writes an operator's image there when a node pulls it, and
/// then all that the operator starts.
pub fn recorded_images(plan: &Plan) -> BTreeSet<&Reference> {
    let recorded = plan.images.iter().filter(|want| want.components.contains(recording::COMPONENT));
    recorded.map(|want| &want.reference).collect()
}

/// Takes the entries of `manifests:` out of a plan, each with its wants.
pub fn take_entries(plan: &mut Plan) -> Vec<Vec<Want<Location>>> {
    std::mem::take(&mut plan.manifests)
        .chunk_by(|left, right| left.item == right.item)
        .map(<[_]>::to_vec)
        .collect()
}

/// Makes the final groups from one group for each entry of `manifests:`. If a component has anything to
/// follow, its entries are joined, since a resource in one may refer to a resource in another. Each render of
/// a listed chart is added as a group of its own.
pub fn arrange(manifests: Vec<Group>, plan: &Plan, flags: &Options) -> Result<Vec<Group>> {
    let options = &options_for(plan, flags);
    let leading =
        BTreeSet::from_iter(manifests.iter().filter(|one| one.leads_on()).map(|one| one.components.clone()));
    let (joining, mut groups): (Vec<_>, Vec<_>) =
        manifests.into_iter().partition(|one| leading.contains(&one.components));
    // Each architecture is looked at by itself, so that a run for one finds what a run for all has locked.
    let mut by_members = BTreeMap::<Vec<usize>, Vec<Arch>>::new();
    for (components, arch) in
        leading.iter().flat_map(|components| plan.arches.iter().map(move |arch| (components, *arch)))
    {
        let members = (0..joining.len())
            .filter(|at| joining[*at].components == *components && joining[*at].arches.contains(&arch));
        by_members.entry(members.collect()).or_default().push(arch);
    }
    for (members, arches) in by_members {
        let mut members = members.into_iter().map(|at| joining[at].clone());
        let Some(mut group) = members.next() else { continue };
        for other in members {
            group.roots = Roots::new([group.roots.all, other.roots.all].concat(), options.clone());
            group.scan.absorb(other.scan);
            group.only = group.only.zip(other.only).map(|(first, second)| &first | &second);
        }
        for settings in group.components.iter().filter_map(|name| plan.argocd.get(name)) {
            group.roots.options.argocd.absorb(settings.clone());
        }
        groups.push(Group { arches, ..group });
    }
    for wants in plan.charts.chunk_by(|left, right| left.label() == right.label()) {
        let mut done = Vec::new();
        for render in wants.iter().flat_map(|want| &want.renders) {
            if !done.contains(&render) {
                let root = Root::Chart(Box::new(render.of_label(wants[0].label())), render.origin.clone());
                groups.push(Group::listed(
                    root,
                    &Vec::from_iter(wants.iter().filter(|want| want.renders.contains(render))),
                    options,
                )?);
                done.push(render);
            }
        }
    }
    Ok(for_each_version(groups, plan, flags))
}

/// A warning, if `--values` was given and no scan has met a chart.
pub fn unused_values<'a>(options: &Options, mut groups: impl Iterator<Item = &'a Group>) -> Option<String> {
    (!options.values.is_empty() && groups.all(|group| !group.scan.has_met_chart)).then(|| {
        "--values meets no chart: it is only for charts among the manifests; a listed chart takes `values:`".to_owned()
    })
}

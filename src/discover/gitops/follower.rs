//! The loop that tries each entrance and each deploying resource until all are done or wait for a source.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use super::attempt::{Attempt, Output, Patience, Went, unknown};
use super::entrances::{self, Entrance};
use super::resources::{Id, Lineage, Resource, handle};
use super::{
    Cause, Followed, Home, Known, Problem, Reach, Renders, Role, Root, Roots, Source, Step, Supplied,
    deployer_of, foreign, scanner,
};
use crate::discover::scan::{Found, Scanner};
use crate::model::digest::Digest;
use crate::util::error::{Error, IoContext, Result};
use crate::util::{graph, sync};

const MAX_DEPTH: usize = 32;
const MAX_TASKS: usize = 20_000;

/// A piece of work that is attempted again and again until it no longer waits.
enum Task {
    Enter(Box<Entrance>),
    /// Follows the resource at this position in `Resources::all`.
    Follow(usize),
}

/// When a task runs. An earlier phase may create resources that a later one refers to. Within a phase, the
/// order does not matter.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Apply,
    Release,
    /// Follows the supporting resources, such as sources, that nothing has referred to.
    Rest,
}

/// Follows one set of roots. Call [`Follower::advance`], supply the sources that it returns, and repeat until
/// it returns none. Then call [`Follower::finish`].
pub struct Follower {
    known: Known,
    scratch: tempfile::TempDir,
    entrances: Vec<Entrance>,
    tasks: Vec<(Phase, Task)>,
    /// Each deploying resource that has been applied: its entrance, the digest of its content, and the chain
    /// that led to it. The same resource further down the same chain is a cycle.
    seen: HashSet<(PathBuf, Digest, Vec<String>)>,
    /// The images that a scan sees in each applied resource.
    scanned: Vec<(Id, Step)>,
    output: Output,
}

impl Follower {
    /// With `everything`, the charts and Kustomizations that no resource deploys are rendered too.
    pub fn new(roots: Roots, reach: Reach, everything: bool) -> Result<Self> {
        let scratch =
            tempfile::Builder::new().prefix("stowage-").tempdir().doing("write in", &std::env::temp_dir())?;
        let home = Home::around(roots.base());
        let real = crate::util::fs::real(scratch.path());
        let (resources, supplied, renders) = Default::default();
        let mut known = Known {
            roots,
            reach: Reach::Files,
            everything,
            home,
            scratch: real,
            resources,
            supplied,
            renders,
        };
        let scanner = scanner(&known.roots.options)?;
        let mut survey = known.attempt(&scanner, Patience::None, Lineage::default(), Step::default());
        let (entrances, spares) = survey.survey();
        let output = Output { reads: survey.output.reads, ..Output::default() };
        for spare in spares {
            known.resources.add(spare);
        }
        let (tasks, seen, scanned) = Default::default();
        Ok(Self { known: Known { reach, ..known }, scratch, entrances, tasks, seen, scanned, output })
    }

    /// Creates a folder for a source's content. It is deleted when the follower is dropped.
    pub fn folder(&self) -> Result<PathBuf> {
        Ok(tempfile::tempdir_in(&self.known.scratch).doing("write in", self.scratch.path())?.keep())
    }

    /// Takes the result of fetching a source that [`Follower::advance`] asked for.
    pub fn supply(&mut self, source: Source, content: Result<Supplied, Option<Error>>) {
        self.known.supplied.insert(source, content);
    }

    /// Follows as far as it can. Returns the sources that it waits for, each with one step that needs it, or
    /// an empty map when it is done. `renders` are earlier renders whose pins are still valid.
    pub fn advance(&mut self, renders: Renders) -> Result<BTreeMap<Source, Step>> {
        self.known.renders = renders;
        'anew: loop {
            for phase in [Phase::Apply, Phase::Release, Phase::Rest] {
                for patience in [Patience::Full, Patience::Short, Patience::None] {
                    match self.round(phase, patience)? {
                        None => continue 'anew,
                        Some(wants) if !wants.is_empty() => return Ok(wants),
                        Some(_) => {}
                    }
                }
                let Output { replaces, leaves, .. } = &self.output;
                let entered = entrances::next(
                    &mut self.entrances,
                    |file| replaces.contains(file) || leaves.contains(file),
                    phase == Phase::Apply,
                );
                if !entered.is_empty() {
                    self.tasks.extend(
                        entered.into_iter().map(|entrance| (Phase::Apply, Task::Enter(Box::new(entrance)))),
                    );
                    continue 'anew;
                }
            }
            return Ok(BTreeMap::new());
        }
    }

    /// Attempts each task of a phase once. Returns `None` if any task finished, since that may unblock the
    /// others. Otherwise returns the sources that the tasks wait for.
    fn round(&mut self, phase: Phase, patience: Patience) -> Result<Option<BTreeMap<Source, Step>>> {
        let mut tasks =
            Vec::from_iter(self.tasks.extract_if(.., |(own, _)| *own == phase).map(|(_, task)| task));
        if phase == Phase::Rest {
            let used = HashSet::<&Id>::from_iter(&self.output.used);
            tasks.retain(|task| !matches!(task, Task::Follow(at) if used.contains(&self.known.resources.all[*at].id())));
        }
        if tasks.is_empty() {
            return Ok(Some(BTreeMap::new()));
        }
        let scanner = scanner(&self.known.roots.options)?;
        let tried =
            sync::map(&tasks, sync::cores().min(8), |task| self.known.try_task(task, &scanner, patience));
        let mut wants = BTreeMap::new();
        let mut got_on = false;
        for (task, (output, done)) in tasks.into_iter().zip(tried) {
            got_on |= done;
            if done {
                self.take(output)?;
            } else {
                wants.extend(output.wants);
                self.tasks.push((phase, task));
            }
        }
        Ok((!got_on).then_some(wants))
    }

    /// Keeps the output of a finished attempt, and adds a task for each deploying resource that it applied.
    fn take(&mut self, output: Output) -> Result<()> {
        let Output { wants: _, steps, renders, made, used, reads, replaces, leaves, built } = output;
        self.output.steps.extend(steps);
        self.output.renders.extend(renders);
        self.output.used.extend(used);
        self.output.reads.extend(reads);
        self.output.replaces.extend(replaces);
        self.output.leaves.extend(leaves);
        self.output.built |= built;
        for (resource, images) in made {
            if resource.role().is_some() && !self.is_new(&resource) {
                continue;
            }
            if self.seen.len() > MAX_TASKS {
                return Err(Error::invalid(format!(
                    "the manifests lead to more resources that deploy others than the limit of {MAX_TASKS}"
                )));
            }
            if !images.is_empty() {
                let Resource { file, line, lineage, .. } = &resource;
                self.scanned.push((
                    resource.id(),
                    Step {
                        chain: lineage.chain.clone(),
                        file: file.clone(),
                        line: *line,
                        images,
                        ..Step::default()
                    },
                ));
            }
            let phase = resource.role().map(|role| match role {
                Role::AppliesFiles => Phase::Apply,
                Role::InstallsChart | Role::NotFollowed(_) => Phase::Release,
                Role::Supports => Phase::Rest,
            });
            if !resource.node.is_null() {
                let at = self.known.resources.add(resource);
                self.tasks.extend(phase.map(|phase| (phase, Task::Follow(at))));
            }
        }
        Ok(())
    }

    /// Records a deploying resource. Returns `false` if this chain, or a start of it, has applied the same
    /// resource.
    fn is_new(&mut self, Resource { node, namespace, lineage, .. }: &Resource) -> bool {
        let content = Digest::of(format!("{namespace} {}", node.to_yaml()).as_bytes());
        let key = |steps: usize| (lineage.start.clone(), content, lineage.chain[..steps].to_vec());
        !(0..lineage.chain.len()).any(|steps| self.seen.contains(&key(steps)))
            && self.seen.insert(key(lineage.chain.len()))
    }

    /// Returns what was found, and the renders that its steps refer to.
    pub fn finish(self) -> (Followed, Renders) {
        let Output { mut steps, renders, used, reads, replaces, mut leaves, built, .. } = self.output;
        steps.extend(self.known.cycles());
        let used = HashSet::<Id>::from_iter(used);
        let mut by_place = BTreeMap::<_, BTreeSet<Found>>::new();
        for (_, Step { chain, file, line, images, .. }) in
            self.scanned.into_iter().filter(|(id, _)| !used.contains(id))
        {
            let line = if images.iter().all(|found| found.line.is_some()) { 0 } else { line };
            by_place.entry((chain, file, line)).or_default().extend(images);
        }
        let scanned = by_place.into_iter().map(|((chain, file, line), images)| Step {
            chain,
            file,
            line,
            images: Vec::from_iter(images),
            ..Step::default()
        });
        steps.extend(scanned);
        steps.retain(|step| !step.is_empty());
        steps.sort_by(|a, b| (&a.chain, &a.file, a.line).cmp(&(&b.chain, &b.file, b.line)));
        steps.dedup();
        // An overlay that was never entered may share its base with one that was built. The scan's images
        // from that base must then be kept.
        leaves.extend(
            self.entrances
                .into_iter()
                .filter(|entrance| !replaces.contains(&entrance.name))
                .flat_map(|entrance| entrance.files),
        );
        let (inputs, reads) = self.known.roots.hash(&reads);
        (
            Followed {
                inputs,
                reads,
                replaces: Vec::from_iter(&replaces - &leaves),
                steps,
                built,
                scanned: false,
            },
            renders,
        )
    }
}

impl Known {
    fn attempt<'a>(
        &'a self,
        scanner: &'a Scanner<'a>,
        patience: Patience,
        lineage: Lineage,
        step: Step,
    ) -> Attempt<'a> {
        Attempt {
            known: self,
            scanner,
            patience,
            lineage,
            step,
            output: Output::default(),
            originals: HashMap::new(),
            secrets: Vec::new(),
        }
    }

    /// Attempts a task. Returns its output, and whether it is finished and need not be attempted again.
    fn try_task(&self, task: &Task, scanner: &Scanner<'_>, patience: Patience) -> (Output, bool) {
        let (lineage, step) = match task {
            Task::Enter(entrance) => {
                let listed = self.roots.all.iter().filter_map(Root::title);
                let lineage =
                    Lineage { start: entrance.path.clone(), chain: listed.collect(), ..Lineage::default() };
                (
                    lineage.clone(),
                    Step { chain: lineage.chain, file: entrance.name.clone(), ..Step::default() },
                )
            }
            Task::Follow(at) => {
                let step = step_of(&self.resources.all[*at]);
                (
                    Lineage {
                        start: self.resources.all[*at].lineage.start.clone(),
                        chain: step.chain.clone(),
                        ..Lineage::default()
                    },
                    step,
                )
            }
        };
        let mut attempt = self.attempt(scanner, patience, lineage, step);
        let went = attempt.apart(|attempt| match task {
            Task::Enter(entrance) => attempt.enter(entrance),
            Task::Follow(at) => attempt.follow(&self.resources.all[*at]),
        });
        let mut output = attempt.output;
        if let Task::Follow(at) = task
            && output.steps.iter().any(|step| step.render.is_some()) | !output.made.is_empty()
        {
            output.used.push(self.resources.all[*at].id());
        }
        (output, went.is_ok())
    }

    /// Returns a step with a problem for each cycle in `dependsOn`. A cluster would never apply the members
    /// of one.
    fn cycles(&self) -> Vec<Step> {
        let all = &self.resources.all;
        let mut steps = Vec::new();
        let mut named = HashSet::new();
        let members =
            Vec::from_iter((0..all.len()).filter(|at| !all[*at].spare && all[*at].role().is_some()));
        loop {
            let needs = |at: usize| {
                let Resource { node, namespace, lineage, .. } = &all[at];
                let needed =
                    node.at("spec.dependsOn").items().iter().filter(|_| !named.contains(&at)).filter_map(
                        |reference| {
                            let [_, namespace, name] = handle(reference, namespace);
                            self.resources
                                .find(lineage, [all[at].kind(), namespace, name], false)
                                .first()
                                .copied()
                        },
                    );
                needed.collect()
            };
            let Some(cycle) = graph::cycle(members.iter().copied(), needs) else { return steps };
            let titles = Vec::from_iter(cycle.iter().chain(&cycle[..1]).map(|at| all[*at].title()));
            let problem = Problem::new(
                Cause::Unknown,
                format!("`dependsOn` has a cycle: {}", titles.join(" -> ")),
                "remove one of these dependencies",
            );
            steps.push(Step { problems: vec![problem], ..step_of(&all[cycle[0]]) });
            named.extend(cycle);
        }
    }
}

/// An empty step for following a resource.
fn step_of(resource: &Resource) -> Step {
    let chain = resource.lineage.chain.iter().cloned().chain([resource.title()]).collect();
    Step { chain, file: resource.file.clone(), line: resource.line, ..Step::default() }
}

impl Attempt<'_> {
    /// Hands a resource to its deployer.
    fn follow(&mut self, resource: &Resource) -> Went {
        if self.step.chain.len() > MAX_DEPTH {
            return unknown(format!("it is deeper than the limit of {MAX_DEPTH} resources"));
        }
        if let Some(Role::NotFollowed(tool)) = resource.role() {
            return unknown(foreign::not_followed(tool));
        }
        if resource.node.at("spec").to_yaml().contains("ENC[AES256_GCM,") {
            self.note(Problem::unknown("some of its values are encrypted"));
        }
        match deployer_of(&resource.node) {
            Some((deployer, _)) => deployer.follow(self, resource),
            None => Ok(()),
        }
    }
}

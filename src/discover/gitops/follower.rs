//! The main loop that works out all that some Kubernetes manifests would deploy, so that it can be mirrored.
//!
//! Each *task* is an *entrance* (a file, Kustomization or chart to begin at) or a resource that deploys
//! others, such as a Flux `HelmRelease`. One try at a task is an *attempt*. It gives *steps*, which have the
//! images, sources and problems that were found. It may also *apply* more resources, which means that the
//! cluster would get them, and those that deploy others become new tasks.
//!
//! An attempt *waits* if it needs a resource that no task has applied yet, or a *source*, such as a chart,
//! that the caller must fetch. When all tasks wait for resources, one *gives up* and goes on without. The
//! loop ends when all tasks are done or wait for a source.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use super::attempt::{Attempt, AttemptOutput, AttemptResult, Patience, broken, unknown};
use super::entrances::{self, Entrance};
use super::give_up::{self, Tentative};
use super::resources::{Lineage, Resource, ResourceId, Resources};
use super::unknowns::Unknowns;
use super::{
    Followed, Home, Problem, Reach, Renders, Role, Root, Roots, SharedState, Source, Step, Supplied,
    deployer_of, foreign, scanner,
};
use crate::discover::scan::{Fact, Found, Scanner, Sighting};
use crate::model::digest::Digest;
use crate::util::error::{Error, IoContext, Result};
use crate::util::sync;
use crate::util::yaml::Node;

const MAX_DEPTH: usize = 32;
const MAX_TASKS: usize = 20_000;

/// A piece of work that is attempted again and again until it no longer waits.
enum Task {
    Enter(Box<Entrance>),
    /// Follows the resource at this position in `Resources::all`.
    Follow(usize),
}

/// A task that is not done yet.
struct Pending {
    phase: Phase,
    task: Task,
    /// What it would find if it gave up waiting, if that has been tried.
    tentative: Option<Tentative>,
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
    shared: SharedState,
    scratch: tempfile::TempDir,
    entrances: Vec<Entrance>,
    tasks: Vec<Pending>,
    /// Each deploying resource that has been applied: its entrance, the digest of its content, and the chain
    /// that led to it. The same resource further down the same chain is a cycle.
    seen: HashSet<(PathBuf, Digest, Vec<String>)>,
    /// The images that a scan sees in each applied resource.
    scanned: Vec<(ResourceId, Step)>,
    output: AttemptOutput,
}

impl Follower {
    pub fn new(roots: Roots, reach: Reach) -> Result<Self> {
        let scratch =
            tempfile::Builder::new().prefix("stowage-").tempdir().doing("write in", &std::env::temp_dir())?;
        let home = Home::around(roots.base());
        let real = crate::util::fs::real(scratch.path());
        let mut shared = SharedState {
            roots,
            reach: Reach::Files,
            builds: reach > Reach::Files,
            home,
            scratch: real,
            resources: Resources::default(),
            unknowns: Unknowns::default(),
            supplied: HashMap::new(),
            renders: Renders::new(),
        };
        let scanner = scanner(&shared.roots.options)?;
        let mut survey = shared.attempt(&scanner, Patience::None, Lineage::default(), Step::default());
        let (entrances, unapplied_resources) = survey.survey();
        let output = AttemptOutput { reads: survey.output.reads, ..AttemptOutput::default() };
        for unapplied in unapplied_resources {
            shared.resources.add(unapplied);
        }
        Ok(Self {
            shared: SharedState { reach, ..shared },
            scratch,
            entrances,
            tasks: Vec::new(),
            seen: HashSet::new(),
            scanned: Vec::new(),
            output,
        })
    }

    /// Creates a folder for a source's content. It is deleted when the follower is dropped.
    pub fn folder(&self) -> Result<PathBuf> {
        Ok(tempfile::tempdir_in(&self.shared.scratch).doing("write in", self.scratch.path())?.keep())
    }

    /// Takes the result of fetching a source that [`Follower::advance`] asked for.
    pub fn supply(&mut self, source: Source, content: Result<Supplied, Option<Error>>) {
        self.shared.supplied.insert(source, content);
    }

    /// Follows as far as it can. Returns the sources that it waits for, each with one step that needs it, or
    /// an empty map when it is done. `renders` are earlier renders whose pins are still valid.
    pub fn advance(&mut self, renders: Renders) -> Result<BTreeMap<Source, Step>> {
        self.shared.renders = renders;
        'anew: loop {
            for phase in [Phase::Apply, Phase::Release, Phase::Rest] {
                for patience in [Patience::Full, Patience::None] {
                    match self.round(phase, patience)? {
                        None => continue 'anew,
                        Some(wants) if !wants.is_empty() => return Ok(wants),
                        Some(_) => {}
                    }
                }
                let AttemptOutput { replaces, leaves, .. } = &self.output;
                let entered = entrances::next(
                    &mut self.entrances,
                    |file| replaces.contains(file) || leaves.contains(file),
                    phase == Phase::Apply,
                );
                if !entered.is_empty() {
                    for entrance in entered {
                        let task = Task::Enter(Box::new(entrance));
                        self.tasks.push(Pending { phase: Phase::Apply, task, tentative: None });
                    }
                    continue 'anew;
                }
            }
            return Ok(BTreeMap::new());
        }
    }

    /// Attempts the tasks of a phase once. Returns `None` if any task finished, since that may unblock the
    /// others. Otherwise returns the sources that the tasks wait for.
    fn round(&mut self, phase: Phase, patience: Patience) -> Result<Option<BTreeMap<Source, Step>>> {
        let mut tasks = Vec::from_iter(self.tasks.extract_if(.., |pending| pending.phase == phase));
        if phase == Phase::Rest {
            let used = HashSet::<&ResourceId>::from_iter(&self.output.used);
            tasks.retain(|pending| match pending.task {
                Task::Follow(index) => !used.contains(&self.shared.resources.all[index].id()),
                Task::Enter(_) => true,
            });
        }
        self.try_all(&mut tasks, patience)?;
        let tried = Vec::from_iter(tasks.iter().filter_map(|pending| pending.tentative.as_ref()));
        let chosen = match patience {
            Patience::Full => {
                let is_done =
                    |position: &usize| tried[*position].is_finished && !tried[*position].has_given_up;
                Vec::from_iter((0..tried.len()).filter(is_done))
            }
            Patience::None => give_up::choose(&tried),
        };
        let mut wants = BTreeMap::new();
        let mut outputs = Vec::new();
        for (position, mut pending) in tasks.into_iter().enumerate() {
            let Some(tentative) = pending.tentative.take() else { continue };
            if chosen.binary_search(&position).is_ok() {
                outputs.push(tentative.output);
                continue;
            }
            wants.extend(tentative.output.wants.iter().cloned());
            pending.tentative = Some(tentative).filter(Tentative::is_worth_keeping);
            self.tasks.push(pending);
        }
        for output in outputs {
            self.take(output)?;
        }
        Ok(chosen.is_empty().then_some(wants))
    }

    /// Attempts each task whose result is not known yet, in parallel.
    fn try_all(&self, tasks: &mut [Pending], patience: Patience) -> Result<()> {
        let untried = Vec::from_iter(tasks.iter_mut().filter(|pending| pending.tentative.is_none()));
        if untried.is_empty() {
            return Ok(());
        }
        let shared = &self.shared;
        let scanner = scanner(&shared.roots.options)?;
        let tried = sync::map(&untried, sync::cores().min(8), |pending| {
            let (output, is_finished) = shared.try_task(&pending.task, &scanner, patience);
            Tentative::new(output, is_finished, patience, &shared.unknowns)
        });
        for (pending, tentative) in untried.into_iter().zip(tried) {
            pending.tentative = Some(tentative);
        }
        Ok(())
    }

    /// Keeps the output of a finished attempt, and adds a task for each deploying resource that it applied.
    fn take(&mut self, output: AttemptOutput) -> Result<()> {
        let AttemptOutput {
            wants: _,
            missed: _,
            awaits_all: _,
            steps,
            renders,
            applied_resources,
            used,
            reads,
            replaces,
            leaves,
            built,
        } = output;
        self.output.steps.extend(steps);
        self.output.renders.extend(renders);
        self.output.used.extend(used);
        self.output.reads.extend(reads);
        self.output.replaces.extend(replaces);
        self.output.leaves.extend(leaves);
        self.output.built |= built;
        let mut added = BTreeSet::new();
        for (resource, Sighting { images, facts }) in applied_resources {
            if resource.role().is_some() && !self.is_new(&resource) {
                continue;
            }
            if self.seen.len() > MAX_TASKS {
                return Err(Error::invalid(format!(
                    "the manifests lead to more resources that deploy others than the limit of {MAX_TASKS}"
                )));
            }
            if !images.is_empty() || !facts.is_empty() {
                let Resource { file, line, lineage, .. } = &resource;
                self.scanned.push((
                    resource.id(),
                    Step {
                        chain: lineage.chain.clone(),
                        file: file.clone(),
                        line: *line,
                        images,
                        facts,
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
                added.extend(resource.handles());
                let index = self.shared.resources.add(resource);
                self.tasks.extend(phase.map(|phase| Pending {
                    phase,
                    task: Task::Follow(index),
                    tentative: None,
                }));
            }
        }
        for pending in &mut self.tasks {
            pending.tentative.take_if(|tentative| !tentative.output.missed.is_disjoint(&added));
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
        let AttemptOutput { mut steps, renders, used, reads, replaces, mut leaves, built, .. } = self.output;
        steps.extend(self.shared.cycles());
        let used = HashSet::<ResourceId>::from_iter(used);
        let mut by_place = BTreeMap::<_, (BTreeSet<Found>, BTreeSet<Fact>)>::new();
        for (_, Step { chain, file, line, images, facts, .. }) in
            self.scanned.into_iter().filter(|(id, _)| !used.contains(id))
        {
            let line = if images.iter().all(|found| found.line.is_some()) { 0 } else { line };
            let (all_images, all_facts) = by_place.entry((chain, file, line)).or_default();
            all_images.extend(images);
            all_facts.extend(facts);
        }
        let scanned = by_place.into_iter().map(|((chain, file, line), (images, facts))| Step {
            chain,
            file,
            line,
            images: Vec::from_iter(images),
            facts: Vec::from_iter(facts),
            ..Step::default()
        });
        steps.extend(scanned);
        for step in &mut steps {
            self.shared.unknowns.report_in(step);
        }
        steps.retain(|step| !step.is_empty());
        steps.sort_by(|left, right| {
            (&left.chain, &left.file, left.line).cmp(&(&right.chain, &right.file, right.line))
        });
        steps.dedup();
        // An overlay that was never entered may share its base with one that was built. The scan's images
        // from that base must then be kept.
        leaves.extend(
            self.entrances
                .into_iter()
                .filter(|entrance| !replaces.contains(&entrance.name))
                .flat_map(|entrance| entrance.files),
        );
        let (inputs, reads) = self.shared.roots.hash(&reads);
        (
            Followed {
                inputs,
                reads,
                replaces: Vec::from_iter(&replaces - &leaves),
                steps,
                built,
                scanned: false,
                examined: renders.values().all(|rendered| rendered.examined),
            },
            renders,
        )
    }
}

impl SharedState {
    fn attempt<'a>(
        &'a self,
        scanner: &'a Scanner<'a>,
        patience: Patience,
        lineage: Lineage,
        step: Step,
    ) -> Attempt<'a> {
        Attempt {
            shared: self,
            scanner,
            patience,
            lineage,
            step,
            output: AttemptOutput::default(),
            originals: HashMap::new(),
            filters: Vec::new(),
            skips_tests: false,
        }
    }

    /// Attempts a task. Returns its output, and whether it is finished and need not be attempted again.
    fn try_task(&self, task: &Task, scanner: &Scanner<'_>, patience: Patience) -> (AttemptOutput, bool) {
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
            Task::Follow(index) => {
                let step = step_of(&self.resources.all[*index]);
                (
                    Lineage {
                        start: self.resources.all[*index].lineage.start.clone(),
                        chain: step.chain.clone(),
                        secrets: self.resources.all[*index].lineage.secrets.clone(),
                        ..Lineage::default()
                    },
                    step,
                )
            }
        };
        let mut attempt = self.attempt(scanner, patience, lineage, step);
        let result = attempt.as_own_step(|attempt| match task {
            Task::Enter(entrance) => attempt.enter(entrance),
            Task::Follow(index) => attempt.follow(&self.resources.all[*index]),
        });
        let mut output = attempt.output;
        // The resource's own step is the last, and the problem that ended it is that step's last.
        if let (Task::Follow(index), Ok(false)) = (task, &result)
            && let Some(problem) = output.steps.last_mut().and_then(|step| step.problems.last_mut())
        {
            let spec = self.resources.all[*index].node.at("spec").to_yaml();
            problem.spec = Some(Digest::of(spec.as_bytes()).short().into());
        }
        if let Task::Follow(index) = task
            && output.steps.iter().any(|step| step.render.is_some()) | !output.applied_resources.is_empty()
        {
            output.used.push(self.resources.all[*index].id());
        }
        (output, result.is_ok())
    }
}

/// An empty step for following a resource.
pub(super) fn step_of(resource: &Resource) -> Step {
    let chain = resource.lineage.chain.iter().cloned().chain([resource.title()]).collect();
    Step { chain, file: resource.file.clone(), line: resource.line, ..Step::default() }
}

impl Attempt<'_> {
    /// Hands a resource to its deployer.
    fn follow(&mut self, resource: &Resource) -> AttemptResult {
        if self.step.chain.len() > MAX_DEPTH {
            return broken(format!("it is deeper than the limit of {MAX_DEPTH} resources"));
        }
        if let Some(Role::NotFollowed(tool)) = resource.role() {
            return unknown(foreign::resource_not_followed(tool, &resource.node));
        }
        let resource = &*self.with_known_shape(resource);
        let mut spec = resource.node.at("spec").clone();
        // Its deployer finds out whether the encrypted ones among these matter.
        if resource.kind() == "HelmRelease" {
            spec.set("values", Node::NULL);
        }
        if spec.to_yaml().contains("ENC[AES256_GCM,") {
            self.note(Problem::unknown("some of its values are encrypted"));
        }
        match deployer_of(&resource.node) {
            Some((deployer, _)) => deployer.follow(self, resource),
            None => Ok(()),
        }
    }
}

//! An *attempt* is one try at following one Kubernetes resource, such as a Flux `HelmRelease`. To *follow* it
//! is to work out what it would deploy, so that those images can be mirrored.
//!
//! An attempt may need something that is not there yet: a *source* (a chart, Git repository or the like) that
//! has not been fetched, or a resource that another one has yet to produce. It then *waits*: it is dropped,
//! and made again later. So it changes no shared state, and only collects its own output.
//!
//! That output has *steps*, each with the images, the sources (*needs*) and the *problems* of one resource.
//! To *apply* a resource is only to record that the cluster would have it. A plain *scan* has already read
//! the images in the user's files, and what an attempt finds replaces those.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;

use super::ignore::SourceFilter;
use super::outcome::Message;
use super::resources::{Handle, Lineage, Resource, ResourceId, title};
use super::{Cause, Declared, Need, Problem, Reach, Renders, SharedState, Source, Step};
use crate::discover::scan::{Scanner, Sighting};
use crate::util::error::{Error, IoContext, Result};
use crate::util::yaml::{Node, Value};

/// Why an attempt, or a part of one, ended early.
pub enum Interruption {
    /// It needs a source or a resource that may still come, so it will be made again later.
    Waits,
    /// It cannot go on, and the problem is reported.
    Problem(Problem),
}

/// The result of any work inside an attempt.
pub type AttemptResult<T = ()> = Result<T, Interruption>;

impl From<Problem> for Interruption {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Problem::unreadable(&error).into()
    }
}

/// Stops with a problem that the files do not say what is deployed.
pub fn unknown<T>(message: impl Into<String>) -> AttemptResult<T> {
    Err(Problem::unknown(message).into())
}

/// Stops with a problem that the files are wrong, so that a cluster could not deploy them either.
pub fn broken<T>(message: impl Into<String>) -> AttemptResult<T> {
    Err(Problem::broken(message).into())
}

/// What an attempt does when a resource that it refers to has not been applied.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Patience {
    /// It waits, since another task may still apply the resource.
    Full,
    /// It looks in the files that nothing applies, and then takes the resource for missing. This is tried
    /// only when every task waits.
    None,
}

/// What an attempt found. If the attempt has to wait, only `wants` is kept.
#[derive(Default)]
pub struct AttemptOutput {
    /// The sources that it waits for, each with the step that needs it.
    pub wants: Vec<(Source, Step)>,
    pub steps: Vec<Step>,
    pub renders: Renders,
    /// The resources that it applied, each with what a scan sees in it.
    pub applied_resources: Vec<(Resource, Sighting)>,
    /// The resources that it followed or referred to. The images that a scan sees in them are dropped.
    pub used: Vec<ResourceId>,
    /// The resources that it gave up waiting for.
    pub missed: BTreeSet<Handle>,
    /// Whether it called [`Attempt::wait_for_all`].
    pub awaits_all: bool,
    /// The user's files and folders that it looked at.
    pub reads: BTreeSet<PathBuf>,
    /// The files whose images it has worked out, so that a scan's images from them are dropped.
    pub replaces: BTreeSet<String>,
    /// The files that it could follow only in part, so that a scan's images from them are kept.
    pub leaves: BTreeSet<String>,
    /// See [`Followed::built`](super::Followed::built).
    pub built: bool,
}

/// One try at one task. Deployers use its methods to look resources up, read sources and record what they
/// find.
pub struct Attempt<'a> {
    pub shared: &'a SharedState,
    pub scanner: &'a Scanner<'a>,
    pub patience: Patience,
    /// The lineage that it gives to the resources that it applies.
    pub lineage: Lineage,
    /// The step that needs and problems are being added to.
    pub step: Step,
    pub output: AttemptOutput,
    /// Maps each file of a generated artifact to the file that it was copied from.
    pub originals: HashMap<PathBuf, PathBuf>,
    /// What hides files in each source that it reads.
    pub filters: Vec<SourceFilter>,
    /// Whether its deployer leaves out Helm's test hooks. Only Helm and Argo CD know them.
    pub skips_tests: bool,
}

impl<'a> Attempt<'a> {
    /// A second attempt at the same step, for work whose findings are only looked at and then dropped.
    pub fn fork(&self) -> Self {
        let Step { chain, file, line, .. } = self.step.clone();
        Self {
            lineage: self.lineage.clone(),
            step: Step { chain, file, line, ..Step::default() },
            output: AttemptOutput::default(),
            originals: self.originals.clone(),
            filters: self.filters.clone(),
            ..*self
        }
    }

    /// Does one part of the work as a step of its own, so that a problem ends only that part. Returns whether
    /// the part ran to its end.
    pub fn as_own_step(&mut self, work: impl FnOnce(&mut Self) -> AttemptResult) -> AttemptResult<bool> {
        let Step { chain, file, line, .. } = self.step.clone();
        let outer = std::mem::replace(&mut self.step, Step { chain, file, line, ..Step::default() });
        let result = work(self);
        let done = self.note_failure(result);
        self.output.steps.push(std::mem::replace(&mut self.step, outer));
        Ok(done?.is_some())
    }

    /// Records a problem and turns it into `None`, so that the caller can go on. A wait is passed on.
    pub fn note_failure<T>(&mut self, result: AttemptResult<T>) -> AttemptResult<Option<T>> {
        match result {
            Err(Interruption::Problem(problem)) => {
                self.note(problem);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// Adds a problem to the current step, with the values of Secrets hidden in its texts. A problem that
    /// quotes an unknown value, such as a path that is not there, is put down to that value.
    pub fn note(&mut self, mut problem: Problem) {
        let mut text = problem.message.to_string();
        text.extend(problem.detail.clone());
        if let Some(value) = self.shared.unknowns.in_text(&text).values().next() {
            problem = value.problem();
        }
        // Our own message may quote a path or a name that a variable has filled in, and the lock keeps it.
        let message = match &mut problem.message {
            Message::Explained(message) => Some(message),
            Message::Unreadable => None,
        };
        for text in message.into_iter().chain(&mut problem.detail).chain([&mut problem.hint]) {
            // In this order, a value comes before another that is only its start.
            for secret in self.lineage.secrets.iter().rev() {
                hide(secret, text);
            }
        }
        if !self.step.problems.contains(&problem) {
            self.step.problems.push(problem);
        }
    }

    /// Looks a resource up by kind, namespace and name. If there is none, [`Patience`] decides whether to
    /// wait.
    pub fn find(&mut self, handle: [&str; 3]) -> AttemptResult<Option<&'a Resource>> {
        let [kind, namespace, name] = handle.map(|text| self.shared.unknowns.guessed(text));
        if name != handle[2] {
            // The guess chooses the resource, and the cluster may choose another.
            for value in self.shared.unknowns.in_text(handle[2]).values() {
                self.note(value.problem());
            }
        }
        let gives_up = self.patience == Patience::None;
        let found = self.shared.resources.find(&self.lineage, [&kind, &namespace, &name], gives_up);
        let resource = found.first().map(|index| &self.shared.resources.all[*index]);
        if resource.is_none_or(|resource| resource.unapplied) {
            self.output.missed.insert((kind.clone(), name.clone()));
        }
        let Some(resource) = resource else {
            return if gives_up { Ok(None) } else { Err(Interruption::Waits) };
        };
        if found.len() > 1 {
            let message = format!("{} is defined more than once, in different ways", resource.title());
            self.note(Problem::new(
                Cause::Unknown,
                message,
                "name each cluster's folder in a component of its own",
            ));
        }
        self.output.used.push(resource.id());
        self.lineage.secrets.extend(resource.lineage.secrets.iter().cloned());
        Ok(Some(resource))
    }

    /// Waits until the other tasks have applied all that they can. It is for a search by selector, which any of
    /// them may add to.
    pub fn wait_for_all(&mut self) -> AttemptResult {
        self.output.awaits_all = true;
        if self.patience == Patience::Full { Err(Interruption::Waits) } else { Ok(()) }
    }

    /// Like [`Attempt::find`], but a missing resource is a problem.
    pub fn require(&mut self, handle: [&str; 3]) -> AttemptResult<&'a Resource> {
        let hint = "name the folder that has it under the same `manifests:`, or list what it stands for by hand and waive this";
        let input = title(handle[0], handle[1], handle[2]);
        let missing = Problem::new(Cause::Unknown, format!("{input} is in none of the files"), hint);
        Ok(self.find(handle)?.ok_or_else(|| missing.for_lack_of(input))?)
    }

    /// Records that the current step needs a source, unless that is recorded already.
    pub fn need(&mut self, source: &Source, declared: Option<Declared>) -> &mut Need {
        let needs = &mut self.step.needs;
        let index = needs.iter().position(|need| need.source == *source).unwrap_or_else(|| {
            needs.push(Need { source: source.clone(), pin: None, own: false, declared, verify: Vec::new() });
            needs.len() - 1
        });
        &mut needs[index]
    }

    /// Returns the path of a source's content. If it has not been supplied yet, asks for it and waits.
    pub fn fetch(&mut self, source: &Source) -> AttemptResult<PathBuf> {
        if let Some(value) = self.shared.unknowns.in_text(&source.to_string()).values().next() {
            return Err(value.problem().into());
        }
        self.need(source, None);
        self.require_reach(Reach::Sources, &format!("{source} is not read"))?;
        let Some(supplied) = self.shared.supplied.get(source) else {
            self.output.wants.push((source.clone(), self.step.clone()));
            return Err(Interruption::Waits);
        };
        let hint =
            "mend that failure; if this is the repository that is scanned, give its checkout that remote";
        let failed = || {
            Problem::new(Cause::Unavailable, format!("{source} was not fetched"), hint)
                .for_lack_of(source.to_string())
        };
        let supplied = supplied.as_ref().map_err(|error| error.iter().fold(failed(), Problem::because))?;
        self.need(source, None).pin = Some(supplied.pin.clone());
        Ok(supplied.path.clone())
    }

    /// Stops with a problem that starts with `what`, unless the run's [`Reach`] is at least `needed`.
    pub fn require_reach(&self, needed: Reach, what: &str) -> AttemptResult {
        let (why, hint) = match self.shared.reach {
            reach if reach >= needed => return Ok(()),
            Reach::Files => ("", "use `scan --render`"),
            _ => (
                ", and the lock has nothing for the files and values as they are now",
                "run `stowage download` or `stowage lock` with Helm and Kustomize on PATH, and commit the lock",
            ),
        };
        Err(Problem::new(Cause::Unavailable, format!("{what}{why}"), hint).into())
    }

    /// Creates an empty folder, which is deleted when the returned value is dropped.
    pub fn workspace(&self) -> Result<tempfile::TempDir> {
        tempfile::tempdir_in(&self.shared.scratch).doing("write in", &self.shared.scratch)
    }

    /// The name of one of the user's files in a [`Step`]. `None` for a file that was fetched or generated.
    pub fn name_of(&self, path: &Path) -> Option<String> {
        let path = self.originals.get(path).map_or(path, PathBuf::as_path);
        (!path.starts_with(&self.shared.scratch)).then(|| self.shared.roots.name(path))
    }

    /// Applies the resources in a file. `namespace` is for those that name none.
    pub fn apply_file(&mut self, path: &Path, namespace: Option<&str>) -> AttemptResult {
        let file = self.name_of(path);
        let text = self.read(path)?;
        self.apply(Document::all_in(&text, file.as_deref())?, Some(&text), Namespace::Default(namespace));
        self.output.replaces.extend(file);
        Ok(())
    }

    /// Records documents as resources in the cluster. `text` is the content of their file, and is given only
    /// if their line numbers refer to it.
    pub fn apply(&mut self, documents: Vec<Document>, text: Option<&str>, namespace: Namespace<'_>) {
        let lineage = Arc::new(self.lineage.clone());
        for mut document in documents {
            if !self.skips_tests {
                document.forget_hook();
            }
            let Document { mut node, place, written } = document;
            let text = text.filter(|_| place.is_some());
            let own = node.word("metadata.namespace");
            let is_moved = matches!(namespace, Namespace::Forced(Some(_)));
            let namespace = match namespace {
                Namespace::Forced(forced) => forced.or(own),
                Namespace::Default(default) => own.or(default),
            };
            let namespace = self.shared.unknowns.guessed(namespace.unwrap_or_default());
            let mut found = self.sighting(&node, text).in_namespace(&namespace);
            for fact in found.facts.iter_mut().filter(|_| is_moved) {
                fact.move_subjects_to(&namespace);
            }
            // References are looked up by their guesses, so a name must be its guess too.
            if let Some(name) = node.get_mut("metadata").and_then(|metadata| metadata.get_mut("name"))
                && let Value::Text(name) = &mut name.value
            {
                *name = self.shared.unknowns.guessed(name);
            }
            let (file, line) = place.unwrap_or_else(|| (self.step.file.clone(), self.step.line));
            let mut resource =
                Resource { node, namespace, file, line, written, lineage: lineage.clone(), unapplied: false };
            if resource.handles().is_empty() {
                resource.node = Node::NULL;
            }
            self.output.applied_resources.push((resource, found));
        }
    }
}

/// Replaces a Secret's values in a message. Short values stay, since they would match ordinary
/// words too.
fn hide(secret: &str, message: &mut String) {
    let parsed = crate::util::yaml::first(secret, "").unwrap_or(Node::NULL);
    let mut values = Node::list([Node::string(secret), parsed]);
    values.each_text(&mut |value| {
        if let Some(text) = value.text().filter(|text| text.len() >= 6) {
            *message = message.replace(text, "***");
            hide_start(text, message);
        }
    });
}

/// Replaces the start of a long value, which a message may have cut short.
fn hide_start(value: &str, message: &mut String) {
    let Some((end, _)) = value.char_indices().nth(16) else { return };
    let Some((before, _)) = message.split_once(&value[..end]) else { return };
    let rest = &message[before.len()..];
    let shared = rest.chars().zip(value.chars()).take_while(|(left, right)| left == right);
    let length: usize = shared.map(|(character, _)| character.len_utf8()).sum();
    *message = format!("{before}***{}", &rest[length..]);
}

/// One YAML document that is about to be applied, and where it came from.
pub struct Document {
    pub node: Node,
    /// Its file and line, if it comes from one of the user's files.
    pub place: Option<(String, u32)>,
    /// Its name in that file, if Kustomize has changed it.
    pub written: Option<String>,
}

impl Document {
    /// Makes a plain resource of one of Helm's hooks, so that its images are needed even if it is a test.
    pub fn forget_hook(&mut self) {
        let annotations = self.node.get_mut("metadata").and_then(|metadata| metadata.get_mut("annotations"));
        if let Some(annotations) = annotations.filter(|all| all.get("helm.sh/hook").is_some()) {
            annotations.set("helm.sh/hook", Node::NULL);
        }
    }

    /// Parses the resources in a text. A list of resources gives one document for each item.
    pub fn all_in(text: &str, file: Option<&str>) -> Result<Vec<Self>> {
        use crate::util::yaml::{Duplicates, documents};
        let mut all = Vec::new();
        for node in documents(text, file.unwrap_or("its YAML"), Duplicates::Keep) {
            let node = node?;
            let is_list = node.word("kind").is_some_and(|kind| kind.ends_with("List"));
            match if is_list { node.at("items").items() } else { node.items() } {
                [] if node.is_null() => {}
                [] => all.push(node),
                items => all.extend_from_slice(items),
            }
        }
        Ok(all
            .into_iter()
            .map(|node| Self { place: file.map(|file| (file.to_owned(), node.line)), node, written: None })
            .collect())
    }
}

/// The namespace that applied resources are put in.
#[derive(Clone, Copy)]
pub enum Namespace<'a> {
    /// It overrides the namespace that a resource names.
    Forced(Option<&'a str>),
    /// It is used only for a resource that names none.
    Default(Option<&'a str>),
}

/// Decodes Base64, ignoring white space.
pub fn decode(base64: &str) -> Result<Vec<u8>> {
    let digits = String::from_iter(base64.split_whitespace());
    base64::engine::general_purpose::STANDARD
        .decode(digits)
        .map_err(|_| Error::failed("a value is not Base64"))
}

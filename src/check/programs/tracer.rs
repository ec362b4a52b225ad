//! Works out which files a container would execute, in order to find those that are built for another CPU.
//!
//! It starts at the image's entrypoint, or at a command from a Kubernetes manifest, and looks each program up
//! in the image's file tree. From a script it goes on to the interpreter, and from a launcher such as `tini`
//! or `sh -c` to what that runs. Nothing is executed.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Deserialize;

use super::entries::{FileType, is_library, split};
use super::runs_on;
use super::tree::Tree;
use crate::model::command::{self, ContainerCommand, MAX_DEPTH, borrowed};
use crate::model::platform::Arch;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// What runtimes use for an image that sets no PATH.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Limits [`Tracer::work`], since a trace looks for each command in each folder of the PATH.
pub const MAX_LOOKUPS: usize = 500_000;
/// A path or a command counts as one more lookup for each so many bytes.
const BYTES_PER_LOOKUP: usize = 64;

/// The part of an image's config that says what a container starts.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct StartSettings {
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    env: Option<Vec<String>>,
    working_dir: Option<String>,
}

impl StartSettings {
    pub fn of_config(config: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Config {
            config: Option<StartSettings>,
        }
        let config: Config = serde_json::from_slice(config)
            .map_err(|cause| Error::failed(format!("the image's config is not valid: {cause}")))?;
        Ok(config.config.unwrap_or_default())
    }

    /// The program that a container with no `command` starts, and its arguments.
    pub fn words(&self) -> Vec<&str> {
        self.words_with(&[])
    }

    /// Like [`StartSettings::words`], for a container whose `args` take the place of the image's command.
    fn words_with<'a>(&'a self, arguments: &'a [String]) -> Vec<&'a str> {
        let arguments =
            if arguments.is_empty() { self.cmd.as_deref().unwrap_or_default() } else { arguments };
        let words = self.entrypoint.iter().flatten().chain(arguments).map(String::as_str);
        // An entrypoint of one empty word is how an image drops that of its base.
        words.skip_while(|word| word.is_empty()).collect()
    }

    /// Each variable, as `NAME=value`.
    pub fn variables(&self) -> &[String] {
        self.env.as_deref().unwrap_or_default()
    }
}

/// The error for a trace that has passed [`MAX_LOOKUPS`].
pub fn too_much_work() -> Error {
    Error::failed(format!("finding what the image starts takes more than the limit of {MAX_LOOKUPS} lookups"))
        .hint("fetch it with `stowage download --no-deep`, and waive the image for preflight")
}

/// Traces commands through one image's files, and collects the programs that cannot run on `arch`.
pub struct Tracer<'a> {
    tree: &'a Tree,
    arch: Arch,
    path: &'a str,
    working_dir: String,
    /// How many lookups it has made. Past [`MAX_LOOKUPS`] it stops, and its result is not whole.
    pub work: usize,
    /// By the real path of the program.
    pub faults: BTreeMap<&'a str, String>,
    /// Whether any program that was traced is built for `arch`.
    pub native: bool,
    /// The real path of each file that was traced.
    pub started: BTreeSet<&'a str>,
    /// The names of the files that were looked for in vain. If there are none, no layer below the
    /// tree's could change the result.
    pub missed: HashSet<String>,
}

impl<'a> Tracer<'a> {
    pub fn new(tree: &'a Tree, settings: &'a StartSettings, arch: Arch) -> Self {
        let path = settings.variables().iter().rev().find_map(|variable| variable.strip_prefix("PATH="));
        Self {
            tree,
            arch,
            path: path.unwrap_or(DEFAULT_PATH),
            working_dir: settings.working_dir.clone().unwrap_or_default(),
            work: 0,
            faults: BTreeMap::new(),
            native: false,
            started: BTreeSet::new(),
            missed: HashSet::new(),
        }
    }

    fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') { path.to_owned() } else { format!("{}/{path}", self.working_dir) }
    }

    /// Finds a program as `execvp` does.
    pub fn find(&mut self, program: &str) -> Option<(&'a str, &'a FileType)> {
        if program.contains('/') {
            return self.open(&self.absolute(program));
        }
        for folder in self.path.split(':') {
            if self.work > MAX_LOOKUPS {
                break;
            }
            let found = self.open(&format!("{}/{program}", self.absolute(folder)));
            if found.is_some_and(|(_, entry)| entry.is_executable()) {
                return found;
            }
        }
        None
    }

    /// What opening `path` gives. Unless that is an executable, its name is noted in [`Tracer::missed`].
    fn open(&mut self, path: &str) -> Option<(&'a str, &'a FileType)> {
        self.work += 1 + path.len() / BYTES_PER_LOOKUP;
        let found = self.tree.get(path);
        if !found.is_some_and(|(_, entry)| entry.is_executable()) {
            let real = self.tree.resolve(path).unwrap_or_default();
            self.missed.insert(split(&real).1.to_owned());
        }
        found
    }

    /// Follows the image's entrypoint, and then each of `commands`.
    pub fn follow_all(&mut self, settings: &StartSettings, commands: &[ContainerCommand]) {
        self.follow("its entrypoint", &settings.words(), 0);
        for command in commands {
            let words = match command.after_entrypoint {
                true => settings.words_with(&command.words),
                false => borrowed(&command.words),
            };
            let own_folder =
                command.folder.clone().map(|folder| std::mem::replace(&mut self.working_dir, folder));
            self.follow("the command", &words, 0);
            if let Some(folder) = own_folder {
                self.working_dir = folder;
            }
        }
    }

    /// Checks the program that a command starts, and then any that this one starts: its interpreter,
    /// or its argument. `role` is what messages call the command.
    fn follow(&mut self, role: &str, words: &[&str], depth: usize) {
        let Some((program, arguments)) = words.split_first() else { return };
        if depth == MAX_DEPTH || self.work > MAX_LOOKUPS {
            return;
        }
        self.work += words.iter().map(|word| word.len() + 1).sum::<usize>() / BYTES_PER_LOOKUP;
        let shown = excerpt(program, 200);
        let found = self.find(program);
        self.started.extend(found.map(|(real, _)| real));
        match found {
            Some((real, FileType::Program(machine, _))) if !runs_on(*machine, self.arch) => {
                let really = if program.strip_prefix('/') == Some(real) {
                    String::new()
                } else {
                    format!(" (/{})", excerpt(real, 200))
                };
                self.faults.entry(real).or_insert(format!("{role} {shown}{really} is built for {machine}"));
            }
            Some((_, FileType::Program(..))) => self.native = true,
            Some((_, FileType::Script(line))) => {
                let interpreter = Vec::from_iter(line.split_whitespace());
                self.follow(
                    &format!("{role} {shown} is a script whose interpreter"),
                    &interpreter,
                    depth + 1,
                );
            }
            _ => {}
        }
        if let Some(started) = command::started_by(words) {
            for command in started {
                self.follow(role, &borrowed(&command), depth + 1);
            }
        } else if matches!(found, Some((_, FileType::Script(_))))
            && arguments.first().is_some_and(|word| !word.starts_with('-') && !word.contains('='))
        {
            // An entrypoint script ends by running its arguments.
            self.follow(role, arguments, depth + 1);
        }
    }

    /// The files in the folders of the image's PATH.
    pub fn on_path(&self) -> Vec<(&'a str, &'a FileType)> {
        let folders: BTreeSet<String> = self.path.split(':').map(|folder| self.absolute(folder)).collect();
        folders.iter().flat_map(|folder| self.tree.children(folder)).collect()
    }

    /// The programs on the PATH that are for another machine, and are not among the faults.
    pub fn others_on_path(&self) -> Vec<String> {
        let foreign = self.on_path().into_iter().filter_map(|found| match found {
            (real, FileType::Program(machine, true))
                if !runs_on(*machine, self.arch) && !self.faults.contains_key(real) && !is_library(real) =>
            {
                Some(format!("/{} ({machine})", excerpt(real, 200)))
            }
            _ => None,
        });
        Vec::from_iter(foreign.collect::<BTreeSet<_>>())
    }
}

//! Follows what a container starts through an image's files.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Deserialize;

use super::entries::{FileType, is_library, split};
use super::runs_on;
use super::tree::Tree;
use crate::model::platform::Arch;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// What runtimes use for an image that sets no PATH.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Programs that run their first plain argument.
const LAUNCHERS: [&str; 8] =
    ["env", "exec", "tini", "tini-static", "dumb-init", "catatonit", "nice", "nohup"];
const SHELLS: [&str; 4] = ["sh", "bash", "ash", "dash"];
/// How many interpreters and launchers are followed.
const MAX_DEPTH: usize = 6;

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
        let words = self.entrypoint.iter().chain(&self.cmd).flatten().map(String::as_str);
        // An entrypoint of one empty word is how an image drops that of its base.
        words.skip_while(|word| word.is_empty()).collect()
    }

    /// Each variable, as `NAME=value`.
    pub fn variables(&self) -> &[String] {
        self.env.as_deref().unwrap_or_default()
    }
}

/// Traces commands through one image's files, and collects the programs that cannot run on `arch`.
pub struct Tracer<'a> {
    tree: &'a Tree,
    arch: Arch,
    path: &'a str,
    working_dir: &'a str,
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
            working_dir: settings.working_dir.as_deref().unwrap_or_default(),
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
            let found = self.open(&format!("{}/{program}", self.absolute(folder)));
            if found.is_some_and(|(_, entry)| entry.is_executable()) {
                return found;
            }
        }
        None
    }

    /// What opening `path` gives. Unless that is an executable, its name is noted in [`Tracer::missed`].
    fn open(&mut self, path: &str) -> Option<(&'a str, &'a FileType)> {
        let found = self.tree.get(path);
        if !found.is_some_and(|(_, entry)| entry.is_executable()) {
            let real = self.tree.resolve(path).unwrap_or_default();
            self.missed.insert(split(&real).1.to_owned());
        }
        found
    }

    /// Follows the image's entrypoint, and then each of `commands`.
    pub fn follow_all(&mut self, settings: &StartSettings, commands: &[Vec<String>]) {
        self.follow("its entrypoint", &settings.words(), 0);
        for command in commands {
            self.follow("the command", &Vec::from_iter(command.iter().map(String::as_str)), 0);
        }
    }

    /// Checks the program that a command starts, and then any that this one starts: its interpreter,
    /// or its argument. `role` is what messages call the command.
    fn follow(&mut self, role: &str, words: &[&str], depth: usize) {
        let Some((program, arguments)) = words.split_first().filter(|_| depth < MAX_DEPTH) else { return };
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
        let name = split(program).1;
        let plain = arguments.iter().position(|word| !word.starts_with('-') && !word.contains('='));
        let inline = arguments
            .iter()
            .position(|word| word.starts_with('-') && !word.starts_with("--") && word.contains('c'));
        if SHELLS.contains(&name) {
            let script = inline.and_then(|at| arguments.get(at + 1)).copied().unwrap_or_default();
            for command in script.split([';', '&', '|', '\n']) {
                let words = command.split_whitespace().skip_while(|word| word.contains('='));
                self.follow(role, &Vec::from_iter(words), depth + 1);
            }
        } else if LAUNCHERS.contains(&name) || matches!(found, Some((_, FileType::Script(_)))) {
            // An entrypoint script ends by running its arguments.
            let first = plain.filter(|at| *at == 0 || LAUNCHERS.contains(&name));
            self.follow(role, first.map_or(&[], |at| &arguments[at..]), depth + 1);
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

//! Follows what a container starts through an image's files.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::entries::{self, FileType, is_library, split};
use super::tree::Tree;
use super::{Verdict, runs_on};
use crate::model::digest::Digest;
use crate::model::manifest::{MAX_CONFIG_SIZE, Manifest};
use crate::model::platform::Arch;
use crate::store::Store;
use crate::util::error::{Error, Result};
use crate::util::wording::{excerpt, some_of};

/// What runtimes use for an image that sets no PATH.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Programs that run their first plain argument.
const LAUNCHERS: [&str; 8] =
    ["env", "exec", "tini", "tini-static", "dumb-init", "catatonit", "nice", "nohup"];
const SHELLS: [&str; 4] = ["sh", "bash", "ash", "dash"];
/// How many interpreters and launchers are followed.
const MAX_DEPTH: usize = 6;

/// The part of an image's config that says what a container starts.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct StartSettings {
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    env: Option<Vec<String>>,
    working_dir: Option<String>,
}

pub fn check(store: &Store, digest: &Digest, arch: Arch, commands: &[Vec<String>]) -> Result<Verdict> {
    let manifest = store.manifest(digest)?;
    if !manifest.is_image() {
        return Ok(Verdict::default());
    }
    let settings = settings(store, &manifest)?;
    let tree = unpack(store, &manifest)?;
    let path = settings.env.iter().flatten().rev().find_map(|variable| variable.strip_prefix("PATH="));
    let mut tracer = Tracer {
        tree: &tree,
        arch,
        path: path.unwrap_or(DEFAULT_PATH),
        working_dir: settings.working_dir.as_deref().unwrap_or_default(),
        faults: BTreeMap::new(),
        native: false,
    };
    let mut warnings = Vec::new();
    let start: Vec<&str> =
        settings.entrypoint.iter().chain(&settings.cmd).flatten().map(String::as_str).collect();
    let start = start.strip_prefix(&[""]).unwrap_or(&start);
    if let Some(program) = start.first().filter(|program| tracer.find(program).is_none()) {
        warnings.push(format!("its entrypoint {} is not among its files", excerpt(program, 200)));
    }
    tracer.follow("its entrypoint", start, 0);
    for command in commands {
        tracer.follow("the command", &Vec::from_iter(command.iter().map(String::as_str)), 0);
    }
    let others = tracer.others_on_path();
    if !others.is_empty() {
        warnings.push(format!("its PATH has programs for another machine: {}", some_of(&others, 5)));
    }
    let is_program = |(_, entry): (&str, &FileType)| matches!(entry, FileType::Program(_, true));
    let native = tracer.native || (others.is_empty() && tracer.on_path().into_iter().any(is_program));
    Ok(Verdict { faults: tracer.faults.into_values().collect(), warnings, native })
}

fn settings(store: &Store, manifest: &Manifest) -> Result<StartSettings> {
    #[derive(Deserialize)]
    struct Config {
        config: Option<StartSettings>,
    }
    let Some(config) = &manifest.config else { return Ok(StartSettings::default()) };
    let config: Config = serde_json::from_slice(&store.read_blob(&config.digest, MAX_CONFIG_SIZE)?)
        .map_err(|cause| Error::failed(format!("the image's config is not valid: {cause}")))?;
    Ok(config.config.unwrap_or_default())
}

fn unpack(store: &Store, manifest: &Manifest) -> Result<Tree> {
    let mut tree = Tree::default();
    for layer in manifest.layers.iter().filter(|layer| !layer.is_foreign()) {
        let unreadable = |cause: std::io::Error| {
            Error::failed(format!(
                "cannot unpack layer {}: {}",
                layer.digest,
                excerpt(&cause.to_string(), 100)
            ))
            .hint("run `stowage verify` to see whether the store's copy is damaged")
        };
        let tar = crate::util::compress::reader(store.open_blob(&layer.digest)?).map_err(unreadable)?;
        entries::read(tar, |_| true).and_then(|layer| tree.apply(layer)).map_err(unreadable)?;
    }
    Ok(tree)
}

/// Traces commands through one image's files, and collects the programs that cannot run on `arch`.
struct Tracer<'a> {
    tree: &'a Tree,
    arch: Arch,
    path: &'a str,
    working_dir: &'a str,
    /// By the real path of the program.
    faults: BTreeMap<&'a str, String>,
    /// Whether any program that was traced is built for `arch`.
    native: bool,
}

impl<'a> Tracer<'a> {
    fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') { path.to_owned() } else { format!("{}/{path}", self.working_dir) }
    }

    /// Finds a program as `execvp` does.
    fn find(&self, program: &str) -> Option<(&'a str, &'a FileType)> {
        if program.contains('/') {
            return self.tree.get(&self.absolute(program));
        }
        let mut found = self
            .path
            .split(':')
            .filter_map(|folder| self.tree.get(&format!("{}/{program}", self.absolute(folder))));
        found.find(|(_, entry)| matches!(entry, FileType::Program(_, true) | FileType::Script(_)))
    }

    /// Checks the program that a command starts, and then any that this one starts: its interpreter,
    /// or its argument. `role` is what messages call the command.
    fn follow(&mut self, role: &str, words: &[&str], depth: usize) {
        let Some((program, arguments)) = words.split_first().filter(|_| depth < MAX_DEPTH) else { return };
        let shown = excerpt(program, 200);
        let found = self.find(program);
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

    fn on_path(&self) -> Vec<(&'a str, &'a FileType)> {
        let folders: BTreeSet<String> = self.path.split(':').map(|folder| self.absolute(folder)).collect();
        folders.iter().flat_map(|folder| self.tree.children(folder)).collect()
    }

    fn others_on_path(&self) -> Vec<String> {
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

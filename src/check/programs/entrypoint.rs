//! Finds the programs that a container starts, and reads no more of the image than that takes.
//!
//! `download` and `preflight --store` use this to refuse an image whose entrypoint is built for another CPU.
//! The *verdict* is what that check has found. `download` also uses it to read the names of images from the
//! executable of a Kubernetes operator.
//!
//! The layers are read from the top down. An upper layer's file hides a lower one's, and the image spec
//! forbids a layer to have one path twice. So the search ends, even inside a layer, once each path that it
//! tries is an executable. A path that is not there, as in a walk along the PATH, makes it read all layers.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Read};
use std::sync::Arc;

use super::Verdict;
use super::entries::{FileType, Member, MemoryBudget, split};
use super::listing::{Listing, Listings, past_limit};
use super::tracer::{MAX_LOOKUPS, StartSettings, Tracer, too_much_work};
use super::tree::Tree;
use crate::model::command::ContainerCommand;
use crate::model::digest::Digest;
use crate::model::manifest::Manifest;
use crate::model::platform::Arch;
use crate::store::Store;
use crate::util::error::Result;
use crate::util::members::Tar;

/// Each try to end early builds the file tree anew. This bounds the files in all those trees together.
const MAX_FILES_IN_TRIES: usize = 200_000;

/// The search for what one platform's image starts.
pub struct Search {
    manifest: Digest,
    settings: StartSettings,
    arch: Arch,
    commands: Vec<ContainerCommand>,
    /// The lowest layer first.
    unread: Vec<Digest>,
    /// The top layer first.
    read: Vec<(Digest, Arc<Listing>)>,
    budget: MemoryBudget,
    /// See [`Tracer::missed`]. The search is over when there are none.
    missed: HashSet<String>,
    files_in_tries: usize,
    /// The [`Tracer::work`] of all the tries to end early.
    work_in_tries: usize,
}

impl Search {
    /// `commands` are those that manifests run in the image. Returns `None` if nothing is started: the
    /// manifest is an artifact's, or there is neither an entrypoint nor a command.
    pub fn new<'a>(
        manifest: &Manifest,
        config: &[u8],
        arch: Arch,
        commands: impl IntoIterator<Item = &'a ContainerCommand>,
    ) -> Option<Self> {
        if !manifest.is_image() {
            return None;
        }
        // No runtime can start what a config of another shape names, but it may still be mounted.
        let settings = StartSettings::of_config(config).unwrap_or_default();
        let commands = Vec::from_iter(BTreeSet::from_iter(commands).into_iter().cloned());
        if settings.words().is_empty() && commands.is_empty() {
            return None;
        }
        let mut search = Self {
            manifest: manifest.digest(),
            settings,
            arch,
            commands,
            unread: manifest
                .layers
                .iter()
                .filter(|layer| !layer.is_foreign())
                .map(|layer| layer.digest)
                .collect(),
            read: Vec::new(),
            budget: MemoryBudget::default(),
            missed: HashSet::new(),
            files_in_tries: 0,
            work_in_tries: 0,
        };
        search.note_missed(&Tree::default());
        Some(search)
    }

    pub fn has_commands(&self) -> bool {
        !self.commands.is_empty()
    }

    /// The layer that [`Search::read_layer`] needs next, or `None` if the search is over.
    pub fn next_layer(&self) -> Option<Digest> {
        self.unread.last().copied().filter(|_| !self.missed.is_empty())
    }

    pub fn read_layer(&mut self, store: &Store, listings: &Listings) -> Result<()> {
        let Some(layer) = self.unread.pop() else { return Ok(()) };
        let listing =
            listings.get(store, &layer, |members, first_new| self.try_to_end(members, first_new))?;
        for (path, entry) in &listing.members {
            self.budget.add(path, entry).map_err(|cause| past_limit(&layer, &cause))?;
        }
        self.read.push((layer, listing));
        Ok(())
    }

    /// Whether the search is over, given the `members` so far of the next layer. It traces again only if
    /// a new member has a name that was missed.
    fn try_to_end(&mut self, members: &[Member], first_new: usize) -> bool {
        let is_missed =
            |(path, entry): &Member| *entry != FileType::Folder && self.missed.contains(split(path).1);
        let has_tried_enough = self.files_in_tries > MAX_FILES_IN_TRIES || self.work_in_tries > MAX_LOOKUPS;
        if has_tried_enough || !members[first_new..].iter().any(is_missed) {
            return false;
        }
        let above: usize = self.read.iter().map(|(_, listing)| listing.members.len()).sum();
        self.files_in_tries += members.len() + above;
        if let Ok(tree) = self.tree(members) {
            self.note_missed(&tree);
        }
        self.missed.is_empty()
    }

    /// Traces the files so far. A trace that is cut short has not missed all that it would, so it ends nothing.
    fn note_missed(&mut self, tree: &Tree) {
        let Tracer { mut missed, work, .. } = self.trace(tree);
        if work > MAX_LOOKUPS {
            missed.insert(String::new());
        }
        self.missed = missed;
        self.work_in_tries += work;
    }

    /// The files of the layers that were read, on top of `below`.
    fn tree(&self, below: &[Member]) -> Result<Tree> {
        let mut tree = Tree::default();
        let layers = self.read.iter().rev().map(|(_, listing)| &listing.members[..]);
        for members in std::iter::once(below).chain(layers) {
            tree.apply(members.to_vec()).map_err(|cause| past_limit(&self.manifest, &cause))?;
        }
        Ok(tree)
    }

    fn trace<'a>(&'a self, tree: &'a Tree) -> Tracer<'a> {
        let mut tracer = Tracer::new(tree, &self.settings, self.arch);
        tracer.follow_all(&self.settings, &self.commands);
        tracer
    }

    fn read_to_end(&mut self, store: &Store, listings: &Listings) -> Result<()> {
        while self.next_layer().is_some() {
            self.read_layer(store, listings)?;
        }
        Ok(())
    }

    fn cache_key(&self) -> String {
        super::cache_key(&self.manifest, &format!("{} starts {:?}", self.arch, self.commands))
    }

    /// The verdict of an earlier search for the same, if the store has cached it.
    pub fn recall(&self, store: &Store) -> Option<Verdict> {
        super::recall(store, &self.cache_key())
    }

    /// Ends the search, and caches its verdict. That warns of a layer that is no tar.
    pub fn verdict(mut self, store: &Store, listings: &Listings) -> Result<Verdict> {
        self.read_to_end(store, listings)?;
        let tree = self.tree(&[])?;
        let tracer = self.trace(&tree);
        if tracer.work > MAX_LOOKUPS {
            return Err(too_much_work());
        }
        let flaw = self.read.iter().find_map(|(layer, listing)| Some((layer, listing.flaw.as_ref()?)));
        let warning = flaw
            .map(|(layer, flaw)| format!("what it starts may be in layer {layer}, which is no tar: {flaw}"));
        let verdict = Verdict {
            faults: tracer.faults.into_values().collect(),
            warnings: Vec::from_iter(warning),
            native: tracer.native,
        };
        super::remember(store, &self.cache_key(), &verdict);
        Ok(verdict)
    }

    /// Ends the search, and lets `take` read all that a container is started with: the words and variables
    /// of the image's config, and each program and script.
    pub fn read_started(
        mut self,
        store: &Store,
        listings: &Listings,
        mut take: impl FnMut(&mut dyn Read) -> io::Result<()>,
    ) -> Result<()> {
        self.read_to_end(store, listings)?;
        let variables = self.settings.variables().iter().map(String::as_str);
        let words = Vec::from_iter(self.settings.words().into_iter().chain(variables));
        let text = format!("\n{}\n", words.join("\n"));
        take(&mut text.as_bytes()).map_err(|cause| store.unreadable(&self.manifest, cause))?;
        let tree = self.tree(&[])?;
        let files = self.trace(&tree).started.into_iter().filter_map(|path| self.locate(&tree, path));
        for (layer, position) in BTreeSet::from_iter(files) {
            let blob = store.open_blob(&layer)?;
            let read = || {
                let mut tar = Tar::new(crate::util::compress::reader(blob)?);
                let member = tar.members()?.nth(position).transpose()?;
                member.map_or(Ok(()), |mut member| take(&mut member))
            };
            read().map_err(|cause| store.unreadable(&layer, cause))?;
        }
        Ok(())
    }

    /// The layer that has the content of the file at a real path, and the position of that member in it.
    fn locate<'a>(&'a self, tree: &Tree, real: &'a str) -> Option<(Digest, usize)> {
        let mut wanted = real;
        for (layer, listing) in &self.read {
            // A hard link comes after its target, so one walk backwards meets both.
            for (position, (path, entry)) in listing.members.iter().enumerate().rev() {
                let is_wanted = split(path).1 == split(wanted).1
                    && (path == wanted || tree.resolve(path) == tree.resolve(wanted));
                match entry {
                    FileType::Hardlink(target) if is_wanted => wanted = target,
                    FileType::Program(..) | FileType::Script(_) if is_wanted => {
                        return Some((*layer, position));
                    }
                    _ => {}
                }
            }
        }
        None
    }
}

//! Collects the files that `node-config` makes, and writes them without losing what the node had: its files
//! are merged, edited or backed up.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::disk::{self, Ledger, Share, Staged};
use super::hook::{self, Hook, Mending, below};
use super::{merge, merge_text};
use crate::util::error::{Error, IoContext, Result};
use crate::util::{fs, text};

/// The first line of the files that are ours alone.
pub(super) const MARK: &str = "# Written by `stowage node-config`.\n";
/// The file that lists each server URL that a tree was written for, so that a run with a new URL can remove
/// the old ones.
const URLS: &str = "/etc/stowage/urls";
/// The files that have the server's host in their path, in place of the `*`.
const BY_HOST: [&str; 2] =
    ["/etc/containers/certs.d/*/stowage-ca.crt", "/etc/docker/certs.d/*/stowage-ca.crt"];
/// apt's login, whose line `machine` names its server.
pub(super) const APT_LOGIN: &str = "/etc/apt/auth.conf.d/stowage.conf";
/// The folder of containerd's `hosts.toml` files, each of which names its server.
const HOSTS: &str = "/etc/containerd/certs.d";

/// The files and notes that one run of `node-config` produces.
#[derive(Serialize)]
pub struct Setup {
    #[serde(skip)]
    url: String,
    /// Credential files to which this run adds nothing, but which may hold a login for a former URL.
    #[serde(skip)]
    pub(super) logins: Vec<&'static str>,
    #[serde(skip)]
    hooks: Vec<Hook>,
    /// Files of an earlier run that must go.
    #[serde(skip)]
    pub(super) obsolete: Vec<String>,
    pub files: Vec<File>,
    /// What is left for the user to do or know.
    pub notes: Vec<String>,
}

/// One file to write.
#[derive(Serialize)]
pub struct File {
    /// The path on the node. A relative path is in an inventory or a GitOps repository instead.
    pub path: String,
    pub content: String,
    /// It has a password, so only its owner may read it.
    pub secret: bool,
    #[serde(skip)]
    if_present: WriteMode,
}

/// A file that `node-config` would change.
#[derive(Debug, Serialize)]
pub struct Change {
    /// The path on the node.
    pub path: String,
    pub state: State,
    pub reason: String,
}

/// What is wrong with a file of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Missing,
    /// It does not say what stowage would write now.
    OutOfDate,
    /// A setting of the node's own cancels ours.
    InTheWay,
}

/// What to do if the node has the file already.
enum WriteMode {
    /// Replace it, unless it is of a sort that `merge_text` merges.
    Replace,
    /// A hook has made the text of the node's own file, for this reason.
    Mend(String),
    /// Merge these settings into the node's file.
    Join(Value),
}

/// What the node has at the path of a file that is to be written.
struct Found {
    old: Option<String>,
    /// How much of the new text is ours.
    share: Share,
}

impl Setup {
    pub(super) fn at(url: &str) -> Self {
        Self {
            url: url.into(),
            logins: Vec::new(),
            hooks: Vec::new(),
            obsolete: Vec::new(),
            files: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Adds a file that is ours alone, in a format with `#` comments.
    pub(super) fn config(&mut self, path: impl Into<String>, text: &str, secret: bool) {
        self.add(File {
            path: path.into(),
            content: format!("{MARK}{text}"),
            secret,
            if_present: WriteMode::Replace,
        });
    }

    /// Adds a certificate or a public key, if there is one.
    pub(super) fn trust(&mut self, path: impl Into<String>, text: Option<&String>) {
        if let Some(text) = text {
            self.verbatim(path, text.clone(), false);
        }
    }

    /// Adds a file that is ours alone, with no comment that says so.
    pub(super) fn verbatim(&mut self, path: impl Into<String>, content: String, secret: bool) {
        self.add(File { path: path.into(), content, secret, if_present: WriteMode::Replace });
    }

    /// Adds JSON or YAML settings, in a file that may hold the node's own settings too.
    pub(super) fn settings(&mut self, path: &str, settings: Value, secret: bool) {
        let content = merge::render(path, &settings);
        self.add(File { path: path.into(), content, secret, if_present: WriteMode::Join(settings) });
    }

    fn add(&mut self, file: File) {
        self.files.retain(|earlier| earlier.path != file.path);
        self.files.push(file);
    }

    /// Registers a function that reads the node's own settings. See [`hook`].
    pub(super) fn hook(&mut self, hook: impl Fn(&Path) -> Result<Mending> + 'static) {
        self.hooks.push(Box::new(hook));
    }

    fn run_hooks(&mut self, root: &Path) -> Result<()> {
        for hook in std::mem::take(&mut self.hooks) {
            let mending = hook(root)?;
            self.files.retain(|file| !mending.needless_files.contains(&file.path));
            self.notes.retain(|note| !mending.needless_notes.contains(note));
            self.notes.extend(mending.notes);
            for hook::Edit { path, text, reason, secret } in mending.edits {
                let is_rival =
                    |file: &File| matches!(file.if_present, WriteMode::Mend(_)) && file.content != text;
                if self.files.iter().any(|file| file.path == path && is_rival(file)) {
                    return Err(Error::failed(format!("two programs need different changes of {path}"))
                        .hint("set them up one after the other; nothing was written"));
                }
                self.add(File { path, content: text, secret, if_present: WriteMode::Mend(reason) });
            }
        }
        Ok(())
    }

    /// What [`Setup::write`] would change below `root`. It fails where that would refuse, and writes nothing.
    pub fn changes(mut self, root: &Path) -> Result<Vec<Change>> {
        let planned = self.work_out(root)?;
        let mut changes = Vec::new();
        for (file, Found { old, .. }) in self.files.into_iter().zip(planned) {
            let (state, reason) = match (old, file.if_present) {
                (Some(old), _) if old == file.content => continue,
                (Some(_), WriteMode::Mend(reason)) => (State::InTheWay, reason),
                (None, WriteMode::Mend(reason)) => (State::Missing, reason),
                (Some(_), _) => (State::OutOfDate, "it does not say what the server needs now".into()),
                (None, _) => (State::Missing, "the node lacks it".into()),
            };
            changes.push(Change { path: file.path, state, reason });
        }
        Ok(changes)
    }

    /// The URLs that earlier runs wrote into this tree, each also as a bare host.
    fn former(&self, urls: &str) -> Vec<String> {
        let former = text::lines(urls).map(|(_, url)| url).filter(|url| *url != self.url);
        former.flat_map(|url| [url, url.rsplit('/').next().unwrap_or_default()]).map(Into::into).collect()
    }

    /// Gives each file its final content, and returns what the node has for each.
    fn work_out(&mut self, root: &Path) -> Result<Vec<Found>> {
        self.run_hooks(root)?;
        let ledger = Ledger::read(root);
        let former = self.former(&hook::read(root, URLS)?.unwrap_or_default());
        let former = Vec::from_iter(former.iter().map(String::as_str));
        // Merging no settings into a credential file only removes the logins for former hosts.
        for path in std::mem::take(&mut self.logins) {
            if !former.is_empty()
                && below(root, path).exists()
                && self.files.iter().all(|file| file.path != path)
            {
                self.settings(path, serde_json::json!({}), false);
            }
        }
        let host = self.url.rsplit('/').next().unwrap_or_default();
        let mut found = Vec::new();
        for file in &mut self.files {
            let old = hook::read(root, &file.path)?;
            let is_ours = ledger.share(root, &file.path) == Some(Share::Whole);
            let theirs = old.as_deref().filter(|old| !old.trim().is_empty());
            let joined = file.joined(&below(root, &file.path), theirs, is_ours, (host, &former));
            let joined = joined
                .transpose()
                .map_err(|error| error.hint("mend the file or move it aside; nothing was written"))?;
            let has_theirs = matches!(file.if_present, WriteMode::Mend(_)) && theirs.is_some();
            let is_merged = has_theirs || joined.as_ref().is_some_and(|text| *text != file.content);
            if let Some(text) = joined {
                file.content = text;
            }
            found.push(Found { old, share: if is_merged { Share::Merged } else { Share::Whole } });
        }
        Ok(found)
    }

    /// Writes the files below `root`, and returns each path with whether it changed. Every file is worked out,
    /// and put on the disk beside its place, before the first one changes.
    pub fn write(&mut self, root: &Path) -> Result<Vec<(PathBuf, bool)>> {
        let found = self.work_out(root)?;
        let mut ledger = Ledger::read(root);
        let mut staged = Vec::new();
        let mut written = Vec::new();
        for (file, Found { old, share }) in self.files.iter().zip(found) {
            let is_on_node = file.path.starts_with('/');
            let changed = old.as_ref() != Some(&file.content);
            if changed {
                staged.push(Staged::new(root, &file.path, &file.content, file.secret)?);
            }
            // An inventory or a Git repository has no ledger.
            let is_theirs = |old: String| match is_on_node {
                true => ledger.share(root, &file.path).is_none(),
                false => !old.starts_with(MARK),
            };
            if changed && old.is_some_and(is_theirs) {
                self.notes.push(back_up(root, &file.path)?);
            }
            // A merged file that needs no change may have edits that no backup holds yet.
            if is_on_node && (changed || share == Share::Whole) {
                ledger.enter(&file.path, &file.content, share);
            }
            written.push((root.join(file.path.trim_start_matches('/')), changed));
        }
        for file in staged {
            file.commit()?;
        }
        if self.files.iter().any(|file| file.path.starts_with('/')) {
            let urls = hook::read(root, URLS)?.unwrap_or_default();
            self.clear_away(root, &self.former(&urls), &ledger)?;
            ledger.save(root)?;
            if !text::lines(&urls).any(|(_, url)| url == self.url) {
                Staged::new(root, URLS, &format!("{urls}{}\n", self.url), false)?.commit()?;
            }
        }
        Ok(written)
    }

    /// Removes the obsolete files, and those for the server's `former` URLs and hosts of the programs that this
    /// run has set up again.
    fn clear_away(&mut self, root: &Path, former: &[String], ledger: &Ledger) -> Result<()> {
        // Whether this run writes below the folder that `pattern` starts with, such as `/etc/docker/`.
        let is_renewed = |pattern: &&str| {
            let folder = pattern.split("certs.d").next().unwrap_or_default();
            self.files.iter().any(|file| file.path.starts_with(folder))
        };
        // A former URL may differ only in its scheme, and then its host is still in use.
        let hosts = former.iter().filter(|name| {
            crate::model::reference::is_host(name) && !self.url.ends_with(&format!("/{name}"))
        });
        let mut stale = self.obsolete.clone();
        for pattern in BY_HOST.into_iter().filter(is_renewed) {
            stale.extend(hosts.clone().map(|host| pattern.replace('*', host)));
        }
        if is_renewed(&HOSTS) {
            stale.extend(hosts_files_for(root, former));
        }
        if is_renewed(&"/etc/apt/") && has_apt_login_for(root, former) {
            stale.push(APT_LOGIN.into());
        }
        for path in stale {
            let place = below(root, &path);
            if !place.exists() {
                continue;
            }
            if ledger.share(root, &path) != Some(Share::Whole) {
                self.notes.push(back_up(root, &path)?);
            }
            std::fs::remove_file(&place).doing("remove", &place)?;
            let _ = std::fs::remove_dir(fs::parent(&place));
        }
        Ok(())
    }
}

impl File {
    /// The text that takes in `theirs`, the node's file at `place`. `None` if the content stays as planned.
    /// `is_ours` says that stowage wrote all of the node's file.
    fn joined(
        &self,
        place: &Path,
        theirs: Option<&str>,
        is_ours: bool,
        (host, former): (&str, &[&str]),
    ) -> Option<Result<String>> {
        match (&self.if_present, theirs) {
            (WriteMode::Join(ours), Some(theirs)) => Some(merge::join(place, theirs, ours, former, host)),
            (WriteMode::Replace, Some(theirs)) if !is_ours && theirs != self.content => {
                merge_text::join(&self.path, place, theirs, self.content.trim_start_matches(MARK), former)
            }
            _ => None,
        }
    }
}

/// Backs up the file at `path`, and returns the note that says so.
fn back_up(root: &Path, path: &str) -> Result<String> {
    let backup = disk::back_up(root, path)?;
    Ok(format!("what {} held is kept in {}", below(root, path).display(), backup.display()))
}

/// Whether our file with apt's login is for one of `urls`.
fn has_apt_login_for(root: &Path, urls: &[String]) -> bool {
    let text = hook::read(root, APT_LOGIN).ok().flatten().unwrap_or_default();
    urls.iter().any(|url| text.lines().any(|line| line == format!("machine {}", url.replace(['[', ']'], ""))))
}

/// The paths of the `hosts.toml` files whose server is one of `urls`.
fn hosts_files_for(root: &Path, urls: &[String]) -> Vec<String> {
    let folders = std::fs::read_dir(below(root, HOSTS)).into_iter().flatten().flatten();
    let paths = folders.map(|folder| format!("{HOSTS}/{}/hosts.toml", folder.file_name().to_string_lossy()));
    let names_one = |path: &String| {
        let text = hook::read(root, path).ok().flatten().unwrap_or_default();
        urls.iter().any(|url| text.lines().any(|line| line == format!("server = \"{url}\"")))
    };
    paths.filter(names_one).collect()
}

//! Collects the files that `node-config` makes, and writes them without losing what the node had: its files
//! are merged, edited or backed up.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::hook::{self, Hook, Mending};
use super::merge;
use crate::util::error::{IoContext, Result};
use crate::util::{fs, text};

/// The first line of our files, by which a later run knows that it may replace them.
pub(super) const MARK: &str = "# Written by `stowage node-config`.\n";
const BACKUP: &str = "before-stowage";
const MAX_FILE: u64 = 16 << 20;
/// The file that lists each server URL that a tree was written for, so that a run with a new URL can remove
/// the old ones.
const URLS: &str = "etc/stowage/urls";
/// The files that have the server's host in their path, in place of the `*`.
const BY_HOST: [&str; 2] = ["etc/containers/certs.d/*/stowage-ca.crt", "etc/docker/certs.d/*/stowage-ca.crt"];
/// The folder of containerd's `hosts.toml` files, each of which names its server.
const HOSTS: &str = "etc/containerd/certs.d";

/// A function from a file's text and path to its new text, and a note for the user.
type Edit = Box<dyn Fn(&str, &Path) -> Result<(String, String)>>;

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
    Replace,
    /// A hook has made the text of the node's own file, for this reason.
    Mend(String),
    /// Merge these settings into the node's file.
    Join(Value),
    /// If `target` exists, or the root is `/`, apply `edit` to it instead of writing this file, and drop
    /// `note`.
    Edit {
        target: &'static str,
        note: String,
        edit: Edit,
    },
}

impl Setup {
    pub(super) fn at(url: &str) -> Self {
        Self { url: url.into(), logins: Vec::new(), hooks: Vec::new(), files: Vec::new(), notes: Vec::new() }
    }

    /// Adds a file that stands in for an edit of `target`. See [`WriteMode::Edit`].
    pub(super) fn editing(
        &mut self,
        path: &str,
        text: &str,
        target: &'static str,
        note: String,
        edit: impl Fn(&str, &Path) -> Result<(String, String)> + 'static,
    ) {
        self.notes.push(note.clone());
        let if_present = WriteMode::Edit { target, note, edit: Box::new(edit) };
        self.add(File { path: path.into(), content: format!("{MARK}{text}"), secret: false, if_present });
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
            self.add(File {
                path: path.into(),
                content: text.clone(),
                secret: false,
                if_present: WriteMode::Replace,
            });
        }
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
                self.add(File { path, content: text, secret, if_present: WriteMode::Mend(reason) });
            }
        }
        Ok(())
    }

    /// What [`Setup::write`] would change below `root`. It fails where that would refuse, and writes nothing.
    pub fn changes(mut self, root: &Path) -> Result<Vec<Change>> {
        let planned = self.work_out(root)?;
        let mut changes = Vec::new();
        for (file, (_, old)) in self.files.into_iter().zip(planned) {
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

    /// Gives each file its final content. Returns the place of each, with the text that is there now.
    fn work_out(&mut self, root: &Path) -> Result<Vec<(PathBuf, Option<String>)>> {
        let below = |path: &str| hook::below(root, path);
        self.run_hooks(root)?;
        let former = self.former(&hook::read(root, URLS)?.unwrap_or_default());
        let former = Vec::from_iter(former.iter().map(String::as_str));
        let host = self.url.rsplit('/').next().unwrap_or_default().to_owned();
        let mut planned = Vec::new();
        // Merging no settings into a credential file only removes the logins for former hosts.
        for path in std::mem::take(&mut self.logins)
            .into_iter()
            .filter(|path| !former.is_empty() && below(path).exists())
        {
            self.settings(path, serde_json::json!({}), false);
        }
        // First work out the content of every file, so that a failure leaves the node as it was.
        for file in &mut self.files {
            if let WriteMode::Edit { target, note, .. } = &file.if_present
                && (below(target).exists() || root == Path::new("/"))
            {
                file.path = (*target).into();
                self.notes.retain(|own| own != note);
            }
            let path = below(&file.path);
            let old = read(&path)?;
            let joined = match (&file.if_present, old.as_ref().filter(|old| !old.trim().is_empty())) {
                (WriteMode::Join(ours), Some(old)) => Some(merge::join(&path, old, ours, &former, &host)),
                (WriteMode::Edit { target, edit, .. }, old) if file.path == *target => {
                    Some(edit(old.unwrap_or(&file.content), &path).map(|(text, note)| {
                        self.notes.push(note);
                        text
                    }))
                }
                _ => None,
            };
            let joined = joined
                .transpose()
                .map_err(|error| error.hint("mend the file or move it aside; nothing was written"))?;
            if let Some(content) = joined {
                file.content = content;
            }
            planned.push((path, old));
        }
        Ok(planned)
    }

    /// Writes the files below `root`, and returns each path with whether it changed. If an existing file
    /// cannot be merged or edited, it fails before anything is written.
    pub fn write(&mut self, root: &Path) -> Result<Vec<(PathBuf, bool)>> {
        let below = |path: &str| hook::below(root, path);
        let planned = self.work_out(root)?;
        let urls = hook::read(root, URLS)?.unwrap_or_default();
        let former = self.former(&urls);
        let former = Vec::from_iter(former.iter().map(String::as_str));
        let mut written = Vec::new();
        for (file, (path, old)) in self.files.iter().zip(planned) {
            let changed = old.as_ref() != Some(&file.content);
            let backup = path.with_added_extension(BACKUP);
            // Back up a file that stowage did not write. An earlier backup stays, since it has the original.
            let theirs = old.is_some_and(|old| !old.starts_with(MARK)) && !is_named_for_us(&path);
            if changed && theirs && !backup.exists() {
                std::fs::copy(&path, &backup).doing("write", &backup)?;
                self.notes.push(format!("what {} held is kept in {}", path.display(), backup.display()));
            }
            if changed {
                put(root, &path, file)?;
            }
            written.push((path, changed));
        }
        // Only a node's tree notes its URLs. An inventory or a Git repository has relative paths.
        if self.files.iter().any(|file| file.path.starts_with('/')) {
            self.clear_away(root, &former)?;
            if !text::lines(&urls).any(|(_, url)| url == self.url) {
                let content = format!("{urls}{}\n", self.url);
                put(
                    root,
                    &below(URLS),
                    &File { path: URLS.into(), content, secret: false, if_present: WriteMode::Replace },
                )?;
            }
        }
        Ok(written)
    }

    /// Removes our files for the server's `former` URLs and hosts, for the programs that this run has set up
    /// again.
    fn clear_away(&self, root: &Path, former: &[&str]) -> Result<()> {
        // Whether this run writes below the folder that `pattern` starts with, such as `etc/docker/`.
        let is_renewed = |pattern: &&str| {
            self.files
                .iter()
                .any(|file| file.path.contains(pattern.split("certs.d").next().unwrap_or_default()))
        };
        // A former URL may differ only in its scheme, and then its host is still in use.
        let hosts = former.iter().filter(|name| {
            crate::model::reference::is_host(name) && !self.url.ends_with(&format!("/{name}"))
        });
        let patterns = BY_HOST.into_iter().filter(is_renewed);
        let mut stale = Vec::from_iter(
            patterns.flat_map(|pattern| hosts.clone().map(move |host| root.join(pattern.replace('*', host)))),
        );
        if !former.is_empty() && is_renewed(&HOSTS) {
            stale.extend(hosts_files_for(root, former));
        }
        for path in stale.iter().filter(|path| path.exists()) {
            std::fs::remove_file(path).doing("remove", path)?;
            let _ = std::fs::remove_dir(fs::parent(path));
        }
        Ok(())
    }
}

/// Our `hosts.toml` files whose server is one of `urls`.
fn hosts_files_for(root: &Path, urls: &[&str]) -> impl Iterator<Item = PathBuf> {
    let starts = Vec::from_iter(urls.iter().map(|url| format!("{MARK}server = \"{url}\"")));
    let folders = std::fs::read_dir(root.join(HOSTS)).into_iter().flatten().flatten();
    folders.map(|folder| folder.path().join("hosts.toml")).filter(move |path| {
        let text = read(path).ok().flatten().unwrap_or_default();
        starts.iter().any(|start| text.starts_with(start))
    })
}

fn read(path: &Path) -> Result<Option<String>> {
    path.try_exists().doing("read", path)?.then(|| text::read(path, MAX_FILE)).transpose()
}

fn is_named_for_us(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().contains("stowage"))
        || fs::parent(path).ends_with("etc/stowage")
}

/// Writes one file, and creates its folders. Modes are set regardless of the umask, since apt and rootless
/// Podman read as other users.
fn put(root: &Path, path: &Path, file: &File) -> Result<()> {
    let set_mode =
        |path: &Path, mode| std::fs::set_permissions(path, Permissions::from_mode(mode)).doing("write", path);
    let folder = fs::parent(path);
    let new = Vec::from_iter(folder.ancestors().take_while(|above| *above != root && !above.exists()));
    std::fs::create_dir_all(folder).doing("create", folder)?;
    for folder in new {
        set_mode(folder, 0o755)?;
    }
    let old = std::fs::metadata(path).map_or(0o644, |old| old.permissions().mode() & 0o777);
    let mode = if file.secret { 0o600 } else { old };
    fs::replace_with(fs::temporary(folder, mode)?, path, file.content.as_bytes())?;
    set_mode(path, mode)
}

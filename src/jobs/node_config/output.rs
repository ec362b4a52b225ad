//! Files for a node, and how they are written without losing what the node had.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use crate::util::error::{Error, IoContext, Origin, Result};
use crate::util::yaml::{self, Duplicates, Node};
use crate::util::{fs, text};

const MARK: &str = "# Written by `stowage node-config`.\n";
const BACKUP: &str = "before-stowage";
const MAX_FILE: u64 = 16 << 20;

#[derive(Default, Serialize)]
pub struct Setup {
    pub files: Vec<File>,
    /// What is left for the user to do or know.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct File {
    /// On the node; without a leading `/`, in an inventory or a GitOps repository.
    pub path: String,
    pub content: String,
    /// It has a password, so only its owner may read it.
    pub secret: bool,
    /// Settings that join those of the file that the node has, in place of replacing it.
    #[serde(skip)]
    settings: Option<Value>,
}

impl Setup {
    /// A file that is ours alone, in a format with `#` comments.
    pub(super) fn config(&mut self, path: impl Into<String>, text: &str, secret: bool) {
        self.add(File { path: path.into(), content: format!("{MARK}{text}"), secret, settings: None });
    }

    /// A certificate or a public key.
    pub(super) fn trust(&mut self, path: impl Into<String>, text: Option<&String>) {
        if let Some(text) = text {
            self.add(File { path: path.into(), content: text.clone(), secret: false, settings: None });
        }
    }

    /// JSON or YAML that the node's own settings share a file with.
    pub(super) fn settings(&mut self, path: &str, settings: Value, secret: bool) {
        let content = render(path, &settings);
        self.add(File { path: path.into(), content, secret, settings: Some(settings) });
    }

    fn add(&mut self, file: File) {
        self.files.retain(|earlier| earlier.path != file.path);
        self.files.push(file);
    }

    /// Writes the files below `root`, and returns each with whether it changed. A file that cannot
    /// be merged with stops it before anything is written.
    pub fn write(&mut self, root: &Path) -> Result<Vec<(PathBuf, bool)>> {
        let mut planned = Vec::new();
        for file in &mut self.files {
            let path = root.join(file.path.trim_start_matches('/'));
            let old =
                path.try_exists().doing("read", &path)?.then(|| text::read(&path, MAX_FILE)).transpose()?;
            if let (Some(ours), Some(old)) =
                (&file.settings, old.as_ref().filter(|old| !old.trim().is_empty()))
            {
                let theirs = parse(&path, old)?;
                let joined = merge(theirs.clone(), ours.clone());
                file.content = if joined == theirs { old.clone() } else { render(&file.path, &joined) };
            }
            planned.push((path, old));
        }
        let mut written = Vec::new();
        for (file, (path, old)) in self.files.iter().zip(planned) {
            let changed = old.as_ref() != Some(&file.content);
            let backup = path.with_added_extension(BACKUP);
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
        Ok(written)
    }
}

fn is_named_for_us(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().contains("stowage"))
}

/// Modes are set whatever the umask is, since apt and rootless Podman read as other users.
fn put(root: &Path, path: &Path, file: &File) -> Result<()> {
    let set_mode =
        |path: &Path, mode| std::fs::set_permissions(path, Permissions::from_mode(mode)).doing("write", path);
    let folder = fs::parent(path);
    let new = Vec::from_iter(folder.ancestors().take_while(|above| *above != root && !above.exists()));
    std::fs::create_dir_all(folder).doing("create", folder)?;
    new.into_iter().try_for_each(|folder| set_mode(folder, 0o755))?;
    let old = std::fs::metadata(path).map_or(0o644, |old| old.permissions().mode() & 0o777);
    let mode = if file.secret { 0o600 } else { old };
    fs::replace_with(fs::temporary(folder, mode)?, path, file.content.as_bytes())?;
    set_mode(path, mode)
}

fn render(path: &str, settings: &Value) -> String {
    // JSON is YAML too, should the YAML writer refuse.
    let as_yaml = path.ends_with(".yaml").then(|| yaml::to_string(settings).ok()).flatten();
    as_yaml.unwrap_or_else(|| format!("{settings:#}\n"))
}

fn parse(path: &Path, text: &str) -> Result<Value> {
    let name = path.display().to_string();
    let settings = if name.ends_with(".yaml") {
        let first = yaml::documents(text, &name, Duplicates::Keep).next().transpose()?;
        first
            .filter(|node| !node.is_null())
            .map_or_else(|| serde_json::json!({}), |node| from_yaml("", &node))
    } else {
        let at =
            |cause: serde_json::Error| Origin::new(&*name, cause.line() as u32).invalid(cause.to_string());
        serde_json::from_str(text).map_err(|cause| unmergeable(at(cause)))?
    };
    if settings.is_object() {
        Ok(settings)
    } else {
        Err(unmergeable(Origin::new(name, 0).invalid("it holds no settings")))
    }
}

fn unmergeable(error: Error) -> Error {
    error.hint("mend the file or move it aside; nothing was written")
}

/// Helm's and k3s's files hold only text, but for these switches.
fn from_yaml(key: &str, node: &Node) -> Value {
    let switch = matches!(key, "insecure_skip_tls_verify" | "pass_credentials_all" | "insecure_skip_verify");
    match &node.value {
        yaml::Value::Null => Value::Null,
        yaml::Value::Text(text) if switch => ["true", "yes", "on"].contains(&&*text.to_lowercase()).into(),
        yaml::Value::Text(text) => text.as_str().into(),
        yaml::Value::List(items) => items.iter().map(|item| from_yaml(key, item)).collect(),
        yaml::Value::Map(entries) => {
            entries.iter().map(|(key, node)| (key.value.clone(), from_yaml(&key.value, node))).collect()
        }
    }
}

/// Ours wins, and comes first in a list; an item with the `name` of one of ours is replaced.
fn merge(theirs: Value, ours: Value) -> Value {
    match (theirs, ours) {
        (Value::Object(mut theirs), Value::Object(ours)) => {
            for (key, value) in ours {
                let slot = theirs.entry(key).or_insert(Value::Null);
                *slot = merge(slot.take(), value);
            }
            theirs.into()
        }
        (Value::Array(mut theirs), Value::Array(ours)) => {
            let same = |a: &Value, b: &Value| {
                a == b || a.get("name").is_some_and(|name| b.get("name") == Some(name))
            };
            theirs.retain(|item| !ours.iter().any(|our| same(our, item)));
            ours.into_iter().chain(theirs).collect()
        }
        (_, ours) => ours,
    }
}

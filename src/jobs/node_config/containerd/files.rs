//! Reads containerd's `config.toml` and the files that it imports, in containerd's order, and edits their keys
//! without changing their comments or layout.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Component, Path, PathBuf};

use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike};

use super::super::{hook, quoted};
use super::{CONFIG, names_in, refusal};
use crate::util::error::{Error, Origin, Result};
use crate::util::text;

/// One file of containerd's configuration.
pub struct ConfigFile {
    root: PathBuf,
    /// The path on the node.
    pub path: String,
    original: String,
    document: DocumentMut,
    /// Why each edit was needed. Each names its key.
    pub reasons: Vec<String>,
}

/// The node's configuration, with `config.toml` first. It is empty if that file is absent or blank.
///
/// containerd follows only the `imports` that a file has. 2.2 prints `conf.d` as a default, but does not read
/// that folder unless a file names it.
pub fn load(root: &Path) -> Result<Vec<ConfigFile>> {
    let Some(main) = hook::read(root, CONFIG)?.filter(|text| !text.trim().is_empty()) else {
        return Ok(Vec::new());
    };
    let mut files = Vec::new();
    let mut seen = BTreeSet::from([CONFIG.to_owned()]);
    let mut pending = VecDeque::from([ConfigFile::parse(root, CONFIG, main)?]);
    while let Some(file) = pending.pop_front() {
        for path in file.imports()? {
            if !seen.insert(path.clone()) {
                continue;
            }
            let why = format!("`imports` names {path}, and containerd does not start without that file");
            let missing = || file.refuse(&why, "create it, or take it out of `imports`");
            let text = hook::read(root, &path)?.ok_or_else(missing)?;
            pending.push_back(ConfigFile::parse(root, &path, text)?);
        }
        files.push(file);
    }
    Ok(files)
}

/// The path of the socket that `files` make containerd listen on.
pub fn socket(files: &[ConfigFile]) -> &str {
    let last = |keys: &[&str]| files.iter().rev().find_map(|file| file.string(keys));
    last(&["plugins", "io.containerd.server.v1.grpc", "address"])
        .or_else(|| last(&["grpc", "address"]))
        .unwrap_or("/run/containerd/containerd.sock")
}

/// `keys` as one dotted key of TOML, in backquotes.
pub fn key_name(keys: &[&str]) -> String {
    let is_bare = |key: &str| key.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    let parts = keys.iter().map(|key| if is_bare(key) { (*key).to_owned() } else { quoted(key) });
    format!("`{}`", Vec::from_iter(parts).join("."))
}

impl ConfigFile {
    fn parse(root: &Path, path: &str, original: String) -> Result<Self> {
        let document = original.parse().map_err(|cause: toml_edit::TomlError| {
            let line = cause.span().map_or(0, |span| text::line_at(&original, span.start));
            let origin = Origin::new(hook::below(root, path).display().to_string(), line);
            origin.invalid(cause.message()).hint("mend the file or move it aside; nothing was written")
        })?;
        let file = Self { root: root.into(), path: path.into(), original, document, reasons: Vec::new() };
        if file.get(&["version"]).is_some_and(|version| !version.is_integer()) {
            return Err(file.refuse("`version` is not a number", "write it as `version = 2`"));
        }
        Ok(file)
    }

    /// The text with the edits.
    pub fn text(&self) -> String {
        if self.reasons.is_empty() { self.original.clone() } else { self.document.to_string() }
    }

    pub fn refuse(&self, why: &str, way_out: &str) -> Error {
        refusal(&self.root, &self.path, why, way_out)
    }

    /// The version that the file declares.
    pub fn version(&self) -> Option<i64> {
        self.get(&["version"])?.as_integer().filter(|version| *version > 0)
    }

    pub fn get(&self, keys: &[&str]) -> Option<&Item> {
        keys.iter().try_fold(self.document.as_item(), |item, key| item.as_table_like()?.get(key))
    }

    /// The string at `keys`, unless it is empty.
    pub fn string(&self, keys: &[&str]) -> Option<&str> {
        self.get(keys)?.as_str().filter(|text| !text.is_empty())
    }

    /// The strings in the list at `keys`.
    pub fn strings(&self, keys: &[&str]) -> Result<Vec<String>> {
        let Some(item) = self.get(keys) else { return Ok(Vec::new()) };
        let strings: Option<Vec<String>> = item
            .as_array()
            .and_then(|list| list.iter().map(|value| value.as_str().map(Into::into)).collect());
        let why = format!("{} is not a list of strings", key_name(keys));
        strings.ok_or_else(|| self.refuse(&why, "write it as [\"…\"]"))
    }

    /// The keys of the table at `keys`.
    pub fn keys(&self, keys: &[&str]) -> Vec<String> {
        let table = self.get(keys).and_then(Item::as_table_like);
        table.into_iter().flat_map(TableLike::iter).map(|(key, _)| key.to_owned()).collect()
    }

    pub fn get_mut(&mut self, keys: &[&str]) -> Option<&mut Item> {
        keys.iter().try_fold(self.document.as_item_mut(), |item, key| item.as_table_like_mut()?.get_mut(key))
    }

    /// Removes `key` from the table at `table`. The caller adds the reason.
    pub fn remove(&mut self, table: &[&str], key: &str) {
        if let Some(table) = self.get_mut(table).and_then(Item::as_table_like_mut) {
            table.remove(key);
        }
    }

    /// Gives `keys` this value, unless it has it. `why` ends the reason.
    pub fn set(&mut self, keys: &[&str], value: impl Into<toml_edit::Value>, why: &str) -> Result<()> {
        let mut value = value.into();
        let old = self.get(keys).and_then(Item::as_value);
        if old.map(plain) == Some(plain(&value)) {
            return Ok(());
        }
        let state = old.map_or("not set".into(), plain);
        let reason = format!("{} is {state}, and must be {}{why}", key_name(keys), plain(&value));
        if let Some(old) = old {
            *value.decor_mut() = old.decor().clone();
        }
        for depth in 0..keys.len() {
            let is_last = depth + 1 == keys.len();
            let Some(parent) = self.get_mut(&keys[..depth]).filter(|parent| parent.is_table_like()) else {
                let why = format!("{} is not a table", key_name(&keys[..depth]));
                return Err(self.refuse(&why, "mend the file or move it aside"));
            };
            let child = if is_last { Item::Value(value.clone()) } else { table_for(parent) };
            let Some(table) = parent.as_table_like_mut() else { continue };
            match table.get_mut(keys[depth]) {
                Some(old) if is_last => *old = child,
                Some(_) => {}
                None => _ = table.insert(keys[depth], child),
            }
        }
        self.reasons.push(reason);
        Ok(())
    }

    /// The paths that `imports` names. Only an entry with a `*` is a pattern.
    fn imports(&self) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for import in self.strings(&["imports"])? {
            let path = absolute(crate::util::fs::parent(Path::new(&self.path)), &import);
            if path.contains('*') {
                paths.extend(self.matches(&path)?);
            } else {
                paths.push(path);
            }
        }
        Ok(paths)
    }

    /// The node's paths that match `pattern`, as Go's `filepath.Glob` finds them.
    fn matches(&self, pattern: &str) -> Result<Vec<String>> {
        let mut found = vec![String::new()];
        for part in pattern.split('/').skip(1) {
            // Go has no `{a,b}`.
            let glob = globset::Glob::new(&part.replace('{', "\\{").replace('}', "\\}"));
            let glob =
                glob.map_err(|cause| self.refuse(&format!("`imports`: {cause}"), "mend the pattern"))?;
            let matcher = glob.compile_matcher();
            for folder in std::mem::take(&mut found) {
                let names = names_in(&self.root, &folder)?.into_iter().filter(|name| matcher.is_match(name));
                found.extend(names.map(|name| format!("{folder}/{name}")));
            }
        }
        Ok(found)
    }
}

/// `path` as seen from the absolute `folder`, with no `.` or `..` left.
pub fn absolute(folder: &Path, path: &str) -> String {
    let mut clean = PathBuf::from("/");
    for part in folder.join(path).components() {
        match part {
            Component::ParentDir => _ = clean.pop(),
            Component::Normal(name) => clean.push(name),
            _ => {}
        }
    }
    clean.display().to_string()
}

/// A value without its comments, and with one kind of quotes.
fn plain(value: &toml_edit::Value) -> String {
    value.as_str().map_or_else(|| value.clone().decorated("", "").to_string(), quoted)
}

/// An empty table in the style of `parent`: inline, with dotted keys, or under a header.
fn table_for(parent: &Item) -> Item {
    let is_dotted = parent.as_table_like().is_some_and(TableLike::is_dotted);
    if parent.is_inline_table() {
        return Item::Value(InlineTable::new().into());
    }
    let mut table = Table::new();
    table.set_implicit(true);
    table.set_dotted(is_dotted);
    table.into()
}

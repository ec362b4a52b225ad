//! Reads a node's settings for k3s or RKE2 as those programs do.
//!
//! Each *setting* is one of their flags. It may be given in the service's environment, in `config.yaml`, in a
//! *drop-in* in the folder `config.yaml.d`, or on the service's command line. Each of those overrides the ones
//! before it.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use super::{DROP_IN, NO_FALLBACK};
use crate::discover::rancher::Distribution;
use crate::jobs::node_config::hook;
use crate::util::error::{Error, IoContext, Origin, Result};
use crate::util::{text, yaml};

/// The folders of systemd's units, the one that overrides the others first.
const UNIT_FOLDERS: [&str; 3] =
    ["/etc/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system"];

pub fn default_path(distribution: Distribution) -> String {
    format!("/etc/rancher/{distribution}/config.yaml")
}

/// One flag, and where it was last given.
pub struct Setting {
    pub key: String,
    /// Empty for a switch on a command line.
    pub values: Vec<String>,
    pub origin: Origin,
}

impl Setting {
    /// The value of a flag that takes one.
    pub fn value(&self) -> &str {
        self.values.last().map_or("", String::as_str)
    }

    pub fn is_off(&self) -> bool {
        ["false", "no", "off", "n", "f", "0"].contains(&self.value().to_ascii_lowercase().as_str())
    }

    /// The value as a path on the node. Fails unless it is absolute and plain.
    pub fn path(&self) -> Result<&str> {
        let path = Path::new(self.value());
        if path.is_absolute() && path.components().all(|part| part != Component::ParentDir) {
            return Ok(self.value());
        }
        Err(self.refuse("is not an absolute path, so its file cannot be found", "write the whole path"))
    }

    /// An error that names the file, the line and the key.
    pub fn refuse(&self, why: &str, way_out: &str) -> Error {
        refusal(self.origin.clone(), &format!("`{}` {why}", self.key), way_out)
    }
}

/// The error for something on the node that cancels our settings.
pub fn refusal(origin: Origin, message: &str, way_out: &str) -> Error {
    Error::failed(message).at(origin).hint(format!("{way_out}; nothing was written"))
}

/// The settings that hold on a node, once our drop-in is there.
pub struct Settings {
    /// The path on the node of `config.yaml`, or of the file that takes its place.
    pub config_file: String,
    by_key: BTreeMap<String, Setting>,
}

impl Settings {
    pub fn read(root: &Path, distribution: Distribution) -> Result<Self> {
        let (environment, command_line) = of_services(root, distribution)?;
        // Unlike other variables, the one for this file overrides the flag.
        let named_file = environment.iter().rfind(|setting| setting.key == "config-file");
        let named_file =
            named_file.or(command_line.iter().rfind(|setting| ["config", "c"].contains(&&*setting.key)));
        let config_file = match named_file {
            Some(setting) => setting.path()?.to_owned(),
            None => default_path(distribution),
        };
        let mut settings = Self { config_file: config_file.clone(), by_key: BTreeMap::new() };
        settings.add(environment);
        settings.add(in_file(root, &config_file)?);
        let folder = format!("{config_file}.d");
        let drop_ins = names_in(root, &folder, &[".yaml", ".yml"])?;
        for name in drop_ins.iter().filter(|name| name.as_str() < DROP_IN) {
            settings.add(in_file(root, &format!("{folder}/{name}"))?);
        }
        settings.by_key.remove(NO_FALLBACK);
        for name in drop_ins.iter().filter(|name| name.as_str() > DROP_IN) {
            settings.add(in_file(root, &format!("{folder}/{name}"))?);
        }
        settings.add(command_line);
        Ok(settings)
    }

    /// A key that ends in `+` adds to the earlier values, and any other replaces them.
    fn add(&mut self, settings: Vec<Setting>) {
        for mut setting in settings {
            if let Some(key) = setting.key.strip_suffix('+').map(str::to_owned) {
                let earlier = self.by_key.remove(&key).map(|earlier| earlier.values).unwrap_or_default();
                setting.values = [earlier, setting.values].concat();
                setting.key = key;
            }
            self.by_key.insert(setting.key.clone(), setting);
        }
    }

    /// A switch, whether it is on or off.
    pub fn switch(&self, key: &str) -> Option<&Setting> {
        self.by_key.get(key)
    }

    /// A setting that has a value.
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.by_key.get(key).filter(|setting| !setting.value().is_empty())
    }
}

/// The place of a line in one of the node's files.
pub fn origin(root: &Path, path: &str, line: u32) -> Origin {
    Origin::new(hook::below(root, path).display().to_string(), line)
}

/// The first YAML document of one of the node's files. It is null if there is none.
pub fn document(root: &Path, path: &str, text: &str) -> Result<yaml::Node> {
    let file = origin(root, path, 0).file;
    let first = yaml::documents(text, &file, yaml::Duplicates::Keep).next().transpose()?;
    let document = first.unwrap_or(yaml::Node::NULL);
    if document.text().is_some() || !document.items().is_empty() {
        return Err(origin(root, path, document.line).invalid("it holds no `key: value` settings"));
    }
    Ok(document)
}

fn in_file(root: &Path, path: &str) -> Result<Vec<Setting>> {
    let text = hook::read(root, path)?.unwrap_or_default();
    let mut settings = Vec::new();
    for (key, node) in document(root, path, &text)?.entries() {
        let texts = node.items().iter().chain([node]).filter_map(yaml::Node::text);
        let values = texts.map(|value| value.trim().to_owned()).collect();
        settings.push(Setting { key: key.value.clone(), values, origin: origin(root, path, key.line) });
    }
    Ok(settings)
}

/// The sorted names of the files in a folder of the node that have one of these endings.
fn names_in(root: &Path, folder: &str, endings: &[&str]) -> Result<Vec<String>> {
    let folder = hook::below(root, folder);
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let mut names = Vec::new();
    for entry in std::fs::read_dir(&folder).doing("read", &folder)? {
        let entry = entry.doing("read", &folder)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if endings.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending)) && !entry.path().is_dir()
        {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}

/// The settings in the environment, and those on the command line, of the distribution's systemd services.
fn of_services(root: &Path, distribution: Distribution) -> Result<(Vec<Setting>, Vec<Setting>)> {
    let mut units = BTreeMap::new();
    for folder in UNIT_FOLDERS {
        for name in names_in(root, folder, &[".service"])? {
            if name.starts_with(distribution.name()) {
                units.entry(name).or_insert(folder);
            }
        }
    }
    let mut environment = Vec::new();
    let mut command_line = Vec::new();
    for (name, folder) in units {
        let drop_ins = format!("{}/{name}.d", UNIT_FOLDERS[0]);
        let mut paths = vec![format!("{folder}/{name}")];
        paths.extend(names_in(root, &drop_ins, &[".conf"])?.iter().map(|file| format!("{drop_ins}/{file}")));
        let mut flags = Vec::new();
        for path in paths {
            for (key, value, line) in assignments(root, &path)? {
                let place = origin(root, &path, line);
                match key.as_str() {
                    "ExecStart" => flags = flags_in(&value, &place),
                    "Environment" => environment.extend(
                        words(&value)
                            .filter_map(|pair| variable(distribution, pair.split_once('=')?, place.clone())),
                    ),
                    "EnvironmentFile" => {
                        let file =
                            value.trim_start_matches('-').replace("%N", name.trim_end_matches(".service"));
                        for (key, value, line) in assignments(root, &file)? {
                            environment.extend(variable(
                                distribution,
                                (&key, &value),
                                origin(root, &file, line),
                            ));
                        }
                    }
                    _ => {}
                }
            }
        }
        command_line.extend(flags);
    }
    Ok((environment, command_line))
}

/// Each `key=value` of a unit or an environment file, with its first line. A line that ends in `\` goes on.
fn assignments(root: &Path, path: &str) -> Result<Vec<(String, String, u32)>> {
    // A masked unit is a link to /dev/null, and an empty `EnvironmentFile=` names no file.
    if !hook::below(root, path).is_file() {
        return Ok(Vec::new());
    }
    let text = hook::read(root, path)?.unwrap_or_default();
    let mut found: Vec<(String, String, u32)> = Vec::new();
    let mut continued_line = None;
    for (number, line) in text::lines(&text) {
        let content = line.trim_end_matches('\\');
        if let Some((_, value, _)) = found.last_mut().filter(|_| continued_line == Some(number)) {
            *value += &format!(" {content}");
        } else if let Some((key, value)) = content.split_once('=') {
            found.push((key.trim().to_owned(), value.trim().to_owned(), number));
        }
        continued_line = line.ends_with('\\').then_some(number + 1);
    }
    Ok(found)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace().map(unquoted)
}

fn unquoted(text: &str) -> &str {
    text.trim_matches(['\'', '"'])
}

/// The setting that a variable such as `K3S_DATA_DIR` gives. Only these few have a variable.
fn variable(distribution: Distribution, (name, value): (&str, &str), origin: Origin) -> Option<Setting> {
    let lower = name.to_ascii_lowercase().replace('_', "-");
    let key = lower.strip_prefix(&format!("{distribution}-"))?;
    let has_variable = ["config-file", "data-dir", "system-default-registry"].contains(&key)
        || (distribution == Distribution::Rke2
            && (key.ends_with("-image")
                || ["cni", "ingress-controller", "cloud-provider-name"].contains(&key)));
    let value = unquoted(value);
    (has_variable && !value.is_empty()).then(|| Setting {
        key: key.into(),
        values: vec![value.into()],
        origin,
    })
}

/// The flags of a command line, written as `--key value`, `--key=value` or `--key`.
fn flags_in(command: &str, origin: &Origin) -> Vec<Setting> {
    let mut flags = Vec::new();
    let mut words = words(command).peekable();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix('-').map(|flag| flag.trim_start_matches('-')) else { continue };
        let (key, value) = match flag.split_once('=') {
            Some((key, value)) => (key, Some(unquoted(value))),
            None => (flag, words.next_if(|next| !next.starts_with('-'))),
        };
        let key = if key == "d" { "data-dir" } else { key };
        flags.push(Setting {
            key: key.into(),
            values: Vec::from_iter(value.map(Into::into)),
            origin: origin.clone(),
        });
    }
    flags
}

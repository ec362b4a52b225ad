//! Reads a systemd service as systemd does: its unit file, its drop-ins and its environment files.

use std::collections::BTreeMap;
use std::path::Path;

use super::files;
use crate::util::error::Result;

/// The folders of units. An earlier one hides a file of the same name in a later one.
const FOLDERS: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

/// A value, and the file that gives it.
#[derive(Clone)]
pub struct Given {
    pub value: String,
    pub file: String,
}

/// What a service is started with.
#[derive(Default)]
pub struct Service {
    pub environment: BTreeMap<String, Given>,
    /// The words of `ExecStart`, with variables filled in.
    pub command: Vec<Given>,
}

impl Service {
    /// Reads `NAME.service`. A service that the node lacks has no settings.
    pub fn read(root: &Path, name: &str) -> Result<Self> {
        let mut own: BTreeMap<String, Given> = BTreeMap::new();
        let mut environment_files = Vec::new();
        let mut start = Vec::new();
        let unit_files = unit_files(root, name)?;
        for file in &unit_files {
            for (key, value) in assignments(root, file)? {
                match &*key {
                    // An empty value takes back all earlier ones.
                    "Environment" if value.is_empty() => own.clear(),
                    "Environment" => own.extend(variables(&value, file)),
                    "EnvironmentFile" if value.is_empty() => environment_files.clear(),
                    "EnvironmentFile" => {
                        environment_files
                            .push(value.trim_start_matches('-').replace("%N", name).replace("%p", name));
                    }
                    "ExecStart" => start = given_words(&value, file),
                    _ => {}
                }
            }
        }
        let mut environment =
            if unit_files.is_empty() { BTreeMap::new() } else { default_environment(root)? };
        environment.extend(own);
        for file in &environment_files {
            for (key, value) in assignments(root, file)? {
                environment.insert(key, Given { value: words(&value).join(" "), file: file.clone() });
            }
        }
        let command = start.into_iter().flat_map(|word| filled_in(word, &environment)).collect();
        Ok(Self { environment, command })
    }

    /// The last value that the Go `program` is given for the flag with these `names`. Go takes one dash or two, and
    /// the value after `=` or as the next word. The flags of a shell or of `env` before the program do not count.
    pub fn flag(&self, program: &str, names: &[&str]) -> Option<Given> {
        let words = self.command.iter().flat_map(|word| given_words(&word.value, &word.file));
        let words = Vec::from_iter(words.skip_while(|word| word.value.rsplit('/').next() != Some(program)));
        let mut found = None;
        for (at, word) in words.iter().enumerate() {
            let Some(flag) = word.value.strip_prefix('-') else { continue };
            let flag = flag.trim_start_matches('-');
            match flag.split_once('=') {
                Some((name, value)) if names.contains(&name) => {
                    found = Some(Given { value: value.into(), file: word.file.clone() });
                }
                None if names.contains(&flag) => found = words.get(at + 1).cloned(),
                _ => {}
            }
        }
        found
    }
}

/// The unit file and then its drop-ins, in the order in which they apply.
fn unit_files(root: &Path, name: &str) -> Result<Vec<String>> {
    let units = FOLDERS.map(|folder| format!("{folder}/{name}.service"));
    let unit = units.into_iter().find(|path| files::below(root, path).is_file());
    let mut drop_ins = BTreeMap::new();
    for folder in FOLDERS {
        let mut paths = files::list(root, &format!("{folder}/{name}.service.d"))?;
        if unit.is_some() {
            paths.extend(files::list(root, &format!("{folder}/service.d"))?);
        }
        for path in paths.into_iter().filter(|path| path.ends_with(".conf")) {
            let file_name = path.rsplit('/').next().unwrap_or_default().to_owned();
            drop_ins.entry(file_name).or_insert(path);
        }
    }
    Ok(unit.into_iter().chain(drop_ins.into_values()).collect())
}

/// The variables that systemd gives every service.
fn default_environment(root: &Path) -> Result<BTreeMap<String, Given>> {
    let mut paths = vec!["/etc/systemd/system.conf".to_owned()];
    paths.extend(files::list(root, "/etc/systemd/system.conf.d")?);
    let mut environment = BTreeMap::new();
    for file in paths.iter().filter(|path| path.ends_with(".conf")) {
        for (_, value) in assignments(root, file)?.iter().filter(|(key, _)| key == "DefaultEnvironment") {
            environment.extend(variables(value, file));
        }
    }
    Ok(environment)
}

/// Each `key=value` of a file. A backslash joins a line to the next.
fn assignments(root: &Path, file: &str) -> Result<Vec<(String, String)>> {
    let content = files::read(root, file)?.unwrap_or_default();
    let lines = Vec::from_iter(content.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])));
    let joined = lines.join("\n").replace("\\\n", " ");
    let pairs = joined.lines().filter_map(|line| line.split_once('='));
    Ok(pairs.map(|(key, value)| (key.trim().into(), value.trim().into())).collect())
}

/// The variables in the value of `Environment=`.
fn variables(value: &str, file: &str) -> Vec<(String, Given)> {
    let words = words(value);
    let pairs = words.iter().filter_map(|word| word.split_once('='));
    pairs.map(|(name, value)| (name.into(), Given { value: value.into(), file: file.into() })).collect()
}

/// The words that `$NAME` or `${NAME}` stands for. Within a longer word, only `${NAME}` is filled in.
fn filled_in(mut word: Given, environment: &BTreeMap<String, Given>) -> Vec<Given> {
    let name = word.value.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
    let Some(name) = name.filter(|name| !name.contains('}')) else {
        for (name, variable) in environment {
            word.value = word.value.replace(&format!("${{{name}}}"), &variable.value);
        }
        return vec![word];
    };
    let variable = environment.get(name);
    variable.map_or_else(Vec::new, |variable| given_words(&variable.value, &variable.file))
}

fn given_words(text: &str, file: &str) -> Vec<Given> {
    words(text).into_iter().map(|value| Given { value, file: file.into() }).collect()
}

/// Splits at the spaces that are outside quotes, and takes the quotes off.
fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quote = None;
    for character in text.chars().chain([' ']) {
        match (quote, character) {
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, ' ' | '\t') => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

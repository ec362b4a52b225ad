//! The catalogue: the ready-made lists of `requirements/`, which are embedded in the binary. `stowage init`
//! writes them out, whole or in part.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use super::formats;
use crate::plan::components::Components;
use crate::plan::list::Lists;
use crate::plan::want::Selection;
use crate::util::error::{Error, IoContext, Result};

static CATALOGUE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/requirements");

pub fn load() -> Result<Lists> {
    let mut lists = Lists::default();
    for file in CATALOGUE.files() {
        let name = format!("builtin/{}", file.path().display());
        formats::read(&crate::util::text::decode(file.contents(), &name)?, &name, None, &mut lists)?;
    }
    Ok(lists)
}

/// A part of the catalogue. With nothing chosen, it is the whole.
#[derive(Default)]
pub struct Choice {
    pub kubernetes: Option<semver::Version>,
    pub components: Vec<String>,
    pub distros: Vec<String>,
}

/// The name and text of each file that has a chosen component, or a component that a chosen one depends on.
///
/// Other components and distros are cut out line by line, so that the comments of the rest stay.
fn texts(choice: &Choice) -> Result<Vec<(&'static Path, String)>> {
    let lists = load()?;
    let mut named = choice.components.clone();
    // A Kubernetes version chooses the component `kubernetes`, and a distro chooses the component `node`.
    named.extend(choice.kubernetes.is_some().then(|| "kubernetes".into()));
    named.extend((!choice.distros.is_empty()).then(|| "node".into()));
    // The plan is made only to refuse an unknown component or distro.
    lists.plan(&Selection {
        components: named.clone(),
        distros: choice.distros.clone(),
        arches: Vec::new(),
    })?;
    let components = Components::new(&lists.sources)?.closure(&named)?;
    let mut texts = Vec::new();
    for (file, source) in CATALOGUE.files().zip(&lists.sources) {
        if !source.list.components.keys().any(|name| components.contains(name.as_str())) {
            continue;
        }
        let mut path = Vec::new();
        let mut text = String::new();
        let mut comments = String::new();
        for line in file.contents_utf8().unwrap_or_default().split_inclusive('\n') {
            // A comment or a blank line goes with what follows it.
            if line.trim().is_empty() || line.trim_start().starts_with('#') {
                comments += line;
                continue;
            }
            // `path` holds the keys that lead to this line. The catalogue indents each level by two spaces.
            path.truncate((line.len() - line.trim_start().len()) / 2);
            path.push(line.trim_start().split(':').next().unwrap_or_default());
            let line = match (&path[..], &choice.kubernetes) {
                (["components", name, ..], _) if !components.contains(name) => None,
                (["distros", name, ..] | [_, _, "packages", name, ..], _)
                    if !choice.distros.is_empty() && !choice.distros.iter().any(|chosen| chosen == name) =>
                {
                    None
                }
                ([_, _, "kubeadm"], Some(version)) => Some(format!("    kubeadm: v{version}\n")),
                // These images are listed for the catalogue's own Kubernetes version, which is being
                // replaced.
                ([_, "kubernetes", "images", ..], Some(_)) => None,
                _ => Some(line.to_owned()),
            };
            let above = std::mem::take(&mut comments);
            text.extend(line.map(|line| above + &line));
        }
        // If a key's first child was cut out, the blank line above the next child now follows the key.
        texts.push((file.path(), text.replace(":\n\n", ":\n")));
    }
    Ok(texts)
}

/// Writes the catalogue into `folder`, and returns the paths. Without `force`, it writes nothing if one of
/// the files exists with other content.
pub fn write(folder: &Path, choice: &Choice, force: bool) -> Result<Vec<PathBuf>> {
    let files =
        Vec::from_iter(texts(choice)?.into_iter().map(|(name, text)| (folder.join(name), text.into_bytes())));
    let edited = files.iter().find(|(path, ours)| std::fs::read(path).is_ok_and(|theirs| theirs != *ours));
    if let (Some((path, _)), false) = (edited, force) {
        return Err(Error::invalid(format!("{} exists, with other content", path.display()))
            .hint("name another folder, or pass --force to overwrite it"));
    }
    std::fs::create_dir_all(folder).doing("create", folder)?;
    files
        .into_iter()
        .map(|(path, contents)| crate::util::fs::replace(&path, &contents).map(|()| path))
        .collect()
}

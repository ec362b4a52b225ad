//! `stowage add`: adds entries to a text list or a list in stowage's own YAML, and leaves
//! every other byte of the list as it is.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::addition::{Addition, Section};
use super::insert::{self, Item};
use super::saved::Saved;
use crate::compat::Format;
use crate::compat::files::{folder_arch, stem};
use crate::lists::formats::{self, is_plain, native};
use crate::lists::is_list;
use crate::model::reference::{Reference, is_tag};
use crate::model::url::{HttpUrl, is_url};
use crate::plan::forms::Short;
use crate::plan::list::{Component, Lists, MAX_SIZE, Source};
use crate::plan::want::Selection;
use crate::util::error::{Error, IoContext, Origin, Result};
use crate::util::fs::children;
use crate::util::text;
use crate::util::yaml::{self, Duplicates, Node};

pub use crate::kinds::chart::identify::charts_among;

/// The component that gets the items if the user names none and [`default_component`] finds no better one.
const DEFAULT_COMPONENT: &str = "extra";

/// What `stowage add` has done, for its report.
#[derive(Debug, Serialize)]
pub struct Added {
    pub file: PathBuf,
    pub component: String,
    pub added: Vec<String>,
    /// The kind of each of `added`.
    pub kinds: Vec<&'static str>,
    pub already_listed: Vec<String>,
    /// Those of `added` that are charts.
    pub charts: Vec<String>,
}

/// Adds entries to the list or the folder of lists at `place`.
pub fn add(place: &Path, component: Option<&str>, additions: &[Addition]) -> Result<Added> {
    for name in additions.iter().filter_map(Addition::bare_name) {
        identity(name)?;
    }
    let is_folder = place.is_dir() || (!place.exists() && place.extension().is_none());
    let folder = if is_folder { place } else { crate::util::fs::parent(place) };
    std::fs::create_dir_all(folder).doing("create", folder)?;
    // Two runs at once must not lose each other's lines. Some mounts cannot lock a folder.
    let _held = std::fs::File::open(folder).inspect(|folder| drop(folder.lock()));
    let is_new = !place.exists() || (is_folder && !has_lists(place)?);
    let lists = if is_new { Lists::default() } else { Lists::load(&[place.to_owned()])? };
    let component =
        component.map_or_else(|| default_component(place, is_folder, &lists), |name| name.trim().to_owned());
    let file = if is_folder { file_for(place, &component, &lists)? } else { place.to_owned() };

    // Find what the component already asks for. Only a list that applies wherever the new entry would counts:
    // one for all architectures, or one for the architecture that `folder` is named for.
    let own = folder.file_name().and_then(folder_arch);
    // In a text list a URL's own path gives it its architecture, so adding it again would add nothing.
    let is_text = text::read(&file, MAX_SIZE).is_ok_and(|text| is_plain(&text));
    let counts = |source: &&Source| {
        source.arch.is_none() || source.arch == own || (is_text && Path::new(&*source.file) == file)
    };
    let blocks =
        lists.sources.iter().filter(counts).filter_map(|source| source.list.components.get(&component));
    let mut known = Component::default();
    for block in blocks {
        known.absorb(block.clone());
    }
    let mut names: HashSet<String> = listed_in(&known).filter_map(|item| identity(item).ok()).collect();
    let mut new = Vec::new();
    let mut already_listed = Vec::new();
    for addition in additions {
        let is_new = match addition.bare_name() {
            Some(name) => names.insert(identity(name)?),
            None => {
                let block = block_of(addition, folder)?;
                let is_new = !has_entry(&known, &block);
                known.absorb(block);
                is_new
            }
        };
        if is_new {
            new.push(addition);
        } else {
            already_listed.push(addition.text.clone());
        }
    }
    let charts = new.iter().filter(|addition| addition.section == Section::Chart);
    let result = Added {
        file,
        component,
        added: new.iter().map(|addition| addition.text.clone()).collect(),
        kinds: new.iter().map(|addition| addition.section.name()).collect(),
        already_listed,
        charts: charts.map(|addition| addition.text.clone()).collect(),
    };
    if !new.is_empty() {
        write(&result, &new, lists)?;
    }
    Ok(result)
}

/// A component that has only this entry, as a list in `folder` would have it.
fn block_of(addition: &Addition, folder: &Path) -> Result<Component> {
    let mut block = json!([addition.written(folder)]);
    for key in addition.keys().into_iter().rev() {
        block = json!({key: block});
    }
    yaml::from_node(&yaml::first(&block.to_string(), "")?, "")
}

/// Whether `known` has the one entry of `block`, with the same keys.
fn has_entry(known: &Component, block: &Component) -> bool {
    let has_package = |(distro, entries): (&String, &Vec<_>)| {
        known.packages.get(distro).is_some_and(|listed| entries.iter().all(|entry| listed.contains(entry)))
    };
    block.files.iter().all(|entry| known.files.contains(entry))
        && block.charts.iter().all(|entry| known.charts.contains(entry))
        && block.git.iter().all(|entry| known.git.contains(entry))
        && block.packages.iter().all(has_package)
}

/// A normal form of an image or URL, by which two spellings of it are found equal.
fn identity(item: &str) -> Result<String> {
    if item.contains(char::is_whitespace) || item.contains(char::is_control) {
        Err(Error::invalid(format!("`{}` has a space in it", crate::util::wording::excerpt(item, 200)))
            .hint("give each image or URL on its own"))
    } else if item.contains("${") {
        // An item with a variable cannot be parsed until the variable is filled in.
        Ok(item.to_owned())
    } else if is_url(item) {
        Ok(item.parse::<HttpUrl>()?.name())
    } else {
        Ok(item.parse::<Reference>()?.to_string())
    }
}

/// The entries that ask for as much as a bare reference or URL would. An entry that is narrowed by `arch:`,
/// `tags:` or `version:` does not make a new item redundant.
fn listed_in(component: &Component) -> impl Iterator<Item = &str> {
    let images = component.images.iter().filter(|image| image.tags.is_none() && image.arch.is_empty());
    let files = component.files.iter().filter(|file| file.arch.is_empty());
    let charts = component.charts.iter().filter(|chart| chart.version.is_none() && chart.arch.is_empty());
    images
        .map(|image| image.short())
        .chain(files.map(|file| file.short()))
        .chain(charts.filter_map(|chart| chart.reference.as_deref()))
}

/// Whether the folder holds a list, or a folder that is named for an architecture.
fn has_lists(folder: &Path) -> Result<bool> {
    let counts =
        |path: &PathBuf| is_list(path) || (path.is_dir() && path.file_name().and_then(folder_arch).is_some());
    Ok(children(folder)?.iter().any(counts))
}

/// The component to add to when the user names none.
fn default_component(place: &Path, is_folder: bool, lists: &Lists) -> String {
    let names: HashSet<&String> =
        lists.sources.iter().flat_map(|source| source.list.components.keys()).collect();
    match names.iter().next() {
        // The user named one file, and that file has one component. A blank YAML file is the exception: it is
        // read as a text list, so its component is only the file's name.
        Some(name) if !is_folder && names.len() == 1 && !(is_yaml(place) && is_blank(place)) => {
            (*name).clone()
        }
        // A new text list is one component, which is named after the file.
        None if !is_folder && !is_yaml(place) => stem(&place.display().to_string()),
        _ => DEFAULT_COMPONENT.into(),
    }
}

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("yml") || end.eq_ignore_ascii_case("yaml"))
}

fn is_blank(path: &Path) -> bool {
    text::read(path, MAX_SIZE).is_ok_and(|text| says_nothing(&text))
}

fn says_nothing(text: &str) -> bool {
    text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#'))
}

/// The file to add to: the first list directly in `folder` that has the component and is not in another
/// tool's format, or else `COMPONENT.yml`.
fn file_for(folder: &Path, component: &str, lists: &Lists) -> Result<PathBuf> {
    let having = lists.sources.iter().filter(|source| source.list.components.contains_key(component));
    let mut paths =
        having.map(|source| PathBuf::from(&*source.file)).filter(|path| path.parent() == Some(folder));
    let ours = |path: &PathBuf| {
        text::read(path, MAX_SIZE).is_ok_and(|text| is_plain(&text) || documents(&text, "").is_ok())
    };
    match paths.find(ours) {
        Some(path) => Ok(path),
        // The characters of an image tag are also safe in a file's name.
        None if is_tag(component) => Ok(folder.join(format!("{component}.yml"))),
        None => Err(Error::invalid(format!(
            "`{}` cannot be a new list's name",
            crate::util::wording::excerpt(component, 80)
        ))
        .hint("use letters, digits, `.`, `_` and `-`, or name the file with -r")),
    }
}

/// The documents of one of our own YAML lists.
pub(super) fn documents(text: &str, file: &str) -> Result<Vec<Node>> {
    let documents: Vec<Node> = yaml::documents(text, file, Duplicates::Refuse).collect::<Result<_>>()?;
    if documents.iter().any(|document| Format::of(document) != Format::Native) {
        return Err(Origin::new(file, 0).invalid("this list is in another tool's format").hint(
            "name its folder with -r to add a list beside it, or turn it into ours with `stowage convert`",
        ));
    }
    Ok(documents)
}

/// Puts the added items into the file, and saves it only if the result can be read.
fn write(change: &Added, new: &[&Addition], mut lists: Lists) -> Result<()> {
    let path = &change.file;
    let name = &*change.file.display().to_string();
    let bytes = if path.exists() { std::fs::read(path).doing("read", path)? } else { Vec::new() };
    let before = text::decode(&bytes, name)?;
    let mut saved = Saved::new(&bytes);
    // U+FFFD in the decoded text means that the file has bytes that are not UTF-8, such as Latin-1. Adding
    // text that is not ASCII would then mix two encodings, or be taken for bytes that did not decode.
    if let Some(item) = change
        .added
        .iter()
        .chain([&change.component])
        .find(|text| !text.is_ascii())
        .filter(|_| before.contains(char::REPLACEMENT_CHARACTER))
    {
        return Err(Origin::new(name, 0)
            .invalid(format!(
                "`{}` cannot be written in this list's encoding",
                crate::util::wording::excerpt(item, 200)
            ))
            .hint("save the list as UTF-8"));
    }
    // A blank file looks like a text list, but one that is named `.yml` gets YAML.
    if is_plain(&before) && !(is_yaml(path) && says_nothing(&before)) {
        if change.component != stem(name) {
            return Err(Origin::new(name, 0)
                .invalid(format!("a text list is the one component `{}`", stem(name)))
                .hint("leave out --component, or name its folder with -r"));
        }
        if let Some(addition) = new.iter().find(|addition| !addition.is_plain()) {
            let shown = crate::util::wording::excerpt(&addition.text, 200);
            return Err(Origin::new(name, 0)
                .invalid(format!("a text list cannot hold the {} entry {shown}", addition.section.name()))
                .hint("add it to a YAML list, with -r or --component"));
        }
        saved.append_lines(&change.added);
    } else {
        add_to_yaml(&mut saved, change, new, name)?;
    }

    // Lists that resolved before must still do so: a new entry may have an unknown variable or a second pin.
    let resolved = lists.plan(&Selection::default()).is_ok();
    lists.sources.retain(|source| Path::new(&*source.file) != path);
    let arch = crate::util::fs::parent(path).file_name().and_then(folder_arch);
    formats::read(&text::decode(&saved.bytes(), name)?, name, arch, &mut lists)?;
    if resolved {
        lists.plan(&Selection::default()).map_err(|error| error.context("nothing was added"))?;
    }

    saved.save(path)
}

/// Inserts the items into the YAML text, one section at a time. The same change is made to the parsed lists
/// in `expected`, and the new text must parse to exactly those. That catches a misplaced insertion.
fn add_to_yaml(saved: &mut Saved, change: &Added, new: &[&Addition], name: &str) -> Result<()> {
    let parse = |saved: &Saved| -> Result<(Vec<Node>, Vec<Source>)> {
        let nodes = documents(&text::decode(&saved.bytes(), name)?, name)?;
        let sources = nodes.iter().map(|node| native::read(node, name, None)).collect::<Result<_>>()?;
        Ok((nodes, sources))
    };
    let folder = crate::util::fs::parent(&change.file);
    let mut new = new.to_vec();
    new.sort_by_key(|addition| addition.section as u8);
    for additions in new.chunk_by(|left, right| left.keys() == right.keys()) {
        let keys = additions[0].keys();
        let key = keys[0];
        let (mut nodes, mut expected) = parse(saved)?;
        // Each document is limited by `applies_to:`, so start one that is for all architectures.
        if !expected.is_empty() && expected.iter().all(|source| source.arch.is_some()) {
            saved.append_lines(&["---".into()]);
            (nodes, expected) = parse(saved)?;
        }
        if expected.is_empty() {
            expected.push(Source { file: name.into(), arch: None, list: Default::default() });
        }
        // Choose the document with the lowest rank. Prefer one for all architectures, then one that has the
        // component, then one that is not blank. Among blank ones take the last, since text for a blank
        // document is appended to the end of the file.
        let rank = |at: &usize| {
            let source = &expected[*at];
            let blank = nodes.get(*at).is_none_or(Node::is_null);
            (
                source.arch.is_some(),
                !source.list.components.contains_key(&change.component),
                blank,
                if blank { nodes.len() - at } else { 0 },
            )
        };
        let at = (0..expected.len()).min_by_key(rank).unwrap_or(0);
        let component = expected[at].list.components.entry(change.component.clone()).or_default();
        let mut items = Vec::new();
        for addition in additions {
            component.absorb(block_of(addition, folder)?);
            items.push(Item { value: addition.written(folder), comment: None });
        }
        let path = [&["components", change.component.as_str()][..], &keys[..]].concat();
        let placed = insert::append(saved, nodes.get(at), &path, &items);
        let meaning = |sources: Vec<Source>| {
            Vec::from_iter(sources.into_iter().map(|source| (source.arch, source.list)))
        };
        if placed.and_then(|()| parse(saved).ok()).map(|(_, read)| meaning(read)) != Some(meaning(expected)) {
            return Err(Origin::new(name, 0)
                .invalid(format!("cannot add to `{key}:` of `{}` without changing something else", change.component))
                .hint("it may be an anchor, an alias or a single value: write it as a list of its own, or edit it by hand"));
        }
    }
    Ok(())
}

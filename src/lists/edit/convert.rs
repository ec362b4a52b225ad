//! Writes lists of any format as stowage's own YAML.

use std::collections::BTreeMap;
use std::path::{Component as Step, Path, PathBuf};

use serde::Serialize;

use crate::compat::files::{folder_arch, stem};
use crate::model::platform::Arch;
use crate::plan::list::{List, Lists, Source};
use crate::plan::want::Selection;
use crate::util::error::{Class, Error, IoContext, Result};

/// The lists as one text, with a document for each architecture that has lists of its own. Its
/// paths are absolute, since it may be saved anywhere.
pub fn convert(lists: &Lists) -> Result<String> {
    // Planning refuses lists that have an error.
    lists.plan(&Selection::default())?;
    render(lists.sources.iter(), None, None)
}

/// Writes the lists to `output`, and returns the paths. `output` is one `.yml` file, or else a folder, which
/// gets a subfolder for each architecture that has lists of its own. Without `force`, nothing is written if
/// one of the files exists.
pub fn convert_into(lists: &Lists, output: &Path, force: bool) -> Result<Vec<PathBuf>> {
    lists.plan(&Selection::default())?;
    let one_file = !output.is_dir() && output.extension().is_some_and(|end| end == "yml" || end == "yaml");
    let folder = if one_file { crate::util::fs::parent(output) } else { output };
    // Every list in a folder such as `arm64/` is read as a list for that architecture.
    let own = folder.file_name().and_then(folder_arch);
    if let Some(own) =
        own.filter(|own| lists.sources.iter().any(|source| source.arch.is_some_and(|arch| arch != *own)))
    {
        return Err(Error::invalid(format!(
            "{} is the folder of {own}, and these lists have another architecture",
            folder.display()
        ))
        .hint("write into the folder above it"));
    }
    // For each file to write: the architecture that its folder stands for, and the lists that go into it.
    let mut files: BTreeMap<PathBuf, (Option<Arch>, Vec<Source>)> = BTreeMap::new();
    for (name, source) in lists.sources.iter().flat_map(split) {
        let name = format!("{name}.yml");
        let (path, arch) = match source.arch {
            _ if one_file => (output.to_owned(), own),
            Some(arch) if own.is_none() => (output.join(arch.name().replace('/', "")).join(name), Some(arch)),
            _ => (output.join(name), own),
        };
        files.entry(path).or_insert((arch, Vec::new())).1.push(source);
    }
    if let Some(path) = files.keys().find(|path| !force && path.symlink_metadata().is_ok()) {
        return Err(Error::invalid(format!("{} exists", path.display()))
            .hint("name another place, or pass --force to overwrite it"));
    }
    let mut texts = Vec::new();
    for (path, (arch, sources)) in &files {
        let folder = crate::util::fs::parent(path);
        std::fs::create_dir_all(folder).doing("create", folder)?;
        texts.push(render(sources.iter(), *arch, Some(&folder.canonicalize().doing("read", folder)?))?);
    }
    files
        .into_keys()
        .zip(texts)
        .map(|(path, text)| crate::util::fs::replace(&path, text.as_bytes()).map(|()| path))
        .collect()
}

/// Splits a list into the files that it is written to, each with its name. A folder is read in the order of
/// its file names, so mirrors and repositories, whose order matters, each go into one file.
fn split(source: &Source) -> Vec<(String, Source)> {
    let mut rest = source.list.clone();
    let mirrors = List { mirrors: std::mem::take(&mut rest.mirrors), ..List::default() };
    let distros = List { distros: std::mem::take(&mut rest.distros), ..List::default() };
    let mut parts = vec![("mirrors".into(), mirrors), ("distros".into(), distros), (list_name(source), rest)];
    // Even an empty list says that its folder's architecture is wanted.
    if source.list == List::default() {
        // Keep only the last part, which bears the list's own name.
        parts.drain(..2);
    } else {
        parts.retain(|(_, list)| *list != List::default());
    }
    parts
        .into_iter()
        .map(|(name, list)| (name, Source { file: source.file.clone(), arch: source.arch, list }))
        .collect()
}

/// The source's name, unless a folder's reader would pass over a file of that name.
fn list_name(source: &Source) -> String {
    let name = stem(&source.file);
    if name.is_empty() || name.starts_with('.') { format!("list-{name}") } else { name }
}

/// One YAML document of the output.
#[derive(Serialize)]
struct Document {
    #[serde(skip_serializing_if = "Option::is_none")]
    applies_to: Option<Arch>,
    #[serde(flatten)]
    list: List,
}

/// The text of one file, in which the lists of each architecture are joined where that keeps their meaning.
///
/// `implied` is the architecture that the file's folder stands for, whose lists need no `applies_to:`. Paths
/// are made relative to `folder`, or absolute if there is none.
fn render<'a>(
    sources: impl Iterator<Item = &'a Source>,
    implied: Option<Arch>,
    folder: Option<&Path>,
) -> Result<String> {
    let mut groups: BTreeMap<Option<Arch>, Vec<List>> = BTreeMap::new();
    for source in sources {
        let group = groups.entry(source.arch).or_default();
        let list = moved(source, folder)?;
        // In a list for one architecture, a block with no `arch:` adds that architecture to those that its
        // component is limited to. Joined with a block that has `arch:`, it would no longer do so.
        let limits = |list: &List| list.components.values().any(|component| !component.arch.is_empty());
        match group.last_mut() {
            Some(last) if source.arch.is_none() || !(limits(&list) || limits(last)) => join(last, list),
            _ => group.push(list),
        }
    }
    let documents = groups.into_iter().flat_map(|(arch, lists)| {
        lists.into_iter().map(move |list| Document { applies_to: arch.filter(|_| arch != implied), list })
    });
    Ok(documents
        .map(|document| crate::util::yaml::to_string(&document))
        .collect::<Result<Vec<_>>>()?
        .join("---\n"))
}

/// Adds all that `more` has to `list`.
fn join(list: &mut List, more: List) {
    let List {
        architectures,
        mirrors,
        vars,
        components,
        sites,
        distros,
        operators,
        rules,
        trusted_root,
        verify,
        advisories,
        waivers,
        left_out,
    } = more;
    list.architectures.extend(architectures);
    list.vars.extend(vars);
    list.sites.extend(sites);
    list.operators.extend(operators);
    list.rules.extend(rules);
    list.trusted_root = list.trusted_root.take().or(trusted_root);
    list.verify.extend(verify);
    list.advisories.extend(advisories);
    list.waivers.extend(waivers);
    list.left_out.extend(left_out);
    for (prefix, targets) in mirrors {
        list.mirrors.entry(prefix).or_default().extend(targets);
    }
    for (name, more) in distros {
        let distro = &mut list.distros.entry(name).or_default().value;
        distro.kind = distro.kind.or(more.kind);
        distro.recommends |= more.recommends;
        distro.repos.extend(more.value.repos);
    }
    for (name, more) in components {
        list.components.entry(name).or_default().absorb(more);
    }
}

/// The source's list, with its relative paths rewritten to start from the folder `to`. With no `to`, they
/// become absolute.
fn moved(source: &Source, to: Option<&Path>) -> Result<List> {
    let from = crate::util::fs::parent(Path::new(&*source.file));
    let rebase = |path: &mut String, line: u32| -> Result<()> {
        if path.contains("://") || path.starts_with('/') {
            return Ok(());
        }
        let from =
            from.canonicalize().doing("read", from).map_err(|error| error.with_class(Class::Invalid))?;
        // `${arch}` and `${machine}` are single words, so a path that starts with one is relative. Any other
        // variable may hold a URL or an absolute path, which a folder in front would break.
        if path.starts_with("${")
            && !path.starts_with("${arch}")
            && !path.starts_with("${machine}")
            && to != Some(&from)
        {
            return Err(source
                .at(line)
                .invalid("this starts with a variable, so it may be a URL or a path from the list's folder")
                .hint("spell out how it starts, such as with `./` or `https://`"));
        }
        let start = to.map_or_else(|| from.clone(), |to| relative(to, &from));
        *path = start.join(path.trim_start_matches("./")).display().to_string();
        Ok(())
    };
    let mut list = source.list.clone();
    list.each_path(rebase)?;
    Ok(list)
}

/// The relative path that leads from one canonical path to another.
pub(super) fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(left, right)| left == right).count();
    from.components().skip(shared).map(|_| Step::ParentDir).chain(to.components().skip(shared)).collect()
}

//! Reads a package of Zarf, another air-gap tool, as a list: a `zarf.yaml` in `v1alpha1` or `v1beta1`, with
//! the components that it imports from other folders.

mod content;
mod entries;
mod kustomization;
mod repos;
mod templates;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::disk::joined;
use super::files::{first_document, scalars};
use super::reader::{Reader, child, shown};
use super::{Format, Loader};
use crate::model::platform::Arch;
use crate::model::reference::is_tag;
use crate::plan::list::{Component, List};
use crate::util::error::{IoContext, Result};
use crate::util::fs;
use crate::util::yaml::{At, Node};
use content::Content;
use entries::Home;
use templates::Templates;

const FILE: &str = "zarf.yaml";
const MAX_IMPORT_DEPTH: usize = 32;
const MAX_IMPORTS: usize = 10_000;

/// Reads a package's folder, without the values and manifests that lie beside its `zarf.yaml`. Returns
/// `false` if the folder has no package.
pub fn read_folder(folder: &Path, into: &mut impl Loader) -> Result<bool> {
    let Some(document) = first_document(&folder.join(FILE)).ok().filter(|d| Format::of(d) == Format::Zarf)
    else {
        return Ok(false);
    };
    let named =
        HashSet::<&str>::from_iter(scalars(&document).into_iter().map(|text| text.trim_start_matches("./")));
    // A file that belongs to the package is not a list, and is skipped.
    let belongs = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let manifest = || first_document(path).is_ok_and(|first| Format::of(&first) == Format::Kubernetes);
        name != FILE
            && !path.is_dir()
            && (named.contains(&*name) || name.starts_with("zarf-config.") || manifest())
    };
    into.load_children(folder, belongs).map(|()| true)
}

/// Reads a package with `components:`, or a file with a single `component:`, which its metadata names.
pub fn read(document: &Node, reader: &mut Reader<'_>) -> Result<List> {
    let known =
        "apiVersion kind metadata build component components constants variables values documentation";
    reader.keys(document, known, &[])?;
    if document.get("component").is_none() {
        reader.expect(document, "components");
    }
    let metadata = child(document, "metadata");
    let mut package = Package {
        name: metadata.word("name").filter(|name| is_tag(name)).unwrap_or("zarf").to_owned(),
        root: fs::parent(Path::new(reader.file)).to_owned(),
        folder: PathBuf::new(),
        templates: Templates::beside(Path::new(reader.file))?,
        documents: HashMap::new(),
        chain: Vec::new(),
        imports: 0,
    };
    let stated = reader.text(metadata, "architecture")?;
    let mut whole = Builds::default();
    // `multi` and `skeleton` do not limit the package to one architecture.
    if let Some(stated) = stated.filter(|arch| !["multi", "skeleton"].contains(&arch.as_str())) {
        let Some(arch) = reader.arch(&stated, &package.name) else { return Ok(List::default()) };
        whole.arch = Some(arch);
    }
    let mut components = BTreeMap::<String, Component>::new();
    let mut pins = HashMap::new();
    let before = reader.warnings.len();
    for node in reader.items(document, "components")?.iter().chain(document.get("component")) {
        let name =
            reader.required(if document.get("component").is_some() { metadata } else { node }, "name")?;
        for (target, content) in package.component(document, node, &name, &whole, reader)? {
            // Each flavor becomes a component of its own, so that the user can choose one.
            let name =
                target.flavor.map_or_else(|| name.value.clone(), |flavor| format!("{}-{flavor}", *name));
            let arch = target.arch.as_slice();
            let first_new = reader.left_out.len();
            content.add_to(components.entry(name.clone()).or_default(), arch, &mut pins, reader);
            for entry in &mut reader.left_out[first_new..] {
                entry.value.component = Some(name.clone());
                entry.value.arch = arch.into();
            }
        }
    }
    // A component that is imported twice gets each warning once.
    let mut said = reader.warnings.split_off(before);
    let mut seen = HashSet::new();
    said.retain(|warning| seen.insert(warning.clone()));
    reader.warnings.append(&mut said);
    let mut seen = HashSet::new();
    reader.left_out.retain(|entry| {
        let arch = entry.arch.first().map(|arch| arch.value.clone());
        seen.insert((entry.name.clone(), entry.reason.clone(), entry.component.clone(), arch))
    });
    for component in components.values_mut() {
        drop_repeated_files(component);
    }
    Ok(List { components, ..List::default() })
}

/// Keeps one of each set of equal files. A package's own values come with each component that is imported.
fn drop_repeated_files(component: &mut Component) {
    let mut seen = HashSet::new();
    component.files.retain(|file| seen.insert(serde_json::json!(file).to_string()));
}

/// The builds of a package that a component is part of. Zarf builds a package for one architecture and one
/// *flavor*, a named variant. A field that is `None` sets no limit.
#[derive(Clone, Default)]
struct Builds {
    arch: Option<At<String>>,
    flavor: Option<String>,
}

impl Builds {
    /// Narrows the builds by the component's own limits. Returns `None` if no build is left.
    fn within(&self, component: &Node, name: &str, reader: &mut Reader<'_>) -> Result<Option<Self>> {
        let only = child(component, "only");
        let selector = child(component, "selector");
        let flavor =
            reader.text(only, "flavor")?.or(reader.text(selector, "flavor")?).map(|flavor| flavor.value);
        let stated =
            reader.text(child(only, "cluster"), "architecture")?.or(reader.text(selector, "architecture")?);
        let arch = match stated.map(|stated| reader.arch(&stated, name)) {
            // The component is only for a platform that stowage does not support.
            Some(None) => return Ok(None),
            arch => arch.flatten(),
        };
        let clash = (arch.is_some() && self.arch.is_some() && arch != self.arch)
            || (flavor.is_some() && self.flavor.is_some() && flavor != self.flavor);
        Ok((!clash)
            .then(|| Self { arch: self.arch.clone().or(arch), flavor: self.flavor.clone().or(flavor) }))
    }
}

/// One Zarf package while its components and their imports are read.
struct Package {
    name: String,
    /// The package's folder.
    root: PathBuf,
    /// The folder of the file that is being read, from `root`.
    folder: PathBuf,
    templates: Templates,
    /// The imported files, by their real paths.
    documents: HashMap<PathBuf, Rc<Node>>,
    /// The files and components that are being imported, outermost first.
    chain: Vec<(PathBuf, String)>,
    /// How many imports have been followed so far.
    imports: usize,
}

impl Package {
    /// What a component asks for in each build, with all that it imports.
    fn component(
        &mut self,
        document: &Node,
        node: &Node,
        name: &str,
        outer: &Builds,
        reader: &mut Reader<'_>,
    ) -> Result<Vec<(Builds, Content)>> {
        let Some(target) = outer.within(node, name, reader)? else { return Ok(Vec::new()) };
        let first_new = reader.left_out.len();
        let only: Option<Arch> = target.arch.as_ref().and_then(|arch| arch.parse().ok());
        let home = Home {
            package: &self.name,
            root: &self.root,
            folder: &self.folder,
            arches: only.map_or_else(|| Arch::DEFAULT.to_vec(), |arch| vec![arch]),
            templates: &self.templates,
        };
        let mut own = entries::read(document, node, name, home, reader)?;
        let import = child(node, "import");
        reader.keys(import, "name path local url remote", &[])?;
        for remote in reader.items(import, "remote")?.iter().chain([import]) {
            if let Some(url) = reader.text(remote, "url")? {
                reader.leave_out(url.line, &url, "pull that package, and import it by its path");
            }
        }
        let wanted = reader.text(import, "name")?.map_or_else(|| name.to_owned(), |name| name.value);
        let mut paths = Vec::from_iter(reader.text(import, "path")?);
        for local in reader.items(import, "local")? {
            paths.push(reader.required(local, "path")?);
        }
        let mut parts = Vec::new();
        for path in paths {
            parts.extend(self.import(&path, &wanted, &target, reader)?);
        }
        for (_, content) in &mut parts {
            content.override_charts(&own);
        }
        own.left_out = reader.left_out.split_off(first_new);
        let own = own.without_overrides(parts.iter().map(|(_, content)| content));
        parts.push((target, own));
        Ok(parts)
    }

    /// What the component `name` of the package at `path` asks for, within the builds `target`. That package
    /// may have several components of the name, for different builds.
    fn import(
        &mut self,
        path: &At<String>,
        name: &str,
        target: &Builds,
        reader: &mut Reader<'_>,
    ) -> Result<Vec<(Builds, Content)>> {
        let origin = reader.at(path.line);
        let mut from_root = joined(&self.folder, path);
        if self.root.join(&from_root).is_dir() {
            from_root.push(FILE);
        }
        let file = self.root.join(&from_root);
        if !file.is_file() {
            let why = "there is no such package to import; build it or put it there";
            reader.leave_out(path.line, &from_root.to_string_lossy(), why);
            return Ok(Vec::new());
        }
        let link = (file.canonicalize().doing("read", &file)?, name.to_owned());
        self.imports += 1;
        if self.chain.contains(&link) {
            return Err(origin
                .invalid(format!("the component {} imports itself", shown(name)))
                .hint("remove one of the imports"));
        } else if self.chain.len() == MAX_IMPORT_DEPTH || self.imports > MAX_IMPORTS {
            return Err(origin.invalid(format!(
                "imports go past the limit of {MAX_IMPORT_DEPTH} deep or {MAX_IMPORTS} in all"
            )));
        }
        let document = match self.documents.get(&link.0) {
            Some(document) => document.clone(),
            None => self.documents.entry(link.0.clone()).or_insert(Rc::new(first_document(&file)?)).clone(),
        };
        let file = file.display().to_string();
        let inner = &mut Reader::new(&file, reader.warnings);
        let named =
            inner.items(&document, "components")?.iter().filter(|node| node.text_at("name") == Some(name));
        let nodes: Vec<&Node> = named.chain(document.get("component")).collect();
        if nodes.is_empty() {
            return Err(origin
                .invalid(format!("{file} has no component {}", shown(name)))
                .hint("say which one to import with `name:`"));
        }
        self.chain.push(link);
        let outer_folder = std::mem::replace(&mut self.folder, joined(&from_root, ".."));
        let mut parts = Vec::new();
        for node in nodes {
            parts.extend(self.component(&document, node, name, target, inner)?);
        }
        self.chain.pop();
        self.folder = outer_folder;
        let of_no_build = std::mem::take(&mut inner.left_out);
        reader.left_out.extend(of_no_build.into_iter().map(|entry| At::new(path.line, entry.value)));
        // The list is of the outermost file, so an imported entry stands on the line of its import.
        for (_, content) in parts.iter_mut() {
            content.move_to(path.line);
        }
        Ok(parts)
    }
}

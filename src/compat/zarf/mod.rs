//! Reads a package of Zarf, another air-gap tool, as a list: a `zarf.yaml` in `v1alpha1` or `v1beta1`, with
//! the components that it imports from other folders.

mod content;
mod templates;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::files::first_document;
use super::reader::{Reader, child, shown};
use super::{Format, Loader};
use crate::plan::list::{Component, List};
use crate::util::error::{IoContext, Result};
use crate::util::yaml::{At, Node};
use content::Content;
use templates::Templates;

const FILE: &str = "zarf.yaml";
const MAX_IMPORT_DEPTH: usize = 32;
const MAX_IMPORTS: usize = 10_000;

/// Reads a package's folder, without the values and manifests that lie beside its `zarf.yaml`. Returns
/// `false` if the folder has no package.
pub fn read_folder(folder: &Path, into: &mut impl Loader) -> Result<bool> {
    /// Collects every scalar below `node`, since any of them may name a file of the package.
    fn gather<'n>(node: &'n Node, texts: &mut HashSet<&'n str>) {
        texts.extend(node.text().map(|text| text.trim_start_matches("./")));
        let below = node.items().iter().chain(node.entries().iter().map(|(_, value)| value));
        for node in below {
            gather(node, texts);
        }
    }
    let Some(document) = first_document(&folder.join(FILE)).ok().filter(|d| Format::of(d) == Format::Zarf)
    else {
        return Ok(false);
    };
    let mut named = HashSet::new();
    gather(&document, &mut named);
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
    let mut package = Package {
        templates: Templates::beside(Path::new(reader.file))?,
        documents: HashMap::new(),
        chain: Vec::new(),
        imports: 0,
    };
    let metadata = child(document, "metadata");
    let stated = reader.text(metadata, "architecture")?;
    let mut whole = Builds::default();
    // `multi` and `skeleton` do not limit the package to one architecture.
    if let Some(stated) = stated.filter(|arch| !["multi", "skeleton"].contains(&arch.as_str())) {
        let Some(arch) = reader.arch(&stated) else { return Ok(List::default()) };
        whole.arch = Some(arch);
    }
    let mut components = BTreeMap::<String, Component>::new();
    let mut pins = HashMap::new();
    let before = reader.warnings.len();
    for node in reader.items(document, "components")?.iter().chain(document.get("component")) {
        let name =
            reader.required(if document.get("component").is_some() { metadata } else { node }, "name")?;
        for (target, content) in package.component(node, &name, &whole, reader)? {
            // Each flavor becomes a component of its own, so that the user can choose one.
            let name =
                target.flavor.map_or_else(|| name.value.clone(), |flavor| format!("{}-{flavor}", *name));
            content.add_to(components.entry(name).or_default(), target.arch.as_slice(), &mut pins, reader);
        }
    }
    // A component that is imported twice gets each warning once.
    let mut said = reader.warnings.split_off(before);
    let mut seen = HashSet::new();
    said.retain(|warning| seen.insert(warning.clone()));
    reader.warnings.append(&mut said);
    Ok(List { components, ..List::default() })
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
    fn within(&self, component: &Node, reader: &mut Reader<'_>) -> Result<Option<Self>> {
        let only = child(component, "only");
        let selector = child(component, "selector");
        let flavor =
            reader.text(only, "flavor")?.or(reader.text(selector, "flavor")?).map(|flavor| flavor.value);
        let stated =
            reader.text(child(only, "cluster"), "architecture")?.or(reader.text(selector, "architecture")?);
        let arch = match stated.map(|stated| reader.arch(&stated)) {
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
        node: &Node,
        name: &str,
        outer: &Builds,
        reader: &mut Reader<'_>,
    ) -> Result<Vec<(Builds, Content)>> {
        let Some(target) = outer.within(node, reader)? else { return Ok(Vec::new()) };
        let own = Content::read(node, name, &self.templates, reader)?;
        let import = child(node, "import");
        let remote = [("url remote", "pull that package, and import it by its path")];
        reader.keys(import, "name path local", &remote)?;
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
        let mut file = Path::new(reader.file).parent().unwrap_or(Path::new("")).join(path.as_str());
        if file.is_dir() {
            file.push(FILE);
        }
        if !file.is_file() {
            reader.leave_out(
                path.line,
                &format!("the import of {}", shown(path)),
                "there is no such package",
            );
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
        let mut parts = Vec::new();
        for node in nodes {
            parts.extend(self.component(node, name, target, inner)?);
        }
        self.chain.pop();
        // The list is of the outermost file, so an imported entry stands on the line of its import.
        for (_, content) in parts.iter_mut() {
            content.move_to(path.line);
        }
        Ok(parts)
    }
}

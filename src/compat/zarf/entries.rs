//! Reads the keys of one Zarf component into its [`Content`].

use std::path::Path;

use super::content::{Content, ZarfChart};
use super::templates::Templates;
use super::{kustomization, repos};
use crate::compat::disk::{self, NOT_ON_DISK};
use crate::compat::reader::{IN_DAEMON, Reader, child, shown};
use crate::kinds::file::schema::File;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::model::url::is_url;
use crate::plan::forms::{PerArch, Short};
use crate::util::error::Result;
use crate::util::yaml::{At, Node};

const RUNS_COMMANDS: &str = "stowage runs no commands, and they may fetch or build what the package needs";

/// Where a component is written.
pub struct Home<'a> {
    /// The name of the outermost package, below which its local files are served.
    pub package: &'a str,
    /// The folder of the outermost package.
    pub root: &'a Path,
    /// The folder of the component's own file, from `root`.
    pub folder: &'a Path,
    /// The architectures that the component is for.
    pub arches: Vec<Arch>,
    pub templates: &'a Templates,
}

/// Reads the component `node`, which is called `name` and stands in `document`.
pub fn read(
    document: &Node,
    node: &Node,
    name: &str,
    home: Home<'_>,
    reader: &mut Reader<'_>,
) -> Result<Content> {
    let known = "name description default required optional only selector target group import images files charts \
                 manifests repos repositories imageArchives dataInjections actions healthChecks stateAccess \
                 service scripts extensions";
    reader.keys(node, known, &[("cosignKeyPath", "name the key under an image's `verify:`")])?;
    reader.leave_out_key(node, "scripts", name, RUNS_COMMANDS);
    reader.leave_out_key(node, "extensions", name, "list what the extension would add");
    let actions = child(node, "actions");
    reader.keys(actions, "onCreate onDeploy onRemove", &[])?;
    reader.leave_out_key(actions, "onCreate", name, RUNS_COMMANDS);

    let mut entries = Entries { content: Content::default(), component: name, home, reader };
    for image in entries.reader.items(node, "images")? {
        entries.image(image)?;
    }
    for archive in entries.reader.items(node, "imageArchives")? {
        let path = entries.reader.required(archive, "path")?;
        entries.reader.leave_out(path.line, &path, "add the archive's images with `stowage import`");
    }
    for file in entries.reader.items(node, "files")? {
        entries.file(file)?;
    }
    for injection in entries.reader.items(node, "dataInjections")? {
        let source = entries.reader.required(injection, "source")?;
        entries.carry(&source, File::default())?;
    }
    for chart in entries.reader.items(node, "charts")? {
        entries.chart(chart)?;
    }
    for manifest in entries.reader.items(node, "manifests")? {
        entries.manifest(manifest)?;
    }
    for key in ["repos", "repositories"] {
        for repository in entries.reader.items(node, key)? {
            entries.repository(repository)?;
        }
    }
    entries.package_files(document)?;
    Ok(entries.content)
}

/// One component while it is read.
struct Entries<'a, 'r> {
    content: Content,
    component: &'a str,
    home: Home<'a>,
    reader: &'a mut Reader<'r>,
}

impl Entries<'_, '_> {
    /// The text with its templates filled in. If a template has no value, it is left out.
    fn fill(&mut self, text: &At<String>) -> Option<At<String>> {
        if text.replace("${arch}", "").contains("${") {
            self.reader.leave_out(
                text.line,
                text,
                "it has a shell's variable, which Zarf does not fill in either",
            );
            return None;
        }
        let filled = self.home.templates.fill(text, self.component).map_err(|name| {
            let why = format!("`{name}` has no value under `package.create.set` in a zarf-config file");
            self.reader.leave_out(text.line, text, &why);
        });
        filled.ok().map(|filled| At::new(text.line, filled))
    }

    /// An item that is either text, or a mapping that has the text under `key`.
    fn text_or_key(&self, node: &Node, key: &str) -> Result<At<String>> {
        match node.text() {
            Some(text) => Ok(At::new(node.line, text.trim().to_owned())),
            None => self.reader.required(node, key),
        }
    }

    fn image(&mut self, node: &Node) -> Result<()> {
        let name = self.text_or_key(node, "name")?;
        if node.text_at("source") == Some("daemon") {
            self.reader.leave_out(name.line, &name, IN_DAEMON);
        } else if let Some(name) = self.fill(&name) {
            self.content.images.push(name);
        }
        Ok(())
    }

    fn file(&mut self, node: &Node) -> Result<()> {
        let known = "source shasum checksum extractPath target destination executable symlinks template enableTemplating";
        self.reader.keys(node, known, &[])?;
        let sum = self.reader.text(node, "shasum")?.or(self.reader.text(node, "checksum")?);
        let sum = sum.and_then(|sum| self.fill(&sum));
        // With `extractPath:`, the checksum is of that member of the archive. `member` is `Some(None)` if the
        // path has a template with no value, and then the checksum cannot be used.
        let member =
            self.reader.text(node, "extractPath")?.filter(|_| sum.is_some()).map(|member| self.fill(&member));
        let source = self.reader.required(node, "source")?;
        let mut file = File::default();
        if let Some(sum) = sum.filter(|_| !matches!(member, Some(None))) {
            file.sha256 = PerArch::All(sum);
            file.checksum_of = member.flatten().map(|member| member.value);
        }
        self.carry(&source, file)
    }

    /// Adds `file` for `source`. That is a URL, which may end in `@` and its own checksum, or a local path.
    fn carry(&mut self, source: &At<String>, file: File) -> Result<()> {
        let Some(At { line, value: source }) = self.fill(source) else { return Ok(()) };
        if is_url(&source) {
            let file = match source.rsplit_once('@').filter(|(_, sum)| Digest::from_hex(sum).is_ok()) {
                Some((url, sum)) => {
                    File { sha256: PerArch::All(At::new(line, sum.into())), ..File::from_short(url) }
                }
                None => File { url: source, ..file },
            };
            self.content.files.push(At::new(line, file));
            return Ok(());
        }
        if !source.contains("${arch}") {
            return self.carry_local(line, &source, &file);
        }
        for arch in self.home.arches.clone() {
            let file = File { arch: vec![At::new(line, arch.name().into())], ..file.clone() };
            self.carry_local(line, &source.replace("${arch}", arch.name()), &file)?;
        }
        Ok(())
    }

    /// Adds `file` for the local file `source`, or for each file in that folder.
    fn carry_local(&mut self, line: u32, source: &str, file: &File) -> Result<()> {
        let path = disk::joined(self.home.folder, source);
        if !self.home.root.join(&path).exists() {
            self.reader.leave_out(line, &path.to_string_lossy(), NOT_ON_DISK);
        }
        for found in disk::files_at(self.home.root, &path).map_err(|error| error.at(self.reader.at(line)))? {
            self.add_local(line, &found, file.clone());
        }
        Ok(())
    }

    fn add_local(&mut self, line: u32, path: &Path, mut file: File) {
        if file.checksum_of.take().is_some() {
            file.sha256 = PerArch::None;
            self.reader.pass_over(line, "this `shasum`", "the lock pins a local archive as a whole");
        }
        let served_as = Some(disk::served_as(self.home.package, path));
        let path = Some(path.display().to_string());
        self.content.files.push(At::new(line, File { path, served_as, ..file }));
    }

    /// Adds the values and the documentation of the whole package, which go with each of its components.
    fn package_files(&mut self, document: &Node) -> Result<()> {
        let values = child(document, "values");
        let mut sources = self.reader.get::<Vec<At<String>>>(values, "files")?;
        sources.extend(self.reader.text(values, "schema")?);
        for (_, page) in self.reader.entries(child(document, "documentation"))? {
            sources.push(self.text_or_key(page, "path")?);
        }
        for source in sources {
            self.carry(&source, File::default())?;
        }
        Ok(())
    }

    fn repository(&mut self, node: &Node) -> Result<()> {
        let address = self.text_or_key(node, "url")?;
        let stated = git_ref(child(node, "ref"), self.reader)?;
        let Some(address) = self.fill(&address) else { return Ok(()) };
        let (url, in_url) = repos::split_ref(&address);
        let asked = match stated {
            Some(stated) => {
                let Some(stated) = self.fill(&stated) else { return Ok(()) };
                Some(stated.value)
            }
            None => in_url.map(repos::full_name),
        };
        if is_url(url) {
            self.content.git.push(At::new(address.line, repos::entry(address.line, url, asked)));
        } else {
            self.reader.leave_out(address.line, &address, repos::NOT_HTTP);
        }
        Ok(())
    }

    fn chart(&mut self, node: &Node) -> Result<()> {
        let known = "name version url repoName gitPath localPath helmRepository oci git local namespace releaseName \
                     noWait skipWait valuesFiles templatedValuesFiles variables values schemaValidation \
                     skipSchemaValidation serverSideApply";
        self.reader.keys(node, known, &[])?;
        let name = self.reader.required(node, "name")?;
        for key in ["valuesFiles", "templatedValuesFiles"] {
            for values in self.reader.items(node, key)? {
                let source = self.text_or_key(values, "path")?;
                self.carry(&source, File::default())?;
            }
        }
        let repo = child(node, "helmRepository");
        let oci = child(node, "oci");
        let git = child(node, "git");
        // Zarf's two schema versions keep a chart's settings in different places.
        let stated = [
            self.first_of(&[(node, "url"), (repo, "url"), (oci, "url"), (git, "url")])?,
            self.first_of(&[(node, "repoName"), (repo, "name")])?,
            self.first_of(&[(child(oci, "ref"), "tag"), (repo, "version"), (node, "version")])?,
            self.first_of(&[(child(oci, "ref"), "digest")])?,
            self.first_of(&[(node, "localPath"), (child(node, "local"), "path")])?,
            git_ref(child(git, "ref"), self.reader)?,
        ];
        let mut values = [const { None }; 6];
        for (value, text) in values.iter_mut().zip(stated) {
            let Some(text) = text else { continue };
            let Some(text) = self.fill(&text) else { return Ok(()) };
            *value = Some(text.value);
        }
        let [url, name_in_repo, version, digest, local, git_ref] = values;
        let url = url.map(|url| digest.map_or_else(|| url.clone(), |digest| format!("{url}@{digest}")));
        let path = local.map(|local| disk::joined(self.home.folder, &local));
        let chart = ZarfChart { url, name_in_repo, version, path, git_ref };
        if self.content.charts.insert(name.value.clone(), At::new(name.line, chart)).is_some() {
            return Err(self
                .reader
                .at(name.line)
                .invalid(format!("a second chart is named {}", shown(&name)))
                .hint("give it another `name:`, and its name in the repository as `repoName:`"));
        }
        Ok(())
    }

    /// The text at the first of these places, each a mapping and a key, that has one.
    fn first_of(&self, places: &[(&Node, &str)]) -> Result<Option<At<String>>> {
        for (node, key) in places {
            if let Some(text) = self.reader.text(node, key)? {
                return Ok(Some(text));
            }
        }
        Ok(None)
    }

    /// Adds Kubernetes manifests as files, with all that their kustomizations are built from.
    fn manifest(&mut self, node: &Node) -> Result<()> {
        let known = "name namespace files kustomizations kustomize kustomizeAllowAnyDirectory \
                     enableKustomizePlugins noWait skipWait serverSideApply template enableTemplating";
        self.reader.keys(node, known, &[])?;
        for path in self.reader.get::<Vec<At<String>>>(node, "files")? {
            self.carry(&path, File::default())?;
        }
        let kustomize = child(node, "kustomize");
        self.reader.keys(kustomize, "files allowAnyDirectory enablePlugins", &[])?;
        let why = "a plugin of Kustomize may read or fetch anything";
        self.reader.leave_out_key(node, "enableKustomizePlugins", self.component, why);
        self.reader.leave_out_key(kustomize, "enablePlugins", self.component, why);
        for (holder, key) in [(node, "kustomizations"), (kustomize, "files")] {
            for address in self.reader.get::<Vec<At<String>>>(holder, key)? {
                self.kustomization(&address)?;
            }
        }
        Ok(())
    }

    fn kustomization(&mut self, address: &At<String>) -> Result<()> {
        let Some(At { line, value: address }) = self.fill(address) else { return Ok(()) };
        let folder = disk::joined(self.home.folder, &address);
        if !self.home.root.join(&folder).is_dir() {
            self.remote_resource(line, &address);
            return Ok(());
        }
        let inputs = kustomization::inputs(self.home.root, &folder)?;
        for path in &inputs.files {
            self.add_local(line, path, File::default());
        }
        for address in &inputs.remote {
            self.remote_resource(line, address);
        }
        for name in &inputs.charts {
            self.reader.leave_out(line, name, "a kustomization fetches this chart; list it under `charts:`");
        }
        for folder in &inputs.missing {
            self.reader.leave_out(line, &folder.to_string_lossy(), "this folder has no kustomization");
        }
        Ok(())
    }

    /// Adds a resource of a kustomization that is not on disk: a base in Git, or one manifest.
    fn remote_resource(&mut self, line: u32, address: &str) {
        let is_manifest = [".yaml", ".yml", ".json"].iter().any(|end| address.ends_with(end));
        if is_url(address) && is_manifest {
            self.content.files.push(At::new(line, File::from_short(address)));
        } else if let Some((url, asked)) = kustomization::repository(address) {
            let why = "its repository is mirrored, but stowage does not look inside it; list the remote \
                       bases, files and charts that it names";
            let place = address.split('?').next().unwrap_or(address);
            self.reader.leave_out(line, &format!("inputs of {place} at {asked}"), why);
            self.content.git.push(At::new(line, repos::entry(line, &url, Some(asked))));
        } else {
            let why = "it is neither on disk nor at a URL such as https://HOST/REPOSITORY//FOLDER?ref=TAG";
            self.reader.leave_out(line, address, why);
        }
    }
}

/// The full name of the ref in a `v1beta1` mapping with `tag:`, `branch:` or `commit:`.
fn git_ref(node: &Node, reader: &mut Reader<'_>) -> Result<Option<At<String>>> {
    reader.keys(node, "tag branch commit", &[])?;
    for (key, prefix) in [("tag", "refs/tags/"), ("branch", "refs/heads/"), ("commit", "")] {
        if let Some(name) = reader.text(node, key)? {
            return Ok(Some(At::new(name.line, format!("{prefix}{}", name.trim_start_matches(prefix)))));
        }
    }
    Ok(None)
}

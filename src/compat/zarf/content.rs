//! The images, files and charts that one Zarf component names itself.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::templates::Templates;
use crate::compat::reader::{LOCAL, Reader, child, shown};
use crate::kinds::chart::schema::Chart;
use crate::kinds::file::schema::File;
use crate::kinds::image::schema::Image;
use crate::model::digest::Digest;
use crate::model::reference::Reference;
use crate::model::url::is_url;
use crate::plan::forms::{Entry, PerArch, Short};
use crate::plan::list::Component;
use crate::util::error::Result;
use crate::util::yaml::{At, Node};

const GIT: &str = "stowage does not mirror Git";

/// The entries of one Zarf component, without those that it imports.
#[derive(Default)]
pub struct Content {
    images: Vec<At<String>>,
    files: Vec<At<File>>,
    /// The charts by their Zarf names. An importing component overrides a chart by that name.
    charts: BTreeMap<String, At<ZarfChart>>,
}

/// A chart as Zarf lists it. An importing component may still fill in the missing parts.
#[derive(Default)]
struct ZarfChart {
    url: Option<String>,
    name_in_repo: Option<String>,
    version: Option<String>,
    in_git: bool,
}

impl Content {
    /// Reads the Zarf component `node`, which is called `name`.
    pub fn read(node: &Node, name: &str, templates: &Templates, reader: &mut Reader<'_>) -> Result<Self> {
        let known = "name description default required optional only selector target group import images files \
                     charts manifests actions healthChecks stateAccess service";
        let lost = [
            ("repos repositories", GIT),
            ("imageArchives", "add them with `stowage import`"),
            ("dataInjections", "stowage deploys nothing"),
            ("scripts", "stowage runs no commands"),
            ("cosignKeyPath", "name the key under an image's `verify:`"),
            ("extensions", "list what the extension would add"),
        ];
        reader.keys(node, known, &lost)?;
        reader.keys(
            child(node, "actions"),
            "onDeploy onRemove",
            &[("onCreate", "stowage runs no commands")],
        )?;
        let mut read = ContentReader { content: Self::default(), component: name, templates, reader };
        read.reader.items(node, "images")?.iter().try_for_each(|image| read.image(image))?;
        read.reader.items(node, "files")?.iter().try_for_each(|file| read.file(file))?;
        read.reader.items(node, "charts")?.iter().try_for_each(|chart| read.chart(chart))?;
        read.reader.items(node, "manifests")?.iter().try_for_each(|manifest| read.manifest(manifest))?;
        Ok(read.content)
    }

    /// Makes `line` the line that messages give for every entry.
    pub fn move_to(&mut self, line: u32) {
        for image in self.images.iter_mut() {
            image.line = line;
        }
        for file in self.files.iter_mut() {
            file.line = line;
        }
        for chart in self.charts.values_mut() {
            chart.line = line;
        }
    }

    /// Takes the URL and version that the importing component gives to a chart of the same name.
    pub fn override_charts(&mut self, outer: &Self) {
        for (name, At { value: chart, .. }) in &mut self.charts {
            if let Some(outer) = outer.charts.get(name) {
                chart.url = outer.url.clone().or(chart.url.take());
                chart.version = outer.version.clone().or(chart.version.take());
            }
        }
    }

    /// Drops the charts that an imported component has too. Such an entry only overrides the imported chart,
    /// and is no second chart.
    pub fn without_overrides<'a>(mut self, imported: impl Iterator<Item = &'a Self>) -> Self {
        for name in imported.flat_map(|content| content.charts.keys()) {
            self.charts.remove(name);
        }
        self
    }

    /// Adds the entries to a stowage component. `members` notes, for each URL with a checksum so far, which
    /// member of the archive the checksum is of.
    pub fn add_to(
        self,
        component: &mut Component,
        arch: &[At<String>],
        members: &mut HashMap<String, Option<String>>,
        reader: &mut Reader<'_>,
    ) {
        // Zarf lists a cosign signature as an image of its own. Where an image of the same repository is
        // listed, that image gets `referrers: true` in its place. A signature that is listed alone stays an
        // entry.
        let repo = |image: &str| {
            image.replace("${arch}", "arch").parse::<Reference>().ok().map(|reference| reference.repo())
        };
        let (signatures, images): (Vec<_>, Vec<_>) =
            self.images.into_iter().partition(|image| is_cosign_tag(image));
        let signed: HashSet<String> = signatures.iter().filter_map(|image| repo(image)).collect();
        let listed: HashSet<String> = images.iter().filter_map(|image| repo(image)).collect();
        let alone =
            signatures.into_iter().filter(|image| repo(image).is_none_or(|repo| !listed.contains(&repo)));
        for At { line, value: reference } in images.into_iter().chain(alone) {
            let referrers =
                repo(&reference).is_some_and(|repo| signed.contains(&repo) && listed.contains(&repo));
            let image = Image { reference, referrers, arch: arch.into(), ..Image::default() };
            component.images.push(Entry::new(line, image));
        }
        for At { line, value: mut file } in self.files {
            // A URL can have only one pin, so a checksum of a second member of the same archive is dropped.
            let pinned = file.sha256 != PerArch::None;
            if pinned
                && *members.entry(file.url.clone()).or_insert(file.checksum_of.clone()) != file.checksum_of
            {
                reader.leave_out(
                    line,
                    "this `shasum`",
                    "the same URL is checked already, by another file in it",
                );
                (file.sha256, file.checksum_of) = (PerArch::None, None);
            }
            component.files.push(Entry::new(line, File { arch: arch.into(), ..file }));
        }
        for (name, At { line, value: stated }) in self.charts {
            let mut chart = Chart { version: stated.version, arch: arch.into(), ..Chart::default() };
            match stated.url {
                Some(url) if url.starts_with("oci://") => chart.reference = Some(url),
                // Any other URL is a Helm repository, unless it or the chart's other keys point to Git.
                Some(url)
                    if is_url(&url) && !url.ends_with(".git") && !url.contains(".git@") && !stated.in_git =>
                {
                    (chart.repo, chart.name) = (Some(url), stated.name_in_repo.or(Some(name)));
                }
                url => {
                    let why = if url.is_some() || stated.in_git { GIT } else { LOCAL };
                    reader.leave_out(line, &format!("the chart {}", shown(&name)), why);
                    continue;
                }
            }
            component.charts.push(At::new(line, chart));
        }
    }
}

fn is_cosign_tag(image: &str) -> bool {
    image.contains(":sha256-") && [".sig", ".att", ".sbom"].iter().any(|end| image.ends_with(end))
}

/// Reads one component's entries into a [`Content`].
struct ContentReader<'a, 'r> {
    content: Content,
    component: &'a str,
    templates: &'a Templates,
    reader: &'a mut Reader<'r>,
}

impl ContentReader<'_, '_> {
    /// The text with its templates filled in. If a template has no value, it warns and returns `None`.
    fn fill(&mut self, text: &At<String>) -> Option<At<String>> {
        let filled = self.templates.fill(text, self.component).map_err(|name| {
            let why = format!("`{name}` has no value under `package.create.set` in a zarf-config file");
            self.reader.leave_out(text.line, &shown(text), &why);
        });
        filled.ok().map(|filled| At::new(text.line, filled))
    }

    fn image(&mut self, node: &Node) -> Result<()> {
        let name = match node.text() {
            Some(name) => At::new(node.line, name.trim().to_owned()),
            None => self.reader.required(node, "name")?,
        };
        if node.text_at("source") == Some("daemon") {
            let why = "it is in a Docker daemon; use `docker save` and `stowage import`";
            self.reader.leave_out(name.line, &shown(&name), why);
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
            (file.sha256, file.checksum_of) =
                (PerArch::All(sum), member.flatten().map(|member| member.value));
        }
        self.download(&source, file);
        Ok(())
    }

    /// Adds `file` under the URL `source`, which may end in `@` and its own checksum.
    fn download(&mut self, source: &At<String>, file: File) {
        let Some(At { line, value: url }) = self.fill(source) else { return };
        if !is_url(&url) {
            return self.reader.leave_out(line, &shown(&url), LOCAL);
        }
        let file = match url.rsplit_once('@').filter(|(_, sum)| Digest::from_hex(sum).is_ok()) {
            Some((url, sum)) => {
                File { sha256: PerArch::All(At::new(line, sum.into())), ..File::from_short(url) }
            }
            None => File { url, ..file },
        };
        self.content.files.push(At::new(line, file));
    }

    fn chart(&mut self, node: &Node) -> Result<()> {
        let known = "name version url repoName gitPath localPath helmRepository oci git local namespace releaseName \
                     noWait skipWait valuesFiles templatedValuesFiles variables values schemaValidation \
                     skipSchemaValidation serverSideApply";
        self.reader.keys(node, known, &[])?;
        let name = self.reader.required(node, "name")?;
        let repo = child(node, "helmRepository");
        let oci = child(node, "oci");
        // Zarf's two schema versions keep a chart's settings in different places. These are the places of the
        // URL, the name in the repository, the version and the digest. The last place that has a value wins.
        let places = [
            [(node, "url"), (repo, "url"), (oci, "url")].to_vec(),
            [(node, "repoName"), (repo, "name")].to_vec(),
            [(node, "version"), (repo, "version"), (child(oci, "ref"), "tag")].to_vec(),
            [(child(oci, "ref"), "digest")].to_vec(),
        ];
        let mut values = [const { None }; 4];
        for (value, places) in values.iter_mut().zip(places) {
            for (node, key) in places {
                let Some(text) = self.reader.text(node, key)? else { continue };
                let Some(text) = self.fill(&text) else { return Ok(()) };
                *value = Some(text.value);
            }
        }
        let [url, name_in_repo, version, digest] = values;
        let url = url.map(|url| digest.map_or_else(|| url.clone(), |digest| format!("{url}@{digest}")));
        let in_git = node.get("git").is_some() || self.reader.text(node, "gitPath")?.is_some();
        let chart = At::new(name.line, ZarfChart { url, name_in_repo, version, in_git });
        if self.content.charts.insert(name.value.clone(), chart).is_some() {
            return Err(self
                .reader
                .at(name.line)
                .invalid(format!("a second chart is named {}", shown(&name)))
                .hint("give it another `name:`, and its name in the repository as `repoName:`"));
        }
        // A values file that is given by URL has to be downloaded too.
        for values in self
            .reader
            .items(node, "valuesFiles")?
            .iter()
            .chain(self.reader.items(node, "templatedValuesFiles")?)
        {
            let path = values.text().or(values.text_at("path")).unwrap_or_default();
            if is_url(path) {
                self.download(&At::new(values.line, path.into()), File::default());
            }
        }
        Ok(())
    }

    /// Adds the Kubernetes manifests that are given by URL, as files.
    fn manifest(&mut self, node: &Node) -> Result<()> {
        let known = "name namespace files kustomizeAllowAnyDirectory enableKustomizePlugins noWait skipWait \
                     serverSideApply template enableTemplating";
        self.reader.keys(node, known, &[("kustomizations kustomize", "stowage does not run Kustomize")])?;
        for path in self.reader.get::<Vec<At<String>>>(node, "files")? {
            self.download(&path, File::default());
        }
        Ok(())
    }
}

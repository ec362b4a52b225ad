//! The way in for a *scan*, the search for images in the files that the user names.
//!
//! It tells what each input is, such as a folder, a Helm chart, a Kustomization, YAML, a template or a text
//! with one image a line, and hands it to the right reader. An input with no Kubernetes manifest in it is an
//! error, since a mistyped path must not pass as needing no images. A *mention* is a text that seems to be an
//! image.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use super::chart_files::ChartFiles;
use super::lines::{self, LineOrigins};
use super::walk::Walk;
use super::{MAX_SIZE, Scanner, kustomize, template, words};
use crate::util::error::{Class, Code, Error, IoContext, Origin, Result};
use crate::util::fs::{children, real};
use crate::util::text;
use crate::util::yaml::{self, Node};

/// The file name that messages give standard input.
pub const STDIN: &str = "<stdin>";

impl Scanner<'_> {
    /// Reads a file, a folder or a chart. One that holds no manifest is an error.
    pub fn path(&mut self, path: &Path) -> Result<()> {
        self.expecting_manifests(&path.display().to_string(), |scanner| {
            if path.is_dir() {
                scanner.folder(path)
            } else if path.file_name().is_some_and(|name| name == "Chart.yaml") {
                scanner.folder(crate::util::fs::parent(path))
            } else if kustomize::is_kustomization(path) {
                scanner.kustomizations(&[path.to_owned()]).map(drop)
            } else {
                scanner.read(&path.display().to_string(), open(path)?)
            }
        })
    }

    /// Like [`Scanner::path`], for a file's content: text, or a chart's archive.
    pub fn stream(&mut self, name: &str, content: impl Read) -> Result<()> {
        self.expecting_manifests(name, |scanner| scanner.read(name, content))
    }

    /// Runs `read`, and fails if it found no manifest in the input `name`.
    fn expecting_manifests(&mut self, name: &str, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let manifests = self.manifests;
        let templates = self.templates.len();
        read(self)?;
        match self.templates.get(templates) {
            _ if self.manifests > manifests || self.deploys => Ok(()),
            Some(_) if !self.options.variables.is_empty() => Ok(()),
            Some(template) => Err(template
                .invalid(format!("{name} holds only templates that were never rendered"))
                .hint("render them and pipe the result into `-`, or give their variables with --set")),
            None if name == STDIN => Err(Error::invalid("there are no manifests on standard input")
                .hint("check that the command before the pipe succeeded")),
            None => Err(Error::invalid(format!("there are no manifests in {name}")).hint(
                "name YAML or JSON files, a folder of them, a chart, or a text file with one image a line",
            )),
        }
    }

    fn read(&mut self, name: &str, mut content: impl Read) -> Result<()> {
        let mut magic = Vec::new();
        content.by_ref().take(2).read_to_end(&mut magic).doing("read", Path::new(name))?;
        let content = magic.as_slice().chain(content);
        if magic == [0x1f, 0x8b] {
            let chart = ChartFiles::of_archive(name, content)?;
            return chart.map_or(Ok(()), |chart| self.chart(&chart));
        }
        let text = text::read_from(content, name, MAX_SIZE)?;
        if !has_yaml_name(Path::new(name)) && lines::is_list(&text) {
            return self.list(name, &text);
        }
        self.manifests_in(name, &text)
    }

    fn folder(&mut self, root: &Path) -> Result<()> {
        let mut folders = vec![root.to_owned()];
        let mut seen = HashSet::new();
        let mut files = Vec::new();
        let mut kustomizations = Vec::new();
        while let Some(folder) = folders.pop() {
            // A link may lead back up, and a store holds no manifests of this kind.
            if !seen.insert(real(&folder)) || folder.join("oci-layout").exists() {
                continue;
            }
            if folder.join("Chart.yaml").is_file() {
                self.chart(&ChartFiles::of_folder(&folder)?)?;
                continue;
            }
            for path in children(&folder)? {
                if path.is_dir() {
                    folders.push(path);
                } else if kustomize::is_kustomization(&path) {
                    kustomizations.push(path);
                } else if has_yaml_name(&path) || path.extension().is_some_and(|extension| extension == "tgz")
                {
                    files.push(path);
                }
            }
        }
        let mut read = self.kustomizations(&kustomizations)?;
        files.sort();
        files.retain(|path| read.insert(real(path)));
        self.in_parallel(&files, |scanner, path| {
            match scanner.read(&path.display().to_string(), open(path)?) {
                Err(_) if is_bystander(path) => Ok(()),
                other => other,
            }
        })
    }

    /// Reads YAML or JSON, which may be a template.
    pub(super) fn manifests_in(&mut self, file: &str, text: &str) -> Result<()> {
        self.deploys |= (self.signs.in_path)(Path::new(file));
        let mentions_before = self.mentions.len();
        let facts_before = self.facts.len();
        let warnings_before = self.warnings.len();
        let manifests_before = self.manifests;
        let forget = |scanner: &mut Self| {
            scanner.mentions.truncate(mentions_before);
            scanner.facts.truncate(facts_before);
            scanner.warnings.truncate(warnings_before);
            scanner.manifests = manifests_before;
        };
        let whole = |scanner: &mut Self| {
            forget(scanner);
            scanner.documents(file, text, false)
        };
        if !self.in_pieces(file, text)
            && let Err(invalid) = whole(self)
        {
            forget(self);
            if invalid.code != Some(Code::PastLimit) && self.json_stream(file, text) {
                return Ok(());
            }
            forget(self);
            if !template::is_template(text) || invalid.code == Some(Code::PastLimit) {
                return Err(invalid);
            }
            self.deploys |= (self.signs.in_template)(text);
            let (masked, statement) = template::as_yaml(text);
            if let Err(invalid) = self.documents(file, &masked, true) {
                forget(self);
                statement.ok_or(invalid)?;
                self.image_lines(file, text, false);
            }
            if let Some(line) = statement {
                let message = "this template was not rendered, so an image in it may be missed".to_owned();
                self.warn("not-rendered", file, Origin::new(file, line), message);
                self.templates.push(Origin::new(file, line));
                self.manifests = manifests_before;
            }
        }
        if self.options.comments {
            self.comments(file, text);
        }
        Ok(())
    }

    /// Reads each YAML document in `text`. `masked` says that the text comes from [`template::as_yaml`].
    pub(super) fn documents(&mut self, file: &str, text: &str, masked: bool) -> Result<()> {
        let places = LineOrigins::of(file, text);
        yaml::each_document(text, file, |mut document| {
            if masked {
                template::unmask_tree(&mut document);
            }
            self.document(&document, &places);
        })
    }

    /// Reads JSON objects that follow each other, as `jq` prints them and `kubectl` takes them.
    fn json_stream(&mut self, file: &str, text: &str) -> bool {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
        let mut separated = String::new();
        let mut done = 0;
        while let Some(value) = values.next() {
            let Some(value) = value.ok().and_then(|_| text.get(done..values.byte_offset())) else {
                return false;
            };
            separated.extend([if done == 0 { "[" } else { "," }, value]);
            done = values.byte_offset();
        }
        done > 0 && self.documents(file, &(separated + "]"), false).is_ok()
    }

    fn document(&mut self, document: &Node, places: &LineOrigins<'_>) {
        let before = self.mentions.len();
        let kind = document.text_at("kind");
        let listed = document.items().iter().chain(document.at("items").items());
        self.deploys |= listed.chain([document]).any(self.signs.in_resource);
        if kustomize::is_kind(kind) {
            // As a resource in a cluster, it has its `images:` under `spec`.
            self.override_images(document.get("spec").unwrap_or(document), &places.origin(1).file, before);
        }
        if !(self.options.is_list.is_some_and(|is_list| is_list(document))
            || (kustomize::is_kind(kind) && document.get("spec").is_none()))
        {
            Walk::new(self, places, None).document(document, false);
        }
        let resource = kind.is_some() || document.items().iter().any(|item| item.get("kind").is_some());
        self.manifests += usize::from(resource || self.mentions.len() > before);
    }
}

/// Whether a file that fails to parse can be skipped: it is JSON, and mentions neither an image nor a `kind`.
/// Editors' and compilers' settings are often JSON with comments.
fn is_bystander(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json")
        && text::read(path, MAX_SIZE)
            .is_ok_and(|text| !words::speaks_of_images(&text) && !text.contains("\"kind\""))
}

/// Whether a file is named like `app.yaml`, `app.json`, or a template of one such as `app.yml.j2`.
fn has_yaml_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let templates = [".j2", ".jinja", ".jinja2", ".tmpl", ".tpl", ".template", ".gotmpl", ".in"];
    let name = templates.iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name);
    [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end))
}

fn open(path: &Path) -> Result<std::fs::File> {
    let file =
        std::fs::File::open(path).doing("read", path).map_err(|error| error.with_class(Class::Invalid))?;
    if file.metadata().is_ok_and(|meta| meta.len() > MAX_SIZE) {
        // This refuses it by its size, before reading any of it.
        text::read(path, MAX_SIZE)?;
    }
    Ok(file)
}

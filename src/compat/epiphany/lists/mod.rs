//! Reads the lists of `download-requirements`, the download tool of the Epiphany Kubernetes platform.
//! Epiphany groups entries into *features*, and each feature becomes a component.

mod cluster;
mod distros;
mod packages;
mod repositories;

use std::collections::BTreeMap;
use std::path::Path;

use crate::compat::files::{first_document, folder_arch};
use crate::compat::reader::{Reader, child};
use crate::compat::{Format, Loader};
use crate::kinds::file::schema::{Alternate, File};
use crate::kinds::image::schema::Image;
use crate::model::url::is_url;
use crate::plan::forms::{Entry, PerArch};
use crate::plan::list::{Component, List};
use crate::util::error::Result;
use crate::util::fs::children;
use crate::util::yaml::{At, Node, Value};

pub use cluster::features;

/// Every cluster needs these two components: one has the images and files of no feature, and the other has
/// all packages.
const DEFAULT: &str = "default";
const PACKAGES: &str = "packages";

const SECTIONS: &str = "images files cranes grafana-dashboards";
const DISTRO_SECTIONS: [&str; 3] = ["packages", "prereq-packages", "repositories"];

type Components = BTreeMap<String, Component>;

/// Whether a document is one of Epiphany's lists. Their `images:` and `files:` are mappings, and they have no
/// `components:`, as stowage's own have.
pub fn fits(document: &Node) -> bool {
    let section = |(key, value): &(At<String>, Node)| {
        let keyed = matches!(value.value, Value::Map(_) | Value::Null);
        (keyed && SECTIONS.split(' ').any(|name| name == key.as_str()))
            || DISTRO_SECTIONS.contains(&key.as_str())
    };
    document.get("components").is_none() && document.entries().iter().any(section)
}

/// Reads the tool's own folder, its `requirements` folder, or one architecture's folder in that. The last two
/// need this reader only if they have packages. Returns `false`, having read nothing, for any other folder.
pub fn read_folder(folder: &Path, into: &mut impl Loader) -> Result<bool> {
    let inner = folder.join("requirements");
    let is_list =
        |path: &Path| first_document(path).is_ok_and(|first| Format::of(&first) == Format::Epiphany);
    // This is the tool's own folder: read any lists at its top, and then `requirements`.
    if ["x86_64", "aarch64"].iter().any(|arch| is_list(&inner.join(arch).join("images.yml"))) {
        into.load_children(folder, |_| false)?;
        return into.load_folder(&inner).map(|()| true);
    }
    // Look for packages in this folder if it is an architecture's, and otherwise in its subfolders.
    let own = folder.file_name().and_then(folder_arch).map(|_| vec![folder.to_owned()]);
    let mut families = Vec::new();
    for path in own.map_or_else(|| children(folder), Ok)? {
        if let Some(arch) = path.file_name().and_then(folder_arch) {
            families.extend(packages::families(&path).map(|family| (arch, family)));
        }
    }
    if families.is_empty() {
        return Ok(false);
    }
    into.load_children(folder, |_| false)?;
    packages::read(&families, into).map(|()| true)
}

/// Reads a document of images and files. Packages and repositories are refused here, since only their folder
/// tells their distro; [`read_folder`] reads those.
pub fn read(document: &Node, reader: &mut Reader<'_>) -> Result<List> {
    if let Some((key, _)) = document.entries().iter().find(|(key, _)| DISTRO_SECTIONS.contains(&key.as_str()))
    {
        return Err(reader
            .at(key.line)
            .invalid(format!("`{}:` stands at the top of the list, so its distro is unknown", key.value))
            .hint("for Epiphany's lists, give -r the whole requirements folder; in ours, see `distros:`"));
    }
    reader.keys(document, SECTIONS, &[])?;
    let mut components = Components::new();
    for (name, entry) in reader.entries(child(document, "images"))? {
        // The newer form is `FEATURE: {IMAGE: {sha1: …}}`, and the older is `IMAGE: {sha1: …}`.
        if name.contains([':', '/']) || entry.get("sha1").is_some() {
            components.entry(DEFAULT.into()).or_default().images.push(image(name, entry, true, reader)?);
        } else {
            let feature = components.entry(name.trim().into()).or_default();
            for (name, entry) in reader.entries(entry)? {
                feature.images.push(image(name, entry, false, reader)?);
            }
        }
    }
    for (name, entry) in reader.entries(child(document, "files"))? {
        let file = file(name, entry, reader)?;
        // A file's `deps:` names the features that need it.
        let features: Vec<String> = reader.get(entry, "deps")?;
        for feature in if features.is_empty() { vec![DEFAULT.into()] } else { features } {
            components.entry(feature).or_default().files.push(Entry::new(file.line, file.value.clone()));
        }
    }
    // These are downloads of the program `crane`. Like dashboards, they get their own folder in `/epirepo`.
    for (name, entry) in reader.entries(child(document, "cranes"))? {
        let At { line, value: file } = file(name, entry, reader)?;
        let epirepo = Some(format!(
            "cranes/{}",
            file.url.split('?').next().and_then(|url| url.rsplit('/').next()).unwrap_or_default()
        ));
        components.entry("crane".into()).or_default().files.push(Entry::new(line, File { epirepo, ..file }));
    }
    for (name, entry) in reader.entries(child(document, "grafana-dashboards"))? {
        let At { line, value: file } = file(name, entry, reader)?;
        let epirepo = Some(format!("grafana_dashboards/{}.json", name.trim()));
        components
            .entry("grafana".into())
            .or_default()
            .files
            .push(Entry::new(line, File { epirepo, ..file }));
    }
    Ok(List { components, ..List::default() })
}

/// Epiphany's tool insists on a checksum, so one that is not there was most likely lost.
fn pin(entry: &Node, key: &str, reader: &mut Reader<'_>) -> Result<PerArch> {
    let pin = reader.text(entry, key)?;
    if pin.is_none() {
        reader.warn(entry.line, format!("this entry has no `{key}:`, so the first download pins it"));
    }
    Ok(pin.map_or(PerArch::None, PerArch::All))
}

/// `sha1:` is the checksum of the tar that `crane` writes of the image, in its current or its legacy format.
/// `flat` says that the list has the older form, in which the legacy format is the default.
fn image(name: &At<String>, entry: &Node, flat: bool, reader: &mut Reader<'_>) -> Result<Entry<Image>> {
    reader.keys(entry, "sha1 allow_mismatch use_legacy_format", &[])?;
    let allow_mismatch = reader.get(entry, "allow_mismatch")?;
    let mut image = Image { reference: name.trim().into(), allow_mismatch, ..Image::default() };
    if reader.get::<Option<bool>>(entry, "use_legacy_format")?.unwrap_or(flat) {
        image.legacy_sha1 = pin(entry, "sha1", reader)?;
    } else {
        image.sha1 = pin(entry, "sha1", reader)?;
    }
    Ok(Entry::new(name.line, image))
}

/// Reads a file in any of three forms: `NAME: {options: [{url: …}]}`, `NAME: {url: …}`, or the older `URL:
/// {…}`. The first URL is the file's own, and the others become its alternates.
fn file(name: &At<String>, entry: &Node, reader: &mut Reader<'_>) -> Result<At<File>> {
    reader.keys(entry, "options url sha256 deps allow_mismatch", &[])?;
    let mut file = File { allow_mismatch: reader.get(entry, "allow_mismatch")?, ..File::default() };
    let mut options = Vec::new();
    if is_url(name.trim()) {
        options.push((At::new(name.line, name.trim().to_owned()), pin(entry, "sha256", reader)?));
    } else if let Some(url) = reader.text(entry, "url")? {
        options.push((url, pin(entry, "sha256", reader)?));
    }
    for option in reader.items(entry, "options")? {
        reader.keys(option, "url sha256 allow_mismatch", &[])?;
        file.allow_mismatch |= reader.get::<bool>(option, "allow_mismatch")?;
        let sha256 = pin(if option.get("sha256").is_some() { option } else { entry }, "sha256", reader)?;
        options.push((reader.required(option, "url")?, sha256));
    }
    let mut options = options.into_iter();
    let Some((url, sha256)) = options.next() else {
        return Err(reader
            .at(name.line)
            .invalid("this file has no URL")
            .hint("give it `options:` with a `url:`"));
    };
    for (url, own) in options {
        // An alternate states a checksum only if it differs from the file's.
        let sha256 = if own == sha256 { PerArch::None } else { own };
        file.alternates.push(Entry::new(url.line, Alternate { url: url.value, sha256 }));
    }
    Ok(At::new(url.line, File { url: url.value, sha256, ..file }))
}

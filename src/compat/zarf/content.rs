//! The images, files, charts and repositories that one Zarf component names itself, and how they become a
//! stowage component.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::repos;
use crate::compat::disk::NOT_ON_DISK;
use crate::compat::reader::Reader;
use crate::kinds::chart::schema::Chart;
use crate::kinds::file::schema::File;
use crate::kinds::git::schema::Git;
use crate::kinds::image::schema::Image;
use crate::model::reference::Reference;
use crate::model::url::is_url;
use crate::plan::forms::{Entry, PerArch};
use crate::plan::left_out::LeftOut;
use crate::plan::list::Component;
use crate::util::fs;
use crate::util::yaml::At;

/// The entries of one Zarf component, without those that it imports. Paths start from the folder of the
/// outermost package.
#[derive(Default)]
pub struct Content {
    pub images: Vec<At<String>>,
    pub files: Vec<At<File>>,
    pub git: Vec<At<Git>>,
    /// The charts by their Zarf names. An importing component overrides a chart by that name.
    pub charts: BTreeMap<String, At<ZarfChart>>,
    pub left_out: Vec<At<LeftOut>>,
}

/// A chart as Zarf lists it. An importing component may still fill in the missing parts.
pub struct ZarfChart {
    pub url: Option<String>,
    pub name_in_repo: Option<String>,
    pub version: Option<String>,
    /// Its folder or archive on disk, which counts only if it has no URL.
    pub path: Option<PathBuf>,
    /// Set for a chart in Git in `v1beta1`. In `v1alpha1` the URL or the version names the ref.
    pub git_ref: Option<String>,
}

impl ZarfChart {
    /// Adds the chart that Zarf calls `name`. A chart in Git becomes its repository.
    fn add_to(
        self,
        name: At<String>,
        component: &mut Component,
        arch: &[At<String>],
        reader: &mut Reader<'_>,
    ) {
        let At { line, value: name } = name;
        let mut chart = Chart { arch: arch.into(), ..Chart::default() };
        let Some(address) = self.url else {
            let Some(path) = self.path else {
                return reader.leave_out(line, &name, "this chart has neither a URL nor a path");
            };
            if !fs::parent(Path::new(reader.file)).join(&path).exists() {
                return reader.leave_out(line, &path.to_string_lossy(), NOT_ON_DISK);
            }
            chart.path = Some(path.display().to_string());
            return component.charts.push(At::new(line, chart));
        };
        let (url, in_url) = repos::split_ref(&address);
        if address.starts_with("oci://") {
            chart.reference = Some(address);
        } else if !is_url(url) {
            return reader.leave_out(line, &address, repos::NOT_HTTP);
        } else if self.git_ref.is_some() || url.ends_with(".git") {
            // As in Zarf, only the URL tells that a chart is in Git. `gitPath:` beside any other is not used.
            let asked = self.git_ref.or(in_url.or(self.version.as_deref()).map(repos::full_name));
            let what = format!("dependencies of {name} at {}", asked.as_deref().unwrap_or("HEAD"));
            let why = "the chart's repository is mirrored, but stowage does not look inside it; list the \
                       dependencies that are not in the chart's `charts/` folder";
            reader.leave_out(line, &what, why);
            let git = Git { arch: arch.into(), ..repos::entry(line, url, asked) };
            return component.git.push(Entry::new(line, git));
        } else {
            chart.repo = Some(address);
            chart.name = self.name_in_repo.or(Some(name));
        }
        chart.version = self.version;
        component.charts.push(At::new(line, chart));
    }
}

impl Content {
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
        for repository in self.git.iter_mut() {
            repository.line = line;
        }
        for entry in self.left_out.iter_mut() {
            entry.line = line;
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
            let place = file.path.clone().unwrap_or_else(|| file.url.clone());
            if pinned && *members.entry(place).or_insert(file.checksum_of.clone()) != file.checksum_of {
                reader.pass_over(
                    line,
                    "this `shasum`",
                    "the same URL is checked already, by another file in it",
                );
                (file.sha256, file.checksum_of) = (PerArch::None, None);
            }
            if file.arch.is_empty() {
                file.arch = arch.into();
            }
            component.files.push(Entry::new(line, file));
        }
        for At { line, value: repository } in self.git {
            component.git.push(Entry::new(line, Git { arch: arch.into(), ..repository }));
        }
        for (name, At { line, value: chart }) in self.charts {
            chart.add_to(At::new(line, name), component, arch, reader);
        }
        reader.left_out.extend(self.left_out);
    }
}

fn is_cosign_tag(image: &str) -> bool {
    image.contains(":sha256-") && [".sig", ".att", ".sbom"].iter().any(|end| image.ends_with(end))
}

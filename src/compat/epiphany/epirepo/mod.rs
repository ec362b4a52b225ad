//! Serves `/epirepo`: the store's files, images, charts and packages, at the paths that nodes of the Epiphany
//! Kubernetes platform expect of their repository machine. It shows one distro and architecture.

mod choice;
mod layout;

use std::collections::BTreeSet;

use maud::html;
use percent_encoding::{AsciiSet, utf8_percent_encode};

use crate::kinds::image::tarball;
use crate::kinds::package::{self, Tree};
use crate::model::manifest::Descriptor;
use crate::routes::{Answer, Asked, BodyPart, Content, HTML, Missed, Refusal, Routes, SEGMENT};
use crate::store::{Artifact, View};
use crate::util::error::Result;
use crate::util::sync::Lazy;
use crate::util::wording::{excerpt, some_of};
use choice::Choice;
use layout::{Item, Layout};

const CHARTS: &str = "charts/system/";
const PACKAGES: &str = "packages/";
/// Nodes compare a link's text with a file's name, so only what must be escaped is.
const LINK: &AsciiSet = &SEGMENT.remove(b'+').remove(b'~').remove(b'/');

/// The routes of `/epirepo`. It holds the value of `--epirepo`, if one was given.
pub struct Epirepo(Option<String>);

impl Epirepo {
    /// Fails if `choice`, the value of `--epirepo`, does not fit the store. `view` is the store as the server
    /// starts, if there is one yet.
    pub fn start(view: Option<&View>, choice: Option<String>) -> Result<Self> {
        view.zip(choice.as_deref())
            .map(|(view, choice)| Choice::new(&view.artifacts, Some(choice)))
            .transpose()?;
        Ok(Self(choice))
    }
}

impl Routes for Epirepo {
    fn roots(&self) -> &'static [&'static str] {
        &["epirepo"]
    }

    fn answer(&self, view: &View, asked: &Asked<'_>) -> Answer {
        answer(view, self.0.as_deref(), asked.path.strip_prefix("/epirepo").unwrap_or_default())
    }
}

/// The layout that was built for one state of the store.
#[derive(Default)]
struct Cache {
    layout: Lazy<(Choice, Layout)>,
    packages: Lazy<Tree>,
}

/// Answers for `path`, which is decoded and has no `/epirepo` in front. It may block.
fn answer(view: &View, choice: Option<&str>, path: &str) -> Answer {
    let cache = view.derived(Cache::default);
    let made = cache.layout.get_or_try(|| {
        Choice::new(&view.artifacts, choice).map(|choice| {
            let layout = layout::of(&view.artifacts, choice.arch);
            (choice, layout)
        })
    });
    let (choice, layout) = &*made.map_err(|error| Refusal::miss(Refusal::from(error).message))?;
    // apt asks for `packages/./Packages`, and a URL that ends in a slash gets a second one joined on.
    let steps: Vec<&str> = path.split('/').filter(|step| !matches!(*step, "" | ".")).collect();
    let path = steps.join("/");
    let folder = if path.is_empty() { String::new() } else { format!("{path}/") };

    if let Some(inner) = folder.strip_prefix(PACKAGES) {
        let distro = choice.distro.as_ref().ok_or_else(|| Refusal::miss("the store has no packages"))?;
        // All packages of the distro form one flat repository, which is cached. If it had to leave out a
        // damaged package, it is built again from time to time, in case of a repair.
        let flat = || view.store.surely(|| package::flat(&view.store, &view.artifacts, distro, choice.arch));
        return package(&*cache.packages.get_unless(|tree| tree.gap.is_due(), flat)?, &path, inner);
    }
    match (layout.get(&path), path.strip_prefix(CHARTS)) {
        (Some(Item::File(payload)), _) => Ok(Content::blob(payload)),
        (Some(Item::Image { at, manifest }), _) => tar(view, &view.artifacts[*at], manifest),
        (Some(Item::Ambiguous(names)), _) => Err(Refusal::miss(format!(
            "{} stands for each of {}; keep one in the store, or give a file its own `epirepo:` path",
            excerpt(&path, 200),
            some_of(names, 10)
        ))),
        (None, Some(name)) => crate::kinds::chart::routes::answer(view, name),
        (None, None) => {
            // No file has this path, so it may be a folder. The `fixed` paths are listed even in an empty
            // store.
            let fixed = ["files/", "images/", "grafana_dashboards/", PACKAGES, "charts/system/index.yaml"];
            let charts =
                view.current().filter_map(crate::kinds::chart::record::Held::of).filter(|_| folder == CHARTS);
            let archives: Vec<String> =
                charts.map(|chart| format!("{CHARTS}{}-{}.tgz", chart.name, chart.version)).collect();
            let paths = layout.keys().chain(&archives).map(String::as_str).chain(fixed);
            listing("", &folder, paths).ok_or_else(|| {
                let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
                let message = format!(
                    "nothing for {} is at this path; see /epirepo/{}",
                    choice.arch,
                    excerpt(parent, 200)
                );
                Refusal::miss(message).wanting(Missed::Path(format!("/epirepo/{path}")))
            })
        }
    }
}

/// An image as a tar file, which is put together from its blobs while it is sent.
fn tar(view: &View, image: &Artifact, manifest: &Descriptor) -> Answer {
    // The tar holds the image's name, spelt as in the list.
    let typed = image.meta.text(&crate::kinds::image::record::TYPED).unwrap_or(&image.name);
    let parts =
        tarball::parts(&view.store.manifest(&manifest.digest)?, typed)?.into_iter().map(|part| match part {
            tarball::Segment::Bytes(bytes) => BodyPart::Bytes(bytes.into()),
            tarball::Segment::Blob(blob) => BodyPart::blob(&blob),
        });
    Ok(Content::parts("application/x-tar", parts.collect()))
}

/// Answers below `packages/` with a file of `tree` or a listing. `path` is the whole path below `/epirepo/`,
/// and `folder` is its part below `packages/`, with a slash at the end unless it is empty.
fn package(tree: &Tree, path: &str, folder: &str) -> Answer {
    match tree.files.get(folder.trim_end_matches('/')) {
        Some(package::TreeFile::Made(bytes)) => {
            Ok(Content::bytes(crate::model::manifest::OCTET_STREAM, bytes.clone()))
        }
        Some(package::TreeFile::Blob(blob)) => Ok(Content::blob(blob)),
        None => listing(PACKAGES, folder, tree.files.keys().map(String::as_str)).ok_or_else(|| {
            let miss = Refusal::miss("there is no such file; see /epirepo/packages/");
            // apt and dnf probe for indexes that a repository need not have.
            let is_package = path.ends_with(".deb") || path.ends_with(".rpm");
            if is_package { miss.wanting(Missed::Path(format!("/epirepo/{path}"))) } else { miss }
        }),
    }
}

/// A folder as Apache lists it for `?F=0`, with one link a line. `folder` and `paths` are relative to
/// `/epirepo/{base}`. Returns `None` if none of the paths lies in the folder.
fn listing<'a>(base: &str, folder: &str, paths: impl Iterator<Item = &'a str>) -> Option<Content> {
    let inside = paths.filter_map(|path| path.strip_prefix(folder));
    let names: BTreeSet<&str> =
        inside.map(|rest| rest.split_inclusive('/').next().unwrap_or_default()).collect();
    let title = format!("Index of /epirepo/{base}{folder}");
    let page = html! {
        (maud::DOCTYPE) "\n"
        html lang="en" {
            head { title { (title) } base href={ "/epirepo/" (base) (utf8_percent_encode(folder, LINK)) }; } "\n"
            body {
                h1 { (title) } "\n"
                ul {
                    "\n"
                    @for name in names.iter().filter(|name| !name.is_empty()) {
                        li { a href=(utf8_percent_encode(name, LINK)) { (name) } } "\n"
                    }
                }
            }
        }
        "\n"
    };
    (!names.is_empty()).then(|| Content::bytes(HTML, page.into_string()))
}

//! What `outdated` asks of files, of `manifests:`, and of `k3s:` and `rke2:`.
//!
//! A URL can only be probed. Its versions are known if it is of a release on GitHub, whose repository has the tags,
//! or of Kubernetes, whose API server's image has them.

use std::rc::Rc;

use futures_util::future::{LocalBoxFuture, join_all};

use super::entry::File;
use super::{Files, inspect, kubernetes};
use crate::discover::{kubeadm, rancher};
use crate::kinds::image::entry::Image;
use crate::kinds::{git, image};
use crate::lock::document::Lock;
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::net::failure::{Fault, first_of};
use crate::net::http::Request;
use crate::plan::Plan;
use crate::plan::list::Component;
use crate::plan::want::{Location, Want};
use crate::util::error::{Error, Result};
use crate::util::text;
use crate::versions::shape::{self, Shaped};
use crate::versions::{
    Choice, Doubt, EntryText, Item, Lookup, Moved, Newer, Offered, Part, Shortfall, SingleEntry, Survey,
    Versions,
};

/// The largest checksum file or list of images that is read.
const MAX_TEXT_SIZE: u64 = 16 << 20;

impl Versions for Files {
    fn entries(&self, block: &Component) -> Vec<SingleEntry> {
        let none = Component::default;
        let of_release =
            |key, line, alone| SingleEntry { distribution: Some(key), ..SingleEntry::new(line, alone) };
        let mut entries = Vec::new();
        for entry in &block.files {
            entries.push(SingleEntry::new(entry.line(), Component { files: vec![entry.clone()], ..none() }));
        }
        for entry in &block.manifests {
            entries
                .push(SingleEntry::new(entry.line, Component { manifests: vec![entry.clone()], ..none() }));
        }
        for entry in &block.k3s {
            entries.push(of_release("k3s", entry.line, Component { k3s: vec![entry.clone()], ..none() }));
        }
        for entry in &block.rke2 {
            entries.push(of_release("rke2", entry.line(), Component { rke2: vec![entry.clone()], ..none() }));
        }
        entries
    }

    fn each_text(&self, entry: &mut Component, visit: &mut dyn FnMut(EntryText<'_>)) {
        for file in entry.files.iter_mut().map(|file| &mut **file) {
            let keys = [
                ("url", Some(Part::Path), Some(&mut file.url)),
                ("checksum_url", Some(Part::Path), file.checksum_url.as_mut()),
                ("checksum_of", Some(Part::Whole), file.checksum_of.as_mut()),
                ("path", None, file.path.as_mut()),
            ];
            for (key, part, text) in keys {
                if let Some(text) = text {
                    visit(EntryText { key, part, text });
                }
            }
            for alternate in &mut file.alternates {
                visit(EntryText { key: "alternates", part: Some(Part::Path), text: &mut alternate.url });
            }
        }
        for place in &mut entry.manifests {
            let part = place.contains("://").then_some(Part::Path);
            visit(EntryText { key: "manifests", part, text: &mut place.value });
        }
        for release in &mut entry.k3s {
            visit(EntryText { key: "k3s", part: Some(Part::Whole), text: &mut release.value });
        }
        for release in &mut entry.rke2 {
            visit(EntryText { key: "rke2", part: Some(Part::Whole), text: &mut release.version });
        }
    }

    fn items(&self, plan: &Plan, _: &Lock) -> Vec<Item> {
        let mut items = Vec::from_iter(plan.files.iter().map(item));
        for want in &plan.manifests {
            items.push(match want.as_file(None) {
                Some(file) => item(&file),
                None => Item::new("manifest", want.name(), Choice::Own, want),
            });
        }
        items
    }

    fn newer_pins<'a>(&self, _: &'a Survey<'a>, _: &'a Plan) -> LocalBoxFuture<'a, Vec<Newer>> {
        Box::pin(async { Vec::new() })
    }
}

fn item(want: &Want<File>) -> Item {
    let Some((publisher, version)) = publisher(&want.url) else {
        let choice = if want.own.is_some() { Choice::Own } else { Choice::Unlisted };
        return Item::new("file", want.url.name(), choice, want);
    };
    let is_of_rancher = [rancher::Distribution::K3s, rancher::Distribution::Rke2]
        .into_iter()
        .any(|distribution| rancher::Release::parse(distribution, &version).is_ok());
    let is_kubernetes =
        is_of_rancher || publisher == Publisher::Kubernetes || kubernetes::version(want).is_some();
    let name = match publisher {
        Publisher::GitHub(repository) => format!("github.com/{repository}"),
        Publisher::Kubernetes => "dl.k8s.io/release".to_owned(),
    };
    let item = Item::new("file", want.url.name(), Choice::Exact(version), want);
    Item { name, is_kubernetes, is_listed_elsewhere: true, ..item }
}

/// Who lists the versions of a file.
#[derive(PartialEq)]
enum Publisher {
    /// The repository `owner/name`.
    GitHub(String),
    Kubernetes,
}

/// The publisher and the version that a URL shows.
fn publisher(url: &HttpUrl) -> Option<(Publisher, String)> {
    let segments = Vec::from_iter(url.expose().path_segments()?);
    let on_github = |owner: &str, name: &str| Publisher::GitHub(format!("{owner}/{name}"));
    let (publisher, tag) = match (url.expose().host_str()?, &segments[..]) {
        ("github.com", [owner, name, "releases", "download", tag, _] | [owner, name, "raw", tag, _, ..])
        | (
            "raw.githubusercontent.com",
            [owner, name, "refs", "tags", tag, _, ..] | [owner, name, tag, _, ..],
        ) => (on_github(owner, name), *tag),
        ("github.com", [owner, name, "archive", "refs", "tags", file] | [owner, name, "archive", file]) => {
            (on_github(owner, name), file.strip_suffix(".tar.gz").or(file.strip_suffix(".zip"))?)
        }
        ("dl.k8s.io" | "cdn.dl.k8s.io", ["release", tag, _, ..] | [tag, _, ..]) => {
            (Publisher::Kubernetes, *tag)
        }
        _ => return None,
    };
    let tag = percent_encoding::percent_decode_str(tag).decode_utf8().ok()?;
    Shaped::parse(&tag).map(|_| (publisher, tag.to_string()))
}

impl Lookup for Want<File> {
    fn offered<'a>(&'a self, survey: &'a Survey<'a>) -> LocalBoxFuture<'a, Offered> {
        Box::pin(async move {
            let listed = offered(survey, &self.url).await;
            listed
                .unwrap_or_else(|error| Offered { versions: Vec::new(), doubt: Some(Doubt::lasting(error)) })
        })
    }

    fn shortfalls<'a>(
        &'a self,
        survey: &'a Survey<'a>,
        numbers: &'a str,
    ) -> LocalBoxFuture<'a, Vec<Shortfall>> {
        Box::pin(async move {
            match check(survey, self, numbers).await {
                Ok(()) if self.image_list.is_some() => check_images(survey, &self.url, self.arch).await,
                checked => Vec::from_iter(checked.err()),
            }
        })
    }

    /// Only a download would show that a URL gives other bytes.
    fn moved<'a>(&'a self, _: &'a Survey<'a>) -> LocalBoxFuture<'a, Result<Option<Moved>>> {
        Box::pin(async { Ok(None) })
    }

    fn at(&self, version: &str) -> Option<Rc<dyn Lookup>> {
        let (_, old) = publisher(&self.url)?;
        let moved =
            |url: &HttpUrl| Part::Path.replace(url.expose().as_str(), &old, version).parse::<HttpUrl>().ok();
        let mut other = self.clone();
        other.item.url = moved(&self.url)?;
        other.item.checksum_url = self.checksum_url.as_ref().and_then(moved);
        Some(Rc::new(other))
    }
}

/// Manifests at a path, which may have a variable in it.
impl Lookup for Want<Location> {
    fn offered<'a>(&'a self, _: &'a Survey<'a>) -> LocalBoxFuture<'a, Offered> {
        Box::pin(async { Offered::default() })
    }

    fn shortfalls<'a>(&'a self, _: &'a Survey<'a>, _: &'a str) -> LocalBoxFuture<'a, Vec<Shortfall>> {
        let is_missing = matches!(&self.item, Location::Path(path) if !path.exists());
        Box::pin(async move { Vec::from_iter(is_missing.then(|| Shortfall::Lacks(self.name()))) })
    }

    fn moved<'a>(&'a self, _: &'a Survey<'a>) -> LocalBoxFuture<'a, Result<Option<Moved>>> {
        Box::pin(async { Ok(None) })
    }

    fn at(&self, _: &str) -> Option<Rc<dyn Lookup>> {
        None
    }
}

async fn offered(survey: &Survey<'_>, url: &HttpUrl) -> Result<Offered> {
    match publisher(url) {
        Some((Publisher::GitHub(repository), _)) => {
            let url = format!("https://github.com/{repository}").parse()?;
            Ok(git::newer::offered(survey, vec![survey.job.mirrors.for_url(&url)]).await)
        }
        Some((Publisher::Kubernetes, _)) => {
            let server = Image::new(format!("{}/{}", kubeadm::REGISTRY, kubeadm::OWN[0]).parse()?);
            Ok(image::newer::offered(survey, &server).await)
        }
        None => Err(Error::failed("no source lists its versions")),
    }
}

/// Fails unless one URL answers.
pub async fn probe(survey: &Survey<'_>, url: &HttpUrl) -> Result<(), Fault> {
    let ask = async { survey.job.client.probe(&Request::get(url.clone())).await };
    survey.once(&url.name(), ask).await.map(drop)
}

/// Fails unless a source has the file, and its checksum file has a line for it.
async fn check(survey: &Survey<'_>, file: &File, numbers: &str) -> Result<(), Shortfall> {
    if let Some(own) = &file.own {
        // The list's `sha256:` would be that of the old file.
        return own.content().map(drop).map_err(|error| Shortfall::Lacks(error.message));
    }
    let alternates = file.alternates.iter().map(|(url, _)| url);
    let listed =
        [&file.url].into_iter().chain(alternates.filter(|url| shape::mentions(url.expose().path(), numbers)));
    let urls = Vec::from_iter(listed.flat_map(|url| survey.job.mirrors.for_url(url)));
    first_of(&urls, async |url| probe(survey, url).await)
        .await
        .map_err(|failure| Shortfall::of(&file.url, failure))?;
    let Some(url) = &file.checksum_url else { return Ok(()) };
    let checksums = read(survey, url).await?;
    let name = file.url.basename();
    match inspect::listed_checksum(&checksums, &name) {
        Ok(_) => Ok(()),
        Err(error) if text::looks_like_html(checksums.as_bytes()) => {
            Err(Shortfall::Unknown(error.context(url)))
        }
        Err(_) => Err(Shortfall::Lacks(format!("the checksum of {name} in {url}"))),
    }
}

/// What is missing of the images that a release of k3s or RKE2 names in the list at `url`.
async fn check_images(survey: &Survey<'_>, url: &HttpUrl, arch: Arch) -> Vec<Shortfall> {
    let parse = |list: String| -> Result<Vec<Image>> {
        rancher::images_in(&list)?.iter().map(|name| name.parse().map(Image::new)).collect()
    };
    let images = match read(survey, url).await.map(parse) {
        Ok(Ok(images)) => images,
        Ok(Err(error)) => return vec![Shortfall::Unknown(error.context(url))],
        Err(shortfall) => return vec![shortfall],
    };
    let shortfalls = join_all(images.iter().map(|one| image::newer::shortfall(survey, one, arch))).await;
    shortfalls.into_iter().flatten().collect()
}

/// The text of a small file.
async fn read(survey: &Survey<'_>, url: &HttpUrl) -> Result<String, Shortfall> {
    let get = async |url: &HttpUrl| survey.once(&url.name(), survey.job.client.get(url, MAX_TEXT_SIZE)).await;
    let found = first_of(&survey.job.mirrors.for_url(url), get).await;
    let (_, bytes) = found.map_err(|failure| Shortfall::of(url, failure))?;
    text::decode(&bytes, &url.to_string()).map_err(Shortfall::Unknown)
}

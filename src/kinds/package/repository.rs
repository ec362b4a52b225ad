//! Lays a store's packages out as apt and dnf repositories.
//!
//! The indexes are made of upstream's own entries, with each package's path and checksum changed to those
//! of the stored copy. The result is a [`Tree`], which `routes` serves.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem::take;

use bytes::Bytes;

use super::deb::{control, release};
use super::held::{self, MODULE_FOLDER, Stock};
use super::records::Record;
use super::records::Text;
use super::rpm::{describe, primary, repomd};
use super::solver::closure::Id;
use super::{Format, distros};
use crate::model::digest::{Checksum, Digest};
use crate::model::manifest::Descriptor;
use crate::model::platform::Arch;
use crate::routes::Gap;
use crate::store::{Artifact, Kind, Store};
use crate::util::error::{Error, Result};

/// One file of a repository.
#[derive(Clone, Debug)]
pub enum TreeFile {
    /// Metadata that was generated.
    Made(Bytes),
    /// A package in the store.
    Blob(Descriptor),
}

/// A repository's files, by their decoded paths below its URL.
#[derive(Default)]
pub struct Tree {
    pub files: BTreeMap<String, TreeFile>,
    /// Open if a damaged package was left out, so that the others still install.
    pub gap: Gap,
}

/// Decides between builds of one name, version and architecture, of which an index can offer only one.
///
/// The lowest rank wins, which is the longest name in the store. A build gets a longer name when it finds
/// its file name taken, so that is the later build.
fn rank(package: &Artifact) -> Reverse<(usize, &str)> {
    Reverse((package.name.len(), &package.name))
}

/// The builds that an index offers, by name, version and architecture.
fn offered<'a>(stock: &'a Stock<'_>) -> BTreeMap<[&'a str; 3], Id> {
    let mut offered = BTreeMap::new();
    for (id, record) in stock.catalogue.records.iter().enumerate() {
        let best = offered.entry(identity(record)).or_insert(id);
        if rank(stock.packages[id]) < rank(stock.packages[*best]) {
            *best = id;
        }
    }
    offered
}

fn identity(record: &Record) -> [&str; 3] {
    [&record.name, &record.version, &record.arch]
}

/// For each build, the one that a node gets when it asks for that name, version and architecture. Usually
/// that is the build itself.
pub fn stand_ins(stock: &Stock<'_>) -> Vec<Id> {
    let offered = offered(stock);
    stock.catalogue.records.iter().map(|record| offered[&identity(record)]).collect()
}

/// Sorts the builds so that the solver, given two builds of one version, chooses the one that the index
/// offers.
pub fn put_offered_first(stock: &mut Stock<'_>) {
    let mut all: Vec<_> =
        take(&mut stock.packages).into_iter().zip(take(&mut stock.catalogue.records)).collect();
    all.sort_by_key(|&(package, _)| rank(package));
    (stock.packages, stock.catalogue.records) = all.into_iter().unzip();
}

/// The artifact and index entry of each build that is offered. Also notes in `tree` if any package is
/// damaged.
fn builds<'a>(stock: &'a Stock<'_>, tree: &mut Tree) -> Vec<(&'a Artifact, &'a Text)> {
    if !stock.damaged.is_empty() {
        tree.gap = Gap::new(true);
    }
    offered(stock).into_values().map(|id| (stock.packages[id], &stock.catalogue.records[id].text)).collect()
}

/// Puts one architecture's packages into `tree`, and gives their index, plain and gzipped.
fn deb_index(tree: &mut Tree, stock: &Stock<'_>, folder: &str) -> Result<[(&'static str, Bytes); 2]> {
    let mut index = String::new();
    for (package, record) in builds(stock, tree) {
        let path = format!("{folder}{}", held::split(package).1);
        let payload = held::payload(package)?;
        index.extend([&control::relocate(&record.get()?, &path, &payload.digest, payload.size), "\n"]);
        tree.files.insert(path, TreeFile::Blob(payload.clone()));
    }
    let packed =
        crate::util::compress::gzip(index.as_bytes()).map_err(|cause| Error::failed(cause.to_string()))?;
    Ok([("Packages", index.into()), ("Packages.gz", packed.into())])
}

/// The path of a distro's `Release` in its apt repository.
pub fn release_path(distro: &str) -> String {
    format!("dists/{distro}/Release")
}

/// The repository for the source line `deb URL <distro> main`, with all of `arches`.
pub fn apt(store: &Store, artifacts: &[Artifact], distro: &str, arches: &[Arch]) -> Result<Tree> {
    let mut tree = Tree::default();
    let mut indexes = Vec::new();
    for &arch in arches {
        let stock = Stock::read(store, artifacts, distro, Format::Deb, arch);
        let files = deb_index(&mut tree, &stock, "pool/")?;
        indexes.extend(files.map(|(name, bytes)| (format!("main/binary-{}/{name}", arch.deb_name()), bytes)));
    }
    let names = arches.iter().map(|arch| arch.deb_name()).collect::<Vec<_>>().join(" ");
    let fields = format!(
        "Suite: {distro}\nCodename: {distro}\nArchitectures: {names}\nComponents: main\nAcquire-By-Hash: yes\n"
    );
    let text = release::render(&fields, indexes.iter().map(|(path, bytes)| (&**path, &**bytes)));
    tree.files.insert(release_path(distro), TreeFile::Made(text.into()));
    for (path, bytes) in indexes {
        for path in [release::by_hash(&path, &Checksum::Sha256(Digest::of(&bytes))), path] {
            tree.files.insert(format!("dists/{distro}/{path}"), TreeFile::Made(bytes.clone()));
        }
    }
    Ok(tree)
}

/// The repository for a dnf `baseurl`, with the packages in `folder`.
pub fn dnf(store: &Store, artifacts: &[Artifact], distro: &str, arch: Arch, folder: &str) -> Result<Tree> {
    let mut tree = Tree::default();
    let mut records = Vec::new();
    let mut files = Vec::new();
    let stock = Stock::read(store, artifacts, distro, Format::Rpm, arch);
    let builds = builds(&stock, &mut tree);
    let lists = crate::util::sync::map(&builds, store.readers(), |(package, _)| {
        Some(describe::filelist(&held::header(store, package).ok()?, &package.digest()))
    });
    for ((package, record), list) in builds.into_iter().zip(lists) {
        let Some(list) = list else {
            tree.gap = Gap::new(true);
            continue;
        };
        let path = format!("{folder}{}", held::split(package).1);
        let payload = held::payload(package)?;
        records.push(primary::relocate(&record.get()?, &path, &payload.digest)?);
        files.push(list);
        tree.files.insert(path, TreeFile::Blob(payload.clone()));
    }
    let modules = held::metadata(artifacts, distro, MODULE_FOLDER).filter(|entry| entry.suits(arch));
    let mut parts = vec![
        ("primary", "primary.xml", primary::render(&records)),
        ("filelists", "filelists.xml", primary::render_filelists(&files)),
        (
            "modules",
            "modules.yaml",
            modules.filter_map(|entry| held::texts(store, [entry].into_iter()).ok()).collect(),
        ),
    ];
    parts.retain(|(.., text)| !text.is_empty());
    tree.files.extend(repomd::render(&parts)?.into_iter().map(|(path, bytes)| (path, TreeFile::Made(bytes))));
    Ok(tree)
}

/// A repository of one architecture with its packages in the top folder: for `deb URL ./`, or a yum
/// `baseurl`.
pub fn flat(store: &Store, artifacts: &[Artifact], distro: &str, arch: Arch) -> Result<Tree> {
    if distros(artifacts).iter().any(|held| held.name == distro && held.kind == Kind::Rpm) {
        return dnf(store, artifacts, distro, arch, "");
    }
    let mut tree = Tree::default();
    let indexes = deb_index(&mut tree, &Stock::read(store, artifacts, distro, Format::Deb, arch), "")?;
    let text = release::render("", indexes.iter().map(|(path, bytes)| (*path, &**bytes)));
    tree.files.insert("Release".into(), TreeFile::Made(text.into()));
    tree.files.extend(indexes.map(|(path, bytes)| (path.into(), TreeFile::Made(bytes))));
    Ok(tree)
}

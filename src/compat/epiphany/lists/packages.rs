//! Reads Epiphany's package lists, `requirements/<arch>/<family>/[<distro>/]packages.yml`, and the
//! `repositories` folder that lies beside `requirements`. A family's files apply to each of its distros.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::{PACKAGES, distros, pin, repositories};
use crate::compat::Loader;
use crate::compat::files::documents;
use crate::compat::reader::{Reader, child, shown};
use crate::kinds::package::schema::{Distro, DistroType, Package, Repo};
use crate::model::platform::Arch;
use crate::plan::forms::{Entry, Short};
use crate::plan::left_out::LeftOut;
use crate::plan::list::{Component, List, Source};
use crate::util::error::{Origin, Result};
use crate::util::fs::children;
use crate::util::yaml::{At, Node};

/// The folder of one family of distros, such as `debian` or `redhat`.
pub struct Family {
    folder: PathBuf,
    kind: DistroType,
}

/// The families of distros in an architecture's folder.
pub fn families(folder: &Path) -> impl Iterator<Item = Family> {
    let all = [("debian", DistroType::Deb), ("redhat", DistroType::Rpm)];
    all.map(|(name, kind)| Family { folder: folder.join(name), kind })
        .into_iter()
        .filter(|family| has_packages(&family.folder))
}

fn has_packages(family: &Path) -> bool {
    let distros = children(family).unwrap_or_default();
    distros.iter().map(PathBuf::as_path).chain([family]).any(|folder| folder.join("packages.yml").is_file())
}

/// Reads the packages and repositories of each distro that has a folder in one of `families`.
pub fn read(families: &[(Arch, Family)], into: &mut impl Loader) -> Result<()> {
    // If the user's own lists give a distro its repositories, no warning about them is needed.
    let own = into.lists().sources.iter().flat_map(|source| &source.list.distros);
    let advised: HashSet<String> =
        own.filter(|(_, distro)| !distro.repos.is_empty()).map(|(name, _)| name.clone()).collect();
    let before = into.lists().warnings.len();
    for (arch, family) in families {
        let folders: Vec<PathBuf> =
            children(&family.folder)?.into_iter().filter(|path| path.is_dir()).collect();
        if folders.is_empty() {
            let file = family.folder.display().to_string();
            let name = format!("packages of {}", family.folder.file_name().unwrap_or_default().display());
            let reason = "no folder here names a distro for them".to_owned();
            let left_out = vec![At::new(0, LeftOut { name, reason, ..LeftOut::default() })];
            let list = List { left_out, ..List::default() };
            into.lists().sources.push(Source { file: file.into(), arch: Some(*arch), list });
        }
        for folder in &folders {
            let name = &*folder.file_name().unwrap_or_default().to_string_lossy();
            DistroOnArch { arch: *arch, family, folder, name, advised: advised.contains(name) }.read(into)?;
        }
    }
    // A family's files are read once for each of its distros, so drop the repeated warnings.
    let once: BTreeSet<_> = into.lists().warnings.drain(before..).collect();
    into.lists().warnings.extend(once);
    Ok(())
}

/// One distro on one architecture.
struct DistroOnArch<'a> {
    arch: Arch,
    family: &'a Family,
    folder: &'a Path,
    name: &'a str,
    /// Set if the user's own lists give this distro repositories, so that no warning about those is needed.
    advised: bool,
}

impl DistroOnArch<'_> {
    fn read(&self, into: &mut impl Loader) -> Result<()> {
        let (own, complete) = distros::repositories(self.name, self.family.kind, self.arch);
        if !complete && !self.advised {
            let warning = format!(
                "{0}'s own repositories are not public or not built in: add them under `distros: {0}: repos:` \
                 in a list at the top of the folder, or choose another distro with --distro",
                self.name
            );
            into.lists().warnings.push((Origin::new(self.folder.display().to_string(), 0), warning));
        }
        self.add(self.folder, self.with_repos(own.into_iter().map(|repo| At::new(0, repo)).collect()), into);
        // What a distro's own file says of a repository or a URL overrides its family's file.
        let mut repos = HashSet::new();
        let mut urls = HashSet::new();
        for folder in self.repository_folders() {
            for path in yaml_files(&folder)? {
                let file = path.display().to_string();
                let reader = &mut Reader::new(&file, &mut into.lists().warnings);
                let mut found = Vec::new();
                for document in documents(&path)? {
                    found.extend(repositories::read(&document, self.name, &mut repos, reader)?);
                }
                let left_out = self.left_out(reader);
                self.add(&path, List { left_out, ..self.with_repos(found) }, into);
            }
        }
        for path in [yaml_files(self.folder)?, yaml_files(&self.family.folder)?].concat() {
            let documents = documents(&path)?;
            let file = path.display().to_string();
            // A file with no packages is an ordinary list for this architecture.
            if documents
                .iter()
                .all(|document| document.get("packages").or(document.get("prereq-packages")).is_none())
            {
                into.load_file(&path, Some(self.arch))?;
                continue;
            }
            let mut packages = Vec::new();
            let reader = &mut Reader::new(&file, &mut into.lists().warnings);
            for document in &documents {
                packages.extend(self.packages(document, &mut urls, reader)?);
            }
            let left_out = self.left_out(reader);
            let component =
                Component { packages: [(self.name.into(), packages)].into(), ..Component::default() };
            self.add(
                &path,
                List { components: [(PACKAGES.into(), component)].into(), left_out, ..List::default() },
                into,
            );
        }
        Ok(())
    }

    /// Takes what `reader` has left out, which only this distro's packages need.
    fn left_out(&self, reader: &mut Reader<'_>) -> Vec<At<LeftOut>> {
        let mut entries = std::mem::take(&mut reader.left_out);
        for entry in &mut entries {
            entry.value.component = Some(PACKAGES.into());
            entry.value.distro = Some(self.name.into());
        }
        entries
    }

    fn add(&self, path: &Path, list: List, into: &mut impl Loader) {
        into.lists().sources.push(Source {
            file: path.display().to_string().into(),
            arch: Some(self.arch),
            list,
        });
    }

    fn with_repos(&self, repos: Vec<At<Repo>>) -> List {
        let distro = Distro { kind: Some(self.family.kind), repos, ..Distro::default() };
        List { distros: [(self.name.into(), At::new(0, distro))].into(), ..List::default() }
    }

    /// The distro's and the family's folder in `repositories`, where they exist.
    fn repository_folders(&self) -> Vec<PathBuf> {
        let mut lists = self.family.folder.components();
        let family = lists.next_back();
        let arch = lists.next_back();
        let lists = lists.as_path();
        // `lists` is the `requirements` folder. If its path ends in `.`, `..` or a symbolic link, cutting off
        // the last step would not give the folder that holds it.
        let beside = match lists.parent().filter(|_| lists.file_name().is_some() && !lists.is_symlink()) {
            Some(parent) => parent.to_owned(),
            None => lists.join(".."),
        };
        let mut folder = beside.join("repositories");
        folder.extend(arch.into_iter().chain(family));
        [folder.join(self.name), folder].into_iter().filter(|folder| folder.is_dir()).collect()
    }

    /// The packages of one document. `urls` holds the package URLs that were read before, which are skipped.
    fn packages(
        &self,
        document: &Node,
        urls: &mut HashSet<String>,
        reader: &mut Reader<'_>,
    ) -> Result<Vec<Entry<Package>>> {
        let section = child(document, "packages");
        reader.keys(document, "packages prereq-packages", &[])?;
        reader.keys(section, "from_repo multiple_versioned from_url", &[])?;
        let mut packages = Vec::new();
        for (node, key) in
            [(document, "prereq-packages"), (section, "from_repo"), (section, "multiple_versioned")]
        {
            for name in reader.get::<Vec<At<String>>>(node, key)? {
                // Under `multiple_versioned:` Epiphany fetches every version that matches, and stowage
                // fetches one. Nothing is lost if the name states its version, as `kubelet=1.22.4` does.
                let versioned =
                    name.split(['-', '=']).skip(1).any(|part| part.starts_with(|c: char| c.is_ascii_digit()));
                if key == "multiple_versioned" && (!versioned || name.contains('*')) {
                    let what = format!("older versions of {}", name.value);
                    reader.leave_out(name.line, &what, "list each version that is needed");
                }
                if self.family.kind == DistroType::Rpm && distros::is_from_script(&name) && !self.advised {
                    let warning = "Epiphany gets this from 2ndQuadrant's repository, which it sets up by running a \
                                   script: add that repository under `distros:`";
                    reader.warn(name.line, format!("{}: {warning}", shown(&name)));
                }
                let package = Package { no_deps: key == "prereq-packages", ..Package::from_short(&name) };
                packages.push(Entry::new(name.line, package));
            }
        }
        for (url, entry) in reader.entries(child(section, "from_url"))? {
            reader.keys(entry, "sha256", &[("allow_mismatch", "a package must match its checksum")])?;
            if urls.insert(url.trim().into()) {
                let sha256 = pin(entry, "sha256", reader)?;
                let link = Some(url.trim().into());
                packages.push(Entry::new(
                    url.line,
                    Package { url: link, sha256, no_deps: true, ..Package::default() },
                ));
            }
        }
        Ok(packages)
    }
}

fn yaml_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_yaml =
        |path: &PathBuf| path.extension().is_some_and(|extension| extension == "yml" || extension == "yaml");
    Ok(children(folder)?.into_iter().filter(is_yaml).collect())
}

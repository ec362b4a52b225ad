//! The one name rule: which artifact a client's name stands for, and which name to give a client.
//!
//! What is mirrored always comes before what was pushed. A name that stands for any mirrored repository
//! answers with no pushed tag, whichever of the two came first; see `shadowed`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{Artifact, Role};
use crate::model::reference::{
    DOCKER_HUB, LOCAL, Reference, canonical_registry, host_segment, is_host, is_registry, with_port,
};
use crate::model::url::{HttpUrl, query_hash};

/// How a client spells an upstream image's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// `HOST/quay.io/calico/cni`
    #[default]
    Exact,
    /// `HOST/calico/cni`
    Short,
    /// `HOST/calico/cni` with `?ns=quay.io`
    Mirror,
    /// `HOST/quay.io-calico-cni`
    Flat,
}

impl Style {
    /// The repository to ask for, and the value of `ns`.
    pub fn spell(self, image: &Reference) -> (String, Option<&str>) {
        match self {
            Self::Exact => (image.exact_path(), None),
            Self::Short => (image.repository.clone(), None),
            Self::Flat => (self.path(image.exact_path()), None),
            Self::Mirror => (image.repository.clone(), Some(&image.registry)),
        }
    }

    /// How it spells a path that has no upstream registry, such as a chart's.
    pub fn path(self, path: String) -> String {
        if self == Self::Flat { path.replace('/', "-") } else { path }
    }
}

/// A file's path below `/files/`, decoded, and the hash of its query if it has one.
pub fn file_path(name: &str) -> Option<(String, Option<String>)> {
    let link: HttpUrl = name.parse().ok()?;
    let path = percent_encoding::percent_decode_str(link.expose().path()).decode_utf8_lossy();
    Some((format!("{}{path}", host_segment(&link.authority())), link.expose().query().map(str::to_owned)))
}

/// [`file_path`] for what a client asked: `path` is decoded, and may write a port with `:`.
pub fn requested_file_path(path: &str, query: Option<&str>) -> (String, Option<String>) {
    let (host, rest) = path.split_once('/').unwrap_or((path, ""));
    (format!("{}/{rest}", host_segment(&host.to_ascii_lowercase())), query.map(query_hash))
}

/// One repository. Numbers are positions in the artifacts that [`Names`] was made from.
#[derive(Clone, Debug)]
pub struct Repo {
    /// Its tag and digest mean nothing.
    pub name: Reference,
    pub tags: BTreeMap<String, usize>,
    /// All that answers by digest here, superseded artifacts too.
    pub members: Vec<usize>,
    /// Some member was not pushed. Then no pushed member is among its `tags`.
    pub is_mirrored: bool,
}

/// What a client's name and tag stand for. `Found` has the record's position.
#[derive(Debug, PartialEq, Eq)]
pub enum Lookup {
    Found(usize),
    /// Several registries have the tag, with different content: their exact names.
    Ambiguous(Vec<String>),
    Missing,
}

/// An index of the repositories and tags that some records answer under.
#[derive(Clone, Debug, Default)]
pub struct Names {
    /// By exact path.
    repos: BTreeMap<String, Repo>,
    /// The exact paths of each repository path.
    short: HashMap<String, Vec<String>>,
    /// If the records are only a part of a store: the whole store's mirrored names that bear on their pushes.
    mirrored_in_whole: Option<Box<Names>>,
}

impl Names {
    pub fn new(artifacts: &[Artifact]) -> Self {
        Self::of_some(artifacts, |_, _| true)
    }

    /// The names of `part`, which is some of the records in `whole`. A name that is mirrored in `whole` answers
    /// with no pushed tag here either, so a push does not stand in for what a client may not read.
    pub(super) fn of_part(part: &[Artifact], whole: &[Artifact]) -> Self {
        let pushed = part.iter().filter(|record| record.pushed);
        let segments = HashSet::<&str>::from_iter(pushed.map(|record| last_segment(&record.name)));
        let bears_on_pushes =
            |record: &Artifact, name: &str| !record.pushed && segments.contains(last_segment(name));
        let mirrored = Self::of_some(whole, bears_on_pushes);
        Self { mirrored_in_whole: Some(Box::new(mirrored)), ..Self::new(part) }
    }

    /// Like [`Names::new`], with only the names of records that `wanted` takes.
    pub(super) fn of_some(artifacts: &[Artifact], wanted: impl Fn(&Artifact, &str) -> bool) -> Self {
        let mut names = Self::default();
        let served = || artifacts.iter().enumerate().filter(|(_, artifact)| artifact.kind.in_registry());
        // Own names come first, so that no alias takes the tag of an image that is really there.
        let own = served().map(|(at, artifact)| (at, &artifact.name));
        let aliases =
            served().flat_map(|(at, artifact)| artifact.aliases.iter().map(move |alias| (at, alias)));
        let implied = Vec::from_iter(
            served()
                .flat_map(|(at, artifact)| artifact.implied_names().into_iter().map(move |name| (at, name))),
        );
        let implied = implied.iter().map(|(at, name)| (*at, name));
        let all = own.chain(aliases).chain(implied).filter(|(at, name)| wanted(&artifacts[*at], name));
        // Pushed records come last, when it is known which repositories are mirrored.
        let (pushed, mirrored): (Vec<_>, Vec<_>) = all.partition(|(at, _)| artifacts[*at].pushed);
        for (at, name) in mirrored.into_iter().chain(pushed) {
            names.add(at, &artifacts[at], name);
        }
        names
    }

    /// Adds one name of the record at `at`. A tag that is taken stays as it is.
    fn add(&mut self, at: usize, artifact: &Artifact, name: &str) {
        let Ok(name) = name.parse::<Reference>() else { return };
        let tag = name.tag.clone().filter(|_| !artifact.superseded);
        let exact = name.exact_path();
        if artifact.has_short_name() || name.registry == LOCAL {
            let paths = self.short.entry(name.repository.clone()).or_default();
            if !paths.contains(&exact) {
                paths.push(exact.clone());
            }
        }
        let repo = self.repos.entry(exact).or_insert_with(|| Repo {
            name,
            tags: BTreeMap::new(),
            members: Vec::new(),
            is_mirrored: !artifact.pushed,
        });
        repo.members.push(at);
        if let Some(tag) = tag.filter(|_| !(artifact.pushed && repo.is_mirrored)) {
            repo.tags.entry(tag).or_insert(at);
        }
    }

    /// Takes up a pushed record, which has one name, and is new or replaces one of that name.
    pub(super) fn amend(&mut self, at: usize, record: &Artifact, is_new: bool) {
        if is_new {
            self.add(at, record, &record.name);
        }
        let Some(name) = record.reference() else { return };
        let Some((repo, tag)) = self.repos.get_mut(&name.exact_path()).zip(name.tag) else { return };
        if !record.superseded && !repo.is_mirrored {
            repo.tags.insert(tag, at);
        } else if repo.tags.get(&tag) == Some(&at) {
            repo.tags.remove(&tag);
        }
    }

    /// Every repository by its exact path, sorted.
    pub fn repos(&self) -> &BTreeMap<String, Repo> {
        &self.repos
    }

    /// The repositories that a client's name may stand for, best first. Pushed ones are among them even if the
    /// name is mirrored, since a digest stands for the same bytes wherever it is found.
    pub fn candidates(&self, name: &str, ns: Option<&str>) -> Vec<&Repo> {
        let mut repos = Vec::from_iter(self.tiers(name, ns).into_iter().flatten());
        repos.sort_by_key(|repo| !repo.is_mirrored);
        repos
    }

    /// Whether a client's name stands for some mirrored repository. Such a name takes no push, and answers
    /// with no pushed tag or referrer.
    pub fn is_mirrored(&self, name: &str, ns: Option<&str>) -> bool {
        self.tiers(name, ns).iter().flatten().any(|repo| repo.is_mirrored)
            || self.mirrored_in_whole.as_ref().is_some_and(|whole| whole.is_mirrored(name, ns))
    }

    /// The upstream image that a client most likely means, and whether its registry is a guess.
    /// `selector` is a tag or a digest.
    pub fn upstream(&self, name: &str, ns: Option<&str>, selector: &str) -> Option<(Reference, bool)> {
        let named = name.split_once('/').map(|(host, path)| (with_port(host), path));
        // `ns` is the parameter by which containerd tells a mirror the upstream registry, and it settles the
        // matter. Without it, take the stored repository that the name would find, else a registry in the
        // name's first segment, else guess Docker Hub.
        let (repo, guessed) = match (ns, self.candidates(name, None).first(), named) {
            (Some(ns), ..) if is_host(ns) && is_registry(ns) => (format!("{ns}/{name}"), false),
            (Some(_), ..) => return None,
            (None, Some(held), _) => (held.name.repo(), held.name.exact_path() != *name),
            (None, None, Some((host, path))) if is_registry(&host) => (format!("{host}/{path}"), false),
            (None, None, _) => (name.to_owned(), true),
        };
        let image: Reference =
            format!("{repo}{}{selector}", if selector.contains(':') { '@' } else { ':' }).parse().ok()?;
        (image.registry != LOCAL).then_some((image, guessed))
    }

    /// Candidates in groups, of which the first that has a tag decides.
    fn tiers(&self, name: &str, ns: Option<&str>) -> Vec<Vec<&Repo>> {
        // `exact` finds a path in one registry, and `short` finds it in every registry but Docker Hub.
        let exact = |host: &str, path: &str| {
            let host = host_segment(&canonical_registry(host));
            let library = if host == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
            Vec::from_iter(self.repos.get(&format!("{host}/{library}{path}")))
        };
        let short = |path: &str| -> Vec<&Repo> {
            let mut paths: Vec<&String> = self.short.get(path).into_iter().flatten().collect();
            paths.sort();
            paths
                .into_iter()
                .map(|exact| &self.repos[exact])
                .filter(|repo| repo.name.registry != DOCKER_HUB)
                .collect()
        };
        let named = name.split_once('/').filter(|(host, _)| is_host_segment(host));
        // A name that says its registry, by `ns` or by its first segment, means only that one. For any other,
        // Docker Hub comes before the rest.
        match (ns, named) {
            (Some(host), _) => vec![exact(host, name)],
            (None, Some((host, path))) if host.contains('.') || !exact(host, path).is_empty() => {
                vec![exact(host, path)]
            }
            _ if name.contains('/') => vec![exact(DOCKER_HUB, name), short(name)],
            // kubeadm drops the `coredns/` of `coredns/coredns` for any registry but its own.
            _ => {
                let doubled = format!("{name}/{name}");
                vec![exact(DOCKER_HUB, name), short(name), exact(DOCKER_HUB, &doubled), short(&doubled)]
            }
        }
    }

    /// What `name:tag` stands for. `artifacts` are those that these names were made from.
    pub fn tag(&self, artifacts: &[Artifact], name: &str, ns: Option<&str>, tag: &str) -> Lookup {
        let is_mirrored = self.is_mirrored(name, ns);
        for mut tier in self.tiers(name, ns) {
            tier.retain(|repo| repo.is_mirrored == is_mirrored);
            let found: Vec<(&Repo, usize)> =
                tier.iter().filter_map(|repo| Some((*repo, *repo.tags.get(tag)?))).collect();
            let Some(&(_, first)) = found.first() else { continue };
            if found.iter().all(|(_, at)| artifacts[*at].tagged().digest == artifacts[first].tagged().digest)
            {
                return Lookup::Found(first);
            }
            return Lookup::Ambiguous(
                found.iter().map(|(repo, _)| format!("{}:{tag}", repo.name.exact_path())).collect(),
            );
        }
        Lookup::Missing
    }
}

/// Whether a path's first segment can be a registry: `quay.io`, `host_5000`, `localhost`.
fn is_host_segment(segment: &str) -> bool {
    let port = segment.rsplit_once('_').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    port || segment.contains('.') || segment == "localhost"
}

/// What short names stand for before records are added, so that a change of meaning can be reported.
pub(super) struct Meanings {
    /// The last segment and tag of each addition: only names that end so can change.
    endings: HashSet<String>,
    before: BTreeMap<(String, String), (String, crate::model::digest::Digest)>,
}

impl Meanings {
    pub(super) fn of(held: &[Artifact], additions: &[Artifact]) -> Self {
        let added = additions.iter().filter(|artifact| artifact.kind.role() == Role::Platforms);
        let endings: HashSet<String> = added
            .flat_map(|artifact| artifact.aliases.iter().chain([&artifact.name]))
            .map(|name| ending(name).to_owned())
            .collect();
        let names = Names::of_some(held, |_, name| endings.contains(ending(name)));
        let mut before = BTreeMap::new();
        for (path, tag) in names.short_names() {
            if let Lookup::Found(at) = names.tag(held, &path, None, &tag) {
                before.insert((path, tag), (held[at].name.clone(), held[at].tagged().digest));
            }
        }
        Self { endings, before }
    }

    /// A warning for each short name that now means another image, or that no longer answers.
    pub(super) fn changes(&self, held: &[Artifact]) -> Vec<String> {
        let names = Names::of_some(held, |_, name| self.endings.contains(ending(name)));
        let mut warnings = Vec::new();
        for (path, tag) in names.short_names() {
            let before = self.before.get(&(path.clone(), tag.clone()));
            match (names.tag(held, &path, None, &tag), before) {
                (Lookup::Found(at), Some((name, digest)))
                    if held[at].name != *name && held[at].tagged().digest != *digest =>
                {
                    warnings.push(format!(
                        "the short name {path}:{tag} meant {name}, and now means {}",
                        held[at].name
                    ));
                }
                (Lookup::Ambiguous(exact), _) => warnings.push(format!(
                    "the short name {path}:{tag} is ambiguous and does not answer; pull one of {}",
                    crate::util::wording::join(exact)
                )),
                _ => {}
            }
        }
        warnings
    }
}

impl Names {
    /// Each repository path and tag that a client could ask for without a registry.
    fn short_names(&self) -> BTreeSet<(String, String)> {
        let mut names = BTreeSet::new();
        for repo in self.repos.values() {
            let path = repo.name.repository.as_str();
            // `library/nginx` also answers as `nginx`, and `coredns/coredns` as `coredns`.
            let last = path.split_once('/').filter(|(first, last)| first == last || *first == "library");
            for path in last.map(|(_, last)| last).into_iter().chain([path]) {
                names.extend(repo.tags.keys().map(|tag| (path.to_owned(), tag.clone())));
            }
        }
        names
    }
}

fn ending(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// The last segment of a name's repository. All repositories that a client's name may stand for share it.
pub(super) fn last_segment(name: &str) -> &str {
    ending(name).split([':', '@']).next().unwrap_or_default()
}

/// Every name that a record has under `/v2/`.
pub(super) fn registry_names(record: &Artifact) -> Vec<String> {
    if !record.kind.in_registry() {
        return Vec::new();
    }
    record.aliases.iter().chain([&record.name]).cloned().chain(record.implied_names()).collect()
}

/// The positions of the records that could answer under any of these names or lose it to another, and of the
/// mirrored records that their repositories could stand for.
pub(super) fn related(artifacts: &[Artifact], names: &[String]) -> Vec<usize> {
    let endings = HashSet::<&str>::from_iter(names.iter().map(|name| ending(name)));
    let segments = HashSet::<&str>::from_iter(names.iter().map(|name| last_segment(name)));
    let is_related = |held: &Artifact| {
        let is_like = |name: &String| {
            let ending = ending(name);
            endings.contains(ending)
                || ending.split_once('@').is_some_and(|(tagged, _)| endings.contains(tagged))
                || (!held.pushed && segments.contains(last_segment(name)))
        };
        is_like(&held.name) || held.aliases.iter().any(is_like) || held.implied_names().iter().any(is_like)
    };
    (0..artifacts.len()).filter(|at| is_related(&artifacts[*at])).collect()
}

/// Whether `name` is a reference in its one full spelling, as a record under `/v2/` has it.
pub fn is_full_reference(name: &str) -> bool {
    name.parse::<Reference>().is_ok_and(|reference| reference.to_string() == name)
}

/// Whether `name` is an HTTP URL in its normal spelling.
pub fn is_normal_url(name: &str) -> bool {
    name.parse::<HttpUrl>().is_ok_and(|url| url.expose().as_str() == name)
}

/// Whether `name` is a file's name with no folder, in characters that are safe in a path and a URL.
pub fn is_file_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+!".contains(c);
    name.len() <= 255 && name.starts_with(char::is_alphanumeric) && name.chars().all(is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::manifest::Descriptor;
    use crate::model::manifest::OCI_MANIFEST;
    use crate::store::Kind;

    fn images(named: &[(&str, &str)]) -> Vec<Artifact> {
        let image = |(name, content): &(&str, &str)| {
            Artifact::new(Kind::Image, *name, Descriptor::of(OCI_MANIFEST, content.as_bytes()))
        };
        named.iter().map(image).collect()
    }

    #[test]
    fn each_form_finds_its_own_image() {
        let held = images(&[
            ("quay.io/org/app:1", "a"),
            ("ghcr.io/org/app:1", "b"),
            ("docker.io/library/registry:1", "c"),
            ("other.io/registry:1", "d"),
            ("registry.k8s.io/coredns/coredns:1", "e"),
            ("host:5000/twin/app:1", "f"),
            ("other.io/twin/app:1", "f"),
            ("cache.io/gcr.io/org/app:1", "g"),
        ]);
        let names = Names::new(&held);
        let ambiguous = Lookup::Ambiguous(vec!["ghcr.io/org/app:1".into(), "quay.io/org/app:1".into()]);
        for (name, ns, expected) in [
            ("quay.io/org/app", None, Lookup::Found(0)),
            ("org/app", Some("ghcr.io"), Lookup::Found(1)),
            ("org/app", Some("gcr.io"), Lookup::Missing),
            ("gcr.io/org/app", None, Lookup::Missing),
            ("org/app", None, ambiguous),
            ("registry", None, Lookup::Found(2)),
            ("library/registry", None, Lookup::Found(2)),
            ("docker.io/registry", None, Lookup::Found(2)),
            ("coredns", None, Lookup::Found(4)),
            ("app", None, Lookup::Missing),
            ("host_5000/twin/app", None, Lookup::Found(5)),
            ("twin/app", Some("host:5000"), Lookup::Found(5)),
            ("twin/app", None, Lookup::Found(5)),
        ] {
            assert_eq!(names.tag(&held, name, ns, "1"), expected, "{name} {ns:?}");
        }
    }

    #[test]
    fn a_short_name_that_changes_its_meaning_is_a_warning() {
        let held = images(&[("quay.io/org/app:1", "a"), ("docker.io/org/app:1", "b")]);
        assert_eq!(
            Meanings::of(&held[..1], &held[1..]).changes(&held),
            ["the short name org/app:1 meant quay.io/org/app:1, and now means docker.io/org/app:1"]
        );
        assert!(Meanings::of(&held, &held[1..]).changes(&held).is_empty());
    }
}

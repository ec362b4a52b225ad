//! Presents the *misses*, the requests for something that the store lacked, which `miss_log` keeps. It works
//! out which of them the store still lacks, and renders `/misses.yml`, a list that would download them.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::utf8_percent_encode;
use serde_json::{Value, json};

use super::access::Caller;
use super::miss_log::Miss;
use super::snapshot::Snapshot;
use super::state::App;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::model::reference::{Reference, is_host, with_port};
use crate::model::url::HttpUrl;
use crate::routes::{Answer, Asked, Content, Missed, PATH, YAML};
use crate::store::names::Lookup;
use crate::store::{Artifact, View};

/// What a list would have to say to download something that was missed.
pub enum ListEntry {
    Image {
        reference: String,
        /// Set if only this platform was missed.
        arch: Option<Arch>,
        /// Set if the client named no registry.
        guessed_registry: Option<String>,
    },
    /// A file, by its URL.
    File(String),
    /// A name below `charts/` is this server's own, and does not tell which repository the chart comes from.
    Chart,
    /// The request does not tell enough.
    Unknown,
}

impl ListEntry {
    pub fn of(view: &View, wanted: &Missed) -> Self {
        match (wanted, image(view, wanted), url(wanted)) {
            (Missed::Platform { image, arch }, ..) => {
                Self::Image { reference: image.clone(), arch: Some(*arch), guessed_registry: None }
            }
            (Missed::Image { name, ns: None, .. }, ..) if name.starts_with("charts/") => Self::Chart,
            (_, Some((image, is_guess)), _) => Self::Image {
                reference: image.to_string(),
                arch: None,
                guessed_registry: is_guess.then_some(image.registry),
            },
            (_, _, Some(url)) => Self::File(url),
            _ => Self::Unknown,
        }
    }

    /// The section of a component that the entry belongs in, and the entry on one line of YAML.
    pub fn written(&self) -> Option<(&'static str, String)> {
        match self {
            Self::Image { reference, arch: None, .. } => Some(("images", json!(reference).to_string())),
            Self::Image { reference, arch: Some(arch), .. } => {
                Some(("images", format!("{{ref: {}, arch: [{arch}]}}", json!(reference))))
            }
            Self::File(url) => Some(("files", json!(url).to_string())),
            Self::Chart | Self::Unknown => None,
        }
    }
}

/// The misses that the store still lacks and that the caller may see, the latest first. `snapshot` is what
/// the caller may read.
pub(super) fn open(app: &App, snapshot: &Snapshot, caller: &Caller) -> Vec<(Missed, Miss)> {
    let mut misses: Vec<_> = app.misses.all.get().clone().into_iter().collect();
    if !snapshot.is_whole() {
        misses = misses.into_iter().filter_map(|(wanted, miss)| shown_to(caller, wanted, miss)).collect();
    }
    let audience = if snapshot.is_whole() { "" } else { caller.audience() };
    let is_answered = |asked: &Asked<'_>| app.ask(snapshot, asked).is_ok();
    misses.retain(|(wanted, _)| !is_held(snapshot, audience, &is_answered, wanted));
    let mut misses = merge(snapshot, misses);
    misses.sort_by_key(|(_, miss)| std::cmp::Reverse(miss.last));
    misses
}

/// Makes one miss of those that ask for one thing in different ways. It has the name that says the most, the sum
/// of the counts, and the details of the latest request.
pub(super) fn merge(view: &View, misses: Vec<(Missed, Miss)>) -> Vec<(Missed, Miss)> {
    let mut misses =
        Vec::from_iter(misses.into_iter().map(|(wanted, miss)| (image(view, &wanted), wanted, miss)));
    // Those whose registry is a guess come last, when all the others are known.
    misses.sort_by_cached_key(|(image, wanted, _)| {
        (image.as_ref().is_some_and(|(_, guessed)| *guessed), describe(wanted))
    });
    let mut merged = BTreeMap::<String, (Missed, Miss)>::new();
    // For each image's name without its registry: the full names that clients have asked for.
    let mut full_names = BTreeMap::<String, BTreeSet<String>>::new();
    for (image, wanted, miss) in misses {
        let key = match image {
            Some((image, false)) => {
                let short = image.to_string().split_once('/').unwrap_or_default().1.to_owned();
                full_names.entry(short).or_default().insert(image.to_string());
                image.to_string()
            }
            Some((guess, true)) => {
                let only = full_names.get(&describe(&wanted)).filter(|names| names.len() == 1);
                only.and_then(BTreeSet::first).cloned().unwrap_or_else(|| guess.to_string())
            }
            None => describe(&wanted),
        };
        let Some((_, kept)) = merged.get_mut(&key) else {
            merged.insert(key, (wanted, miss));
            continue;
        };
        let count = kept.count.saturating_add(miss.count);
        if miss.last > kept.last {
            *kept = miss;
        }
        kept.count = count;
    }
    merged.into_values().collect()
}

/// A miss as it is shown to a caller who may not read everything, if it is shown at all.
fn shown_to(caller: &Caller, wanted: Missed, miss: Miss) -> Option<(Missed, Miss)> {
    // Whoever asked last had the caller's rights, so the caller could have got the same answer.
    if miss.audience == caller.audience() {
        return Some((wanted, Miss { count: miss.count_of_audience, ..miss }));
    }
    let name = match &wanted {
        Missed::Image { name, ns: Some(registry), .. } => format!("{registry}/{name}"),
        Missed::Image { name, ns: None, .. } => name.clone(),
        Missed::File(path) | Missed::Query { path, .. } => format!("files/{path}"),
        Missed::Platform { .. } | Missed::Path(_) => return None,
    };
    // The explanation may name other artifacts.
    caller.has_read_pattern_for(&name).then_some((wanted, Miss { why: String::new(), ..miss }))
}

/// Renders `/misses.yml`. A miss that cannot be written as an entry becomes a comment.
pub(super) fn list(app: &App, snapshot: &Snapshot, caller: &Caller) -> Answer {
    // Take the architectures from mirrored artifacts only. A push may be for one that the site does not use
    // and upstream lacks.
    let mirrored = snapshot.current().filter(|held| !held.pushed);
    let mut arches: BTreeSet<Arch> = mirrored.flat_map(|held| &held.arches).copied().collect();
    // Each image has the architectures that it was missed for. An empty set means all of the list's.
    let mut images = BTreeMap::new();
    let mut files = BTreeSet::new();
    let mut remarks = BTreeSet::new();
    for (wanted, _) in open(app, snapshot, caller) {
        let remark =
            |what: &str| format!("# {what}: {}\n", describe(&wanted).replace('…', "...").escape_default());
        match ListEntry::of(snapshot, &wanted) {
            ListEntry::Image { reference, arch, guessed_registry } => {
                arches.extend(arch);
                if let Some(registry) = guessed_registry {
                    remarks.insert(remark(&format!("asked without a registry, taken as {registry}")));
                }
                images.entry(reference).or_insert_with(BTreeSet::new).extend(arch);
            }
            ListEntry::File(url) => _ = files.insert(url),
            ListEntry::Chart => {
                remarks.insert(remark("a chart, to be added by hand with its repository"));
            }
            ListEntry::Unknown => _ = remarks.insert(remark("to be added by hand")),
        }
    }
    let images = images.into_iter().map(|(image, only)| match only.is_empty() {
        true => json!(image),
        false => json!({"ref": image, "arch": only}),
    });
    let files = files.into_iter().map(|url| json!({"url": url}));
    let component = json!({"images": Value::from_iter(images), "files": Value::from_iter(files)});
    let list =
        crate::util::yaml::to_string(&json!({"architectures": arches, "components": {"misses": component}}))?;
    let head = "# What clients asked for and did not get. Any client can add to it, so read it through,\n\
                    # and then run: stowage download -r misses.yml\n";
    Ok(Content::bytes(YAML, format!("{head}{}{list}", String::from_iter(remarks))))
}

/// Writes a miss the way that the client asked for it.
pub fn describe(wanted: &Missed) -> String {
    match wanted {
        Missed::Image { name, ns, selector } => {
            let registry = ns.as_ref().map(|ns| format!("{ns}/")).unwrap_or_default();
            format!("{registry}{name}{}{selector}", if selector.contains(':') { '@' } else { ':' })
        }
        Missed::Platform { image, arch } => format!("{image} for {arch}"),
        Missed::File(path) => format!("/files/{path}"),
        Missed::Query { path, shown, has_token: false, .. } => format!("/files/{path}?{shown}"),
        Missed::Query { path, shown, .. } if shown.is_empty() => format!("/files/{path}?…"),
        Missed::Query { path, shown, .. } => format!("/files/{path}?{shown}&…"),
        Missed::Path(path) => path.clone(),
    }
}

/// The record that answers for an image's name with a tag or a digest.
pub fn answering_image<'a>(
    view: &'a View,
    name: &str,
    ns: Option<&str>,
    selector: &str,
) -> Option<&'a Artifact> {
    let Ok(digest) = selector.parse::<Digest>() else {
        return match view.names().tag(&view.artifacts, name, ns, selector) {
            Lookup::Found(at) => Some(&view.artifacts[at]),
            Lookup::Ambiguous(_) | Lookup::Missing => None,
        };
    };
    let has_digest = |held: &&Artifact| {
        held.root.digest == digest
            || held.slots.iter().any(|slot| slot.origin == digest || slot.manifest.digest == digest)
    };
    let repos = view.names().candidates(name, ns);
    repos.into_iter().flat_map(|repo| &repo.members).map(|at| &view.artifacts[*at]).find(has_digest)
}

/// Whether the store now has what was missed. `is_answered` asks the server's routes.
pub(super) fn is_held(
    view: &View,
    audience: &str,
    is_answered: &dyn Fn(&Asked<'_>) -> bool,
    wanted: &Missed,
) -> bool {
    let names = view.names();
    let artifacts = &view.artifacts;
    let answers = |path: &str, query: Option<&str>| {
        let peer = [0; 4].into();
        is_answered(&Asked { path, audience, origin: "", query, accept: "", body: &[], peer })
    };
    match wanted {
        Missed::Image { name, ns, selector } => {
            answering_image(view, name, ns.as_deref(), selector).is_some()
        }
        Missed::Platform { image, arch } => image.parse::<Reference>().is_ok_and(|name| {
            let repos = names.candidates(&name.exact_path(), None);
            let mut members = repos.iter().flat_map(|repo| &repo.members).map(|at| &artifacts[*at]);
            members.any(|held| held.name == *image && held.suits(*arch))
        }),
        Missed::File(path) => answers(&format!("/files/{path}"), None),
        Missed::Query { path, hash, .. } => answers(&format!("/files/{path}"), Some(hash)),
        // An ambiguous image tag has its path below `/v2/`. Any other path that starts with a slash is asked
        // of its route again. A package has `<distro>/<folder>/<file>`, and is stored as `<distro>/<file>`.
        Missed::Path(path) => match path.splitn(3, '/').collect::<Vec<_>>()[..] {
            ["", "v2", rest] => rest
                .rsplit_once("/manifests/")
                .is_some_and(|(name, tag)| matches!(names.tag(artifacts, name, None, tag), Lookup::Found(_))),
            ["", ..] => answers(path, None),
            [distro, "pool" | "Packages", file] => {
                let name = format!("{distro}/{file}");
                view.current().any(|held| held.name == name)
            }
            _ => false,
        },
    }
}

/// The upstream image that a miss was for, and whether its registry is a guess.
fn image(view: &View, wanted: &Missed) -> Option<(Reference, bool)> {
    let Missed::Image { name, ns, selector } = wanted else { return None };
    view.names().upstream(name, ns.as_deref(), selector)
}

/// The upstream URL of a missed file, assuming HTTPS. There is none if its query is not known whole.
fn url(wanted: &Missed) -> Option<String> {
    let (path, query) = match wanted {
        Missed::File(path) => (path, String::new()),
        Missed::Query { path, shown, has_token: false, .. } => (path, format!("?{shown}")),
        _ => return None,
    };
    let (host, path) = path.split_once('/')?;
    let url = format!("https://{}/{}{query}", with_port(host), utf8_percent_encode(path, PATH));
    (is_host(&with_port(host)) && url.parse::<HttpUrl>().is_ok()).then_some(url)
}

//! Finds the text in an operator's executable that may be the name of an image.
//!
//! A Kubernetes *operator* is a workload that creates pods by itself, often from images that no Kubernetes
//! manifest names. stowage suggests those images to the user, and this file is the first step. A *mention* is
//! one place in the executable that looks like an image's name. `confirm.rs` then asks the registries which
//! are real.
//!
//! Go's strings lie end to end with no terminator: `Typeregistry.k8s.io/pause:3.6releasep`. A name with a
//! registry starts at that registry, but where it ends is unknown. For a short name such as `team/app:1.0`,
//! the start is unknown too. So a mention holds each *reading*, which is each repository that the text may
//! mean. Only the registries that [`Mentions::new`] gets are looked for, so import paths such as
//! `github.com/…` and `k8s.io/…` are never mentions.

use std::collections::BTreeSet;
use std::io::{self, Read};

use regex::bytes::Regex;

use crate::model::digest::Digest;
use crate::model::reference::{DOCKER_HUB, Reference, canonical_registry, is_repository};
use crate::util::error::{Error, Result};

/// How much of one program is read.
const MAX_PROGRAM: u64 = 1 << 30;
/// How many mentions with a tag, mentions without one, versions and modules are kept.
const MAX_KEPT: usize = 10_000;
const CHUNK: u64 = 1 << 20;
/// How far before and after its start a mention may reach.
const MARGIN: usize = 512;
const MAX_PATH: usize = 200;
const MAX_TAG: usize = 128;
/// The longest path, and the longest account on Docker Hub, that is tried where no delimiter shows it.
const MAX_GUESSED_PATH: usize = 64;
const MAX_ACCOUNT: usize = 30;
/// The official images that operators start. Any word before a colon could be one, so the rest are not tried.
const OFFICIAL: &str = "alpine bash busybox cassandra centos consul couchdb debian fedora haproxy httpd influxdb \
    mariadb memcached mongo mysql nats nginx postgres python rabbitmq redis solr telegraf traefik ubuntu vault \
    zookeeper";

/// One place in a program that may name an image.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mention {
    pub registry: String,
    /// Each repository that the text may mean, the longest first.
    pub repositories: Vec<String>,
    /// The text after a colon: a tag, and perhaps the start of the next string.
    pub tag_text: Option<String>,
    pub digest: Option<Digest>,
}

/// Collects the mentions in one operator's image: in the programs and scripts that it starts, and in its
/// arguments and variables.
pub struct Mentions {
    /// A registry and its slash.
    registry: Regex,
    /// The operator's own account and a slash, for a program that joins the registry to it later.
    account: Option<Regex>,
    own_registry: String,
    /// A colon and the start of a tag.
    short_tag: Regex,
    version: Regex,
    /// A line of the list of modules that Go builds into a program.
    module: Regex,
    /// Those with a tag or a digest.
    tagged: BTreeSet<Mention>,
    untagged: BTreeSet<Mention>,
    /// The Go modules whose host is one of the registries.
    modules: BTreeSet<String>,
    /// Each text that starts with a version, and belongs to no module, path or other image.
    pub versions: BTreeSet<String>,
}

impl Mentions {
    pub fn new<'a>(registries: impl IntoIterator<Item = &'a str>, operator: &Reference) -> Result<Self> {
        let compile = |pattern: &str| {
            Regex::new(&format!("(?-u){pattern}")).map_err(|cause| Error::failed(cause.to_string()))
        };
        let hosts = Vec::from_iter(registries.into_iter().map(regex::escape)).join("|");
        let account = operator.repository.split_once('/').map(|(account, _)| account);
        let account = account.filter(|account| account.len() >= 4 && *account != "library");
        Ok(Self {
            registry: compile(&format!("(?:{hosts})/"))?,
            account: account.map(|account| compile(&format!("{}/", regex::escape(account)))).transpose()?,
            own_registry: operator.registry.clone(),
            short_tag: compile(":(?:v?[0-9]|latest|stable)")?,
            version: compile(r"v?[0-9]+\.[0-9]+\.[0-9]+")?,
            module: compile(&format!(r"\n(?:dep|mod|=>)\t((?:{hosts})/[!-~]+)"))?,
            tagged: BTreeSet::new(),
            untagged: BTreeSet::new(),
            modules: BTreeSet::new(),
            versions: BTreeSet::new(),
        })
    }

    /// All mentions but Go's import paths. Those with a tag come first, and then those with fewer readings.
    pub fn in_order(&self) -> Vec<&Mention> {
        let is_import_path = |mention: &Mention| {
            let path = format!("{}/{}", mention.registry, mention.repositories[0]);
            let mut rests = self.modules.iter().filter_map(|module| path.strip_prefix(module));
            rests.any(|rest| rest.is_empty() || rest.starts_with(['/', '.']))
        };
        let untagged = self.untagged.iter().filter(|mention| !is_import_path(mention));
        let mut all = Vec::from_iter(self.tagged.iter().chain(untagged));
        all.sort_by_key(|mention| (!mention.is_tagged(), mention.repositories.len()));
        all
    }

    /// Takes the mentions in one program, which it streams.
    pub fn read(&mut self, program: impl Read) -> io::Result<()> {
        let mut program = program.take(MAX_PROGRAM);
        let mut window = Vec::new();
        let mut from = 0;
        loop {
            if program.by_ref().take(CHUNK).read_to_end(&mut window)? < CHUNK as usize {
                self.search(&window, from..window.len());
                return Ok(());
            }
            self.search(&window, from..window.len() - MARGIN);
            window.drain(..window.len() - 2 * MARGIN);
            from = MARGIN;
        }
    }

    /// Takes what starts within `starts` of `text`.
    fn search(&mut self, text: &[u8], starts: std::ops::Range<usize>) {
        let matches = |pattern: &Regex| {
            let found = pattern.find_iter(text).map(|found| found.range());
            Vec::from_iter(found.filter(|found| starts.contains(&found.start)))
        };
        let mut found = Vec::new();
        for host in matches(&self.registry) {
            let before = &text[..host.start];
            // A host after a scheme belongs to a link, and is no image's registry.
            if !before.ends_with(b"https://") && !before.ends_with(b"http://") {
                let registry = canonical_registry(&String::from_utf8_lossy(&text[host.start..host.end - 1]));
                found.extend(self.starting_at(registry, before.last(), &text[host.end..]));
            }
        }
        for account in self.account.iter().flat_map(matches) {
            let before = text[..account.start].last();
            if before != Some(&b'/') {
                found.extend(self.starting_at(self.own_registry.clone(), before, &text[account.start..]));
            }
        }
        for colon in matches(&self.short_tag) {
            found.extend(short_name(&text[..colon.start], &text[colon.start..]));
        }
        for mention in found {
            keep(if mention.is_tagged() { &mut self.tagged } else { &mut self.untagged }, mention);
        }
        for version in matches(&self.version) {
            let before = &text[..version.start];
            // `go1.24.1` is the compiler's version. After one of these bytes, a version belongs to a module,
            // a path or another image.
            if !before.ends_with(b"go") && !before.last().is_some_and(|byte| b"\t@/:.-".contains(byte)) {
                keep(&mut self.versions, run(&text[version.start..], is_of_tag, MAX_TAG).to_owned());
            }
        }
        for module in self.module.captures_iter(text) {
            let is_whole = module.get(0).is_some_and(|line| starts.contains(&line.start()));
            if is_whole {
                keep(&mut self.modules, String::from_utf8_lossy(&module[1]).into_owned());
            }
        }
    }

    /// The mention whose path starts `text`. `before` is the byte before the whole name.
    fn starting_at(&self, registry: String, before: Option<&u8>, text: &[u8]) -> Option<Mention> {
        let mut path = run(text, is_of_path, MAX_PATH);
        // The next string may be another image's name.
        let nearby = &text[..text.len().min(MARGIN / 2)];
        let mut starts = self.registry.find_iter(nearby).map(|host| host.start());
        if let Some(next) = starts.find(|start| *start < path.len() && !path[..*start].ends_with('/')) {
            path = &path[..next];
        }
        let after = &text[path.len()..];
        let (tag_text, digest) = selector(after);
        // A Go program also holds the names of its source files, modules (`@v1.2.3`) and functions
        // (`package.Function`), which may start with a registry's host.
        let is_go_symbol = path.ends_with(".go")
            || after.starts_with(b"@v")
            || (path.ends_with('.')
                && after.first().is_some_and(|byte| byte.is_ascii_uppercase() || *byte == b'('));
        if is_go_symbol {
            return None;
        }
        let is_delimited = is_delimiter(before) && is_delimiter(after.first());
        // A tag, a digest or a delimiter shows where the path ends. Otherwise it may end anywhere.
        let mut repositories = match tag_text.is_some() || digest.is_some() || is_delimited {
            true => vec![path],
            false => (2..=path.len().min(MAX_GUESSED_PATH)).rev().map(|end| &path[..end]).collect(),
        };
        // Where the text has an account and a name, the account alone is no repository.
        let needs_account = path.contains('/') && !registry.contains("k8s.");
        repositories.retain(|name| is_repository(name) && (name.contains('/') || !needs_account));
        let in_full = |name: &str| match registry == DOCKER_HUB && !name.contains('/') {
            true => format!("library/{name}"),
            false => name.to_owned(),
        };
        let repositories = Vec::from_iter(repositories.into_iter().map(in_full));
        (!repositories.is_empty()).then_some(Mention { registry, repositories, tag_text, digest })
    }
}

impl Mention {
    fn is_tagged(&self) -> bool {
        self.tag_text.is_some() || self.digest.is_some()
    }
}

/// The mention of an image on Docker Hub whose name ends `before`, and whose colon starts `after`.
fn short_name(before: &[u8], after: &[u8]) -> Option<Mention> {
    let length = before.iter().rev().take(MAX_PATH).take_while(|byte| is_of_path(**byte)).count();
    let (earlier, path) = before.split_at(before.len() - length);
    let path = std::str::from_utf8(path).ok()?;
    let (tag_text, digest) = selector(after);
    let repositories = match path.split_once('/') {
        None => {
            let official = OFFICIAL.split(' ').find(|name| path.ends_with(name))?;
            let is_other_name = path[..path.len() - official.len()].ends_with(['-', '_']);
            (!is_other_name).then(|| vec![format!("library/{official}")])?
        }
        // What has a host, a port or more steps is not on Docker Hub, and `file.go:12` is no image.
        Some((account, name)) if account.contains('.') || name.contains(['/', '.']) => return None,
        Some((account, _))
            if account.starts_with(|first: char| first.is_ascii_digit()) && earlier.ends_with(b":") =>
        {
            return None;
        }
        // A number with no dot is more often a port than a tag.
        Some(_) if tag_text.as_ref()?.bytes().take(6).all(|byte| byte.is_ascii_digit()) => return None,
        Some((account, _)) => {
            let first = account.len().saturating_sub(MAX_ACCOUNT);
            let last = if is_delimiter(earlier.last()) { 0 } else { account.len().checked_sub(4)? };
            let names = (first..=last).map(|start| &path[start..]);
            names.filter(|name| is_repository(name)).map(str::to_owned).collect()
        }
    };
    (!repositories.is_empty()).then(|| Mention {
        registry: DOCKER_HUB.into(),
        repositories,
        tag_text,
        digest,
    })
}

/// The `:tag` and the `@digest` that start `text`.
fn selector(text: &[u8]) -> (Option<String>, Option<Digest>) {
    const DIGEST_LENGTH: usize = "sha256:".len() + 64;
    let tag = text.strip_prefix(b":").map(|rest| run(rest, is_of_tag, MAX_TAG)).filter(|tag| !tag.is_empty());
    let rest = &text[tag.map_or(0, |tag| tag.len() + 1)..];
    let digest = rest.strip_prefix(b"@").and_then(|rest| rest.get(..DIGEST_LENGTH));
    (tag.map(str::to_owned), digest.and_then(|digest| std::str::from_utf8(digest).ok()?.parse().ok()))
}

/// The start of `text` that has only `allowed` bytes, which are ASCII.
fn run(text: &[u8], allowed: fn(u8) -> bool, limit: usize) -> &str {
    let length = text.iter().take(limit).take_while(|byte| allowed(**byte)).count();
    std::str::from_utf8(&text[..length]).unwrap_or_default()
}

fn is_of_path(byte: u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"._-/".contains(&byte)
}

fn is_of_tag(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-".contains(&byte)
}

/// Whether a string clearly starts or ends at this byte, as in C, JSON, YAML or a variable. A space does
/// not count, since it may be inside the neighbouring string.
fn is_delimiter(byte: Option<&u8>) -> bool {
    byte.is_none_or(|byte| b"\0\n\"'=".contains(byte))
}

fn keep<T: Ord>(kept: &mut BTreeSet<T>, item: T) {
    if kept.len() < MAX_KEPT {
        kept.insert(item);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The longest reading of each mention.
    fn longest(program: &[u8]) -> Vec<String> {
        let operator = "quay.io/acme/operator:v1".parse().unwrap();
        let mut mentions = Mentions::new(["quay.io", "docker.io", "forge.example"], &operator).unwrap();
        mentions.read(program).unwrap();
        let shown = |mention: &Mention| {
            let tag = mention.tag_text.as_deref().unwrap_or("*");
            format!("{}/{}:{tag}", mention.registry, mention.repositories[0])
        };
        mentions.in_order().into_iter().map(shown).collect()
    }

    #[test]
    fn a_name_is_found_once_wherever_a_chunk_ends() {
        for shift in [0, 5, 20, MARGIN - 1, MARGIN, MARGIN + 1, MARGIN + 12, 2 * MARGIN + 3] {
            let mut program = vec![b' '; CHUNK as usize - shift];
            program.extend(b"quay.io/team/agent:v1.2Next ");
            program.resize(CHUNK as usize + 100, b' ');
            assert_eq!(longest(&program), ["quay.io/team/agent:v1.2Next"], "{shift}");
        }
    }

    #[test]
    fn a_name_ends_where_the_next_one_starts() {
        assert_eq!(longest(b"quay.io/a/onequay.io/b/two:1 "), ["quay.io/b/two:1", "quay.io/a/one:*"]);
    }

    #[test]
    fn import_paths_urls_ports_and_other_hosts_are_no_mentions() {
        let program = b"\ndep\tforge.example/team/lib\tv1.0.0\n forge.example/team/lib/inner.init \
            forge.example/other/lib.(*T).Run forge.example/other/lib@v1.0.0/a.go github.com/acme/operator/api \
            https://quay.io/repository/a internal.example/agent:1.0 10.0.0.1:5000/agent:1.0 pkg/file.go:12 \
            service/name:8080 my-redis:6379 ";
        assert_eq!(longest(program), [""; 0]);
    }
}

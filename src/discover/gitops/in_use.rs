//! Collects the *sources* that deployers fetch in a running cluster: charts, OCI artifacts and Git refs.
//!
//! Each deployer's own `in_use.rs` reads its objects, and reports here. A *user* is one such object, written as
//! `Kind/namespace/name`. An address that the mirror cannot serve, such as a bucket's, is passed over.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::source::as_https;
use crate::discover::cluster::{FewUsers, How, UsedSource};
use crate::model::digest::Digest;
use crate::model::url::{HttpUrl, is_url};
use crate::util::yaml::Node;

/// A kind of object that says what a deployer fetches.
pub struct DeployerList {
    pub group: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    /// Reports the sources of one object.
    pub(super) read: fn(&Node, &mut SourcesInUse),
}

/// Where a chart or an artifact comes from.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Address {
    Url(String),
    /// The user that holds the address, which may be read later.
    HeldBy(String),
}

/// What is asked of an address.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Request {
    Chart { name: String, version: Option<String>, resolved: Option<String> },
    Artifact { tag: Option<String>, range: Option<String>, filter: Option<String>, digest: Option<Digest> },
    Git { reference: String, commit: Option<String> },
    File,
}

impl Request {
    pub(super) fn chart(name: &str, version: Option<&str>, resolved: Option<&str>) -> Self {
        Self::Chart {
            name: name.to_owned(),
            version: version.filter(|version| *version != "*").map(str::to_owned),
            resolved: resolved.map(str::to_owned),
        }
    }

    pub(super) fn artifact(tag: Option<&str>, range: Option<&str>, digest: Option<&str>) -> Self {
        Self::Artifact {
            tag: tag.map(str::to_owned),
            range: range.map(str::to_owned),
            filter: None,
            digest: digest.and_then(|digest| digest.parse().ok()),
        }
    }

    /// The newest artifact in a range whose tag matches `filter`. It names no tag, so that all in the range are kept.
    pub(super) fn filtered_artifact(range: &str, filter: &str, digest: Option<&str>) -> Self {
        Self::Artifact {
            tag: None,
            range: Some(range.to_owned()),
            filter: Some(filter.to_owned()),
            digest: digest.and_then(|digest| digest.parse().ok()),
        }
    }

    pub(super) fn git(reference: &str, commit: Option<&str>) -> Self {
        let is_commit = |text: &&str| text.len() >= 40 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
        Self::Git { reference: reference.to_owned(), commit: commit.filter(is_commit).map(str::to_owned) }
    }

    /// Whether the deployer has fetched it before.
    fn was_fetched(&self) -> bool {
        matches!(self, Self::Chart { resolved: Some(_), .. } | Self::Artifact { digest: Some(_), .. })
    }
}

/// The sources of all the objects that have been read so far.
#[derive(Default)]
pub struct SourcesInUse {
    /// The object that is being read.
    user: String,
    /// The addresses that other objects may refer to, by the user that holds each. `None` is no address of charts.
    held: BTreeMap<String, Option<Address>>,
    /// Whether the object that is being read demands a cosign signature of what it asks for.
    is_signed: bool,
    requests: BTreeMap<(Address, Request, How, bool), FewUsers>,
}

impl SourcesInUse {
    pub fn add(&mut self, list: &DeployerList, object: &Value) {
        let object = node_of(object);
        let word = |path| object.word(path).unwrap_or_default();
        self.user = format!("{}/{}/{}", list.kind, word("metadata.namespace"), word("metadata.name"));
        self.is_signed = false;
        (list.read)(&object, self);
    }

    /// Notes that the current object demands a cosign signature of all that it asks for from here on.
    pub(super) fn demand_signature(&mut self) {
        self.is_signed = true;
    }

    /// Notes the address that the current object gives to those that refer to it.
    pub(super) fn hold(&mut self, address: Option<Address>) {
        self.held.insert(self.user.clone(), address);
    }

    pub(super) fn ask(&mut self, address: Address, request: Request, how: How) {
        self.requests.entry((address, request, how, self.is_signed)).or_default().add(&self.user);
    }

    pub(super) fn ask_url(&mut self, url: &str, request: Request, how: How) {
        self.ask(Address::Url(url.to_owned()), request, how);
    }

    /// Returns the sources, and the doubts about them.
    pub fn finish(mut self) -> (Vec<UsedSource>, BTreeSet<String>) {
        let mut found: BTreeMap<UsedSource, FewUsers> = BTreeMap::new();
        let mut doubts = BTreeSet::new();
        for ((address, request, how, is_signed), users) in std::mem::take(&mut self.requests) {
            let users = users.into_names();
            match self.source(&address, request, how) {
                Ok(Some(mut source)) => {
                    if let UsedSource::Chart { signed, .. } | UsedSource::Artifact { signed, .. } =
                        &mut source
                    {
                        *signed = is_signed;
                    }
                    let merged = found.entry(source).or_default();
                    for user in &users {
                        merged.add(user);
                    }
                }
                Ok(None) => {}
                Err(why) => doubts.extend(users.iter().map(|user| format!("the source of {user} {why}"))),
            }
        }
        let mut sources = Vec::new();
        for (mut source, users) in found {
            *source.users_mut() = users.into_names();
            sources.push(source);
        }
        (sources, doubts)
    }

    /// `None` if nothing is fetched that the mirror could serve. An error completes "the source of USER …".
    fn source(&self, address: &Address, request: Request, how: How) -> Result<Option<UsedSource>, String> {
        match address {
            Address::Url(url) => source_at(url, request, how),
            Address::HeldBy(holder) => match self.held.get(holder) {
                Some(Some(next)) => self.source(next, request, how),
                None if request.was_fetched() => Err(format!("is {holder}, which was not found")),
                _ => Ok(None),
            },
        }
    }
}

fn source_at(written: &str, request: Request, how: How) -> Result<Option<UsedSource>, String> {
    let url = match &request {
        Request::Git { .. } => as_https(written),
        _ if written.contains("://") => written.to_owned(),
        _ => format!("oci://{written}"),
    };
    let Some(url) = without_secrets(&url)? else { return Ok(None) };
    let users = Vec::new();
    Ok(Some(match request {
        Request::Chart { name, version, resolved } => {
            UsedSource::Chart { repository: url, name, version, resolved, signed: false, how, users }
        }
        Request::Artifact { tag, range, filter, digest } => {
            UsedSource::Artifact { url, tag, range, filter, digest, signed: false, how, users }
        }
        Request::Git { reference, commit } => UsedSource::Git { url, reference, commit, how, users },
        Request::File => UsedSource::File { url, how, users },
    }))
}

/// A URL with no login, query or final slash. `None` if it is neither HTTP nor OCI.
fn without_secrets(url: &str) -> Result<Option<String>, String> {
    let parse = |url: &str| match url.parse::<HttpUrl>() {
        Ok(url) => Ok(url.to_string().trim_end_matches('/').to_owned()),
        Err(_) => Err("has no valid URL".to_owned()),
    };
    match url.strip_prefix("oci://") {
        // With `http`, the port 443 stays a part of the registry's name.
        Some(rest) => Ok(Some(parse(&format!("http://{rest}"))?.replacen("http", "oci", 1))),
        None if is_url(url) => parse(url).map(Some),
        None => Ok(None),
    }
}

/// Splits `oci://host/repository:tag@digest` into its address, tag and digest.
pub(super) fn split_artifact(url: &str) -> (&str, Option<&str>, Option<&str>) {
    let (name, digest) = match url.rfind("@sha256:") {
        Some(at) => (&url[..at], Some(&url[at + 1..])),
        None => (url, None),
    };
    match name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
        Some((address, tag)) => (address, Some(tag), digest),
        None => (name, None, digest),
    }
}

fn node_of(value: &Value) -> Node {
    match value {
        Value::Null => Node::NULL,
        Value::String(text) => Node::string(text.as_str()),
        Value::Array(items) => Node::list(items.iter().map(node_of)),
        Value::Object(entries) => {
            Node::map(entries.iter().map(|(key, value)| (key.as_str(), node_of(value))))
        }
        other => Node::string(other.to_string()),
    }
}

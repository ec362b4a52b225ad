//! Reads a cluster from its API server, one page of one list at a time.
//!
//! A *list* is all the objects of one kind. A list that is refused or cut short becomes a doubt. A deployer's kind
//! that the server does not serve is no doubt.

use std::time::{Duration, Instant};

use http::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::collector::{Collector, SYSTEM_NAMESPACE};
use super::objects::{Content, ObjectList, or_empty};
use super::usage::Usage;
use crate::net::kubernetes::ApiServer;
use crate::util::error::{Error, Result};
use crate::util::wording::duration;

/// How often a list is begun, if the server forgets its place in it.
const TRIES: usize = 3;
const LIST_LIMIT: Duration = Duration::from_secs(20 * 60);

/// Why something could not be read.
enum Gap {
    /// The server has answered, so other lists are worth asking for.
    Refused(String),
    /// The server no longer has the state that the list's first page came from.
    Expired,
    Unanswered(Error),
}

/// One page of a list. An answer without `items` is no empty list.
#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow, deserialize_with = "or_empty")]
    items: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct PageMetadata {
    #[serde(rename = "continue")]
    next: Option<String>,
}

#[derive(Deserialize)]
struct ServedGroups {
    groups: Vec<ServedGroup>,
}

#[derive(Deserialize)]
struct ServedGroup {
    name: String,
    /// The preferred one comes first.
    versions: Vec<ServedVersion>,
}

#[derive(Deserialize)]
struct ServedVersion {
    version: String,
}

#[derive(Deserialize)]
struct ServedResources {
    #[serde(deserialize_with = "or_empty")]
    resources: Vec<ServedResource>,
}

#[derive(Deserialize)]
struct ServedResource {
    name: String,
}

/// Fails if the server does not even say what it serves.
pub fn read(server: &ApiServer) -> Result<Usage> {
    let served: ServedGroups = get_json(server, "/apis").map_err(|gap| match gap {
        Gap::Unanswered(error) => error,
        other => Error::failed(format!("cannot read the cluster: {}", other.reason()))
            .hint("check that `kubectl get nodes` works with the same kubeconfig"),
    })?;
    let mut collector = Collector::default();
    for list in ObjectList::built_in().chain(ObjectList::of_deployers()) {
        let Err(gap) = read_list(server, &served, &list, &mut collector) else { continue };
        collector.doubt(format!("cannot list {}: {}", list.name(), gap.reason()));
        if matches!(gap, Gap::Unanswered(_)) {
            collector.doubt(format!("the kinds after {} were not read", list.name()));
            break;
        }
    }
    Ok(collector.finish())
}

impl Gap {
    fn reason(&self) -> String {
        match self {
            Self::Refused(reason) => reason.clone(),
            Self::Expired => "the API server kept forgetting its place in the list".to_owned(),
            Self::Unanswered(error) => error.to_string(),
        }
    }
}

fn read_list(
    server: &ApiServer,
    served: &ServedGroups,
    list: &ObjectList,
    collector: &mut Collector,
) -> Result<(), Gap> {
    let Some(version) = served_version(server, served, list)? else { return Ok(()) };
    for _ in 0..TRIES {
        match read_pages(server, list, version, collector) {
            Err(Gap::Expired) => {}
            outcome => return outcome,
        }
    }
    Err(Gap::Expired)
}

/// The best version in which the server has a kind. `None` if the kind is not installed.
fn served_version<'a>(
    server: &ApiServer,
    served: &'a ServedGroups,
    list: &ObjectList,
) -> Result<Option<&'a str>, Gap> {
    if !matches!(list.content, Content::Sources(_)) {
        return Ok(Some("v1"));
    }
    let groups = served.groups.iter().filter(|group| group.name == list.group);
    for ServedVersion { version } in groups.flat_map(|group| &group.versions) {
        let found: ServedResources = get_json(server, &format!("/apis/{}/{version}", list.group))?;
        if found.resources.iter().any(|resource| resource.name == list.plural) {
            return Ok(Some(version));
        }
    }
    Ok(None)
}

fn read_pages(
    server: &ApiServer,
    list: &ObjectList,
    version: &str,
    collector: &mut Collector,
) -> Result<(), Gap> {
    let start = Instant::now();
    let mut token = String::new();
    while start.elapsed() < LIST_LIMIT {
        let body = get(server, &format!("{}?{}", list.path(version), page_query(list, &token)))?;
        let page: Page<'_> = serde_json::from_slice(&body).map_err(|_| not_understood())?;
        for item in page.items {
            collector.add(list, item.get());
        }
        match page.metadata.next.filter(|next| !next.is_empty()) {
            None => return Ok(()),
            Some(next) if next == token => return Err(Gap::Refused("the same page came twice".to_owned())),
            Some(next) => token = next,
        }
    }
    Err(Gap::Refused(format!("it did not end in {}", duration(LIST_LIMIT))))
}

fn page_query(list: &ObjectList, token: &str) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    match list.content {
        // A role may then allow this one namespace alone.
        Content::Namespace => {
            query.append_pair("fieldSelector", &format!("metadata.name={SYSTEM_NAMESPACE}"))
        }
        // A deployer's object may hold a whole chart, or the state of all that it has applied.
        Content::Sources(_) => query.append_pair("limit", "50"),
        _ => query.append_pair("limit", "250"),
    };
    if !token.is_empty() {
        query.append_pair("continue", token);
    }
    query.finish()
}

fn get(server: &ApiServer, path: &str) -> Result<bytes::Bytes, Gap> {
    let reply = server.get(path).map_err(Gap::Unanswered)?;
    match reply.status {
        StatusCode::OK => Ok(reply.body),
        StatusCode::GONE => Err(Gap::Expired),
        _ => Err(Gap::Refused(reply.refusal())),
    }
}

fn get_json<T: DeserializeOwned>(server: &ApiServer, path: &str) -> Result<T, Gap> {
    serde_json::from_slice(&get(server, path)?).map_err(|_| not_understood())
}

fn not_understood() -> Gap {
    Gap::Refused("the answer is not that of an API server".to_owned())
}

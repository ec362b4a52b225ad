//! What a server that records passes on, and what it gets back. The server holds only a channel, and no client.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use bytes::Bytes;
use serde::Serialize;
use tokio::sync::oneshot;

use crate::model::platform::Arch;
use crate::routes::{Content, Refusal};
use crate::util::error::Result;

pub enum Question {
    Request(Box<Request>, oneshot::Sender<Relayed>),
    Report(oneshot::Sender<Result<Recording>>),
}

/// A request that reads.
pub struct Request {
    /// Whole, and decoded.
    pub path: String,
    /// As it was sent.
    pub uri: http::Uri,
    /// The registry that containerd is asking us in place of.
    pub ns: Option<String>,
    pub is_head: bool,
    pub asker: Asker,
    pub body: Bytes,
}

/// What tells one client from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Asker {
    pub peer: IpAddr,
    /// Its `User-Agent`.
    pub agent: String,
}

/// `None`: the store answers.
pub type Relayed = Result<Option<Content>, Refusal>;

#[derive(Clone, Debug, Serialize)]
pub struct Recording {
    pub file: PathBuf,
    /// All that the file asks for.
    pub recorded: Vec<Recorded>,
    /// What the other lists ask for, and no client has pulled in this run.
    pub never_pulled: Vec<String>,
    /// What clients asked about in this run and did not pull, and no list has.
    pub only_probed: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Recorded {
    pub kind: &'static str,
    #[serde(rename = "ref")]
    pub name: String,
    pub arches: Vec<Arch>,
    /// A source answers for it, but nothing has been fetched or pinned.
    pub guess: bool,
    /// Why, for each architecture that it has no build for.
    pub no_build: BTreeMap<Arch, String>,
    /// Why, for each architecture of which that could not be told.
    pub unchecked: BTreeMap<Arch, String>,
}

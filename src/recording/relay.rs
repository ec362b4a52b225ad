//! The messages between the server and the recorders during `stowage record`. The server holds only a channel
//! and no HTTP client, so it cannot reach a source by itself.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use bytes::Bytes;
use serde::Serialize;
use tokio::sync::oneshot;

use crate::model::platform::Arch;
use crate::routes::{Content, Refusal};
use crate::util::error::Result;

/// What the server asks of the recorders, with the channel for the reply.
pub enum Question {
    Request(Box<Request>, oneshot::Sender<Relayed>),
    Report(oneshot::Sender<Result<Recording>>),
}

/// A client's reading request, as the server passes it on.
pub struct Request {
    /// The whole path, with its percent escapes decoded.
    pub path: String,
    /// As it was sent.
    pub uri: http::Uri,
    /// The `ns` parameter: the registry that containerd would have asked without a mirror.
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

/// A recorder's reply. `Ok(None)` tells the server to answer from the store.
pub type Relayed = Result<Option<Content>, Refusal>;

/// The report of a run of `record`.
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

/// One name in the recorded list, with what is known of its architectures.
#[derive(Clone, Debug, Serialize)]
pub struct Recorded {
    pub kind: &'static str,
    #[serde(rename = "ref")]
    pub name: String,
    pub arches: Vec<Arch>,
    /// A source answers for it, but nothing has been fetched or pinned.
    pub guess: bool,
    /// The architectures that upstream has no build for, each with the reason.
    pub no_build: BTreeMap<Arch, String>,
    /// The architectures that could not be checked, each with the reason.
    pub unchecked: BTreeMap<Arch, String>,
}

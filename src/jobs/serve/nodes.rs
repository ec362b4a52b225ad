//! The two routes from which `node-config` sets up a node that has no store: the CA, and the facts of what the
//! caller may read. Neither has a secret.

use axum::response::Response;
use http::StatusCode;

use super::respond;
use super::snapshot::Snapshot;
use super::state::App;
use crate::crypto::tls::Certificate;
use crate::jobs::node_config::facts::{Facts, Offer};
use crate::routes::{Answer, Content, JSON, Refusal};
use crate::util::error::Error;

/// The CA that nodes are to trust, if the server has it.
pub fn root_ca(app: &App) -> Option<Certificate> {
    app.tls.as_ref()?.1.load().root().cloned()
}

/// Without a CA the answer is empty, since a 404 would look like that of an older server.
pub fn ca(app: &App) -> Response {
    match root_ca(app) {
        Some(ca) => respond::text(StatusCode::OK, "application/x-pem-file", ca.pem()),
        None => respond::empty(StatusCode::NO_CONTENT),
    }
}

pub fn facts(app: &App, snapshot: &Snapshot) -> Answer {
    let is_recorder = app.relay.is_some();
    // A node that was set up from nothing would go on asking the internet.
    if snapshot.stamp.is_none() && !is_recorder {
        return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE", "there is no store yet"));
    }
    let offer = Offer::new(Facts::of(&snapshot.store, &snapshot.artifacts)?, is_recorder);
    let json = serde_json::to_vec(&offer).map_err(|cause| Error::failed(cause.to_string()))?;
    Ok(Content::bytes(JSON, json))
}

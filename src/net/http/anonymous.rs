//! A client that has none of the operator's secrets, and notes of which hosts the operator has any.
//!
//! A *secret* is a login, a client certificate, or a token in a URL. The *anonymous* client shows what upstream
//! gives to everyone. It shares no connection, token or transfer with the client that it was made from.

use std::sync::Arc;

use http::header::RANGE;

use super::{Client, ClientState, Request};
use crate::model::query;
use crate::model::reference::canonical_registry;
use crate::model::url::HttpUrl;
use crate::net::credentials::Credentials;
use crate::net::failure::{Cause, Fault};

impl Client {
    /// The client that sends no login and shows no certificate. It keeps this one's guard. A query is sent as
    /// it is, so the caller must take a token out of it.
    #[must_use]
    pub fn anonymous(&self) -> Self {
        if self.is_anonymous() {
            return self.clone();
        }
        let make = || {
            let ClientState { options, reporter, extra_roots, throttle, .. } = &*self.0;
            let credentials = Credentials::anonymous(reporter.clone());
            let state = ClientState::new(options.clone(), reporter.clone(), extra_roots.clone(), credentials);
            Arc::new(ClientState { throttle: throttle.clone(), ..state })
        };
        Self(self.0.anonymous.get_or_init(make).clone(), self.1.clone())
    }

    pub fn is_anonymous(&self) -> bool {
        self.0.credentials.is_anonymous()
    }

    /// Notes that what comes from this URL's host may have been given only for a secret.
    pub fn note_secret(&self, url: &HttpUrl) {
        self.0.hosts_with_secrets.get().insert(canonical_registry(&url.authority()));
    }

    /// Whether a secret has gone to this URL's host, or would go there. It sends nothing, and runs no
    /// credential helper.
    pub fn has_secret_for(&self, url: &HttpUrl) -> bool {
        let is_noted = self.0.hosts_with_secrets.get().contains(&canonical_registry(&url.authority()));
        is_noted
            || *self.0.stored_secrets.get_or(url.expose().origin(), || self.0.credentials.has_any_for(url))
    }

    /// Whether the answer to `request` starts with `start`, and has `size` bytes if both that and its length
    /// are known. Little more than `start` is transferred.
    pub async fn answers_with(
        &self,
        request: &Request,
        start: &[u8],
        size: Option<u64>,
    ) -> Result<bool, Fault> {
        let request = match size {
            Some(size) if size > start.len() as u64 && !start.is_empty() => {
                request.clone().header(RANGE, &format!("bytes=0-{}", start.len() - 1))
            }
            _ => request.clone(),
        };
        let mut response = self.send(&request).await?.success().await?;
        let stated_size = response.range().map_or(response.length(), |range| range.total);
        if size.zip(stated_size).is_some_and(|(size, stated_size)| size != stated_size) {
            return Ok(false);
        }
        let is_whole = size == Some(start.len() as u64);
        let mut body = Vec::new();
        while body.len() <= start.len()
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(if is_whole { body == start } else { body.starts_with(start) })
    }
}

/// Fails for a URL whose query is withheld. Without the query, the server might give other content.
pub(super) fn check_not_withheld(url: &HttpUrl) -> Result<(), Fault> {
    let Some(query) = url.expose().query().filter(|query| query::is_withheld(query)) else { return Ok(()) };
    let variable = query::variable(query);
    let fault = Fault::said(Cause::Unusable, "its query may hold a token, and is withheld");
    Err(fault.hint(format!("set `vars: {{{variable}: QUERY}}` in a list that you do not commit")))
}

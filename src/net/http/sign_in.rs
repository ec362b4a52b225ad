//! Which login a request goes with, and what to say when none will do.

use http::{Method, StatusCode};

use super::auth::Auth;
use super::hints::sign_in_hint;
use super::{Client, Hop, Response};
use crate::net::credentials::{Credential, Login};
use crate::net::failure::{Cause, Fault};

impl Client {
    /// Sends a request to one host, with each login in turn until one is accepted. If none is, returns the
    /// answer to the first login.
    pub(super) async fn signed_in(&self, hop: &Hop<'_>) -> Result<Response, Fault> {
        let host = self.host(hop.url);
        let of_registry = hop.request.scope.is_some();
        let auth = host.auth(of_registry);
        // A token that a redirect has added is the server's own, and no secret of the operator's.
        if !of_registry && *hop.url == hop.request.url && hop.url.has_secret() {
            self.note_secret(hop.url);
        }
        let user = hop.url.expose().username();
        let password = hop.url.expose().password();
        // If the URL has a user and no password, a stored login for that user supplies the password.
        let is_kept =
            |login: &Login| matches!(&login.credential, Credential::Password(own, _) if own == user);
        let in_url = password.is_some()
            || !(user.is_empty() || self.0.credentials.for_url(hop.url).iter().any(is_kept));
        // The HTTP library sends a URL's own login by itself.
        if in_url && !of_registry {
            return Ok(self.transmit(hop, None).await?.signed_in_with(Some("its URL")));
        }
        // A challenge is a 401 that says how to sign in. Before a host has sent one, it gets only the logins
        // that are configured for this very URL, and a registry gets none.
        let mut logins = Vec::new();
        let mut challenged_scopes = String::new();
        if auth.is_challenged() {
            logins = self.logins(hop).await;
        } else if !of_registry && hop.is_own() {
            logins = self.0.credentials.for_url(hop.url);
        }
        if logins.is_empty() && !auth.is_challenged() {
            let response = self.transmit(hop, None).await?;
            let Some(scopes) = challenged(hop, auth, &response) else { return Ok(response) };
            logins = self.logins(hop).await;
            challenged_scopes = scopes;
            // With no login, there is nothing more to try, except that a registry gives out anonymous tokens.
            if logins.is_empty() && !auth.gives_tokens() {
                return Ok(response);
            }
            response.discard().await;
        }
        // A stale login must not stand in the way of what is public.
        let anonymous =
            (logins.is_empty() || matches!(hop.request.method, Method::GET | Method::HEAD)).then_some(None);
        let mut order = Vec::from_iter(logins.iter().map(Some).chain(anonymous));
        order.sort_by_key(|login| login.is_some_and(|login| auth.is_demoted(login)));
        let mut refusal = None;
        let mut refused = Vec::new();
        for login in order {
            let answer = self.with_login(hop, auth, login, &challenged_scopes).await;
            let status = match &answer {
                Ok(response) => response.status().as_u16(),
                Err(Fault { cause: Cause::Status(status), .. }) => *status,
                Err(_) => 0,
            };
            // Any answer but a refusal is final, and the logins that got a 401 before it are tried last from
            // now on. Some file servers answer 404 in place of 401 or 403, so that too counts as a refusal
            // once a login is in play.
            if !(matches!(status, 401 | 403)
                || (status == 404 && !of_registry && (login.is_some() || refusal.is_some())))
            {
                return answer.inspect(|_| auth.demote(refused));
            }
            refused.extend(login.filter(|_| status == 401));
            // Keep the refusal of the first real login, whose hint can name the file that the login came
            // from.
            if refusal.as_ref().is_none_or(|(_, signed_in)| !signed_in) {
                refusal = Some((answer, login.is_some()));
            }
        }
        refusal.map_or_else(
            || Err(Fault::said(Cause::Unusable, "there is no way to sign in")),
            |(answer, _)| answer,
        )
    }

    /// Every stored login for this host, best first. For a registry, the request's scope names the
    /// repository.
    async fn logins(&self, hop: &Hop<'_>) -> Vec<Login> {
        let repository = hop.request.scope.as_deref().map(|scope| {
            scope
                .strip_prefix("repository:")
                .and_then(|rest| rest.split(':').next())
                .unwrap_or_default()
                .to_owned()
        });
        let client = self.clone();
        let url = hop.url.clone();
        let find = move || client.0.credentials.for_host(&url, repository.as_deref());
        tokio::task::spawn_blocking(find).await.unwrap_or_default()
    }

    /// Sends a request with one login. It gets a new token if the old one has expired, or lacks a scope
    /// that the host names.
    async fn with_login(
        &self,
        hop: &Hop<'_>,
        auth: &Auth,
        login: Option<&Login>,
        challenged_scopes: &str,
    ) -> Result<Response, Fault> {
        let place = login.map(|login| login.place.as_str());
        place.inspect(|place| tracing::debug!("{} gets the login from {place}", hop.url.authority()));
        if login.is_some() {
            self.note_secret(hop.asked);
        }
        let prove = async |sent, challenged_scopes: &str| {
            auth.proof(self, hop, login, sent, challenged_scopes).await.map_err(|fault| match fault.cause {
                Cause::Status(401 | 403) => fault.hint(sign_in_hint(&hop.url.authority(), place, true)),
                _ => fault,
            })
        };
        let mut proof = prove(None, challenged_scopes).await?;
        let mut renewals = 0;
        loop {
            let response = self.transmit(hop, proof.clone()).await?.signed_in_with(place);
            let Some(challenged_scopes) = challenged(hop, auth, &response).filter(|_| renewals < 2) else {
                return Ok(response);
            };
            let fresh = prove(proof.clone(), &challenged_scopes).await?;
            if fresh.is_none() || fresh == proof {
                return Ok(response);
            }
            response.discard().await;
            proof = fresh;
            renewals += 1;
        }
    }
}

/// See [`Auth::challenged`].
fn challenged(hop: &Hop<'_>, auth: &Auth, response: &Response) -> Option<String> {
    (response.status() == StatusCode::UNAUTHORIZED)
        .then(|| auth.challenged(response.headers(), hop.request.scope.is_some()))?
}

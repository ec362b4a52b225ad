//! Turns a login into what a host asks for: Basic, or a bearer token for each scope.
//!
//! A host says how to sign in with a *challenge*, the `WWW-Authenticate` header of a 401. A registry's
//! challenge usually names a *realm*, which is the URL that gives out tokens. A token is good for a *scope*,
//! such as `repository:library/nginx:pull`. Here, a *proof* is the value of an `Authorization` header.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use base64::Engine;
use http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::challenge::{self, Challenge};
use super::{Body, Client, Hop, Request};
use crate::model::url::HttpUrl;
use crate::net::credentials::{Credential, Login};
use crate::net::failure::{Cause, Fault};
use crate::util::sync::{Keyed, Shared};

/// The state of signing in to one host: its last challenge, and the tokens that it gave.
#[derive(Default)]
pub struct Auth {
    challenge: Shared<Option<Challenge>>,
    /// Credentials that the host refused before it accepted another. They are tried last.
    demoted: Shared<HashSet<Credential>>,
    /// Tokens by scope and credential. The task that holds the lock fetches the token for all that wait.
    tokens: Keyed<(String, Option<Credential>), Mutex<Option<Token>>>,
}

struct Token {
    proof: HeaderValue,
    renew_at: Instant,
}

#[derive(serde::Deserialize)]
struct TokenReply {
    token: Option<String>,
    access_token: Option<String>,
    expires_in: Option<serde_json::Value>,
}

impl Auth {
    pub fn is_challenged(&self) -> bool {
        self.challenge.get().is_some()
    }

    pub fn gives_tokens(&self) -> bool {
        matches!(*self.challenge.get(), Some(Challenge::Bearer { .. }))
    }

    pub fn demote(&self, logins: Vec<&Login>) {
        self.demoted.get().extend(logins.into_iter().map(|login| login.credential.clone()));
    }

    pub fn is_demoted(&self, login: &Login) -> bool {
        self.demoted.get().contains(&login.credential)
    }

    /// Remembers the challenge in a 401, and returns the scopes that it names. Returns `None` if there is
    /// no usable challenge.
    pub fn challenged(&self, headers: &HeaderMap, of_registry: bool) -> Option<String> {
        let values: Vec<&str> =
            headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok()).collect();
        // Only registries get their tokens from the realm.
        let challenge = challenge::parse(&values.join(", "), of_registry)?;
        *self.challenge.get() = Some(challenge.clone());
        Some(match challenge {
            Challenge::Bearer { scope, .. } => scope.unwrap_or_default(),
            Challenge::Basic => String::new(),
        })
    }

    /// The `Authorization` header for a request. After a 401, `refused_proof` is the header that the host
    /// refused, and `challenged_scopes` are the scopes that it named.
    pub async fn proof(
        &self,
        client: &Client,
        hop: &Hop<'_>,
        login: Option<&Login>,
        refused_proof: Option<HeaderValue>,
        challenged_scopes: &str,
    ) -> Result<Option<HeaderValue>, Fault> {
        let registry = hop.url;
        let scope = hop.request.scope.as_deref().unwrap_or_default();
        let credential = login.map(|login| &login.credential);
        let Some(Challenge::Bearer { realm, service, .. }) = self.challenge.get().clone() else {
            return Ok(credential.and_then(basic));
        };

        let slot = self.tokens.get_or((scope.to_owned(), credential.cloned()), Default::default);
        let mut slot = slot.lock().await;
        // Reuse the token unless it is due for renewal, or is the one that was just refused. Of many requests
        // that were refused together, only the first thus fetches a new one.
        if let Some(token) = slot
            .as_ref()
            .filter(|token| Some(&token.proof) != refused_proof.as_ref() && Instant::now() < token.renew_at)
        {
            return Ok(Some(token.proof.clone()));
        }
        let scopes: BTreeSet<&str> =
            scope.split_whitespace().chain(challenged_scopes.split_whitespace()).collect();
        let realm = registry.join(&realm).map_err(Fault::unusable)?;
        if credential.is_some()
            && registry.expose().scheme() == "https"
            && realm.expose().scheme() == "http"
            && !realm.is_loopback()
        {
            return Err(Fault::said(
                Cause::Unusable,
                format!("it asks for the password over plain HTTP, at {realm}"),
            ));
        }
        let request = token_request(&realm, service.as_deref(), &scopes, credential)?;
        let token = Box::pin(fetch_token(client, &request, registry)).await.map_err(|mut fault| {
            fault.error.message = format!("signing in at {realm}: {}", fault.error.message);
            fault
        })?;
        Ok(Some(slot.insert(token).proof.clone()))
    }
}

fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn basic(credential: &Credential) -> Option<HeaderValue> {
    let Credential::Password(user, password) = credential else { return None };
    secret(&format!(
        "Basic {}",
        base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"))
    ))
}

/// The request that asks a realm for a token: an OAuth POST for a refresh token, and else a GET, with the
/// password if there is one.
fn token_request(
    realm: &HttpUrl,
    service: Option<&str>,
    scopes: &BTreeSet<&str>,
    credential: Option<&Credential>,
) -> Result<Request, Fault> {
    let service = service.map(|service| ("service", service));
    if let Some(Credential::Identity(token)) = credential {
        let scopes = Vec::from_iter(scopes.iter().copied()).join(" ");
        let fields = [
            ("grant_type", "refresh_token"),
            ("refresh_token", token),
            ("client_id", "stowage"),
            ("scope", &scopes),
        ];
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .extend_pairs(service)
            .finish();
        let request = Request::new(Method::POST, realm.clone())
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        return Ok(Request { body: Body::Bytes(form.into()), ..request });
    }
    let mut url = realm.expose().clone();
    url.query_pairs_mut().extend_pairs(service).extend_pairs(scopes.iter().map(|scope| ("scope", scope)));
    let mut request = Request::get(url.as_str().parse().map_err(Fault::unusable)?);
    request.headers.extend(credential.and_then(basic).map(|proof| (AUTHORIZATION, proof)));
    Ok(request)
}

/// Asks the realm for a token. This takes no permit, since the request that needs the token holds one.
async fn fetch_token(client: &Client, request: &Request, registry: &HttpUrl) -> Result<Token, Fault> {
    let asked_at = Instant::now();
    let body = client.follow(request, Some(registry)).await?.success().await?.bytes(1 << 20).await?;
    let no_token = || Fault::said(Cause::Unusable, "the answer has no token");
    let reply: TokenReply = serde_json::from_slice(&body).map_err(|_| no_token())?;
    let token = [reply.token, reply.access_token].into_iter().flatten().find(|token| !token.is_empty());
    let proof = token.and_then(|token| secret(&format!("Bearer {token}"))).ok_or_else(no_token)?;
    // The token spec's default is a minute.
    let seconds = reply
        .expires_in
        .and_then(|seconds| seconds.as_f64())
        .filter(|seconds| *seconds > 0.0)
        .unwrap_or(60.0);
    // Renew well before the token expires, so that it does not run out on its way to the host.
    Ok(Token { proof, renew_at: asked_at + Duration::from_secs_f64(seconds.min(86_400.0) * 0.8) })
}

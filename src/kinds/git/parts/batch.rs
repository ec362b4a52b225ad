//! The batch API of Git LFS, by which a client asks a server where to download some objects.
//!
//! This file has the client's side. `routes` has the server's.

use std::collections::{BTreeMap, HashMap};

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Method};
use serde::Deserialize;
use serde_json::json;

use super::LFS_MEDIA_TYPE;
use super::note::Pointer;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault};
use crate::net::http::{Body, Client, Request};
use crate::util::wording::excerpt;

/// How many objects one request asks for. GitHub takes no more.
pub const SIZE: usize = 100;
const MAX_ANSWER_SIZE: u64 = 16 << 20;

#[derive(Deserialize)]
struct Reply {
    objects: Vec<Offer>,
}

/// What a server says of one object.
#[derive(Deserialize)]
struct Offer {
    oid: String,
    actions: Option<Actions>,
    error: Option<ObjectError>,
}

#[derive(Deserialize)]
struct Actions {
    download: Option<Download>,
}

#[derive(Deserialize)]
struct Download {
    href: String,
    header: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct ObjectError {
    message: Option<String>,
}

/// Asks `server` for the objects, and returns the request that downloads each. Fails if it lacks any. With a
/// `scope`, it signs in as to a registry, which a stowage server needs.
pub async fn locate(
    client: &Client,
    server: &HttpUrl,
    scope: Option<String>,
    pointers: &[Pointer],
) -> Result<Vec<Request>, Fault> {
    let objects =
        Vec::from_iter(pointers.iter().map(|one| json!({"oid": one.digest.hex(), "size": one.size})));
    let body = json!({"operation": "download", "transfers": ["basic"], "objects": objects}).to_string();
    let post = Request::new(Method::POST, server.child("objects/batch"))
        .header(ACCEPT, LFS_MEDIA_TYPE)
        .header(CONTENT_TYPE, LFS_MEDIA_TYPE);
    let post = Request { body: Body::Bytes(body.into()), scope: scope.clone(), ..post };
    let (_, answer) = client.read(&post, MAX_ANSWER_SIZE).await?;
    let reply: Reply = serde_json::from_slice(&answer)
        .map_err(|_| Fault::said(Cause::Unusable, "it does not answer as a Git LFS server does"))?;
    let offers = HashMap::<_, _>::from_iter(reply.objects.iter().map(|offer| (&offer.oid, offer)));
    let mut requests = Vec::new();
    for pointer in pointers {
        let oid = pointer.digest.hex();
        let offer = offers.get(&oid);
        let Some(download) = offer.and_then(|offer| offer.actions.as_ref()?.download.as_ref()) else {
            let said = offer.and_then(|offer| offer.error.as_ref()?.message.as_deref());
            let said = excerpt(said.unwrap_or("no download is offered"), 200);
            return Err(Fault::said(Cause::Status(404), format!("the LFS object {oid}: {said}")));
        };
        requests.push(Request { scope: scope.clone(), ..request_for(server, download)? });
    }
    Ok(requests)
}

fn request_for(server: &HttpUrl, download: &Download) -> Result<Request, Fault> {
    let url = server.join(&download.href).map_err(Fault::unusable)?;
    if server.expose().scheme() == "https" && url.expose().scheme() == "http" && !url.is_loopback() {
        return Err(Fault::said(Cause::Unusable, format!("it leads from HTTPS to {url}")));
    }
    let mut request = Request::get(url);
    for (name, value) in download.header.iter().flatten() {
        if let (Ok(name), Ok(mut value)) = (name.parse::<HeaderName>(), value.parse::<HeaderValue>()) {
            value.set_sensitive(true);
            request.headers.insert(name, value);
        }
    }
    Ok(request)
}

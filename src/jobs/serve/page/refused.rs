//! The page that a browser gets for what is not there, with a way back.

use axum::body::Body;
use axum::response::Response;
use http::request::Parts;
use http::{Method, StatusCode, header};
use maud::html;

use super::{document, link, policy};
use crate::jobs::serve::{respond, urls};
use crate::routes::{HTML, Refusal};
use crate::util::wording::excerpt;

/// If the request is for the page or from a browser, returns a function that turns a 403 or 404 into a page.
pub fn dress_refusal(request: &Parts) -> Option<impl FnOnce(&mut Response) + Send + use<>> {
    let path = request.uri.path();
    let accept = respond::header(&request.headers, &header::ACCEPT).unwrap_or_default();
    let is_for_people = path == "/" || (accept.starts_with("text/html") && !path.starts_with("/v2"));
    if request.method != Method::GET || !is_for_people {
        return None;
    }
    // Links are relative, so that they hold behind a proxy.
    let home = format!("./{}", "../".repeat(path.matches('/').count().saturating_sub(1)));
    let host = urls::host(request).unwrap_or_default().to_owned();
    let name = if path == "/" { urls::field(request, "name") } else { urls::path(request).into_owned() };
    Some(move |response: &mut Response| dress(response, &host, &home, &name))
}

fn dress(response: &mut Response, host: &str, home: &str, name: &str) {
    let title = match response.status() {
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::FORBIDDEN => "Not allowed",
        _ => return,
    };
    let Some(refusal) = response.extensions().get::<Refusal>() else { return };
    // The last segment without its tag finds the other versions too.
    let last = name.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let stem = excerpt(last.split([':', '@']).next().unwrap_or_default(), 100);
    let main = html! {
        h1 { (title) }
        p.said { (refusal.message) }
        nav.pages {
            a href=(home) { "All that is held" }
            @if !stem.is_empty() { a.said href={ (home) (link(&[("q", &stem)])) "#held" } { "Search for " (stem) } }
        }
    };
    let page = document(title, host, home, main);
    respond::set(response, header::CONTENT_TYPE, HTML);
    respond::set(response, header::CONTENT_LENGTH, page.len());
    respond::set(response, header::CONTENT_SECURITY_POLICY, policy());
    respond::set(response, header::VARY, "Accept");
    *response.body_mut() = Body::from(page);
}

//! A server with no socket, for the fuzzer to send requests to.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use http_body_util::BodyExt;

use super::exchange::Exchange;
use super::state::App;
use super::{Log, Options, assemble, router};
use crate::util::error::Result;

/// A server's shared state and its router, without a listener.
pub struct Server(Arc<App>, Router);

impl Server {
    /// Serves `store`, and takes pushes.
    pub fn open(store: &Path, htpasswd: Option<&Path>) -> Result<Self> {
        let options = Options {
            store: crate::store::Store::at(store),

            epirepo: Some("debian/arm64".into()),

            htpasswd: htpasswd.map(Into::into),
            writers: htpasswd.map(|_| "a".to_owned()).into_iter().collect(),
            anonymous_read: true,
            allow_push: true,

            timeout: Duration::from_secs(1),
            ..Options::default()
        };
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let log = Log::new(std::io::sink(), false);
        let app = Arc::new(assemble(options, address, &log)?);
        Ok(Self(app.clone(), router::router(app)))
    }

    pub fn read_users(htpasswd: &Path) -> Result<()> {
        super::access::Passwords::open(htpasswd).map(drop)
    }

    /// Sends one request and reads the whole response. `text` is a line `METHOD TARGET`, lines `NAME: VALUE`,
    /// an empty line and the body.
    pub async fn ask(&self, text: &str) -> Option<http::StatusCode> {
        let (head, body) = text.split_once("\n\n").unwrap_or((text, ""));
        let mut lines = head.lines();
        let (method, target) = lines.next()?.split_once(' ')?;
        let start = http::Request::builder().method(method).uri(target);
        let headers = lines.filter_map(|line| line.split_once(": "));
        let request = headers.fold(start, |request, (name, value)| request.header(name, value));
        let request = request.body(Body::from(body.to_owned())).ok()?;
        let exchange = Exchange::begin(self.0.clone(), Arc::default(), Ipv4Addr::LOCALHOST.into(), &request);
        let response = router::answer(self.1.clone(), exchange, request).await;
        let status = response.status();
        response.into_body().collect().await.ok().map(|_| status)
    }
}

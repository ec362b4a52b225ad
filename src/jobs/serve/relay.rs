//! The server's end of the channel to `record`, which sees each request first. `record` either answers it, or
//! fetches what is needed into the store. The server itself never contacts upstream.

use bytes::Bytes;
use http::request::Parts;
use http::{Method, header};
use tokio::sync::{mpsc, oneshot};

use super::snapshot::Live;
use super::{respond, urls};
use crate::recording::relay::{Asker, Question, Recording, Relayed, Request};
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;
use crate::util::wording::excerpt;

/// Sends questions to the `record` job.
pub struct Relay(pub mpsc::UnboundedSender<Question>);

impl Relay {
    /// Shows a request to `record`, and returns its answer. If it leaves the answer to the store, `live` is
    /// refreshed first, to hold what was just fetched.
    pub async fn pass(&self, live: &Live, request: &Parts, ns: Option<&str>) -> Relayed {
        let agent = respond::header(&request.headers, &header::USER_AGENT).unwrap_or_default();
        let request = Request {
            path: urls::path(request).into(),
            uri: request.uri.clone(),
            ns: ns.map(str::to_owned),
            is_head: request.method == Method::HEAD,
            asker: Asker { peer: urls::peer(request), agent: excerpt(agent, 200) },
            body: request.extensions.get::<Bytes>().cloned().unwrap_or_default(),
        };
        let content = self.ask(|reply| Question::Request(Box::new(request), reply)).await??;
        if content.is_none() {
            let live = live.clone();
            blocking(move || live.refresh()).await?;
        }
        Ok(content)
    }

    /// Asks what has been recorded so far, for the web page.
    pub async fn report(&self) -> Result<Recording> {
        self.ask(Question::Report).await?
    }

    async fn ask<T>(&self, question: impl FnOnce(oneshot::Sender<T>) -> Question) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        // If the recorder has stopped, the question is dropped with its reply sender, and the wait below
        // fails.
        let _ = self.0.send(question(reply));
        answer.await.map_err(|_| Error::failed("the recording has stopped"))
    }
}

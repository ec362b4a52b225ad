//! Hands requests to `record`, which may answer them or fill the store first.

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

pub struct Relay(pub mpsc::UnboundedSender<Question>);

impl Relay {
    /// If the store is to answer, `live` then has all that was fetched for this.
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

    pub async fn report(&self) -> Result<Recording> {
        self.ask(Question::Report).await?
    }

    async fn ask<T>(&self, question: impl FnOnce(oneshot::Sender<T>) -> Question) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        // A question that nobody takes is dropped, and so is its sender.
        let _ = self.0.send(question(reply));
        answer.await.map_err(|_| Error::failed("the recording has stopped"))
    }
}

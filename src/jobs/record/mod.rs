//! The `record` job: serves a store on the connected side, fetches whatever clients ask for, and writes it
//! into a list.
//!
//! The server hands each request over a channel to a recorder, of which each artifact kind may have one. The
//! recorders all run on one thread, and share a `RecordSession`. `desk` says for which clients they use the
//! operator's logins.

mod allow;
mod desk;
mod report;
mod session;

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};

use super::serve::{self, Log, Relay};
use crate::net::http::Client;
use crate::plan::mirrors::Mirrors;
use crate::recording::Session;
use crate::recording::relay::{Question, Recording};
use crate::util::error::{Error, Result};
use desk::{Audience, Desks};
use session::RecordSession;

pub use allow::Allowed;

/// What to record into, and where it may be fetched from.
pub struct Options {
    /// The folder of lists.
    pub folder: PathBuf,
    pub store: crate::store::Store,
    /// The mirrors from the flags, which are tried before those of the lists.
    pub mirrors: Mirrors,
    pub allowed: Allowed,
}

/// Records until SIGTERM or SIGINT, and returns what was recorded. `listening` is called with the server's
/// URL once it is ready.
pub async fn run(
    options: Options,
    mut server: serve::Options,
    client: Client,
    log: Log,
    listening: impl FnOnce(&str) -> Result<()>,
) -> Result<Recording> {
    let listener = serve::bind(&server.listen).await?;
    if !listener.is_loopback() && server.htpasswd.is_none() && options.allowed.is_open {
        return Err(Error::invalid(format!(
            "anyone who reaches {} could make it fetch from any host",
            server.listen
        ))
        .hint("add --htpasswd FILE, or name the hosts to fetch from with --allow"));
    }
    let all_sign_in = server.htpasswd.is_some() && !server.anonymous_read;
    let audience = if listener.is_loopback() || all_sign_in { Audience::Trusted } else { Audience::Anyone };
    if audience == Audience::Anyone {
        log.always(format_args!(
            "your logins, client certificates and tokens are used only for clients that sign in; see --htpasswd"
        ));
    }
    let (sender, questions) = mpsc::unbounded_channel();
    server.relay = Some(Relay(sender));
    let patience = server.stop_timeout;
    let work = async {
        let session = RecordSession::start(options, client, Arc::new(log.clone())).await?;
        let desks = Rc::new(Desks::new(session, audience));
        spawn_local(answer(desks.clone(), questions));
        let checks = spawn_local(keep_checking(desks.clone()));
        serve::run(listener, server, log.clone(), listening).await?;
        checks.abort();
        let finish = async {
            let tasks = desks.lending.session.tasks();
            tasks.close();
            tasks.wait().await;
            report::check(desks.for_anyone()).await
        };
        match serve::unless_interrupted(patience, finish).await? {
            Some(checked) => checked?,
            None => log.always(format_args!(
                "warning: stopped before all was fetched and checked; `stowage download` does the rest"
            )),
        }
        report::make(&desks).await
    };
    let recording = LocalSet::new().run_until(work).await;
    log.flush();
    recording
}

/// Answers the server's questions, each in a task of its own.
async fn answer(desks: Rc<Desks>, mut questions: mpsc::UnboundedReceiver<Question>) {
    while let Some(question) = questions.recv().await {
        let desks = desks.clone();
        // Sending a reply fails if the client has left, which is ignored.
        spawn_local(async move {
            match question {
                Question::Report(reply) => drop(reply.send(report::make(&desks).await)),
                Question::Request(request, reply) => drop(reply.send(desks.answer(*request).await)),
            }
        });
    }
}

/// Checks the recorded entries against their sources, at the start and after each new entry.
async fn keep_checking(desks: Rc<Desks>) {
    let desk = desks.for_anyone();
    loop {
        if let Err(error) = report::check(desk).await {
            desk.session.reporter.warn(&format!("the recorded entries were not checked: {error}"));
        }
        desk.session.added.notified().await;
    }
}

//! The `record` job: serves a store on the connected side, fetches whatever clients ask for, and writes it
//! into a list.
//!
//! The server hands each request over a channel to a recorder, of which each artifact kind may have one. The
//! recorders all run on one thread, and share a `RecordSession`.

mod allow;
mod batches;
mod loaded;
mod report;
mod session;

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};

use super::serve::{self, Log, Relay};
use crate::kinds;
use crate::net::http::Client;
use crate::plan::mirrors::{Mirrors, Tokens};
use crate::recording::relay::{Question, Recording};
use crate::recording::{Recorder, Session};
use crate::util::error::{Error, Result};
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
    mut options: Options,
    mut server: serve::Options,
    mut client: Client,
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
    // Either every client may use the operator's secrets, or the whole run has none. So no token, cache or shared
    // download can carry anything from one sort of client to the other.
    let all_sign_in = server.htpasswd.is_some() && !server.anonymous_read;
    if !listener.is_loopback() && !all_sign_in {
        client = client.anonymous();
        options.mirrors.tokens = Tokens::OnlyBrought(None);
        log.always(format_args!(
            "clients do not sign in, so your logins, client certificates and tokens are not used; --htpasswd lends them"
        ));
    }
    let (sender, questions) = mpsc::unbounded_channel();
    server.relay = Some(Relay(sender));
    let patience = server.stop_timeout;
    let work = async {
        let run = Rc::new(RecordSession::start(options, client, Arc::new(log.clone())).await?);
        let recorders: Rc<[_]> =
            kinds::ALL.into_iter().filter_map(|kind| kind.recorder(run.clone())).collect();
        spawn_local(answer(run.clone(), recorders.clone(), questions));
        let checks = spawn_local(keep_checking(run.clone(), recorders.clone()));
        serve::run(listener, server, log.clone(), listening).await?;
        checks.abort();
        run.batches.close();
        let finish = async {
            run.tasks().close();
            run.tasks().wait().await;
            report::check(&run, &recorders).await
        };
        match serve::unless_interrupted(patience, finish).await? {
            Some(checked) => checked?,
            None => log.always(format_args!(
                "warning: stopped before all was fetched and checked; `stowage download` does the rest"
            )),
        }
        report::make(&run, &recorders).await
    };
    let recording = LocalSet::new().run_until(work).await;
    log.flush();
    recording
}

/// Answers the server's questions, each in a task of its own.
async fn answer(
    run: Rc<RecordSession>,
    recorders: Rc<[Rc<dyn Recorder>]>,
    mut questions: mpsc::UnboundedReceiver<Question>,
) {
    while let Some(question) = questions.recv().await {
        let run = run.clone();
        let recorders = recorders.clone();
        // Sending a reply fails if the client has left, which is ignored.
        spawn_local(async move {
            match question {
                Question::Report(reply) => {
                    // Somebody is watching the page, so what was put off is done now.
                    run.batches.release();
                    let _ = reply.send(report::make(&run, &recorders).await);
                }
                Question::Request(request, reply) => {
                    run.client.revive();
                    let recorder = recorders
                        .iter()
                        .find(|recorder| request.path.split('/').nth(1) == Some(recorder.root()));
                    let _ = reply.send(match recorder {
                        Some(recorder) => recorder.clone().answer(*request).await,
                        None => Ok(None),
                    });
                }
            }
        });
    }
}

/// Checks the recorded entries against their sources, at the start and after each batch of new entries.
async fn keep_checking(run: Rc<RecordSession>, recorders: Rc<[Rc<dyn Recorder>]>) {
    loop {
        if let Err(error) = report::check(&run, &recorders).await {
            run.reporter.warn(&format!("the recorded entries were not checked: {error}"));
        }
        run.added.notified().await;
        if let Ok(known) = run.last_read().await {
            run.next_batch(&known).await;
        }
    }
}

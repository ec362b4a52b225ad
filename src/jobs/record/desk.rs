//! Keeps the clients of `record` that may use the operator's secrets apart from those that may not.
//!
//! A *secret* is a login, a client certificate, or a token in a list. A *desk* is a session with a recorder for
//! each kind. Two desks share the lists and the store, and no connection, token, cache or running download.

use std::rc::Rc;

use super::session::RecordSession;
use crate::kinds;
use crate::recording::Recorder;
use crate::recording::relay::{Relayed, Request};

/// A session and its recorders.
pub struct Desk {
    pub session: Rc<RecordSession>,
    pub recorders: Vec<Rc<dyn Recorder>>,
}

impl Desk {
    fn new(session: RecordSession) -> Self {
        let session = Rc::new(session);
        let recorders = kinds::ALL.into_iter().filter_map(|kind| kind.recorder(session.clone())).collect();
        Self { session, recorders }
    }
}

/// Who can reach the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// It listens on loopback, or every client must sign in.
    Trusted,
    /// Also clients on other hosts that have no password.
    Anyone,
}

/// The desks of one run.
pub struct Desks {
    /// The one that uses the operator's secrets.
    pub lending: Desk,
    /// For the clients that have not signed in, if the audience is [`Audience::Anyone`].
    pub anonymous: Option<Desk>,
}

impl Desks {
    pub fn new(session: RecordSession, audience: Audience) -> Self {
        let anonymous = (audience == Audience::Anyone).then(|| Desk::new(session.without_secrets()));
        Self { lending: Desk::new(session), anonymous }
    }

    /// The desk for work that any client may have caused.
    pub fn for_anyone(&self) -> &Desk {
        self.anonymous.as_ref().unwrap_or(&self.lending)
    }

    /// Hands a request to its kind's recorder, at the desk that its client may use.
    pub async fn answer(&self, request: Request) -> Relayed {
        self.lending.session.client.revive();
        let desk = if request.is_signed_in { &self.lending } else { self.for_anyone() };
        let root = request.path.split('/').nth(1);
        match desk.recorders.iter().find(|recorder| root == Some(recorder.root())) {
            Some(recorder) => recorder.clone().answer(request).await,
            None => Ok(None),
        }
    }
}

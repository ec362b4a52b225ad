//! The interface between `stowage record` and the kinds. The job implements [`Session`], and each kind that
//! can be recorded implements [`Recorder`].

pub mod flights;
pub mod guess;
pub mod relay;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use http::StatusCode;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tokio_util::task::TaskTracker;

use crate::check::needs::Needs;
use crate::fetch::outcome::{Outcome, Status};
use crate::lock::document::Lock;
use crate::model::platform::Arch;
use crate::model::reference::{is_host, with_port};
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Failure};
use crate::net::http::Client;
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::recording::relay::{Recording, Relayed, Request};
use crate::routes::Refusal;
use crate::store::{View, Writer};
use crate::util::error::{Error, Origin, Result};
use crate::util::wording::excerpt;

/// The component that entries are recorded in, and the stem of its file.
pub const COMPONENT: &str = "recorded";

/// The section of the list and the lock that gets most entries. See [`Session::add_images`].
pub const IMAGES: &str = "images";

/// Answers one kind's requests from upstream, and records what is pulled.
pub trait Recorder {
    /// The first segment of its paths.
    fn root(&self) -> &'static str;

    fn answer(self: Rc<Self>, request: Request) -> LocalBoxFuture<'static, Relayed>;

    /// Copies into `into` the wants of this kind in `recorded` that still have to be checked at their source,
    /// because neither the lock nor an earlier outcome says whether they exist.
    fn add_doubtful(
        &self,
        known: &Known,
        recorded: &Plan,
        is_settled: &dyn Fn(String, Arch) -> bool,
        into: &mut Plan,
    );

    /// Adds to the report the listed names that no client pulled, and the names that clients only probed for.
    fn remark(&self, known: &Known, recording: &mut Recording);
}

/// One run of `record`.
pub trait Session {
    fn writer(&self) -> &Writer;

    /// Work that the run finishes before it ends.
    fn tasks(&self) -> &TaskTracker;

    /// The lists, the lock and the store. They are read again whenever one of their files has changed.
    fn known(&self) -> LocalBoxFuture<'_, Result<Rc<Known>>>;

    /// Like [`Session::known`], but nothing is read again for the sake of what [`Session::add_images`] and
    /// [`Session::pin_images`] have written. Those entries are in [`Known::added`], and those pins are left out.
    fn last_read(&self) -> LocalBoxFuture<'_, Result<Rc<Known>>>;

    /// Returns when it is time for work that no client waits for, and that is cheaper in a batch.
    fn next_batch(&self, known: &Known) -> LocalBoxFuture<'_, ()>;

    /// The HTTP client for a name at `host`. The guard limits which addresses it may reach, unless a person
    /// has listed the name (`by_hand`).
    fn client(&self, known: &Known, host: &str, by_hand: bool) -> Client;

    /// The plan that the lists would give if they had these entries. Nothing is written.
    fn draft(&self, entries: Vec<NewEntry>) -> LocalBoxFuture<'_, Result<Plan>>;

    /// Writes the entries that the file does not have yet, and syncs it.
    fn add(&self, entries: Vec<NewEntry>) -> LocalBoxFuture<'_, Result<()>>;

    /// Like [`Session::add`], for entries under `images:`. The other entries are not parsed or planned again.
    fn add_images(&self, entries: Vec<NewEntry>) -> LocalBoxFuture<'_, Result<()>>;

    /// Gives each image in `pins` its pin, unless the lock file has one, and syncs that file.
    fn pin_images(&self, pins: Lock) -> LocalBoxFuture<'_, Result<()>>;

    /// Runs `download`.
    fn download(&self, plan: Plan, client: Client) -> LocalBoxFuture<'_, Result<Vec<Outcome>>>;
}

/// The lists, the lock and the store, at one moment.
pub struct Known {
    pub needs: Needs,
    pub view: View,
    /// How many names the lists or the store have, whichever is more.
    pub size: usize,
    /// What [`Session::add_images`] has written since that moment, with one plan for each call.
    pub added: RefCell<Vec<Plan>>,
}

/// One line of the recorded list.
#[derive(Clone, Debug, PartialEq)]
pub struct NewEntry {
    /// The key of a component that it goes under.
    pub section: &'static str,
    /// The entry as it is written: a string, or a mapping.
    pub value: Value,
    pub comment: Option<String>,
    /// Set if this entry replaces a short entry that consists of its first value alone. It asks for all that
    /// the short entry does, and more.
    pub extends: bool,
}

impl NewEntry {
    pub fn new(section: &'static str, value: impl Into<Value>) -> Self {
        Self { section, value: value.into(), comment: None, extends: false }
    }

    /// Its values, by which entries are compared and sorted.
    pub fn words(&self) -> Vec<String> {
        fn of(value: &Value) -> Vec<String> {
            match value {
                Value::Object(keys) => keys.values().flat_map(of).collect(),
                Value::Array(items) => items.iter().flat_map(of).collect(),
                Value::String(text) => vec![text.clone()],
                other => vec![other.to_string()],
            }
        }
        of(&self.value)
    }
}

/// One want of `item` for each architecture, for an item that no list has yet.
pub fn wants<T: Clone>(item: &T, arches: impl IntoIterator<Item = Arch>) -> Vec<Want<T>> {
    let components = BTreeSet::from([COMPONENT.to_owned()]);
    let origin = Origin::new(COMPONENT, 0);
    let want = |arch| Want {
        item: item.clone(),
        arch,
        components: components.clone(),
        origin: origin.clone(),
        only: None,
    };
    BTreeSet::from_iter(arches).into_iter().map(want).collect()
}

/// Whether the want comes only from lists that people write, and not from the recorded list.
pub fn is_by_hand<T>(want: &Want<T>) -> bool {
    !want.components.contains(COMPONENT)
}

/// Fails if every outcome is a failure.
pub fn any_had(outcomes: &[Outcome]) -> Result<(), Failure> {
    match outcomes.iter().all(|outcome| outcome.status == Status::Failed) {
        true => Err(outcomes.iter().find_map(|outcome| outcome.failure.clone()).unwrap_or_default()),
        false => Ok(()),
    }
}

/// The upstream URL that a client means by `<host>/<path>?<query>`. Its scheme is HTTPS, unless a mirror's
/// prefix or `--plain-http` says otherwise, or the server is on loopback and has no TLS.
pub async fn upstream_url(session: &dyn Session, known: &Known, target: &str) -> Result<HttpUrl, Refusal> {
    let (host, rest) = target.split_at(target.find(['/', '?']).unwrap_or(target.len()));
    let rest = rest.strip_prefix('/').unwrap_or(rest);
    let host = with_port(&percent_decode_str(host).decode_utf8_lossy().to_ascii_lowercase());
    let path = percent_decode_str(rest.split('?').next().unwrap_or_default()).decode_utf8_lossy();
    // A list would take `${` for a variable, and a URL's dots would lead elsewhere.
    if !is_host(&host)
        || rest.contains("${")
        || path.split(['/', '\\']).any(|step| matches!(step, "." | ".."))
    {
        return Err(Refusal::miss(format!(
            "{} does not name a URL that can be recorded",
            excerpt(target, 300)
        )));
    }
    let with = |scheme: &str| format!("{scheme}://{host}/{rest}").parse::<HttpUrl>();
    let secure = with("https")?;
    let plain = with("http")?;
    let mirrors = &known.needs.plan.mirrors;
    if mirrors.name_url(&secure) || mirrors.name_url(&plain) {
        return Ok(if mirrors.name_url(&secure) { secure } else { plain });
    }
    let base = session.client(known, &host, false).registry_url(&host).await?;
    Ok(with(base.expose().scheme())?)
}

/// What upstream lacks is a 404, as it would be behind the air gap. Other failures get other statuses, since
/// a later try may succeed.
impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let is = |wanted: fn(Cause) -> bool| failure.causes().any(wanted);
        // Upstream lacks it only if some source said so, and no other failed in a way that may pass.
        let lacks =
            failure.attempts.iter().any(|attempt| attempt.fault.is_absent()) && failure.settled().is_ok();
        let (status, code) = match () {
            () if is(|cause| cause == Cause::Local) => (StatusCode::INTERNAL_SERVER_ERROR, "UNKNOWN"),
            () if is(|cause| matches!(cause, Cause::WrongBytes(_))) => (StatusCode::BAD_GATEWAY, "UNKNOWN"),
            () if lacks || failure.causes().next().is_none() => (StatusCode::NOT_FOUND, "MANIFEST_UNKNOWN"),
            () if is(|cause| cause == Cause::Forbidden) => (StatusCode::FORBIDDEN, "DENIED"),
            () => (StatusCode::BAD_GATEWAY, "UNKNOWN"),
        };
        let message = Self::from(Error::from(failure)).message.replace("\n  ", "; ");
        Self::new(status, code, crate::util::harmless::redact(&message))
    }
}

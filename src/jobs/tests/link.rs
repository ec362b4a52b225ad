//! The network and the clock of a process whose store is in the simulated bucket.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use object_store::aws::AmazonS3Builder;
use object_store::client::{HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService};
use object_store::{BackoffConfig, RetryConfig};

use super::scheduler::Time;
use super::world::{Fate, Process, World};
use crate::store::tests::{Address, Chore, Connection, Machine, Patience};
use crate::util::error::Result;

/// One process's network link to the simulated bucket.
#[derive(Clone)]
pub struct Link {
    process: Arc<Process>,
    /// What a killed process has slept, which takes no simulated time.
    slept_dead: Arc<AtomicU64>,
    chores: Arc<Mutex<Vec<Weak<Chore>>>>,
}

impl Link {
    pub fn new(process: Arc<Process>) -> Self {
        Self { process, slept_dead: Arc::default(), chores: Arc::default() }
    }

    /// Whether the service takes a delete now, and carries it out only once a reader has finished. Its sender
    /// gives up meanwhile.
    fn is_held_up(&self, request: &Request<Vec<u8>>, fate: Fate) -> bool {
        let world = self.process.world.clone();
        let now = world.scheduler.now();
        let path = request.uri().path();
        let is_there = world.with_files(|files| files.read(path.trim_start_matches("/bucket/")).is_some());
        let mut being_read = world.being_read.lock().unwrap();
        if fate == Fate::AnswerLost && is_there && world.some_time(2) == 0 {
            let until = being_read.entry(path.into()).or_default();
            *until = (*until).max(now + world.some_time(300_000));
        }
        if being_read.get(path).is_none_or(|until| *until <= now) {
            return false;
        }
        drop(being_read);
        world.count("deletes that were held up");
        let run = self.process.run.load(Relaxed);
        deliver_after_readers(world, run, request.clone(), now);
        self.process.wait(20_000);
        true
    }

    fn send(&self, request: Request<Vec<u8>>) -> Option<Response<Vec<u8>>> {
        let process = &self.process;
        let _alone = process.calling.lock().unwrap();
        let run = process.run.load(Relaxed);
        let is_commit = request.method() == Method::PUT && request.uri().path().ends_with("/index.json");
        let fate = process.before_call(is_commit || deletes_blob(&request));
        if deletes_blob(&request) && fate != Fate::RequestLost && self.is_held_up(&request, fate) {
            return None;
        }
        match fate {
            Fate::Works => return Some(deliver(&process.world, run, &request)),
            Fate::RequestLost => {}
            Fate::AnswerLost => {
                if deliver(&process.world, run, &request).status().is_success() && is_commit {
                    process.world.count("commits whose answer was lost");
                }
            }
            Fate::KilledAfter => {
                deliver(&process.world, run, &request);
                process.kill();
            }
            Fate::Late(delay) => {
                let world = process.world.clone();
                process.world.scheduler.later(delay, move || {
                    let now = world.scheduler.now();
                    deliver_after_readers(world, run, request, now);
                });
            }
        }
        None
    }
}

fn deletes_blob(request: &Request<Vec<u8>>) -> bool {
    request.method() == Method::DELETE && request.uri().path().contains("/blobs/")
}

fn deliver(world: &World, run: usize, request: &Request<Vec<u8>>) -> Response<Vec<u8>> {
    deliver_as_of(world, run, request, world.scheduler.now())
}

/// Carries out a request that arrived at `time`, and whose answer nobody reads. A delete waits until the blob
/// has no reader, including readers that come while it waits.
fn deliver_after_readers(world: Arc<World>, run: usize, request: Request<Vec<u8>>, time: Time) {
    let now = world.scheduler.now();
    let read_until = world.being_read.lock().unwrap().get(request.uri().path()).copied();
    match read_until.filter(|until| deletes_blob(&request) && *until > now) {
        Some(until) => {
            let delay = until - now + world.some_time(3_000);
            world.clone().scheduler.later(delay, move || deliver_after_readers(world, run, request, time));
        }
        None => drop(deliver_as_of(&world, run, &request, time)),
    }
}

/// Carries out a request that arrived at `time`.
fn deliver_as_of(world: &World, run: usize, request: &Request<Vec<u8>>, time: Time) -> Response<Vec<u8>> {
    let answer = world.bucket.as_ref().unwrap().lock().unwrap().answer(request, time);
    if deletes_blob(request) {
        let path = request.uri().path();
        let now = world.scheduler.now();
        let status = answer.status();
        world.oracle().log.push(format!("run {run} deletes {path}: taken at {time}, {status} at {now}"));
    }
    if deletes_blob(request) && answer.status() == 403 {
        world.count("deletes that came too late");
    }
    if !request.method().is_safe() && !request.uri().path().contains("/locks/") {
        world.judge(run);
    }
    answer
}

impl std::fmt::Debug for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Link")
    }
}

#[async_trait::async_trait]
impl HttpService for Link {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes().to_vec();
        let reset = || HttpError::new(HttpErrorKind::Interrupted, std::io::Error::other("a simulated reset"));
        Ok(self.send(Request::from_parts(head, body)).ok_or_else(reset)?.map(Into::into))
    }
}

impl Machine for Link {
    /// The library's own pauses between attempts are by the real clock, so it makes few and short ones.
    fn connect(&self, address: &Address, patience: Patience) -> Result<Connection> {
        let instant = Duration::from_nanos(1);
        let backoff = BackoffConfig { init_backoff: instant, max_backoff: instant, base: 2.0 };
        let settings = AmazonS3Builder::new()
            .with_endpoint("https://s3.invalid")
            .with_bucket_name(&address.bucket)
            .with_access_key_id("key")
            .with_secret_access_key("secret")
            .with_retry(RetryConfig { backoff, max_retries: 3, retry_timeout: Duration::MAX });
        Ok(Connection::new(settings, HttpClient::new(self.clone()), patience.retry).unwrap())
    }

    fn work_folder(&self, _: &Address) -> PathBuf {
        self.process.world.folder.join(format!("host-{}", self.process.host))
    }

    fn elapsed(&self) -> Duration {
        Duration::from_millis(self.process.world.scheduler.now() + self.slept_dead.load(Relaxed))
    }

    /// It sleeps for longer than it was asked to, as any machine may. That saves most of the polling.
    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()> {
        let _alone = self.process.calling.lock().unwrap();
        let millis = 4 * time.as_millis() as u64;
        self.process.wait(millis);
        if self.process.is_killed.load(Relaxed) {
            self.slept_dead.fetch_add(millis, Relaxed);
        }
        let is_long = millis >= 1_000;
        let chores =
            Vec::from_iter(self.chores.lock().unwrap().iter().filter(|_| is_long).filter_map(Weak::upgrade));
        Box::pin(async move {
            for chore in chores {
                chore().await;
            }
        })
    }

    /// Chores are done only after a long sleep, so leases are lost far more often than on a real machine.
    fn repeat(&self, _: Duration, chore: Weak<Chore>) -> Option<tokio::task::JoinHandle<()>> {
        self.chores.lock().unwrap().push(chore);
        None
    }

    fn requests_at_once(&self) -> usize {
        1
    }
}

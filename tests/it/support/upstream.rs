//! A registry and file server on loopback, whose every answer a test can spoil.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, RwLock};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::image::{Image, digest};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Decoded.
    pub path: String,
    /// Decoded.
    pub query: String,
    /// With names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub at: Instant,
}

impl Request {
    /// Empty if it was not sent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

/// How a reply goes out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Pace {
    #[default]
    Whole,
    /// The connection closes after this much of the body.
    Cut(usize),
    /// This much of the body, and then nothing.
    Stall(usize),
    /// This much of the body, and then ten bytes a second.
    Trickle(usize),
    /// Not even the headers.
    Silent,
    /// Not even the headers, and the connection is reset.
    Reset,
    /// Bytes a second.
    Rate(usize),
    /// With no `Content-Length`: the body ends when the connection closes.
    Unsized,
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: Bytes,
    pub pace: Pace,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Bytes>) -> Self {
        Self { status, body: body.into(), ..Self::default() }
    }

    /// In the distribution spec's form.
    pub fn error(status: u16, code: &str, message: &str) -> Self {
        Self::new(status, serde_json::json!({"errors": [{"code": code, "message": message}]}).to_string())
    }

    pub fn redirect(url: &str) -> Self {
        Self::new(307, "").with("location", url)
    }

    /// `name` is in lower case.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    pub fn paced(self, pace: Pace) -> Self {
        Self { pace, ..self }
    }

    /// The part of it that the request asks for.
    pub fn ranged(self, request: &Request) -> Self {
        let current =
            request.headers.get("if-range").is_none_or(|etag| Some(etag) == self.headers.get("etag"));
        let range = request.header("range").strip_prefix("bytes=").and_then(|range| range.split_once('-'));
        let Some((start, last)) = range.filter(|_| current && self.status == 200) else { return self };
        let total = self.body.len();
        let start = start.parse().unwrap_or(0);
        let end = last.parse().map_or(total, |last: usize| total.min(last + 1));
        if start >= total {
            return Reply::new(416, "");
        }
        Reply { status: 206, body: self.body.slice(start..end), ..self }
            .with("content-range", &format!("bytes {start}-{}/{total}", end - 1))
    }

    /// The same, with one bit of the body changed.
    pub fn flipped(self) -> Self {
        let mut body = self.body.to_vec();
        if let Some(byte) = body.last_mut() {
            *byte ^= 1;
        }
        Self { body: body.into(), ..self }
    }
}

type Handler = Box<dyn Fn(&Request) -> Reply + Send + Sync>;
type Fault = Arc<dyn Fn(&Request, Reply) -> Reply + Send + Sync>;

#[derive(Default)]
struct State {
    content: RwLock<BTreeMap<String, Reply>>,
    /// Answers in place of `content`.
    handler: OnceLock<Handler>,
    faults: RwLock<Vec<Fault>>,
    requests: Mutex<Vec<Request>>,
    stopped: AtomicBool,
}

pub struct Upstream {
    address: SocketAddr,
    state: Arc<State>,
}

/// A loopback address at which nothing listens: port 1 is never handed out.
pub const DEAD_HOST: &str = "127.0.0.1:1";

impl Upstream {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let upstream = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        upstream.put("/v2/", "{}");
        let state = upstream.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.stopped.load(SeqCst)) {
                let state = state.clone();
                std::thread::spawn(move || converse(&state, stream));
            }
        });
        upstream
    }

    /// `127.0.0.1:PORT`
    pub fn host(&self) -> String {
        self.address.to_string()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Serves a file, and gives its URL.
    pub fn put(&self, path: &str, body: impl Into<Bytes>) -> String {
        self.answer(path, Reply::new(200, body));
        self.url(path)
    }

    pub fn answer(&self, path: &str, reply: Reply) {
        self.state.content.write().unwrap().insert(path.into(), reply);
    }

    pub fn handle(&self, handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        assert!(self.state.handler.set(Box::new(handler)).is_ok());
    }

    /// Serves an image as `repository:tag`, and gives its full reference.
    pub fn push(&self, name: &str, image: &Image) -> String {
        let (repository, tag) = name.split_once(':').unwrap();
        self.answer(&format!("/v2/{repository}/manifests/{tag}"), self.push_untagged(repository, image));
        format!("{}/{name}", self.address)
    }

    pub fn push_untagged(&self, repository: &str, image: &Image) -> Reply {
        for child in &image.children {
            self.push_untagged(repository, child);
        }
        let listed =
            [&image.json["config"]].into_iter().chain(image.json["layers"].as_array().into_iter().flatten());
        for (blob, listed) in image.blobs.iter().zip(listed) {
            let name = listed["digest"].as_str().map_or_else(|| digest(blob), str::to_owned);
            self.put(&format!("/v2/{repository}/blobs/{name}"), blob.clone());
        }
        let reply = Reply::new(200, image.raw())
            .with("content-type", image.media_type)
            .with("docker-content-digest", &image.digest());
        self.answer(&format!("/v2/{repository}/manifests/{}", image.digest()), reply.clone());
        reply
    }

    /// Stops serving every path that has `part` in it.
    pub fn remove(&self, part: &str) {
        self.state.content.write().unwrap().retain(|path, _| !path.contains(part));
    }

    /// Lets `fault` change the reply to each request whose path has `part` in it.
    pub fn spoil(&self, part: &str, fault: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static) {
        let part = part.to_owned();
        let matching = move |request: &Request, reply| {
            if request.path.contains(&part) { fault(request, reply) } else { reply }
        };
        self.state.faults.write().unwrap().push(Arc::new(matching));
    }

    /// Like [`Upstream::spoil`], for the first `times` such requests.
    pub fn spoil_first(
        &self,
        times: usize,
        part: &str,
        fault: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static,
    ) {
        let seen = AtomicUsize::new(0);
        self.spoil(
            part,
            move |request, reply| {
                if seen.fetch_add(1, SeqCst) < times { fault(request, reply) } else { reply }
            },
        );
    }

    /// Ends all faults.
    pub fn mend(&self) {
        self.state.faults.write().unwrap().clear();
    }

    /// The requests so far whose path has `part` in it.
    pub fn requests(&self, part: &str) -> Vec<Request> {
        self.state
            .requests
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.path.contains(part))
            .cloned()
            .collect()
    }

    pub fn forget_requests(&self) {
        self.state.requests.lock().unwrap().clear();
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

fn converse(state: &State, mut stream: TcpStream) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    // A TLS greeting starts with byte 22. This answer to it sends clients to plain HTTP at once.
    if *reader.fill_buf().ok()?.first()? == 22 {
        return stream.write_all(b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\n").ok();
    }
    while !state.stopped.load(SeqCst) {
        let request = read_request(&mut reader)?;
        state.requests.lock().unwrap().push(request.clone());
        let faults = state.faults.read().unwrap().clone();
        let reply = faults.iter().fold(look_up(state, &request), |reply, fault| fault(&request, reply));
        send(&mut stream, &request, reply)?;
    }
    None
}

fn read_request(reader: &mut impl BufRead) -> Option<Request> {
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let (method, target) = first.rsplit_once(' ')?.0.split_once(' ')?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let header = |line: String| {
        line.split_once(':').map(|(name, value)| (name.to_ascii_lowercase(), value.trim().to_owned()))
    };
    let headers: BTreeMap<String, String> = lines.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    let decode = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some(Request {
        method: method.into(),
        path: decode(path),
        query: decode(query),
        headers,
        body,
        at: Instant::now(),
    })
}

fn look_up(state: &State, request: &Request) -> Reply {
    if let Some(handler) = state.handler.get() {
        return handler(request);
    }
    let content = state.content.read().unwrap();
    let Some(reply) = content.get(&request.path).cloned() else {
        let Some(prefix) =
            request.path.strip_suffix("/tags/list").map(|repository| format!("{repository}/manifests/"))
        else {
            return Reply::error(404, "NAME_UNKNOWN", "not here");
        };
        let tags =
            content.keys().filter_map(|path| path.strip_prefix(&prefix)).filter(|tag| !tag.contains(':'));
        return Reply::new(200, serde_json::json!({"tags": Vec::from_iter(tags)}).to_string());
    };
    reply.ranged(request)
}

/// `None` ends the connection.
fn send(stream: &mut TcpStream, request: &Request, reply: Reply) -> Option<()> {
    let wait_for_close = |stream: &mut TcpStream| stream.read(&mut [0]).ok().and(None);
    if reply.pace == Pace::Silent {
        return wait_for_close(stream);
    }
    if reply.pace == Pace::Reset {
        return rustix::net::sockopt::set_socket_linger(stream, Some(Duration::ZERO)).ok().and(None);
    }
    let mut headers = reply.headers;
    if reply.pace != Pace::Unsized {
        headers.entry("content-length".into()).or_insert(reply.body.len().to_string());
    }
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    stream.write_all(format!("HTTP/1.1 {} Reply\r\n{headers}\r\n", reply.status).as_bytes()).ok()?;
    let body = if request.method == "HEAD" { &[] } else { &reply.body[..] };
    let paced = |stream: &mut TcpStream, body: &[u8], rate: usize| {
        let start = Instant::now();
        let step = (rate / 100).max(1);
        body.chunks(step).enumerate().try_for_each(|(n, chunk)| {
            std::thread::sleep(
                Duration::from_secs_f64((n * step) as f64 / rate as f64).saturating_sub(start.elapsed()),
            );
            stream.write_all(chunk).ok()
        })
    };
    match reply.pace {
        Pace::Cut(n) if n < body.len() => stream.write_all(&body[..n]).ok().and(None),
        Pace::Stall(n) if n < body.len() => {
            stream.write_all(&body[..n]).ok().and_then(|()| wait_for_close(stream))
        }
        Pace::Trickle(n) if n < body.len() => {
            stream.write_all(&body[..n]).ok().and_then(|()| paced(stream, &body[n..], 10))
        }
        Pace::Rate(rate) => paced(stream, body, rate),
        Pace::Unsized => stream.write_all(body).ok().and(None),
        _ => stream.write_all(body).ok(),
    }
}

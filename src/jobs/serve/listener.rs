//! The server's accept loop. It does the TLS handshake, cuts off connections that stall, and lets the rest
//! finish when the server stops.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::exchange::{Activity, Exchange};
use super::router;
use super::state::App;
use crate::util::error::{Error, Result};

/// The most that a request's line and headers may take.
const HEAD_LIMIT: usize = 32 << 10;
/// The most requests that one HTTP/2 connection may have open at once.
const STREAMS: u32 = 128;
/// How long a new connection may take to send its first request, once the server is stopping.
const GRACE: Duration = Duration::from_secs(1);
const HANDSHAKE: Duration = Duration::from_secs(30);
/// The answer to plain HTTP on a TLS port. Clients look for these exact words, which Go's server uses.
const NOT_TLS: &[u8] = b"HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n";

/// Opens the port that `--listen` names, and raises the limit on open files.
pub async fn bind(listen: &str) -> Result<TcpListener> {
    let limit = getrlimit(Resource::Nofile);
    // Each transfer takes two descriptors, and the usual soft limit is 1024.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });

    let spelled = match listen.strip_prefix(':').unwrap_or(listen).parse::<u16>() {
        Ok(port) => format!("0.0.0.0:{port}"),
        Err(_) => listen.to_owned(),
    };
    let found =
        tokio::net::lookup_host(spelled).await.ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    let address = found.ok_or_else(|| {
        Error::invalid(format!("--listen: `{listen}` is not an address"))
            .hint("write it as 0.0.0.0:5000 or [::]:5000")
    })?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
    let listener = socket.and_then(|socket| {
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    });
    listener.map_err(|cause| {
        Error::failed(format!("cannot listen on {address}: {cause}"))
            .hint("choose another address with --listen")
    })
}

/// Serves all the connections of one server.
#[derive(Clone)]
pub struct Connections {
    app: Arc<App>,
    router: Router,
    http: Arc<Builder<TokioExecutor>>,
    /// How long a client may make no progress before it is cut off.
    patience: Duration,
    /// Each connection holds a receiver, so the sender also tells when all have ended.
    stop: watch::Sender<bool>,
}

impl Connections {
    pub fn new(app: Arc<App>, patience: Duration) -> Self {
        let mut http = Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(HEAD_LIMIT);
        http.http2().max_concurrent_streams(STREAMS).max_header_list_size(HEAD_LIMIT as u32);
        http.http2().max_send_buf_size(64 << 10);
        let router = router::router(app.clone());
        Self { app, router, http: Arc::new(http), patience, stop: watch::Sender::new(false) }
    }

    /// Accepts connections until the future `until` completes, and then closes the port.
    pub async fn accept(&self, listener: TcpListener, until: impl Future<Output = ()>) {
        let mut until = pin!(until);
        let mut warned: Option<Instant> = None;
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                () = &mut until => break,
            };
            match accepted {
                Ok((stream, peer)) => self.spawn(stream, peer),
                Err(cause) if cause.kind() == ErrorKind::ConnectionAborted => {}
                Err(cause) => {
                    if warned.is_none_or(|at| at.elapsed() > Duration::from_secs(60)) {
                        warned = Some(Instant::now());
                        self.app.log.warn(&Error::failed(format!("cannot accept: {cause}")), "clients wait");
                    }
                    sleep(Duration::from_millis(50)).await;
                }
            }
        }
        // Serve the connections that the kernel has queued already, since closing would reset them.
        let Ok(listener) = listener.into_std() else { return };
        while let Ok((stream, peer)) = listener.accept() {
            if let Ok(stream) = stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)) {
                self.spawn(stream, peer);
            }
        }
    }

    /// Tells all connections to stop, and waits until the requests under way have been answered in full.
    pub async fn drain(&self) {
        self.stop.send_replace(true);
        self.stop.closed().await;
    }

    fn spawn(&self, stream: TcpStream, peer: SocketAddr) {
        let this = self.clone();
        let stop = self.stop.subscribe();
        let _ = stream.set_nodelay(true);
        tokio::spawn(async move {
            this.app.metrics.connections.inc();
            this.open(stream, peer.ip().to_canonical(), stop).await;
            this.app.metrics.connections.dec();
        });
    }

    async fn open(&self, stream: TcpStream, peer: IpAddr, stop: watch::Receiver<bool>) {
        if self.app.tls.is_none() {
            return Box::pin(self.serve(stream, peer, stop)).await;
        }
        if let Ok(Some(stream)) =
            timeout(self.patience.min(HANDSHAKE), self.handshake(stream, peer, stop.clone())).await
        {
            Box::pin(self.serve(stream, peer, stop)).await;
        }
    }

    async fn handshake(
        &self,
        mut stream: TcpStream,
        peer: IpAddr,
        mut stop: watch::Receiver<bool>,
    ) -> Option<TlsStream<TcpStream>> {
        let mut first = [0];
        tokio::select! {
            // A load balancer's health check connects and leaves without sending anything. That is not
            // logged.
            read = stream.peek(&mut first) => read.ok().filter(|read| *read > 0)?,
            () = stop.changed().then(|_| sleep(GRACE)) => return None,
        };
        // An HTTP request starts with its method, such as `GET`, and a TLS handshake with the byte 0x16.
        if first[0].is_ascii_uppercase() {
            self.app.log.note(format_args!("{peer} sent plain HTTP to this HTTPS port"));
            let _request = stream.read(&mut vec![0; HEAD_LIMIT]).await;
            let _ = stream.write_all(NOT_TLS).await;
            return None;
        }
        let acceptor = TlsAcceptor::from(self.app.tls.as_ref()?.1.load().config.clone());
        let accepted = Box::pin(acceptor.accept(stream)).await;
        accepted
            .inspect_err(|cause| self.app.log.note(format_args!("{peer} TLS handshake failed: {cause}")))
            .ok()
    }

    /// Speaks HTTP on one connection until it closes, stalls, or has finished after the server was told to
    /// stop.
    async fn serve<S>(&self, stream: S, peer: IpAddr, mut stop: watch::Receiver<bool>)
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let activity = Arc::new(Activity::default());
        let service = hyper::service::service_fn(|mut request: http::Request<Incoming>| {
            request.extensions_mut().insert(peer);
            let exchange = Exchange::begin(self.app.clone(), activity.clone(), peer, &request);
            router::answer(self.router.clone(), exchange, request.map(Body::new)).map(Ok::<_, Infallible>)
        });
        let mut connection = pin!(self.http.serve_connection(TokioIo::new(stream), service));
        let mut stalled = pin!(stalled(&activity, self.patience));
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = &mut stalled => {
                connection.as_mut().graceful_shutdown();
                let _ = timeout(GRACE, connection).await;
                return;
            }
            _ = stop.changed() => {}
        }
        // The server is stopping. A connection that has sent no request yet gets a moment to send one.
        if activity.steps.load(Relaxed) == 0 && timeout(GRACE, &mut connection).await.is_ok() {
            return;
        }
        connection.as_mut().graceful_shutdown();
        tokio::select! {
            _ = connection => {}
            () = stalled => {}
        }
    }
}

/// Completes once the client has made no progress for `patience`, while no request was waiting for the
/// server.
async fn stalled(activity: &Activity, patience: Duration) {
    const LOOKS: u32 = 4;
    let mut steps = 0;
    let mut still = 0;
    while still < LOOKS {
        sleep(patience / LOOKS).await;
        let before = std::mem::replace(&mut steps, activity.steps.load(Relaxed));
        still = if before == steps && activity.working.load(Relaxed) == 0 { still + 1 } else { 0 };
    }
}

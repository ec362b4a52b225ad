//! A client for one call of the CRI, the gRPC service through which a kubelet uses its container runtime.
//!
//! A call is one HTTP/2 request over the runtime's Unix socket. Its result is in the `grpc-status` trailer.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::{TokioExecutor, TokioIo};

use crate::util::runtime::Runner;

/// gRPC's status for a service that the server does not have.
const UNIMPLEMENTED: &str = "12";
const MAX_ANSWER: usize = 1 << 20;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The socket gave no answer in gRPC.
    #[error("{0}")]
    Silent(String),
    #[error("the runtime has no CRI: {0}")]
    NoCri(String),
    /// The runtime's own error.
    #[error("{0}")]
    Refused(String),
}

/// Asks the runtime for something harmless, to see that it has the CRI's image service.
pub fn greet(socket: &Path, limit: Duration) -> Result<(), Failure> {
    call(socket, "ImageFsInfo", &[], limit)
}

/// Has the runtime pull `image`, as for a pod with no pull secret. It asks a registry even if it has the image.
pub fn pull(socket: &Path, image: &str, limit: Duration) -> Result<(), Failure> {
    // PullImageRequest { image: ImageSpec { image } }
    call(socket, "PullImage", &first_field(&first_field(image.as_bytes())), limit)
}

/// A protobuf message whose field 1 is `value`.
fn first_field(value: &[u8]) -> Vec<u8> {
    let mut message = vec![0x0a];
    let mut length = value.len();
    while length >= 0x80 {
        message.push((length & 0x7f) as u8 | 0x80);
        length >>= 7;
    }
    message.push(length as u8);
    message.extend(value);
    message
}

fn call(socket: &Path, method: &str, message: &[u8], limit: Duration) -> Result<(), Failure> {
    let runtime = Runner::on_this_thread().map_err(|cause| Failure::Silent(cause.to_string()))?;
    let headers = runtime
        .block_on(async { tokio::time::timeout(limit, exchange(socket, method, message)).await })
        .map_err(|_| Failure::Silent(format!("no answer in {} seconds", limit.as_secs())))?
        .map_err(|cause| Failure::Silent(cause.to_string()))?;
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let said = percent_encoding::percent_decode_str(header("grpc-message").unwrap_or_default());
    let said = said.decode_utf8_lossy().into_owned();
    match header("grpc-status") {
        Some("0") => Ok(()),
        Some(UNIMPLEMENTED) => Err(Failure::NoCri(said)),
        Some(_) => Err(Failure::Refused(said)),
        None => Err(Failure::Silent("the answer is not gRPC".into())),
    }
}

/// Sends the request, and returns the answer's headers together with its trailers.
async fn exchange(
    socket: &Path,
    method: &str,
    message: &[u8],
) -> Result<http::HeaderMap, Box<dyn std::error::Error + Send + Sync>> {
    // The first byte says that the message is not compressed.
    let frame = [&[0][..], &u32::try_from(message.len())?.to_be_bytes()[..], message].concat();
    let request = http::Request::post(format!("http://localhost/runtime.v1.ImageService/{method}"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(Full::new(Bytes::from(frame)))?;
    let stream = TokioIo::new(tokio::net::UnixStream::connect(socket).await?);
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await?;
    tokio::spawn(connection);
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, MAX_ANSWER).collect().await?;
    let mut headers = head.headers;
    headers.extend(body.trailers().cloned().unwrap_or_default());
    Ok(headers)
}

//! Puts a verified file into the bucket, in parts if it is large, and clears uploads that never ended.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::client::HttpRequestBody;
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::signer::{Method, SignedUrlOptions, Signer};
use tokio::sync::Semaphore;

use super::refusal::{self, texts};
use super::service::Service;
use super::signed;
use crate::store::backend::BLOBS;
use crate::util::error::{IoContext, Result};

const MIB: u64 = 1 << 20;
const PART: u64 = 8 * MIB;
/// S3's limit.
const MAX_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;
/// What all uploads together hold in memory, in MiB.
const MEMORY: u64 = 64;

/// One permit for each MiB of [`MEMORY`]. A part holds its permits until it has been sent.
static ROOM: Semaphore = Semaphore::const_new(MEMORY as usize);

/// Uploads the file at `path` as the object `name`, and returns its size.
pub async fn upload(service: &Service, name: &str, path: &Path) -> Result<u64> {
    let file = File::open(path).doing("read", path)?;
    let size = file.metadata().doing("read", path)?.len();
    let part = PART.max(size.div_ceil(MAX_PARTS));
    let read = async |start: u64| {
        let length = part.min(size - start);
        let room = ROOM.acquire_many(length.div_ceil(MIB).clamp(1, MEMORY) as u32).await;
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, start).doing("read", path).map(|()| (bytes, room))
    };
    if size <= part {
        let (bytes, _room) = read(0).await?;
        return service.put(name, bytes).await.map(|()| size);
    }
    let s3 = &service.for_writing().await?.s3;
    let key = service.path(name)?;
    let failed = |cause: object_store::Error| service.failed("write", name, &cause);
    let id = s3.create_multipart(&key).await.map_err(failed)?;
    let send = async |number: u64| {
        let (bytes, _room) = read(number * part).await?;
        s3.put_part(&key, &id, number as usize, bytes.into()).await.map_err(failed)
    };
    let whole = async {
        let parts =
            stream::iter(0..size.div_ceil(part)).map(send).buffered(PARTS_AT_ONCE).try_collect().await?;
        s3.complete_multipart(&key, &id, parts).await.map_err(failed)
    };
    let whole = whole.await;
    if whole.is_err() {
        // Free the parts that were sent. If this fails too, `gc` clears them later.
        let _ = service.direct()?.s3.abort_multipart(&key, &id).await;
    }
    whole.map(|_| size)
}

/// An upload of a blob in parts that has not ended.
pub struct Unfinished(Key, String);

impl Unfinished {
    /// The unfinished uploads of this store's blobs.
    pub async fn all(service: &Service) -> Result<Vec<Self>> {
        let prefix = format!("{}{BLOBS}/", service.address.prefix);
        let markers = [("key-marker", "NextKeyMarker"), ("upload-id-marker", "NextUploadIdMarker")];
        let ours = |pages: Vec<String>| {
            let uploads =
                pages.iter().flat_map(|page| texts(page, "Key").into_iter().zip(texts(page, "UploadId")));
            let ours = uploads.filter(|(key, _)| key.starts_with(&prefix));
            Vec::from_iter(ours.filter_map(|(key, id)| Some(Self(Key::parse(key).ok()?, id))))
        };
        let bucket = Key::default();
        let below_prefix = pages(service, &bucket, &[("uploads", ""), ("prefix", &prefix)], &markers).await?;
        let found = ours(below_prefix.map_err(|refusal| service.count(refusal))?);
        if !found.is_empty() {
            return Ok(found);
        }
        // MinIO takes a prefix for one whole object name and so finds nothing. Ask again without the prefix.
        // A refusal is ignored, since a login may have no right to list the whole bucket.
        Ok(ours(pages(service, &bucket, &[("uploads", "")], &markers).await?.unwrap_or_default()))
    }

    pub async fn size(&self, service: &Service) -> Result<u64> {
        let markers = [("part-number-marker", "NextPartNumberMarker")];
        let pages = pages(service, &self.0, &[("uploadId", &self.1)], &markers).await?;
        let pages = pages.map_err(|refusal| service.count(refusal))?;
        let sizes = pages.iter().flat_map(|page| texts(page, "Size"));
        Ok(sizes.filter_map(|size| size.parse().ok()).fold(0, u64::saturating_add))
    }

    pub async fn abort(&self, service: &Service) -> Result<()> {
        let aborted = service.for_writing().await?.s3.abort_multipart(&self.0, &self.1).await;
        service.optional("end an unfinished upload in", "", aborted).map(drop)
    }
}

/// A listing that `object_store` does not have. `markers` are the parameters and elements that lead to the next page.
/// The inner error is the service's refusal, which has not been counted as a failure.
async fn pages(
    service: &Service,
    key: &Key,
    query: &[(&str, &str)],
    markers: &[(&str, &str)],
) -> Result<Result<Vec<String>>> {
    const ACTION: &str = "use a presigned URL to list the unfinished uploads of";
    let connection = service.for_reading().await?;
    let mut pages = Vec::<String>::new();
    loop {
        let next =
            markers.iter().filter_map(|(name, element)| Some((*name, texts(pages.last()?, element).pop()?)));
        let options = SignedUrlOptions::new().with_query(query.iter().copied()).with_query(next);
        let url = connection.s3.signed_url_opts(Method::GET, key, Duration::from_secs(900), &options).await;
        let url = url.map_err(|cause| service.failed(ACTION, "", &cause))?;
        let request = http::Request::get(url.as_str()).body(HttpRequestBody::empty());
        let request = request.map_err(|cause| service.failed(ACTION, "", &cause))?;
        let answer = signed::send(service, connection, &request).await.answer;
        let (head, page) = answer.map_err(|cause| service.failed(ACTION, "", &cause))?.into_parts();
        match head.status.as_u16() {
            // More pages follow. A service that repeats a page ignores the markers, and would never end.
            200 if texts(&page, "IsTruncated") == ["true"] && pages.last() != Some(&page) => pages.push(page),
            200 => return Ok(Ok([pages, vec![page]].concat())),
            // It has ended meanwhile.
            404 => return Ok(Ok(pages)),
            _ => {
                let what = format!("{ACTION} {}", service.address.url(""));
                return Ok(Err(refusal::of_answer(&what, head.status, &page)));
            }
        }
    }
}

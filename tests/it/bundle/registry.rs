//! A registry to push to, which is as strict as the common ones and has no referrers API.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::fixture::Site;
use crate::support::{Image, Reply, Request, Upstream, digest};

/// Its content, by path.
type Content = HashMap<String, Vec<u8>>;

pub struct Registry {
    pub server: Upstream,
    pub content: Arc<Mutex<Content>>,
}

impl Registry {
    /// A strict one refuses a manifest whose children or blobs it lacks.
    pub fn start(strict: bool) -> Self {
        Self::new(strict, |_| None)
    }

    /// A strict one, behind something that answers some requests itself.
    pub fn behind(front: fn(&Request) -> Option<Reply>) -> Self {
        Self::new(true, front)
    }

    fn new(strict: bool, front: fn(&Request) -> Option<Reply>) -> Self {
        let registry = Self { server: Upstream::start(), content: Arc::default() };
        let content = registry.content.clone();
        registry.server.spoil("/v2/", move |request, absent| {
            front(request).or_else(|| answer(&mut content.lock().unwrap(), request, strict)).unwrap_or(absent)
        });
        registry
    }

    pub fn manifest(&self, repository: &str, selector: &str) -> Option<Vec<u8>> {
        self.content.lock().unwrap().get(&format!("/v2/{repository}/manifests/{selector}")).cloned()
    }

    pub fn digest(&self, repository: &str, tag: &str) -> Option<String> {
        self.manifest(repository, tag).map(digest)
    }

    /// The digests that a tag's index lists, in its order.
    pub fn builds(&self, repository: &str, tag: &str) -> Vec<String> {
        let index: Value = serde_json::from_slice(&self.manifest(repository, tag).unwrap()).unwrap();
        let children = index["manifests"].as_array().unwrap();
        children.iter().map(|child| child["digest"].as_str().unwrap().to_owned()).collect()
    }

    /// Puts an image there under a tag or digest, as another tool would have.
    pub fn seed(&self, repository: &str, selector: &str, image: &Image) {
        for child in &image.children {
            self.seed(repository, &child.digest(), child);
        }
        let mut content = self.content.lock().unwrap();
        for blob in &image.blobs {
            content.insert(format!("/v2/{repository}/blobs/{}", digest(blob)), blob.to_vec());
        }
        for selector in [selector, &image.digest()] {
            content.insert(format!("/v2/{repository}/manifests/{selector}"), image.raw());
        }
    }

    /// Deletes a manifest or blob, as a registry's clean-up would.
    pub fn delete(&self, digest: &str) {
        self.content.lock().unwrap().retain(|path, _| !path.ends_with(digest));
    }

    pub fn push(&self, site: &Site, rest: &str) -> crate::support::Run {
        site.run(&format!("push {}{rest}", self.server.host()))
    }
}

fn answer(content: &mut Content, request: &Request, strict: bool) -> Option<Reply> {
    let query: HashMap<&str, &str> =
        request.query.split('&').filter_map(|pair| pair.split_once('=')).collect();
    let path = &request.path;
    let body = request.body.clone();
    // A session holds what has been sent in chunks.
    if path.contains("/uploads/") && matches!(request.method.as_str(), "GET" | "PATCH") {
        let held = content.entry(path.clone()).or_default();
        if request.method == "PATCH"
            && request.header("content-range") != format!("{}-{}", held.len(), held.len() + body.len() - 1)
        {
            return Some(Reply::new(416, ""));
        }
        held.extend(body);
        let status = if request.method == "GET" { 204 } else { 202 };
        return Some(
            Reply::new(status, "")
                .with("location", "?state=s")
                .with("range", &format!("0-{}", held.len().max(1) - 1)),
        );
    }
    let body = [
        if path.contains("/uploads/") { content.remove(path).unwrap_or_default() } else { Vec::new() },
        body,
    ]
    .concat();
    if matches!(request.method.as_str(), "GET" | "HEAD") {
        let held = content.get(path)?;
        return Some(Reply::new(200, held.clone()).with("docker-content-digest", &digest(held)));
    }
    if let Some((repository, _)) = path.split_once("/blobs/uploads/") {
        let mounted =
            || content.get(&format!("/v2/{}/blobs/{}", query.get("from")?, query.get("mount")?)).cloned();
        let blob = match mounted() {
            Some(blob) => blob,
            None if request.method == "POST" => {
                return Some(
                    Reply::new(202, "").with("location", &format!("1{}?state=s", fastrand::u64(..))),
                );
            }
            None if query["state"] == "s" && query["digest"] == digest(&body) => body,
            None => return Some(Reply::error(400, "DIGEST_INVALID", "wrong digest")),
        };
        content.insert(format!("{repository}/blobs/{}", digest(&blob)), blob);
        return Some(Reply::new(201, ""));
    }
    let (repository, _) = path.split_once("/manifests/")?;
    let manifest: Value = serde_json::from_slice(&body).ok()?;
    let has = |folder: &str, list: &Value| {
        let path = |listed: &Value| format!("{repository}/{folder}/{}", listed["digest"].as_str().unwrap());
        list.as_array().into_iter().flatten().all(|listed| content.contains_key(&path(listed)))
    };
    if manifest["mediaType"] != request.header("content-type")
        || (strict && !(has("manifests", &manifest["manifests"]) && has("blobs", &manifest["layers"])))
    {
        return Some(Reply::error(400, "MANIFEST_BLOB_UNKNOWN", "blob unknown to registry"));
    }
    content.insert(format!("{repository}/manifests/{}", digest(&body)), body.clone());
    content.insert(path.clone(), body);
    Some(Reply::new(201, ""))
}

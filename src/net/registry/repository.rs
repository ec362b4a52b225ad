//! The client side of the OCI distribution API, for one repository.

use bytes::Bytes;
use http::header::{ACCEPT, LINK};
use http::{Method, StatusCode};

use crate::model::digest::{Checksum, Digest};
use crate::model::manifest::{
    self, DOCKER_LIST, DOCKER_MANIFEST, Descriptor, Manifest, OCI_INDEX, OCI_MANIFEST,
};
use crate::model::reference::Reference;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault};
use crate::net::http::{Client, Request};
use crate::util::error::{Error, Result};

const MAX_PAGES: usize = 10_000;
const MAX_PAGE_SIZE: u64 = 32 << 20;

/// A client for one repository of one registry.
#[derive(Clone)]
pub struct Repository {
    client: Client,
    /// `…/v2/<path>/`
    url: HttpUrl,
    path: String,
    /// The upstream registry, which is sent as `?ns=` when this registry is a mirror.
    ns: Option<String>,
}

impl Repository {
    /// The repository of `image`, at its own registry.
    pub async fn of(client: &Client, image: &Reference) -> Result<Self, Fault> {
        let registry = client.registry_url(&image.registry).await.map_err(Fault::unusable)?;
        Ok(Self::at(client, &registry, &image.repository, None))
    }

    /// The repository `path` of the registry at `registry`; with `ns`, asked as containerd asks a mirror.
    pub fn at(client: &Client, registry: &HttpUrl, path: &str, ns: Option<&str>) -> Self {
        let url = registry.child(&format!("v2/{path}/"));
        Self { client: client.clone(), url, path: path.into(), ns: ns.map(str::to_owned) }
    }

    /// A request for what lies at `tail` in the repository, signed in to pull.
    pub fn request(&self, method: Method, tail: &str) -> Request {
        let url = self.url.child(tail);
        let url = self.ns.as_ref().and_then(|ns| url.join(&format!("?ns={ns}")).ok()).unwrap_or(url);
        Request { scope: Some(format!("repository:{}:pull", self.path)), ..Request::new(method, url) }
    }

    /// Some registries answer in full only when all four types are listed.
    fn manifest_request(&self, method: Method, selector: &str) -> Request {
        let accept = [OCI_INDEX, DOCKER_LIST, OCI_MANIFEST, DOCKER_MANIFEST].join(", ");
        // A request by digest goes before one by tag, so that images that were started finish first.
        let priority = u64::MAX - u64::from(!selector.contains(':'));
        Request {
            of_manifest: true,
            priority,
            ..self.request(method, &format!("manifests/{selector}")).header(ACCEPT, &accept)
        }
    }

    /// The manifest with this tag or digest. Its digest is the one that we compute.
    pub async fn manifest(&self, selector: &str) -> Result<Manifest, Fault> {
        let read = self.client.read(&self.manifest_request(Method::GET, selector), manifest::MAX_SIZE).await;
        let (_, body) = read.map_err(|fault| match fault.cause {
            Cause::TooLarge => Fault::unusable(Manifest::too_large()),
            _ => fault,
        })?;
        if crate::util::text::looks_like_html(&body) {
            return Err(Fault::said(
                Cause::Unusable,
                "the answer looks like HTML, such as a proxy's login page",
            ));
        }
        let manifest = Manifest::parse(body).map_err(Fault::unusable)?;
        // A manifest that was asked for by its digest must have that digest.
        selector.parse().map_or(Ok(()), |asked| expect(asked, manifest.digest()))?;
        Ok(manifest)
    }

    /// Asks for a manifest's digest with a HEAD, which does not count against quotas. Returns `None` if the
    /// answer does not give it.
    pub async fn head(&self, selector: &str) -> Result<Option<Digest>, Fault> {
        let head = self.client.send(&self.manifest_request(Method::HEAD, selector)).await?;
        if head.status() == StatusCode::NOT_FOUND {
            return Err(head.into_fault().await);
        }
        let stated = selector.parse().ok().or_else(|| head.header("docker-content-digest")?.parse().ok());
        Ok(stated.filter(|_| head.status().is_success()))
    }

    /// The digest that a tag or digest has now.
    pub async fn digest(&self, selector: &str) -> Result<Digest, Fault> {
        match self.head(selector).await? {
            Some(digest) => Ok(digest),
            None => Ok(self.manifest(selector).await?.digest()),
        }
    }

    pub fn blob_request(&self, digest: &Digest) -> Request {
        self.request(Method::GET, &format!("blobs/{digest}"))
    }

    /// A blob that is small enough for memory, such as a config, verified.
    pub async fn small_blob(&self, blob: &Descriptor) -> Result<Bytes, Fault> {
        if blob.size > manifest::MAX_CONFIG_SIZE {
            let limit = crate::util::wording::size(manifest::MAX_CONFIG_SIZE);
            return Err(Fault::said(
                Cause::Unusable,
                format!("blob {} is larger than the limit of {limit}", blob.digest),
            ));
        }
        self.client.read_blob(&self.blob_request(&blob.digest), blob.digest, blob.size).await
    }

    pub async fn tags(&self) -> Result<Vec<String>, Fault> {
        self.tags_within(MAX_PAGES).await
    }

    /// Like [`Repository::tags`], but fails if the list has more than `max_pages`.
    pub async fn tags_within(&self, max_pages: usize) -> Result<Vec<String>, Fault> {
        #[derive(serde::Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let mut tags = Vec::new();
        for page in self.pages(self.request(Method::GET, "tags/list"), max_pages).await? {
            let page: Page = serde_json::from_slice(&page)
                .map_err(|cause| Fault::unusable(Error::failed(format!("not a list of tags: {cause}"))))?;
            tags.extend(page.tags.into_iter().flatten().filter(|tag| crate::model::reference::is_tag(tag)));
        }
        Ok(tags)
    }

    /// The manifests whose subject is `digest`: by the referrers API, else by its fallback tag.
    pub async fn referrers(&self, digest: &Digest) -> Result<Vec<Descriptor>, Fault> {
        let request = self.request(Method::GET, &format!("referrers/{digest}")).header(ACCEPT, OCI_INDEX);
        let request = Request { follows_away: may_list_referrers, ..request };
        match self.pages(request, MAX_PAGES).await {
            Ok(pages) => {
                let indexes = pages.into_iter().map(|page| Manifest::parse(page).ok());
                // A registry without the API may answer any path with a page of its own.
                if let Some(indexes) = indexes.collect::<Option<Vec<_>>>() {
                    return Ok(indexes.into_iter().flat_map(|index| index.manifests.clone()).collect());
                }
            }
            Err(fault) if says_no_such_api(&fault) => {}
            Err(fault) => return Err(fault),
        }
        // The tag is usually absent, and a HEAD finds that out without using up the registry's quota.
        let tag = format!("sha256-{}", digest.hex());
        let fallback = async {
            self.head(&tag).await?;
            self.manifest(&tag).await
        };
        match fallback.await {
            Err(fault) if fault.is_absent() => Ok(Vec::new()),
            index => Ok(index?.manifests.clone()),
        }
    }

    /// Follows `Link: <…>; rel="next"`.
    async fn pages(&self, mut request: Request, max_pages: usize) -> Result<Vec<Bytes>, Fault> {
        let mut pages = Vec::new();
        let mut left = MAX_PAGE_SIZE;
        while pages.len() < max_pages {
            let (headers, body) = match self.client.read(&request, left).await {
                // A list that breaks off must not pass for one that does not exist.
                Err(fault) if !pages.is_empty() && says_no_such_api(&fault) => {
                    return Err(Fault::unusable(fault.error.context(format!("page {}", pages.len() + 1))));
                }
                page => page?,
            };
            left -= body.len() as u64;
            pages.push(body);
            let links = headers
                .get_all(LINK)
                .iter()
                .filter_map(|value| value.to_str().ok())
                .flat_map(|value| value.split('<'));
            let next =
                links.filter_map(|link| link.split_once('>')).find(|(_, relation)| relation.contains("next"));
            match next.map(|(href, _)| request.url.join(href)).transpose().map_err(Fault::unusable)? {
                Some(next) if next != request.url => request.url = next,
                _ => return Ok(pages),
            }
        }
        Err(Fault::said(Cause::Unusable, format!("the list has more than the limit of {max_pages} pages")))
    }
}

/// Whether the registry lacks the API that was asked, as opposed to failing at it.
fn says_no_such_api(fault: &Fault) -> bool {
    fault.is_absent() || matches!(fault.cause, Cause::Status(301..=303 | 307 | 308 | 405 | 406 | 501))
}

/// Whether a redirect to another host may lead to the list of referrers: at another registry, or in storage.
///
/// ghcr.io has no referrers API, and sends every path that it does not know to a page of github.com. That
/// host limits such requests, and many firewalls close it, so it is not asked.
fn may_list_referrers(status: StatusCode, target: &HttpUrl) -> bool {
    let path = target.expose().path();
    let has_digest = path.split(|letter: char| !letter.is_ascii_hexdigit()).any(|digits| digits.len() >= 64);
    let is_storage = target.expose().query().is_some() || (has_digest && status != StatusCode::SEE_OTHER);
    path.contains("/referrers/") || is_storage
}

fn expect(asked: Digest, found: Digest) -> Result<(), Fault> {
    if asked == found {
        return Ok(());
    }
    Err(Fault::said(
        Cause::WrongBytes(Some(Checksum::Sha256(found))),
        format!("wrong bytes: expected {asked}, found {found}"),
    ))
}

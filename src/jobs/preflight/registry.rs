//! Holds what is needed against a running registry: stowage's own, or any other.

use futures_util::{StreamExt, stream};
use http::Method;

use crate::kinds::chart::helm;
use crate::kinds::common::finding::{Finding, Problem, Reason, Subject};
use crate::kinds::common::needs::{Needs, Pull, chart_subject, file_subject};
use crate::kinds::common::plan::{self, Want};
use crate::kinds::common::remote::{Name, Served, problem};
use crate::kinds::common::report::Report;
use crate::model::digest::{Digest, Mismatch};
use crate::model::manifest::Manifest;
use crate::model::url::HttpUrl;
use crate::net::http::{Client, Request};
use crate::store::names::{Style, file_path};
use crate::util::error::{Error, Result};
use crate::util::wording::count;

/// A problem, or a pass that may come with a warning.
type Outcome = Result<Option<Finding>, Problem>;

struct Check<'a> {
    needs: &'a Needs,
    client: &'a Client,
    url: &'a HttpUrl,
    /// What stands before each repository, such as a Harbor project and a `/`.
    prefix: String,
    style: Style,
    served: Served<'a>,
    /// It is `stowage serve`, which has more than `/v2/`.
    ours: bool,
}

pub async fn check(
    needs: &Needs,
    address: &str,
    style: Style,
    client: &Client,
    report: &mut Report,
) -> Result<()> {
    let (url, prefix) = locate(address, client).await?;
    let hello = client.send(&Request { scope: Some(String::new()), ..Request::get(url.child("v2/")) }).await;
    drop(hello.map_err(|fault| {
        let error = Error::from(fault).context(format!("the registry at {url} does not answer"));
        error.hint(
            "check the address, and that a proxy is not in the way; for TLS see --ca-file and --plain-http",
        )
    })?);
    let ours = is_ours(&url, client).await;
    let check = Check { needs, client, url: &url, prefix, style, served: Served::new(client, &url), ours };
    let at_once = client.jobs() * 2;
    each(&needs.images, at_once, report, |pull| pull.subject.clone(), |pull| check.image(pull)).await;
    each(&needs.plan.charts, at_once, report, chart_subject, |want| check.chart(want)).await;
    needs.fail_ranges(Reason::NotServed, report);
    report.not_checked("the bytes of the served layers, files and packages (`stowage verify` on the server)");
    if ours {
        each(&needs.plan.files, at_once, report, file_subject, |want| check.file(want)).await;
        return crate::kinds::package::answer::in_registry(needs, &url, client, report).await;
    }
    for (kind, number) in [("file", report.checked.files), ("package", report.checked.packages)] {
        if number > 0 {
            let what = format!("{} at {url}, which serves only images and charts", count(number, kind));
            let subject = Subject { kind, name: url.to_string(), arch: None, found_in: Vec::new() };
            report.warn(&subject, "not-checked", format!("not checked: {what}"));
            report.not_checked(what);
        }
    }
    Ok(())
}

/// A file's content, if the registry is ours and serves it.
pub async fn read_file(address: &str, file: &HttpUrl, client: &Client) -> Option<bytes::Bytes> {
    let (root, _) = locate(address, client).await.ok()?;
    let (_, body) =
        client.read(&file_request(Method::GET, &root, file), crate::discover::scan::MAX_SIZE).await.ok()?;
    is_ours(&root, client).await.then_some(body)
}

async fn is_ours(root: &HttpUrl, client: &Client) -> bool {
    client.get(&root.child("healthz"), 16).await.is_ok_and(|body| body == "ok\n")
}

fn file_request(method: Method, root: &HttpUrl, file: &HttpUrl) -> Request {
    let (path, hash) = file_path(&file.name()).unwrap_or_default();
    let url = root.child(&format!("files/{path}"));
    // The hash stands for the query, so that a token in it is not sent to the mirror.
    let url = hash.and_then(|hash| url.join(&format!("?{hash}")).ok()).unwrap_or(url);
    Request { scope: Some(String::new()), ..Request::new(method, url) }
}

/// The registry's root, and the path that the address has below it.
async fn locate(address: &str, client: &Client) -> Result<(HttpUrl, String)> {
    let address = address.trim();
    let typed: HttpUrl =
        if address.contains("://") { address.parse() } else { format!("http://{address}").parse() }
            .map_err(|error: Error| error.context("--registry"))?;
    let root = if address.contains("://") {
        typed.join("/")?
    } else {
        client.registry_url(&typed.authority()).await?
    };
    let steps = typed.expose().path().split('/').filter(|step| !step.is_empty());
    let prefix =
        steps.enumerate().filter(|(at, step)| (*at, *step) != (0, "v2")).map(|(_, step)| format!("{step}/"));
    Ok((root, prefix.collect()))
}

async fn each<'a, T, F: Future<Output = Outcome>>(
    items: &'a [T],
    at_once: usize,
    report: &mut Report,
    subject: impl Fn(&T) -> Subject,
    check: impl Fn(&'a T) -> F,
) {
    let check = &check;
    let mut outcomes =
        stream::iter(items).map(|item| async move { (item, check(item).await) }).buffer_unordered(at_once);
    while let Some((item, outcome)) = outcomes.next().await {
        match outcome {
            Ok(warning) => report.warnings.extend(warning),
            Err(problem) => report.fail(&subject(item), problem),
        }
    }
}

/// With `allow_mismatch` and no record of what it accepted, other bytes may be just those.
fn differs(subject: &Subject, pinned: impl ToString, found: Digest, excusable: bool) -> Outcome {
    let mismatch = Mismatch { pinned: pinned.to_string(), found: found.to_string() };
    if !excusable {
        return Err(Reason::DigestMismatch.because(format!("{mismatch} in the registry")));
    }
    let message = format!("{}: {mismatch}; accepted because of allow_mismatch", subject.name);
    Ok(Some(subject.warning("accepted-mismatch", message)))
}

impl Check<'_> {
    async fn image(&self, pull: &Pull) -> Outcome {
        let (path, ns) = match &pull.written {
            Some(written) => (written.clone(), None),
            None => self.style.spell(&pull.image),
        };
        let name: Name = (format!("{}{path}", self.prefix), ns.map(str::to_owned));
        let top = self.served.manifest(&name, &pull.image.selector()).await.map_err(problem)?;
        let manifest = self.served.descend(&name, top.clone(), pull.arch).await?;
        self.served.whole(&name, &manifest, pull.arch).await?;
        let Some(pin) = pull.pin.filter(|pin| *pin != top.digest() && *pin != manifest.digest()) else {
            return Ok(None);
        };
        match self.served.manifest(&name, &pin.to_string()).await {
            Ok(index)
                if index.child_for(pull.arch).is_some_and(|child| child.digest == manifest.digest()) =>
            {
                return Ok(None);
            }
            Ok(index)
                if self
                    .served
                    .descend(&name, index.clone(), pull.arch)
                    .await
                    .is_ok_and(|own| own.raw == manifest.raw) =>
            {
                return Ok(None);
            }
            // Only stowage keeps an index without all of its children, so `push` left the pinned one behind.
            Err(_)
                if !self.ours
                    && [Some(pin), None].into_iter().any(|from| {
                        Manifest::trimmed(top.manifests.clone(), from)
                            .is_ok_and(|trimmed| trimmed.raw == top.raw)
                    }) =>
            {
                let message = format!(
                    "{} is served in a trimmed index, which cannot be held against its pin",
                    pull.image
                );
                return Ok(Some(pull.subject.warning("not-checked", message)));
            }
            _ => {}
        }
        let want = pull.want.map(|at| &self.needs.plan.images[at]);
        let unrecorded =
            |want: &Want<plan::Image>| !self.needs.lock.images.contains_key(&want.reference.name());
        differs(
            &pull.subject,
            pin,
            top.digest(),
            want.is_some_and(|want| want.allow_mismatch && unrecorded(want)),
        )
    }

    async fn chart(&self, want: &Want<plan::Chart>) -> Outcome {
        let name: Name = (format!("{}charts/{}", self.prefix, want.name.to_ascii_lowercase()), None);
        let locked = self.needs.lock.chart_pin(want);
        let version = match locked {
            Some(pin) => pin.version.clone(),
            None => {
                let tags = self.served.repository(&name).tags().await.map_err(problem)?;
                helm::choose(tags, want.version.as_deref()).map_err(|error| Reason::NotServed.of(error))?
            }
        };
        let manifest = self.served.manifest(&name, &helm::tag(&version)).await.map_err(problem)?;
        self.served.whole(&name, &manifest, want.arch).await?;
        match locked.map(|pin| pin.digest).or(want.sha256) {
            Some(pin) if manifest.layers.iter().all(|layer| layer.digest != pin) => differs(
                &chart_subject(want),
                pin,
                manifest.layers.first().unwrap_or(&manifest.descriptor).digest,
                false,
            ),
            _ => Ok(None),
        }
    }

    async fn file(&self, want: &Want<plan::File>) -> Outcome {
        let request = file_request(Method::HEAD, self.url, &want.url);
        let answer = self.client.send(&request).await.map_err(problem)?.success().await.map_err(problem)?;
        let tag = answer.header(http::header::ETAG).map(|tag| tag.trim_start_matches("W/").trim_matches('"'));
        let found: Option<Digest> = tag.and_then(|tag| tag.parse().ok());
        let Some(pin) = self.needs.lock.file_pin(want) else { return Ok(None) };
        // The checksum of an archive's member is not that of the file.
        let comparable =
            pin.digest.digest().filter(|_| want.checksum_of.is_none() || Some(pin.digest) != want.checksum);
        match (comparable, found) {
            (Some(pinned), Some(found))
                if pinned != found && want.alternates.iter().all(|(_, own)| *own != Some(found)) =>
            {
                let unrecorded = !self.needs.lock.files.contains_key(&want.url.name());
                differs(&file_subject(want), pinned, found, want.allow_mismatch && unrecorded)
            }
            (Some(_), Some(_)) => Ok(None),
            _ => {
                let message = format!("{} is served, but only --store can hold it against its pin", want.url);
                Ok(Some(file_subject(want).warning("not-checked", message)))
            }
        }
    }
}

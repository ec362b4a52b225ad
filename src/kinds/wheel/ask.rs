//! The wheels' part of a preflight against a server: which file pip gets from the server's package index.

use std::cell::RefCell;
use std::sync::Arc;

use http::header::{ACCEPT, HeaderValue};
use serde_json::Value;

use super::dependencies::{self, ByFile};
use super::entry::Wheel;
use super::installs::{Listed, check_stray, stray_warning};
use super::routes::JSON;
use super::served;
use crate::check::finding::{Problem, Reason};
use crate::check::remote::{Registry, differs, problem};
use crate::check::report::Report;
use crate::model::digest::Digest;
use crate::net::http::Request;
use crate::plan::want::Want;
use crate::util::sync::Memo;

const MAX_PAGE: u64 = 16 << 20;

/// Checks that each file is on its project's page with the hash that the Python lock states, and that the
/// link there works, and that the locks have what the file needs. Reports if the page has a newer file that no lock names.
pub async fn check(wants: &[Want<Wheel>], registry: &Registry<'_>, report: &mut Report) {
    if registry.lacks_routes("wheel", report) {
        return;
    }
    let listed = Listed::of(wants);
    // Each project's page is read once, as JSON (PEP 691). A page that is not JSON counts as empty.
    let pages = Memo::default();
    // The empty `scope` makes the client sign in to the server as it would to a registry.
    let request = |url| Request { scope: Some(String::new()), ..Request::get(url) };
    // A file has a want for each architecture, and its metadata is read once.
    let readings = Memo::default();
    let all_metadata = RefCell::new(ByFile::new());
    let ask = async |want: &Want<Wheel>| {
        // A want without a file is a package that has no wheel, which `answer::gaps` reports.
        let Some(file) = want.file() else { return Ok(None) };
        let url = registry.url.child(&format!("pypi/simple/{}", file.project));
        let read = async {
            let mut request = request(url.clone());
            request.headers.insert(ACCEPT, HeaderValue::from_static(JSON));
            let (_, body) = registry.client.read(&request, MAX_PAGE).await.map_err(problem)?;
            Ok::<_, Problem>(Arc::new(serde_json::from_slice::<Value>(&body).unwrap_or_default()))
        };
        let page = pages.once(file.project.clone(), Box::pin(read)).await?;
        let mut links = page["files"].as_array().into_iter().flatten();
        let strays = listed.strays(file, links.clone().filter_map(|link| link["filename"].as_str()));
        for stray in &strays {
            let mut metadata = None;
            if stray.is_wheel() {
                let link = links.clone().find(|link| link["filename"] == *stray.name);
                let place = link
                    .and_then(|link| Some((url.join(link["url"].as_str()?).ok()?, link["size"].as_u64()?)));
                let unlinked =
                    || Reason::NotServed.because(format!("the index has no link or size for {}", stray.name));
                let (stray_url, size) = place.ok_or_else(unlinked)?;
                metadata = Some(served::metadata(registry.client, &request(stray_url), stray, size).await?);
            }
            check_stray(stray, metadata)?;
        }
        let link = links.find(|link| link["filename"] == *file.name);
        let link = link.and_then(|link| {
            Some((
                url.join(link["url"].as_str()?).ok()?,
                Digest::from_hex(link["hashes"]["sha256"].as_str()?).ok()?,
            ))
        });
        let (url, found) =
            link.ok_or_else(|| Reason::NotServed.because("it is not in its project's index"))?;
        if found != file.sha256 {
            return differs(&want.subject(), file.sha256, found, false);
        }
        let request = request(url);
        let size = registry.client.probe(&request).await.map_err(problem)?;
        let size =
            size.ok_or_else(|| Reason::NotServed.because("the server does not say how large it is"))?;
        let read_metadata = async {
            let metadata = served::metadata(registry.client, &request, file, size).await?;
            all_metadata.borrow_mut().insert(file.name.clone(), metadata);
            Ok::<_, Problem>(())
        };
        readings.once(file.name.clone(), Box::pin(read_metadata)).await?;
        Ok(strays.first().map(|stray| stray_warning(want, stray)))
    };
    registry.each(wants, report, Want::subject, ask).await;
    dependencies::check(wants, &all_metadata.into_inner(), report);
}

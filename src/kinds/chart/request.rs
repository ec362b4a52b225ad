//! What Helm gets when its repository's URL is one of the server's own: `/charts`, or a path below `/helm/`.

use super::answer::{self, Mirrored, Offered};
use super::record::Held;
use super::{ask, helm, routes};
use crate::check::finding::{Problem, Reason, Subject};
use crate::check::remote::{Registry, problem};
use crate::check::report::Report;
use crate::check::stored::{self, not_stored};
use crate::net::http::Request;
use crate::store::View;
use crate::util::sync::Memo;
use crate::util::wording::some_of;

/// A chart, as a client asks one of the server's Helm repositories for it.
pub struct HelmRequest<'a> {
    /// The repository's path on the server, decoded and with no slash in front.
    pub repository: &'a str,
    pub name: &'a str,
    /// A version or a range; `None` is the highest release.
    pub version: Option<&'a str>,
}

impl<'a> HelmRequest<'a> {
    /// The request for the archive at a path of the server, such as `charts/web-1.0.0.tgz`.
    pub fn of_archive(path: &'a str) -> Option<Self> {
        let (repository, file) = path.strip_suffix(".tgz")?.rsplit_once('/')?;
        let mut splits = file.match_indices('-').map(|(dash, _)| (&file[..dash], &file[dash + 1..]));
        let (name, version) =
            splits.find(|(_, version)| semver::Version::parse(version.trim_start_matches('v')).is_ok())?;
        Some(Self { repository, name, version: Some(version) })
    }

    /// The stored chart that the client gets.
    pub fn find<'v>(&self, view: &'v View) -> Result<Held<'v>, Problem> {
        let mut offered = self.offered(view);
        offered.retain(|held| held.name == self.name);
        if offered.is_empty() {
            return Err(not_stored("not in the store"));
        }
        let versions = Vec::from_iter(offered.iter().map(|held| held.version.to_owned()));
        let chosen = helm::choose(versions.clone(), self.version).ok();
        let held = offered.into_iter().find(|held| Some(held.version) == chosen.as_deref());
        held.ok_or_else(|| not_stored(format!("the store has only {}", some_of(&versions, 3))))
    }

    /// All charts in the repository's index.
    fn offered<'v>(&self, view: &'v View) -> Vec<Held<'v>> {
        if self.repository == "charts" {
            return Offered::of(view).all(view).collect();
        }
        let index = format!("/{}/index.yaml", self.repository);
        let mirrored = Mirrored::of(view);
        let offered = routes::requested(&index).and_then(|(path, _)| mirrored.0.get(&path));
        offered.map(|offered| offered.all(view).collect()).unwrap_or_default()
    }
}

/// Checks that the store has the whole chart that each request gets.
pub fn check_stored(requests: &[(&Subject, HelmRequest<'_>)], view: &View, report: &mut Report) {
    let subject = |(subject, _): &(&Subject, HelmRequest<'_>)| Subject::clone(subject);
    stored::each(requests, report, subject, |(_, request), report| {
        let held = request.find(view)?;
        report.uses(view, [held.artifact]);
        answer::whole(view, &held)
    });
}

/// Asks a running server as Helm would: for the repository's index, and then for the chosen archive.
pub async fn check_served(
    requests: &[(&Subject, HelmRequest<'_>)],
    registry: &Registry<'_>,
    report: &mut Report,
) {
    let indexes = Memo::default();
    let subject = |(subject, _): &(&Subject, HelmRequest<'_>)| Subject::clone(subject);
    let check = async |(_, request): &(&Subject, HelmRequest<'_>)| {
        let HelmRequest { repository, name, version } = *request;
        let index = indexes.once(repository.to_owned(), Box::pin(ask::index(registry, repository))).await?;
        let releases = index.values().filter(|(offered, _)| offered == name);
        let versions = Vec::from_iter(releases.map(|(_, version)| version.clone()));
        if versions.is_empty() {
            return Err(Reason::NotServed.because("it is not in its repository's index.yaml"));
        }
        let version = helm::choose(versions, version).map_err(|error| Reason::NotServed.of(error))?;
        let url = registry.url.child(&format!("{repository}/{}", helm::file_name(name, &version)));
        let archive = Request { scope: Some(String::new()), ..Request::get(url) };
        registry.client.probe(&archive).await.map_err(problem)?;
        Ok(None)
    };
    registry.each(requests, report, subject, check).await;
}

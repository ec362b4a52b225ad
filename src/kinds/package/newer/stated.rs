//! Answers for a package whose entry states its version, or has a variable in it: which versions the
//! repositories list, and whether the entry resolves at another one.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use tokio::sync::Mutex;

use super::order;
use crate::kinds::package::entry::{Distro, Package, PackageSpec};
use crate::kinds::package::rpm::version::split;
use crate::kinds::package::{Ask, Catalogue, Format, fetch};
use crate::model::url::HttpUrl;
use crate::net::failure::{Fault, first_of};
use crate::net::http::Request;
use crate::plan::want::Want;
use crate::util::error::{Error, Result};
use crate::versions::shape::Shaped;
use crate::versions::{Doubt, Lookup, Moved, Offered, Shortfall, Survey};

/// An entry such as `kubelet=1.34.1-*` or `kubelet-1.34.1`, taken apart.
pub struct StatedVersion {
    /// The name, with the `=` or `-` and any epoch that follow it.
    before: String,
    name_length: usize,
    /// Without an epoch. It has a revision only if the entry states one.
    pub version: String,
    /// A wildcard for the revision, or an architecture.
    after: String,
}

impl StatedVersion {
    /// `None` for a URL, a bare name, a range, or a wildcard anywhere but for the revision.
    pub fn of(format: Format, spec: &PackageSpec) -> Option<Self> {
        let PackageSpec::Named(pattern) = spec else { return None };
        let pattern = pattern.trim();
        let endings = ["-*", ".noarch", ".x86_64", ".aarch64"];
        let bare = endings.iter().find_map(|ending| pattern.strip_suffix(ending)).unwrap_or(pattern);
        if bare.contains(['*', '?', '[', '(', '<', '>', ' ', '/']) {
            return None;
        }
        let name_length = match format {
            Format::Deb => bare.find('=')?,
            Format::Rpm => rpm_name_length(bare)?,
        };
        let version = order::without_epoch(&bare[name_length + 1..]);
        Some(Self {
            before: bare[..bare.len() - version.len()].into(),
            name_length,
            version: version.into(),
            after: pattern[bare.len()..].into(),
        })
    }

    pub fn name(&self) -> &str {
        &self.before[..self.name_length]
    }

    /// A build's version, with as many of its parts as the entry states.
    fn spell<'a>(&self, version: &'a str) -> &'a str {
        if self.version.contains('-') { order::without_epoch(version) } else { split(version).1 }
    }
}

/// Where the name ends in `name-version[-release]`. A version and a release start with a digit, which tells
/// `java-1.8.0-openjdk` from them, and a version has a dot, which does so for `gcc-toolset-13`.
fn rpm_name_length(pattern: &str) -> Option<usize> {
    let starts_with_digit =
        |at: &usize| pattern[at + 1..].starts_with(|letter: char| letter.is_ascii_digit());
    let dashes = pattern.rmatch_indices('-').map(|(at, _)| at).take(2).take_while(starts_with_digit);
    dashes.filter(|at| split(&pattern[at + 1..]).1.contains('.')).last()
}

/// One entry on one architecture, with the repositories that it may come from.
pub struct PackageLookup {
    pub want: Want<Package>,
    pub distro: Rc<Distro>,
}

impl PackageLookup {
    fn format(&self) -> Format {
        self.distro.kind.into()
    }

    async fn catalogue(&self, survey: &Survey<'_>) -> Result<Arc<Mutex<Catalogue>>, Fault> {
        let question = format!("{} {} {:?}", self.want.distro, self.want.arch, self.distro.sources());
        let read = async {
            let catalogue = fetch::read_catalogue(survey.job, &self.distro, self.want.arch).await;
            catalogue.map(Mutex::new).map_err(Fault::unusable)
        };
        survey.once(&question, read).await
    }

    async fn list(&self, survey: &Survey<'_>, stated: &StatedVersion) -> Result<Offered> {
        let catalogue = self.catalogue(survey).await?;
        let catalogue = catalogue.lock().await;
        let builds = catalogue.records.iter().filter(|record| record.name == stated.name());
        let releases = builds.filter(|record| !order::is_pre_release(&record.version));
        let versions = BTreeSet::from_iter(releases.map(|record| stated.spell(&record.version).to_owned()));
        let versions = Vec::from_iter(versions);
        let doubt = if versions.is_empty() {
            Some(Doubt::lasting(format!("no repository has a package `{}`", stated.name())))
        } else {
            let unlike = self.newest_of_another_shape(&stated.version, &versions);
            unlike.map(|version| Doubt::lasting(format!("{version} is newer, and is written in another way")))
        };
        Ok(Offered { versions, doubt })
    }

    /// The newest version that only the format's own order shows to be newer, as that of `1.2-3ubuntu2` and
    /// `1.2-3ubuntu1`. One is left out if a version of the same shape as `current` has its numbers.
    fn newest_of_another_shape<'a>(&self, current: &str, versions: &'a [String]) -> Option<&'a String> {
        let format = self.format();
        let is_alike = |version: &&String| {
            let both = Shaped::parse(current).zip(Shaped::parse(version));
            both.is_some_and(|(current, other)| current.has_shape_of(&other))
        };
        let newer = versions.iter().filter(|version| format.compare(version, current).is_gt());
        let (alike, unlike): (Vec<&String>, Vec<&String>) = newer.partition(is_alike);
        let covered = BTreeSet::from_iter(alike.iter().map(|version| order::numbers(version)));
        let uncovered = unlike.into_iter().filter(|version| !covered.contains(&order::numbers(version)));
        uncovered.max_by(|left, right| format.compare(left, right))
    }

    /// Why the entry does not resolve with all that it needs, if it does not.
    async fn obstacle(&self, survey: &Survey<'_>, pattern: &str) -> Result<Option<Error>> {
        let catalogue = self.catalogue(survey).await?;
        let mut catalogue = catalogue.lock().await;
        let asks = [Ask { text: pattern.into(), build: None, no_deps: self.want.no_deps }];
        let upstream = fetch::upstream_of(survey.job);
        let resolution = upstream.resolve(&mut catalogue, &asks, self.distro.recommends, &[]).await?;
        Ok(resolution.roots.into_iter().find_map(Result::err))
    }

    async fn shortfall(&self, survey: &Survey<'_>) -> Option<Shortfall> {
        let label = format!("{}/{}", self.want.distro, self.want.spec);
        match &self.want.spec {
            PackageSpec::Url(..) if self.want.own.is_some() => None,
            PackageSpec::Url(url, _) => {
                let probe = async |url: &HttpUrl| survey.job.client.probe(&Request::get(url.clone())).await;
                let found = first_of(&survey.job.mirrors.for_url(url), probe).await;
                found.err().map(|failure| Shortfall::of(url, failure))
            }
            PackageSpec::Named(pattern) => match self.obstacle(survey, pattern).await {
                Ok(None) => None,
                Ok(Some(why)) => Some(Shortfall::Lacks(format!("{label} ({})", why.message))),
                Err(error) => Some(Shortfall::Unknown(error.context(label))),
            },
        }
    }
}

impl Lookup for PackageLookup {
    fn offered<'a>(&'a self, survey: &'a Survey<'a>) -> LocalBoxFuture<'a, Offered> {
        Box::pin(async move {
            let Some(stated) = StatedVersion::of(self.format(), &self.want.spec) else {
                return Offered { versions: Vec::new(), doubt: Some(Doubt::lasting("it states no version")) };
            };
            let listed = self.list(survey, &stated).await;
            listed
                .unwrap_or_else(|error| Offered { versions: Vec::new(), doubt: Some(Doubt::failure(error)) })
        })
    }

    fn shortfalls<'a>(&'a self, survey: &'a Survey<'a>, _: &'a str) -> LocalBoxFuture<'a, Vec<Shortfall>> {
        Box::pin(async move { Vec::from_iter(self.shortfall(survey).await) })
    }

    /// A newer build within what the entry states is reported by `pinned`.
    fn moved<'a>(&'a self, _: &'a Survey<'a>) -> LocalBoxFuture<'a, Result<Option<Moved>>> {
        Box::pin(async { Ok(None) })
    }

    fn at(&self, version: &str) -> Option<Rc<dyn Lookup>> {
        let StatedVersion { before, after, .. } = StatedVersion::of(self.format(), &self.want.spec)?;
        let mut want = self.want.clone();
        want.item.spec = PackageSpec::Named(format!("{before}{version}{after}"));
        Some(Rc::new(Self { want, distro: self.distro.clone() }))
    }
}

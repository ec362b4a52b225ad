//! What an entry under `packages:` asks for, and the repositories that it may come from.
//!
//! `schema` has the entries and the `distros:` as they are written. Here their variables are filled in for
//! one architecture, and the lists' parts of each distro are merged.

use std::collections::BTreeMap;

use crate::crypto::tls::Identity;

use super::schema::{self, DistroType};
use crate::model::digest::Digest;
use crate::model::url::HttpUrl;
use crate::plan::forms::Entry;
use crate::plan::list::Source;
use crate::plan::own::{self, Own};
use crate::plan::scope::{Place, Scope, Wanted, only};
use crate::plan::vars::Vars;
use crate::plan::want::{Location, Owners, Want, agree, merge};
use crate::util::error::{Error, Origin, Result};
use crate::util::yaml::At;

/// One listed package, with its variables filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Package {
    pub distro: String,
    pub spec: PackageSpec,
    /// Leave out what it depends on.
    pub no_deps: bool,
    /// Set if the entry has a `path:`. `spec` is then a URL on the host `local`, with what the path holds.
    pub own: Option<Own>,
}

/// How an entry names its package.
#[derive(Clone, Debug, PartialEq)]
pub enum PackageSpec {
    /// A name and version pattern as typed: `containerd.io=1.7.*`, `containerd.io-1.7.*`.
    Named(String),
    /// The URL of one package file, and its `sha256:` if the list gives one.
    Url(HttpUrl, Option<Digest>),
}

impl std::fmt::Display for PackageSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Named(pattern) => pattern.fmt(f),
            Self::Url(url, _) => url.fmt(f),
        }
    }
}

/// One distro for one architecture: its format, and the repositories that its packages come from.
#[derive(Clone, Debug, PartialEq)]
pub struct Distro {
    pub kind: DistroType,
    /// Also fetch recommended packages and weak dependencies.
    pub recommends: bool,
    pub repos: Vec<Repo>,
}

/// One upstream repository of a distro, with its variables filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Repo {
    /// The listed URL, then its alternates.
    pub urls: Vec<HttpUrl>,
    /// A mirror list or a metalink, which names more of them.
    pub mirrorlist: Option<HttpUrl>,
    /// What the lock and the store call it.
    pub name: String,
    /// The client certificate to show to it.
    pub identity: Option<Identity>,
    pub suites: Vec<String>,
    pub components: Vec<String>,
    /// Where to read the OpenPGP keys that sign it.
    pub keys: Vec<Location>,
    /// Use it without checking a signature.
    pub trusted: bool,
    /// rpm: its packages are not hidden by modules.
    pub module_hotfixes: bool,
    /// Where it is in its list.
    pub origin: Origin,
}

impl Wanted for Package {
    type Written = BTreeMap<String, Vec<Entry<schema::Package>>>;

    const DEPENDS_ON_WHOLE_LISTS: bool = false;

    fn add(written: &Self::Written, place: &Place<'_>, wants: &mut Vec<Want<Self>>) -> Result<()> {
        for (distro, entry) in
            written.iter().flat_map(|(distro, entries)| entries.iter().map(move |entry| (distro, entry)))
        {
            if !place.distros.contains(distro.as_str()) {
                return Err(Error::unknown("distro", distro, place.distros.iter().copied())
                    .at(place.scope.source.at(entry.line())));
            }
            if place.selection.distros.is_empty() || place.selection.distros.contains(distro) {
                place.add(wants, entry.line(), &entry.arch, || package(&place.scope, distro, entry))?;
            }
        }
        Ok(())
    }

    fn merge(wants: &mut Vec<Want<Self>>) -> Result<()> {
        merge(
            wants,
            // A URL prints without its query, which may be all that tells two apart.
            |package| match &package.spec {
                PackageSpec::Named(pattern) => format!("{}/{pattern}", package.distro),
                PackageSpec::Url(url, _) => format!("{}/{}", package.distro, url.name()),
            },
            |kept, other| {
                own::agree(kept.own.as_ref(), other.own.as_ref(), "rename one of the files")?;
                if other.own.as_ref().is_some_and(|own| own.digest().is_none()) {
                    kept.own = other.own;
                }
                if let (PackageSpec::Url(_, kept), PackageSpec::Url(_, other)) = (&mut kept.spec, other.spec)
                {
                    *kept = agree("sha256", *kept, other)?;
                }
                // The dependencies are fetched if either of the two entries wants them.
                kept.no_deps &= other.no_deps;
                Ok(())
            },
        )
    }

    /// No two entries compete for a name on the server.
    fn claim_names(_: &[Want<Self>], _: &mut Owners) {}

    fn give_way(_: &mut Vec<Want<Self>>, _: &Owners) -> Result<()> {
        Ok(())
    }
}

/// Reads one entry and fills in its variables.
fn package(scope: &Scope<'_>, distro: &str, entry: &schema::Package) -> Result<Package> {
    let sha256 = scope.pin(&entry.sha256, Digest::from_hex)?;
    if let Some(path) = &entry.path {
        own::refuse_keys(&[("name", entry.name.is_some()), ("url", entry.url.is_some())])?;
        let path = own::path(scope, path)?;
        let url = own::url(&format!("packages/{}", own::file_name(&path)?));
        let own = Own::file(path).expecting(sha256);
        let spec = PackageSpec::Url(url, own.digest());
        return Ok(Package { distro: distro.into(), spec, no_deps: entry.no_deps, own: Some(own) });
    }
    let spec = match (scope.fill(&entry.name)?, scope.fill(&entry.url)?) {
        (Some(url), None) if url.contains("://") => PackageSpec::Url(url.parse()?, sha256),
        (None, Some(url)) => PackageSpec::Url(url.parse()?, sha256),
        (Some(name), None) if !name.is_empty() && sha256.is_none() => PackageSpec::Named(name),
        _ => {
            return Err(Error::invalid(
                "a package needs either `name:`, or `url:` with `sha256:`, or `path:`",
            ));
        }
    };
    Ok(Package { distro: distro.into(), spec, no_deps: entry.no_deps, own: None })
}

/// Fills in `$basearch` and the lists' variables as a `.repo` file spells them, so that its URLs can be pasted.
fn with_dnf_variables(scope: &Scope<'_>, text: &str) -> Result<String> {
    let variable = |name: &str| scope.vars.fill(&format!("${{{name}}}"));
    let basearch = variable("basearch").unwrap_or_else(|_| scope.vars.arch.basearch().into());
    let text = text.replace("${basearch}", "$basearch");
    // Each piece after the first starts with a variable's name. What is not filled in here, such as
    // `${name}`, is put back as it was, for `scope.text` at the end.
    let mut pieces = text.split('$');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_at(
            piece
                .find(|character: char| !character.is_ascii_alphanumeric() && character != '_')
                .unwrap_or(piece.len()),
        );
        filled += &match variable(name) {
            _ if name == "basearch" => basearch.clone() + rest,
            Ok(value) => value + rest,
            // dnf takes the release from the machine that it runs on, and stowage has no such machine.
            Err(_) if name.starts_with("releasever") => {
                return Err(Error::invalid(format!("`${name}` has no value here"))
                    .hint(format!("write the release in its place, or set `{name}` under `vars:`")));
            }
            Err(_) => format!("${piece}"),
        };
    }
    scope.text(&filled)
}

/// Reads one item of a distro's `repos:` and fills in its variables.
fn repo(scope: &Scope<'_>, entry: &At<schema::Repo>) -> Result<Repo> {
    let url = |text: &str| with_dnf_variables(scope, text)?.parse::<HttpUrl>();
    let own = (!entry.url.is_empty()).then(|| url(&entry.url)).transpose()?;
    let mirrorlist = match (&entry.mirrorlist, &entry.metalink) {
        (Some(_), Some(_)) => {
            return Err(Error::invalid("this repository has both `mirrorlist:` and `metalink:`")
                .hint("keep the metalink"));
        }
        (list, metalink) => list.as_deref().or(metalink.as_deref()).map(url).transpose()?,
    };
    // Without a `url:`, the mirror list's URL is the name. It keeps its query, which says which repository
    // it is.
    let name = own
        .as_ref()
        .map(|url| url.to_string().trim_end_matches('/').to_owned())
        .or_else(|| mirrorlist.as_ref().map(HttpUrl::name));
    let name = name.ok_or_else(|| {
        Error::invalid("this repository has no `url:`")
            .hint("give it one, or for rpm a `mirrorlist:` or `metalink:`")
    })?;
    let path = |text: &Option<String>| match text.as_deref().map(|text| scope.location(text)).transpose()? {
        Some(Location::Url(_)) => Err(Error::invalid("`client_cert:` and `client_key:` are paths, not URLs")),
        Some(Location::Path(path)) => Ok(Some(path)),
        None => Ok(None),
    };
    let identity = match (path(&entry.client_cert)?, path(&entry.client_key)?) {
        (None, Some(_)) => {
            return Err(Error::invalid("this repository has a `client_key:`, and no `client_cert:`"));
        }
        (certificate, key) => certificate.map(|certificate| Identity::new(certificate, key)),
    };
    let fill = |texts: &[String]| texts.iter().map(|text| scope.text(text)).collect::<Result<Vec<_>>>();
    Ok(Repo {
        urls: own.into_iter().chain(scope.each(&entry.alternates, url)?).collect(),
        mirrorlist,
        name,
        identity,
        suites: fill(&entry.suites)?,
        components: fill(&entry.components)?,
        keys: scope.each(&entry.keys, |text| scope.location(&with_dnf_variables(scope, text)?))?,
        trusted: entry.trusted,
        module_hotfixes: entry.module_hotfixes,
        origin: scope.source.at(entry.line),
    })
}

/// Merges what all lists say of the distro `name`, for the architecture of `vars`.
pub fn distro(sources: &[Source], name: &str, vars: &Vars<'_>) -> Result<Distro> {
    let mut kind = None;
    let mut recommends = false;
    let mut repos = Vec::new();
    let mut place = None;
    for (source, distro) in sources.iter().filter_map(|source| Some((source, source.list.distros.get(name)?)))
    {
        let origin = source.at(distro.line);
        if kind.is_some() && distro.kind.is_some() && kind != distro.kind {
            return Err(origin.invalid(format!("the distro `{name}` is both deb and rpm")));
        }
        if name.starts_with('.') || !crate::model::reference::is_tag(name) {
            return Err(origin
                .invalid(format!("`{name}` cannot be a distro's name"))
                .hint("use letters, digits, `.`, `_` and `-`"));
        }
        kind = kind.or(distro.kind);
        place = Some(origin);
        // A list that is for another architecture gives the distro its type, but no repositories.
        if source.arch.is_none_or(|arch| arch == vars.arch) {
            recommends |= distro.recommends;
            for repo in &distro.repos {
                if only(source, &repo.arch)?.is_none_or(|only| only.contains(&vars.arch)) {
                    repos.push(
                        self::repo(&Scope { source, vars }, repo)
                            .map_err(|error| error.at(source.at(repo.line)))?,
                    );
                }
            }
        }
    }
    let untyped =
        Error::invalid(format!("the distro `{name}` has no `type:`")).hint("add `type: deb` or `type: rpm`");
    let kind = kind.ok_or(Error { origin: place, ..untyped })?;
    match repos.iter().find(|repo| kind == DistroType::Deb && repo.mirrorlist.is_some()) {
        Some(repo) => Err(repo
            .origin
            .invalid("`mirrorlist:` and `metalink:` are for rpm")
            .hint("give a `url:` and `alternates:`")),
        None => Ok(Distro { kind, recommends, repos }),
    }
}

impl Repo {
    /// Its suites; `./` for a repository that has none.
    pub fn suites(&self, kind: DistroType) -> impl Iterator<Item = &str> {
        let named = if kind == DistroType::Deb { &self.suites[..] } else { &[] };
        named.iter().map(String::as_str).chain(named.is_empty().then_some("./"))
    }

    /// What the lock and the store call each component of one of its suites, such as `<url>#bookworm/main`.
    pub fn sources(&self, suite: &str) -> Vec<String> {
        let url = &self.name;
        let main = ["main".to_owned()];
        let components = if self.components.is_empty() { &main[..] } else { &self.components };
        let mut all = match suite {
            "./" => vec![url.to_owned()],
            flat if flat.ends_with('/') => vec![format!("{url}#{flat}")],
            suite => components.iter().map(|component| format!("{url}#{suite}/{component}")).collect(),
        };
        // With this extra name, removing `trusted:` changes the pins' sources, so that they are checked
        // again.
        all.extend(self.trusted.then(|| format!("{url}#trusted")));
        all
    }
}

impl Distro {
    /// [`Repo::sources`] of all its repositories.
    pub fn sources(&self) -> Vec<String> {
        self.repos
            .iter()
            .flat_map(|repo| repo.suites(self.kind).flat_map(|suite| repo.sources(suite)))
            .collect()
    }
}

//! What an entry under `files:` asks for.
//!
//! `schema` has the entry as it is written. Here its variables are filled in for one architecture, and
//! entries with the same URL are merged.

use std::collections::HashMap;

use super::schema;
use crate::discover::rancher::Release;
use crate::model::digest::{Checksum, Digest};
use crate::model::url::HttpUrl;
use crate::plan::forms::{Entry, is_default};
use crate::plan::own::{self, Own};
use crate::plan::scope::{Place, Scope, Wanted};
use crate::plan::trusted_root::RootContent;
use crate::plan::want::{Owners, Want, agree, extend_new, merge};
use crate::store::claims::served_url;
use crate::util::error::{Error, Result};

/// One listed file, with its variables filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub url: HttpUrl,
    /// Other URLs to try in order, each with its own checksum if its bytes differ from the original's.
    pub alternates: Vec<(HttpUrl, Option<Digest>)>,
    /// The `sha256:` or `sha512:` that the list states.
    pub checksum: Option<Checksum>,
    /// A checksum file to take the pin from, if the list states no checksum.
    pub checksum_url: Option<HttpUrl>,
    /// The archive's member that the checksum is of.
    pub checksum_of: Option<String>,
    /// If no source has the pinned bytes, take what the URL gives now, with a warning.
    pub allow_mismatch: bool,
    /// Its path below `/epirepo/`, if the list gives one.
    pub epirepo: Option<String>,
    /// What its URL gave when this run read it as a manifest, so that it need not be asked again.
    pub just_read: Option<Digest>,
    /// Set if keyless signatures are checked against it.
    pub trusted_root: Option<RootContent>,
    /// Set if the entry has a `path:`. `checksum` is then what the path holds.
    pub own: Option<Own>,
    /// Set if `k3s:` or `rke2:` asks for the images that this file names.
    pub image_list: Option<ImageList>,
    /// Only `advisories:` asks for it, and so it has no pin.
    pub is_advisories: bool,
}

/// What is known of a file in which a release of k3s or RKE2 names its images.
#[derive(Clone, Debug, PartialEq)]
pub struct ImageList {
    pub release: Release,
    /// `None` until they have been added to the plan. Empty if the file could not be read.
    pub images: Option<Vec<String>>,
}

impl File {
    /// A file with nothing said of it but its URL.
    pub fn new(url: HttpUrl) -> Self {
        Self {
            url,
            alternates: Vec::new(),
            checksum: None,
            checksum_url: None,
            checksum_of: None,
            allow_mismatch: false,
            epirepo: None,
            just_read: None,
            trusted_root: None,
            own: None,
            image_list: None,
            is_advisories: false,
        }
    }

    /// Whether it names images that the plan does not have yet.
    pub fn is_unread_image_list(&self) -> bool {
        self.image_list.as_ref().is_some_and(|list| list.images.is_none())
    }

    /// Whether it is an image list that this download has failed to read.
    pub fn is_failed_image_list(&self) -> bool {
        self.image_list.as_ref().is_some_and(|list| list.images.as_ref().is_some_and(Vec::is_empty))
    }

    /// The images that it is known to name.
    pub fn named_images(&self) -> &[String] {
        self.image_list.as_ref().and_then(|list| list.images.as_deref()).unwrap_or_default()
    }
}

impl Wanted for File {
    type Written = Vec<Entry<schema::File>>;

    const DEPENDS_ON_WHOLE_LISTS: bool = false;

    fn add(written: &Self::Written, place: &Place<'_>, wants: &mut Vec<Want<Self>>) -> Result<()> {
        for entry in written {
            place.add(wants, entry.line(), &entry.arch, || {
                read_entry(&place.scope, entry, place.is_for_one())
            })?;
        }
        Ok(())
    }

    fn merge(wants: &mut Vec<Want<Self>>) -> Result<()> {
        merge(
            wants,
            |file| file.url.name(),
            |kept, other| {
                own::agree(
                    kept.own.as_ref(),
                    other.own.as_ref(),
                    "give one of them another name with `as:`",
                )?;
                // Of two entries for one path, the one whose `sha256:` is wrong must still fail.
                if other.own.is_some() && (kept.checksum.is_none() || other.checksum.is_none()) {
                    if other.checksum.is_none() {
                        *kept = other;
                    }
                    return Ok(());
                }
                if matches!(other.trusted_root, Some(RootContent::Read(_))) && kept.checksum != other.checksum
                {
                    return Err(Error::invalid(
                        "two different trusted roots would be served under this name",
                    )
                    .hint("rename one of the files"));
                }
                kept.image_list = kept.image_list.take().or(other.image_list);
                kept.trusted_root = kept.trusted_root.take().or(other.trusted_root);
                // A stated checksum comes before a `checksum_url`, whichever entry is listed first.
                if kept.checksum.is_none() && (other.checksum.is_some() || kept.checksum_url.is_none()) {
                    kept.checksum_url = other.checksum_url;
                    kept.checksum_of = other.checksum_of;
                }
                kept.checksum = agree("checksum", kept.checksum, other.checksum)?;
                kept.epirepo = agree("`epirepo:` path", kept.epirepo.take(), other.epirepo)?;
                extend_new(&mut kept.alternates, other.alternates);
                kept.allow_mismatch |= other.allow_mismatch;
                kept.is_advisories &= other.is_advisories;
                Ok(())
            },
        )?;
        // One URL has one content, whatever architecture it is listed for.
        for pair in wants.windows(2).filter(|pair| pair[0].url == pair[1].url) {
            own::agree(
                pair[0].own.as_ref(),
                pair[1].own.as_ref(),
                "give it an `as:` that has `${arch}` in it",
            )
            .map_err(|error| error.at(pair[1].origin.clone()))?;
            agree("checksum", pair[0].checksum, pair[1].checksum).map_err(|error| {
                let hint = "the URL is the same for both architectures; does it lack `${arch}`?";
                error.context(&pair[1].url).hint(hint).at(pair[1].origin.clone())
            })?;
        }
        // For the same reason, all architectures share the checksum and the alternates of a URL.
        for same_url in wants
            .chunk_by_mut(|left, right| left.url.name() == right.url.name())
            .filter(|same_url| same_url[0].own.is_none())
            .filter(|same_url| same_url.iter().any(|want| want.item != same_url[0].item))
        {
            let stated = same_url
                .iter()
                .find(|want| want.checksum.is_some())
                .or(same_url.iter().find(|want| want.checksum_url.is_some()));
            let mut shared = stated.unwrap_or(&same_url[0]).item.clone();
            for want in same_url.iter() {
                extend_new(&mut shared.alternates, want.alternates.clone());
            }
            for want in same_url {
                want.item = Self {
                    url: want.url.clone(),
                    epirepo: want.epirepo.clone(),
                    image_list: want.image_list.clone(),
                    ..shared.clone()
                };
            }
        }
        Ok(())
    }

    /// Decides which entry answers under each URL. An entry's own URL wins over another's alternate. A path
    /// that several entries have, with different queries, belongs to none of them.
    fn claim_names(wants: &[Want<Self>], owners: &mut Owners) {
        // Without alternates or queries, no two entries compete for a path.
        if wants.iter().all(|want| want.alternates.is_empty() && want.url.expose().query().is_none()) {
            return;
        }
        let own = wants.iter().map(|want| (&want.url, want));
        let others = wants.iter().flat_map(|want| want.alternates.iter().map(move |(url, _)| (url, want)));
        let mut paths = HashMap::new();
        for (url, want) in own.chain(others) {
            let (served, path) = served_url(&url.name());
            let name = want.url.name();
            owners.claim(served, name.clone());
            paths
                .entry(path)
                .and_modify(|owner: &mut String| {
                    if *owner != name {
                        owner.clear()
                    }
                })
                .or_insert(name);
        }
        for (path, owner) in paths {
            owners.claim(path, owner);
        }
    }

    fn give_way(_: &mut Vec<Want<Self>>, _: &Owners) -> Result<()> {
        Ok(())
    }
}

/// Reads one entry and fills in its variables. `for_one_arch` says that the entry's folder or component
/// limits it to one architecture.
fn read_entry(scope: &Scope<'_>, entry: &schema::File, for_one_arch: bool) -> Result<File> {
    if let Some(path) = &entry.path {
        return read_own(scope, entry, path);
    }
    if entry.url.is_empty() {
        return Err(Error::invalid("this file has no `url:`").hint("give it a `url:` or a `path:`"));
    }
    if entry.served_as.is_some() {
        return Err(
            Error::invalid("`as:` is for a file with a `path:`").hint("any other is served under its URL")
        );
    }
    let sha256 = scope.pin(&entry.sha256, Digest::from_hex)?.map(Checksum::Sha256);
    let sha512 = scope.pin(&entry.sha512, Checksum::sha512_from_hex)?;
    if sha256.is_some() && sha512.is_some() {
        return Err(Error::invalid("this file has both `sha256:` and `sha512:`").hint("keep one of them"));
    }
    let url = scope.parse(&entry.url)?;
    // The entry is for several architectures, which would each store other bytes under the same URL.
    if !for_one_arch
        && entry.arch.len() != 1
        && !scope.vars.may_vary(&entry.url)
        && entry.alternates.iter().any(|alternate| scope.vars.names_arch(&alternate.url))
    {
        return Err(Error::invalid("an alternate differs by architecture, but `url:` does not")
            .hint("a file is served under its URL, so put `${arch}` in that too"));
    }
    let alternates = entry.alternates.iter().map(|alternate| {
        let url = scope.parse(&alternate.url).map_err(|error| error.at(scope.source.at(alternate.line())))?;
        Ok((url, scope.pin(&alternate.sha256, Digest::from_hex)?))
    });
    Ok(File {
        url,
        alternates: alternates.collect::<Result<_>>()?,
        checksum: sha256.or(sha512),
        checksum_url: entry.checksum_url.as_deref().map(|url| scope.parse(url)).transpose()?,
        checksum_of: scope.fill(&entry.checksum_of)?,
        allow_mismatch: entry.allow_mismatch,
        epirepo: scope.fill(&entry.epirepo)?,
        just_read: None,
        trusted_root: None,
        own: None,
        image_list: None,
        is_advisories: false,
    })
}

/// Reads an entry that has a `path:`.
fn read_own(scope: &Scope<'_>, entry: &schema::File, path: &str) -> Result<File> {
    own::refuse_keys(&[
        ("url", !entry.url.is_empty()),
        ("alternates", !entry.alternates.is_empty()),
        ("sha512", !is_default(&entry.sha512)),
        ("checksum_url", entry.checksum_url.is_some()),
        ("checksum_of", entry.checksum_of.is_some()),
        ("allow_mismatch", entry.allow_mismatch),
    ])?;
    let path = own::path(scope, path)?;
    let name = match scope.fill(&entry.served_as)? {
        Some(name) => name.trim().to_owned(),
        None => own::file_name(&path)?,
    };
    let is_odd = |character: char| character == '\\' || character.is_control();
    if name.split('/').any(|part| ["", ".", ".."].contains(&part)) || name.contains(is_odd) {
        return Err(Error::invalid(format!("a file cannot be served as `{name}`"))
            .hint("give `as:` a path below local/ that ends in the file's name, such as `certs/ca.crt`"));
    }
    let own = Own::file(path).expecting(scope.pin(&entry.sha256, Digest::from_hex)?);
    Ok(File {
        checksum: own.digest().map(Checksum::Sha256),
        epirepo: scope.fill(&entry.epirepo)?,
        own: Some(own),
        ..File::new(own::url(&name))
    })
}

impl File {
    /// The alternates' URLs that the server is to answer with this file: those that no other entry owns.
    pub fn aliases<'a>(&'a self, owners: &'a Owners) -> impl Iterator<Item = &'a HttpUrl> {
        let urls = self.alternates.iter().map(|(url, _)| url);
        urls.filter(|url| owners.owns(&served_url(&url.name()).0, &self.url.name()))
    }

    /// Whether the server is to answer with this file when a client leaves the query out. `None` if its URL
    /// has no query.
    pub fn answers_bare(&self, owners: &Owners) -> Option<bool> {
        let name = self.url.expose().query().map(|_| self.url.name())?;
        Some(owners.owns(&served_url(&name).1, &name))
    }
}

//! Fetches the Git LFS objects of a commit, and keeps them with the commit's records.

use std::collections::{BTreeSet, HashSet};

use futures_util::{StreamExt, stream};

use super::RepositoryFetch;
use crate::fetch::login::is_open_to_all;
use crate::kinds::git::entry::GitRef;
use crate::kinds::git::own::Checkout;
use crate::kinds::git::parts::note::{Parts, Pointer, kept_pointers, stage_keeper};
use crate::kinds::git::parts::{MAX_LFS_OBJECTS, batch, urls};
use crate::kinds::git::record::{self, Repositories};
use crate::model::digest::Checksum;
use crate::model::url::HttpUrl;
use crate::net::failure::{Failure, first};
use crate::net::http::{Fetch, Request};
use crate::store::{Artifact, KEPT_NEEDS_LOGIN, NEEDS_LOGIN, View, Writer};
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;

/// The LFS objects that one repository is known to have, from earlier downloads and from this one.
#[derive(Default)]
pub(super) struct OwnObjects {
    pointers: HashSet<Pointer>,
    /// Whether its LFS server gave any of them only to a login.
    needs_login: bool,
}

impl OwnObjects {
    pub(super) fn of(view: &View, repo: &str) -> Self {
        let mut own = Self::default();
        let mut keepers = BTreeSet::new();
        let repositories = Repositories::of(view);
        let positions =
            repositories.0.get(&record::path(repo)).into_iter().flat_map(|held| held.records.values());
        for record in positions.map(|position| &view.artifacts[*position]) {
            own.needs_login |= record.meta.has(&KEPT_NEEDS_LOGIN);
            if record.keeper.as_ref().is_some_and(|keeper| keepers.insert(keeper.digest)) {
                // What a damaged keeper names is fetched again.
                own.pointers.extend(kept_pointers(&view.store, record).unwrap_or_default());
            }
        }
        own
    }
}

impl RepositoryFetch<'_> {
    /// Fetches those of a commit's LFS objects that the store lacks, and adds them all to its `records`.
    pub(super) async fn bring_lfs_objects(
        &self,
        want: &GitRef,
        parts: &Parts,
        own: &mut OwnObjects,
        records: &mut [Artifact],
    ) -> Result<(), Failure> {
        let store = &self.job.view.store;
        if parts.pointers.len() > MAX_LFS_OBJECTS {
            return Err(Error::failed(format!("there are more than the limit of {MAX_LFS_OBJECTS}")).into());
        }
        let is_lacking = |pointer: &Pointer| !own.pointers.contains(pointer) || !store.has(&pointer.blob());
        let lacking = Vec::from_iter(parts.pointers.iter().copied().filter(is_lacking));
        for pointers in lacking.chunks(batch::SIZE) {
            if let Some(checkout) = &want.checkout {
                self.copy_lfs_objects(checkout, pointers).await?;
                own.pointers.extend(pointers);
                continue;
            }
            let servers = self.lfs_servers(want, parts)?;
            let fetch = async |server: &HttpUrl| {
                self.fetch_lfs_batch(server, pointers).await.map(|()| server.clone())
            };
            let server = first(&servers, fetch).await?;
            own.needs_login = own.needs_login || self.lfs_needs_login(&server, pointers).await;
            own.pointers.extend(pointers);
        }
        let keeper = stage_keeper(store, &parts.pointers)?;
        for record in records {
            record.keeper = Some(keeper.clone());
            if own.needs_login {
                record.meta.mark(&KEPT_NEEDS_LOGIN);
                record.meta.mark(&NEEDS_LOGIN);
            }
        }
        Ok(())
    }

    /// Copies objects from where Git LFS keeps them in a checkout on disk.
    async fn copy_lfs_objects(&self, checkout: &Checkout, pointers: &[Pointer]) -> Result<()> {
        let writer = self.job.writer.clone().ok_or_else(|| Error::failed("this run does not fetch"))?;
        let checkout = checkout.clone();
        let wanted = pointers.to_vec();
        blocking(move || copy_from_checkout(&writer, &checkout, &wanted)).await?;
        for pointer in pointers {
            self.job.count(pointer.digest, pointer.size);
        }
        Ok(())
    }

    /// The LFS servers to try in order, each by way of its mirrors: the one that `.lfsconfig` names, or else
    /// the repository's own, and then those of the alternates.
    fn lfs_servers(&self, want: &GitRef, parts: &Parts) -> Result<Vec<HttpUrl>> {
        let Some(written) = &parts.note.lfs_url else {
            return self.sources(want).iter().map(urls::default_lfs_server).collect();
        };
        let configured =
            self.without_downgrade(&want.url, urls::configured_lfs_server(&want.url, written)?)?;
        let mut servers = self.job.mirrors.for_url(&configured);
        for alternate in want.alternates.iter().flat_map(|url| self.job.mirrors.for_url(url)) {
            servers.push(urls::default_lfs_server(&alternate)?);
        }
        Ok(servers)
    }

    /// Gets some objects from one server. Each is verified by its SHA-256 and its size.
    async fn fetch_lfs_batch(&self, server: &HttpUrl, pointers: &[Pointer]) -> Result<(), Failure> {
        let client = &self.job.client;
        let located = batch::locate(client, server, None, pointers).await;
        let requests = located.map_err(|fault| Failure::of(server, fault))?;
        let fetches = requests.into_iter().zip(pointers);
        let fetches = fetches.map(|(request, pointer)| self.fetch_lfs_object(request, *pointer));
        let results: Vec<_> = stream::iter(fetches).buffer_unordered(client.jobs()).collect().await;
        results.into_iter().collect()
    }

    async fn fetch_lfs_object(&self, request: Request, pointer: Pointer) -> Result<(), Failure> {
        let view = &self.job.view;
        let Pointer { digest, size } = pointer;
        let fetch = Fetch {
            label: format!("LFS object {}", digest.short()),
            sources: vec![(request.url.to_string(), request)],
            checksum: Some(Checksum::Sha256(digest)),
            size: Some(size),
            // A pointer can name any digest, so what another record has must come from this server too.
            prove: view.store.blob_size(&digest).is_some() && is_open_to_all(view, &digest).is_some(),
            may_stage: true,
            ..Fetch::default()
        };
        Ok(check_size(pointer, self.job.fetch(&fetch).await?.size)?)
    }

    /// Whether a server that has given these objects would refuse them to a client with no login.
    async fn lfs_needs_login(&self, server: &HttpUrl, pointers: &[Pointer]) -> bool {
        let client = &self.job.client;
        (server.has_secret() || client.has_secret_for(server))
            && batch::locate(&client.anonymous(), &server.without_secrets(), None, pointers).await.is_err()
    }
}

fn copy_from_checkout(writer: &Writer, checkout: &Checkout, pointers: &[Pointer]) -> Result<()> {
    let git_folder = checkout.output(&["rev-parse", "--git-common-dir"])?;
    let objects = checkout.path().join(String::from_utf8_lossy(&git_folder).trim_end()).join("lfs/objects");
    for pointer in pointers {
        let oid = pointer.digest.hex();
        let path = objects.join(&oid[..2]).join(&oid[2..4]).join(&oid);
        let file = std::fs::File::open(&path).map_err(|cause| {
            Error::io("read", &path, &cause).hint(format!("run `git lfs fetch --all` in {checkout}"))
        })?;
        let (_, size) =
            writer.put(file, Some(pointer.digest)).map_err(|error| error.context(path.display()))?;
        check_size(*pointer, size)?;
    }
    Ok(())
}

fn check_size(Pointer { digest, size }: Pointer, found: u64) -> Result<()> {
    if found == size {
        return Ok(());
    }
    Err(Error::failed(format!("the LFS object {digest} has {found} bytes, not {size}")))
}

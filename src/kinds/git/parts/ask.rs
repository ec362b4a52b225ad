//! Checks that a running server has the submodules and the LFS objects of a ref, for `preflight --registry`.
//!
//! The server says which parts a commit has. Each is then asked for as Git and Git LFS would.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::check::{nested, repository_of, within};
use super::note::{Note, Parts, Pointer};
use super::{MAX_SUBMODULES, PARTS_ROUTE, batch, urls};
use crate::check::finding::{DOWNLOAD, Problem, Reason};
use crate::check::remote::{Registry, problem};
use crate::kinds::git::entry::{GitRef, LeftOut};
use crate::kinds::git::record;
use crate::kinds::git::refs::{Id, Ref};
use crate::kinds::git::remote::Remote;
use crate::model::url::HttpUrl;
use crate::net::failure::Fault;
use crate::net::http::Request;
use crate::util::sync::Memo;

const MAX_LIST_SIZE: u64 = 64 << 20;

/// Asks one server about the parts of many refs, and about each part only once.
pub struct PartsCheck<'a> {
    registry: &'a Registry<'a>,
    /// By repository, commit, and whether LFS is left out.
    commits: Memo<(String, String, bool), Result<Note, Problem>>,
    /// The repositories of submodules.
    remotes: Memo<String, Result<Arc<Remote>, Fault>>,
}

impl<'a> PartsCheck<'a> {
    pub fn new(registry: &'a Registry<'a>) -> Self {
        Self { registry, commits: Memo::default(), remotes: Memo::default() }
    }

    /// Fails if a checkout of `commit` would miss a part that the entry does not leave out.
    pub async fn check(&self, want: &GitRef, commit: Id) -> Result<(), Problem> {
        let left_out = want.left_out;
        if left_out == LeftOut::ALL {
            return Ok(());
        }
        let mut seen = HashSet::new();
        let mut open = vec![(String::new(), want.repo(), commit)];
        while let Some((path, repo, commit)) = open.pop() {
            let key = (repo.clone(), commit.to_string(), left_out.lfs);
            let note = self.commits.once(key, Box::pin(self.own_parts(&repo, commit, left_out))).await;
            let note = note.map_err(|problem| within(&path, problem))?;
            for submodule in note.submodules.iter().filter(|_| !left_out.submodules) {
                let path = nested(&path, submodule);
                let url = repository_of(&repo, submodule).map_err(|problem| within(&path, problem))?;
                let repo = record::bare(&url.to_string()).to_owned();
                if seen.insert((repo.clone(), submodule.commit.0)) {
                    self.has_commit(&repo, submodule.commit)
                        .await
                        .map_err(|problem| within(&path, problem))?;
                    open.push((path, repo, submodule.commit));
                }
            }
            if seen.len() > MAX_SUBMODULES {
                let message = format!("it has more submodules than the limit of {MAX_SUBMODULES}");
                return Err(Reason::NotServed.because(message));
            }
        }
        Ok(())
    }

    fn url(&self, path: &str) -> HttpUrl {
        self.registry.url.child(&format!("git/{path}"))
    }

    async fn has_commit(&self, repo: &str, commit: Id) -> Result<(), Problem> {
        let url = self.url(&record::path(repo));
        let connect =
            async { Remote::connect(self.registry.client, &url, Some(String::new())).await.map(Arc::new) };
        let remote = self.remotes.once(repo.to_owned(), Box::pin(connect)).await.map_err(problem)?;
        if !remote.refs.all.contains_key(&Ref::of_commit(commit).name) {
            return Err(Reason::NotServed
                .because(format!("the mirror lacks {repo} at {commit}"))
                .hint(DOWNLOAD));
        }
        remote.probe(commit.0).await.map_err(problem)
    }

    /// Checks a commit's own LFS objects, and returns its note.
    async fn own_parts(&self, repo: &str, commit: Id, left_out: LeftOut) -> Result<Note, Problem> {
        let path = record::path(repo);
        let request = Request::get(self.url(&format!("{path}{PARTS_ROUTE}{commit}")));
        let request = Request { scope: Some(String::new()), ..request };
        let unknown = |cause: &dyn std::fmt::Display| {
            let message = format!("the server does not say which submodules and LFS objects it has: {cause}");
            Reason::NotServed.because(message).hint("if the server is older than 0.3.0, upgrade it")
        };
        let answer = self.registry.client.read(&request, MAX_LIST_SIZE).await;
        let (_, body) = answer.map_err(|fault| unknown(&fault))?;
        let parts: Parts = serde_json::from_slice(&body).map_err(|cause| unknown(&cause))?;
        let configured = parts.note.lfs_url.as_deref().and_then(urls::configured_lfs_path);
        let server = self.url(&configured.unwrap_or_else(|| format!("{path}.git{}", urls::LFS_SUFFIX)));
        let pointers = Vec::from_iter(parts.pointers.into_iter().filter(|_| !left_out.lfs));
        for pointers in pointers.chunks(batch::SIZE) {
            self.has_objects(&server, pointers).await.map_err(problem)?;
        }
        Ok(parts.note)
    }

    async fn has_objects(&self, server: &HttpUrl, pointers: &[Pointer]) -> Result<(), Fault> {
        let client = self.registry.client;
        let requests = batch::locate(client, server, Some(String::new()), pointers).await?;
        let probes = requests.iter().zip(pointers);
        let probes = probes.map(async |(request, pointer)| client.probe_blob(request, &pointer.blob()).await);
        stream::iter(probes).buffer_unordered(client.jobs()).try_collect().await
    }
}

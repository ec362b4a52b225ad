//! Answers a client's request for a pack, in version 0 of the protocol, with no state between requests.
//!
//! This is the server's side of `git fetch`. The client says which objects it wants and which commits it
//! has. It may take several requests to find common commits, and the one that says `done` gets the pack.

use std::sync::Arc;

use bytes::Bytes;
use gix_hash::ObjectId;
use gix_object::Kind;

use super::lines::{self, Line};
use super::objects::{Commit, Ids, ObjectSet, Reader};
use super::packer::{BaseNaming, Packer};
use super::refs::Id;
use super::served::ServedRepository;
use crate::model::digest::Digest;
use crate::routes::Pieces;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// The protocol's features that the server advertises.
pub const CAPABILITIES: [&str; 9] = [
    "multi_ack_detailed",
    "side-band-64k",
    "ofs-delta",
    "shallow",
    "deepen-relative",
    "no-progress",
    "include-tag",
    "allow-tip-sha1-in-want",
    "allow-reachable-sha1-in-want",
];

/// The depth that `--unshallow` asks for.
const WHOLE: u32 = i32::MAX as u32;

/// One request of a client to `git-upload-pack`.
#[derive(Default)]
pub struct Request {
    /// The objects that the client asks for.
    pub wants: Vec<ObjectId>,
    /// Commits that the client already has.
    haves: Vec<ObjectId>,
    /// The commits whose parents the client lacks.
    shallow: Ids,
    /// How many commits of history a shallow fetch asks for.
    pub depth: Option<u32>,
    capabilities: Vec<String>,
    /// How many flush lines the request had.
    flushes: usize,
    /// The client has finished negotiating, and expects the pack.
    done: bool,
}

impl Request {
    pub fn parse(body: &[u8]) -> Result<Self> {
        let mut request = Self::default();
        for line in lines::read(body) {
            let line = line?;
            let text = line.text();
            let unknown = || Error::failed(format!("cannot follow the line `{}`", excerpt(&text, 100)));
            let mut words = text.split(' ');
            match (&line, words.next(), words.next()) {
                (Line::Flush, ..) => request.flushes += 1,
                (_, Some("want"), Some(id)) => {
                    request.wants.push(id.parse::<Id>()?.0);
                    request.capabilities.extend(
                        words.take(100usize.saturating_sub(request.capabilities.len())).map(str::to_owned),
                    );
                }
                (_, Some("have"), Some(id)) => request.haves.push(id.parse::<Id>()?.0),
                (_, Some("shallow"), Some(id)) => drop(request.shallow.insert(id.parse::<Id>()?.0)),
                (_, Some("deepen"), Some(depth)) => {
                    request.depth = Some(depth.parse().map_err(|_| unknown())?).filter(|depth| *depth > 0)
                }
                (_, Some("done"), _) => request.done = true,
                _ => return Err(unknown()),
            }
        }
        Ok(request)
    }

    fn asks_for(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|word| word == capability)
    }

    /// Works out the response: where a shallow history will end, which of the client's commits are known here,
    /// and then the objects for a pack if the client is `done`. `digest` is that of the request's bytes.
    pub fn answer(&self, served: Arc<ServedRepository>, digest: Digest) -> Result<Response> {
        let mut out = lines::Writer::default();
        let chosen = self.negotiate(&served, digest, &mut out)?;
        Ok(Response {
            served,
            lines: out.0.into(),
            chosen,
            naming: if self.asks_for("ofs-delta") { BaseNaming::ByOffset } else { BaseNaming::ById },
            has_side_band: self.asks_for("side-band-64k"),
        })
    }

    /// Writes the lines that come before a pack. Returns the pack's objects, if there is to be one.
    fn negotiate(
        &self,
        served: &ServedRepository,
        digest: Digest,
        out: &mut lines::Writer,
    ) -> Result<Option<Arc<ObjectSet>>> {
        for id in &self.wants {
            if !served.offers(id)? {
                out.text(&format!("ERR upload-pack: not our ref {id}"));
                return Ok(None);
            }
        }
        let mut reader = served.objects.reader();
        let mut tags = Ids::new();
        let wants = Ids::from_iter(self.wants.iter().copied());
        let tips = wants.into_iter().map(|id| reader.peel(id, &mut tags)).collect::<Result<Vec<_>>>()?;
        let common = offered_commits(served, &mut reader, &self.haves)?;
        let shallow = offered_commits(served, &mut reader, &self.shallow)?;
        let deepened = self.depth.map(|depth| self.deepen(&mut reader, tips.clone(), &shallow, depth, out));
        let deepened = deepened.transpose()?;
        self.acknowledge(&common, out);
        if !self.done {
            return Ok(None);
        }
        let choose = || -> Result<ObjectSet> {
            let wanted = match deepened {
                Some(wanted) => wanted,
                None => reader.history(&tips, |commit| self.shallow.contains(&commit.id))?,
            };
            let mut send = self.lacking(&mut reader, &wanted, &[common, shallow].concat())?;
            for tag in served.tags.iter().filter(|_| self.asks_for("include-tag")) {
                if served.objects.place(&tag.commit.0).is_ok_and(|number| send.contains(number)) {
                    reader.peel(tag.tip(), &mut tags)?;
                }
            }
            for tag in &tags {
                send.insert(served.objects.place(tag)?);
            }
            Ok(send)
        };
        served.choice(digest, choose).map(Some)
    }

    /// The commits of a shallow fetch from `tips`. It tells the client where its history will end. `shallow`
    /// has the commits at which that history ends now.
    fn deepen(
        &self,
        reader: &mut Reader<'_>,
        mut tips: Vec<ObjectId>,
        shallow: &[ObjectId],
        mut depth: u32,
        out: &mut lines::Writer,
    ) -> Result<Vec<Commit>> {
        let is_shallow = |commit: &Commit| self.shallow.contains(&commit.id);
        let mut wanted = Vec::new();
        if self.asks_for("deepen-relative") {
            // The depth counts from where the client's history ends.
            wanted = reader.history(&tips, is_shallow)?;
            tips = wanted.extract_if(.., |commit| is_shallow(commit)).map(|commit| commit.id).collect();
            for commit in wanted.iter_mut() {
                commit.depth = 0;
            }
            depth = depth.saturating_add(1);
        } else if depth >= WHOLE {
            tips.extend(shallow);
        }
        let is_last = |commit: &Commit| commit.depth >= depth;
        wanted.extend(reader.history(&tips, is_last)?);
        for commit in wanted.iter().filter(|commit| !commit.parents.is_empty()) {
            match (is_last(commit), is_shallow(commit)) {
                (true, false) => out.text(&format!("shallow {}", commit.id)),
                (false, true) => out.text(&format!("unshallow {}", commit.id)),
                _ => {}
            }
        }
        out.flush();
        Ok(wanted)
    }

    /// Tells the client which of its commits the server has too (`ACK`), or that there are none (`NAK`).
    fn acknowledge(&self, common: &[ObjectId], out: &mut lines::Writer) {
        let detailed = self.asks_for("multi_ack_detailed");
        if detailed {
            for id in common.iter() {
                out.text(&format!("ACK {id} common"));
            }
        }
        match if detailed { common.last().filter(|_| self.done) } else { common.first() } {
            Some(id) => out.text(&format!("ACK {id}")),
            // The first flush only ends the wants.
            None if self.done || self.flushes > 1 => out.text("NAK"),
            None => {}
        }
    }

    /// The commits of `wanted` that the client lacks, with their trees and files.
    ///
    /// Files that the client is known to have are left out. Only the commits in `common` and the parents of
    /// the new commits are searched for those, so a few may be sent again.
    fn lacking(&self, reader: &mut Reader<'_>, wanted: &[Commit], common: &[ObjectId]) -> Result<ObjectSet> {
        let theirs = reader.history(common, |commit| self.shallow.contains(&commit.id))?;
        let has = Ids::from_iter(theirs.iter().map(|commit| commit.id));
        let new = Vec::from_iter(wanted.iter().filter(|commit| !has.contains(&commit.id)));
        let edge = Ids::from_iter(new.iter().flat_map(|commit| commit.parents.iter().copied()));
        let mut known = ObjectSet::default();
        for commit in theirs.iter().filter(|commit| commit.depth == 1 || edge.contains(&commit.id)) {
            reader.add_tree(commit.tree, &ObjectSet::default(), &mut known)?;
        }
        let mut send = ObjectSet::default();
        for commit in new {
            send.insert(reader.objects.place(&commit.id)?);
            reader.add_tree(commit.tree, &known, &mut send)?;
        }
        Ok(send)
    }
}

/// Those of `ids` that are commits in the history of a served ref, each once.
fn offered_commits<'a>(
    served: &ServedRepository,
    reader: &mut Reader<'_>,
    ids: impl IntoIterator<Item = &'a ObjectId>,
) -> Result<Vec<ObjectId>> {
    let mut seen = Ids::new();
    let mut commits = Vec::new();
    for id in ids {
        if seen.insert(*id) && served.offers(id)? && reader.read(id)?.0 == Kind::Commit {
            commits.push(*id);
        }
    }
    Ok(commits)
}

/// The response to one request. Its pack is written only as the client takes it.
#[derive(Clone)]
pub struct Response {
    /// Holding it lets further clients share it.
    served: Arc<ServedRepository>,
    /// What comes before the pack.
    lines: Bytes,
    /// The objects of the pack, if there is one.
    chosen: Option<Arc<ObjectSet>>,
    naming: BaseNaming,
    has_side_band: bool,
}

impl Response {
    /// The response's bytes.
    pub fn pieces(self) -> Pieces {
        let lines = std::iter::once(Ok(self.lines.clone()));
        let Some(chosen) = self.chosen.clone() else { return Box::new(lines) };
        let mut packer = Packer::new(self.served.objects.clone(), chosen, self.naming);
        let end = self.has_side_band.then(|| Ok(Bytes::from_static(lines::FLUSH)));
        let pack = std::iter::from_fn(move || packer.next_piece().transpose());
        Box::new(lines.chain(pack.flat_map(move |piece| self.frame(piece))).chain(end))
    }

    /// Puts a piece of the pack on the side band, if there is one. The client is told of an error there too,
    /// before that ends the response.
    fn frame(&self, piece: Result<Vec<u8>>) -> Vec<Result<Bytes>> {
        if !self.has_side_band {
            return vec![piece.map(Bytes::from)];
        }
        let mut out = lines::Writer::default();
        match &piece {
            Ok(bytes) => out.band(bytes),
            Err(error) => out.band_error(&error.to_string()),
        }
        [Ok(out.0.into())].into_iter().chain(piece.err().map(Err)).collect()
    }
}

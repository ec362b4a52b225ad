//! Answers a client's request for a pack, in version 0 of the protocol, with no state between requests.
//!
//! This is the server's side of `git fetch`. The client says which objects it wants and which commits it
//! has. It may take several requests to find common commits, and the one that says `done` gets the pack.

use std::collections::HashMap;
use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use gix_hash::ObjectId;
use gix_object::Kind;
use gix_pack::data::entry::Header;

use super::lines::{self, Line};
use super::objects::{Commit, Ids, Objects, Reader};
use super::pack::{checksum, damaged};
use super::refs::{Id, Refs};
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

    /// Writes the response: where a shallow history will end, which of the client's commits are known here,
    /// and then the pack if the client is `done`.
    pub fn answer(&self, objects: &Objects, refs: &Refs) -> Result<Vec<u8>> {
        let mut out = lines::Writer::default();
        let mut reader = objects.reader();
        if let Some(id) = self.wants.iter().find(|id| objects.place(id).is_err()) {
            out.text(&format!("ERR upload-pack: not our ref {id}"));
            return Ok(out.0);
        }
        let mut send = Ids::new();
        let wants = Ids::from_iter(self.wants.iter().copied());
        let mut tips = wants.into_iter().map(|id| reader.peel(id, &mut send)).collect::<Result<Vec<_>>>()?;
        let mut known_commits = |ids: &mut dyn Iterator<Item = &ObjectId>| {
            let mut seen = Ids::new();
            Vec::from_iter(
                ids.copied().filter(|id| seen.insert(*id) && reader.expect(id, Kind::Commit).is_ok()),
            )
        };
        let common = known_commits(&mut self.haves.iter());
        let shallow = known_commits(&mut self.shallow.iter());
        let is_shallow = |commit: &Commit| self.shallow.contains(&commit.id);
        let mut depth = self.depth;
        let mut wanted = Vec::new();
        if self.asks_for("deepen-relative") && depth.is_some() {
            // The depth counts from where the client's history ends.
            wanted = reader.history(&tips, is_shallow)?;
            tips = wanted.extract_if(.., |commit| is_shallow(commit)).map(|commit| commit.id).collect();
            for commit in wanted.iter_mut() {
                commit.depth = 0;
            }
            depth = depth.map(|depth| depth.saturating_add(1));
        } else if depth >= Some(WHOLE) {
            tips.extend(&shallow);
        }
        let is_last = |commit: &Commit| depth.map_or(is_shallow(commit), |depth| commit.depth >= depth);
        if depth.is_some() || self.done {
            wanted.extend(reader.history(&tips, is_last)?);
        }
        if self.depth.is_some() {
            for commit in wanted.iter().filter(|commit| !commit.parents.is_empty()) {
                match (is_last(commit), self.shallow.contains(&commit.id)) {
                    (true, false) => out.text(&format!("shallow {}", commit.id)),
                    (false, true) => out.text(&format!("unshallow {}", commit.id)),
                    _ => {}
                }
            }
            out.flush();
        }
        self.acknowledge(&common, &mut out);
        if self.done {
            self.add_lacking(&mut reader, &wanted, &[common, shallow].concat(), &mut send)?;
            for tag in refs.all.values().filter(|target| target.tag.is_some() && self.asks_for("include-tag"))
            {
                if send.contains(&tag.commit.0) {
                    reader.peel(tag.tip(), &mut send)?;
                }
            }
            let pack = pack(&mut reader, &send, self.asks_for("ofs-delta"))?;
            if self.asks_for("side-band-64k") {
                out.band(&pack);
                out.flush();
            } else {
                out.0.extend(pack);
            }
        }
        Ok(out.0)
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

    /// Adds to `send` the commits of `wanted` that the client lacks, with their trees and files.
    ///
    /// Files that the client is known to have are left out. Only the commits in `common` and the parents of
    /// the new commits are searched for those, so a few may be sent again.
    fn add_lacking(
        &self,
        reader: &mut Reader<'_>,
        wanted: &[Commit],
        common: &[ObjectId],
        send: &mut Ids,
    ) -> Result<()> {
        let theirs = reader.history(common, |commit| self.shallow.contains(&commit.id))?;
        let has = Ids::from_iter(theirs.iter().map(|commit| commit.id));
        let new = Vec::from_iter(wanted.iter().filter(|commit| !has.contains(&commit.id)));
        let edge = Ids::from_iter(new.iter().flat_map(|commit| commit.parents.iter().copied()));
        let mut known = Ids::new();
        for commit in theirs.iter().filter(|commit| commit.depth == 1 || edge.contains(&commit.id)) {
            reader.add_tree(commit.tree, &Ids::new(), &mut known)?;
        }
        for commit in new {
            send.insert(commit.id);
            reader.add_tree(commit.tree, &known, send)?;
        }
        Ok(())
    }
}

/// Builds a pack of `ids`. Entries are copied as they are stored, except that a delta whose base is not
/// earlier in this pack is sent as a whole object. With `by_offset`, deltas name their bases by offset.
fn pack(reader: &mut Reader<'_>, ids: &Ids, by_offset: bool) -> Result<Vec<u8>> {
    let objects = reader.objects;
    let mut places = ids.iter().map(|id| Ok((objects.place(id)?, *id))).collect::<Result<Vec<_>>>()?;
    places.sort();
    let mut out = gix_pack::data::header::encode(gix_pack::data::Version::V2, places.len() as u32).to_vec();
    let mut written = HashMap::new();
    for ((pack, offset), id) in places {
        let (mut entry, data) = objects.0[pack].stored(offset)?;
        let here = out.len() as u64;
        // go-git cannot find a base by its id if that is a delta too.
        if let Header::RefDelta { base_id } = entry.header
            && by_offset
            && let Some(base) = written.get(&base_id)
        {
            entry.header = Header::OfsDelta { base_distance: here - base };
        }
        written.insert(id, here);
        if matches!(entry.header, Header::RefDelta { base_id } if !written.contains_key(&base_id)) {
            let (kind, data) = reader.read(&id)?;
            let header = match kind {
                Kind::Commit => Header::Commit,
                Kind::Tree => Header::Tree,
                Kind::Blob => Header::Blob,
                Kind::Tag => Header::Tag,
            };
            header.write_to(data.len() as u64, &mut out).map_err(damaged)?;
            let mut deflate = ZlibEncoder::new(&mut out, Compression::fast());
            deflate.write_all(data).and_then(|()| deflate.try_finish()).map_err(damaged)?;
        } else {
            entry.header.write_to(entry.decompressed_size, &mut out).map_err(damaged)?;
            out.extend_from_slice(data);
        }
    }
    let sum = checksum(&out)?;
    out.extend_from_slice(sum.as_slice());
    Ok(out)
}

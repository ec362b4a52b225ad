//! Cuts the packs of exported refs down, so that a bundle carries only what those refs reach.
//!
//! A stored pack is as the server sent it, and may have objects of other refs too. In its place the bundle gets
//! a *part*: a new pack of only some of its objects. The store itself is not changed.
//!
//! The far side, which imports the bundle, keeps its parts. The store remembers which parts it has made, so a
//! later delta names those that the far side has, and adds one more for whatever they lack.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::sync::Arc;

use super::objects::{Ids, ObjectSet, Objects};
use super::pack::{self, INDEX_TYPE, PACK_TYPE, Pack};
use super::packer::{BaseNaming, Packer};
use super::record::{self, Held};
use crate::kinds::Exporting;
use crate::model::digest::{Digest, Hasher};
use crate::model::manifest::Descriptor;
use crate::store::{Artifact, BlobReader};
use crate::util::error::{IoContext, Result};

/// The topics under which a store remembers the parts of each pack, and the index of each part.
const PARTS: &str = "git-parts";
const PART_INDEXES: &str = "git-part-indexes";

/// A pack and its index.
type Layers = [Descriptor; 2];

/// Gives each Git ref among `records` a manifest whose packs have only what those refs reach.
pub fn cut_down(records: &mut [Artifact], export: &Exporting<'_>) -> Result<()> {
    let mut repositories = BTreeMap::<String, (Vec<usize>, Vec<Held>)>::new();
    for (position, record) in records.iter().enumerate() {
        if let Some(held) = Held::of(record) {
            let (positions, refs) = repositories.entry(record::path(&held.repo)).or_default();
            positions.push(position);
            refs.push(held);
        }
    }
    for (path, (positions, refs)) in repositories {
        let parts = cut_repository(&refs, export).map_err(|error| error.context(&path))?;
        if parts.is_empty() {
            continue;
        }
        for (position, held) in positions.into_iter().zip(&refs) {
            let mut layers = Vec::new();
            for whole in held.packs(export.store)? {
                match parts.get(&whole[0].digest) {
                    Some(parts) => layers.extend(parts.iter().flatten().cloned()),
                    None => layers.extend(whole),
                }
            }
            let new = record::new(export.store, &held.repo, &held.answers_as, &held.target, &layers)?;
            records[position].root = new.root;
        }
    }
    Ok(())
}

/// The parts that stand in for each pack that cannot go as it is, by the pack's digest.
fn cut_repository(refs: &[Held], export: &Exporting<'_>) -> Result<HashMap<Digest, Vec<Layers>>> {
    let objects = Objects::open(export.store, refs)?;
    let carried = Vec::from_iter(objects.packs().iter().filter(|pack| !far_has(&pack.layers, export)));
    let mut replaced = HashMap::new();
    if carried.is_empty() {
        return Ok(replaced);
    }
    let reached = objects.reader().reached_from(refs.iter().map(|held| held.target.tip()))?;
    for pack in carried {
        let ids = pack.rows.iter().map(|row| row.id);
        let (needed, others): (Ids, Ids) =
            ids.partition(|id| objects.place(id).is_ok_and(|number| reached.contains(number)));
        let (mut parts, lacking) = far_parts(pack, needed, export);
        if others.is_empty() && parts.is_empty() {
            continue;
        }
        if !lacking.is_empty() {
            parts.push(write_part(pack, &lacking, export)?);
        }
        replaced.insert(pack.layers[0].digest, parts);
    }
    Ok(replaced)
}

fn far_has(layers: &Layers, export: &Exporting<'_>) -> bool {
    layers.iter().all(|layer| export.far.contains(&layer.digest))
}

/// The parts that earlier exports have made of `pack`, oldest first.
fn earlier_parts(pack: &Pack, export: &Exporting<'_>) -> Vec<Layers> {
    let bytes = export.store.recall(PARTS, &pack.layers[0].digest.hex()).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

/// The far side's parts of `pack` that have some of `needed`, and the needed objects that none of them has.
fn far_parts(pack: &Pack, mut needed: Ids, export: &Exporting<'_>) -> (Vec<Layers>, Ids) {
    let mut parts = Vec::new();
    for part in earlier_parts(pack, export).into_iter().filter(|part| far_has(part, export)) {
        let digest = part[1].digest;
        let index =
            export.store.recall(PART_INDEXES, &digest.hex()).filter(|index| Digest::of(index) == digest);
        let before = needed.len();
        for row in pack::parse_index(&index.unwrap_or_default()) {
            needed.remove(&row.id);
        }
        if needed.len() < before {
            parts.push(part);
        }
    }
    (parts, needed)
}

/// Writes a part with these objects of `pack`, and stages it. The same objects always give the same bytes.
fn write_part(pack: &Arc<Pack>, ids: &Ids, export: &Exporting<'_>) -> Result<Layers> {
    // The part gets a digest of its own, behind which damage would go unnoticed.
    pack.check_digest()?;
    let objects = Objects::of(vec![pack.clone()]);
    let mut chosen = ObjectSet::default();
    for id in ids {
        chosen.insert(objects.place(id)?);
    }
    let mut packer = Packer::new(objects, chosen.into(), BaseNaming::ByOffset);
    let mut file = crate::util::fs::temporary(export.scratch, 0o600)?;
    let mut hasher = Hasher::default();
    while let Some(piece) = packer.next_piece()? {
        hasher.update(&piece);
        file.write_all(&piece).doing("write in", export.scratch)?;
    }
    let blob = BlobReader::open(file.path()).doing("read", file.path())?;
    let index = pack::index_bytes(&packer.rows());
    let layer = Descriptor::new(PACK_TYPE, hasher.finish(), blob.size());
    export.store.stage_file(layer.digest, blob);
    let part = [layer, export.store.stage(INDEX_TYPE, index.clone())];
    if !export.is_dry_run {
        remember(pack, &part, &index, export);
    }
    Ok(part)
}

fn remember(pack: &Pack, part: &Layers, index: &[u8], export: &Exporting<'_>) {
    let mut parts = earlier_parts(pack, export);
    if parts.iter().all(|earlier| earlier[0].digest != part[0].digest) {
        parts.push(part.clone());
    }
    export.store.remember(PART_INDEXES, &part[1].digest.hex(), index);
    export.store.remember(
        PARTS,
        &pack.layers[0].digest.hex(),
        &serde_json::to_vec(&parts).unwrap_or_default(),
    );
}

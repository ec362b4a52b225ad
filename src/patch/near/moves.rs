//! Remembers how far the targets of fields have moved between a base and the text.
//!
//! A target that was met before has moved as it did then. Any other has probably moved like its neighbours.

use super::mixer::join;

/// For each level, how many low bits of a target it leaves out.
const LEVELS: [u32; 4] = [0, 6, 10, 15];

/// The last move that was seen near some target.
#[derive(Clone, Copy, Default)]
pub struct Move {
    /// Tells this target from others in the same slot. It is 0 in an empty one.
    check: u16,
    /// How often in a row it was right, up to 3.
    pub hits: u16,
    pub distance: u32,
}

pub struct Moves {
    slots: Vec<Move>,
    shift: u32,
}

impl Moves {
    pub const LEVELS: usize = LEVELS.len();

    /// Has two to the power of `bits` slots.
    pub fn new(bits: u32) -> Self {
        Self { slots: vec![Move::default(); 1 << bits], shift: 32 - bits }
    }

    /// What is known of `target` at each level, the finest first. `space` keeps bases and sorts of field apart.
    #[inline]
    pub fn near(&self, space: u32, target: u32) -> [Option<Move>; Self::LEVELS] {
        let mut near = [None; Self::LEVELS];
        for (known, level) in near.iter_mut().zip(LEVELS) {
            let (slot, check) = self.slot(space, target, level);
            *known = Some(self.slots[slot]).filter(|known| known.check == check);
        }
        near
    }

    #[inline]
    pub fn learn(&mut self, space: u32, target: u32, distance: u32) {
        for level in LEVELS {
            let (slot, check) = self.slot(space, target, level);
            let old = self.slots[slot];
            let hits = if old.check == check && old.distance == distance { (old.hits + 1).min(3) } else { 0 };
            self.slots[slot] = Move { check, hits, distance };
        }
    }

    #[inline]
    fn slot(&self, space: u32, target: u32, level: u32) -> (usize, u16) {
        // Neighbouring targets get neighbouring slots, which saves reads of memory.
        let near = target >> level;
        let hash = join(join(space, level), near >> 7);
        let slot = (hash >> self.shift) as usize ^ (near as usize & 127) >> if level == 0 { 2 } else { 0 };
        (slot, (hash ^ near) as u16 | 0x8000)
    }
}

//! Codes how the bytes of a copy differ from those that it is taken from.
//!
//! Where the old bytes seem to be a [field](super::field), its new value is coded as a choice among guesses. For any other
//! byte, a bit says whether it has changed. The same calls write and read: a reader passes zeros where a writer has the text.

use super::copies::{NearCopy, bring_to_front};
use super::field::{self, Sort, word_at, word_before};
use super::mixer::{Mixer, asking};
use super::moves::Moves;
use super::places::{BasePlace, Places};
use crate::patch::coder::{Coder, Probability};

/// How many of the latest changes of a value are guesses.
const RECENT: usize = 10;
/// The guesses are, in this order: where the target went last time, where a copy has put it, the old value, how the target's
/// neighbours have moved, and the latest changes.
const GUESSES: usize = Moves::LEVELS + 2 + RECENT;

/// After this many unchanged bytes, one context decides whether the next has changed, which is several times as quick.
const QUIET: u32 = 4;

/// A field of the old bytes, at its new place.
struct OldField {
    sort: Sort,
    word: u32,
    /// The four bytes before it.
    before: u32,
    place: BasePlace,
    /// Its new place in the source.
    at: u32,
    /// Tells the fields of a table's rows apart, by the sizes of the words around it.
    shape: u32,
}

/// What a field's new value may be.
struct Guesses {
    /// One that is not known is [`UNKNOWN`].
    values: [u32; GUESSES],
    /// Which of the targets' moves are known, and how sure they are.
    sureness: u32,
}

/// A value that no field has.
const UNKNOWN: u32 = 1 << 31;

impl OldField {
    /// The field at `from`, which is copied to the end of `known`. It lay at `place` in its base.
    #[inline]
    fn new(sort: Sort, known: &[u8], from: usize, place: BasePlace) -> Self {
        let word = word_at(known, from);
        let before = word_before(known, from);
        let size = |word: u32| word.leading_zeros().div_ceil(4);
        let shape = match sort {
            Sort::Word => {
                let after = if from + 8 <= known.len() { word_at(known, from + 4) } else { 0 };
                let earlier = word_before(known, from.saturating_sub(4));
                word.leading_zeros() << 12 | size(earlier) << 8 | size(before) << 4 | size(after)
            }
            _ => (before >> 16) << 8 | (sort.value(word) as i32).unsigned_abs().leading_zeros(),
        };
        Self { sort, word, before, place, at: known.len() as u32, shape }
    }

    #[inline]
    fn value(&self) -> u32 {
        self.sort.value(self.word)
    }

    /// Keeps the targets of different bases and sorts apart.
    #[inline]
    fn space(&self) -> u32 {
        self.place.base << 3 | self.sort as u32
    }

    #[inline]
    fn target(&self) -> u32 {
        let origin = match self.sort {
            Sort::InPage => {
                Sort::Page.value(self.before).wrapping_add(Sort::Page.origin(self.place.offset)) << 12
            }
            sort => sort.origin(self.place.offset),
        };
        self.value().wrapping_add(origin)
    }

    /// The new value, if the target has not moved.
    #[inline]
    fn unmoved(&self) -> u32 {
        self.value().wrapping_add(self.sort.origin(self.place.offset)).wrapping_sub(self.sort.origin(self.at))
    }
}

/// What has been learned from the corrections so far.
pub struct Corrections<'a> {
    coder: Coder<'a>,
    places: &'a Places,
    moves: Moves,
    /// For each sort of field, the latest changes of a value.
    recent: [[u32; RECENT]; 6],
    /// Whether the new bytes are a field too.
    is_field: Mixer<3>,
    /// Whether any guess is right, and whether a given one is.
    is_guessed: Mixer<3>,
    is_guess: Mixer<3>,
    /// The nearest guess and its error, where none is right.
    misses: Mixer<3>,
    /// Whether a byte that is no field has changed.
    is_changed: Mixer<3>,
    /// Stands in for `is_changed` after [`QUIET`] bytes.
    ends_quiet: Vec<Probability>,
    /// What such a byte has changed to.
    bytes: Mixer<4>,
    /// A bit for each of the last bytes, set if it had changed.
    changes: u32,
    /// How many bytes ago one had changed, and by how much.
    since_change: u32,
    last_change: u8,
    /// A bit for each of the last guessed fields, set if it was coded as one.
    fields: u32,
    /// Which guesses the last fields took, five bits for each.
    choices: u32,
}

impl<'a> Corrections<'a> {
    /// `length` is that of the text.
    pub fn new(coder: Coder<'a>, places: &'a Places, length: usize) -> Self {
        let bits = length.max(1 << 16).ilog2().min(24);
        Self {
            coder,
            places,
            moves: Moves::new(bits - 4),
            recent: [[0; RECENT]; 6],
            is_field: Mixer::new(16, 255),
            is_guessed: Mixer::new(16, 255),
            is_guess: Mixer::new(16, 255),
            misses: Mixer::new(bits.min(18), 255),
            is_changed: Mixer::new(16, 255),
            ends_quiet: vec![Probability::RARE; 1 << 17],
            bytes: Mixer::new(bits.min(20), 60),
            changes: 0,
            since_change: 0,
            last_change: 0,
            fields: 0,
            choices: 0,
        }
    }

    pub fn finish(self) -> Vec<u8> {
        self.coder.finish()
    }

    /// Writes the corrections of a copy, or reads them and puts the copy's bytes into `source`.
    pub fn copy(&mut self, source: &mut [u8], copy: &NearCopy) {
        let start = self.places.in_base(copy.from());
        let mut at = copy.at;
        self.since_change = 0;
        // The highest bit marks the first byte of a copy.
        self.changes = 1 << 31;
        while at < copy.end() {
            let from = at - copy.distance;
            let before = word_before(source, at);
            let is_aligned = at % 4 == self.places.aligned % 4;
            if at + 4 <= copy.end()
                && let Some(sort) = field::guess(before, word_at(source, from), is_aligned)
            {
                let place = BasePlace { offset: start.offset.wrapping_add((at - copy.at) as u32), ..start };
                let old = OldField::new(sort, &source[..at], from, place);
                if let Some(word) = self.field(&old, word_at(source, at)) {
                    source[at..at + 4].copy_from_slice(&word.to_le_bytes());
                    at += 4;
                    continue;
                }
            }
            let old = [source[from], source[from + 1]];
            source[at] = self.byte(before, old, copy.end() - at, source[at]);
            at += 1;
        }
    }

    /// Codes whether the new bytes are the same field with some value, and if so that value. Returns those bytes then.
    #[inline]
    fn field(&mut self, old: &OldField, own: u32) -> Option<u32> {
        let sort = old.sort;
        let own_value = sort.value(own);
        let is_own_field = sort.with_value(old.word, own_value) == own
            && match sort {
                Sort::Word => own != old.word && field::is_offset(own),
                Sort::Call | Sort::Operand => field::is_within_reach(own),
                Sort::Branch | Sort::Page | Sort::InPage => true,
            };
        let contexts = [
            old.shape << 2 | self.fields & 3,
            (self.fields & 0xfff) << 4 | self.changes & 15,
            if sort == Sort::Word { (old.word >> 14) << 16 | old.shape & 0xffff } else { 0 },
        ];
        let set = sort as usize * 8 + self.fields as usize % 8;
        let is_field = self.is_field.bit(&mut self.coder, asking(sort as u32, contexts), set, is_own_field);
        self.fields = self.fields << 1 | u32::from(is_field);
        if !is_field {
            return None;
        }
        let guesses = self.guesses(old);
        let (choice, value) = match self.right_guess(old, &guesses, own_value) {
            Some(number) => (number as u32, guesses.values[number]),
            None => self.nearest_guess(old, &guesses, own_value),
        };
        self.choices = self.choices << 5 | choice;
        self.moves.learn(old.space(), old.target(), value.wrapping_sub(old.unmoved()));
        if choice != 0 {
            bring_to_front(&mut self.recent[sort as usize], value.wrapping_sub(old.value()));
        }
        Some(sort.with_value(old.word, value))
    }

    #[inline]
    fn guesses(&self, old: &OldField) -> Guesses {
        let near = self.moves.near(old.space(), old.target());
        let moved =
            |level: usize| near[level].map_or(UNKNOWN, |known| old.unmoved().wrapping_add(known.distance));
        let mut values = [UNKNOWN; GUESSES];
        values[0] = moved(0);
        if old.sort.leads_to_place()
            && near[0].is_none()
            && let Some(target) = self.places.in_text(BasePlace { offset: old.target(), ..old.place })
        {
            values[1] = target.wrapping_sub(old.sort.origin(old.at));
        }
        if old.sort != Sort::Word {
            values[2] = old.value();
        }
        for level in 1..Moves::LEVELS {
            values[2 + level] = moved(level);
        }
        for (value, change) in values[2 + Moves::LEVELS..].iter_mut().zip(self.recent[old.sort as usize]) {
            *value = old.value().wrapping_add(change);
        }
        let sureness = near.iter().fold(0, |all, known| all * 5 + known.map_or(0, |known| known.hits + 1));
        Guesses { values, sureness: sureness.into() }
    }

    /// Asks whether any guess is right, and then of each distinct one. Returns the number of the right one.
    #[inline]
    fn right_guess(&mut self, old: &OldField, guesses: &Guesses, own: u32) -> Option<usize> {
        let contexts = asking(old.sort as u32, [guesses.sureness, self.choices & 0x7fff, old.shape]);
        let set = old.sort as usize * 2 + usize::from(guesses.values[0] == UNKNOWN);
        if !self.is_guessed.bit(&mut self.coder, contexts, set, guesses.values.contains(&own)) {
            return None;
        }
        // A bit for each guess that has been asked about.
        let mut asked = 0;
        for (number, &value) in guesses.values.iter().enumerate() {
            if value == UNKNOWN || asked >> number & 1 == 1 {
                continue;
            }
            let mut agreeing = 0;
            for (other, &other_value) in guesses.values.iter().enumerate() {
                agreeing |= u32::from(other_value == value) << other;
            }
            asked |= agreeing;
            let question = number as u32 * 8 + old.sort as u32;
            let contexts = [
                (agreeing & 255) << 16 | guesses.sureness,
                self.choices & 0x3ff | (agreeing & 0x3f) << 10,
                old.shape,
            ];
            if self.is_guess.bit(&mut self.coder, asking(question, contexts), question as usize, value == own)
            {
                return Some(number);
            }
        }
        None
    }

    /// Codes a value that no guess has, by the nearest one and its error. Returns the choice and the value.
    fn nearest_guess(&mut self, old: &OldField, guesses: &Guesses, own: u32) -> (u32, u32) {
        let sort = old.sort as u32;
        let error_of = |number: usize| own.wrapping_sub(guesses.values[number]) as i32;
        let cost =
            |number: &usize| 64 - 2 * error_of(*number).unsigned_abs().leading_zeros() + *number as u32 / 3;
        let codable = (0..GUESSES).filter(|number| error_of(*number).unsigned_abs() < 1 << 30);
        let own_nearest = codable.min_by_key(cost).unwrap_or(0);
        let contexts = asking(sort, [guesses.sureness, old.shape, self.choices & 1023]);
        let nearest =
            self.misses.small(&mut self.coder, contexts, 256 + 4 * sort as usize, 4, own_nearest as u32);
        let contexts = asking((nearest + 1) << 3 | sort, [0, old.shape, self.choices & 31]);
        let error = self.misses.difference(&mut self.coder, contexts, error_of(own_nearest));
        (GUESSES as u32 + nearest, guesses.values[nearest as usize].wrapping_add(error as u32))
    }

    /// Codes a byte that is no field. `old` is the byte that it is copied from, and the next. The copy has `left` bytes to go.
    #[inline]
    fn byte(&mut self, before: u32, [old, next]: [u8; 2], left: usize, own: u8) -> u8 {
        let quiet = u32::BITS - self.since_change.min(4095).leading_zeros();
        let old_number = u32::from(old);
        let is_changed = if self.since_change >= QUIET {
            let context =
                usize::from(self.since_change >= 128) << 16 | (before >> 24 << 8 | old_number) as usize;
            self.coder.bit(&mut self.ends_quiet[context], own != old)
        } else {
            let contexts = [
                self.changes & 0x8000_0fff | (left.min(4) as u32) << 16,
                before >> 24 << 8 | old_number | self.since_change.min(2) << 16,
                old_number << 8 | u32::from(next),
            ];
            self.is_changed.bit(&mut self.coder, contexts, self.since_change as usize, own != old)
        };
        self.changes = self.changes << 1 | u32::from(is_changed);
        if !is_changed {
            self.since_change += 1;
            return old;
        }
        let contexts = [
            old_number | (self.changes & 6) << 8,
            old_number | before >> 24 << 8,
            u32::from(old.wrapping_add(self.last_change)) | quiet << 8,
            before >> 16,
        ];
        let byte = self.bytes.byte(&mut self.coder, contexts, quiet as usize, own);
        self.since_change = 0;
        self.last_change = byte.wrapping_sub(old);
        byte
    }
}

//! Guesses where a program has a *field*: four bytes that hold an address or an offset, its *target*.
//!
//! A field's target stays the same wherever the field itself is moved, so the targets are what is predicted.

/// The sorts of field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    /// An aligned number, as in the tables of a program.
    Word,
    /// amd64: the distance to the function that is called or jumped to.
    Call,
    /// amd64: the distance to some data.
    Operand,
    /// arm64: the instruction `BL`.
    Branch,
    /// arm64: `ADRP`, which gives the page of some data.
    Page,
    /// arm64: the `ADD`, `LDR` or `STR` after an `ADRP`, which gives the place within the page.
    InPage,
}

/// No field leads further than this.
const REACH: u32 = 1 << 28;

#[inline]
pub fn word_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

/// The four bytes before `at`, with the last in the highest place. It is 0 at the very start.
#[inline]
pub fn word_before(bytes: &[u8], at: usize) -> u32 {
    at.checked_sub(4).map_or(0, |start| word_at(bytes, start))
}

/// Whether a distance, forwards or backwards, is one that a program may have.
#[inline]
pub fn is_within_reach(distance: u32) -> bool {
    distance.wrapping_add(REACH) < 2 * REACH
}

/// Whether an aligned word may be an address or an offset.
#[inline]
pub fn is_offset(word: u32) -> bool {
    (256..REACH).contains(&word)
}

/// Brings a sum of distances back within reach, as a ring.
pub fn wrap_within_reach(distance: u32) -> u32 {
    (distance.wrapping_add(REACH) % (2 * REACH)).wrapping_sub(REACH)
}

/// The field that an amd64 instruction has after these bytes, if they are the start of one that has any.
#[inline]
pub fn after_opcode(before: u32) -> Option<Sort> {
    let [_, _, opcode, last] = before.to_le_bytes();
    if last & 0xfe == 0xe8 {
        return Some(Sort::Call);
    }
    // This byte says that the operand is relative to the instruction. The opcodes move, compare or take an address.
    let has_operand = last & 0xc7 == 0x05
        && matches!(
            opcode,
            0x10 | 0x11 | 0x28 | 0x39 | 0x3b | 0x63 | 0x6f | 0x80..=0x8d | 0xb6 | 0xc6 | 0xc7 | 0xff
        );
    has_operand.then_some(Sort::Operand)
}

fn is_page(word: u32) -> bool {
    word & 0x9f00_0000 == 0x9000_0000
}

/// The sort of field that `word` seems to be, given the bytes `before` it.
#[inline]
pub fn guess(before: u32, word: u32, is_aligned: bool) -> Option<Sort> {
    if let Some(sort) = after_opcode(before)
        && is_within_reach(word)
    {
        return Some(sort);
    }
    if !is_aligned {
        None
    } else if word < REACH {
        is_offset(word).then_some(Sort::Word)
    } else if word >> 24 == 0x94 || word >> 24 == 0x97 {
        Some(Sort::Branch)
    } else if is_page(word) {
        Some(Sort::Page)
    } else {
        // It uses the register that the `ADRP` has set.
        (is_page(before) && before & 31 == word >> 5 & 31).then_some(Sort::InPage)
    }
}

impl Sort {
    /// The bits of a field that hold its value.
    #[inline]
    pub fn mask(self) -> u32 {
        match self {
            Self::Word | Self::Call | Self::Operand => u32::MAX,
            Self::Branch => 0x03ff_ffff,
            Self::Page => 0x60ff_ffe0,
            Self::InPage => 0x003f_fc00,
        }
    }

    /// The number that a field holds.
    #[inline]
    pub fn value(self, word: u32) -> u32 {
        match self {
            Self::Word | Self::Call | Self::Operand => word,
            Self::Branch => ((word << 6) as i32 >> 4) as u32,
            Self::Page => ((word << 8) as i32 >> 13 << 2) as u32 | word >> 29 & 3,
            Self::InPage => word >> 10 & 0xfff,
        }
    }

    /// The field `word`, with another value in it.
    #[inline]
    pub fn with_value(self, word: u32, value: u32) -> u32 {
        let bits = match self {
            Self::Word | Self::Call | Self::Operand => value,
            Self::Branch => value >> 2,
            Self::Page => (value & 3) << 29 | (value >> 2 << 5) & 0x00ff_ffe0,
            Self::InPage => value << 10,
        };
        word & !self.mask() | bits & self.mask()
    }

    /// What is added to the value of a field at `place` to give its target.
    #[inline]
    pub fn origin(self, place: u32) -> u32 {
        match self {
            Self::Word | Self::InPage => 0,
            Self::Call | Self::Operand => place.wrapping_add(4),
            Self::Branch => place,
            Self::Page => place >> 12,
        }
    }

    /// Whether the target is a place in the program's file, so that the copies tell where it has gone.
    #[inline]
    pub fn leads_to_place(self) -> bool {
        matches!(self, Self::Call | Self::Operand | Self::Branch)
    }
}

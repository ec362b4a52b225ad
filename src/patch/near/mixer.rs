//! Predicts a bit from several *contexts* at once, and codes it.
//!
//! A context is a number that stands for something known, such as the byte before. Each context has learned a
//! probability of its own. Their logits (logarithms of the odds) are added with weights that are learned too.

use crate::patch::coder::{Coder, Probability};

/// Logits are in 256ths, and lie within this of zero.
const MAX_LOGIT: i32 = 2815;
const LOGITS: usize = 2 * MAX_LOGIT as usize + 1;
/// How many sets of weights a mixer has.
const SETS: usize = 1024;
/// A counter has a probability in its high 22 bits, and in the rest how often it was used.
const USES: u32 = 1023;
const EVEN: u32 = 1 << 31;

/// The probability of each logit, in 65,536ths. Only multiplying and dividing make it, so it is the same on every machine.
static PROBABILITY: [u16; LOGITS] = {
    let mut table = [0; LOGITS];
    let mut odds = 1.0;
    let mut step = 0;
    while step <= MAX_LOGIT as usize {
        let low = (65536.0 / (1.0 + odds)) as u16;
        table[MAX_LOGIT as usize - step] = low;
        table[MAX_LOGIT as usize + step] = low.wrapping_neg();
        // The 256th root of e.
        odds *= 1.003_913_889_338_347_5;
        step += 1;
    }
    table
};

/// The logit of each probability, in 4,096ths.
static LOGIT: [i16; 4096] = {
    let mut table = [0; 4096];
    let mut logit = 0;
    let mut probability = 0;
    while probability < 4096 {
        while (PROBABILITY[logit] as usize) < probability * 16 + 8 {
            logit += 1;
        }
        table[probability] = logit as i16 - MAX_LOGIT as i16;
        probability += 1;
    }
    table
};

/// How far a counter moves towards a bit, in 65,536ths, by how often it was used.
static RATE: [u16; 256] = {
    let mut table = [0; 256];
    let mut uses = 0;
    while uses < 256 {
        table[uses] = (131_072 / (2 * uses + 3)) as u16;
        uses += 1;
    }
    table
};

/// Makes one context of two.
#[inline]
pub fn join(first: u32, second: u32) -> u32 {
    (first.rotate_left(15) ^ second).wrapping_add(1).wrapping_mul(0x9e37_79b1)
}

/// Joins a question to each of some contexts.
#[inline(always)]
pub fn asking<const N: usize>(question: u32, mut contexts: [u32; N]) -> [u32; N] {
    for context in &mut contexts {
        *context = join(question, *context);
    }
    contexts
}

/// What has been learned about one question that has `N` contexts.
pub struct Mixer<const N: usize> {
    counters: Vec<u32>,
    /// How many low bits of a context's hash are dropped to give its counter.
    shift: u32,
    /// In 65,536ths.
    weights: Vec<[i32; N]>,
    /// A counter remembers about this many bits.
    memory: u32,
    /// For the high bits of numbers, which are not worth mixing.
    high_bits: Vec<Probability>,
}

impl<const N: usize> Mixer<N> {
    /// Has two to the power of `bits` counters.
    pub fn new(bits: u32, memory: u8) -> Self {
        let weights = vec![[90_000 / N as i32; N]; SETS];
        let high_bits = vec![Probability::EVEN; 1 << 13];
        Self { high_bits, counters: vec![EVEN; 1 << bits], shift: 32 - bits, weights, memory: memory.into() }
    }

    /// Codes a bit as [`Coder::bit`] does. `set` chooses the weights.
    #[inline]
    pub fn bit(&mut self, coder: &mut Coder<'_>, contexts: [u32; N], set: usize, bit: bool) -> bool {
        let slots = self.slots(contexts);
        self.bit_at(coder, slots, set, bit)
    }

    /// Codes a number of up to four bits, the highest first. Its counters lie side by side, which saves reads of memory.
    /// It uses `width` sets of weights, from `set` on.
    #[inline]
    pub fn small(
        &mut self,
        coder: &mut Coder<'_>,
        contexts: [u32; N],
        set: usize,
        width: usize,
        number: u32,
    ) -> u32 {
        let mut slots = self.slots(contexts);
        let mut node = 1;
        for place in (0..width).rev() {
            for slot in &mut slots {
                *slot = *slot & !15 | node;
            }
            node = node * 2 + usize::from(self.bit_at(coder, slots, set + place, number >> place & 1 == 1));
        }
        node as u32 - (1 << width)
    }

    /// Codes a byte. It uses eight sets of weights for each `set`.
    #[inline]
    pub fn byte(&mut self, coder: &mut Coder<'_>, contexts: [u32; N], set: usize, byte: u8) -> u8 {
        let high = self.small(coder, contexts, set * 8 + 4, 4, u32::from(byte >> 4));
        let low = self.small(coder, asking(high, contexts), set * 8, 4, u32::from(byte & 15));
        (high << 4 | low) as u8
    }

    /// Codes a number below 2 to the 30th: how many bits it has, its lowest ones, and then the others.
    pub fn number(&mut self, coder: &mut Coder<'_>, contexts: [u32; N], number: u32) -> u32 {
        let own_width = u32::BITS - number.leading_zeros();
        let mut width = self.small(coder, contexts, 4, 4, own_width.min(15));
        if width == 15 {
            width += self.small(coder, asking(0, contexts), 8, 4, own_width.saturating_sub(15));
        }
        let Some(highest) = width.checked_sub(1) else { return 0 };
        // Addresses are often aligned, so the lowest bits are the ones that the contexts tell most about.
        let low_width = highest.min(4);
        let set = 16 + 4 * width as usize;
        let low = self.small(coder, asking(width.min(7), contexts), set, low_width as usize, number);
        let mut value = 1 << highest | low;
        for place in low_width..highest {
            let context = if place < 9 { value & 0x1ff } else { 0 };
            let probability = &mut self.high_bits[(join(join(highest, place), context) >> 19) as usize];
            value |= u32::from(coder.bit(probability, number >> place & 1 == 1)) << place;
        }
        value
    }

    /// Like [`Mixer::number`], for one that may be negative.
    pub fn difference(&mut self, coder: &mut Coder<'_>, contexts: [u32; N], difference: i32) -> i32 {
        let size = self.number(coder, contexts, difference.unsigned_abs()) as i32;
        let is_negative = size != 0 && self.bit(coder, asking(99, contexts), 0, difference < 0);
        if is_negative { size.wrapping_neg() } else { size }
    }

    #[inline(always)]
    fn slots(&self, contexts: [u32; N]) -> [usize; N] {
        let mut slots = [0; N];
        for input in 0..N {
            let hash = (contexts[input] ^ contexts[input] >> 16).wrapping_add((input as u32) << 27);
            slots[input] = (hash.wrapping_mul(0x2c1b_3c6d) >> self.shift) as usize;
        }
        slots
    }

    #[inline(always)]
    fn bit_at(&mut self, coder: &mut Coder<'_>, slots: [usize; N], set: usize, bit: bool) -> bool {
        let weights = &mut self.weights[set % SETS];
        let mut counters = [0; N];
        let mut logits = [0; N];
        let mut sum = 0;
        for input in 0..N {
            counters[input] = self.counters[slots[input]];
            // A counter that was seldom used counts for less.
            let confidence = (counters[input] & USES).min(6) as i32 + 2;
            logits[input] = (i32::from(LOGIT[(counters[input] >> 20) as usize]) * confidence) >> 3;
            sum += i64::from(weights[input]) * i64::from(logits[input]);
        }
        let logit = (sum >> 16).clamp(-i64::from(MAX_LOGIT), MAX_LOGIT.into());
        let probability = PROBABILITY[(logit + i64::from(MAX_LOGIT)) as usize];
        let bit = coder.bit_with(probability, bit);

        let error = (i32::from(bit) << 16) - i32::from(probability);
        // Most bits are all but certain, and teach nothing.
        if error.abs() < 64 {
            return bit;
        }
        for input in 0..N {
            weights[input] = weights[input].saturating_add((logits[input] * error + (1 << 13)) >> 14);
            let uses = counters[input] & USES;
            let old = i64::from(counters[input] >> 10);
            let goal = if bit { (1 << 22) - 1 } else { 0 };
            let new = old + (((goal - old) * i64::from(RATE[usize::from(uses as u8)])) >> 16);
            self.counters[slots[input]] = (new as u32) << 10 | (uses + 1).min(self.memory);
        }
        bit
    }
}

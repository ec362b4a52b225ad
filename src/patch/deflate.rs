//! Decodes the Huffman coding of one deflate block (RFC 1951), and encodes it again with the same codes.

use super::bits::{BitReader, BitWriter, Malformed};

pub const WINDOW: usize = 32 << 10;
pub const MIN_MATCH: usize = 3;
pub const MAX_MATCH: usize = 258;

/// The symbol that ends a block. Those below it are literal bytes, and those above it start a match.
pub const END: usize = 256;
/// The longest Huffman code.
pub const MAX_BITS: usize = 15;
/// Codes up to this long are read with one lookup.
const TABLE_BITS: usize = 11;
/// The order in which a header gives the lengths of the code that its other lengths are written in.
pub const LENGTH_ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

/// Receives the tokens of a block: literal bytes, and matches that repeat earlier bytes.
pub trait Sink {
    fn literal(&mut self, byte: u8);

    /// Receives a match. An error ends the decoding of the block.
    fn repeat(&mut self, length: usize, distance: usize) -> Result<(), Malformed>;
}

/// The header of a deflate block.
pub enum Header {
    /// This many bytes follow uncompressed.
    Stored(usize),
    Coded(Lengths),
}

/// The length of each symbol's code.
pub struct Lengths {
    pub literals: Vec<u8>,
    pub distances: Vec<u8>,
}

impl Header {
    /// Reads a header. The flag is set for the last block of the stream.
    pub fn read(bits: &mut BitReader<'_>) -> Result<(Self, bool), Malformed> {
        let is_last = bits.take(1) == 1;
        // The block's type: 0 is stored, 1 uses the RFC's fixed codes, and 2 brings codes of its own.
        let header = match bits.take(2) {
            0 => {
                bits.at = bits.at.next_multiple_of(8);
                let length = bits.take(16);
                let check = bits.take(16);
                (length ^ check == 0xffff).then_some(Self::Stored(length)).ok_or(Malformed)?
            }
            1 => Self::Coded(Lengths {
                literals: [&[8; 144][..], &[9; 112], &[7; 24], &[8; 8]].concat(),
                distances: vec![5; 32],
            }),
            2 => Self::Coded(Lengths::read(bits)?),
            _ => return Err(Malformed),
        };
        if bits.has_run_out() { Err(Malformed) } else { Ok((header, is_last)) }
    }
}

impl Lengths {
    fn read(bits: &mut BitReader<'_>) -> Result<Self, Malformed> {
        let literals = bits.take(5) + 257;
        let distances = bits.take(5) + 1;
        let inner = bits.take(4) + 4;
        let mut of_lengths = [0; 19];
        for symbol in LENGTH_ORDER[..inner].iter() {
            of_lengths[*symbol] = bits.take(3) as u8;
        }
        let table = Table::new(&of_lengths)?;
        let mut all = Vec::with_capacity(literals + distances);
        while all.len() < literals + distances {
            let (symbol, used) = table.look_up(bits.peek())?;
            bits.at += used;
            // 16 repeats the last length, and 17 and 18 are runs of zeros.
            let (length, times) = match symbol {
                16 => (*all.last().ok_or(Malformed)?, 3 + bits.take(2)),
                17 => (0, 3 + bits.take(3)),
                18 => (0, 11 + bits.take(7)),
                length => (length as u8, 1),
            };
            all.resize(all.len() + times, length);
        }
        let rest = all.split_off(literals);
        if rest.len() == distances { Ok(Self { literals: all, distances: rest }) } else { Err(Malformed) }
    }

    /// Reads the tokens up to the block's end. It fails on a token that [`Encoder`] would write with other
    /// bits, since the block could then not be rebuilt exactly.
    pub fn decode(&self, bits: &mut BitReader<'_>, sink: &mut impl Sink) -> Result<(), Malformed> {
        let literals = Table::new(&self.literals)?;
        let distances = Table::new(&self.distances)?;
        while !bits.has_run_out() {
            let mut word = bits.peek();
            let mut used = 0;
            // Read several literals from one `peek`, for as long as its 56 bits surely hold another code and
            // a length's 5 extra bits.
            let symbol = loop {
                let (symbol, length) = literals.look_up(word)?;
                (word, used) = (word >> length, used + length);
                if symbol >= END || used > 56 - MAX_BITS - 5 {
                    break symbol;
                }
                sink.literal(symbol as u8);
            };
            bits.at += used;
            let (base, extra) = match symbol {
                ..END => {
                    sink.literal(symbol as u8);
                    continue;
                }
                END => return if bits.has_run_out() { Err(Malformed) } else { Ok(()) },
                257..=284 => span(symbol - 257, 2),
                285 => (MAX_MATCH - MIN_MATCH, 0),
                _ => return Err(Malformed),
            };
            let length = MIN_MATCH + base + (word as usize & ((1 << extra) - 1));
            bits.at += extra;
            let word = bits.peek();
            let (code, used) = distances.look_up(word)?;
            // Distance codes end at 29. The length 258 has two spellings, and `Encoder` writes only 285.
            if code >= 30 || (symbol == 284 && length == MAX_MATCH) {
                return Err(Malformed);
            }
            let (base, extra) = span(code, 1);
            bits.at += used + extra;
            sink.repeat(length, 1 + base + ((word >> used) as usize & ((1 << extra) - 1)))?;
        }
        Err(Malformed)
    }

    pub fn encoder(&self) -> Result<Encoder, Malformed> {
        let mut encoder = Encoder { literals: [(0, 0); 288], distances: [(0, 0); 32], lacks: false };
        each_code(&self.literals, |symbol, code, length| encoder.literals[symbol] = (code, length))?;
        each_code(&self.distances, |symbol, code, length| encoder.distances[symbol] = (code, length))?;
        Ok(encoder)
    }
}

/// The first value of a length's or a distance's symbol, and how many extra bits it has. Each number
/// of extra bits has `1 << step` symbols.
#[inline]
fn span(symbol: usize, step: usize) -> (usize, usize) {
    let extra = (symbol >> step).max(1) - 1;
    ((symbol - (extra << step)) << extra, extra)
}

/// The reverse of [`span`]: the symbol, and its extra bits with their number.
#[inline]
fn symbol_of(value: usize, step: usize) -> (usize, u64, u32) {
    let extra = ((value >> step) | 1).ilog2();
    (((extra as usize) << step) + (value >> extra), (value & ((1 << extra) - 1)) as u64, extra)
}

/// The symbol of a match's length, and its extra bits with their number.
#[inline]
pub fn length_symbol(length: usize) -> (usize, u64, u32) {
    let (symbol, extra, count) =
        if length == MAX_MATCH { (28, 0, 0) } else { symbol_of(length - MIN_MATCH, 2) };
    (257 + symbol, extra, count)
}

/// The symbol of a match's distance, and its extra bits with their number.
#[inline]
pub fn distance_symbol(distance: usize) -> (usize, u64, u32) {
    symbol_of(distance - 1, 1)
}

/// Gives each symbol's canonical code, in the order of the stream's bits. A set may be incomplete, as Go writes some.
pub fn each_code(lengths: &[u8], mut take: impl FnMut(usize, u16, u8)) -> Result<(), Malformed> {
    let mut counts = [0u32; MAX_BITS + 1];
    let mut next = [0u32; MAX_BITS + 1];
    for length in lengths.iter() {
        counts[usize::from(*length)] += 1;
    }
    for length in 2..=MAX_BITS {
        next[length] = (next[length - 1] + counts[length - 1]) << 1;
    }
    // There are more codes than these lengths have room for.
    if next[MAX_BITS] + counts[MAX_BITS] > 1 << MAX_BITS {
        return Err(Malformed);
    }
    for (symbol, &length) in lengths.iter().enumerate().filter(|(_, length)| **length > 0) {
        let code = &mut next[usize::from(length)];
        take(symbol, (*code as u16).reverse_bits() >> (16 - length), length);
        *code += 1;
    }
    Ok(())
}

/// Finds the symbol that a Huffman code stands for.
struct Table {
    /// Indexed by the next bits. An entry is a symbol times 16 plus its code's length, or 0 if no short code
    /// matches.
    short: [u16; 1 << TABLE_BITS],
    /// The codes that are too long for `short`, each with its entry, shortest first.
    long: Vec<(u16, u16)>,
}

impl Table {
    fn new(lengths: &[u8]) -> Result<Self, Malformed> {
        let mut table = Self { short: [0; 1 << TABLE_BITS], long: Vec::new() };
        each_code(lengths, |symbol, code, length| {
            let entry = (symbol as u16) << 4 | u16::from(length);
            match usize::from(length) {
                ..=TABLE_BITS => {
                    for slot in table.short[usize::from(code)..].iter_mut().step_by(1 << length) {
                        *slot = entry;
                    }
                }
                _ => table.long.push((code, entry)),
            }
        })?;
        table.long.sort_by_key(|(_, entry)| entry & 15);
        Ok(table)
    }

    /// The symbol at the start of `word`, and how many bits it takes.
    #[inline]
    fn look_up(&self, word: u64) -> Result<(usize, usize), Malformed> {
        let entry = match self.short[word as usize % (1 << TABLE_BITS)] {
            0 => {
                self.long
                    .iter()
                    .find(|(code, entry)| word as u16 & ((1 << (entry & 15)) - 1) == *code)
                    .ok_or(Malformed)?
                    .1
            }
            entry => entry,
        };
        Ok((usize::from(entry >> 4), usize::from(entry & 15)))
    }
}

/// Writes tokens with the Huffman codes of one block.
pub struct Encoder {
    literals: [(u16, u8); 288],
    distances: [(u16, u8); 32],
    /// Set once a symbol without a code was to be written.
    lacks: bool,
}

impl Encoder {
    #[inline]
    fn put(&mut self, out: &mut BitWriter, (code, length): (u16, u8), extra: u64, count: u32) {
        self.lacks |= length == 0;
        out.put(u64::from(code) | extra << length, u32::from(length) + count);
    }

    #[inline]
    pub fn literals(&mut self, out: &mut BitWriter, bytes: &[u8]) {
        for byte in bytes.iter() {
            self.put(out, self.literals[usize::from(*byte)], 0, 0);
        }
    }

    /// Writes a match. The length and the distance must be within deflate's limits.
    #[inline]
    pub fn repeat(&mut self, out: &mut BitWriter, length: usize, distance: usize) {
        let (symbol, extra, count) = length_symbol(length);
        self.put(out, self.literals[symbol], extra, count);
        let (symbol, extra, count) = distance_symbol(distance);
        self.put(out, self.distances[symbol], extra, count);
    }

    pub fn finish(mut self, out: &mut BitWriter) -> Result<(), Malformed> {
        self.put(out, self.literals[END], 0, 0);
        if self.lacks { Err(Malformed) } else { Ok(()) }
    }
}

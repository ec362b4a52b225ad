//! Reads and writes bits in deflate's order, which is the lowest bit first, and numbers of varying length.

/// The bytes do not follow the format. The error has no details, since digests decide whether a blob is
/// right.
#[derive(Debug, PartialEq)]
pub struct Malformed;

/// Reads a slice bit by bit.
pub struct BitReader<'a> {
    pub bytes: &'a [u8],
    /// The position, in bits. Reading past the end gives zeros.
    pub at: usize,
}

impl BitReader<'_> {
    /// The next 56 bits or more, without moving on.
    #[inline]
    pub fn peek(&self) -> u64 {
        let rest = self.bytes.get(self.at / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
        };
        word >> (self.at % 8)
    }

    pub fn take(&mut self, count: usize) -> usize {
        let bits = self.peek() & ((1 << count) - 1);
        self.at += count;
        bits as usize
    }

    #[inline]
    pub fn has_run_out(&self) -> bool {
        self.at > self.bytes.len() * 8
    }

    /// Copies `count` bits.
    pub fn pass(&mut self, count: usize, out: &mut BitWriter) {
        for start in (0..count).step_by(32) {
            let count = (count - start).min(32);
            out.put(self.take(count) as u64, count as u32);
        }
    }
}

/// Collects bits into bytes.
#[derive(Default)]
pub struct BitWriter {
    bytes: Vec<u8>,
    pending: u64,
    count: u32,
}

impl BitWriter {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// Appends the lowest `count` bits of `bits`. `count` is at most 32.
    #[inline]
    pub fn put(&mut self, bits: u64, count: u32) {
        self.pending |= bits << self.count;
        self.count += count;
        if self.count >= 32 {
            self.bytes.extend_from_slice(&(self.pending as u32).to_le_bytes());
            (self.pending, self.count) = (self.pending >> 32, self.count - 32);
        }
    }

    pub fn is_aligned(&self) -> bool {
        self.count.is_multiple_of(8)
    }

    pub fn put_bytes(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        if !bytes.is_empty() && !self.is_aligned() {
            return Err(Malformed);
        }
        self.flush();
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) {
        let whole = self.count / 8;
        self.bytes.extend_from_slice(&self.pending.to_le_bytes()[..whole as usize]);
        (self.pending, self.count) = (self.pending >> (8 * whole), self.count % 8);
    }

    /// About how many bytes have been written. Up to four pending bytes are not counted.
    pub fn length(&self) -> usize {
        self.bytes.len()
    }

    /// Returns the bytes, the last one padded with zeros.
    pub fn finish(mut self) -> Vec<u8> {
        self.count = self.count.next_multiple_of(8);
        self.flush();
        self.bytes
    }
}

/// Appends a number in LEB128.
pub fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Reads a number in LEB128, and fails if it is above `limit`.
pub fn take_number(input: &mut impl std::io::Read, limit: u64) -> Result<u64, Malformed> {
    let mut number = 0;
    for shift in (0..63).step_by(7) {
        let mut byte = [0];
        input.read_exact(&mut byte).map_err(|_| Malformed)?;
        number |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return if number <= limit { Ok(number) } else { Err(Malformed) };
        }
    }
    Err(Malformed)
}

#[inline]
pub fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8], Malformed> {
    input.split_off(..length).ok_or(Malformed)
}

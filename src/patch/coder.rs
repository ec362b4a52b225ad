//! A binary arithmetic coder whose probabilities adapt. The same calls both write and read, so the two
//! directions cannot disagree.

/// How likely a bit is to be set, in 65,536ths.
#[derive(Clone, Copy)]
pub struct Probability(u16);

impl Probability {
    pub const EVEN: Self = Self(1 << 15);
    pub const RARE: Self = Self(1 << 8);

    /// Moves a 64th of the way towards the bit that was seen.
    fn learn(&mut self, bit: bool) {
        self.0 = if bit { self.0 + ((u16::MAX - self.0) >> 6) } else { self.0 - (self.0 >> 6) };
    }
}

/// The state of the coder, for either direction.
pub struct Coder<'a> {
    /// The range of values that stand for the bits so far. Each bit narrows it to that bit's share.
    low: u32,
    high: u32,
    /// When reading: the next four bytes, and the rest.
    input: Option<(u32, &'a [u8])>,
    output: Vec<u8>,
}

impl<'a> Coder<'a> {
    pub fn writing() -> Self {
        Self { low: 0, high: u32::MAX, input: None, output: Vec::new() }
    }

    pub fn reading(bytes: &'a [u8]) -> Self {
        let mut coder = Self { input: Some((0, bytes)), ..Self::writing() };
        for _ in 0..4 {
            coder.shift();
        }
        coder
    }

    fn shift(&mut self) {
        match &mut self.input {
            Some((value, rest)) => *value = *value << 8 | u32::from(*rest.split_off_first().unwrap_or(&0)),
            None => self.output.push((self.low >> 24) as u8),
        }
        (self.low, self.high) = (self.low << 8, self.high << 8 | 0xff);
    }

    /// When writing, writes `bit` and returns it. When reading, ignores `bit` and returns the next bit of the
    /// input.
    #[inline]
    pub fn bit(&mut self, probability: &mut Probability, bit: bool) -> bool {
        let bit = self.bit_with(probability.0, bit);
        probability.learn(bit);
        bit
    }

    /// Like [`Coder::bit`], with a probability in 65,536ths that the caller has worked out.
    #[inline]
    pub fn bit_with(&mut self, probability: u16, bit: bool) -> bool {
        // The end of the part of `low..=high` that stands for a set bit.
        let middle = self.low + ((u64::from(self.high - self.low) * u64::from(probability)) >> 16) as u32;
        let bit = self.input.map_or(bit, |(value, _)| value <= middle);
        if bit {
            self.high = middle;
        } else {
            self.low = middle + 1;
        }
        // Once both ends have the same top byte, that byte is settled, and is shifted out.
        while (self.low ^ self.high) >> 24 == 0 {
            self.shift();
        }
        bit
    }

    /// Codes a number below the length of `tree`, highest bit first. That length is a power of two.
    pub fn number(&mut self, tree: &mut [Probability], number: usize) -> usize {
        let mut node = 1;
        for place in (0..tree.len().ilog2()).rev() {
            node = node * 2 + usize::from(self.bit(&mut tree[node], number >> place & 1 == 1));
        }
        node - tree.len()
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.output.extend(self.low.to_be_bytes());
        self.output
    }
}

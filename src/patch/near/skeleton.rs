//! The *skeleton* of some bytes has the values of their fields blanked out. Two builds of a function have the same one.

use super::field::{self, Sort, word_at, word_before};

/// The alignment is found anew for each piece of this size.
const PIECE: usize = 128 << 10;
/// A smaller word is more often a size or a line number than an address, and helps to find matches.
const MIN_ADDRESS: u32 = 1 << 16;
/// A larger word is seldom an address.
const MAX_ADDRESS: u32 = 1 << 27;
/// What a field's value is replaced with. Zeros would look like padding.
const BLANK: u32 = 0x00fe_fdfc;
/// The most common byte in amd64's code, which starts an instruction on 64 bits.
const AMD64_PREFIX: u8 = 0x48;
/// The last byte of arm64's loads and stores of 64 bits.
const ARM64_LOAD: u8 = 0xf9;

/// The offset, from 0 to 3, at which the aligned words of `bytes` seem to start. The first 32 words of each KiB vote.
pub fn alignment(bytes: &[u8]) -> usize {
    let mut votes = [0_usize; 4];
    for sample in bytes.chunks(1024) {
        for (at, word) in sample[..sample.len().min(131)].windows(4).enumerate() {
            let is_address = word[0] != 0 && word[1] != 0 && word[3] == 0;
            // The last bytes of arm64's most common instructions.
            let is_instruction = matches!(word[3], 0x91 | 0x94 | 0x97 | 0xaa | 0xf9);
            votes[at % 4] += usize::from(is_address) + usize::from(is_instruction);
        }
    }
    (0..4).max_by_key(|offset| votes[*offset]).unwrap_or(0)
}

/// The skeleton of `bytes`, which has the same length.
pub fn of(bytes: &[u8]) -> Vec<u8> {
    let mut skeleton = bytes.to_vec();
    let mut at = 0;
    for (number, piece) in bytes.chunks(PIECE).enumerate() {
        let end = (number * PIECE + piece.len()).min(bytes.len().saturating_sub(3));
        let aligned = alignment(piece);
        // In amd64's code nothing is aligned, and a blanked word would differ from one build to the next.
        let is_amd64 = piece.iter().filter(|byte| **byte == AMD64_PREFIX).count() > piece.len() / 32;
        let is_arm64 = piece.iter().skip(aligned + 3).step_by(4).filter(|byte| **byte == ARM64_LOAD).count()
            > piece.len() / 64;
        while at < end {
            let word = word_at(bytes, at);
            let sort = field::guess(word_before(bytes, at), word, !is_amd64 && at % 4 == aligned);
            let blanked = sort.filter(|sort| match sort {
                Sort::Word => (MIN_ADDRESS..MAX_ADDRESS).contains(&word),
                Sort::Call | Sort::Operand => is_amd64,
                Sort::Branch | Sort::Page | Sort::InPage => is_arm64,
            });
            match blanked {
                Some(sort) => {
                    skeleton[at..at + 4]
                        .copy_from_slice(&(word & !sort.mask() | BLANK & sort.mask()).to_le_bytes());
                    at += 4;
                }
                None => at += 1,
            }
        }
    }
    skeleton
}

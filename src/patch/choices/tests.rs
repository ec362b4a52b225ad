//! Tests the searches. The two gzip files beside this one were written by Go 1.19's `compress/gzip`, at its
//! default level and at level 1. Both hold the same made-up text: words, noise that does not compress, a
//! repeat of that noise, and zeros.

use std::io::{Cursor, Read, Write};

use super::*;
use crate::patch::bits::BitReader;
use crate::patch::deflate::Header;
use crate::patch::walk::Step;

const GO_DEFAULT: &[u8] = include_bytes!("go-default.gz");
const GO_FASTEST: &[u8] = include_bytes!("go-fastest.gz");

/// A whole blob in its plain form.
#[derive(Default)]
struct Walked {
    text: Vec<u8>,
    blocks: Vec<Range<usize>>,
    matches: Vec<Match>,
    /// For each coded block, its step without any header of Go's, and the block's bits in the blob.
    steps: Vec<(Step, Range<usize>)>,
}

impl Walked {
    fn new(blob: &[u8]) -> Self {
        let mut walk = Walk::new(Cursor::new(blob), blob.len() as u64, Form::Plain);
        let mut walked = Self::default();
        while !walk.is_done() {
            let start = walk.place.bit as usize;
            let mut step = walk.step(&mut walked.text, Some(&mut walked.matches)).unwrap();
            drop_go_header(&mut step, &walked.text, &walked.matches);
            if step.is_coded {
                walked.blocks.push(walked.text.len() - step.length..walked.text.len());
                walked.steps.push((step, start..walk.place.bit as usize));
            }
        }
        walked
    }

    fn unpacked(&self) -> Unpacked<'_> {
        Unpacked { text: &self.text, blocks: &self.blocks, matches: &self.matches }
    }

    fn read(&self, bytes: &[u8], search: Search) -> Result<Vec<Match>, Malformed> {
        let mut choices = Choices::new(Coder::reading(bytes), &self.text, search);
        let mut matches = Vec::new();
        for block in &self.blocks {
            choices.block(block.clone(), &mut &[][..], |at, token| matches.extend(as_match(at, token)))?;
        }
        Ok(matches)
    }
}

/// The same text as Go's files have, from a compressor like zlib.
fn from_zlib(level: u32) -> Vec<u8> {
    let mut text = Vec::new();
    flate2::read::GzDecoder::new(GO_DEFAULT).read_to_end(&mut text).unwrap();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(level));
    encoder.write_all(&text).unwrap();
    encoder.finish().unwrap()
}

fn is_blob_followed(blob: &[u8]) -> bool {
    is_followed(Cursor::new(blob), blob.len() as u64)
}

#[test]
fn the_choices_of_go_cost_almost_nothing() {
    for (blob, expected) in [(GO_DEFAULT, Search::GoDefault), (GO_FASTEST, Search::GoFastest)] {
        let walked = Walked::new(blob);
        let (search, bytes) = walked.unpacked().write_choices().unwrap();
        assert!(SEARCHES[search] == expected, "search {search}");
        assert!(bytes.len() < 50, "{} bytes", bytes.len());
    }
}

#[test]
fn the_blocks_of_go_come_back_without_their_headers() {
    for (blob, search) in [(GO_DEFAULT, Search::GoDefault), (GO_FASTEST, Search::GoFastest)] {
        let walked = Walked::new(blob);
        let bytes = walked.unpacked().write_with(search).unwrap();
        let mut choices = Choices::new(Coder::reading(&bytes), &walked.text, search);
        assert!(walked.blocks.len() > 2);
        for (block, (step, bits)) in walked.blocks.iter().zip(&walked.steps) {
            assert_eq!(step.bit_count, 0);
            let mut original = BitWriter::default();
            BitReader { bytes: blob, at: bits.start }.pass(bits.len(), &mut original);
            let mut rebuilt = BitWriter::default();
            choices.rebuild_go_block(&walked.text, block.clone(), &mut rebuilt).unwrap();
            assert!(rebuilt.finish() == original.finish());
        }
    }
}

#[test]
fn the_header_of_a_last_block_is_kept() {
    let walked = Walked::new(&from_zlib(6));
    let (step, _) = walked.steps.last().unwrap();
    assert!(matches!(Header::read(&mut BitReader { bytes: &step.bits, at: 0 }), Ok((_, true))));
}

#[test]
fn a_block_without_a_header_has_a_limit_on_its_matches() {
    let text = vec![0; 1 + 3 * (go_header::MAX_MATCHES + 1)];
    let block = 0..text.len();
    let matches =
        Vec::from_iter((1..text.len() as u32).step_by(3).map(|at| Match { at, length: 3, distance: 1 }));
    for (count, is_allowed) in [(go_header::MAX_MATCHES, true), (go_header::MAX_MATCHES + 1, false)] {
        let unpacked =
            Unpacked { text: &text, blocks: std::slice::from_ref(&block), matches: &matches[..count] };
        let bytes = unpacked.write_with(Search::GoFastest).unwrap();
        let mut choices = Choices::new(Coder::reading(&bytes), &text, Search::GoFastest);
        let rebuilt = choices.rebuild_go_block(&text, block.clone(), &mut BitWriter::default());
        assert_eq!(rebuilt.is_ok(), is_allowed);
    }
}

#[test]
fn every_search_codes_every_stream() {
    for blob in [GO_DEFAULT, GO_FASTEST, &from_zlib(1), &from_zlib(9)] {
        let walked = Walked::new(blob);
        for search in SEARCHES {
            let bytes = walked.unpacked().write_with(search).unwrap();
            assert!(walked.read(&bytes, search).unwrap() == walked.matches);
        }
    }
}

#[test]
fn damaged_choices_fail_or_give_true_matches() {
    let mut random = fastrand::Rng::with_seed(1);
    let walked = Walked::new(GO_FASTEST);
    for search in [Search::GoDefault, Search::GoFastest] {
        let intact = walked.unpacked().write_with(search).unwrap();
        for _ in 0..4 {
            let mut bytes = intact.clone();
            bytes[random.usize(..intact.len())] = random.u8(..);
            for found in walked.read(&bytes, search).unwrap_or_default() {
                let own = &walked.text[found.at as usize..][..found.length.into()];
                assert!(walked.text[found.at as usize - usize::from(found.distance)..].starts_with(own));
            }
        }
    }
}

#[test]
fn only_gzip_from_go_is_followed() {
    assert!(is_blob_followed(GO_DEFAULT));
    assert!(is_blob_followed(GO_FASTEST));
    for level in [0, 1, 6, 9] {
        assert!(!is_blob_followed(&from_zlib(level)), "level {level}");
    }
    assert!(!is_blob_followed(b""));
    assert!(!is_blob_followed(b"not gzip, not gzip, not gzip"));
    assert!(!is_followed(Cursor::new(&GO_DEFAULT[..100]), GO_DEFAULT.len() as u64));
}

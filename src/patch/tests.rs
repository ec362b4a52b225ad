mod linker;
mod programs;

use std::io::{Cursor, Write};

use proptest::prelude::*;

use super::bits::BitWriter;
use super::*;

const FORMS: [Form; 2] = [Form::Tokens, Form::Plain];

fn open(bytes: &[u8]) -> (Cursor<&[u8]>, u64) {
    (Cursor::new(bytes), bytes.len() as u64)
}

fn rebuild(patch: &[u8], bases: &[&[u8]], size: usize, threads: usize) -> Result<Vec<u8>, Failure> {
    let mut out = Vec::new();
    apply(patch, bases.iter().map(|base| open(base)).collect(), size as u64, threads, |bytes| {
        out.write_all(bytes)
    })?;
    Ok(out)
}

/// The patch, and the bases that it rests on, once it has been seen to give `new`.
fn patched<'a>(new: &[u8], bases: &[&'a [u8]], form: Form, segment: usize) -> (Vec<u8>, Vec<&'a [u8]>) {
    patched_with(new, bases, (form, Effort::Quick), segment)
}

fn patched_with<'a>(
    new: &[u8],
    bases: &[&'a [u8]],
    (form, effort): (Form, Effort),
    segment: usize,
) -> (Vec<u8>, Vec<&'a [u8]>) {
    let known = Vec::from_iter(
        bases.iter().map(|base| Known::read(Cursor::new(*base), base.len() as u64, form).unwrap()),
    );
    let mut patch = Vec::new();
    let used = make::in_segments(
        segment,
        open(new),
        &Vec::from_iter(&known),
        (form, effort),
        2,
        &mut patch,
        &|_| {},
    );
    let used = Vec::from_iter(used.unwrap().into_iter().map(|at| bases[at]));
    assert!(rebuild(&patch, &used, new.len(), 2).unwrap() == new, "{form:?}");
    (patch, used)
}

/// Words from a small vocabulary, with some noise.
fn text(seed: u64, length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed << 32);
    let words = Vec::from_iter((0..300).map(|at| Vec::from_iter((0..2 + at % 9).map(|_| random.u8(..)))));
    let mut text = Vec::new();
    while text.len() < length {
        text.extend(&words[random.usize(..300)]);
        text.extend(random.bool().then(|| random.u8(..)));
    }
    text
}

fn gzip(parts: &[&[u8]], level: u32) -> Vec<u8> {
    let builder = flate2::GzBuilder::new().filename("name").comment("comment").extra(*b"extra");
    let mut encoder = builder.write(Vec::new(), flate2::Compression::new(level));
    // A flush ends a block, and adds an empty stored one.
    for part in parts.iter() {
        encoder.write_all(part).and_then(|()| encoder.flush()).unwrap();
    }
    encoder.finish().unwrap()
}

/// Writes a Huffman code, whose highest bit goes first.
fn put_code(out: &mut BitWriter, code: usize, length: usize) {
    for bit in (0..length).rev() {
        out.put((code >> bit & 1) as u64, 1);
    }
}

/// Random lengths that leave room for `count` codes, often not all of it, and each one's canonical code.
fn wild_codes(random: &mut fastrand::Rng, count: usize) -> Vec<(usize, usize)> {
    let shortest = count.next_power_of_two().ilog2().max(1) as usize;
    let mut codes = Vec::from_iter((0..count).map(|_| (0, random.usize(shortest..=15))));
    let mut next = 0;
    for length in 1..=15 {
        for (code, _) in codes.iter_mut().filter(|(_, own)| *own == length) {
            (*code, next) = (next, next + 1);
        }
        next *= 2;
    }
    codes
}

/// A valid deflate stream that no compressor would write, in a gzip member: any codes, any matches, any padding.
fn wild_member(seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut out = BitWriter::default();
    let mut written = 0;
    out.put_bytes(&[0x1f, 0x8b, 8, 2, 0, 0, 0, 0, 0, 3, 7, 7]).unwrap();
    let pad = |out: &mut BitWriter, random: &mut fastrand::Rng| {
        while !out.is_aligned() {
            out.put(random.u64(0..2), 1);
        }
    };
    for left in (0..random.usize(1..6)).rev() {
        out.put(u64::from(left == 0), 1);
        if random.u8(..4) == 0 {
            let length = random.usize(..300);
            out.put(0, 2);
            pad(&mut out, &mut random);
            out.put(length as u64 | (length as u64 ^ 0xffff) << 16, 32);
            out.put_bytes(&text(seed, length)[..length]).unwrap();
            written += length;
            continue;
        }
        let count = random.usize(1..=30);
        let literals = wild_codes(&mut random, 286);
        let distances = wild_codes(&mut random, count);
        for (bits, count) in [(2, 2), (29, 5), (count as u64 - 1, 5), (15, 4), (0, 9)] {
            out.put(bits, count);
        }
        for _ in 0..16 {
            out.put(4, 3);
        }
        for (_, length) in literals.iter().chain(&distances) {
            put_code(&mut out, *length, 4);
        }
        for _ in 0..random.usize(..400) {
            let symbol = random.usize(257..=285);
            let far = random.usize(..count);
            let extra = (far / 2).max(1) - 1;
            let rest = random.usize(..1 << extra);
            let near = if far < 4 { far } else { (2 + far % 2) << extra };
            if random.bool() || near + rest >= written {
                let (code, length) = literals[random.usize(..3) * 100];
                put_code(&mut out, code, length);
                written += 1;
                continue;
            }
            let more = if (265..285).contains(&symbol) { (symbol - 261) / 4 } else { 0 };
            put_code(&mut out, literals[symbol].0, literals[symbol].1);
            out.put(random.u64(..1 << more), more as u32);
            put_code(&mut out, distances[far].0, distances[far].1);
            out.put(rest as u64, extra as u32);
            written += symbol - 254;
        }
        put_code(&mut out, literals[256].0, literals[256].1);
    }
    pad(&mut out, &mut random);
    out.put_bytes(b"trailer!").unwrap();
    out.finish()
}

fn member() -> impl Strategy<Value = Vec<u8>> {
    let compressed = (0..4u64, 0..6000usize, 0..10u32, 0..3usize);
    let compressed = compressed
        .prop_map(|(seed, length, level, parts)| gzip(&vec![&text(seed, length)[..]; parts], level));
    prop_oneof![compressed, any::<u64>().prop_map(wild_member)]
}

/// Several members, and then any bytes.
fn blob() -> impl Strategy<Value = Vec<u8>> {
    (prop::collection::vec(member(), 0..3), prop::collection::vec(any::<u8>(), 0..20))
        .prop_map(|(members, tail)| [members.concat(), tail].concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::seeded() })]

    #[test]
    fn any_members_and_trailing_bytes_come_back_exactly(new in blob(), old in blob(), segment in 2000..20_000usize) {
        for form in FORMS {
patched(&new, &[&old, &new[..new.len() / 2]], form, segment);
}
    }

    #[test]
    fn so_does_a_stream_that_is_damaged_or_cut_short(mut new in member(), at: prop::sample::Index, bit in 0..9u8) {
        let old = new.clone();
let at = at.index(new.len());
        if bit == 8 { new.truncate(at) } else { new[at] ^= 1 << bit }
        for form in FORMS {
patched(&new, &[&old], form, 5000);
}
    }

    #[test]
    fn a_damaged_patch_fails_or_gives_no_more_than_its_size(new in member(), form in 0..2usize, flips: [(prop::sample::Index, u8); 8]) {
        let (patch, bases) = patched(&new, &[&new], FORMS[form], 5000);
        for (at, byte) in flips {
            let (mut patch, at) = (patch.clone(), at.index(patch.len()));
            prop_assert!(rebuild(&patch[..at], &bases, new.len(), 1).is_err());
            patch[at] = byte;
            prop_assert!(rebuild(&patch, &bases, new.len(), 1).map_or(true, |bytes| bytes.len() == new.len()));
        }
    }
}

#[test]
fn streams_with_incomplete_codes_are_understood_and_not_only_copied() {
    let is_understood = |seed: &u64| {
        let member = wild_member(*seed);
        let mut form = Vec::new();
        let mut walk = walk::Walk::new(Cursor::new(&member), member.len() as u64, Form::Plain);
        let steps = Vec::from_iter(std::iter::from_fn(|| {
            (!walk.is_done()).then(|| walk.step(&mut form, None).unwrap())
        }));
        steps.last().unwrap().length == 8 && form.ends_with(b"trailer!")
    };
    // The rest have the length 258 in its unusual spelling, from where on they are copied.
    assert!((0..100).filter(is_understood).count() > 50);
}

#[test]
fn a_small_change_and_a_move_give_a_small_patch_against_the_right_base() {
    let parts = [1, 2, 3].map(|seed| text(seed, 300_000));
    let old = gzip(&[&parts.concat()], 6);
    let other = gzip(&[&text(4, 100_000)], 6);
    let new = gzip(&[&[&parts[2][..], b"new", &parts[0], &parts[1][1000..]].concat()], 6);
    for form in FORMS {
        let (patch, used) = patched(&new, &[&other, &old], form, 200_000);
        assert!(
            patch.len() < new.len() / 5 && used == [&old],
            "{form:?}: {} of {}, from {}",
            patch.len(),
            new.len(),
            used.len()
        );
    }
}

#[test]
fn a_patch_cannot_make_much_work_of_a_small_blob() {
    let bomb = gzip(&vec![&[0; 1 << 20][..]; 64], 6);
    let segment = Segment { size: 1, ranges: vec![(0, 63 << 20..(63 << 20) + 1)], ..Segment::default() };
    let patch = [MAGIC, &[Form::Plain as u8], &segment.to_bytes()].concat();
    assert!(matches!(rebuild(&patch, &[&bomb], 1, 1), Err(Failure::TooMuchWork)));
}

#[test]
fn progress_moves_within_a_blob_and_ends_at_its_size() {
    let blob = gzip(&[&text(1, 20_000), &text(2, 20_000), &text(3, 20_000)], 6);
    let no_bases: [&Known<Cursor<&[u8]>>; 0] = [];
    for form in FORMS {
        let steps = Shared::new(Vec::new());
        let progress = |bytes| steps.get().push(bytes);
        let way = (form, Effort::Quick);
        make::in_segments(10_000, open(&blob), &no_bases, way, 2, &mut Vec::new(), &progress).unwrap();
        let steps = steps.into_inner();
        assert!(steps.len() > 1, "{form:?}");
        assert_eq!(steps.iter().sum::<u64>(), blob.len() as u64, "{form:?}");
    }
}

//! Programs come back exactly, whether they are whole, cut short or odd, and whatever their bases are.

use proptest::prelude::*;
use proptest::sample::Index;

use super::linker::{Machine, Source};
use super::{gzip, patched_with, rebuild};
use crate::patch::{Budget, Effort, Form, near};

/// Long enough for any program here.
const ONE_SEGMENT: usize = 1 << 20;

/// Two builds of one program.
#[derive(Clone, Debug)]
struct Builds {
    old: Vec<u8>,
    new: Vec<u8>,
}

/// What may be wrong with a program.
#[derive(Clone, Debug)]
enum Oddity {
    EndsAt(Index),
    StartsAt(Index),
    Inserted(Index, Vec<u8>),
    /// Such as an address or a distance at the end of its range.
    Overwritten(Index, u32),
    Repeated(Index),
}

impl Oddity {
    fn apply(&self, program: &mut Vec<u8>) {
        let places = program.len() + 1;
        match self {
            Self::EndsAt(at) => program.truncate(at.index(places)),
            Self::StartsAt(at) => drop(program.drain(..at.index(places))),
            Self::Inserted(at, bytes) => {
                let at = at.index(places);
                program.splice(at..at, bytes.iter().copied());
            }
            Self::Overwritten(at, word) => {
                let words = word.to_le_bytes().into_iter().cycle().take(64);
                for (byte, value) in program[at.index(places)..].iter_mut().zip(words) {
                    *byte = value;
                }
            }
            Self::Repeated(at) => program.extend_from_within(at.index(places)..),
        }
    }
}

fn machine() -> impl Strategy<Value = Machine> {
    prop_oneof![Just(Machine::Amd64), Just(Machine::Arm64)]
}

fn effort() -> impl Strategy<Value = Effort> {
    prop_oneof![Just(Effort::Quick), Just(Effort::Best)]
}

fn builds() -> impl Strategy<Value = Builds> {
    (any::<u64>(), 1..100usize, 0..12usize, machine()).prop_map(|(seed, count, edits, machine)| {
        let source = Source::new(seed, count);
        Builds { old: source.link(machine), new: source.edited(!seed, edits).link(machine) }
    })
}

fn oddity() -> impl Strategy<Value = Oddity> {
    // The last four are amd64's call, and arm64's `BL` and `ADRP` with the farthest targets.
    let words = [0, u32::MAX, 0x7fff_ffff, 0x8000_0000, 0xe8e8_e8e8, 0x95ff_ffff, 0x9600_0000, 0xf07f_ffe0];
    let bytes = prop::collection::vec(any::<u8>(), 1..8);
    prop_oneof![
        any::<Index>().prop_map(Oddity::EndsAt),
        any::<Index>().prop_map(Oddity::StartsAt),
        (any::<Index>(), bytes).prop_map(|(at, bytes)| Oddity::Inserted(at, bytes)),
        (any::<Index>(), prop::sample::select(words.to_vec()))
            .prop_map(|(at, word)| Oddity::Overwritten(at, word)),
        any::<Index>().prop_map(Oddity::Repeated),
    ]
}

fn odd_builds() -> impl Strategy<Value = Builds> {
    let oddities = prop::collection::vec((any::<bool>(), oddity()), 1..6);
    (builds(), oddities).prop_map(|(mut builds, oddities)| {
        for (is_old, oddity) in oddities {
            oddity.apply(if is_old { &mut builds.old } else { &mut builds.new });
        }
        builds
    })
}

/// A few bytes of the sorts that start fields, so that nearly every place looks like one.
fn dense_builds() -> impl Strategy<Value = Builds> {
    let byte = prop::sample::select(vec![0, 0, 0xff, 0xe8, 0xe9, 0x48, 0x8d, 0x05, 0x90, 0x91, 0x94, 0x97]);
    let changes = prop::collection::vec(any::<(Index, u8)>(), 0..20);
    (prop::collection::vec(byte, 1..400), changes).prop_map(|(old, changes)| {
        let mut new = old.clone();
        for (at, byte) in changes {
            *at.get_mut(&mut new) = byte;
        }
        Builds { old, new }
    })
}

fn any_builds() -> impl Strategy<Value = Builds> {
    let bytes = || prop::collection::vec(any::<u8>(), 0..40);
    let unrelated = (bytes(), bytes()).prop_map(|(old, new)| Builds { old, new });
    prop_oneof![1 => builds(), 3 => odd_builds(), 2 => dense_builds(), 1 => unrelated]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..crate::seeded() })]

    #[test]
    fn a_relinked_or_odd_program_comes_back_exactly(
        builds in prop_oneof![builds(), odd_builds()],
        effort in effort(),
        segment in 4000..30_000usize,
    ) {
        patched_with(&builds.new, &[&builds.old], (Form::Plain, effort), segment);
    }

    #[test]
    fn so_does_one_with_no_base(builds in any_builds(), effort in effort()) {
        patched_with(&builds.new, &[], (Form::Plain, effort), ONE_SEGMENT);
    }

    #[test]
    fn so_does_a_layer_of_programs_with_several_bases_of_any_kind(
        programs in prop::collection::vec((odd_builds(), any::<bool>()), 2..5),
        effort in effort(),
    ) {
        let mut contents = Vec::new();
        let mut bases = Vec::new();
        for (builds, is_layer) in programs {
            contents.extend(builds.new);
            bases.insert(0, if is_layer { gzip(&[&builds.old], 6) } else { builds.old });
        }
        let bases = Vec::from_iter(bases.iter().map(Vec::as_slice));
        patched_with(&gzip(&[&contents], 6), &bases, (Form::Plain, effort), 20_000);
    }

    #[test]
    fn a_programs_damaged_patch_fails_or_gives_no_more_than_its_size(
        builds in builds(),
        effort in effort(),
        flips: [(Index, u8); 6],
    ) {
        let size = builds.new.len();
        let (patch, bases) = patched_with(&builds.new, &[&builds.old], (Form::Plain, effort), ONE_SEGMENT);
        for (at, byte) in flips {
            let at = at.index(patch.len());
            prop_assert!(rebuild(&patch[..at], &bases, size, 1).is_err());
            let mut damaged = patch.clone();
            damaged[at] = byte;
            prop_assert!(rebuild(&damaged, &bases, size, 1).map_or(true, |bytes| bytes.len() == size));
        }
        // A base with other bytes than the patch was made for.
        let reversed = Vec::from_iter(builds.old.iter().rev().copied());
        prop_assert!(rebuild(&patch, &[&reversed], size, 1).map_or(true, |bytes| bytes.len() == size));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    /// A patch takes zstd wherever that is smaller, so the tests above would not reach all of this coding.
    #[test]
    fn near_matches_give_back_any_bytes_and_survive_damage(
        builds in any_builds(),
        is_thorough: bool,
        start in prop_oneof![Just(0), 0..1_u64 << 34, Just(u64::from(u32::MAX) - 100)],
        flips: [(Index, u8); 6],
    ) {
        let ranges = Vec::from_iter((!builds.old.is_empty()).then(|| (0, start..start + builds.old.len() as u64)));
        let limit = builds.new.len() as u64;
        let unpack = |bytes: &[u8]| near::unpack(bytes, builds.old.clone(), &ranges, limit, &Budget::for_size(limit));
        let packed = near::pack(&builds.new, builds.old.clone(), &ranges, is_thorough).unwrap();
        prop_assert!(unpack(&packed).unwrap() == builds.new);
        for (at, byte) in flips {
            let mut damaged = packed.clone();
            *at.get_mut(&mut damaged) = byte;
            prop_assert!(unpack(&damaged).map_or(true, |bytes| bytes.len() <= builds.new.len()));
        }
    }
}

#[test]
fn moved_addresses_cost_less_than_half_of_what_exact_matches_make_of_them() {
    let source = Source::new(1, 1000);
    for machine in [Machine::Amd64, Machine::Arm64] {
        let old = source.link(machine);
        let new = source.edited(2, 20).link(machine);
        // The token form is always coded with zstd.
        let (exact, _) = patched_with(&new, &[&old], (Form::Tokens, Effort::Quick), ONE_SEGMENT);
        let (near, _) = patched_with(&new, &[&old], (Form::Plain, Effort::Quick), ONE_SEGMENT);
        assert!(near.len() < exact.len() / 2, "{machine:?}: {} beside {}", near.len(), exact.len());
    }
}

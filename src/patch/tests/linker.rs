//! Makes small programs for amd64 and arm64, and links them again after an edit, which moves most addresses.

use fastrand::Rng;

/// Where a program is loaded.
const ORIGIN: u32 = 0x40_0000;
const HEADER: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Machine {
    Amd64,
    Arm64,
}

/// A part of a function. Functions and strings are named by their positions in the [`Source`].
#[derive(Clone, Copy, Debug)]
enum Instruction {
    Plain(u32),
    Call(usize),
    LoadString(usize),
}

/// A program before it has addresses.
#[derive(Clone, Debug)]
pub struct Source {
    functions: Vec<Vec<Instruction>>,
    strings: Vec<Vec<u8>>,
}

/// The address of each function and each string.
struct Addresses {
    functions: Vec<u32>,
    strings: Vec<u32>,
}

fn any_string(random: &mut Rng) -> Vec<u8> {
    Vec::from_iter((0..random.usize(3..30)).map(|_| random.u8(b'a'..=b'z')))
}

fn any_instruction(random: &mut Rng, count: usize) -> Instruction {
    match random.u8(..8) {
        0 => Instruction::Call(random.usize(..count)),
        1 => Instruction::LoadString(random.usize(..count)),
        _ => Instruction::Plain(random.u32(..1 << 12)),
    }
}

impl Source {
    /// It has `count` functions of about 150 bytes, and as many strings.
    pub fn new(seed: u64, count: usize) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut source = Self { functions: Vec::new(), strings: Vec::new() };
        for _ in 0..count {
            let length = random.usize(4..60);
            source.functions.push((0..length).map(|_| any_instruction(&mut random, count)).collect());
            source.strings.push(any_string(&mut random));
        }
        source
    }

    /// The next release, in which this many functions have grown and this many strings are new.
    pub fn edited(&self, seed: u64, edits: usize) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut source = self.clone();
        let count = source.functions.len();
        for _ in 0..edits {
            let function = &mut source.functions[random.usize(..count)];
            let at = random.usize(..function.len());
            for _ in 0..random.usize(1..12) {
                function.insert(at, any_instruction(&mut random, count));
            }
            source.strings[random.usize(..count)] = any_string(&mut random);
        }
        source
    }

    /// An ELF header, the code, the strings, and tables of their addresses.
    pub fn link(&self, machine: Machine) -> Vec<u8> {
        // No size depends on an address, so a first pass with none finds them all.
        let count = self.functions.len();
        let unknown = Addresses { functions: vec![ORIGIN; count], strings: vec![ORIGIN; count] };
        let (_, addresses) = self.lay_out(machine, &unknown);
        self.lay_out(machine, &addresses).0
    }

    fn lay_out(&self, machine: Machine, targets: &Addresses) -> (Vec<u8>, Addresses) {
        let mut out = b"\x7fELF\x02\x01\x01".to_vec();
        out.resize(HEADER, 0);
        out[18] = if machine == Machine::Amd64 { 62 } else { 183 };
        let mut found = Addresses { functions: Vec::new(), strings: Vec::new() };
        for function in &self.functions {
            found.functions.push(ORIGIN + out.len() as u32);
            for instruction in function {
                match machine {
                    Machine::Amd64 => put_amd64(&mut out, *instruction, targets),
                    Machine::Arm64 => put_arm64(&mut out, *instruction, targets),
                }
            }
            out.resize(out.len().next_multiple_of(16), if machine == Machine::Amd64 { 0xcc } else { 0 });
        }
        for string in &self.strings {
            found.strings.push(ORIGIN + out.len() as u32);
            out.extend(string);
        }
        out.resize(out.len().next_multiple_of(8), 0);
        for (number, string) in self.strings.iter().enumerate() {
            out.extend(u64::from(targets.functions[number]).to_le_bytes());
            out.extend(u64::from(targets.strings[number]).to_le_bytes());
            out.extend((string.len() as u64).to_le_bytes());
        }
        // Go's table of functions has offsets, not addresses.
        for (number, address) in targets.functions.iter().enumerate() {
            out.extend((address - ORIGIN).to_le_bytes());
            out.extend((number as u32 * 44).to_le_bytes());
        }
        (out, found)
    }
}

fn put_amd64(out: &mut Vec<u8>, instruction: Instruction, targets: &Addresses) {
    let (start, target): (&[u8], u32) = match instruction {
        Instruction::Plain(bits) => {
            return out.extend([0x48, 0x89, 0x44 | (bits >> 9 << 3) as u8, 0x24, bits as u8]);
        }
        Instruction::Call(function) => (&[0xe8], targets.functions[function]),
        Instruction::LoadString(string) => (&[0x48, 0x8d, 0x05], targets.strings[string]),
    };
    out.extend(start);
    let next = ORIGIN + out.len() as u32 + 4;
    out.extend(target.wrapping_sub(next).to_le_bytes());
}

fn put_arm64(out: &mut Vec<u8>, instruction: Instruction, targets: &Addresses) {
    let here = ORIGIN + out.len() as u32;
    let mut put = |word: u32| out.extend(word.to_le_bytes());
    match instruction {
        Instruction::Plain(bits) => put(0xf900_03e0 | bits >> 5 << 10 | bits & 31),
        Instruction::Call(function) => {
            put(0x9400_0000 | targets.functions[function].wrapping_sub(here) >> 2 & 0x3ff_ffff);
        }
        Instruction::LoadString(string) => {
            let target = targets.strings[string];
            let pages = (target >> 12).wrapping_sub(here >> 12);
            put(0x9000_0000 | (pages & 3) << 29 | (pages >> 2 & 0x7_ffff) << 5);
            put(0x9100_0000 | (target & 0xfff) << 10);
        }
    }
}

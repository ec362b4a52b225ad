//! Writes a blob as a patch against older blobs, its bases.
//!
//! The blob is turned into its form, which is the blob with its gzip coding undone (see `form`), and that is
//! cut into segments. Each segment is coded against the most similar parts of the bases, its prefix,
//! so what the bases already have costs almost nothing.

use std::io::{self, Read, Seek, Write};
use std::ops::Range;

use zstd::zstd_safe::{CCtx, CParameter};

use super::anchors::{self, Anchors};
use super::base::Base;
use super::choices::{Unpacked, drop_go_header};
use super::deflate::WINDOW;
use super::form::{Form, Match};
use super::segment::{Coding, Segment, put_step};
use super::walk::Walk;
use super::{Budget, Failure, MAGIC, near, prefix};
use crate::util::sync::{self, Shared};

/// About how much of a form one segment has.
const SEGMENT: usize = 16 << 20;
/// In a text below this size, near matches have little to learn from, so zstd is tried too.
const SMALL: usize = 1 << 20;
/// A reader's [`Budget`] goes by the blob's size. It does not pay for near matches in a larger text that is more
/// than this many times its part of the blob.
const MAX_NEAR_GROWTH: u64 = 10;

/// How much processor time is spent on making a patch small.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    Quick,
    Best,
}

impl Effort {
    /// How much of the bases one segment may rest on.
    fn prefix_size(self) -> u64 {
        match self {
            Self::Quick => 32 << 20,
            Self::Best => 56 << 20,
        }
    }

    /// Compresses `bytes` so that they may refer to anything in `prefix`, which a reader must have too.
    fn pack(self, bytes: &[u8], prefix: &[u8]) -> io::Result<Vec<u8>> {
        let parameters = [
            CParameter::CompressionLevel(if self == Self::Best { 19 } else { 9 }),
            CParameter::WindowLog((prefix.len() + bytes.len()).max(1 << 10).next_power_of_two().ilog2()),
            CParameter::EnableLongDistanceMatching(true),
            CParameter::LdmMinMatch(32),
        ];
        let failed = |code| io::Error::other(zstd::zstd_safe::get_error_name(code));
        let mut context = CCtx::create();
        let mut out = Vec::with_capacity(zstd::zstd_safe::compress_bound(bytes.len()));
        parameters
            .into_iter()
            .try_for_each(|parameter| context.set_parameter(parameter).map(drop))
            .map_err(failed)?;
        context.ref_prefix(prefix).and_then(|_| context.compress2(&mut out, bytes)).map_err(failed)?;
        Ok(out)
    }
}

/// A base that has been read once and indexed. It may serve for many patches.
pub struct Known<R> {
    base: Shared<Base<R>>,
    anchors: Anchors,
}

impl<R: Read + Seek> Known<R> {
    pub fn read(blob: R, size: u64, form: Form) -> Result<Self, Failure> {
        let mut base = Base::new(blob, size, form);
        let mut anchors = Anchors::for_size(size);
        base.read(0..u64::MAX, &Budget::for_size(size), |bytes| anchors.add(bytes))?;
        Ok(Self { base: Shared::new(base), anchors: anchors.sorted() })
    }
}

/// A part of the blob, in its form.
#[derive(Default)]
struct Cut {
    /// How many bytes of the blob it stands for.
    size: u64,
    /// How many bytes at the start of `text` are from the previous cut, for matches to refer to.
    history: usize,
    text: Vec<u8>,
    /// The blob's bits that the form leaves out, such as block headers, and where they belong.
    steps: Vec<u8>,
    /// Where each deflate block lies in the form. Only a plain form has these.
    blocks: Vec<Range<usize>>,
    matches: Vec<Match>,
}

impl Cut {
    /// `window` is the end of the form so far, and is moved on.
    fn next(
        walk: &mut Walk<impl Read + Seek>,
        form: Form,
        window: &mut Vec<u8>,
        length: usize,
    ) -> io::Result<Self> {
        let start = walk.place.bit / 8;
        let mut cut = Self { history: window.len(), text: std::mem::take(window), ..Self::default() };
        // A deflate block may end within a byte. That byte belongs to this cut, which so starts with its
        // first bits.
        put_step(&mut cut.steps, &walk.started_byte()?);
        while !walk.is_done()
            && (cut.text.len() - cut.history).max(cut.steps.len()).max(cut.size as usize) < length
        {
            let mut step = walk.step(&mut cut.text, Some(&mut cut.matches))?;
            if form == Form::Plain {
                drop_go_header(&mut step, &cut.text, &cut.matches);
            }
            put_step(&mut cut.steps, &step);
            cut.blocks.extend(
                (step.is_coded && form == Form::Plain)
                    .then_some(cut.text.len() - step.length..cut.text.len()),
            );
            cut.size = walk.place.bit / 8 - start;
        }
        if form == Form::Plain {
            *window = cut.text[cut.text.len().saturating_sub(WINDOW)..].to_vec();
        }
        Ok(cut)
    }

    /// Codes the text in the way that suits it.
    fn code(
        &self,
        prefix: Vec<u8>,
        ranges: &[(usize, Range<u64>)],
        form: Form,
        effort: Effort,
    ) -> io::Result<(Coding, Vec<u8>)> {
        let is_too_costly = self.text.len() >= SMALL && self.text.len() as u64 > MAX_NEAR_GROWTH * self.size;
        // Tokens have no addresses that could be predicted.
        if form == Form::Tokens || is_too_costly {
            return Ok((Coding::Zstd, effort.pack(&self.text, &prefix)?));
        }
        let exact = (self.text.len() < SMALL).then(|| effort.pack(&self.text, &prefix)).transpose()?;
        let near = near::pack(&self.text, prefix, ranges, effort == Effort::Best)?;
        Ok(match exact {
            Some(exact) if exact.len() <= near.len() => (Coding::Zstd, exact),
            _ => (Coding::NearMatches, near),
        })
    }

    fn segment<R: Read + Seek>(
        &self,
        bases: &[&Known<R>],
        form: Form,
        effort: Effort,
    ) -> Result<Segment, Failure> {
        let anchors = Vec::from_iter(bases.iter().map(|known| &known.anchors));
        let ranges = anchors::choose(
            &anchors,
            &self.text,
            effort.prefix_size().min(4 * self.text.len() as u64 + (2 << 20)),
        );
        let prefix =
            prefix(&Vec::from_iter(bases.iter().map(|known| &known.base)), &ranges, &Budget::unlimited())?;
        let steps = zstd::bulk::compress(&self.steps, 9)?;
        let (coding, form) = self.code(prefix, &ranges, form, effort)?;
        let mut segment = Segment {
            size: self.size,
            ranges,
            history: self.history,
            coding,
            steps,
            form,
            ..Segment::default()
        };
        let unpacked = Unpacked { text: &self.text, blocks: &self.blocks, matches: &self.matches };
        (segment.search, segment.choices) = unpacked.write_choices()?;
        Ok(segment)
    }
}

/// Writes the patch. The `bases` must have been read in the same `form`. Returns the positions of the bases
/// that the patch uses, in the order in which it numbers them. `progress` is told how many bytes of the blob
/// each finished segment stands for.
pub fn make<R: Read + Seek + Send>(
    blob: (R, u64),
    bases: &[&Known<R>],
    way: (Form, Effort),
    threads: usize,
    out: &mut impl Write,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Vec<usize>, Failure> {
    in_segments(SEGMENT, blob, bases, way, threads, out, progress)
}

/// [`make`], with segments of about `length` bytes.
pub(super) fn in_segments<R: Read + Seek + Send>(
    length: usize,
    (blob, size): (R, u64),
    bases: &[&Known<R>],
    (form, effort): (Form, Effort),
    threads: usize,
    out: &mut impl Write,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Vec<usize>, Failure> {
    out.write_all(MAGIC)?;
    out.write_all(&[form as u8])?;
    let mut walk = Walk::new(blob, size, form);
    let mut window = Vec::new();
    let mut used = Vec::new();
    let cuts =
        std::iter::from_fn(|| (!walk.is_done()).then(|| Cut::next(&mut walk, form, &mut window, length)));
    sync::in_order(
        cuts,
        threads,
        |cut| cut?.segment(bases, form, effort),
        |mut segment: Segment| {
            // The patch names only the bases that it uses, numbered in the order of their first use.
            for (base, _) in &mut segment.ranges {
                used.extend((!used.contains(base)).then_some(*base));
                *base = used.iter().take_while(|other| *other != base).count();
            }
            progress(segment.size);
            Ok::<_, Failure>(out.write_all(&segment.to_bytes())?)
        },
    )?;
    Ok(used)
}

//! Spreads a *scan*, the search for images in Kubernetes manifests, over the machine's cores, since parsing
//! YAML is nearly all of its time.
//!
//! Each file, or each piece of a large file, gets a scanner of its own. Their results are merged in order, so
//! they do not depend on the threads.

use super::Scanner;
use crate::util::error::Result;
use crate::util::sync;

const MAX_THREADS: usize = 8;
/// A text is split into runs of documents of about this size.
const PIECE: usize = 2 << 20;

impl<'a> Scanner<'a> {
    /// Reads the items in parallel, each with a scanner of its own, and merges the results in the items'
    /// order.
    pub(super) fn in_parallel<T: Sync>(
        &mut self,
        items: &[T],
        read: impl Fn(&mut Scanner<'a>, &T) -> Result<()> + Sync,
    ) -> Result<()> {
        let read = |item: &T| {
            let mut own = self.fresh();
            read(&mut own, item).map(|()| own)
        };
        for other in sync::try_map(items, sync::cores().min(MAX_THREADS), read)? {
            self.mentions.extend(other.mentions);
            self.warnings.extend(other.warnings);
            self.facts.extend(other.facts);
            self.charts.extend(other.charts);
            self.templates.extend(other.templates);
            self.manifests += other.manifests;
            self.deploys |= other.deploys;
        }
        Ok(())
    }

    /// Reads a large text of many documents in parallel pieces. Returns `false` if the text is unsuitable or
    /// a piece fails. The caller then reads it whole, which gives an error its right line.
    pub(super) fn in_pieces(&mut self, file: &str, text: &str) -> bool {
        let mut pieces = Vec::new();
        let mut start = 0;
        let mut lines = 0;
        // `---` at the start of a line ends a document, even inside a block of text.
        let ends = text.match_indices("\n---\n").map(|(index, _)| index + 1).chain([text.len()]);
        for end in ends {
            if end - start >= PIECE || end == text.len() {
                pieces.push((lines, &text[start..end]));
                lines += text[start..end].bytes().filter(|byte| *byte == b'\n').count() as u32;
                start = end;
            }
        }
        let read = |scanner: &mut Scanner<'a>, (before, piece): &(u32, &str)| {
            scanner.documents(file, piece, false)?;
            for mention in scanner.mentions.iter_mut() {
                mention.origin.line += before;
            }
            for warning in scanner.warnings.iter_mut() {
                warning.origin.line += before;
            }
            for (_, origin) in scanner.facts.iter_mut() {
                origin.line += before;
            }
            Ok(())
        };
        // Several large documents at once would multiply the memory that one may take.
        let are_small = pieces.iter().all(|(_, piece)| piece.len() < 2 * PIECE);
        pieces.len() > 1 && are_small && self.in_parallel(&pieces, read).is_ok()
    }
}

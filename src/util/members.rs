//! Reads an untrusted tar archive.
//!
//! The `tar` crate holds a member's headers in memory, however long they are, so this module limits them.

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

/// The limit on one member's headers, which include its long names and attributes.
const MAX_HEADERS: u64 = 4 << 20;

/// A tar archive that fails to read if one member's headers exceed 4 MiB.
pub struct Tar<R: Read> {
    archive: tar::Archive<Allowance<R>>,
    allowed: Rc<Cell<u64>>,
}

/// A reader that fails once it has used up `allowed` bytes. [`Tar`] renews the allowance at each member.
pub struct Allowance<R> {
    inner: R,
    allowed: Rc<Cell<u64>>,
}

impl<R: Read> Read for Allowance<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowed.get().checked_sub(count as u64);
        self.allowed
            .set(left.ok_or_else(|| io::Error::other("a member's headers are past the limit of 4 MiB"))?);
        Ok(count)
    }
}

impl<R: Read> Tar<R> {
    pub fn new(unpacked: R) -> Self {
        let allowed = Rc::new(Cell::new(MAX_HEADERS));
        Self { archive: tar::Archive::new(Allowance { inner: unpacked, allowed: allowed.clone() }), allowed }
    }

    pub fn members(&mut self) -> io::Result<impl Iterator<Item = io::Result<tar::Entry<'_, Allowance<R>>>>> {
        let allowed = &self.allowed;
        Ok(self.archive.entries()?.map(move |member| {
            let member = member?;
            // A sparse member's size counts its holes, which the archive does not hold.
            let is_sparse = member.header().entry_type().is_gnu_sparse();
            let stored = if is_sparse { member.header().entry_size()? } else { member.size() };
            // Up to the next member, the reader passes this member's content and the next one's headers.
            allowed.set(stored.saturating_add(MAX_HEADERS));
            Ok(member)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(first: &mut tar::Header, content: &[u8], name: usize) -> io::Result<Vec<u64>> {
        let mut builder = tar::Builder::new(Vec::new());
        let mut second = tar::Header::new_gnu();
        first.set_size(content.len() as u64);
        second.set_size(0);
        builder.append_data(first, "first", content)?;
        builder.append_data(&mut second, "a".repeat(name), io::empty())?;
        Tar::new(&builder.into_inner()?[..]).members()?.map(|member| Ok(member?.size())).collect()
    }

    #[test]
    fn only_headers_count_and_the_holes_of_a_sparse_member_buy_none() {
        let mut plain = tar::Header::new_gnu();
        let mut sparse = tar::Header::new_gnu();
        sparse.set_entry_type(tar::EntryType::GNUSparse);
        let gnu = sparse.as_gnu_mut().unwrap();
        gnu.set_real_size(1 << 30);
        gnu.sparse[0].set_offset(1 << 30);
        gnu.sparse[0].set_length(0);
        for (first, content, size) in
            [(&mut plain, &vec![0; 5 << 20][..], 5 << 20), (&mut sparse, &[], 1 << 30)]
        {
            assert_eq!(sizes(first, content, 5000).unwrap(), [size, 0]);
            assert!(sizes(first, content, 5 << 20).unwrap_err().to_string().contains("limit of 4 MiB"));
        }
    }
}

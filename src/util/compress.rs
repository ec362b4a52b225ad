//! Reads gzip, zstd, xz and bzip2 streams, and recognises each format by its first bytes.

use std::io::{self, BufReader, Cursor, Read, Write};

/// The most memory that an xz stream may ask for. zstd has a limit of its own, of 128 MiB.
const MAX_XZ_KIB: u32 = 260 << 10;

/// Decompresses `input`. Input that is not compressed passes through unchanged.
pub fn reader<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    input.by_ref().take(6).read_to_end(&mut magic)?;
    let input = BufReader::with_capacity(128 << 10, Cursor::new(magic.clone()).chain(input));
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        // The second form is a skippable frame, which pzstd writes first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(input)?)
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, MAX_XZ_KIB))
        }
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        _ => Box::new(input),
    })
}

/// Like [`reader`], but fails once the stream has unpacked to more than `limit` bytes.
pub fn limited_reader<'a>(input: impl Read + 'a, limit: u64) -> io::Result<impl Read + 'a> {
    Ok(Limited { inner: reader(input)?, limit, seen: 0 })
}

/// A reader that fails once more than `limit` bytes have come through it.
struct Limited<R> {
    inner: R,
    limit: u64,
    seen: u64,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.seen += count as u64;
        if self.seen > self.limit {
            let limit = crate::util::wording::size(self.limit);
            return Err(io::Error::other(format!("it unpacks to more than the limit of {limit}")));
        }
        Ok(count)
    }
}

/// Compresses with no name or time in the header, so equal input gives equal output.
pub fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes)?;
    encoder.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_is_told_by_its_content() {
        let text = b"the same text in every format";
        let mut xz = lzma_rust2::XzWriter::new(Vec::new(), Default::default()).unwrap();
        xz.write_all(text).unwrap();
        let mut bz = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
        bz.write_all(text).unwrap();
        let zstd = zstd::encode_all(&text[..], 1).unwrap();
        for packed in [text.to_vec(), gzip(text).unwrap(), zstd, xz.finish().unwrap(), bz.finish().unwrap()] {
            let mut unpacked = Vec::new();
            reader(&packed[..]).unwrap().read_to_end(&mut unpacked).unwrap();
            assert_eq!(unpacked, text);
        }
    }

    #[test]
    fn an_xz_stream_may_ask_for_a_dictionary_of_256_mib_and_no_more() {
        let unpack = |dictionary: u8| {
            let mut xz =
                lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
            xz.write_all(b"text").unwrap();
            let mut packed = xz.finish().unwrap();
            let mut sum = flate2::Crc::new();
            packed[16] = dictionary;
            sum.update(&packed[12..20]);
            packed[20..24].copy_from_slice(&sum.sum().to_le_bytes());
            io::copy(&mut reader(&packed[..]).unwrap(), &mut io::sink())
        };
        assert_eq!(unpack(32).unwrap(), 4);
        assert_eq!(unpack(33).unwrap_err().kind(), io::ErrorKind::OutOfMemory);
    }

    #[test]
    fn unpacking_stops_at_the_limit() {
        let packed = gzip(&[0; 1 << 16]).unwrap();
        let error = io::copy(&mut limited_reader(&packed[..], 1024).unwrap(), &mut io::sink());
        assert!(error.unwrap_err().to_string().contains("limit of 1 KiB"));
    }
}

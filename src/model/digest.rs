//! SHA-256 digests, which name every blob, and the checksums that lists pin files with.

use std::str::FromStr;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// A SHA-256 hash. It prints as `sha256:` and 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// A placeholder, for a field that is set later.
    pub const ZERO: Self = Self([0; 32]);

    pub fn of(bytes: &[u8]) -> Self {
        let mut hasher = Hasher::default();
        hasher.update(bytes);
        hasher.finish()
    }

    /// Reads 64 hex digits as people write them: in either case, with or without `sha256:`.
    pub fn from_hex(text: &str) -> Result<Self> {
        parse_hex("sha256", text).map(Self)
    }

    pub fn hex(&self) -> String {
        self.hex_in(&mut [0; 64]).to_owned()
    }

    /// [`Digest::hex`], with no allocation.
    pub fn hex_in<'a>(&self, digits: &'a mut [u8; 64]) -> &'a str {
        // Neither can fail: 32 bytes make 64 digits, all ASCII.
        let _ = hex::encode_to_slice(self.0, digits);
        str::from_utf8(digits).unwrap_or_default()
    }

    /// The first 12 digits, for tables.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

/// Reads a hash of `N` bytes, with or without its `algorithm:` prefix.
pub fn parse_hex<const N: usize>(algorithm: &str, text: &str) -> Result<[u8; N]> {
    let text = text.trim();
    let digits = match text.split_once(':') {
        Some((prefix, digits)) if prefix.eq_ignore_ascii_case(algorithm) => digits.trim(),
        _ => text,
    };
    let mut bytes = [0; N];
    hex::decode_to_slice(digits, &mut bytes).map_err(|_| {
        Error::invalid(format!("`{}` is not a {algorithm} digest", excerpt(text, 150)))
            .hint(format!("it has {} hex digits, after an optional `{algorithm}:`", N * 2))
    })?;
    Ok(bytes)
}

/// Needs the `sha256:` prefix, as OCI does; see [`Digest::from_hex`] for what people type.
impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if !text.contains(':') {
            return Err(Error::invalid(format!("`{}` lacks `sha256:`", excerpt(text, 150))));
        }
        Self::from_hex(text)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("sha256:")?;
        f.write_str(self.hex_in(&mut [0; 64]))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Digest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// Streaming SHA-256. `ring` has assembly for CPUs with and without SHA instructions.
#[derive(Clone)]
pub struct Hasher(ring::digest::Context);

impl Default for Hasher {
    fn default() -> Self {
        Self(ring::digest::Context::new(&ring::digest::SHA256))
    }
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> Digest {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(self.0.finish().as_ref());
        Digest(bytes)
    }
}

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The hash that a list or a repository states for a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Checksum {
    Sha256(Digest),
    Sha512([u8; 64]),
}

impl Checksum {
    pub fn sha512_from_hex(text: &str) -> Result<Self> {
        parse_hex("sha512", text).map(Self::Sha512)
    }

    /// The digest under which the blob is stored. Only a SHA-256 checksum gives it.
    pub fn digest(&self) -> Option<Digest> {
        match self {
            Self::Sha256(digest) => Some(*digest),
            Self::Sha512(_) => None,
        }
    }

    /// Hashes a stream with this checksum's algorithm.
    pub fn measure(&self, mut reader: impl io::Read) -> io::Result<Self> {
        use sha2::Digest as _;
        let mut sha256 = Hasher::default();
        let mut sha512 = sha2::Sha512::new();
        let mut buffer = vec![0; 256 << 10];
        loop {
            match (reader.read(&mut buffer)?, self) {
                (0, Self::Sha256(_)) => return Ok(Self::Sha256(sha256.finish())),
                (0, Self::Sha512(_)) => return Ok(Self::Sha512(sha512.finalize().into())),
                (count, Self::Sha256(_)) => sha256.update(&buffer[..count]),
                (count, Self::Sha512(_)) => sha512.update(&buffer[..count]),
            }
        }
    }
}

/// Tells the algorithm by its prefix, or else by the number of digits.
impl FromStr for Checksum {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.len() == 128 || text.to_ascii_lowercase().starts_with("sha512:") {
            Self::sha512_from_hex(text)
        } else {
            Digest::from_hex(text).map(Self::Sha256)
        }
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sha256(digest) => digest.fmt(f),
            Self::Sha512(bytes) => write!(f, "sha512:{}", hex::encode(bytes)),
        }
    }
}

impl Serialize for Checksum {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Checksum {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// The pinned hash that no source matched, and the hash that `allow_mismatch` accepted in its place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mismatch {
    /// As `algorithm:hex`.
    pub pinned: String,
    pub found: String,
}

impl Mismatch {
    pub fn new(pinned: impl fmt::Display, found: impl fmt::Display) -> Self {
        Self { pinned: pinned.to_string(), found: found.to_string() }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pinned {}, found {}", self.pinned, self.found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // The test vector of FIPS 180-4 for "abc".
    const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    #[test]
    fn digests_read_as_people_write_them() {
        let digest = Digest::of(b"abc");
        assert_eq!(digest.to_string(), format!("sha256:{ABC}"));
        for typed in [ABC.to_owned(), format!(" SHA256:{} ", ABC.to_uppercase())] {
            assert_eq!(Digest::from_hex(&typed).unwrap(), digest);
        }
        assert!(ABC.parse::<Digest>().is_err());
        assert!(Digest::from_hex(&ABC[1..]).is_err());
        assert!(Digest::from_hex(&format!("md5:{ABC}")).is_err());
    }

    #[test]
    fn a_checksum_measures_with_its_own_algorithm() {
        let found = Checksum::Sha512([0; 64]).measure(&b"abc"[..]).unwrap();
        let expected = ring::digest::digest(&ring::digest::SHA512, b"abc");
        assert_eq!(found, hex::encode(expected).parse().unwrap());
        assert_eq!(found.to_string().parse::<Checksum>().unwrap(), found);
    }
}

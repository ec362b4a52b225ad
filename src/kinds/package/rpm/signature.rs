//! Verifies the signature inside an `.rpm`.
//!
//! There are three forms, each named after the rpm that brought it. A *v3* signature covers the main header
//! and the payload. A *v4* signature covers the main header, which has the payload's checksum. *v6*
//! signatures cover the same, and a package can have many. rpm 6 reads only those if there are any, and most
//! older rpms do not know them.

use std::io::{self, BufReader, Seek, SeekFrom};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::header::{ARCH, Headers, NAME};
use crate::crypto::pgp::{Keyring, MAX_SIGNATURES, Signatures};
use crate::kinds::package::records::Record;
use crate::model::digest::Checksum;
use crate::store::BlobReader;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// The tag of the v6 signatures, which is a list of texts in base64.
const V6: u32 = 278;
/// The tags of the v4 signature by an RSA key, and by any other key.
const V4: [u32; 2] = [268, 267];
/// The tags of the v3 signature by an RSA key, and by any other key.
const V3: [u32; 2] = [1002, 1005];
/// The tags of the payload's SHA-256 and SHA-512, as it is in the file.
const PAYLOAD_CHECKSUMS: [u32; 2] = [5092, 5121];

/// Where a payload starts, and its checksum.
type Payload = (u64, Checksum);

/// A reader of the package from `offset` on.
fn reader_at(rpm: &BlobReader, offset: u64) -> io::Result<BufReader<BlobReader>> {
    let mut rpm = rpm.clone();
    rpm.seek(SeekFrom::Start(offset)).map(|_| BufReader::with_capacity(128 << 10, rpm))
}

fn unreadable(cause: io::Error) -> Error {
    Error::failed(format!("cannot read it: {cause}"))
}

/// A package whose headers have been read, and whose signatures have not been checked.
struct Package<'a> {
    file: &'a BlobReader,
    headers: Headers,
}

impl<'a> Package<'a> {
    fn read(file: &'a BlobReader) -> Result<Self> {
        Ok(Self { file, headers: Headers::read(reader_at(file, 0).map_err(unreadable)?)? })
    }

    fn signature(&self, tags: [u32; 2]) -> Option<&[u8]> {
        tags.into_iter().find_map(|tag| self.headers.signature.bytes(tag))
    }

    /// The v6 signatures. One that is not base64 is given as no bytes, which no key has signed.
    fn v6_signatures(&self) -> Vec<Vec<u8>> {
        let decode = |text: String| BASE64_STANDARD.decode(text.replace(char::is_whitespace, ""));
        self.headers.signature.texts(V6).into_iter().map(|text| decode(text).unwrap_or_default()).collect()
    }

    /// Where the payload is, and the checksum that the main header gives it.
    fn payload(&self) -> Option<Payload> {
        let Headers { main, start, .. } = &self.headers;
        let checksum = PAYLOAD_CHECKSUMS.into_iter().find_map(|tag| main.text(tag).parse().ok())?;
        Some((start + main.raw.len() as u64, checksum))
    }

    /// Succeeds if one of `keys` made one of these signatures of the main header.
    fn check_header(&self, signatures: &[Vec<u8>], keys: &Keyring) -> Result<()> {
        keys.verify(&Signatures::several(signatures)?, || Ok(&self.headers.main.raw[..]))
    }

    /// Checks that one of `keys` made the v4 signature or one of `v6`, or else the v3 signature.
    fn check(&self, v6: Vec<Vec<u8>>, keys: &Keyring) -> Result<Signed> {
        let of_header = Vec::from_iter(self.signature(V4).map(<[u8]>::to_vec).into_iter().chain(v6));
        // A signature of the header alone is enough only if that header has the payload's checksum.
        if let Some(payload) = self.payload().filter(|_| !of_header.is_empty()) {
            return self.check_header(&of_header, keys).map(|()| Signed::Header(payload));
        }
        let Some(of_all) = self.signature(V3) else { return Ok(Signed::Nothing) };
        keys.verify(&Signatures::detached(of_all)?, || reader_at(self.file, self.headers.start))?;
        Ok(Signed::All)
    }
}

/// What a good signature covers.
enum Signed {
    Nothing,
    /// The main header, which says this of the payload.
    Header(Payload),
    All,
}

/// Which rpm a node has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeRpm {
    /// rpm 6 or later.
    Six,
    /// It may be older, and then does not read v6 signatures.
    Any,
}

/// Why dnf would refuse a package under `gpgcheck=1`.
pub enum Objection {
    /// The node's keys do not vouch for it.
    Signer(Error),
    /// It has v6 signatures only, which an older rpm takes for none.
    OnlyV6,
}

/// Why a node that has `keys` would refuse the package, if it would. The payload's checksum is not checked.
pub fn objection(rpm: &BlobReader, keys: &Keyring, node: NodeRpm) -> Option<Objection> {
    let judge = || {
        let package = Package::read(rpm)?;
        let v6 = package.v6_signatures();
        // rpm 6 wants the key of every v6 signature, of which those of an unknown algorithm cannot be judged here.
        let mut has_v6 = false;
        for signature in v6.chunks(1).take(MAX_SIGNATURES).filter(|one| Signatures::several(one).is_ok()) {
            package.check_header(signature, keys)?;
            has_v6 = true;
        }
        if has_v6 && node == NodeRpm::Six {
            return Ok(None);
        }
        match package.check(Vec::new(), keys)? {
            Signed::Header(_) | Signed::All => Ok(None),
            Signed::Nothing if has_v6 => Ok(Some(Objection::OnlyV6)),
            Signed::Nothing if v6.is_empty() => Err(Error::failed("it is not signed")),
            Signed::Nothing => Signatures::several(&v6).map(|_| None),
        }
    };
    judge().unwrap_or_else(|error| Some(Objection::Signer(error)))
}

/// Succeeds if a listed key signed all of the package, and it is the one that `record` describes.
pub fn verify(rpm: &BlobReader, keys: &Keyring, record: Option<&Record>) -> Result<()> {
    let package = Package::read(rpm)?;
    let signed = package.check(package.v6_signatures(), keys)?;
    if let Signed::Nothing = signed {
        return Err(Error::failed("neither the package nor its repository's metadata is signed")
            .hint("if you trust the way to this repository, give it `trusted: true`"));
    }
    if let Signed::Header((offset, payload)) = signed
        && reader_at(rpm, offset).and_then(|rest| payload.measure(rest)).map_err(unreadable)? != payload
    {
        return Err(Error::failed("bad signature: the payload is not what was signed"));
    }
    let main = &package.headers.main;
    let name = main.text(NAME);
    let version = main.version();
    let arch = main.text(ARCH);
    if record.is_some_and(|record| (&record.name, &record.version, &record.arch) != (&name, &version, &arch))
    {
        let found = excerpt(&format!("{name}-{version}.{arch}"), 200);
        return Err(Error::failed(format!("it holds {found}, which is not what the unsigned metadata says")));
    }
    Ok(())
}

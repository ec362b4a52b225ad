//! Verifies the signature inside an `.rpm`.
//!
//! There are two forms. One signs the main header, which has the payload's checksum. The other signs the
//! header and the payload together.

use std::io::{self, BufReader, Seek, SeekFrom};

use super::header::{ARCH, Header, Headers, NAME};
use crate::crypto::pgp::{Keyring, Signatures};
use crate::kinds::package::records::Record;
use crate::model::digest::Checksum;
use crate::store::BlobReader;
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// The tags of the RSA and the other signature of the main header alone.
const OF_HEADER: [u32; 2] = [268, 267];
/// The tags of the RSA and the other signature of the main header and the payload.
const OF_ALL: [u32; 2] = [1002, 1005];
const PAYLOAD_DIGEST: u32 = 5092;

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

/// Checks the package's signature, and returns its main header, or `None` if it is not signed.
///
/// If only the header is signed, it also returns where the payload is and which checksum that must have.
fn check_signature(rpm: &BlobReader, keys: &Keyring) -> Result<Option<(Header, Option<Payload>)>> {
    let Headers { signature, main, start } = Headers::read(reader_at(rpm, 0).map_err(unreadable)?)?;
    let find = |tags: [u32; 2]| tags.into_iter().find_map(|tag| signature.bytes(tag));
    // A signature of the header alone is enough only if that header has the payload's checksum.
    let payload = match (find(OF_HEADER), main.text(PAYLOAD_DIGEST).parse::<Checksum>(), find(OF_ALL)) {
        (Some(signature), Ok(payload), _) => {
            keys.verify(&Signatures::detached(signature)?, || Ok(&main.raw[..]))?;
            Some((start + main.raw.len() as u64, payload))
        }
        (_, _, Some(signature)) => {
            keys.verify(&Signatures::detached(signature)?, || reader_at(rpm, start)).map(|()| None)?
        }
        _ => return Ok(None),
    };
    Ok(Some((main, payload)))
}

/// Succeeds if one of `keys` signed the package. If only the header is signed, the payload is not checked.
pub fn verify_signer(rpm: &BlobReader, keys: &Keyring) -> Result<()> {
    check_signature(rpm, keys)?.map(drop).ok_or_else(|| Error::failed("it is not signed"))
}

/// Succeeds if a listed key signed all of the package, and it is the one that `record` describes.
pub fn verify(rpm: &BlobReader, keys: &Keyring, record: Option<&Record>) -> Result<()> {
    let (main, payload) = check_signature(rpm, keys)?.ok_or_else(|| {
        Error::failed("neither the package nor its repository's metadata is signed")
            .hint("if you trust the way to this repository, give it `trusted: true`")
    })?;
    if let Some((offset, payload)) = payload
        && reader_at(rpm, offset).and_then(|rest| payload.measure(rest)).map_err(unreadable)? != payload
    {
        return Err(Error::failed("bad signature: the payload is not what was signed"));
    }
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

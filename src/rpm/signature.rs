//! Verifies the signature inside an `.rpm`, for repositories that sign nothing else.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};

use super::header::{ARCH, Headers, NAME};
use crate::digest::Checksum;
use crate::error::{Error, Result};
use crate::pgp::{Keyring, Signatures};
use crate::phrase::excerpt;
use crate::records::Record;

/// RSA and other signatures of the main header alone.
const OF_HEADER: [u32; 2] = [268, 267];
/// RSA and other signatures of the main header and the payload.
const OF_ALL: [u32; 2] = [1002, 1005];
const PAYLOAD_DIGEST: u32 = 5092;

/// Succeeds if a listed key signed all of the package, and it is the one that `record` describes.
pub fn verify(rpm: &File, keys: &Keyring, record: Option<&Record>) -> Result<()> {
    let from = |offset| {
        let mut file = rpm;
        file.seek(SeekFrom::Start(offset)).map(|_| BufReader::with_capacity(128 << 10, file))
    };
    let unreadable = |cause: io::Error| Error::failed(format!("cannot read it: {cause}"));
    let Headers { signature, main, start } = Headers::read(from(0).map_err(unreadable)?)?;
    let find = |tags: [u32; 2]| tags.into_iter().find_map(|tag| signature.bytes(tag));
    match (find(OF_HEADER), main.text(PAYLOAD_DIGEST).parse::<Checksum>(), find(OF_ALL)) {
        (Some(signature), Ok(payload), _) => {
            keys.verify(&Signatures::detached(signature)?, || Ok(&main.raw[..]))?;
            let found = from(start + main.raw.len() as u64).and_then(|rest| payload.measure(rest));
            if found.map_err(unreadable)? != payload {
                return Err(Error::failed("bad signature: the payload is not what was signed"));
            }
        }
        (_, _, Some(signature)) => keys.verify(&Signatures::detached(signature)?, || from(start))?,
        _ => {
            return Err(Error::failed("neither the package nor its repository's metadata is signed")
                .hint("if you trust the way to this repository, give it `trusted: true`"));
        }
    }
    let (name, version, arch) = (main.text(NAME), main.version(), main.text(ARCH));
    if record.is_some_and(|record| (&record.name, &record.version, &record.arch) != (&name, &version, &arch))
    {
        let found = excerpt(&format!("{name}-{version}.{arch}"), 200);
        return Err(Error::failed(format!("it holds {found}, which is not what the unsigned metadata says")));
    }
    Ok(())
}

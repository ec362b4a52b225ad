//! Plain files: their checksum files, and what can be seen in their bytes.

use std::io::Read;

use crate::model::digest::Checksum;
use crate::model::platform::{Arch, Elf};
use crate::store::BlobReader;
use crate::util::error::{Error, Result};
use crate::util::members::Tar;

/// The checksum of `name` in a file that `sha256sum`, `sha512sum` or their BSD forms wrote, or
/// that holds a checksum alone.
pub fn listed_checksum(text: &str, name: &str) -> Result<Checksum> {
    let entries = text.lines().filter_map(|line| {
        let words: Vec<&str> = line.split([' ', '\t', '(', ')']).filter(|word| !word.is_empty()).collect();
        let checksum: Checksum = words.iter().find_map(|word| word.parse().ok())?;
        let named = words.iter().any(|word| word.trim_start_matches('*').rsplit('/').next() == Some(name));
        Some((checksum, named))
    });
    let entries: Vec<(Checksum, bool)> = entries.collect();
    match (entries.iter().find(|(_, named)| *named), &entries[..]) {
        (Some((checksum, _)), _) | (None, [(checksum, _)]) => Ok(*checksum),
        _ if crate::util::text::looks_like_html(text.as_bytes()) => {
            Err(Error::failed("it looks like HTML, not a checksum file"))
        }
        _ => Err(Error::failed(format!("it has no SHA-256 or SHA-512 for {name}"))
            .hint("check `checksum_url:`, or give `sha256:`")),
    }
}

/// A file's first 512 bytes, which are enough to recognize an executable or a web page.
pub fn start(file: impl Read) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    file.take(512)
        .read_to_end(&mut start)
        .map_err(|cause| Error::failed(format!("cannot read a download back: {cause}")))?;
    Ok(start)
}

/// An ELF file must be built for the architecture that it is listed for.
pub fn check_machine(start: &[u8], arch: Arch) -> Result<()> {
    match Elf::sniff(start) {
        Some(machine) if machine != Elf::For(arch) => {
            Err(Error::failed(format!("it is an executable for {machine}, not {arch}"))
                .hint(format!("put `${{arch}}` in its URL, or leave {arch} out with `arch:`")))
        }
        _ => Ok(()),
    }
}

/// Hashes one member of a tar or zip archive with the algorithm of `like`.
pub fn member_checksum(archive: BlobReader, member: &str, like: Checksum) -> Result<Checksum> {
    let unreadable =
        |cause: std::io::Error| Error::failed(format!("cannot read {member} from the archive: {cause}"));
    let member = member.trim_start_matches("./");
    let zipped = start(archive.clone())?.starts_with(b"PK");
    if zipped {
        let mut zip = zip::ZipArchive::new(archive).map_err(|cause| unreadable(cause.into()))?;
        return like
            .measure(zip.by_name(member).map_err(|cause| unreadable(cause.into()))?)
            .map_err(unreadable);
    }
    let mut tar = Tar::new(crate::util::compress::reader(archive).map_err(unreadable)?);
    for entry in tar.members().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        if String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./") == member {
            return like.measure(entry).map_err(unreadable);
        }
    }
    Err(Error::failed(format!("the archive has no {member}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::digest::Digest;

    #[test]
    fn every_form_of_checksum_file_reads() {
        let right = Digest::of(b"right");
        let other = Digest::of(b"other").hex();
        let hex = right.hex();
        for text in [
            hex.clone(),
            format!("{}  ./build/renamed\n", hex.to_uppercase()),
            format!("{other}  tool.sig\n{hex} *dist/tool\n"),
            format!("SHA256 (my-tool) = {other}\nSHA256 (tool) = {hex}\n"),
        ] {
            assert_eq!(listed_checksum(&text, "tool").unwrap(), Checksum::Sha256(right), "{text}");
        }
        assert!(listed_checksum(&format!("{other}  a\n{hex}  b\n"), "tool").is_err());
    }
}

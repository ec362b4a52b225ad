//! Client certificates, and what Docker and Podman keep for a host in `certs.d`.

use std::path::PathBuf;

use super::home;
use crate::crypto::tls::Identity;
use crate::model::reference::canonical_registry;
use crate::util::progress::Reporter;

/// The certificate files to use for one host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TlsFiles {
    /// CAs to trust, beside those for all hosts.
    pub roots: Vec<PathBuf>,
    pub identity: Option<Identity>,
}

/// Lists a host's files, from the first of the folders of containers-certs.d(5) that exists.
pub fn of_host(host: &str, reporter: &dyn Reporter) -> TlsFiles {
    let bases = [
        home(".config/containers/certs.d"),
        Some("/etc/containers/certs.d".into()),
        Some("/etc/docker/certs.d".into()),
    ];
    let folder = bases
        .into_iter()
        .flatten()
        .map(|base| base.join(canonical_registry(host)))
        .find(|folder| folder.is_dir());
    let listed = folder.and_then(|folder| {
        crate::util::fs::children(&folder).inspect_err(|error| reporter.warn(&error.message)).ok()
    });
    // Skip unreadable files in silence: they are meant for pulls that root makes.
    let files = listed.iter().flatten().filter(|file| std::fs::File::open(file).is_ok());
    let ending =
        |end: &'static str| files.clone().filter(move |file| file.extension().is_some_and(|own| own == end));
    let identity = ending("cert").map(|file| Identity::new(file.clone(), Some(file.with_extension("key"))));
    let has_readable_key = |identity: &Identity| {
        let Err(cause) = std::fs::File::open(&identity.key) else { return true };
        let certificate = identity.certificate.display();
        reporter.warn(&format!("{certificate} is not used: cannot read {}: {cause}", identity.key.display()));
        false
    };
    let mut usable = identity.filter(has_readable_key);
    TlsFiles { roots: ending("crt").cloned().collect(), identity: usable.next() }
}

//! Reads one rpm repository.

use std::sync::Arc;

use super::{Contents, Source, Upstream, about, parse, verified};
use crate::crypto::pgp::Signatures;
use crate::kinds::package::records::{Span, lossy};
use crate::kinds::package::rpm::modules;
use crate::kinds::package::rpm::repomd::{self, Data, PATH, SIGNATURE_PATH};
use crate::kinds::package::{Format, Section};
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault};
use crate::util::error::{Class, Error, Result};

pub async fn read(source: Source<'_>) -> Result<Contents, Fault> {
    let upstream = &source.upstream;
    let bytes = source.required(PATH).await.map_err(|fault| match fault.is_absent() {
        true => fault.hint(
            "`url:` is the folder that holds `repodata/`; if it lacks this architecture, give it an `arch:`",
        ),
        false => fault,
    })?;
    let mut package_keys = None;
    if let Some(keys) = source.keys {
        match source.optional(SIGNATURE_PATH).await? {
            Some(signature) => Signatures::detached(&signature)
                .and_then(|signatures| keys.verify(&signatures, || Ok(&bytes[..])))
                .map_err(|error| about(SIGNATURE_PATH, Fault::new(Cause::WrongBytes(None), error)))?,
            None => package_keys = Some(Arc::new(keys.clone())),
        }
    }
    let refuse = |error| about(PATH, Fault::unusable(error));
    let mut files = repomd::parse(&lossy(bytes.into())).map_err(refuse)?;
    let primary =
        files.get("primary").ok_or_else(|| refuse(Error::failed("it names no primary metadata")))?;
    let (bases, arch) = (std::slice::from_ref(source.base), source.arch);
    let records = data(upstream, bases, primary, move |text| Format::Rpm.records(&text, arch)).await?;
    let modules = match files.get("modules") {
        Some(file) => {
            data(upstream, bases, file, |text| modules::parse(&text).map_err(|e| e.with_class(Class::Failed)))
                .await?
        }
        None => Vec::new(),
    };
    let section = Section { package_keys, filelists: files.remove("filelists"), ..Section::default() };
    Ok(Contents { section, records, modules })
}

/// Fetches, verifies and reads a file that `repomd.xml` names.
pub async fn data<T: Send + 'static>(
    upstream: &Upstream<'_>,
    bases: &[HttpUrl],
    file: &Data,
    read: impl FnOnce(Span) -> Result<T> + Send + 'static,
) -> Result<T, Fault> {
    let fetch = async {
        if file.checksum.is_none() {
            return Err(Fault::said(
                Cause::Unusable,
                "the repository states no SHA-256 or SHA-512 checksum of it",
            ));
        }
        let urls = upstream.sources(bases, &file.path);
        let packed = verified(upstream, &urls, file.checksum, file.size).await;
        // A file that is named by its checksum is deleted when upstream publishes anew.
        let packed = packed.map_err(|fault| {
            if fault.is_absent() { Fault::new(Cause::WrongBytes(None), fault.into()) } else { fault }
        })?;
        parse(packed, read).await
    };
    fetch.await.map_err(|fault| about(&file.path, fault))
}

//! Reads one suite of a deb repository.
//!
//! As in apt, the listed keys vouch for `Release`, which vouches for each `Packages` index, which has each
//! package's checksum.

use futures_util::future::try_join_all;

use super::{RepoSource, SectionContents, about, parse, verified};
use crate::crypto::pgp::{Signatures, clear_text};
use crate::kinds::package::deb::release::{self, Release};
use crate::kinds::package::records::{Record, lossy};
use crate::kinds::package::{Format, Section};
use crate::net::failure::{Cause, Fault};
use crate::util::error::Error;
use crate::util::wording::{excerpt, some_of};

/// The endings that an index may have, in the order to try them.
const PACKINGS: [&str; 5] = [".zst", ".xz", ".gz", ".bz2", ""];

/// Reads and verifies the indexes of a suite's components. A suite that ends in `/` is the folder of a flat
/// repository.
pub async fn read(
    source: RepoSource<'_>,
    suite: &str,
    components: &[String],
) -> Result<SectionContents, Fault> {
    let flat = suite.ends_with('/');
    let folder = if flat {
        suite.trim_start_matches("./").trim_start_matches('/').into()
    } else {
        format!("dists/{suite}/")
    };
    let release = release(source, &folder, flat).await?;
    // A trusted repository has no keys, and may be past its date, as an archived suite is.
    if let (Some(release), Some(_)) = (&release, source.keys) {
        release.check_date().map_err(|error| about(&format!("{folder}Release"), Fault::unusable(error)))?;
    }
    let names = match &release {
        Some(release) if !flat => index_names(source, release, suite, components)?,
        _ => vec!["Packages".into()],
    };
    let indexes = try_join_all(names.iter().map(|name| index(source, release.as_ref(), &folder, name))).await;
    let indexes =
        indexes.map_err(|fault| if fault.is_absent() && !flat { other_arch(fault) } else { fault })?;
    let release = release.unwrap_or_default();
    let suites = [vec![suite.to_owned()], release.names].concat();
    let section = Section { suites, reluctant: release.not_automatic, ..Section::default() };
    Ok(SectionContents { section, records: indexes.into_iter().flatten().collect(), modules: Vec::new() })
}

/// Reads `InRelease`, or else `Release` and `Release.gpg`, and checks the signature unless the repository
/// is trusted. `None` for a trusted flat repository that has only an index.
async fn release(source: RepoSource<'_>, folder: &str, flat: bool) -> Result<Option<Release>, Fault> {
    let [inline, plain, detached] =
        ["InRelease", "Release", "Release.gpg"].map(|name| format!("{folder}{name}"));
    let refuse = |path: &str, error| about(path, Fault::unusable(error));
    if let Some(bytes) = source.optional(&inline).await? {
        let read = clear_text(&bytes).and_then(|(text, signatures)| {
            source.keys.map(|keys| keys.verify(&signatures, || Ok(text.as_bytes()))).transpose()?;
            Release::parse(&text)
        });
        return read.map(Some).map_err(|error| refuse(&inline, error));
    }
    let bytes = match source.required(&plain).await {
        Err(fault) if fault.is_absent() && flat && source.keys.is_none() => return Ok(None),
        Err(fault) if flat => {
            return Err(fault.hint_if_absent(
                "name its `suites:`; a flat repository that has no Release needs `trusted: true`",
            ));
        }
        other => other.map_err(|fault| {
            fault.hint_if_absent("check `suites:`, and that `url:` is the folder that holds `dists/`")
        })?,
    };
    if let Some(keys) = source.keys {
        let signature = source.optional(&detached).await?.ok_or_else(|| {
            let unsigned =
                Error::failed("the repository is not signed: it has neither InRelease nor Release.gpg");
            refuse(&plain, unsigned.hint("if you trust the way to it, give it `trusted: true`"))
        })?;
        let checked = Signatures::detached(&signature)
            .and_then(|signatures| keys.verify(&signatures, || Ok(&bytes[..])));
        checked.map_err(|error| about(&detached, Fault::new(Cause::WrongBytes(None), error)))?;
    }
    Release::parse(&lossy(bytes.into())).map(Some).map_err(|error| refuse(&plain, error))
}

/// The indexes to read, without their endings.
fn index_names(
    source: RepoSource<'_>,
    release: &Release,
    suite: &str,
    components: &[String],
) -> Result<Vec<String>, Fault> {
    let listed =
        |name: &String| PACKINGS.iter().any(|ending| release.files.contains_key(&format!("{name}{ending}")));
    let known = |words: &[String]| excerpt(&some_of(words, 12), 200);
    let main = ["main".to_owned()];
    let mut names = Vec::new();
    for component in if components.is_empty() { &main } else { components } {
        let [own, all] =
            [source.arch.deb_name(), "all"].map(|arch| format!("{component}/binary-{arch}/Packages"));
        let found: Vec<String> =
            [Some(own), release.separate_all.then_some(all)].into_iter().flatten().filter(listed).collect();
        if found.is_empty() {
            // `Release` lists no index for this component and architecture. Say which of the two is missing.
            let prefix = format!("{component}/");
            return Err(if release.files.is_empty() {
                Fault::said(
                    Cause::Unusable,
                    format!("the Release of {suite} has no SHA-256 or SHA-512 checksums"),
                )
            } else if release.files.keys().any(|path| path.starts_with(&prefix)) {
                let arch = source.arch;
                let others = known(&release.architectures);
                other_arch(Fault::said(
                    Cause::WrongArch,
                    format!("{suite}/{component} has no {arch}, only {others}"),
                ))
            } else {
                let others = known(&release.components);
                Fault::said(Cause::Unusable, format!("{suite} has no component `{component}`, only {others}"))
            });
        }
        names.extend(found);
    }
    Ok(names)
}

/// Adds a hint to the fault for a missing architecture. Ubuntu's `Release` lists every architecture, even
/// on hosts that carry only some.
fn other_arch(fault: Fault) -> Fault {
    fault.hint(
        "limit this repository with `arch:`, and add one for the other architecture; \
         Ubuntu's arm64 is at http://ports.ubuntu.com/ubuntu-ports",
    )
}

/// Fetches, verifies and reads one index, in the first compression that the server has. Forms that
/// `Release` does not list are skipped, unless a trusted repository lists none at all.
async fn index(
    source: RepoSource<'_>,
    release: Option<&Release>,
    folder: &str,
    name: &str,
) -> Result<Vec<Record>, Fault> {
    let mut absent = None;
    for ending in PACKINGS {
        let stated = release.and_then(|release| release.files.get(&format!("{name}{ending}")));
        if stated.is_none()
            && (source.keys.is_some() || release.is_some_and(|release| !release.files.is_empty()))
        {
            continue;
        }
        let path = format!("{folder}{name}{ending}");
        // Ask by checksum first where the repository allows it, since the file at the plain path changes
        // whenever upstream publishes.
        let hashed = stated
            .filter(|_| release.is_some_and(|release| release.by_hash))
            .map(|(sum, _)| release::by_hash(&path, sum));
        let urls: Vec<_> = hashed.iter().chain([&path]).map(|path| source.base.child(path)).collect();
        let (checksum, size) = stated.copied().unzip();
        match verified(&source.upstream, &urls, checksum, size).await {
            Err(fault) if fault.is_absent() => absent = absent.or(Some(about(&path, fault))),
            Err(fault) => return Err(about(&path, fault)),
            Ok(packed) => {
                let arch = source.arch;
                return parse(packed, move |text| Format::Deb.records(text, arch))
                    .await
                    .map_err(|fault| about(&path, fault));
            }
        }
    }
    Err(absent.unwrap_or_else(|| {
        Fault::said(Cause::Unusable, format!("{folder}Release has no SHA-256 or SHA-512 checksum of {name}"))
    }))
}

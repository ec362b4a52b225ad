//! Reads the `Images`, `Files` and `Charts` manifests of Hauler, another air-gap tool. Each becomes a
//! component, named by its `metadata.name`. What stowage has no counterpart for is left out with a warning,
//! except a demand for a signature, which is an error.

use super::reader::{LOCAL, Reader, child, shown};
use crate::kinds::chart::schema::Chart;
use crate::kinds::file::schema::File;
use crate::kinds::image::schema::Image;
use crate::model::reference::is_registry;
use crate::model::url::is_url;
use crate::plan::forms::{Entry, Short};
use crate::plan::list::{Component, List};
use crate::plan::verify::Verify;
use crate::util::error::{Error, Result};
use crate::util::yaml::{At, Node, Value};

// Hauler's keys that stowage leaves out, in the form that `Reader::keys` takes: the keys joined by spaces,
// and the reason that the warning gives.
const TLS: (&str, &str) = (
    "ca-file caFile certFile keyFile insecure-skip-tls-verify insecureSkipTLSVerify plainHTTP",
    "use --plain-http, or trust the server's certificate with SSL_CERT_FILE",
);
const REWRITE: (&str, &str) = ("rewrite", "everything is served under its upstream name");

/// The keys that say whose keyless signature an image must have.
const KEYLESS: &str = "certificate-identity certificate-identity-regexp certificate-oidc-issuer \
                       certificate-oidc-issuer-regexp certificate-github-workflow-repository";

pub fn read(document: &Node, reader: &mut Reader<'_>) -> Result<List> {
    let metadata = child(document, "metadata");
    let spec = child(document, "spec");
    let name = reader
        .text(metadata, "name")?
        .map_or_else(|| crate::compat::files::stem(reader.file), |name| name.value);
    reader.keys(document, "apiVersion kind metadata spec", &[])?;
    reader.expect(document, "spec");
    let defaults = &annotations(metadata);
    let lost = [TLS, REWRITE, ("store", "choose the store with --store")];
    reader.keys(
        defaults,
        &format!("key use-tlog-verify {KEYLESS} platform registry exclude-extras retries"),
        &lost,
    )?;
    let mut component = Component::default();
    let kind = reader.required(document, "kind")?;
    match kind.as_str() {
        "Images" => {
            reader.keys(spec, "images", &[])?;
            for entry in reader.items(spec, "images")? {
                component.images.extend(image(entry, defaults, reader)?);
            }
        }
        "Files" => {
            reader.keys(spec, "files", &[])?;
            for entry in reader.items(spec, "files")? {
                component.files.extend(file(entry, reader)?);
            }
        }
        "Charts" | "ThickCharts" => {
            // A thick chart is one that Hauler stores together with the images that it uses.
            if kind.as_str() == "ThickCharts" {
                reader.leave_out(kind.line, "each image of these charts", CHART_IMAGES);
            }
            reader.keys(spec, "charts", &[])?;
            for entry in reader.items(spec, "charts")? {
                component.charts.extend(chart(entry, reader)?);
            }
        }
        other @ ("ImageTxts" | "K3s" | "Driver") => {
            reader.leave_out(
                kind.line,
                &format!("this `{other}` document"),
                "only Images, Files and Charts are read",
            );
        }
        other => {
            return Err(Error::unknown("kind", other, ["Images", "Files", "Charts"]).at(reader.at(kind.line)));
        }
    }
    Ok(List { components: [(name, component)].into(), ..List::default() })
}

/// Hauler's annotations with their prefix removed. Each is then named like the key that it is a default for.
fn annotations(metadata: &Node) -> Node {
    let own = child(metadata, "annotations").entries().iter().filter_map(|(key, value)| {
        Some((At::new(key.line, key.strip_prefix("hauler.dev/")?.to_owned()), value.clone()))
    });
    Node::new(metadata.line, Value::Map(own.collect()))
}

/// Reads one image. `defaults` holds the document's [`annotations`]. `None` means that the image is left out,
/// with a warning.
fn image(entry: &Node, defaults: &Node, reader: &mut Reader<'_>) -> Result<Option<Entry<Image>>> {
    reader.keys(
        entry,
        &format!("name key use-tlog-verify {KEYLESS} platform exclude-extras local"),
        &[TLS, REWRITE],
    )?;
    let name = reader.required(entry, "name")?;
    if reader.get(entry, "local")? {
        reader.leave_out(
            name.line,
            &shown(&name),
            "it is in a Docker daemon; use `docker save` and `stowage import`",
        );
        return Ok(None);
    }
    let verify = verify(entry, defaults, reader)?;
    let platform = setting(entry, defaults, "platform", reader)?;
    // The `registry` annotation applies only to a name that has no registry of its own.
    let hosted = name.split_once('/').is_some_and(|(first, _)| is_registry(first));
    let mut image = Image {
        reference: match reader.text(defaults, "registry")?.filter(|_| !hosted) {
            Some(registry) if name.contains('/') => format!("{}/{}", *registry, *name),
            Some(registry) => format!("{}/library/{}", *registry, *name),
            None => name.value,
        },
        verify,
        // Hauler takes signatures, attestations and SBOMs along unless it is told not to.
        referrers: !(reader.get(entry, "exclude-extras")? || reader.get(defaults, "exclude-extras")?),
        ..Image::default()
    };
    if let Some(platform) = platform.filter(|platform| platform.as_str() != "all") {
        let Some(arch) = reader.arch(&platform) else { return Ok(None) };
        image.arch.push(arch);
    }
    Ok(Some(Entry::new(name.line, image)))
}

/// An image's own value for `key`, or else that of the document's annotation.
fn setting(entry: &Node, defaults: &Node, key: &str, reader: &Reader<'_>) -> Result<Option<At<String>>> {
    Ok(reader.text(entry, key)?.or(reader.text(defaults, key)?))
}

/// The signature that an image must have. As in Hauler, a key takes the place of any keyless demand.
fn verify(entry: &Node, defaults: &Node, reader: &mut Reader<'_>) -> Result<Option<Verify>> {
    if let Some(key) = setting(entry, defaults, "key", reader)? {
        for node in [entry, defaults] {
            let wants_log: At<bool> = reader.get(node, "use-tlog-verify")?;
            if wants_log.value {
                return Err(reader
                    .at(wants_log.line)
                    .invalid("stowage cannot check `use-tlog-verify` for a signature that a key made")
                    .hint("remove it, if the key's signature is enough; keyless signatures are always checked against the log"));
            }
        }
        for name in KEYLESS.split(' ') {
            if let Some(unused) = reader.text(entry, name)? {
                reader.leave_out(
                    unused.line,
                    &format!("`{name}`"),
                    "as in Hauler, only the `key` is checked",
                );
            }
        }
        return Ok(Some(Verify { key: Some(key.value), ..Verify::default() }));
    }
    if let Some(repository) = setting(entry, defaults, "certificate-github-workflow-repository", reader)? {
        return Err(reader
            .at(repository.line)
            .invalid("stowage cannot check `certificate-github-workflow-repository`")
            .hint("remove it, if the identity is enough; that names the repository which has the signing workflow"));
    }
    let (identity, identity_regexp) = exact_and_regexp(entry, defaults, "certificate-identity", reader)?;
    let (issuer, issuer_regexp) = exact_and_regexp(entry, defaults, "certificate-oidc-issuer", reader)?;
    let has_identity = identity.is_some() || identity_regexp.is_some();
    // An annotation may give the issuer for those of the images that have an identity.
    if !has_identity && exact_and_regexp(entry, entry, "certificate-oidc-issuer", reader)? == (None, None) {
        if let Some(alone) = issuer.or(issuer_regexp) {
            let message = format!(
                "no signature of this image is checked: it has no identity for the issuer {}",
                shown(&alone)
            );
            reader.warn(entry.line, message);
        }
        return Ok(None);
    }
    Ok(Some(Verify { identity, identity_regexp, issuer, issuer_regexp, ..Verify::default() }))
}

/// The values of `key` and of `KEY-regexp`: the image's own if it has either, and else the annotations'.
fn exact_and_regexp(
    entry: &Node,
    defaults: &Node,
    key: &str,
    reader: &Reader<'_>,
) -> Result<(Option<String>, Option<String>)> {
    for node in [entry, defaults] {
        let exact = reader.text(node, key)?.map(|text| text.value);
        let regexp = reader.text(node, &format!("{key}-regexp"))?.map(|text| text.value);
        if exact.is_some() || regexp.is_some() {
            return Ok((exact, regexp));
        }
    }
    Ok((None, None))
}

/// Reads one file. A local file is left out, with a warning.
fn file(entry: &Node, reader: &mut Reader<'_>) -> Result<Option<Entry<File>>> {
    reader.keys(entry, "path name", &[TLS])?;
    let path = reader.required(entry, "path")?;
    if !is_url(&path) {
        reader.leave_out(path.line, &shown(&path), LOCAL);
        return Ok(None);
    }
    // `name:` renames the file. That is worth a warning only if the URL ends in another name.
    if let Some(name) = reader.text(entry, "name")?.filter(|name| path.rsplit('/').next() != Some(name)) {
        reader.leave_out(name.line, &format!("the name {}", shown(&name)), "a file is served under its URL");
    }
    Ok(Some(Entry::new(path.line, File::from_short(&path))))
}

const CHART_IMAGES: &str = "list them with `helm template … | stowage scan -`";

/// Reads one chart. A local chart is left out, with a warning.
fn chart(entry: &Node, reader: &mut Reader<'_>) -> Result<Option<At<Chart>>> {
    let lost = [
        ("add-images extraImages", CHART_IMAGES),
        ("add-dependencies", "list the charts that its archive does not hold"),
        ("keyring", "it is only for `verify`"),
        ("usernameEnv passwordEnv passCredentialsAll", "a list names no credentials"),
        TLS,
        REWRITE,
    ];
    // `valuesFiles`, `platform` and `exclude-extras` only say how to fetch the images of `add-images`, which
    // has its own warning.
    reader.keys(entry, "name repoURL version verify valuesFiles platform exclude-extras", &lost)?;
    let name = reader.required(entry, "name")?;
    let verify: At<bool> = reader.get(entry, "verify")?;
    if verify.value {
        return Err(reader
            .at(verify.line)
            .invalid("stowage cannot check a chart's provenance file, as `verify` demands")
            .hint("remove it; the file is mirrored, so `helm install --verify` checks it at the site"));
    }
    let mut chart =
        Chart { version: reader.text(entry, "version")?.map(|version| version.value), ..Chart::default() };
    match reader.text(entry, "repoURL")? {
        // `name:` may itself be an OCI reference or the URL of an archive, and then `repoURL:` is not used.
        _ if name.starts_with("oci://") => chart.reference = Some(name.value),
        _ if is_url(&name) => chart.url = Some(name.value),
        Some(repo) if is_url(&repo) || repo.starts_with("oci://") => {
            (chart.repo, chart.name) = (Some(repo.value), Some(name.value));
        }
        _ => {
            reader.leave_out(name.line, &format!("the chart {}", shown(&name)), LOCAL);
            return Ok(None);
        }
    }
    Ok(Some(At::new(name.line, chart)))
}

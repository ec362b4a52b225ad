//! Reads the `Images`, `Files` and `Charts` manifests of Hauler, another air-gap tool. Each becomes a
//! component, named by its `metadata.name`. What stowage has no counterpart for is left out with a warning.

use super::reader::{LOCAL, Reader, child, shown};
use crate::kinds::chart::schema::Chart;
use crate::kinds::file::schema::File;
use crate::kinds::image::schema::{Image, Verify};
use crate::model::reference::is_registry;
use crate::model::url::is_url;
use crate::plan::forms::{Entry, Short};
use crate::plan::list::{Component, List};
use crate::util::error::{Error, Result};
use crate::util::yaml::{At, Node, Value};

// Hauler's keys that stowage leaves out, in the form that `Reader::keys` takes: the keys joined by spaces,
// and the reason that the warning gives.
const TLS: (&str, &str) = (
    "ca-file caFile certFile keyFile insecure-skip-tls-verify insecureSkipTLSVerify plainHTTP",
    "use --plain-http, or trust the server's certificate with SSL_CERT_FILE",
);
const REWRITE: (&str, &str) = ("rewrite", "everything is served under its upstream name");
const KEYLESS: (&str, &str) = (
    "use-tlog-verify certificate-identity certificate-identity-regexp certificate-oidc-issuer \
     certificate-oidc-issuer-regexp certificate-github-workflow-repository",
    "stowage checks a signature only against a public key",
);

pub fn read(document: &Node, reader: &mut Reader<'_>) -> Result<List> {
    let metadata = child(document, "metadata");
    let spec = child(document, "spec");
    let name = reader
        .text(metadata, "name")?
        .map_or_else(|| crate::compat::files::stem(reader.file), |name| name.value);
    reader.keys(document, "apiVersion kind metadata spec", &[])?;
    reader.expect(document, "spec");
    let defaults = &annotations(metadata);
    let lost = [KEYLESS, TLS, REWRITE, ("store", "choose the store with --store")];
    reader.keys(defaults, "key platform registry exclude-extras retries", &lost)?;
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
    reader.keys(entry, "name key platform exclude-extras local", &[KEYLESS, TLS, REWRITE])?;
    let name = reader.required(entry, "name")?;
    if reader.get(entry, "local")? {
        reader.leave_out(
            name.line,
            &shown(&name),
            "it is in a Docker daemon; use `docker save` and `stowage import`",
        );
        return Ok(None);
    }
    let setting = |key| -> Result<_> { Ok(reader.text(entry, key)?.or(reader.text(defaults, key)?)) };
    let key = setting("key")?;
    let platform = setting("platform")?;
    // The `registry` annotation applies only to a name that has no registry of its own.
    let hosted = name.split_once('/').is_some_and(|(first, _)| is_registry(first));
    let mut image = Image {
        reference: match reader.text(defaults, "registry")?.filter(|_| !hosted) {
            Some(registry) if name.contains('/') => format!("{}/{}", *registry, *name),
            Some(registry) => format!("{}/library/{}", *registry, *name),
            None => name.value,
        },
        verify: key.map(|key| Verify { key: key.value }),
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
        ("verify keyring", "pin the chart with `sha256:`"),
        ("usernameEnv passwordEnv passCredentialsAll", "a list names no credentials"),
        TLS,
        REWRITE,
    ];
    // `valuesFiles`, `platform` and `exclude-extras` only say how to fetch the images of `add-images`, which
    // has its own warning.
    reader.keys(entry, "name repoURL version valuesFiles platform exclude-extras", &lost)?;
    let name = reader.required(entry, "name")?;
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

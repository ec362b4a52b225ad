//! Reads the `Images`, `Files` and `Charts` manifests of Hauler, another air-gap tool. Each becomes a
//! component, named by its `metadata.name`. What stowage has no counterpart for is left out or passed over,
//! except a demand for a signature, which is an error.

use std::collections::HashSet;
use std::path::Path;

use super::disk::{self, NOT_ON_DISK};
use super::files::named_arch;
use super::reader::{IN_DAEMON, Reader, child, shown};
use crate::kinds::chart::schema::{Chart, Values};
use crate::kinds::file::schema::File;
use crate::kinds::image::schema::Image;
use crate::model::platform::Arch;
use crate::model::reference::is_registry;
use crate::model::url::is_url;
use crate::plan::forms::{Entry, Short};
use crate::plan::list::{Component, List};
use crate::plan::verify::Verify;
use crate::util::error::{Error, Result};
use crate::util::fs;
use crate::util::yaml::{At, Node, Value};

// Hauler's keys that stowage passes over, in the form that `Reader::keys` takes: the keys joined by spaces,
// and the reason that the warning gives.
const TLS: (&str, &str) = (
    "ca-file caFile certFile keyFile insecure-skip-tls-verify insecureSkipTLSVerify plainHTTP",
    "use --plain-http, or trust the server's certificate with SSL_CERT_FILE",
);

/// Why `rewrite` is left out.
const REWRITE: &str = "it is served under its upstream name, so a client that asks for the new one fails";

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
    let lost = [TLS, ("store", "choose the store with --store")];
    reader.keys(
        defaults,
        &format!("key use-tlog-verify {KEYLESS} platform registry exclude-extras retries rewrite"),
        &lost,
    )?;
    reader.leave_out_key(defaults, "rewrite", &name, REWRITE);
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
            component.files = files(reader.items(spec, "files")?, reader)?;
        }
        "Charts" | "ThickCharts" => {
            reader.keys(spec, "charts", &[])?;
            for entry in reader.items(spec, "charts")? {
                for extra in reader.items(entry, "extraImages")? {
                    let name = reader.required(extra, "ref")?;
                    component.images.push(Entry::new(name.line, Image::from_short(&name)));
                }
                let Some(mut chart) = chart(entry, reader)? else { continue };
                // A thick chart is one that Hauler stores together with the images that it uses.
                if kind.as_str() == "ThickCharts" || reader.get(entry, "add-images")? {
                    add_images(&mut chart.value, entry, defaults, reader)?;
                }
                component.charts.push(chart);
            }
        }
        other @ ("ImageTxts" | "K3s" | "Driver") => {
            reader.leave_out(kind.line, &format!("{other} {name}"), "only Images, Files and Charts are read");
        }
        other => {
            return Err(Error::unknown("kind", other, ["Images", "Files", "Charts"]).at(reader.at(kind.line)));
        }
    }
    for entry in &mut reader.left_out {
        entry.value.component = Some(name.clone());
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

/// Reads one image. `defaults` holds the document's [`annotations`]. `None` means that the image is left out.
fn image(entry: &Node, defaults: &Node, reader: &mut Reader<'_>) -> Result<Option<Entry<Image>>> {
    reader.keys(
        entry,
        &format!("name key use-tlog-verify {KEYLESS} platform exclude-extras local rewrite"),
        &[TLS],
    )?;
    let name = reader.required(entry, "name")?;
    reader.leave_out_key(entry, "rewrite", &name, REWRITE);
    if reader.get(entry, "local")? {
        reader.leave_out(name.line, &name, IN_DAEMON);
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
        let Some(arch) = reader.arch(&platform, &image.reference) else { return Ok(None) };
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
                reader.pass_over(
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

/// Reads a document's files. Hauler has no key for a file's architecture, so its path has to tell that.
fn files(entries: &[Node], reader: &mut Reader<'_>) -> Result<Vec<Entry<File>>> {
    let paths = HashSet::from_iter(entries.iter().filter_map(|entry| entry.word("path")));
    let mut files = Vec::new();
    for entry in entries {
        reader.keys(entry, "path name", &[TLS])?;
        let path = reader.required(entry, "path")?;
        let name = reader.text(entry, "name")?;
        let arch = file_arch(&path, &paths).map(|arch| At::new(path.line, arch.name().to_owned()));
        let arch = Vec::from_iter(arch.and_then(|arch| reader.arch(&arch, &path)));
        let found = if is_url(&path) {
            // `name:` renames the file. That is worth a warning only if the URL ends in another name.
            if let Some(name) = name.filter(|name| path.rsplit('/').next() != Some(name)) {
                let what = format!("the name {}", shown(&name));
                reader.pass_over(name.line, &what, "a file is served under its URL");
            }
            vec![File::from_short(&path)]
        } else {
            local_files(&path, name.map(|name| name.value), reader)?
        };
        files
            .extend(found.into_iter().map(|file| Entry::new(path.line, File { arch: arch.clone(), ..file })));
    }
    Ok(files)
}

/// The architecture that a file is for: the one that its path names, or amd64 if `others` has the same path
/// with arm64 added and none with amd64 added. That is how k3s names its programs, `k3s` and `k3s-arm64`.
fn file_arch(path: &str, others: &HashSet<&str>) -> Option<Arch> {
    let name_start = path.rfind('/').map_or(0, |slash| slash + 1);
    let (stem, extension) =
        path.split_at(path[name_start..].find('.').map_or(path.len(), |dot| name_start + dot));
    let has_sibling = |word: &str| others.contains(format!("{stem}-{word}{extension}").as_str());
    let is_plain_build = ["arm64", "aarch64"].into_iter().any(has_sibling)
        && !["amd64", "x86_64"].into_iter().any(has_sibling);
    named_arch(path).or(is_plain_build.then_some(Arch::Amd64))
}

/// The local file at `written`, or each file in that folder, served under `name` or else under its own.
fn local_files(written: &At<String>, name: Option<String>, reader: &mut Reader<'_>) -> Result<Vec<File>> {
    let root = fs::parent(Path::new(reader.file));
    let path = disk::joined(Path::new(""), written);
    if !root.join(&path).exists() {
        reader.leave_out(written.line, written, NOT_ON_DISK);
        return Ok(Vec::new());
    }
    let own_name = || fs::real(&root.join(&path)).file_name().unwrap_or_default().display().to_string();
    let name = name.or(path.file_name().map(|name| name.display().to_string())).unwrap_or_else(own_name);
    let mut files = Vec::new();
    for found in disk::files_at(root, &path).map_err(|error| error.at(reader.at(written.line)))? {
        let served_as = Some(disk::served_as(&name, found.strip_prefix(&path).unwrap_or(&found)));
        files.push(File { path: Some(found.display().to_string()), served_as, ..File::default() });
    }
    Ok(files)
}

/// Reads one chart, without its images. `None` means that it is left out.
fn chart(entry: &Node, reader: &mut Reader<'_>) -> Result<Option<At<Chart>>> {
    let lost = [
        ("keyring", "it is only for `verify`"),
        ("usernameEnv passwordEnv passCredentialsAll", "a list names no credentials"),
        TLS,
    ];
    let known = "name repoURL version verify valuesFiles platform exclude-extras add-images add-dependencies \
                 extraImages rewrite";
    reader.keys(entry, known, &lost)?;
    let name = reader.required(entry, "name")?;
    let line = name.line;
    reader.leave_out_key(entry, "rewrite", &name, REWRITE);
    let why = "the subcharts in its archive are mirrored with it, but not as charts of their own";
    reader.leave_out_key(entry, "add-dependencies", &name, why);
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
            chart.repo = Some(repo.value);
            chart.name = Some(name.value);
        }
        folder => {
            let path = disk::joined(Path::new(folder.as_ref().map_or("", |folder| folder.as_str())), &name);
            if !fs::parent(Path::new(reader.file)).join(&path).exists() {
                reader.leave_out(line, &path.to_string_lossy(), NOT_ON_DISK);
                return Ok(None);
            }
            // A chart on disk has the version that its own files say.
            chart = Chart { path: Some(path.display().to_string()), ..Chart::default() };
        }
    }
    Ok(Some(At::new(line, chart)))
}

/// Has the chart rendered, so that its images are fetched too.
fn add_images(chart: &mut Chart, entry: &Node, defaults: &Node, reader: &mut Reader<'_>) -> Result<()> {
    let name = reader.required(entry, "name")?;
    if let Some(platform) =
        setting(entry, defaults, "platform", reader)?.filter(|text| text.as_str() != "all")
    {
        let Some(arch) = reader.arch(&platform, &format!("images of {}", name.value)) else { return Ok(()) };
        chart.arch.push(arch);
    }
    chart.render = Some(true);
    for path in reader.get::<Vec<At<String>>>(entry, "valuesFiles")? {
        chart.values.push(At::new(path.line, Values(Node::new(path.line, Value::Text(path.value)))));
    }
    let why = "Hauler also takes those in a chart's `helm.sh/images` or `images` annotation and in its \
               images lock file, which stowage does not read; list them if the chart has any";
    reader.leave_out(name.line, &format!("unrendered images of {}", name.value), why);
    if !(reader.get(entry, "exclude-extras")? || reader.get(defaults, "exclude-extras")?) {
        let why = "its images come without signatures and SBOMs; list them with `referrers: true`, add a \
                   `verify:` rule, or set `exclude-extras`";
        reader.leave_out(name.line, &format!("signatures of {}", name.value), why);
    }
    let why = "the images of a chart are fetched under the names that it renders; add a mirror for docker.io";
    reader.leave_out_key(defaults, "registry", &name, why);
    Ok(())
}

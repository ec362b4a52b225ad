//! Builds images and archives, with none of the product's code.

use std::io::Write;

use bytes::Bytes;
use serde_json::{Value, json};
use sha2::Digest;

pub const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const DOCKER_LIST: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
pub const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";

/// `sha256:…`
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(sha2::Sha256::digest(bytes)))
}

/// Bytes that do not compress, the same for the same seed.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let mut block = vec![0; length.min(1_000_003)];
    fastrand::Rng::with_seed(seed).fill(&mut block);
    // Repeating an odd-sized block is quick without optimisation, and no two ranges look alike.
    for chunk in bytes.chunks_mut(block.len().max(1)) {
        chunk.copy_from_slice(&block[..chunk.len()]);
    }
    bytes
}

/// The header of an executable for `amd64` or `arm64`.
pub fn elf(arch: &str) -> Vec<u8> {
    let mut header = b"\x7fELF\x02\x01\x01".to_vec();
    header.resize(64, 0);
    header[16] = 2;
    header[18] = if arch == "amd64" { 62 } else { 183 };
    header
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A tar of executable files.
pub fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        builder.append_data(&mut header, path, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

/// A Python wheel that has only its `METADATA`, with `lines` after the name and version.
pub fn python_wheel(name: &str, version: &str, lines: &str) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().last_modified_time(zip::DateTime::default());
    zip.start_file(format!("{name}-{version}.dist-info/METADATA"), options).unwrap();
    write!(zip, "Name: {name}\nVersion: {version}\n{lines}\n\nRequires-Dist: prose").unwrap();
    for (member, text) in [("WHEEL", "Wheel-Version: 1.0\n"), ("RECORD", "")] {
        zip.start_file(format!("{name}-{version}.dist-info/{member}"), options).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// A chart's archive, with more files beside its `Chart.yaml`.
pub fn chart(name: &str, version: &str, more: &[(&str, &str)]) -> Vec<u8> {
    let about = format!("apiVersion: v2\nname: {name}\nversion: {version}\n");
    let files: Vec<(String, &str)> = [("Chart.yaml", about.as_str())]
        .iter()
        .chain(more)
        .map(|(path, text)| (format!("{name}/{path}"), *text))
        .collect();
    gzip(&tar(&Vec::from_iter(files.iter().map(|(path, text)| (path.as_str(), text.as_bytes())))))
}

/// A manifest or an index, with all that is below it.
#[derive(Clone)]
pub struct Image {
    pub media_type: &'static str,
    pub json: Value,
    /// What an index says of it.
    pub platform: Value,
    /// The config, then the layers.
    pub blobs: Vec<Bytes>,
    pub children: Vec<Image>,
}

/// `amd64`, `arm64/v8`, or with another system `windows:amd64`.
fn platform(name: &str) -> Value {
    let (os, name) = name.split_once(':').unwrap_or(("linux", name));
    match name.split_once('/') {
        Some((architecture, variant)) => json!({"architecture": architecture, "os": os, "variant": variant}),
        None => json!({"architecture": name, "os": os}),
    }
}

pub fn descriptor(media_type: &str, bytes: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": digest(bytes), "size": bytes.len()})
}

impl Image {
    /// One architecture's image, with one small layer that differs with `content`.
    pub fn single(arch: &str, content: &str) -> Self {
        Self::of_layers(arch, vec![gzip(&tar(&[("content", format!("{content} {arch}").as_bytes())]))])
    }

    /// An index of [`Image::single`]s.
    pub fn multi(arches: &[&str], content: &str) -> Self {
        Self::index(arches.iter().map(|arch| Self::single(arch, content)).collect())
    }

    pub fn of_layers(arch: &str, layers: Vec<Vec<u8>>) -> Self {
        Self::configured(arch, json!({}), layers)
    }

    /// `config` is the image's `Entrypoint`, `Env` and so on. Layers are taken as they are.
    pub fn configured(arch: &str, config: Value, layers: Vec<Vec<u8>>) -> Self {
        let listed: Vec<Value> = layers
            .iter()
            .map(|layer| descriptor("application/vnd.oci.image.layer.v1.tar+gzip", layer))
            .collect();
        let diff_id = |(layer, listed): (&Vec<u8>, &Value)| {
            let mut unpacked = Vec::new();
            let read =
                std::io::Read::read_to_end(&mut flate2::read::GzDecoder::new(&layer[..]), &mut unpacked);
            if read.is_ok() { digest(unpacked).into() } else { listed["digest"].clone() }
        };
        let mut whole = platform(arch);
        whole["config"] = config;
        whole["rootfs"] =
            json!({"type": "layers", "diff_ids": Vec::from_iter(layers.iter().zip(&listed).map(diff_id))});
        let config = whole.to_string().into_bytes();
        let json = json!({"schemaVersion": 2, "mediaType": OCI_MANIFEST,
                          "config": descriptor("application/vnd.oci.image.config.v1+json", &config), "layers": listed});
        let blobs = [config].into_iter().chain(layers).map(Bytes::from).collect();
        Self { media_type: OCI_MANIFEST, json, platform: platform(arch), blobs, children: Vec::new() }
    }

    /// A Docker list if the children are in Docker's format, else an OCI index.
    pub fn index(children: Vec<Self>) -> Self {
        let media_type = if children.iter().all(|child| child.media_type == DOCKER_MANIFEST) {
            DOCKER_LIST
        } else {
            OCI_INDEX
        };
        let listed = children.iter().map(|child| {
            let mut listed = child.descriptor();
            if !child.platform.is_null() {
                listed["platform"] = child.platform.clone();
            }
            listed
        });
        let json = json!({"schemaVersion": 2, "mediaType": media_type, "manifests": Vec::from_iter(listed)});
        Self { media_type, json, platform: Value::Null, blobs: Vec::new(), children }
    }

    /// The same in Docker's format.
    pub fn docker(mut self) -> Self {
        if !self.children.is_empty() {
            return Self::index(self.children.into_iter().map(Self::docker).collect());
        }
        self.media_type = DOCKER_MANIFEST;
        self.json["mediaType"] = DOCKER_MANIFEST.into();
        self.json["config"]["mediaType"] = "application/vnd.docker.container.image.v1+json".into();
        for layer in self.json["layers"].as_array_mut().unwrap() {
            layer["mediaType"] = "application/vnd.docker.image.rootfs.diff.tar.gzip".into();
        }
        self
    }

    /// Makes its index say another platform than its config does.
    pub fn claiming(self, arch: &str) -> Self {
        Self { platform: platform(arch), ..self }
    }

    /// Indented, so that a copy that was parsed and written again has another digest.
    pub fn raw(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(&self.json).unwrap()
    }

    pub fn digest(&self) -> String {
        digest(self.raw())
    }

    pub fn descriptor(&self) -> Value {
        descriptor(self.media_type, &self.raw())
    }

    /// The digest of its last layer.
    pub fn layer(&self) -> String {
        digest(self.blobs.last().unwrap())
    }
}

/// A manifest with no platform, of this config and one layer.
pub fn artifact(config: (&str, &str), layer: (&str, &[u8])) -> Image {
    let json = json!({"schemaVersion": 2, "mediaType": OCI_MANIFEST,
        "config": descriptor(config.0, config.1.as_bytes()), "layers": [descriptor(layer.0, layer.1)]});
    let blobs = vec![config.1.to_owned().into(), layer.1.to_vec().into()];
    Image { media_type: OCI_MANIFEST, json, platform: Value::Null, blobs, children: Vec::new() }
}

/// A chart as a registry has it.
pub fn oci_chart(name: &str, version: &str) -> Image {
    oci_chart_of(name, version, &chart(name, version, &[]))
}

pub fn oci_chart_of(name: &str, version: &str, archive: &[u8]) -> Image {
    let config = json!({"apiVersion": "v2", "name": name, "version": version}).to_string();
    let layer = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive);
    let mut chart = artifact(("application/vnd.cncf.helm.config.v1+json", &config), layer);
    // Helm leaves it out.
    chart.json.as_object_mut().unwrap().remove("mediaType");
    chart
}

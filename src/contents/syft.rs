//! Runs syft on a verified copy of a subject, and reads its answer.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use super::package::Package;
use super::sbom::{Author, Sbom};
use crate::model::digest::Digest;
use crate::store::{BlobReader, REPAIR_HINT, Store};
use crate::util::error::{Error, IoContext, Result};
use crate::util::program::{self, Program, TimeLimit};
use crate::util::wording::excerpt;

const TIMEOUT: Duration = Duration::from_secs(600);

/// What syft reads in place of the user's configuration. By default it would ask for updates, run `go` on a
/// `go.mod`, and list each file of each package.
const CONFIG: &str = "\
check-for-app-update: false
cache: {ttl: 0}
golang: {use-packages-lib: false}
file: {metadata: {selection: none}}
";

/// The parts of syft that read a package manager's database or a jar. If one fails, packages are missing.
const STRICT_READERS: [&str; 4] =
    ["apk-db-cataloger", "dpkg-db-cataloger", "rpm-db-cataloger", "java-archive-cataloger"];

/// syft, as found on `PATH`.
#[derive(Clone, Debug)]
pub struct Syft {
    program: Program,
    timeout: Duration,
}

/// What a subject's copy is.
#[derive(Clone, Copy)]
pub enum Form {
    /// An OCI layout with one image.
    Image,
    Files,
}

/// A temporary folder for one run of syft.
pub struct Workspace(tempfile::TempDir);

impl Workspace {
    /// Fails unless the disk has `room` bytes free.
    pub fn with_room(room: u64) -> Result<Self> {
        let parent = std::env::temp_dir();
        crate::util::fs::need_space(&parent, room)
            .map_err(|error| error.hint("set TMPDIR to a folder with more room"))?;
        let folder = tempfile::Builder::new().prefix("stowage-sbom-").tempdir().doing("write in", &parent)?;
        let workspace = Self(folder);
        std::fs::create_dir(workspace.input()).doing("write in", &parent)?;
        Ok(workspace)
    }

    /// The folder that syft looks into.
    pub fn input(&self) -> PathBuf {
        self.0.path().join("input")
    }
}

/// Opens a blob, once its bytes have proved to be those of its digest.
pub fn open_verified(store: &Store, digest: &Digest) -> Result<BlobReader> {
    let blob = store.open_blob(digest)?;
    if blob.clone().hash(|_| ()).map_err(|cause| store.unreadable(digest, cause))? != *digest {
        return Err(Error::failed(format!("blob {digest} is corrupt")).hint(REPAIR_HINT));
    }
    Ok(blob)
}

/// Writes all of `content` to a new file, and makes its folders.
pub fn write_file(path: &Path, mut content: impl std::io::Read) -> Result<()> {
    std::fs::create_dir_all(crate::util::fs::parent(path)).doing("write", path)?;
    let mut file = File::create(path).doing("write", path)?;
    std::io::copy(&mut content, &mut file).map(drop).doing("write", path)
}

impl Syft {
    pub fn find(timeout: Option<Duration>) -> Result<Self> {
        let program = Program::find("syft").ok_or_else(|| {
            Error::failed("--sbom needs syft, which is not on PATH")
                .hint("install it from https://github.com/anchore/syft, or leave out --sbom")
        })?;
        Ok(Self { program, timeout: timeout.unwrap_or(TIMEOUT) })
    }

    /// Lists the packages in the workspace's input.
    pub fn scan(&self, workspace: &Workspace, form: Form) -> Result<Sbom> {
        let work = workspace.0.path();
        write_file(&work.join("config.yaml"), CONFIG.as_bytes())?;
        let source = match form {
            Form::Image => "oci-dir:input",
            Form::Files => "dir:input",
        };
        let mut command = self.program.command(&["SYFT_"]);
        command.args(["scan", source, "-o", "syft-json", "--config", "config.yaml"]);
        if matches!(form, Form::Files) {
            // syft takes a folder for source code, and would pass over what is installed, such as `node_modules`.
            command.args(["--override-default-catalogers", "image,directory"]);
        }
        // syft unpacks layers into TMPDIR, and would leave them there if it were stopped.
        command.current_dir(work).env("TMPDIR", work);
        let limit = TimeLimit { time: self.timeout, flag: "--sbom-timeout" };
        let finished = program::run(command, "syft", work, limit)?;
        if !finished.status.success() {
            return Err(finished.failure());
        }
        let answer: Answer = serde_json::from_str(&finished.output()?).map_err(|cause| {
            Error::failed(format!(
                "syft's answer is no list of packages: {}",
                excerpt(&cause.to_string(), 200)
            ))
            .hint("use syft 1.0 or later")
        })?;
        Ok(answer.into_sbom())
    }
}

/// The parts of syft's own JSON format that are kept.
#[derive(Deserialize)]
struct Answer {
    artifacts: Vec<FoundPackage>,
    #[serde(default)]
    files: Vec<FoundFile>,
    #[serde(default)]
    distro: Distro,
    descriptor: Tool,
}

#[derive(Deserialize)]
struct FoundPackage {
    name: String,
    #[serde(default)]
    version: String,
    purl: Option<String>,
    licenses: Option<Vec<Licence>>,
    locations: Option<Vec<Location>>,
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct FoundFile {
    location: Location,
    /// What went wrong with the file, each after the name of the part of syft that read it.
    #[serde(default)]
    unknowns: Vec<String>,
}

#[derive(Deserialize)]
struct Licence {
    value: String,
}

#[derive(Deserialize)]
struct Location {
    path: String,
    #[serde(default)]
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
struct Annotations {
    /// `primary` for the file that shows a package, and `supporting` for one such as its licence.
    evidence: Option<String>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "mainModule")]
    main_module: Option<String>,
}

#[derive(Default, Deserialize)]
struct Distro {
    id: Option<String>,
    #[serde(rename = "versionID")]
    version: Option<String>,
}

#[derive(Deserialize)]
struct Tool {
    version: String,
}

impl Answer {
    fn into_sbom(self) -> Sbom {
        let distro = match (self.distro.id, self.distro.version) {
            (Some(id), Some(version)) => Some(format!("{id}-{version}")),
            (id, _) => id,
        };
        Sbom {
            author: Author::Syft(self.descriptor.version),
            distro,
            packages: self.artifacts.into_iter().flat_map(FoundPackage::into_packages).collect(),
            unread: self.files.iter().filter_map(FoundFile::unread).collect(),
        }
    }
}

impl FoundPackage {
    /// One package for each file that shows it. syft names a program once, although it has several copies.
    fn into_packages(self) -> Vec<Package> {
        let main_module = self.metadata.and_then(|metadata| metadata.main_module);
        let licences = self.licenses.into_iter().flatten().map(|licence| licence.value);
        let package = Package {
            is_main_module: main_module.as_ref() == Some(&self.name),
            name: self.name,
            version: if self.version == "UNKNOWN" { String::new() } else { self.version },
            purl: self.purl.filter(|purl| !purl.is_empty()),
            licences: licences.filter(|licence| !licence.is_empty()).collect(),
            location: None,
        };
        let mut locations = self.locations.unwrap_or_default();
        locations.retain(|location| location.annotations.evidence.as_deref() != Some("supporting"));
        if locations.is_empty() {
            return vec![package];
        }
        let at = |location: &Location| Package { location: Some(location.rooted()), ..package.clone() };
        locations.iter().map(at).collect()
    }
}

impl FoundFile {
    /// Says so if this is a package manager's database or a jar that syft could not read.
    fn unread(&self) -> Option<String> {
        // syft says the same of each file beside a database that lists no package, such as one of checksums.
        let mut failures = self.unknowns.iter().filter(|text| !text.contains("unable to determine packages"));
        let failure = failures.find(|text| STRICT_READERS.iter().any(|reader| text.starts_with(reader)))?;
        Some(format!("syft could not read {} ({})", self.location.rooted(), excerpt(failure, 200)))
    }
}

impl Location {
    fn rooted(&self) -> String {
        format!("/{}", self.path.trim_start_matches('/'))
    }
}

//! Runs osv-scanner, which decides which advisories affect which versions.
//!
//! It runs once, offline, on excerpts of the databases. When it cannot load a database it finds nothing and still
//! succeeds. So each ecosystem gets a *canary*: a made-up package with a made-up advisory, which it must report.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::advisory::{Advisory, Affected, AffectedPackage};
use super::database::Excerpt;
use super::ecosystem::{Ecosystem, Query};
use crate::util::error::{Error, IoContext, Result};
use crate::util::program::{self, Program, TimeLimit};

const NAME: &str = "osv-scanner";
const CANARY: &str = "stowage-canary";
const CANARY_VERSION: &str = "1.0.0";

/// osv-scanner, as found on `PATH`.
pub struct Scanner(Program);

/// Advisories that affect one package, and that are about the same vulnerability.
#[derive(Clone, Deserialize)]
pub struct Group {
    pub ids: Vec<String>,
    /// The highest CVSS score among them. Empty if none has one.
    #[serde(default)]
    pub max_severity: String,
}

/// A query, as osv-scanner reads and writes it.
#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Named {
    name: String,
    version: String,
    ecosystem: String,
}

#[derive(Deserialize)]
struct Output {
    results: Vec<OutputFile>,
}

#[derive(Deserialize)]
struct OutputFile {
    packages: Vec<OutputPackage>,
}

#[derive(Deserialize)]
struct OutputPackage {
    package: Named,
    #[serde(default)]
    groups: Vec<Group>,
}

impl Named {
    fn of(query: &Query) -> Self {
        Self {
            name: query.name.clone(),
            version: query.version.clone(),
            ecosystem: query.ecosystem.to_string(),
        }
    }

    fn canary(ecosystem: &Ecosystem) -> Self {
        Self { name: CANARY.into(), version: CANARY_VERSION.into(), ecosystem: ecosystem.to_string() }
    }
}

impl Scanner {
    pub fn find() -> Result<Self> {
        let missing = || {
            Error::failed("`osv-scanner`, which matches packages against advisories, is not on PATH").hint(
                "install osv-scanner 2.2 or later, or run `stowage audit --report` where it is installed",
            )
        };
        Program::find(NAME).map(Self).ok_or_else(missing)
    }

    /// The groups of advisories that affect each query. `work` is a folder for temporary files.
    pub fn run<'a>(
        &self,
        queries: &BTreeSet<&'a Query>,
        excerpts: &[Excerpt],
        work: &Path,
        time: Duration,
    ) -> Result<HashMap<&'a Query, Vec<Group>>> {
        let ecosystems = Vec::from_iter(excerpts.iter().flat_map(|excerpt| excerpt.coverage.keys()));
        if ecosystems.is_empty() {
            return Ok(HashMap::new());
        }
        for excerpt in excerpts {
            let folder = work.join("databases").join(NAME).join(&excerpt.database.name);
            write_database(excerpt, &folder).doing("write", &folder)?;
        }
        let canaries = ecosystems.iter().map(|ecosystem| Named::canary(ecosystem));
        let asked = queries.iter().map(|query| Named::of(query)).chain(canaries);
        let mut answers = self.ask(asked, work, time)?;
        for ecosystem in ecosystems {
            if answers.get(&Named::canary(ecosystem)).is_none_or(Vec::is_empty) {
                return Err(unusable(format!("it has not used the advisories for {ecosystem}")));
            }
        }
        let mut matches = HashMap::new();
        for &query in queries {
            let passed_over = || unusable(format!("it has passed over {} {}", query.name, query.version));
            matches.insert(query, answers.remove(&Named::of(query)).ok_or_else(passed_over)?);
        }
        Ok(matches)
    }

    fn ask(
        &self,
        asked: impl Iterator<Item = Named>,
        work: &Path,
        time: Duration,
    ) -> Result<HashMap<Named, Vec<Group>>> {
        let listed = Vec::from_iter(asked.map(|named| json!({"package": named})));
        let input = json!({"results": [{"packages": listed}]}).to_string();
        std::fs::write(work.join("packages.json"), input).doing("write", work)?;
        // An empty configuration keeps it from looking for one that ignores advisories.
        std::fs::write(work.join("empty.toml"), "").doing("write", work)?;
        let mut command = self.0.command(&["OSV_"]);
        command.current_dir(work).args(["scan", "source", "--offline", "--local-db-path", "databases"]);
        command.args(["--config", "empty.toml", "--format", "json", "--all-packages", "--all-vulns"]);
        command.args(["--lockfile", "osv-scanner:packages.json"]);
        let finished = program::run(command, NAME, work, TimeLimit { time, flag: "--audit-timeout" })?;
        // It exits with 1 when it has found something.
        if !matches!(finished.status.code(), Some(0 | 1)) {
            return Err(finished.failure());
        }
        let output: Output = serde_json::from_str(&finished.output()?)
            .map_err(|cause| unusable(format!("{cause}; {}", finished.failure().message)))?;
        let answers = output.results.into_iter().flat_map(|file| file.packages);
        Ok(answers.map(|answer| (answer.package, answer.groups)).collect())
    }
}

/// Writes an excerpt and its canary as the archive that osv-scanner looks for in `folder`.
fn write_database(excerpt: &Excerpt, folder: &Path) -> std::io::Result<()> {
    let mut canary = Advisory { id: "STOWAGE-CANARY".into(), ..Advisory::default() };
    for ecosystem in excerpt.coverage.keys() {
        let package = AffectedPackage { name: CANARY.into(), ecosystem: ecosystem.to_string() };
        canary.affected.push(Affected {
            package,
            versions: vec![CANARY_VERSION.into()],
            ..Affected::default()
        });
    }
    std::fs::create_dir_all(folder)?;
    let mut archive = zip::ZipWriter::new(BufWriter::new(File::create(folder.join("all.zip"))?));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (position, advisory) in excerpt.advisories.values().chain([&canary]).enumerate() {
        archive.start_file(format!("{position}.json"), options)?;
        writeln!(archive, "{}", serde_json::to_string(advisory)?)?;
    }
    archive.finish()?.flush()
}

pub fn unusable(cause: String) -> Error {
    Error::failed(format!("the answer of `{NAME}` cannot be used: {cause}"))
        .hint("check that `osv-scanner --version` says 2.2 or later")
}

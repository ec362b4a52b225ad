//! Runs osv-scanner, which decides which advisories affect which versions.
//!
//! It runs offline, and once for each ecosystem, since it takes packages of one name and version for the same.
//! When it cannot load a database it finds nothing and still succeeds. So each run has a *canary*: a made-up
//! package with a made-up advisory, which it must report.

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
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
        let ecosystem = name_for_scanner(&query.ecosystem).into();
        Self { name: query.name.clone(), version: query.version.clone(), ecosystem }
    }

    fn canary(ecosystem: &Ecosystem) -> Self {
        Self {
            name: CANARY.into(),
            version: CANARY_VERSION.into(),
            ecosystem: name_for_scanner(ecosystem).into(),
        }
    }
}

/// What osv-scanner is told that an ecosystem is, which only decides how it orders versions. Version 2.2 knows
/// rpm's order under one name, and crashes on the others.
fn name_for_scanner(ecosystem: &Ecosystem) -> &'static str {
    match ecosystem.database {
        "AlmaLinux" | "Rocky Linux" | "SUSE" | "openSUSE" => "Red Hat",
        other => other,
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
        let mut matches = HashMap::new();
        for excerpt in excerpts {
            for ecosystem in excerpt.coverage.keys() {
                let own =
                    Vec::from_iter(queries.iter().copied().filter(|query| query.ecosystem == *ecosystem));
                let work = tempfile::tempdir_in(work).doing("write in", work)?;
                let folder = work.path().join("databases").join(NAME).join(name_for_scanner(ecosystem));
                write_database(excerpt, ecosystem, &folder).doing("write", &folder)?;
                let groups = self.match_ecosystem(ecosystem, &own, work.path(), time)?;
                matches.extend(own.into_iter().zip(groups));
            }
        }
        Ok(matches)
    }

    /// The groups for each query, in their order. Fails unless osv-scanner has looked at them all.
    fn match_ecosystem(
        &self,
        ecosystem: &Ecosystem,
        queries: &[&Query],
        work: &Path,
        time: Duration,
    ) -> Result<Vec<Vec<Group>>> {
        let asked = queries.iter().map(|query| Named::of(query)).chain([Named::canary(ecosystem)]);
        let answers = self.ask(asked, work, time).map_err(|error| error.context(ecosystem))?;
        if answers.get(&Named::canary(ecosystem)).is_none_or(Vec::is_empty) {
            return Err(unusable(format!("it has not used the advisories for {ecosystem}")));
        }
        let mut groups = Vec::new();
        for query in queries {
            let passed_over = || unusable(format!("it has passed over {} {}", query.name, query.version));
            groups.push(answers.get(&Named::of(query)).cloned().ok_or_else(passed_over)?);
        }
        Ok(groups)
    }

    fn ask(
        &self,
        asked: impl Iterator<Item = Named>,
        work: &Path,
        time: Duration,
    ) -> Result<HashMap<Named, Vec<Group>>> {
        let distinct = BTreeSet::from_iter(asked);
        let listed = Vec::from_iter(distinct.iter().map(|named| json!({"package": named})));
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

/// Writes one ecosystem's advisories and its canary as the archive that osv-scanner looks for in `folder`.
fn write_database(excerpt: &Excerpt, ecosystem: &Ecosystem, folder: &Path) -> std::io::Result<()> {
    let full_name = ecosystem.to_string();
    let package = AffectedPackage { name: CANARY.into(), ecosystem: full_name.clone() };
    let affected = vec![Affected { package, versions: vec![CANARY_VERSION.into()], ..Affected::default() }];
    let canary = Advisory { id: "STOWAGE-CANARY".into(), affected, ..Advisory::default() };
    std::fs::create_dir_all(folder)?;
    let mut archive = zip::ZipWriter::new(BufWriter::new(File::create(folder.join("all.zip"))?));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (position, advisory) in excerpt.advisories.values().chain([&canary]).enumerate() {
        let mut advisory = advisory.clone();
        advisory.affected.retain(|affected| affected.package.ecosystem == full_name);
        for affected in &mut advisory.affected {
            affected.package.ecosystem = name_for_scanner(ecosystem).into();
        }
        if !advisory.affected.is_empty() {
            archive.start_file(format!("{position}.json"), options)?;
            writeln!(archive, "{}", serde_json::to_string(&advisory)?)?;
        }
    }
    archive.finish()?.flush()
}

pub fn unusable(cause: String) -> Error {
    Error::failed(format!("the answer of `{NAME}` cannot be used: {cause}"))
        .hint("check that `osv-scanner --version` says 2.2 or later")
}

//! Puts a chart and its dependencies together, and gives them to `helm template`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::attempt::{Attempt, AttemptResult, Interruption, unknown};
use super::release::{Release, Values};
use super::tree::{self, Tree};
use super::{Cause, Problem, Reach, Source};
use crate::discover::render::Renderer;
use crate::discover::scan::MAX_SIZE;
use crate::util::error::IoContext;
use crate::util::unpack::{self, Budget};
use crate::util::yaml::{self, Node};

const MAX_DEPTH: usize = 16;
const UPGRADE: &str = "--is-upgrade";
/// APIs that are offered on a second try when a render fails. A chart may refuse values that use one of them
/// unless the cluster has it, so a cluster that runs those values must have it.
const COMMON_APIS: &str = "monitoring.coreos.com/v1,monitoring.coreos.com/v1/ServiceMonitor,monitoring.coreos.com/v1/PodMonitor,\
monitoring.coreos.com/v1/PrometheusRule,gateway.networking.k8s.io/v1,gateway.networking.k8s.io/v1/HTTPRoute";

impl Attempt<'_> {
    /// Returns Helm's output. If a resource deploys the chart and the chart asks about its cluster, there is
    /// a second output: that of an upgrade in a cluster with every API that the chart asks for.
    pub fn template(&mut self, release: &Release) -> AttemptResult<Vec<String>> {
        self.require_reach(Reach::Sources, "its chart is not rendered")?;
        let lacking = || {
            Problem::new(
                Cause::Unavailable,
                "its chart is not rendered, since `helm` is not on PATH",
                "install Helm",
            )
        };
        let helm = Renderer::helm().ok_or_else(lacking)?;
        let work = self.workspace()?;
        let chart = self.open(&release.chart)?;
        let copy = work.path().join("chart");
        self.assemble(&chart, &copy, 0, &mut Budget::default())?;
        self.report_obstacles(&release.obstacles)?;
        if !release.defaults.is_empty() {
            tree::write(&copy.join("values.yaml"), "")?;
        }
        let mut flags = vec![format!("--namespace={}", release.namespace), "--include-crds".into()];
        for (index, values) in release.defaults.iter().chain(&release.values).enumerate() {
            let text = match values {
                Values::Text(text) => text.clone(),
                Values::File { location, optional: true } if self.locate(location)?.is_none() => continue,
                Values::File { location, .. } => self.open(location).and_then(|path| self.read(&path))?,
            };
            if text.contains("ENC[AES256_GCM,") {
                self.note(Problem::unknown("some of its values are encrypted"));
            }
            let file = work.path().join(format!("values-{}.yaml", index + 1));
            tree::write(&file, text)?;
            flags.push(format!("--values={}", file.display()));
        }
        let options = &self.shared.roots.options;
        flags.extend(
            release
                .kube_version
                .iter()
                .chain(&options.kube_version)
                .take(1)
                .map(|version| format!("--kube-version={version}")),
        );
        flags.extend(release.api_versions.iter().map(|api| format!("--api-versions={api}")));
        flags.extend(release.settings.iter().cloned());
        let run = |more: &[String]| {
            let operands = ["--".into(), OsString::from(&release.name), copy.clone().into()];
            helm.run(
                &Vec::from_iter(flags.iter().chain(more).map(OsString::from).chain(operands)),
                work.path(),
                options.render_timeout,
            )
        };
        let rendered = run(&[]).or_else(|error| match error.code {
            None if release.api_versions.is_empty() => {
                run(&[format!("--api-versions={COMMON_APIS}")]).map_err(|_| error)
            }
            _ => Err(error),
        });

        let failed = |error| {
            Problem::new(Cause::Failed, "its chart does not render", "check its values").because(&error)
        };
        let mut texts = vec![rendered.map_err(failed)?];
        let asked = if release.deployed {
            self.questions(&copy, release.api_versions.is_empty())?
        } else {
            Vec::new()
        };
        // Many charts refuse to render an upgrade when they cannot read their Secrets, so fall back to an
        // install.
        let installs = || Vec::from_iter(asked.iter().filter(|flag| *flag != UPGRADE).cloned());
        if !asked.is_empty() {
            texts.extend(run(&asked).or_else(|_| run(&installs())).ok());
        }
        Ok(texts)
    }

    /// Returns Helm flags that answer yes to what a chart's templates ask about the cluster. OpenShift's APIs
    /// are left out, since they would add images that only OpenShift can pull.
    fn questions(&mut self, chart: &Path, about_apis: bool) -> AttemptResult<Vec<String>> {
        static ASKS: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r#"Release\.IsUpgrade|(?i:APIVersions\.Has)[^\n}]*?"([\w.]+/v\d\w*(?:/\w+)?)""#).ok()
        });
        let mut flags = BTreeSet::new();
        for (_, path) in self.files(chart, |_| true)?.iter().filter(|(name, _)| name.contains("templates/")) {
            let text = crate::util::fs::read(path, MAX_SIZE)?;
            for found in ASKS.iter().flat_map(|asks| asks.captures_iter(&text)) {
                flags.extend(match found.get(1).map(|api| String::from_utf8_lossy(api.as_bytes())) {
                    Some(api) => {
                        (about_apis && !api.contains("openshift")).then(|| format!("--api-versions={api}"))
                    }
                    None => Some(UPGRADE.into()),
                });
            }
        }
        Ok(Vec::from_iter(flags))
    }

    /// Copies or unpacks a chart into `to`, and adds the dependencies that its `charts/` lacks.
    fn assemble(&mut self, chart: &Path, to: &Path, depth: usize, budget: &mut Budget) -> AttemptResult {
        static REMOTE_SCHEMA: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r#""\$ref"\s*:\s*"https?:"#).ok());
        if depth > MAX_DEPTH {
            return unknown(format!(
                "its chart's dependencies are nested deeper than the limit of {MAX_DEPTH}"
            ));
        }
        if chart.is_file() {
            let unpacked = self.workspace()?;
            unpack::tar(std::fs::File::open(chart).doing("read", chart)?, unpacked.path())?;
            return self.assemble(&unpack::top(unpacked.path())?, to, depth + 1, budget);
        }
        for (name, path) in self.files(chart, |_| true)? {
            let is_remote_schema = name.ends_with("values.schema.json")
                && crate::util::fs::read(&path, MAX_SIZE)
                    .is_ok_and(|text| REMOTE_SCHEMA.iter().any(|remote| remote.is_match(&text)));
            // A schema that refers to a URL is left out, since Helm would try to fetch that URL.
            if !is_remote_schema {
                tree::copy(&path, &to.join(name), budget)?;
            }
        }
        // A fetched or unpacked chart needs no `.helmignore`: packaging has applied it already.
        if let Some(ignore) =
            self.reach(chart, ".helmignore")?.filter(|_| !chart.starts_with(&self.shared.scratch))
        {
            let rules = self.read(&ignore)?;
            let rules = Vec::from_iter(
                rules.lines().filter(|rule| !rule.contains("charts") && !rule.contains("tgz")),
            );
            tree::write(&to.join(".helmignore"), rules.join("\n"))?;
        }
        let mut waits = false;
        for (index, dependency) in self.dependencies(chart)?.iter().enumerate() {
            match self.open(&dependency.at("")) {
                Err(Interruption::Waits) => waits = true,
                found => {
                    self.assemble(&found?, &to.join(format!("charts/dependency-{index}")), depth + 1, budget)?
                }
            }
        }
        if waits { Err(Interruption::Waits) } else { Ok(()) }
    }

    /// What `helm dependency build` would put into a chart's `charts/`.
    pub fn dependencies(&mut self, chart: &Path) -> AttemptResult<Vec<Tree>> {
        let mut listed = |names: [&str; 2]| -> AttemptResult<Vec<Node>> {
            let mut all = Vec::new();
            for name in names.into_iter().filter(|name| chart.join(name).exists()) {
                let Some(path) = self.reach(chart, name)? else { continue };
                all.extend_from_slice(yaml::first(&self.read(&path)?, name)?.at("dependencies").items());
            }
            Ok(all)
        };
        let wanted = listed(["Chart.yaml", "requirements.yaml"])?;
        let locked = listed(["Chart.lock", "requirements.lock"])?;
        let present = crate::util::fs::children(&chart.join("charts")).unwrap_or_default();
        let mut lacking = Vec::new();
        for dependency in &wanted {
            let (Some(name), Some(repository)) = (dependency.word("name"), dependency.word("repository"))
            else {
                continue;
            };
            let is_pin =
                |pin: &&Node| pin.word("name") == Some(name) && pin.word("repository") == Some(repository);
            let version = locked.iter().find(is_pin).unwrap_or(dependency).word("version");
            let tree = match repository.strip_prefix("file://") {
                _ if present.iter().any(|path| is_copy_of(path, name)) => continue,
                Some(written_path) => self.reach(chart, written_path)?.map(Tree::Local),
                None if repository.contains("://") => {
                    Some(Tree::Remote(Source::chart(repository, name, version)?))
                }
                None => None,
            };
            let Some(tree) = tree else {
                return unknown(format!(
                    "its chart depends on {name} at `{repository}`, which cannot be found"
                ));
            };
            if !lacking.contains(&tree) {
                lacking.push(tree);
            }
        }
        Ok(lacking)
    }
}

/// Whether a file or folder in `charts/` is the chart `name`, with or without a version after the name.
fn is_copy_of(path: &Path, name: &str) -> bool {
    let Some(rest) = path.file_name().and_then(|file| file.to_str()?.strip_prefix(name)) else {
        return false;
    };
    let is_version = |text: &str| text.trim_start_matches('v').starts_with(char::is_numeric);
    rest.is_empty() || rest.strip_prefix('-').is_some_and(is_version)
}

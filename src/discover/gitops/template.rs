//! Runs `helm template` on a chart with its values, so that the images can be read from the output.
//!
//! A *release* is a Helm chart with all the values and settings that it is installed with. Helm has no
//! cluster here. So a chart that asks which APIs there are, or whether this is an upgrade, may be rendered a
//! second time with the answer yes, and the images of both outputs are mirrored.
//!
//! An *attempt* is one try at working out what one Kubernetes resource deploys. A *problem* says why that
//! cannot be fully told, and makes `preflight` fail.

use std::path::Path;

use super::attempt::{Attempt, AttemptResult};
use super::helm_questions::{may_ask, with_second_revision};
use super::helm_run::{Helm, Template};
use super::release::{Release, Render, Values};
use super::tree::{self, Tree};
use super::{Cause, Problem, Reach};
use crate::discover::render::Renderer;
use crate::discover::scan::MAX_SIZE;
use crate::util::unpack::Budget;

/// APIs that are offered on a second try when a render fails. A chart may refuse values that use one of them
/// unless the cluster has it, so a cluster that runs those values must have it.
const COMMON_APIS: &str = "monitoring.coreos.com/v1,monitoring.coreos.com/v1/ServiceMonitor,monitoring.coreos.com/v1/PodMonitor,\
monitoring.coreos.com/v1/PrometheusRule,gateway.networking.k8s.io/v1,gateway.networking.k8s.io/v1/HTTPRoute";

impl Attempt<'_> {
    /// Renders a release. Where Helm had to guess something that decides an image or a source, the current
    /// step gets a problem.
    pub fn template(&mut self, release: &Release) -> AttemptResult<Render> {
        let is_local = matches!(release.chart.tree, Tree::Local(_));
        let needed = if is_local { Reach::Local } else { Reach::Sources };
        self.require_reach(needed, "its chart is not rendered")?;
        let message = "its chart is not rendered, since `helm` is not on PATH";
        let hint = "install Helm; where that cannot be, run `stowage lock` elsewhere and commit the lock";
        let program = Renderer::helm().ok_or_else(|| Problem::new(Cause::Unavailable, message, hint))?;
        let work = self.workspace()?;
        let chart = self.open(&release.chart)?;
        let copy = work.path().join("chart");
        self.assemble(&chart, &copy, release.resolver, 0, &mut Budget::default())?;
        self.report_obstacles(&release.obstacles)?;
        if !release.defaults.is_empty() {
            tree::write(&copy.join("values.yaml"), "")?;
        }
        let values = self.values_of(release)?;
        let options = &self.shared.roots.options;
        let kube_version = release.kube_version.as_ref().or(options.kube_version.as_ref());

        let mut flags = vec![format!("--namespace={}", release.namespace), "--include-crds".into()];
        for (index, text) in values.iter().enumerate() {
            let file = work.path().join(format!("values-{}.yaml", index + 1));
            tree::write(&file, text)?;
            flags.push(format!("--values={}", file.display()));
        }
        flags.extend(kube_version.map(|version| format!("--kube-version={version}")));
        flags.extend(release.api_versions.iter().map(|api| format!("--api-versions={api}")));
        flags.extend(release.settings.iter().cloned());
        let mut helm = Helm {
            program,
            timeout: options.render_timeout,
            work: work.path(),
            templates: self.templates_in(&copy)?,
            chart: copy,
            release,
            values,
            flags,
            outputs: Vec::new(),
        };
        install(&mut helm)?;
        if release.deployed {
            self.answer_questions(&mut helm)?;
        }

        let images_in_secrets = self.images_in_secrets(&helm)?;
        if release.has_version_suffix && !release.is_trial {
            self.doubt_chart_version(&helm)?;
        }
        if release.sees_cluster && !release.is_trial {
            self.doubt_lookups(&helm)?;
        }
        if kube_version.is_none() && !release.is_trial {
            self.doubt_kube_version(&helm)?;
        }
        Ok(Render { texts: helm.outputs.into_iter().map(|output| output.text).collect(), images_in_secrets })
    }

    /// The text of each layer of a release's values, in order.
    fn values_of(&mut self, release: &Release) -> AttemptResult<Vec<String>> {
        let mut texts = Vec::new();
        for values in release.defaults.iter().chain(&release.values) {
            let text = match values {
                Values::Text(text) => text.clone(),
                Values::File { location, optional: true } if self.locate(location)?.is_none() => continue,
                Values::File { location, .. } => self.open(location).and_then(|path| self.read(&path))?,
            };
            if text.contains("ENC[AES256_GCM,") {
                self.note(Problem::unknown("some of its values are encrypted"));
            }
            texts.push(text);
        }
        Ok(texts)
    }

    /// The templates of an assembled chart and of its subcharts, and the other files that may be given to `tpl`
    /// and that ask about the cluster.
    fn templates_in(&mut self, chart: &Path) -> AttemptResult<Vec<Template>> {
        let mut templates = Vec::new();
        for (name, path) in self.all_files(chart, |_| true)? {
            let is_prose = name.ends_with("NOTES.txt") || name.ends_with(".md");
            let mut text = String::from_utf8_lossy(&crate::util::fs::read(&path, MAX_SIZE)?).into_owned();
            if !is_prose && (name.contains("templates/") || may_ask(&text)) {
                if let Some(rewritten) = with_second_revision(&text) {
                    tree::write(&path, &rewritten)?;
                    text = rewritten;
                }
                templates.push(Template { name, path, text });
            }
        }
        Ok(templates)
    }
}

/// Makes the first of [`Helm::outputs`], which is that of an install.
fn install(helm: &mut Helm<'_>) -> AttemptResult {
    let names_no_apis = helm.release.api_versions.is_empty();
    let mut installed = helm.keep(&[]);
    if names_no_apis && installed.as_ref().is_err_and(|error| error.code.is_none()) {
        helm.flags.push(format!("--api-versions={COMMON_APIS}"));
        installed = helm.keep(&[]).or(installed);
    }
    installed.map_err(|error| {
        Problem::new(Cause::Failed, "its chart does not render", "check its values").because(&error)
    })?;
    Ok(())
}

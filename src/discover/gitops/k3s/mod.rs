//! Works out what the `HelmChart` of k3s and RKE2 installs, with the values that a `HelmChartConfig` of the
//! same name adds.
//!
//! stowage *follows* such a resource: it works out what the resource would deploy, in order to mirror the
//! images and sources that this needs. An [`Attempt`] is one try at following one resource, and collects what
//! is found.

mod in_use;

use super::attempt::{Attempt, AttemptResult, decode, unknown};
use super::release::{Release, Values};
use super::resources::Resource;
use super::tree::{self, Tree};
use super::{Deployer, DeployerList, Role, Source};
use crate::util::yaml::Node;

/// The deployer for the Helm controller that comes with k3s and RKE2.
pub struct K3s;

impl Deployer for K3s {
    fn role(&self, group: &str, kind: &str) -> Option<Role> {
        match (group, kind) {
            ("helm.cattle.io", "HelmChart") => Some(Role::InstallsChart),
            ("helm.cattle.io", "HelmChartConfig") => Some(Role::Supports),
            _ => None,
        }
    }

    fn is_named_in(&self, text: &str) -> bool {
        text.contains("helm.cattle.io/v")
    }

    fn generated_by(&self, _resource: &Resource) -> Option<Vec<(String, String)>> {
        None
    }

    fn lists_in_cluster(&self) -> &'static [DeployerList] {
        &in_use::LISTS
    }

    fn follow(&self, attempt: &mut Attempt<'_>, resource: &Resource) -> AttemptResult {
        match resource.kind() {
            "HelmChart" => attempt.helm_chart(resource),
            // No HelmChart in the files has used this HelmChartConfig.
            _ => unknown("it changes a chart that comes with the cluster, and that is not rendered"),
        }
    }
}

impl Attempt<'_> {
    fn helm_chart(&mut self, resource: &Resource) -> AttemptResult {
        let spec = resource.node.at("spec");
        let name = spec.word("chart").unwrap_or_default();
        let version = spec.word("version");
        let (above, last) = name.rsplit_once('/').unwrap_or(("", name));
        let chart = match (spec.word("chartContent"), spec.word("repo")) {
            (Some(content), _) => {
                let path = self.workspace()?.keep().join("chart.tgz");
                tree::write(&path, decode(content)?)?;
                Tree::Local(path)
            }
            _ if name.starts_with("oci://") => Tree::Remote(Source::chart(above, last, version)?),
            _ if name.contains("%{KUBERNETES_API}%") => {
                return unknown("its chart is one that the cluster itself serves");
            }
            _ if name.contains("://") => Tree::Remote(Source::file(name)?),
            (_, Some(repository)) => Tree::Remote(Source::chart(repository, last, version)?),
            _ => return unknown("it names no repository"),
        };
        let namespace = spec.word("targetNamespace").unwrap_or(&resource.namespace);
        let mut release = Release::deployed(chart.at(""), resource.name(), Some(namespace));
        let config = self.find(["HelmChartConfig", &resource.namespace, resource.name()])?;
        for spec in [spec].into_iter().chain(config.map(|config| config.node.at("spec"))) {
            release
                .values
                .extend(["valuesContent", "values"].into_iter().filter_map(|key| Values::of(spec.at(key))));
            for secret in spec.at("valuesSecrets").items() {
                let data = self
                    .data(["Secret", &resource.namespace, secret.word("name").unwrap_or_default()], false);
                let data = self.note_failure(data)?.unwrap_or_default();
                let keys = secret.at("keys").items().iter().filter_map(Node::text);
                release.values.extend(
                    keys.filter_map(|key| data.iter().rfind(|(name, _)| name == key))
                        .map(|(_, text)| Values::Text(text.clone())),
                );
            }
        }
        for (name, value) in spec.at("set").entries() {
            let text = value.text().unwrap_or("null");
            let typed = ["true", "false", "null"].contains(&&*text.to_lowercase())
                || (!value.quoted && text.parse::<i64>().is_ok());
            release.set(name, text, !typed);
        }
        let job = Node::map([("jobImage", spec.at("jobImage").clone())]);
        self.step.images.extend(self.scanner.found_in(&job, None).images);
        self.release(&release)
    }
}

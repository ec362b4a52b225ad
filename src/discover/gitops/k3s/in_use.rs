//! Reads which charts the Helm controller of k3s and RKE2 fetches in a running cluster.

use crate::discover::cluster::How;
use crate::discover::gitops::in_use::{DeployerList, Request, SourcesInUse, split_artifact};
use crate::util::yaml::Node;

pub const LISTS: [DeployerList; 1] =
    [DeployerList { group: "helm.cattle.io", kind: "HelmChart", plural: "helmcharts", read: helm_chart }];

fn helm_chart(object: &Node, sources: &mut SourcesInUse) {
    let Some(chart) = object.word("spec.chart") else { return };
    // The object holds the chart, or the cluster itself serves it.
    if object.word("spec.chartContent").is_some() || chart.contains("%{KUBERNETES_API}%") {
        return;
    }
    let version = object.word("spec.version");
    if chart.starts_with("oci://") {
        let (address, tag, digest) = split_artifact(chart);
        let (repository, name) = address.rsplit_once('/').unwrap_or_default();
        match digest {
            Some(_) => sources.ask_url(address, Request::artifact(None, None, digest), How::Running),
            None => sources.ask_url(repository, Request::chart(name, tag.or(version), None), How::Running),
        }
    } else if chart.contains("://") {
        sources.ask_url(chart, Request::File, How::Running);
    } else if let Some(repository) = object.word("spec.repo") {
        let name = chart.rsplit('/').next().unwrap_or(chart);
        sources.ask_url(repository, Request::chart(name, version, None), How::Running);
    }
}

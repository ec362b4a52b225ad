//! Which version of Kubernetes some lists install.

use super::plan::Plan;
use crate::model::versions;

/// The highest that an image or a binary of the control plane has, such as `v1.34.3`.
pub fn version(plan: &Plan) -> Option<String> {
    let images = plan.images.iter().filter_map(|want| {
        let name = want.reference.repository.rsplit('/').next()?;
        want.reference
            .tag
            .clone()
            .filter(|_| ["kube-apiserver", "hardened-kubernetes", "k3s"].contains(&name))
    });
    let files = plan.files.iter().filter_map(|want| {
        let segments = Vec::from_iter(want.url.expose().path_segments()?);
        let name = segments.last()?.split(['-', '.']).next()?;
        let version = segments.iter().find(|segment| segment.starts_with("v1."))?;
        ["kubeadm", "kubelet", "k3s", "rke2"].contains(&name).then(|| (*version).to_owned())
    });
    let numbers = images.chain(files).filter_map(|text| versions::parse(text.split(['-', '+', '%']).next()?));
    numbers.max().map(|version| format!("v{version}"))
}

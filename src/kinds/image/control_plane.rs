//! Warns in `stowage preflight` if the lists name a Kubernetes control plane image by image, and have
//! forgotten one that kubeadm needs.
//!
//! The tag of a listed `kube-apiserver` gives the version of Kubernetes. For that version kubeadm pulls
//! certain tags of other images, such as etcd and CoreDNS, and those are looked for in the lists.

use std::collections::HashSet;

use super::entry::Image;
use crate::check::finding::Subject;
use crate::check::report::Report;
use crate::discover::kubeadm;
use crate::plan::want::Want;

/// Gives one warning for each image that is lacking. It is not a failure, since other installers choose
/// other versions. A copy in any registry counts.
pub fn check(wants: &[Want<Image>], report: &mut Report) {
    fn short_name(repository: &str) -> &str {
        repository.rsplit('/').next().unwrap_or_default()
    }
    let listed = std::cell::LazyCell::new(|| {
        let names = wants
            .iter()
            .flat_map(|want| want.alternates.iter().chain([&want.reference]).map(|name| (name, want.arch)));
        HashSet::<_>::from_iter(
            names.map(|(name, arch)| (short_name(&name.repository), name.tag.as_deref(), arch)),
        )
    });
    for want in wants.iter().filter(|want| short_name(&want.reference.repository) == kubeadm::OWN[0]) {
        let Some(version) = want.reference.tag.as_ref().and_then(|tag| kubeadm::version(tag).ok()) else {
            continue;
        };
        let Some(tags) = kubeadm::known(&version) else { continue };
        for (name, tag) in kubeadm::OTHERS.into_iter().zip(tags) {
            if !listed.contains(&(short_name(name), Some(tag), want.arch)) {
                let image = format!("{}/{name}:{tag}", kubeadm::REGISTRY);
                let message = format!(
                    "kubeadm v{version} needs {image}, which is not listed; `kubeadm: v{version}` brings all that it needs"
                );
                report.warn(&Subject::new("image", image, want.arch, &want.origin), "kubeadm-image", message);
            }
        }
    }
}

//! Turns `kubeadm: <version>` in a list into the images that this version of kubeadm pulls.
//!
//! Kubernetes' own images have the version as their tag. The tags of the others, such as etcd, come from a
//! built-in table. This file also reads the version of Kubernetes from a listed image, which is the version
//! that Helm charts are rendered for.

use super::entry::Image;
use super::schema::Tags;
use crate::discover::kubeadm;
use crate::plan::scope::Place;
use crate::plan::want::Want;
use crate::util::error::Result;

/// Adds the images of one version of kubeadm to `wants`. If the table lacks that version, an image gets an
/// empty `tags:`, which makes `download` read its tag from kubeadm's source code and note it in the lock.
pub fn add(
    version: &semver::Version,
    line: u32,
    place: &Place<'_>,
    wants: &mut Vec<Want<Image>>,
) -> Result<()> {
    let own_tag = format!("v{version}");
    let own = kubeadm::OWN.map(|name| (name, Some(&*own_tag)));
    let known_tags = kubeadm::known(version);
    let others = kubeadm::OTHERS
        .into_iter()
        .enumerate()
        .map(|(position, name)| (name, known_tags.map(|tags| tags[position])));
    for (name, tag) in own.into_iter().chain(others) {
        let suffix = tag.map(|tag| format!(":{tag}")).unwrap_or_default();
        let typed = format!("{}/{name}{suffix}", kubeadm::REGISTRY);
        place.add(wants, line, &[], || {
            let tags = tag.is_none().then(Tags::default);
            let kubeadm = vec![version.clone()];
            Ok(Image { tags, kubeadm, typed: typed.clone(), ..Image::new(typed.parse()?) })
        })?;
    }
    Ok(())
}

/// The tag of an image of the control plane, which starts with its version of Kubernetes.
pub fn version(image: &Want<Image>) -> Option<String> {
    let name = image.reference.repository.rsplit('/').next()?;
    let is_control_plane = ["kube-apiserver", "hardened-kubernetes", "k3s"].contains(&name);
    image.reference.tag.clone().filter(|_| is_control_plane)
}

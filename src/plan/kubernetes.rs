//! What `kubeadm:` stands for, and which version of Kubernetes some lists install.

use super::scope::Place;
use crate::discover::kubeadm;
use crate::kinds::file::entry::File;
use crate::kinds::image::entry::Image;
use crate::kinds::image::schema::Tags;
use crate::model::versions;
use crate::plan::Plan;
use crate::util::error::Result;
use crate::util::yaml::At;

/// Adds a version's images and files. A tag that is not known is left to the lock, as that of a `tags:` is.
pub fn add(written: &At<String>, place: &Place<'_>, plan: &mut Plan) -> Result<()> {
    let version = place.scope.text(written).and_then(|text| kubeadm::version(&text));
    let version = version.map_err(|error| error.at(place.scope.source.at(written.line)))?;
    let own = format!("v{version}");
    let known = kubeadm::known(&version);
    let others = kubeadm::OTHERS.into_iter().enumerate().map(|(at, name)| (name, known.map(|tags| tags[at])));
    for (name, tag) in kubeadm::OWN.map(|name| (name, Some(&*own))).into_iter().chain(others) {
        let typed =
            format!("{}/{name}{}", kubeadm::REGISTRY, tag.map(|tag| format!(":{tag}")).unwrap_or_default());
        place.add(&mut plan.images, written.line, &[], || {
            let tags = tag.is_none().then(Tags::default);
            let kubeadm = vec![version.clone()];
            Ok(Image { tags, kubeadm, typed: typed.clone(), ..Image::new(typed.parse()?) })
        })?;
    }
    for name in kubeadm::BINARIES {
        let url =
            format!("https://dl.k8s.io/release/{own}/bin/linux/{}/{name}", place.scope.vars.arch.go_name());
        place.add(&mut plan.files, written.line, &[], || {
            Ok(File { checksum_url: Some(format!("{url}.sha256").parse()?), ..File::new(url.parse()?) })
        })?;
    }
    kubeadm::UNITS
        .iter()
        .try_for_each(|url| place.add(&mut plan.files, written.line, &[], || Ok(File::new(url.parse()?))))
}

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

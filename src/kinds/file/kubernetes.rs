//! The files that `kubeadm:` stands for, and the versions of Kubernetes that some files show.

use super::entry::File;
use crate::discover::kubeadm;
use crate::plan::scope::Place;
use crate::plan::want::Want;
use crate::util::error::Result;

/// Adds the programs of one version of Kubernetes, and their systemd units.
pub fn add(
    version: &semver::Version,
    line: u32,
    place: &Place<'_>,
    wants: &mut Vec<Want<File>>,
) -> Result<()> {
    let arch = place.scope.vars.arch.go_name();
    for name in kubeadm::BINARIES {
        let url = format!("https://dl.k8s.io/release/v{version}/bin/linux/{arch}/{name}");
        place.add(wants, line, &[], || {
            Ok(File { checksum_url: Some(format!("{url}.sha256").parse()?), ..File::new(url.parse()?) })
        })?;
    }
    for url in kubeadm::UNITS {
        place.add(wants, line, &[], || Ok(File::new(url.parse()?)))?;
    }
    Ok(())
}

/// For one of Kubernetes' own programs: the segment of its URL that starts with its version.
pub fn version(file: &Want<File>) -> Option<String> {
    let segments = Vec::from_iter(file.url.expose().path_segments()?);
    let name = segments.last()?.split(['-', '.']).next()?;
    let version = segments.iter().find(|segment| segment.starts_with("v1."))?;
    ["kubeadm", "kubelet", "k3s", "rke2"].contains(&name).then(|| (*version).to_owned())
}

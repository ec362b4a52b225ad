//! The files that `kubeadm:`, `k3s:` and `rke2:` stand for, and the versions of Kubernetes that some files show.

use super::entry::{File, ImageList};
use crate::discover::kubeadm;
use crate::discover::rancher::{Distribution, Release};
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

/// Adds the installer, the checksum file, the program and the named image lists of a release of k3s or RKE2.
pub fn add_release(
    release: &Release,
    image_lists: &[String],
    line: u32,
    place: &Place<'_>,
    wants: &mut Vec<Want<File>>,
) -> Result<()> {
    let arch = place.scope.vars.arch;
    let checksums = release.checksums_url(arch);
    place.add(wants, line, &[], || Ok(File::new(release.installer_url().parse()?)))?;
    let first_of_arch = wants.len();
    place.add(wants, line, &[], || Ok(File::new(checksums.parse()?)))?;
    place.add(wants, line, &[], || {
        Ok(File { checksum_url: Some(checksums.parse()?), ..File::new(release.program_url(arch).parse()?) })
    })?;
    // The checksum files of k3s leave its image list out.
    let lists_checksums = (release.distribution == Distribution::Rke2).then_some(&checksums);
    for part in image_lists {
        let url = release.url(&release.distribution.image_list(part, arch));
        place.add(wants, line, &[], || {
            let checksum_url = lists_checksums.map(|url| url.parse()).transpose()?;
            let image_list = Some(ImageList { release: release.clone(), images: None });
            Ok(File { checksum_url, image_list, ..File::new(url.parse()?) })
        })?;
    }
    // These differ by architecture on purpose. The installer shows whether one architecture lacks the release.
    for want in &mut wants[first_of_arch..] {
        want.only = Some([arch].into());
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

//! Publishes the products' releases on one upstream, beside versions that must never be taken.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::product::{ARCHES, Form, Part, Product, Version};
use crate::packages::{apt, sha256};
use crate::support::*;

/// What kubeadm 1.32 to 1.35 need beside the images that have their version.
const KUBEADM_NEEDS: [&str; 11] = [
    "pause:3.10",
    "pause:3.10.1",
    "coredns/coredns:v1.11.3",
    "coredns/coredns:v1.12.0",
    "coredns/coredns:v1.12.1",
    "coredns/coredns:v1.13.1",
    "etcd:3.5.16-0",
    "etcd:3.5.21-0",
    "etcd:3.6.4-0",
    "etcd:3.6.5-0",
    "etcd:3.6.6-0",
];

pub struct World {
    pub upstream: Upstream,
    git: Option<Repository>,
    published: BTreeSet<(String, Version)>,
    /// Requests whose path has this in it are refused.
    refused: Arc<Mutex<Option<String>>>,
}

pub fn image(name: &str, version: Version, arches: &[&str]) -> Image {
    Image::multi(arches, &format!("{name} {version}"))
}

pub fn file(name: &str, version: Version, arch: &str) -> String {
    format!("{name} {version} {arch}")
}

pub fn chart_archive(name: &str, version: Version) -> Vec<u8> {
    chart(name, &version.to_string(), &[])
}

impl World {
    pub fn new() -> Self {
        let upstream = Upstream::start();
        for name in KUBEADM_NEEDS {
            upstream.push(name, &Image::multi(&ARCHES, name));
        }
        for unit in ["kubelet/kubelet.service", "kubeadm/10-kubeadm.conf"] {
            upstream.put(&format!("/kubernetes/release/v0.16.2/cmd/krel/templates/latest/{unit}"), unit);
        }
        Self { upstream, git: None, published: BTreeSet::new(), refused: Arc::default() }
    }

    pub fn refuse(&self, product: Option<&Product>) {
        let part = |product: &Product| {
            if product.form == Form::Kubeadm { "/kube".into() } else { product.name.clone() }
        };
        *self.refused.lock().unwrap() = product.map(part);
    }

    pub fn publish(&mut self, products: &[Product]) {
        let is_first = self.published.is_empty();
        for product in products {
            for (version, release) in &product.releases {
                if self.published.insert((product.name.clone(), *version)) {
                    for (part, arches) in release.iter().filter(|(_, arches)| !arches.is_empty()) {
                        self.publish_part(product, *version, *part, arches);
                    }
                    self.publish_around(product, *version);
                }
            }
            self.publish_indexes(product);
        }
        // This comes last, so that it also covers the Git repository's answers.
        if is_first {
            let refused = self.refused.clone();
            self.upstream.spoil("/", move |request, reply| match &*refused.lock().unwrap() {
                Some(part) if request.path.contains(part.as_str()) => Reply::new(403, ""),
                _ => reply,
            });
        }
    }

    fn publish_part(&mut self, product: &Product, version: Version, part: Part, arches: &[&str]) {
        let name = &product.name;
        let tag = product.tag(version);
        let upstream = &self.upstream;
        match part {
            Part::Image => _ = upstream.push(&format!("{name}:{tag}"), &image(name, version, arches)),
            Part::SecondImage => {
                _ = upstream.push(&format!("{name}-agent:{tag}"), &image("agent", version, arches))
            }
            Part::KubeProxy => {
                _ = upstream.push(&format!("kube-proxy:v{version}"), &image("proxy", version, arches))
            }
            Part::Chart => {
                _ = upstream.put(&format!("/{name}/{name}-{version}.tgz"), chart_archive(name, version))
            }
            Part::OciChart => {
                upstream.push(&format!("charts/{name}:{version}"), &oci_chart(name, &version.to_string()));
            }
            Part::File => {
                for arch in arches {
                    self.put_with_checksum(
                        &format!("/{name}/{version}/tool-{arch}"),
                        file(name, version, arch),
                    );
                }
            }
            Part::Kubelet => self.put_program("kubelet", version, arches),
            Part::GitTag => {
                let git = self.git.get_or_insert_with(|| Repository::at(upstream, &format!("/{name}/repo")));
                let commit = git.commit("main", &[("version", version.to_string())]);
                for tag in [tag, format!("{}9.0.0-rc.1", product.prefix), "nightly".into()] {
                    git.tag(&tag, &commit);
                }
            }
            Part::Package | Part::Library => {}
        }
    }

    fn put_with_checksum(&self, path: &str, content: String) {
        self.upstream.put(&format!("{path}.sha256"), sha256(&content));
        self.upstream.put(path, content);
    }

    fn put_program(&self, program: &str, version: Version, arches: &[&str]) {
        for arch in arches {
            let path = format!("/release/v{version}/bin/linux/{arch}/{program}");
            self.put_with_checksum(&path, file(program, version, arch));
        }
    }

    /// What every release has for all architectures: the rest of Kubernetes, or tags of other shapes.
    fn publish_around(&self, product: &Product, version: Version) {
        let whole = image("other", version, &ARCHES);
        if product.form == Form::Kubeadm {
            for name in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
                self.upstream.push(&format!("{name}:v{version}"), &whole);
                self.upstream.push(&format!("{name}:v{version}0-rc.1"), &whole);
            }
            self.put_program("kubeadm", version, &ARCHES);
            self.put_program("kubectl", version, &ARCHES);
            return;
        }
        let Product { name, prefix, suffix, .. } = product;
        let other_prefix = if prefix.is_empty() { "v" } else { "" };
        for tag in [
            format!("{other_prefix}{version}0{suffix}"),
            format!("{prefix}{version}0-rc.1{suffix}"),
            format!("{prefix}{version}0-windows"),
            format!("{prefix}9.9{suffix}"),
            "latest".into(),
        ] {
            self.upstream.push(&format!("{name}:{tag}"), &whole);
        }
    }

    /// Writes the product's own Helm repository and flat deb repository.
    fn publish_indexes(&self, product: &Product) {
        let name = &product.name;
        let mut charts = format!("apiVersion: v1\nentries:\n  {name}:\n");
        let mut debs = Vec::new();
        for (version, release) in &product.releases {
            for (part, arches) in release.iter().filter(|(_, arches)| !arches.is_empty()) {
                match part {
                    Part::Chart => {
                        let digest = sha256(chart_archive(name, *version));
                        for listed in [version.to_string(), format!("{version}0-beta.1")] {
                            charts += &format!(
                                "    - {{name: {name}, version: {listed}, digest: '{digest}', urls: [{name}-{listed}.tgz]}}\n"
                            );
                        }
                    }
                    Part::Package => debs.extend(arches.iter().map(|arch| {
                        format!("{name} {version}-1 {arch}; Depends: {name}-lib (= {version}-1)")
                    })),
                    Part::Library => {
                        debs.extend(arches.iter().map(|arch| format!("{name}-lib {version}-1 {arch}")))
                    }
                    _ => {}
                }
            }
        }
        self.upstream.put(&format!("/{name}/index.yaml"), charts);
        let index =
            apt::pool(&self.upstream, &format!("/{name}"), &Vec::from_iter(debs.iter().map(String::as_str)));
        self.upstream.put(&format!("/{name}/Release"), apt::release("", &[("Packages", &index)]));
        self.upstream.put(&format!("/{name}/Packages"), index);
    }
}

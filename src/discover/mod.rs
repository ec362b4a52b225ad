//! Works out which images, charts and repositories a Kubernetes deployment uses, so that they can be mirrored
//! without being listed by hand.
//!
//! `scan` finds the images that files name outright. `gitops` works out what Kustomizations, charts and Flux
//! or Argo CD resources would deploy, with `render` to run Helm and Kustomize. `kubeadm` knows what each
//! version of kubeadm pulls, and `rancher` what a release of k3s or RKE2 publishes. `cluster` reads what a running
//! cluster uses, and is the only part that uses the network.

pub mod argo_settings;
pub mod cluster;
pub mod gitops;
mod go_template;
pub mod kubeadm;
pub mod rancher;
mod render;
pub mod scan;

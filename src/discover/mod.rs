//! Works out what a deployment uses.

pub mod argo_settings;
pub mod gitops;
pub mod kubeadm;
mod render;
pub mod scan;

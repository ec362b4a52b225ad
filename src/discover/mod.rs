//! Works out what a deployment uses.

pub mod argo_settings;
pub mod gitops;
mod go_template;
pub mod kubeadm;
mod render;
pub mod scan;

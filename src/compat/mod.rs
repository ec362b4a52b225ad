//! Other tools' lists, archives and layouts.

pub mod chart_sources;
pub mod docker_save;
pub mod epiphany;
pub mod hauler;
pub mod oci_layout;
pub mod reader;
pub mod skopeo;
pub mod zarf;

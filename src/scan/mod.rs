//! Finds the images that manifests use.

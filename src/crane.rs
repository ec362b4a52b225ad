//! The tar that crane writes for an image.

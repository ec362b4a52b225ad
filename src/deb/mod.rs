//! deb repositories.

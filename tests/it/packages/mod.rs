//! deb and rpm packages, from upstream to client.

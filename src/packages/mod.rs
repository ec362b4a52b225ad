//! What deb and rpm packages share.

//! The server's certificates, from a state folder or from elsewhere, and whom a client trusts.

mod authority;
mod certificate;
mod names;
mod pair;
mod source;
pub mod trust;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

use crate::util::error::{Error, Result};

pub use authority::{Authority, CertificateOptions, MAX_DAYS};
pub use certificate::Certificate;
pub use pair::Pair;
pub use source::PairSource;
pub use trust::Identity;

/// The server's route for [`Pair::root`].
pub const CA_PATH: &str = "/ca.crt";

/// The provider that the command line installed.
fn provider() -> Result<Arc<CryptoProvider>> {
    CryptoProvider::get_default().cloned().ok_or_else(|| Error::failed("no TLS provider is installed"))
}

/// Seconds since 1970.
fn now() -> i64 {
    time::OffsetDateTime::now_utc().unix_timestamp()
}

const DAY: i64 = 24 * 60 * 60;

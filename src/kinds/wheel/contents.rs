//! What a wheel's record is, as a [`Package`].

use crate::contents::Package;
use crate::store::{Artifact, Store};
use crate::util::error::{Error, Result};

pub fn packages(_: &Store, _: &Artifact) -> Result<Vec<Package>> {
    Err(Error::failed("stowage does not read this kind"))
}

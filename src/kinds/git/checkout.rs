//! Writes the files of a commit in a mirrored Git repository into a folder.
//!
//! `download` does this for a repository that a Flux or Argo CD resource deploys from, in order to read its
//! charts and Kubernetes manifests and learn which images they need.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gix_object::Kind;

use super::objects::Objects;
use super::record::Held;
use crate::store::Store;
use crate::util::error::{Error, IoContext, Result};
use crate::util::unpack::Budget;

/// Writes the files of the commit that `held` points at into `folder`, which must not exist yet. Submodules
/// are left out.
///
/// Every file and folder is created anew, so a symbolic link in the tree cannot redirect a later write.
pub fn write(store: &Store, held: &Held, folder: &Path) -> Result<()> {
    let objects = Objects::open(store, std::slice::from_ref(held))?;
    let mut reader = objects.reader();
    let mut budget = Budget::default();
    let mut trees = vec![(reader.commit(held.target.commit.0, 1)?.tree, folder.to_owned())];
    while let Some((tree, folder)) = trees.pop() {
        budget.spend(0)?;
        std::fs::create_dir(&folder).doing("create", &folder)?;
        for (mode, name, id) in reader.tree(&tree)? {
            if matches!(&name[..], b"" | b"." | b"..") || name.contains(&b'/') {
                return Err(Error::failed(format!("the tree {tree} has a name that leads out of it")));
            }
            let path = folder.join(OsStr::from_bytes(&name));
            if mode.is_tree() {
                trees.push((id, path));
            } else if !mode.is_commit() {
                let data = reader.expect(&id, Kind::Blob)?;
                budget.spend(data.len() as u64)?;
                match mode.is_link() {
                    true => std::os::unix::fs::symlink(OsStr::from_bytes(data), &path),
                    false => std::fs::File::create_new(&path).and_then(|mut file| file.write_all(data)),
                }
                .doing("write", &path)?;
            }
        }
    }
    Ok(())
}

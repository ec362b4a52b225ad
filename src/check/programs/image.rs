//! The thorough check, for `--deep`, that an image's programs are built for the architecture that it claims.
//!
//! It reads every layer. A program for another CPU is a fault if the container starts it, and only a warning
//! if it merely lies on the PATH.

use super::Verdict;
use super::entries::{self, FileType};
use super::tracer::{MAX_LOOKUPS, StartSettings, Tracer, too_much_work};
use super::tree::Tree;
use crate::model::command::ContainerCommand;
use crate::model::digest::Digest;
use crate::model::manifest::{MAX_CONFIG_SIZE, Manifest};
use crate::model::platform::Arch;
use crate::store::Store;
use crate::util::error::{Error, Result};
use crate::util::wording::{excerpt, some_of};

pub fn check(store: &Store, digest: &Digest, arch: Arch, commands: &[ContainerCommand]) -> Result<Verdict> {
    let manifest = store.manifest(digest)?;
    let Some(config) = manifest.config.as_ref().filter(|_| manifest.is_image()) else {
        return Ok(Verdict::default());
    };
    let settings = StartSettings::of_config(&store.read_blob(&config.digest, MAX_CONFIG_SIZE)?)?;
    let tree = unpack(store, &manifest)?;
    let mut tracer = Tracer::new(&tree, &settings, arch);
    let mut warnings = Vec::new();
    if let Some(program) = settings.words().first().filter(|program| tracer.find(program).is_none()) {
        warnings.push(format!("its entrypoint {} is not among its files", excerpt(program, 200)));
    }
    tracer.follow_all(&settings, commands);
    if tracer.work > MAX_LOOKUPS {
        return Err(too_much_work());
    }
    let others = tracer.others_on_path();
    if !others.is_empty() {
        warnings.push(format!("its PATH has programs for another machine: {}", some_of(&others, 5)));
    }
    let is_program = |(_, entry): (&str, &FileType)| matches!(entry, FileType::Program(_, true));
    let native = tracer.native || (others.is_empty() && tracer.on_path().into_iter().any(is_program));
    Ok(Verdict { faults: tracer.faults.into_values().collect(), warnings, native })
}

fn unpack(store: &Store, manifest: &Manifest) -> Result<Tree> {
    let mut tree = Tree::default();
    for layer in manifest.layers.iter().filter(|layer| !layer.is_foreign()) {
        let unreadable = |cause: std::io::Error| {
            Error::failed(format!(
                "cannot unpack layer {}: {}",
                layer.digest,
                excerpt(&cause.to_string(), 100)
            ))
            .hint("run `stowage verify` to see whether the store's copy is damaged")
        };
        let tar = crate::util::compress::reader(store.open_blob(&layer.digest)?).map_err(unreadable)?;
        entries::read(tar, |_| true).and_then(|layer| tree.apply(layer)).map_err(unreadable)?;
    }
    Ok(tree)
}

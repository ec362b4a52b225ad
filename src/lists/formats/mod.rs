//! One reader for each format of list. The format is told by the content.

pub mod native;
mod plain;
#[cfg(test)]
pub mod tests;

use crate::compat::epiphany::lists;
use crate::compat::reader::Reader;
use crate::compat::{Format, hauler, skopeo, zarf};
use crate::model::platform::Arch;
use crate::plan::list::{Lists, Source};
use crate::util::error::{Origin, Result};
use crate::util::yaml::{self, Duplicates};

pub use plain::fits as is_plain;

/// Reads one file's text. `arch` is that of the folder that it is in.
pub fn read(text: &str, file: &str, arch: Option<Arch>, into: &mut Lists) -> Result<()> {
    if text.trim().is_empty() {
        into.warnings.push((Origin::new(file, 0), "this list is empty".into()));
    }
    into.editable.insert(file.into());
    if plain::fits(text) {
        return plain::read(crate::util::text::lines(text), file, arch, into);
    }
    for document in yaml::documents(text, file, Duplicates::Refuse) {
        let document = document?;
        let origin = Origin::new(file, document.line);
        let reader = &mut Reader::new(file, &mut into.warnings);
        let mut list = match Format::of(&document) {
            Format::Native => {
                into.sources.push(native::read(&document, file, arch)?);
                continue;
            }
            Format::Sequence => {
                let items: Vec<yaml::At<String>> = yaml::from_node(&document, file)?;
                plain::read(items.iter().map(|item| (item.line, item.as_str())), file, arch, into)?;
                continue;
            }
            Format::Epiphany => lists::read(&document, reader)?,
            Format::Hauler => hauler::read(&document, reader)?,
            Format::Zarf => zarf::read(&document, reader)?,
            Format::Skopeo => skopeo::read(&document, reader)?,
            Format::EpiphanyCluster => {
                return Err(origin
                    .invalid("this is an Epiphany cluster manifest, not a list")
                    .hint("pass it with --epiphany-manifest, and Epiphany's requirements folder with -r"));
            }
            Format::Kubernetes => {
                return Err(origin.invalid("this is a Kubernetes manifest, not a list").hint(
                    "pass it with --manifests, or make a list of its images with `stowage scan PATH > images.txt`",
                ));
            }
        };
        list.left_out.append(&mut reader.left_out);
        into.editable.remove(file);
        into.sources.push(Source { file: file.into(), arch, list });
    }
    Ok(())
}

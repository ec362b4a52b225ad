//! Text with one image or URL a line, as Kubespray's `images.list` and `files.list` are.
//! It is one component, named after the file.

use std::collections::BTreeMap;

use crate::compat::files::{named_arch, stem};
use crate::model::platform::Arch;
use crate::model::url::is_url;
use crate::plan::forms::{Entry, Short};
use crate::plan::list::{Component, List, Lists, Source};
use crate::util::error::{Origin, Result};
use crate::util::text::lines;

/// Whether `text` is a text list and not YAML, judged by its first line that is not blank or a comment. A
/// template's `{{` counts as a text list, so that [`read`] can say what is wrong with it.
pub fn fits(text: &str) -> bool {
    lines(text).next().is_none_or(|(_, line)| {
        let yaml = line.starts_with(['{', '[', '-', '%']) || line.ends_with(':');
        line.starts_with("{{") || !(yaml || line.contains(": ") || line.contains(":\t"))
    })
}

/// Reads numbered lines. `folder` is the architecture that the file's folder is named for, if any. Outside
/// such a folder, a URL that names an architecture goes into a separate [`Source`] for that architecture.
pub fn read<'a>(
    lines: impl Iterator<Item = (u32, &'a str)>,
    file: &str,
    folder: Option<Arch>,
    into: &mut Lists,
) -> Result<()> {
    let mut components = BTreeMap::from([(folder, Component::default())]);
    for (number, line) in lines {
        let invalid = |message: &str| Origin::new(file, number).invalid(message);
        if line.contains("{{") {
            return Err(invalid("this line is a template that was never rendered")
                .hint("for Kubespray, run contrib/offline/generate_list.sh and use the .list files"));
        } else if line.starts_with("```") {
            return Err(
                invalid("this line is a Markdown code fence").hint("remove the lines that start with ```")
            );
        } else if !is_url(line) {
            components.entry(folder).or_default().images.push(Entry::new(number, Short::from_short(line)));
        } else if line.contains(char::is_whitespace) {
            return Err(invalid("this URL has a space in it")
                .hint("write one URL a line, and a space in it as %20; a checksum needs a YAML list"));
        } else {
            let component = components.entry(folder.or_else(|| named_arch(line))).or_default();
            component.files.push(Entry::new(number, Short::from_short(line)));
        }
    }
    into.sources.extend(components.into_iter().map(|(arch, component)| {
        let list = List { components: [(stem(file), component)].into(), ..List::default() };
        Source { file: file.into(), arch, list }
    }));
    Ok(())
}

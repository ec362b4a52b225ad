//! Packs a chart's folder into an archive, with the files that `helm package` would choose.
//!
//! The archive's bytes depend only on the names and contents of those files, so every checkout has one pin.

use std::collections::BTreeMap;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use super::helm::Metadata;
use crate::plan::own::{LOCK_START, unreadable};
use crate::util::error::{Error, Origin, Result};
use crate::util::yaml::{self, Duplicates, Node, Value};
use crate::util::{fs, text};

/// Helm loads no chart that is larger than this when unpacked.
const MAX_SIZE: u64 = 100 << 20;
/// Nor does it load one with a larger file than this.
const MAX_FILE_SIZE: usize = 5 << 20;
const MAX_RULE_LENGTH: usize = 4096;
/// The size of a tar header, which each file and folder adds to its chart.
const HEADER_SIZE: u64 = 512;
const CHART_FILE: &str = "Chart.yaml";
const BOM: &[u8] = b"\xef\xbb\xbf";

/// The contents of a chart's files, by their paths in it.
type Files = BTreeMap<String, Vec<u8>>;

/// The archive of the chart in `folder`.
pub fn pack(folder: &Path) -> Result<Vec<u8>> {
    let mut walk = Walk { rules: read_rules(folder)?, files: Files::new(), size: 0 };
    if folder.join(CHART_FILE).exists() {
        walk.add_folder(folder, "")?;
    }
    let chart_file = walk.files.get(CHART_FILE).ok_or_else(|| {
        Error::failed(format!("{} has no {CHART_FILE}, or its .helmignore leaves that out", folder.display()))
            .hint("give the folder that `helm package` takes")
    })?;
    let chart = Metadata::of_chart_file(chart_file).map_err(|error| error.context(folder.display()))?;
    check_dependencies(&walk.files).map_err(|error| error.context(folder.display()))?;
    for (path, bytes) in &walk.files {
        check_file(path, bytes, &walk.files).map_err(|error| error.context(folder.join(path).display()))?;
    }
    let archive = tar_of(&chart.name, &walk.files).map_err(|cause| Error::io("pack", folder, &cause))?;
    Ok(gzip_uncompressed(&archive))
}

/// One line of `.helmignore`.
struct Rule {
    glob: GlobMatcher,
    is_negated: bool,
    is_for_folders: bool,
    /// It is matched against the whole path, and not against the last part.
    is_for_path: bool,
}

impl Rule {
    fn parse(line: &str) -> Result<Self> {
        if line.contains("**") {
            return Err(Error::failed("Helm does not take `**` here").hint("write `*`, or name the folder"));
        }
        if line.len() > MAX_RULE_LENGTH {
            return Err(
                Error::failed("the line is past the limit of 4,096 bytes").hint("write one pattern a line")
            );
        }
        if line.contains("[!") {
            return Err(Error::failed("to Helm, `[!` does not mean \"none of\"")
                .hint("write `[^`, or put the `!` last"));
        }
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        // Braces are plain characters to Helm.
        let plain = pattern.strip_prefix('/').unwrap_or(pattern).replace('{', "\\{").replace('}', "\\}");
        let glob = GlobBuilder::new(&plain).literal_separator(true).backslash_escape(true).build();
        Ok(Self {
            glob: glob.map_err(|cause| Error::failed(cause.to_string()))?.compile_matcher(),
            is_negated: line.starts_with('!'),
            is_for_folders: line.ends_with('/'),
            is_for_path: pattern.contains('/'),
        })
    }

    /// Unlike Git's, a negated rule of Helm brings nothing back: it leaves out all that it does not match.
    fn leaves_out(&self, path: &str, is_folder: bool) -> bool {
        let tested = if self.is_for_path { path } else { path.rsplit('/').next().unwrap_or(path) };
        let matches = (is_folder || !self.is_for_folders) && self.glob.is_match(tested);
        matches != self.is_negated
    }
}

/// The rules of a chart's `.helmignore`, and the one that Helm always has.
fn read_rules(folder: &Path) -> Result<Vec<Rule>> {
    let mut rules = vec![Rule::parse("templates/.?*")?];
    let path = folder.join(".helmignore");
    if !path.exists() {
        return Ok(rules);
    }
    for (number, line) in (1..).zip(text::read(&path, 1 << 20)?.lines()) {
        let line = line.trim();
        if !line.is_empty() && !line.starts_with('#') {
            let origin = Origin::new(path.display().to_string(), number);
            rules.push(Rule::parse(line).map_err(|error| error.context(origin))?);
        }
    }
    Ok(rules)
}

/// The files of a chart that have been found so far.
struct Walk {
    rules: Vec<Rule>,
    files: Files,
    size: u64,
}

impl Walk {
    /// Adds what `folder` has, under paths that start with `prefix`. Like Helm, it follows symbolic links.
    fn add_folder(&mut self, folder: &Path, prefix: &str) -> Result<()> {
        for path in fs::all_children(folder)? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let inner = format!("{prefix}{name}");
            let is_folder = path.is_dir();
            let is_hidden_subchart = (prefix == "charts/"
                || prefix.ends_with("/charts/") && prefix.starts_with("charts/"))
                && name.starts_with(['.', '_']);
            // A store inside the chart, like a lock, would change the chart with each download.
            let is_store = path.join("oci-layout").exists() && path.join(".stowage").exists();
            if is_hidden_subchart
                || is_store
                || self.rules.iter().any(|rule| rule.leaves_out(&inner, is_folder))
            {
                continue;
            }
            let metadata = std::fs::metadata(&path).map_err(|cause| unreadable(&path, &cause))?;
            self.size += HEADER_SIZE + if is_folder { 0 } else { metadata.len() };
            if self.size > MAX_SIZE {
                return Err(Error::failed(format!(
                    "with {}, the chart is past Helm's limit of 100 MiB",
                    path.display()
                ))
                .hint("name what is not part of the chart in its .helmignore"));
            }
            if is_folder {
                self.add_folder(&path, &format!("{inner}/"))?;
            } else if metadata.is_file() {
                let bytes = fs::read(&path, MAX_SIZE)?;
                let bytes = bytes.strip_prefix(BOM).unwrap_or(&bytes);
                if !bytes.starts_with(LOCK_START.as_bytes()) {
                    self.files.insert(inner, bytes.to_vec());
                }
            } else {
                return Err(Error::failed(format!("{} is not a plain file", path.display()))
                    .hint("name it in the chart's .helmignore"));
            }
        }
        Ok(())
    }
}

/// Fails if Helm would refuse the whole chart for this one of its `files`.
fn check_file(path: &str, bytes: &[u8], files: &Files) -> Result<()> {
    let leave_out = "move it, or name it in the chart's .helmignore";
    if bytes.len() > MAX_FILE_SIZE {
        return Err(Error::failed("it is past Helm's limit of 5 MiB for one file").hint(leave_out));
    }
    // The file's path in the innermost subchart that has it.
    let mut inner = path;
    while let Some(below) = inner.strip_prefix("charts/") {
        if below.ends_with(".prov") || (below.ends_with(".tgz") && !below.contains('/')) {
            return Ok(());
        }
        inner = below.split_once('/').map_or("", |(_, rest)| rest);
        let subchart = &path[..path.len() - inner.len()];
        if !files.contains_key(&format!("{subchart}{CHART_FILE}")) {
            return Err(Error::failed("it is in charts/, where Helm takes only charts").hint(leave_out));
        }
    }
    if inner != CHART_FILE && inner != "values.yaml" {
        return Ok(());
    }
    let text = text::borrow(bytes, inner)?;
    for document in yaml::documents(&text, inner, Duplicates::Keep) {
        let document = document?;
        if !matches!(document.value, Value::Null | Value::Map(_)) {
            return Err(Error::failed("it is not a map, as Helm demands").hint("write `key: value` lines"));
        }
        let chart_type = document.text_at("type").filter(|_| inner == CHART_FILE);
        if !matches!(chart_type, None | Some("" | "application" | "library")) {
            return Err(
                Error::failed("Helm does not know its `type`").hint("write `application` or `library`")
            );
        }
    }
    Ok(())
}

/// Fails unless `charts/` has each chart that this one depends on, as Helm demands.
fn check_dependencies(files: &Files) -> Result<()> {
    let mut present = Vec::new();
    for (path, bytes) in files {
        let subchart = match path.split('/').collect::<Vec<_>>()[..] {
            ["charts", _, CHART_FILE] => Metadata::of_chart_file(bytes),
            ["charts", archive] if archive.ends_with(".tgz") => Metadata::of_archive(&bytes[..]),
            _ => continue,
        };
        present.push(subchart.map_err(|error| error.context(path))?.name);
    }
    for file in [CHART_FILE, "requirements.yaml"] {
        let Some(bytes) = files.get(file) else { continue };
        let text = text::borrow(bytes, file)?;
        let document = yaml::pruned(&text, file, Duplicates::Keep, |_, _| true).next().transpose()?;
        let dependencies = document.as_ref().and_then(|document| document.get("dependencies"));
        for name in dependencies.into_iter().flat_map(Node::items).filter_map(|item| item.text_at("name")) {
            if !present.iter().any(|other| other == name) {
                return Err(Error::failed(format!(
                    "it depends on the chart {name}, which is not in its charts/"
                ))
                .hint("run `helm dependency build` in that folder"));
            }
        }
    }
    Ok(())
}

/// A tar of the files below the folder `name`, with no owners or times. `Chart.yaml` comes first.
fn tar_of(name: &str, files: &Files) -> std::io::Result<Vec<u8>> {
    let mut ordered = Vec::from_iter(files);
    ordered.sort_by_key(|(path, _)| path.as_str() != CHART_FILE);
    let mut archive = tar::Builder::new(Vec::new());
    for (path, bytes) in ordered {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, format!("{name}/{path}"), &bytes[..])?;
    }
    archive.into_inner()
}

/// A gzip stream of stored blocks. A compressor's output may change with its version and with the CPU, and the
/// chart's pin would change with it.
fn gzip_uncompressed(bytes: &[u8]) -> Vec<u8> {
    let mut stream = vec![0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
    let mut blocks = bytes.chunks(usize::from(u16::MAX)).peekable();
    while let Some(block) = blocks.next() {
        let length = block.len() as u16;
        stream.push(u8::from(blocks.peek().is_none()));
        stream.extend(length.to_le_bytes());
        stream.extend((!length).to_le_bytes());
        stream.extend(block);
    }
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    stream.extend(crc.sum().to_le_bytes());
    stream.extend((bytes.len() as u32).to_le_bytes());
    stream
}

//! Loads the files of a Helm chart that can name images, from a folder or an archive.
//!
//! `chart.rs` estimates the chart's images from them without running Helm. Nothing is unpacked to disk, and
//! the depth of subcharts and the size of an archive are limited.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use super::MAX_SIZE;
use crate::util::error::{Error, Origin, Result};
use crate::util::fs::children;
use crate::util::members::Tar;
use crate::util::{compress, text};

/// How deep subcharts, and folders of templates, may lie.
const MAX_DEPTH: usize = 16;

/// The text of a chart's metadata, values and templates, with those of its subcharts.
#[derive(Default)]
pub struct ChartFiles {
    /// The chart's folder or archive, which messages put before a file's path.
    root: String,
    /// Each file's text, by its path within the chart.
    texts: BTreeMap<String, String>,
    pub subcharts: Vec<ChartFiles>,
}

fn is_wanted(path: &str) -> bool {
    matches!(path, "Chart.yaml" | "values.yaml" | "requirements.yaml")
        || (path.starts_with("templates/") && [".yaml", ".yml", ".tpl"].iter().any(|end| path.ends_with(end)))
}

fn too_deep(name: &str) -> Error {
    Origin::new(name, 0).invalid(format!("the chart is nested deeper than the limit of {MAX_DEPTH}"))
}

impl ChartFiles {
    pub fn of_folder(folder: &Path) -> Result<Self> {
        Self::folder(folder, 0, &mut MAX_SIZE.clone())
    }

    /// `None` for an archive that holds no chart.
    pub fn of_archive(name: &str, content: impl Read) -> Result<Option<Self>> {
        Self::archive(name, &mut { content }, 0, &mut MAX_SIZE.clone())
    }

    /// A file's name for messages, and its text.
    pub fn file(&self, path: &str) -> Option<(String, &str)> {
        self.texts.get(path).map(|text| (format!("{}/{path}", self.root), text.as_str()))
    }

    pub fn templates(&self) -> impl Iterator<Item = (String, &str)> {
        self.texts.keys().filter(|path| path.starts_with("templates/")).filter_map(|path| self.file(path))
    }

    fn folder(folder: &Path, depth: usize, budget: &mut u64) -> Result<Self> {
        let root = folder.display().to_string().trim_end_matches('/').to_owned();
        let mut chart = Self { root, ..Self::default() };
        let mut folders = vec![(folder.to_owned(), String::new(), depth)];
        while let Some((folder, prefix, depth)) = folders.pop() {
            if depth > MAX_DEPTH {
                return Err(too_deep(&chart.root));
            }
            for path in children(&folder)? {
                let inner = format!("{prefix}{}", path.file_name().unwrap_or_default().to_string_lossy());
                if prefix == "charts/" && path.join("Chart.yaml").is_file() {
                    chart.subcharts.push(Self::folder(&path, depth + 1, budget)?);
                } else if prefix == "charts/" && inner.ends_with(".tgz") {
                    let mut file =
                        std::fs::File::open(&path).map_err(|cause| Error::io("read", &path, &cause))?;
                    chart.subcharts.extend(Self::archive(
                        &path.display().to_string(),
                        &mut file,
                        depth + 1,
                        budget,
                    )?);
                } else if path.is_dir() && (inner == "charts" || inner.split('/').next() == Some("templates"))
                {
                    folders.push((path, format!("{inner}/"), depth + usize::from(inner != "charts")));
                } else if is_wanted(&inner) {
                    chart.texts.insert(inner, text::read(&path, MAX_SIZE)?);
                }
            }
        }
        Ok(chart)
    }

    fn archive(name: &str, content: &mut dyn Read, depth: usize, budget: &mut u64) -> Result<Option<Self>> {
        let unreadable = |cause: std::io::Error| {
            let cause = crate::util::wording::excerpt(&cause.to_string(), 100);
            Origin::new(name, 0)
                .invalid(format!("not a chart's archive: {cause}"))
                .hint("unpack it, or fetch it again")
        };
        let mut chart = Self { root: name.to_owned(), ..Self::default() };
        let mut archive = Tar::new(compress::limited_reader(content, MAX_SIZE).map_err(unreadable)?);
        for entry in archive.members().map_err(unreadable)? {
            let mut entry = entry.map_err(unreadable)?;
            let whole = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let Some((_, mut path)) = whole.trim_start_matches("./").split_once('/') else { continue };
            *budget = budget.checked_sub(entry.size()).ok_or_else(|| {
                Origin::new(name, 0).invalid(format!(
                    "the chart is larger than the limit of {}",
                    crate::util::wording::size(MAX_SIZE)
                ))
            })?;
            let mut owner = &mut chart;
            let mut depth = depth;
            while let Some((folder, rest)) =
                path.strip_prefix("charts/").and_then(|rest| rest.split_once('/'))
            {
                owner = owner.subchart(folder);
                path = rest;
                depth += 1;
                if depth > MAX_DEPTH {
                    return Err(too_deep(name));
                }
            }
            let shown = format!("{}/{path}", owner.root);
            if path.starts_with("charts/") && path.ends_with(".tgz") {
                if depth >= MAX_DEPTH {
                    return Err(too_deep(name));
                }
                owner.subcharts.extend(Self::archive(&shown, &mut entry, depth + 1, budget)?);
            } else if is_wanted(path) {
                owner.texts.insert(path.to_owned(), text::read_from(entry, &shown, MAX_SIZE)?);
            }
        }
        Ok(chart.texts.contains_key("Chart.yaml").then_some(chart))
    }

    /// The subchart in `charts/{folder}`, which is added if it is new.
    fn subchart(&mut self, folder: &str) -> &mut Self {
        let root = format!("{}/charts/{folder}", self.root);
        let index = self.subcharts.iter().rposition(|chart| chart.root == root).unwrap_or_else(|| {
            self.subcharts.push(Self { root, ..Self::default() });
            self.subcharts.len() - 1
        });
        &mut self.subcharts[index]
    }
}

//! Guesses from a Helm template's text whether its next *action*, the part between `{{` and `}}`, prints a
//! part of an image's name, as it does after `image:`.
//!
//! The same goes for a part of a *source*, such as the URL or version of a chart that a Flux resource
//! fetches. `lookups.rs` uses this to tell whether something that a chart asks its cluster can change what
//! must be mirrored.

use std::sync::LazyLock;

use regex::Regex;

use crate::discover::scan::speaks_of_images;

/// The keys with which a resource that deploys others chooses its source.
pub const SOURCE_KEYS: [&str; 12] = [
    "url",
    "repo",
    "repoURL",
    "chart",
    "path",
    "version",
    "targetRevision",
    "branch",
    "tag",
    "semver",
    "commit",
    "digest",
];
/// The keys that hold a part of an image when they closely follow a line that names one.
const PART_KEYS: [&str; 5] = ["registry", "repository", "tag", "version", "digest"];
/// How much of a line is looked at.
const MAX_LENGTH: usize = 500;

/// The line of YAML that a template is printing, without what its actions add.
#[derive(Default)]
pub struct Line {
    text: String,
    /// Whether the template holds a resource that deploys others.
    has_sources: bool,
    /// The last line that named an image, and how many lines with text have come since.
    last_image: Option<(String, usize)>,
}

impl Line {
    pub fn new(has_sources: bool) -> Self {
        Self { has_sources, ..Self::default() }
    }

    /// Takes more of the template's text. Returns whether that names an image or a source.
    pub fn read(&mut self, text: &str) -> bool {
        let mut names_one = false;
        for (index, part) in text.split('\n').enumerate() {
            if index > 0 && !self.text.trim().is_empty() {
                let ended = std::mem::take(&mut self.text).trim().to_lowercase();
                let later = self.last_image.take().map(|(line, since)| (line, since + 1));
                let is_image = speaks_of_images(&ended) && !ended.contains("pull") && !ended.starts_with('#');
                self.last_image = if is_image { Some((ended, 0)) } else { later };
            }
            // A template in JSON has several values on one line.
            for (index, value) in part.split(',').enumerate() {
                if index > 0 {
                    self.text.clear();
                }
                self.text.push_str(
                    &value[..value.floor_char_boundary(MAX_LENGTH.saturating_sub(self.text.len()))],
                );
                names_one |= !value.trim().is_empty() && self.is_in_image();
            }
        }
        names_one
    }

    /// Whether what is printed next is a part of an image or of a source.
    pub fn is_in_image(&self) -> bool {
        static IMAGE: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let key = r#"(?:related_image\w*|image[-_]?(?:s|name|ref|repository|tag|version)?)["']?\s*[:=]"#;
            let name = r#"(?:^|[\s"'=])[\w-]+\.[\w.-]+(?::\d+)?/[\w./-]+[:@]v?$"#;
            Regex::new(&format!("(?i){key}|{name}")).ok()
        });
        let text = self.text.trim_start();
        let key = text.split_once(':').map(|(key, _)| key.trim_matches(['-', ' ', '"', '{']));
        let continues_image = self.last_image.as_ref().is_some_and(|(line, since)| match key {
            Some("value") => *since == 0,
            Some(key) => *since < 4 && PART_KEYS.contains(&key),
            None => *since == 0 && line.ends_with(['|', '>', '-']) && line.contains("image: "),
        });
        let is_source = self.has_sources && key.is_some_and(|key| SOURCE_KEYS.contains(&key));
        !text.starts_with('#')
            && (continues_image || is_source || IMAGE.iter().any(|image| image.is_match(text)))
    }
}

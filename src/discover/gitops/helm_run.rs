//! A temporary copy of a chart that is ready for `helm template`, with the flags to run it with.
//!
//! stowage renders a chart to learn its images. It often does so several times with other flags, to see
//! whether the images depend on the cluster. A *release* is a Helm chart with all the values and settings
//! that it is installed with.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::release::Release;
use crate::discover::render::Renderer;
use crate::discover::scan::speaks_of_images;
use crate::util::error::Result;
use crate::util::yaml::{self, Node};

/// Helm, with all that it is given for one release.
pub struct Helm<'a> {
    pub program: Renderer,
    pub timeout: Option<Duration>,
    /// The folder for temporary files.
    pub work: &'a Path,
    /// The copy of the chart, with all its subcharts unpacked.
    pub chart: PathBuf,
    pub templates: Vec<Template>,
    pub release: &'a Release,
    /// The text of each layer of the release's values.
    pub values: Vec<String>,
    /// The flags that every run gets.
    pub flags: Vec<String>,
    /// The renders whose images are kept, as opposed to those that are made only for comparison.
    pub outputs: Vec<Output>,
}

/// One file of a chart that Helm runs as a template.
pub struct Template {
    /// Its path within the chart.
    pub name: String,
    pub path: PathBuf,
    pub text: String,
}

/// What one run of Helm printed.
pub struct Output {
    /// The flags that this run had in addition to [`Helm::flags`].
    pub flags: Vec<String>,
    pub text: String,
}

impl Helm<'_> {
    /// Renders the copy as it is now, with more flags.
    pub fn run(&self, more: &[String]) -> Result<String> {
        let operands = ["--".into(), OsString::from(&self.release.name), self.chart.clone().into()];
        let arguments = self.flags.iter().chain(more).map(OsString::from).chain(operands);
        self.program.run(&Vec::from_iter(arguments), self.work, self.timeout)
    }

    /// Like [`Helm::run`], but adds the result to the outputs.
    pub fn keep(&mut self, more: &[String]) -> Result<()> {
        let text = self.run(more)?;
        self.outputs.push(Output { flags: more.to_vec(), text });
        Ok(())
    }

    /// The values that the release itself gives at or below a key that mentions images.
    pub fn given_image_values(&self) -> Vec<String> {
        let mut found = Vec::from_iter(self.values.iter().flat_map(|text| image_values(text)));
        for setting in &self.release.settings {
            if let [_flag, name, value] = Vec::from_iter(setting.splitn(3, '='))[..]
                && speaks_of_images(name)
            {
                found.push(value.to_owned());
            }
        }
        found
    }
}

/// The values in a file of values that stand at or below a key that mentions images.
pub fn image_values(text: &str) -> Vec<String> {
    fn collect(node: &Node, is_below_image: bool, found: &mut Vec<String>) {
        found.extend(node.text().filter(|_| is_below_image).map(|text| text.trim().to_owned()));
        for item in node.items() {
            collect(item, is_below_image, found);
        }
        for (key, child) in node.entries() {
            let is_login = ["Pull", "pull", "redential"].iter().any(|word| key.contains(word));
            collect(child, !is_login && (is_below_image || speaks_of_images(key)), found);
        }
    }
    let mut found = Vec::new();
    collect(&yaml::first(text, "").unwrap_or(Node::NULL), false, &mut found);
    found
}

/// Splits Helm's output into its documents, without parsing them.
pub fn document_texts(output: &str) -> impl Iterator<Item = &str> {
    output.split("\n---\n")
}

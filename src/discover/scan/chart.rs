//! Estimates a Helm chart's images without running Helm, from its values, those of its subcharts, the plain
//! `image:` lines of its templates, and the annotations of `Chart.yaml`.
//!
//! This is what `stowage scan` shows for a chart that is not rendered. Each text that seems to be an image is
//! a *mention*. One is *optional* if its part of the chart is switched off, so that it may never be pulled.

use std::collections::{HashMap, HashSet};

use super::chart_files::ChartFiles;
use super::lines::LineOrigins;
use super::parts::{ChartDefaults, lookup};
use super::walk::Walk;
use super::{MAX_SIZE, Mention, Rule, Scanner, template, words};
use crate::util::error::{Origin, Result};
use crate::util::text;
use crate::util::yaml::{self, At, Duplicates, Node, Value};

/// Aliases can have one subchart read many times over.
const MAX_CHARTS: usize = 2000;

/// The state that is shared while one chart and all its subcharts are read.
#[derive(Default)]
struct ChartState {
    places: LineOrigins<'static>,
    charts: usize,
}

impl Scanner<'_> {
    pub(super) fn chart(&mut self, chart: &ChartFiles) -> Result<()> {
        let mut reading = ChartState::default();
        let mut overrides = Node::NULL;
        for path in &self.options.values {
            let file = path.display().to_string();
            let text = text::read(path, MAX_SIZE)?;
            merge(&mut overrides, values(&file, &text, &mut reading.places)?);
        }
        let metadata_file = metadata_file(chart, "Chart.yaml")?;
        let name = crate::util::wording::excerpt(metadata_file.text_at("name").unwrap_or("a chart"), 80);
        self.charts.push((name, Origin::new(chart.file("Chart.yaml").unwrap_or_default().0, 0)));
        self.manifests += 1;
        self.deploys = true;
        self.one_chart(chart, overrides, false, &mut reading)
    }

    /// Reads a chart and its subcharts. `overrides` are the values from its parent or the user, and
    /// `optional` says that the chart is switched off.
    fn one_chart(
        &mut self,
        chart: &ChartFiles,
        overrides: Node,
        optional: bool,
        reading: &mut ChartState,
    ) -> Result<()> {
        let Some((file, _)) = chart.file("Chart.yaml") else { return Ok(()) };
        reading.charts += 1;
        if reading.charts > MAX_CHARTS {
            return Err(Origin::new(file, 0)
                .invalid(format!("there are more subcharts than the limit of {MAX_CHARTS}")));
        }
        let metadata = metadata_file(chart, "Chart.yaml")?;
        let legacy = metadata_file(chart, "requirements.yaml")?;
        let overridden = !overrides.entries().is_empty();
        let mut all = Node::NULL;
        if let Some((file, text)) = chart.file("values.yaml") {
            all = values(&file, text, &mut reading.places)?;
            if self.options.comments {
                self.comments(&file, text);
            }
        }
        merge(&mut all, overrides);

        let first = self.mentions.len();
        let dependencies =
            metadata.get("dependencies").or(legacy.get("dependencies")).map_or(&[][..], Node::items);
        let mut present = HashSet::new();
        for subchart in &chart.subcharts {
            let name = metadata_file(subchart, "Chart.yaml")?.text_at("name").unwrap_or_default().to_owned();
            let mut uses: Vec<&Node> =
                dependencies.iter().filter(|dependency| dependency.text_at("name") == Some(&name)).collect();
            let undeclared = Node::NULL;
            if uses.is_empty() {
                uses.push(&undeclared);
            }
            for dependency in uses {
                let off = optional || is_switched_off(dependency, &all);
                let mut own = take(&mut all, dependency.text_at("alias").unwrap_or(&name));
                if let Some(global) = all.get("global") {
                    let entry = (At::new(global.line, "global".to_owned()), global.clone());
                    merge(&mut own, Node::new(global.line, Value::Map(vec![entry])));
                }
                self.one_chart(subchart, own, off, reading)?;
            }
            present.insert(name);
        }
        for dependency in dependencies {
            let Some(name) = dependency.text_at("name").filter(|name| !present.contains(*name)) else {
                continue;
            };
            let off = optional || is_switched_off(dependency, &all);
            if !off {
                let message = format!("the subchart `{name}` is not in charts/; run `helm dependency build`");
                self.warn("not-rendered", name, Origin::new(file.as_str(), dependency.line), message);
            }
            // The missing subchart has the default tags, so only the images that the parent gives a tag or
            // digest are known.
            let own = take(&mut all, dependency.text_at("alias").unwrap_or(name));
            let before = self.mentions.len();
            Walk::new(self, &reading.places, Some(&ChartDefaults::default())).document(&own, off);
            let found = self.mentions.split_off(before);
            self.mentions
                .extend(found.into_iter().filter(|mention| words::split(&mention.text).0 != mention.text));
        }

        let own = self.mentions.len();
        let app_version = metadata.text_at("appVersion").unwrap_or_default();
        let defaults = ChartDefaults::of_chart(&all, &default_tag(chart, app_version));
        Walk::new(self, &reading.places, Some(&defaults)).document(&all, optional);
        for mention in &mut self.mentions[own..] {
            let known = |name: &str| match name.trim_start_matches('$') {
                ".Chart.AppVersion" => Some(app_version),
                name => lookup(&all, name.strip_prefix(".Values.")?)?.text(),
            };
            mention.text = template::replace(&mention.text, known).into_owned();
        }
        for (file, text) in chart.templates() {
            let before = self.mentions.len();
            self.image_lines(&file, text, true);
            // Only `helm test` starts these.
            let off = optional || file.contains("/templates/tests/");
            for mention in self.mentions[before..].iter_mut() {
                mention.optional = off;
            }
        }
        self.annotations(&metadata, &file, first, overridden, optional);
        Ok(())
    }

    /// Adds the images in the annotations of `Chart.yaml`. These are the chart's defaults. So if values were
    /// `overridden`, an image is skipped when a mention from position `first` on has the same last name.
    fn annotations(&mut self, metadata: &Node, file: &str, first: usize, overridden: bool, optional: bool) {
        let last_part = |text: &str| words::split(text).0.rsplit('/').next().unwrap_or_default().to_owned();
        let mut from_values: HashMap<String, bool> = HashMap::new();
        for mention in &self.mentions[first..] {
            *from_values.entry(last_part(&mention.text)).or_insert(true) &= mention.optional;
        }
        let annotations = metadata.get("annotations").map_or(&[][..], Node::entries);
        for (key, list) in annotations.iter().filter(|(key, _)| key.ends_with("images")) {
            let documents = yaml::documents(list.text().unwrap_or_default(), file, Duplicates::Keep);
            for document in documents.flatten() {
                for image in document.items().iter().filter_map(|item| item.text_at("image").or(item.text()))
                {
                    let known = from_values.get(&last_part(image)).copied();
                    if !(overridden && known.is_some()) {
                        let mention = Mention::new(image, Origin::new(file, key.line), Rule::ChartAnnotation);
                        self.mentions.push(Mention { optional: optional || known == Some(true), ..mention });
                    }
                }
            }
        }
    }
}

/// The tag that the templates derive from `appVersion`, by adding or removing a `v`. If they disagree, it is
/// `appVersion` itself.
fn default_tag(chart: &ChartFiles, app_version: &str) -> String {
    let lines = chart.templates().flat_map(|(_, text)| text.lines()).filter(|line| {
        line.contains(".Chart.AppVersion")
            && (line.contains("tag") || words::speaks_of_images(line))
            && !line.contains("version:")
    });
    let tags = HashSet::<String>::from_iter(lines.map(|line| {
        if ["\"v%s\"", ":v%s", ":v{{", "print \"v\""].iter().any(|mark| line.contains(mark))
            && !app_version.starts_with('v')
        {
            format!("v{app_version}")
        } else if line.contains("trimPrefix \"v\"") {
            app_version.trim_start_matches('v').to_owned()
        } else {
            app_version.to_owned()
        }
    }));
    tags.iter()
        .next()
        .filter(|_| tags.len() == 1 && !app_version.is_empty())
        .map_or(app_version, String::as_str)
        .to_owned()
}

/// Parses one of a chart's metadata files. A missing file gives null.
fn metadata_file(chart: &ChartFiles, path: &str) -> Result<Node> {
    chart.file(path).map_or(Ok(Node::NULL), |(file, text)| yaml::first(text, &file))
}

/// Parses a file of values, and numbers its lines on from those of the files before it.
fn values(file: &str, text: &str, places: &mut LineOrigins<'_>) -> Result<Node> {
    fn shift(node: &mut Node, offset: u32) {
        node.line = node.line.saturating_add(offset);
        match &mut node.value {
            Value::List(items) => {
                for item in items {
                    shift(item, offset);
                }
            }
            Value::Map(entries) => {
                for (_, child) in entries {
                    shift(child, offset);
                }
            }
            _ => {}
        }
    }
    let mut all = Node::NULL;
    for document in yaml::documents(text, file, Duplicates::Keep) {
        merge(&mut all, document?);
    }
    shift(&mut all, places.append(file, text));
    Ok(all)
}

/// Lays `over` on `base` as Helm does: maps merge, and any other value replaces.
fn merge(base: &mut Node, over: Node) {
    match (&mut base.value, over.value) {
        (_, Value::Null) => {}
        (Value::Map(entries), Value::Map(more)) => {
            let known: HashMap<String, usize> =
                entries.iter().enumerate().map(|(index, (key, _))| (key.value.clone(), index)).collect();
            for (key, child) in more {
                match known.get(&key.value) {
                    Some(&index) if child.is_null() => entries[index].1 = child,
                    Some(&index) => merge(&mut entries[index].1, child),
                    None => entries.push((key, child)),
                }
            }
        }
        (_, value) => *base = Node::new(over.line, value),
    }
}

/// Takes a subchart's values out of its parent's.
fn take(values: &mut Node, key: &str) -> Node {
    let Value::Map(entries) = &mut values.value else { return Node::NULL };
    let entry = entries.iter_mut().rfind(|(name, _)| name.value == key);
    entry.map_or(Node::NULL, |(_, node)| std::mem::replace(node, Node::NULL))
}

/// Whether a dependency's `condition` is false. The first of its paths that has a value decides.
fn is_switched_off(dependency: &Node, values: &Node) -> bool {
    let mut paths = dependency.text_at("condition").unwrap_or_default().split(',');
    paths.find_map(|path| lookup(values, path)?.text()) == Some("false")
}

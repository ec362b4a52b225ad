//! The result of a *scan*, which is the search for images in Kubernetes manifests.
//!
//! The readers collect *mentions*, the texts that seem to be images. Here each becomes a [`Use`] if it is a
//! valid reference, and else an [`Unresolved`], as `app:${TAG}` does. `download` fetches the uses, and
//! `preflight` fails on what is unresolved.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Fact, Mention, Options, Rule, Scanner, template, words};
use crate::model::command::ContainerCommand;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::util::error::{Error, Origin, Result};
use crate::util::wording::{excerpt, some_of};

/// The result of a scan: the images that manifests use, and what could not be worked out.
#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// Sorted by image, then by place.
    pub uses: Vec<Use>,
    pub unresolved: Vec<Unresolved>,
    pub warnings: Vec<Warning>,
    /// What the resources say about operators, each with its place.
    pub facts: Vec<(Fact, Origin)>,
    /// The charts whose values were read in place of a render, each with its `Chart.yaml`.
    charts: Vec<(String, Origin)>,
    /// Whether there was any chart, even if a render has since taken the place of its values.
    pub has_met_chart: bool,
    /// Whether there is a Kustomization, a chart, or a resource that deploys others.
    pub deploys: bool,
}

/// One place that names an image.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Use {
    #[serde(skip)]
    pub image: Reference,
    #[serde(flatten)]
    pub origin: Origin,
    pub rule: Rule,
    /// The repository that a node asks the mirror for, where `--strip-prefix` took its host off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<String>,
    /// The only architectures that its workload may be scheduled on.
    #[serde(rename = "arch", skip_serializing_if = "Option::is_none")]
    pub arches: Option<BTreeSet<Arch>>,
    /// What its container's `command`, probes and hooks run, each with its arguments.
    #[serde(skip)]
    pub commands: Vec<ContainerCommand>,
    /// Whether the image may never be pulled, as when its part of a chart is switched off or Compose builds
    /// it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

impl Use {
    pub fn runs_on(&self, arch: Arch) -> bool {
        self.arches.as_ref().is_none_or(|arches| arches.contains(&arch))
    }
}

/// Text that stands where an image belongs and is not a valid reference, often because it has a variable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unresolved {
    #[serde(flatten)]
    pub origin: Origin,
    pub text: String,
    pub message: String,
    pub hint: String,
}

impl Unresolved {
    fn new(text: &str, origin: Origin, cause: Error) -> Self {
        let shown = excerpt(words::without_password(text), 200);
        let (message, hint) = match template::first_variable(text) {
            Some(name) => (
                format!("the image `{shown}` is unresolved"),
                format!("render the manifest first, or give --set {}=VALUE", excerpt(name, 60)),
            ),
            None if text.is_empty() => {
                ("this container's image is empty".into(), "set the value that it is made from".into())
            }
            None => (cause.message, cause.hint.unwrap_or_default()),
        };
        Self { origin, text: shown, message, hint }
    }

    pub fn error(&self) -> Error {
        Error::failed(&self.message).at(self.origin.clone()).hint(&self.hint)
    }
}

/// Something that the user should know about a scan, and that does not make it fail.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    /// A short code for the kind of warning, such as `latest-tag`.
    pub reason: &'static str,
    /// The image or file that it is about.
    pub name: String,
    pub origin: Origin,
    pub message: String,
}

impl std::fmt::Display for Warning {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}: {}", self.origin, self.message)
    }
}

impl Options {
    /// The image that a manifest's text stands for, and [`Use::written`].
    pub fn image_of(&self, text: &str) -> Result<(Reference, Option<String>)> {
        let stripped = self.strip_prefixes.iter().filter_map(|prefix| below(text, prefix));
        let stripped = stripped.min_by_key(|rest| rest.len());
        let image = stripped.map_or_else(|| text.to_owned(), upstream_name).parse()?;
        Ok((image, stripped.map(|rest| words::split(rest).0.to_owned())))
    }
}

impl Scan {
    pub(super) fn of(scanner: Scanner<'_>) -> Self {
        let Scanner { options, mentions, warnings, facts, charts, deploys, .. } = scanner;
        let has_met_chart = !charts.is_empty();
        let mut scan = Self { warnings, facts, charts, has_met_chart, deploys, ..Self::default() };
        for mention in mentions {
            scan.add(mention, options);
        }
        sort(&mut scan.uses);

        for uses in scan.uses.chunk_by(|left, right| left.image == right.image) {
            let Some(first) = uses.iter().find(|used| !used.optional) else { continue };
            if first.image.digest.is_none() && first.image.tag.as_deref() == Some("latest") {
                scan.warnings.push(Warning {
                    reason: "latest-tag",
                    name: first.image.to_string(),
                    origin: first.origin.clone(),
                    message: format!("{} has no fixed tag, so its meaning can change", first.image),
                });
            }
        }
        scan.settle();
        scan
    }

    fn add(&mut self, mention: Mention, options: &Options) {
        let Mention { text, origin, rule, arches, commands, optional, .. } = mention;
        match options.image_of(&text) {
            Ok((image, written)) => {
                self.uses.push(Use { image, origin, rule, written, arches, commands, optional });
            }
            Err(cause) => {
                let unresolved = Unresolved::new(&text, origin, cause);
                if optional {
                    let Unresolved { origin, text: name, message, .. } = unresolved;
                    self.warnings.push(Warning { reason: "unresolved", name, origin, message });
                } else {
                    self.unresolved.push(unresolved);
                }
            }
        }
    }

    /// Fails if the scan found no image at all.
    pub fn expect_images(&self) -> Result<()> {
        if !self.uses.is_empty() {
            return Ok(());
        }
        Err(match self.unresolved.first() {
            Some(first) => {
                let texts: BTreeSet<&str> = self.unresolved.iter().map(|image| image.text.as_str()).collect();
                let texts = some_of(&Vec::from_iter(texts), 10);
                first.origin.invalid(format!("every image is unresolved: {texts}")).hint(&first.hint)
            }
            None => Error::invalid("the manifests name no image")
                .hint("check the path; for a custom resource, say where its image is with --rules"),
        })
    }

    /// Drops what was found in the files for which `replaced` is true. Images in comments stay, since a
    /// render has none.
    pub fn forget(&mut self, mut replaced: impl FnMut(&str) -> bool) {
        self.uses.retain(|used| used.rule == Rule::Comment || !replaced(&used.origin.file));
        self.unresolved.retain(|image| !replaced(&image.origin.file));
        self.warnings.retain(|warning| !replaced(&warning.origin.file));
        self.facts.retain(|(_, origin)| !replaced(&origin.file));
        self.charts.retain(|(_, origin)| !replaced(&origin.file));
    }

    /// Merges another scan's results into this one.
    pub fn absorb(&mut self, other: Self) {
        self.uses.extend(other.uses);
        self.unresolved.extend(other.unresolved);
        self.warnings.extend(other.warnings);
        self.facts.extend(other.facts);
        self.charts.extend(other.charts);
        self.has_met_chart |= other.has_met_chart;
        self.deploys |= other.deploys;
        self.settle();
    }

    /// Adds the images that operators start, each with the place of its operator. They are needed on each
    /// architecture that `only` leaves, wherever the operator itself runs.
    pub fn add_started<'a>(
        &mut self,
        started: impl IntoIterator<Item = (&'a Reference, &'a Origin)>,
        only: Option<&BTreeSet<Arch>>,
    ) {
        for (image, origin) in started {
            self.uses.push(Use {
                image: image.clone(),
                origin: origin.clone(),
                rule: Rule::Operator,
                written: None,
                arches: only.cloned(),
                commands: Vec::new(),
                optional: false,
            });
        }
        sort(&mut self.uses);
    }

    /// Sorts the results, and drops duplicates.
    fn settle(&mut self) {
        sort(&mut self.uses);
        sort(&mut self.unresolved);
        sort(&mut self.warnings);
    }

    /// Names the charts whose values were read in place of a render, for a message. `None` if there are none.
    pub fn unrendered(&self) -> Option<String> {
        let names = Vec::from_iter(self.charts.iter().map(|(name, _)| name));
        (!names.is_empty()).then(|| some_of(&names, 5))
    }

    /// Each image by its fully qualified name, with its uses.
    pub fn images(&self) -> BTreeMap<String, &[Use]> {
        let groups = self.uses.chunk_by(|left, right| left.image == right.image);
        groups.map(|uses| (uses[0].image.to_string(), uses)).collect()
    }

    /// Lines for the user: the warnings, and the charts that were not rendered.
    pub fn remarks(&self) -> Vec<String> {
        let mut lines: Vec<String> = self.warnings.iter().map(Warning::to_string).collect();
        if let Some(charts) = self.unrendered() {
            lines.push(format!(
                "only the values and annotations of {charts} were read, which is not a full render; for that, use `scan --render`"
            ));
        }
        lines
    }
}

fn sort<T: Ord>(items: &mut Vec<T>) {
    items.sort();
    items.dedup();
}

/// What follows `prefix/` in a reference.
fn below<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let prefix = prefix.split_once("://").map_or(prefix, |(_, rest)| rest).trim_end_matches('/');
    let (head, rest) = text.split_at_checked(prefix.len())?;
    rest.strip_prefix('/').filter(|_| head.eq_ignore_ascii_case(prefix))
}

/// Undoes the mirror's spelling of a port: `host_5000/app` came from `host:5000/app`.
fn upstream_name(written: &str) -> String {
    let ported = written.split_once('/').and_then(|(first, path)| {
        let (host, port) = first.rsplit_once('_')?;
        Some(format!("{host}:{}/{path}", port.parse::<u16>().ok()?))
    });
    ported.unwrap_or_else(|| written.to_owned())
}

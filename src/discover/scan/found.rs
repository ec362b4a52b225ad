//! The form in which the lock file keeps an image that was found in a rendered or built Kubernetes resource.
//!
//! Rendering a chart takes Helm and often the network, so `download` does it and notes each image as a
//! [`Found`]. A later *scan*, which is the search for images in the user's manifests, *recalls* them as if it
//! had read them itself. The same goes for *facts*, which are what a resource says about operators: its
//! roles, its service account and the like.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize, Serializer};

use super::lines::LineOrigins;
use super::walk::Walk;
use super::{Fact, Mention, Rule, Scanner, words};
use crate::model::command::ContainerCommand;
use crate::model::platform::Arch;
use crate::util::error::Origin;
use crate::util::yaml::Node;

const NOT_RENDERED: &str = "not-rendered";

/// An image in an applied or rendered resource, in the form that a lock keeps.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Found {
    /// The image as it is written, which may not be a valid reference.
    #[serde(rename = "ref")]
    pub text: String,
    pub rule: Rule,
    #[serde(default, rename = "arch", skip_serializing_if = "Option::is_none")]
    arches: Option<BTreeSet<Arch>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    optional: bool,
    /// Its line, if it was read straight from one of the user's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The commands that its container runs. A lock keeps only their programs: see [`Found::for_lock`].
    #[serde(default, skip_serializing_if = "Vec::is_empty", serialize_with = "write_commands")]
    commands: Vec<ContainerCommand>,
}

impl Found {
    /// Whether the resource may never pull it.
    pub fn is_optional(&self) -> bool {
        self.optional
    }

    /// A copy without the parts that a lock does not keep, so that it compares equal to one read from a lock.
    /// Of its commands, which may hold a secret, only the names of the programs stay.
    pub fn for_lock(&self) -> Self {
        let image_name = words::split(&self.text).0.rsplit('/').next().unwrap_or_default();
        let commands = self.commands.iter().flat_map(|command| command.without_secrets(image_name));
        Self { commands: Vec::from_iter(BTreeSet::from_iter(commands)), ..self.clone() }
    }

    /// A copy with no commands at all, for an image that was found in a Secret.
    pub fn without_commands(&self) -> Self {
        Self { commands: Vec::new(), ..self.clone() }
    }
}

/// Writes no command as the manifest has it, even if [`Found::for_lock`] was not called.
fn write_commands<S: Serializer>(commands: &[ContainerCommand], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(Vec::from_iter(commands.iter().filter(|command| !command.is_verbatim)))
}

/// What a scan sees in one document.
#[derive(Clone, Debug, Default)]
pub struct Sighting {
    pub images: Vec<Found>,
    pub facts: Vec<Fact>,
}

impl Sighting {
    /// Puts the document's facts into the namespace that it is applied in.
    #[must_use]
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        for fact in &mut self.facts {
            fact.move_to(namespace);
        }
        self
    }
}

impl Scanner<'_> {
    /// Scans one document. `text` is the content of its file, and is given only if its line
    /// numbers refer to it.
    pub fn found_in(&self, document: &Node, text: Option<&str>) -> Sighting {
        let places = LineOrigins::of("", text.unwrap_or_default());
        let mut own = self.fresh();
        Walk::new(&mut own, &places, None).document(document, is_test(document));
        own.into_sighting(text.is_some())
    }

    /// Whether it has read a template or a chart of which a part was left out.
    pub fn has_left_out_a_part(&self) -> bool {
        self.warnings.iter().any(|warning| warning.reason == NOT_RENDERED)
    }

    /// Whether it has read anything that is followed, built or rendered.
    pub fn has_met_a_deployment(&self) -> bool {
        self.deploys
    }

    /// Ends the scan of one file or document, and returns what it saw in the form that a lock keeps.
    pub fn into_sighting(self, with_lines: bool) -> Sighting {
        let unsure =
            self.warnings.into_iter().filter(|warning| warning.reason != NOT_RENDERED).map(|warning| {
                Mention { optional: true, ..Mention::new(warning.name, warning.origin, Rule::Field) }
            });
        let found = self.mentions.into_iter().chain(unsure).map(|mention| Found {
            text: words::without_password(&mention.text).to_owned(),
            rule: mention.rule,
            arches: mention.arches,
            optional: mention.optional,
            line: with_lines.then_some(mention.origin.line),
            commands: mention.commands,
        });
        Sighting { images: found.collect(), facts: self.facts.into_iter().map(|(fact, _)| fact).collect() }
    }

    /// Adds a fact that was found earlier.
    pub fn recall_fact(&mut self, fact: &Fact, origin: &Origin) {
        self.facts.push((fact.clone(), origin.clone()));
    }

    /// Adds an image that was found earlier. It is reported in the file of `origin`, at its own line if it
    /// has one.
    pub fn recall(&mut self, found: &Found, origin: &Origin) {
        let Found { text, rule, arches, optional, line, commands } = found.clone();
        let origin = Origin::new(origin.file.clone(), line.unwrap_or(origin.line));
        self.mentions.push(Mention { arches, optional, commands, ..Mention::new(text, origin, rule) });
    }
}

/// Whether a resource is a hook that only `helm test` starts.
fn is_test(document: &Node) -> bool {
    let hooks = document.at("metadata.annotations").text_at("helm.sh/hook");
    hooks.is_some_and(|hooks| hooks.split(',').all(|hook| hook.trim().starts_with("test")))
}

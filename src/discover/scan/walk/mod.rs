//! Walks one YAML document in search of images. It knows the common shapes of Kubernetes resources, and
//! nothing of any product.
//!
//! On the way down it keeps track of what the keys say about the values below them: how likely those are to
//! be images, which architectures their pod may run on, and whether their part is switched off and so
//! *optional*. `values.rs` then judges each plain value, and adds a *mention* to the scanner for each that
//! seems to be an image.

mod values;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::lines::LineOrigins;
use super::parts::{ChartDefaults, Field};
use super::words::ImageHint;
use super::{Fact, Rule, Scanner, pod, split, template, words};
use crate::model::platform::Arch;
use crate::util::yaml::{Node, Value};

/// Keys whose text is prose, and is skipped. A map under one is still read, since it may be a component of
/// that name.
const PROSE: [&str; 3] = ["description", "message", "summary"];
/// Keys under which nothing is ever pulled: schemas, selectors, lists of banned images and fields that the
/// cluster writes.
const SILENT: [&str; 10] = [
    "blockedImages",
    "openAPIV3Schema",
    "labels",
    "matchLabels",
    "nodeSelector",
    "tolerations",
    "managedFields",
    "ownerReferences",
    "imagePullSecrets",
    "pullSecrets",
];

/// The kinds whose containers are run as they are written. Those of another kind may be a policy's patterns.
const WORKLOADS: [&str; 8] = [
    "Pod",
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "ReplicationController",
    "Job",
    "CronJob",
];

/// What a walk knows about a node from the nodes above it.
#[derive(Clone, Copy)]
struct Surroundings<'a> {
    key: &'a str,
    hint: ImageHint,
    rule: Rule,
    arches: Option<&'a BTreeSet<Arch>>,
    /// The container or Compose service that the node is a direct field of.
    container: Option<&'a Node>,
    optional: bool,
    /// Set inside a file that is embedded in a value. It holds the number of the line before the value, and
    /// whether the embedded file's lines match the outer file's one for one.
    embedded: Option<(u32, bool)>,
}

/// A walk through one document, which adds the images that it finds to a scanner.
pub struct Walk<'a, 'o> {
    scanner: &'a mut Scanner<'o>,
    places: &'a LineOrigins<'a>,
    /// Set for a chart's values.
    chart: Option<&'a ChartDefaults>,
    /// The addresses of the nodes that a user's rule has matched, which the walk skips.
    claimed: HashSet<*const Node>,
    /// Whether the document is one of [`WORKLOADS`].
    is_workload: bool,
}

impl<'a, 'o> Walk<'a, 'o> {
    pub fn new(
        scanner: &'a mut Scanner<'o>,
        places: &'a LineOrigins<'a>,
        chart: Option<&'a ChartDefaults>,
    ) -> Self {
        Self { scanner, places, chart, claimed: HashSet::new(), is_workload: false }
    }

    pub fn document(&mut self, document: &Node, optional: bool) {
        self.is_workload = document.text_at("kind").is_some_and(|kind| WORKLOADS.contains(&kind));
        let hint = ImageHint::None;
        let rule = Rule::Field;
        self.node(
            document,
            Surroundings { key: "", hint, rule, arches: None, container: None, optional, embedded: None },
        );
    }

    fn is_claimed(&self, node: &Node) -> bool {
        self.claimed.contains(&std::ptr::from_ref(node))
    }

    fn node(&mut self, node: &Node, place: Surroundings<'_>) {
        if self.is_claimed(node) {
            return;
        }
        match &node.value {
            Value::Null => {}
            Value::Text(text) => self.field(Field { key: place.key, text, line: node.line }, place),
            Value::List(items) => self.list(items, HashMap::new(), place),
            Value::Map(_) => match node.text_at("kind").filter(|_| place.key.is_empty() || is_resource(node))
            {
                Some(kind) => self.resource(node, kind, place),
                None => self.map(node, place),
            },
        }
    }

    fn resource(&mut self, resource: &Node, kind: &str, place: Surroundings<'_>) {
        for (node, image) in self.scanner.rules.apply(kind, resource) {
            self.claimed.insert(node);
            if let Some(image) = image {
                self.add(&image, node.line, Surroundings { rule: Rule::Custom, ..place });
            }
        }
        self.note_fact(resource, place);
        let name = resource.get("metadata").and_then(|metadata| metadata.text_at("name")).unwrap_or_default();
        let place =
            Surroundings { key: "", hint: ImageHint::None, rule: Rule::Field, container: None, ..place };
        match kind {
            "CustomResourceDefinition" | "Secret" | "Role" | "ClusterRole" | "Event" => {}
            "ConfigMap" => {
                let hint = ImageHint::of_key(name).min(ImageHint::Near);
                if let Some(data) = resource.get("data").filter(|data| !self.is_claimed(data)) {
                    self.map(data, Surroundings { key: "data", hint, rule: Rule::ConfigMap, ..place });
                }
            }
            _ if (self.scanner.signs.in_resource)(resource) => {
                let first = self.scanner.mentions.len();
                self.map(resource, place);
                // An image with no tag is optional here, since the chart that is deployed supplies the tag.
                let own = self.scanner.mentions[first..].iter_mut();
                for mention in own {
                    mention.optional |= split(&mention.text).0 == mention.text;
                }
            }
            _ => self.map(resource, place),
        }
    }

    /// Notes what a resource says about operators, unless the resource may never be applied.
    fn note_fact(&mut self, resource: &Node, place: Surroundings<'_>) {
        let is_applied = !place.optional && place.embedded.is_none() && self.chart.is_none();
        if !is_applied || (self.scanner.signs.in_resource)(resource) {
            return;
        }
        let variables = &self.scanner.options.variables;
        let fill = |text: &str| words::without_password(&template::fill(text, variables)).to_owned();
        for fact in Fact::of(resource, fill, self.scanner.signs.in_resource)
            .into_iter()
            .chain(self.scanner.rules.settings(resource, fill))
        {
            self.scanner.facts.push((fact, self.places.origin(resource.line)));
        }
    }

    fn map(&mut self, map: &Node, place: Surroundings<'_>) {
        let service = place.rule == Rule::Compose;
        let own_arches = if service { platform(map) } else { pod::arches(map) };
        let switched_off =
            place.rule == Rule::Field && !place.key.is_empty() && map.text_at("enabled") == Some("false");
        let here = Surroundings {
            arches: own_arches.as_ref().or(place.arches),
            container: (service || is_container(place.key, map)).then_some(map),
            optional: place.optional || switched_off || (service && map.get("build").is_some()),
            ..place
        };
        let mut fields = Vec::new();
        for (key, child) in map.entries() {
            let key = key.as_str();
            if SILENT.contains(&key)
                || (PROSE.contains(&key) && child.entries().is_empty())
                || (key == "status" && matches!(place.key, "" | "items") && self.chart.is_none())
                || self.is_claimed(child)
            {
                continue;
            }
            if let Value::Null | Value::Text(_) = child.value {
                fields.push(Field { key, text: child.text().unwrap_or_default(), line: child.line });
                continue;
            }
            let rule = match key {
                "env" | "environment" => Rule::Env,
                "args" | "command" | "extraArgs" | "arguments" => Rule::Argument,
                "annotations" | "podAnnotations" => Rule::Annotation,
                "image" if child.get("reference").is_some() => Rule::ImageVolume,
                _ if service => Rule::Field,
                _ => place.rule,
            };
            // A node selector limits its own pod, and not the pods that an operator in that pod starts.
            let same_pod = is_container_key(key) || matches!(key, "image" | "volumes");
            let inherited = if place.hint >= ImageHint::Named && place.key.ends_with(['s', 'S']) {
                ImageHint::Named
            } else {
                ImageHint::None
            };
            let hint = ImageHint::of_key(key).max(inherited);
            let below = Surroundings {
                key,
                hint,
                rule,
                arches: here.arches.filter(|_| same_pod),
                container: None,
                ..here
            };
            let compose =
                key == "services" && place.key.is_empty() && self.chart.is_none() && !is_resource(map);
            if compose && child.items().is_empty() {
                let services = child.entries().iter();
                for (_, service) in services {
                    self.node(service, Surroundings { rule: Rule::Compose, ..below });
                }
            } else if rule == Rule::Argument && !child.items().is_empty() {
                self.list(child.items(), pod::variables(map), below);
            } else {
                self.node(child, below);
            }
        }
        self.fields(&fields, here);
    }

    /// Walks a list, reading flags and `name`/`value` items as named values. As in Kubernetes, `$(NAME)` is
    /// replaced by one of the container's `variables` or by an earlier item.
    fn list<'n>(&mut self, items: &'n [Node], mut variables: pod::Variables<'n>, place: Surroundings<'_>) {
        let mut named: Vec<(&str, Cow<'_, str>, u32)> = Vec::new();
        let mut flag = "";
        for item in items {
            if self.is_claimed(item) {
                flag = "";
                continue;
            }
            let value = item.get("value").or_else(|| item.get("default"));
            match (item.text(), item.text_at("name"), value) {
                (Some(text), ..) if matches!(place.rule, Rule::Argument | Rule::Env) => {
                    let pair = text.split_once('=').filter(|(key, _)| !key.contains(char::is_whitespace));
                    let (key, value) = pair.unwrap_or((flag, text));
                    flag = if pair.is_none() && text.starts_with('-') && !text.contains(' ') {
                        text
                    } else {
                        ""
                    };
                    // The container's own variables are read where they are set.
                    if !(value.starts_with("$(") && value.ends_with(')') && !value.contains(['/', ':', ' ']))
                    {
                        named.push((key, pod::expand(value, &variables), item.line));
                    }
                }
                (_, Some(name), Some(node @ Node { value: Value::Text(text), line, .. }))
                    if !self.is_claimed(node) && item.get("image").is_none() =>
                {
                    let text = pod::expand(text, &variables);
                    variables.insert(name, text.clone());
                    named.push((name, text, *line));
                }
                _ => self.node(item, place),
            }
        }
        let fields: Vec<Field<'_>> =
            named.iter().map(|(key, text, line)| Field { key, text, line: *line }).collect();
        self.fields(&fields, Surroundings { hint: place.hint.min(ImageHint::Near), ..place });
    }
}

fn is_resource(node: &Node) -> bool {
    node.get("apiVersion").is_some() && node.get("kind").is_some()
}

fn is_container_key(key: &str) -> bool {
    key.ends_with("ontainers") || key.ends_with("ontainer") || matches!(key, "sidecars" | "steps" | "script")
}

fn is_container(key: &str, map: &Node) -> bool {
    let telling = ["imagePullPolicy", "command", "args", "volumeMounts"];
    map.get("image").is_some() && (is_container_key(key) || telling.iter().any(|key| map.get(key).is_some()))
}

/// The architecture that a Compose service asks for.
fn platform(service: &Node) -> Option<BTreeSet<Arch>> {
    Some([service.text_at("platform")?.parse().ok()?].into())
}

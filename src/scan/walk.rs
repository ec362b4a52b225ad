//! Walks one document, knowing Kubernetes' common shapes and nothing of any product.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::lines::Places;
use super::parts::{self, Defaults, Field};
use super::words::{self, Hint};
use super::{Mention, Rule, Scanner, pod, template};
use crate::platform::Arch;
use crate::yaml::{self, Duplicates, Node, Value};

/// Keys under which nothing is ever pulled: prose, schemas, selectors and what the cluster wrote.
const SILENT: [&str; 12] = [
    "description",
    "message",
    "summary",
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

/// What the nodes above say of a node.
#[derive(Clone, Copy)]
struct Place<'a> {
    key: &'a str,
    hint: Hint,
    rule: Rule,
    arches: Option<&'a BTreeSet<Arch>>,
    /// The container, or Compose service, whose own field it is.
    container: Option<&'a Node>,
    optional: bool,
    /// Inside a file that is itself a value: the line before its first, and whether its lines count.
    embedded: Option<(u32, bool)>,
}

pub struct Walk<'a, 'o> {
    scanner: &'a mut Scanner<'o>,
    places: &'a Places<'a>,
    /// Set for a chart's values.
    chart: Option<&'a Defaults>,
    /// The values that a user's rule has dealt with.
    claimed: HashSet<*const Node>,
}

impl<'a, 'o> Walk<'a, 'o> {
    pub fn new(scanner: &'a mut Scanner<'o>, places: &'a Places<'a>, chart: Option<&'a Defaults>) -> Self {
        Self { scanner, places, chart, claimed: HashSet::new() }
    }

    pub fn document(&mut self, document: &Node, optional: bool) {
        let (hint, rule) = (Hint::None, Rule::Field);
        self.node(
            document,
            Place { key: "", hint, rule, arches: None, container: None, optional, embedded: None },
        );
    }

    fn node(&mut self, node: &Node, place: Place<'_>) {
        if self.claimed.contains(&std::ptr::from_ref(node)) {
            return;
        }
        match &node.value {
            Value::Null => {}
            Value::Text(text) => self.field(Field { key: place.key, text, line: node.line }, place),
            Value::List(items) => self.list(items, place),
            Value::Map(_) => match node.text_at("kind").filter(|_| place.key.is_empty() || is_resource(node))
            {
                Some(kind) => self.resource(node, kind, place),
                None => self.map(node, place),
            },
        }
    }

    fn resource(&mut self, resource: &Node, kind: &str, place: Place<'_>) {
        for (node, image) in self.scanner.rules.apply(kind, resource) {
            self.claimed.insert(node);
            if let Some(image) = image {
                self.add(&image, node.line, Place { rule: Rule::Custom, ..place });
            }
        }
        let name = resource.get("metadata").and_then(|metadata| metadata.text_at("name")).unwrap_or_default();
        let place = Place { key: "", hint: Hint::None, rule: Rule::Field, container: None, ..place };
        match kind {
            "CustomResourceDefinition" | "Secret" | "Role" | "ClusterRole" | "Event" => {}
            "ConfigMap" => {
                let hint = Hint::of_key(name).min(Hint::Near);
                if let Some(data) = resource.get("data") {
                    self.map(data, Place { key: "data", hint, rule: Rule::ConfigMap, ..place });
                }
            }
            _ => self.map(resource, place),
        }
    }

    fn map(&mut self, map: &Node, place: Place<'_>) {
        let service = place.rule == Rule::Compose;
        let own_arches = if service { platform(map) } else { pod::arches(map) };
        let switched_off =
            place.rule == Rule::Field && !place.key.is_empty() && map.text_at("enabled") == Some("false");
        let here = Place {
            arches: own_arches.as_ref().or(place.arches),
            container: (service || is_container(place.key, map)).then_some(map),
            optional: place.optional || switched_off || (service && map.get("build").is_some()),
            ..place
        };
        let mut fields = Vec::new();
        for (key, child) in map.entries() {
            let key = key.as_str();
            if SILENT.contains(&key)
                || (key == "status" && matches!(place.key, "" | "items"))
                || self.claimed.contains(&std::ptr::from_ref(child))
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
            // A selector binds its own pod, and not the pods that an operator in it starts.
            let same_pod = is_container_key(key) || matches!(key, "image" | "volumes");
            let inherited = if place.hint >= Hint::Named && place.key.ends_with(['s', 'S']) {
                Hint::Named
            } else {
                Hint::None
            };
            let hint = Hint::of_key(key).max(inherited);
            let below =
                Place { key, hint, rule, arches: here.arches.filter(|_| same_pod), container: None, ..here };
            if key == "services" && place.key.is_empty() && self.chart.is_none() && !is_resource(map) {
                let services = child.entries().iter();
                services.for_each(|(_, service)| self.node(service, Place { rule: Rule::Compose, ..below }));
            } else {
                self.node(child, below);
            }
        }
        self.fields(&fields, here);
    }

    fn list(&mut self, items: &[Node], place: Place<'_>) {
        // Kubernetes replaces `$(NAME)` by a variable that stands earlier.
        let mut earlier: HashMap<&str, Cow<'_, str>> = HashMap::new();
        let mut named: Vec<(&str, Cow<'_, str>, u32)> = Vec::new();
        let mut flag = "";
        for item in items {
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
                        named.push((key, value.into(), item.line));
                    }
                }
                (_, Some(name), Some(node @ Node { value: Value::Text(text), line }))
                    if !self.claimed.contains(&std::ptr::from_ref(node)) && item.get("image").is_none() =>
                {
                    let known =
                        |name: &str| earlier.get(name).map(|text| &**text).filter(|text| text.len() < 300);
                    let text = template::replace(text, known);
                    earlier.insert(name, text.clone());
                    named.push((name, text, *line));
                }
                _ => self.node(item, place),
            }
        }
        let fields: Vec<Field<'_>> =
            named.iter().map(|(key, text, line)| Field { key, text, line: *line }).collect();
        self.fields(&fields, Place { hint: place.hint.min(Hint::Near), ..place });
    }

    /// The plain values of one map, or the named values of one list.
    fn fields(&mut self, fields: &[Field<'_>], place: Place<'_>) {
        let none = Defaults::default();
        let literal_container = place.container.is_some() && self.chart.is_none();
        let joined =
            parts::join(fields, place.hint, self.chart.filter(|_| !literal_container).unwrap_or(&none));
        let taken: HashSet<usize> = joined.iter().flat_map(|image| image.fields.iter().copied()).collect();
        for image in joined {
            self.add(&image.text, image.line, Place { rule: Rule::Parts, ..place });
        }
        let patches_image = fields.iter().any(|field| field.key == "op")
            && fields.iter().any(|field| field.key == "path" && field.text.ends_with("/image"));
        for (_, field) in fields.iter().enumerate().filter(|(at, _)| !taken.contains(at)) {
            let own = match (field.key, place.rule) {
                ("value", _) if patches_image => Place { hint: Hint::Certain, ..place },
                ("image", Rule::Compose) | ("reference", Rule::ImageVolume) => {
                    Place { hint: Hint::Certain, ..place }
                }
                ("image", _)
                    if field.text.is_empty()
                        && literal_container
                        && place.key.ends_with("ontainers")
                        && place.embedded.is_none() =>
                {
                    self.add("", field.line, Place { rule: Rule::Container, ..place });
                    continue;
                }
                ("image", _) if place.container.is_some() => {
                    Place { hint: Hint::Certain, rule: Rule::Container, ..place }
                }
                ("image", Rule::Field) if is_bare_name(field.text) => {
                    self.bare_name(*field, place);
                    continue;
                }
                (key, rule) => Place {
                    hint: Hint::of_key(key).max(place.hint.min(Hint::Near)),
                    rule: if rule == Rule::Compose { Rule::Field } else { rule },
                    arches: place.arches.filter(|_| key == "image"),
                    container: None,
                    ..place
                },
            };
            self.field(*field, own);
        }
    }

    /// `image: nginx` is a container's image, or a disk's, or a picture's.
    fn bare_name(&mut self, field: Field<'_>, place: Place<'_>) {
        if self.chart.is_some() || place.key == "spec" {
            self.add(field.text, field.line, place);
        } else if place.embedded.is_none() {
            let message = format!("`image: {}` may be a container image; say so with --rules", field.text);
            self.scanner.warn("maybe-image", field.text, self.places.origin(field.line), message);
        }
    }

    fn field(&mut self, Field { key, text, line }: Field<'_>, place: Place<'_>) {
        let hint = place.hint;
        if hint < Hint::Named && (place.rule == Rule::Annotation || !text.contains(':')) {
            return;
        }
        let one_word = text.len() < 1000
            && !template::mask_expressions(text.trim())
                .contains(|c: char| c.is_whitespace() || ",=\"".contains(c));
        if one_word || hint == Hint::Certain {
            let text = template::fill(text.trim(), &self.scanner.options.variables);
            if words::is_image(&text, hint) {
                self.add(&text, line, place);
            }
            return;
        }
        let script = matches!(key, "script" | "source" | "run" | "command" | "args");
        if self.embedded(text, line, place) || (place.rule == Rule::Field && hint == Hint::None && !script) {
            return;
        }
        let mut literal = None;
        for (offset, row) in (0..).zip(text.lines()).filter(|(_, row)| row.contains([':', '/'])) {
            let row = template::fill(row, &self.scanner.options.variables);
            words::in_line(&row, hint, |image| {
                let literal = *literal.get_or_insert_with(|| self.is_literal(text, line, place));
                let optional = place.optional || template::first_variable(&image).is_some();
                self.add(&image, if literal { line + offset } else { line }, Place { optional, ..place });
            });
        }
    }

    /// Walks a value that is a YAML or JSON file itself, such as a pod template in a ConfigMap.
    fn embedded(&mut self, text: &str, line: u32, place: Place<'_>) -> bool {
        let file = text.trim_end().contains('\n') || text.starts_with(['{', '[']);
        if place.embedded.is_some() || !file || !words::speaks_of_images(text) {
            return false;
        }
        let Ok(documents) = yaml::documents(text, "", Duplicates::Keep).collect::<Result<Vec<_>, _>>() else {
            return false;
        };
        if documents.iter().any(|document| document.text().is_some()) {
            return false;
        }
        let embedded = Some((line.saturating_sub(1), self.is_literal(text, line, place)));
        for document in &documents {
            self.node(document, Place { key: "", hint: place.hint.min(Hint::Near), embedded, ..place });
        }
        true
    }

    fn is_literal(&self, text: &str, line: u32, place: Place<'_>) -> bool {
        place.embedded.is_none() && self.places.has_block(line, text)
    }

    fn add(&mut self, text: &str, line: u32, place: Place<'_>) {
        let text = template::fill(text.trim(), &self.scanner.options.variables).into_owned();
        let line = match place.embedded {
            Some((before, true)) => before + line,
            Some((before, false)) => before + 1,
            None => line,
        };
        // Whoever reads an embedded template fills it in, later.
        let optional =
            place.optional || (place.embedded.is_some() && template::first_variable(&text).is_some());
        let rule = if self.chart.is_some() { Rule::ChartValues } else { place.rule };
        self.scanner.mentions.push(Mention {
            arches: place.arches.cloned(),
            commands: place.container.map(pod::commands).unwrap_or_default(),
            optional,
            ..Mention::new(text, self.places.origin(line), rule)
        });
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

fn is_bare_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_lowercase())
        && !text.contains('/')
        && crate::reference::is_repository(text)
        && !words::is_file(text)
        && !matches!(text, "true" | "false" | "none")
}

/// The architecture that a Compose service asks for.
fn platform(service: &Node) -> Option<BTreeSet<Arch>> {
    Some([service.text_at("platform")?.parse().ok()?].into())
}

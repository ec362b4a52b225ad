//! Values that only the cluster knows, such as a variable from an encrypted Secret.
//!
//! stowage works out what Kubernetes manifests deploy from the files alone, and most such values have no
//! bearing on that. So each is replaced by a placeholder *word* such as `unknown0a1b2c3d4e`, which passes
//! through Kustomize, Helm and nested resources like any other text. It becomes a *problem*, which makes
//! `preflight` fail, only where it reaches an image or a *source* (a chart or repository that is fetched).
//!
//! An *attempt* is one try at working out what one Kubernetes resource deploys. A *step* has what was found
//! for that resource.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::attempt::{Attempt, AttemptResult};
use super::{Cause, Problem, Step};
use crate::discover::scan::{Fact, Found, Sighting};
use crate::model::digest::Digest;
use crate::model::reference::Reference;
use crate::util::sync::Shared;
use crate::util::yaml::{self, Node, Value};

const PREFIX: &str = "unknown";
const DIGITS: usize = 10;

/// A ConfigMap, a Secret or a resource whose content cannot be read from the files.
#[derive(Clone, Debug)]
pub struct HiddenInput {
    /// Such as `Secret apps/site`.
    pub title: String,
    /// A sentence that names the input, and says why it cannot be read.
    pub reason: String,
}

impl HiddenInput {
    /// The problem for a resource that needs the whole input.
    pub fn problem(&self) -> Problem {
        let hint = "put it among the `manifests:`; if it changes no image and no source, waive this";
        Problem::new(Cause::Unknown, &self.reason, hint).for_lack_of(&self.title)
    }
}

/// What an unknown value is if its hidden input does not set it.
#[derive(Clone, Debug, PartialEq)]
pub enum Guess {
    /// The input must set it, so there is nothing to go by.
    None,
    Text(String),
    /// The key that would hold it is left out.
    Unset,
}

/// What holds an unknown value.
#[derive(Clone, Debug)]
pub enum Holder {
    /// A variable of this name, which `--set` can give.
    Variable(String),
    /// This path in a chart's values.
    Value(String),
}

/// One value that a hidden input sets, or may set.
#[derive(Clone, Debug)]
pub struct UnknownValue {
    pub holder: Holder,
    pub input: HiddenInput,
    pub guess: Guess,
}

impl UnknownValue {
    pub fn name(&self) -> &str {
        let (Holder::Variable(name) | Holder::Value(name)) = &self.holder;
        name
    }

    /// The problem for a value that reaches an image or a source.
    pub fn problem(&self) -> Problem {
        self.problem_because("an image or a source depends on it")
    }

    /// Like [`UnknownValue::problem`], with another reason why the value matters.
    pub fn problem_because(&self, consequence: &str) -> Problem {
        let message =
            format!("{}, so the value of {} is not known, and {consequence}", self.input.reason, self.name());
        let hint = match &self.holder {
            Holder::Variable(name) => format!("give it with --set {name}=VALUE"),
            Holder::Value(_) => "list the images that it leads to by hand, and waive this".to_owned(),
        };
        Problem::new(Cause::Unknown, message, &hint).for_lack_of(&self.input.title)
    }
}

/// What takes the place of each word. `None` leaves out the key that holds the word.
pub type Replacements = BTreeMap<String, Option<String>>;

/// The unknown values met so far, by their words. A word is a hash of its value, so it does not matter which
/// attempt adds it, or whether that attempt is dropped.
#[derive(Default)]
pub struct Unknowns(Shared<BTreeMap<String, Arc<UnknownValue>>>);

impl Unknowns {
    /// Returns the word that stands for a value.
    pub fn word_for(&self, value: UnknownValue) -> String {
        let digest =
            Digest::of(format!("{} {} {:?}", value.name(), value.input.reason, value.guess).as_bytes());
        let word = format!("{PREFIX}{}", &digest.hex()[..DIGITS]);
        self.0.get().insert(word.clone(), Arc::new(value));
        word
    }

    /// The unknown values in a text, by their words.
    pub fn in_text(&self, text: &str) -> BTreeMap<String, Arc<UnknownValue>> {
        let all = self.0.get();
        let words = text.match_indices(PREFIX).filter_map(|(at, _)| text.get(at..at + PREFIX.len() + DIGITS));
        words.filter_map(|word| Some((word.to_owned(), all.get(word)?.clone()))).collect()
    }

    pub fn in_node(&self, node: &Node) -> BTreeMap<String, Arc<UnknownValue>> {
        let is_empty = self.0.get().is_empty();
        if is_empty { BTreeMap::new() } else { self.in_text(&node.to_yaml()) }
    }

    /// The text with each word replaced by its guess. A word that has no guess stays.
    pub fn guessed(&self, text: &str) -> String {
        replace_in_text(text, &guesses(&self.in_text(text)))
    }

    /// How many bytes [`Unknowns::guessed`] puts into a text.
    pub fn size_of_guesses(&self, text: &str) -> usize {
        let sizes = self.in_text(text).into_iter().map(|(word, value)| match &value.guess {
            Guess::Text(guess) => text.matches(&word).count().saturating_mul(guess.len()),
            Guess::None | Guess::Unset => 0,
        });
        sizes.fold(0, usize::saturating_add)
    }

    /// Like [`Unknowns::guessed`], but there is no guess for the text unless each word has one.
    pub fn guess_for(&self, text: &str) -> Guess {
        let guessed = self.guessed(text);
        if self.in_text(&guessed).is_empty() { Guess::Text(guessed) } else { Guess::None }
    }

    /// The text with each word written as `${name}`, for people to read.
    pub fn shown(&self, text: &str) -> String {
        let names = self
            .in_text(text)
            .into_iter()
            .map(|(word, value)| (word, Some(format!("${{{}}}", value.name()))));
        replace_in_text(text, &names.collect())
    }

    /// Turns each of a step's images and sources that has an unknown value in it into a problem.
    pub fn report_in(&self, step: &mut Step) {
        let mut reached = BTreeMap::new();
        for found in std::mem::take(&mut step.images) {
            let unknown = self.in_text(&found.text);
            if unknown.is_empty() {
                step.images.push(found);
            } else {
                step.line = found.line.filter(|_| step.line == 0).unwrap_or(step.line);
                reached.extend(unknown);
            }
        }
        for fact in std::mem::take(&mut step.facts) {
            let unknown = self.in_text(&image_fields(&fact).join(" "));
            step.facts.extend(unknown.is_empty().then_some(fact));
            reached.extend(unknown);
        }
        for need in std::mem::take(&mut step.needs) {
            let unknown = self.in_text(&need.source.to_string());
            step.needs.extend(unknown.is_empty().then_some(need));
            reached.extend(unknown);
        }
        for problem in reached.values().map(|value| value.problem()) {
            if !step.problems.contains(&problem) {
                step.problems.push(problem);
            }
        }
        for title in &mut step.chain {
            *title = self.shown(title);
        }
    }
}

/// Whether a text has the form of a word that stands for an unknown value.
pub fn is_word(text: &str) -> bool {
    let is_hash =
        |digits: &str| digits.len() == DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    text.strip_prefix(PREFIX).is_some_and(is_hash)
}

/// Whether a text has such a word in it.
pub fn has_word(text: &str) -> bool {
    text.match_indices(PREFIX).any(|(at, _)| text.get(at..at + PREFIX.len() + DIGITS).is_some_and(is_word))
}

/// Replaces each value by its guess, or by its own word if it has none.
pub fn guesses(values: &BTreeMap<String, Arc<UnknownValue>>) -> Replacements {
    let guess = |word: &String, value: &UnknownValue| match &value.guess {
        Guess::None => Some(word.clone()),
        Guess::Text(text) => Some(text.clone()),
        Guess::Unset => None,
    };
    values.iter().map(|(word, value)| (word.clone(), guess(word, value))).collect()
}

/// A word written as a variable. A scan takes a variable under a key such as `sidecarImage` for an image,
/// which it does not do with a bare word.
pub fn as_variable(word: &str) -> String {
    format!("${{{word}}}")
}

pub fn replace_in_text(text: &str, replacements: &Replacements) -> String {
    let mut text = text.to_owned();
    for (word, replacement) in replacements {
        text = text.replace(word, replacement.as_deref().unwrap_or_default());
    }
    text
}

/// Copies a node with its words replaced. What replaces a whole unquoted scalar is read as YAML, so that it
/// may be a boolean or a number. Returns `None` if the node itself is left out.
pub fn replace_in_node(node: &Node, replacements: &Replacements) -> Option<Node> {
    let value = match &node.value {
        Value::Null => Value::Null,
        Value::Text(text) => match replacements.get(text) {
            Some(None) => return None,
            Some(Some(whole)) if !node.quoted => {
                let read = yaml::first(whole, "").unwrap_or_else(|_| Node::string(whole));
                return Some(Node { line: node.line, ..read });
            }
            _ => Value::Text(replace_in_text(text, replacements)),
        },
        Value::List(items) => {
            Value::List(items.iter().filter_map(|item| replace_in_node(item, replacements)).collect())
        }
        Value::Map(entries) => {
            let mut kept = Vec::new();
            for (key, child) in entries {
                let mut key = key.clone();
                key.value = replace_in_text(&key.value, replacements);
                kept.extend(replace_in_node(child, replacements).map(|child| (key, child)));
            }
            Value::Map(kept)
        }
    };
    Some(Node { value, line: node.line, quoted: node.quoted })
}

/// Whether a cluster must pull this, as opposed to an optional image or a URL.
pub fn is_pulled(found: &Found) -> bool {
    !found.is_optional() && !found.text.contains("://")
}

/// The values in a custom resource from which an operator is likely to make an image's name.
pub fn image_fields(fact: &Fact) -> Vec<&str> {
    let Fact::Resource(resource) = fact else { return Vec::new() };
    let is_part = |path: &str| path.ends_with(".version") || path.to_lowercase().contains("image");
    let fields = resource.fields.iter().filter(|(path, _)| is_part(path));
    fields.flat_map(|(_, values)| values).map(String::as_str).filter(|value| !value.contains("://")).collect()
}

impl Attempt<'_> {
    /// Scans a resource. If an unknown value reaches one of its images, the result has that image twice: as
    /// it is guessed, and with the value's word, which [`Unknowns::report_in`] turns into a problem.
    pub fn sighting(&self, node: &Node, text: Option<&str>) -> Sighting {
        let unknowns = &self.shared.unknowns;
        let values = unknowns.in_node(node);
        if values.is_empty() {
            return self.scanner.found_in(node, text);
        }
        let scan = |replacements: Replacements| {
            self.scanner.found_in(&replace_in_node(node, &replacements).unwrap_or(Node::NULL), text)
        };
        let has_word = |found: &Found| !unknowns.in_text(&found.text).is_empty();
        let Sighting { images: with_words, facts } = self.scanner.found_in(node, text);
        let with_variables =
            scan(values.keys().map(|word| (word.clone(), Some(as_variable(word)))).collect());
        let mut sighting = scan(guesses(&values));
        let is_stated = |found: &Found| with_words.iter().any(|other| other.text == found.text);
        sighting.images.retain(|found| {
            !has_word(found) && (is_stated(found) || found.text.parse::<Reference>().is_ok())
        });
        sighting
            .facts
            .extend(facts.into_iter().filter(|fact| image_fields(fact).into_iter().any(self::has_word)));
        sighting.facts.extend(with_variables.facts.into_iter().filter(Fact::has_variable));
        let doubtful = with_words.into_iter().chain(with_variables.images);
        sighting.images.extend(doubtful.filter(|found| has_word(found) && is_pulled(found)));
        sighting.images.extend(self.images_of_unknown_containers(node));
        sighting
    }

    /// Reports each unknown value in a node that decides what is deployed, and returns the node with their
    /// guesses. Stops if one of them has no guess to go on with.
    pub fn settled(&mut self, node: &Node) -> AttemptResult<Node> {
        let values = self.shared.unknowns.in_node(node);
        for value in values.values() {
            self.note(value.problem());
        }
        let has_guess = |value: &UnknownValue| matches!(&value.guess, Guess::Text(text) if !text.is_empty());
        match values.values().find(|value| !has_guess(value)) {
            Some(value) => Err(value.problem().into()),
            None => Ok(replace_in_node(node, &guesses(&values)).unwrap_or(Node::NULL)),
        }
    }

    /// Copies a map, with [`Attempt::settled`] applied to the values of `keys`.
    pub fn with_settled(&mut self, map: &Node, keys: &[&str]) -> AttemptResult<Node> {
        let mut copy = map.clone();
        for key in keys {
            copy.set(key, self.settled(map.at(key))?);
        }
        Ok(copy)
    }
}

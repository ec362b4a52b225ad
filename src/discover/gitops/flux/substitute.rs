//! Fills `${name}` into resources as the `postBuild` of a Flux `Kustomization` does, since a variable may be
//! part of an image's name.
//!
//! The variables may come from a *hidden input*, which is a Secret or ConfigMap that cannot be read from the
//! files. Such a variable gets a placeholder *word* like `unknown0a1b2c3d4e` as its value, which is reported
//! only if it reaches an image or a source. The word's *guess* is what the value would be if the input did
//! not set it.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::expand::{self, MAX_VALUE};
use crate::discover::gitops::attempt::{AttemptResult, broken};
use crate::discover::gitops::data::{Contents, ENCRYPTED};
use crate::discover::gitops::unknowns::{Guess, HiddenInput, Holder, UnknownValue, Unknowns};
use crate::util::yaml::{self, Node};

const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";
const MAX_DEPTH: usize = 8;
/// The most bytes that all the expressions of one Kustomization may read and give.
const MAX_TOTAL: usize = 128 << 20;

/// The variables of one Kustomization's `postBuild`. One that a hidden input may set has a word for its value.
pub struct Variables<'a> {
    unknowns: &'a Unknowns,
    /// What `--set` gives. It takes the place of a hidden input, and loses to a readable one.
    given: &'a BTreeMap<String, String>,
    values: BTreeMap<String, String>,
    /// The last input whose keys are hidden, which may set any other name, and the guess for such a name.
    open_input: Option<(HiddenInput, Guess)>,
    /// Whether Flux substitutes anything for this Kustomization.
    pub applies: bool,
    /// The bytes that count towards [`MAX_TOTAL`]. One value over [`MAX_VALUE`] uses them all up.
    spent: Cell<usize>,
}

impl<'a> Variables<'a> {
    pub fn new(unknowns: &'a Unknowns, given: &'a BTreeMap<String, String>) -> Self {
        Self { unknowns, given, values: given.clone(), open_input: None, applies: true, spent: Cell::new(0) }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.open_input.is_none()
    }

    /// Stops if an expression has been left as it is written because of a limit on size.
    pub fn check_size(&self) -> AttemptResult {
        if self.spent.get() > MAX_TOTAL {
            return broken(
                "its variables make more text than the limit of 4 MiB for one `${…}`, or of 128 MiB for all",
            );
        }
        Ok(())
    }

    /// Counts a text against the limits, with the guesses that may later be put into it. `None` if it is over one.
    fn within_limits(&self, text: String) -> Option<String> {
        let size = text.len().saturating_add(self.unknowns.size_of_guesses(&text));
        self.spent.set(if size > MAX_VALUE { usize::MAX } else { self.spent.get().saturating_add(size) });
        (self.spent.get() <= MAX_TOTAL).then_some(text)
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.values.insert(name.to_owned(), value.replace('\n', ""));
    }

    /// Adds a ConfigMap or a Secret, which overrides those before it.
    pub fn add(&mut self, Contents { entries, has_other_keys, input }: Contents, optional: bool) {
        if has_other_keys {
            for (name, value) in std::mem::take(&mut self.values) {
                self.set(&name, &self.hidden(&name, &input, self.unknowns.guess_for(&value)));
            }
            // If every such input is optional, it is a fair guess that a name is not set at all.
            let is_required = !optional || matches!(self.open_input, Some((_, Guess::None)));
            let guess = if is_required { Guess::None } else { Guess::Text(String::new()) };
            self.open_input = Some((input.clone(), guess));
        }
        for (name, value) in entries {
            let value = value.filter(|value| !value.contains(ENCRYPTED));
            self.set(&name, &value.unwrap_or_else(|| self.hidden(&name, &input, Guess::None)));
        }
    }

    /// The value of a variable that `input` sets or may set: what `--set` gives, or else a word.
    fn hidden(&self, name: &str, input: &HiddenInput, guess: Guess) -> String {
        let unknown = UnknownValue { holder: Holder::Variable(name.to_owned()), input: input.clone(), guess };
        self.given.get(name).cloned().unwrap_or_else(|| self.unknowns.word_for(unknown))
    }

    fn value_of(&self, name: &str) -> String {
        let hidden =
            || self.open_input.as_ref().map(|(input, guess)| self.hidden(name, input, guess.clone()));
        self.values.get(name).cloned().or_else(hidden).unwrap_or_default()
    }

    /// Substitutes in each text of a resource, unless the resource opts out.
    pub fn fill(&self, resource: &mut Node) {
        let opts_out = |place| resource.at(place).text_at(OPT_OUT) == Some("disabled");
        if !self.applies || opts_out("metadata.labels") || opts_out("metadata.annotations") {
            return;
        }
        resource.each_text(&mut |node| {
            let Some(text) = node.text().filter(|text| text.contains("${")) else { return };
            // Flux works on YAML that it has written out anew, with quotes only where they must be.
            let was_plain = !text.contains(['\n', '\t'])
                && !text.contains(": ")
                && !text.contains(" #")
                && text.starts_with(|character: char| character == '$' || character.is_alphanumeric());
            let text = self.text(text, 0);
            let read = was_plain.then(|| yaml::first(&text, "").ok()).flatten();
            *node = Node { line: node.line, ..read.unwrap_or_else(|| Node::string(text)) };
        });
    }

    fn text(&self, mut rest: &str, depth: usize) -> String {
        let mut out = String::new();
        while let Some(index) = rest.find('$') {
            let (before, from) = rest.split_at(index);
            out += before;
            if !from.starts_with("${") {
                out.push('$');
                rest = from.strip_prefix("$$").unwrap_or(&from[1..]);
                continue;
            }
            let mut open = 0;
            let closes = |character: char| {
                open += i32::from(character == '{') - i32::from(character == '}');
                character == '}' && open == 0
            };
            let Some(end) = from.find(closes) else { return out + from };
            out += self.evaluate(&from[2..end], depth).as_deref().unwrap_or(&from[..=end]);
            rest = &from[end + 1..];
        }
        out + rest
    }

    /// Evaluates what stands between `${` and `}`. `None` means that the expression stays as it is written.
    fn evaluate(&self, expression: &str, depth: usize) -> Option<String> {
        let counted = expression.strip_prefix('#');
        let expression = counted.unwrap_or(expression);
        let is_in_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
        let operation = expression.trim_start_matches(is_in_name);
        let name = &expression[..expression.len() - operation.len()];
        if name.is_empty() || depth > MAX_DEPTH || self.spent.get() > MAX_TOTAL {
            return None;
        }
        let value = self.within_limits(self.value_of(name))?;
        let operation = self.within_limits(self.text(operation, depth + 1))?;
        let default = expand::default_in(&operation);
        let apply = |value: &str| match counted {
            Some(_) => Some(value.len().to_string()),
            None => self.within_limits(expand::apply(value, &operation)?),
        };
        let is_plain = counted.is_none() && operation.is_empty();
        let operands = if default.is_some() { value.clone() } else { format!("{value} {operation}") };
        let Some(unknown) = self.unknowns.in_text(&operands).into_values().next().filter(|_| !is_plain)
        else {
            return apply(&value);
        };
        // What an operation makes of an unknown value is another unknown value.
        let guessed = match self.unknowns.guess_for(&value) {
            Guess::Text(text) => Some(apply(&text)?),
            _ => default.map(str::to_owned),
        };
        let guess = guessed.map_or(Guess::None, |text| self.unknowns.guess_for(&text));
        Some(self.unknowns.word_for(UnknownValue { guess, ..UnknownValue::clone(&unknown) }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(text: &str) -> String {
        let values = [("tag", "v1.2.3"), ("on", "false"), ("quote", "\""), ("image", "a/b/c:1")];
        let values = values.map(|(name, value)| (name.into(), value.into())).into();
        let mut node = Node::list([Node::string(text)]);
        Variables::new(&Unknowns::default(), &values).fill(&mut node);
        node.items()[0].to_yaml().trim().to_owned()
    }

    #[test]
    fn each_form_gives_what_flux_gives() {
        for (written, value) in [
            ("app:${tag}", r#""app:v1.2.3""#),
            ("${on}", "false"),
            ("${quote}${on}${quote}", r#""false""#),
            ("${gone:=${tag}}", "v1.2.3"),
            ("a${gone}b", "ab"),
            ("${tag:1:3}-${tag#v}-${tag//./_}", "1.2-1.2.3-v1_2_3"),
            ("${tag%.*}-${tag%%.*}-${image##*/}", r#""v1.2-v1-c:1""#),
            ("${tag/#v/r}-${tag/%3/4}-${tag^}-${#tag}", "r1.2.3-v1.2.4-V1.2.3-6"),
            ("${tag%[0-9]}-${tag#[a-z]}-${tag%]9-0[}", "v1.2.3-1.2.3-v1.2."),
            ("${tag#*}-${tag#[!v]}-${tag#[^v]}-${tag#{v,w}}", "1.2.3-1.2.3-v1.2.3-v1.2.3"),
            (r"${image//\//-}", r#""a-b-c:1""#),
            ("$${tag} $tag $$${tag}", r#""${tag} $tag $v1.2.3""#),
        ] {
            assert_eq!(filled(written), value, "{written}");
        }
    }

    #[test]
    fn an_input_with_hidden_keys_may_override_a_default_and_an_earlier_value() {
        let unknowns = Unknowns::default();
        let given = [("given".to_owned(), "1".to_owned())].into();
        let mut variables = Variables::new(&unknowns, &given);
        variables.set("early", "v2");
        let input = HiddenInput { title: "Secret s".into(), reason: "Secret s is gone".into() };
        variables.add(Contents { entries: Vec::new(), has_other_keys: true, input }, false);
        variables.set("late", "3");
        let text = variables.text("${given} ${early#v} ${late} ${other:=4} ${bare}", 0);
        assert_eq!(unknowns.shown(&text), "1 ${early} 3 ${other} ${bare}");
        assert_eq!(unknowns.shown(&unknowns.guessed(&text)), "1 2 3 4 ${bare}");
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn text_without_a_brace_after_a_dollar_stays(text in "([a-c${}:=/é#]|tag){0,30}") {
            let after = filled(&text);
            assert!(text.contains("${") || after == Node::string(&text).to_yaml().trim());
        }
    }
}

//! Finds out which of its data a Go template computes with, as opposed to only printing it.
//!
//! Argo CD and the Flux Operator write resources as Go templates, which stowage fills in to learn what they
//! deploy. A value that only the cluster knows, such as one from an encrypted Secret, is carried along as a
//! placeholder *word* like `unknown0a1b2c3d4e`. It is reported if it turns up in an image's name.
//!
//! The word survives an *action*, the code between the template's delimiters, that only prints it. A
//! condition or a function uses the word up, so such a value must be reported before the template is filled
//! in.

use std::collections::HashSet;

use super::unknowns::has_word;

/// The functions that leave a word as it is.
const PRINTING: [&str; 7] = ["quote", "squote", "toYaml", "toJson", "toString", "indent", "nindent"];

/// The names that the actions of some templates mention.
#[derive(Default)]
pub struct TemplateUses {
    /// The last name of each field that a condition or a function gets, such as `env` for `.cluster.env`.
    computed: HashSet<String>,
    /// The names whose own fields are read, such as `cluster`.
    opened: HashSet<String>,
    /// Whether a condition or a function gets all of the data.
    computes_with_all: bool,
    /// The actions that have an unknown value written into them.
    with_words: Vec<String>,
}

impl TemplateUses {
    /// Adds the actions of a template. `data` is what it calls the whole of its data.
    pub fn add(&mut self, template: &str, (open, close): (&str, &str), data: &str) {
        for rest in template.split(open).skip(1) {
            let action = rest.split_once(close).map_or(rest, |(action, _)| action).trim_matches('-');
            self.add_action(action, data);
        }
    }

    /// Adds one action, or any other text that computes with the names in it.
    pub fn add_action(&mut self, action: &str, data: &str) {
        let is_in_term = |character: char| character.is_alphanumeric() || "_.$-".contains(character);
        let terms = action.split(|character| !is_in_term(character)).filter(|term| !term.is_empty());
        let terms =
            Vec::from_iter(terms.filter(|term| !PRINTING.contains(term) && term.parse::<u8>().is_err()));
        let computes = terms.len() > 1;
        for term in terms {
            let mut names = term.rsplit('.').map(str::to_owned);
            self.computed.extend(names.next().filter(|_| computes));
            self.opened.extend(names);
            // With a quoted text, as in `index . "env"`, that text is the name.
            self.computes_with_all |= computes && term == data && !action.contains('"');
        }
        self.with_words.extend(has_word(action).then(|| action.to_owned()));
    }

    /// Whether a condition or a function may get the value at this path of keys in the data.
    pub fn computes_with(&self, path: &[&str]) -> bool {
        let is_in = |names: &HashSet<String>, key: &str| {
            key.rsplit(['.', '/']).next().is_some_and(|name| names.contains(name))
        };
        self.computes_with_all
            || path.iter().any(|key| is_in(&self.computed, key))
            || path.last().is_some_and(|key| is_in(&self.opened, key))
    }

    /// The actions that have an unknown value written into them, as one text.
    pub fn actions_with_words(&self) -> String {
        self.with_words.join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_action_that_prints_a_value_does_not_compute_with_it() {
        for (template, computes) in [
            ("<< inputs.site.env >> <<- inputs.site.env | toYaml | nindent 4 ->>", false),
            (r#"<< if eq inputs.site.name "env-a" >>"#, false),
            ("<< if inputs.site.env >>", true),
            ("<< inputs.site.env | upper >>", true),
            ("<< $a := inputs.site.env >>", true),
            ("<< range inputs.site >>", true),
            ("<< range inputs >>", true),
            (r#"<< dig "site" "env" "" inputs >>"#, true),
            ("<< inputs.site.env.tag >>", true),
        ] {
            let mut uses = TemplateUses::default();
            uses.add(template, ("<<", ">>"), "inputs");
            assert_eq!(uses.computes_with(&["site", "env"]), computes, "{template}");
        }
    }
}

//! Fills in `${name}` as Flux's `postBuild` does.

use std::collections::{BTreeMap, BTreeSet};

use crate::util::yaml::{self, Node};

const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";
const MAX_DEPTH: usize = 8;

/// The variables of one Kustomization's `postBuild`.
pub struct Variables {
    pub values: BTreeMap<String, String>,
    /// Whether Flux substitutes anything for this Kustomization.
    pub applies: bool,
    /// Whether every ConfigMap and Secret was read, so that a name missing from `values` is unset in the
    /// cluster too.
    pub complete: bool,
    /// The names that were used and whose values are not known. Those with no default stay as they are
    /// written.
    pub lacking: BTreeSet<String>,
}

impl Variables {
    /// Substitutes in each text of a resource, unless the resource opts out.
    pub fn fill(&mut self, resource: &mut Node) {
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

    fn text(&mut self, mut rest: &str, depth: usize) -> String {
        let mut out = String::new();
        while let Some(index) = rest.find("${") {
            let (before, from) = rest.split_at(index);
            if let Some(before) = before.strip_suffix('$') {
                out.extend([before, "${"]);
                rest = &from[2..];
                continue;
            }
            let mut open = 0;
            let closes = |character: char| {
                open += i32::from(character == '{') - i32::from(character == '}');
                character == '}' && open == 0
            };
            let Some(end) = from.find(closes) else { break };
            out.extend([before, self.value(&from[2..end], depth).as_deref().unwrap_or(&from[..=end])]);
            rest = &from[end + 1..];
        }
        out + rest
    }

    /// Evaluates what stands between `${` and `}`. `None` means that the expression stays as it is written.
    fn value(&mut self, expression: &str, depth: usize) -> Option<String> {
        let length = expression
            .find(|character: char| !character.is_ascii_alphanumeric() && character != '_')
            .unwrap_or(expression.len());
        let (name, operation) = expression.split_at(length);
        let value = self.values.get(name).cloned();
        if name.is_empty() || depth > MAX_DEPTH {
            return None;
        }
        if value.is_none() && !self.complete {
            self.lacking.insert(name.to_owned());
        }
        let default = [":=", ":-", "=", "-"].into_iter().find_map(|sign| operation.strip_prefix(sign));
        if let Some(default) = default {
            return Some(
                value.filter(|value| !value.is_empty()).unwrap_or_else(|| self.text(default, depth + 1)),
            );
        }
        let value = value.or(self.complete.then(String::new))?;
        let pair = |text: &'_ str, sign| {
            text.split_once(sign).map_or((text.to_owned(), None), |(before, after)| {
                (before.to_owned(), Some(after.to_owned()))
            })
        };
        Some(match operation.split_at_checked(1) {
            None => value,
            Some((":", range)) => {
                let (start, length) = pair(range, ':');
                value
                    .chars()
                    .skip(start.parse().ok()?)
                    .take(length.map_or(Some(usize::MAX), |length| length.parse().ok())?)
                    .collect()
            }
            Some(("/", change)) => {
                let (old, new) = pair(change.trim_start_matches('/'), '/');
                value.replacen(
                    &old,
                    &new.unwrap_or_default(),
                    if change.starts_with('/') { usize::MAX } else { 1 },
                )
            }
            Some(("^", "^")) => value.to_uppercase(),
            Some((",", ",")) => value.to_lowercase(),
            Some(("#", prefix)) if !prefix.contains(['*', '#']) => {
                value.strip_prefix(prefix).unwrap_or(&value).to_owned()
            }
            Some(("%", suffix)) if !suffix.contains(['*', '%']) => {
                value.strip_suffix(suffix).unwrap_or(&value).to_owned()
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(text: &str, complete: bool) -> (String, Vec<String>) {
        let values = [("tag", "v1.2.3"), ("on", "false"), ("quote", "\"")]
            .map(|(name, value)| (name.into(), value.into()));
        let mut variables =
            Variables { values: values.into(), applies: true, complete, lacking: BTreeSet::new() };
        let mut node = Node::list([Node::string(text)]);
        variables.fill(&mut node);
        (node.items()[0].to_yaml().trim().to_owned(), Vec::from_iter(variables.lacking))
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
            ("$${tag} $tag", r#""${tag} $tag""#),
        ] {
            assert_eq!(filled(written, true), (value.to_owned(), Vec::new()), "{written}");
        }
    }

    #[test]
    fn what_an_unread_source_may_set_is_named() {
        assert_eq!(
            filled("${a}/${b:=x}/${tag}", false),
            (r#""${a}/x/v1.2.3""#.into(), vec!["a".into(), "b".into()])
        );
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn text_without_a_brace_after_a_dollar_stays(text in "([a-c${}:=/é#]|tag){0,30}") {
            let (after, _) = filled(&text, true);
            assert!(text.contains("${") || after == Node::string(&text).to_yaml().trim());
        }
    }
}

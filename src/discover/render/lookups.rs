//! Finds the calls of `lookup` in a Helm chart whose result may reach an image, or a *source* such as a chart
//! that a rendered resource fetches.
//!
//! `lookup` reads a resource from the cluster. stowage renders charts with no cluster, so it finds nothing,
//! and the real install may then need other images than were mirrored. Each place where that may happen is a
//! [`Suspect`], which the caller tests further.
//!
//! This file traces each result through variables, conditions and named templates, without running anything.
//! Most charts only keep a password or a certificate that way, and have no suspect.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::actions::{Action, Piece, Position, Word, pieces};
use super::line::Line;
use crate::discover::scan::speaks_of_images;

const WORKLOADS: [&str; 6] = ["Pod", "Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"];
/// Each round follows a result through one more named template.
const MAX_ROUNDS: usize = 64;

/// The calls of `lookup` that a value depends on.
type Lookups = BTreeSet<Position>;

/// A place at which the result of a `lookup` may decide an image or a source.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Suspect {
    pub lookups: Lookups,
    /// The start of the action that uses the result.
    pub at: Position,
    /// Set if that action is a condition. It is the start of the branch that names an image or a source.
    pub branch: Option<Position>,
}

/// Returns the suspects in a chart. `templates` has the text of each of its templates, and
/// `names_a_deployer` tells whether one holds a resource that has a source.
pub fn suspect_lookups(templates: &[&str], names_a_deployer: fn(&str) -> bool) -> BTreeSet<Suspect> {
    if !templates.iter().any(|text| text.contains("lookup")) {
        return BTreeSet::new();
    }
    let parsed = Vec::from_iter(templates.iter().enumerate().map(|(index, text)| pieces(index, text)));
    let mut known = Knowledge::default();
    let mut suspects = BTreeSet::new();
    for _ in 0..MAX_ROUNDS {
        let before = known.clone();
        suspects.clear();
        for (index, pieces) in parsed.iter().enumerate() {
            let line = Line::new(names_a_deployer(templates[index]));
            let mut reader =
                Reader { known: &mut known, suspects: &mut suspects, index, blocks: Vec::new(), line };
            for piece in pieces {
                match piece {
                    Piece::Text(text) => reader.text(text),
                    Piece::Action(action) => reader.action(action),
                }
            }
        }
        if known == before {
            break;
        }
    }
    suspects
}

/// What has been learned of a chart so far. A named template goes by its name with the quotes.
#[derive(Clone, Default, PartialEq)]
struct Knowledge<'t> {
    /// What the output of each named template depends on.
    outputs: HashMap<&'t str, Lookups>,
    /// The named templates that name an image or a source.
    naming_images: HashSet<&'t str>,
    /// What each variable depends on, by its file, its named template and its name.
    variables: HashMap<(usize, &'t str, &'t str), Lookups>,
    /// What each key that `set` has written depends on, in whichever map.
    fields: HashMap<&'t str, Lookups>,
    /// The calls that ask for a workload, whose images would be in a copy of it.
    of_workloads: Lookups,
}

/// An `if`, `with`, `range` or `define` that has not ended yet.
struct Block<'t> {
    /// Set for a named template.
    name: Option<&'t str>,
    start: Position,
    /// The start of the branch that is being read.
    branch: Position,
    /// What it depends on whether that branch is taken.
    condition: Lookups,
    /// What `.` depends on in that branch.
    dot: Lookups,
}

/// Reads one template, piece by piece.
struct Reader<'a, 't> {
    known: &'a mut Knowledge<'t>,
    suspects: &'a mut BTreeSet<Suspect>,
    index: usize,
    blocks: Vec<Block<'t>>,
    line: Line,
}

impl<'t> Reader<'_, 't> {
    /// The named template that is being read. Empty outside of any.
    fn name(&self) -> &'t str {
        self.blocks.iter().rev().find_map(|block| block.name).unwrap_or_default()
    }

    fn conditions(&self) -> Lookups {
        self.blocks.iter().flat_map(|block| &block.condition).copied().collect()
    }

    fn text(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.prints(Lookups::new());
        }
        if self.line.read(text) {
            self.names_an_image();
        }
    }

    fn action(&mut self, action: &Action<'t>) {
        let words = &action.words[..];
        let word = |index: usize| words.get(index).map_or("", |word| word.text);
        let lookups = self.lookups_in(words, "");
        // In `range $key, $value := ...`, two variables get the value.
        let assigned = words.iter().position(|word| word.text.ends_with('=')).map(|end| &words[..end]);
        for variable in assigned.into_iter().flatten().filter(|word| word.text.starts_with('$')) {
            self.assign(variable.text, &lookups);
        }
        self.follow_calls(action, &lookups);
        let is_in_image = self.line.is_in_image();
        let outer_dot =
            |blocks: &[Block<'_>]| blocks.last().map(|block| block.dot.clone()).unwrap_or_default();
        let mut at = action.start;
        match word(0) {
            "end" => drop(self.blocks.pop()),
            keyword @ ("define" | "block" | "if" | "with" | "range") => {
                let name = matches!(keyword, "define" | "block").then(|| word(1));
                let dot = if keyword == "if" { outer_dot(&self.blocks) } else { lookups.clone() };
                self.blocks.push(Block {
                    name,
                    start: at,
                    branch: action.end,
                    condition: lookups.clone(),
                    dot,
                });
            }
            "else" => {
                let Some(mut block) = self.blocks.pop() else { return };
                block.branch = action.end;
                block.condition.extend(&lookups);
                block.dot = if word(1) == "with" { lookups.clone() } else { outer_dot(&self.blocks) };
                at = block.start;
                self.blocks.push(block);
            }
            _ if assigned.is_some() => return,
            _ => {
                self.prints(lookups.clone());
                if words.iter().any(|word| word.text.starts_with("toYaml") || word.text.ends_with("Json")) {
                    self.suspect(&lookups & &self.known.of_workloads, at);
                }
                if is_in_image {
                    self.names_an_image();
                }
            }
        }
        if is_in_image {
            self.suspect(lookups, at);
        }
    }

    /// Follows the calls in an action that pass a value on by other means than their result.
    fn follow_calls(&mut self, action: &Action<'t>, lookups: &Lookups) {
        let words = &action.words[..];
        for (index, function) in words.iter().enumerate() {
            let argument = |number: usize| words.get(index + number).map_or("", |word| word.text);
            match function.text {
                "lookup" if WORKLOADS.contains(&argument(2).trim_matches('"')) => {
                    self.known.of_workloads.insert(function.position);
                }
                "include" | "template" if self.known.naming_images.contains(argument(1)) => {
                    self.names_an_image();
                    self.suspect(self.lookups_in(words, argument(1)), action.start);
                }
                "set" | "merge" | "mergeOverwrite" => {
                    let all = lookups | &self.conditions();
                    if argument(1).len() > 1 && argument(1).starts_with('$') {
                        self.assign(argument(1), lookups);
                    }
                    if let Some(key) = argument(2).strip_prefix('"').filter(|_| function.text == "set") {
                        self.known.fields.entry(key.trim_end_matches('"')).or_default().extend(all);
                    }
                    if speaks_of_images(argument(1)) && !argument(1).contains("Pull") {
                        self.names_an_image();
                        self.suspect(lookups.clone(), action.start);
                    }
                }
                _ => {}
            }
        }
    }

    /// What the value of an action depends on, apart from the output of the named template `except`.
    fn lookups_in(&self, words: &[Word<'t>], except: &str) -> Lookups {
        let mut lookups = Lookups::new();
        let mut previous = "";
        for Word { text, position } in words {
            let (head, path) = text.split_once('.').unwrap_or((text, ""));
            let known = match head {
                _ if matches!(previous, "include" | "template") && *text != except => {
                    self.known.outputs.get(text)
                }
                "" => self.blocks.last().map(|block| &block.dot),
                _ => self.known.variables.get(&(self.index, self.name(), head)),
            };
            lookups.extend(known.into_iter().flatten());
            if text.starts_with(['.', '$']) {
                lookups.extend(path.split('.').filter_map(|key| self.known.fields.get(key)).flatten());
            }
            lookups.extend((*text == "lookup").then_some(position));
            previous = text;
        }
        lookups
    }

    fn assign(&mut self, variable: &'t str, lookups: &Lookups) {
        let all = lookups | &self.conditions();
        if variable != "$_" && !all.is_empty() {
            let key = (self.index, self.name(), variable);
            self.known.variables.entry(key).or_default().extend(all);
        }
    }

    /// Notes that the current named template prints something that depends on `lookups`.
    fn prints(&mut self, mut lookups: Lookups) {
        lookups.extend(self.conditions());
        let name = self.name();
        if !lookups.is_empty() && !name.is_empty() {
            self.known.outputs.entry(name).or_default().extend(lookups);
        }
    }

    /// Notes that the current place names an image or a source, so that each condition around it decides one.
    fn names_an_image(&mut self) {
        let name = self.name();
        self.known.naming_images.extend((!name.is_empty()).then_some(name));
        for Block { start, branch, condition, .. } in &self.blocks {
            if !condition.is_empty() {
                self.suspects.insert(Suspect {
                    lookups: condition.clone(),
                    at: *start,
                    branch: Some(*branch),
                });
            }
        }
    }

    fn suspect(&mut self, lookups: Lookups, at: Position) {
        if !lookups.is_empty() {
            self.suspects.insert(Suspect { lookups, at, branch: None });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FOUND: &str = "{{- $found := lookup \"v1\" \"ConfigMap\" \"a\" \"b\" -}}\n";
    const HELPERS: &str = "{{/* lookup }} */}}{{ define \"tag\" }}{{ include \"inner\" . }}{{ end }}\n\
        {{ define \"inner\" }}{{ if lookup \"v1\" \"Node\" \"\" \"\" }}a{{ else }}b{{ end }}{{ end }}\n\
        {{ define \"pod\" }}\nimage: {{ .image }}\n{{ end }}";

    fn count(template: &str) -> usize {
        suspect_lookups(&[&format!("{FOUND}{template}"), HELPERS], |text| text.contains("Deployer")).len()
    }

    #[test]
    fn a_result_is_followed_to_an_image_or_a_source() {
        for template in [
            "image: \"a/b:{{ $found.data.tag | default 1 }}\"",
            "{{ $tag := 1 }}{{ if $found }}{{ $tag = 2 }}{{ end }}\n- --agent-image=a/b:{{ $tag }}",
            "{{ with $found.data }}\n{{ $tag := .tag }}\n{{ end }}\n- quay.io/a/b:{{ $tag }}",
            "image: a/b:{{ include \"tag\" . }}",
            "image: >-\n  {{ $found.data.image }}",
            "- name: AGENT_IMAGE\n  value: {{ $found.data.agent }}",
            "image:\n  repository: a/b\n  tag: {{ $found.data.tag }}",
            "{\"name\": \"c\", \"image\": \"a/b{{ if $found }}-c{{ end }}\"}",
            "{{ if $found }}\nkind: Pod\nimage: a/b:1\n{{ end }}",
            "{{ if not $found }}\n{{ else }}\n{{ include \"pod\" . }}\n{{ end }}",
            "{{ include \"pod\" (dict \"image\" $found.data.image) }}",
            "{{ $_ := set .Values \"chosen\" $found.data.tag }}\nimage: a/b:{{ $.Values.chosen }}",
            "spec: {{ (lookup \"apps/v1\" \"Deployment\" \"a\" \"b\").spec | toYaml }}",
            "kind: Deployer\nversion: {{ $found.data.version }}",
        ] {
            assert!(count(template) > 0, "{template}");
        }
    }

    #[test]
    fn a_result_that_reaches_neither_is_no_suspect() {
        for template in [
            "password: {{ $found.data.password }}\nimage: {{ .Values.image }}",
            "image: a/b:1\n{{- if $found }}\nimagePullPolicy: Never\n{{- end }}",
            "checksum: {{ include \"tag\" . }}\n{{ include \"pod\" . }}",
            "{{ if $found }}{{ fail \"the image: is old\" }}{{ end }}",
            "url: https://db.example/a:{{ $found.data.port }}\nversion: {{ $found.data.version }}",
            "image: a/b:1\n- name: PASSWORD\n  value: {{ $found.data.password }}",
            "{\"image\": \"a/b:1\", \"name\": \"{{ $found.data.name }}\"}",
            "{{ end }}{{ else }}{{ \"}}\" }}{{ unclosed",
        ] {
            assert_eq!(count(template), 0, "{template}");
        }
    }
}

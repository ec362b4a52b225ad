//! Finds the images among the plain values that the walk through a Kubernetes manifest comes to.
//!
//! A value may be an image, a part of one, a script that names some, or a whole *embedded* YAML or JSON file,
//! as in a ConfigMap. The *hint* says how strongly its keys suggest an image. Each image becomes a *mention*
//! in the scanner, which is *optional* if it may never be pulled.

use std::collections::HashSet;

use super::{Surroundings, Walk};
use crate::discover::scan::parts::{self, ChartDefaults, Field};
use crate::discover::scan::words::{self, ImageHint};
use crate::discover::scan::{Mention, Rule, pod, template};
use crate::util::yaml::{self, Duplicates};

impl Walk<'_, '_> {
    /// Finds the images among the plain values of one map, or the named values of one list.
    pub(super) fn fields(&mut self, fields: &[Field<'_>], place: Surroundings<'_>) {
        let none = ChartDefaults::default();
        let literal_container = place.container.is_some() && self.chart.is_none();
        let joined =
            parts::join(fields, place.hint, self.chart.filter(|_| !literal_container).unwrap_or(&none));
        let taken: HashSet<usize> = joined.iter().flat_map(|image| image.fields.iter().copied()).collect();
        for image in joined {
            let arches = place.arches.filter(|_| !image.prefixed);
            // In an embedded file, the program that reads an image with no tag supplies the tag itself.
            let optional = place.optional
                || (self.chart.is_none()
                    && place.embedded.is_some()
                    && words::split(&image.text).0 == image.text);
            self.add(&image.text, image.line, Surroundings { rule: Rule::Parts, arches, optional, ..place });
        }
        let patches_image = fields.iter().any(|field| field.key == "op")
            && fields.iter().any(|field| field.key == "path" && field.text.ends_with("/image"));
        for (_, field) in fields.iter().enumerate().filter(|(index, _)| !taken.contains(index)) {
            let own = match (field.key, place.rule) {
                ("value", _) if patches_image => Surroundings { hint: ImageHint::Certain, ..place },
                ("image", Rule::Compose) | ("reference", Rule::ImageVolume) => {
                    Surroundings { hint: ImageHint::Certain, ..place }
                }
                ("image", _)
                    if field.text.is_empty()
                        && literal_container
                        && place.key.ends_with("ontainers")
                        && place.embedded.is_none() =>
                {
                    self.add("", field.line, Surroundings { rule: Rule::Container, ..place });
                    continue;
                }
                // Istio's injector puts the image in its place.
                ("image", _) if field.text == "auto" && place.container.is_some() => continue,
                // These are embedded chart values, where the name is only one part beside a registry or a
                // tag.
                ("image", _)
                    if place.embedded.is_some()
                        && is_bare_name(field.text)
                        && fields.iter().any(|other| matches!(other.key, "hub" | "registry" | "tag")) =>
                {
                    continue;
                }
                ("image", _) if place.container.is_some() => {
                    Surroundings { hint: ImageHint::Certain, rule: Rule::Container, ..place }
                }
                ("image", Rule::Field) if is_bare_name(field.text) => {
                    self.bare_name(*field, place);
                    continue;
                }
                (key, rule) => Surroundings {
                    hint: ImageHint::of_key(key).max(place.hint.min(ImageHint::Near)),
                    rule: if rule == Rule::Compose { Rule::Field } else { rule },
                    arches: place.arches.filter(|_| key == "image"),
                    container: None,
                    ..place
                },
            };
            self.field(*field, own);
        }
    }

    /// Handles `image: nginx` outside a container, where it may also name a disk or a picture.
    fn bare_name(&mut self, field: Field<'_>, place: Surroundings<'_>) {
        if self.chart.is_some() || place.key == "spec" {
            self.add(field.text, field.line, place);
        } else if place.embedded.is_none() {
            let message = format!("`image: {}` may be a container image; say so with --rules", field.text);
            self.scanner.warn("maybe-image", field.text, self.places.origin(field.line), message);
        }
    }

    /// Finds the images in one value, which may be a single word, an embedded file or a script.
    pub(super) fn field(&mut self, Field { key, text, line }: Field<'_>, place: Surroundings<'_>) {
        let hint = place.hint;
        if hint < ImageHint::Named && (place.rule == Rule::Annotation || !text.contains(':')) {
            return;
        }
        let one_word = text.len() < 1000
            && !template::mask_expressions(text.trim())
                .contains(|character: char| character.is_whitespace() || ",=\"".contains(character));
        if one_word || hint == ImageHint::Certain {
            let text = template::fill(text.trim(), &self.scanner.options.variables);
            // These are kept although they are no references, so that they are reported.
            let is_invalid = match hint {
                _ if !self.is_workload || place.embedded.is_some() => false,
                ImageHint::Certain => !text.is_empty(),
                ImageHint::Named => words::lacks_a_part(&text),
                _ => false,
            };
            if is_invalid || words::is_image(&text, hint) {
                self.add(&text, line, place);
            }
            return;
        }
        let script = matches!(key, "script" | "source" | "run" | "command" | "args");
        if self.embedded(text, line, place)
            || (place.rule == Rule::Field && hint == ImageHint::None && !script)
        {
            return;
        }
        let mut literal = None;
        for (offset, row) in (0..).zip(text.lines()).filter(|(_, row)| row.contains([':', '/'])) {
            let row = template::fill(row, &self.scanner.options.variables);
            words::in_line(&row, hint, |image| {
                let literal = *literal.get_or_insert_with(|| self.is_literal(text, line, place));
                let optional = place.optional || template::first_variable(&image).is_some();
                self.add(
                    &image,
                    if literal { line + offset } else { line },
                    Surroundings { optional, ..place },
                );
            });
        }
    }

    /// Walks a value that is itself a YAML or JSON file, such as a pod template in a ConfigMap. Returns
    /// whether it was one.
    fn embedded(&mut self, text: &str, line: u32, place: Surroundings<'_>) -> bool {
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
        // `claimed` holds addresses, so the entries for the embedded file must be dropped along with its
        // nodes.
        let outer = std::mem::take(&mut self.claimed);
        for document in &documents {
            self.node(
                document,
                Surroundings { key: "", hint: place.hint.min(ImageHint::Near), embedded, ..place },
            );
        }
        self.claimed = outer;
        true
    }

    fn is_literal(&self, text: &str, line: u32, place: Surroundings<'_>) -> bool {
        place.embedded.is_none() && self.places.has_block(line, text)
    }

    /// Records a mention of an image.
    pub(super) fn add(&mut self, text: &str, line: u32, place: Surroundings<'_>) {
        let text = text.trim();
        let text =
            template::fill(text.strip_prefix("oci://").unwrap_or(text), &self.scanner.options.variables)
                .into_owned();
        let line = match place.embedded {
            Some((before, true)) => before + line,
            Some((before, false)) => before + 1,
            None => line,
        };
        // A variable in an embedded file is filled in later, by the program that reads the file.
        let optional =
            place.optional || (place.embedded.is_some() && template::first_variable(&text).is_some());
        let rule = if self.chart.is_some() { Rule::ChartValues } else { place.rule };
        self.scanner.mentions.push(Mention {
            arches: place.arches.cloned(),
            commands: place.container.map(pod::commands).unwrap_or_default(),
            optional,
            replaceable: place.embedded.is_none()
                && (rule == Rule::ImageVolume
                    || (rule == Rule::Container && matches!(place.key, "containers" | "initContainers"))),
            ..Mention::new(text, self.places.origin(line), rule)
        });
    }
}

fn is_bare_name(text: &str) -> bool {
    text.starts_with(|character: char| character.is_ascii_lowercase())
        && !text.contains('/')
        && crate::model::reference::is_repository(text)
        && !words::is_file(text)
        && !matches!(text, "true" | "false" | "none")
}

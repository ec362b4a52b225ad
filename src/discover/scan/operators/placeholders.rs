//! Fills in the placeholders in the images of an entry under `operators:`, which says what a Kubernetes
//! operator starts.
//!
//! Such an image often depends on the operator's version or on a custom resource, as in
//! `team/agent:${spec.version|tag}`. The alternatives between the bars are tried in order. Each is a field of
//! the resource, a name such as `tag`, or literal text.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::model::reference::Reference;
use crate::util::error::Result;

/// A list in a custom resource gives a placeholder several values. This limits the images that one pattern gives.
const MAX_IMAGES: usize = 1000;

#[expect(clippy::unwrap_used, reason = "the pattern is a constant")]
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{([^{}]*)\}").unwrap());

/// Fails unless `pattern` is an image, or would be one with its placeholders filled in.
pub fn check(pattern: &str) -> Result<()> {
    let filled = PLACEHOLDER.replace_all(pattern, |_: &Captures<'_>| "0");
    let parsed = filled.parse::<Reference>().map(drop);
    if filled.contains('<') {
        return parsed.map_err(|error| error.hint("replace each `<…>` with what the operator uses there"));
    }
    // What follows `@` is a digest, for which no stand-in would do.
    if pattern.contains("@${") { Ok(()) } else { parsed }
}

/// The paths of the resource's fields that `pattern` reads.
pub fn fields_in(pattern: &str) -> impl Iterator<Item = &str> {
    let insides = PLACEHOLDER.captures_iter(pattern).filter_map(|placeholder| placeholder.get(1));
    let alternatives = insides.flat_map(|inside| inside.as_str().split('|')).map(str::trim);
    alternatives.filter(|alternative| alternative.starts_with("spec."))
}

/// The images that `pattern` stands for. `values_of` gives the values of a name or a field, and the first
/// alternative that has any counts. A placeholder with no value is left as `<name>`, which no image has.
pub fn fill(pattern: &str, values_of: impl Fn(&str) -> Vec<String>) -> Vec<String> {
    let mut images = vec![String::new()];
    let mut copied = 0;
    for placeholder in PLACEHOLDER.captures_iter(pattern) {
        let whole = placeholder.get_match();
        let before = &pattern[copied..whole.start()];
        copied = whole.end();
        let alternatives = Vec::from_iter(placeholder[1].split('|').map(str::trim));
        let values_of_alternative = |alternative: &&str| match literal(alternative) {
            Some(text) => vec![text.to_owned()],
            None => values_of(alternative),
        };
        let values = alternatives.iter().map(values_of_alternative).find(|values| !values.is_empty());
        let values = values.filter(|values| values.len() * images.len() <= MAX_IMAGES);
        let values = values.unwrap_or_else(|| vec![format!("<{}>", alternatives[alternatives.len() - 1])]);
        let mut longer = Vec::new();
        for start in &images {
            longer.extend(values.iter().map(|value| format!("{start}{before}{value}")));
        }
        images = longer;
    }
    for image in &mut images {
        image.push_str(&pattern[copied..]);
        // A field that holds a registry often ends in a slash.
        *image = image.replace("//", "/");
    }
    images
}

/// The text of an alternative that is neither a name nor a field.
fn literal(alternative: &str) -> Option<&str> {
    let quoted = alternative.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    let is_text = !alternative.starts_with("spec.") && alternative.contains(['/', '.']);
    quoted.or(is_text.then_some(alternative))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_alternative_with_a_value_counts() {
        let values_of = |name: &str| match name {
            "spec.pools.version" => vec!["1".to_owned(), "2".to_owned()],
            "tag" => vec!["v9".to_owned()],
            _ => Vec::new(),
        };
        assert_eq!(fill("${spec.image|quay.io/a/b}:${version|tag}", values_of), ["quay.io/a/b:v9"]);
        assert_eq!(fill("a:${spec.pools.version|tag}-x${spec.suffix|''}", values_of), ["a:1-x", "a:2-x"]);
        assert_eq!(fill("a:${spec.version|version}", values_of), ["a:<version>"]);
    }
}

//! Splits a Helm template into its text and its *actions*, the parts between `{{` and `}}`, and each action
//! into its words.
//!
//! This is no full parser. It is enough for `lookups.rs` to trace whether something that a chart asks its
//! cluster can change an image.

use std::sync::LazyLock;

use regex::Regex;

/// A place in one of a chart's templates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// The template's index among those of the chart.
    pub template: usize,
    /// In bytes.
    pub offset: usize,
}

/// A part of a template.
pub enum Piece<'t> {
    Text(&'t str),
    Action(Action<'t>),
}

/// What stands between `{{` and `}}`.
pub struct Action<'t> {
    /// Where its opening braces start, and where its closing braces end.
    pub start: Position,
    pub end: Position,
    pub words: Vec<Word<'t>>,
}

/// A keyword, a function, a variable or field with its path, a string with its quotes, `:=` or `=`.
pub struct Word<'t> {
    pub text: &'t str,
    pub position: Position,
}

const STRING: &str = r#""(?:\\.|[^"\\\n])*"|`[^`]*`"#;

/// The pieces of the template that has the index `template`. Comments are left out.
pub fn pieces(template: usize, text: &str) -> Vec<Piece<'_>> {
    static ACTION: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let comment = r"-?\s*/\*.*?\*/\s*-?";
        Regex::new(&[r"(?s)\{\{(?:", comment, "|((?:", STRING, r#"|'"'|[^"`])*?))\}\}"#].concat()).ok()
    });
    static WORD: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(&format!(r"{STRING}|:?=|[$.\w]+")).ok());
    let at = |offset| Position { template, offset };
    let mut pieces = Vec::new();
    let mut done = 0;
    for found in ACTION.iter().flat_map(|action| action.captures_iter(text)) {
        let Some(whole) = found.get(0) else { continue };
        pieces.push(Piece::Text(&text[done..whole.start()]));
        done = whole.end();
        let Some(code) = found.get(1) else { continue };
        let words = WORD.iter().flat_map(|word| word.find_iter(code.as_str()));
        let words = words.map(|word| Word { text: word.as_str(), position: at(code.start() + word.start()) });
        pieces.push(Piece::Action(Action {
            start: at(whole.start()),
            end: at(done),
            words: words.collect(),
        }));
    }
    pieces.push(Piece::Text(&text[done..]));
    pieces
}

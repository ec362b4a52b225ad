//! Who must have signed, and who did.

use std::fmt;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::Rejection;
use crate::util::error::{Error, Result};

/// Who made a keyless signature, as the certificate says.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Signer {
    /// Where the signer signed in, such as `https://token.actions.githubusercontent.com`.
    pub issuer: String,
    /// An email address, the URL of a workflow, or a user's name.
    pub identity: String,
    /// When the log or a timestamp authority saw the signature, in seconds since 1970.
    pub logged_at: u64,
}

/// The signers that are accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub issuer: Pattern,
    pub identity: Pattern,
}

impl Identity {
    /// Passes `signer` on if both its issuer and its identity match.
    pub fn admit(&self, signer: Signer) -> Result<Signer, Rejection> {
        if !self.identity.matches(&signer.identity) {
            return Err(Rejection::OtherIdentity(signer));
        }
        if !self.issuer.matches(&signer.issuer) {
            return Err(Rejection::OtherIssuer(signer));
        }
        Ok(signer)
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (issuer {})", self.identity, self.issuer)
    }
}

/// An exact text or a regular expression, for an issuer or an identity.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    regexp: Option<Regex>,
}

impl Pattern {
    pub fn exact(text: impl Into<String>) -> Self {
        Self { text: text.into(), regexp: None }
    }

    /// Reads a regular expression in Go's syntax. As in cosign, it matches anywhere unless it has `^` and `$`.
    pub fn regexp(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Err(Error::invalid("the regular expression is empty").hint("`.*` matches anything"));
        }
        let refuse = |cause: &str| {
            Error::invalid(format!("`{text}` is not a regular expression: {cause}"))
                .hint("the syntax is Go's, as in cosign: `.*` stands for any text")
        };
        if let Some(piece) = GO_PIECES.captures_iter(text).find_map(|piece| piece.name("refused")) {
            return Err(refuse(&format!("Go does not allow `{}`", piece.as_str())));
        }
        let regexp = Regex::new(&from_go_syntax(text)).map_err(|error| {
            refuse(error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "))
        })?;
        Ok(Self { text: text.to_owned(), regexp: Some(regexp) })
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_regexp(&self) -> bool {
        self.regexp.is_some()
    }

    pub fn matches(&self, text: &str) -> bool {
        match &self.regexp {
            Some(regexp) => regexp.is_match(text),
            None => self.text == text,
        }
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text && self.is_regexp() == other.is_regexp()
    }
}

impl Eq for Pattern {}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.regexp {
            Some(_) => write!(f, "/{}/", self.text),
            None => f.write_str(&self.text),
        }
    }
}

/// The pieces of a Go expression that the `regex` crate may read in another way. Go refuses a repetition of a
/// repetition, such as `**`, and some of the crate's flags and escapes.
static GO_PIECES: LazyLock<Regex> = LazyLock::new(|| {
    let pieces = r"(?xs)
        \\Q (?<quoted> .*? ) (?: \\E | $ )
        | (?<refused>
            (?: [*+?] | \{ [0-9]+ ,? [0-9]* \} ) (?: \?? (?: [*+] | \{ [0-9]+ ,? [0-9]* \} ) | \?\? )
            | \( \? [imsU-]* [xuR]
            | \\ [uU] )
        | \\ (?<angle> [<>] )
        | \\ [pPx] \{ [^}]* \} | \\ . | \{ [0-9]+ (?: , [0-9]* )? \}
        | (?<brace> \{ )
        | \[ (?<class> \^? \]? (?: \[: \^? [a-z]+ :\] | \\ . | [^\]] )* ) \]";
    Regex::new(pieces).expect("the expression is valid")
});

/// The pieces of a character class. Go has no nested classes and no operations on classes.
static CLASS_PIECES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\[:\^?[a-z]+:\]|\\(?<angle>[<>])|\\.|(?<plain>[\[&~])").expect("the expression is valid")
});

/// Escapes what is plain text to Go, but has a meaning to the `regex` crate.
fn from_go_syntax(expression: &str) -> String {
    GO_PIECES.replace_all(expression, translate_piece).into_owned()
}

fn translate_piece(piece: &Captures<'_>) -> String {
    if let Some(class) = piece.name("class") {
        return format!("[{}]", CLASS_PIECES.replace_all(class.as_str(), escape_plain_text));
    }
    escape_plain_text(piece)
}

fn escape_plain_text(piece: &Captures<'_>) -> String {
    match ["quoted", "angle", "brace", "plain"].into_iter().find_map(|name| piece.name(name)) {
        Some(text) => regex::escape(text.as_str()),
        None => piece[0].to_owned(),
    }
}

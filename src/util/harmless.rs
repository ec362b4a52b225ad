//! Makes text from outside safe to show: no secret of a URL, no terminal escape, no CI command.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

fn pattern(text: &str) -> Regex {
    #[allow(clippy::unwrap_used, reason = "the patterns are constant, and tested")]
    Regex::new(text).unwrap()
}

/// Replaces the password and the query with `***` in everything that looks like a URL, even a malformed
/// one.
pub fn redact(text: &str) -> Cow<'_, str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[^ \t\n`]*[@?][^ \t\n`]*"));
    if !(text.contains('@') || (text.contains('?') && text.contains("://"))) {
        return text.into();
    }
    WORD.replace_all(text, |word: &Captures<'_>| {
        // Punctuation at the end belongs to the sentence, and not to the URL.
        let address = word[0].trim_end_matches([':', ',', ';', '.', ')', ']', '"', '\'']);
        redact_word(address) + &word[0][address.len()..]
    })
}

/// Redacts one word that has an `@` or a `?` in it.
fn redact_word(word: &str) -> String {
    let (scheme, rest) = word.split_at(word.find("://").map_or(0, |at| at + 3));
    let first = rest.split(['/', '?']).next().unwrap_or_default();
    // A password may hold a `/` that should have been encoded. A port has only digits.
    let has_password = first
        .split_once(':')
        .is_some_and(|(user, after)| !user.starts_with('[') && after.parse::<u16>().is_err());
    // The position of the `@` that ends the user and password. A word with no scheme must look like
    // `user:password@host.name`, so that an e-mail address stays.
    let userinfo = match (first.rfind('@'), has_password) {
        (None, true) if !scheme.is_empty() => rest.find('@'),
        (at, _) => at.filter(|at| {
            !scheme.is_empty() || (rest[..*at].contains(':') && rest[*at..].contains(['.', '/']))
        }),
    };
    // In `app:1.0@sha256:…`, the `@` starts an image's digest.
    let rest = match userinfo.filter(|at| !rest[*at..].starts_with("@sha256:")) {
        Some(at) => format!("***{}", &rest[at..]),
        None => rest.to_owned(),
    };
    // In a stored file's name, `q=` and twelve hex digits replace the query. That hash is no secret.
    let is_query_hash = |query: &str| {
        query
            .strip_prefix("q=")
            .is_some_and(|hash| hash.len() == 12 && hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
    };
    match rest.split_once('?') {
        Some((path, query)) if !scheme.is_empty() && !query.is_empty() && !is_query_hash(query) => {
            format!("{scheme}{path}?***")
        }
        _ => format!("{scheme}{rest}"),
    }
}

/// Like [`redact`], for an owned string, which is not copied if it has no secret.
pub fn redacted(text: String) -> String {
    match redact(&text) {
        Cow::Owned(changed) => changed,
        Cow::Borrowed(_) => text,
    }
}

/// Whether a terminal would treat the character as a command, or as a change of text direction.
fn is_command(character: char) -> bool {
    (character.is_control() && !matches!(character, '\n' | '\t'))
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out control characters, and breaks up what GitHub, Azure and TeamCity read as commands.
pub fn printable(text: &str) -> Cow<'_, str> {
    // GitHub's commands are lines such as `::error::`, and the others' are `##vso[` and `##teamcity[`. A
    // space after the first character makes each plain text.
    static AT_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^(\s*:)(:[a-zA-Z].*::)"));
    static ANYWHERE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(#)(#[a-zA-Z]*\[)"));
    if !text.contains(is_command) && !text.contains("::") && !text.contains("##") {
        return text.into();
    }
    let spelled = spell(text, |character| character.escape_default().to_string());
    ANYWHERE.replace_all(&AT_START.replace_all(&spelled, "$1 $2"), "$1 $2").into_owned().into()
}

/// Like [`printable`], but uses JSON escapes, so that the document parses to the same value.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    if !json.contains(is_command) && !json.contains("##") {
        return json.into();
    }
    spell(json, |character| format!("\\u{:04x}", u32::from(character))).replace("##", "#\\u0023").into()
}

/// Replaces each character for which [`is_command`] holds with its `escape`.
fn spell(text: &str, escape: impl Fn(char) -> String) -> String {
    let mut spelled = String::new();
    for character in text.chars() {
        if is_command(character) {
            spelled.push_str(&escape(character));
        } else {
            spelled.push(character);
        }
    }
    spelled
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_secret_goes_and_the_rest_stays() {
        for (typed, shown) in [
            ("`https://me:pw@h.io/f?token=t` is bad", "`https://***@h.io/f?***` is bad"),
            ("https://token@h.io/f: gone", "https://***@h.io/f: gone"),
            ("https://me:p/w?@h.io/f", "https://***@h.io/f"),
            ("https://me:p@w@h.io/f", "https://***@h.io/f"),
            ("https://h.io/f?mail=me@h.io, and", "https://h.io/f?***, and"),
            ("`me:pw@quay.io/a:1`", "`***@quay.io/a:1`"),
        ] {
            assert_eq!(redact(typed), shown);
        }
        for plain in [
            "app:1.2@sha256:ab",
            "oci://h.io:5000/app:1@sha256:ab",
            "https://h.io:8443/npm/pkg@1.2/f",
            "https://h.io/f?q=0123456789ab",
            "did you mean `https://h.io`? me@h.io",
        ] {
            assert_eq!(redact(plain), plain);
        }
    }

    #[test]
    fn commands_become_text() {
        assert_eq!(
            printable("a\x1b[31m\r\n  ::error::x ##[group] [::1]"),
            "a\\u{1b}[31m\\r\n  : :error::x # #[group] [::1]"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn json_keeps_its_meaning(text in "[#\\\\\\[a\x1b\u{9b}\u{202e}\n]{0,12}") {
            let json = serde_json::to_string(&text).unwrap();
            let safe = printable_json(&json);
            prop_assert!(!safe.contains("##") && !safe.contains(is_command));
            prop_assert_eq!(serde_json::from_str::<String>(&safe).unwrap(), text);
        }

        #[test]
        fn no_password_survives(before in "[a-z/:?#%é]{0,4}", after in "[a-z/?#%é]{0,4}") {
            let text = format!("https://me:x{before}SEKRET{after}@h.io/f");
            prop_assert!(!redact(&text).contains("SEKRET"), "{}", redact(&text));
        }
    }
}

//! Makes text from outside safe to show: no secret of a URL, no terminal escape, no CI command.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

fn pattern(text: &str) -> Regex {
    #[allow(clippy::unwrap_used, reason = "the patterns are constant, and tested")]
    Regex::new(text).unwrap()
}

/// Leaves out the password and the query of all that looks like a URL, well-formed or not.
pub fn redact(text: &str) -> Cow<'_, str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[^ \t\n`]*[@?][^ \t\n`]*"));
    if !(text.contains('@') || (text.contains('?') && text.contains("://"))) {
        return text.into();
    }
    WORD.replace_all(text, |word: &Captures<'_>| {
        let address = word[0].trim_end_matches([':', ',', ';', '.', ')', ']', '"', '\'']);
        redact_word(address) + &word[0][address.len()..]
    })
}

fn redact_word(word: &str) -> String {
    let (scheme, rest) = word.split_at(word.find("://").map_or(0, |at| at + 3));
    let first = rest.split(['/', '?']).next().unwrap_or_default();
    // A password may hold a `/` that should have been encoded. A port has only digits.
    let has_password = first
        .split_once(':')
        .is_some_and(|(user, after)| !user.starts_with('[') && after.parse::<u16>().is_err());
    let userinfo = match (first.rfind('@'), has_password) {
        (None, true) if !scheme.is_empty() => rest.find('@'),
        (at, _) => at.filter(|at| {
            !scheme.is_empty() || (rest[..*at].contains(':') && rest[*at..].contains(['.', '/']))
        }),
    };
    let rest = match userinfo.filter(|at| !rest[*at..].starts_with("@sha256:")) {
        Some(at) => format!("***{}", &rest[at..]),
        None => rest.to_owned(),
    };
    // `q=` and twelve digits is what stands for a query in a file's name.
    let is_ours = |query: &str| {
        query
            .strip_prefix("q=")
            .is_some_and(|hash| hash.len() == 12 && hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
    };
    match rest.split_once('?') {
        Some((path, query)) if !scheme.is_empty() && !query.is_empty() && !is_ours(query) => {
            format!("{scheme}{path}?***")
        }
        _ => format!("{scheme}{rest}"),
    }
}

/// [`redact`], with no copy of what needs none.
pub fn redacted(text: String) -> String {
    match redact(&text) {
        Cow::Owned(changed) => changed,
        Cow::Borrowed(_) => text,
    }
}

/// Whether a terminal would obey it, or turn the text around for it.
fn is_command(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out control characters, and breaks up what GitHub, Azure and TeamCity read as commands.
pub fn printable(text: &str) -> Cow<'_, str> {
    static AT_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^(\s*:)(:[a-zA-Z].*::)"));
    static ANYWHERE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(#)(#[a-zA-Z]*\[)"));
    if !text.contains(is_command) && !text.contains("::") && !text.contains("##") {
        return text.into();
    }
    let spelled = spell(text, |c| c.escape_default().to_string());
    ANYWHERE.replace_all(&AT_START.replace_all(&spelled, "$1 $2"), "$1 $2").into_owned().into()
}

/// [`printable`] for JSON, whose meaning stays the same.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    if !json.contains(is_command) && !json.contains("##") {
        return json.into();
    }
    spell(json, |c| format!("\\u{:04x}", u32::from(c))).replace("##", "#\\u0023").into()
}

fn spell(text: &str, escape: impl Fn(char) -> String) -> String {
    text.chars().fold(String::new(), |mut all, c| {
        if is_command(c) {
            all.push_str(&escape(c))
        } else {
            all.push(c)
        }
        all
    })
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

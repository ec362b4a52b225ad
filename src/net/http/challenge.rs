//! Reads `WWW-Authenticate` (RFC 9110, section 11).
//!
//! The parser is lenient on purpose. A strict one, such as the `http-auth` crate, gives up at the first
//! flaw, and loses the challenge that it was reading and all that follow.

use std::collections::HashMap;

/// How a server asks to be signed in to: with a password, or with a token from its `realm`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Challenge {
    Basic,
    Bearer { realm: String, service: Option<String>, scope: Option<String> },
}

/// The best challenge in a header, which may hold several. Bearer comes before Basic, but counts only if
/// `tokens` is set.
pub fn parse(header: &str, tokens: bool) -> Option<Challenge> {
    let mut schemes: Vec<(String, HashMap<String, String>)> = Vec::new();
    let mut rest = header.chars().peekable();
    while rest.peek().is_some() {
        while rest.next_if(|next| matches!(next, ' ' | '\t' | ',')).is_some() {}
        let word: String =
            std::iter::from_fn(|| rest.next_if(|next| !matches!(next, ' ' | '\t' | ',' | '='))).collect();
        while rest.next_if_eq(&' ').is_some() {}
        // A word with no `=` after it starts a new challenge. Any other is a parameter of the last challenge.
        if rest.next_if_eq(&'=').is_none() {
            schemes.push((word.to_ascii_lowercase(), HashMap::new()));
            continue;
        }
        while rest.next_if_eq(&' ').is_some() {}
        let value = if rest.next_if_eq(&'"').is_some() {
            std::iter::from_fn(|| match rest.next()? {
                '"' => None,
                '\\' => rest.next(),
                other => Some(other),
            })
            .collect()
        } else {
            std::iter::from_fn(|| rest.next_if(|next| !matches!(next, ' ' | ','))).collect()
        };
        if let Some((_, parameters)) = schemes.last_mut() {
            parameters.insert(word.to_ascii_lowercase(), value);
        }
    }
    let bearer =
        schemes.iter_mut().filter(|(scheme, _)| tokens && scheme == "bearer").find_map(|(_, parameters)| {
            let realm = parameters.remove("realm")?;
            Some(Challenge::Bearer {
                realm,
                service: parameters.remove("service"),
                scope: parameters.remove("scope"),
            })
        });
    bearer.or_else(|| schemes.iter().any(|(scheme, _)| scheme == "basic").then_some(Challenge::Basic))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_scope_may_hold_a_comma_and_a_header_several_challenges() {
        let header = r#"Basic realm="a, b", bearer Realm="https://a.io/token",service=a.io, scope="repository:x:pull,push""#;
        let expected = Challenge::Bearer {
            realm: "https://a.io/token".into(),
            service: Some("a.io".into()),
            scope: Some("repository:x:pull,push".into()),
        };
        assert_eq!(parse(header, true), Some(expected));
        assert_eq!(parse(header, false), Some(Challenge::Basic));
        assert_eq!(parse("Basic", true), Some(Challenge::Basic));
        assert_eq!(parse("Negotiate abc==", true), None);
    }

    #[test]
    fn a_flaw_in_the_header_does_not_hide_a_challenge() {
        for header in [
            r#"Negotiate abc==, Bearer realm="https://a.io/t""#,
            "Bearer realm=https://a.io/t",
            r#"Bearer realm="https://a.io/t",scope=repository:x:pull"#,
            r#"Bearer realm="https://a.io/t" service="a.io""#,
        ] {
            let read = parse(header, true);
            assert!(
                matches!(read, Some(Challenge::Bearer { realm, .. }) if realm == "https://a.io/t"),
                "{header}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_quoted_realm_reads_back(realm in "[ -~]{0,30}", noise in "[a=\", \\\\]{0,10}") {
            let quoted = realm.replace('\\', "\\\\").replace('"', "\\\"");
            let read = parse(&format!("Bearer realm=\"{quoted}\", {noise}"), true);
            prop_assert_eq!(read, Some(Challenge::Bearer { realm, service: None, scope: None }));
        }
    }
}

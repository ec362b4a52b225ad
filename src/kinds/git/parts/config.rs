//! Reads `.gitmodules` and `.lfsconfig`, which have the syntax of Git's configuration files.

use std::iter::Peekable;
use std::str::Chars;

/// Each setting by its full name, such as `submodule.lib.url`, in the file's order.
pub fn read(text: &str) -> Vec<(String, String)> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut rest = text.chars().peekable();
    let mut settings = Vec::new();
    let mut section = String::new();
    while let Some(first) = rest.next() {
        match first {
            '[' => section = read_section(&mut rest),
            '#' | ';' => skip_line(&mut rest),
            _ if first.is_ascii_alphabetic() => {
                let mut key = first.to_string();
                while let Some(next) = rest.next_if(|next| !matches!(next, '=' | '\n')) {
                    key.push(next);
                }
                let value = if rest.next() == Some('=') { read_value(&mut rest) } else { String::new() };
                settings.push((format!("{section}.{}", key.trim().to_ascii_lowercase()), value));
            }
            _ => {}
        }
    }
    settings
}

fn skip_line(rest: &mut Peekable<Chars<'_>>) {
    while rest.next_if(|next| *next != '\n').is_some() {}
}

/// Reads `section "Name"]` as `section.Name`.
fn read_section(rest: &mut Peekable<Chars<'_>>) -> String {
    let mut name = String::new();
    let mut is_quoted = false;
    while let Some(next) = rest.next_if(|next| *next != '\n') {
        match (next, is_quoted) {
            (']', false) => break,
            ('"', false) => {
                name.push('.');
                is_quoted = true;
            }
            ('"', true) => is_quoted = false,
            ('\\', true) => name.extend(rest.next()),
            (_, true) => name.push(next),
            (_, false) if next.is_whitespace() => {}
            (_, false) => name.push(next.to_ascii_lowercase()),
        }
    }
    name
}

/// Reads what follows `=`, without its quotes, its comment and the spaces around it.
fn read_value(rest: &mut Peekable<Chars<'_>>) -> String {
    let mut value = String::new();
    let mut is_quoted = false;
    // The length of the value without the unquoted spaces at its end.
    let mut length = 0;
    while let Some(next) = rest.next_if(|next| *next != '\n') {
        match next {
            '"' => is_quoted = !is_quoted,
            '#' | ';' if !is_quoted => skip_line(rest),
            '\\' => {
                match rest.next() {
                    Some('\n') | None => {}
                    Some('n') => value.push('\n'),
                    Some('t') => value.push('\t'),
                    Some(other) => value.push(other),
                }
                length = value.len();
            }
            ' ' | '\t' if !is_quoted => value.extend((!value.is_empty()).then_some(next)),
            _ => {
                value.push(next);
                length = value.len();
            }
        }
    }
    value.truncate(length);
    value
}

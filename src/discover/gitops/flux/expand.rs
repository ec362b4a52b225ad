//! The operations that Flux allows on a variable, such as `${tag:=v1}` and `${name/old/new}`, which it takes
//! from the shell.
//!
//! A Flux `Kustomization` fills such variables into the resources that it deploys. They may be part of an
//! image's name, so stowage must compute the same text.

use regex::Regex;

/// The most bytes that one expression may give. Kubernetes stores no resource that is this large.
pub const MAX_VALUE: usize = 4 << 20;

/// The default in an operation such as `:=v1`. Flux reads `:+` and `:?` as defaults too.
pub fn default_in(operation: &str) -> Option<&str> {
    [":=", ":-", ":+", ":?", "=", "-"].into_iter().find_map(|sign| operation.strip_prefix(sign))
}

/// Applies what follows a variable's name to its value. `None` if that is no operation. A result that is
/// longer than [`MAX_VALUE`] may be cut short somewhere past that length.
pub fn apply(value: &str, operation: &str) -> Option<String> {
    if let Some(default) = default_in(operation) {
        return Some(if value.is_empty() { default } else { value }.to_owned());
    }
    let (first, rest) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
    Some(match operation.split_at_checked(1) {
        None if operation.is_empty() => value.to_owned(),
        Some((":", range)) => substring(value, range)?.to_owned(),
        Some(("/", change)) => replace(value, change),
        Some(("^", "^")) => value.to_uppercase(),
        Some((",", ",")) => value.to_lowercase(),
        Some(("^", "")) => first.to_uppercase() + rest,
        Some((",", "")) => first.to_lowercase() + rest,
        Some((side @ ("#" | "%"), pattern)) => {
            let longest = pattern.strip_prefix(side);
            let pattern = longest.unwrap_or(pattern);
            if side == "#" {
                trim_start(value, pattern, longest.is_some()).to_owned()
            } else {
                // Flux reverses the pattern letter by letter, which breaks a class such as `[0-9]`.
                reversed(trim_start(&reversed(value), &reversed(pattern), longest.is_some()))
            }
        }
        _ => return None,
    })
}

/// `range` is a start, which counts from the end if it is negative, and optionally a length.
fn substring<'v>(value: &'v str, range: &str) -> Option<&'v str> {
    let (start, length) =
        range.split_once(':').map_or((range, None), |(start, length)| (start, Some(length)));
    let (Ok(start), Ok(length)) = (start.parse::<isize>(), length.map(str::parse::<usize>).transpose())
    else {
        return Some(value);
    };
    let start = usize::try_from(start).unwrap_or_else(|_| value.len().saturating_add_signed(start));
    let end = start.saturating_add(length.unwrap_or(usize::MAX));
    value.get(start.min(value.len())..end.min(value.len()))
}

/// `change` is `old/new`. A `/` before it means everywhere, a `#` at the start, and a `%` at the end.
fn replace(value: &str, change: &str) -> String {
    let (place, change) = change.split_at(usize::from(change.starts_with(['/', '#', '%'])));
    let change = change.replace("\\/", "\0");
    let (old, new) = change.split_once('/').unwrap_or((&change, ""));
    let [old, new] = [old, new].map(|text| text.replace('\0', "/"));
    match place {
        "/" => value.replacen(&old, &new, MAX_VALUE / new.len().max(1) + 1),
        "#" => value.strip_prefix(&old).map_or_else(|| value.to_owned(), |rest| format!("{new}{rest}")),
        "%" => value.strip_suffix(&old).map_or_else(|| value.to_owned(), |rest| format!("{rest}{new}")),
        _ => value.replacen(&old, &new, 1),
    }
}

fn reversed(text: &str) -> String {
    text.chars().rev().collect()
}

/// Removes the shortest or longest start that matches a pattern. A malformed pattern removes nothing.
fn trim_start<'v>(value: &'v str, pattern: &str, longest: bool) -> &'v str {
    // What is removed is never empty.
    let pattern =
        if pattern.starts_with('*') && pattern.trim_matches('*').is_empty() { "?*" } else { pattern };
    let found = regex_for(pattern, longest).and_then(|regex| regex.find(value));
    &value[found.map_or(0, |found| found.end())..]
}

/// Translates a pattern of Go's `path.Match`, in which `*` also matches a slash.
fn regex_for(pattern: &str, longest: bool) -> Option<Regex> {
    let mut regex = "(?s)^".to_owned();
    let mut characters = pattern.chars().peekable();
    let mut is_in_class = false;
    while let Some(character) = characters.next() {
        match (character, is_in_class) {
            ('*', false) => regex += if longest { ".*" } else { ".*?" },
            ('?', false) => regex.push('.'),
            ('[', false) => {
                regex.push('[');
                regex.extend(characters.next_if_eq(&'^'));
                is_in_class = true;
            }
            (']' | '-', true) => {
                regex.push(character);
                is_in_class = character == '-';
            }
            ('\\', _) => regex += &regex::escape(&characters.next()?.to_string()),
            _ => regex += &regex::escape(&character.to_string()),
        }
    }
    Regex::new(&regex).ok()
}

//! The operations in `${name…}`, which Flux takes from the shell.

use globset::GlobBuilder;

/// The default in an operation such as `:=v1`. Flux reads `:+` and `:?` as defaults too.
pub fn default_in(operation: &str) -> Option<&str> {
    [":=", ":-", ":+", ":?", "=", "-"].into_iter().find_map(|sign| operation.strip_prefix(sign))
}

/// Applies what follows a variable's name to its value. `None` if that is no operation.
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
            trim(value, longest.unwrap_or(pattern), side == "#", longest.is_some()).to_owned()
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
        "/" => value.replace(&old, &new),
        "#" => value.strip_prefix(&old).map_or_else(|| value.to_owned(), |rest| format!("{new}{rest}")),
        "%" => value.strip_suffix(&old).map_or_else(|| value.to_owned(), |rest| format!("{rest}{new}")),
        _ => value.replacen(&old, &new, 1),
    }
}

/// Removes the shortest or longest start or end that matches a pattern.
fn trim<'v>(value: &'v str, pattern: &str, from_start: bool, longest: bool) -> &'v str {
    let Ok(glob) = GlobBuilder::new(pattern).build().map(|glob| glob.compile_matcher()) else { return value };
    let cuts = (0..=value.len()).filter_map(|at| value.split_at_checked(at));
    let cuts = cuts.map(|(start, end)| if from_start { (start, end) } else { (end, start) });
    let kept =
        cuts.filter(|(removed, _)| !removed.is_empty() && glob.is_match(removed)).map(|(_, kept)| kept);
    if longest { kept.min_by_key(|kept| kept.len()) } else { kept.max_by_key(|kept| kept.len()) }
        .unwrap_or(value)
}

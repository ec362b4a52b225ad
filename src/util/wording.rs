//! Pieces of the messages that people read.

use std::fmt::Display;
use std::time::Duration;

/// The known word that `word` is most likely a misspelling of. About a third of the letters may differ.
pub fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    if word.len() > 100 {
        return None;
    }
    let word = word.to_lowercase();
    known
        .iter()
        .map(|near| (strsim::damerau_levenshtein(&word, &near.to_lowercase()), *near))
        .filter(|(distance, near)| *distance <= near.chars().count().max(word.chars().count()).div_ceil(3))
        .min()
        .map(|(_, near)| near)
}

/// Text from outside as one printable line of at most `limit` characters, without secrets.
pub fn excerpt(text: &str, limit: usize) -> String {
    let mut line = String::new();
    let text = super::harmless::redact(text);
    let words = text.split(|character: char| character.is_whitespace() || character.is_control());
    let characters = words.filter(|word| !word.is_empty()).flat_map(|word| word.chars().chain([' ']));
    for (count, character) in characters.enumerate() {
        if count > limit {
            line.pop();
            line.push('…');
            break;
        }
        line.push(character);
    }
    line.trim_end().to_owned()
}

/// `a, b, c`
pub fn join(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// `a, b and 7 more`
pub fn some_of(items: &[impl Display], most: usize) -> String {
    match items.len().saturating_sub(most) {
        0 => join(items),
        more => format!("{} and {more} more", join(&items[..most])),
    }
}

/// `2026-01-02T03:04:05Z`
pub fn timestamp(time: std::time::SystemTime) -> impl Display {
    let time = time::OffsetDateTime::from(time);
    let (year, month, day) = time.to_calendar_date();
    let (hour, minute, second) = time.to_hms();
    std::fmt::from_fn(move |f| {
        write!(f, "{year}-{:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z", month as u8)
    })
}

/// `1 image`, `2 images`
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `0.4 s`, `20 s`, `360 minutes`
pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds => format!("{} minutes", seconds.div_ceil(60)),
    }
}

/// `in 2.0 s (5 MiB/s)`
pub fn time_and_rate(bytes: u64, time: Duration) -> String {
    format!("in {} ({}/s)", duration(time), size((bytes as f64 / time.as_secs_f64().max(0.001)) as u64))
}

/// `512 B`, `1.5 MiB`, `16 MiB`
pub fn size(bytes: u64) -> String {
    let mut value = bytes as f64;
    let mut unit = "B";
    for larger in ["KiB", "MiB", "GiB", "TiB"] {
        if value >= 1024.0 {
            value /= 1024.0;
            unit = larger;
        }
    }
    format!("{} {unit}", format!("{value:.1}").trim_end_matches(".0"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_takes_the_largest_unit_that_fits() {
        assert_eq!((size(10), size(1536)), ("10 B".into(), "1.5 KiB".into()));
    }

    #[test]
    fn a_word_in_another_script_is_near_nothing() {
        assert_eq!(nearest("imags", &["charts", "images"]), Some("images"));
        assert_eq!(nearest("образы", &["arch", "vars"]), None);
        assert_eq!(nearest("ｉｍａｇｅｓ", &["charts", "images"]), None);
    }

    #[test]
    fn an_excerpt_is_one_harmless_line() {
        assert_eq!(excerpt(" a\x1b[31m\r\n b ", 20), "a [31m b");
        assert_eq!(excerpt("abcdefgh", 3), "abc…");
        assert_eq!(excerpt("abc", 3), "abc");
    }
}

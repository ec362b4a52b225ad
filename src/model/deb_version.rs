//! dpkg's order of versions (Debian Policy 5.6.12).

use std::cmp::Ordering;

/// Compares two whole versions, such as `1:2.0~rc1-3`.
pub fn compare(left: &str, right: &str) -> Ordering {
    let parts = split(left).into_iter().zip(split(right));
    parts
        .map(|(left, right)| compare_part(left.as_bytes(), right.as_bytes()))
        .find(|order| order.is_ne())
        .unwrap_or(Ordering::Equal)
}

/// The epoch, the upstream version and the revision.
fn split(version: &str) -> [&str; 3] {
    let (epoch, rest) = version.split_once(':').unwrap_or(("", version));
    let (upstream, revision) = rest.rsplit_once('-').unwrap_or((rest, ""));
    [epoch, upstream, revision]
}

/// Compares runs of other characters and runs of digits in turn.
fn compare_part<'a>(mut left: &'a [u8], mut right: &'a [u8]) -> Ordering {
    while !left.is_empty() || !right.is_empty() {
        let [left_text, right_text] =
            [&mut left, &mut right].map(|text| take(text, |byte| !byte.is_ascii_digit()));
        let weights = (0..left_text.len().max(right_text.len()))
            .map(|position| weight(left_text.get(position)).cmp(&weight(right_text.get(position))));
        // With the leading zeros gone, the longer number is the greater one. Comparing lengths and then
        // digits works for numbers of any size.
        let [left_number, right_number] = [&mut left, &mut right].map(|text| {
            take(text, |byte| byte == b'0');
            take(text, |byte| byte.is_ascii_digit())
        });
        if let Some(order) = weights
            .chain([left_number.len().cmp(&right_number.len()), left_number.cmp(right_number)])
            .find(|order| order.is_ne())
        {
            return order;
        }
    }
    Ordering::Equal
}

/// Removes the leading bytes that are `wanted` from `text`, and returns them.
fn take<'a>(text: &mut &'a [u8], wanted: impl Fn(u8) -> bool) -> &'a [u8] {
    let (run, rest) = text.split_at(text.iter().take_while(|byte| wanted(**byte)).count());
    *text = rest;
    run
}

/// A tilde sorts before the end, the end before letters, and letters before the rest.
fn weight(byte: Option<&u8>) -> i32 {
    match byte {
        Some(b'~') => -1,
        None => 0,
        Some(letter) if letter.is_ascii_alphabetic() => i32::from(*letter),
        Some(other) => i32::from(*other) + 256,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn tildes_epochs_and_revisions_sort_as_in_dpkg() {
        let rising =
            ["1.0~~", "1.0~rc1", "1.0", "1.0-1", "1.0-10", "1.0a", "1.0+b1", "1.0.1", "1.10", "1:0.9"];
        for pair in rising.windows(2) {
            assert_eq!(compare(pair[0], pair[1]), Ordering::Less, "{pair:?}");
        }
        for (a, b) in [("1.0a", "1.0a0"), ("0:1.0", "1.0-0"), ("1.01", "1.1")] {
            assert_eq!(compare(a, b), Ordering::Equal, "{a} {b}");
        }
    }

    const VERSION: &str = "([0-2]:)?[0-2][012ab.+~]{0,4}(-[01a~]{1,2})?";

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_tilde_lowers_and_a_plus_raises(version in VERSION) {
            prop_assert!(compare(&(version.clone() + "~1"), &version).is_lt());
            prop_assert!(compare(&(version.clone() + "+1"), &version).is_gt());
        }

        #[test]
        fn numbers_of_any_length_compare_by_value(a: u128, b: u128) {
            prop_assert_eq!(compare(&format!("1.{a}"), &format!("1.0{b}")), a.cmp(&b));
        }
    }
}

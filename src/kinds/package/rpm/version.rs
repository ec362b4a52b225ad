//! rpm's order of versions, and its rule for whether two ranges meet.

use std::cmp::Ordering;

use rpm_version::Evr;

use crate::kinds::package::records::Sense;

/// The epoch, the version and the release; the first and last may be empty.
pub fn split(evr: &str) -> (&str, &str, &str) {
    let numbered = evr.split_once(':').filter(|(epoch, _)| epoch.bytes().all(|byte| byte.is_ascii_digit()));
    let (epoch, rest) = numbered.unwrap_or(("", evr));
    let (version, release) = rest.rsplit_once('-').unwrap_or((rest, ""));
    (epoch, version, release)
}

/// `[epoch:]version[-release]`
pub fn join(epoch: &str, version: &str, release: &str) -> String {
    let epoch = if matches!(epoch, "" | "0") { String::new() } else { format!("{epoch}:") };
    format!("{epoch}{version}{}{release}", if release.is_empty() { "" } else { "-" })
}

/// Compares two whole versions, such as `1:2.0-3.el9`.
pub fn compare(left: &str, right: &str) -> Ordering {
    Evr::from(split(left)).cmp(&Evr::from(split(right)))
}

/// Whether some version lies in both ranges. A side without a release stands for every release.
pub fn overlap((left_sense, left): (Sense, &str), (right_sense, right): (Sense, &str)) -> bool {
    let (left_epoch, left_version, mut left_release) = split(left);
    let (right_epoch, right_version, mut right_release) = split(right);
    // `= 1.0` includes every release of 1.0, so it overlaps even `> 1.0-3`.
    let takes_any_release = (left_release.is_empty() && !right_release.is_empty() && left_sense.equal)
        || (right_release.is_empty() && !left_release.is_empty() && right_sense.equal);
    if left_release.is_empty() || right_release.is_empty() {
        left_release = "";
        right_release = "";
    }
    let left = Evr::from((left_epoch, left_version, left_release));
    let right = Evr::from((right_epoch, right_version, right_release));
    // Where the two versions differ, the ranges overlap if either reaches towards the other's version. Where
    // they are equal, both ranges must include that version, or go on in the same direction.
    match left.cmp(&right) {
        Ordering::Less => left_sense.greater || right_sense.less,
        Ordering::Greater => left_sense.less || right_sense.greater,
        Ordering::Equal => {
            takes_any_release
                || (left_sense.equal && right_sense.equal)
                || (left_sense.less && right_sense.less)
                || (left_sense.greater && right_sense.greater)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn meets(have: &str, signs: &str, want: &str) -> bool {
        overlap((Sense::EQUAL, have), (Sense::parse(signs).unwrap(), want))
    }

    #[test]
    fn tildes_carets_and_epochs_sort_as_in_rpm() {
        let rising = ["1.0~rc1-1", "1.0-1", "1.0-10", "1.0^git1-1", "1.0a-1", "1.0.1-1", "1.10-1", "1:0.9-1"];
        for pair in rising.windows(2) {
            assert_eq!(compare(pair[0], pair[1]), Ordering::Less, "{pair:?}");
        }
    }

    #[test]
    fn a_need_without_a_release_takes_any_but_minds_the_epoch() {
        assert!(meets("1.2-7", "=", "1.2") && meets("1.2-7", "<=", "1.2") && meets("1.2", ">", "1.2-3"));
        assert!(
            !meets("1.2-7", ">", "1.2") && !meets("1:1.2-7", "=", "1.2") && !meets("1.2-7", "=", "1.2-8")
        );
    }

    const VERSION: &str = "([0-2]:)?[0-2][012ab._~^]{0,4}-[01a~]{1,2}";

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn ranges_follow_the_order(a in VERSION, b in VERSION, signs in "<|<=|=|>=|>") {
            prop_assert_eq!(meets(&a, &signs, &b), Sense::parse(&signs).unwrap().accepts(compare(&a, &b)));
        }
    }
}

//! The words for architectures that stand inside tags and URLs.

use super::platform::Arch;

/// The first match wins, so a word comes before any word that is a prefix of it.
const ARCH_WORDS: [&str; 16] = [
    "amd64", "x86_64", "x86-64", "x64", "arm64v8", "arm64", "aarch64", "armv7hl", "armv7l", "armv7", "armhf",
    "arm", "ppc64le", "ppc64el", "riscv64", "s390x",
];

/// Replaces each architecture word in `text` with what `new` returns. `new` gets the word in lower case,
/// and as it is written.
pub fn replace(text: &str, mut new: impl FnMut(&'static str, &str) -> String) -> String {
    let mut replaced = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        let starts_with = |word: &&str| {
            let Some((head, tail)) = rest.split_at_checked(word.len()) else { return false };
            // The short words count only where they stand alone: `arm` is also in `alarm`.
            let alone =
                || !replaced.ends_with(char::is_alphanumeric) && !tail.starts_with(char::is_alphanumeric);
            head.eq_ignore_ascii_case(word) && (word.len() > 3 || alone())
        };
        // Only these letters start one of the words, which spares the search at most characters.
        let word = if "axprsAXPRS".contains(next) { ARCH_WORDS.into_iter().find(starts_with) } else { None };
        let (taken, after) = rest.split_at(word.map_or(next.len_utf8(), str::len));
        match word {
            Some(word) => replaced.push_str(&new(word, taken)),
            None => replaced.push_str(taken),
        }
        rest = after;
    }
    replaced
}

/// Replaces each architecture word with `<arch>`, so that builds of one artifact get the same name.
pub fn fold(text: &str) -> String {
    replace(text, |_, _| "<arch>".into())
}

/// Guesses the name of the same artifact's build for `arch`. A word in rpm's spelling is replaced by rpm's
/// name for `arch`, and any other by Go's.
pub fn translate(text: &str, arch: Arch) -> String {
    replace(text, |word, _| {
        if matches!(word, "x86_64" | "aarch64") { arch.machine() } else { arch.go_name() }.into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_for_an_architecture_folds_into_one() {
        let folded =
            ["amd64", "x86_64", "x64", "arm64", "AArch64", "arm"].map(|word| fold(&format!("a_{word}.tgz")));
        assert_eq!(folded, ["a_<arch>.tgz"; 6]);
        assert_eq!(fold("alarm/0x640:arms"), "alarm/0x640:arms");
        assert_eq!(translate("linux-x64/é_x86_64", Arch::Arm64), "linux-arm64/é_aarch64");
    }
}

//! Tells a URL's query that only chooses content, such as `version=2&arch=arm64`, from one that may hold a token.
//!
//! No rule can recognize every token, so a parameter is *harmless* only if its name is a well-known one and its
//! value is short and plain. Any other parameter counts as a token. A *withheld* query is one of which only the
//! hash is known: it still names a stored file, and cannot be sent.

use super::digest::Digest;

/// The parameters that choose a version, a platform or a form of download.
const HARMLESS_NAMES: [&str; 41] = [
    "arch",
    "architecture",
    "archive",
    "at",
    "basearch",
    "branch",
    "cc",
    "channel",
    "country",
    "dist",
    "distro",
    "dl",
    "download",
    "edition",
    "ext",
    "file",
    "filename",
    "format",
    "infra",
    "inline",
    "job",
    "lang",
    "name",
    "os",
    "package",
    "path",
    "platform",
    "product",
    "protocol",
    "raw",
    "ref",
    "ref_type",
    "release",
    "releasever",
    "repo",
    "service",
    "tag",
    "type",
    "v",
    "ver",
    "version",
];
/// A value with a longer run of letters and digits looks like a key.
const MAX_WORD: usize = 15;
/// So does a longer value, such as a UUID.
const MAX_VALUE: usize = 31;

/// How a withheld query starts. The hash follows.
const WITHHELD: &str = "stowage-withheld=";
/// How the name of the variable for a withheld query starts. The hash follows.
const VARIABLE: &str = "query_";

fn is_harmless(parameter: &str) -> bool {
    let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
    let is_known = HARMLESS_NAMES.iter().any(|known| known.eq_ignore_ascii_case(name));
    let is_word =
        |word: &str| word.len() <= MAX_WORD && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_plain = value.len() <= MAX_VALUE && value.split(['.', '-', '_', '/', '+', '~', ',']).all(is_word);
    parameter.is_empty() || (is_known && is_plain)
}

/// Whether any parameter of the query may be a token.
pub fn has_token(query: &str) -> bool {
    !query.split('&').all(is_harmless)
}

/// The query's harmless parameters, if it has any.
pub fn harmless_part(query: &str) -> Option<String> {
    let kept = Vec::from_iter(query.split('&').filter(|parameter| is_harmless(parameter)));
    (!kept.is_empty()).then(|| kept.join("&"))
}

/// Twelve hex digits that stand for the query. They are the same once it is withheld.
pub fn hash(query: &str) -> String {
    hash_after(WITHHELD, query).map_or_else(|| Digest::of(query.as_bytes()).short(), str::to_owned)
}

fn hash_after<'a>(prefix: &str, text: &'a str) -> Option<&'a str> {
    text.strip_prefix(prefix).filter(|hash| is_hash(hash))
}

/// Whether `text` has the form of what [`hash`] returns.
pub fn is_hash(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn is_withheld(query: &str) -> bool {
    hash_after(WITHHELD, query).is_some()
}

/// The withheld form of a query.
pub fn withheld(query: &str) -> String {
    format!("{WITHHELD}{}", hash(query))
}

/// The name of the list variable that `record` writes in place of a query with a token.
pub fn variable(query: &str) -> String {
    format!("{VARIABLE}{}", hash(query))
}

/// What such a [`variable`] stands for while no list sets it: the withheld query. `None` for any other name.
pub fn of_unset_variable(name: &str) -> Option<String> {
    hash_after(VARIABLE, name).map(|hash| format!("{WITHHELD}{hash}"))
}

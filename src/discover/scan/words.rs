//! Decides whether a text in a Kubernetes manifest is an image's name.
//!
//! Images also stand in variables, flags and configuration files, among ports, labels and paths that look
//! much like them. The keys around a text give a *hint*, as `sidecarImage` does. The weaker the hint, the
//! more the text itself must look like an image.

use super::template;
use crate::model::reference::{Reference, is_registry};

/// How strongly the keys around a value suggest that it is an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ImageHint {
    None,
    /// A key nearby mentions images: `IMAGE_FOR_BACKUPS`, or a key below `images:`.
    Near,
    /// Its own key names an image: `sidecarImage`, `--agent-image`.
    Named,
    /// Nothing else can stand there: a container's `image`.
    Certain,
}

/// A key in lower case without its separators, so that `CSI_IMAGE` and `csiImage` are alike.
pub fn fold(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).map(|character| character.to_ascii_lowercase()).collect()
}

pub fn speaks_of_images(text: &str) -> bool {
    text.as_bytes().windows(5).any(|word| word.eq_ignore_ascii_case(b"image"))
}

impl ImageHint {
    pub fn of_key(key: &str) -> Self {
        if !speaks_of_images(key) {
            return Self::None;
        }
        let key = fold(key);
        let naming = ["image", "images", "imagename", "imageref", "imagereference", "imageoverride"];
        if naming.iter().any(|end| key.ends_with(end)) || key.starts_with("relatedimage") {
            Self::Named
        } else {
            Self::Near
        }
    }
}

/// A reference's name, tag and digest as they are written.
pub fn split(text: &str) -> (&str, Option<&str>, Option<&str>) {
    let (rest, digest) = text.split_once('@').map_or((text, None), |(rest, digest)| (rest, Some(digest)));
    match rest.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag), digest),
        _ => (rest, None, digest),
    }
}

/// The registry that a name spells out.
pub fn host(name: &str) -> Option<&str> {
    name.split_once('/').map(|(first, _)| first).filter(|first| is_registry(first))
}

/// Removes the `user:password@` from a URL or a reference. A digest's `@` stays.
pub fn without_password(text: &str) -> &str {
    text.rsplit_once('@').map(|(_, rest)| rest).filter(|rest| rest.contains('/')).unwrap_or(text)
}

/// Whether `text` is an image, or would be one with its variables filled in.
pub fn is_image(text: &str, hint: ImageHint) -> bool {
    // An admission policy has patterns where a pod has images.
    if text.is_empty() || (text.contains(['*', '?', '!']) && !text.contains(['{', '('])) {
        return false;
    }
    if template::first_variable(text).is_some() {
        let stand_in = template::replace(text, |_| Some("0"));
        return hint >= ImageHint::Named
            || (host(&stand_in).is_some_and(hosts_images) && fits(&stand_in, ImageHint::None));
    }
    hint == ImageHint::Certain || fits(text, hint)
}

/// Whether a text is what a Go template makes of an image when the value of its tag is missing.
pub fn lacks_a_part(text: &str) -> bool {
    let is_unfinished = text.ends_with([':', '@']) || text.contains("%!") || text.contains("<nil>");
    is_unfinished && text.contains('/') && !text.contains("://")
}

/// Whether a text with no variables looks enough like an image, given its hint.
fn fits(text: &str, hint: ImageHint) -> bool {
    if let Some(artifact) = text.strip_prefix("oci://") {
        // With no tag it is most likely a repository of charts.
        let (name, tag, digest) = split(artifact);
        return host(name).is_some()
            && (tag.is_some() || digest.is_some())
            && text.parse::<Reference>().is_ok();
    }
    let text = text.strip_prefix("docker://").unwrap_or(text);
    let (name, tag, digest) = split(text);
    if (hint < ImageHint::Named && tag.is_none() && digest.is_none())
        || text.contains("://")
        || text.parse::<Reference>().is_err()
    {
        return false;
    }
    let host = host(name);
    let Some(tag) = tag.filter(|_| digest.is_none()) else {
        return digest.is_some() || (name.contains('/') && !is_file(name) && !host.is_some_and(hosts_names));
    };
    // `sha256:…` is a checksum, and a name under such a domain is a label or a source path.
    if matches!(name, "sha256" | "sha512") || host.is_some_and(hosts_names) {
        return false;
    }
    let port = tag.parse::<u16>().is_ok_and(|port| port >= 80 || port == 53);
    let release = tag.contains(|character: char| character.is_ascii_digit()) || is_channel(tag);
    match (hint, host) {
        // An address, or a ratio such as `16:9`.
        _ if !name.contains('/') && ((port && is_registry(name)) || !name.contains(char::is_alphabetic)) => {
            false
        }
        (ImageHint::Named | ImageHint::Certain, _) => true,
        (_, Some(host)) if hosts_images(host) => true,
        // `example.com/gpu:1` is a resource, and `example.com/pool:NoSchedule` a taint.
        (ImageHint::None, Some(_)) => release && !tag.bytes().all(|byte| byte.is_ascii_digit()),
        (ImageHint::None, None) => {
            name.contains('/') && !is_file(name) && (is_version(tag) || tag == "latest")
        }
        (ImageHint::Near, _) => release && !is_file(name) && (!port || host.is_some()),
    }
}

/// Whether a host is a well-known registry, or is named like one.
pub fn hosts_images(host: &str) -> bool {
    let telling = [
        "docker", "quay", "gcr", "ghcr", "ecr", "mcr", "nvcr", "cgr", "azurecr", "icr", "ocir", "cr",
        "harbor", "registry", "pkg",
    ];
    !host.contains(".svc") && host.split(['.', '-', ':']).any(|label| telling.contains(&label))
}

/// Whether a domain prefixes labels, taints, API groups or source paths, and never images.
fn hosts_names(host: &str) -> bool {
    let domains = ["kubernetes.io", "k8s.io", "x-k8s.io", "github.com", "golang.org"];
    let under =
        |domain: &&str| host.strip_suffix(domain).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'));
    domains.iter().any(under) && !host.starts_with("registry.") && !host.starts_with("docker.")
}

fn is_channel(tag: &str) -> bool {
    matches!(tag, "latest" | "stable" | "main" | "master" | "edge" | "nightly" | "canary" | "alpine")
}

/// `1.2`, `v1` or `v1.2.3-rc1`, but no port.
fn is_version(tag: &str) -> bool {
    let number = tag.strip_prefix('v').unwrap_or(tag);
    number.starts_with(|character: char| character.is_ascii_digit())
        && (number.len() < tag.len() || number.contains('.'))
}

pub fn is_file(name: &str) -> bool {
    let kinds = [
        "png", "jpg", "jpeg", "gif", "svg", "ico", "webp", "iso", "img", "qcow2", "raw", "vmdk", "ova",
        "tar", "gz", "tgz", "zip", "yaml", "yml", "json", "go", "py", "sh", "conf", "txt",
    ];
    name.rsplit_once('.').is_some_and(|(_, extension)| kinds.contains(&extension))
}

/// Calls `found` with each image in a line of a script, a configuration file or a list of pairs.
pub fn in_line(line: &str, hint: ImageHint, mut found: impl FnMut(String)) {
    let line = template::mask_expressions(line);
    let mut named = false;
    for piece in line.split_inclusive(|character: char| {
        character.is_whitespace() || "\"'`,;=()[]{}<>|\\".contains(character)
    }) {
        let word = piece.trim_end_matches(|character: char| {
            character.is_ascii() && !character.is_alphanumeric() && character != '/'
        });
        if word.starts_with('#') || piece.starts_with('#') {
            return;
        }
        if word.is_empty() {
            continue;
        }
        let text = template::unmask(word);
        // A script's own `$IMAGE` is not a manifest's variable.
        let literal = template::first_variable(&text).is_none();
        let own = if named && literal { ImageHint::Named } else { hint.min(ImageHint::Near) };
        let assigns = word.starts_with('-') || piece.trim_end().ends_with([':', '=', '"']);
        named = assigns && ImageHint::of_key(word) == ImageHint::Named;
        if is_image(&text, own) {
            found(text.into_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_only_looks_like_an_image_is_none() {
        for text in [
            "system:auth-delegator",
            "redis:6379",
            "db.example.org:5432",
            "10.0.0.1:53",
            "rbac.authorization.k8s.io/v1",
            "https://example.org/app:v1.2",
            "node-role.kubernetes.io/master:NoSchedule",
            "example.com/pool:NoExecute",
            "kube-system/dns:53",
            "cmd/main.go:12.4",
            "16:9",
            "*:latest",
            "${HOST}:${PORT}",
        ] {
            assert!(!is_image(text, ImageHint::None) && !is_image(text, ImageHint::Near), "{text}");
        }
        assert!(!is_image("example.com/gpu:1", ImageHint::None));
        assert!(!is_image("static/logo.png", ImageHint::Named));
    }

    #[test]
    fn a_name_needs_less_proof_the_more_its_place_says() {
        let least = |text| {
            [ImageHint::None, ImageHint::Near, ImageHint::Named, ImageHint::Certain]
                .into_iter()
                .find(|hint| is_image(text, *hint))
        };
        assert_eq!(least("quay.io/org/app:tip"), Some(ImageHint::None));
        assert_eq!(least("images.example.org:5000/app:v1"), Some(ImageHint::None));
        assert_eq!(least("org/app:1.2"), Some(ImageHint::None));
        assert_eq!(least("quay.io/org/app:${TAG}"), Some(ImageHint::None));
        assert_eq!(least("postgres:16"), Some(ImageHint::Near));
        assert_eq!(least("amazonlinux:2023"), Some(ImageHint::Named));
        assert_eq!(least("org/app"), Some(ImageHint::Named));
        assert_eq!(least("busybox"), Some(ImageHint::Certain));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_line_yields_only_pieces_of_itself(line in "([a-c1/:@.$(){}%\"é =]|image|quay.io/){0,30}") {
            in_line(&line, ImageHint::Named, |image| assert!(line.contains(&image), "{image}"));
        }
    }
}

use super::*;
use crate::kinds::image::entry::Image;

pub const SKOPEO: &str = "\
r.example:5000:
  images:
    all: []
    some: [1.10, 'sha256:SUM1']
  images-by-tag-regex: {matched: ^1\\.2}
  images-by-semver: {ranged: '>= 3.1'}
  credentials: {username: ann, password: hunter2}
  tls-verify: false
";

#[test]
fn skopeo_lists_tags_and_an_empty_list_is_every_tag() {
    let (mut plan, warnings) = Folder::of(&[("sync.yml", SKOPEO)]).read("sync.yml");
    plan.images.retain(|image| image.arch == Arch::Amd64);
    let chosen = |image: &Image| match &image.tags {
        Some(tags) => format!("{} {:?} {:?}", image.reference.repository, tags.regex, tags.semver),
        None => image.reference.to_string(),
    };
    let expected = [
        "all None None",
        r#"matched Some("^1\\.2") None"#,
        r#"ranged None Some(">= 3.1")"#,
        "r.example:5000/some:1.10",
        &format!("r.example:5000/some@sha256:{}", sum(1)),
    ];
    assert_eq!(plan.images.iter().map(|image| chosen(image)).collect::<Vec<_>>(), expected);
    assert_start(&warnings, &["sync.yml:7: `credentials`", "sync.yml:8: `tls-verify: false`"]);
    assert!(!warnings.concat().contains("hunter2"));
}

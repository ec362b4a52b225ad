//! The checksums and digests of what moves are taken from its sources.

use sha2::Digest as _;

use super::*;

/// Writes the list for version 1.0.0, upgrades, and expects the list for 1.0.1.
#[track_caller]
fn assert_moves(list: impl Fn(&str) -> String) {
    let sandbox = Sandbox::new();
    sandbox.write(LIST, list("1.0.0")).run("download").ok();
    sandbox.run("upgrade").ok();
    assert_eq!(sandbox.read(LIST), list("1.0.1"));
    sandbox.run("download --locked").ok();
}

#[test]
fn an_image_s_digest_keeps_its_form() {
    let upstream = Upstream::start();
    let host = upstream.host();
    for repository in ["a", "b", "c"] {
        publish(&upstream, &[&format!("{repository}:1.0.0"), &format!("{repository}:1.0.1")]);
    }
    upstream.push("a:stable", &image("a:1.0.0"));
    assert_moves(|version| {
        let [a, b, c] = ["a", "b", "c"].map(|repository| image(&format!("{repository}:{version}")));
        format!(
            "components:
  app:
    images:
      - {host}/a:{version}@{}
      - {host}/a:stable@{}
      - ref: {host}/b:{version}
        digest: {}
      - ref: {host}/c:{version}
        digest:
          amd64: {}
          arm64: {}
",
            a.digest(),
            image("a:1.0.0").digest(),
            b.digest(),
            c.children[0].digest(),
            c.children[1].digest(),
        )
    });
}

#[test]
fn a_chart_s_checksum_and_digest_move() {
    let upstream = Upstream::start();
    let host = upstream.host();
    let repo = publish_charts(&upstream, &[("a", "1.0.0"), ("a", "1.0.1")]);
    for version in ["1.0.0", "1.0.1"] {
        upstream.push(&format!("b:{version}"), &oci_chart("b", version));
    }
    assert_moves(|version| {
        format!(
            "components:
  app:
    charts:
      - {{repo: '{repo}', name: a, version: {version}, sha256: {}}}
      - ref: oci://{host}/b:{version}@{}
",
            sha256(chart("a", version, &[])),
            oci_chart("b", version).digest(),
        )
    });
}

#[test]
fn the_files_of_a_variable_get_every_sort_of_checksum() {
    let upstream = Upstream::start();
    let host = upstream.host();
    publish(&upstream, &["web:1.0.0", "web:1.0.1"]);
    for version in ["1.0.0", "1.0.1"] {
        for name in ["amd64", "arm64", "long", "named", "copy"] {
            upstream.put(&format!("/{version}/{name}"), format!("{name} {version}"));
        }
        upstream.put(&format!("/{version}/packed"), gzip(&tar(&[("tool", version.as_bytes())])));
    }
    assert_moves(|version| {
        let of = |name: &str| sha256(format!("{name} {version}"));
        format!(
            "components:
  app:
    vars:
      version: {version}
      sum: {}
    images: ['{host}/web:${{version}}']
    files:
      - url: http://{host}/${{version}}/${{arch}}
        sha256: {{amd64: {}, arm64: 'sha256:{}'}}
      - url: http://{host}/${{version}}/long
        sha512: {}
      - url: http://{host}/${{version}}/packed
        sha256: {}
        checksum_of: tool
      - url: http://{host}/${{version}}/named
        sha256: ${{sum}}
        alternates:
          - url: http://{host}/${{version}}/copy
            sha256: {}
",
            of("named"),
            of("amd64"),
            of("arm64"),
            hex::encode(sha2::Sha512::digest(format!("long {version}"))),
            sha256(version),
            of("copy"),
        )
    });
}

#[test]
fn no_checksum_is_taken_of_a_login_page_or_against_the_published_one() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let host = upstream.host();
    publish(&upstream, &["web:1.0.0", "web:1.0.1"]);
    upstream.put("/1.0.1/tool.sha256", sha256("new"));
    let list = |version: &str, content: &str, more: &str| {
        format!(
            "vars: {{version: {version}}}
components:
  app:
    images: ['{host}/web:${{version}}']
    files:
      - {{url: 'http://{host}/${{version}}/tool', sha256: {}{more}}}
",
            sha256(content)
        )
    };
    let published = format!(", checksum_url: 'http://{host}/${{version}}/tool.sha256'");
    for (served, more) in [("<html>Sign in</html>", ""), ("tampered", published.as_str())] {
        upstream.put("/1.0.1/tool", served);
        sandbox.write(LIST, list("1.0.0", "old", more));
        let before = files(&sandbox);
        sandbox.run("upgrade --retries 0").exits(1).says("app.yml");
        assert_eq!(files(&sandbox), before);
    }
    upstream.put("/1.0.1/tool", "new");
    sandbox.run("upgrade").ok();
    assert_eq!(sandbox.read(LIST), list("1.0.1", "new", &published));
}

#[test]
fn a_checksum_that_an_unmoved_entry_shares_is_not_changed() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let host = upstream.host();
    publish(&upstream, &["web:1.0.0", "web:1.0.1"]);
    upstream.push("web:stable", &image("web:1.0.0"));
    let old = image("web:1.0.0").digest();
    let moving = format!("{{ref: '{host}/web:1.0.0', digest: &digest '{old}'}}");
    sandbox.list("images", &[&moving, &format!("{{ref: '{host}/web:stable', digest: *digest}}")]);
    let before = files(&sandbox);
    sandbox.run("upgrade").exits(1).says("app.yml:5").says("it is shared");
    assert_eq!(files(&sandbox), before);
}

#[test]
fn a_run_for_one_architecture_leaves_no_stale_digest_of_another() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    publish(&upstream, &["web:1.0.0", "web:1.0.1"]);
    let entry = |version: &str| {
        let digests = Vec::from_iter(image(&format!("web:{version}")).children.iter().map(Image::digest));
        let host = upstream.host();
        format!(
            "{{ref: '{host}/web:{version}', digest: {{amd64: '{}', arm64: '{}'}}}}",
            digests[0], digests[1]
        )
    };
    sandbox.list("images", &[&entry("1.0.0")]).run("upgrade --arch amd64").ok();
    assert!(sandbox.read(LIST).contains(&entry("1.0.1")));
}

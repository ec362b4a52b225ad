//! Variables, and entries that move together.

use super::*;

#[test]
fn a_variable_moves_only_to_where_all_its_entries_exist() {
    let world = World::new();
    let versions = ["1.0.0", "1.0.1", "1.0.2", "1.0.3", "1.0.4", "1.0.5"];
    for version in versions {
        world.push("server", &[&format!("v{version}")], BOTH);
        world.push(
            "agent",
            &[&format!("{version}-slim")],
            if version == "1.0.5" { &["amd64"] } else { BOTH },
        );
        for name in ["tool-amd64", "tool-arm64"] {
            world.upstream.put(&format!("/{version}/{name}"), "tool");
        }
        let sum = &digest("tool")[7..];
        world.upstream.put(&format!("/{version}/sums"), format!("{sum}  tool-amd64\n{sum}  tool-arm64\n"));
    }
    world.publish(&versions);
    world.upstream.remove("/1.0.4/tool-arm64");
    world.upstream.remove("web-1.0.3.tgz");
    world.upstream.remove("/1.0.2/sums");
    world.app(
        "vars: {version: 1.0.0, tag: 'v${version}', replicas: 3},
        images: ['HOST/server:${tag}', 'HOST/agent:${version}-slim'],
        charts: [{repo: 'http://HOST/charts', name: web, version: '${version}'}],
        files: [{url: 'http://HOST/${version}/tool-${arch}', checksum_url: 'http://HOST/${version}/sums'}]",
    );
    let answer = world.only("");
    assert_eq!((&answer["name"], steps(&answer)), (&json!("app.version"), ["1.0.1", "-", "-"]));
    let lacks = [
        "1.0.5 agent:1.0.5-slim arm64",
        "1.0.4 tool-arm64 arm64",
        "1.0.3 web:1.0.3 amd64,arm64",
        "1.0.2 sums amd64,arm64",
    ];
    assert_eq!(passed_over(&answer), lacks);
}

#[test]
fn a_site_chooses_a_variable_but_all_that_it_governs_counts() {
    let world = World::new();
    world.push("a", &["1.0.0", "1.0.1", "1.0.2"], &["amd64"]);
    world.push("b", &["1.0.0", "1.0.1"], &["arm64"]);
    world.write(
        "requirements/app.yml",
        "vars: {version: 1.0.0}
sites: {north: {components: [a], arch: [amd64]}, south: {components: [b, c], arch: [arm64]}}
components:
  a: {images: ['HOST/a:${version}']}
  b: {images: ['HOST/b:${version}']}
  c: {vars: {version: 5.0.0}, images: ['HOST/c:${version}']}
",
    );
    let answer = world.only("--site north");
    assert_eq!(steps(&answer), ["1.0.1", "-", "-"]);
    assert_eq!(passed_over(&answer), ["1.0.2 b:1.0.2 arm64"]);
}

#[test]
fn the_builds_in_two_folders_move_together() {
    let world = World::new();
    world.push("web-amd64", &["1.0.0", "1.0.1", "1.0.2"], &["amd64"]);
    world.push("web-arm64", &["1.0.0", "1.0.1"], &["arm64"]);
    world.write("requirements/amd64/app.txt", "HOST/web-amd64:1.0.0\n");
    world.write("requirements/arm64/app.txt", "HOST/web-arm64:1.0.0\n");
    let answer = world.only("");
    assert_eq!((steps(&answer), &answer["not_editable"]), (["1.0.1", "-", "-"], &Value::Null));
}

#[test]
fn a_version_that_is_put_together_is_reported_and_not_edited() {
    let world = World::new();
    world.push("web", &["1.2.3", "1.2.4"], BOTH);
    world.app("vars: {minor: '1.2'}, images: ['HOST/web:${minor}.3']");
    let answer = world.only("");
    assert_eq!((steps(&answer), &answer["not_editable"]), (["1.2.4", "-", "-"], &json!("composed")));
}

#[test]
fn a_variable_of_files_that_nothing_lists_is_not_judged() {
    let world = World::new();
    world.app("vars: {version: 1.0.0}, files: ['http://HOST/${version}/tool']");
    let answer = world.only("");
    assert_eq!(
        (&answer["name"], &answer["up_to_date"], doubts(&answer)),
        (&json!("app.version"), &json!(false), 1)
    );
}

#[test]
fn a_newer_tag_that_no_value_of_the_variable_gives_is_named() {
    for (suffix, newer) in [("-r3", "1.0.0-r4"), ("-r3", "1.0.1-r0"), ("-rc.1", "1.0.0")] {
        let world = World::new();
        world.push("web", &[&format!("1.0.0{suffix}"), newer], BOTH);
        world.app(&format!("vars: {{version: 1.0.0}}, images: ['HOST/web:${{version}}{suffix}']"));
        world.run("outdated").ok().says(&format!("{newer} is newer than 1.0.0{suffix}")).says("0 up to date");
    }
}

#[test]
fn a_file_with_a_stated_checksum_needs_its_checksum_file_too() {
    let world = World::new();
    world.push("web", &["1.0.0", "1.0.1"], BOTH);
    world.upstream.put("/1.0.1/tool", "new");
    world.app(&format!(
        "vars: {{version: 1.0.0}}, images: ['HOST/web:${{version}}'],
        files: [{{url: 'http://HOST/${{version}}/tool', checksum_url: 'http://HOST/${{version}}/sums', sha256: '{}'}}]",
        &digest("old")[7..]
    ));
    assert_eq!(passed_over(&world.only("")), ["1.0.1 sums amd64,arm64"]);
}

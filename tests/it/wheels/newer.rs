//! `outdated` on the packages of a Python lock.

use super::*;

#[test]
fn a_newer_release_needs_a_wheel_for_each_architecture_and_the_python_lock_is_never_edited() {
    let site = Site::new();
    let index = format!("index = '{}'\n", site.0.url("/simple"));
    let packages =
        site.package("fast-lib", "2.0.0", &[AMD, ARM]) + &index + &site.package("lone", "1", &[PURE]);
    let links = [
        ("", format!("fast_lib-2.0.1-{AMD}.whl")),
        ("data-requires-python=\"&gt;=3.9\"", format!("fast_lib-2.0.1-{ARM}.whl")),
        ("", format!("fast_lib-2.0.2-{AMD}.whl")),
        ("", "fast_lib-2.0.2.tar.gz".into()),
        ("data-yanked=\"\"", format!("fast_lib-2.0.3-{PURE}.whl")),
        ("", format!("fast_lib-2.0.4rc1-{PURE}.whl")),
        ("data-requires-python=\"&gt;=3.13\"", format!("fast_lib-3.0.0-{PURE}.whl")),
    ];
    let page = links.map(|(attributes, name)| format!("<a href=\"/p/{name}\" {attributes}>{name}</a><br>"));
    site.0.put("/simple/fast-lib/", page.concat());
    let sandbox = site.lock(&packages);
    let before = sandbox.read("requirements/pylock.toml");

    let shown = sandbox.run("outdated").says("names no index").never_says("2.0.3").never_says("2.0.4").stdout;
    let row = shown.lines().find(|line| line.contains("fast-lib") && line.contains("2.0.0")).unwrap();
    assert!(row.contains("2.0.1") && !row.contains("2.0.2") && !row.contains("3.0.0"), "{shown}");
    assert!(shown.contains("2.0.2") && shown.contains("a wheel for Python 3.12"), "{shown}");
    sandbox.run("upgrade").ok().says("uv pip compile");
    assert_eq!(sandbox.read("requirements/pylock.toml"), before);

    site.0.put("/simple/fast-lib/", "<html>Sign in</html>");
    sandbox.run("outdated").exits(1).says("lists no file");
}

//! Which rpm packages a list brings.

use super::dnf::REPO;
use super::*;

#[test]
fn rich_dependencies_are_met_for_whatever_the_node_may_have() {
    let world = World::rpm(&[
        "cond 1-1; requires (x if y); requires (absent if z); requires rpmlib(RichDependencies)",
        "either 1-1; requires (absent or (x and y))",
        "range 1-1; requires (a >= 1 with a < 2)",
        "but 1-1; requires (a without a >= 1)",
        "branch 1-1; requires (x if z else y)",
        "stuck 1-1; requires (absent if y); requires y",
        "x 1-1",
        "y 1-1",
        "a 0.5-1",
        "a 1.5-1",
        "a 2-1",
    ]);
    assert_eq!(world.resolves("cond"), "cond=1-1 x=1-1");
    assert_eq!(world.resolves("either"), "either=1-1 x=1-1 y=1-1");
    assert_eq!(world.resolves("range"), "a=1.5-1 range=1-1");
    assert_eq!(world.resolves("but"), "a=0.5-1 but=1-1");
    assert_eq!(world.resolves("branch"), "branch=1-1 x=1-1 y=1-1");
    world.fresh("stuck").exits(1).says("stuck -> (absent if y)");
}

#[test]
fn file_lists_are_read_only_for_a_path_that_primary_lacks() {
    let world = World::rpm(&[
        "script 1-1; requires /usr/bin/python3",
        "python 3-1; file /usr/bin/python3",
        "viewer 1-1; requires /usr/share/fonts/a.ttf",
        "fonts 1-1; file /usr/share/fonts/a.ttf; requires /usr/lib/cache",
        "cache 1-1; file /usr/lib/cache",
    ]);
    assert_eq!(world.resolves("script"), "python=3-1 script=1-1");
    assert!(world.upstream.requests("filelists").is_empty());
    assert_eq!(world.resolves("viewer"), "cache=1-1 fonts=1-1 viewer=1-1");
    assert_eq!(world.upstream.requests("filelists").len(), 1);
    assert_eq!(world.resolves("/usr/lib/cache"), "cache=1-1");
}

#[test]
fn a_need_without_a_release_takes_any_and_epochs_count() {
    let world = World::rpm(&[
        "app 1-1; requires lib = 1.2; requires tool < 2; requires api >= 7",
        "lib 1.2-3",
        "lib 1.2-10",
        "lib 1:1.2-11",
        "lib 1.2^git-1",
        "tool 2~rc1-1",
        "tool 2-1",
        "impl 1-1; provides api",
    ]);
    assert_eq!(world.resolves("app"), "app=1-1 impl=1-1 lib=1.2-10 tool=2~rc1-1");
}

#[test]
fn patterns_are_spelled_as_for_dnf() {
    let world = World::rpm(&[
        "c.io 1.6.9-1.el9",
        "c.io 1.7.2-1.el9",
        "c.io 1.7.10-1.el9",
        "c.io 3:0.1-1",
        "c.io-cli 2-1; provides cli",
    ]);
    for (pattern, expected) in [
        ("c.io", "c.io=3:0.1-1"),
        ("'c.io-1.7.*'", "c.io=1.7.10-1.el9"),
        ("c.io-1.6.9, c.io-1.7.2-1.el9.aarch64", "c.io=1.6.9-1.el9 c.io=1.7.2-1.el9"),
        ("'c.io-0:1.6*', 'c.io-3:0.1'", "c.io=1.6.9-1.el9 c.io=3:0.1-1"),
        ("c.io < 1.7", "c.io=1.6.9-1.el9"),
        ("cli", "c.io-cli=2-1"),
    ] {
        assert_eq!(world.resolves(pattern), expected);
    }
    world.fresh("c.io-1.7").exits(1).says("only 3:0.1-1, 1.7.10-1.el9").says("`c.io-1.2.*`");
}

#[test]
fn providers_are_chosen_by_hints_and_around_obsoletes() {
    let world = World::rpm(&[
        "libc 1-1; requires langpack; suggests minimal-langpack; requires libnet.so",
        "all-langs 1-1; provides langpack",
        "minimal-langpack 1-1; provides langpack",
        "libnet 1-1; provides libnet.so",
        "libnet-ng 1-1; provides libnet.so",
        "modern 1-1; requires libnet.so; obsoletes libnet < 2",
    ]);
    assert_eq!(world.resolves("libc"), "libc=1-1 libnet=1-1 minimal-langpack=1-1");
    assert_eq!(world.resolves("modern"), "libnet-ng=1-1 modern=1-1");
}

#[test]
fn weak_dependencies_are_off_unless_asked_for() {
    let world =
        World::rpm(&["app 1-1; recommends nice; recommends absent; suggests idle", "nice 1-1", "idle 1-1"]);
    assert_eq!(world.resolves("app"), "app=1-1");
    assert_eq!(world.distro(&format!("{REPO}, recommends: true")).resolves("app"), "app=1-1 nice=1-1");
}

#[test]
fn modular_packages_bring_their_entries_and_default_streams_win() {
    let stream = |name: &str, stream: &str, requires: &str, rpms: &str| {
        format!(
            "---\ndocument: modulemd\nversion: 2\ndata:\n  name: {name}\n  stream: '{stream}'\n  version: 1\n  context: c\n  \
             dependencies:\n  - requires: {{platform: [el8], {requires}}}\n  artifacts:\n    rpms: [{rpms}]\n...\n"
        )
    };
    let entries = [
        stream("js", "10", "base: []", "'js-0:10-1.aarch64', 'npm-0:6-1.aarch64'"),
        stream("js", "20", "", "'js-0:20-1.aarch64', 'npm-0:9-1.aarch64'"),
        stream("base", "1", "", ""),
        stream("idle", "1", "", ""),
        "---\ndocument: modulemd-defaults\nversion: 1\ndata:\n  module: js\n  stream: '10'\n...\n".into(),
    ];
    let world = World::rpm(&[]);
    let mut parts =
        world.rpms(&["js 10-1; requires npm", "js 20-1; requires npm", "js 15-1", "npm 6-1", "npm 9-1"]);
    parts.push(("modules", entries.concat()));
    world.repodata(".xz", &parts);
    let served = || {
        let modules = super::rpm_repos::served(&world.sandbox.serve(""), "modules");
        entries.each_ref().map(|entry| modules.contains(entry))
    };
    assert_eq!(world.resolves("js"), "js=10-1 npm=6-1");
    assert_eq!(served(), [true, false, true, false, true]);
    assert_eq!(world.resolves("js-20"), "js=20-1 npm=9-1");
    assert_eq!(served(), [false, true, false, false, true]);
    assert_eq!(
        world.distro(&REPO.replace("keys:", "module_hotfixes: true, keys:")).resolves("js < 20"),
        "js=15-1"
    );
}

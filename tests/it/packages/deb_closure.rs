//! Which deb packages a list brings.

use super::apt::{INDEX, SUITE};
use super::*;

#[test]
fn needs_are_followed_into_other_components_and_suites() {
    let world = World::new();
    let main = world.pool(&[
        "app 1; Pre-Depends: early; Depends: python3:any, fix (>= 2)",
        "early 1",
        "fix 1",
        "idle 1",
    ]);
    world.suite(
        "stable",
        "",
        &[(INDEX, &main), ("extra/binary-arm64/Packages", &world.pool(&["python3 3"]))],
    );
    world.suite("updates", "", &[(INDEX, &world.pool(&["fix 2"])), ("extra/binary-arm64/Packages", b"")]);
    world.distro(&SUITE.replace("[stable]", "[stable, updates], components: [main, extra]"));
    assert_eq!(world.resolves("app"), "app=1 early=1 fix=2 python3=3");
}

#[test]
fn a_real_package_wins_over_its_providers() {
    let world =
        World::deb(&["app 1; Depends: tool", "clone 9; Provides: tool; Priority: required", "tool 1"]);
    assert_eq!(world.resolves("app"), "app=1 tool=1");
}

#[test]
fn only_a_versioned_provides_meets_a_versioned_need() {
    let needy = ["any 1; Depends: api", "new 1; Depends: api (>= 2)", "newer 1; Depends: api (>= 3)"];
    let world = World::deb(&[&needy[..], &["a 5; Provides: api", "b 1; Provides: api (= 2)"]].concat());
    assert_eq!(world.resolves("any"), "a=5 any=1");
    assert_eq!(world.resolves("new"), "b=1 new=1");
    world.fresh("newer").exits(1).says("newer -> api (>= 3): only no version (from a), 2 (from b) for arm64");
    world.fresh("api").exits(1).says("virtual name, provided by a, b");
}

#[test]
fn the_next_alternative_stands_in_for_one_that_is_absent_old_incomplete_or_in_conflict() {
    let world = World::deb(&[
        "app 1; Depends: absent | b1, old (>= 2) | b2, broken | b3, rival | b4, fine | b5, base",
        "old 1",
        "broken 1; Depends: half",
        "half 1; Depends: absent",
        "rival 1; Depends: deep",
        "deep 1; Breaks: base (<< 2)",
        "base 1",
        "fine 1",
        "b1 1",
        "b2 1",
        "b3 1",
        "b4 1",
        "b5 1",
    ]);
    assert_eq!(world.resolves("app"), "app=1 b1=1 b2=1 b3=1 b4=1 base=1 fine=1");
}

#[test]
fn an_exact_need_keeps_the_newer_build_out_since_apt_would_prefer_it() {
    let world = World::deb(&["app 1; Depends: lib (= 1.0)", "another 1; Depends: lib", "lib 1.0", "lib 2.0"]);
    assert_eq!(world.resolves("another, app"), "another=1 app=1 lib=1.0");
    assert_eq!(world.resolves("another"), "another=1 lib=2.0");
}

#[test]
fn patterns_choose_by_dpkgs_order_and_versions_stand_side_by_side() {
    let world = World::deb(&["x 1.0~rc1", "x 1:0.9", "x 1.0+b1", "x 1.0", "lib-a 1", "lib-b 2"]);
    assert_eq!(world.resolves("x"), "x=1:0.9");
    assert_eq!(world.resolves("'x=1.0*', 'x (<< 1.0)', 'x:arm64=1.0'"), "x=1.0 x=1.0+b1 x=1.0~rc1");
    assert_eq!(world.resolves("'lib-*', x=0.9"), "lib-a=1 lib-b=2 x=1:0.9");
    world.fresh("'x=2.*'").exits(1).says("only 1:0.9, 1.0+b1, 1.0, 1.0~rc1 for arm64");
    world.fresh("lib-c").exits(1).says("no such package for arm64").says("did you mean `lib-a`");
}

#[test]
fn backports_are_taken_only_when_asked_for_or_needed() {
    let world = World::deb(&["app 1; Depends: lib", "lib 1"]);
    world.suite(
        "backports",
        "NotAutomatic: yes\n",
        &[(INDEX, &world.pool(&["app 2; Depends: lib (>= 2)", "lib 2"]))],
    );
    world.distro(&SUITE.replace("[stable]", "[stable, backports]"));
    assert_eq!(world.resolves("app"), "app=1 lib=1");
    assert_eq!(world.resolves("app/backports"), "app=2 lib=2");
}

#[test]
fn a_failure_names_its_chain_and_spares_the_other_entries() {
    let world = World::deb(&[
        "kubelet 1; Depends: conntrack",
        "conntrack 1; Depends: libfoo (>= 2)",
        "libfoo 1.9",
        "socat 1",
    ]);
    world
        .fresh("kubelet, socat")
        .exits(1)
        .says("kubelet -> conntrack -> libfoo (>= 2): only 1.9 for arm64")
        .says("app.yml:4");
    assert_eq!(world.held(), "socat=1");
    assert_eq!(world.resolves("{name: kubelet, no_deps: true}"), "kubelet=1");
}

#[test]
fn an_older_build_stands_in_for_an_incomplete_one_with_a_warning() {
    let world = World::deb(&["app 1", "app 2; Depends: absent"]);
    world.fresh("app").ok().says("taking app 1").says("app -> absent");
    assert_eq!(world.held(), "app=1");
}

#[test]
fn packages_that_exclude_each_other_are_both_mirrored() {
    let world = World::deb(&[
        "a 1; Provides: mta; Conflicts: mta",
        "b 1; Provides: mta; Conflicts: mta",
        "both 1; Depends: a, b",
    ]);
    assert_eq!(world.resolves("a, b"), "a=1 b=1");
    world.fresh("both").exits(1).says("both -> b: b 1 cannot be installed with a 1");
}

#[test]
fn recommends_come_only_when_asked_for_and_never_fail() {
    let world = World::deb(&[
        "app 1; Recommends: nice, absent; Suggests: idle",
        "nice 1; Depends: lib",
        "lib 1",
        "idle 1",
    ]);
    assert_eq!(world.resolves("app"), "app=1");
    world.distro(&format!("{SUITE}, recommends: true")).sandbox.run(DOWNLOAD).ok();
    assert_eq!(world.held(), "app=1 lib=1 nice=1");
}

#[test]
fn why_tells_the_chain_from_a_listed_package() {
    let world = World::deb(&["app 1; Depends: mid", "mid 1; Depends: leaf, app", "leaf 1"]);
    world.fresh("app").ok();
    world.sandbox.run("list --why leaf").ok().says("app -> mid -> leaf");
    world.sandbox.run("list --why leef").exits(1).says("did you mean `leaf`");
}

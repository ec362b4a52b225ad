//! The shapes and faults of deb repositories.

use super::apt::{INDEX, SUITE, deb, release};
use super::keys::clear_sign;
use super::*;

#[test]
fn an_index_is_taken_by_hash_where_that_is_offered() {
    let world = World::deb(&[]);
    let index = world.pool(&["app 1"]);
    world.suite("stable", "Acquire-By-Hash: yes\n", &[(INDEX, &index)]);
    assert_eq!(world.resolves("app"), "app=1", "a mirror may lack by-hash after all");
    world.upstream.put(&format!("/dists/stable/main/binary-arm64/by-hash/SHA256/{}", sha256(&index)), index);
    world.upstream.put(&format!("/dists/stable/{INDEX}"), world.pool(&["app 2"]));
    assert_eq!(world.resolves("app"), "app=1");
}

#[test]
fn release_and_index_are_read_again_when_upstream_changes_between_them() {
    let world = World::deb(&["app 2"]);
    let old = clear_sign(&release("", &[(INDEX, &world.pool(&["app 1"]))]), &[&world.key]);
    world.upstream.spoil_first(1, "InRelease", move |_, _| Reply::new(200, old.clone()));
    assert_eq!(world.resolves("app"), "app=2");
}

#[test]
fn an_archive_without_the_architecture_points_to_ports() {
    let world = World::deb(&["app 1"]);
    world.upstream.remove("binary-arm64");
    world.fresh("app").exits(1).says("ports.ubuntu.com").says("`arch:`").says("os.yml:2");
    world.suite("stable", "", &[("main/binary-amd64/Packages", b"")]);
    world.fresh("app").exits(1).says("stable/main has no arm64").says("ports.ubuntu.com");
    world.distro(&SUITE.replace("[stable]", "[stable], components: [mian]"));
    world.fresh("app").exits(1).says("no component `mian`, only main");
}

#[test]
fn a_flat_repository_with_a_detached_signature_works_in_each_packing() {
    for ending in [".xz", ".gz", ".zst", ".bz2"] {
        let world = World::new();
        let plain = world.pool(&["app 1", "app 2 amd64"]);
        let name = format!("Packages{ending}");
        let index = pack(ending, &plain);
        let release = release("", &[("Packages", &plain), (&name, &index)]);
        world.upstream.put(&format!("/{name}"), index);
        world.upstream.put("/Release.gpg", world.key.sign(release.as_bytes()));
        world.upstream.put("/Release", release);
        world.distro("type: deb, repos: [{url: '$URL/', keys: [key.asc]}]");
        assert_eq!(world.resolves("app"), "app=1", "{ending}");
    }
}

#[test]
fn an_unsigned_repository_needs_trusted() {
    let world = World::new();
    let index = world.pool(&["app 1"]);
    world.upstream.put("/sub/Release", release("", &[("Packages", &index)]));
    world.upstream.put("/sub/Packages", index);
    let repo = |fields: &str| {
        world.distro(&format!("type: deb, repos: [{{url: '$URL', suites: [sub/], {fields}}}]"))
    };
    repo("keys: [key.asc]").fresh("app").exits(1).says("not signed").says("trusted: true");
    repo("keys: []").fresh("app").exits(1).says("no `keys:`");
    world.upstream.remove("Release");
    repo("keys: [key.asc]").fresh("app").exits(1).says("trusted: true");
    assert_eq!(repo("trusted: true").resolves("app"), "app=1");
}

#[test]
fn packages_for_all_architectures_may_have_an_index_of_their_own() {
    let world = World::deb(&[]);
    let files = [
        (INDEX, &world.pool(&["app 1; Depends: data"])[..]),
        ("main/binary-all/Packages", &world.pool(&["data 1 all"])),
    ];
    let release = world.suite("stable", "", &files).replace("amd64", "all");
    world.upstream.put("/dists/stable/InRelease", clear_sign(&release, &[&world.key]));
    assert_eq!(world.resolves("app"), "app=1 data=1");
}

#[test]
fn a_changed_package_is_refused_by_name() {
    let world = World::deb(&["old 1", "app 1; Depends: old"]);
    world.fresh("old").ok();
    world.upstream.spoil("app_1", |_, reply| reply.flipped());
    world.refuses("old, app").says("os/app_1_arm64.deb").says("wrong bytes");
}

#[test]
fn a_changed_index_is_refused_by_name() {
    let world = World::deb(&["old 1", "app 1"]);
    world.fresh("old").ok();
    world.upstream.spoil("Packages", |_, reply| reply.flipped());
    world.refuses("old, app").says("dists/stable/main/binary-arm64/Packages: wrong bytes");
    world.upstream.spoil("Packages", |_, reply| Reply::new(200, reply.body.repeat(2)));
    world.refuses("old, app").says("Packages: wrong bytes").says("a longer file");
}

#[test]
fn an_index_that_unpacks_without_end_is_refused_by_name() {
    let world = World::deb(&["old 1"]);
    world.fresh("old").ok();
    let bomb = pack(".zst", &b"Package: app\n".repeat(1_000_000)).repeat(1000);
    world.suite("stable", "", &[(&format!("{INDEX}.zst"), &bomb)]);
    world.refuses("old, app").says("Packages.zst: line 1: a stanza is larger than the limit of 32 MiB");
}

#[test]
fn a_release_past_its_date_is_refused() {
    let world = World::deb(&[]);
    let index = world.pool(&["app 1"]);
    world.suite("stable", "Valid-Until: Thu, 01 Jan 2099 00:00:00 UTC\n", &[(INDEX, &index)]);
    world.fresh("app").ok();
    world.suite("stable", "Valid-Until: Wed, 1 Jan 2020 00:00:00 +0000\n", &[(INDEX, &index)]);
    world.fresh("app").exits(1).says("expired on 2020-01-01");
    world.suite("stable", "Valid-Until: Thu, 01 Jan 2099  9:00:00 UTC\n", &[(INDEX, &index)]);
    world.fresh("app").ok();
    world.suite("stable", "Valid-Until: next week\n", &[(INDEX, &index)]);
    world.fresh("app").exits(1).says("not a date");
    world.distro(&SUITE.replace("keys: [key.asc]", "trusted: true")).fresh("app").ok();
}

#[test]
fn mirrors_and_alternates_stand_in_for_indexes_and_for_single_packages() {
    let world = World::deb(&["app 1; Depends: lib", "lib 1"]);
    let mirror = Upstream::start();
    mirror.put("/pool/lib_1.deb", deb("lib 1"));
    mirror.put("/pool/app_1.deb", "other bytes");
    world.upstream.remove("lib_1");
    world.distro(
        "type: deb, repos: [{url: '$URL/gone', alternates: ['$URL'], suites: [stable], keys: [key.asc]}]",
    );
    world.want("app").run(&format!("{DOWNLOAD} --mirror {}={}", world.upstream.url(""), mirror.url(""))).ok();
    assert_eq!(world.held(), "app=1 lib=1");
}

#[test]
fn only_the_package_that_upstream_refuses_without_the_login_is_marked_as_needs_login() {
    let world = World::deb(&["lib 1", "paid 1; Depends: lib"]);
    world.upstream.spoil("paid", |request, reply| match request.header("authorization") {
        "" => Reply::new(403, ""),
        _ => reply,
    });
    world.sandbox.write(".netrc", "machine 127.0.0.1 login ann password s3cret\n");
    let summary = world.want("paid").run(&format!("{DOWNLOAD} --json")).ok().json();
    let marked = summary["needs_login"].as_array().unwrap();
    assert!(marked.len() == 1 && marked[0].as_str().unwrap().contains("paid"), "{marked:?}");
}

#[test]
fn a_package_by_url_brings_its_needs_and_meets_others() {
    let world = World::deb(&["lib 1", "addon 1; Depends: tool"]);
    let tool = deb("tool 2:3; Depends: lib");
    world.upstream.put("/download", tool.clone());
    let entry = format!("{{url: '$URL/download?token=hush', sha256: {}}}", sha256(&tool));
    world.want(&format!("{entry}, addon")).run("lock --arch arm64").ok();
    world.sandbox.run(&format!("{DOWNLOAD} --locked")).ok();
    assert_eq!(world.held(), "addon=1 lib=1 tool=2:3");
    assert!(
        !(world.sandbox.read("requirements/stowage.lock") + &world.sandbox.read("store/index.json"))
            .contains("hush")
    );

    world.upstream.put("/download", deb("tool 4 amd64"));
    world.fresh(&entry).exits(1).says("wrong bytes");
    world.fresh("'$URL/download'").exits(1).says("built for amd64, not arm64");
    world.upstream.put("/download", "<html>sign in</html>");
    world.fresh("'$URL/download'").exits(1).says("not a deb package");
}

#[test]
fn upstreams_names_never_decide_a_path() {
    let world = World::deb(&[]);
    let index = String::from_utf8(world.pool(&["app 1", "../up 1", "b 1/../../x"])).unwrap();
    world.upstream.put("/evil", deb("app 1"));
    world.suite("stable", "", &[(INDEX, index.replace("pool/app_1.deb", "../../evil").as_bytes())]);
    assert_eq!(world.resolves("'*'"), "app=1");
    assert_eq!(world.artifacts()[0]["name"], "os/app_1_arm64.deb");
}

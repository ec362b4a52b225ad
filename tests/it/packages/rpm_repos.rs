//! The shapes and faults of rpm repositories.

use super::dnf::{REPO, Rpm};
use super::*;

pub const BASE: &str = "/rpm/os/aarch64";

/// The path that a `repomd.xml` gives for a type of metadata.
pub fn location<'a>(repomd: &'a str, kind: &str) -> &'a str {
    let data = repomd.split_once(&format!("<data type=\"{kind}\">")).unwrap().1;
    data.split_once("href=\"").unwrap().1.split('"').next().unwrap()
}

/// A type of metadata, as dnf would read it.
pub fn served(server: &Server, kind: &str) -> String {
    let repomd = text(server, &format!("{BASE}/repodata/repomd.xml"));
    let packed = server.body(&format!("{BASE}/{}", location(&repomd, kind)));
    assert!(repomd.contains(&format!("<checksum type=\"sha256\">{}<", sha256(&packed))));
    gunzip(&packed)
}

#[test]
fn metadata_in_any_packing_is_served_as_gzip_without_twins_or_foreign_bases() {
    let world = World::rpm(&[]);
    let elsewhere = Upstream::start();
    let app = format!("app 1-1; requires lib; file /usr/share/a; base {}", elsewhere.url("/base/"));
    let parts = world.rpms(&[&app, "lib 2-1 i686", "lib 3-1 src", "lib 1-1"]);
    let bytes = Rpm::new(&app).bytes(Some(&world.key));
    world.upstream.remove("app-1");
    elsewhere.put("/base/Packages/app-1-1.aarch64.rpm", bytes.clone());
    for ending in [".zst", ".xz", ".bz2", ""] {
        world.repodata(ending, &parts);
        assert_eq!(world.resolves("app"), "app=1-1 lib=1-1", "{ending}");
    }
    let server = world.sandbox.serve("");
    let primary = served(&server, "primary");
    assert!(
        primary.contains(r#"<location href="Packages/app-1-1.aarch64.rpm"/>"#)
            && primary.contains("a &amp; b")
    );
    assert!(!primary.contains("xml:base") && primary.contains(r#"packages="2""#));
    assert!(served(&server, "filelists").contains("<file>/usr/share/a</file>"));
    assert_eq!(server.body(&format!("{BASE}/Packages/app-1-1.aarch64.rpm")), bytes);
    assert_eq!(text(&server, "/keys/os/upstream.asc"), world.key.public());
    assert!(server.get("/rpm/os/x86_64/repodata/repomd.xml").text().unwrap().contains("here for aarch64"));
}

#[test]
fn changed_metadata_and_a_wrong_key_are_refused_by_name() {
    let world = World::rpm(&["old 1-1", "app 1-1"]);
    world.fresh("old").ok();
    for (part, words) in [("primary", "primary.gz: wrong bytes"), ("app-1", "os/app-1-1.aarch64.rpm")] {
        world.upstream.spoil(part, |_, reply| reply.flipped());
        world.refuses("old, app").says(words);
        world.upstream.mend();
    }
    world.upstream.put("/repodata/repomd.xml.asc", world.key.sign(b"another file"));
    world.refuses("old, app").says("repomd.xml.asc: bad signature");
    world.upstream.put("/repodata/repomd.xml.asc", Key::new(2).sign(b""));
    world.refuses("old, app").says("not a listed key");
}

#[test]
fn without_signed_metadata_each_package_must_be_signed() {
    let world = World::rpm(&[]);
    let ours = Some(&world.key);
    let stranger = Key::new(2);
    let build = |spec, key| (Rpm::new(spec).bytes(key), Rpm::new(spec));
    let changed = |spec| {
        let (mut bytes, rpm) = build(spec, ours);
        *bytes.last_mut().unwrap() ^= 1;
        (bytes, rpm)
    };
    let parts = world.built_rpms(vec![
        build("good 1:1-1", ours),
        build("classic 1-1; style old", ours),
        build("bare 1-1", None),
        build("foreign 1-1", Some(&stranger)),
        changed("changed 1-1"),
        changed("aged 1-1; style old"),
        (build("other 0-1", ours).0, Rpm::new("swapped 1-1")),
        (b"text".to_vec(), Rpm::new("junk 1-1")),
    ]);
    world.repodata(".gz", &parts);
    world.upstream.remove(".asc");
    assert_eq!(world.resolves("good, classic"), "classic=1-1 good=1:1-1");
    for (name, words) in [
        ("bare", "neither the package nor its repository's metadata is signed"),
        ("foreign", "not a listed key"),
        ("changed", "the payload is not what was signed"),
        ("aged", "bad signature"),
        ("swapped", "it holds other-0-1.aarch64"),
        ("junk", "not an rpm package"),
    ] {
        world
            .refuses(&format!("good, classic, {name}"))
            .says(&format!("os/{name}-1-1.aarch64.rpm"))
            .says(words);
    }

    // A pin that was taken from unsigned metadata vouches for nothing, also once that has changed.
    world.want("bare").run("lock --arch arm64").ok();
    world.repodata(".gz", &world.rpms(&[]));
    world.refuses("bare").says("neither the package nor");
    world.repodata(".gz", &parts);
    assert_eq!(world.distro(&REPO.replace("keys: [key.asc]", "trusted: true")).resolves("bare"), "bare=1-1");
}

#[test]
fn a_package_by_url_is_described_by_its_own_header() {
    let world = World::rpm(&["lib 1-1; file /usr/share/x"]);
    world
        .upstream
        .put("/tool.rpm", Rpm::new("tool 2:1-1; requires /usr/share/x; file /usr/bin/a&b").bytes(None));
    assert_eq!(world.resolves("'$URL/tool.rpm'"), "lib=1-1 tool=2:1-1");
    let primary = served(&world.sandbox.serve(""), "primary");
    assert!(
        primary.contains(r#"<version epoch="2" ver="1" rel="1"/>"#) && primary.contains("/usr/bin/a&amp;b"),
        "{primary}"
    );
}

#[test]
fn a_package_by_url_may_need_its_own_files() {
    let world = World::rpm(&[]);
    let spec = "tool 1-1; requires /opt/a; requires (/opt/b or absent); file /opt/a; file /opt/b";
    world.upstream.put("/tool.rpm", Rpm::new(spec).bytes(None));
    assert_eq!(world.resolves("'$URL/tool.rpm'"), "tool=1-1");
}

#[test]
fn a_binary_package_need_not_name_its_source() {
    assert_eq!(World::rpm(&["app 1-1; source none; file /opt/app"]).resolves("app"), "app=1-1");
}

#[test]
fn noarch_builds_of_one_name_stay_apart_for_each_architecture() {
    let arm = World::rpm(&["data 1-1 noarch; host arm"]);
    let intel = World::rpm(&["data 1-1 noarch; host intel"]);
    let repo = |world: &World, arch| {
        format!("{{url: '{}', arch: [{arch}], keys: [key.asc]}}", world.upstream.url(""))
    };
    arm.distro(&format!("type: rpm, repos: [{}, {}]", repo(&arm, "arm64"), repo(&intel, "amd64")));
    arm.want("data").run("download").ok();
    let index = arm.sandbox.read("store/index.json");
    arm.sandbox.run("download").ok();
    assert_eq!(arm.sandbox.read("store/index.json"), index);
    let server = arm.sandbox.serve("");
    let ours = Rpm::new("data 1-1 noarch; host arm").bytes(Some(&arm.key));
    let primary = served(&server, "primary");
    let path = primary.split_once("href=\"").unwrap().1.split('"').next().unwrap();
    assert_eq!((server.body(&format!("{BASE}/{path}")), arm.held().as_str()), (ours, "data=1-1 data=1-1"));
}

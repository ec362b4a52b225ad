//! rpm repositories as vendors publish them: behind mirror lists, certificates and SHA-1.

use super::dnf::{REPO, Rpm};
use super::*;

fn repomd(world: &World) -> Vec<u8> {
    client()
        .build()
        .unwrap()
        .get(world.upstream.url("/repodata/repomd.xml"))
        .send()
        .unwrap()
        .bytes()
        .unwrap()
        .into()
}

#[test]
fn a_mirror_list_is_followed_with_dnfs_variables_and_its_query_names_the_repository() {
    let world = World::rpm(&["app 1-1"]);
    world.upstream.put(
        "/aarch64/list",
        format!("# near you\r\nftp://127.0.0.1/\r\nhttp://{DEAD_HOST}/\r\n{}/\r\n", world.upstream.url("")),
    );
    let distro = |query: &str| {
        world.distro(&format!(
            "type: rpm, repos: [{{mirrorlist: '$URL/$basearch/list?{query}', keys: [key.asc]}}]"
        ))
    };
    distro("release=$releasever").fresh("app").exits(2).says("os.yml:2").says("`$releasever` has no value");
    world.sandbox.write("requirements/vars.yml", "vars: {releasever: 9}");
    world.sandbox.run("download --arch arm64 --retries 0").ok();
    assert_eq!((world.held(), &*world.upstream.requests("/list")[0].query), ("app=1-1".into(), "release=9"));
    world.sandbox.run("preflight --arch arm64 --store store").ok();
    distro("release=10").sandbox.run("preflight --arch arm64 --store store").exits(1).says("unresolved");

    world.upstream.put("/aarch64/list", "Invalid release/repo/arch combination");
    world.fresh("app").exits(1).says("it names no HTTP or HTTPS mirror: Invalid release");
}

#[test]
fn a_metalink_passes_over_a_mirror_that_is_behind() {
    let behind = World::rpm(&["app 1-1"]);
    let world = World::rpm(&["app 2-1"]);
    let publish = |current: &str| {
        let urls = [&behind, &world].map(|mirror| {
            format!("<url protocol=\"http\">{}</url>", mirror.upstream.url("/repodata/repomd.xml"))
        });
        let hashes = format!(
            r#"<verification><hash type="md5">0</hash><hash type="sha256">{current}</hash></verification>"#
        );
        let file =
            format!(r#"<file name="repomd.xml">{hashes}<resources>{}</resources></file>"#, urls.concat());
        world
            .upstream
            .put("/metalink", format!("<?xml version=\"1.0\"?>\n<metalink><files>{file}</files></metalink>"));
    };
    world.distro("type: rpm, repos: [{metalink: '$URL/metalink', keys: [key.asc]}]");
    publish(&sha256(repomd(&world)));
    assert_eq!(world.resolves("app"), "app=2-1");
    assert!(behind.upstream.requests(".rpm").is_empty());
    publish(&sha256("newer"));
    world.fresh("app").exits(1).says("not one that the metalink names");
}

#[test]
fn a_repository_takes_its_own_certificate_or_a_netrc_password() {
    let world = World::rpm(&["app 1-1"]);
    let pki = Pki::new();
    let repo = |more: &str| {
        format!("type: rpm, repos: [{{url: '{}', keys: [key.asc]{more}}}]", pki.guard(&world.upstream))
    };
    world
        .want("app")
        .write("ca.pem", &pki.ca)
        .write("requirements/me.pem", &pki.certificate)
        .write("requirements/me.key", &pki.key);
    let download = "download --arch arm64 --ca-file ca.pem";
    world.distro(&repo("")).sandbox.run(download).exits(1).says("`client_cert:`");
    world.distro(&repo(", client_cert: me.pem, client_key: me.key")).sandbox.run(download).ok();

    world.upstream.spoil("/", |request, reply| {
        if request.header("authorization").is_empty() { Reply::new(403, "") } else { reply }
    });
    world.distro(REPO).fresh("app").exits(1).says(".netrc");
    world.sandbox.write(".netrc", "machine 127.0.0.1 login ann password x");
    assert_eq!(world.resolves("app"), "app=1-1");
}

/// Publishes these packages with SHA-1 all through, and signs those that are marked.
fn publish_old(world: &World, specs: &[(&str, bool)]) {
    let sha1 =
        |bytes: &[u8]| hex::encode(ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, bytes));
    let built = Vec::from_iter(
        specs
            .iter()
            .map(|(spec, signed)| (Rpm::new(spec).bytes(signed.then_some(&world.key)), Rpm::new(spec))),
    );
    let sums = Vec::from_iter(built.iter().map(|(bytes, _)| (sha256(bytes), sha1(bytes))));
    let data = world.built_rpms(built).into_iter().map(|(kind, text)| {
        let text = sums
            .iter()
            .fold(text.replace("\"sha256\"", "\"sha\""), |text, (new, old)| text.replace(new, old));
        let sum = sha1(text.as_bytes());
        world.upstream.put(&format!("/{kind}.xml"), text);
        format!(
            r#"<data type="{kind}"><checksum type="sha">{sum}</checksum><location href="{kind}.xml"/></data>"#
        )
    });
    let repomd = format!("<repomd>{}</repomd>", data.collect::<String>());
    world.upstream.put("/repodata/repomd.xml.asc", world.key.sign(repomd.as_bytes()));
    world.upstream.put("/repodata/repomd.xml", repomd);
}

#[test]
fn sha1_metadata_counts_only_beside_each_packages_signature() {
    let world = World::rpm(&[]);
    let specs = [
        ("app 1-1; requires /usr/share/data", true),
        ("data 1-1; file /usr/share/data", true),
        ("bare 1-1", false),
    ];
    publish_old(&world, &specs);
    assert_eq!(world.resolves("app"), "app=1-1 data=1-1");
    assert_eq!(world.upstream.requests(".rpm").len(), 2);
    let lock = world.sandbox.read("requirements/stowage.lock");
    assert!(lock.contains(&sha256(Rpm::new(specs[0].0).bytes(Some(&world.key)))));
    world.lose_store();
    for command in ["download --locked", "preflight --store store", "preflight --upstream", "lock --update"] {
        world.sandbox.run(&format!("{command} --arch arm64")).ok();
    }
    assert_eq!(world.sandbox.read("requirements/stowage.lock"), lock);

    world.fresh("bare").exits(1).says("signed");
    world.sandbox.run("lock --arch arm64").ok();
    world.sandbox.run(DOWNLOAD).exits(1).says("signed");
    world
        .distro("type: rpm, repos: [{url: '$URL', trusted: true}]")
        .fresh("app")
        .exits(1)
        .says("its checksums are SHA-1");
    world.upstream.spoil("/primary.xml", |_, reply| reply.flipped());
    world.distro(REPO).fresh("app").exits(1).says("wrong bytes: its SHA-1");
}

//! What apt and dnf get from `serve`.

use std::os::unix::fs::PermissionsExt;

use pgp::composed::{
    CleartextSignedMessage, Deserializable, DetachedSignature, SignedPublicKey, SignedSecretKey,
};
use pgp::types::KeyDetails;

use super::rpm_repos::{BASE, location};
use super::*;

const DIST: &str = "/deb/os/dists/os";

fn served_key(server: &Server) -> SignedPublicKey {
    SignedPublicKey::from_string(&text(server, "/keys/stowage.asc")).unwrap().0
}

fn is_signed(server: &Server, signature: &str, content: &str) -> bool {
    let signature = DetachedSignature::from_string(&text(server, signature)).unwrap().0;
    signature.verify(&served_key(server), content.as_bytes()).is_ok()
}

#[test]
fn replicas_make_one_key_and_sign_with_dates_that_no_clock_is_behind() {
    let world = World::deb(&["app 1; Phased-Update-Percentage: 10; X-Own: kept"]);
    world.fresh("app").ok();
    let replicas = [(); 2].map(|()| world.sandbox.serve("--state state"));
    let signed = std::thread::scope(|scope| {
        let asking =
            replicas.each_ref().map(|server| scope.spawn(|| text(server, &format!("{DIST}/InRelease"))));
        asking.map(|asking| asking.join().unwrap())
    });
    assert_eq!(signed[0], signed[1]);
    let server = &replicas[0];
    let key = served_key(&replicas[1]);
    let message = CleartextSignedMessage::from_string(&signed[0]).unwrap().0;
    let times = [
        message.verify(&key).unwrap().created(),
        key.details.users[0].signatures[0].created(),
        Some(key.created_at()),
    ];
    assert_eq!(times.map(|time| time.unwrap().as_secs()), [946_684_800; 3]);

    let release = text(server, &format!("{DIST}/Release"));
    assert!(release.contains("Date: Sat, 01 Jan 2000 00:00:00 UTC\n") && !release.contains("Valid-Until"));
    assert!(signed[0].contains(&release) && is_signed(server, &format!("{DIST}/Release.gpg"), &release));
    let index = text(server, &format!("{DIST}/main/binary-arm64/Packages"));
    assert!(release.contains(&format!(" {} {} main/binary-arm64/Packages\n", sha256(&index), index.len())));
    assert!(
        index.contains("Description: short\n long\nX-Own: kept\nFilename: pool/app_1_arm64.deb\n"),
        "{index}"
    );

    let mode = world.sandbox.path("state/signing-key.asc").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0);
}

#[test]
fn without_state_nothing_is_signed_and_a_damaged_key_stops_the_start() {
    let world = World::deb(&["app 1"]);
    world.fresh("app").ok();
    let server = world.sandbox.serve("");
    server.body(&format!("{DIST}/Release"));
    for path in [&format!("{DIST}/InRelease"), "/keys/stowage.asc"] {
        let answer = server.get(path);
        assert!(answer.status() == 404 && answer.text().unwrap().contains("--state"));
    }
    assert!(server.get("/deb/other/dists/other/Release").text().unwrap().contains("/deb/os/"));
    world.sandbox.write("state/signing-key.asc", "cut short");
    world.sandbox.run("serve --listen 127.0.0.1:0 --state state").exits(1).says("signing-key.asc is not");
    let mut locked = SignedSecretKey::from_string(&Key::new(7).secret()).unwrap().0;
    locked.primary_key.set_password(rand::thread_rng(), &"secret".into()).unwrap();
    world.sandbox.write("state/signing-key.asc", locked.to_armored_string(Default::default()).unwrap());
    world.sandbox.run("serve --listen 127.0.0.1:0 --state state").exits(1).says("has a passphrase");
    world
        .sandbox
        .run("serve --listen 127.0.0.1:0 --state state/signing-key.asc")
        .exits(1)
        .says("cannot read");
}

#[test]
fn escaped_and_plain_names_are_one_file_and_dots_never_leave_the_route() {
    let world = World::deb(&["a+b 1.0~rc1 all"]);
    world.fresh("a+b").ok();
    let server = world.sandbox.serve("");
    for name in ["a%2bb_1.0%7erc1_all.deb", "a+b_1.0~rc1_all.deb"] {
        assert_eq!(server.body(&format!("/deb/os/pool/{name}")), apt::deb("a+b 1.0~rc1 all"));
    }
    for path in ["/deb/os/../../index.json", "/deb/os/pool/%2e%2e/%2e%2e/../index.json", "/keys/../healthz"] {
        let mut stream = std::net::TcpStream::connect(server.host()).unwrap();
        let mut answer = String::new();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.split(' ').nth(1).is_some_and(|status| ["400", "404"].contains(&status)), "{answer}");
    }
}

#[test]
fn apt_can_finish_an_update_that_a_download_overtakes() {
    let world = World::deb(&["app 1", "tool 1"]);
    world.fresh("app").ok();
    let server = world.sandbox.serve("");
    let folder = format!("{DIST}/main/binary-arm64");
    let old = server.body(&format!("{folder}/Packages.gz"));
    world.want("tool").run(DOWNLOAD).ok();
    wait_until(|| text(&server, &format!("{folder}/Packages")).matches("Package: ").count() == 2);
    assert_eq!(server.body(&format!("{folder}/by-hash/SHA256/{}", sha256(&old))), old);
}

#[test]
fn dnf_can_finish_an_update_that_a_download_overtakes() {
    let world = World::rpm(&["app 1-1", "tool 1-1"]);
    world.fresh("app").ok();
    let server = world.sandbox.write("state/signing-key.asc", Key::new(7).secret()).serve("--state state");
    let (repomd, signature) =
        (format!("{BASE}/repodata/repomd.xml"), format!("{BASE}/repodata/repomd.xml.asc"));
    let old = text(&server, &repomd);
    world.want("tool").run(DOWNLOAD).ok();
    wait_until(|| server.get(&format!("{BASE}/Packages/tool-1-1.aarch64.rpm")).status() == 200);
    assert!(is_signed(&server, &signature, &old));
    assert!(!gunzip(&server.body(&format!("{BASE}/{}", location(&old, "primary")))).contains("tool"));
    let new = text(&server, &repomd);
    assert!(new != old && is_signed(&server, &signature, &new));
}

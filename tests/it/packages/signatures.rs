//! Which OpenPGP signatures count.

use pgp::composed::KeyType;

use super::apt::{INDEX, SUITE};
use super::dnf::Rpm;
use super::keys::{Flaw, clear_sign};
use super::*;

#[test]
fn one_good_signature_among_several_by_a_listed_key_or_its_subkey_is_enough() {
    let world = World::deb(&[]);
    let keys = [Key::of(KeyType::Rsa(2048), 2), Key::new(3).with_subkey(4), Key::new(5)];
    let release = world.suite("stable", "", &[(INDEX, &world.pool(&["app 1"]))]);
    world.upstream.put("/dists/stable/InRelease", clear_sign(&release, &keys.each_ref()));
    for key in &keys {
        world.sandbox.write("requirements/key.asc", key.public());
        assert_eq!(world.resolves("app"), "app=1");
    }
}

#[test]
fn keys_may_be_binary_joined_saved_on_windows_or_at_a_url() {
    let world = World::deb(&["app 1"]);
    let joined = format!("\u{feff}pub ed25519\n{}\nanother:\n{}", Key::new(2).public(), world.key.public());
    world.distro(&SUITE.replace("key.asc", "'$URL/key'"));
    for file in [
        [Key::new(2).public_binary(), world.key.public_binary()].concat(),
        joined.replace('\n', "\r\n").into(),
    ] {
        world.upstream.put("/key", file);
        assert_eq!(world.resolves("app"), "app=1");
    }
    world.upstream.put("/key", "<html>");
    world.fresh("app").exits(1).says("/key: it is not an OpenPGP public key");
}

#[test]
fn a_wrong_key_and_a_changed_release_are_refused_by_name() {
    let mut world = World::deb(&["old 1"]);
    world.fresh("old").ok();
    let listed = std::mem::replace(&mut world.key, Key::new(2));
    let release = world.suite("stable", "", &[(INDEX, &world.pool(&["app 1"]))]);
    let stranger =
        format!("InRelease: it is signed by {}, which is not a listed key", world.key.fingerprint());
    world.refuses("old, app").says(&stranger).says(&listed.fingerprint());

    let signed = clear_sign(&release, &[&listed]);
    world.upstream.put("/dists/stable/InRelease", signed.replace("Origin: test", "Origin: evil"));
    world.refuses("old, app").says("InRelease: bad signature");
    for forged in [format!("{release}\n{signed}"), format!("{signed}\n{release}"), release] {
        world.upstream.put("/dists/stable/InRelease", forged);
        world.refuses("old, app").says("InRelease: it is not a clear-signed file");
    }
}

#[test]
fn a_key_that_may_not_sign_today_is_refused() {
    let flawed = |key: Key, flaw, subkey_flaw| {
        let mut key = key;
        (key.flaw, key.subkey_flaw) = (flaw, subkey_flaw);
        key
    };
    let plain = Key::new(1);
    let parent = Key::new(1).with_subkey(2);
    let cases = [
        (flawed(plain.clone(), Flaw::Expired, Flaw::None), "expired on 2020-09-14"),
        (flawed(plain.clone(), Flaw::Revoked, Flaw::None), "is revoked"),
        (flawed(plain.clone(), Flaw::NotForSigning, Flaw::None), "is not meant for signing"),
        (flawed(plain, Flaw::ExpiredSignature, Flaw::None), "InRelease: the signature by key"),
        (flawed(Key::of(KeyType::Rsa(2048), 2), Flaw::WeakHash, Flaw::None), "uses SHA1"),
        (flawed(parent.clone(), Flaw::Expired, Flaw::None), "expired on"),
        (flawed(parent.clone(), Flaw::Revoked, Flaw::None), "is revoked"),
        (flawed(parent.clone(), Flaw::None, Flaw::Expired), "expired on"),
        (flawed(parent.clone(), Flaw::None, Flaw::Revoked), "is revoked"),
        (flawed(parent.clone(), Flaw::None, Flaw::NotForSigning), "is not meant for signing"),
        (flawed(parent, Flaw::None, Flaw::Unbound), "is not bound to key"),
    ];
    let mut world = World::deb(&[]);
    for (key, words) in cases {
        world.sandbox.write("requirements/key.asc", key.public());
        world.key = key;
        world.publish_debs(&["app 1"]);
        world.fresh("app").exits(1).says(words);
        assert_eq!(world.held(), "");
    }
}

#[test]
fn an_old_copy_of_a_key_does_not_hide_its_revocation() {
    let mut world = World::deb(&["app 1"]);
    let old = world.key.public();
    world.key.flaw = Flaw::Revoked;
    world.sandbox.write("requirements/key.asc", old + &world.key.public());
    world.fresh("app").exits(1).says("is revoked");
}

#[test]
fn one_of_the_signatures_of_rpm_6_is_enough_and_it_covers_header_and_payload() {
    let world = World::rpm(&[]);
    let ours = Some(&world.key);
    let stranger = Key::new(2);
    let build = |spec, v4, v6: &[Option<&Key>]| (Rpm::new(spec).bytes_with_v6(v4, v6), Rpm::new(spec));
    let mut payload = build("payload 1-1", None, &[ours]);
    *payload.0.last_mut().unwrap() ^= 1;
    let mut header = build("header 1-1", None, &[ours]);
    let source = header.0.windows(10).position(|bytes| bytes == b"source.rpm").unwrap();
    header.0[source] ^= 1;
    let parts = world.built_rpms(vec![
        build("one 1-1", None, &[ours]),
        build("several 1-1", Some(&stranger), &[Some(&stranger), None, ours]),
        build("foreign 1-1", None, &[Some(&stranger)]),
        build("unknown 1-1", None, &[None]),
        payload,
        header,
    ]);
    world.repodata(".gz", &parts);
    world.upstream.remove(".asc");
    assert_eq!(world.resolves("one, several"), "one=1-1 several=1-1");
    for (name, words) in [
        ("foreign", "not a listed key"),
        ("unknown", "an algorithm that stowage does not know"),
        ("payload", "the payload is not what was signed"),
        ("header", "bad signature by key"),
    ] {
        world.refuses(&format!("one, several, {name}")).says(words).never_says("trusted: true");
    }
}

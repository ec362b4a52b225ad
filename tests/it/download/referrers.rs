//! Signatures and SBOMs that travel with their image.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{KeyPair, SigningKey};
use serde_json::{Value, json};

use super::*;

fn artifact(media_type: &str, content: &str, change: impl FnOnce(&mut Value)) -> Image {
    let mut json = json!({"schemaVersion": 2, "mediaType": OCI_MANIFEST, "artifactType": media_type,
        "config": descriptor("application/vnd.oci.empty.v1+json", b"{}"), "layers": [descriptor(media_type, content.as_bytes())]});
    change(&mut json);
    Image {
        media_type: OCI_MANIFEST,
        json,
        platform: Value::Null,
        blobs: vec!["{}".into(), content.to_owned().into()],
        children: Vec::new(),
    }
}

pub fn tag(image: &Image) -> String {
    image.digest().replace(':', "-")
}

pub fn signature(key: &KeyPair, signed: &Image) -> Image {
    let payload = json!({"critical": {"image": {"docker-manifest-digest": signed.digest()}}}).to_string();
    let signature = STANDARD.encode(key.sign(payload.as_bytes()).unwrap());
    artifact("application/vnd.dev.cosign.simplesigning.v1+json", &payload, |json| {
        json["layers"][0]["annotations"] = json!({"dev.cosignproject.cosign/signature": signature});
    })
}

fn bundle(key: &KeyPair, signed: &Image, predicate: &str) -> Image {
    let statement =
        json!({"subject": [{"digest": {"sha256": signed.digest()[7..]}}], "predicateType": predicate})
            .to_string();
    let kind = "application/vnd.in-toto+json";
    let signature =
        key.sign(format!("DSSEv1 {} {kind} {} {statement}", kind.len(), statement.len()).as_bytes()).unwrap();
    let envelope = json!({"payload": STANDARD.encode(statement), "payloadType": kind, "signatures": [{"sig": STANDARD.encode(signature)}]});
    let bundle = json!({"dsseEnvelope": envelope}).to_string();
    artifact("application/vnd.dev.sigstore.bundle.v0.3+json", &bundle, |json| {
        json["subject"] = signed.descriptor()
    })
}

#[test]
fn referrers_come_by_the_api_its_fallback_tag_and_cosigns_tags() {
    let image = Image::multi(&BOTH, "app");
    let (upstream, sandbox, _) = listing(&image);
    let about = |subject: &Image, content| {
        artifact("application/spdx+json", content, |json| json["subject"] = subject.descriptor())
    };
    let of_index = about(&image, "index");
    let of_child = about(&image.children[1], "child");
    upstream.answer(
        &format!("/v2/app/referrers/{}", image.digest()),
        upstream.push_untagged("app", &Image::index(vec![of_index.clone()])),
    );
    upstream.push(&format!("app:{}", tag(&image.children[1])), &Image::index(vec![of_child.clone()]));
    let signature = signature(&KeyPair::generate().unwrap(), &image);
    upstream.push(&format!("app:{}.sig", tag(&image)), &signature);

    // The image is in the store already, and the first source has neither it nor what refers to it.
    let mirror = Upstream::start();
    sandbox.run("download --arch arm64").ok();
    sandbox.run(&format!("download --arch arm64 --referrers --mirror *={}", mirror.host())).ok();
    upstream.forget_requests();
    sandbox.run("download --arch arm64 --referrers").ok();
    assert!(upstream.requests("/").is_empty());
    let server = sandbox.serve("");
    assert_eq!(server.body("/v2/app/manifests/1"), image.raw());
    assert_eq!(server.body(&format!("/v2/app/manifests/{}.sig", tag(&image))), signature.raw());
    for (subject, referrer) in [(&image, &of_index), (&image.children[1], &of_child)] {
        let listed: Value = server.get(&format!("/v2/app/referrers/{}", subject.digest())).json().unwrap();
        assert_eq!(
            Vec::from_iter(listed["manifests"].as_array().unwrap().iter().map(|one| &one["digest"])),
            [&referrer.digest()]
        );
        assert_eq!(server.body(&format!("/v2/app/blobs/{}", referrer.layer())), referrer.blobs[1]);
    }
}

#[test]
fn verify_takes_only_an_image_that_the_key_signed() {
    let key = KeyPair::generate().unwrap();
    let stranger = KeyPair::generate().unwrap();
    let image = Image::multi(&BOTH, "app");
    let other = Image::multi(&BOTH, "other");
    let signs = "https://sigstore.dev/cosign/sign/v1";
    let in_index = |bundle| Some(("", Image::index(vec![bundle])));
    for (published, code) in [
        (None, 1),
        (Some((".sig", signature(&key, &image))), 0),
        (Some((".sig", signature(&stranger, &image))), 1),
        (Some((".sig", signature(&key, &other))), 1),
        (in_index(bundle(&key, &image, signs)), 0),
        (in_index(bundle(&stranger, &image, signs)), 1),
        (in_index(bundle(&key, &image, "https://spdx.dev/Document")), 1),
    ] {
        let (upstream, sandbox, name) = listing(&image);
        if let Some((suffix, signature)) = published {
            upstream.push(&format!("app:{}{suffix}", tag(&image)), &signature);
        }
        sandbox.write("requirements/cosign.pub", key.public_key_pem());
        sandbox
            .list("images", &[&format!("{{ref: '{name}', verify: {{key: cosign.pub}}}}")])
            .run("download")
            .exits(code);
        assert_eq!(sandbox.names().contains_key(&name), code == 0);
    }
}

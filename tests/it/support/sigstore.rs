//! A Sigstore of our own: a certificate authority, a certificate log and a transparency log. It gives a
//! trusted root, and signs images without a key in both of cosign's forms.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, CustomExtension, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, PublicKeyData, SanType, SigningKey,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use time::OffsetDateTime;

use super::{Image, Upstream, artifact, digest};

const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";
const ISSUER_EXTENSION: &[u64] = &[1, 3, 6, 1, 4, 1, 57264, 1, 8];
const USER_NAME: &[u64] = &[1, 3, 6, 1, 4, 1, 57264, 1, 7];
const CERTIFICATE_LOG_EXTENSION: &[u64] = &[1, 3, 6, 1, 4, 1, 11129, 2, 4, 2];
/// When each certificate is issued, in seconds since 1970. It lasts ten minutes.
const ISSUED_AT: i64 = 1_700_000_000;

/// The two ways in which cosign stores a signature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SignatureForm {
    /// A layer with annotations, under the tag `sha256-<hex>.sig`.
    Tag,
    /// A Sigstore bundle that refers to the image.
    Bundle,
}

impl SignatureForm {
    pub const BOTH: [Self; 2] = [Self::Tag, Self::Bundle];
}

/// What is wrong with a signature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SignatureFlaw {
    /// It was logged an hour after its certificate was issued.
    Expired,
    /// What it signs was changed afterwards, though it still names the image.
    Altered,
    /// It has no entry of the transparency log.
    NotLogged,
    /// A bundle has the log's promise and no proof. A `.sig` layer never has more, so it stays valid.
    MissingProof,
    /// The log's promise and proof are signed by another key than the log's.
    ForgedProof,
    /// Its certificate has no timestamp of the certificate log.
    CertificateNotLogged,
    /// It is sound, but signs another image.
    OtherImage,
    /// It is sound, but states something about the image.
    Attestation,
}

/// Who signs, and what goes wrong. The default is a sound signature by [`Self::IDENTITY`].
#[derive(Clone, Copy, Debug)]
pub struct Keyless<'a> {
    pub issuer: &'a str,
    /// A URL, an email address, or a user's name.
    pub identity: &'a str,
    pub flaw: Option<SignatureFlaw>,
}

impl Keyless<'_> {
    pub const ISSUER: &'static str = "https://issuer.example";
    pub const IDENTITY: &'static str = "https://forge.example/team/app/release.yml@refs/tags/v1";
    /// When a sound signature is logged: 2023-11-14T22:14:20Z.
    pub const LOGGED_AT: i64 = ISSUED_AT + 60;

    pub fn flawed(flaw: SignatureFlaw) -> Self {
        Self { flaw: Some(flaw), ..Self::default() }
    }

    fn has(&self, flaw: SignatureFlaw) -> bool {
        self.flaw == Some(flaw)
    }

    /// The bytes that are published for the JSON `signed`.
    fn published(&self, signed: &str) -> String {
        if self.has(SignatureFlaw::Altered) { format!("{signed} ") } else { signed.to_owned() }
    }
}

impl Default for Keyless<'_> {
    fn default() -> Self {
        Self { issuer: Self::ISSUER, identity: Self::IDENTITY, flaw: None }
    }
}

/// The keys of one Sigstore service. Each instance has its own, so one does not trust another.
pub struct Sigstore {
    authority: CertifiedIssuer<'static, KeyPair>,
    certificate_log: KeyPair,
    transparency_log: KeyPair,
}

impl Sigstore {
    pub fn new() -> Self {
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Self {
            authority: CertifiedIssuer::self_signed(authority, new_key()).unwrap(),
            certificate_log: new_key(),
            transparency_log: new_key(),
        }
    }

    /// The text of a `trusted_root.json`.
    pub fn trusted_root(&self) -> String {
        let period = json!({"start": "2020-01-01T00:00:00Z"});
        let log = |key: &KeyPair| {
            json!({"baseUrl": "https://log.example", "hashAlgorithm": "SHA2_256", "logId": {"keyId": base64(key_id(key))},
                "publicKey": {"rawBytes": base64(key.subject_public_key_info()),
                    "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": period}})
        };
        let root = json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "certificateAuthorities": [{"uri": "https://authority.example", "validFor": period,
                "certChain": {"certificates": [{"rawBytes": base64(self.authority.der())}]}}],
            "tlogs": [log(&self.transparency_log)],
            "ctlogs": [log(&self.certificate_log)],
        });
        format!("{root:#}\n")
    }

    /// Signs `image`, and serves the signature in `repository` in place of any earlier one of that form.
    /// Returns the signature's manifest.
    pub fn publish(
        &self,
        upstream: &Upstream,
        repository: &str,
        image: &Image,
        form: SignatureForm,
        signer: Keyless,
    ) -> Image {
        let signature = self.sign(image, form, signer);
        let name = format!("{repository}:{}", image.digest().replace(':', "-"));
        match form {
            SignatureForm::Tag => upstream.push(&format!("{name}.sig"), &signature),
            SignatureForm::Bundle => upstream.push(&name, &Image::index(vec![signature.clone()])),
        };
        signature
    }

    /// The manifest of a signature of `image`.
    pub fn sign(&self, image: &Image, form: SignatureForm, signer: Keyless) -> Image {
        let subject = if signer.has(SignatureFlaw::OtherImage) { digest("other") } else { image.digest() };
        match form {
            SignatureForm::Tag => self.sign_payload(&subject, signer),
            SignatureForm::Bundle => {
                let bundle = self.bundle(&subject, signer).to_string();
                let mut manifest =
                    artifact(("application/vnd.oci.empty.v1+json", "{}"), (BUNDLE_TYPE, bundle.as_bytes()));
                manifest.json["artifactType"] = BUNDLE_TYPE.into();
                manifest.json["subject"] = image.descriptor();
                manifest
            }
        }
    }

    fn sign_payload(&self, subject: &str, signer: Keyless) -> Image {
        let payload = match signer.flaw {
            Some(SignatureFlaw::Attestation) => statement(subject, signer),
            _ => json!({"critical": {"type": "cosign container image signature",
                "image": {"docker-manifest-digest": subject}}}),
        };
        let payload = payload.to_string();
        let key = new_key();
        let certificate = self.certificate(&key, signer).pem();
        let signature = sign(&key, &payload);
        let mut annotations = json!({"dev.cosignproject.cosign/signature": signature,
            "dev.sigstore.cosign/certificate": certificate});
        let body = json!({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": {"data": {"hash": hash(&payload)},
            "signature": {"content": signature, "publicKey": {"content": base64(&certificate)}}}});
        if !signer.has(SignatureFlaw::NotLogged) {
            annotations["dev.sigstore.cosign/bundle"] = self.promise(&body, signer).to_string().into();
        }
        let mut manifest = artifact(
            ("application/vnd.oci.image.config.v1+json", "{}"),
            ("application/vnd.dev.cosign.simplesigning.v1+json", signer.published(&payload).as_bytes()),
        );
        manifest.json["layers"][0]["annotations"] = annotations;
        manifest
    }

    fn bundle(&self, subject: &str, signer: Keyless) -> Value {
        let statement = statement(subject, signer).to_string();
        let key = new_key();
        let certificate = self.certificate(&key, signer);
        let message =
            format!("DSSEv1 {} {STATEMENT_TYPE} {} {statement}", STATEMENT_TYPE.len(), statement.len());
        let signature = sign(&key, message);
        let envelope = json!({"payload": base64(signer.published(&statement)), "payloadType": STATEMENT_TYPE,
            "signatures": [{"sig": signature}]});
        let body = json!({"apiVersion": "0.0.1", "kind": "dsse", "spec": {
            "envelopeHash": hash(&envelope.to_string()), "payloadHash": hash(&statement),
            "signatures": [{"signature": signature, "verifier": base64(certificate.pem())}]}});
        let entries =
            if signer.has(SignatureFlaw::NotLogged) { vec![] } else { vec![self.log_entry(&body, signer)] };
        json!({"mediaType": BUNDLE_TYPE, "dsseEnvelope": envelope,
            "verificationMaterial": {"certificate": {"rawBytes": base64(certificate.der())}, "tlogEntries": entries}})
    }

    fn certificate(&self, key: &KeyPair, signer: Keyless) -> Certificate {
        let mut params = CertificateParams::default();
        params.not_before = OffsetDateTime::from_unix_timestamp(ISSUED_AT).unwrap();
        params.not_after = OffsetDateTime::from_unix_timestamp(ISSUED_AT + 600).unwrap();
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::CodeSigning];
        params.subject_alt_names = vec![alternative_name(signer.identity)];
        let issuer = der(0x0c, signer.issuer.as_bytes());
        params.custom_extensions.push(CustomExtension::from_oid_content(ISSUER_EXTENSION, issuer));
        let unlogged = params.signed_by(key, &self.authority).unwrap();
        if signer.has(SignatureFlaw::CertificateNotLogged) {
            return unlogged;
        }
        let timestamps = der(0x04, &with_length(2, &with_length(2, &self.certificate_timestamp(&unlogged))));
        params
            .custom_extensions
            .push(CustomExtension::from_oid_content(CERTIFICATE_LOG_EXTENSION, timestamps));
        params.signed_by(key, &self.authority).unwrap()
    }

    /// The certificate log's signed timestamp, laid out as in section 3.2 of RFC 6962.
    fn certificate_timestamp(&self, certificate: &Certificate) -> Vec<u8> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate.der()).unwrap();
        let time = (ISSUED_AT * 1000).to_be_bytes();
        let content = with_length(3, parsed.tbs_certificate.as_ref());
        let signed = [&[0, 0][..], &time, &[0, 1], &key_id(self.authority.key()), &content, &[0, 0]].concat();
        let signature = with_length(2, &self.certificate_log.sign(&signed).unwrap());
        [&[0][..], &key_id(&self.certificate_log), &time, &[0, 0], &[4, 3], &signature].concat()
    }

    fn sign_as_log(&self, message: &str, signer: Keyless) -> Vec<u8> {
        let stranger = new_key();
        let key = if signer.has(SignatureFlaw::ForgedProof) { &stranger } else { &self.transparency_log };
        key.sign(message.as_bytes()).unwrap()
    }

    /// The transparency log's signed promise to publish `body`, as a `.sig` layer has it.
    fn promise(&self, body: &Value, signer: Keyless) -> Value {
        let time = if signer.has(SignatureFlaw::Expired) { ISSUED_AT + 3600 } else { Keyless::LOGGED_AT };
        // The log signs canonical JSON, whose keys are in this order.
        let entry = json!({"body": base64(body.to_string()), "integratedTime": time,
            "logID": hex::encode(key_id(&self.transparency_log)), "logIndex": 1});
        json!({"SignedEntryTimestamp": base64(self.sign_as_log(&entry.to_string(), signer)), "Payload": entry})
    }

    /// A bundle's entry for `body`, as the second of two in the transparency log.
    fn log_entry(&self, body: &Value, signer: Keyless) -> Value {
        let promise = self.promise(body, signer);
        let log_id = key_id(&self.transparency_log);
        let mut entry = json!({"logIndex": "1", "logId": {"keyId": base64(&log_id)},
            "kindVersion": {"kind": body["kind"], "version": body["apiVersion"]},
            "integratedTime": promise["Payload"]["integratedTime"].to_string(),
            "inclusionPromise": {"signedEntryTimestamp": promise["SignedEntryTimestamp"]},
            "canonicalizedBody": promise["Payload"]["body"]});
        let first = sha256(b"\0an earlier entry");
        let second = sha256(format!("\0{body}"));
        let root = base64(sha256([&[1][..], &first, &second].concat()));
        let note = format!("log.example - 1\n2\n{root}\n");
        let signature = base64([&log_id[..4], &self.sign_as_log(&note, signer)[..]].concat());
        if !signer.has(SignatureFlaw::MissingProof) {
            entry["inclusionProof"] = json!({"logIndex": "1", "treeSize": "2", "rootHash": root, "hashes": [base64(first)],
                "checkpoint": {"envelope": format!("{note}\n\u{2014} log.example {signature}\n")}});
        }
        entry
    }
}

fn alternative_name(identity: &str) -> SanType {
    if identity.contains("://") {
        SanType::URI(identity.try_into().unwrap())
    } else if identity.contains('@') {
        SanType::Rfc822Name(identity.try_into().unwrap())
    } else {
        SanType::OtherName((USER_NAME.to_vec(), identity.into()))
    }
}

fn statement(subject: &str, signer: Keyless) -> Value {
    let predicate_type = match signer.flaw {
        Some(SignatureFlaw::Attestation) => "https://spdx.dev/Document",
        _ => "https://sigstore.dev/cosign/sign/v1",
    };
    json!({"_type": "https://in-toto.io/Statement/v1", "predicateType": predicate_type, "predicate": {},
        "subject": [{"digest": {"sha256": subject.trim_start_matches("sha256:")}}]})
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn key_id(key: &KeyPair) -> Vec<u8> {
    sha256(key.subject_public_key_info())
}

fn sign(key: &KeyPair, message: impl AsRef<[u8]>) -> String {
    base64(key.sign(message.as_ref()).unwrap())
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}

fn sha256(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    Sha256::digest(bytes).to_vec()
}

/// A hash as the transparency log writes it.
fn hash(text: &str) -> Value {
    json!({"algorithm": "sha256", "value": hex::encode(sha256(text))})
}

/// `bytes` after their length, which takes `width` bytes.
fn with_length(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u64).to_be_bytes()[8 - width..], bytes].concat()
}

/// A DER value of fewer than 256 bytes.
fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = u8::try_from(content.len()).unwrap();
    let head = if length < 128 { vec![tag, length] } else { vec![tag, 0x81, length] };
    [&head[..], content].concat()
}

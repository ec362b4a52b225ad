//! Each verdict on a keyless signature, in both of cosign's forms.

use serde_json::{Value, json};

use super::*;

/// An upstream with one image, and a Sigstore to sign it.
struct Publisher {
    upstream: Upstream,
    sigstore: Sigstore,
    image: Image,
    name: String,
}

impl Publisher {
    fn new() -> Self {
        let upstream = Upstream::start();
        let image = Image::single("arm64", "app");
        let name = upstream.push("app:1", &image);
        Self { upstream, sigstore: Sigstore::new(), image, name }
    }

    fn signing(form: SignatureForm, signer: Keyless) -> Self {
        let publisher = Self::new();
        publisher.sigstore.publish(&publisher.upstream, "app", &publisher.image, form, signer);
        publisher
    }

    /// Downloads the image into a new store, under a rule with these keys. Checks that the store has the
    /// image only if the download succeeds.
    fn download_with(&self, mut rule: Value, root: &str, code: i32) -> Run {
        let sandbox = Sandbox::new();
        rule["match"] = format!("{}/*", self.upstream.host()).into();
        rule["trusted_root"] = "../root.json".into();
        let list = json!({"verify": [rule], "components": {"app": {"images": [self.name]}}});
        sandbox.write("requirements/app.yml", list.to_string()).write("root.json", root);
        let run = sandbox.run("download --arch arm64").exits(code);
        assert_eq!(
            sandbox.blob(&self.image.digest()).exists() && sandbox.names().contains_key(&self.name),
            code == 0
        );
        run
    }

    fn download(&self, code: i32) -> Run {
        self.download_with(usual_signer(), &self.sigstore.trusted_root(), code)
    }
}

fn usual_signer() -> Value {
    json!({"issuer": Keyless::ISSUER, "identity": Keyless::IDENTITY})
}

#[test]
fn a_url_an_address_and_a_user_name_sign_long_after_their_certificates_have_ended() {
    for form in SignatureForm::BOTH {
        for identity in [Keyless::IDENTITY, "release@team.example", "release!team.example"] {
            let publisher = Publisher::signing(form, Keyless { identity, ..Keyless::default() });
            let rule = json!({"issuer": Keyless::ISSUER, "identity": identity});
            publisher.download_with(rule, &publisher.sigstore.trusted_root(), 0);
        }
    }
}

#[test]
fn another_signer_is_refused_and_named() {
    let longer = format!("{}0", Keyless::IDENTITY);
    for form in SignatureForm::BOTH {
        let stranger = Keyless { identity: &longer, ..Keyless::default() };
        Publisher::signing(form, stranger).download(1).says("another identity").says(&longer);
        let namesake = Keyless { issuer: "https://issuer.example.org", ..Keyless::default() };
        Publisher::signing(form, namesake).download(1).says("another issuer").says(namesake.issuer);
    }
}

#[test]
fn each_flaw_is_refused_with_its_reason() {
    for form in SignatureForm::BOTH {
        for (flaw, reason) in [
            (SignatureFlaw::Expired, "had expired"),
            (SignatureFlaw::Altered, "was altered"),
            (SignatureFlaw::NotLogged, "no proof from a transparency log"),
            (SignatureFlaw::ForgedProof, "invalid inclusion promise"),
            (SignatureFlaw::CertificateNotLogged, "no signed certificate timestamp"),
            (SignatureFlaw::OtherImage, "another digest"),
        ] {
            Publisher::signing(form, Keyless::flawed(flaw)).download(1).says(reason);
        }
    }
}

#[test]
fn an_attestation_is_no_signature() {
    for form in SignatureForm::BOTH {
        Publisher::signing(form, Keyless::flawed(SignatureFlaw::Attestation)).download(1);
    }
}

#[test]
fn a_promise_of_the_log_does_only_for_the_form_that_has_no_proof() {
    let promised = Keyless::flawed(SignatureFlaw::MissingProof);
    Publisher::signing(SignatureForm::Tag, promised).download(0);
    Publisher::signing(SignatureForm::Bundle, promised).download(1).says("no proof");
}

#[test]
fn the_root_must_have_the_authority_and_both_logs() {
    let foreign: Value = serde_json::from_str(&Sigstore::new().trusted_root()).unwrap();
    for form in SignatureForm::BOTH {
        let publisher = Publisher::signing(form, Keyless::default());
        for part in ["certificateAuthorities", "tlogs", "ctlogs"] {
            let mut root: Value = serde_json::from_str(&publisher.sigstore.trusted_root()).unwrap();
            root[part] = foreign[part].clone();
            publisher.download_with(usual_signer(), &root.to_string(), 1).says("does not vouch");
        }
    }
}

#[test]
fn an_authority_counts_for_what_it_issued_before_it_was_retired() {
    let publisher = Publisher::signing(SignatureForm::Bundle, Keyless::default());
    for (end, code) in [("2024-01-01T00:00:00Z", 0), ("2023-01-01T00:00:00Z", 1)] {
        let mut root: Value = serde_json::from_str(&publisher.sigstore.trusted_root()).unwrap();
        root["certificateAuthorities"][0]["validFor"]["end"] = end.into();
        publisher.download_with(usual_signer(), &root.to_string(), code);
    }
}

#[test]
fn a_root_that_windows_saved_reads_like_a_clean_one() {
    let publisher = Publisher::signing(SignatureForm::Tag, Keyless::default());
    let root = format!("\u{feff}{}", publisher.sigstore.trusted_root().replace('\n', "\r\n"));
    publisher.download_with(usual_signer(), &root, 0);
}

#[test]
fn a_regular_expression_is_gos_and_matches_anywhere() {
    let signer = Keyless { identity: "release@team.example", ..Keyless::default() };
    let publisher = Publisher::signing(SignatureForm::Bundle, signer);
    for (regexp, code) in [
        ("team", 0),
        ("^team", 1),
        ("RELEASE", 1),
        (r"^\Qrelease@team.example\E$", 0),
        (r"\Q.*\E", 1),
        (r"\<release", 1),
        (r"^[[\<r][a-z&&0]{6}@", 0),
        ("{|^[[:alpha:]]+@", 0),
        ("*@team.example", 2),
        (r"^.+?@\**[+*]??t{1}?eam", 0),
        ("^release@.**", 2),
        (".*+", 2),
        ("e{1}{1}", 2),
        ("(?ix)release", 2),
        (r"\u0072elease", 2),
    ] {
        let rule = json!({"issuer": Keyless::ISSUER, "identity_regexp": regexp});
        publisher.download_with(rule, &publisher.sigstore.trusted_root(), code);
    }
}

//! Client certificates, and `certs.d`.

use super::*;

/// A refusal that comes before the request has left reads as a broken connection, which is tried again.
const AGAIN: &str = "download --arch arm64 --retries 5 --ca-file ca.pem";

fn holding(pki: &Pki) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("ca.pem", &pki.ca).write("me.pem", &pki.certificate).write("me.key", &pki.key);
    sandbox
}

#[test]
fn a_certificate_from_flags_or_certs_d_opens_every_kind() {
    let pki = Pki::new();
    let upstream = Upstream::start();
    let url = pki.guard(&upstream);
    for (section, entry) in one_of_each(&upstream, &url) {
        let sandbox = holding(&pki);
        sandbox.list(section, &[&entry]).write("both.pem", format!("\u{feff}{}{}", pki.key, pki.certificate));
        sandbox.run(AGAIN).exits(1).says("certificate refused").says("--client-cert");
        fresh(&sandbox, "--ca-file ca.pem --client-cert me.pem --client-key me.key", &[]).ok();
        fresh(&sandbox, "--ca-file ca.pem --client-cert both.pem", &[]).ok();
        for (file, text) in [("ca.crt", &pki.ca), ("client.cert", &pki.certificate), ("client.key", &pki.key)]
        {
            sandbox.write(&format!(".config/containers/certs.d/{}/{file}", &url["https://".len()..]), text);
        }
        fresh(&sandbox, "", &[]).ok();
    }
}

#[test]
fn helms_own_certificate_is_used_for_its_repository() {
    let pki = Pki::new();
    let upstream = Upstream::start();
    let url = pki.guard(&upstream);
    let sandbox = holding(&pki);
    let [.., (section, entry)] = one_of_each(&upstream, &url);
    sandbox.write(
        "helm.yaml",
        format!("repositories: [{{url: '{url}/repo/', caFile: ca.pem, certFile: me.pem, keyFile: me.key}}]"),
    );
    fresh(sandbox.list(section, &[&entry]), "", &[("HELM_REPOSITORY_CONFIG", "helm.yaml")]).ok();
}

#[test]
fn a_certificate_does_not_follow_a_redirect_to_another_origin() {
    let pki = Pki::new();
    let first = Upstream::start();
    let second = Upstream::start();
    second.put("/tool", "tool");
    first.answer("/tool", Reply::redirect(&format!("{}/tool", pki.guard(&second))));
    let sandbox = holding(&pki);
    sandbox.list("files", &[&format!("{}/tool", pki.guard(&first))]);
    sandbox
        .run(&format!("{AGAIN} --client-cert me.pem --client-key me.key"))
        .exits(1)
        .says("wants a client certificate");
    // Each try starts at the first origin, and `AGAIN` says why there may be several.
    assert!(!first.requests("/").is_empty());
    assert_eq!(second.requests("/").len(), 0);
}

#[test]
fn files_that_are_no_pair_are_refused_before_any_request() {
    let sandbox = holding(&Pki::new());
    sandbox.list("files", &[&format!("https://{DEAD_HOST}/tool")]).write("other.key", Pki::new().key);
    fresh(&sandbox, "--client-cert me.pem --client-key other.key", &[])
        .exits(2)
        .says("me.pem and other.key are not a pair");
    fresh(&sandbox, "--client-cert me.pem", &[]).exits(2).says("me.pem has no private key");
}

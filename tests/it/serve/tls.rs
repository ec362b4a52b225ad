use reqwest::blocking::{Client, Response};
use reqwest::tls::TlsInfo;

use super::{Site, under_load};
use crate::support::{Image, Server, client, noise, wait_until};

/// Each request gets a connection of its own.
fn trusting(site: &Site) -> Client {
    let ca = reqwest::Certificate::from_pem(site.read("state/ca.crt").as_bytes()).unwrap();
    client().tls_certs_only([ca]).tls_info(true).pool_max_idle_per_host(0).build().unwrap()
}

fn get(client: &Client, server: &Server, path: &str) -> Response {
    client.get(format!("{}{path}", server.url)).send().unwrap()
}

fn presented(client: &Client, server: &Server) -> Vec<u8> {
    get(client, server, "/healthz")
        .extensions()
        .get::<TlsInfo>()
        .unwrap()
        .peer_certificate()
        .unwrap()
        .to_vec()
}

#[test]
fn a_renewal_a_broken_certificate_and_a_download_fail_no_request() {
    let (site, app) = Site::with_app();
    let big = noise(7, 8 << 20);
    site.add_file("dl.example/big", &big);
    let server = site.serve("--tls auto --state state");
    let client = trusting(&site);
    let first = presented(&client, &server);
    let transfer = get(&client, &server, "/files/dl.example/big");
    assert_eq!(transfer.version(), reqwest::Version::HTTP_2);

    let pull = || assert_eq!(get(&client, &server, "/v2/org/app/manifests/1").bytes().unwrap(), app.raw());
    under_load(pull, || {
        site.run("cert renew --state state --days 90").ok();
        wait_until(|| presented(&client, &server) != first);
        let second = presented(&client, &server);

        let pem = site.read("state/tls.crt");
        site.write("state/tls.crt", &pem[..pem.len() / 2]);
        wait_until(|| server.log().contains("the old certificate stays in use"));
        assert_eq!(presented(&client, &server), second);

        site.add_images(&[("quay.io/org/new:1", &Image::multi(&["amd64", "arm64"], "new"))], "");
        wait_until(|| get(&client, &server, "/v2/org/new/manifests/1").status() == 200);
    });
    assert!(transfer.bytes().unwrap() == big);

    let by_name = server.url.replace("127.0.0.1", "localhost");
    let metrics = client.get(format!("{by_name}/metrics")).send().unwrap().text().unwrap();
    assert!(metrics.contains("stowage_certificate_expiry_timestamp_seconds{certificate=\"server\"}"));
    let plain = client.get(server.url.replace("https", "http")).send().unwrap();
    assert!(plain.text().unwrap().contains("HTTP request to an HTTPS server"));
}

/// Replaces the server's certificate by one of its CA that is valid between these days from now.
fn reissue(site: &Site, first: i64, last: i64) {
    let key = |name: &str| rcgen::KeyPair::from_pem(&site.read(name)).unwrap();
    let issuer = rcgen::Issuer::from_ca_cert_pem(&site.read("state/ca.crt"), key("state/ca.key")).unwrap();
    let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let day = |days| time::OffsetDateTime::now_utc() + time::Duration::days(days);
    (params.not_before, params.not_after) = (day(first), day(last));
    site.write("state/tls.crt", params.signed_by(&key("state/tls.key"), &issuer).unwrap().pem());
}

#[test]
fn auto_renews_ahead_of_expiry_at_the_start_and_while_running() {
    let (site, _) = Site::with_app();
    site.run("cert init --state state").ok();
    reissue(&site, -100, -10);
    let server = site.serve("--tls auto --state state --san repo.example");
    site.run("cert show --state state --min-days 80").ok().says("repo.example");

    reissue(&site, -80, 10);
    wait_until(|| server.log().matches("a new certificate is in use").count() >= 2);
    site.run("cert show --state state --min-days 80").ok().says("repo.example");
    presented(&trusting(&site), &server);
}

#[test]
fn a_pair_from_elsewhere_is_switched_only_when_it_is_whole_and_valid() {
    let (site, _) = Site::with_app();
    site.run("cert init --state state").ok();
    site.run("cert init --state other").ok();
    let flags = "--tls-cert state/tls.crt --tls-key";
    site.run(&format!("serve --listen 127.0.0.1:0 {flags} other/tls.key")).exits(1).says("are not a pair");
    site.run(&format!("serve --listen 127.0.0.1:0 {flags} state/tls.crt"))
        .exits(1)
        .says("has no private key");
    site.run("serve --listen 127.0.0.1:0 --tls auto").exits(2).says("--state");
    let server = site.serve(&format!("{flags} state/tls.key"));
    let old = trusting(&site);
    let first = presented(&old, &server);

    reissue(&site, -20, -10);
    wait_until(|| server.log().contains("expired on"));
    site.write("state/tls.crt", site.read("other/tls.crt"));
    wait_until(|| server.log().contains("are not a pair"));
    assert_eq!(presented(&old, &server), first);

    site.write("state/tls.key", site.read("other/tls.key")).write("state/ca.crt", site.read("other/ca.crt"));
    wait_until(|| server.log().contains("a new certificate is in use"));
    assert_ne!(presented(&trusting(&site), &server), first);
}

#[test]
fn head_over_http2_gets_no_body_even_when_it_is_refused() {
    let (site, app) = Site::with_app();
    site.add_users(&[("alice", "secret")]);
    let server = site.serve("--tls auto --state state --htpasswd users");
    let head = |path: &str| trusting(&site).head(format!("{}{path}", server.url));

    assert_eq!(head("/v2/").send().unwrap().status(), 401);
    assert_eq!(
        head("/v2/org/app/manifests/2").basic_auth("alice", Some("secret")).send().unwrap().status(),
        404
    );
    let found = head("/v2/org/app/manifests/1").basic_auth("alice", Some("secret")).send().unwrap();
    assert_eq!(super::header(&found, "content-length"), app.raw().len().to_string());
    wait_until(|| server.log().matches(" HEAD ").count() == 3);
    assert!(
        [" 401 0 ", " 404 0 ", " 200 0 "].iter().all(|sent| server.log().contains(sent)),
        "{}",
        server.log()
    );
}

use std::io::{Read, Write};
use std::net::TcpStream;

use super::{Site, terminate, text, under_load};
use crate::support::{Image, noise, wait_until};

#[test]
fn a_changed_store_is_taken_up_and_a_damaged_index_is_not() {
    let (site, old) = Site::with_app();
    let server = site.serve("");
    let new = Image::multi(&["amd64", "arm64"], "new");
    let pull_by_digest = || drop(server.pull(&format!("org/app@{}", old.digest()), "arm64"));

    under_load(pull_by_digest, || {
        site.add_images(&[("quay.io/org/app:1", &new)], "--update");
        wait_until(|| server.body("/v2/org/app/manifests/1") == new.raw());

        let index = site.read("store/index.json");
        site.write("store/index.json", &index[..index.len() / 2]);
        wait_until(|| text(&server, "/metrics").contains("stowage_reload_failing{what=\"index\"} 1"));
        std::fs::remove_file(site.path("store/index.json")).unwrap();
        wait_until(|| server.log().contains("is gone; the old index stays in use"));
        assert_eq!(server.body("/v2/org/app/manifests/1"), new.raw());
        server.body("/readyz");
    });
}

#[test]
fn sigterm_fails_readiness_and_lets_a_transfer_finish() {
    let site = Site::new();
    let content = noise(3, 24 << 20);
    site.add_file("dl.example/big", &content);
    let mut server = site.serve("--stop-delay 600");
    let _idle = TcpStream::connect(server.host()).unwrap();
    let transfer = server.get("/files/dl.example/big");

    terminate(&server);
    wait_until(|| server.get("/readyz").status() == 503);
    server.body("/healthz");
    terminate(&server);
    wait_until(|| TcpStream::connect(server.host()).is_err());
    assert!(server.child.try_wait().unwrap().is_none());
    assert!(transfer.bytes().unwrap() == content);
    assert!(server.child.wait().unwrap().success());
    assert!(server.log().contains(&format!("GET /files/dl.example/big 200 {}", content.len())));
}

#[test]
fn slow_and_oversized_requests_are_cut_off() {
    let site = Site::new();
    site.add_file("dl.example/big", &noise(4, 24 << 20));
    let server = site.serve("--client-timeout 1 --allow-push");
    let send = |bytes: &str| {
        let mut stream = TcpStream::connect(server.host()).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        stream.write_all(bytes.as_bytes()).unwrap();
        stream
    };
    let _never_reads = send("GET /files/dl.example/big HTTP/1.1\r\nhost: x\r\n\r\n");
    let slow = [
        (send(""), ""),
        (send("GET / HTTP/1.1\r\nhost"), ""),
        (send("PUT /v2/a/manifests/1 HTTP/1.1\r\nhost: x\r\ncontent-length: 9\r\n\r\n{"), "HTTP/1.1 408"),
        (
            send("PUT /v2/a/manifests/1 HTTP/1.1\r\nhost: x\r\ncontent-length: 4194305\r\n\r\n"),
            "HTTP/1.1 413",
        ),
    ];
    let mut status = [0; 12];
    send(&format!("GET / HTTP/1.1\r\nx: {}", "x".repeat(40_000))).read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 431");
    for (mut stream, expected) in slow {
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with(expected), "{reply}");
    }
    wait_until(|| server.log().contains("GET /files/dl.example/big 200"));
    assert!(!server.log().contains(&format!("200 {}", 24 << 20)));
}

#[cfg(target_os = "linux")]
#[test]
fn it_outlives_running_out_of_file_descriptors() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let (site, _) = Site::with_app();
    let server = site.serve("");
    let few = Rlimit { current: Some(32), maximum: Some(32) };
    prlimit(Some(Pid::from_child(&server.child)), Resource::Nofile, few).unwrap();

    let crowd = Vec::from_iter((0..40).map(|_| TcpStream::connect(server.host()).unwrap()));
    wait_until(|| server.log().contains("cannot accept"));
    drop(crowd);
    wait_until(|| text(&server, "/metrics").contains("stowage_connections 1\n"));
    server.pull("org/app:1", "amd64");
}

#[test]
fn it_starts_without_a_store_only_when_told_to_wait() {
    let site = Site::new();
    site.run("serve --listen 127.0.0.1:0").exits(1).says("there is no store at");
    let server = site.serve("--wait-for-store");
    assert_eq!(server.get("/readyz").status(), 503);
    assert!(text(&server, "/").contains("The store is empty"));
    site.add_file("dl.example/tool", b"tool");
    wait_until(|| {
        server.get("/readyz").status() == 200 && server.get("/files/dl.example/tool").status() == 200
    });

    site.run(&format!("serve --listen {}", server.host())).exits(1).says("cannot listen on");
    site.run("serve --listen 127.0.0.1").exits(2).says("is not an address");
    site.run("serve --listen 127.0.0.1:0 --tls auto --state store/keys").exits(2).says("is inside the store");
    assert!(!site.path("store/keys").exists());
}

//! A running `stowage serve`, and a client for it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use reqwest::blocking::{Client, ClientBuilder, Response};
use serde_json::Value;

use super::{Sandbox, digest};

/// A client that uses no proxy and trusts no CA until told to.
pub fn client() -> ClientBuilder {
    #[allow(deprecated, reason = "it is the product's provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().tls_certs_only([])
}

pub struct Server {
    pub child: Child,
    /// `http://127.0.0.1:PORT`
    pub url: String,
    log: tempfile::NamedTempFile,
    client: Client,
}

impl Sandbox {
    /// Starts `stowage serve` on a free port, with these further arguments.
    pub fn serve(&self, arguments: &str) -> Server {
        self.start("serve", arguments)
    }

    /// Starts `stowage record` likewise. It can reach only the hosts that `arguments` allow.
    pub fn record(&self, arguments: &str) -> Server {
        assert!(arguments.contains("--allow 127.0.0.1"));
        self.start("record", arguments)
    }

    fn start(&self, verb: &str, arguments: &str) -> Server {
        let log = tempfile::NamedTempFile::new().unwrap();
        let listen = if arguments.contains("--listen") { "" } else { "--listen 127.0.0.1:0" };
        let mut command = self.command(&format!("{verb} {listen} {arguments}"));
        let mut child = command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        // A server that listens on every address is asked on loopback too.
        let url =
            line.trim().strip_prefix("listening on ").unwrap_or_default().replace("0.0.0.0", "127.0.0.1");
        let server = Server { child, url, log, client: client().build().unwrap() };
        assert!(!server.url.is_empty(), "{verb} did not start: {line}{}", server.log());
        server
    }
}

impl Server {
    /// `127.0.0.1:PORT`
    pub fn host(&self) -> &str {
        self.url.rsplit('/').next().unwrap()
    }

    /// Sends SIGTERM, and gives the rest of its stdout once it has ended well.
    pub fn stop(mut self) -> String {
        rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.child),
            rustix::process::Signal::TERM,
        )
        .unwrap();
        let rest = std::io::read_to_string(self.child.stdout.take().unwrap()).unwrap();
        assert!(self.child.wait().unwrap().success(), "{}", self.log());
        rest
    }

    /// Its stderr so far.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn request(&self, method: reqwest::Method, path: &str) -> reqwest::blocking::RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    pub fn get(&self, path: &str) -> Response {
        self.request(reqwest::Method::GET, path).send().unwrap()
    }

    /// The body of an answer that must be a 200.
    #[track_caller]
    pub fn body(&self, path: &str) -> Vec<u8> {
        let response = self.get(path);
        let status = response.status();
        let body = response.bytes().unwrap().to_vec();
        assert_eq!(status, 200, "{path}: {}", String::from_utf8_lossy(&body));
        body
    }

    /// Pulls `repository:tag` or `repository@digest` as a node of `arch` does, checking every
    /// digest. Gives the digest of that architecture's manifest.
    #[track_caller]
    pub fn pull(&self, name: &str, arch: &str) -> String {
        let (repository, selector) = name.split_once('@').or(name.rsplit_once(':')).unwrap();
        let repository = repository.replace(':', "_");
        let fetch = |kind: &str, listed: &Value| {
            let body = self.body(&format!("/v2/{repository}/{kind}/{}", listed["digest"].as_str().unwrap()));
            assert_eq!(
                (digest(&body).into(), body.len().into()),
                (listed["digest"].clone(), listed["size"].clone())
            );
            body
        };
        let mut raw = self.body(&format!("/v2/{repository}/manifests/{selector}"));
        loop {
            let manifest: Value = serde_json::from_slice(&raw).unwrap();
            let Some(children) = manifest["manifests"].as_array() else {
                let config: Value = serde_json::from_slice(&fetch("blobs", &manifest["config"])).unwrap();
                assert_eq!(config["architecture"], arch);
                for layer in manifest["layers"].as_array().unwrap().iter() {
                    fetch("blobs", layer);
                }
                return digest(raw);
            };
            let child = children.iter().find(|child| child["platform"]["architecture"] == arch);
            raw = fetch("manifests", child.unwrap_or_else(|| panic!("{name} has no {arch}")));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

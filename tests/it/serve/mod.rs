//! `serve`, `cert`, `node-config` and `completions`.

mod access;
mod cert;
mod completions;
mod containerd;
mod files;
mod install_script;
mod kubeadm;
mod kubespray;
mod lifecycle;
mod node_check;
mod node_config;
mod node_overrides;
mod page;
mod push;
mod push_names;
mod push_rights;
mod rancher;
mod rancher_nodes;
mod registry;
mod rights;
mod tls;

use std::sync::atomic::{AtomicBool, Ordering};

use reqwest::blocking::Response;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Image, Run, Sandbox, Server, Upstream};

/// A store that is filled from one loopback upstream, which mirrors every host.
struct Site {
    sandbox: Sandbox,
    upstream: Upstream,
}

impl std::ops::Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Site {
    fn new() -> Self {
        Self { sandbox: Sandbox::new(), upstream: Upstream::start() }
    }

    /// With `quay.io/org/app:1` for both architectures.
    fn with_app() -> (Self, Image) {
        let site = Self::new();
        let app = Image::multi(&["amd64", "arm64"], "app");
        site.add_images(&[("quay.io/org/app:1", &app)], "");
        (site, app)
    }

    fn download(&self, flags: &str) -> Run {
        let host = self.upstream.host();
        self.run(&format!("download --mirrors-only --mirror *={host} --mirror *=http://{host}/files {flags}"))
            .ok()
    }

    fn add_images(&self, images: &[(&str, &Image)], flags: &str) {
        for (name, image) in images.iter() {
            self.upstream.push(name, image);
        }
        self.list("images", &Vec::from_iter(images.iter().map(|(name, _)| *name)));
        self.download(flags);
    }

    /// `path` is `host/path`, as it is served below `/files/`.
    fn add_file(&self, path: &str, content: &[u8]) {
        self.upstream.put(&format!("/files/{path}"), content.to_vec());
        self.list("files", &[&format!("{{url: {}}}", Value::from(format!("https://{path}")))]);
        self.download("");
    }

    fn add_users(&self, users: &[(&str, &str)]) {
        let line =
            |(user, password): &(&str, &str)| format!("{user}:{}\r\n", bcrypt::hash(password, 4).unwrap());
        self.write(
            "users",
            format!("\u{feff}# who may pull\r\n{}", String::from_iter(users.iter().map(line))),
        );
    }
}

fn header(response: &Response, name: &str) -> String {
    response.headers().get(name).map(|value| value.to_str().unwrap().to_owned()).unwrap_or_default()
}

/// The message of an error in the distribution spec's form.
#[track_caller]
fn refusal(response: Response, status: u16, code: &str) -> String {
    let found = response.status();
    let body: Value = response.json().unwrap_or_default();
    assert_eq!((found.as_u16(), body["errors"][0]["code"].as_str()), (status, Some(code)), "{body}");
    body["errors"][0]["message"].as_str().unwrap().to_owned()
}

fn text(server: &Server, path: &str) -> String {
    String::from_utf8(server.body(path)).unwrap()
}

fn terminate(server: &Server) {
    kill_process(Pid::from_child(&server.child), Signal::TERM).unwrap();
}

/// Repeats `load` on two threads for as long as `events` takes. A panic in either fails the test.
fn under_load(load: impl Fn() + Sync, events: impl FnOnce()) {
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                load();
                while !done.load(Ordering::Relaxed) {
                    std::thread::sleep(std::time::Duration::from_millis(5));
                    load();
                }
            });
        }
        let _done = Done(&done);
        events();
    });
}

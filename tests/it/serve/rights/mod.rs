//! Who may read, write and delete. This file has a store with an `open` and a `secret` artifact of each kind.

mod files;
mod reading;
mod walk;
mod withheld;

use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use super::Site;
use crate::packages::apt::{pool, release};
use crate::support::{Image, Repository, Server, chart, digest, python_wheel};

const USERS: [&str; 6] = ["admin", "node", "team", "other", "partial", "stranger"];
const PASSWORD: &str = "made-up";

/// `admin` is a `--writer`, and `stranger` is left out.
const ACCESS: &str = r#"users:
  node: {read: ["*"]}
  team:
    read: ["team/*"]
    write: ["team/*"]
    delete: ["team/*"]
  other: {read: ["*"], write: ["other/*"]}
  partial:
    read: ["*/org/open", "charts/open", "files/*/open.txt", "git/*/open", "os/open_*", "pypi/open-*"]
immutable: ["*:v*"]
"#;

/// A site whose store has each kind twice.
struct Teams {
    site: Site,
    /// The upstream's host as a segment of the server's paths.
    host: String,
    secret_image: Image,
    secret_commit: String,
}

impl std::ops::Deref for Teams {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Teams {
    fn new() -> Self {
        let site = Site::new();
        let upstream = &site.upstream;
        let host = upstream.host();
        let mut component = json!({"wheels": [{"lock": "pylock.toml", "python": "3.12"}]});
        let mut wheels = "lock-version = '1.0'\n".to_owned();
        let mut commit = String::new();
        let mut add = |key: &str, entry: Value| {
            component[key] =
                component[key].as_array().into_iter().flatten().chain([&entry]).cloned().collect();
        };
        for name in ["open", "secret"] {
            upstream.push(&format!("org/{name}:1"), &Image::single("amd64", name));
            // Each image also answers under a name that the other's pattern would match.
            let alias = if name == "open" { "quay.io/org/secret-alias:1" } else { "quay.io/org/open:2" };
            add("images", json!({"ref": format!("{host}/org/{name}:1"), "alternates": [alias]}));
            add("files", json!({"url": upstream.put(&format!("/dl/{name}.txt"), name)}));
            add(
                "charts",
                json!({"url": upstream.put(&format!("/c/{name}-1.0.0.tgz"), chart(name, "1.0.0", &[]))}),
            );
            let repository = Repository::at(upstream, &format!("/org/{name}.git"));
            commit = repository.commit("main", &[("name", name)]);
            add("git", json!({"url": repository.url, "refs": ["main"]}));
            let wheel = python_wheel(name, "1", "");
            let hash = &digest(&wheel)[7..];
            let url = upstream.put(&format!("/p/{name}-1-py3-none-any.whl"), wheel);
            wheels += &format!(
                "[[packages]]\nname = '{name}'\nversion = '1'\nwheels = [{{url = '{url}', hashes = {{sha256 = '{hash}'}}}}]\n"
            );
        }
        let packages = pool(upstream, "/apt", &["open 1 all", "secret 1 all"]);
        upstream.put("/apt/Release", release("", &[("Packages", &packages)]));
        upstream.put("/apt/Packages", packages);
        component["packages"] = json!({"os": ["open", "secret"]});
        let distros =
            json!({"os": {"type": "deb", "repos": [{"url": upstream.url("/apt/"), "trusted": true}]}});
        let list = json!({"architectures": ["amd64"], "distros": distros, "components": {"app": component}});
        site.write("requirements/app.yml", list.to_string());
        site.write("requirements/pylock.toml", wheels);
        site.run("download").ok();
        site.add_users(&USERS.map(|user| (user, PASSWORD)));
        site.write("access.yml", ACCESS);
        let secret_image = Image::single("amd64", "secret");
        Self { host: host.replace(':', "_"), site, secret_image, secret_commit: commit }
    }

    fn serve_teams(&self) -> Server {
        self.serve("--htpasswd users --access access.yml --writer admin --allow-push")
    }

    /// Every path at which the artifacts of this name answer.
    fn paths_of(&self, name: &str) -> Vec<String> {
        let host = &self.host;
        let image = Image::single("amd64", name);
        vec![
            format!("/v2/{host}/org/{name}/manifests/1"),
            format!("/v2/org/{name}/manifests/1"),
            format!("/v2/org/{name}/manifests/1?ns={}", self.upstream.host()),
            format!("/v2/{host}/org/{name}/manifests/{}", image.digest()),
            format!("/v2/{host}/org/{name}/blobs/{}", image.layer()),
            format!("/v2/{host}/org/{name}/tags/list"),
            format!("/v2/charts/{name}/manifests/1.0.0"),
            format!("/files/{host}/dl/{name}.txt"),
            format!("/charts/{name}-1.0.0.tgz"),
            format!("/git/{host}/org/{name}/info/refs?service=git-upload-pack"),
            format!("/git/{host}/org/{name}.git/info/refs?service=git-upload-pack"),
            format!("/deb/os/pool/{name}_1_all.deb"),
            format!("/pypi/simple/{name}/"),
            format!("/pypi/files/{name}-1-py3-none-any.whl"),
            format!("/epirepo/files/{name}.txt"),
            format!("/epirepo/packages/{name}_1_all.deb"),
            format!("/epirepo/charts/system/{name}-1.0.0.tgz"),
            format!("/?kind=image&name={}/org/{name}:1", self.upstream.host()),
        ]
    }

    /// The paths whose answers list or suggest artifacts.
    fn listings(&self) -> Vec<String> {
        let host = &self.host;
        let fixed = "/ /v2/_catalog /charts/index.yaml /charts/-1.tgz /deb/os/dists/os/main/binary-amd64/Packages \
                     /pypi/simple/ /epirepo/files/ /epirepo/images/ /epirepo/packages/ /epirepo/packages/Packages \
                     /epirepo/charts/system/ /epirepo/charts/system/index.yaml /git/none/info/refs";
        let mut paths = Vec::from_iter(fixed.split_whitespace().map(str::to_owned));
        paths.push(format!("/files/{host}/dl/none"));
        paths
    }
}

/// Sends a request as `user`, or with no password if that is empty.
fn ask(server: &Server, user: &str, method: Method, path: &str, body: &[u8]) -> Response {
    let request = server.request(method, path).body(body.to_vec());
    if user.is_empty() { request } else { request.basic_auth(user, Some(PASSWORD)) }.send().unwrap()
}

fn status(server: &Server, user: &str, path: &str) -> u16 {
    ask(server, user, Method::GET, path, b"").status().as_u16()
}

fn text(server: &Server, user: &str, path: &str) -> String {
    ask(server, user, Method::GET, path, b"").text().unwrap()
}

/// Pushes an image of one platform, and gives the status of its manifest.
fn push(server: &Server, user: &str, repository: &str, tag: &str, image: &Image) -> u16 {
    for blob in &image.blobs {
        ask(
            server,
            user,
            Method::POST,
            &format!("/v2/{repository}/blobs/uploads/?digest={}", digest(blob)),
            blob,
        );
    }
    ask(server, user, Method::PUT, &format!("/v2/{repository}/manifests/{tag}"), &image.raw())
        .status()
        .as_u16()
}

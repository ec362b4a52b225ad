use reqwest::{Method, Version};

use crate::support::{Image, Sandbox, Server, Upstream, chart, digest};

fn sha1(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, bytes))
}

/// The links of a folder, read as Epiphany's nodes read them.
fn listed(server: &Server, folder: &str) -> Vec<String> {
    let page = String::from_utf8(server.body(&format!("/epirepo/{folder}/?F=0"))).unwrap();
    let link = |line: &str| Some(line.rsplit_once("<li><a href=\"")?.1.split('"').next()?.to_owned());
    page.lines().filter_map(link).collect()
}

#[test]
fn nodes_find_everything_where_epiphany_puts_it() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let image = Image::multi(&["amd64", "arm64"], "app");
    let name = upstream.push("org/app:1.0", &image);
    for folder in ["x86_64", "aarch64"] {
        let gone = upstream.url("/gone/tool+1.tgz");
        let url = upstream.put(&format!("/{folder}/tool+1.tgz"), folder);
        let gone = gone.replace("gone", &format!("gone-{folder}"));
        let options = format!(
            "[{{url: '{gone}', sha256: '{}'}}, {{url: '{url}', sha256: '{}'}}]",
            digest("old"),
            digest(folder)
        );
        sandbox.write(
            &format!("requirements/{folder}/files.yml"),
            format!("files:\n  tool:\n    options: {options}\n"),
        );
        sandbox
            .write(&format!("requirements/{folder}/images.yml"), format!("images:\n  web:\n    '{name}':\n"));
    }
    let board = upstream.put("/7/download", "{}");
    sandbox.write("requirements/boards.yml", format!("grafana-dashboards:\n  board_7: {{url: '{board}'}}\n"));
    let archive = upstream.put("/site-1.0.0.tgz", chart("site", "1.0.0", &[]));
    sandbox.list("charts", &[&format!("{{url: '{archive}'}}")]).run("download").ok();

    let undecided = sandbox.serve("").get("/epirepo");
    assert_eq!(undecided.status(), 404);
    assert!(undecided.text().unwrap().contains("--epirepo and one of: amd64, arm64"));
    sandbox.run("serve --listen 127.0.0.1:0 --epirepo s390x").exits(2).says("amd64, arm64");

    let server = sandbox.serve("--epirepo aarch64");
    let probe = server.request(Method::HEAD, "/epirepo").send().unwrap();
    assert_eq!((probe.status().as_u16(), probe.version()), (200, Version::HTTP_11));
    assert_eq!(listed(&server, "files"), ["tool+1.tgz"]);
    assert_eq!(listed(&server, "images"), ["app-1.0.tar"]);
    assert_eq!(listed(&server, "charts/system"), ["index.yaml", "site-1.0.0.tgz"]);
    assert_eq!(server.body("/epirepo/files/tool+1.tgz"), b"aarch64");
    assert_eq!(server.body("/epirepo//grafana_dashboards/board_7.json"), b"{}");
    assert_eq!(server.body("/epirepo/charts/system/index.yaml"), server.body("/charts/index.yaml"));
    assert_eq!(server.get("/epirepo/files/download").status(), 404);

    let whole = server.body("/epirepo/images/app-1.0.tar");
    let mut archive = tar::Archive::new(&whole[..]);
    let config = archive.entries().unwrap().next().unwrap().unwrap();
    assert_eq!(std::io::read_to_string(config).unwrap().as_bytes(), image.children[1].blobs[0]);
    let rest = server
        .request(Method::GET, "/epirepo/images/app-1.0.tar")
        .header("range", "bytes=600-")
        .send()
        .unwrap();
    assert_eq!(rest.bytes().unwrap(), whole[600..]);
}

#[test]
fn a_sha1_pin_is_of_the_tar_that_nodes_get() {
    let upstream = Upstream::start();
    let name = upstream.push("org/app:1", &Image::multi(&["amd64", "arm64"], "app"));
    let download = |keys: &str| {
        let sandbox = Sandbox::new();
        sandbox
            .write("requirements/x86_64/images.yml", format!("images:\n  web:\n    '{name}': {{{keys}}}\n"));
        (sandbox.run("download"), sandbox)
    };
    let (_, sandbox) = download("");
    let right = sha1(&sandbox.serve("").body("/epirepo/images/app-1.tar"));
    let wrong = sha1(b"other");
    download(&format!("sha1: {right}")).0.ok().never_says("warning");
    download(&format!("sha1: {wrong}")).0.exits(1).says(&right).says(&wrong);
    download(&format!("sha1: {wrong}, allow_mismatch: true")).0.ok().says(&right).says(&wrong);
    download(&format!("sha1: {wrong}, use_legacy_format: true")).0.ok().says("legacy");
}

#[test]
fn a_path_that_two_files_would_have_answers_with_neither() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let [old, new] = ["1", "2"].map(|version| upstream.put(&format!("/{version}/kubeadm"), version));
    let marked = upstream.put("/%3Cb%3E%22.txt", "x");
    upstream.put("/<b>\".txt", "x");
    sandbox.list("files", &[&old, &new, &marked]).run("download --arch amd64").ok();
    let server = sandbox.serve("");
    let refusal = server.get("/epirepo/files/kubeadm");
    assert_eq!(refusal.status(), 404);
    assert!(refusal.text().unwrap().contains(&format!("{old}, {new}")));
    assert_eq!(listed(&server, "files"), ["%3Cb%3E%22.txt", "kubeadm"]);
    assert!(!String::from_utf8(server.body("/epirepo/files/")).unwrap().contains("<b>"));
}

#[test]
fn a_cluster_manifest_limits_the_download() {
    let sandbox = Sandbox::new();
    let upstream = Upstream::start();
    let [web, db] = ["web:1", "db:1"].map(|name| upstream.push(name, &Image::single("amd64", name)));
    sandbox.write(
        "requirements/x86_64/images.yml",
        format!("images:\n  web:\n    '{web}':\n  db:\n    '{db}':\n"),
    );
    sandbox.write(
        "manifest.yml",
        "kind: epiphany-cluster\nspecification: {components: {front: {count: 2}, back: {count: 0}}}\n---\n\
         kind: configuration/feature-mappings\nspecification: {mappings: {front: [web], back: [db]}}\n",
    );
    sandbox.run("download --epiphany-manifest manifest.yml").ok();
    assert_eq!(Vec::from_iter(sandbox.names().into_keys()), [web]);
}

mod gaps;
mod misses;
mod search;
mod setup;

use super::{Site, header, text};
use crate::support::{Image, Server, digest, wait_until};

/// The text of some HTML, with one space for each run of tags.
fn plain(html: &str) -> String {
    let text = regex::Regex::new("<[^>]*>").unwrap().replace_all(html, " ");
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// The HTML of the page's section with this id.
fn section(server: &Server, query: &str, id: &str) -> String {
    let page = text(server, &format!("/?{query}"));
    let (_, rest) = page.split_once(&format!("<section id=\"{id}\">")).unwrap();
    rest.split("</section>").next().unwrap().to_owned()
}

/// The text of each row of a section's table, its head first.
fn rows(server: &Server, query: &str, id: &str) -> Vec<String> {
    section(server, query, id)
        .split("<tr>")
        .skip(1)
        .map(|row| plain(row.split("</tr>").next().unwrap()))
        .collect()
}

/// The text of the one row of the table of artifacts that has `name` in it, from its cell for amd64 on.
fn cells(server: &Server, name: &str) -> String {
    let table = section(server, "", "held");
    let found = Vec::from_iter(table.split("<tr>").filter(|row| plain(row).contains(name)));
    assert_eq!(found.len(), 1, "{name} in {table}");
    let (_, cells) = found[0].split_once("<td class=\"cell\">").unwrap();
    plain(cells.split("</tr>").next().unwrap())
}

#[test]
fn the_grid_shows_gaps_and_a_search_narrows_it() {
    let (site, app) = Site::with_app();
    site.add_images(&[("docker.io/rook/ceph:1", &Image::multi(&["amd64"], "ceph"))], "--arch amd64");
    for arch in ["amd64", "arm64"].iter() {
        site.upstream.put(&format!("/files/dl.example/{arch}/tool"), *arch);
    }
    site.list("files", &["{url: \"https://dl.example/${arch}/tool\"}"]);
    site.download("");
    let server = site.serve("");
    let rows = |query: &str| {
        let page = text(&server, &format!("/?{query}"));
        ["quay.io/org/app:1", "docker.io/rook/ceph:1", "https://dl.example/*/tool"]
            .map(|name| page.contains(name))
    };

    assert_eq!(rows(""), [true, true, true]);
    assert_eq!(rows("gaps=on"), [false, true, false]);
    assert_eq!(rows("kind=file&page=99999999999999999999"), [false, false, true]);
    assert_eq!(rows("q=QUAY+app"), [true, false, false]);
    assert_eq!(rows(&format!("q={}", app.children[1].digest())), [true, false, false]);

    let detail = text(&server, "/?kind=image&name=quay.io/org/app:1");
    for expected in
        [app.digest(), app.children[1].digest(), format!("docker pull {}/quay.io/org/app:1", server.host())]
    {
        assert!(detail.contains(&expected), "no {expected} in {detail}");
    }
    assert_eq!(server.get("/?kind=image&name=none").status(), 404);
}

#[test]
fn misses_become_a_list_that_download_fetches_and_then_they_are_gone() {
    let (site, app) = Site::with_app();
    site.add_images(&[("quay.io/org/half:1", &app)], "--arch amd64");
    let server = site.serve("");
    let wanted = [
        "/v2/org/new/manifests/1?ns=ghcr.io".to_owned(),
        "/v2/org/app/manifests/2".to_owned(),
        "/v2/busybox/manifests/1".to_owned(),
        format!("/v2/org/half/manifests/{}", app.children[1].digest()),
        "/files/dl.example/v1/tool".to_owned(),
    ];
    let probe = format!("/v2/org/app/manifests/{}.sig", app.digest().replace(':', "-"));
    for path in wanted.iter().chain([&probe]) {
        assert_eq!(server.get(path).status(), 404);
    }
    assert!(text(&server, "/").contains("ghcr.io/org/new:1"));
    wait_until(|| text(&server, "/metrics").contains("stowage_misses_total{route=\"manifests\"} 4"));

    for name in ["ghcr.io/org/new:1", "quay.io/org/app:2", "docker.io/library/busybox:1"] {
        site.upstream.push(name, &app);
    }
    site.upstream.put("/files/dl.example/v1/tool", "tool");
    site.write("misses.yml", text(&server, "/misses.yml"));
    site.download("-r misses.yml");
    wait_until(|| wanted.iter().all(|path| server.get(path).status() == 200));
    assert!(text(&server, "/").contains("Nothing that clients have asked for"));
}

#[test]
fn what_clients_send_stays_text_and_stays_bounded() {
    let (site, _) = Site::with_app();
    let server = site.serve("");
    let markup = "%22%3E%3Cimg%20src=x%3E%0A%20%20images:%20[evil]%24%7Bx%7D";
    for path in [
        format!("/files/dl.example/{markup}"),
        format!("/v2/a/manifests/1?ns={markup}"),
        format!("/charts/{markup}.tgz"),
    ] {
        assert_eq!(server.get(&path).status(), 404);
    }
    let page = server.get(&format!("/?q={markup}&kind={markup}"));
    assert!(header(&page, "content-security-policy").starts_with("default-src 'none'"));
    let page = page.text().unwrap();
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img"));
    let list: serde_json::Value = serde_saphyr::from_str(&text(&server, "/misses.yml")).unwrap();
    let url = "https://dl.example/%22%3E%3Cimg%20src%3Dx%3E%0A%20%20images%3A%20%5Bevil%5D%24%7Bx%7D";
    assert_eq!(list["components"]["misses"], serde_json::json!({"images": [], "files": [{"url": url}]}));

    for n in 0..1100 {
        let _ = server.get(&format!("/v2/a/manifests/v{n}")).bytes();
    }
    let list = text(&server, "/misses.yml");
    assert!(list.contains("a:v1099\n") && !list.contains("a:v0\n"));
    let metrics = text(&server, "/metrics");
    assert!(
        metrics.lines().count() < 150 && metrics.contains("stowage_store_artifacts{kind=\"image\"} 1"),
        "{metrics}"
    );
}

#[test]
fn a_miss_that_no_list_can_name_is_gone_too_once_the_store_has_it() {
    let site = Site::new();
    let [quay, ghcr] = ["quay", "ghcr"].map(|content| Image::multi(&["amd64", "arm64"], content));
    site.add_images(&[("quay.io/org/app:1", &quay), ("ghcr.io/org/app:1", &ghcr)], "");
    let add_package = |name: &str| {
        let file = |path: &str, content: &str| {
            site.upstream.put(&format!("/files/apt.example/{path}"), content.to_owned());
            (digest(content).replace("sha256:", ""), content.len())
        };
        let (hash, size) = file(&format!("{name}_1_all.deb"), name);
        let about = format!("Package: {name}\nVersion: 1\nArchitecture: all\nFilename: {name}_1_all.deb");
        let (hash, size) = file("Packages", &format!("{about}\nSize: {size}\nSHA256: {hash}\n"));
        file("Release", &format!("SHA256:\n {hash} {size} Packages\n"));
        let distro = "{type: deb, repos: [{url: \"https://apt.example\", trusted: true}]}";
        let list = format!("distros: {{os: {distro}}}\ncomponents: {{a: {{packages: {{os: [{name}]}}}}}}");
        site.write(&format!("{name}/list.yml"), list);
        site.download(&format!("-r {name}"));
    };
    add_package("old");
    let server = site.serve("--epirepo amd64");
    let wanted = [
        "/deb/os/pool/new_1_all.deb",
        "/epirepo/packages/new_1_all.deb",
        "/epirepo/files/tool",
        "/v2/org/app/manifests/1",
    ];
    let open = || text(&server, "/misses.yml").matches("# to be added by hand").count();
    for path in wanted.iter() {
        assert_eq!(server.get(path).status(), 404, "{path}");
    }
    assert_eq!(open(), 4);

    add_package("new");
    site.add_file("dl.example/tool", b"tool");
    site.add_images(&[("docker.io/org/app:1", &quay)], "");
    wait_until(|| wanted.iter().all(|path| server.get(path).status() == 200));
    assert_eq!(open(), 0);
}

#[test]
fn commands_name_the_port_where_the_host_has_no_dot() {
    let (site, _) = Site::with_app();
    let server = site.serve("");
    let detail = server.request(reqwest::Method::GET, "/?kind=image&name=quay.io/org/app:1");
    let detail = detail.header("host", "repo").send().unwrap().text().unwrap();
    assert!(detail.contains("docker pull repo:80/quay.io/org/app:1"), "{detail}");
}

#[test]
fn a_browser_may_use_the_base_of_a_listing() {
    let (site, _) = Site::with_app();
    let server = site.serve("--epirepo amd64");
    let listing = server.get("/epirepo");
    assert!(header(&listing, "content-security-policy").contains("base-uri 'self'"));
    assert!(listing.text().unwrap().contains("<base href=\"/epirepo/\">"));
}

#[test]
fn a_search_takes_each_name_that_people_have_and_opens_what_it_found() {
    let (site, app) = Site::with_app();
    let ceph = site.upstream.push("rook/ceph:v1", &Image::multi(&["amd64"], "ceph"));
    site.list("images", &[&ceph]).run("download --arch amd64").ok();
    for arch in ["amd64", "arm64"].iter() {
        site.upstream.put(&format!("/files/dl.example/{arch}/kubeadm"), *arch);
    }
    let [right, stale] = ["amd64", "an earlier build"].map(|content| digest(content)[7..].to_owned());
    site.list("files", &[&format!("{{url: 'https://dl.example/${{arch}}/kubeadm', allow_mismatch: true, sha256: {{amd64: {right}, arm64: {stale}}}}}")]);
    site.download("");
    let server = site.serve("");
    let opens = |query: &str| {
        let page = text(&server, &format!("/?{query}"));
        let links = page
            .split("<td class=\"name\"><a href=\"./?")
            .skip(1)
            .map(|rest| rest.split('"').next().unwrap());
        Vec::from_iter(
            links.map(|link| url::form_urlencoded::parse(link.as_bytes()).last().unwrap().1.into_owned()),
        )
        .join(" ")
    };
    let host = server.host();
    let arm = "https://dl.example/arm64/kubeadm";
    for (query, found) in [
        ("mismatches=on".to_owned(), arm),
        ("q=arm64/kubeadm".into(), arm),
        ("q=kubeadm+x86_64".into(), "https://dl.example/amd64/kubeadm"),
        ("q=https://dl.example/*/kubeadm".into(), arm),
        (format!("q={stale}"), arm),
        (format!("q={}/files/dl.example/arm64/kubeadm", server.url), arm),
        ("q=org/app:1+arm64".into(), "quay.io/org/app:1"),
        (format!("q=quay.io/org/app@{}", app.digest()), "quay.io/org/app:1"),
        (format!("q={host}/{}", ceph.replacen(':', "_", 1)), &ceph),
        ("q=rook/ceph:v1+arm64".into(), &ceph),
    ] {
        assert_eq!(opens(&query), found, "{query}");
    }
}

#[test]
fn misses_outlast_a_restart_and_a_chart_is_not_taken_for_an_image() {
    let (site, _) = Site::with_app();
    let mut server = site.serve("--state state");
    for path in ["/v2/charts/web/manifests/1.0.0", "/v2/org/new/manifests/1?ns=ghcr.io"] {
        assert_eq!(server.get(path).status(), 404);
    }
    super::terminate(&server);
    server.child.wait().unwrap();
    let list = text(&site.serve("--state state"), "/misses.yml");
    assert!(
        list.contains("ghcr.io/org/new:1") && list.contains("# a chart") && !list.contains("docker.io"),
        "{list}"
    );
    let server = site.write("state/misses.json", "[").serve("--state state");
    wait_until(|| server.log().contains("misses.json"));
}

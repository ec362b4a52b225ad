//! Each thing that clients missed is one row, and a link that leads nowhere gets a page.

use super::{Site, header, rows, text};
use crate::support::{Server, wait_until};

fn miss(server: &Server, paths: &[&str]) {
    for path in paths {
        assert_eq!(server.get(path).status(), 404, "{path}");
    }
}

/// Each miss as its name and its count, sorted.
fn misses(server: &Server) -> Vec<String> {
    let name_and_count = |row: &String| {
        let words = Vec::from_iter(row.split(' '));
        // The count is followed by a time and an address.
        format!("{} {}", words[0], words[words.len() - 3])
    };
    let mut misses = Vec::from_iter(rows(server, "misses=all", "misses").iter().skip(1).map(name_and_count));
    misses.sort();
    misses
}

#[test]
fn one_image_is_one_miss_however_it_is_spelled() {
    let (site, _) = Site::with_app();
    let server = site.serve("");
    miss(
        &server,
        &["/v2/org/new/manifests/1", "/v2/org/new/manifests/1?ns=ghcr.io", "/v2/ghcr.io/org/new/manifests/1"],
    );
    miss(&server, &["/v2/library/busybox/manifests/1?ns=docker.io", "/v2/busybox/manifests/1"]);
    miss(&server, &["/v2/org/two/manifests/1?ns=ghcr.io", "/v2/org/two/manifests/1?ns=quay.io"]);
    let expected = [
        "docker.io/library/busybox:1 2",
        "ghcr.io/org/new:1 3",
        "ghcr.io/org/two:1 1",
        "quay.io/org/two:1 1",
    ];
    assert_eq!(misses(&server), expected);
    assert!(!text(&server, "/misses.yml").contains("docker.io/org/new"));
}

#[test]
fn a_missed_file_keeps_its_query_but_no_token() {
    let (site, _) = Site::with_app();
    let mut server = site.serve("--state state");
    miss(&server, &["/files/dl.example/get?v=1", "/files/dl.example/get?v=2"]);
    miss(&server, &["/files/dl.example/own?v=1&key=hunter2", "/files/dl.example/own?v=1&key=hunter3"]);
    let own = "/files/dl.example/own?v=1&amp;… 2";
    assert_eq!(misses(&server), ["/files/dl.example/get?v=1 1", "/files/dl.example/get?v=2 1", own]);
    let list = text(&server, "/misses.yml");
    assert!(
        list.contains("https://dl.example/get?v=2") && !list.contains("https://dl.example/own"),
        "{list}"
    );

    site.upstream.put("/files/dl.example/get", "one");
    site.list("files", &["{url: 'https://dl.example/get?v=1'}"]);
    site.download("");
    wait_until(|| misses(&server) == ["/files/dl.example/get?v=2 1", own]);
    crate::serve::terminate(&server);
    server.child.wait().unwrap();
    assert!(!site.read("state/misses.json").contains("hunter"));
}

#[test]
fn a_distro_that_is_not_held_is_one_miss() {
    let (site, _) = Site::with_app();
    let server = site.serve("");
    miss(
        &server,
        &["/deb/os/dists/os/InRelease", "/deb/os/dists/os/Release", "/rpm/el/x86_64/repodata/repomd.xml"],
    );
    assert_eq!(misses(&server), ["/deb/os/dists/os/Release 2", "/rpm/el/x86_64/repodata/repomd.xml 1"]);
    super::search::add_one_of_each_kind(&site);
    wait_until(|| misses(&server) == ["/rpm/el/x86_64/repodata/repomd.xml 1"]);
}

#[test]
fn a_link_to_what_is_gone_gets_a_page_with_a_way_back() {
    let (site, _) = Site::with_app();
    let server = site.serve("");
    let gone = server.get("/?kind=image&name=quay.io/org/app:0");
    assert_eq!(gone.status(), 404);
    assert!(header(&gone, "content-security-policy").starts_with("default-src 'none'"));
    let gone = gone.text().unwrap();
    assert!(gone.contains("href=\"./\"") && gone.contains("?q=app#held"), "{gone}");

    let path = "/files/dl.example/%3Cimg%20src=x%3E";
    let browsed =
        server.request(reqwest::Method::GET, path).header("accept", "text/html,*/*").send().unwrap();
    assert_eq!(browsed.status(), 404);
    let browsed = browsed.text().unwrap();
    assert!(
        browsed.contains("href=\"./../../\"") && browsed.contains("&lt;img") && !browsed.contains("<img")
    );
    assert!(header(&server.get(path), "content-type").starts_with("text/plain"));
}

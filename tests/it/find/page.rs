//! The page's search for packages, and an artifact's list of them.

use super::*;

const PASSWORD: &str = "made-up";

/// The HTML of the page's section on packages, as `user` gets it. Empty if there is none.
fn packages(server: &Server, user: &str, query: &str) -> String {
    let request = server.request(reqwest::Method::GET, &format!("/?{query}"));
    let request = if user.is_empty() { request } else { request.basic_auth(user, Some(PASSWORD)) };
    let page = request.send().unwrap().error_for_status().unwrap().text().unwrap();
    let (_, rest) = page.split_once("<section id=\"inside\">").unwrap_or_default();
    rest.split("</section>").next().unwrap().to_owned()
}

#[test]
fn the_search_finds_packages_and_leads_to_what_was_not_looked_into() {
    let site = Site::with_shop();
    site.add_image_without_sbom();
    let server = site.sandbox.serve("");
    let old = packages(&server, "", "q=openssl+%3C+3.0.15");
    assert!(
        old.contains("libssl3 3.0.11-1") && old.contains("team/shop:1") && !old.contains("3.0.15-1"),
        "{old}"
    );
    assert!(old.contains("Not looked into: 1 build") && old.contains("inside=on"), "{old}");
    assert!(packages(&server, "", "q=log4j&inside=on").contains("team/blind:1"));
    assert_eq!(packages(&server, "", "q=team+shop"), "");

    let detail = |name: &str| {
        packages(&server, "", &format!("kind=image&name={}/team/{name}:1", site.upstream.host()))
    };
    assert!(detail("shop").contains("2 packages for arm64, by syft") && detail("shop").contains("go1.25.5"));
    assert!(detail("blind").contains("Not looked into for amd64"));
}

#[test]
fn a_user_sees_no_package_and_no_cluster_beyond_their_rights() {
    let site = Site::new();
    let open = site.upstream.push("team/open:1", &image_with("amd64", &[NEW_SSL]));
    let secret = site.upstream.push("team/secret:1", &image_with("amd64", &[OLD_SSL]));
    site.sandbox.list("images", &[&open, &secret]);
    site.download_with_sboms("--arch amd64");
    site.add_image_without_sbom();
    clusters::sync(&site, &[(&open, &image_with("amd64", &[NEW_SSL]).digest())]);
    let hash = bcrypt::hash(PASSWORD, 4).unwrap();
    site.sandbox.write("users", format!("all:{hash}\npartial:{hash}\n"));
    site.sandbox.write("access.yml", "users: {all: {read: ['*']}, partial: {read: ['*/team/open']}}");
    let server = site.sandbox.serve("--htpasswd users --access access.yml");

    let [all, partial] = ["all", "partial"].map(|user| packages(&server, user, "q=openssl&inside=on"));
    assert!(partial.contains("team/open:1") && partial.contains("Found in 1 of 1 build."), "{partial}");
    for hidden in ["secret", "3.0.11", "blind", "north"] {
        assert!(all.contains(hidden) && !partial.contains(hidden), "{hidden}: {all}\n{partial}");
    }
}

//! Every route, by every method, for each sort of user.
//!
//! The routes are those that the router itself lists, and the registry's endpoints are those of its enum.
//! So a new one fails here until it has a rule below.

use std::collections::BTreeSet;

use super::*;
use crate::packages::dnf::Rpm;

const METHODS: [&str; 8] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"];

/// Who may use a path.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// Anyone, with no password.
    Probe,
    /// Anyone. These servers have no TLS, so the answer is empty.
    Ca,
    /// Any user with rights. The answer holds only what that user may read.
    Filtered,
    /// Only those who may read the `secret` artifact that it names.
    Artifact,
    /// An endpoint of the registry in `team/app`. The methods that change it need `write`, or `delete`.
    Repository,
    /// An upload to `team/app`, for which every method needs `write`.
    Upload,
}

/// One sort of user, and what they may do.
struct Sort {
    user: &'static str,
    /// The status of a request that is refused before it reaches any route.
    refused: Option<u16>,
    reads_secret: bool,
    reads_team: bool,
    changes_team: bool,
}

const fn sort(user: &'static str, reads_secret: bool, reads_team: bool, changes_team: bool) -> Sort {
    Sort { user, refused: None, reads_secret, reads_team, changes_team }
}

impl Teams {
    /// Adds a chart of a Helm repository and an rpm, so that `/helm/` and `/rpm/` have something to keep back.
    fn add_helm_and_rpm(&self) {
        let upstream = &self.upstream;
        let archive = chart("secret", "2.0.0", &[]);
        let row = json!({"name": "secret", "version": "2.0.0", "urls": ["secret-2.0.0.tgz"], "digest": &digest(&archive)[7..]});
        upstream
            .put("/helm/index.yaml", json!({"apiVersion": "v1", "entries": {"secret": [row]}}).to_string());
        upstream.put("/helm/secret-2.0.0.tgz", archive);
        let rpm = upstream.put("/secret.rpm", Rpm::new("secret 1-1 x86_64; file /opt/secret").bytes(None));
        let component = json!({
            "charts": [{"repo": upstream.url("/helm"), "name": "secret", "version": "2.0.0"}],
            "packages": {"el": [{"url": rpm}]},
        });
        let list = json!({"architectures": ["amd64"], "distros": {"el": {"type": "rpm"}}, "components": {"more": component}});
        self.write("more/more.yml", list.to_string());
        self.run("download -r more").ok();
    }
}

/// Each case has the route or endpoint that it stands for, a path, and the rule.
fn cases(teams: &Teams, image: &Image) -> Vec<(&'static str, String, Rule)> {
    let host = &teams.host;
    let repository = "/v2/team/app";
    vec![
        ("/healthz", "/healthz".into(), Rule::Probe),
        ("/readyz", "/readyz".into(), Rule::Probe),
        ("/ca.crt", "/ca.crt".into(), Rule::Ca),
        ("/node.json", "/node.json".into(), Rule::Filtered),
        ("/", "/".into(), Rule::Filtered),
        ("/metrics", "/metrics".into(), Rule::Filtered),
        ("/misses.yml", "/misses.yml".into(), Rule::Filtered),
        ("/node-check", "/node-check?tag=none".into(), Rule::Filtered),
        ("/favicon.ico", "/favicon.ico".into(), Rule::Filtered),
        ("/v2/", "/v2/".into(), Rule::Filtered),
        ("/v2/", "/v2/_catalog".into(), Rule::Filtered),
        ("/keys/", "/keys/stowage.asc".into(), Rule::Filtered),
        ("/files/", format!("/files/{host}/dl/secret.txt"), Rule::Artifact),
        ("/charts/", "/charts/secret-1.0.0.tgz".into(), Rule::Artifact),
        ("/helm/", format!("/helm/{host}/helm/secret-2.0.0.tgz"), Rule::Artifact),
        ("/git/", format!("/git/{host}/org/secret/info/refs"), Rule::Artifact),
        ("/deb/", "/deb/os/pool/secret_1_all.deb".into(), Rule::Artifact),
        ("/rpm/", "/rpm/el/x86_64/repodata/repomd.xml".into(), Rule::Artifact),
        ("/pypi/", "/pypi/files/secret-1-py3-none-any.whl".into(), Rule::Artifact),
        ("/epirepo/", "/epirepo/files/secret.txt".into(), Rule::Artifact),
        ("Tags", format!("{repository}/tags/list"), Rule::Repository),
        ("Referrers", format!("{repository}/referrers/{}", image.digest()), Rule::Repository),
        ("Blob", format!("{repository}/blobs/{}", image.layer()), Rule::Repository),
        ("Manifest", format!("{repository}/manifests/1"), Rule::Repository),
        ("Upload", format!("{repository}/blobs/uploads/"), Rule::Upload),
        ("Upload", format!("{repository}/blobs/uploads/none"), Rule::Upload),
    ]
}

/// The routes that the router lists for an unknown path, and the variants of the registry's `Endpoint`.
fn routes(server: &Server) -> BTreeSet<String> {
    let answer = text(server, "admin", "/no/such/route");
    let listed = answer.trim().rsplit_once("the routes are: ").unwrap().1;
    let listed = listed.split(" (").next().unwrap().split(", ");
    let source = include_str!("../../../../src/model/endpoint.rs");
    let variants = source.split_once("pub enum Endpoint<'a> {").unwrap().1.split_once("\n}").unwrap().0;
    let variants = variants.lines().map(str::trim).filter(|line| line.starts_with(char::is_uppercase));
    listed
        .chain(variants.map(|line| line.split(['(', ',', ' ']).next().unwrap()))
        .map(str::to_owned)
        .collect()
}

/// Checks the answer to one request. `is_open` says that the server has `--anonymous-read`.
fn check(server: &Server, sort: &Sort, method: &str, (path, rule): (&str, Rule), is_open: bool) {
    let response = ask(server, sort.user, method.parse().unwrap(), path, b"");
    let status = response.status().as_u16();
    let body = response.text().unwrap();
    let request = format!("{method} {path} by {:?}: {status} {body}", sort.user);
    let reads = matches!(method, "GET" | "HEAD") && rule != Rule::Upload;
    let refused = sort.refused.filter(|_| !(is_open && reads));
    match (rule, refused) {
        (Rule::Probe, _) => assert_eq!(status, if reads { 200 } else { 405 }, "{request}"),
        (Rule::Ca, _) => assert_eq!(status, if reads { 204 } else { 405 }, "{request}"),
        (_, Some(refused)) => assert_eq!(status, refused, "{request}"),
        (Rule::Filtered | Rule::Artifact, _) if !reads => assert_eq!(status, 405, "{request}"),
        (Rule::Filtered, _) => {
            assert!(matches!(status, 200 | 204), "{request}");
            // The page shows a user's own requests for what is secret among the misses.
            assert!(sort.reads_secret || !body.contains("org/secret"), "{request}");
        }
        (Rule::Artifact, _) => assert_eq!(status, if sort.reads_secret { 200 } else { 404 }, "{request}"),
        (Rule::Repository, _) if reads => {
            let is_found = sort.reads_team || path.contains("/referrers/");
            assert_eq!(status, if is_found { 200 } else { 404 }, "{request}");
        }
        (Rule::Repository | Rule::Upload, _) if sort.changes_team => {
            assert!(!matches!(status, 401 | 403 | 500..), "{request}");
        }
        (Rule::Repository | Rule::Upload, _) => assert_eq!(status, 403, "{request}"),
    }
}

#[test]
fn every_route_and_method_holds_to_its_rule_for_each_sort_of_user() {
    let teams = Teams::new();
    teams.add_helm_and_rpm();
    teams.write(
        "open.yml",
        "users:\n  team: {write: [\"team/*\"], delete: [\"team/*\"]}\n  other: {write: [\"other/*\"]}\n",
    );
    let image = Image::single("amd64", "own");
    let cases = cases(&teams, &image);
    let refused = |user, status, reads| Sort { refused: Some(status), ..sort(user, reads, reads, false) };
    let by_file = vec![
        refused("", 401, false),
        refused("no-such-user", 401, false),
        refused("stranger", 403, false),
        sort("partial", false, false, false),
        sort("node", true, true, false),
        sort("other", true, true, false),
        sort("team", false, true, true),
        sort("admin", true, true, true),
    ];
    let by_writer =
        vec![refused("", 401, false), sort("node", true, true, false), sort("admin", true, true, true)];
    let open = vec![
        refused("", 401, true),
        refused("stranger", 403, true),
        sort("other", true, true, false),
        sort("team", true, true, true),
    ];
    for (flags, sorts) in
        [("--access access.yml", by_file), ("", by_writer), ("--access open.yml --anonymous-read", open)]
    {
        let server = teams.serve(&format!(
            "--htpasswd users --writer admin --allow-push --state state --epirepo os {flags}"
        ));
        let ruled = BTreeSet::from_iter(cases.iter().map(|(route, ..)| (*route).to_owned()));
        assert_eq!(routes(&server), ruled, "each route needs a case, with its rule");
        for sort in &sorts {
            assert_eq!(push(&server, "admin", "team/app", "1", &image), 201);
            for (_, path, rule) in &cases {
                for method in METHODS {
                    check(&server, sort, method, (path, *rule), flags.contains("--anonymous-read"));
                }
            }
            let is_left = status(&server, "admin", "/v2/team/app/manifests/1") == 200;
            assert_eq!(is_left, !sort.changes_team, "after {:?}", sort.user);
        }
    }
}

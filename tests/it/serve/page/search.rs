//! The search finds an artifact by each name that a client has for it, and shows the result first.

use serde_json::json;

use super::{Site, header, rows, text};
use crate::packages::apt::{pool, release};
use crate::support::{chart, digest, python_wheel};

/// Downloads a deb of the distro `os`, a chart and a wheel. Returns the wheel's upstream URL.
pub fn add_one_of_each_kind(site: &Site) -> String {
    let upstream = &site.upstream;
    let packages = pool(upstream, "/apt", &["tool 1.0 all"]);
    upstream.put("/apt/Release", release("", &[("Packages", &packages)]));
    upstream.put("/apt/Packages", packages);
    let wheel = python_wheel("py_lib", "2", "");
    let hash = &digest(&wheel)[7..];
    let url = upstream.put("/p/py_lib-2-py3-none-any.whl", wheel);
    let lock = format!(
        "lock-version = '1.0'\n[[packages]]\nname = 'py-lib'\nversion = '2'\n\
         wheels = [{{url = '{url}', hashes = {{sha256 = '{hash}'}}}}]\n"
    );
    let component = json!({
        "charts": [{"url": upstream.put("/c/demo-1.0.0.tgz", chart("demo", "1.0.0", &[]))}],
        "wheels": ["pylock.toml"],
        "packages": {"os": ["tool"]},
    });
    let distros = json!({"os": {"type": "deb", "repos": [{"url": upstream.url("/apt/"), "trusted": true}]}});
    let list = json!({"architectures": ["amd64"], "distros": distros, "components": {"all": component}});
    site.write("each/list.yml", list.to_string()).write("each/pylock.toml", lock);
    site.run("download -r each/list.yml").ok();
    url
}

#[test]
fn a_search_takes_what_clients_call_an_artifact() {
    let site = Site::new();
    let wheel_url = add_one_of_each_kind(&site);
    site.run("export -o november.tar").ok();
    site.run("import november.tar --store far").ok();
    let server = site.serve("--store far");
    let helm_digest = header(&server.get("/v2/charts/demo/manifests/1.0.0"), "docker-content-digest");
    let kinds_found = |query: &str| {
        let query = url::form_urlencoded::Serializer::new(String::new()).append_pair("q", query).finish();
        let rows = rows(&server, &query, "held");
        Vec::from_iter(rows.iter().skip(1).map(|row| row.split(' ').next().unwrap())).join(" ")
    };
    let url = &server.url;
    for (query, kinds) in [
        ("tool=1.0".to_owned(), "deb"),
        ("'tool=1.0'".into(), "deb"),
        (format!("{url}/deb/os/pool/tool_1.0_all.deb"), "deb"),
        ("demo-1.0.0.tgz".into(), "chart"),
        (format!("{url}/charts/demo-1.0.0.tgz"), "chart"),
        (helm_digest, "chart"),
        ("wheel".into(), "wheel"),
        ("py-lib==2".into(), "wheel"),
        (format!("{wheel_url}#sha256=0"), "wheel"),
        (format!("{url}/pypi/files/py_lib-2-py3-none-any.whl"), "wheel"),
        ("https://files.example/ab/cd/py_lib-2-py3-none-any.whl".into(), "wheel"),
        ("november.tar".into(), "chart deb wheel"),
        ("tool=2.0".into(), ""),
        ("december.tar".into(), ""),
        ("https://files.example/other.whl".into(), ""),
    ] {
        assert_eq!(kinds_found(&query), kinds, "{query}");
    }
}

#[test]
fn results_come_before_the_setup_and_the_misses() {
    let (site, _) = Site::with_app();
    let server = site.serve("");
    assert!(text(&server, "/").contains("action=\"./#held\""));
    for query in ["q=app", "kind=image", "gaps=on", "mismatches=on"] {
        let page = text(&server, &format!("/?{query}"));
        assert_eq!(page.find("<section"), page.find("<section id=\"held\""), "{query}");
        assert_eq!(page.matches("id=\"held\"").count(), 1);
    }
}

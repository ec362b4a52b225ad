//! All that a `pylock.toml` may say about where a package is, and how large it may be.

use serde_json::Value;

use super::{PURE, Site, content};
use crate::support::*;

#[test]
fn an_archive_and_a_file_on_disk_are_mirrored() {
    let site = Site::new();
    let direct = format!("direct-1-{PURE}.whl");
    let own = format!("own-1-{PURE}.whl");
    let hash = &digest(content(&own, ""))[7..];
    let sandbox = site.lock(&format!(
        "[[packages]]\nname = 'direct'\narchive = {}\n[[packages]]\nname = 'source'\narchive = {}\n\
         [[packages]]\nname = 'own'\nwheels = [{{path = 'dist/{own}', hashes = {{sha256 = '{hash}'}}}}]\n",
        site.file(&direct, ""),
        site.file("source-1.tar.gz", ""),
    ));
    sandbox.run("download").exits(1).says(&format!("dist/{own}"));
    sandbox.run("preflight --upstream").exits(1).says(&own);
    sandbox.write(&format!("requirements/dist/{own}"), content(&own, "other"));
    sandbox.run("download").exits(1).says("built again");
    sandbox.write(&format!("requirements/dist/{own}"), content(&own, ""));
    sandbox.run("download").ok();
    assert_eq!(site.checks(), [Some(0); 2]);
    let server = sandbox.serve("");
    for name in [direct.as_str(), own.as_str(), "source-1.tar.gz"] {
        assert_eq!(server.body(&format!("/pypi/files/{name}")), content(name, ""));
    }
}

#[test]
fn what_an_index_cannot_hold_is_red_by_name() {
    let site = Site::new();
    let tool = site.wheel("tool", "1", "Requires-Dist: odd");
    for (source, words) in [
        ("directory = {path = '.'}", "a local folder"),
        ("vcs = {type = 'git', url = 'https://git.example/odd', commit-id = 'abc'}", "a commit"),
        ("archive = {url = 'https://git.example/main.zip'}", "not named for its project"),
        ("archive = {url = 'https://git.example/odd-1.zip', subdirectory = 'a'}", "a folder in an archive"),
    ] {
        let sandbox = site.lock(&format!("{tool}[[packages]]\nname = 'odd'\nversion = '1'\n{source}\n"));
        sandbox.run("download").exits(1).says("odd==1").says(words);
        sandbox.run("preflight").exits(1).says("odd==1").says(words).says("pip wheel");
        sandbox.run("preflight --store store --ignore odd==*").ok();
    }
}

#[test]
fn the_upload_time_reaches_stores_that_were_filled_without_it() {
    let site = Site::new();
    let undated = site.wheel("tool", "1", "");
    let sandbox = site.lock(&undated);
    for command in ["download", "export -o first.tar", "import first.tar --store far"] {
        sandbox.run(command).ok();
    }
    site.lock(&undated.replace("{url", "{upload-time = 2020-01-02T04:04:05.123456789+01:00, url"));
    for command in ["download", "export --since first.tar -o next.tar", "import next.tar --store far"] {
        sandbox.run(command).ok();
    }
    let server = sandbox.serve("--store far");
    let request = server.request(reqwest::Method::GET, "/pypi/simple/tool/");
    let page: Value =
        request.header("accept", "application/vnd.pypi.simple.v1+json").send().unwrap().json().unwrap();
    assert_eq!(page["files"][0]["upload-time"], "2020-01-02T03:04:05.123456Z");
    assert_eq!(page["versions"][0], "1");
    assert_eq!(page["meta"]["api-version"], "1.1");
}

#[test]
fn a_lock_is_read_package_by_package_and_refused_past_its_limits() {
    let site = Site::new();
    let tool = site.wheel("tool", "1", "");
    // No `[[packages]]` here starts a package.
    let decoys = "[tool.x]\na = '''\n[[packages]]\n''''\nb = \"\"\"\\\"\"\"\n[[packages]]\"\"\" # it's [\nc = [\n[['packages']]]\n";
    let elsewhere = "[[ packages ]]\nname = 'other'\nmarker = \"os_name == 'nt'\"\n".repeat(30_000);
    site.lock(&format!("{decoys}{elsewhere}{tool}")).run("preflight --arch amd64").ok().says("1 wheel");
    site.lock(&format!("{tool}{tool}size = =\n")).run("preflight").exits(2).says("pylock.toml:10");
    let numbers = format!("{tool}[tool.x]\nnumbers = [{}]\n", "1,".repeat(300_000));
    site.lock(&numbers).run("preflight").exits(2).says("pylock.toml:2").says("400,000");
}

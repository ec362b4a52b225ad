//! A site's own files, charts and checkouts, which lists name with `path:`.

use std::io::Read;

use crate::support::*;

const LOCK: &str = "requirements/stowage.lock";
const CHECK: &str = "preflight --store store";
const CHART: &str = "apiVersion: v2\nname: web\nversion: 1.0.0\n";

fn site() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("ca.crt", "first").write("web/Chart.yaml", CHART).write("web/templates/a.yaml", "a: 1\n");
    sandbox.write(
        "requirements/app.yml",
        "components:\n  app:\n    files: [{path: ../ca.crt}, {path: ../ca.crt, as: certs/a b+c.pem}]\n    \
         charts: [{path: ../web}]\n",
    );
    sandbox
}

/// The names in the served archive of the chart `web`.
fn packed(sandbox: &Sandbox) -> Vec<String> {
    let mut tar = Vec::new();
    let archive = sandbox.serve("").body("/charts/web-1.0.0.tgz");
    flate2::read::GzDecoder::new(&archive[..]).read_to_end(&mut tar).unwrap();
    let mut tar = tar::Archive::new(&tar[..]);
    tar.entries().unwrap().map(|entry| entry.unwrap().path().unwrap().display().to_string()).collect()
}

#[test]
fn they_are_served_behind_the_gap_and_nothing_depends_on_the_place() {
    let sandbox = site();
    let mirror = Upstream::start();
    sandbox.write(
        "requirements/mirrors.yml",
        format!("mirrors: {{'https://local/': ['{}']}}\n", mirror.url("/")),
    );
    for command in ["lock", "download --dry-run", "preflight --upstream", "download --locked", CHECK] {
        sandbox.run(command).ok();
    }
    assert!(mirror.requests("/").is_empty());
    for command in
        ["export --listed -o all.tar", "import all.tar --store far", "preflight --imported --store far"]
    {
        sandbox.run(command).ok();
    }
    let server = sandbox.serve("--store far");
    assert_eq!(server.body("/files/local/ca.crt"), b"first");
    assert_eq!(server.body("/files/local/certs/a%20b+c.pem"), b"first");
    sandbox.run(&format!("preflight --registry {}", server.url)).ok();

    let elsewhere = site();
    elsewhere.run(&format!("download -r {}", elsewhere.path("requirements").display())).ok();
    assert_eq!(elsewhere.read(LOCK), sandbox.read(LOCK));
    assert_eq!(elsewhere.names(), sandbox.names());
    assert!(!elsewhere.read("store/index.json").contains(elsewhere.path("").to_str().unwrap()));
}

#[test]
fn an_edit_is_red_until_the_next_download_which_locked_refuses() {
    let sandbox = site();
    sandbox.run("download").ok();
    let server = sandbox.serve("");
    for (file, text) in [
        ("ca.crt", "second"),
        ("web/templates/a.yaml", "a: 2\n"),
        ("web/Chart.yaml", &CHART.replace("1.0.0", "1.1.0")),
        ("ca.crt", "first"),
    ] {
        sandbox.write(file, text);
        sandbox.run(CHECK).exits(1);
        sandbox.run(&format!("preflight --registry {}", server.url)).exits(1);
        sandbox.run("download --locked").exits(1).says("--locked");
        sandbox.run("download").ok();
        sandbox.run(CHECK).ok();
        sandbox.run("download --locked").ok();
    }
}

#[test]
fn a_path_that_is_gone_is_red_and_gc_keeps_what_came_from_it() {
    for path in ["ca.crt", "web"] {
        let sandbox = site();
        sandbox.run("download").ok();
        let before = sandbox.names();
        std::fs::rename(sandbox.path(path), sandbox.path("away")).unwrap();
        for command in ["preflight", CHECK, "download"] {
            sandbox.run(command).exits(1).says("cannot read").says(path);
        }
        sandbox.run("gc --unlisted");
        assert_eq!(sandbox.names(), before);
    }
}

#[test]
fn two_paths_under_one_name_and_other_mistakes_are_errors() {
    let sandbox = site();
    sandbox.write("other/ca.crt", "first").write("other/Chart.yaml", CHART);
    sandbox.write("amd64/tool", "a").write("arm64/tool", "b");
    for (key, entries, said) in [
        ("files", &["path: ../ca.crt", "path: ../other/ca.crt"][..], "under one name"),
        ("files", &["path: '../${arch}/tool'"], "under one name"),
        ("files", &["path: ../ca.crt", "https://local/ca.crt"], "under one name"),
        ("charts", &["path: ../web", "path: ../other"], "under one name"),
        ("files", &["{path: ../ca.crt, as: ../up}"], "cannot be served"),
        ("files", &["{path: ../ca.crt, url: 'https://local/a'}"], "beside `path:`"),
        ("files", &["{url: 'https://local/a', as: b}"], "`as:` is for"),
        ("git", &["path: ../web"], "`url:`"),
    ] {
        sandbox.list(key, entries).run("preflight").exits(2).says(said).says("app.yml:");
    }
    // One architecture's run must not replace what the other's has stored.
    sandbox
        .list("files", &["path: '../${arch}/tool'"])
        .run("download --arch arm64")
        .exits(2)
        .says("under one name");
    let wrong = format!("{{path: ../ca.crt, sha256: '{}'}}", &digest(b"other")[7..]);
    sandbox.list("files", &["path: ../ca.crt", &wrong]).run("download").exits(1).says("wrong bytes");
    sandbox.list("files", &["path: ../web"]).run("download").exits(1).says("not a plain file");
    sandbox.list("charts", &["{path: ../web, version: 2.x}"]).run("download").exits(1).says("web 1.0.0");
    sandbox
        .list("git", &["{path: ../gone, url: 'https://local/fleet'}"])
        .run("download")
        .exits(1)
        .says("cannot read");
}

#[test]
fn a_folder_that_helm_would_refuse_or_read_otherwise_is_not_packed() {
    for (file, text, words) in [
        ("large", "x".repeat(6 << 20), "5 MiB"),
        ("values.yaml", "a: [\n".into(), "values.yaml"),
        ("values.yaml", "- a\n".into(), "not a map"),
        ("Chart.yaml", format!("{CHART}type: app\n"), "`type`"),
        ("charts/README.md", "notes".into(), "only charts"),
        ("charts/db/notes", "notes".into(), "only charts"),
        (".helmignore", "*a".repeat(200_000), "4,096"),
        (".helmignore", "[!C]*.yaml".into(), "`[^`"),
    ] {
        let sandbox = site();
        let run = sandbox.write(&format!("web/{file}"), text).run("download");
        assert!(matches!(run.code, Some(1 | 2)), "{words}");
        run.says(words);
    }
    site().write("web/values.yaml", "# None yet.\n").write("web/charts/.keep", "").run("download").ok();
}

#[test]
fn a_folder_is_packed_with_the_files_that_helm_would_choose() {
    let sandbox = site();
    sandbox.write("web/.helmignore", "\u{feff}# notes\r\n*.bak \r\n/top\r\nbuild/\r\n");
    for file in ["a.bak", "files/b.bak", "top", "files/top", "build/x", "files/build", "templates/.swp"] {
        sandbox.write(&format!("web/{file}"), hex::encode(noise(1, 50_000)));
    }
    sandbox.write("web/Chart.yaml", format!("{CHART}dependencies: [{{name: db, version: 1.0.0}}]\n"));
    sandbox.run("download").exits(1).says("helm dependency build");
    sandbox.write("web/charts/any/Chart.yaml", CHART.replace("web", "db"));
    sandbox.run("download --lock web/own.lock").ok();
    sandbox.run("download --lock web/own.lock --locked").ok();
    let expected = [
        "Chart.yaml",
        ".helmignore",
        "charts/any/Chart.yaml",
        "files/build",
        "files/top",
        "templates/a.yaml",
    ];
    assert_eq!(packed(&sandbox), expected.map(|file| format!("web/{file}")));

    // An archive is taken as it is.
    let archive = sandbox.serve("").body("/charts/web-1.0.0.tgz");
    sandbox.write("made.tgz", &archive).list("charts", &["path: ../made.tgz"]);
    sandbox.run("download --store second").ok();
    assert_eq!(sandbox.serve("--store second").body("/charts/web-1.0.0.tgz"), archive);
}

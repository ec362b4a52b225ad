//! Python packages from a `pylock.toml`.

use serde_json::{Value, json};

use crate::support::*;

mod installs;
mod newer;
mod sources;

const PURE: &str = "py3-none-any";
const AMD: &str = "cp312-cp312-manylinux_2_28_x86_64";
const ARM: &str = "cp312-cp312-manylinux_2_28_aarch64";

/// A wheel or an sdist that needs nothing, and whose bytes differ with its name and `build`.
fn content(name: &str, build: &str) -> Vec<u8> {
    match Vec::from_iter(name.split('-'))[..] {
        [project, version, _, ..] => python_wheel(project, version, &format!("Summary: {name}{build}")),
        _ => gzip(&tar(&[("top/pyproject.toml", b"build-system = {requires = [], build-backend = 'own'}")])),
    }
}

struct Site(Upstream, Sandbox);

impl Site {
    fn new() -> Self {
        let site = Self(Upstream::start(), Sandbox::new());
        site.1.list("wheels", &["{lock: pylock.toml, python: 3.12}"]);
        site
    }

    /// Publishes a file, and gives its table.
    fn publish(&self, name: &str, content: Vec<u8>) -> String {
        let hash = &digest(&content)[7..];
        format!("{{url = '{}', hashes = {{sha256 = '{hash}'}}}}", self.0.put(&format!("/p/{name}"), content))
    }

    fn file(&self, name: &str, build: &str) -> String {
        self.publish(name, content(name, build))
    }

    /// The table of a package whose one wheel has these lines in its METADATA.
    fn wheel(&self, name: &str, version: &str, lines: &str) -> String {
        let file = self.publish(&format!("{name}-{version}-{PURE}.whl"), python_wheel(name, version, lines));
        format!("[[packages]]\nname = '{name}'\nversion = '{version}'\nwheels = [{file}]\n")
    }

    fn package(&self, name: &str, version: &str, tags: &[&str]) -> String {
        let wheels = tags
            .iter()
            .map(|tags| self.file(&format!("{}-{version}-{tags}.whl", name.replace('-', "_")), ""));
        format!(
            "[[packages]]\nname = '{name}'\nversion = '{version}'\nwheels = [{}]\n",
            Vec::from_iter(wheels).join(", ")
        )
    }

    fn lock(&self, packages: &str) -> &Sandbox {
        self.1.write("requirements/pylock.toml", format!("lock-version = '1.0'\n{packages}"))
    }

    fn checks(&self) -> [Option<i32>; 2] {
        let server = self.1.serve("");
        ["--store store".to_owned(), format!("--registry {}", server.url)]
            .map(|flag| self.1.run(&format!("preflight {flag}")).code)
    }
}

#[test]
fn each_architectures_wheels_cross_the_gap_and_are_served_as_an_index() {
    let site = Site::new();
    let windows = site.package("colours", "1", &[PURE]) + "marker = \"sys_platform == 'win32'\"\n";
    let fast =
        site.package("fast-lib", "2.0", &[AMD, ARM, "cp312-cp312-win_amd64", &ARM.replace("312", "311")]);
    let sandbox = site
        .lock(&format!("{windows}{}{fast}requires-python = '>=3.9'\n", site.package("tool", "1", &[PURE])));
    for command in [
        "lock",
        "download --dry-run",
        "preflight --upstream",
        "download --locked --arch arm64",
        "export -o b.tar",
        "import b.tar --store far",
    ] {
        sandbox.run(command).ok();
    }
    sandbox.run("preflight --arch arm64 --store far").ok();
    sandbox.run("preflight --store far").exits(1).says(AMD);
    let server = sandbox.serve("--store far");
    let name = format!("fast_lib-2.0-{ARM}.whl");
    let ask = |path: &str, accept: &str| {
        server.request(reqwest::Method::GET, path).header("accept", accept).send().unwrap()
    };
    let as_pip = "application/vnd.pypi.simple.v1+json, text/html; q=0.01";
    assert_eq!(
        ask("/pypi/simple/", as_pip).json::<Value>().unwrap()["projects"],
        json!([{"name": "fast-lib"}, {"name": "tool"}])
    );
    let wheel = content(&name, "");
    let link = json!({"size": wheel.len(), "filename": name, "url": format!("../../files/{name}"), "hashes": {"sha256": digest(&wheel)[7..]}, "requires-python": ">=3.9"});
    assert_eq!(ask("/pypi/simple/Fast_Lib/", as_pip).json::<Value>().unwrap()["files"], json!([link]));
    let page =
        ask("/pypi/simple/fast-lib/", "text/html, application/vnd.pypi.simple.v1+json;q=0.1").text().unwrap();
    assert!(
        page.contains(&format!("{name}#sha256={}\" data-requires-python=\"&gt;=3.9\"", &digest(&wheel)[7..])),
        "{page}"
    );
    assert_eq!(server.body(&format!("/pypi/files/files.example/a/{name}")), wheel);
    assert_eq!(server.get("/pypi/simple/colours/").status(), 404);
}

#[test]
fn a_package_with_no_wheel_for_one_architecture_is_a_finding() {
    let site = Site::new();
    let (half, sdist) =
        (site.package("half", "1", &[AMD]), format!("sdist = {}\n", site.file("half-1.tar.gz", "")));
    site.lock(&half)
        .run("download")
        .exits(1)
        .says("half==1 for arm64: it has no wheel for Python 3.12, and no sdist");
    site.lock(&(half + &sdist)).run("download").ok().says("its sdist must be built");
    assert!(site.1.run("list").stdout.contains("half-1.tar.gz"));
    site.1.run("preflight").exits(1).says("half==1");
    site.1.run("preflight --arch amd64 --store store").ok();
    site.1.run("preflight --store store --ignore half==*").ok();
    site.lock(&(site.package("half", "1", &[]) + &sdist)).run("preflight").ok().says("must be built");
    for limit in ["requires-python = '==3.11.*'", "environments = [\"platform_machine == 'x86_64'\"]"] {
        site.lock(&format!("{limit}\n{}", site.package("tool", "1", &[PURE])))
            .run("preflight")
            .exits(1)
            .says("leave out this architecture");
    }
}

#[test]
fn a_changed_lock_is_red_until_it_is_downloaded_and_gc_keeps_what_is_listed() {
    let site = Site::new();
    let first = site.package("tool", "1", &[PURE]);
    site.lock(&first).run("download").ok();
    assert_eq!(site.checks(), [Some(0); 2]);
    // The version is raised, and its hash is not.
    let second = site.package("tool", "2", &[PURE]);
    site.lock(&first.replace("tool-1", "tool-2")).run("download").exits(1);
    assert_eq!(site.checks(), [Some(1); 2]);
    site.lock(&second).run("download").ok();
    let name = format!("tool-2-{PURE}.whl");
    site.lock(&format!("[[packages]]\nname = 'tool'\nwheels = [{}]", site.file(&name, "rebuilt")));
    assert_eq!(site.checks(), [Some(1); 2]);
    for command in ["download", "gc --unlisted --yes", "verify"] {
        site.1.run(command).ok();
    }
    assert_eq!(
        (site.checks(), site.1.run("list --format names").stdout),
        ([Some(0); 2], format!("{name}\n"))
    );
    std::fs::remove_file(site.1.blob(&digest(content(&name, "rebuilt")))).unwrap();
    assert_eq!(site.checks(), [Some(1); 2]);
    site.1.run("download").ok();
    assert_eq!(site.checks(), [Some(0); 2]);
}

#[test]
fn a_lock_that_cannot_be_used_is_named_with_its_cause() {
    let site = Site::new();
    let good = site.package("tool", "1", &[PURE]);
    for (text, words) in [
        ("[[packages]]\nname = 1".to_owned(), "pylock.toml:3"),
        (good.replace("sha256", "md5"), "no `sha256`"),
        (good.replace("{url", &format!("{{name = 'tool-1-{PURE}.whl', link")), "no `url` and no `path`"),
        (
            good.replace("{url", &format!("{{name = '../tool-1-{PURE}.whl', url")),
            "not the name of one of its files",
        ),
        (format!("{good}marker = 'os_name'"), "is not a marker"),
    ] {
        site.lock(&text).run("preflight").exits(2).says("pylock.toml").says(words);
    }
    site.1
        .write(
            "requirements/pylock.toml",
            format!("\u{feff}lock-version = '1.0'\n{good}").replace('\n', "\r\n"),
        )
        .run("preflight")
        .ok();
    site.1
        .list("wheels", &["{lock: pylock.toml, python: 2.7}"])
        .run("preflight")
        .exits(2)
        .says("app.yml:4")
        .says("no version of Python 3");
}

#[test]
fn a_lock_that_was_made_for_another_machine_fails_by_what_its_wheels_need() {
    let site = Site::new();
    for (lines, missing) in [
        ("Requires-Python: >=3.9\nRequires-Dist: My.Lib (>=1)", &[][..]),
        ("Requires-Dist: a; extra == 'all'\nRequires-Dist: b; python_version < '3.11'", &[]),
        ("Requires-Dist: greenlet!=1; platform_machine == 'aarch64'", &["greenlet arm64"]),
        ("Requires-Dist: old[x]; python_version < '3.13'", &["old amd64", "old arm64"]),
        ("Requires-Python: >=3.13", &["app-1-py3-none-any.whl amd64", "app-1-py3-none-any.whl arm64"]),
    ] {
        site.lock(&(site.wheel("app", "1", lines) + &site.wheel("my_lib", "1", ""))).run("download").ok();
        let report = site.1.run("preflight --store store --json").json();
        let found = report["missing"].as_array().unwrap().iter();
        let found = found.map(|one| ["ref", "arch"].map(|key| one[key].as_str().unwrap()).join(" "));
        assert_eq!(
            (Vec::from_iter(found), &report["warnings"]),
            (missing.iter().map(|one| one.to_string()).collect(), &json!([])),
            "{lines}"
        );
    }
}

#[test]
fn preflight_says_what_it_cannot_know_and_what_a_bare_install_would_take() {
    let site = Site::new();
    site.lock(&site.package("tool", "2.0", &[PURE])).run("download").ok();
    let older = [AMD, ARM].map(|tags| tags.replace("2_28", "2_17"));
    let lock = site.package("tool", "1.10", &[AMD, ARM])
        + &site.package("wide", "1", &[&older[0], &older[1], &ARM.replace("28", "39")]);
    site.lock(&lock).run("download").ok();
    let server = site.1.serve("");
    for check in ["--store store", &format!("--registry {}", server.url)] {
        let run = site.1.run(&format!("preflight {check}")).ok();
        run.says("`pip install tool` takes tool-2.0")
            .says("glibc 2.28, which tool needs")
            .never_says("`python:`");
    }
    site.1.run("gc --unlisted --yes").ok();
    site.1
        .list("wheels", &["pylock.toml"])
        .run("preflight --store store")
        .ok()
        .says("`python:`")
        .never_says("pip install");
}

//! Preflight is red where pip would fail although every file is there.

use super::{PURE, Site};
use crate::support::*;

const FLIT: &str = "[build-system]\nrequires = ['flit_core >=3']\nbuild-backend = 'flit_core.buildapi'\n";
const BINDING: (&str, &str) = ("PKG-INFO", "Metadata-Version: 2.2\n");

/// The table of a package that has only an sdist, with these files.
fn sdist(site: &Site, name: &str, files: &[(&str, &str)]) -> String {
    let paths = Vec::from_iter(files.iter().map(|(path, _)| format!("{name}-1/{path}")));
    let members = paths.iter().zip(files).map(|(path, (_, text))| (path.as_str(), text.as_bytes()));
    let file = site.publish(&format!("{name}-1.tar.gz"), gzip(&tar(&Vec::from_iter(members))));
    format!("[[packages]]\nname = '{name}'\nversion = '1'\nsdist = {file}\n")
}

/// Downloads the locks into a new store. Then `--store` and `--registry` must both fail for exactly the names in
/// `expected`, and a need must cross the gap only if there are none.
#[track_caller]
fn assert_missing(locks: &[String], expected: &str) {
    let sandbox = Sandbox::new();
    let mut entries = Vec::new();
    for (number, packages) in locks.iter().enumerate() {
        sandbox.write(
            &format!("requirements/pylock.{number}.toml"),
            format!("lock-version = '1.0'\n{packages}"),
        );
        entries.push(format!("{{lock: pylock.{number}.toml, python: 3.12}}"));
    }
    sandbox.list("wheels", &Vec::from_iter(entries.iter().map(String::as_str)));
    sandbox.run("download").ok();
    let server = sandbox.serve("");
    for flag in ["--store store".to_owned(), format!("--registry {}", server.url)] {
        let report = sandbox.run(&format!("preflight --arch arm64 --json {flag}")).json();
        let names = report["missing"].as_array().unwrap().iter().map(|one| one["ref"].as_str().unwrap());
        assert_eq!(Vec::from_iter(names).join(" "), expected, "{flag}: {report}");
    }
    sandbox.run("export --listed -o b.tar").exits(i32::from(!expected.is_empty()));
}

#[test]
fn a_dependency_must_be_there_in_its_version_and_with_its_extras() {
    let site = Site::new();
    let lib = site.wheel("lib", "2.0rc1", "Requires-Dist: opt[Fast_Socks]; extra == 'net'");
    let opt = site.wheel("opt", "1", "Requires-Dist: socks; extra == \"fast.socks\" and os_name == 'posix'");
    for (line, expected) in [
        ("lib (>=1,<2.0rc2)", ""),
        ("lib>=2", "lib"),
        ("lib~=1.4", "lib"),
        ("lib\n  >=3", "lib"),
        ("lib>=3; extra == 'all'", ""),
        ("lib>=3; extra == 'all' or os_name == 'posix'", "lib"),
        ("lib[other]", ""),
        ("lib[net]", "socks"),
        ("lib @ https://files.example/lib.whl", "lib"),
        ("lib @ https://files.example/lib.whl ; os_name == 'nt'", ""),
        ("lib; python_version < 3.8", "app-1-py3-none-any.whl"),
        ("lib; os_name = 'nt'", "app-1-py3-none-any.whl"),
        ("lib; platform_release not  in '5'", ""),
        ("lib >= two", "app-1-py3-none-any.whl"),
    ] {
        let app = site.wheel("app", "1", &format!("Requires-Dist: {line}"));
        assert_missing(&[app + &lib + &opt], expected);
    }
}

#[test]
fn another_lock_may_have_a_dependency_but_cannot_overrule_a_pin() {
    let site = Site::new();
    let old = site.wheel("lib", "1", "");
    let new = site.wheel("lib", "2", "");
    let any = site.wheel("any", "1", "Requires-Dist: lib");
    let below = site.wheel("below", "1", "Requires-Dist: lib<2");
    let above = site.wheel("other", "1", "Requires-Dist: lib>=2");
    assert_missing(&[any + &below, old.clone(), new.clone()], "");
    assert_missing(&[above.clone() + &old, new.clone()], "lib");
    assert_missing(&[above + &below, old, new], "lib");
}

#[test]
fn an_sdist_needs_what_builds_it_and_its_own_dependencies() {
    let site = Site::new();
    let flit = site.wheel("flit_core", "3", "");
    let old = sdist(&site, "old", &[("pyproject.toml", FLIT)]);
    assert_missing(std::slice::from_ref(&old), "flit-core");
    assert_missing(&[old.clone() + &site.wheel("flit_core", "2", ""), flit.clone()], "");
    assert_missing(&[old.clone(), site.wheel("flit_core", "4", "Requires-Dist: tomli")], "tomli tomli");
    assert_missing(
        &[sdist(&site, "flit_core", &[("pyproject.toml", &FLIT.replace(">=3", ""))])],
        "flit_core-1.tar.gz",
    );
    let project = format!("{FLIT}[project]\ndependencies = ['lib']\noptional-dependencies.all = ['more']\n");
    assert_missing(&[sdist(&site, "old", &[("pyproject.toml", &project)]), flit], "lib");

    let tools = site.wheel("setuptools", "69", "") + &site.wheel("wheel", "1", "");
    let setup = ("setup.py", "setup()");
    assert_missing(&[sdist(&site, "old", &[setup, BINDING])], "setuptools wheel");
    for (files, expected) in [
        (&[setup, BINDING][..], ""),
        (&[setup], "old==1"),
        (&[setup, ("old.egg-info/PKG-INFO", "")], ""),
        (&[setup, ("src/old.egg-info/requires.txt", "a\n[all]\nb\n[:os_name == 'posix']\nc\n")], "a c"),
        (&[setup, ("PKG-INFO", "Requires-Dist: lib\n")], "lib"),
        (&[("setup.py", "setup(setup_requires=['pbr>=1'])"), BINDING], "pbr"),
        (&[setup, ("setup.cfg", "[options]\nsetup_requires =\n  cffi\n"), BINDING], "cffi"),
        (&[BINDING], "old-1.tar.gz"),
    ] {
        assert_missing(&[sdist(&site, "old", files), tools.clone()], expected);
    }
    let modern =
        sdist(&site, "old", &[("pyproject.toml", "build-system.requires = ['setuptools']"), BINDING]);
    assert_missing(&[modern.clone(), site.wheel("setuptools", "69", "")], "wheel");
    assert_missing(&[modern, site.wheel("setuptools", "70.1", "")], "");
}

#[test]
fn a_wheel_that_a_client_would_refuse_is_red() {
    let site = Site::new();
    let name = format!("app-1-{PURE}.whl");
    let table =
        |content| format!("[[packages]]\nname = 'app'\nwheels = [{}]\n", site.publish(&name, content));
    assert_missing(&[table(b"no zip".to_vec())], &name);
    assert_missing(&[table(python_wheel("app", "2", ""))], &name);
    assert_missing(&[site.wheel("app", "1", "") + "requires-python = '>=3.13'"], &name);
    assert_missing(&[site.wheel("app", "1", "").replace("version = '1'", "version = '2'")], &name);
}

#[test]
fn a_wheel_needs_one_whole_dist_info_of_its_own() {
    let site = Site::new();
    let name = format!("app-1-{PURE}.whl");
    for (paths, format, expected) in [
        ("app/METADATA app/WHEEL app/RECORD", "1.0", ""),
        ("app/METADATA app/WHEEL app/RECORD", "2.0", name.as_str()),
        ("app/METADATA app/WHEEL", "1.0", name.as_str()),
        ("app/METADATA app/RECORD", "1.0", name.as_str()),
        ("app/METADATA app/WHEEL app/RECORD lib/RECORD", "1.0", name.as_str()),
        ("lib/METADATA lib/WHEEL lib/RECORD", "1.0", name.as_str()),
    ] {
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        let text = format!("Name: app\nVersion: 1\nWheel-Version: {format}\n");
        for path in paths.split(' ') {
            zip.start_file(path.replace('/', "-1.dist-info/"), zip::write::SimpleFileOptions::default())
                .unwrap();
            std::io::Write::write_all(&mut zip, text.as_bytes()).unwrap();
        }
        let file = site.publish(&name, zip.finish().unwrap().into_inner());
        assert_missing(&[format!("[[packages]]\nname = 'app'\nwheels = [{file}]\n")], expected);
    }
}

#[test]
fn a_wheel_with_tags_that_no_python_has_is_not_taken() {
    let site = Site::new();
    for tags in ["cp312-abi3-any", "py3-abi3-manylinux2014_aarch64"] {
        site.lock(&site.package("app", "1", &[tags])).run("preflight --arch arm64").exits(1).says("no wheel");
    }
}

#[test]
fn a_newer_wheel_that_no_lock_has_is_red_if_pip_would_give_up_there() {
    for (lines, has_sdist_below, code) in [
        ("Requires-Dist: lib", false, 0),
        ("Requires-Dist: lib", true, 1),
        ("Requires-Dist: lib @ https://files.example/lib.whl", false, 1),
        ("Requires-Dist: lib @ https://files.example/lib.whl ; extra == 'all'", false, 0),
        ("Requires-Dist: lib >= two", false, 1),
    ] {
        let site = Site::new();
        site.lock(&site.wheel("app", "2", lines)).run("download").ok();
        if has_sdist_below {
            site.lock(&sdist(&site, "app", &[("pyproject.toml", FLIT)])).run("download").ok();
        }
        site.lock(&site.wheel("app", "0.9", "")).run("download").ok();
        assert_eq!(site.checks(), [Some(code); 2], "{lines}");
    }
}

#[test]
fn a_large_wheel_on_a_server_is_read_by_ranges() {
    let site = Site::new();
    let small = std::io::Cursor::new(python_wheel("app", "1", "Requires-Dist: lib"));
    let mut zip = zip::ZipWriter::new_append(small).unwrap();
    zip.start_file("app/data", zip::write::SimpleFileOptions::default()).unwrap();
    std::io::Write::write_all(&mut zip, &noise(1, 2 << 20)).unwrap();
    let file = site.publish(&format!("app-1-{PURE}.whl"), zip.finish().unwrap().into_inner());
    assert_missing(&[format!("[[packages]]\nname = 'app'\nwheels = [{file}]\n")], "lib");
}

#[test]
fn a_newer_sdist_that_no_lock_has_is_red_until_gc() {
    let site = Site::new();
    site.lock(&sdist(&site, "app", &[("pyproject.toml", FLIT)])).run("download").ok();
    site.lock(&site.wheel("app", "0.9", "")).run("download").ok();
    assert_eq!(site.checks(), [Some(1); 2]);
    site.1.run("export -o old.tar").ok();
    site.1.run("gc --unlisted --yes").ok();
    assert_eq!(site.checks(), [Some(0); 2]);
    for command in ["import old.tar --store far", "export --listed -o new.tar", "import new.tar --store far"]
    {
        site.1.run(command).ok();
    }
    site.1.run("preflight --imported --store far").exits(1).says("app-1.tar.gz");
    site.1.run("gc --unlisted --imported --all --yes --store far").ok();
    site.1.run("preflight --imported --store far").ok();
}

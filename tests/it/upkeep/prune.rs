//! What `gc` takes for needed, and when it drops nothing.

use std::process::Stdio;

use crate::bundle::fixture::*;
use crate::support::{Image, Run, wait_until};

const PRUNE: &str = "gc --unlisted --imported --yes";

fn far(site: &Site, command: &str) -> Run {
    site.run(&format!("{command} --store far"))
}

#[test]
fn only_what_an_earlier_need_named_is_dropped_without_all() {
    let site = Site::new();
    site.export_listed("team", &["app:1", "db:1"], "1.tar").export_listed("team", &["app:2"], "2.tar");
    far(&site, "import 1.tar").ok();
    far(&site, "import 2.tar").ok().never_says("warning");
    // One hotfix has a name of its own, and the other is a new build under a name that was needed.
    let hotfixes = ["app:hotfix", "db:1"]
        .map(|name| site.upstream.push(name, &Image::multi(&["amd64", "arm64"], "fix")));
    site.write("fix/images.txt", hotfixes.join("\n")).run("download -r fix --store fix").ok();
    site.run("export --store fix -o fix.tar").ok();
    far(&site, "import fix.tar").ok();

    far(&site, PRUNE).ok().says("Dropped 2 artifacts").says("--all");
    assert_eq!(site.held("far"), ["app:2", "app:hotfix", "db:1"]);
    far(&site, &format!("{PRUNE} --all")).ok();
    assert_eq!(site.held("far"), ["app:2"]);
    far(&site, "gc --all").exits(2);
}

#[test]
fn two_teams_without_a_label_each_keep_their_need() {
    let site = Site::new();
    site.export_listed("a", &["db:15"], "a1.tar").export_listed("b", &["db:16"], "b1.tar");
    site.export_listed("a", &["db:14"], "a2.tar").export_listed("b", &["db:17"], "b2.tar");
    far(&site, "import a1.tar").ok();
    far(&site, "import b1.tar").ok().says("the new one is `default.2`");
    far(&site, PRUNE).ok();
    assert_eq!(site.held("far"), ["db:15", "db:16"]);

    far(&site, "import b2.tar a2.tar").ok().never_says("warning");
    far(&site, PRUNE).ok();
    assert_eq!(site.held("far"), ["db:14", "db:17"]);
    far(&site, "remove --label default.2").ok();
    far(&site, PRUNE).ok();
    assert_eq!(site.held("far"), ["db:14"]);
}

#[test]
fn two_teams_that_take_turns_in_one_folder_each_keep_their_need() {
    let site = Site::new();
    site.export_listed("work", &["base:1", "db:1", "cache:1"], "a.tar");
    site.export_listed("work", &["base:1", "web:1"], "b.tar");
    far(&site, "import a.tar b.tar").ok().says("`default.2`");
    far(&site, PRUNE).ok();
    assert_eq!(site.held("far").len(), 4);
}

#[test]
fn an_import_says_that_two_needs_pin_different_builds_of_one_tag() {
    let site = Site::new();
    site.export_listed("a", &["db:1"], "a.tar");
    site.write("b/images.txt", site.upstream.push("db:1", &image(30, 10)))
        .run("download -r b --store b-store")
        .ok();
    site.run("export --listed --label b -r b --store b-store -o b.tar").ok();
    far(&site, "import a.tar b.tar").ok().says("the needs `b` and `default` pin different builds");
}

#[test]
fn a_part_of_the_lists_does_not_replace_the_whole() {
    for part in ["--component base", "--arch arm64"] {
        let site = Site::new();
        site.run("export --listed -o whole.tar").ok();
        site.run(&format!("export --listed {part} -o part.tar")).ok();
        far(&site, "import whole.tar part.tar").ok().says("`default.2`");
        far(&site, PRUNE).ok();
        site.run("preflight --store far").ok();
    }
}

#[test]
fn checkouts_of_one_repository_are_the_same_lists_and_a_label_lets_them_move() {
    let site = Site::new();
    for (checkout, remote) in [
        ("one", "https://git.example/a"),
        ("two", "git@git.example:a.git"),
        ("other", "https://git.example/b"),
    ] {
        site.write(&format!("{checkout}/.git/config"), format!("[remote \"origin\"]\n\turl = {remote}\n"));
        site.export_listed(
            &format!("{checkout}/lists"),
            &[&format!("app:{checkout}")],
            &format!("{checkout}.tar"),
        );
    }
    far(&site, "import one.tar two.tar").ok().never_says("warning");
    far(&site, "import other.tar").ok().says("`default.2`");

    site.export_listed("stranger/lists", &["db:1"], "stranger.tar");
    for (checkout, says) in [("one", "now has"), ("other", "is from other lists"), ("stranger", "`prod.2`")] {
        site.run(&format!("export --listed --label prod -r {checkout}/lists --store near -o prod.tar")).ok();
        site.run("import prod.tar --store labelled").ok().says(says);
    }
    site.run(&format!("{PRUNE} --store labelled")).ok();
    assert_eq!(site.held("labelled"), ["app:other", "db:1"]);
}

#[test]
fn no_gc_takes_anything_while_an_imported_need_is_not_met() {
    let site = Site::new();
    site.export_listed("team", &["db:1"], "1.tar").export_listed("team", &["db:2"], "2.tar");
    far(&site, "import 1.tar").ok();
    far(&site, "import 2.tar").ok();
    far(&site, "remove */db:2").ok();
    let before = snapshot(&site.path("far"));
    for command in ["gc", PRUNE, "gc --unlisted --imported --all --yes", "gc --dry-run"] {
        far(&site, command).exits(1).says("a need is not met").says("db:2");
    }
    assert_eq!(snapshot(&site.path("far")), before);
    far(&site, "gc --ignore */db").ok();
    assert_eq!(site.held("far"), ["db:1"]);
}

#[test]
fn lists_that_ask_for_a_version_that_has_not_come_keep_the_one_that_is_there() {
    let site = Site::new();
    for (arch, store) in [("arm64", "one"), ("amd64,arm64", "both"), ("arm64,s390x", "beyond")] {
        let publish = |tag| site.upstream.push(tag, &Image::multi(&["amd64", "arm64", "s390x"], tag));
        let run = |command: &str| site.run(&format!("{command} -r {store}-lists --store {store}"));
        site.write(&format!("{store}-lists/images.txt"), publish("db:1"));
        run(&format!("download --arch {arch}")).ok();
        site.write(&format!("{store}-lists/images.txt"), publish("db:2"));
        std::fs::remove_file(site.path(&format!("{store}-lists/stowage.lock"))).unwrap();
        run("gc --unlisted --yes").exits(1).says("a need is not met");

        run("download --arch arm64").ok();
        run("gc --unlisted --yes").exits(if arch == "arm64" { 0 } else { 1 });
        run(&format!("download --arch {arch}")).ok();
        run("gc --unlisted --yes").ok();
        assert_eq!(site.held(store), ["db:2"]);
    }
}

#[test]
fn lists_do_not_take_what_an_imported_need_names() {
    let site = Site::new();
    site.export_listed("team", &["db:1"], "1.tar").run("import 1.tar").ok();
    site.run("gc --unlisted --yes").ok();
    site.run("preflight --imported").ok();
}

#[test]
fn whatever_a_lock_pins_stays_of_every_kind() {
    let site = Site::new();
    site.list("images", &[&site.pinned_name()]).run("gc --unlisted --yes").ok().says("`stowage lock`");
    assert_eq!(site.held("store").len(), 4);
    site.run("lock").ok();
    site.run("gc --unlisted --yes").ok().says("Dropped 3 artifacts");
}

#[test]
fn an_image_that_leaves_the_lists_for_the_manifests_flag_stays() {
    let site = Site::new();
    let pod =
        format!("apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - image: {}\n", site.name("team/app:v1"));
    site.list("images", &[&site.pinned_name()]).write("pod.yaml", pod);
    for command in ["download --manifests pod.yaml", "download", "gc --unlisted --yes"] {
        site.run(command).ok();
    }
    assert!(site.held("store").contains(&"team/app:v1".into()));
}

#[test]
fn an_import_that_is_killed_before_its_commit_has_changed_no_need() {
    let site = Site::new();
    site.export_listed("team", &["db:1"], "1.tar").export_listed("team", &["db:2"], "2.tar");
    far(&site, "import 1.tar").ok();
    let blobs = snapshot(&site.path("far/blobs")).len();
    let committing = std::fs::File::open(site.path("far/.stowage/index.lock")).unwrap();
    committing.lock().unwrap();
    let mut import = site.command("import 2.tar --store far").stdout(Stdio::null()).spawn().unwrap();
    wait_until(|| snapshot(&site.path("far/blobs")).len() > blobs);
    import.kill().unwrap();
    import.wait().unwrap();
    drop(committing);

    far(&site, PRUNE).ok();
    assert_eq!(site.held("far"), ["db:1"]);
    far(&site, "preflight --imported").ok();
    far(&site, "history --check").ok();
}

#[test]
fn what_has_become_needed_while_the_user_was_asked_stays() {
    use std::io::{Read, Write};
    let site = Site::new();
    site.export_listed("a", &["db:1"], "a1.tar").export_listed("a", &["db:2"], "a2.tar");
    site.export_listed("b", &["db:1"], "b.tar");
    far(&site, "import a1.tar a2.tar").ok();
    // Its question comes through a terminal, since a pipe gets little time to answer.
    let terminal =
        rustix::pty::openpt(rustix::pty::OpenptFlags::RDWR | rustix::pty::OpenptFlags::NOCTTY).unwrap();
    rustix::pty::unlockpt(&terminal).unwrap();
    let name = rustix::pty::ptsname(&terminal, Vec::new()).unwrap();
    let input = rustix::fs::open(
        name,
        rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY,
        rustix::fs::Mode::empty(),
    );
    let mut command = site.command("gc --unlisted --imported --store far");
    let mut gc = command.stdin(input.unwrap()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut question = Vec::new();
    while !question.ends_with(b"[y/N] ") {
        let mut byte = [0];
        gc.stderr.as_mut().unwrap().read_exact(&mut byte).unwrap();
        question.extend(byte);
    }
    assert!(String::from_utf8(question).unwrap().contains("db:1"));

    far(&site, "import b.tar").ok();
    let mut terminal = std::fs::File::from(terminal);
    terminal.write_all(b"y\n").unwrap();
    assert!(gc.wait().unwrap().success());
    assert_eq!(site.held("far"), ["db:1", "db:2"]);
}

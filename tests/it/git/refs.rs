//! Which refs a mirror has: its `HEAD`, the refs of globs, and stale refs.

use super::{LOCK, listing};
use crate::support::*;

fn relist(sandbox: &Sandbox, repository: &Repository, refs: &str) {
    sandbox.list("git", &[&format!("{{url: '{}', refs: [{refs}]}}", repository.url)]);
}

/// The names that a store advertises, without `refs/`. `HEAD` is shown with its branch, as `HEAD:main`.
fn served(sandbox: &Sandbox, repository: &Repository, store: &str) -> String {
    let server = sandbox.serve(&format!("--store {store}"));
    let path = format!("/git/{}/info/refs?service=git-upload-pack", repository.url[7..].replace(':', "_"));
    let listing = server.get(&path).text().unwrap();
    let head = listing.split_once("symref=HEAD:refs/heads/").and_then(|(_, rest)| rest.lines().next());
    let names = listing.lines().filter_map(|line| Some(line.split('\0').next()?.split_once(" refs/")?.1));
    let names = names.filter(|name| !name.ends_with("^{}")).map(str::to_owned);
    Vec::from_iter(head.map(|branch| format!("HEAD:{branch}")).into_iter().chain(names)).join(" ")
}

/// Downloads with these flags and carries what is listed to the store `far`. Both stores must then pass.
fn carry(sandbox: &Sandbox, flags: &str) {
    sandbox.run(&format!("download {flags}")).ok();
    let _ = std::fs::remove_file(sandbox.path("listed.tar"));
    for command in [
        "export --listed -o listed.tar",
        "import listed.tar --store far",
        "preflight --store far",
        "preflight --store far --imported",
    ] {
        sandbox.run(command).ok();
    }
}

fn assert_both_serve(sandbox: &Sandbox, repository: &Repository, expected: &str) {
    for store in ["store", "far"] {
        assert_eq!(served(sandbox, repository, store), expected, "{store}");
    }
}

#[test]
fn head_is_upstreams_default_branch_by_the_lock_and_across_the_gap() {
    let (_upstream, repository, sandbox, _) = listing("main, develop");
    repository.commit("develop", &[("file", "develop")]);
    carry(&sandbox, "");
    assert_both_serve(&sandbox, &repository, "HEAD:main heads/develop heads/main");

    repository.set_default("develop");
    sandbox.run("download --locked --store second").ok();
    assert_eq!(served(&sandbox, &repository, "second"), "HEAD:main heads/develop heads/main");
    carry(&sandbox, "--update git");
    assert_both_serve(&sandbox, &repository, "HEAD:develop heads/develop heads/main");

    let wrong = "a plain clone gives refs/heads/main";
    sandbox.run("preflight --store second").exits(1).says(wrong);
    let server = sandbox.serve("--store second");
    sandbox.run(&format!("preflight --registry {}", server.url)).exits(1).says(wrong);
    sandbox.run("export --store second -o second.tar").ok();
    sandbox.run("import second.tar --store far").ok();
    sandbox.run("preflight --store far --imported").exits(1).says("its default branch is refs/heads/develop");
}

#[test]
fn a_stale_head_gives_way_to_a_renamed_default_branch() {
    let (_upstream, repository, sandbox, _) = listing("HEAD");
    carry(&sandbox, "");
    repository.delete("refs/heads/main");
    repository.commit("trunk", &[("file", "trunk")]);
    repository.set_default("trunk");
    relist(&sandbox, &repository, "trunk");
    carry(&sandbox, "");
    assert_both_serve(&sandbox, &repository, "HEAD:trunk heads/main heads/trunk");
}

#[test]
fn without_the_default_a_clone_gives_the_only_branch_or_preflight_is_red() {
    let (_upstream, repository, sandbox, [first, _]) = listing("release, v1");
    let release = repository.commit("release", &[("file", "release")]);
    repository.commit("master", &[("file", "master")]);
    repository.tag("v1", &first);
    carry(&sandbox, "");
    assert_both_serve(&sandbox, &repository, "HEAD:release heads/release tags/v1");
    assert_eq!(
        sandbox.serve("--store far").git_clone(&repository.url, "HEAD", None).unwrap().commit,
        release
    );
    sandbox.run("preflight --store far").ok().says("gives refs/heads/release");

    for refs in ["release, master", "release, master, v1", "master"] {
        relist(&sandbox, &repository, refs);
        sandbox.run("download").ok();
        let server = sandbox.serve("--store store");
        for check in ["--store store", &format!("--registry {}", server.url)] {
            sandbox.run(&format!("preflight {check}")).exits(1).says("no listed branch").says("add `HEAD`");
        }
    }
    sandbox.run("gc --unlisted --yes").ok();
    sandbox.run("preflight --store store").ok().says("gives refs/heads/master");
    relist(&sandbox, &repository, "HEAD, master");
    carry(&sandbox, "");
}

#[test]
fn a_lock_without_the_default_of_several_branches_is_red_until_a_download() {
    let (_upstream, repository, sandbox, _) = listing("main, develop");
    repository.commit("develop", &[("file", "develop")]);
    sandbox.run("download").ok();
    let lock = sandbox.read(LOCK);
    sandbox.write(LOCK, lock.split_once("git_defaults:").unwrap().0);
    sandbox.run("preflight --store store").exits(1).says("the lock does not say which");
    sandbox.run("download").ok();
    assert_eq!(sandbox.read(LOCK), lock);
}

#[test]
fn a_mirror_of_tags_has_its_highest_release_as_head() {
    let (_upstream, repository, sandbox, [first, second]) = listing("'refs/tags/*'");
    repository.tag("v1.9.0", &second);
    repository.tag("v1.10.0", &first);
    repository.tag("v2.0.0-rc.1", &second);
    carry(&sandbox, "");
    sandbox.run("preflight --store far --fail-on warning").ok();
    assert!(served(&sandbox, &repository, "far").starts_with("HEAD:stowage-highest-tag "));
    assert_eq!(sandbox.serve("--store far").git_clone(&repository.url, "HEAD", None).unwrap().commit, first);
}

#[test]
fn a_branch_moves_into_a_folder_of_its_name_and_back() {
    let (_upstream, repository, sandbox, _) = listing("main, release");
    repository.commit("release", &[("file", "flat")]);
    carry(&sandbox, "");

    repository.delete("refs/heads/release");
    repository.commit("release/1.x", &[("file", "nested")]);
    relist(&sandbox, &repository, "main, release, release/1.x");
    sandbox.run("download").exits(1).says("Git cannot have both");
    relist(&sandbox, &repository, "main, release/1.x");
    carry(&sandbox, "");
    assert_both_serve(&sandbox, &repository, "HEAD:main heads/main heads/release/1.x");
    sandbox.run("import --rollback --store far").ok();
    assert_eq!(served(&sandbox, &repository, "far"), "HEAD:main heads/main heads/release");
    carry(&sandbox, "");

    repository.delete("refs/heads/release/1.x");
    repository.commit("release", &[("file", "flat")]);
    relist(&sandbox, &repository, "main, release");
    carry(&sandbox, "");
    assert_both_serve(&sandbox, &repository, "HEAD:main heads/main heads/release");
    sandbox.run("list --store far --json").ok().says("@refs/heads/release/1.x");
    sandbox.run("verify --store far").ok();
}

#[test]
fn a_tag_and_a_branch_of_one_name_are_both_served_only_if_both_are_listed() {
    let (_upstream, repository, sandbox, [first, _]) = listing("");
    repository.commit("v1", &[("file", "branch")]);
    repository.tag("v1", &first);
    for (refs, expected) in [
        ("refs/heads/v1", "heads/v1"),
        ("refs/tags/v1", "tags/v1"),
        ("refs/heads/v1, refs/tags/v1", "heads/v1 tags/v1"),
        ("refs/heads/v1", "heads/v1"),
    ] {
        relist(&sandbox, &repository, &format!("main, {refs}"));
        carry(&sandbox, "");
        assert_both_serve(&sandbox, &repository, &format!("HEAD:main heads/main {expected}"));
    }
}

#[test]
fn what_a_glob_chose_is_locked_until_update() {
    let (upstream, repository, sandbox, [first, second]) = listing("'refs/heads/*', 'v1.*'");
    repository.commit("fix/#1-é", &[("file", "fix")]);
    repository.commit("old", &[("file", "old")]);
    repository.tag("v1.0", &first);
    repository.tag("v10", &second);
    carry(&sandbox, "");
    let before = "HEAD:main heads/fix/#1-é heads/main heads/old tags/v1.0";
    assert_both_serve(&sandbox, &repository, before);

    repository.delete("refs/heads/old");
    repository.tag("v1.1", &second);
    upstream.forget_requests();
    carry(&sandbox, "--locked");
    carry(&sandbox, "");
    sandbox.run("gc --unlisted --yes").ok();
    assert!(upstream.requests("/").is_empty());
    assert_both_serve(&sandbox, &repository, before);

    sandbox.run("download --update git").ok();
    assert!(!sandbox.read(LOCK).contains("heads/old"));
    let server = sandbox.serve("--store far");
    sandbox.run(&format!("preflight --registry {}", server.url)).exits(1).says("refs/tags/v1.1");
    drop(server);
    carry(&sandbox, "");
    for command in
        ["preflight --upstream", "gc --unlisted --yes", "gc --unlisted --imported --yes --store far"]
    {
        sandbox.run(command).ok();
    }
    assert_both_serve(&sandbox, &repository, "HEAD:main heads/fix/#1-é heads/main tags/v1.0 tags/v1.1");
}

#[test]
fn a_glob_that_is_not_locked_or_matches_nothing_is_red() {
    let (_upstream, repository, sandbox, _) = listing("main");
    sandbox.run("download").ok();
    relist(&sandbox, &repository, "'ma*'");
    sandbox.run("preflight --store store").exits(1).says("which refs this glob stands for");
    sandbox.run("download --locked").exits(1).says("--locked");
    relist(&sandbox, &repository, "'refs/tags/*'");
    sandbox.run("download").exits(1).says("no ref matches `refs/tags/*`; it has refs/heads/main");
    sandbox.run("preflight --upstream").exits(1).says("no ref matches");
}

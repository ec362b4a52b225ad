//! Git repositories: fetched, pinned, carried and served.

mod packs;
mod parts;
mod refs;

use crate::support::*;

const LOCK: &str = "requirements/stowage.lock";

/// A repository with two commits on `main`, which a sandbox lists with these refs.
fn listing(refs: &str) -> (Upstream, Repository, Sandbox, [String; 2]) {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let repository = Repository::at(&upstream, "/team/addons");
    let commits = ["one", "two"]
        .map(|text| repository.commit("main", &[("a/file", text), ("big", &hex::encode(noise(1, 100_000)))]));
    sandbox.list("git", &[&format!("{{url: '{}', refs: [{refs}]}}", repository.url)]);
    (upstream, repository, sandbox, commits)
}

#[test]
fn branches_tags_ranges_and_commits_are_served_whole_and_shallow() {
    let (_upstream, repository, sandbox, [first, second]) = listing("");
    repository.tag("v1.0.0", &first);
    repository.tag("v1.1.0", &second);
    repository.tag("v2.0.0", &second);
    let loose = repository.commit("other", &[("file", "three")]);
    sandbox.list("git", &[&format!("{{url: '{}', refs: [HEAD, v1.0.0, '<2', {loose}]}}", repository.url)]);
    sandbox.run("download").ok();
    assert!(sandbox.read(LOCK).contains("version: 3"));
    let server = sandbox.serve("");
    for (asked, commit) in [
        ("HEAD", &second),
        ("refs/heads/main", &second),
        ("refs/tags/v1.0.0", &first),
        ("refs/tags/v1.1.0", &second),
        (&loose, &loose),
    ] {
        assert_eq!(server.git_clone(&repository.url, asked, None).unwrap().commit, *commit, "{asked}");
    }
    assert!(server.git_clone(&repository.url, "refs/tags/v2.0.0", None).is_none());
    let [whole, shallow] = [None, Some(1)]
        .map(|depth| server.git_clone(&format!("{}.git", repository.url), "HEAD", depth).unwrap());
    assert_eq!((whole.commits, shallow.commits, &shallow.files["a/file"][..]), (2, 1, &b"two"[..]));
    for check in ["--store store", "--upstream", &format!("--registry {}", server.url)] {
        sandbox.run(&format!("preflight {check}")).ok();
    }
    let path = format!("/git/{}/info/refs?service=git-receive-pack", repository.url[7..].replace(':', "_"));
    assert_eq!(server.get(&path).status(), 403);
}

#[test]
fn a_pin_holds_until_update_and_the_update_carries_only_new_objects() {
    let (upstream, repository, sandbox, [_, pinned]) = listing("main");
    for command in ["download", "export -o all.tar", "import all.tar --store far"] {
        sandbox.run(command).ok();
    }
    let newer = repository.commit("main", &[("a/file", "three"), ("big", &hex::encode(noise(1, 100_000)))]);
    upstream.forget_requests();
    sandbox.run("download --locked").ok();
    assert!(upstream.requests("/").is_empty());
    sandbox.run("download --locked --store second").ok();
    assert_eq!(
        sandbox.serve("--store second").git_clone(&repository.url, "HEAD", None).unwrap().commit,
        pinned
    );

    sandbox.run("download --update git").ok();
    assert_eq!(
        sandbox.run("preflight --store far --json").exits(1).json()["missing"][0]["reason"],
        "digest-mismatch"
    );
    sandbox.write("far.json", sandbox.run("list --inventory --store far").stdout);
    for command in [
        "export -o new.tar --since far.json",
        "import new.tar --store far",
        "gc --unlisted --yes --store far",
        "verify --store far",
    ] {
        sandbox.run(command).ok();
    }
    let [all, new] = ["all.tar", "new.tar"].map(|file| sandbox.path(file).metadata().unwrap().len());
    assert!(new < 20_000 && all > 100_000, "{new} of {all}");
    let checkout = sandbox.serve("--store far").git_clone(&repository.url, "HEAD", None).unwrap();
    assert_eq!((checkout.commit, checkout.commits), (newer, 3));
}

#[test]
fn a_pack_that_is_damaged_or_lacks_an_object_is_not_kept_and_an_alternate_may_have_it() {
    for lacks in [false, true] {
        let (upstream, repository, sandbox, _) = listing("main");
        if lacks {
            repository.withhold("one")
        } else {
            upstream.spoil("addons/git-upload-pack", |_, reply| reply.flipped())
        }
        sandbox.run("download --retries 0").exits(1);
        assert!(sandbox.names().is_empty());
        let copy = Repository::at(&upstream, "/copy");
        for text in ["one", "two"] {
            copy.commit("main", &[("a/file", text), ("big", &hex::encode(noise(1, 100_000)))]);
        }
        sandbox.list("git", &[&format!("{{url: '{}', alternates: ['{}']}}", repository.url, copy.url)]);
        sandbox.run("download --retries 0").ok();
        assert_eq!(sandbox.serve("").git_clone(&repository.url, "HEAD", None).unwrap().commits, 2);
    }
}

#[test]
fn a_wrong_ref_or_url_is_named_with_a_way_out() {
    let (upstream, _repository, sandbox, _) = listing("mian");
    sandbox.run("download").exits(1).says("it has no ref `mian`; it has main");
    upstream.put("/page/info/refs", "<html>");
    sandbox.list("git", &[&upstream.url("/page")]).run("download").exits(1).says("what `git clone` takes");
    sandbox
        .list("git", &["git@git.example:team/addons"])
        .run("download")
        .exits(2)
        .says("app.yml:4")
        .says("https://");
}

#[test]
fn remove_takes_the_repositorys_url() {
    let (_upstream, repository, sandbox, _) = listing("HEAD");
    sandbox.run("download").ok();
    sandbox.run(&format!("remove {}.git", repository.url)).ok();
    assert_eq!(
        sandbox.run("preflight --store store --json").exits(1).json()["missing"][0]["reason"],
        "not-stored"
    );
}

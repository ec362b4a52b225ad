//! What is chosen, what it adds, and that the lists and the lock change together or not at all.

use super::*;

/// Two lists, each with one image that has a newer patch, and their lock.
fn two_lists(upstream: &Upstream) -> Sandbox {
    let sandbox = Sandbox::new();
    publish(upstream, &["web:1.0.0", "web:1.0.1", "db:2.0.0", "db:2.0.1"]);
    sandbox.write("requirements/front.txt", format!("{}/web:1.0.0\n", upstream.host()));
    sandbox.write("requirements/back.txt", format!("{}/db:2.0.0\n", upstream.host()));
    sandbox.run("lock").ok();
    sandbox
}

#[test]
fn a_source_that_fails_at_any_stage_leaves_every_byte() {
    let upstream = Upstream::start();
    let sandbox = two_lists(&upstream);
    let before = files(&sandbox);
    let manifest = image("db:2.0.1").children[1].digest();
    for part in ["/db/tags/", "/db/manifests/2.0.1", &manifest, "/db/blobs/"] {
        upstream.spoil(part, |_, _| Reply::new(500, ""));
        let report = sandbox.run("upgrade --retries 0 --json").exits(1).json();
        assert_eq!(report["written"], false);
        assert_eq!(files(&sandbox), before, "{part}");
        upstream.mend();
    }
    sandbox.run("upgrade").ok();
    assert_downloads(&sandbox);
}

#[test]
fn a_lock_that_cannot_be_written_leaves_the_lists() {
    let upstream = Upstream::start();
    let sandbox = two_lists(&upstream);
    let before = files(&sandbox);
    sandbox.run_after("trap '' XFSZ; ulimit -f 0", "upgrade").exits(1).says("nothing was upgraded");
    assert_eq!(files(&sandbox), before);
    sandbox.run("upgrade --lock nowhere/stowage.lock").exits(1).says("nothing was upgraded");
    assert_eq!(files(&sandbox), before);
}

#[test]
fn a_list_that_is_edited_meanwhile_is_not_overwritten() {
    let upstream = Upstream::start();
    let sandbox = two_lists(&upstream);
    let list = sandbox.path("requirements/front.txt");
    let digest = image("web:1.0.0").digest();
    sandbox.write("requirements/front.txt", format!("{}/web:1.0.0@{digest}\n", upstream.host()));
    // Only the lock's run asks for an entry that has not been pinned and has no version.
    sandbox.write("requirements/more.txt", upstream.put("/late", "late"));
    upstream.spoil("/late", move |_, reply| {
        std::fs::write(&list, "# mine\n").unwrap();
        reply
    });
    sandbox.run("upgrade web db").exits(1).says("front.txt was changed meanwhile");
    assert_eq!(sandbox.read("requirements/front.txt"), "# mine\n");
    assert!(sandbox.read("requirements/back.txt").contains("db:2.0.0"));
}

#[test]
fn only_what_is_named_moves_and_a_misspelt_name_is_refused() {
    let upstream = Upstream::start();
    let sandbox = two_lists(&upstream);
    let before = files(&sandbox);
    sandbox.run("upgrade db fornt").exits(2).says("did you mean `front`?");
    assert_eq!(files(&sandbox), before);
    upstream.forget_requests();
    sandbox.run("upgrade front").ok();
    assert!(upstream.requests("/db/").is_empty());
    assert!(sandbox.read("requirements/front.txt").contains("web:1.0.1"));
    assert!(sandbox.read("requirements/back.txt").contains("db:2.0.0"));
    assert_downloads(&sandbox);
}

#[test]
fn a_dry_run_writes_nothing_and_tells_the_bytes_that_download_then_fetches() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let host = upstream.host();
    for (seed, version) in [(1, "1.0.0"), (2, "1.0.1")] {
        let layers = |arch: &str| Image::of_layers(arch, vec![noise(0, 9000), noise(seed, 7000)]);
        upstream.push(&format!("web:{version}"), &Image::index(vec![layers("amd64"), layers("arm64")]));
        upstream.put(&format!("/{version}/plain"), noise(seed + 10, 500));
        upstream.put(&format!("/{version}/summed"), noise(seed + 20, 30));
        upstream.put(&format!("/{version}/summed.sha256"), sha256(noise(seed + 20, 30)));
    }
    let list = format!(
        "vars: {{v: 1.0.0}}
components:
  app:
    images: ['{host}/web:${{v}}']
    files:
      - http://{host}/${{v}}/plain
      - {{url: 'http://{host}/${{v}}/summed', checksum_url: 'http://{host}/${{v}}/summed.sha256'}}
"
    );
    sandbox.write(LIST, list).run("download --no-deep").ok();
    let before = files(&sandbox);
    let dry = sandbox.run("upgrade --dry-run --json").ok().json();
    assert_eq!(files(&sandbox), before);
    assert_eq!(dry["size"], 7530);
    assert_eq!(dry["files"], json!([LIST, "requirements/stowage.lock"]));

    let real = sandbox.run("upgrade --json").ok().json();
    assert_eq!(real["moves"], dry["moves"]);
    assert_eq!(sandbox.run("download --locked --no-deep --json").ok().json()["size"], real["size"]);
}

#[test]
fn a_git_tag_moves_and_is_said_to_have_no_known_size() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let repository = Repository::at(&upstream, "/team/fleet");
    for tag in ["v1.0.0", "v1.0.1"] {
        repository.tag(tag, &repository.commit("main", &[("version", tag)]));
    }
    sandbox.list("git", &[&format!("{{url: '{}', refs: [v1.0.0]}}", upstream.url("/team/fleet"))]);
    sandbox.run("download").ok();
    sandbox.run("upgrade").ok().says("no known size");
    assert!(sandbox.read(LIST).contains("refs: [v1.0.1]"));
    assert_downloads(&sandbox);
}

#[test]
fn kubernetes_goes_one_minor_version_at_a_time() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    for version in ["v1.32.1", "v1.33.0", "v1.33.4", "v1.34.2"] {
        publish(&upstream, &[&format!("kube-apiserver:{version}")]);
    }
    sandbox.list("images", &[&format!("{}/kube-apiserver:v1.32.1", upstream.host())]);
    sandbox.run("upgrade --to major").ok().says("v1.34.2 is newer, but a cluster cannot skip");
    assert!(sandbox.read(LIST).contains("kube-apiserver:v1.33.4"));
}

#[test]
fn each_folder_s_lock_gets_the_pins_of_its_own_entries() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    publish(&upstream, &["web:1.0.0", "web:1.0.1", "db:2.0.0", "db:2.0.1"]);
    for (folder, name) in [("a", "web:1.0.0"), ("b", "db:2.0.0")] {
        sandbox.write(&format!("{folder}/{folder}.txt"), format!("{}/{name}\n", upstream.host()));
        sandbox.run(&format!("lock -r {folder}")).ok();
    }
    sandbox.run("upgrade -r a -r b").ok();
    assert!(sandbox.read("b/b.txt").contains("db:2.0.1"));
    for lists in ["-r a", "-r b", "-r a -r b"] {
        sandbox.run(&format!("download --locked {lists}")).ok();
    }
}

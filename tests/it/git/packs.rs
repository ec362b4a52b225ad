//! Git's packs: deltas in any order, damage, and what a bundle and a server give away of other refs.

use std::io::Write;

use crate::support::*;

const LARGE: usize = 100_000;

fn list(sandbox: &Sandbox, url: &str, refs: &str) {
    sandbox.list("git", &[&format!("{{url: '{url}', refs: [{refs}]}}")]);
}

fn size(sandbox: &Sandbox, file: &str) -> usize {
    sandbox.path(file).metadata().unwrap().len() as usize
}

fn sha1(bytes: &[u8]) -> Vec<u8> {
    ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, bytes).as_ref().to_vec()
}

fn id(kind: &str, content: &[u8]) -> Vec<u8> {
    sha1(&[format!("{kind} {}\0", content.len()).as_bytes(), content].concat())
}

/// Git's form of a size, whose first byte has `flags` and `bits` bits of it.
fn sized(flags: u8, bits: u32, size: usize) -> Vec<u8> {
    let mut bytes = vec![flags | (size & ((1 << bits) - 1)) as u8];
    let mut rest = size >> bits;
    while rest > 0 {
        *bytes.last_mut().unwrap() |= 128;
        bytes.push((rest & 127) as u8);
        rest >>= 7;
    }
    bytes
}

fn entry(kind: u8, base: &[u8], data: &[u8]) -> Vec<u8> {
    let header = [&sized(kind << 4, 4, data.len())[..], base].concat();
    let mut encoder = flate2::write::ZlibEncoder::new(header, flate2::Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn line(data: &[u8]) -> Vec<u8> {
    [format!("{:04x}", data.len() + 4).as_bytes(), data].concat()
}

/// Offers a history in which a file grows by one byte in each commit. Each version is a delta that comes before
/// its base, the version before. `old` is the first commit's branch. Returns the URL and the last version.
fn offer_chain(upstream: &Upstream, length: usize) -> (String, Vec<u8>) {
    let mut content = b"start".to_vec();
    let mut entries = vec![entry(3, &[], &content)];
    let mut commits = Vec::<String>::new();
    for step in 0..=length {
        if step > 0 {
            let [low, high] = (content.len() as u16).to_le_bytes();
            let instructions = vec![0xb0, low, high, 1, b'x'];
            let delta = [sized(0, 7, content.len()), sized(0, 7, content.len() + 1), instructions].concat();
            entries.push(entry(7, &id("blob", &content), &delta));
            content.push(b'x');
        }
        let tree = [b"100644 file\0".to_vec(), id("blob", &content)].concat();
        let parent = commits.last().map(|parent| format!("parent {parent}\n")).unwrap_or_default();
        let who = "t <t@example.org> 0 +0000";
        let text =
            format!("tree {}\n{parent}author {who}\ncommitter {who}\n\n", hex::encode(id("tree", &tree)));
        entries.extend([entry(2, &[], &tree), entry(1, &[], text.as_bytes())]);
        commits.push(hex::encode(id("commit", text.as_bytes())));
    }
    entries.reverse();
    let mut pack =
        [&b"PACK\0\0\0\x02"[..], &(entries.len() as u32).to_be_bytes(), &entries.concat()].concat();
    pack.extend(sha1(&pack));
    let mut answer = line(b"NAK\n");
    for part in pack.chunks(1000) {
        answer.extend(line(&[&[1u8][..], part].concat()));
    }
    answer.extend(b"0000");
    let listing = [
        line(b"# service=git-upload-pack\n"),
        b"0000".to_vec(),
        line(format!("{} refs/heads/main\0side-band-64k\n", commits[length]).as_bytes()),
        line(format!("{} refs/heads/old\n", commits[0]).as_bytes()),
        b"0000".to_vec(),
    ];
    upstream.spoil("/chain/info/refs", move |_, _| Reply::new(200, listing.concat()));
    upstream.spoil("/chain/git-upload-pack", move |_, _| Reply::new(200, answer.clone()));
    (upstream.url("/chain"), content)
}

#[test]
fn a_long_chain_of_deltas_may_come_before_its_bases() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let (url, last) = offer_chain(&upstream, 4200);
    list(&sandbox, &url, "main, old");
    sandbox.run("download").ok();
    let server = sandbox.serve("");
    assert_eq!(server.git_clone(&url, "refs/heads/main", Some(1)).unwrap().files["file"], last);
    assert_eq!(server.git_clone(&url, "refs/heads/old", None).unwrap().files["file"], b"start");

    // A second mirror checks every object of the whole history that the first one sends.
    let second = Sandbox::new();
    let mirrored = format!("{}/git/{}", server.url, url[7..].replace(':', "_"));
    list(&second, &mirrored, "main");
    second.run("download").ok();
    assert_eq!(
        second.serve("").git_clone(&mirrored, "refs/heads/main", Some(1)).unwrap().files["file"],
        last
    );
}

/// A store with `main` and `other`, which were fetched as one pack. Each has a large file of its own. Returns
/// the commit of `other` too.
fn two_branches() -> (Upstream, Repository, Sandbox, String) {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let repository = Repository::at(&upstream, "/team/sites");
    repository.commit("main", &[("large", noise(1, LARGE))]);
    let other = repository.commit("other", &[("secret", noise(2, 3 * LARGE))]);
    list(&sandbox, &repository.url, "main, other");
    sandbox.run("download").ok();
    (upstream, repository, sandbox, other)
}

#[test]
fn a_bundle_of_one_ref_has_nothing_of_another_and_its_deltas_stay_small() {
    let (_upstream, repository, sandbox, other) = two_branches();
    list(&sandbox, &repository.url, "main");
    sandbox.run("export --listed -o 0.tar").ok();
    assert!((LARGE..2 * LARGE).contains(&size(&sandbox, "0.tar")));
    sandbox.run("import 0.tar --store far").ok();
    for month in 1..=3 {
        let newest = repository.commit("main", &[("large", noise(1, LARGE)), ("month", noise(month, 9))]);
        repository.commit("other", &[("secret", noise(10 + month, LARGE))]);
        list(&sandbox, &repository.url, "main, other");
        sandbox.run("download --update git").ok();
        list(&sandbox, &repository.url, "main");
        sandbox.run(&format!("export --listed -o {month}.tar --since {}.tar", month - 1)).ok();
        assert!(size(&sandbox, &format!("{month}.tar")) < LARGE / 2, "month {month}");
        sandbox.run(&format!("import {month}.tar --store far")).ok();
        sandbox.run("preflight --store far").ok();
        let server = sandbox.serve("--store far");
        let checkout = server.git_clone(&repository.url, "refs/heads/main", None).unwrap();
        assert_eq!(checkout.commit, newest);
        assert!(server.git_clone(&repository.url, &other, None).is_none());
    }
    sandbox.run("verify --store far").ok();

    // Once the other ref is listed too, the delta brings its files and not those of `main` again.
    list(&sandbox, &repository.url, "main, other");
    for command in ["download", "export --listed -o both.tar --since far", "import both.tar --store far"] {
        sandbox.run(command).ok();
    }
    assert!((6 * LARGE..7 * LARGE).contains(&size(&sandbox, "both.tar")));
    assert_eq!(
        sandbox.serve("--store far").git_clone(&repository.url, "refs/heads/other", None).unwrap().commits,
        4
    );
}

#[test]
fn a_list_with_no_lock_exports_only_the_ref_that_it_names() {
    let (_upstream, repository, sandbox, _) = two_branches();
    list(&sandbox, &repository.url, "main");
    std::fs::remove_file(sandbox.path(super::LOCK)).unwrap();
    sandbox.run("export --listed -o main.tar").ok();
    assert!((LARGE..2 * LARGE).contains(&size(&sandbox, "main.tar")));
}

#[test]
fn the_server_gives_by_id_only_what_a_served_ref_reaches() {
    let (_upstream, repository, sandbox, other) = two_branches();
    let inner = repository.commit("main", &[("file", "inner")]);
    repository.commit("main", &[("file", "tip")]);
    list(&sandbox, &repository.url, "main");
    sandbox.run("download --update git").ok();
    sandbox.run("gc --unlisted --yes").ok();
    let server = sandbox.serve("");
    assert_eq!(server.git_clone(&repository.url, &inner, None).unwrap().files["file"], b"inner");
    assert!(server.git_clone(&repository.url, &other, None).is_none());

    // A client that claims to have the commit as its shallow end is not told of it either.
    let lines = [format!("want {inner}"), format!("shallow {other}"), format!("have {other}"), "done".into()];
    let request = lines.map(|text| line(text.as_bytes())).concat();
    let path = format!("/git/{}/git-upload-pack", repository.url[7..].replace(':', "_"));
    let answer = server.request(reqwest::Method::POST, &path).body(request).send().unwrap().bytes().unwrap();
    assert!(answer.starts_with(b"0008NAK\nPACK"));
}

#[test]
fn a_damaged_pack_is_not_cut_into_a_bundle_and_is_fetched_again() {
    let (_upstream, repository, sandbox, _) = two_branches();
    let blobs =
        std::fs::read_dir(sandbox.path("store/blobs/sha256")).unwrap().map(|blob| blob.unwrap().path());
    let pack = blobs.max_by_key(|path| path.metadata().unwrap().len()).unwrap();
    let mut bytes = std::fs::read(&pack).unwrap();
    bytes[2 * LARGE] ^= 1;
    std::fs::remove_file(&pack).unwrap();
    std::fs::write(&pack, bytes).unwrap();
    list(&sandbox, &repository.url, "main");
    sandbox.run("export --listed -o main.tar").exits(1).says("is corrupt").says("verify --repair");

    repository.commit("main", &[("file", "new")]);
    sandbox.run("download --update git").ok();
    sandbox.run("export --listed -o main.tar").ok();
}

use std::io::Read;

use super::Rehearsal;
use crate::support::{Image, Pace, digest, noise, wait_until};

const SIZE: usize = 3 << 20;

/// The paths of a layer and of a file, both with these bytes, once the image's tag has been asked for.
fn large(it: &Rehearsal) -> (Vec<u8>, [String; 2]) {
    let bytes = noise(1, SIZE);
    it.upstream.push("app:1", &Image::of_layers("amd64", vec![bytes.clone()]));
    it.upstream.put("/tool.bin", bytes.clone());
    let paths = [
        format!("/v2/{}/app/blobs/{}", it.segment(), digest(&bytes)),
        format!("/files/{}/tool.bin", it.segment()),
    ];
    (bytes, paths)
}

fn resolve(it: &Rehearsal, server: &crate::support::Server) {
    server.body(&format!("/v2/{}/app/manifests/1", it.segment()));
}

#[test]
fn the_first_bytes_are_sent_while_upstream_still_holds_back_the_rest() {
    let it = Rehearsal::new();
    let (bytes, paths) = large(&it);
    it.upstream.spoil(
        "/",
        |_, reply| if reply.body.len() == SIZE { reply.paced(Pace::Stall(SIZE / 2)) } else { reply },
    );
    let server = it.site.record(&format!("--allow {} --timeout 600", it.upstream.host()));
    resolve(&it, &server);
    for path in paths {
        let mut response = server.get(&path);
        let mut start = vec![0; SIZE / 2];
        assert_eq!(response.content_length(), Some(SIZE as u64));
        response.read_exact(&mut start).unwrap();
        assert!(start == bytes[..SIZE / 2]);
    }
}

#[test]
fn wrong_bytes_are_broken_off_and_not_kept() {
    let it = Rehearsal::new();
    let (bytes, paths) = large(&it);
    it.site.list(
        "files",
        &[&format!("{{url: '{}', sha256: {}}}", it.upstream.url("/tool.bin"), digest(&bytes))],
    );
    it.upstream.spoil("/", |_, reply| {
        if reply.body.len() == SIZE { reply.flipped().paced(Pace::Rate(SIZE * 4)) } else { reply }
    });
    let server = it.record();
    resolve(&it, &server);
    for path in &paths {
        let whole = server
            .request(reqwest::Method::GET, path)
            .send()
            .and_then(|response| response.error_for_status()?.bytes());
        assert!(whole.is_err(), "{path}");
    }
    assert!(!it.site.blob(&digest(&bytes)).exists());
    it.upstream.mend();
    for path in &paths {
        wait_until(|| server.get(path).bytes().is_ok_and(|body| body == bytes));
    }
}

#[test]
fn a_crowd_causes_one_fetch_of_each_thing() {
    let it = Rehearsal::new();
    let layers = vec![noise(1, SIZE), noise(2, 1000)];
    let name = it.upstream.push(
        "app:1",
        &Image::index(["amd64", "arm64"].map(|arch| Image::of_layers(arch, layers.clone())).into()),
    );
    it.upstream.put("/tool.bin", noise(3, SIZE));
    it.upstream.spoil("/", |_, reply| reply.paced(Pace::Rate(SIZE * 4)));
    let server = it.record();
    std::thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| server.pull(&name, "amd64"));
            scope.spawn(|| {
                assert!(server.body(&format!("/files/{}/tool.bin", it.segment())) == noise(3, SIZE))
            });
        }
    });
    server.stop();
    let mut paths = Vec::from_iter(
        it.upstream.requests("/").into_iter().map(|request| request.path).filter(|path| path != "/v2/"),
    );
    let asked = paths.len();
    paths.sort();
    paths.dedup();
    // The index, a manifest, its config, two layers and the file.
    assert_eq!((asked, paths.len()), (6, 6), "{paths:?}");
}

#[test]
fn a_range_of_a_cold_layer_has_the_right_bytes() {
    let it = Rehearsal::new();
    let (bytes, [layer, _]) = large(&it);
    it.upstream.spoil("/blobs/", |_, reply| reply.paced(Pace::Rate(SIZE * 4)));
    let server = it.record();
    resolve(&it, &server);
    let part =
        server.request(reqwest::Method::GET, &layer).header("range", "bytes=1000-1999999").send().unwrap();
    assert_eq!(part.status(), 206);
    assert!(part.bytes().unwrap() == bytes[1000..2_000_000]);
}

#[test]
fn a_host_that_was_given_up_on_is_asked_again() {
    let it = Rehearsal::new();
    it.upstream.put("/tool", "tool");
    it.upstream.spoil("/tool", |_, _| crate::support::Reply::new(503, "").with("retry-after", "3600"));
    let server = it.record();
    let path = format!("/files/{}/tool", it.segment());
    assert_eq!(server.get(&path).status(), 502);
    it.upstream.mend();
    assert_eq!(server.body(&path), b"tool");
}

//! What the stand-in serves.

use std::io::Write;
use std::time::Duration;

use crate::image::{Image, noise, tar};
use crate::upstream::{Pace, Reply, Upstream};

const BOTH: [&str; 2] = ["amd64", "arm64"];
const MB: usize = 1_000_000;

/// Docker Hub, gcr.io, whose `k8scsi` project is deleted, and quay.io, which has a copy.
pub fn demo() -> Vec<Upstream> {
    let [hub, gcr, quay] = [(); 3].map(|()| Upstream::start());
    hub.push("rook/ceph:v1.8.8", &Image::multi(&BOTH, "rook"));
    hub.push("calico/cni:v3.23.3", &Image::multi(&BOTH, "calico"));
    gcr.spoil("/k8scsi/", |_, _| Reply::error(403, "DENIED", "Project not found or deleted"));
    quay.push("k8scsi/csi-resizer:v1.0.0", &Image::multi(&BOTH, "resizer"));
    vec![hub, gcr, quay]
}

/// A real gzipped tar of about `bytes`, so that no peer compresses it again.
fn layer(seed: usize, bytes: usize) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(&tar(&[("data", &noise(seed as u64, bytes))])).unwrap();
    encoder.finish().unwrap()
}

/// `bench/app0:1` to `bench/app11:1`, with 740 MB of distinct blobs. Each has one of two shared
/// 30 MB bases, three 2 KB layers, and a layer of its own of 10 MB (one image: 200 MB).
/// The second server is far: 50 ms for each request, and 20 MB/s for each connection.
pub fn mirror() -> Vec<Upstream> {
    let near = Upstream::start();
    let far = Upstream::start();
    far.spoil("/", |_, reply| {
        std::thread::sleep(Duration::from_millis(50));
        reply.paced(Pace::Rate(20 * MB))
    });
    for app in 0..12 {
        let platform = |(at, arch): (usize, &str)| {
            let seed = 1000 * at + 10 * app + 10;
            let own = layer(seed, if app == 0 { 200 * MB } else { 10 * MB });
            let small = (1..4).map(|n| layer(seed + n, 500));
            Image::of_layers(
                arch,
                [layer(1000 * at + app % 2, 30 * MB)].into_iter().chain(small).chain([own]).collect(),
            )
        };
        let image = Image::index(BOTH.into_iter().enumerate().map(platform).collect());
        for server in [&near, &far] {
            server.push(&format!("bench/app{app}:1"), &image);
        }
    }
    vec![near, far]
}

/// `many/app0:1` and on, each for two architectures.
pub fn many(count: usize) -> Vec<Upstream> {
    let upstream = Upstream::start();
    for app in 0..count {
        upstream.push(&format!("many/app{app}:1"), &Image::multi(&BOTH, &app.to_string()));
    }
    vec![upstream]
}

/// `large/app:1`, for arm64.
pub fn large(megabytes: usize) -> Vec<Upstream> {
    let upstream = Upstream::start();
    upstream.push("large/app:1", &Image::of_layers("arm64", vec![noise(0, megabytes * MB)]));
    vec![upstream]
}

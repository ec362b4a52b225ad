//! The store under kills, neighbours and a disk that is too small.

use std::process::Stdio;

use super::*;

#[test]
fn a_killed_download_leaves_no_bad_blob_and_the_next_resumes() {
    let image = sized(2_000_000);
    let (upstream, sandbox, _) = listing(&image);
    upstream.spoil_first(1, &image.layer(), |_, reply| reply.paced(Pace::Stall(700_000)));
    let mut download = sandbox.command("download --arch arm64").stderr(Stdio::null()).spawn().unwrap();
    let partial = sandbox.path(&format!("store/.stowage/ingest/{}", image.layer().replace(':', "-")));
    wait_until(|| partial.metadata().is_ok_and(|partial| partial.len() == 700_000));
    download.kill().unwrap();
    download.wait().unwrap();
    assert!(!sandbox.blob(&image.layer()).exists() && sandbox.names().is_empty());

    sandbox.run("download --arch arm64").ok();
    assert_stored(&sandbox, &image.layer());
    assert_eq!(ranges(&upstream, &image.layer()), ["", "bytes=700000-"]);
}

#[test]
fn two_downloads_at_once_share_their_blobs_and_lose_nothing() {
    let base = noise(0, 400_000);
    let image =
        Image::index(Vec::from(BOTH.map(|arch| Image::of_layers(arch, vec![base.clone(), arch.into()]))));
    let (upstream, sandbox, name) = listing(&image);
    upstream.spoil(&digest(&base), |_, reply| reply.paced(Pace::Rate(1_000_000)));
    for arch in BOTH {
        sandbox.write(
            &format!("requirements/{arch}/only.txt"),
            upstream.push(&format!("{arch}:1"), &Image::single(arch, "only")),
        );
    }
    std::thread::scope(|scope| {
        for arch in BOTH {
            let sandbox = &sandbox;
            scope.spawn(move || sandbox.run(&format!("download --arch {arch}")).ok());
        }
    });
    assert_eq!((sandbox.names().len(), &sandbox.names()[&name]), (3, &image.digest()));
    assert_eq!(upstream.requests(&digest(&base)).len(), 1);
    sandbox.run("download --locked").ok();
    sandbox.run("verify").ok();
}

#[test]
fn a_blob_that_cannot_fit_is_refused_with_its_size_and_the_rest_is_kept() {
    let mut huge = sized(100);
    huge.json["layers"][0]["size"] = (4096u64 << 40).into();
    let (upstream, sandbox, name) = listing(&huge);
    sandbox.list("images", &[&name, &upstream.push("small:1", &sized(200))]);
    sandbox.run("download --arch arm64").exits(1).says("no space left").says("needs 4096 TiB");
    assert_eq!(sandbox.names().len(), 1);
    sandbox.run("verify").ok();
}

#[test]
fn a_download_restores_what_has_gone_from_the_store() {
    let image = Image::multi(&BOTH, "app");
    let (_upstream, sandbox, name) = listing(&image);
    sandbox.run("download --arch arm64").ok();
    let child = &image.children[1];
    for blob in [
        child.layer(),
        digest(&child.blobs[0]),
        child.digest(),
        image.digest(),
        sandbox.names()[&name].clone(),
    ] {
        std::fs::remove_file(sandbox.blob(&blob)).unwrap();
        sandbox.run("download --arch arm64").ok();
        assert_stored(&sandbox, &blob);
    }
}

#[test]
fn an_index_that_is_damaged_or_newer_is_never_overwritten() {
    let (_upstream, sandbox, _) = listing(&sized(100));
    sandbox.run("download --arch arm64").ok();
    let newer =
        sandbox.read("store/index.json").replace(r#""io.stowage.format":"3""#, r#""io.stowage.format":"99""#);
    for (index, words) in [(newer.as_str(), "use a newer stowage"), ("{\"schemaVer", "damaged")] {
        sandbox.write("store/index.json", index).run("download --arch arm64").exits(1).says(words);
        assert_eq!(sandbox.read("store/index.json"), index);
    }
}

#[test]
fn of_two_runs_that_see_different_builds_the_first_to_pin_wins() {
    let slow = Image::multi(&BOTH, "slow");
    let quick = Image::multi(&BOTH, "quick");
    let (upstream, sandbox, name) = listing(&slow);
    let lock = sandbox.path("requirements/stowage.lock");
    upstream.spoil(&slow.children[1].layer(), move |_, reply| {
        wait_until(|| lock.exists());
        reply
    });
    std::thread::scope(|scope| {
        scope.spawn(|| sandbox.run("download --arch arm64").ok());
        wait_until(|| !upstream.requests(&slow.children[1].layer()).is_empty());
        upstream.push("app:1", &quick);
        sandbox.run("download --arch amd64").ok();
    });
    sandbox.run("download --locked").ok();
    assert_eq!(sandbox.names()[&name], quick.digest());
}

#[test]
fn a_url_is_not_taken_for_a_folder() {
    let (_upstream, sandbox, _) = listing(&sized(10));
    for command in ["download", "list", "preflight"] {
        for (scheme, cause) in [("s3", "not a bucket's name"), ("https", "no other https: URL")] {
            let run = sandbox.run(&format!("{command} --store {scheme}://key:hunter2@bucket/x"));
            run.exits(2).says(cause).never_says("hunter2");
            assert!(!sandbox.path(&format!("{scheme}:")).exists());
        }
    }
}

/// From 200 artifacts on, several threads share the images.
#[test]
fn in_a_large_store_each_image_is_checked_and_reported_once() {
    let (upstream, sandbox, _) = listing(&sized(10));
    let images = Vec::from_iter((0..250).map(|n| Image::single("arm64", &n.to_string())));
    let mut names =
        Vec::from_iter(images.iter().zip(0..).map(|(image, n)| upstream.push(&format!("app{n}:1"), image)));
    let list = |names: &[String]| sandbox.list("images", &Vec::from_iter(names.iter().map(String::as_str)));
    list(&names).run("download --arch arm64").ok();

    let lost = Vec::from_iter(images.iter().step_by(31).map(Image::layer));
    for layer in lost.iter() {
        std::fs::remove_file(sandbox.blob(layer)).unwrap();
    }
    names.push(upstream.push("one-more:1", &sized(20)));
    let report = list(&names).run("download --arch arm64 --json").ok().json();
    let mut reported = Vec::from_iter(
        report["artifacts"].as_array().unwrap().iter().map(|one| one["ref"].as_str().unwrap()),
    );
    reported.sort_unstable();
    names.sort_unstable();
    assert_eq!(reported, names);
    for layer in lost.iter() {
        assert_stored(&sandbox, layer);
    }
    assert_eq!(sandbox.names().len(), 251);
}

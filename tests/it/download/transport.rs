//! Servers that are busy, slow, gone or wrong.

use std::time::{Duration, SystemTime};

use super::*;

/// A first source and its alternate, which both have `image`.
fn two_sources(image: &Image) -> (Upstream, Upstream, Sandbox) {
    let (first, sandbox, name) = listing(image);
    let second = Upstream::start();
    sandbox.list("images", &[&format!("{{ref: '{name}', alternates: ['{}']}}", second.push("app:1", image))]);
    (first, second, sandbox)
}

#[test]
fn retry_after_in_seconds_or_as_a_date_holds_for_the_whole_host() {
    // The server's clock is years from ours.
    let then = SystemTime::UNIX_EPOCH + Duration::from_secs(1_500_000_000);
    for (status, wait) in
        [(429, "1".to_owned()), (503, httpdate::fmt_http_date(then + Duration::from_secs(1)))]
    {
        let (upstream, sandbox, name) = listing(&sized(100));
        sandbox.list("images", &[&name, &upstream.push("other:1", &sized(200))]);
        upstream.spoil_first(1, "/manifests/", move |_, _| {
            Reply::new(status, "<html><title>Slow down</title></html>")
                .with("retry-after", &wait)
                .with("date", &httpdate::fmt_http_date(then))
        });
        sandbox.run("download --arch arm64 --jobs 1").ok();
        let requests = upstream.requests("/manifests/");
        assert!(requests[1].at - requests[0].at >= Duration::from_secs(1));
    }
}

#[test]
fn a_wait_of_hours_goes_to_the_next_source_and_says_why() {
    let (first, _second, sandbox) = two_sources(&sized(100));
    first.spoil("/manifests/", |_, _| {
        Reply::error(429, "TOOMANYREQUESTS", "pull limit").with("retry-after", "21600")
    });
    sandbox.run("download --arch arm64").ok().says("pull limit").says("wait 360 minutes");
    assert_eq!(first.requests("/manifests/").len(), 1);
}

#[test]
fn a_dropped_connection_resumes_where_it_can_and_starts_again_where_it_cannot() {
    let image = sized(300_000);
    let whole = image.blobs[1].clone();
    let answers = [
        (None, 2),
        (Some(Reply::new(200, whole.clone())), 2),
        (Some(Reply::new(416, "")), 3),
        (Some(Reply::new(206, whole.slice(5..)).with("content-range", "bytes 5-299999/300000")), 3),
    ];
    for (answer, requests) in answers {
        let (upstream, sandbox, _) = listing(&image);
        upstream.spoil_first(1, &image.layer(), |_, reply| reply.paced(Pace::Cut(100_000)));
        upstream.spoil(&image.layer(), move |request, reply| {
            answer.clone().filter(|_| !request.header("range").is_empty()).unwrap_or(reply)
        });
        sandbox.run("download --arch arm64").ok();
        assert_stored(&sandbox, &image.layer());
        assert_eq!(ranges(&upstream, &image.layer()), ["", "bytes=100000-", ""][..requests]);
    }
}

#[test]
fn a_link_that_keeps_dropping_gets_there_as_long_as_it_makes_headway() {
    let image = sized(200_000);
    let (upstream, sandbox, _) = listing(&image);
    upstream.spoil(&image.layer(), |_, reply| reply.paced(Pace::Cut(50_000)));
    sandbox.run("download --arch arm64 --retries 1").ok();
    assert_eq!(upstream.requests(&image.layer()).len(), 4);
}

#[test]
fn a_source_that_stalls_or_trickles_is_left_for_the_next_in_mid_blob() {
    let image = sized(300_000);
    for pace in [Pace::Stall(100_000), Pace::Trickle(100_000)] {
        let (first, second, sandbox) = two_sources(&image);
        first.spoil(&image.layer(), move |_, reply| reply.paced(pace));
        sandbox.run("download --arch arm64 --timeout 2 --retries 0").ok();
        assert_stored(&sandbox, &image.layer());
        assert!(ranges(&second, &image.layer())[0].starts_with("bytes=1000"), "{pace:?}");
    }
}

#[test]
fn a_wrong_start_from_one_source_does_not_condemn_the_next() {
    let image = sized(300_000);
    let (first, second, sandbox) = two_sources(&image);
    first.spoil(&image.layer(), |_, _| Reply::new(200, noise(1, 300_000)).paced(Pace::Cut(100_000)));
    sandbox.run("download --arch arm64 --retries 0").ok();
    assert_stored(&sandbox, &image.layer());
    assert_eq!(ranges(&second, &image.layer()), ["bytes=100000-", ""]);
}

#[test]
fn a_large_blob_comes_in_parallel_ranges_unless_the_server_has_none() {
    let image = sized(38 << 20);
    let (upstream, sandbox, _) = listing(&image);
    upstream.spoil_first(2, &image.layer(), |_, reply| reply.paced(Pace::Cut(1 << 20)));
    sandbox.run("download --arch arm64").ok();
    assert_stored(&sandbox, &image.layer());
    assert_eq!(upstream.requests(&image.layer()).len(), 3 + 2);

    let whole = image.blobs[1].clone();
    upstream.spoil(&image.layer(), move |_, _| Reply::new(200, whole.clone()));
    upstream.forget_requests();
    sandbox.run("download --arch arm64 --store plain").ok();
    assert_eq!(upstream.requests(&image.layer()).len(), 1);
}

#[test]
fn a_silent_host_is_found_dead_once_and_not_once_an_item() {
    let silent = Upstream::start();
    let alive = Upstream::start();
    let sandbox = Sandbox::new();
    silent.spoil("/", |_, reply| reply.paced(Pace::Silent));
    let entry = |n: usize| {
        format!(
            "{{ref: '{}/app:{n}', alternates: ['{}']}}",
            silent.host(),
            alive.push(&format!("app:{n}"), &sized(100 + n))
        )
    };
    let entries: Vec<String> = (0..20).map(entry).collect();
    sandbox.list("images", &Vec::from_iter(entries.iter().map(String::as_str)));
    let run = sandbox.run("download --arch arm64 --timeout 2 --retries 1").ok();
    assert_eq!(run.stderr.matches("giving up on").count(), 1);
    assert!(silent.requests("/").len() <= 2);
}

#[test]
fn a_gone_repository_says_nothing_of_its_host_and_every_source_is_quoted() {
    for status in [400, 401, 403, 404, 500] {
        let (upstream, sandbox, name) = listing(&sized(100));
        upstream.spoil("/gone/", move |_, _| Reply::error(status, "DENIED", "Project not found or deleted"));
        let gone = format!("{{ref: '{}/gone/app:1', alternates: ['{DEAD_HOST}/app:1']}}", upstream.host());
        sandbox.list("images", &[&gone, &name, &upstream.push("later:1", &sized(200))]);
        let run = sandbox.run("download --arch arm64 --retries 0 --json").exits(1).says("app.yml:4");
        let sources = &run.json()["failures"][0]["sources"];
        assert!(sources[0]["error"].as_str().unwrap().contains("Project not found or deleted"));
        assert!(sources[1]["error"].as_str().unwrap().contains("cannot connect"));
        assert_eq!(sandbox.names().len(), 2);
    }
}

#[test]
fn wrong_bytes_are_never_stored_and_never_excused() {
    let image = sized(1000);
    for blob in [image.layer(), digest(&image.blobs[0])] {
        let (upstream, sandbox, name) = listing(&image);
        sandbox.list(
            "images",
            &[&format!("{{ref: '{name}', digest: '{}', allow_mismatch: true}}", image.digest())],
        );
        upstream.spoil(&blob, |_, reply| reply.flipped());
        sandbox.run("download --arch arm64").exits(1).says("wrong bytes");
        assert!(sandbox.names().is_empty() && !sandbox.blob(&blob).exists());
    }
}

#[test]
fn each_limit_is_refused_by_name() {
    let image = sized(1000);
    let refused = |part: &str, reply: Reply, words: &str| {
        let (upstream, sandbox, _) = listing(&image);
        upstream.spoil(part, move |_, _| reply.clone());
        sandbox.run("download --arch arm64").exits(1).says(words);
        assert!(sandbox.names().is_empty());
    };
    refused("/manifests/", Reply::redirect("/v2/app/manifests/1"), "limit of 10 times");
    for pace in [Pace::Whole, Pace::Unsized] {
        refused(
            "/manifests/",
            Reply::new(200, vec![b' '; 5 << 20]).paced(pace),
            "manifest is larger than the limit of 4 MiB",
        );
        refused(
            &image.layer(),
            Reply::new(200, vec![0; 5 << 20]).paced(pace),
            "longer than its descriptor says",
        );
    }
    let nested = |depth| (0..depth).fold(image.clone(), |inner, _| Image::index(vec![inner]));
    let (upstream, sandbox, _) = listing(&nested(4));
    sandbox.run("download --arch arm64").ok();
    upstream.push("app:1", &nested(5));
    sandbox.run("download --arch arm64 --update").exits(1).says("deeper than the limit of 4");
}

#[test]
fn requests_go_through_the_proxy_that_the_environment_names() {
    let proxy = Upstream::start();
    let sandbox = Sandbox::new();
    let url = format!("http://{DEAD_HOST}/tool");
    proxy.put(&url, "through the proxy");
    sandbox.list("files", &[&url]);
    let with = |no_proxy: &str| {
        let mut command = sandbox.command("download --retries 0");
        command.env("HTTP_PROXY", proxy.url("")).env("NO_PROXY", no_proxy);
        Run::of(command)
    };
    with("127.0.0.1").exits(1);
    with("").ok();
    assert_stored(&sandbox, &digest("through the proxy"));
}

#[test]
fn a_registry_with_tls_is_trusted_only_through_its_ca() {
    let image = sized(100);
    let (upstream, mirror, name) = listing(&image);
    mirror.run("download --arch arm64").ok();
    let server = mirror.serve("--tls auto --state state");
    let sandbox = Sandbox::new();
    sandbox.list("images", &[&name]).write("ca.crt", mirror.read("state/ca.crt"));
    let download = format!("download --arch arm64 --mirrors-only --mirror *={}", server.host());
    drop(upstream);
    sandbox.run(&download).exits(1).says("--ca-file");
    sandbox.run(&format!("{download} --ca-file ca.crt")).ok();
    assert_eq!(sandbox.names()[&name], image.digest());
}

//! What a run shows, and what it never does.

use super::*;

#[test]
fn verbose_shows_each_request_and_no_secret() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let url = upstream.put("/tool", "12345");
    upstream.spoil_first(1, "/tool", |_, _| Reply::new(503, ""));
    sandbox.list("files", &[&format!("{}?token=SEKRET", url.replace("//", "//me:SEKRET@"))]);
    let run =
        fresh(&sandbox, "-vv --json", &[]).ok().says(&format!("GET {url}: 503")).says("trying again in");
    assert!(run.says(&format!("GET {url}: 200 OK, 5 B in")).never_says("SEKRET").json()["seconds"].is_f64());
    upstream.spoil_first(1, "/tool", |_, _| Reply::new(503, ""));
    fresh(&sandbox, "", &[("STOWAGE_VERBOSE", "1")]).ok().says("GET ").never_says("trying again");
    fresh(&sandbox, "", &[]).ok().never_says("GET ").says("Fetched 5 B into ./store in ").says("/s);");
}

#[test]
fn a_long_transfer_off_a_terminal_shows_signs_of_life() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    upstream.answer("/big", Reply::new(200, noise(1, 400_000)).paced(Pace::Rate(2000)));
    let mut command = sandbox.list("files", &[&upstream.url("/big")]).command(DOWNLOAD);
    let mut child = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    std::io::BufRead::read_line(&mut std::io::BufReader::new(child.stderr.take().unwrap()), &mut line)
        .unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(
        line.starts_with("after 1") && line.contains("moved, now") && line.contains("of 390.6 KiB"),
        "{line}"
    );
}

#[test]
fn the_headline_says_what_happened() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let headline = |entry: &str| {
        fresh(sandbox.list("files", &[entry]), "--retries 0 --json", &[]).exits(1).json()["failures"][0]["error"]["message"].clone()
    };
    for (status, words) in [
        (404, "no source has it"),
        (403, "sign-in refused"),
        (429, "rate limit reached"),
        (502, "server error"),
    ] {
        upstream.answer("/tool", Reply::new(status, ""));
        assert_eq!(headline(&upstream.url("/tool")), words);
    }
    assert_eq!(
        headline(&format!("{{url: '{}', alternates: ['http://{DEAD_HOST}/tool']}}", upstream.url("/gone"))),
        "host unreachable"
    );
}

#[test]
fn a_urls_secret_is_not_echoed_from_any_key_or_argument() {
    let sandbox = Sandbox::new();
    let url = format!("http://me:SEKRET@{DEAD_HOST}/f.tgz?token=SEKRET");
    let silent = |arguments: &str| {
        for flags in ["", " --json"] {
            sandbox.run(&format!("{arguments}{flags}")).never_says("SEKRET");
        }
    };
    for component in [
        "{images: [URL]}",
        "{charts: [URL]}",
        "{images: [{ref: a, digest: URL}]}",
        "{images: [{ref: a, tags: {semver: URL}}]}",
        "{images: [{ref: a, arch: [URL]}]}",
        "{files: [{url: 'http://127.0.0.1:1/f', sha256: URL}]}",
        "{files: [{URL: 1}]}",
        "{charts: [{repo: 'http://127.0.0.1:1', name: URL}]}",
        "{packages: {URL: [a]}}",
        "{depends_on: [URL]}",
        "URL",
    ] {
        sandbox.write(
            "requirements/app.yml",
            format!("components: {{app: {component}}}").replace("URL", &format!("'{url}'")),
        );
        silent("download --retries 0");
        silent("preflight --store store --junit junit.xml");
        assert!(!sandbox.read("junit.xml").contains("SEKRET"), "{component}");
    }
    sandbox.list("images", &["a:1"]);
    for command in [
        "remove",
        "add",
        "push",
        "download",
        "download --arch",
        "download --update",
        "list",
        "import",
        "preflight --ignore",
    ] {
        silent(&format!("{command} {url}"));
    }
}

#[test]
fn users_text_makes_no_escape_and_no_ci_command() {
    let sandbox = Sandbox::new();
    let text = "a\x1b[31m\r\n::error::x ##[group] \u{9b}";
    let list = json!({"components": {text: {"images": ["a:1", "b:1"]}}, "waivers": [{"match": "*/a:1", "reason": text}, {"match": text, "reason": text}]});
    sandbox
        .write("requirements/app.yml", list.to_string().replace('\u{9b}', "\\u009b"))
        .write("store/index.json", r#"{"schemaVersion": 2, "manifests": []}"#);
    for arguments in
        ["preflight --store store", "preflight --store store --json", "preflight --component none"]
    {
        let run = sandbox
            .run(arguments)
            .says("error::x")
            .never_says("\x1b")
            .never_says("\r")
            .never_says("\u{9b}")
            .never_says("##[");
        assert!(!(run.stdout + &run.stderr).lines().any(|line| line.trim_start().starts_with("::")));
    }
    assert!(
        sandbox.run("preflight --store store --json").json()["waived"][0]["waived_by"]
            .as_str()
            .unwrap()
            .contains("##[group]")
    );
}

#[test]
fn a_query_that_a_server_repeats_is_left_out() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    upstream.spoil("/tool", |request, _| Reply::new(404, format!("Cannot GET /tool?{}", request.query)));
    sandbox.list("files", &[&upstream.url("/tool?token=SEK%2BRET")]);
    fresh(&sandbox, "--json", &[]).exits(1).says("Cannot GET /tool").never_says("SEK");
}

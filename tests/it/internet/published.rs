//! Images and charts that are not quite what they should be, and work all the same.

use super::*;

/// An index that says arm64, of an image whose config says amd64 and whose program is `code`.
fn cross_built(code: &[u8]) -> Image {
    let layer = gzip(&tar(&[("bin/app", code)]));
    Image::index(vec![
        Image::configured("amd64", json!({"Entrypoint": ["/bin/app"]}), vec![layer]).claiming("arm64"),
    ])
}

#[test]
fn with_deep_the_code_overrules_a_config_and_every_later_step_knows() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    sandbox.list("images", &[&upstream.push("app:1", &cross_built(&elf("arm64")))]);
    sandbox.run(DOWNLOAD).exits(1).says("its config says amd64").says("download --deep");
    let warning = "its index and its code are for arm64";
    sandbox.run("download --arch arm64 --deep").ok().says(warning);
    sandbox.run("download --arch arm64 --locked --store second").ok().says(warning);
    sandbox.run("export -o bundle.tar").ok();
    assert!(
        String::from_utf8_lossy(&std::fs::read(sandbox.path("bundle.tar")).unwrap())
            .contains(r#"{"bundle":2,"#)
    );
    sandbox.run("import bundle.tar --store far").ok();
    let server = sandbox.serve("--store far");
    let registry = format!("preflight --arch arm64 --registry {}", server.url);
    for check in ["preflight --arch arm64 --store far", "preflight --arch arm64 --upstream", &registry] {
        sandbox.run(check).ok().says(warning);
    }
    std::fs::remove_file(sandbox.path("requirements/stowage.lock")).unwrap();
    sandbox.run("preflight --arch arm64 --store far").ok();
    sandbox.run(&registry).exits(1).says("download --deep");
}

#[test]
fn deep_takes_no_mislabelled_image_whose_code_is_wrong_or_says_nothing() {
    for (code, words) in
        [(elf("amd64"), "is built for amd64"), (b"text".to_vec(), "no program that shows which is right")]
    {
        let upstream = Upstream::start();
        let sandbox = Sandbox::new();
        sandbox.list("images", &[&upstream.push("app:1", &cross_built(&code))]);
        sandbox.run("download --arch arm64 --deep").exits(1).says(words);
        assert!(sandbox.names().is_empty());
    }
}

#[test]
fn the_lists_checksum_wins_over_a_stale_index_but_not_over_the_bytes() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let archive = chart("demo", "1.0.0", &[]);
    upstream.put("/demo.tgz", archive.clone());
    let release =
        json!({"version": "1.0.0", "urls": ["demo.tgz"], "digest": digest("an earlier build")[7..]});
    upstream.put("/index.yaml", json!({"entries": {"demo": [release]}}).to_string());
    let list = |more: &str| {
        sandbox
            .list("charts", &[&format!("{{repo: '{}', name: demo, version: 1.0.0{more}}}", upstream.url(""))])
    };
    list("").run(DOWNLOAD).exits(1).says(&digest(&archive)).says("if the index is out of date");
    for command in ["lock", "preflight --upstream", "download"] {
        list(&format!(", sha256: {}", digest("neither"))).run(command).exits(1);
    }
    for command in ["lock", "preflight --upstream", "download"] {
        list(&format!(", sha256: {}", digest(&archive)))
            .run(command)
            .ok()
            .says("has the pinned bytes, but the index");
    }
    sandbox.run("preflight --store store").ok();
}

#[test]
fn a_prov_file_travels_with_its_chart_and_a_web_page_does_not() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let signed = "-----BEGIN PGP SIGNED MESSAGE-----\nname: a";
    let urls = [("a", signed), ("b", "<html></html>")].map(|(name, beside)| {
        upstream.put(&format!("/{name}-1.0.0.tgz.prov"), beside);
        format!("{{url: '{}'}}", upstream.put(&format!("/{name}-1.0.0.tgz"), chart(name, "1.0.0", &[])))
    });
    upstream.spoil_first(1, "a-1.0.0.tgz.prov", |_, _| Reply::new(503, ""));
    sandbox
        .list("charts", &[&urls[0], &urls[1]])
        .run("download --arch arm64 --retries 0")
        .exits(1)
        .says(".prov: 503");
    sandbox.run(DOWNLOAD).ok();
    for command in ["export -o bundle.tar", "import bundle.tar --store far", "gc --store far"] {
        sandbox.run(command).ok();
    }
    let server = sandbox.serve("--store far");
    assert_eq!(server.body("/charts/a-1.0.0.tgz.prov"), signed.as_bytes());
    assert!(
        String::from_utf8(server.body("/v2/charts/a/manifests/1.0.0"))
            .unwrap()
            .contains("chart.provenance.v1.prov")
    );
    assert_eq!(server.get("/charts/b-1.0.0.tgz.prov").status(), 404);
}

#[test]
fn add_files_an_oci_reference_by_what_it_is() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let chart = format!("oci://{}", upstream.push("charts/demo:1.0.0", &oci_chart("demo", "1.0.0")));
    let image = format!("oci://{}", upstream.push("app:1", &Image::single("arm64", "app")));
    sandbox.run(&format!("add {chart} {image}")).ok().says(&format!("added the chart {chart}"));
    sandbox.run(&format!("add {chart}")).ok().says("already");
    let kinds = sandbox.run("download --arch arm64 --json").ok().json()["artifacts"].clone();
    assert_eq!([&kinds[0]["kind"], &kinds[1]["kind"]], ["image", "chart"]);

    sandbox.run(&format!("add oci://{DEAD_HOST}/charts/far:2.0.0")).ok().says("is taken for a chart");
    assert!(
        sandbox
            .read("requirements/extra.yml")
            .ends_with(&format!("      - {{ref: \"oci://{DEAD_HOST}/charts/far:2.0.0\"}}\n"))
    );
}

//! `verify:` rules: what they hold for, what is kept of the result, and how it is checked again.

use rcgen::KeyPair;

use super::referrers::{signature, tag};
use super::*;

/// A publisher's registry and Sigstore, and a site whose lists trust that Sigstore.
struct Site {
    upstream: Upstream,
    sandbox: Sandbox,
    sigstore: Sigstore,
}

impl Site {
    fn new() -> Self {
        let site = Self { upstream: Upstream::start(), sandbox: Sandbox::new(), sigstore: Sigstore::new() };
        site.sandbox.write("root.json", site.sigstore.trusted_root());
        site.sandbox.write("requirements/root.yml", "trusted_root: ../root.json\n");
        site
    }

    fn unsigned(&self, name: &str) -> String {
        self.upstream.push(name, &Image::multi(&BOTH, name))
    }

    fn signed(&self, name: &str) -> String {
        self.publish(name, &Image::multi(&BOTH, name))
    }

    fn publish(&self, name: &str, image: &Image) -> String {
        let repository = name.split(':').next().unwrap();
        self.sigstore.publish(&self.upstream, repository, image, SignatureForm::Tag, Keyless::default());
        self.upstream.push(name, image)
    }

    /// Writes the lists' rules, each a pattern below the registry and the keys of its demand.
    fn rules(&self, rules: &[(&str, &str)]) {
        let mut text = "verify:\n".to_owned();
        for (pattern, demand) in rules {
            text += &format!("  - {{match: '{}/{pattern}', {demand}}}\n", self.upstream.host());
        }
        self.sandbox.write("requirements/verify.yml", text);
    }

    fn deploy(&self, image: &str) {
        let pod = format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{containers: [{{name: a, image: '{image}'}}]}}}}"
        );
        self.sandbox.write("deploy/pod.yaml", pod);
        self.sandbox.write("requirements/deploy.yml", "components: {deployed: {manifests: [../deploy]}}\n");
    }

    fn run(&self, arguments: &str) -> Run {
        self.sandbox.run(arguments)
    }

    /// Fails unless preflight is red for a lack of signatures, and for nothing else.
    #[track_caller]
    fn is_not_signed(&self, flags: &str) {
        let report = self.run(&format!("preflight --json {flags}")).exits(1).json();
        let reasons = report["missing"].as_array().unwrap().iter().map(|finding| &finding["reason"]);
        assert_eq!(Vec::from_iter(reasons), ["not-signed"; 2], "{report:#}");
    }

    fn path(&self, rest: &str) -> String {
        format!("/v2/{}/{rest}", self.upstream.host().replace(':', "_"))
    }
}

fn publisher() -> String {
    format!("issuer: '{}', identity: '{}'", Keyless::ISSUER, Keyless::IDENTITY)
}

fn stranger() -> String {
    format!("issuer: '{}', identity_regexp: '^stranger@'", Keyless::ISSUER)
}

#[test]
fn a_rule_holds_however_an_image_comes_into_the_plan() {
    for is_signed in [true, false] {
        for way in ["listed", "digest", "tags", "manifest", "alternate"] {
            let site = Site::new();
            let host = site.upstream.host();
            let name = if is_signed { site.signed("team/app:1") } else { site.unsigned("team/app:1") };
            site.upstream.put("/v2/team/app/tags/list", r#"{"tags": ["1"]}"#);
            site.rules(&[("team/*:1", &publisher())]);
            let entry = match way {
                "listed" => name.clone(),
                "digest" => format!("{host}/team/app@{}", Image::multi(&BOTH, "team/app:1").digest()),
                "tags" => format!("{{ref: '{host}/team/app', tags: {{}}}}"),
                "alternate" => format!("{{ref: '{host}/gone:1', alternates: ['{name}']}}"),
                _ => site.unsigned("other:1"),
            };
            site.sandbox.list("images", &[&entry]);
            if way == "manifest" {
                site.deploy(&name);
            }
            let code = i32::from(!is_signed);
            for command in
                ["download --dry-run", "preflight --upstream", "download", "preflight --store store"]
            {
                site.run(command).exits(code);
            }
            let has_image =
                site.sandbox.names().keys().any(|name| name.contains("/app") || name.contains("/gone"));
            assert_eq!(has_image, is_signed, "{way}");
        }
    }
}

#[test]
fn a_rule_holds_under_each_spelling_and_for_what_a_mirror_gives() {
    for pattern in ["app", "library/*", "docker.io/app", "Index.Docker.io/library/app:?", "*"] {
        let site = Site::new();
        site.unsigned("library/app:1");
        site.sandbox.list("images", &["registry-1.docker.io/library/app:1"]);
        site.sandbox
            .write("requirements/verify.yml", format!("verify: [{{match: '{pattern}', {}}}]", publisher()));
        let download = format!("download --mirrors-only --mirror docker.io={}", site.upstream.host());
        site.run(&download).exits(1).says("it has no signature");
        site.signed("library/app:1");
        site.run(&download).ok();
    }
}

#[test]
fn an_entrys_demand_holds_for_derived_tags_also_in_another_component() {
    let site = Site::new();
    let listed = format!("{{ref: '{}', verify: {{{}}}}}", site.signed("app:1"), publisher());
    let derived = site.unsigned("app:2");
    site.sandbox.list("images", &[&listed]);
    site.deploy(&derived);
    site.run("download").exits(1).says("it has no signature");
    site.run("download --component deployed").exits(1).says("requirements/app.yml:4");
    assert!(!site.sandbox.names().contains_key(&derived));
    // A tag that the user has listed is the user's decision.
    site.sandbox.list("images", &[&listed, &derived]).run("download").ok();
}

#[test]
fn every_matching_rule_must_hold_and_a_changed_one_is_red_until_it_does() {
    let site = Site::new();
    let image = Image::multi(&BOTH, "app");
    site.sandbox.list("images", &[&site.upstream.push("app:1", &image)]).run("download").ok();
    let server = site.sandbox.serve("");
    let registry = format!("--registry {}", server.host());
    site.rules(&[("*", &publisher())]);
    site.is_not_signed("--upstream");
    site.run("download").exits(1);
    site.run("preflight --store store").exits(1).says("it has no signature");
    site.run(&format!("preflight {registry}")).exits(1).says("it has no signature");

    site.sigstore.publish(&site.upstream, "app", &image, SignatureForm::Bundle, Keyless::default());
    site.run("download").ok();
    drop(server);
    let server = site.sandbox.serve("");
    let registry = format!("--registry {}", server.host());
    site.run(&format!("preflight --upstream --store store {registry}")).ok();
    site.upstream.forget_requests();
    let index = site.sandbox.read("store/index.json");
    site.run("download --locked").ok();
    assert!(site.upstream.requests("/").is_empty());
    assert_eq!(site.sandbox.read("store/index.json"), index);

    let key = KeyPair::generate().unwrap();
    let key_url = site.upstream.put("/team.pub", key.public_key_pem());
    site.rules(&[("*", &publisher()), ("app", &stranger())]);
    for flags in ["--upstream", "--store store", &registry] {
        site.is_not_signed(flags);
    }
    site.rules(&[("*", &publisher()), ("app", &format!("key: '{key_url}'"))]);
    site.is_not_signed("--store store");
    site.run(&format!("preflight {registry}")).exits(1).says("add --store");
    site.run("download").exits(1).says("it is not signed by the key");
    site.upstream.push(&format!("app:{}.sig", tag(&image)), &signature(&key, &image));
    site.run("download").ok();
    site.run("preflight --store store").ok();

    site.sandbox.write("root.json", Sigstore::new().trusted_root());
    site.run("preflight --store store").exits(1).says("does not vouch");
}

#[test]
fn an_update_to_an_unsigned_build_leaves_the_signed_one() {
    let site = Site::new();
    site.sandbox.list("images", &[&site.signed("app:1")]);
    site.rules(&[("app", &publisher())]);
    site.run("download").ok();
    let before = (site.sandbox.names(), site.sandbox.read("requirements/stowage.lock"));
    site.upstream.push("app:1", &Image::multi(&BOTH, "swapped"));
    site.run("lock --update").exits(1);
    site.run("download --update").exits(1);
    assert_eq!((site.sandbox.names(), site.sandbox.read("requirements/stowage.lock")), before);
}

#[test]
fn the_signature_of_one_platform_stands_for_no_other() {
    let site = Site::new();
    let image = Image::multi(&BOTH, "app");
    site.sandbox.list("images", &[&site.upstream.push("app:1", &image)]);
    site.sigstore.publish(&site.upstream, "app", &image.children[1], SignatureForm::Tag, Keyless::default());
    site.run("download --arch amd64").ok();
    site.rules(&[("app", &publisher())]);
    site.run("download").exits(1);
    site.run("download --arch all").exits(1);
    site.run("download --arch arm64").ok();
    site.run("preflight --store store --arch arm64").ok();
    site.run("preflight --store store --arch amd64").exits(1).says("it has no signature");
    site.run("list").ok().says("for arm64 only");
}

#[test]
fn a_rule_holds_for_an_oci_chart() {
    let site = Site::new();
    let chart = oci_chart("web", "1.0.0");
    site.upstream.push("charts/web:1.0.0", &chart);
    let host = site.upstream.host();
    let index = format!("entries: {{web: [{{version: 1.0.0, urls: ['oci://{host}/charts/web:1.0.0']}}]}}");
    site.upstream.put("/helm/index.yaml", index);
    let by_index = format!("{{repo: '{}', name: web, version: 1.0.0}}", site.upstream.url("/helm"));
    let by_reference = format!("{{ref: 'oci://{host}/charts/web', version: 1.0.0}}");
    site.rules(&[("charts/*", &publisher())]);
    for entry in [&by_index, &by_reference] {
        site.sandbox.list("charts", &[entry]).run("download").exits(1).says("it has no signature");
        assert!(site.sandbox.names().keys().all(|name| !name.contains("web")));
    }
    site.is_not_signed("--upstream");

    site.publish("charts/web:1.0.0", &chart);
    site.run("download").ok();
    let server = site.sandbox.serve("");
    let registry = format!("--registry {}", server.host());
    site.run(&format!("preflight --store store {registry}")).ok();
    site.run("list --kind chart").ok().says(Keyless::IDENTITY);
    site.run("export --listed -o bundle.tar").ok();
    site.run("import bundle.tar --store far").ok();
    site.run("preflight --imported --store far").ok();
    site.run("remove --store far *.sig").ok();
    site.run("preflight --imported --store far").exits(1).says("it has no signature");
    site.rules(&[("charts/*", &stranger())]);
    site.is_not_signed("--store store");
    site.is_not_signed(&registry);
}

#[test]
fn record_serves_only_what_meets_the_rules() {
    let site = Site::new();
    let image = Image::multi(&BOTH, "app");
    site.publish("app:1", &image);
    site.publish("charts/web:1.0.0", &oci_chart("web", "1.0.0"));
    site.unsigned("app:2");
    site.upstream.push("charts/web:2.0.0", &oci_chart("web", "2.0.0"));
    site.rules(&[("*", &publisher())]);
    let server = site.sandbox.record(&format!("--allow {}", site.upstream.host()));
    server.pull(&format!("{}/app:1", site.upstream.host()), "arm64");
    server.body(&site.path(&format!("app/manifests/{}.sig", tag(&image))));
    server.body(&site.path("charts/web/manifests/1.0.0"));
    let by_digest = format!("app/manifests/{}", Image::multi(&BOTH, "app:2").digest());
    for unsigned in ["app/manifests/2", &by_digest, "charts/web/manifests/2.0.0"] {
        let refusal = server.get(&site.path(unsigned)).text().unwrap();
        assert!(refusal.contains("it has no signature"), "{refusal}");
    }
    assert!(site.sandbox.names().keys().all(|name| !name.ends_with(":2") && !name.ends_with(":2.0.0")));
}

#[test]
fn record_serves_only_the_platforms_that_a_signature_covers() {
    let site = Site::new();
    let arches = ["amd64", "arm64", "riscv64", "s390x", "mips64le"];
    let partly = Image::multi(&arches, "partly");
    site.upstream.push("app:partly", &partly);
    for child in &partly.children[..3] {
        site.sigstore.publish(&site.upstream, "app", child, SignatureForm::Tag, Keyless::default());
    }
    let wholly = Image::multi(&arches, "wholly");
    site.publish("app:wholly", &wholly);
    let pinned = Image::multi(&arches, "pinned");
    site.publish("app:pinned", &pinned);
    site.rules(&[("*", &publisher())]);
    let server = site.sandbox.record(&format!("--allow {}", site.upstream.host()));
    let pin = pinned.digest();
    for (selector, image, signed) in [("partly", &partly, 3), ("wholly", &wholly, 5), (&*pin, &pinned, 5)] {
        server.body(&site.path(&format!("app/manifests/{selector}")));
        for (position, child) in image.children.iter().enumerate() {
            let layer = digest(&child.blobs[1]);
            for path in [format!("app/manifests/{}", child.digest()), format!("app/blobs/{layer}")] {
                let status = server.get(&site.path(&path)).status();
                assert_eq!(status == 200, position < signed, "{selector} {} {path}", arches[position]);
            }
        }
    }
}

#[test]
fn the_far_side_sees_who_signed_and_verifies_it_anew() {
    let site = Site::new();
    let name = site.signed("app:1");
    site.sandbox.list("images", &[&name]);
    site.rules(&[("app", &format!("issuer: '{}', identity_regexp: '^https://forge'", Keyless::ISSUER))]);
    site.run("download").ok();
    site.run("export --listed --arch arm64 -o bundle.tar").ok();
    std::fs::remove_dir_all(site.sandbox.path("requirements")).unwrap();
    site.run("import bundle.tar --store far").ok();
    site.run("gc --unlisted --imported --all --yes --store far").ok();
    site.run("preflight --imported --store far").ok();

    site.run("list --store far").ok().says(&format!("signed by {}", Keyless::IDENTITY));
    site.run("list --store far --format cyclonedx").ok().says("stowage:signed-by");
    let listing = site.run("list --store far --kind image --json").ok().json();
    let signer = &listing["artifacts"][0]["signed_by"][0];
    assert_eq!([&signer["identity"], &signer["issuer"]], [Keyless::IDENTITY, Keyless::ISSUER]);
    assert_eq!(signer["demanded_identity"]["regexp"], "^https://forge");
    let page = site.sandbox.serve("--store far").body(&format!("/?kind=image&name={name}"));
    assert!(String::from_utf8(page).unwrap().contains(Keyless::IDENTITY));

    // The record has its own copy of the trusted root.
    site.run("remove --store far --label default").ok();
    site.run("remove --store far *root.json").ok();
    site.run("gc --yes --drop-rollback --store far").ok();
    assert_eq!(site.run("verify --store far --json").ok().json()["signed"], 1);

    let index = site.sandbox.read("far/index.json");
    site.sandbox.write("far/index.json", index.replace("team/app/release.yml", "team/app/another.yml"));
    site.run("verify --store far").exits(1).says("and no signature does");
    site.sandbox.write("far/index.json", index);
    site.run("remove --store far *.sig").ok();
    site.run("verify --store far").exits(1).says("it has no signature");
}

#[test]
fn a_rule_that_is_malformed_or_matches_nothing_does_not_pass() {
    let site = Site::new();
    site.sandbox.list("images", &[&site.unsigned("app:1")]);
    for (rule, said) in [
        ("{key: a.pub}", "no `match:`"),
        ("{match: a}", "has no `key:`"),
        ("{match: a, key: ''}", "is empty"),
        ("{match: a, issuer: b}", "needs an identity"),
        ("{match: a, identity: b}", "needs an issuer"),
        ("{match: a, key: a.pub, identity: b}", "both `key:`"),
        ("{match: a, issuer: b, identity: c, identity_regexp: d}", "both exactly"),
        ("{match: a, issuer: b, identity_regexp: '('}", "not a regular expression"),
        ("{match: 'a[', key: a.pub}", "not a glob"),
        ("{match: 'https://a.example/*', key: a.pub}", "cannot match"),
        ("{match: a, identiy: b}", "identiy"),
    ] {
        site.sandbox.write("requirements/verify.yml", format!("verify:\n  - {rule}\n"));
        site.run("download").exits(2).says("verify.yml:2").says(said);
    }
    site.rules(&[("ap", &publisher())]);
    site.run("download").ok().says("matches no image");
    site.run("preflight").exits(1).says("matches no image");
    site.run("preflight --component app").ok();
}

#[test]
fn a_hauler_manifests_demand_is_checked_or_refused() {
    let site = Site::new();
    let signed = site.signed("app:1");
    let unsigned = site.unsigned("app:2");
    let download = |kind: &str, entry: &str| {
        let annotations = format!(
            "{{hauler.dev/certificate-oidc-issuer-regexp: issuer, hauler.dev/certificate-identity: '{}'}}",
            Keyless::IDENTITY
        );
        let head = format!(
            "apiVersion: content.hauler.cattle.io/v1\nkind: {kind}\nmetadata: {{annotations: {annotations}}}"
        );
        let manifest = format!("{head}\nspec: {{{}: [{{{entry}}}]}}\n", kind.to_lowercase());
        site.sandbox.write("requirements/hauler.yaml", manifest).run("download")
    };
    download("Images", &format!("name: '{signed}', use-tlog-verify: true")).ok();
    download("Images", &format!("name: '{unsigned}'")).exits(1).says("it has no signature");
    download("Images", &format!("name: '{signed}', certificate-identity-regexp: ^x"))
        .exits(1)
        .says("another identity");
    for demand in ["certificate-github-workflow-repository: a/b", "key: a.pub, use-tlog-verify: true"] {
        download("Images", &format!("name: '{signed}', {demand}")).exits(2).says("cannot check");
    }
    download("Charts", "name: web, repoURL: 'https://charts.example', verify: true")
        .exits(2)
        .says("cannot check");
}

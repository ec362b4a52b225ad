//! Flux sources with `verify`: their signatures, and the trusted root that keyless ones need behind the gap.

use super::*;

const BUILT_IN: &str = "https://local/sigstore/trusted_root.json";
const OWN: &str = "https://local/trusted-roots/trust/root.json";
const TEAM: &str = "matchOIDCIdentity: [{issuer: '^https://issuer', subject: /team/app/}]";
const KEY: &str = "secretRef: {name: keys}";
const TWO_TEAMS: &str =
    "matchOIDCIdentity: [{issuer: other, subject: other}, {issuer: '^https://issuer', subject: /team/app/}]";

/// A site whose upstream has the artifact `team/addons:v1`, and whose list names a root of its own.
struct Signed {
    site: Site,
    sigstore: Sigstore,
    addons: Image,
}

impl std::ops::Deref for Signed {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Signed {
    fn new() -> Self {
        let site = Site::new();
        let sigstore = Sigstore::new();
        let content = gzip(&tar(&[("map.yaml", b"kind: ConfigMap")]));
        let layer = ("application/vnd.cncf.flux.content.v1.tar+gzip", &content[..]);
        let addons = artifact(("application/vnd.cncf.flux.config.v1+json", "{}"), layer);
        site.upstream.push("team/addons:v1", &addons);
        site.write("trust/root.json", sigstore.trusted_root());
        site.write("requirements/root.yml", "trusted_root: ../trust/root.json\n");
        let signed = Self { site, sigstore, addons };
        signed.install("v1.9.1");
        signed
    }

    fn sign(&self, form: SignatureForm, signer: Keyless) -> &Self {
        self.sigstore.publish(&self.upstream, "team/addons", &self.addons, form, signer);
        self
    }

    /// Writes the source with this `verify`, and downloads.
    fn verifying(&self, verify: &str) -> &Self {
        self.put("fleet/source.yaml", &source(verify)).run("download").ok();
        self
    }

    /// Serves `referrer` as the only one under the fallback tag.
    fn refer(&self, mut referrer: Image) -> &Self {
        referrer.json["subject"] = self.addons.descriptor();
        let name = format!("team/addons:{}", self.addons.digest().replace(':', "-"));
        self.upstream.push(&name, &Image::index(vec![referrer]));
        self
    }

    /// A sound bundle's manifest, after `change` has had the bundle.
    fn changed_bundle(&self, change: impl FnOnce(&mut Value)) -> Image {
        let sound = self.sigstore.sign(&self.addons, SignatureForm::Bundle, Keyless::default());
        let mut bundle: Value = serde_json::from_slice(&sound.blobs[1]).unwrap();
        change(&mut bundle);
        let media_type = sound.json["artifactType"].as_str().unwrap();
        artifact(("application/vnd.oci.empty.v1+json", "{}"), (media_type, bundle.to_string().as_bytes()))
    }

    /// Puts this version of source-controller into the manifests.
    fn install(&self, tag: &str) -> &Self {
        let name = format!("fluxcd/source-controller:{tag}");
        self.upstream.push(&name, &Image::multi(&["amd64", "arm64"], tag));
        self.put("fleet/flux.yaml", &self.pod("1").replace("web:1", &name));
        self
    }

    fn use_built_in_root(&self) {
        std::fs::remove_file(self.path("requirements/root.yml")).unwrap();
    }

    /// The patches and the Secrets that `node-config` writes from a store.
    fn configured(&self, store: &str) -> (Vec<Value>, Vec<Value>) {
        self.run(&format!(
            "node-config --for flux --url http://repo.example:5000 --store {store} --root out"
        ))
        .ok();
        let component: Value =
            serde_saphyr::from_str(&self.read("out/stowage-flux/kustomization.yaml")).unwrap();
        let mut patches = component["patches"].as_array().unwrap().clone();
        for patch in &mut patches {
            patch["patch"] = serde_json::from_str(patch["patch"].as_str().unwrap()).unwrap();
        }
        let secrets = std::fs::read_to_string(self.path("out/stowage-flux-secrets.yaml")).unwrap_or_default();
        let documents = secrets.split("\n---\n").filter(|text| !text.is_empty());
        (patches, documents.map(|text| serde_saphyr::from_str(text).unwrap()).collect())
    }
}

fn source(verify: &str) -> String {
    flux(
        "OCIRepository",
        "addons",
        &format!("url: oci://HOST/team/addons, ref: {{tag: v1}}, verify: {{{verify}}}"),
    )
}

#[test]
fn the_root_crosses_the_gap_and_the_patch_points_at_it() {
    for form in SignatureForm::BOTH {
        let site = Signed::new();
        site.sign(form, Keyless::default()).verifying(TEAM);
        for command in [
            "download --locked",
            "gc --unlisted --yes",
            "preflight --store store",
            "export --listed -o b.tar",
            "import b.tar --store far",
            "gc --unlisted --imported --yes --store far",
            "preflight --imported --store far",
        ] {
            site.run(command).ok();
        }
        let root = site.sigstore.trusted_root();
        assert!(site.read(LOCK).contains(&digest(&root)));
        let server = site.serve("--store far");
        assert_eq!(server.body("/files/local/trusted-roots/trust/root.json"), root.as_bytes());
        site.run(&format!("preflight --registry {}", server.url)).ok();

        let (patches, secrets) = site.configured("far");
        let named = json!({"trustedRootSecretRef": {"name": "stowage-trusted-root"}});
        assert_eq!(patches[0]["patch"]["spec"]["verify"], named);
        assert_eq!(secrets[0]["metadata"]["name"], "stowage-trusted-root");
        assert_eq!(secrets[0]["stringData"], json!({"trusted_root.json": root}));
    }
}

#[test]
fn a_source_that_flux_would_refuse_is_red() {
    let stranger = Keyless { identity: "mallory@example.com", ..Keyless::default() };
    let elsewhere = Keyless { issuer: "https://login.example", ..Keyless::default() };
    for form in SignatureForm::BOTH {
        for (signer, words) in [
            (None, "has no cosign signature"),
            (Some(stranger), "mallory@example.com"),
            (Some(elsewhere), "https://login.example"),
            (Some(Keyless::flawed(SignatureFlaw::Altered)), "no keyless signature"),
            (Some(Keyless::flawed(SignatureFlaw::Expired)), "no keyless signature"),
        ] {
            let site = Signed::new();
            if let Some(signer) = signer {
                site.sign(form, signer);
            }
            site.verifying(TEAM).red_with("--store store", words);
        }
    }
}

#[test]
fn only_a_sig_tag_passes_with_no_matcher_an_empty_one_or_several() {
    for verify in ["provider: cosign", "matchOIDCIdentity: [{issuer: '', subject: team}]", TWO_TEAMS] {
        let site = Signed::new();
        site.sign(SignatureForm::Tag, Keyless::default())
            .verifying(verify)
            .run("preflight --store store")
            .ok();
        site.sign(SignatureForm::Bundle, Keyless::default()).run("download --update").ok();
        site.red_with("--store store", "exactly one `matchOIDCIdentity`");
    }
}

#[test]
fn an_attestation_in_a_bundle_is_enough_for_flux() {
    let site = Signed::new();
    site.sign(SignatureForm::Bundle, Keyless::flawed(SignatureFlaw::Attestation));
    site.verifying(TEAM).run("preflight --store store").ok();
}

#[test]
fn a_large_bundle_hides_the_sig_tag_too() {
    let site = Signed::new();
    let large =
        site.changed_bundle(|bundle| bundle["dsseEnvelope"]["payload"] = "ICAg".repeat(100_000).into());
    site.sign(SignatureForm::Tag, Keyless::default()).refer(large);
    site.verifying(TEAM).red_with("--store store", "no keyless signature");
}

#[test]
fn a_signature_where_flux_does_not_look_is_red() {
    let payload = |site: &Signed| site.sigstore.sign(&site.addons, SignatureForm::Tag, Keyless::default());
    let old_bundle = |site: &Signed| {
        site.changed_bundle(|bundle| {
            bundle["mediaType"] = "application/vnd.dev.sigstore.bundle+json;version=0.2".into();
        })
    };
    let makers: [fn(&Signed) -> Image; 2] = [payload, old_bundle];
    for make in makers {
        let site = Signed::new();
        site.refer(make(&site)).verifying(TEAM).red_with("--store store", "a form that this Flux reads");
    }
}

#[test]
fn a_key_needs_a_bundle_of_a_key_and_a_flux_that_reads_it() {
    let site = Signed::new();
    site.sign(SignatureForm::Tag, Keyless::default()).sign(SignatureForm::Bundle, Keyless::default());
    site.verifying(KEY).red_with("--store store", "only keyless Sigstore bundles");
    site.install("v1.7.4").verifying(KEY).run("preflight --store store").ok();

    let site = Signed::new();
    site.refer(site.changed_bundle(|bundle| bundle["verificationMaterial"] = json!({"publicKey": {}})));
    site.install("v1.8.0").verifying(KEY).run("preflight --store store").ok();
    site.install("v1.7.4").verifying(KEY).red_with("--store store", "a form that this Flux reads");
}

#[test]
fn a_root_that_flux_cannot_use_is_red() {
    for (old, new, words) in
        [("+json;version=0.1", ".v0.2+json", "`mediaType`"), ("https://log.example", "", "`baseUrl`")]
    {
        let site = Signed::new();
        site.write("trust/root.json", site.sigstore.trusted_root().replace(old, new));
        site.sign(SignatureForm::Tag, Keyless::default()).verifying(TEAM).red_with("--store store", words);
    }
}

#[test]
fn a_bundle_hides_the_sig_tag() {
    let site = Signed::new();
    let stranger = Keyless { identity: "mallory@example.com", ..Keyless::default() };
    site.sign(SignatureForm::Tag, Keyless::default()).sign(SignatureForm::Bundle, stranger);
    site.verifying(TEAM).red_with("--store store", "verify of OCIRepository apps/addons: never-ready");
}

#[test]
fn the_built_in_root_is_the_default_and_its_pin_outlasts_a_newer_one() {
    let site = Signed::new();
    site.sign(SignatureForm::Tag, Keyless::default()).verifying(TEAM);
    let own_lock = site.read(LOCK);
    site.use_built_in_root();
    site.red_with("--store store", &format!("{BUILT_IN}: not-stored"));
    site.run("download").ok();
    site.red_with("--store store", "no keyless signature");
    assert!(site.read(LOCK).contains(BUILT_IN) && !site.read(LOCK).contains(OWN));

    // This is the lock of a stowage that had our own root built in.
    site.write(LOCK, own_lock.replace(OWN, BUILT_IN));
    let pinned = digest(site.sigstore.trusted_root());
    site.run("download --locked").ok();
    site.run("preflight --store store").ok();
    site.run("download --store empty").exits(1).says("--update trusted_root.json");
    site.run("download --update app").ok();
    assert!(site.read(LOCK).contains(&pinned));
    site.run("download --update trusted_root.json").ok();
    assert!(!site.read(LOCK).contains(&pinned));
}

#[test]
fn an_edited_root_is_red_until_the_next_download() {
    let site = Signed::new();
    site.sign(SignatureForm::Bundle, Keyless::default()).verifying(TEAM);
    let root = site.sigstore.trusted_root();
    site.write("trust/root.json", format!("\u{feff}{}", root.replace('\n', "\r\n")));
    site.run("preflight --store store").ok();

    site.write("trust/root.json", format!("{root}\n"));
    site.red_with("--store store", &format!("{OWN}: digest-mismatch"));
    site.run("download --locked").exits(1);
    site.run("download").ok();
    site.run("preflight --store store").ok();
    assert_eq!(site.configured("store").1[0]["stringData"]["trusted_root.json"], format!("{root}\n"));
}

#[test]
fn a_root_at_a_url_is_pinned() {
    let site = Signed::new();
    let url = site.upstream.put("/root.json", site.sigstore.trusted_root());
    site.write("requirements/root.yml", format!("trusted_root: {url}\n"));
    site.sign(SignatureForm::Bundle, Keyless::default()).verifying(TEAM);
    site.upstream.put("/root.json", Sigstore::new().trusted_root());
    site.run("download").ok();
    site.run("preflight --store store").ok();
    site.run("download --store empty").exits(1).says("is not the pinned one");
    site.run("download --update root.json").ok();
    site.red_with("--store store", "no keyless signature");
}

#[test]
fn a_root_that_cannot_be_used_is_refused_with_its_line() {
    let site = Signed::new();
    site.put("fleet/source.yaml", &source(TEAM));
    site.write("trust/other.json", Sigstore::new().trusted_root())
        .write("trust/tuf.json", "{\"signed\": {}}");
    for value in ["../trust/none.json", "../trust/tuf.json", "' '", "../trust/other.json"] {
        site.write("requirements/second.yml", format!("# Ours.\ntrusted_root: {value}\n"));
        site.run("download").exits(2).says("second.yml:2");
    }
}

#[test]
fn a_key_or_a_secret_of_the_users_own_is_not_patched() {
    for verify in ["secretRef: {name: keys}", "trustedRootSecretRef: {name: mine}"] {
        let site = Signed::new();
        site.verifying(verify).red_with("--store store", "has no cosign signature");
        site.sign(SignatureForm::Tag, Keyless::default()).run("download --update").ok();
        site.run("preflight --store store").ok();
        let (patches, secrets) = site.configured("store");
        assert!(patches[0]["patch"]["spec"].get("verify").is_none() && secrets.is_empty(), "{verify}");
        site.verifying("provider: notation, secretRef: {name: policy}");
        site.red_with("--store store", "has no Notation signature");
    }
}

#[test]
fn only_the_resource_that_is_keyless_now_is_patched() {
    let site = Signed::new();
    site.sign(SignatureForm::Tag, Keyless::default());
    let unverified = source("").replace(", verify: {}", "");
    site.put("fleet/other.yaml", &unverified.replace("namespace: apps", "namespace: open"));
    site.verifying(TEAM);
    let verifying = || {
        let (mut patches, _) = site.configured("store");
        patches.retain(|patch| patch["patch"]["spec"].get("verify").is_some());
        Vec::from_iter(patches.iter().map(|patch| patch["target"]["namespace"].clone()))
    };
    assert_eq!(verifying(), ["apps"]);
    site.put("fleet/source.yaml", &unverified).run("download --component app").ok();
    assert!(verifying().is_empty());
}

#[test]
fn what_cannot_take_a_root_is_red_with_no_store() {
    let site = Signed::new();
    site.upstream.push("charts/web:1.0.0", &oci_chart("web", "1.0.0"));
    let chart = |url: &str, verify: &str| {
        let spec = format!(
            "chart: web, version: 1.0.0, sourceRef: {{kind: HelmRepository, name: r}}, verify: {{{verify}}}"
        );
        flux("HelmRepository", "r", &format!("url: {url}")) + &flux("HelmChart", "web", &spec)
    };
    for (resources, words) in [
        (chart("oci://HOST/charts", "provider: cosign"), "for a HelmChart Flux can only fetch"),
        (chart("URL/stable", "secretRef: {name: keys}"), "from an HTTP repository"),
        (source(TEAM).replace("io/v1", "io/v1beta2"), "its `apiVersion` has no field"),
        (source("provider: notation"), "cannot use its `provider`"),
        (source("matchOIDCIdentity: [{issuer: '*', subject: a}]"), "is not a regular expression"),
    ] {
        site.put("fleet/source.yaml", &resources).run("download").ok();
        site.red_with("", words);
    }
}

#[test]
fn a_flux_that_is_too_old_for_a_root_is_red() {
    let site = Signed::new();
    site.sign(SignatureForm::Tag, Keyless::default());
    site.install("v1.8.5").verifying(TEAM).red_with("--store store", "source-controller 1.8.5");
    site.install("v1.9.0").verifying(TEAM).run("preflight --store store").ok();
}

#[test]
fn a_keyless_source_is_red_while_the_version_of_flux_is_unknown() {
    let site = Signed::new();
    std::fs::remove_file(site.path("fleet/flux.yaml")).unwrap();
    site.sign(SignatureForm::Tag, Keyless::default()).verifying(TEAM);
    site.red_with("--store store", "which Flux is installed");
}

#[test]
fn a_lock_that_does_not_say_how_a_source_is_verified_is_not_believed() {
    let site = Signed::new();
    site.verifying(TEAM);
    let mut lock: Value = serde_saphyr::from_str(&site.read(LOCK)).unwrap();
    for deployment in lock["deployments"].as_object_mut().unwrap().values_mut() {
        deployment["steps"][0]["needs"][0].as_object_mut().unwrap().remove("verify").unwrap();
    }
    site.write(LOCK, lock.to_string());
    site.red_with("--store store", "has no cosign signature");
}

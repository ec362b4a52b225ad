//! `push` never takes a platform away from a tag in the registry.

use serde_json::{Value, json};

use super::fixture::Site;
use super::registry::Registry;
use crate::support::{Image, Reply, Request, Run, digest};

/// A store with a new build of `app:1`, and a registry to push it to.
struct Scene {
    site: Site,
    registry: Registry,
}

impl Scene {
    /// The registry's tag has `live`, and the store has `new` for the architectures in `arches`.
    fn new(live: &Image, new: &Image, arches: &str) -> Self {
        let scene = Self::download(Registry::start(true), new, arches, false);
        scene.registry.seed("app", "1", live);
        scene
    }

    /// Like [`Scene::new`] with `keep_digest`, and a registry that takes an index without its children.
    fn keeping_digest(live: &Image, new: &Image, arches: &str) -> Self {
        let scene = Self::download(Registry::start(false), new, arches, true);
        scene.registry.seed("app", "1", live);
        scene
    }

    fn download(registry: Registry, new: &Image, arches: &str, keep_digest: bool) -> Self {
        let site = Site::new();
        let name = site.upstream.push("app:1", new);
        site.list("images", &[&format!("{{ref: '{name}', keep_digest: {keep_digest}}}")]);
        site.run(&format!("download --store new --arch {arches}")).ok();
        Self { site, registry }
    }

    fn push(&self, flags: &str) -> Run {
        self.registry.push(&self.site, &format!(" --store new --name-style short --retries 0 {flags}"))
    }

    fn index(&self) -> Value {
        serde_json::from_slice(&self.registry.manifest("app", "1").unwrap()).unwrap()
    }

    #[track_caller]
    fn assert_nothing_was_written(&self) {
        for request in self.registry.server.requests("") {
            assert!(["GET", "HEAD"].contains(&&*request.method), "{} {}", request.method, request.path);
        }
    }

    /// A push gives the tag an index of `builds`, and names `older`. A dry run says the same beforehand,
    /// and a second push changes nothing. Returns what the report says of the image.
    #[track_caller]
    fn assert_tag_gets(&self, builds: &[&Image], older: &[&str]) -> Value {
        self.registry.server.forget_requests();
        let foretold = self.push("--dry-run --json").ok().json();
        self.assert_nothing_was_written();

        let report = self.push("--json").ok().json();
        assert_eq!(foretold["pushed"], report["pushed"]);
        let pushed = &report["pushed"][0];
        assert_eq!(pushed["older_platforms"], json!(older));
        assert_eq!(pushed["digest"], self.registry.digest("app", "1").unwrap());
        let expected: Vec<String> = builds.iter().map(|build| build.digest()).collect();
        assert_eq!(self.registry.builds("app", "1"), expected);

        self.registry.server.forget_requests();
        let again = self.push("").ok().says("1 up to date");
        self.assert_nothing_was_written();
        if older.is_empty() {
            again.never_says("old build");
        } else {
            again.says(&format!("keeps its old build for {},", older.join(", ")));
        }
        pushed.clone()
    }

    /// A dry run and a push both fail with these words, and leave the tag as it is.
    #[track_caller]
    fn assert_refused(&self, words: &[&str]) {
        let before = self.registry.digest("app", "1");
        for flags in ["--dry-run", ""] {
            let mut run = self.push(flags).exits(1);
            for word in words {
                run = run.says(word);
            }
        }
        assert_eq!(self.registry.digest("app", "1"), before);
    }
}

fn old(platform: &str) -> Image {
    Image::single(platform, "old")
}

fn new(platform: &str) -> Image {
    Image::single(platform, "new")
}

fn old_pair() -> Image {
    Image::multi(&["amd64", "arm64"], "old")
}

fn new_pair() -> Image {
    Image::multi(&["amd64", "arm64"], "new")
}

#[test]
fn one_architecture_of_a_new_build_leaves_the_other_until_it_is_pushed_too() {
    let scene = Scene::new(&old_pair(), &new_pair(), "arm64");
    let pushed = scene.assert_tag_gets(&[&old("amd64"), &new("arm64")], &["amd64"]);
    assert_eq!(pushed["trimmed_from"], new_pair().digest());

    scene.site.run("download --store new --arch amd64").ok();
    scene.push("--arch amd64").ok().never_says("warning");
    assert_eq!(scene.registry.digest("app", "1"), Some(new_pair().digest()));
}

#[test]
fn two_single_manifests_become_an_index() {
    let scene = Scene::new(&old("amd64"), &new("arm64"), "arm64");
    scene.assert_tag_gets(&[&old("amd64"), &new("arm64")], &["amd64"]);
    assert_eq!(scene.index()["manifests"][0]["platform"], old("amd64").platform);
    assert_eq!(scene.index()["manifests"][1]["platform"], new("arm64").platform);
}

#[test]
fn a_single_manifest_replaces_only_its_own_platform_in_a_docker_list() {
    let scene = Scene::new(&old_pair().docker(), &new("arm64").docker(), "arm64");
    scene.assert_tag_gets(&[&old("amd64").docker(), &new("arm64").docker()], &["amd64"]);
    assert_eq!(scene.index()["mediaType"], old_pair().docker().media_type);
}

#[test]
fn a_complete_index_with_fewer_platforms_leaves_the_rest_known_or_not() {
    let live = Image::multi(&["amd64", "arm64", "386", "s390x", "windows:amd64", "arm/v6"], "old");
    let scene = Scene::new(&live, &new_pair(), "amd64,arm64");
    let pushed = scene.assert_tag_gets(
        &[&new("amd64"), &new("arm64"), &old("386"), &old("s390x"), &old("windows:amd64"), &old("arm/v6")],
        &["linux/386", "linux/arm/v6", "s390x", "windows/amd64"],
    );
    assert_eq!(pushed["trimmed_from"], Value::Null);
}

#[test]
fn each_windows_release_is_a_platform_and_its_patch_level_is_not() {
    let windows = |version: &str| {
        let mut image = Image::single("windows:amd64", version);
        image.platform["os.version"] = version.into();
        image
    };
    let live = Image::index(vec![windows("10.0.17763.1"), windows("10.0.20348.1")]);
    let scene = Scene::new(&live, &Image::index(vec![new("amd64"), windows("10.0.20348.2")]), "all");
    scene.assert_tag_gets(
        &[&new("amd64"), &windows("10.0.17763.1"), &windows("10.0.20348.2")],
        &["windows/amd64:10.0.17763"],
    );
}

#[test]
fn arm64_is_one_platform_with_and_without_its_variant() {
    for (live, pushed) in [("arm64/v8", "arm64"), ("arm64", "arm64/v8")] {
        let scene = Scene::new(&Image::multi(&[live], "old"), &new(pushed), "arm64");
        scene.push("").ok().never_says("warning");
        assert_eq!(scene.registry.digest("app", "1"), Some(new(pushed).digest()));
    }
}

#[test]
fn nested_indexes_are_followed_and_a_config_names_a_platform_that_the_index_does_not() {
    let unlabelled = Image { platform: Value::Null, ..old("s390x") };
    let live = Image::index(vec![Image::index(vec![old_pair()]), unlabelled]);
    let scene = Scene::new(&live, &Image::index(vec![new_pair()]), "arm64");
    scene.assert_tag_gets(&[&old("amd64"), &new("arm64"), &old("s390x")], &["amd64", "s390x"]);
}

#[test]
fn an_attestation_stays_or_goes_with_its_build() {
    let attestation = |arch: &str| Image::single("unknown:unknown", arch);
    let mut live = Image::index(vec![old("amd64"), old("arm64"), attestation("amd64"), attestation("arm64")]);
    for (position, arch) in [(2, "amd64"), (3, "arm64")] {
        live.json["manifests"][position]["annotations"] = json!({
            "vnd.docker.reference.type": "attestation-manifest",
            "vnd.docker.reference.digest": old(arch).digest(),
        });
    }
    let scene = Scene::new(&live, &new_pair(), "arm64");
    scene.assert_tag_gets(&[&old("amd64"), &new("arm64"), &attestation("amd64")], &["amd64"]);
    assert_eq!(scene.index()["manifests"][2], live.json["manifests"][2]);
}

#[test]
fn a_platform_that_cannot_be_pulled_is_not_carried_over_and_is_no_loss() {
    let amd64 = old("amd64");
    for gone in [amd64.digest(), digest(&amd64.blobs[0]), amd64.layer()] {
        let scene = Scene::new(&old_pair(), &new_pair(), "arm64");
        scene.registry.delete(&gone);
        scene.assert_tag_gets(&[&new("arm64")], &[]);

        let scene = Scene::keeping_digest(&old_pair(), &new_pair(), "arm64");
        scene.registry.delete(&gone);
        scene.push("").ok();
        assert_eq!(scene.registry.digest("app", "1"), Some(new_pair().digest()));
    }
}

#[test]
fn upstreams_index_that_has_lost_one_child_keeps_the_others() {
    let wide = Image::multi(&["amd64", "arm64", "s390x"], "new");
    let scene = Scene::new(&wide, &wide, "arm64");
    scene.registry.delete(&new("s390x").digest());
    scene.assert_tag_gets(&[&new("amd64"), &new("arm64")], &[]);
}

#[test]
fn a_new_manifest_without_its_layers_does_not_replace_an_old_build() {
    let scene = Scene::new(&old_pair(), &new_pair(), "arm64");
    scene.registry.seed("app", "other", &new("amd64"));
    scene.registry.delete(&new("amd64").layer());
    scene.assert_tag_gets(&[&old("amd64"), &new("arm64")], &["amd64"]);
}

#[test]
fn a_digest_that_must_be_kept_fails_until_the_registry_has_every_platform() {
    let scene = Scene::keeping_digest(&old_pair(), &new_pair(), "arm64");
    let words = ["would take amd64 away", "--arch all", &new_pair().digest()];
    scene.assert_refused(&words);

    scene.registry.seed("app", "other", &new("amd64"));
    scene.registry.delete(&new("amd64").layer());
    scene.assert_refused(&words);

    scene.registry.seed("app", "other", &new("amd64"));
    scene.assert_tag_gets(&[&new("amd64"), &new("arm64")], &[]);
    assert_eq!(scene.registry.digest("app", "1"), Some(new_pair().digest()));
}

#[test]
fn a_digest_that_must_be_kept_fails_if_upstream_has_dropped_a_platform() {
    for build in [new("arm64"), Image::multi(&["arm64"], "new")] {
        let scene = Scene::keeping_digest(&old_pair(), &build, "arm64");
        scene.assert_refused(&["would take amd64 away", "this build has no amd64", "delete the tag"]);
    }
}

#[test]
fn a_tag_that_cannot_be_read_is_not_replaced() {
    let scene = Scene::new(&old_pair(), &new_pair(), "arm64");
    let assert_left = |live: &Image, path: &str, spoil: Box<dyn Fn(Reply) -> Reply + Send + Sync>| {
        let registry = Registry::start(true);
        registry.seed("app", "1", live);
        let only_reads =
            move |request: &Request, reply| if request.method == "PUT" { reply } else { spoil(reply) };
        registry.server.spoil(path, only_reads);
        for flags in ["--dry-run", ""] {
            let run =
                registry.push(&scene.site, &format!(" --store new --name-style short --retries 0 {flags}"));
            run.exits(1).says("cannot tell which platforms");
            assert_eq!(registry.digest("app", "1"), Some(live.digest()), "{path}");
        }
    };
    let amd64 = old("amd64");
    let config = digest(&amd64.blobs[0]);
    for status in [400, 401, 403, 500] {
        let refuse = move |_| Reply::error(status, "DENIED", "no");
        for path in ["/manifests/1", &old_pair().digest(), &amd64.digest(), &amd64.layer()] {
            assert_left(&old_pair(), path, Box::new(refuse));
        }
        assert_left(&amd64, &config, Box::new(refuse));
    }
    for path in [old_pair().digest(), amd64.digest()] {
        assert_left(&old_pair(), &path, Box::new(|_| Reply::new(200, new("amd64").raw())));
    }
    assert_left(&amd64, &config, Box::new(Reply::flipped));
}

#[test]
fn a_first_push_works_where_a_repository_that_does_not_exist_is_denied() {
    let scene = Scene::download(Registry::start(true), &new_pair(), "amd64,arm64", false);
    let content = scene.registry.content.clone();
    scene.registry.server.spoil("/v2/app/", move |request, reply| {
        let is_read = ["GET", "HEAD"].contains(&&*request.method);
        if is_read && content.lock().unwrap().is_empty() { Reply::error(403, "DENIED", "no") } else { reply }
    });
    scene.assert_tag_gets(&[&new("amd64"), &new("arm64")], &[]);
}

#[test]
fn a_chart_does_not_replace_an_image() {
    let site = Site::new();
    let registry = Registry::start(true);
    registry.seed("charts/demo", "1.0.0", &old_pair());
    registry.push(&site, "").exits(1).says("is an image for amd64, arm64").says("1 failed");
    assert_eq!(registry.digest("charts/demo", "1.0.0"), Some(old_pair().digest()));
}

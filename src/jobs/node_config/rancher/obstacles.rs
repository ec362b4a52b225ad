//! Refuses the settings of a k3s or RKE2 node under which it would not get its images from the server.
//!
//! None of them can be mended without changing what the node's owner chose.

use std::path::Path;

use super::settings::{Setting, Settings, origin, refusal};
use super::{Mirror, NO_FALLBACK};
use crate::discover::rancher::{Distribution, NO_CNI};
use crate::jobs::node_config::hook;
use crate::jobs::node_config::own::files;
use crate::model::reference::Reference;
use crate::util::error::Result;

/// The settings that name one image. k3s has only the first.
const IMAGE_KEYS: [&str; 8] = [
    "pause-image",
    "runtime-image",
    "etcd-image",
    "kube-apiserver-image",
    "kube-controller-manager-image",
    "kube-proxy-image",
    "kube-scheduler-image",
    "cloud-controller-manager-image",
];
/// The templates for containerd's configuration. The first that exists is used.
const TEMPLATES: [&str; 2] = ["config-v3.toml.tmpl", "config.toml.tmpl"];

pub fn check(mirror: &Mirror, settings: &Settings, root: &Path, notes: &mut Vec<String>) -> Result<()> {
    if let Some(setting) = settings.switch(NO_FALLBACK).filter(|setting| setting.is_off()) {
        return Err(setting.refuse("is off, so a miss would go on to the upstream registry", "remove it"));
    }
    check_default_registry(mirror, settings)?;
    check_images(mirror, settings)?;
    if mirror.distribution == Distribution::Rke2 {
        check_addons(mirror, settings)?;
    }
    if settings.switch("embedded-registry").is_some_and(|setting| !setting.is_off()) {
        notes.push("with `embedded-registry`, nodes ask each other before the server, and share the images of every registry under `mirrors`".into());
    }
    let docker = settings.switch("docker").filter(|setting| !setting.is_off());
    let runtime =
        docker.or(settings.get("container-runtime-endpoint")).or(settings.get("image-service-endpoint"));
    match runtime {
        Some(_) if mirror.sets_up_runtime => Ok(()),
        Some(setting) => Err(setting.refuse(
            "chooses a runtime that does not read registries.yaml",
            "add that runtime to --for: containerd, crio or docker",
        )),
        None => check_containerd(mirror, settings, root),
    }
}

/// Whether a pull of `name` finds an image on the server. Any name on the server's own host counts, since an
/// image may have been pushed there.
fn is_served(mirror: &Mirror, name: &str) -> bool {
    let Ok(image) = name.parse::<Reference>() else { return false };
    image.registry == mirror.host || mirror.images.iter().any(|held| held.name() == image.name())
}

/// `system-default-registry` takes the place of docker.io in the names of the release's images.
fn check_default_registry(mirror: &Mirror, settings: &Settings) -> Result<()> {
    let Some(setting) = settings.get("system-default-registry") else { return Ok(()) };
    let prefix = setting.value().trim_end_matches('/');
    let lacking = match &mirror.release {
        Some(release) => {
            let mut renamed =
                release.images().map(|name| format!("{prefix}/{}", name.trim_start_matches("docker.io/")));
            renamed.find(|name| !is_served(mirror, name))
        }
        None => {
            let start = format!("{prefix}/rancher/");
            let has_some = mirror.images.iter().any(|held| held.name().starts_with(&start));
            (!has_some && !is_served(mirror, &format!("{start}image"))).then(|| format!("{start}…"))
        }
    };
    lacking.map_or(Ok(()), |name| {
        let way_out = format!("remove it, or set it to {}", mirror.host);
        Err(setting.refuse(&format!("makes nodes pull {name}, which the server lacks"), &way_out))
    })
}

fn check_images(mirror: &Mirror, settings: &Settings) -> Result<()> {
    let is_k3s = mirror.distribution == Distribution::K3s;
    let keys = if is_k3s { &IMAGE_KEYS[..1] } else { &IMAGE_KEYS[..] };
    // k3s puts the default registry before any pause image that does not start with it.
    let prefix = settings.get("system-default-registry").filter(|_| is_k3s).map(Setting::value);
    for setting in keys.iter().filter_map(|key| settings.get(key)) {
        let name = match prefix.filter(|prefix| !setting.value().starts_with(prefix)) {
            Some(prefix) => format!("{prefix}/{}", setting.value()),
            None => setting.value().to_owned(),
        };
        if !is_served(mirror, &name) {
            let why = format!("makes this node pull {name}, which the server lacks");
            return Err(setting.refuse(&why, "list that image, or remove the setting"));
        }
    }
    Ok(())
}

/// The CNIs, ingress controllers and cloud providers of RKE2 have image lists of their own.
fn check_addons(mirror: &Mirror, settings: &Settings) -> Result<()> {
    let Some(held) = &mirror.release else { return Ok(()) };
    let has_image = |word: &str| held.images().any(|name| name.contains(word));
    for key in ["cni", "ingress-controller", "cloud-provider-name"] {
        let Some(setting) = settings.get(key) else { continue };
        for value in setting.values.iter().flat_map(|value| value.split(',')).map(str::trim) {
            let (list, is_held) = match (key, value) {
                ("cni", NO_CNI) => continue,
                ("cni", _) | (_, "harvester") => (value, held.has_list(value)),
                (_, "rancher-vsphere") => ("vsphere", held.has_list("vsphere")),
                // Which of these two is in the core list depends on the release.
                (_, "traefik") => (value, has_image("traefik")),
                (_, "ingress-nginx") => (value, has_image("nginx-ingress")),
                _ => continue,
            };
            if !is_held {
                let why = format!("chooses {value}, whose images the server lacks for {}", held.release);
                let list_key = if key == "cni" { "cni" } else { "addons" };
                return Err(
                    setting.refuse(&why, &format!("add {list} to `{list_key}:` under `rke2:` in the list"))
                );
            }
        }
    }
    Ok(())
}

/// Checks the files from which the embedded containerd is set up.
fn check_containerd(mirror: &Mirror, settings: &Settings, root: &Path) -> Result<()> {
    let data = match settings.get("data-dir") {
        Some(setting) => setting.path()?.trim_end_matches('/').to_owned(),
        None => format!("/var/lib/rancher/{}", mirror.distribution),
    };
    let folder = format!("{data}/agent/etc/containerd");
    let mut template_name = TEMPLATES[0];
    for name in TEMPLATES {
        let path = format!("{folder}/{name}");
        if let Some(template) = hook::read(root, &path)? {
            if let Some(fault) = template_fault(&template, &folder, mirror.has_login) {
                let way_out = "start the template with {{ template \"base\" . }}, and keep registries in registries.yaml";
                return Err(refusal(origin(root, &path, 0), fault, way_out));
            }
            template_name = name;
            break;
        }
    }
    check_drop_ins(root, &folder, &template_name.replace(".tmpl", ".d"))?;
    // At its next start, the distribution deletes the folder of each registry that has a mirror.
    for registry in mirror.registries["mirrors"].as_object().into_iter().flat_map(|mirrors| mirrors.keys()) {
        let hosts_folder = format!("{folder}/certs.d/{}", registry.replace('*', "_default"));
        let hosts = hook::read(root, &format!("{hosts_folder}/hosts.toml"))?;
        if hosts.is_some_and(|hosts| hosts.starts_with("# File generated by ")) {
            continue;
        }
        if let Some(path) = files::entries(root, &hosts_folder)?.pop() {
            let message =
                format!("{} would delete this file to write our mirror for {registry}", mirror.distribution);
            return Err(refusal(origin(root, &path, 0), &message, "move its settings to registries.yaml"));
        }
    }
    Ok(())
}

/// Checks the files that the embedded containerd imports from the folder `name` in `folder`.
fn check_drop_ins(root: &Path, folder: &str, name: &str) -> Result<()> {
    let own_folder = format!("{folder}/certs.d");
    for path in files::list(root, &format!("{folder}/{name}"))?.iter().filter(|path| path.ends_with(".toml"))
    {
        let settings = files::toml(root, path)?;
        for plugin in ["io.containerd.cri.v1.images", "io.containerd.grpc.v1.cri"] {
            let registry = &settings["plugins"][plugin]["registry"];
            let config_path = registry["config_path"].as_str();
            let key = if config_path.is_some_and(|given| given.trim_end_matches('/') != own_folder) {
                "config_path"
            } else if registry["mirrors"].as_object().is_some_and(|mirrors| !mirrors.is_empty()) {
                "mirrors"
            } else {
                continue;
            };
            let message = format!("`registry.{key}` cancels the mirrors of registries.yaml");
            let way_out = "remove it, and keep registries in registries.yaml";
            return Err(refusal(origin(root, path, 0), &message, way_out));
        }
    }
    Ok(())
}

/// Why a template of the node's own would keep `registries.yaml` from having its effect.
fn template_fault(template: &str, folder: &str, has_login: bool) -> Option<&'static str> {
    let lines = Vec::from_iter(template.lines().filter(|line| !line.trim_start().starts_with('#')));
    let has = |text: &str| lines.iter().any(|line| line.contains(text));
    let own_folder = format!("{folder}/certs.d");
    let is_right_path = |line: &&str| {
        line.contains("config_path") && (line.contains(".Containerd.Registry") || line.contains(&own_folder))
    };
    if has("registry.mirrors") {
        Some("containerd does not take `registry.mirrors` together with the mirrors of registries.yaml")
    } else if has("template \"base\"") {
        None
    } else if !lines.iter().any(is_right_path) {
        Some("this template has no `config_path` that leads to the mirrors of registries.yaml")
    } else if has_login && !has(".PrivateRegistryConfig") {
        Some("this template leaves out `registry.configs`, and so the login of registries.yaml")
    } else {
        None
    }
}

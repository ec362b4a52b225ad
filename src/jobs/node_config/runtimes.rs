//! containerd, CRI-O, Podman and Docker.

use serde_json::json;

use super::{Setup, Site, quoted};
use crate::model::reference::{DOCKER_HUB, host_segment};

const CA: &str = "stowage-ca.crt";

pub fn containerd(site: &Site, setup: &mut Setup) {
    const FOLDER: &str = "/etc/containerd/certs.d";
    setup.trust(format!("{FOLDER}/{CA}"), site.ca.as_ref());
    let url = quoted(&site.url);
    let hosts = |capabilities: &str| {
        let ca = if site.ca.is_some() { format!("ca = \"../{CA}\"\n") } else { String::new() };
        let header = site.basic().map(|basic| format!("\n[header]\nauthorization = \"Basic {basic}\"\n"));
        // As the `server`, and not one more host, we are the last resort: a miss fails at once, and
        // does not hang on the way to the internet. containerd 1.x insists on the empty table.
        format!(
            "server = {url}\ncapabilities = [{capabilities}]\n{ca}{}\n[host]\n",
            header.unwrap_or_default()
        )
    };
    let secret = site.basic().is_some();
    let fallback = site.options.all_registries.then(|| "_default".to_owned());
    for registry in site.registries().into_iter().chain(fallback) {
        setup.config(format!("{FOLDER}/{registry}/hosts.toml"), &hosts(r#""pull", "resolve""#), secret);
    }
    setup.config(
        format!("{FOLDER}/{}/hosts.toml", site.host),
        &hosts(r#""pull", "resolve", "push""#),
        secret,
    );
    setup.notes.push(format!(
        "containerd reads these once its config.toml has config_path = \"{FOLDER}\" in the CRI plugin's \
         registry table; give ctr --hosts-dir {FOLDER}"
    ));
}

/// What Podman, CRI-O, Buildah and skopeo share.
fn containers(site: &Site, setup: &mut Setup) {
    let insecure = if site.plain_http { "insecure = true\n" } else { "" };
    let entry = |prefix: &str, location: &str| {
        format!("\n[[registry]]\nprefix = {}\nlocation = {}\n{insecure}", quoted(prefix), quoted(location))
    };
    // A location takes upstream's place, where a mirror would fall back to it.
    let upstreams = site.registries().into_iter();
    let upstreams =
        upstreams.map(|registry| entry(&registry, &format!("{}/{}", site.host, host_segment(&registry))));
    let text: String = upstreams.chain([entry(&site.host, &site.host)]).collect();
    setup.config("/etc/containers/registries.conf.d/50-stowage.conf", &text, false);
    setup.trust(format!("/etc/containers/certs.d/{}/{CA}", site.host), site.ca.as_ref());
}

/// The password, in the form of Docker's `config.json`.
pub fn sign_in(site: &Site, setup: &mut Setup, path: &str) {
    if let Some(basic) = site.basic() {
        setup.settings(path, json!({"auths": {&site.host: {"auth": basic}}}), true);
    }
}

pub fn podman(site: &Site, setup: &mut Setup) {
    containers(site, setup);
    sign_in(site, setup, "/root/.config/containers/auth.json");
    if site.basic().is_some() {
        setup.notes.push(format!("the password is root's; other users run `podman login {}`", site.host));
    }
}

pub fn crio(site: &Site, setup: &mut Setup) {
    const AUTH: &str = "/etc/crio/auth.json";
    containers(site, setup);
    sign_in(site, setup, AUTH);
    if site.basic().is_some() {
        let text = format!("[crio.image]\nglobal_auth_file = \"{AUTH}\"\n");
        setup.config("/etc/crio/crio.conf.d/50-stowage.conf", &text, false);
    }
    setup.notes.push("then run `systemctl restart crio`".into());
}

pub fn docker(site: &Site, setup: &mut Setup) {
    let mut daemon = json!({"registry-mirrors": [site.url]});
    if site.plain_http {
        daemon["insecure-registries"] = json!([site.host]);
    }
    setup.settings("/etc/docker/daemon.json", daemon, false);
    setup.trust(format!("/etc/docker/certs.d/{}/{CA}", site.host), site.ca.as_ref());
    sign_in(site, setup, "/root/.docker/config.json");

    let mut others = site.registries();
    // Docker sends a mirror no password of the mirror's own.
    let why = if site.basic().is_some() {
        ", and not with a password; unless the server has --anonymous-read, that needs its name here too"
    } else {
        others.remove(DOCKER_HUB);
        ""
    };
    let names = others
        .iter()
        .map(|registry| format!("\n  {registry}/NAME as {}/{}/NAME", site.host, host_segment(registry)));
    let pull = if others.is_empty() { "" } else { ". Pull" };
    setup.notes.push(format!("Docker can mirror only docker.io{why}{pull}{}", String::from_iter(names)));
    setup.notes.push("then run `systemctl restart docker`".into());
}

//! Plans the `node-config` files for the container runtimes CRI-O, Podman and Docker.

use serde_json::json;

use super::{Setup, Site, quoted};
use crate::model::reference::{DOCKER_HUB, host_segment};

pub const CA: &str = "stowage-ca.crt";

/// Adds the registry settings that Podman, CRI-O, Buildah and skopeo share.
fn containers(site: &Site, setup: &mut Setup) {
    let insecure = if site.plain_http { "insecure = true\n" } else { "" };
    let entry = |prefix: &str, location: &str| {
        format!("\n[[registry]]\nprefix = {}\nlocation = {}\n{insecure}", quoted(prefix), quoted(location))
    };
    // Use a `location`, which replaces upstream. A `mirror` would fall back to it.
    let upstreams = site.registries().into_iter();
    let upstreams =
        upstreams.map(|registry| entry(&registry, &format!("{}/{}", site.host, host_segment(&registry))));
    let text: String = upstreams.chain([entry(&site.host, &site.host)]).collect();
    setup.config("/etc/containers/registries.conf.d/50-stowage.conf", &text, false);
    setup.trust(format!("/etc/containers/certs.d/{}/{CA}", site.host), site.ca.as_ref());
}

/// Adds the login to the file at `path`, in the format of Docker's `config.json`. With no login, it only
/// notes the file, so that a login for a former URL of the server is removed from it.
pub fn sign_in(site: &Site, setup: &mut Setup, path: &'static str) {
    match site.basic() {
        Some(basic) => setup.settings(path, json!({"auths": {&site.host: {"auth": basic}}}), true),
        None => setup.logins.push(path),
    }
}

pub fn podman(site: &Site, setup: &mut Setup) {
    containers(site, setup);
    sign_in(site, setup, "/root/.config/containers/auth.json");
    if site.basic().is_some() {
        setup.notes.push(format!("the password is root's; other users run `podman login {}`", site.host));
    }
}

/// Adds CRI-O's files to `setup`. `sandbox` is the pause image to use, if the store has one.
pub fn crio(site: &Site, sandbox: Option<String>, setup: &mut Setup) {
    const AUTH: &str = "/etc/crio/auth.json";
    containers(site, setup);
    sign_in(site, setup, AUTH);
    let auth =
        site.basic().map(|_| format!("global_auth_file = \"{AUTH}\"\npause_image_auth_file = \"{AUTH}\"\n"));
    let text = String::from_iter(
        sandbox.map(|image| format!("pause_image = {}\n", quoted(&image))).into_iter().chain(auth),
    );
    if !text.is_empty() {
        setup.config("/etc/crio/crio.conf.d/50-stowage.conf", &format!("[crio.image]\n{text}"), false);
    }
    setup.notes.push("then run `systemctl restart crio`".into());
}

/// Adds Docker's files to `setup`, with a note on the registries that Docker cannot mirror.
pub fn docker(site: &Site, setup: &mut Setup) {
    let mut daemon = json!({"registry-mirrors": [site.url]});
    if site.plain_http {
        daemon["insecure-registries"] = json!([site.host]);
    }
    setup.settings("/etc/docker/daemon.json", daemon, false);
    setup.trust(format!("/etc/docker/certs.d/{}/{CA}", site.host), site.ca.as_ref());
    sign_in(site, setup, "/root/.docker/config.json");

    // The registries whose images must be pulled by the server's name, since Docker will not mirror them.
    let mut others = site.registries();
    // Docker never signs in to a mirror with the mirror's own password.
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

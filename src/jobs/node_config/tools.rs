//! Plans the `node-config` files for the client tools Helm, pip, curl and git.
//!
//! Each function adds to `setup` the files that give its tool the server's address, and the CA and the login
//! if there are any. A file that holds the password is marked as secret, so that only its owner may read it.

use serde_json::json;

use super::facts::has_login;
use super::{Setup, Site, quoted, runtimes};
use crate::routes::description::{CURL_CONFIG, GIT_CONFIG, HELM_CA};

const CA: &str = "/etc/stowage/ca.crt";

/// Adds the server to root's Helm repositories. Helm keeps the login for `oci://` charts in a second file.
pub fn helm(site: &Site, setup: &mut Setup) {
    let mut entry = json!({"name": "stowage", "url": format!("{}/charts", site.url)});
    if site.ca.is_some() {
        entry["caFile"] = HELM_CA.into();
    }
    if let Some((user, password)) = &site.options.login {
        entry["username"] = user.as_str().into();
        entry["password"] = password.as_str().into();
    }
    setup.settings(
        "/root/.config/helm/repositories.yaml",
        json!({"repositories": [entry]}),
        site.basic().is_some(),
    );
    setup.trust(HELM_CA, site.ca.as_ref());
    runtimes::sign_in(site, setup, "/root/.config/helm/registry/config.json");
    let flag = match &site.ca {
        Some(_) => format!(", with --ca-file {HELM_CA}"),
        None if site.plain_http => ", with --plain-http".to_owned(),
        None => String::new(),
    };
    setup.notes.push(format!(
        "run `helm repo update stowage`; charts are then stowage/NAME, and also oci://{}/charts/NAME{flag}",
        site.host
    ));
}

/// Adds the settings of both pip and uv to `setup`.
pub fn pip(site: &Site, setup: &mut Setup) {
    let index = format!("{}/pypi/simple/", site.url_with_login());
    let secret = site.basic().is_some();
    // pip ignores an index on plain HTTP unless its host is trusted.
    let trust = match &site.ca {
        Some(_) => format!("cert = {CA}\n"),
        None if site.plain_http => format!("trusted-host = {}\n", site.host),
        None => String::new(),
    };
    setup.config(
        "/etc/pip.conf",
        &format!("[global]\nindex-url = {index}\n{trust}disable-pip-version-check = true\n"),
        secret,
    );
    setup.config(
        "/etc/uv/uv.toml",
        &format!("[[index]]\nurl = {}\ndefault = true\n", quoted(&index)),
        secret,
    );
    setup.trust(CA, site.ca.as_ref());
    setup.notes.extend(site.ca.is_some().then(|| format!("give uv SSL_CERT_FILE={CA}")));
}

/// Adds a file for `curl --config`. It is not curl's default file, so the login goes only where it is named.
pub fn curl(site: &Site, setup: &mut Setup) {
    let ca = site.ca.iter().map(|_| format!("cacert = {CA}\n"));
    // `serve --redirect` sends curl on to the bucket. No version of curl takes a `user` along to another host,
    // which old ones do with a `header`.
    let login = site
        .options
        .login
        .iter()
        .map(|(user, password)| format!("user = {}\n", quoted(&format!("{user}:{password}"))));
    let redirects = "location\nproto-redir = \"=http,https\"\n".to_owned();
    setup.config(CURL_CONFIG, &String::from_iter(ca.chain(login).chain([redirects])), site.basic().is_some());
    setup.trust(CA, site.ca.as_ref());
}

/// Adds a file for Git's configuration to include. The CA and the login apply only to the server's URLs.
/// Submodules and LFS servers that are named by an absolute URL are fetched from the server too.
pub fn git(site: &Site, setup: &mut Setup) {
    let ca = site.ca.iter().map(|_| format!("sslCAInfo = {CA}\n"));
    let login = site.basic().map(|basic| format!("extraHeader = \"Authorization: Basic {basic}\"\n"));
    let mut text = format!("[http \"{}/\"]\n{}", site.url, String::from_iter(ca.chain(login)));
    let mut is_secret = site.basic().is_some();
    for (start, mirror) in site.git_rewrites() {
        is_secret |= has_login(&start);
        text += &format!("[url \"{mirror}\"]\ninsteadOf = \"{start}\"\n");
        // The server takes no pushes, so they go where they did.
        text += &format!("[url \"{start}\"]\npushInsteadOf = \"{start}\"\n");
    }
    setup.config(GIT_CONFIG, &text, is_secret);
    setup.trust(CA, site.ca.as_ref());
    // Git stops at an included file that it may not read, so other users must not be sent to a secret one.
    let (clones, scope) = match is_secret {
        true => ("each of root's clones", "--global"),
        false => ("every clone", "--system"),
    };
    setup
        .notes
        .push(format!("for {clones} to use it, run `git config {scope} --add include.path {GIT_CONFIG}`"));
}

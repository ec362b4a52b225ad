//! Plans the `node-config` files for Flux and Argo CD: a Kustomize component that patches each source's URL
//! to point at the server, and the Secrets that go with it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::flux_roots::FluxRoots;
use super::{Setup, Site};
use crate::discover::gitops::Declared;
use crate::plan::reasons::{Pointer, Reasons};
use crate::routes::PATH;
use crate::util::error::{Error, Result};
use crate::util::wording::{join, some_of};
use crate::util::yaml::to_string;

/// The name of the Secret that has the CA and the password.
const SECRET: &str = "stowage-mirror";

/// Adds the component and the Secrets for Flux to `setup`.
pub fn flux(site: &Site, setup: &mut Setup) -> Result<()> {
    let mut patches = Vec::new();
    let mut namespaces = BTreeSet::new();
    let reasons = site.facts.reasons.clone();
    let roots = FluxRoots::read(site, &reasons.roots)?;
    for (target, pointers) in targets(reasons, &roots, "source.toolkit.fluxcd.io/", "Flux", setup)? {
        let [pointer] = &pointers[..] else {
            let urls = join(pointers.iter().map(|pointer| &pointer.declared.url));
            setup.notes.push(format!(
                "the {} {} has several URLs, so it is not patched: {urls}",
                target["kind"], target["name"]
            ));
            continue;
        };
        let Declared { api, kind, name, namespace, .. } = &pointer.declared;
        let named = json!({"name": SECRET});
        let is_git = kind == "GitRepository";
        // A null in the patch removes a setting that was meant for upstream. A GitRepository has no
        // `certSecretRef`, and takes its CA from the Secret in `secretRef`.
        let signs_in = site.options.login.is_some() || (is_git && site.ca.is_some());
        let secret =
            if pointer.in_registry { json!({"name": format!("{SECRET}-registry")}) } else { named.clone() };
        let mut spec =
            json!({"url": url(site, pointer), "secretRef": signs_in.then_some(secret), "provider": null});
        if !is_git {
            spec["certSecretRef"] = site.ca.as_ref().map(|_| named).into();
        }
        if kind != "HelmRepository" {
            spec["proxySecretRef"] = Value::Null;
            // The account has upstream's login, and a GitRepository may have one only beside a cloud provider.
            spec["serviceAccountName"] = Value::Null;
        }
        // It means plain HTTP, so upstream's value must not stay for a server with TLS.
        if pointer.in_registry {
            spec["insecure"] = site.plain_http.then_some(true).into();
        }
        if let Some(secret) = roots.patched.get(&pointer.declared) {
            spec["verify"] = json!({"trustedRootSecretRef": {"name": secret}});
        }
        let patch = json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec});
        patches.push(json!({"target": target, "patch": patch.to_string()}));
        namespaces.extend((!namespace.is_empty()).then(|| namespace.clone()));
    }
    component(setup, "flux", patches)?;
    let mut data = json!({});
    if let Some(ca) = &site.ca {
        data["ca.crt"] = ca.as_str().into();
    }
    let mut secrets = Vec::new();
    if let Some((user, password)) = &site.options.login {
        data["username"] = user.as_str().into();
        data["password"] = password.as_str().into();
        let config =
            json!({"auths": {&site.host: {"username": user, "password": password, "auth": site.basic()}}});
        let mut for_registry =
            secret(&format!("{SECRET}-registry"), json!({".dockerconfigjson": config.to_string()}));
        for_registry["type"] = "kubernetes.io/dockerconfigjson".into();
        secrets.push(for_registry);
    }
    if data != json!({}) {
        secrets.push(secret(SECRET, data));
    }
    for (name, text) in &roots.secrets {
        secrets.push(secret(name, json!({"trusted_root.json": text})));
    }
    if !roots.secrets.is_empty() {
        let names = join(roots.secrets.keys());
        setup.notes.push(format!("keyless `verify` takes Sigstore's trusted root from the Secret {names}, which needs Flux 2.9 or later"));
    }
    let among = if namespaces.is_empty() { String::new() } else { format!(", such as {}", join(namespaces)) };
    write_secrets(site, setup, "flux", &secrets, &format!("each namespace that has a source{among}"))?;
    Ok(())
}

/// Adds the component and the credential templates for Argo CD to `setup`.
pub fn argocd(site: &Site, setup: &mut Setup) -> Result<()> {
    let mut patches = Vec::new();
    // The ways in which sources in the registry are written: `true` with `oci://`, and `false` as a Helm
    // repository with no scheme. Each needs its own kind of credential template.
    let mut registries = BTreeSet::new();
    for (target, pointers) in
        targets(site.facts.reasons.clone(), &FluxRoots::default(), "argoproj.io/", "Argo CD", setup)?
    {
        let places = pointers
            .iter()
            .flat_map(|pointer| pointer.declared.paths.iter().map(move |path| (path, pointer)));
        let mut by_path = BTreeMap::new();
        let mut several = false;
        for (path, pointer) in places {
            several |= by_path.insert(path, pointer).is_some();
        }
        if several {
            setup.notes.push(format!(
                "the {} {} has several URLs in one place, so it is not patched",
                target["kind"], target["name"]
            ));
            continue;
        }
        // Test each URL before replacing it. If a list was reordered since, the build then fails instead of
        // patching the wrong item.
        let operations = by_path.into_iter().flat_map(|(path, pointer)| {
            [
                json!({"op": "test", "path": path, "value": pointer.declared.url}),
                json!({"op": "replace", "path": path, "value": url(site, pointer)}),
            ]
        });
        patches.push(json!({"target": target, "patch": Value::from_iter(operations).to_string()}));
        registries.extend(
            pointers
                .iter()
                .filter(|pointer| pointer.in_registry)
                .map(|pointer| pointer.declared.url.starts_with("oci://")),
        );
    }
    check_argocd_can_use(site, registries.contains(&false))?;
    component(setup, "argocd", patches)?;
    let signs_in = site.options.login.is_some();
    // Argo CD applies a credential template to each repository whose URL starts with the template's. Each has
    // a name, whether it is needed, and its settings.
    let templates = [
        ("git", signs_in, json!({"type": "git", "url": format!("{}/git/", site.url)})),
        ("helm", signs_in, json!({"type": "helm", "url": format!("{}/helm/", site.url)})),
        (
            "charts",
            registries.contains(&false),
            json!({"type": "helm", "url": site.host, "enableOCI": "true"}),
        ),
        ("oci", registries.contains(&true), json!({"type": "oci", "url": format!("oci://{}", site.host)})),
    ];
    let secrets = templates.into_iter().filter(|(_, wanted, _)| *wanted).map(|(name, _, mut data)| {
        if let Some((user, password)) = &site.options.login {
            data["username"] = user.as_str().into();
            data["password"] = password.as_str().into();
        }
        if site.plain_http && ["charts", "oci"].contains(&name) {
            data["insecureOCIForceHttp"] = "true".into();
        }
        let mut secret = secret(&format!("{SECRET}-{name}"), data);
        secret["metadata"]["labels"] = json!({"argocd.argoproj.io/secret-type": "repo-creds"});
        secret
    });
    write_secrets(site, setup, "argocd", &Vec::from_iter(secrets), "Argo CD's namespace")?;
    setup.trust("stowage-argocd/ca.crt", site.ca.as_ref());
    if site.ca.is_some() {
        let host = site.host.rsplit_once(':').map_or(&*site.host, |(host, _)| host);
        setup.notes.push(format!("run `argocd cert add-tls {host} --from stowage-argocd/ca.crt`"));
    }
    setup.notes.push("an AppProject that limits `sourceRepos` must allow the server's URLs".into());
    Ok(())
}

/// Refuses a server's address that Argo CD would misread. `has_bare_urls` says that some source is a registry
/// written with no scheme.
fn check_argocd_can_use(site: &Site, has_bare_urls: bool) -> Result<()> {
    // Go parses `name:5000/charts` as a scheme and a rest, and fails unless that scheme starts with a letter.
    let is_parsed =
        !site.host.contains(':') || site.host.starts_with(|first: char| first.is_ascii_alphabetic());
    let why = if has_bare_urls && !is_parsed {
        "cannot read a chart's registry that has a port or an IPv6 address, and does not start with a letter"
    } else if site.ca.is_some() && site.has_ipv6_address() {
        // It cuts a host at the first colon when it looks for the host's certificates.
        "cannot find the CA of a server that is named by an IPv6 address"
    } else {
        return Ok(());
    };
    Err(Error::failed(format!("--url {}: Argo CD {why}", site.url))
        .hint("give the server a DNS name, as in --url https://repo.example.com:5000, and add that with `stowage cert renew --san`"))
}

/// Finds the resources of an API group that name a source in the store. Returns each as a Kustomize patch
/// target, with the URLs in it that are to be replaced.
fn targets(
    all: Reasons,
    roots: &FluxRoots,
    group: &str,
    tool: &str,
    setup: &mut Setup,
) -> Result<Vec<(Value, Vec<Pointer>)>> {
    // `pointers` are the URLs that a patch can replace, and `fixed` are the places that no patch reaches.
    let mut by_name = BTreeMap::<_, BTreeMap<_, Vec<Pointer>>>::new();
    for pointer in all.pointers.into_iter().filter(|pointer| pointer.declared.api.starts_with(group)) {
        let Declared { kind, name, namespace, .. } = pointer.declared.clone();
        by_name.entry((kind, name)).or_default().entry(namespace).or_default().push(pointer);
    }
    // A resource that no patch reaches may still need the Secret with its trusted root.
    let has_nothing = by_name.is_empty() && roots.secrets.is_empty();
    if has_nothing && !all.fixed.is_empty() {
        return Err(Error::failed(format!("no patch reaches a source of {tool} in the store")).hint(
            format!("give these the server's URL by hand: {}", some_of(&Vec::from_iter(all.fixed), 50)),
        ));
    }
    if has_nothing {
        return Err(Error::failed(format!("the store has no source that a resource of {tool} names")).hint(
            "name the folder of those resources under `manifests:` in a list, and run `stowage download`",
        ));
    }
    if !all.fixed.is_empty() {
        setup.notes.push(format!(
            "no patch reaches these, so give them the server's URL by hand: {}",
            some_of(&Vec::from_iter(all.fixed), 50)
        ));
    }
    let mut targets = Vec::new();
    for ((kind, name), by_namespace) in by_name {
        // Kustomize may set a namespace after the component is applied, so a target names one only where
        // resources of the same name differ.
        let place = |Pointer { declared, .. }: &Pointer| {
            (declared.url.clone(), declared.paths.clone(), roots.patched.get(declared))
        };
        let places = |pointers: &Vec<Pointer>| Vec::from_iter(pointers.iter().map(place));
        let differ = BTreeSet::from_iter(by_namespace.values().map(places)).len() > 1;
        for (namespace, pointers) in by_namespace.into_iter().take(if differ { usize::MAX } else { 1 }) {
            // Kustomize reads a target's name as a regular expression.
            let mut target = json!({"group": group.trim_end_matches('/'), "kind": kind, "name": regex::escape(&name).replace("\\-", "-")});
            if differ {
                target["namespace"] = if namespace.is_empty() { "default".into() } else { namespace.into() };
            }
            targets.push((target, pointers));
        }
    }
    Ok(targets)
}

/// The URL at which the server has the source that `pointer` names.
fn url(site: &Site, pointer: &Pointer) -> String {
    let scheme = if pointer.declared.url.starts_with("oci://") { "oci://" } else { "" };
    match pointer.in_registry {
        true => format!("{scheme}{}/{}", site.host, pointer.path),
        false => format!("{}/{}", site.url, percent_encoding::utf8_percent_encode(&pointer.path, PATH)),
    }
}

fn component(setup: &mut Setup, tool: &str, patches: Vec<Value>) -> Result<()> {
    let component =
        json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": patches});
    setup.config(format!("stowage-{tool}/kustomization.yaml"), &to_string(&component)?, false);
    setup.notes.push(format!(
        "add stowage-{tool} to the `components` of each Kustomization that has such a resource"
    ));
    Ok(())
}

fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

/// Puts the Secrets in a file of their own, since the component is committed to Git. `place` says where to
/// apply them.
fn write_secrets(site: &Site, setup: &mut Setup, tool: &str, secrets: &[Value], place: &str) -> Result<()> {
    if !secrets.is_empty() {
        let path = format!("stowage-{tool}-secrets.yaml");
        let documents = secrets.iter().map(to_string);
        setup.config(
            &path,
            &documents.collect::<Result<Vec<_>>>()?.join("---\n"),
            site.options.login.is_some(),
        );
        setup.notes.push(format!("apply {path} in {place}, and do not commit it"));
    }
    Ok(())
}

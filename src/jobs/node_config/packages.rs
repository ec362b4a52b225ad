//! Plans the `node-config` files for the package managers apt and dnf.

use super::facts::Distro;
use super::output::APT_LOGIN;
use super::{Setup, Site};
use crate::kinds::package::held;
use crate::store::Kind;
use crate::util::error::{Error, Result};
use crate::util::wording::join;

/// The node's distro: the one that `--distro` names, or else the only one with packages of this kind.
fn distro<'a>(site: &'a Site, kind: Kind) -> Result<&'a Distro> {
    let held = Vec::from_iter(site.facts.distros.iter().filter(|distro| distro.kind == kind));
    let names = || held.iter().map(|distro| distro.name.as_str());
    let distro = match (&site.options.distro, &held[..]) {
        (_, []) => {
            return Err(Error::failed(format!("the store has no {kind} packages"))
                .hint("list some under a component's `packages:`, and download them"));
        }
        (Some(name), _) => {
            let named = held.iter().copied().find(|distro| distro.name == *name);
            named.ok_or_else(|| Error::unknown(&format!("{kind} distro"), name, names()))?
        }
        (None, [only]) => *only,
        (None, _) => {
            return Err(Error::invalid(format!("the store has {kind} packages for {}", join(names())))
                .hint("name the node's with --distro"));
        }
    };
    // A store may come from anywhere, and the name goes into paths and settings.
    let name = &distro.name;
    if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
        return Err(Error::failed(format!(
            "`{}` is not fit to be a distro's name",
            crate::util::wording::excerpt(name, 80)
        )));
    }
    Ok(distro)
}

/// The public key that the server signs its package indexes with. `unchecked` is the setting that would do
/// without one, which is written only if the user has asked for it.
fn our_key(site: &Site, unchecked: &str) -> Result<Option<String>> {
    let key = site.package_key()?;
    if key.is_none() && !site.options.allow_unsigned {
        let remedy = match site.options.store {
            Some(_) => "give `serve` and `node-config` the same --state DIR",
            None => "start `serve` with --state DIR",
        };
        return Err(Error::failed(
            "there is no package key, so the node could not check who made the package index",
        )
        .hint(format!("{remedy}, or add --allow-unsigned to write `{unchecked}`")));
    }
    Ok(key)
}

/// Adds apt's source list to `setup`, with the key, CA and login that it needs.
pub fn apt(site: &Site, setup: &mut Setup) -> Result<()> {
    const KEY: &str = "/etc/apt/keyrings/stowage.asc";
    const CA: &str = "/etc/apt/stowage-ca.crt";
    let distro = &distro(site, Kind::Deb)?.name;
    let key = our_key(site, "trusted=yes")?;
    let trust = if key.is_some() { format!("signed-by={KEY}") } else { "trusted=yes".into() };
    let source = format!("deb [{trust}] {}/deb/{distro} {distro} main\n", site.url);
    setup.config("/etc/apt/sources.list.d/stowage.list", &source, false);
    setup.trust(KEY, key.as_ref());
    setup.trust(CA, site.ca.as_ref());
    if site.ca.is_some() {
        // The host without its port. The last colon of a bare `[::1]` is part of the address.
        let name = site
            .host
            .rsplit_once(':')
            .filter(|(_, port)| !port.ends_with(']'))
            .map_or(&*site.host, |(name, _)| name);
        // An IPv6 address cannot stand in an option's name.
        let scope = if name.starts_with('[') { String::new() } else { format!("{name}::") };
        setup.config(
            "/etc/apt/apt.conf.d/50stowage",
            &format!("Acquire::https::{scope}CaInfo \"{CA}\";\n"),
            false,
        );
    }
    if let Some((user, password)) = &site.options.login {
        if format!("{user}{password}").contains(char::is_whitespace) {
            return Err(Error::invalid("apt cannot read a user name or password with a space in it")
                .hint("give nodes a user of their own, without one"));
        }
        // apt compares this with an IPv6 address that has lost its brackets.
        let machine = site.url.replace(['[', ']'], "");
        let text = format!("machine {machine}\nlogin {user}\npassword {password}\n");
        setup.config(APT_LOGIN, &text, true);
    }
    setup.notes.push(
        "take the sources that the node cannot reach out of /etc/apt, then run `apt-get update`".into(),
    );
    Ok(())
}

/// Adds dnf's repository file to `setup`, with the keys, CA and login that it needs.
pub fn dnf(site: &Site, setup: &mut Setup) -> Result<()> {
    const OURS: &str = "/etc/pki/rpm-gpg/RPM-GPG-KEY-stowage";
    const UPSTREAM: &str = "/etc/pki/rpm-gpg/RPM-GPG-KEY-stowage-upstream";
    // Not in /etc/pki/tls/certs, since every Go program trusts all that is there.
    const CA: &str = "/etc/stowage/ca.crt";
    let Distro { name: distro, keys: upstream, has_own_rpms, .. } = distro(site, Kind::Rpm)?;
    let ours = our_key(site, "repo_gpgcheck=0")?;
    // The packages keep their distro's signatures, which `gpgcheck` checks with upstream's keys. The index is
    // made by the server, and `repo_gpgcheck` checks it with the server's key.
    let upstream = Some(upstream.clone()).filter(|keys| !keys.is_empty());
    if upstream.is_none() {
        site.reporter.warn(&format!(
            "the store has no key of {distro}, so dnf will not check its packages' signatures"
        ));
    }
    let mut shared = format!("repo_gpgcheck={}\n", u8::from(ours.is_some()));
    let keys = [(OURS, &ours), (UPSTREAM, &upstream)];
    let files = Vec::from_iter(
        keys.iter().filter(|(_, key)| key.is_some()).map(|(path, _)| format!("file://{path}")),
    );
    if !files.is_empty() {
        shared += &format!("gpgkey={}\n", files.join(" "));
    }
    if site.ca.is_some() {
        shared += &format!("sslcacert={CA}\n");
    }
    if let Some((user, password)) = &site.options.login {
        shared += &format!("username={user}\npassword={password}\n");
    }
    let section = |id: &str, folder: &str, checks_packages: bool| {
        format!(
            "[{id}]\nname={id} ({distro})\nbaseurl={}/rpm/{distro}/$basearch{folder}\nenabled=1\nmetadata_expire=60\n\
             gpgcheck={}\n{shared}",
            site.url,
            u8::from(checks_packages)
        )
    };
    let mut text = section("stowage", "", upstream.is_some());
    // The site's own packages are in both repositories, and dnf takes a package from the one of lower cost.
    if upstream.is_some() && *has_own_rpms {
        text += &format!("\n{}cost=500\n", section("stowage-own", &format!("/{}", held::OWN_FOLDER), false));
    }
    setup.config("/etc/yum.repos.d/stowage.repo", &text, site.options.login.is_some());
    for (path, key) in keys.iter() {
        setup.trust(*path, key.as_ref());
    }
    setup.trust(CA, site.ca.as_ref());
    setup
        .notes
        .push("disable the repositories that the node cannot reach, then run `dnf -y makecache`".into());
    Ok(())
}

//! Reads Epiphany's `repositories/<arch>/<family>/*.yml`. An entry holds lines of apt's `sources.list` under
//! `content:`, or a section of a dnf `.repo` file under `data:`.

use std::collections::HashSet;

use super::distros;
use crate::compat::reader::{Reader, child, shown};
use crate::kinds::package::schema::Repo;
use crate::model::platform::Arch;
use crate::util::error::Result;
use crate::util::yaml::{At, Node};

/// The repositories of one document. `taken` holds the names that were read before, which are skipped: a
/// distro's own file is read first, and so overrides its family's.
pub fn read(
    document: &Node,
    distro: &str,
    taken: &mut HashSet<String>,
    reader: &mut Reader<'_>,
) -> Result<Vec<At<Repo>>> {
    reader.keys(document, "repositories", &[])?;
    let mut repos = Vec::new();
    for (name, entry) in reader.entries(child(document, "repositories"))? {
        if !taken.insert(name.value.clone()) {
            continue;
        }
        reader.keys(entry, "content key id data gpg_keys", &[])?;
        let keys = [reader.get::<Vec<At<String>>>(entry, "key")?, reader.get(entry, "gpg_keys")?].concat();
        let base = Repo { keys, ..Repo::default() };
        let found = match reader.text(entry, "content")? {
            Some(content) => apt(&content, &base, reader)?,
            None => Vec::from_iter(dnf(name, &reader.required(entry, "data")?, distro, base, reader)),
        };
        repos.extend(found.into_iter().map(|repo| At::new(name.line, repo)));
    }
    Ok(repos)
}

/// Reads lines of `deb [option=value …] URL suite component…`. `base` has the entry's signing keys.
fn apt(content: &At<String>, base: &Repo, reader: &mut Reader<'_>) -> Result<Vec<Repo>> {
    let mut repos = Vec::new();
    for line in content.lines().map(|line| line.split('#').next().unwrap_or_default().trim()) {
        let (kind, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let bracketed = rest.trim().strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let (options, rest) = bracketed.unwrap_or(("", rest));
        let mut words = rest.split_whitespace().map(str::to_owned);
        let mut repo = match (kind, words.next(), words.next()) {
            ("", ..) => continue,
            ("deb-src", ..) => {
                reader.pass_over(content.line, "the `deb-src` line", "stowage fetches no source packages");
                continue;
            }
            ("deb", Some(url), Some(suite)) => {
                Repo { url, suites: vec![suite], components: words.collect(), ..base.clone() }
            }
            _ => {
                let error = reader.at(content.line).invalid("this is not a line of sources.list");
                return Err(error.hint("write it as `deb URL SUITE COMPONENT…`"));
            }
        };
        for option in options.split_whitespace() {
            match option.split_once('=') {
                Some(("trusted", value)) => repo.trusted = value == "yes",
                // This names a key file on the node. The entry's own `key:` takes its place.
                Some(("signed-by", _)) if !repo.keys.is_empty() => {}
                Some(("arch", names)) if names.split(',').any(|name| name.parse::<Arch>().is_ok()) => {
                    let known = names.split(',').filter(|name| name.parse::<Arch>().is_ok());
                    repo.arch = known.map(|name| At::new(content.line, name.into())).collect();
                }
                _ => reader.pass_over(
                    content.line,
                    &format!("the option {}", shown(option)),
                    "stowage has none like it",
                ),
            }
        }
        repos.push(repo);
    }
    Ok(repos)
}

/// Fills in `repo` from the `key=value` lines of one section. Returns `None`, and says so, if the
/// repository is disabled or has no URL.
fn dnf(
    name: &At<String>,
    data: &At<String>,
    distro: &str,
    mut repo: Repo,
    reader: &mut Reader<'_>,
) -> Option<Repo> {
    // Replaces dnf's variables. `${machine}` is stowage's own variable for names such as `x86_64`.
    let fill = |url: &str| {
        let variables =
            [("releasever", distros::release(distro)), ("basearch", "${machine}"), ("arch", "${machine}")];
        let filled = variables.iter().fold(url.to_owned(), |url, (name, value)| {
            url.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
        });
        At::new(data.line, filled)
    };
    let urls =
        |value: &str| value.split([' ', ',']).filter(|url| !url.is_empty()).map(fill).collect::<Vec<_>>();
    let what = format!("the repository {}", shown(name));
    // An indented line goes on with the value above it.
    for line in
        data.replace('\t', " ").replace("\n ", " ").lines().filter(|line| !line.starts_with(['#', ';']))
    {
        // A header after a `baseurl` starts a second repository.
        if line.starts_with('[') && !repo.alternates.is_empty() {
            let rest = format!("{} in repository {}", line.trim().trim_matches(['[', ']']), name.value);
            reader.leave_out(name.line, &rest, "give each repository an entry of its own");
            break;
        }
        let Some((key, value)) = line.split_once('=').map(|(key, value)| (key.trim(), value.trim())) else {
            continue;
        };
        let on = ["1", "true", "yes", "on"].iter().any(|word| value.eq_ignore_ascii_case(word));
        match key {
            // All URLs wait in `alternates`, until the first becomes the repository's `url` below.
            "baseurl" => repo.alternates = urls(value),
            "gpgkey" => repo.keys.extend(urls(value)),
            "gpgcheck" => repo.trusted = !on,
            "module_hotfixes" => repo.module_hotfixes = on,
            "enabled" if !on => {
                reader.pass_over(name.line, &what, "it is not enabled");
                return None;
            }
            // These change nothing of what stowage fetches, so they are dropped with no warning.
            "name" | "enabled" | "type" | "autorefresh" | "repo_gpgcheck" | "metadata_expire" => {}
            "sslverify" if on => {}
            // The system's own roots, which stowage uses too.
            "sslcacert" if value.ends_with("/ca-bundle.crt") => {}
            _ => reader.pass_over(
                name.line,
                &format!("the setting {} of {what}", shown(key)),
                "stowage has none like it",
            ),
        }
    }
    if repo.alternates.is_empty() {
        reader.leave_out(name.line, &format!("repository {}", name.value), "it has no `baseurl`");
        return None;
    }
    repo.url = repo.alternates.remove(0).value;
    Some(repo)
}

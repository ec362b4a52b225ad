//! Turns one written entry into what it asks for on one architecture.

use std::collections::BTreeSet;
use std::path::Path;
use std::str::FromStr;

use super::forms::PerArch;
use super::list;
use super::plan::{self, ChartSource, Location, PackageSpec};
use super::vars::Vars;
use crate::lists::Source;
use crate::model::digest::{Checksum, Digest, parse_hex};
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::model::url::HttpUrl;
use crate::util::error::{Error, Result};
use crate::util::yaml::At;

/// The architectures that an `arch:` names, if there is one.
pub fn only(source: &Source, names: &[At<String>]) -> Result<Option<BTreeSet<Arch>>> {
    let mut arches = BTreeSet::new();
    for name in names {
        for word in name.split(',') {
            arches.insert(word.parse().map_err(|error: Error| error.at(source.at(name.line)))?);
        }
    }
    Ok((!arches.is_empty()).then_some(arches))
}

pub struct Scope<'a> {
    pub source: &'a Source,
    pub vars: &'a Vars<'a>,
}

impl Scope<'_> {
    /// With its variables filled in.
    fn text(&self, text: &str) -> Result<String> {
        let text = self.vars.fill(text)?;
        // YAML joins a line that lacks its dash to the one above, and a URL would swallow it.
        if text.split_whitespace().skip(1).any(|word| word.contains("://")) {
            return Err(Error::invalid("this entry runs on into a second URL")
                .hint("give each entry a line of its own that starts with `- `"));
        }
        Ok(text)
    }

    fn parse<T: FromStr<Err = Error>>(&self, text: &str) -> Result<T> {
        self.text(text)?.parse()
    }

    fn each<T>(&self, values: &[At<String>], read: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
        values.iter().map(|value| read(value).map_err(|error| error.at(self.source.at(value.line)))).collect()
    }

    fn fill(&self, text: &Option<String>) -> Result<Option<String>> {
        text.as_deref().map(|text| self.text(text)).transpose()
    }

    fn pin<T>(&self, pins: &PerArch, read: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let pin = pins.get(self.vars.arch).map(std::slice::from_ref).unwrap_or_default();
        Ok(self.each(pin, |text| read(&self.text(text)?))?.pop())
    }

    pub fn location(&self, text: &str) -> Result<Location> {
        let text = self.text(text)?;
        if text.contains("://") {
            return text.parse().map(Location::Url);
        }
        Ok(Location::Path(Path::new(&*self.source.file).parent().unwrap_or(Path::new("")).join(text)))
    }

    pub fn image(&self, entry: &list::Image) -> Result<plan::Image> {
        if entry.reference.is_empty() {
            return Err(Error::invalid("this image has no `ref:`"));
        }
        let typed = self.text(&entry.reference)?;
        let reference: Reference = typed.parse()?;
        let digest = agree("digest", reference.digest, self.pin(&entry.digest, Digest::from_hex)?)?;
        let mut alternates = self.each(&entry.alternates, |text| self.parse::<Reference>(text))?;
        alternates.retain(|alternate| *alternate != reference);
        let tagged = typed.rsplit('/').next().is_some_and(|last| last.contains(':'));
        if entry.tags.is_some() && (tagged || digest.is_some()) {
            return Err(Error::invalid("with `tags:`, `ref:` is a repository without a tag or digest"));
        }

        let tags = entry.tags.as_ref().map(|tags| -> Result<_> {
            Ok(list::Tags {
                semver: self.fill(&tags.semver)?,
                regex: self.fill(&tags.regex)?,
                latest: tags.latest,
            })
        });
        let verify_key = entry.verify.as_ref().map(|verify| match verify.key.as_str() {
            "" => Err(Error::invalid("`verify:` has no `key:`")),
            key => self.location(key),
        });
        Ok(plan::Image {
            typed: typed.trim_start_matches("docker://").to_owned(),
            tags: tags.transpose()?,
            alternates,
            per_arch: entry.alternates.iter().any(|alternate| self.vars.names_arch(alternate))
                || matches!(entry.digest, PerArch::Each(_)),
            digest,
            sha1: self.pin(&entry.sha1, |text| parse_hex("sha1", text))?,
            legacy_sha1: self.pin(&entry.legacy_sha1, |text| parse_hex("sha1", text))?,
            allow_mismatch: entry.allow_mismatch,
            keep_digest: entry.keep_digest
                || entry.referrers
                || entry.verify.is_some()
                || reference.digest.is_some(),
            referrers: entry.referrers,
            verify_key: verify_key.transpose()?,
            reference,
        })
    }

    /// `for_one`: its folder or its component limits it to one architecture.
    pub fn file(&self, entry: &list::File, for_one: bool) -> Result<plan::File> {
        if entry.url.is_empty() {
            return Err(Error::invalid("this file has no `url:`"));
        }
        let sha256 = self.pin(&entry.sha256, Digest::from_hex)?.map(Checksum::Sha256);
        let sha512 = self.pin(&entry.sha512, Checksum::sha512_from_hex)?;
        if sha256.is_some() && sha512.is_some() {
            return Err(Error::invalid("this file has both `sha256:` and `sha512:`").hint("keep one of them"));
        }
        let url = self.parse(&entry.url)?;
        if !for_one
            && entry.arch.len() != 1
            && !self.vars.may_vary(&entry.url)
            && entry.alternates.iter().any(|alternate| self.vars.names_arch(&alternate.url))
        {
            return Err(Error::invalid("an alternate differs by architecture, but `url:` does not")
                .hint("a file is served under its URL, so put `${arch}` in that too"));
        }
        let alternates = entry.alternates.iter().map(|alternate| {
            let url =
                self.parse(&alternate.url).map_err(|error| error.at(self.source.at(alternate.line())))?;
            Ok((url, self.pin(&alternate.sha256, Digest::from_hex)?))
        });
        Ok(plan::File {
            url,
            alternates: alternates.collect::<Result<_>>()?,
            checksum: sha256.or(sha512),
            checksum_url: entry.checksum_url.as_deref().map(|url| self.parse(url)).transpose()?,
            checksum_of: self.fill(&entry.checksum_of)?,
            allow_mismatch: entry.allow_mismatch,
            epirepo: self.fill(&entry.epirepo)?,
        })
    }

    pub fn chart(&self, entry: &list::Chart) -> Result<plan::Chart> {
        let (name, mut version) = (self.fill(&entry.name)?, self.fill(&entry.version)?);
        let source = |text: &str| -> Result<ChartSource> {
            let text = self.text(text)?;
            match (&entry.repo, &name) {
                _ if text.ends_with(".tgz") => text.parse().map(ChartSource::Archive),
                (Some(_), Some(name)) if text.starts_with("oci://") => {
                    format!("{}/{name}", text.trim_end_matches('/')).parse().map(ChartSource::Registry)
                }
                _ if text.starts_with("oci://") || (entry.reference.is_some() && !text.contains("://")) => {
                    text.parse().map(ChartSource::Registry)
                }
                _ if entry.url.is_some() => text.parse().map(ChartSource::Archive),
                _ => text.parse().map(ChartSource::Repo),
            }
        };
        let mut sources = match (&entry.repo, &entry.reference, &entry.url) {
            (Some(text), None, None) | (None, Some(text), None) | (None, None, Some(text)) => {
                vec![source(text)?]
            }
            _ => return Err(Error::invalid("a chart needs one of `repo:` with `name:`, `ref:` and `url:`")),
        };
        let name = match (&sources[0], name.clone()) {
            (ChartSource::Registry(reference), _) => {
                let tag =
                    reference.tag.as_ref().filter(|tag| *tag != "latest").map(|tag| tag.replace('_', "+"));
                version = agree("version", version, tag)?;
                reference.repository.rsplit('/').next().unwrap_or_default().to_owned()
            }
            (_, Some(name)) => name,
            (ChartSource::Archive(url), None) => url.basename().trim_end_matches(".tgz").to_owned(),
            (ChartSource::Repo(_), None) => {
                return Err(Error::invalid("this chart has `repo:` but no `name:`"));
            }
        };
        sources.extend(self.each(&entry.alternates, source)?);
        let sha256 = self.fill(&entry.sha256)?.as_deref().map(Digest::from_hex).transpose()?;
        Ok(plan::Chart { name, version, sources, sha256 })
    }

    pub fn package(&self, distro: &str, entry: &list::Package) -> Result<plan::Package> {
        let sha256 = self.pin(&entry.sha256, Digest::from_hex)?;
        let spec = match (self.fill(&entry.name)?, self.fill(&entry.url)?) {
            (Some(url), None) if url.contains("://") => PackageSpec::Url(url.parse()?, sha256),
            (None, Some(url)) => PackageSpec::Url(url.parse()?, sha256),
            (Some(name), None) if !name.is_empty() && sha256.is_none() => PackageSpec::Named(name),
            _ => return Err(Error::invalid("a package needs either `name:`, or `url:` with `sha256:`")),
        };
        Ok(plan::Package { distro: distro.into(), spec, no_deps: entry.no_deps })
    }

    pub fn repo(&self, entry: &At<list::Repo>) -> Result<plan::Repo> {
        if entry.url.is_empty() {
            return Err(Error::invalid("this repository has no `url:`"));
        }
        let mut urls: Vec<HttpUrl> = vec![self.parse(&entry.url)?];
        urls.extend(self.each(&entry.alternates, |text| self.parse(text))?);
        let fill = |texts: &[String]| texts.iter().map(|text| self.text(text)).collect::<Result<Vec<_>>>();
        Ok(plan::Repo {
            urls,
            suites: fill(&entry.suites)?,
            components: fill(&entry.components)?,
            keys: self.each(&entry.keys, |text| self.location(text))?,
            trusted: entry.trusted,
            module_hotfixes: entry.module_hotfixes,
            origin: self.source.at(entry.line),
        })
    }
}

/// The one value that two places state, if either does.
pub fn agree<T: PartialEq + std::fmt::Display>(
    what: &str,
    first: Option<T>,
    second: Option<T>,
) -> Result<Option<T>> {
    match (first, second) {
        (Some(first), Some(second)) if first != second => {
            Err(Error::invalid(format!("two pins disagree: {what} {second} and {first}"))
                .hint("keep the right one"))
        }
        (first, second) => Ok(first.or(second)),
    }
}

//! Works out which entry an argument of `stowage add` stands for.
//!
//! An argument's spelling, and what is on disk under that name, leave one *kind* or several: `busybox:1.37` is
//! an image, but `lvm2` may be an image or a package. Between several, the flags decide, or else the user is asked.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::convert::relative;
use crate::discover::gitops::{Home, as_https};
use crate::model::reference::is_registry;
use crate::model::url::{HttpUrl, is_url};
use crate::util::error::{Error, Result};
use crate::util::fs;
use crate::util::wording::{excerpt, join};

/// Hosts on which `/OWNER/NAME` is a Git repository.
const FORGES: [&str; 4] = ["github.com", "gitlab.com", "bitbucket.org", "codeberg.org"];
/// How much of an archive is unpacked in the search for its `Chart.yaml`.
const MAX_SEARCHED: u64 = 64 << 20;

/// The kind of an entry, which is also the section of a component that it goes into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Image,
    File,
    Chart,
    Git,
    Package,
}

impl Section {
    /// Its value for `--kind`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Image => "image",
            Self::File => "file",
            Self::Chart => "chart",
            Self::Git => "git",
            Self::Package => "package",
        }
    }

    fn key(self) -> &'static str {
        match self {
            Self::Image => "images",
            Self::File => "files",
            Self::Chart => "charts",
            Self::Git => "git",
            Self::Package => "packages",
        }
    }
}

/// What the flags say of the arguments.
#[derive(Debug, Default)]
pub struct Details {
    pub kind: Option<Section>,
    /// The Helm repository that has the charts.
    pub repo: Option<String>,
    /// The version of the charts.
    pub version: Option<String>,
    pub refs: Vec<String>,
    /// The URL under which a checkout is served.
    pub url: Option<String>,
    pub distro: Option<String>,
}

impl Details {
    /// The flags that were given, each with the kind that it is for.
    fn flags(&self) -> Vec<(&'static str, Section)> {
        let all = [
            ("--repo", Section::Chart, self.repo.is_some()),
            ("--version", Section::Chart, self.version.is_some()),
            ("--ref", Section::Git, !self.refs.is_empty()),
            ("--url", Section::Git, self.url.is_some()),
            ("--distro", Section::Package, self.distro.is_some()),
        ];
        all.into_iter().filter(|(.., is_given)| *is_given).map(|(flag, section, _)| (flag, section)).collect()
    }

    fn points_to(&self, section: Section) -> bool {
        self.flags().iter().any(|(_, own)| *own == section)
    }
}

/// One entry to add.
#[derive(Clone, Debug)]
pub struct Addition {
    /// The argument as the user gave it.
    pub text: String,
    pub section: Section,
    /// Set for a package.
    distro: Option<String>,
    /// Set for what is on disk. It is absolute.
    path: Option<PathBuf>,
    /// The entry without its `path:`, as text or as a mapping.
    value: Json,
}

impl Addition {
    /// A line of a text list: the URL of a file, or else an image.
    pub fn plain(text: &str) -> Self {
        let text = text.trim();
        let section = if is_url(text) { Section::File } else { Section::Image };
        Self { text: text.into(), section, distro: None, path: None, value: text.into() }
    }

    /// Whether a text list can hold it.
    pub fn is_plain(&self) -> bool {
        matches!(self.section, Section::Image | Section::File) && self.path.is_none()
    }

    /// The image, the file's URL or the chart's `oci://` name, if the entry is no more than that.
    pub fn bare_name(&self) -> Option<&str> {
        let is_bare_chart = self.value == json!({"ref": self.text});
        (self.is_plain() || is_bare_chart).then_some(self.text.as_str())
    }

    /// The keys that lead from a component to the list that gets the entry.
    pub fn keys(&self) -> Vec<&str> {
        [self.section.key()].into_iter().chain(self.distro.as_deref()).collect()
    }

    /// The entry as a list in `folder` writes it.
    pub fn written(&self, folder: &Path) -> Json {
        let Some(path) = &self.path else { return self.value.clone() };
        let path = relative(&fs::real(folder), path).display().to_string();
        let mut keys = serde_json::Map::new();
        keys.insert("path".into(), if path.is_empty() { ".".into() } else { path.into() });
        keys.extend(self.value.as_object().cloned().unwrap_or_default());
        keys.into()
    }
}

/// Asks the user a question and returns the position of the chosen answer, or `None` if there is no answer.
pub type Ask<'a> = &'a dyn Fn(&str, &[&str]) -> Option<usize>;

/// All that decides what an argument stands for.
pub struct Interpreter<'a> {
    pub details: &'a Details,
    /// The `oci://` arguments that are charts.
    pub oci_charts: &'a [String],
    /// The names of the lists' distros.
    pub distros: Vec<String>,
    pub ask: Ask<'a>,
}

impl Interpreter<'_> {
    /// The entry for each argument. Fails if a flag applies to none of them.
    pub fn additions(&self, items: &[String]) -> Result<Vec<Addition>> {
        let additions: Vec<Addition> =
            items.iter().map(|item| self.addition(item.trim())).collect::<Result<_>>()?;
        for (flag, section) in self.details.flags() {
            let is_used = |addition: &Addition| match flag {
                "--repo" => addition.value.get("repo").is_some(),
                "--url" => addition.section == section && addition.path.is_some(),
                _ => addition.section == section,
            };
            if !additions.iter().any(is_used) {
                return Err(Error::invalid(format!("{flag} applies to none of the arguments"))
                    .hint("leave it out, or say what they are with --kind"));
            }
        }
        Ok(additions)
    }

    fn addition(&self, text: &str) -> Result<Addition> {
        if is_ssh(text) {
            let url = excerpt(&as_https(text), 200);
            return Err(Error::invalid("stowage fetches Git over HTTP or HTTPS")
                .hint(format!("give that URL, which is most likely {url}")));
        }
        let section = self.section(text)?;
        let path = self.path(text, section)?;
        let mut addition = Addition { section, path, ..Addition::plain(text) };
        let is_local = addition.path.is_some();
        addition.value = match section {
            Section::Chart => self.chart(text, is_local)?,
            Section::Git => self.repository(text, addition.path.as_deref())?,
            _ if is_local => json!({}),
            Section::File if !is_url(text) => return Err(not_on_disk(text)),
            Section::Package if is_url(text) => json!({"url": text}),
            _ => text.into(),
        };
        if section == Section::Package {
            addition.distro = Some(self.distro(text)?);
        }
        Ok(addition)
    }

    fn section(&self, text: &str) -> Result<Section> {
        if let Some(kind) = self.details.kind {
            return Ok(kind);
        }
        let possible = self.possible_sections(text)?;
        let flagged = Vec::from_iter(possible.iter().copied().filter(|own| self.details.points_to(*own)));
        if let [only] = if flagged.is_empty() { &possible[..] } else { &flagged[..] } {
            return Ok(*only);
        }
        let shown = excerpt(text, 200);
        let names = Vec::from_iter(possible.iter().map(|section| section.name()));
        let answer = (self.ask)(&format!("What is {shown}?"), &names);
        answer.map(|position| possible[position]).ok_or_else(|| {
            let flags = Vec::from_iter(names.iter().map(|name| format!("--kind {name}")));
            Error::invalid(format!("`{shown}` may be of several kinds: {}", join(&names)))
                .hint(format!("say which with {}", flags.join(" or ")))
        })
    }

    fn possible_sections(&self, text: &str) -> Result<Vec<Section>> {
        if text.starts_with("oci://") {
            let is_chart = self.oci_charts.iter().any(|chart| chart.trim() == text);
            return Ok(vec![if is_chart { Section::Chart } else { Section::Image }]);
        } else if is_url(text) {
            return Ok(self.sections_of_url(text));
        }
        let mut sections = sections_on_disk(Path::new(text));
        if is_spelt_as_path(text) || (!sections.is_empty() && text.contains(['.', '/'])) {
            return if sections.is_empty() { Err(not_on_disk(text)) } else { Ok(sections) };
        }
        if text.ends_with(".git") {
            return Err(Error::invalid(format!("`{}` is neither a URL nor a checkout", excerpt(text, 200)))
                .hint(
                    "give a repository's whole https:// URL; for an image of this name, pass --kind image",
                ));
        }
        let has_registry = text.split_once('/').is_some_and(|(first, _)| is_registry(first));
        let mut of_name = if text.contains('=') {
            vec![Section::Package]
        } else if has_registry || text.contains([':', '@', '$']) {
            vec![Section::Image]
        } else if text.contains('/') {
            // Helm users write a chart as `REPOSITORY/NAME`.
            vec![Section::Image, Section::Chart]
        } else {
            vec![Section::Image, Section::Package, Section::Chart]
        };
        of_name.retain(|section| !sections.contains(section));
        sections.extend(of_name);
        Ok(sections)
    }

    fn sections_of_url(&self, text: &str) -> Vec<Section> {
        // A URL that cannot be parsed has a variable in it, or is refused later.
        let url = text.parse::<HttpUrl>().ok();
        let path = url.as_ref().map_or(text, |url| url.expose().path()).trim_matches('/');
        let is_on_forge = url.as_ref().is_some_and(|url| FORGES.contains(&url.authority().as_str()));
        if path.ends_with(".git") || path.contains("/_git/") {
            vec![Section::Git]
        } else if is_package_file(path) {
            vec![Section::File, Section::Package]
        } else if !self.details.refs.is_empty() || (is_on_forge && path.split('/').count() == 2) {
            vec![Section::Git, Section::File]
        } else {
            vec![Section::File]
        }
    }

    /// The absolute path of an argument that is taken from disk. A link keeps its own name.
    fn path(&self, text: &str, section: Section) -> Result<Option<PathBuf>> {
        let path = Path::new(text);
        let fits = match section {
            Section::Image => return Ok(None),
            Section::Chart if self.details.repo.is_some() && !is_spelt_as_path(text) => return Ok(None),
            Section::File => path.is_file(),
            _ => sections_on_disk(path).contains(&section),
        };
        if !fits && is_spelt_as_path(text) {
            return Err(not_on_disk(text).context(format!("--kind {}", section.name())));
        }
        let absolute =
            path.file_name().map_or_else(|| fs::real(path), |name| fs::real(fs::parent(path)).join(name));
        Ok(fits.then_some(absolute))
    }

    fn chart(&self, text: &str, is_local: bool) -> Result<Json> {
        let mut entry = match &self.details.repo {
            _ if is_local => json!({}),
            _ if text.starts_with("oci://") => json!({"ref": text}),
            _ if is_url(text) && text.contains(".tgz") => json!({"url": text}),
            Some(repo) if !is_url(text) => json!({"repo": repo.trim(), "name": text.rsplit('/').next()}),
            _ => {
                return Err(Error::invalid(format!(
                    "`{}` does not say where a chart is",
                    excerpt(text, 200)
                ))
                .hint("give the chart's name, and its Helm repository with --repo URL"));
            }
        };
        if let Some(version) = &self.details.version {
            entry["version"] = version.trim().into();
        }
        Ok(entry)
    }

    fn repository(&self, text: &str, checkout: Option<&Path>) -> Result<Json> {
        let url = match (checkout, &self.details.url) {
            (None, _) if self.details.refs.is_empty() => return Ok(text.into()),
            (None, _) => text.to_owned(),
            (Some(_), Some(url)) => url.trim().to_owned(),
            (Some(checkout), None) => self.remote_of(checkout)?,
        };
        let mut entry = json!({"url": url});
        if !self.details.refs.is_empty() {
            entry["refs"] = json!(self.details.refs);
        }
        Ok(entry)
    }

    /// The URL of a checkout's remote, without its login.
    fn remote_of(&self, checkout: &Path) -> Result<String> {
        let mut urls = Vec::new();
        // For a bare repository, `Home` would describe a checkout that lies around it.
        if checkout.join(".git").exists() {
            for remote in Home::around(checkout).remote_urls().iter().filter(|url| is_url(url) || is_ssh(url))
            {
                urls.extend(
                    as_https(remote).parse::<HttpUrl>().map(|url| url.without_login().expose().to_string()),
                );
            }
        }
        self.one_of("Under which URL do clients ask for it?", &urls).ok_or_else(|| {
            Error::invalid(format!("it is not known under which URL clients ask for {}", checkout.display()))
                .hint("say so with --url URL")
        })
    }

    fn distro(&self, text: &str) -> Result<String> {
        let shown = excerpt(text, 200);
        let chosen = || self.one_of(&format!("Which distro is {shown} for?"), &self.distros);
        self.details.distro.clone().or_else(chosen).ok_or_else(|| {
            let hint = match self.distros.is_empty() {
                true => "describe one under `distros:` in a list, and name it with --distro".to_owned(),
                false => format!("say which with --distro: {}", join(&self.distros)),
            };
            Error::invalid(format!("it is not known which distro `{shown}` is for")).hint(hint)
        })
    }

    /// The only choice, or the one that the user takes.
    fn one_of(&self, question: &str, choices: &[String]) -> Option<String> {
        if choices.len() < 2 {
            return choices.first().cloned();
        }
        let position = (self.ask)(question, &Vec::from_iter(choices.iter().map(String::as_str)))?;
        choices.get(position).cloned()
    }
}

/// The kinds that the file or folder at `path` can be. It is empty if nothing is there.
fn sections_on_disk(path: &Path) -> Vec<Section> {
    if path.is_file() {
        return match path.to_string_lossy() {
            name if is_package_file(&name) => vec![Section::Package],
            name if (name.ends_with(".tgz") || name.ends_with(".tar.gz")) && is_chart_archive(path) => {
                vec![Section::Chart]
            }
            _ => vec![Section::File],
        };
    }
    let mut sections = Vec::new();
    if path.join("Chart.yaml").is_file() {
        sections.push(Section::Chart);
    }
    if path.join(".git").exists() || (path.join("HEAD").is_file() && path.join("objects").is_dir()) {
        sections.push(Section::Git);
    }
    sections
}

/// Whether a gzipped tar has a `Chart.yaml` in a folder at its top.
fn is_chart_archive(path: &Path) -> bool {
    let Ok(file) = std::fs::File::open(path) else { return false };
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(file).take(MAX_SEARCHED));
    let Ok(entries) = archive.entries() else { return false };
    let is_chart_file = |name: &Path| name.ends_with("Chart.yaml") && name.components().count() == 2;
    entries.map_while(std::io::Result::ok).any(|entry| entry.path().is_ok_and(|name| is_chart_file(&name)))
}

fn is_package_file(name: &str) -> bool {
    name.ends_with(".deb") || name.ends_with(".rpm")
}

/// Whether an argument can only mean something on disk.
fn is_spelt_as_path(text: &str) -> bool {
    let is_file_name = (is_package_file(text) || text.ends_with(".tgz")) && !text.contains(':');
    text.starts_with(['.', '/']) || is_file_name
}

/// Whether it is Git's `ssh://…`, `git://…` or `user@host:path`. An image's `@sha256:` is not.
fn is_ssh(text: &str) -> bool {
    let host = text.split_once('@').filter(|(user, _)| !user.contains(['/', ':'])).map(|(_, rest)| rest);
    let has_host = host.and_then(|rest| rest.split_once(':')).is_some_and(|(host, _)| host.contains('.'));
    text.starts_with("ssh://") || text.starts_with("git://") || has_host
}

fn not_on_disk(text: &str) -> Error {
    let shown = excerpt(text, 200);
    if !Path::new(text).exists() {
        return Error::invalid(format!("there is no file or folder `{shown}`")).hint("check the path");
    }
    Error::invalid(format!("`{shown}` is not something that can be added"))
        .hint("give a file, a .deb or .rpm, a chart's folder or archive, or the top folder of a Git checkout")
}

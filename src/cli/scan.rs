//! `stowage scan`: prints the images that manifests use. The commands that read lists share its
//! [`ScanFlags`].

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use serde_json::json;

use super::block_on;
use super::console::Console;
use super::flags::ListFlags;
use super::network::{MirrorFlags, NetworkFlags};
use crate::discover::scan;
use crate::jobs;
use crate::needs::manifests::scan::Scanned;
use crate::needs::{manifests, operators};
use crate::plan::list::List;
use crate::plan::want::Selection;
use crate::util::error::Result;
use crate::util::progress::Reporter;

#[derive(clap::Args)]
pub struct Args {
    /// Manifests: files, folders, charts, Kustomizations, Compose files, text lists, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Render charts and Kustomizations with Helm and Kustomize, and fetch the sources that this takes
    #[arg(long, env = "STOWAGE_RENDER", value_parser = BoolishValueParser::new())]
    render: bool,

    /// Use this site's variables and version of Kubernetes, and the rules of its lists
    #[arg(long, value_name = "NAME", env = "STOWAGE_SITE", value_parser = super::flags::site_name)]
    site: Option<String>,

    /// With --site, a folder or file of lists; repeatable [default: ./requirements]
    #[arg(short, long, value_name = "PATH", env = "STOWAGE_REQUIREMENTS")]
    requirements: Vec<PathBuf>,

    #[command(flatten)]
    scan: ScanFlags,

    #[command(flatten)]
    mirrors: MirrorFlags,

    #[command(flatten)]
    network: NetworkFlags,
}

#[derive(clap::Args, Clone, Debug)]
pub struct ScanFlags {
    /// Also take the images in commented-out settings
    #[arg(long, env = "STOWAGE_COMMENTS", value_parser = BoolishValueParser::new())]
    pub comments: bool,

    /// A value for ${NAME} or {{ NAME }} in a reference; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    pub set: Vec<(String, String)>,

    /// The mirror that the manifests were rewritten to, to take off their images; repeatable
    #[arg(long, value_name = "HOST", value_delimiter = ',', env = "STOWAGE_STRIP_PREFIX")]
    pub strip_prefix: Vec<String>,

    /// Values to lay over a chart's own; repeatable
    #[arg(long, value_name = "FILE")]
    pub values: Vec<PathBuf>,

    /// Your own rules for custom resources and operators; repeatable
    #[arg(long, value_name = "FILE", env = "STOWAGE_RULES")]
    pub rules: Vec<PathBuf>,

    /// The version of Kubernetes that charts are rendered for [default: that of the lists, else Helm's]
    #[arg(long, value_name = "VERSION", env = "STOWAGE_KUBE_VERSION", value_parser = kube_version)]
    pub kube_version: Option<String>,

    /// How long one run of Helm or Kustomize may take [default: 120]
    #[arg(long, value_name = "SECONDS", env = "STOWAGE_RENDER_TIMEOUT", value_parser = super::network::seconds)]
    pub render_timeout: Option<std::time::Duration>,
}

/// Parses a value of `--set`.
fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

fn kube_version(text: &str) -> Result<String, &'static str> {
    crate::model::versions::parse(text.trim())
        .map(|version| format!("v{version}"))
        .ok_or("expected a version, such as v1.34.3")
}

impl ScanFlags {
    pub fn options(&self) -> scan::Options {
        scan::Options {
            comments: self.comments,
            variables: self.set.iter().cloned().collect(),
            strip_prefixes: self.strip_prefix.clone(),
            values: self.values.clone(),
            rules: self.rules.clone(),
            kube_version: self.kube_version.clone(),
            render_timeout: self.render_timeout,
            is_list: Some(List::fits),
            ..scan::Options::default()
        }
    }
}

impl Args {
    /// The options of the flags, with those of the site.
    fn options(&self, console: &Console) -> Result<scan::Options> {
        let options = self.scan.options();
        let Some(site) = self.site.clone() else { return Ok(options) };
        let requirements = self.requirements.clone();
        let flags = ListFlags { requirements, builtin: false, epiphany_manifest: None, site: vec![site] };
        let lists = flags.load(console)?;
        let shares = lists.shares(&Selection { sites: flags.site, ..Selection::default() }, &options)?;
        Ok(manifests::group::options_for(&lists.plan_shares(&shares)?, &options))
    }
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let options = args.options(console)?;
    let (Scanned { mut scan, sources, mut unfollowed, warning }, failures) = if args.render {
        let mut mirrors = Default::default();
        let client = args.network.client(console)?;
        args.mirrors.apply(&mut mirrors)?;
        block_on(jobs::scan::render(&args.paths, &options, mirrors, client, console.reporter()))?
    } else {
        (block_on(manifests::scan::scan(&args.paths, &options, None))?, Vec::new())
    };
    for error in failures.iter() {
        console.error(error);
    }
    for warning in warning.iter() {
        console.warn(warning);
    }
    // Something that only a render could resolve is an error with `--render`, and otherwise only a warning.
    if args.render {
        scan.unresolved.append(&mut unfollowed);
    }
    for unresolved in unfollowed.iter() {
        console.warn(&format!("{}; {}", unresolved.error(), unresolved.hint));
    }
    for remark in scan.remarks().iter().chain(&operators::remarks(&scan, &options)?) {
        console.warn(remark);
    }
    for image in scan.unresolved.iter() {
        console.error(&image.error());
    }
    let images = scan.images();
    let found =
        images.iter().filter(|_| console.json()).map(|(name, uses)| json!({"ref": name, "found_in": uses}));
    let mut document =
        json!({"images": Vec::from_iter(found), "unresolved": scan.unresolved, "not_followed": unfollowed});
    if let (Some(document), serde_json::Value::Object(sources)) = (document.as_object_mut(), json!(sources)) {
        document.extend(sources);
    }
    console.result(scan.unresolved.is_empty(), &document, || {
        images.keys().map(|name| format!("{name}\n")).collect()
    })
}

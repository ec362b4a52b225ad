//! `stowage scan`

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use serde_json::json;

use super::console::Console;
use crate::discover::scan;
use crate::kinds::common::entries::list::List;
use crate::util::error::Result;
use crate::util::progress::Reporter;

#[derive(clap::Args)]
pub struct Args {
    /// Manifests: files, folders, charts, Kustomizations, Compose files, text lists, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    scan: ScanFlags,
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
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

impl ScanFlags {
    pub fn options(&self) -> scan::Options {
        scan::Options {
            comments: self.comments,
            variables: self.set.iter().cloned().collect(),
            strip_prefixes: self.strip_prefix.clone(),
            values: self.values.clone(),
            rules: self.rules.clone(),
            is_list: Some(List::fits),
        }
    }
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let scan = scan::paths(&args.paths, &args.scan.options())?;
    scan.remarks().iter().for_each(|remark| console.warn(remark));
    scan.unresolved.iter().for_each(|image| console.error(&image.error()));
    let images = scan.images();
    let found =
        images.iter().filter(|_| console.json()).map(|(name, uses)| json!({"ref": name, "found_in": uses}));
    let document = json!({"images": Vec::from_iter(found), "unresolved": scan.unresolved});
    console.result(scan.unresolved.is_empty(), &document, || {
        images.keys().map(|name| format!("{name}\n")).collect()
    })
}

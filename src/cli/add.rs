//! `stowage add`: adds entries to a list. It asks registries which `oci://` references are charts, and the
//! user what is still unclear. `lists::edit` changes the file.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use super::console::Console;
use super::network::NetworkFlags;

use crate::lists::edit;
use crate::lists::edit::addition::{Details, Interpreter, Section};
use crate::plan::list::Lists;
use crate::util::error::Result;
use crate::util::harmless::redacted;

#[derive(clap::Args)]
pub struct Args {
    /// Images, charts and packages; URLs of files and Git repositories; local files, charts and checkouts
    #[arg(value_name = "WHAT", required = true)]
    items: Vec<String>,

    /// The list, or a folder in which the component's list is found or made
    #[arg(short, long, value_name = "PATH", default_value = "./requirements", env = "STOWAGE_REQUIREMENTS")]
    requirements: PathBuf,

    /// The component to add to [default: a file's only component, else extra]
    #[arg(long, value_name = "NAME", env = "STOWAGE_COMPONENT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    component: Option<String>,

    /// What the arguments are [default: what their form shows, else ask]
    #[arg(long, value_enum)]
    kind: Option<Section>,

    /// The Helm repository that has the named charts
    #[arg(long, value_name = "URL")]
    repo: Option<String>,

    /// The version of the charts, or a range [default: the highest release]
    #[arg(long = "version", value_name = "VERSION")]
    chart_version: Option<String>,

    /// A branch, tag, commit or glob of the Git repositories; repeatable [default: HEAD]
    #[arg(long = "ref", value_name = "REF")]
    refs: Vec<String>,

    /// The URL under which clients ask for a local checkout [default: its remote]
    #[arg(long, value_name = "URL")]
    url: Option<String>,

    /// The distro that the packages are for [default: the lists' only distro, else ask]
    #[arg(long, value_name = "NAME")]
    distro: Option<String>,

    #[command(flatten)]
    network: NetworkFlags,
}

impl clap::ValueEnum for Section {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Image, Self::File, Self::Chart, Self::Git, Self::Package]
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        Some(self.name().into())
    }
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let Args { items, requirements, component, kind, repo, chart_version, refs, url, distro, network } = args;
    let client = network.impatient().client(console)?;
    let oci_charts = match kind {
        Some(_) => Vec::new(),
        None => super::block_on(async { Ok(edit::charts_among(&client, &items, console).await) })?,
    };
    let details = Details { kind, repo, version: chart_version, refs, url, distro };
    let interpreter = Interpreter {
        details: &details,
        oci_charts: &oci_charts,
        distros: distros(&requirements),
        ask: &ask,
    };
    let additions = interpreter.additions(&items)?;
    let mut result = edit::add(&requirements, component.as_deref(), &additions)?;

    let mut text = String::new();
    for (item, section) in result.added.iter().zip(&result.kinds) {
        let noun = match *section {
            "image" => String::new(),
            "git" => "the repository ".to_owned(),
            other => format!("the {other} "),
        };
        let item = redacted(item.clone());
        text.push_str(&format!("added {noun}{item} to {} in {}\n", result.component, result.file.display()));
    }
    for item in result.added.iter_mut().chain(&mut result.already_listed).chain(&mut result.charts) {
        *item = redacted(std::mem::take(item));
    }
    for item in &result.already_listed {
        text.push_str(&format!("{item} is in {} already\n", result.component));
    }
    console.result(true, &result, || text.clone())
}

/// The distros that the lists describe. Lists that cannot be read are reported when they are edited.
fn distros(place: &Path) -> Vec<String> {
    let lists = Lists::load(&[place.to_owned()]).unwrap_or_default();
    let names = lists.sources.iter().flat_map(|source| source.list.distros.keys().cloned());
    Vec::from_iter(BTreeSet::from_iter(names))
}

/// Asks at the terminal, if somebody is there, until the answer is one of `choices` or is empty.
fn ask(question: &str, choices: &[&str]) -> Option<usize> {
    let terminal = ::console::Term::stderr();
    if !std::io::stdin().is_terminal() || !terminal.is_term() || std::env::var_os("CI").is_some() {
        return None;
    }
    loop {
        terminal.write_str(&format!("{question} [{}] ", choices.join(", "))).ok()?;
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer).ok()?;
        let position = choices.iter().position(|choice| choice.eq_ignore_ascii_case(answer.trim()));
        if position.is_some() || answer.trim().is_empty() {
            return position;
        }
    }
}

//! `stowage add`: adds images, files or charts to a list. It asks their registries which of the references
//! are charts, and `lists::edit` changes the file.

use std::path::PathBuf;

use super::console::Console;
use super::network::NetworkFlags;

use crate::lists::edit;
use crate::util::error::Result;
use crate::util::harmless::redacted;

#[derive(clap::Args)]
pub struct Args {
    /// Image references, the URLs of files, and charts as oci://…
    #[arg(value_name = "REF", required = true)]
    items: Vec<String>,

    /// The list, or a folder in which the component's list is found or made
    #[arg(short, long, value_name = "PATH", default_value = "./requirements", env = "STOWAGE_REQUIREMENTS")]
    requirements: PathBuf,

    /// The component to add to [default: a file's only component, else extra]
    #[arg(long, value_name = "NAME", env = "STOWAGE_COMPONENT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    component: Option<String>,

    #[command(flatten)]
    network: NetworkFlags,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let client = args.network.impatient().client(console)?;
    let charts = super::block_on(async { Ok(edit::charts_among(&client, &args.items, console).await) })?;
    let mut result = edit::add(&args.requirements, args.component.as_deref(), &args.items, &charts)?;
    for item in result.added.iter_mut().chain(&mut result.already_listed) {
        *item = redacted(std::mem::take(item));
    }
    console.result(true, &result, || {
        let component = &result.component;
        let file = result.file.display();
        let added = result.added.iter().map(|item| {
            format!(
                "added {}{item} to {component} in {file}\n",
                if result.charts.contains(item) { "the chart " } else { "" }
            )
        });
        added
            .chain(result.already_listed.iter().map(|item| format!("{item} is in {component} already\n")))
            .collect()
    })
}

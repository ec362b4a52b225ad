//! `stowage completions`: prints shell completions or the man page, both generated from the definitions of
//! the flags.

use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;

use super::Cli;
use super::console::Console;
use crate::util::error::{Error, Result};

#[derive(clap::Args)]
pub struct Args {
    /// A shell, or `man` for the manual page
    #[arg(value_name = "SHELL")]
    target: Target,
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    Bash,
    Elvish,
    Fish,
    Powershell,
    Zsh,
    Man,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let mut bytes = Vec::new();
    let mut complete = |shell| clap_complete::generate(shell, &mut Cli::command(), "stowage", &mut bytes);
    match args.target {
        Target::Bash => complete(Shell::Bash),
        Target::Elvish => complete(Shell::Elvish),
        Target::Fish => complete(Shell::Fish),
        Target::Powershell => complete(Shell::PowerShell),
        Target::Zsh => complete(Shell::Zsh),
        Target::Man => {
            manual(&mut bytes).map_err(|cause| Error::failed(format!("cannot write it: {cause}")))?
        }
    }
    let text = String::from_utf8_lossy(&bytes);
    console.result(true, &serde_json::json!({"text": text}), || text.to_string())
}

/// Writes the man page: a single page, with a section for each command.
fn manual(page: &mut Vec<u8>) -> std::io::Result<()> {
    let mut stowage = Cli::command().disable_help_subcommand(true);
    stowage.build();
    let top = Man::new(stowage.clone());
    top.render_title(page)?;
    top.render_name_section(page)?;
    top.render_synopsis_section(page)?;
    top.render_description_section(page)?;
    top.render_options_section(page)?;
    commands(&stowage, page)?;
    let mut statuses = Vec::new();
    top.render_extra_section(&mut statuses)?;
    page.extend(String::from_utf8_lossy(&statuses).replace(".SH EXTRA", ".SH \"EXIT STATUS\"").bytes());
    Ok(())
}

/// Appends a section for each subcommand of `parent`, and for theirs. The global flags are not repeated.
fn commands(parent: &clap::Command, page: &mut Vec<u8>) -> std::io::Result<()> {
    for command in parent.get_subcommands().filter(|command| command.get_name() != "help") {
        let own = command.clone().mut_args(|arg| {
            let shared = arg.is_global_set() || arg.get_id() == "help";
            if shared { arg.hide(true) } else { arg }
        });
        let man = Man::new(own);
        let mut section = Vec::new();
        man.render_description_section(&mut section)?;
        man.render_synopsis_section(&mut section)?;
        man.render_options_section(&mut section)?;
        let title = format!(".SH \"{}\"", command.get_bin_name().unwrap_or_default().to_uppercase());
        let section =
            String::from_utf8_lossy(&section).replace(".SH SYNOPSIS", ".PP").replace(".SH OPTIONS", ".PP");
        page.extend(section.replace(".SH DESCRIPTION", &title).bytes());
        commands(command, page)?;
    }
    Ok(())
}

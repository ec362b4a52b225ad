//! Adds what a later run needs to the files of a node. A *tree* is a root other than `/`, which is taken to a
//! node afterwards. It also gets the script that puts it there.

use std::path::Path;

use super::noted::{ChosenFlags, Noted};
use super::{Program, Setup, Site};
use crate::util::error::Result;
use crate::util::fs;

const SCRIPT: &str = "/etc/stowage/apply.sh";
/// The script hands this to the node's `stowage`, and never installs it.
const PASSWORD: &str = "/etc/stowage/password";

/// Adds the note of this run to `setup`, and for a tree its script.
pub fn complete(
    site: &Site,
    programs: &[Program],
    choices: ChosenFlags,
    root: &Path,
    setup: &mut Setup,
) -> Result<()> {
    if !programs.iter().any(|program| program.is_on_nodes()) {
        return Ok(());
    }
    let has_user = Noted::add(site, programs, choices, root, setup)?;
    if fs::real(root) == Path::new("/") {
        return Ok(());
    }
    setup.verbatim(SCRIPT, include_str!("apply.sh").into(), false);
    match &site.options.login {
        Some((_, password)) => setup.verbatim(PASSWORD, password.clone(), true),
        None if has_user => {}
        None => setup.obsolete.push(PASSWORD.into()),
    }
    setup.notes.push(format!(
        "take the tree to a node with: tar -C {} -c . | ssh root@NODE \
         'tree=$(mktemp -d) && tar -C \"$tree\" -x && sh \"$tree{SCRIPT}\"'",
        crate::routes::description::word(&root.to_string_lossy())
    ));
    Ok(())
}

//! Turns the lists' `left_out:` entries into findings.
//!
//! Such an entry names something that another tool's list needs and that stowage cannot fetch. `preflight`
//! fails on it and `gc` drops nothing, until a *waiver*, a line in a list that lets a finding pass, names it.

use crate::check::finding::{Finding, NOT_CARRIED_OVER, Subject};
use crate::check::waive::Waivers;
use crate::kinds;
use crate::plan::components::Components;
use crate::plan::list::Lists;
use crate::plan::scope::only;
use crate::plan::want::{Selection, Waiver};
use crate::util::error::{Origin, Result};

/// One finding for each entry that the selected components, distros and architectures need.
pub fn findings(lists: &Lists, selection: &Selection) -> Result<Vec<Finding>> {
    let components = Components::new(&lists.sources)?;
    let chosen = components.closure(&selection.components)?;
    let is_other_component = |name: &str| components.blocks.contains_key(name) && !chosen.contains(name);
    let is_other_distro = |name: &String| !selection.distros.is_empty() && !selection.distros.contains(name);
    let is_arch_chosen = !selection.arches.is_empty()
        || lists.sources.iter().any(|source| !source.list.architectures.is_empty());
    let arches = if selection.arches.is_empty() { lists.architectures()? } else { selection.arches.clone() };

    let mut findings = Vec::new();
    for source in &lists.sources {
        for entry in &source.list.left_out {
            let origin = source.at(entry.line);
            if entry.name.is_empty() || entry.reason.is_empty() {
                return Err(origin.invalid("an entry of `left_out:` needs `name:` and `reason:`"));
            }
            let limit = only(source, &entry.arch)?.or(source.arch.map(|arch| [arch].into()));
            let is_beside_the_run = entry.component.as_deref().is_some_and(is_other_component)
                || entry.distro.as_ref().is_some_and(is_other_distro)
                || limit.is_some_and(|limit| !arches.iter().any(|arch| limit.contains(arch)))
                || (entry.until_arch_is_chosen && is_arch_chosen);
            if !is_beside_the_run {
                findings.push(finding(&entry.name, &entry.reason, &origin));
            }
        }
    }
    Ok(findings)
}

/// A line for each of the [`findings`] that no waiver covers, for commands that go on in spite of them.
pub fn warnings(lists: &Lists, selection: &Selection, waivers: &[Waiver]) -> Result<Vec<String>> {
    let waivers = Waivers::new(waivers, &[], kinds::spellings)?;
    let mut lines = Vec::new();
    for finding in findings(lists, selection)? {
        if waivers.excuse_of(&finding).is_none() {
            let Finding { found_in, name, message, .. } = finding;
            lines.push(format!("{}: `{name}` is {message}; preflight fails on it", found_in[0]));
        }
    }
    Ok(lines)
}

fn finding(name: &str, reason: &str, origin: &Origin) -> Finding {
    let subject = Subject::new("list", name, None, origin);
    let finding = subject.warning(NOT_CARRIED_OVER, format!("left out: {reason}"));
    let pattern = serde_json::Value::from(globset::escape(&finding.name));
    let hint = format!(
        "list what it stands for, if the site needs that; then add `waivers: [{{match: {pattern}, reason: …}}]` \
         to a list of yours, or delete its entry under `left_out:` in a converted list"
    );
    Finding { hint: Some(hint), ..finding }
}

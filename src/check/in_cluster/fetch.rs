//! A *fetch*: one thing that clients ask of the mirror in their own words, and what the kinds share to check one.

use std::collections::BTreeSet;

use crate::check::finding::{Problem, Reason, Subject};
use crate::check::needs::Needs;
use crate::check::pulls::Pull;
use crate::check::report::Report;
use crate::discover::gitops::Source;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::model::versions::{self, Range};
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::util::error::Origin;

/// What a client asks the mirror for.
pub enum Target {
    /// `written` is as in [`Pull`].
    Manifest { image: Reference, written: Option<String> },
    /// A version that the client chooses among a repository's tags.
    Range { image: Reference, written: String, source: Source },
    /// A path outside the registry API, decoded and with no slash at either end.
    Path { path: String, source: Source },
}

/// One thing that clients on one architecture ask for.
pub struct Fetch {
    pub subject: Subject,
    pub arch: Arch,
    /// Fails if the client's request would not reach the mirror, or cannot be understood.
    pub target: Result<Target, Problem>,
    /// Whether only a rollback would ask for it.
    pub is_rollback: bool,
}

impl Fetch {
    /// The same fetch as a rollback makes it.
    #[must_use]
    pub fn in_rollback(self) -> Self {
        Self { is_rollback: true, ..self }
    }

    pub fn name(&self) -> &str {
        &self.subject.name
    }

    /// The source and its path on the mirror, for a [`Target::Path`].
    pub fn at_path(&self) -> Option<(&Source, &str)> {
        match &self.target {
            Ok(Target::Path { path, source }) => Some((source, path.as_str())),
            _ => None,
        }
    }

    /// The want that a list would have for `item`.
    pub fn want<T: Clone>(&self, item: T) -> Want<T> {
        let origin = Origin::new("", 0);
        Want { item, arch: self.arch, components: BTreeSet::new(), origin, only: None }
    }
}

/// Needs that come from no list.
pub fn unlisted(plan: Plan, pulls: Vec<Pull>) -> Needs {
    let mut needs = Needs { has_lists: false, ..Needs::of(plan) };
    needs.pulls.all = pulls.into();
    needs
}

/// Adds the findings about one fetch to `report`, under that fetch's name and places.
pub fn absorb_as(subject: &Subject, mut own: Report, report: &mut Report) {
    for finding in own.missing.iter_mut().chain(&mut own.warnings) {
        finding.name.clone_from(&subject.name);
        finding.found_in.clone_from(&subject.found_in);
    }
    own.not_checked.clear();
    report.absorb(own);
}

/// The problem of a fetch from a path that other registries do not have.
pub fn needs_our_server() -> Problem {
    Reason::Unresolved.because("only `stowage serve` can be asked for it")
}

/// The tag that a deployer takes among `tags`, for a chart or a range of artifacts in a registry.
pub fn chosen_tag(source: &Source, mut tags: Vec<String>) -> Option<String> {
    let asked = source.version.as_deref().unwrap_or("*");
    if tags.contains(&versions::as_tag(asked)) {
        return Some(versions::as_tag(asked));
    }
    if let Some(filter) = &source.filter {
        let filter = regex::Regex::new(filter).ok()?;
        tags.retain(|tag| filter.is_match(tag));
    }
    let range = Range::parse(asked).ok()?;
    versions::sort(&mut tags);
    tags.into_iter().find(|tag| range.matches(tag))
}

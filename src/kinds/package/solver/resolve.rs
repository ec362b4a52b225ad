//! Resolves a list's entries in a catalogue.
//!
//! This is the way into the solver: see [`Catalogue::resolve`].

use std::collections::{BTreeSet, HashMap, HashSet};

use super::closure::{Cause, Closure, Edges, Failure, Id, reach};
use super::pattern;
use super::pool::Pool;
use crate::kinds::package::Catalogue;
use crate::util::error::{Error, Result};
use crate::util::wording::{excerpt, some_of};

/// One entry, as a question to the solver.
#[derive(Clone, Debug)]
pub struct Ask {
    /// The pattern to match. If `build` is set, it is only a name for messages.
    pub text: String,
    /// The one build that the entry stands for, if that is already known.
    pub build: Option<Id>,
    pub no_deps: bool,
}

/// The solver's answer for some entries.
#[derive(Debug, Default)]
pub struct Resolution {
    /// For each entry, in the order of the asks: the builds that it stands for, or why it cannot be
    /// resolved.
    pub roots: Vec<Result<Vec<Id>>>,
    pub edges: Edges,
    pub warnings: Vec<String>,
    /// Paths that are needed and that no record lists: file lists might change the outcome.
    pub unowned: HashSet<String>,
}

impl Resolution {
    /// `roots` and, unless `no_deps`, all the builds that they need.
    pub fn builds(&self, roots: &[Id], no_deps: bool) -> impl Iterator<Item = Id> + use<> {
        let needs = |id| self.edges.get(&id).filter(|_| !no_deps).into_iter().flatten().copied();
        reach(roots.iter().copied(), needs).into_keys()
    }
}

impl Catalogue {
    /// Chooses builds for each entry, with all that they need. Where there is a choice, the `pinned` builds
    /// are preferred. An entry that fails does not affect the others.
    pub fn resolve(&self, asks: &[Ask], recommends: bool, pinned: &[Id]) -> Resolution {
        let pool = Pool::new(self, recommends);
        let is_pinned: HashSet<&Id> = pinned.iter().collect();
        // For each entry: a group of builds for each package that it matches, with the pinned builds first.
        let choices = asks.iter().map(|ask| {
            let mut groups =
                ask.build.map_or_else(|| pattern::matching(&pool, &ask.text), |id| Ok(vec![vec![id]]))?;
            for group in groups.iter_mut() {
                group.sort_by_key(|id| !is_pinned.contains(id));
            }
            Ok(groups)
        });
        let choices: Vec<Result<Vec<Vec<Id>>>> = choices.collect();
        // The best build of each listed package. A dependency on that package is to take the same build.
        let listed: Vec<Id> =
            choices.iter().flatten().flatten().filter_map(|group| group.first().copied()).collect();

        let describe = |id| pool.facts(id).0;
        let mut closure = Closure::new(&describe);
        let mut pass = |favoured: &[&[Id]]| {
            let mut resolution = Resolution::default();
            closure.restart(favoured);
            for (ask, groups) in asks.iter().zip(&choices) {
                let roots = groups.clone().and_then(|groups| {
                    groups
                        .iter()
                        .map(|group| choose(&pool, &mut closure, ask, group, &mut resolution.warnings))
                        .collect()
                });
                resolution.roots.push(roots);
            }
            Resolution { edges: std::mem::take(&mut closure.edges), ..resolution }
        };
        let mut resolution = pass(&[&listed, pinned]);
        // If some entry forces an older build of a package, solve again with that build favoured. Otherwise
        // the newer one might come along needlessly, and apt would prefer it.
        let forced = outdated(&pool, &resolution.edges);
        if !forced.is_empty() {
            resolution = pass(&[&listed, pinned, &forced]);
        }
        Resolution { unowned: pool.unowned.take(), ..resolution }
    }
}

/// Adds the first of `builds` whose needs can be met to the closure, and returns it. Warns if a better one
/// was passed over.
fn choose(
    pool: &Pool<'_>,
    closure: &mut Closure<'_>,
    ask: &Ask,
    builds: &[Id],
    warnings: &mut Vec<String>,
) -> Result<Id> {
    let mut first: Option<Error> = None;
    for &id in builds {
        match if ask.no_deps { Ok(()) } else { closure.add(id) } {
            Ok(()) => {
                warnings.extend(first.map(|why| {
                    format!("taking {}, since a better build is incomplete: {why}", pool.record(id))
                }));
                return Ok(id);
            }
            Err(failure @ Failure { cause: Cause::TooHard, .. }) => {
                return Err(explain(pool, &failure));
            }
            Err(failure) => drop(first.get_or_insert_with(|| explain(pool, &failure))),
        }
    }
    Err(first.unwrap_or_else(|| Error::failed("no build matches")))
}

/// The chosen builds that have a newer one of their name beside them.
fn outdated(pool: &Pool<'_>, edges: &Edges) -> Vec<Id> {
    let mut by_name: HashMap<&str, Vec<Id>> = HashMap::new();
    for &id in edges.keys() {
        by_name.entry(&pool.record(id).name).or_default().push(id);
    }
    by_name.into_values().flat_map(|builds| pool.sorted(builds).into_iter().skip(1)).collect()
}

/// Words a failure, as in `kubelet -> conntrack -> libfoo (>= 2): only 1.9 for arm64`.
fn explain(pool: &Pool<'_>, failure: &Failure) -> Error {
    let arch = pool.catalogue.arch;
    let needs = failure.chain.last().map(|owner| pool.facts(*owner).1).unwrap_or_default();
    let need = needs.get(failure.need);
    let names: BTreeSet<&str> =
        need.iter().flat_map(|need| need.relations()).map(|want| &*want.name).collect();
    let label = |name| if names.len() > 1 { format!("{name} ") } else { String::new() };
    let offers: Vec<String> = names
        .iter()
        .flat_map(|name| pool.offers(name).into_iter().map(move |offer| label(name) + &offer))
        .collect();
    let why = match failure.cause {
        Cause::Missing if offers.is_empty() => format!("nothing provides it for {arch}"),
        Cause::Missing => format!("only {} for {arch}", some_of(&offers, 6)),
        Cause::Conflict { candidate, with } => {
            format!(
                "{} cannot be installed with {}, which is needed too",
                pool.record(candidate),
                pool.record(with)
            )
        }
        Cause::TooHard => "too many combinations were tried without finding one that installs".into(),
    };
    let steps = failure.chain.iter().map(|id| pool.record(*id).name.clone());
    let chain: Vec<String> = steps.chain(need.map(|need| excerpt(&need.to_string(), 200))).collect();
    Error::failed(format!("{}: {}", chain.join(" -> "), excerpt(&why, 600))).hint(
        "add a repository that has what is needed, list another version, or give the package `no_deps: true`",
    )
}

//! The wheels' part of `preflight --store`: which file pip gets from a store, and whether that file has the
//! hash that the Python lock (`pylock.toml`) states.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::entry::{File, Wheel};
use super::installs::Listed;
use crate::check::finding::{Problem, Reason};
use crate::check::programs;
use crate::check::report::Report;
use crate::check::stored::{self, differs, judge, not_stored};
use crate::plan::want::Want;
use crate::store::{Artifact, Key, Kind, View};

/// The normalized name of a file's project. This and the following are keys of a record's `meta`.
pub const PROJECT: Key<String> = Key::new("name");
pub const VERSION: Key<String> = Key::new("version");
pub const REQUIRES_PYTHON: Key<String> = Key::new("python");

/// For each project's name, the positions of its records in the view.
pub struct Projects(pub BTreeMap<String, Vec<usize>>);

impl Projects {
    pub fn of(view: &View) -> Arc<Self> {
        view.derived(|| {
            let mut all = BTreeMap::<_, Vec<_>>::new();
            for (at, held) in view.positions().filter(|(_, held)| held.kind == Kind::Wheel) {
                all.entry(held.meta.text(&PROJECT).unwrap_or_default().to_owned()).or_default().push(at);
            }
            Self(all)
        })
    }
}

/// The store's record of a file. Fails if its bytes differ from the Python lock's, or if the index would list
/// it under another project.
pub fn find<'a>(view: &'a View, file: &File) -> Result<&'a Artifact, Problem> {
    let held =
        view.held(Kind::Wheel, &file.name).filter(|held| held.meta.text(&PROJECT) == Some(&file.project));
    let held = held.ok_or_else(|| not_stored("not in the store"))?;
    if held.digest() == file.sha256 { Ok(held) } else { Err(differs(file.sha256, held.digest())) }
}

/// Checks that the store has all of each file, and that the Python locks have what it depends on. With
/// `deep`, compiled code in a wheel must also be for the right architecture.
pub fn check(wants: &[Want<Wheel>], view: &View, deep: bool, report: &mut Report) {
    let listed = Listed::of(wants);
    let projects = Projects::of(view);
    stored::each(wants, report, Want::subject, |want, report| {
        let Some(file) = want.file() else { return Ok(()) };
        let held = find(view, file)?;
        report.uses(view, [held]);
        stored::whole(&view.store, &held.root)?;
        listed.check_metadata(want, file, &view.store, report);
        let served = projects.0.get(&file.project).into_iter().flatten();
        report.warnings.extend(listed.newer(want, file, served.map(|at| &*view.artifacts[*at].name)));
        if deep && file.has_code() {
            judge(programs::archive(&view.store, &held.digest(), want.arch), &want.subject(), report)?;
        }
        Ok(())
    });
}

/// Reports the packages that have no wheel for a target. A package that has only source code (an sdist) on
/// every platform is meant to be built, and gets a warning. Any other fails.
pub fn gaps(wants: &[Want<Wheel>], report: &mut Report) {
    for want in wants {
        let Wheel::Gap(gap) = &want.item else { continue };
        if gap.always {
            report.warn(
                &want.subject(),
                "sdist-only",
                format!("{}: {}; list what that needs too", gap.package, gap.why),
            );
        } else {
            report.fail(&want.subject(), Reason::OtherArchOnly.because(&gap.why).hint(gap.hint));
        }
    }
}

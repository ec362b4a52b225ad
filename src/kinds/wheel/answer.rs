//! Which file a client gets from a store's index, and whether that has the hash in its lock.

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

pub fn find<'a>(view: &'a View, file: &File) -> Result<&'a Artifact, Problem> {
    let held =
        view.held(Kind::Wheel, &file.name).filter(|held| held.meta.text(&PROJECT) == Some(&file.project));
    let held = held.ok_or_else(|| not_stored("not in the store"))?;
    if held.digest() == file.sha256 { Ok(held) } else { Err(differs(file.sha256, held.digest())) }
}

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

/// Reports the packages that have no wheel.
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

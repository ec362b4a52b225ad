//! The wheels' part of `preflight --store`: which file pip gets from a store, and whether that file has the
//! hash that the Python lock (`pylock.toml`) states and can be installed.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::sync::Arc;

use super::dependencies;
use super::entry::{File, GapCause, Wheel};
use super::installs::{Listed, check_stray, newer_than, stray_warning};
use super::metadata::Metadata;
use crate::check::finding::{Problem, Reason};
use crate::check::programs;
use crate::check::report::Report;
use crate::check::stored::{self, differs, judge, not_stored};
use crate::model::platform::Arch;
use crate::plan::want::Want;
use crate::store::{Artifact, Key, Kind, View};
use crate::util::sync;

/// The normalized name of a file's project. This and the following are keys of a record's `meta`.
pub const PROJECT: Key<String> = Key::new("name");
pub const VERSION: Key<String> = Key::new("version");
pub const REQUIRES_PYTHON: Key<String> = Key::new("python");
pub const UPLOAD_TIME: Key<String> = Key::new("uploaded");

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
        let served = projects.0.get(&file.project).into_iter().flatten();
        let strays = listed.strays(file, served.map(|at| &*view.artifacts[*at].name));
        for stray in &strays {
            let wheel = view.held(Kind::Wheel, &stray.name).filter(|_| stray.is_wheel());
            let content = wheel.map(|held| view.store.open_blob(&held.digest()));
            check_stray(stray, content.map(|content| Metadata::read(stray, BufReader::new(content?))))?;
        }
        report.warnings.extend(strays.first().map(|stray| stray_warning(want, stray)));
        if deep && file.has_code() {
            judge(programs::archive(&view.store, &held.digest(), want.arch), &want.subject(), report)?;
        }
        Ok(())
    });
    let mut files = Vec::from_iter(wants.iter().filter_map(Want::file));
    files.dedup_by(|later, kept| later.name == kept.name);
    // A file that is missing or damaged was reported above.
    let read = sync::map(&files, sync::cores().min(16), |file| {
        find(view, file).ok()?.payload.as_ref().filter(|blob| view.store.has(blob))?;
        let content = view.store.open_blob(&file.sha256);
        Some(content.and_then(|content| Metadata::read(file, BufReader::new(content))))
    });
    let read = files.into_iter().zip(read).filter_map(|(file, read)| Some((file.name.clone(), read?)));
    dependencies::check(wants, &read.collect(), report);
}

/// The stored sdists that `pip install NAME` takes in place of `needed` files, each with the file that it displaces.
/// A newer wheel does not count, since a client passes over one whose dependencies it cannot meet.
pub fn rivals<'a>(view: &'a View, needed: &'a [Artifact], arch: Arch) -> Vec<[&'a Artifact; 2]> {
    let projects = Projects::of(view);
    let rival_of = |record: &'a Artifact| {
        let project = record.meta.text(&PROJECT)?;
        let served = projects.0.get(project)?.iter().map(|position| &view.artifacts[*position]);
        // An sdist is offered to every architecture, whichever it was fetched for.
        let offered = served.filter(|held| held.suits(arch) || !held.name.ends_with(".whl"));
        let newest = newer_than(&record.name, project, offered.map(|held| held.name.as_str()))?;
        let rival = view.held(Kind::Wheel, newest).filter(|_| !newest.ends_with(".whl"))?;
        Some([rival, record])
    };
    needed
        .iter()
        .filter(|record| record.kind == Kind::Wheel && record.suits(arch))
        .filter_map(rival_of)
        .collect()
}

/// Reports the packages that have no wheel for a target. A package that has only source code (an sdist) on
/// every platform is meant to be built, and gets a warning here; [`check`] looks for what builds it. Any other
/// fails.
pub fn gaps(wants: &[Want<Wheel>], report: &mut Report) {
    for want in wants {
        let Wheel::Gap(gap) = &want.item else { continue };
        let reason = match gap.cause {
            GapCause::AlwaysBuilt => {
                report.warn(
                    &want.subject(),
                    "sdist-only",
                    format!(
                        "{}: {}; --store and --registry check that the locks have what builds it",
                        gap.package, gap.why
                    ),
                );
                continue;
            }
            GapCause::BuiltHere | GapCause::NoFile => Reason::OtherArchOnly,
            GapCause::NotMirrorable => Reason::Unresolved,
        };
        report.fail(&want.subject(), reason.because(&gap.why).hint(gap.hint));
    }
}

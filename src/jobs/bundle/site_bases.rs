//! For `export --site`: decides which arguments of `--since` are of which site.
//!
//! A *base* is a report, an earlier bundle, an inventory or a store. It names its site by the labels of its needs. A
//! bundle that is made against another site's base cannot be imported, so none is used on a guess.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::far_side::Since;
use crate::needs::imported::Imported;
use crate::util::error::{Error, Result};
use crate::util::fs;
use crate::util::progress::Reporter;
use crate::util::wording::join;

/// One base, and what it says of its site.
struct Base {
    path: PathBuf,
    labels: BTreeSet<String>,
    is_report: bool,
    /// Whether it was found in a folder, where the bases of other sites may lie too.
    is_from_folder: bool,
}

/// The bases of each of the `exported` sites, in their order. `known` is every site of the lists.
pub fn assign(
    since: &[PathBuf],
    exported: &[String],
    known: &[String],
    reporter: &dyn Reporter,
) -> Result<Vec<Vec<PathBuf>>> {
    let mut bases = Vec::new();
    for mut base in read_all(since)? {
        if !exported.iter().any(|site| base.labels.contains(site)) {
            base.labels.extend(adopter(&base, exported, known, reporter)?);
        }
        bases.push(base);
    }
    let mut assigned = Vec::new();
    for site in exported {
        let mut own = Vec::from_iter(bases.iter().filter(|base| base.labels.contains(site)));
        // A report says what the site has, and an earlier bundle only what it was sent.
        if own.iter().any(|base| base.is_report) {
            own.retain(|base| base.is_report || !base.is_from_folder);
        }
        if own.is_empty() && !since.is_empty() {
            reporter.warn(&format!("--since has nothing of the site `{site}`, so its bundle is whole"));
        }
        assigned.push(own.into_iter().map(|base| base.path.clone()).collect());
    }
    Ok(assigned)
}

/// The site that a base is used for although it names none of the `exported` ones. Fails if the user has named the
/// base, and it is of another site or could be of several.
fn adopter(
    base: &Base,
    exported: &[String],
    known: &[String],
    reporter: &dyn Reporter,
) -> Result<Option<String>> {
    let path = base.path.display();
    let other_site = known.iter().find(|site| base.labels.contains(*site));
    match (other_site, exported) {
        (Some(_), _) if base.is_from_folder => Ok(None),
        (Some(other), _) => Err(Error::invalid(format!(
            "{path} is of the site `{other}`, and not of `{}`",
            join(exported)
        ))
        .hint(
            "give --since the report of the site that will import the bundle, or a folder with all reports",
        )),
        (None, _) if base.is_from_folder => {
            reporter.warn(&format!("{path} names no site of the lists, so it is not used"));
            Ok(None)
        }
        (None, [only]) => {
            reporter.warn(&format!("{path} names no site of the lists, and is taken to be of `{only}`"));
            Ok(Some(only.clone()))
        }
        (None, _) => Err(Error::invalid(format!("{path} names no site of the lists"))
            .hint("export its site alone this time, with --site NAME; that site's next report will name it")),
    }
}

fn read_all(since: &[PathBuf]) -> Result<Vec<Base>> {
    let mut bases = Vec::new();
    for path in since {
        let is_from_folder =
            path.is_dir() && !path.join("index.json").exists() && !path.join("blobs").exists();
        let mut paths = vec![path.clone()];
        if is_from_folder {
            paths = fs::children(path)?;
            paths.retain(|child| looks_like_base(child));
        }
        for path in paths {
            let since = Since::read(&path)?;
            let is_report = matches!(since, Since::Report(_));
            bases.push(Base { path, labels: labels_of(since)?, is_report, is_from_folder });
        }
    }
    Ok(bases)
}

/// Whether a file in a folder is named as a report, a bundle or a bundle's first part.
fn looks_like_base(path: &Path) -> bool {
    let name = path.to_string_lossy().to_ascii_lowercase();
    [".json", ".tar", ".tar.000"].iter().any(|ending| name.ends_with(ending))
}

fn labels_of(since: Since) -> Result<BTreeSet<String>> {
    Ok(match since {
        Since::Report(report) => report.labels(),
        Since::Bundle(bundle) => bundle.claim.into_iter().map(|claim| claim.label).collect(),
        Since::Inventory(_) => BTreeSet::new(),
        Since::Store(store) => {
            let imported = Imported::read(&store.committed()?, &store)?;
            imported.labels.into_values().map(|need| need.claim.label).collect()
        }
    })
}

//! Each format, read from files and held against what its plan must ask for.

mod epiphany;
mod hauler;
mod own;
mod skopeo;
mod zarf;

use std::path::PathBuf;

use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::plan::list::{Lists, Source};
use crate::plan::want::{Selection, Want};
use crate::util::error::Result;

pub use epiphany::EPIPHANY;
pub use hauler::HAULER;
pub use skopeo::SKOPEO;
pub use zarf::ZARF;

/// Files in a temporary folder. In their text, `SUM1` and `SUM2` stand for checksums, and `SHA1` for a SHA-1.
pub struct Folder(pub tempfile::TempDir);

impl Folder {
    pub fn of(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            let text = text.replace("SUM1", &sum(1)).replace("SUM2", &sum(2)).replace("SHA1", &sum(3)[..40]);
            std::fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            std::fs::write(folder.path(name), text).unwrap();
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn load(&self, name: &str) -> Result<Lists> {
        Lists::load(&[self.path(name)])
    }

    /// The plan, and each warning as `file:line: text`, and then each thing that is left out as `file:line: LEFT name`.
    fn read(&self, name: &str) -> (Plan, Vec<String>) {
        let lists = self.load(name).unwrap();
        let warnings = lists.warnings.iter().map(|(origin, text)| format!("{origin}: {text}"));
        let of_source = |source: &Source| {
            let entries = source.list.left_out.iter();
            Vec::from_iter(entries.map(|entry| format!("{}: LEFT {}", source.at(entry.line), entry.name)))
        };
        let warnings = warnings.chain(lists.sources.iter().flat_map(of_source));
        let warnings =
            warnings.map(|text| text.rsplit_once(&format!("{}/", self.0.path().display())).unwrap().1.into());
        (lists.plan(&Selection::default()).unwrap(), warnings.collect())
    }
}

/// The names of all that the lists leave out.
pub fn left_out(lists: &Lists) -> std::collections::BTreeSet<String> {
    lists.sources.iter().flat_map(|source| &source.list.left_out).map(|entry| entry.name.clone()).collect()
}

fn sum(seed: u8) -> String {
    Digest::of(&[seed]).hex()
}

fn lines<T>(wants: &[Want<T>], show: impl Fn(&T) -> String) -> Vec<String> {
    let line = |want: &Want<T>| {
        format!("{} {} [{}]", show(want), want.arch, crate::util::wording::join(&want.components))
    };
    wants.iter().map(line).collect()
}

fn images(plan: &Plan) -> Vec<String> {
    lines(&plan.images, |image| image.reference.to_string())
}

fn files(plan: &Plan) -> Vec<String> {
    lines(&plan.files, |file| file.url.to_string())
}

#[track_caller]
fn assert_start(warnings: &[String], starts: &[&str]) {
    let fit = warnings.len() == starts.len()
        && warnings.iter().zip(starts).all(|(text, start)| text.starts_with(start));
    assert!(fit, "{warnings:#?}");
}

#[test]
fn what_is_no_list_is_refused_with_its_line_and_a_way_out() {
    let cycle = "kind: ZarfPackageConfig\ncomponents:\n  - name: a\n    import: {path: a.yml}\n";
    for (text, line, said) in [
        ("---\napiVersion: apps/v1\nkind: Deployment\n", 2, "--manifests"),
        ("kind: epiphany-cluster\n", 1, "--epiphany-manifest"),
        ("packages:\n  from_repo: [jq]\n", 1, "whole requirements folder"),
        ("files:\n  tool:\n    deps: [a]\n", 2, "options"),
        ("images: [app:1]\n", 1, "in a component"),
        ("app:1\n{{ repo }}/app:1\n", 2, "generate_list.sh"),
        ("https://a.example/tool  SUM1\n", 1, "one URL a line"),
        (
            "apiVersion: content.hauler.cattle.io/v1\nkind: Images\nspec:\n  images:\n    name: a\n",
            5,
            "dashes",
        ),
        ("r.example:\n  images: [app]\n", 2, "dashes"),
        ("```yaml\ncomponents:\n```\n", 1, "remove the lines"),
        ("apiVersion: content.hauler.cattle.io/v1\nkind: images\n", 2, "`Images`"),
        ("applies_to: arm46\n", 1, "arm64"),
        (cycle, 4, "remove one of the imports"),
    ] {
        let error = Folder::of(&[("a.yml", text)]).load("a.yml").unwrap_err();
        assert!(error.hint.as_ref().unwrap().contains(said), "{error:?}");
        assert_eq!(error.origin.unwrap().line, line, "{text}");
    }
}

#[test]
fn entries_that_are_indented_into_the_metadata_are_left_out() {
    let hauler =
        "apiVersion: content.hauler.cattle.io/v1\nkind: Images\nmetadata:\n  spec: {images: [{name: app}]}\n";
    let zarf = "kind: ZarfPackageConfig\nmetadata:\n  components: [{name: a, images: [app]}]\n";
    assert_start(
        &Folder::of(&[("a.yml", hauler), ("b.yml", zarf)]).read("").1,
        &["a.yml:1: LEFT spec of a", "b.yml:1: LEFT components of b"],
    );
}

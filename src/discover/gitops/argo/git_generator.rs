//! Runs an ApplicationSet's `git` generator, which gives parameters for each folder or file of a repository
//! that matches a pattern.
//!
//! An Argo CD `ApplicationSet` makes one `Application` from a template for each set of *parameters* that its
//! *generators* give. stowage needs those Applications in order to mirror their images. [`ANY_CLUSTER`] is
//! the placeholder for what the files do not say about a cluster.

use std::collections::BTreeSet;

use globset::GlobSet;

use super::functions::normalized;
use super::generation::{Generated, Generation, within_limit};
use super::parameters::{ANY_CLUSTER, Language, Parameters, parameters_of};
use super::patterns;
use super::source::submodules;
use crate::discover::gitops::attempt::{AttemptResult, broken};
use crate::discover::gitops::listing::{Listed, Star, matcher};
use crate::discover::gitops::tree::TreePath;
use crate::util::error::Result;
use crate::util::wording::excerpt;
use crate::util::yaml::{self, Node};

/// The patterns in a generator's `directories` or `files`.
struct Selection<'a> {
    included: Vec<&'a str>,
    excluded: Vec<&'a str>,
}

impl<'a> Selection<'a> {
    /// Argo CD compares a folder with a pattern just as that is written, so `./a` excludes nothing. Nor does
    /// `[!a]` mean there what it means here.
    fn of_folders(items: &'a [Node]) -> Self {
        let excluded =
            items.iter().filter(|item| item.is_on("exclude")).filter_map(|item| item.text_at("path"));
        let excluded = excluded.filter(|pattern| !pattern.starts_with("./") && !pattern.contains("[!"));
        Self { excluded: excluded.collect(), ..Self::of(items) }
    }

    fn of(items: &'a [Node]) -> Self {
        let patterns = |excludes: bool| -> Vec<&'a str> {
            let chosen = items.iter().filter(|item| item.is_on("exclude") == excludes);
            chosen.map(|item| item.word("path").unwrap_or_default().trim_start_matches("./")).collect()
        };
        Self { included: patterns(false), excluded: patterns(true) }
    }

    /// The paths that are included and not excluded, if `compile` says what a pattern means.
    fn among(
        &self,
        paths: &BTreeSet<String>,
        compile: fn(&str) -> Result<GlobSet>,
    ) -> Result<BTreeSet<String>> {
        let included = self.included.iter().copied().map(compile).collect::<Result<Vec<_>>>()?;
        let excluded = self.excluded.iter().copied().map(compile).collect::<Result<Vec<_>>>()?;
        let any_matches = |all: &[GlobSet], path: &str| all.iter().any(|pattern| pattern.is_match(path));
        Ok(paths
            .iter()
            .filter(|path| any_matches(&included, path) && !any_matches(&excluded, path))
            .cloned()
            .collect())
    }
}

impl Generation<'_, '_> {
    pub fn git(&mut self, settings: &Node) -> AttemptResult<Vec<Generated>> {
        if ["repoURL", "revision", "directories", "files"]
            .iter()
            .any(|key| settings.at(key).to_yaml().contains(ANY_CLUSTER))
        {
            self.lacks_cluster = true;
            return Ok(Vec::new());
        }
        let (listed, selection) = match (settings.at("directories").items(), settings.at("files").items()) {
            ([], []) => return broken("its `git` generator has no `directories` or `files`"),
            ([], files) => (Listed::Files, Selection::of(files)),
            (directories, _) => (Listed::Folders, Selection::of_folders(directories)),
        };
        let url = settings.word("repoURL").unwrap_or_default();
        let (start, _) = patterns::split(selection.included.first().copied().unwrap_or_default());
        let top = self.attempt.argo_repository(self.set, url, settings.word("revision"), start)?.at("");
        self.attempt.report_obstacles(&[submodules(&top)])?;
        let found = match listed {
            Listed::Folders => self.folders(&top, &selection, settings)?,
            Listed::Files => self.files(&top, &selection, settings)?,
        };
        found
            .into_iter()
            .map(|parameters| self.with_values(settings, parameters).map(Generated::surely))
            .collect()
    }

    fn folders(
        &mut self,
        top: &TreePath,
        selection: &Selection<'_>,
        settings: &Node,
    ) -> AttemptResult<Vec<Parameters>> {
        let mut paths = BTreeSet::new();
        for pattern in &selection.included {
            paths.extend(self.attempt.matching(
                top,
                &patterns::of_generated_folders(pattern),
                Listed::Folders,
            )?);
        }
        let paths = selection
            .among(&paths, |pattern| matcher(&patterns::of_generated_folders(pattern), Star::WithinName))?;
        Ok(paths.iter().map(|folder| self.path_parameters(settings, folder, None)).collect())
    }

    fn files(
        &mut self,
        top: &TreePath,
        selection: &Selection<'_>,
        settings: &Node,
    ) -> AttemptResult<Vec<Parameters>> {
        let mut candidates = BTreeSet::new();
        for pattern in selection.included.iter().copied().flat_map(patterns::covering_git) {
            candidates.extend(self.attempt.matching(top, &pattern, Listed::Files)?);
        }
        // A switch of the controller's decides how it reads these patterns, so a file counts if either way finds it.
        let mut paths = selection.among(&candidates, patterns::of_git)?;
        paths.extend(selection.among(&candidates, |pattern| matcher(pattern, Star::WithinName))?);
        let mut all = Vec::new();
        for path in &paths {
            let file = self.attempt.open(&top.join(path))?;
            let content = yaml::first(&self.attempt.read(&file)?, path)?;
            let is_list = matches!(content.value, yaml::Value::List(_));
            let elements = if is_list { content.items() } else { std::slice::from_ref(&content) };
            let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
            for element in elements {
                if element.text().is_some() || !element.items().is_empty() {
                    return broken(format!("{} holds neither a map nor a list of maps", excerpt(path, 200)));
                }
                let mut parameters = self.language.shape(parameters_of(element));
                parameters.extend(self.path_parameters(settings, folder, Some(name)));
                all.push(parameters);
            }
            within_limit(all.len())?;
        }
        Ok(all)
    }

    /// The parameters that say where a folder is, or a file in it.
    fn path_parameters(&self, settings: &Node, folder: &str, file: Option<&str>) -> Parameters {
        let basename = folder.rsplit('/').next().unwrap_or(folder);
        let mut fields = Parameters::new();
        for (key, name) in [("basename", Some(basename)), ("filename", file)] {
            if let Some(name) = name {
                fields.insert(key.to_owned(), name.into());
                fields.insert(format!("{key}Normalized"), normalized(name).into());
            }
        }
        let mut parameters = Parameters::new();
        if self.language == Language::Plain {
            parameters.insert("path".into(), folder.into());
            parameters.extend(fields.into_iter().map(|(key, value)| (format!("path.{key}"), value)));
            for (index, segment) in folder.split('/').enumerate() {
                parameters.insert(format!("path[{index}]"), segment.into());
            }
        } else {
            fields.insert("path".into(), folder.into());
            fields.insert("segments".into(), folder.split('/').collect());
            parameters.insert("path".into(), fields.into());
        }
        match settings.word("pathParamPrefix") {
            Some(prefix) => {
                self.language.shape(Parameters::from_iter([(prefix.to_owned(), parameters.into())]))
            }
            None => parameters,
        }
    }
}

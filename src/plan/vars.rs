//! Fills in the variables, written `${name}`, in the entries of a user's list.
//!
//! There are three levels, and an inner one hides an outer: the built-in `arch` and `machine`, the `vars:` at
//! the top of the lists, and the `vars:` of a component (a named group of entries). A list in a folder that
//! is named after an architecture, such as `arm64/`, sets variables for that architecture only.

use std::collections::{BTreeMap, BTreeSet};

use super::list::Source;
use crate::model::platform::Arch;
use crate::model::query;
use crate::util::error::{Error, Origin, Result};
use crate::util::yaml::At;

/// How deep variables may refer to each other, and how long a value may grow.
const MAX_DEPTH: usize = 16;
const MAX_LENGTH: usize = 16 << 10;

const BUILT_IN: [&str; 2] = ["arch", "machine"];

/// The variables that hold in one component, or at the top, for one architecture.
pub struct Vars<'a> {
    pub arch: Arch,
    values: BTreeMap<&'a str, &'a str>,
    /// The names that any architecture's folder sets.
    by_folder: BTreeSet<&'a str>,
    outer: Option<&'a Vars<'a>>,
}

/// A text while it is being filled in.
#[derive(Default)]
struct Filled<'t> {
    text: String,
    /// Each use of a variable so far.
    used: Vec<&'t str>,
}

impl<'a> Vars<'a> {
    pub fn built_in(arch: Arch) -> Self {
        let values = BUILT_IN.into_iter().zip([arch.go_name(), arch.machine()]).collect();
        Self { arch, values, by_folder: BTreeSet::new(), outer: None }
    }

    /// A new level of variables inside this one. An architecture's folder overrides the top folder;
    /// two files on one level must agree.
    pub fn with(
        &'a self,
        blocks: impl Iterator<Item = (&'a Source, &'a BTreeMap<String, At<String>>)>,
    ) -> Result<Self> {
        let mut by_folder = BTreeSet::new();
        let mut stated: BTreeMap<(bool, &str), (&str, Origin)> = BTreeMap::new();
        for (source, vars) in blocks {
            if let Some(arch) = source.arch {
                by_folder.extend(vars.keys().map(String::as_str));
                if arch != self.arch {
                    continue;
                }
            }
            for (name, value) in vars {
                let origin = source.at(value.line);
                if BUILT_IN.contains(&name.as_str()) {
                    return Err(origin
                        .invalid(format!("the variable `{name}` is built in"))
                        .hint("choose another name"));
                }
                match stated.insert((source.arch.is_some(), name), (value, origin.clone())) {
                    Some((other, first)) if other != value.as_str() => {
                        return Err(origin
                            .invalid(format!(
                                "the variable `{name}` is `{}` here, but `{other}` at {first}",
                                value.value
                            ))
                            .hint("set it in one place"));
                    }
                    _ => {}
                }
            }
        }
        let values = stated.into_iter().map(|((_, name), (value, _))| (name, value)).collect();
        Ok(Self { arch: self.arch, values, by_folder, outer: Some(self) })
    }

    /// A new level inside this one, which has at most one variable: a name and its value.
    pub fn with_value(&'a self, variable: Option<(&'a str, &'a str)>) -> Self {
        Self {
            arch: self.arch,
            values: variable.into_iter().collect(),
            by_folder: BTreeSet::new(),
            outer: Some(self),
        }
    }

    /// This level, and then each level around it.
    fn levels(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |level| level.outer)
    }

    pub fn fill(&self, text: &str) -> Result<String> {
        let mut filled = Filled::default();
        self.fill_into(&mut filled, text, 0).map(|()| filled.text)
    }

    /// Whether `text` uses `${arch}` or `${machine}`, if only through another variable.
    pub fn names_arch(&self, text: &str) -> bool {
        self.uses(text, |name| BUILT_IN.contains(&name))
    }

    /// Whether `text` may be filled in otherwise for another architecture.
    pub fn may_vary(&self, text: &str) -> bool {
        self.names_arch(text)
            || self.uses(text, |name| self.levels().any(|level| level.by_folder.contains(name)))
    }

    fn uses(&self, text: &str, wanted: impl Fn(&str) -> bool) -> bool {
        self.used_by(text).iter().any(|name| wanted(name))
    }

    /// The variables that `text` uses, if only through others. None if it cannot be filled in.
    pub fn used_by(&self, text: &str) -> Vec<String> {
        let mut filled = Filled::default();
        match self.fill_into(&mut filled, text, 0) {
            Ok(()) => filled.used.into_iter().map(str::to_owned).collect(),
            Err(_) => Vec::new(),
        }
    }

    fn fill_into<'t>(&'t self, filled: &mut Filled<'t>, mut text: &'t str, depth: usize) -> Result<()> {
        while let Some((before, rest)) = text.split_once("${") {
            let Some((name, after)) = rest.split_once('}') else {
                return Err(Error::invalid("`${` has no closing `}`")
                    .hint("inside `[…]` or `{…}`, put quotes around the value"));
            };
            let Some(value) = self.levels().find_map(|level| level.values.get(name.trim())) else {
                // `record` writes such a variable in place of a token. The entry names its file without it too.
                if let Some(withheld) = query::of_unset_variable(name.trim()) {
                    filled.text.extend([before, &withheld]);
                    text = after;
                    continue;
                }
                let known: BTreeSet<&str> =
                    self.levels().flat_map(|level| level.values.keys().copied()).collect();
                return Err(Error::unknown("variable", name, known));
            };
            if depth == MAX_DEPTH || filled.text.len() > MAX_LENGTH || filled.used.len() == MAX_LENGTH {
                return Err(Error::invalid(format!(
                    "the variable `{name}` refers to itself, or grows without end"
                )));
            }
            filled.used.push(name.trim());
            filled.text.push_str(before);
            self.fill_into(filled, value, depth + 1)?;
            text = after;
        }
        filled.text.push_str(text);
        Ok(())
    }
}

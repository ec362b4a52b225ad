//! Fills in `${name}`.

use std::collections::BTreeMap;

use super::Source;
use crate::error::{Error, Origin, Result};
use crate::platform::Arch;
use crate::yaml::At;

/// How deep variables may refer to each other, and how long a value may grow.
const MAX_DEPTH: usize = 16;
const MAX_LENGTH: usize = 16 << 10;

/// The variables that hold in one component for one architecture.
#[derive(Clone)]
pub struct Vars<'a> {
    pub arch: Arch,
    values: BTreeMap<&'a str, &'a str>,
}

impl<'a> Vars<'a> {
    pub fn new(arch: Arch) -> Self {
        Self { arch, values: [("arch", arch.go_name()), ("machine", arch.machine())].into() }
    }

    /// Adds `blocks` over what is there. An architecture's folder overrides the top folder;
    /// two files on one level must agree.
    pub fn with(
        mut self,
        blocks: impl Iterator<Item = (&'a Source, &'a BTreeMap<String, At<String>>)>,
    ) -> Result<Self> {
        let mut stated: BTreeMap<(bool, &str), (&str, Origin)> = BTreeMap::new();
        for (source, vars) in blocks.filter(|(source, _)| source.arch.is_none_or(|arch| arch == self.arch)) {
            for (name, value) in vars {
                let origin = source.at(value.line);
                if matches!(name.as_str(), "arch" | "machine") {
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
        self.values.extend(stated.into_iter().map(|((_, name), (value, _))| (name, value)));
        Ok(self)
    }

    pub fn fill(&self, text: &str) -> Result<String> {
        let mut filled = String::new();
        self.fill_into(&mut filled, text, 0, &mut MAX_LENGTH.clone())?;
        Ok(filled)
    }

    fn fill_into(&self, filled: &mut String, mut text: &str, depth: usize, steps: &mut usize) -> Result<()> {
        while let Some((before, rest)) = text.split_once("${") {
            let Some((name, after)) = rest.split_once('}') else {
                return Err(Error::invalid("`${` has no closing `}`")
                    .hint("inside `[…]` or `{…}`, put quotes around the value"));
            };
            let value = self.values.get(name.trim());
            let value = value.ok_or_else(|| Error::unknown("variable", name, self.values.keys().copied()))?;
            if depth == MAX_DEPTH || filled.len() > MAX_LENGTH || *steps == 0 {
                return Err(Error::invalid(format!(
                    "the variable `{name}` refers to itself, or grows without end"
                )));
            }
            *steps -= 1;
            filled.push_str(before);
            self.fill_into(filled, value, depth + 1, steps)?;
            text = after;
        }
        filled.push_str(text);
        Ok(())
    }
}

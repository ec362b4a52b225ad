//! Chooses packages as apt does: the highest version of each name, with no second try.

use std::collections::BTreeMap;

/// A package's fields.
pub type Build<'a> = BTreeMap<&'a str, &'a str>;

pub struct Index<'a>(Vec<Build<'a>>);

fn numbers(version: &str) -> Vec<u32> {
    version.split('.').map(|number| number.parse().unwrap()).collect()
}

/// Each `name` or `name (OP version)` in a field.
fn relations<'a>(build: &Build<'a>, field: &str) -> Vec<&'a str> {
    build.get(field).map_or_else(Vec::new, |list| list.split(", ").collect())
}

fn matches(build: &Build, relation: &str) -> bool {
    let words: Vec<&str> = relation.split([' ', '(', ')']).filter(|word| !word.is_empty()).collect();
    let version = numbers(build["Version"]);
    words[0] == build["Package"]
        && match words[1..] {
            [] => true,
            ["=", other] => version == numbers(other),
            [">=", other] => version >= numbers(other),
            ["<<", other] => version < numbers(other),
            _ => panic!("upstream never said `{relation}`"),
        }
}

impl<'a> Index<'a> {
    pub fn parse(text: &'a str) -> Self {
        let fields = |stanza: &'a str| stanza.lines().filter_map(|line| line.split_once(": ")).collect();
        Self(text.split("\n\n").filter(|stanza| !stanza.trim().is_empty()).map(fields).collect())
    }

    /// That version, or else the highest.
    pub fn find(&self, name: &str, version: Option<&str>) -> Option<&Build<'a>> {
        let builds = self.0.iter().filter(|build| build["Package"] == name);
        let builds = builds.filter(|build| version.is_none_or(|version| build["Version"] == version));
        builds.max_by_key(|build| numbers(build["Version"]))
    }

    /// What `apt-get install name[=version]` takes on an empty system, if it is told the versions of `also`.
    pub fn install(
        &self,
        name: &str,
        version: Option<&str>,
        also: &[(&str, &str)],
    ) -> Result<Vec<&Build<'a>>, String> {
        let mut taken = vec![self.find(name, version).ok_or("it is not there")?];
        let mut needs = relations(taken[0], "Depends");
        while let Some(need) = needs.pop() {
            let name = need.split(' ').next().unwrap();
            if taken.iter().all(|build| build["Package"] != name) {
                let told = also.iter().find(|(other, _)| *other == name).map(|(_, version)| *version);
                let build = self.find(name, told).ok_or(format!("{name} is not there"))?;
                needs.extend(relations(build, "Depends"));
                taken.push(build);
            }
            if !taken.iter().any(|build| matches(build, need)) {
                return Err(format!("{need} is not the highest version"));
            }
        }
        let mut breaks = taken.iter().flat_map(|build| relations(build, "Breaks"));
        match breaks.find(|broken| taken.iter().any(|build| matches(build, broken))) {
            Some(broken) => Err(format!("what it needs breaks {broken}")),
            None => Ok(taken),
        }
    }
}

//! Reads a served package index, and chooses builds from it as apt and dnf do.

/// A package's name, and the versions of it that are meant.
struct Relation {
    name: String,
    /// An operator as Debian writes it, and a version.
    range: Option<(String, String)>,
}

/// One version of one package.
pub struct Build {
    pub name: String,
    pub version: String,
    /// Where its file is, below the repository's root.
    pub path: String,
    pub sha256: String,
    needs: Vec<Relation>,
    breaks: Vec<Relation>,
}

/// The builds that a repository offers.
pub struct Index(pub Vec<Build>);

fn numbers(version: &str) -> Vec<u32> {
    version.split('.').map(|number| number.parse().unwrap()).collect()
}

impl Relation {
    fn matches(&self, build: &Build) -> bool {
        let in_range = |(operator, limit): &(String, String)| match operator.as_str() {
            "=" => numbers(&build.version) == numbers(limit),
            ">=" => numbers(&build.version) >= numbers(limit),
            "<<" => numbers(&build.version) < numbers(limit),
            _ => panic!("upstream never used the operator `{operator}`"),
        };
        self.name == build.name && self.range.as_ref().is_none_or(in_range)
    }
}

/// Reads one stanza of a `Packages` file.
fn deb_build(stanza: &str) -> Build {
    let field = |key: &str| stanza.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": "));
    let relation = |text: &str| {
        let mut words = text.split([' ', '(', ')']).filter(|word| !word.is_empty()).map(String::from);
        Relation { name: words.next().unwrap(), range: words.next().zip(words.next()) }
    };
    let relations = |key| field(key).into_iter().flat_map(|list| list.split(", ")).map(relation).collect();
    Build {
        name: field("Package").unwrap().into(),
        version: field("Version").unwrap().into(),
        path: field("Filename").unwrap().into(),
        sha256: field("SHA256").unwrap().into(),
        needs: relations("Depends"),
        breaks: relations("Breaks"),
    }
}

/// The text between the first `start` and the next `end`.
pub fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// Reads one `<package>` of a `primary.xml`.
fn rpm_build(element: &str) -> Build {
    let attribute = |text: &str, key: &str| between(text, &format!(" {key}=\""), "\"").map(String::from);
    let relation = |entry: &str| {
        let operator = attribute(entry, "flags").map(|flags| match flags.as_str() {
            "EQ" => "=".into(),
            "GE" => ">=".into(),
            "LT" => "<<".into(),
            _ => flags,
        });
        Relation { name: attribute(entry, "name").unwrap(), range: operator.zip(attribute(entry, "ver")) }
    };
    let relations = |tag: &str| {
        let list = between(element, &format!("<rpm:{tag}>"), &format!("</rpm:{tag}>")).unwrap_or_default();
        list.split("<rpm:entry").skip(1).map(relation).collect()
    };
    Build {
        name: between(element, "<name>", "<").unwrap().into(),
        version: attribute(element, "ver").unwrap(),
        path: attribute(element, "href").unwrap(),
        sha256: between(element, "pkgid=\"YES\">", "<").unwrap().into(),
        needs: relations("requires"),
        breaks: relations("conflicts"),
    }
}

/// A build in `taken` that another one there breaks.
fn broken<'a>(taken: &[&'a Build]) -> Option<&'a Build> {
    let is_broken =
        |build: &&Build| taken.iter().flat_map(|other| &other.breaks).any(|one| one.matches(build));
    taken.iter().copied().find(is_broken)
}

impl Index {
    pub fn of_debs(packages: &str) -> Self {
        Self(packages.split("\n\n").filter(|stanza| !stanza.trim().is_empty()).map(deb_build).collect())
    }

    pub fn of_rpms(primary: &str) -> Self {
        Self(primary.split("<package ").skip(1).map(rpm_build).collect())
    }

    /// The build with that version, or without one the highest.
    pub fn find(&self, name: &str, version: Option<&str>) -> Option<&Build> {
        let builds = self.0.iter().filter(|build| build.name == name);
        let builds = builds.filter(|build| version.is_none_or(|version| build.version == version));
        builds.max_by_key(|build| numbers(&build.version))
    }

    /// What apt installs for `root` on an empty system. It takes the highest version of each dependency, or the
    /// first one that `versions` gives for it, and makes no second try.
    pub fn apt<'a>(&'a self, root: &'a Build, versions: &[(&str, &str)]) -> Result<Vec<&'a Build>, String> {
        let mut taken = vec![root];
        let mut needs = Vec::from_iter(&root.needs);
        while let Some(need) = needs.pop() {
            let name = &need.name;
            if taken.iter().all(|build| build.name != *name) {
                let version = versions.iter().find(|(other, _)| other == name).map(|(_, version)| *version);
                let build = self.find(name, version).ok_or(format!("{name} is not there"))?;
                needs.extend(&build.needs);
                taken.push(build);
            }
            if !taken.iter().any(|build| need.matches(build)) {
                return Err(format!("the version of {name} that apt takes is not {:?}", need.range));
            }
        }
        match broken(&taken) {
            Some(build) => Err(format!("what it needs breaks {} {}", build.name, build.version)),
            None => Ok(taken),
        }
    }

    /// Completes `taken` as dnf does, which tries every version of a dependency.
    pub fn dnf<'a>(&'a self, taken: Vec<&'a Build>) -> Option<Vec<&'a Build>> {
        if broken(&taken).is_some() {
            return None;
        }
        let mut needs = taken.iter().flat_map(|build| &build.needs);
        let Some(need) = needs.find(|need| !taken.iter().any(|build| need.matches(build))) else {
            return Some(taken);
        };
        if taken.iter().any(|build| build.name == need.name) {
            return None;
        }
        let mut candidates = self.0.iter().filter(|build| need.matches(build));
        candidates.find_map(|build| self.dnf([&taken[..], &[build]].concat()))
    }
}

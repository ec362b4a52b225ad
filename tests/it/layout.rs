//! The shape of the source: which way imports go, and who may know of a kind.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// A module's path below the crate.
type Module = Vec<String>;

struct File {
    /// Without comments and unit tests.
    code: String,
    /// What each name in a `use` stands for, and whether it is exported.
    uses: BTreeMap<String, (Module, bool)>,
}

static FILES: LazyLock<BTreeMap<Module, File>> = LazyLock::new(|| {
    let mut texts = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut texts);
    let statement = Regex::new(r"(?m)^(pub )?use ([^;{]*?)(?:::\{([^;]*)\})?;").unwrap();
    let file = |(module, text): (&Module, &String)| {
        let mut uses = BTreeMap::new();
        for found in statement.captures_iter(text) {
            for item in found.get(3).map_or("self", |items| items.as_str()).split(',').map(str::trim) {
                let whole = format!("{}::{item}", &found[2]).replace("::self", "");
                let (path, name) = whole.split_once(" as ").unwrap_or((&whole, whole.rsplit("::").next()?));
                let path = absolute(module, path, &texts);
                uses.extend(path.map(|path| (name.to_owned(), (path, found.get(1).is_some()))));
            }
        }
        Some((module.clone(), File { code: statement.replace_all(text, "").into(), uses }))
    };
    texts.iter().filter_map(file).collect()
});

fn read(folder: &Path, module: &[String], into: &mut BTreeMap<Module, String>) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let below = if name == "mod" { module.to_vec() } else { [module, &[name.to_owned()]].concat() };
        if ["lib", "main", "tests", "fuzz"].contains(&name) {
        } else if path.is_dir() {
            read(&path, &below, into);
        } else if path.extension().is_some_and(|end| end == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            let code = lines.filter(|line| !line.trim_start().starts_with("//"));
            into.insert(below, code.collect::<Vec<_>>().join("\n"));
        }
    }
}

/// A path as it is written in `module`, unless it leads out of the crate.
fn absolute<T>(module: &Module, path: &str, all: &BTreeMap<Module, T>) -> Option<Module> {
    let steps: Module = path.split("::").map(str::to_owned).collect();
    let up = steps.iter().take_while(|step| *step == "super").count();
    match steps[0].as_str() {
        "crate" => Some(steps[1..].to_vec()),
        "super" => Some([&module[..module.len() - up], &steps[up..]].concat()),
        _ => all.contains_key(&[module, &steps[..1]].concat()).then(|| [&module[..], &steps].concat()),
    }
}

/// The file that defines an item, through any `pub use`. `None`: the path is that of a module.
fn home(path: &Module) -> Option<Module> {
    let length = (1..=path.len()).rev().find(|length| FILES.contains_key(&path[..*length]))?;
    match FILES[&path[..length]].uses.get(path.get(length)?) {
        Some((target, true)) => home(target),
        _ => Some(path[..length].to_vec()),
    }
}

/// The files whose items a file uses.
fn imports(module: &Module) -> BTreeSet<Module> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b(\w+)((?:::\w+)+)").unwrap());
    let File { code, uses } = &FILES[module];
    let written = PATH.captures_iter(code).filter_map(|found| match uses.get(&found[1]) {
        Some((start, _)) => {
            Some(start.iter().cloned().chain(found[2].split("::").skip(1).map(Into::into)).collect())
        }
        None => absolute(module, &found[0], &FILES),
    });
    let used = uses.values().filter(|(_, exported)| !exported).map(|(path, _)| path.clone());
    written.chain(used).filter_map(|path| home(&path)).filter(|home| home != module).collect()
}

fn shown<'a>(modules: impl IntoIterator<Item = &'a Module>) -> Vec<String> {
    modules.into_iter().map(|module| module.join("/")).collect()
}

/// The top modules. Each imports only from those before it.
const LAYERS: [&str; 21] = [
    "util",
    "model",
    "crypto",
    "store",
    "net",
    "patch",
    "discover",
    "contents",
    "plan",
    "lock",
    "routes",
    "check",
    "fetch",
    "versions",
    "recording",
    "kinds",
    "needs",
    "compat",
    "lists",
    "jobs",
    "cli",
];

#[test]
fn each_top_module_imports_only_from_those_before_it() {
    let lib = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/lib.rs")).unwrap();
    let tops: Vec<&str> =
        lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    assert_eq!(tops, LAYERS);
    let row = |module: &Module| LAYERS.iter().position(|top| *top == module[0]).unwrap();
    let mut upward = BTreeSet::new();
    for module in FILES.keys() {
        for used in imports(module).into_iter().filter(|used| row(used) > row(module)) {
            upward.insert(format!("{} -> {}", module.join("/"), used[0]));
        }
    }
    // A list, a plan and a lock have one section for each kind.
    let sections = ["lock/document -> kinds", "plan -> kinds", "plan/list -> kinds"];
    assert_eq!(Vec::from_iter(upward), sections);
}

/// A folder's files may use what its `mod.rs` defines, although that calls them.
#[test]
fn no_files_import_each_other_in_a_circle() {
    let beside = |module: &Module| {
        Vec::from_iter(imports(module).into_iter().filter(|used| !module.starts_with(used)))
    };
    let mut left: BTreeMap<&Module, Vec<Module>> =
        FILES.keys().map(|module| (module, beside(module))).collect();
    assert!(left.values().map(Vec::len).sum::<usize>() > FILES.len(), "the imports were not found");
    // Takes away the files that import none of the rest, or that none of the rest imports.
    loop {
        let imported: BTreeSet<Module> = left.values().flatten().cloned().collect();
        let there: BTreeSet<&Module> = left.keys().copied().collect();
        left.retain(|module, used| {
            imported.contains(*module) && used.iter().any(|used| there.contains(used))
        });
        if left.len() == there.len() {
            break;
        }
    }
    assert_eq!(shown(left.into_keys()), [""; 0]);
}

/// The folders of `src/kinds`.
const KINDS: [&str; 6] = ["chart", "file", "git", "image", "package", "wheel"];

#[test]
fn the_folder_of_kinds_holds_only_kinds() {
    let inside = FILES.keys().filter(|module| module.len() == 2 && module[0] == "kinds");
    assert_eq!(Vec::from_iter(inside.map(|module| &module[1])), KINDS);
    for kind in KINDS {
        let code = &FILES[&["kinds".into(), kind.into()][..]].code;
        assert!(code.contains("impl ArtifactKind for "), "kinds/{kind} is no kind");
    }
    // A re-export would let another file use one kind's item without naming the kind.
    let exports = FILES[&["kinds".into()][..]].uses.iter().filter(|(_, (_, exported))| *exported);
    assert_eq!(Vec::from_iter(exports.map(|(name, _)| name)), [""; 0]);
}

/// The only files outside `kinds` that name a kind, each with its reason. A name that ends in `/` is a folder.
const MAY_NAME_A_KIND: &[(&str, &str)] = &[
    ("store/artifact", "defines the types of record, and what the store must know of each"),
    ("plan", "a plan has a section for each kind"),
    ("plan/list", "a list has a section for each kind"),
    ("lock/document", "a lock has a section for each kind"),
    ("compat/", "each other tool's format has its own fixed set of kinds"),
    ("lists/formats/plain", "a line of a text list is an image or a file"),
    ("lists/edit/add", "`stowage add` takes images, files and charts"),
    ("cli/add", "it asks which of the references that `stowage add` was given are charts"),
    ("needs/manifests/entry", "a manifest at a URL is wanted as a file too"),
    ("needs/manifests/read", "a manifest at a URL is read from the store as a file"),
    ("needs/manifests/group", "a listed chart is rendered, and then read like manifests"),
    ("needs/manifests/sources", "a deployer's source is a chart, a file, a Git ref or an image"),
    ("needs/manifests/supply", "it unpacks each of those four sorts of source"),
    ("needs/manifests/fetch", "it adds the images and sources of manifests to a download"),
    ("needs/manifests/gather", "it adds the images and sources of manifests to a check"),
    ("needs/manifests/unlisted", "it reports the images and sources of manifests that no list has"),
    ("needs/signatures", "a `verify:` rule matches images and OCI charts"),
    ("jobs/node_config/facts", "nodes' files depend on the store's images, files, distros and submodules"),
    ("jobs/node_config/packages", "it configures apt and dnf"),
    ("jobs/serve/misses", "a miss tells enough to write an entry only for an image or a file"),
    ("jobs/serve/registry/write", "what a client pushes is described by the image kind"),
    ("jobs/serve/push/record", "a pushed index takes the place of its children, which are images"),
];

/// The first place where a file names one kind.
fn naming_of_a_kind(module: &Module) -> Option<String> {
    static NAMING: LazyLock<Regex> = LazyLock::new(|| {
        let nouns = "(image|file|chart|package|git|wheel|deb|rpm|metadata|referrer)";
        let sections = "(images|files|charts|packages|git|wheels)";
        let patterns = [
            // A type of record.
            r"\bKind::[A-Z][a-z]\w*|\benum Kind\b".to_owned(),
            // A section of a list, a plan or a lock.
            format!(r"\b(plan|unexpanded|lock|list|component|block|or_default\(\))\s*\.{sections}\b"),
            r#""images": .*"files": "#.to_owned(),
            // A kind's noun, in a comparison, a pattern or a finding.
            format!(r#"(kind|noun|kind\.name\(\))( [!=]=|:) "{nouns}"|Subject::new\(\s*"{nouns}""#),
            r"(match |matches!\().*\b(kind\.name\(\)|\.noun\b)".to_owned(),
        ];
        Regex::new(&patterns.join("|")).unwrap()
    });
    // The store's own classes of record, most of which stand for one kind.
    static CLASS: LazyLock<Regex> = LazyLock::new(|| {
        let variants = "Role::(Platforms|Payload|Companion|Referrer)|Namespace::(Registry|Url|Distro|Flat)";
        Regex::new(&format!(r"\b({variants})\b|\bkind\.(role|namespace)\(\)")).unwrap()
    });
    let File { code, uses } = &FILES[module];
    let is_of_one_kind = |path: &Module| path[0] == "kinds" && path.len() > 1 && KINDS.contains(&&*path[1]);
    let mut paths = imports(module).into_iter().chain(uses.values().map(|(path, _)| path.clone()));
    let class = CLASS.find(code).filter(|_| module[0] != "store");
    let written = NAMING.find(code).or(class).map(|found| found.as_str().to_owned());
    written.or_else(|| paths.find(is_of_one_kind).map(|path| path.join("::")))
}

#[test]
fn only_the_listed_files_name_a_kind() {
    let covers = |place: &str, file: &str| place == file || (place.ends_with('/') && file.starts_with(place));
    let mut namings = BTreeMap::new();
    for module in FILES.keys().filter(|module| module[0] != "kinds") {
        namings.extend(naming_of_a_kind(module).map(|naming| (module.join("/"), naming)));
    }
    for (place, reason) in MAY_NAME_A_KIND {
        let is_needed = namings.keys().any(|file| covers(place, file));
        assert!(is_needed, "{place} names no kind any more, so take it off the list (its reason: {reason})");
    }
    namings.retain(|file, _| !MAY_NAME_A_KIND.iter().any(|(place, _)| covers(place, file)));
    assert!(namings.is_empty(), "move these decisions into `ArtifactKind`: {namings:#?}");
}

#[test]
fn what_answers_requests_cannot_reach_a_source() {
    let serves = |module: &&Module| {
        module.starts_with(&["jobs".into(), "serve".into()])
            || module.iter().any(|step| step == "routes" || step == "epirepo")
    };
    let serving = Vec::from_iter(FILES.keys().filter(serves));
    assert!(serving.len() > 20);
    for module in serving {
        let clients = imports(module).into_iter().filter(|used| used[0] == "net");
        assert_eq!(shown(&Vec::from_iter(clients)), [""; 0], "imported by {}", module.join("/"));
    }
    let makers = FILES.iter().filter(|(_, file)| file.code.contains(" Client::new("));
    assert_eq!(shown(makers.map(|(module, _)| module)), ["cli/network"]);
}

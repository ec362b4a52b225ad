//! Builds rpm packages and repositories.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;

pub const REPO: &str = "type: rpm, repos: [{url: '$URL', keys: [key.asc]}]";

/// `name [epoch:]version-release [arch]; requires NEED; provides NAME = 1; file PATH; …`
pub struct Rpm<'a> {
    name: &'a str,
    version: &'a str,
    arch: &'a str,
    facts: Vec<(&'a str, &'a str)>,
}

enum Value<'a> {
    Text(&'a str),
    Texts(Vec<&'a str>),
    Numbers(Vec<u32>),
    Bytes(Vec<u8>),
}

fn header(tags: Vec<(u32, Value<'_>)>) -> Vec<u8> {
    let mut index = Vec::new();
    let mut data = Vec::new();
    for (tag, value) in &tags {
        data.resize(data.len().next_multiple_of(4), 0);
        let (kind, count, bytes): (u32, usize, Vec<u8>) = match value {
            Value::Text(text) => (6, 1, format!("{text}\0").into()),
            Value::Texts(all) => (8, all.len(), format!("{}\0", all.join("\0")).into()),
            Value::Numbers(all) => {
                (4, all.len(), all.iter().flat_map(|number| number.to_be_bytes()).collect())
            }
            Value::Bytes(bytes) => (7, bytes.len(), bytes.clone()),
        };
        index.extend([*tag, kind, data.len() as u32, count as u32].map(u32::to_be_bytes).concat());
        data.extend(bytes);
    }
    [[0x8ead_e801, 0, tags.len() as u32, data.len() as u32].map(u32::to_be_bytes).concat(), index, data]
        .concat()
}

/// A signature that says that it is of ML-DSA, which stowage cannot check.
fn post_quantum_signature() -> Vec<u8> {
    let mut signature = Key::new(9).sign(b"");
    // The algorithm follows the packet's tag and length, and the signature's version and type.
    signature[4] = 31;
    signature
}

fn split(evr: &str) -> (&str, &str, &str) {
    let (epoch, rest) = evr.split_once(':').unwrap_or(("0", evr));
    let (version, release) = rest.split_once('-').unwrap_or((rest, ""));
    (epoch, version, release)
}

fn attributes(evr: &str) -> String {
    let (epoch, version, release) = split(evr);
    format!(r#"epoch="{epoch}" ver="{version}" rel="{release}""#).replace(r#" rel="""#, "")
}

impl<'a> Rpm<'a> {
    pub fn new(spec: &'a str) -> Self {
        let mut parts = spec.split("; ");
        let words: Vec<&str> = parts.next().unwrap().split(' ').collect();
        let facts = parts.map(|fact| fact.split_once(' ').unwrap()).collect();
        Self { name: words[0], version: words[1], arch: words.get(2).unwrap_or(&"aarch64"), facts }
    }

    fn all(&self, kind: &str) -> Vec<&'a str> {
        self.facts.iter().filter(|(other, _)| *other == kind).map(|(_, fact)| *fact).collect()
    }

    pub fn path(&self) -> String {
        format!("Packages/{}-{}.{}.rpm", self.name, self.version, self.arch)
    }

    /// With the fact `style old`, the signature is of header and payload together. With `source none`,
    /// the header names no source package.
    pub fn bytes(&self, key: Option<&Key>) -> Vec<u8> {
        self.bytes_with_v6(key, &[])
    }

    /// Each of `v6` adds a signature in rpm 6's form. `None` adds a post-quantum one.
    pub fn bytes_with_v6(&self, key: Option<&Key>, v6: &[Option<&Key>]) -> Vec<u8> {
        let payload = format!("{:?}", self.facts);
        let (epoch, version, release) = split(self.version);
        let files = self.all("file");
        let requires = self.all("requires");
        let payload_digest = sha256(&payload);
        let (folders, names) = files.iter().map(|path| path.split_at(path.rfind('/').unwrap() + 1)).unzip();
        let mut tags = vec![
            (1000, Value::Text(self.name)),
            (1001, Value::Text(version)),
            (1002, Value::Text(release)),
            (1003, Value::Numbers(vec![epoch.parse().unwrap()])),
            (1022, Value::Text(self.arch)),
            (1048, Value::Numbers(vec![0; requires.len()])),
            (1050, Value::Texts(vec![""; requires.len()])),
            (1049, Value::Texts(requires)),
            (1116, Value::Numbers((0..files.len() as u32).collect())),
            (1117, Value::Texts(names)),
            (1118, Value::Texts(folders)),
            (5092, Value::Texts(vec![&payload_digest])),
        ];
        tags.extend(self.all("source").is_empty().then_some((1044, Value::Text("source.rpm"))));
        tags.extend(self.all("license").into_iter().map(|name| (1014, Value::Text(name))));
        let main = header(tags);
        let rest = [&main, payload.as_bytes()].concat();
        let (tag, signed) = if self.all("style").is_empty() { (268, &main) } else { (1002, &rest) };
        let mut rpm = vec![0xed, 0xab, 0xee, 0xdb];
        rpm.resize(96, 0);
        let mut signatures = Vec::from_iter(key.map(|key| (tag, Value::Bytes(key.sign(signed)))));
        let v6 = v6.iter().map(|key| key.map_or_else(post_quantum_signature, |key| key.sign(&main)));
        let v6 = Vec::from_iter(v6.map(|signature| BASE64_STANDARD.encode(signature)));
        if !v6.is_empty() {
            signatures.push((278, Value::Texts(v6.iter().map(String::as_str).collect())));
        }
        rpm.extend(header(signatures));
        rpm.resize(rpm.len().next_multiple_of(8), 0);
        [rpm, rest].concat()
    }

    fn files(&self, wanted: impl Fn(&str) -> bool) -> String {
        self.all("file")
            .iter()
            .filter(|path| wanted(path))
            .map(|path| format!("<file>{path}</file>"))
            .collect()
    }

    pub fn record(&self, bytes: &[u8]) -> String {
        let entry = |text: &&str| match text.split(' ').collect::<Vec<_>>()[..] {
            [name, signs, evr] if !name.starts_with('(') => {
                let at = ["<", "<=", "=", ">=", ">"].iter().position(|known| *known == signs).unwrap();
                format!(
                    r#"<rpm:entry name="{name}" flags="{}" {}/>"#,
                    ["LT", "LE", "EQ", "GE", "GT"][at],
                    attributes(evr)
                )
            }
            _ => format!(r#"<rpm:entry name="{}"/>"#, text.replace('<', "&lt;").replace('>', "&gt;")),
        };
        let kinds = ["provides", "requires", "recommends", "suggests", "conflicts", "obsoletes"];
        let lists = kinds.map(|kind| {
            format!("<rpm:{kind}>{}</rpm:{kind}>", self.all(kind).iter().map(entry).collect::<String>())
        });
        let base: String = self.all("base").iter().map(|url| format!(r#"xml:base="{url}" "#)).collect();
        format!(
            r#"<package type="rpm"><name>{}</name><arch>{}</arch><version {}/>
<checksum type="sha256" pkgid="YES">{}</checksum><summary>a &amp; b</summary><size package="{}"/>
<location {base}href="{}"/><format>{}{}</format></package>"#,
            self.name,
            self.arch,
            attributes(self.version),
            sha256(bytes),
            bytes.len(),
            self.path(),
            lists.concat(),
            self.files(|path| path.contains("bin/")),
        )
    }
}

impl World {
    /// A repository with signed metadata and these packages, as the distro `os`.
    pub fn rpm(specs: &[&str]) -> Self {
        let world = Self::new();
        world.distro(REPO).repodata(".gz", &world.rpms(specs));
        world
    }

    /// Serves the packages, signed, and gives their metadata by its type.
    pub fn rpms(&self, specs: &[&str]) -> Vec<(&'static str, String)> {
        let built = specs.iter().map(|spec| Rpm::new(spec)).map(|rpm| (rpm.bytes(Some(&self.key)), rpm));
        self.built_rpms(built.collect())
    }

    pub fn built_rpms(&self, all: Vec<(Vec<u8>, Rpm<'_>)>) -> Vec<(&'static str, String)> {
        let mut primary = String::new();
        let mut files = String::new();
        for (bytes, rpm) in all {
            primary += &rpm.record(&bytes);
            files += &format!(r#"<package pkgid="{}">{}</package>"#, sha256(&bytes), rpm.files(|_| true));
            self.upstream.put(&format!("/{}", rpm.path()), bytes);
        }
        vec![
            ("primary", format!("<metadata>{primary}</metadata>")),
            ("filelists", format!("<filelists>{files}</filelists>")),
        ]
    }

    /// Serves the metadata, packed, with a signed `repomd.xml`.
    pub fn repodata(&self, ending: &str, parts: &[(&str, String)]) {
        let data = parts.iter().map(|(kind, text)| {
            let bytes = pack(ending, text.as_bytes());
let path = format!("repodata/{kind}{ending}");
            let sum = sha256(&bytes);
let size = bytes.len();
            self.upstream.put(&format!("/{path}"), bytes);
            format!(r#"<data type="{kind}"><checksum type="sha256">{sum}</checksum><location href="{path}"/><size>{size}</size></data>"#)
        });
        let repomd = format!("<repomd>{}</repomd>", data.collect::<String>());
        self.upstream.put("/repodata/repomd.xml.asc", self.key.sign(repomd.as_bytes()));
        self.upstream.put("/repodata/repomd.xml", repomd);
    }
}

//! How each kind is published, listed, and fetched by a client.

use super::*;
use crate::packages::apt::{control, deb, release};

/// A kind, and the way that a list names it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Container,
    File,
    Chart,
    ChartByUrl,
    ChartInRegistry,
    Deb,
    DebByUrl,
}

pub const KINDS: [Kind; 4] = [Container, File, Chart, Deb];

impl Kind {
    /// As preflight's findings have it.
    pub fn word(self) -> &'static str {
        match self {
            Container => "image",
            File => "file",
            Chart | ChartByUrl | ChartInRegistry => "chart",
            Deb | DebByUrl => "package",
        }
    }

    /// Version 1.0.0 of `name`, in the folder or repository `main`.
    pub fn named(self, name: &'static str) -> Item {
        Item { kind: self, source: "main", name, version: "1.0.0" }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Item {
    pub kind: Kind,
    pub source: &'static str,
    pub name: &'static str,
    pub version: &'static str,
}

impl Item {
    pub fn at(self, version: &'static str) -> Self {
        Self { version, ..self }
    }

    pub fn in_source(self, source: &'static str) -> Self {
        Self { source, ..self }
    }

    /// Where the upstream has it.
    pub fn path(self) -> String {
        let Self { source, name, version, .. } = self;
        match self.kind {
            Container | ChartInRegistry => format!("{source}/{name}:{version}"),
            File => format!("/{source}/{version}/{name}"),
            Chart | ChartByUrl => format!("/{source}/{name}-{version}.tgz"),
            Deb | DebByUrl => format!("/{source}/{name}_{version}_all.deb"),
        }
    }

    /// The file, archive or package. A package has `content` as a line of its control file.
    pub fn bytes(self, content: &str) -> Vec<u8> {
        match self.kind {
            Container | File => format!("{} {} {content}", self.name, self.version).into(),
            Chart | ChartByUrl | ChartInRegistry => chart(self.name, self.version, &[("content", content)]),
            Deb | DebByUrl => deb(&self.spec(content)),
        }
    }

    fn spec(self, content: &str) -> String {
        let field = if content.contains(": ") { "" } else { "X-Content: " };
        format!("{} {} all; {field}{content}", self.name, self.version)
    }
}

impl Site {
    /// Its reference or URL.
    pub fn address(&self, item: Item) -> String {
        match item.kind {
            Container => format!("{}/{}", self.upstream.host(), item.path()),
            ChartInRegistry => format!("oci://{}/{}/{}", self.upstream.host(), item.source, item.name),
            _ => self.upstream.url(&item.path()),
        }
    }

    /// Gives the digest that [`Site::get`] must then find.
    pub fn publish(&self, item: Item, content: &str) -> String {
        self.publish_as(item, item, content)
    }

    /// Publishes the bytes of `really` where `item` belongs, under checksums that fit them.
    pub fn publish_as(&self, item: Item, really: Item, content: &str) -> String {
        let bytes = really.bytes(content);
        let path = item.path();
        let sum = digest(&bytes);
        let file = path.rsplit('/').next().unwrap();
        let Item { source, name, version, .. } = item;
        match item.kind {
            Container => {
                let image = Image::multi(&BOTH, &String::from_utf8(bytes).unwrap());
                self.upstream.push(&path, &image);
                return image.digest();
            }
            ChartInRegistry => {
                let config = json!({"apiVersion": "v2", "name": name, "version": version}).to_string();
                let layer = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", &bytes[..]);
                self.upstream
                    .push(&path, &artifact(("application/vnd.cncf.helm.config.v1+json", &config), layer));
            }
            File | ChartByUrl => {}
            Chart => {
                let row = json!({"name": name, "version": version, "urls": [file], "digest": hex(&sum)});
                let mut entries = json!({});
                for row in self.enter(item, row.to_string()) {
                    let row: Value = serde_json::from_str(&row).unwrap();
                    let all = &mut entries[row["name"].as_str().unwrap()];
                    *all = all.as_array().into_iter().flatten().chain([&row]).cloned().collect();
                }
                let index = json!({"apiVersion": "v1", "entries": entries});
                self.upstream.put(&format!("/{source}/index.yaml"), index.to_string());
            }
            Deb | DebByUrl => {
                let fields = control(&item.spec(content));
                let size = bytes.len();
                let stanza = format!("{fields}Filename: {file}\nSize: {size}\nSHA256: {}\n\n", hex(&sum));
                let index = self.enter(item, if item.kind == Deb { stanza } else { String::new() }).concat();
                self.upstream
                    .put(&format!("/{source}/Release"), release("", &[("Packages", index.as_bytes())]));
                self.upstream.put(&format!("/{source}/Packages"), index);
            }
        }
        if item.kind != ChartInRegistry {
            self.upstream.put(&path, bytes);
        }
        sum
    }

    /// Its entry in a list, with the keys of `more`.
    pub fn entry(&self, item: Item, more: Value) -> Entry {
        let Item { source, name, version, .. } = item;
        let mut json = match item.kind {
            Container => json!({"ref": self.address(item)}),
            File | ChartByUrl | DebByUrl => json!({"url": self.address(item)}),
            Chart => {
                json!({"repo": self.upstream.url(&format!("/{source}")), "name": name, "version": version})
            }
            ChartInRegistry => json!({"ref": self.address(item), "version": version}),
            Deb => json!({"name": format!("{name}={version}")}),
        };
        json.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        (item, json)
    }

    /// An entry that leaves the version to the lock, as far as its kind can.
    pub fn newest(&self, item: Item) -> Entry {
        let more = match item.kind {
            Container => {
                json!({"ref": self.address(item).rsplit_once(':').unwrap().0, "tags": {"latest": 1}})
            }
            Chart | ChartInRegistry => json!({"version": ">=1"}),
            Deb => json!({"name": item.name}),
            File | ChartByUrl | DebByUrl => json!({}),
        };
        self.entry(item, more)
    }

    /// The digest of what a node, curl, Helm or apt gets under that name.
    #[track_caller]
    pub fn get(&self, server: &Server, item: Item) -> Option<String> {
        let text = |path: &str| Some(String::from_utf8(fetch(server, path)?).unwrap());
        let (path, stated) = match item.kind {
            Container => {
                let raw = fetch(server, &registry_path(&self.address(item)))?;
                for arch in BOTH {
                    server.pull(&self.address(item), arch);
                }
                return Some(digest(raw));
            }
            File => {
                return fetch(server, &format!("/files/{}{}", self.upstream.host(), item.path())).map(digest);
            }
            Chart | ChartByUrl | ChartInRegistry => {
                let index: Value = serde_saphyr::from_str(&text("/charts/index.yaml")?).unwrap();
                let rows = index["entries"][item.name].as_array()?;
                let row = rows.iter().find(|row| row["version"] == item.version)?;
                (format!("/charts/{}", row["urls"][0].as_str()?), row["digest"].as_str()?.to_owned())
            }
            Deb | DebByUrl => {
                let index = text("/deb/os/dists/os/main/binary-arm64/Packages")?;
                assert!(text("/deb/os/dists/os/Release")?.contains(hex(&digest(&index))));
                let field = |stanza: &str, key: &str| {
                    stanza.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().to_owned()
                };
                let stanza = index.split("\n\n").find(|stanza| {
                    field(stanza, "Package: ") == item.name && field(stanza, "Version: ") == item.version
                })?;
                (format!("/deb/os/{}", field(stanza, "Filename: ")), field(stanza, "SHA256: "))
            }
        };
        let found = digest(fetch(server, &path)?);
        assert_eq!(hex(&found), stated, "the index and {path} disagree");
        Some(found)
    }
}

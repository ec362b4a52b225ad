//! A Git repository at an upstream, and a client for one. Their packs have no deltas.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use super::{Reply, Server, Upstream};

const KINDS: [&str; 5] = ["", "commit", "tree", "blob", "tag"];

/// Each object's kind and content, by its id.
type Objects = BTreeMap<String, (usize, Vec<u8>)>;

#[derive(Default)]
struct State {
    objects: Objects,
    /// All that each commit and tag leads to, itself too.
    closures: BTreeMap<String, BTreeSet<String>>,
    refs: BTreeMap<String, String>,
    /// The branch that `HEAD` is on, if that is not `main`.
    default_branch: Option<String>,
}

pub struct Repository {
    pub url: String,
    state: Arc<Mutex<State>>,
}

fn sha1(bytes: &[u8]) -> Vec<u8> {
    ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, bytes).as_ref().to_vec()
}

fn id(kind: usize, content: &[u8]) -> String {
    hex::encode(sha1(&[format!("{} {}\0", KINDS[kind], content.len()).as_bytes(), content].concat()))
}

fn line(text: &str) -> String {
    format!("{:04x}{text}\n", text.len() + 5)
}

impl Repository {
    /// Its `HEAD` is on `main`.
    pub fn at(upstream: &Upstream, path: &str) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let listed = state.clone();
        let packed = state.clone();
        upstream.spoil(&format!("{path}/info/refs"), move |_, _| {
            Reply::new(200, listed.lock().unwrap().listing())
        });
        upstream.spoil(&format!("{path}/git-upload-pack"), move |request, _| {
            Reply::new(200, packed.lock().unwrap().answer(&String::from_utf8_lossy(&request.body)))
        });
        Self { url: upstream.url(path), state }
    }

    /// Adds a commit with just these files to a branch, and gives its id.
    pub fn commit(&self, branch: &str, files: &[(&str, impl AsRef<[u8]>)]) -> String {
        let mut state = self.state.lock().unwrap();
        let name = format!("refs/heads/{branch}");
        let parent = state.refs.get(&name).cloned();
        let mut closure = parent.as_ref().map(|parent| state.closures[parent].clone()).unwrap_or_default();
        let tree = state.tree(
            &Vec::from_iter(files.iter().map(|(path, content)| (*path, content.as_ref()))),
            &mut closure,
        );
        let parent = parent.map(|parent| format!("parent {parent}\n")).unwrap_or_default();
        let text = format!(
            "tree {tree}\n{parent}author t <t@example.org> 0 +0000\ncommitter t <t@example.org> 0 +0000\n\n{branch}\n"
        );
        state.point(name, 1, text, closure)
    }

    /// Adds an annotated tag.
    pub fn tag(&self, name: &str, commit: &str) {
        let mut state = self.state.lock().unwrap();
        let text =
            format!("object {commit}\ntype commit\ntag {name}\ntagger t <t@example.org> 0 +0000\n\n{name}\n");
        let closure = state.closures[commit].clone();
        state.point(format!("refs/tags/{name}"), 4, text, closure);
    }

    /// Deletes a ref, given in full.
    pub fn delete(&self, name: &str) {
        self.state.lock().unwrap().refs.remove(name).unwrap();
    }

    /// Puts `HEAD` on another branch.
    pub fn set_default(&self, branch: &str) {
        self.state.lock().unwrap().default_branch = Some(branch.to_owned());
    }

    /// Leaves the files with this content out of every pack.
    pub fn withhold(&self, content: &str) {
        self.state.lock().unwrap().objects.retain(|_, (_, own)| own != content.as_bytes());
    }
}

impl State {
    fn add(&mut self, kind: usize, content: &[u8], closure: &mut BTreeSet<String>) -> String {
        self.objects.insert(id(kind, content), (kind, content.to_vec()));
        closure.insert(id(kind, content));
        id(kind, content)
    }

    fn point(&mut self, name: String, kind: usize, text: String, mut closure: BTreeSet<String>) -> String {
        let id = self.add(kind, text.as_bytes(), &mut closure);
        self.closures.insert(id.clone(), closure);
        self.refs.insert(name, id.clone());
        id
    }

    /// A content that starts with `-> ` makes a link, and one that starts with `@ ` a submodule at that commit.
    fn tree(&mut self, files: &[(&str, &[u8])], closure: &mut BTreeSet<String>) -> String {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (path, content) in files {
            let (name, rest) = path.split_once('/').unwrap_or((path, ""));
            by_name.entry(name).or_default().push((rest, *content));
        }
        let mut tree = Vec::new();
        for (name, below) in by_name {
            let (mode, id) = match below[..] {
                [("", [b'-', b'>', b' ', target @ ..])] => ("120000", self.add(3, target, closure)),
                [("", [b'@', b' ', commit @ ..])] => ("160000", String::from_utf8_lossy(commit).into_owned()),
                [("", content)] => ("100644", self.add(3, content, closure)),
                _ => ("40000", self.tree(&below, closure)),
            };
            tree.extend(format!("{mode} {name}\0").bytes().chain(hex::decode(id).unwrap()));
        }
        self.add(2, &tree, closure)
    }

    fn listing(&self) -> String {
        let default = format!("refs/heads/{}", self.default_branch.as_deref().unwrap_or("main"));
        let head = self.refs.get(&default).map(|id| format!("{id} HEAD"));
        let refs = self.refs.iter().flat_map(|(name, id)| {
            let peeled = self.objects.get(id).filter(|(kind, _)| *kind == 4);
            let peeled =
                peeled.map(|(_, text)| format!("{} {name}^{{}}", String::from_utf8_lossy(&text[7..47])));
            [format!("{id} {name}")].into_iter().chain(peeled)
        });
        let capabilities = format!("\0shallow symref=HEAD:{default}");
        let mut first = Some(capabilities.as_str());
        let lines = head.into_iter().chain(refs).map(|text| line(&(text + first.take().unwrap_or_default())));
        format!("{}0000{}0000", line("# service=git-upload-pack"), String::from_iter(lines))
    }

    fn answer(&self, request: &str) -> Vec<u8> {
        let ids = |word: &'static str| request.split(word).skip(1).map(|rest| &rest[..40]);
        if let Some(unknown) = ids("want ").find(|id| !self.closures.contains_key(*id)) {
            return line(&format!("ERR upload-pack: not our ref {unknown}")).into();
        }
        let reached = |word| BTreeSet::from_iter(ids(word).filter_map(|id| self.closures.get(id)).flatten());
        let send = Vec::from_iter(
            (&reached("want ") - &reached("have ")).into_iter().filter_map(|id| self.objects.get(id)),
        );
        let mut pack = [&b"PACK\0\0\0\x02"[..], &(send.len() as u32).to_be_bytes()].concat();
        for (kind, content) in send {
            let mut byte = (kind << 4 | content.len() & 15) as u8;
            let mut rest = content.len() >> 4;
            while rest > 0 {
                pack.push(byte | 128);
                (byte, rest) = ((rest & 127) as u8, rest >> 7);
            }
            pack.push(byte);
            let mut deflate = flate2::write::ZlibEncoder::new(&mut pack, flate2::Compression::fast());
            deflate.write_all(content).and_then(|()| deflate.try_finish()).unwrap();
        }
        [line("NAK").as_bytes(), &pack, &sha1(&pack)].concat()
    }
}

/// What a clone has.
#[derive(Debug)]
pub struct Checkout {
    pub commit: String,
    pub files: BTreeMap<String, Vec<u8>>,
    /// How many commits came with it.
    pub commits: usize,
}

impl Server {
    /// Clones a ref, given in full, or a commit of the repository that upstream has at `url`.
    pub fn git_clone(&self, url: &str, asked: &str, depth: Option<u32>) -> Option<Checkout> {
        let path = format!("/git/{}", url.split_once("://")?.1.replace(':', "_"));
        let listing = self.get(&format!("{path}/info/refs?service=git-upload-pack")).text().ok()?;
        let mut refs = listing.lines().filter_map(|text| text.split('\0').next()?.rsplit_once(' '));
        let tip = refs.find(|(_, name)| *name == asked).map_or(asked, |(id, _)| &id[id.len() - 40..]);
        let deepen = depth.map(|depth| line(&format!("deepen {depth}"))).unwrap_or_default();
        let request = format!("{}{deepen}0000{}", line(&format!("want {tip}")), line("done"));
        let answer = self
            .request(reqwest::Method::POST, &format!("{path}/git-upload-pack"))
            .body(request)
            .send()
            .ok()?
            .bytes()
            .ok()?;
        let objects = unpack(&answer[answer.windows(8).position(|start| start == b"PACK\0\0\0\x02")?..]);
        let first_id =
            |id: &str| String::from_utf8_lossy(&objects[id].1).split_whitespace().nth(1).unwrap().to_owned();
        let commit = if objects[tip].0 == 4 { first_id(tip) } else { tip.to_owned() };
        let mut files = BTreeMap::new();
        let mut trees = vec![(String::new(), first_id(&commit))];
        while let Some((folder, tree)) = trees.pop() {
            let mut rest = &objects[&tree].1[..];
            while let Some(end) = rest.iter().position(|byte| *byte == 0) {
                let name = String::from_utf8_lossy(&rest[..end]);
                let id = hex::encode(&rest[end + 1..end + 21]);
                match name.split_once(' ')? {
                    ("40000", name) => trees.push((format!("{folder}{name}/"), id)),
                    ("160000", _) => {}
                    (_, name) => drop(files.insert(format!("{folder}{name}"), objects[&id].1.clone())),
                }
                rest = &rest[end + 21..];
            }
        }
        Some(Checkout { commit, files, commits: objects.values().filter(|(kind, _)| *kind == 1).count() })
    }
}

fn unpack(pack: &[u8]) -> Objects {
    let (body, sum) = pack.split_at(pack.len() - 20);
    assert_eq!(sha1(body), sum);
    let mut rest = &body[12..];
    let mut objects = Objects::new();
    while let Some(first) = rest.first() {
        let kind = usize::from(first >> 4 & 7);
        let mut content = Vec::new();
        rest = &rest[rest.iter().position(|byte| *byte < 128).unwrap() + 1..];
        flate2::bufread::ZlibDecoder::new(&mut rest).read_to_end(&mut content).unwrap();
        objects.insert(id(kind, &content), (kind, content));
    }
    objects
}

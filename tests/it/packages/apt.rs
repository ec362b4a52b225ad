//! Builds deb packages and repositories.

use super::keys::clear_sign;
use super::*;

pub const SUITE: &str = "type: deb, repos: [{url: '$URL', suites: [stable], keys: [key.asc]}]";
pub const INDEX: &str = "main/binary-arm64/Packages";

/// The control file of `name version [arch]; Field: value; …`.
pub fn control(spec: &str) -> String {
    let mut parts = spec.split("; ");
    let words: Vec<&str> = parts.next().unwrap().split(' ').collect();
    let arch = words.get(2).unwrap_or(&"arm64");
    let fields: String = parts.map(|field| format!("{field}\n")).collect();
    format!(
        "Package: {}\nVersion: {}\nArchitecture: {arch}\nDescription: short\n long\n{fields}",
        words[0], words[1]
    )
}

pub fn deb(spec: &str) -> Vec<u8> {
    let control = control(spec);
    let mut tar = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(control.len() as u64);
    tar.append_data(&mut header, "./control", control.as_bytes()).unwrap();
    let mut deb = b"!<arch>\n".to_vec();
    for (name, bytes) in
        [("debian-binary", b"2.0\n".to_vec()), ("control.tar.gz", pack(".gz", &tar.into_inner().unwrap()))]
    {
        deb.extend(
            format!("{name:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", 0, 0, 0, 100_644, bytes.len()).bytes(),
        );
        deb.extend(bytes);
        deb.resize(deb.len().next_multiple_of(2), b'\n');
    }
    deb
}

pub fn release(fields: &str, files: &[(&str, &[u8])]) -> String {
    let lines: String =
        files.iter().map(|(path, bytes)| format!(" {} {} {path}\n", sha256(bytes), bytes.len())).collect();
    format!("Origin: test\nArchitectures: amd64 arm64\nComponents: main\n{fields}SHA256:\n{lines}")
}

/// Serves the packages of the repository at the path `root`, and gives their index.
pub fn pool(upstream: &Upstream, root: &str, specs: &[&str]) -> Vec<u8> {
    let stanza = |spec: &&str| {
        let deb = deb(spec);
        let path = format!("pool/{}.deb", spec.split(';').next().unwrap().replace(' ', "_"));
        upstream.put(&format!("{root}/{path}"), deb.clone());
        format!("{}Filename: {path}\nSize: {}\nSHA256: {}\n\n", control(spec), deb.len(), sha256(&deb))
    };
    specs.iter().map(stanza).collect::<String>().into()
}

impl World {
    /// A signed suite `stable` with these packages, as the distro `os`.
    pub fn deb(specs: &[&str]) -> Self {
        let world = Self::new();
        world.distro(SUITE).publish_debs(specs);
        world
    }

    pub fn publish_debs(&self, specs: &[&str]) {
        let index = self.pool(specs);
        self.suite("stable", "", &[(INDEX, &index), ("main/binary-amd64/Packages", &index)]);
    }

    /// Publishes one package, of which the index states only the SHA-512.
    pub fn publish_by_sha512(&self, spec: &str) {
        use sha2::Digest as _;
        let index = String::from_utf8(self.pool(&[spec])).unwrap();
        let deb = deb(spec);
        let sha512 = format!("SHA512: {}", hex::encode(sha2::Sha512::digest(&deb)));
        let index = index.replace(&format!("SHA256: {}", sha256(&deb)), &sha512);
        self.suite("stable", "", &[(INDEX, index.as_bytes())]);
    }

    /// Serves the packages, and gives their index.
    pub fn pool(&self, specs: &[&str]) -> Vec<u8> {
        pool(&self.upstream, "", specs)
    }

    /// Serves the files and a signed `InRelease`, and gives its text.
    pub fn suite(&self, name: &str, fields: &str, files: &[(&str, &[u8])]) -> String {
        for (path, bytes) in files {
            self.upstream.put(&format!("/dists/{name}/{path}"), bytes.to_vec());
        }
        let release = release(fields, files);
        self.upstream.put(&format!("/dists/{name}/InRelease"), clear_sign(&release, &[&self.key]));
        release
    }
}

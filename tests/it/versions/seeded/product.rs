//! The oracle. A *product* is one thing with a version, and each of its releases has some *parts*, such as an
//! image and a file, each for some architectures.

use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;

pub const ARCHES: [&str; 2] = ["amd64", "arm64"];
pub const STEPS: [&str; 3] = ["patch", "minor", "major"];

/// How a list names a product.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Image,
    ImageWithDigest,
    ImageAtDigest,
    Chart,
    OciChart,
    GitTag,
    /// A variable of two images, a file with its checksums, and a package.
    Variable,
    /// A variable of the top level, of an image, a chart and a file with a `checksum_url`.
    TopVariable,
    StatedPackage,
    /// A package whose version only the lock has.
    PinnedPackage,
    Kubeadm,
}

/// One artifact of a release.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Image,
    SecondImage,
    File,
    Chart,
    OciChart,
    GitTag,
    Package,
    /// What `Package` needs, in the very same version.
    Library,
    KubeProxy,
    Kubelet,
}

impl Form {
    pub const ALL: [Self; 11] = [
        Self::Image,
        Self::ImageWithDigest,
        Self::ImageAtDigest,
        Self::Chart,
        Self::OciChart,
        Self::GitTag,
        Self::Variable,
        Self::TopVariable,
        Self::StatedPackage,
        Self::PinnedPackage,
        Self::Kubeadm,
    ];

    fn parts(self) -> &'static [Part] {
        match self {
            Self::Image | Self::ImageWithDigest | Self::ImageAtDigest => &[Part::Image],
            Self::Chart => &[Part::Chart],
            Self::OciChart => &[Part::OciChart],
            Self::GitTag => &[Part::GitTag],
            Self::Variable => &[Part::Image, Part::SecondImage, Part::File, Part::Package, Part::Library],
            Self::TopVariable => &[Part::Image, Part::Chart, Part::File],
            Self::StatedPackage | Self::PinnedPackage => &[Part::Package, Part::Library],
            Self::Kubeadm => &[Part::KubeProxy, Part::Kubelet],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u8, u8, u8);

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// The architectures that each part of one version exists for.
pub type Release = Vec<(Part, Vec<&'static str>)>;

pub struct Product {
    /// Also the name of its component.
    pub name: String,
    pub form: Form,
    /// What stands before and after the numbers in its images' tags.
    pub prefix: &'static str,
    pub suffix: &'static str,
    /// The architectures that it is wanted on.
    pub arches: Vec<&'static str>,
    pub first: Version,
    pub current: Version,
    pub releases: BTreeMap<Version, Release>,
}

impl fmt::Debug for Product {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {:?} {:?} at {}:", self.name, self.form, self.arches, self.current)?;
        for (version, release) in &self.releases {
            let gaps = Vec::from_iter(release.iter().filter(|(_, arches)| arches.len() < ARCHES.len()));
            write!(formatter, " {version}{gaps:?}")?;
        }
        Ok(())
    }
}

impl Product {
    pub fn new(number: usize, form: Form, rng: &mut Rng) -> Self {
        let first = if form == Form::Kubeadm { Version(1, 32, 1) } else { Version(1, 9, 9) };
        let whole = form.parts().iter().map(|part| (*part, ARCHES.to_vec())).collect();
        Self {
            name: format!("thing{}", char::from(b'a' + number as u8)),
            form,
            prefix: rng.choice(["", "v"]).unwrap(),
            suffix: rng.choice(["", "", "-alpine"]).unwrap(),
            arches: if rng.u8(..5) == 0 { vec![rng.choice(ARCHES).unwrap()] } else { ARCHES.to_vec() },
            first,
            current: first,
            releases: BTreeMap::from([(first, whole)]),
        }
    }

    /// Adds some releases, older ones too. Their numbers pass from one digit to two.
    pub fn release_more(&mut self, rng: &mut Rng) {
        for _ in 0..rng.u8(2..7) {
            let Version(major, minor, _) = self.current;
            let version = match self.form {
                Form::Kubeadm => Version(1, rng.u8(32..=35), rng.u8(..5)),
                _ if rng.bool() => Version(major, minor, rng.u8(8..14)),
                _ => Version(major + u8::from(rng.bool()), rng.u8(8..13), rng.u8(8..14)),
            };
            let release =
                self.form.parts().iter().map(|part| (*part, self.some_arches(*part, rng))).collect();
            self.releases.entry(version).or_insert(release);
        }
    }

    /// About half of the releases have a gap, however many parts they have.
    fn some_arches(&self, part: Part, rng: &mut Rng) -> Vec<&'static str> {
        if rng.usize(..2 * self.form.parts().len()) > 0 {
            ARCHES.to_vec()
        } else if matches!(part, Part::Chart | Part::OciChart | Part::GitTag) || rng.u8(..3) == 0 {
            Vec::new()
        } else {
            vec![rng.choice(ARCHES).unwrap()]
        }
    }

    /// The newest complete version that is at most `STEPS[step]` away.
    pub fn best(&self, step: usize) -> Version {
        let Version(major, minor, _) = self.current;
        let is_in_range = |version: &Version| match STEPS[step] {
            "patch" => (version.0, version.1) == (major, minor),
            _ if self.form == Form::Kubeadm => version.1 <= minor + 1,
            "minor" => version.0 == major,
            _ => true,
        };
        let is_complete = |release: &Release| {
            release.iter().all(|(_, has)| self.arches.iter().all(|arch| has.contains(arch)))
        };
        let fitting =
            self.releases.iter().filter(|(version, release)| is_in_range(version) && is_complete(release));
        fitting.map(|(version, _)| *version).max().unwrap()
    }

    pub fn tag(&self, version: Version) -> String {
        format!("{}{version}{}", self.prefix, self.suffix)
    }

    /// The architectures that a part of the current release exists for.
    pub fn arches_of(&self, part: Part) -> &[&'static str] {
        &self.releases[&self.current].iter().find(|(other, _)| *other == part).unwrap().1
    }
}

//! Architectures, under each of the names that people, registries and executables give them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::util::error::{Error, Result};

/// A processor architecture of Linux nodes that stowage can mirror for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arch {
    Amd64,
    Arm64,
    ArmV7,
    Ppc64le,
    Riscv64,
    S390x,
}

impl Arch {
    pub const ALL: [Self; 6] =
        [Self::Amd64, Self::Arm64, Self::ArmV7, Self::Ppc64le, Self::Riscv64, Self::S390x];
    pub const DEFAULT: [Self; 2] = [Self::Amd64, Self::Arm64];

    /// The name in flags, lists and output.
    pub fn name(self) -> &'static str {
        match self {
            Self::ArmV7 => "arm/v7",
            other => other.go_name(),
        }
    }

    /// Go's name, which OCI uses: `${arch}`.
    pub fn go_name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
            Self::ArmV7 => "arm",
            Self::Ppc64le => "ppc64le",
            Self::Riscv64 => "riscv64",
            Self::S390x => "s390x",
        }
    }

    /// rpm's name: `${machine}`.
    pub fn machine(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
            Self::ArmV7 => "armv7hl",
            other => other.go_name(),
        }
    }

    /// What `uname -m` prints.
    pub fn uname(self) -> &'static str {
        if self == Self::ArmV7 { "armv7l" } else { self.machine() }
    }

    /// dnf's `$basearch`.
    pub fn basearch(self) -> &'static str {
        if self == Self::ArmV7 { "armhfp" } else { self.machine() }
    }

    /// dpkg's name.
    pub fn deb_name(self) -> &'static str {
        match self {
            Self::ArmV7 => "armhf",
            Self::Ppc64le => "ppc64el",
            other => other.go_name(),
        }
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(arch) = Self::ALL.into_iter().find(|arch| arch.name() == text) {
            return Ok(arch);
        }
        let lower = text.trim().to_ascii_lowercase();
        Ok(match lower.strip_prefix("linux/").unwrap_or(&lower) {
            "amd64" | "amd64/v1" | "x86_64" | "x86-64" | "x64" => Self::Amd64,
            "arm64" | "arm64/v8" | "arm64v8" | "aarch64" => Self::Arm64,
            "arm/v7" | "arm" | "armv7" | "armv7l" | "armv7hl" | "armhf" => Self::ArmV7,
            "ppc64le" | "ppc64el" => Self::Ppc64le,
            "riscv64" => Self::Riscv64,
            "s390x" => Self::S390x,
            _ => return Err(Error::unknown("architecture", text, Self::ALL.map(Self::name))),
        })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for Arch {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Arch {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(|error: Error| {
            serde::de::Error::custom(format!("{error}; {}", error.hint.as_deref().unwrap_or("")))
        })
    }
}

/// A platform as an OCI index or an image's config states it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Platform {
    #[serde(default)]
    pub architecture: String,
    #[serde(default)]
    pub os: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// `os.version` and the like, carried along unread.
    #[serde(flatten)]
    pub rest: serde_json::Map<String, serde_json::Value>,
}

impl Platform {
    /// The platform that an image's config states.
    pub fn of_config(config: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Config {
            architecture: Option<String>,
            os: Option<String>,
            variant: Option<String>,
        }
        let config: Config = serde_json::from_slice(config)
            .map_err(|cause| Error::failed(format!("the image's config is not valid: {cause}")))?;
        Ok(Self {
            architecture: config.architecture.unwrap_or_default(),
            os: config.os.unwrap_or_default(),
            variant: config.variant.filter(|variant| !variant.is_empty()),
            rest: serde_json::Map::new(),
        })
    }

    /// The Linux architecture whose nodes can run this, if it is one of ours.
    pub fn arch(&self) -> Option<Arch> {
        if !matches!(self.os.as_str(), "linux" | "") {
            return None;
        }
        let arch = self.architecture.parse().ok()?;
        // `arm` with the variant `v8` is 32-bit code that needs a newer processor than `arm/v7`.
        (arch != Arch::ArmV7 || self.variant.as_deref() != Some("v8")).then_some(arch)
    }

    /// Whether it is bound to no processor: it states none, or is WebAssembly.
    pub fn is_portable(&self) -> bool {
        matches!(self.architecture.as_str(), "" | "unknown" | "wasm" | "wasm32")
            || self.os.starts_with("wasi")
    }

    /// Orders the variants of one architecture. Lower is better, and 0 is the plain variant.
    pub fn rank(&self) -> u8 {
        match (self.arch(), self.variant.as_deref()) {
            (Some(Arch::ArmV7), Some("v7")) | (Some(Arch::Arm64), Some("v8")) => 0,
            (Some(Arch::Amd64), Some("v1")) | (_, None | Some("")) => 0,
            (Some(Arch::Amd64), Some("v2")) | (Some(Arch::ArmV7), Some("v6")) => 1,
            _ => 2,
        }
    }
}

/// `arm64` for Linux's plain platforms, else `os/architecture[/variant]`.
impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(arch), 0) = (self.arch(), self.rank()) {
            return arch.fmt(f);
        }
        let variant = self.variant.as_ref().map(|variant| format!("/{variant}")).unwrap_or_default();
        f.pad(&crate::util::wording::excerpt(&format!("{}/{}{variant}", self.os, self.architecture), 60))
    }
}

/// The machine that an ELF file is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elf {
    For(Arch),
    /// Its `e_machine`, which is none of our architectures.
    Other(u16),
}

impl Elf {
    /// How much of a file's start [`Elf::sniff`] needs.
    pub const HEADER: usize = 20;

    /// `None` for a file that is not ELF, or that no CPU runs (an eBPF object).
    pub fn sniff(start: &[u8]) -> Option<Self> {
        let header = start.get(..Self::HEADER).filter(|header| header.starts_with(b"\x7fELF"))?;
        let is_64_bit = header[4] == 2;
        let is_little_endian = header[5] == 1;
        let read = if is_little_endian { u16::from_le_bytes } else { u16::from_be_bytes };
        // Bytes 18 and 19 are `e_machine`, where 0 is no machine and 247 is eBPF. Some numbers also stand for
        // a big-endian or 32-bit relative, which is none of our architectures.
        Some(match (read([header[18], header[19]]), is_64_bit, is_little_endian) {
            (0 | 247, ..) => return None,
            (62, ..) => Self::For(Arch::Amd64),
            (183, _, true) => Self::For(Arch::Arm64),
            (40, _, true) => Self::For(Arch::ArmV7),
            (21, _, true) => Self::For(Arch::Ppc64le),
            (243, true, _) => Self::For(Arch::Riscv64),
            (22, true, _) => Self::For(Arch::S390x),
            (other, ..) => Self::Other(other),
        })
    }
}

impl fmt::Display for Elf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::For(arch) => arch.fmt(f),
            Self::Other(3) => f.write_str("386"),
            Self::Other(machine) => write!(f, "ELF machine {machine}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_one_architecture() {
        for name in ["arm64", "AArch64", " linux/arm64/v8"] {
            assert_eq!(name.parse::<Arch>().unwrap(), Arch::Arm64);
        }
        for arch in Arch::ALL {
            for name in [arch.name(), arch.go_name(), arch.machine(), arch.deb_name()] {
                assert_eq!(name.parse::<Arch>().unwrap(), arch);
            }
        }
        let hint = "amr64".parse::<Arch>().unwrap_err().hint;
        assert!(hint.unwrap().starts_with("did you mean"));
    }

    #[test]
    fn windows_and_attestations_are_no_architecture_of_ours() {
        for config in [
            r#"{"os":"windows","architecture":"amd64"}"#,
            r#"{"os":"unknown","architecture":"unknown"}"#,
            "{}",
        ] {
            assert_eq!(Platform::of_config(config.as_bytes()).unwrap().arch(), None);
        }
    }
}

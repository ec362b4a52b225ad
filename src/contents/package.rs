//! One package that is inside an image or a program.
//!
//! A *purl* (package URL) names a package across tools, as in `pkg:deb/debian/libssl3@3.0.15-1?upstream=openssl`.

use serde::{Deserialize, Serialize};

/// One package, as syft or a publisher has named it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Package {
    pub name: String,
    /// Empty if it is not known.
    pub version: String,
    /// With all its qualifiers, such as `distro`, `epoch` and `upstream`, which names the source package.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purl: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub licences: Vec<String>,
    /// The file that shows it: a program, or a package manager's database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// It is the Go module that the program at `location` was built from, and not one of its dependencies.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_main_module: bool,
}

impl Package {
    /// The type in its purl, such as `deb` or `golang`.
    pub fn purl_type(&self) -> Option<&str> {
        let (purl_type, _) = self.purl.as_deref()?.strip_prefix("pkg:")?.split_once('/')?;
        Some(purl_type)
    }
}

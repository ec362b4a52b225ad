//! Finds the releases of k3s or RKE2 that a store has, and fills in the script that installs them.
//!
//! A release counts if `download` has read one of its *image lists*, the files that name its images.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::discover::rancher::{CORE, Distribution, Release};
use crate::jobs::node_config::facts::Stored;
use crate::jobs::node_config::{Site, with_fetch};
use crate::model::platform::Arch;
use crate::routes::description::{file_url, word};
use crate::util::error::{Error, Result};
use crate::util::wording::some_of;

/// What a store has of one release.
#[derive(Clone)]
pub struct HeldRelease {
    pub release: Release,
    /// Its image lists that were read.
    lists: Vec<Stored>,
}

impl HeldRelease {
    /// The images that its lists name, for any architecture.
    pub fn images(&self) -> impl Iterator<Item = &String> {
        self.lists.iter().flat_map(|list| &list.named_images)
    }

    /// Whether the store has the list of this part, such as `cilium`, for some architecture.
    pub fn has_list(&self, part: &str) -> bool {
        let urls = Arch::ALL.map(|arch| self.release.url(&self.release.distribution.image_list(part, arch)));
        self.lists.iter().any(|list| urls.contains(&list.name))
    }

    fn arches(&self) -> BTreeSet<Arch> {
        self.lists.iter().flat_map(|list| list.arches.iter().copied()).collect()
    }

    /// The URLs of what the script fetches.
    fn downloads(&self, arch: Arch) -> [String; 3] {
        [self.release.installer_url(), self.release.checksums_url(arch), self.release.program_url(arch)]
    }

    /// The files and images that the store lacks, on the architectures that it has a list for.
    fn lacking(&self, site: &Site) -> Vec<String> {
        let current = site.images().filter(|(_, image)| !image.superseded);
        let images: HashMap<String, &Stored> =
            current.map(|(name, image)| (name.to_string(), image)).collect();
        let mut lacking = Vec::new();
        for arch in self.arches() {
            let core = self.release.url(&self.release.distribution.image_list(CORE, arch));
            let files = self.downloads(arch).into_iter().chain([core]);
            lacking.extend(files.filter(|url| file(site, url).is_none()));
            let lists = self.lists.iter().filter(|list| list.arches.contains(&arch));
            for name in lists.flat_map(|list| &list.named_images) {
                if !images.get(name).is_some_and(|image| image.suits(arch)) {
                    lacking.push(format!("{name} ({arch})"));
                }
            }
        }
        lacking
    }
}

fn file<'a>(site: &'a Site, url: &str) -> Option<&'a Stored> {
    site.facts.files.iter().find(|file| file.name == url)
}

/// The store's releases of a distribution, the oldest first.
pub fn held(site: &Site, distribution: Distribution) -> Vec<HeldRelease> {
    let mut by_version = BTreeMap::new();
    for list in site.facts.files.iter().filter(|file| !file.named_images.is_empty()) {
        if let Some(release) = Release::of_url(distribution, &list.name) {
            let held = by_version.entry(release.version.clone());
            held.or_insert(HeldRelease { release, lists: Vec::new() }).lists.push(list.clone());
        }
    }
    by_version.into_values().collect()
}

/// The newest release, or the newest of the version that `--kubernetes` names.
pub fn chosen<'a>(site: &Site, held: &'a [HeldRelease]) -> Option<&'a HeldRelease> {
    let asked = site.options.kubernetes.as_ref();
    held.iter().rfind(|held| asked.is_none_or(|asked| asked.cmp_precedence(&held.release.version).is_eq()))
}

/// Like [`chosen`], but fails unless the store has all of that release.
pub fn whole_choice<'a>(
    site: &Site,
    distribution: Distribution,
    held: &'a [HeldRelease],
) -> Result<&'a HeldRelease> {
    let Some(choice) = chosen(site, held) else {
        let tags = Vec::from_iter(held.iter().map(|held| held.release.tag()));
        return Err(Error::failed(format!("the store has no {distribution} of the version in --kubernetes"))
            .hint(format!("it has {}", some_of(&tags, 5))));
    };
    let lacking = choice.lacking(site);
    if !lacking.is_empty() {
        return Err(Error::failed(format!(
            "the store lacks parts of {}: {}",
            choice.release,
            some_of(&lacking, 5)
        ))
        .hint("download it again, or choose another version with --kubernetes"));
    }
    Ok(choice)
}

/// Fills in `install.sh` with the files of each release that is whole. It installs `default` unless told otherwise.
pub fn script(site: &Site, default: &HeldRelease, held: &[HeldRelease]) -> String {
    let mut cases = String::new();
    let mut offers = Vec::new();
    for whole in held.iter().filter(|held| held.lacking(site).is_empty()) {
        for arch in whole.arches() {
            let offer = format!("{}/{}", whole.release.tag(), arch.go_name());
            cases += &format!("  {})\n", word(&offer));
            for stored in whole.downloads(arch).iter().filter_map(|url| file(site, url)) {
                let url = file_url(&site.url, &stored.name).unwrap_or_default();
                cases += &format!("    fetch {} {}\n", word(&url), stored.digest.hex());
            }
            cases += "    ;;\n";
            offers.push(offer);
        }
    }
    let settings = format!(
        "name={}\ndefault_version={}\noffers={}\n",
        default.release.distribution,
        word(&default.release.tag()),
        word(&offers.join(" "))
    );
    with_fetch(include_str!("install.sh"))
        .replace("name='' default_version='' offers=''\n", &settings)
        .replace("  # FILES\n", &cases)
}

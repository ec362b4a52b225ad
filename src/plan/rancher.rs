//! Works out which image lists of its release an entry under `rke2:` asks for.

use super::list::Rke2;
use super::scope::Scope;
use crate::discover::rancher::{CNIS, CORE, DEFAULT_CNI, NO_CNI};
use crate::util::error::{Error, Result};

impl Rke2 {
    /// The names of the image lists that this entry asks for, such as `core` and `canal`.
    pub fn image_lists(&self, scope: &Scope<'_>) -> Result<Vec<String>> {
        let mut cnis = scope.each(&self.cni, |text| words(&scope.text(text)?, check_cni))?.concat();
        if cnis.is_empty() {
            cnis.push(DEFAULT_CNI.into());
        } else if cnis.iter().all(|cni| cni == "multus") {
            let origin = scope.source.at(self.cni[0].line);
            return Err(origin.invalid("multus only joins another CNI").hint("write `cni: [multus, canal]`"));
        }
        cnis.retain(|cni| cni != NO_CNI);
        let addons = scope.each(&self.addons, |text| words(&scope.text(text)?, check_addon))?.concat();
        Ok([vec![CORE.into()], cnis, addons].concat())
    }
}

/// Splits a value at its commas, as RKE2 does, and checks each word.
fn words(text: &str, check: fn(&str) -> Result<()>) -> Result<Vec<String>> {
    let mut words = Vec::new();
    for word in text.split(',') {
        let word = word.trim().to_ascii_lowercase();
        check(&word)?;
        words.push(word);
    }
    Ok(words)
}

fn check_cni(name: &str) -> Result<()> {
    if name == NO_CNI || CNIS.contains(&name) {
        return Ok(());
    }
    Err(Error::unknown("CNI", name, CNIS.into_iter().chain([NO_CNI])))
}

/// Add-ons come and go between releases, so only the release's checksum file can tell whether one exists.
fn check_addon(name: &str) -> Result<()> {
    if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Ok(());
    }
    Err(Error::invalid(format!("`{name}` is not the name of an add-on"))
        .hint("for rke2-images-traefik.linux-amd64.txt, write `traefik`"))
}

//! What `list` and `verify` share when they are given a bundle: `--verify-key`, and the words for the results
//! of `jobs::bundle::inspect`.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::cli::console::Console;
use crate::jobs::bundle::inspect::{self, Summary, Verdict};
use crate::jobs::bundle::trust;
use crate::store::Store;
use crate::store::trust::TrustedKey;
use crate::util::error::{Error, Result};
use crate::util::wording::{count, size, some_of};

const KEY_VARIABLE: &str = "STOWAGE_VERIFY_KEY";

#[derive(clap::Args)]
pub struct KeyFlag {
    /// Fail unless this public key signed the bundle; repeatable
    #[arg(long, value_name = "KEY", env = KEY_VARIABLE)]
    verify_key: Vec<PathBuf>,
}

impl KeyFlag {
    pub fn read(&self) -> Result<Vec<TrustedKey>> {
        let mut keys = Vec::new();
        for path in &self.verify_key {
            keys.extend(trust::read_keys(path)?);
        }
        Ok(keys)
    }

    /// Fails if the flag was typed, since a store has no signature that it could check.
    pub fn refuse_without_bundle(&self) -> Result<()> {
        let from_variable = std::env::var_os(KEY_VARIABLE).map(PathBuf::from);
        if self.verify_key.iter().all(|key| Some(key) == from_variable.as_ref()) {
            return Ok(());
        }
        Err(Error::invalid(
            "--verify-key checks a bundle's signature, and no bundle was found among the arguments",
        )
        .hint("name the bundle's file"))
    }
}

/// `bundles`, or if there are none, the file that `--store` names in place of a folder.
pub fn or_store_file(mut bundles: Vec<PathBuf>, store: &Store) -> Vec<PathBuf> {
    if bundles.is_empty() {
        bundles.extend(store.path().filter(|path| path.is_file()).map(PathBuf::from));
    }
    bundles
}

pub fn verify(paths: &[PathBuf], keys: &KeyFlag, console: &Console) -> Result<bool> {
    let verdicts = inspect::verify(paths, &keys.read()?, console)?;
    console.result(true, &json!({"bundles": verdicts}), || {
        Vec::from_iter(verdicts.iter().map(verdict_text)).join("\n\n")
    })
}

fn verdict_text(verdict: &Verdict) -> String {
    let summary = &verdict.summary;
    let mut lines = vec![text(summary)];
    lines.push(format!(
        "Verified {} ({}): the bundle is intact, and has all the blobs of {} of its {}.",
        count(summary.blobs, "blob"),
        size(summary.size),
        verdict.verified_artifacts,
        count(verdict.artifacts, "artifact")
    ));
    for gap in &verdict.not_checked {
        lines.push(format!("Not checked: {}.", gap.detail));
    }
    if !summary.base.is_empty() {
        lines.push("`stowage import --dry-run` checks the base and the patches against a store.".into());
    } else if !summary.patches.is_empty() {
        lines.push("`stowage import --dry-run` checks what the patches give.".into());
    }
    lines.join("\n")
}

/// A few lines that say which bundle this is.
pub fn text(summary: &Summary) -> String {
    let mut lines = vec![format!("bundle  {}", summary.name), format!("digest  {}", summary.digest)];
    if let Some((label, made)) = summary.label.as_ref().zip(summary.made.as_ref()) {
        lines.push(format!("label   {label}, exported {made}"));
    }
    lines.push(match &summary.signer {
        Some(signer) => format!("signer  {} ({})", signer.key, signer.fingerprint),
        None if summary.signed => "signer  unknown: it has a signature, which --verify-key KEY checks".into(),
        None => "signer  none".into(),
    });
    lines.push(format!("brings  {} ({})", count(summary.blobs, "blob"), size(summary.size)));
    lines.push(match summary.base.len() {
        0 => "base    none".into(),
        blobs => {
            format!("base    a delta: the store must have {} and all that is below", count(blobs, "blob"))
        }
    });
    if !summary.patches.is_empty() {
        lines.push(format!("patches give {} more", count(summary.patches.len(), "blob")));
    }
    if !summary.other_entries.is_empty() {
        lines.push(format!(
            "also    what other tools stored: {}",
            some_of(&summary.other_entries, usize::MAX)
        ));
    }
    lines.join("\n")
}

/// The bundle as the subject of a CycloneDX bill of materials.
pub fn component(summary: &Summary) -> Value {
    let mut facts = vec![("digest", summary.digest.to_string()), ("signed", summary.signed.to_string())];
    facts.extend(summary.label.clone().map(|label| ("label", label)));
    facts.extend(summary.signer.as_ref().map(|signer| ("signer", signer.fingerprint.to_string())));
    facts.extend(summary.base.keys().map(|digest| ("base", digest.to_string())));
    facts.extend(summary.other_entries.iter().map(|name| ("other-entry", name.clone())));
    let property =
        |(name, value): (&str, String)| json!({"name": format!("stowage:bundle:{name}"), "value": value});
    json!({"type": "file", "name": summary.name, "properties": Vec::from_iter(facts.into_iter().map(property))})
}
